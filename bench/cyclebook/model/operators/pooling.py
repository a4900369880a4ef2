"""AVERAGE_POOL_2D and MAX_POOL_2D."""

from dataclasses import dataclass
from typing import Any

from cyclebook.model.call import Call, type_of
from cyclebook.model.fixed_point import Clamp, activation_range, clamp_params
from cyclebook.model.graph import Layer
from cyclebook.model.operators.convolution import read_window
from cyclebook.model.operators.strided import Strided
from cyclebook.model.operators.table import operator, require_alike, require_scaled
from cyclebook.model.window import Pair, Window


@dataclass(eq=False)
class Pool(Strided):
    window: Window
    channels: int
    averages: bool
    clamp: Clamp

    @property
    def depths(self) -> Pair:
        return self.channels, self.channels

    @property
    def batches(self) -> int:
        return self.output.size // (self.window.out_pixels * self.target.pitch)

    def lower(self) -> list[Call]:
        params = {
            **self.window.params(),
            **{"batches": self.batches, "channels": self.channels, "type": type_of(self.input)},
            **{"averages": self.averages, **clamp_params(self.clamp)},
            **{"in_gap": self.source.gap, "out_gap": self.target.gap},
        }
        arguments = {"input": self.source.of(self.input), "output": self.target.of(self.output)}
        leads = {self.input: self.window.lead(*self.pixel_bytes, self.batches)}
        instructions = self.batches * self.window.out_pixels * self.channels * (3 * self.window.taps + 8)
        return [Call("pool", params, arguments, instructions, leads)]


@operator("AVERAGE_POOL_2D", "MAX_POOL_2D", options="Pool2DOptions")
def pool_2d(layer: Layer, options: Any) -> None:
    x = layer.input
    require_alike(x, layer.output)
    require_scaled(x, layer.output)
    window = layer.window = read_window(x.shape, (options.filterHeight, options.filterWidth), options)
    output = layer.result((x.shape[0], *window.out, x.shape[3]))
    clamp = activation_range(options.fusedActivationFunction, output)
    layer.add(Pool([x], output, window, x.shape[3], layer.op == "AVERAGE_POOL_2D", clamp))
