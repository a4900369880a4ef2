"""QUANTIZE, DEQUANTIZE and CAST: the ends of a quantised model, and changes of scale within it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cyclebook.model.call import Call, type_of
from cyclebook.model.fixed_point import multiplier_params, rescale, round_half_away
from cyclebook.model.graph import Layer, Unsupported, View, require
from cyclebook.model.operators.strided import ValueByValue
from cyclebook.model.operators.table import ANY, NUMBERS, operator, require_scaled
from cyclebook.model.tensor import Array, Shape, Tensor

THROUGH_FLOATS = "Integers go through float32"


@dataclass(eq=False)
class Convert(ValueByValue):
    """A tensor with no quantisation has a scale of 1 and a zero point of 0."""

    def lower(self) -> list[Call]:
        x, output = self.original.input, self.original.output
        if output.dtype.name not in NUMBERS or (x.is_float and output.is_float):
            raise Unsupported(f"from {x.dtype} to {output.dtype}")
        real = x.is_float or output.is_float
        params = {
            **self.run_params(),
            **{"in_type": type_of(x), "in_zero": x.zero_point},
            **{"out_type": type_of(output), "out_zero": output.zero_point},
            "scale": output.scale if x.is_float else x.scale,
            **multiplier_params("", 1 if real else x.scale / output.scale),
        }
        instructions = self.count * (25 if x.is_float else 8)
        arguments = {"input": self.source.of(self.input), "output": self.target.of(self.output)}
        return [Call("convert", params, arguments, instructions, self.leads)]

    def evaluate(self, values: Sequence[Array]) -> Array | None:
        x, output = self.input, self.output
        if x.is_float and output.is_float:
            return values[0]
        if x.quantization and len(x.quantization.scales) > 1:
            raise Unsupported("of a tensor with several scales")
        if x.is_float:
            with np.errstate(over="ignore"):
                steps = round_half_away(np.nan_to_num(values[0] / np.float32(output.scale), nan=-np.inf))
        elif output.is_float:
            return (values[0].astype(np.int64) - x.zero_point).astype(np.float32) * np.float32(x.scale)
        else:
            steps = rescale(values[0].astype(np.int64) - x.zero_point, x.scale / output.scale)
        return np.asarray(steps + output.zero_point).clip(*output.limits)


def as_float(layer: Layer, x: Tensor) -> Tensor:
    require_scaled(x)
    return x if x.is_float else layer.add(Convert([x], Tensor(x.name, x.shape, np.dtype(np.float32))))


@contextmanager
def float_result(layer: Layer, shape: Shape) -> Iterator[Tensor]:
    """A float tensor to compute, which is then quantised if the layer's output is."""
    output = layer.result(shape)
    require_scaled(output)
    yield (real := output if output.is_float else Tensor(output.name, shape, np.dtype(np.float32)))
    if real is not output:
        layer.add(Convert([real], output))


@operator("QUANTIZE")
def quantize(layer: Layer, _: Any) -> None:
    require(layer.output.quantization, "its output has no scale")
    require_scaled(layer.input)
    layer.add(Convert([layer.input], layer.result(layer.input.shape)))


@operator("DEQUANTIZE", dtypes=("int8", "uint8", "int16"), note="Also constant float16")
def dequantize(layer: Layer, _: Any) -> None:
    require(layer.output.dtype == np.float32, "its output is not float32")
    require(layer.input.is_float or layer.input.quantization, "its input has no scale")
    layer.add(Convert([layer.input], layer.result(layer.input.shape)))


@operator("CAST", dtypes=ANY, note="To float32, or of constants")
def cast(layer: Layer, _: Any) -> None:
    x, output = layer.input, layer.result(layer.input.shape)
    if x.data is not None:
        with np.errstate(all="ignore"):
            output.data = (x.data != 0 if output.is_truth else x.data).astype(output.dtype)
    elif output.is_truth and not x.is_truth:
        raise Unsupported(f"from {x.dtype} to bool")
    elif x.dtype == output.dtype:
        layer.add(View([x], output))
    elif output.is_float:
        layer.add(Convert([layer.add(View([x], Tensor(x.name, x.shape, x.dtype)))], output))
    else:
        raise Unsupported(f"from {x.dtype} to {output.dtype}")
