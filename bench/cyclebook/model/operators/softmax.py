"""SOFTMAX. An 8-bit input is at most 255 below the largest, so every exponential comes from a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cyclebook.model.call import Arguments, Call, type_of
from cyclebook.model.fixed_point import ONE, exp_of_negative, multiplier_params, multiply, split_multiplier
from cyclebook.model.graph import Layer, Unsupported, require
from cyclebook.model.operators.curves import int16_table
from cyclebook.model.operators.strided import Strided
from cyclebook.model.operators.table import operator, require_scaled
from cyclebook.model.tensor import Array
from cyclebook.model.window import Pair

FRACTION_BITS = 26  # exponents are Q5.26


@dataclass(eq=False)
class Softmax(Strided):
    classes: int
    beta: float

    @property
    def depths(self) -> Pair:
        return self.classes, self.classes

    @property
    def rows(self) -> int:
        return self.original.input.size // self.classes

    @property
    def count(self) -> int:
        return self.rows * self.classes

    def lower(self) -> list[Call]:
        x, output = self.input, self.output
        params: dict[str, int | float] = {"rows": self.rows, "classes": self.classes}
        params |= {"in_pitch": self.source.pitch, "out_pitch": self.target.pitch}
        tables: Arguments = {}
        if x.is_float:
            kernel, params["beta"] = "softmax_float", self.beta
        elif x.dtype == np.int16:
            kernel = "softmax_int16"
            # An attention mask can make one step so large that the product would overflow.
            params |= multiplier_params("", min(self.int16_factor, 1 << 14))
            tables = {
                "exponentials": int16_table(lambda points: np.exp(points.astype(np.float64)), 10, 32767),
                "reciprocals": int16_table(lambda points: 1 / (1 + points), 1, -32768),
            }
        else:
            kernel, tables = "softmax", {"exponentials": (table := self._exponentials())}
            params |= {"table_size": len(table), "in_type": type_of(x), "out_type": type_of(output)}
        arguments = {"input": self.source.of(x), **tables, "output": self.target.of(output)}
        leads = {x: self.lead_by_pixels} if x.dtype == output.dtype else {}
        instructions = (22 if kernel == "softmax" else 30) * self.count + 80 * self.rows
        return [Call(kernel, params, arguments, instructions, leads)]

    @property
    def int16_factor(self) -> float:
        """From a step of the input to the units of the table of exponentials."""
        return self.original.input.scale * self.beta / (10 / 65535)

    def _exponentials(self) -> Array:
        # An untrained network's logits can be too faint for any other runtime. All are then alike.
        multiplier, shift = split_multiplier(
            np.clip(self.beta * self.original.input.scale * (1 << FRACTION_BITS), 1, ONE)
        )
        # Beyond these the exponent leaves Q5.26.
        drops = np.arange(min((31 << FRACTION_BITS) >> shift, 255) + 1)
        table = exp_of_negative(multiply(-drops << shift, multiplier), FRACTION_BITS)
        # An entry under half a unit of the sum changes neither the sum nor the output.
        count = int(np.flatnonzero(table >= 1 << 11)[-1]) + 1
        return np.pad(table[:count], (0, min(1 << count.bit_length(), 256) - count)).astype(np.int32)


@operator("SOFTMAX", options="SoftmaxOptions")
def softmax(layer: Layer, options: Any) -> None:
    x, output = layer.input, layer.result(layer.input.shape)
    if x.dtype != output.dtype and (x.dtype.name, output.dtype.name) != ("int8", "int16"):
        raise Unsupported(f"from {x.dtype} to {output.dtype}")
    require_scaled(x, output)
    require(x.shape and x.size and 0 < options.beta < 1e6, "its input or its beta is impossible")
    layer.add(Softmax([x], output, x.shape[-1], float(options.beta)))
