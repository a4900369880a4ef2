"""Functions of one value. On 8 bits each is a table, worked out here as TFLite Micro would compute it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from cyclebook.model import fixed_point
from cyclebook.model.call import Arguments, Call, type_of
from cyclebook.model.fixed_point import (
    Clamp,
    activation_range,
    clamp_params,
    multiplier_params,
    rescale,
    single,
)
from cyclebook.model.graph import Layer, require
from cyclebook.model.operators import curves
from cyclebook.model.operators.convert import as_float, float_result
from cyclebook.model.operators.strided import ValueByValue
from cyclebook.model.operators.table import operator, require_alike, require_scaled, require_symmetric
from cyclebook.model.tensor import Array, Tensor

BY_ROUNDING = "On 8 bits, the float function rounded; int16 goes through float32"


class Curve(IntEnum):
    LEAKY_RELU, LOGISTIC, TANH, HARD_SWISH, ELU, GELU, GELU_TANH, EXP, LOG, SQRT, RSQRT, SIN, COS = range(13)
    SQUARE, ABS, NEG, SIGNUM, FLOOR, CEIL, ROUND = range(13, 20)

    @property
    def is_plain(self) -> bool:
        """It takes a few instructions, and numpy gives the very same bits."""
        return self >= Curve.SQUARE


ON_REALS: dict[Curve, Callable[[Array], Array]] = {
    Curve.LOGISTIC: lambda x: 1 / (1 + np.exp(-x)),
    Curve.TANH: np.tanh,
    Curve.ELU: lambda x: np.where(x < 0, np.expm1(x), x),
    Curve.GELU: lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
    Curve.GELU_TANH: lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    Curve.EXP: np.exp,
    Curve.LOG: np.log,
    Curve.SQRT: np.sqrt,
    Curve.SQUARE: np.square,
    Curve.ABS: np.abs,
    Curve.NEG: np.negative,
    Curve.SIN: np.sin,
    Curve.COS: np.cos,
    Curve.SIGNUM: lambda x: np.sign(np.nan_to_num(x)),
    Curve.FLOOR: np.floor,
    Curve.CEIL: np.ceil,
    Curve.ROUND: np.rint,
}


@dataclass(eq=False)
class Table(ValueByValue):
    """A row of 256 outputs, indexed by the input's byte, for each channel in turn or for all."""

    rows: Array

    def goes_by(self, channels: int, reading: bool) -> bool:
        return len(self.rows) in (1, channels) and super().goes_by(channels, reading)

    def lower(self) -> list[Call]:
        params = {**self.run_params(), "channels": len(self.rows)}
        arguments: Arguments = {
            "input": self.source.of(self.input),
            "table": constant_bytes(self.rows),
            "output": self.target.of(self.output),
        }
        instructions = 4 * (self.count + self.count // self.target.count)
        return [Call("table", params, arguments, instructions, self.leads)]

    def evaluate(self, values: Sequence[Array]) -> Array:
        (x,) = values
        return np.asarray(self.rows[np.arange(len(self.rows)), x.view(np.uint8)])


@dataclass(eq=False)
class Function(ValueByValue):
    """A curve on float32 or int16. A leaky ReLU with a range stands for all the ReLUs."""

    curve: Curve
    clamp: Clamp
    slope: float = 0.0

    def lower(self) -> list[Call]:
        x, output, table = self.original.input, self.original.output, None
        factors = multiplier_params("", _relu_factor(x, output, 1))
        if x.dtype == np.int16 and self.curve != Curve.LEAKY_RELU:
            table, factors = curves.SIGMOID_16, curves.int16_input_factor(x.scale, self.curve == Curve.TANH)
        params = {
            **{**self.run_params(), "curve": self.curve, "type": type_of(x), "slope": float(self.slope)},
            **factors,
            **multiplier_params("slope_", _relu_factor(x, output, abs(self.slope))),
            **clamp_params(self.clamp),
        }
        per_element = 8 if self.curve == Curve.LEAKY_RELU or self.curve.is_plain else 35
        arguments = {
            "input": self.source.of(self.input),
            "sigmoid": table,
            "output": self.target.of(self.output),
        }
        return [Call("function", params, arguments, per_element * self.count, self.leads)]

    def evaluate(self, values: Sequence[Array]) -> Array | None:
        exact = self.input.is_float and self.curve.is_plain
        return ON_REALS[self.curve](values[0]) if exact else None


@dataclass(eq=False)
class HardSwish(Function):
    """On int16 with no zero points. It goes through float32, a value at a time."""

    def lower(self) -> list[Call]:
        whole = self.original
        params = {**self.run_params(), "in_scale": whole.input.scale, "out_scale": whole.output.scale}
        arguments = {"input": self.source.of(self.input), "output": self.target.of(self.output)}
        return [Call("swish_int16", params, arguments, 35 * self.count, self.leads)]

    def evaluate(self, values: Sequence[Array]) -> Array:
        whole = self.original
        with np.errstate(all="ignore"):
            x = values[0].astype(np.float32) * np.float32(whole.input.scale)
            steps = x * (x + 3).clip(0, 6) * np.float32(1 / 6) / np.float32(whole.output.scale)
        return fixed_point.round_half_away(np.nan_to_num(steps, nan=-np.inf)).clip(*self.clamp)


def every_byte(tensor: Tensor) -> Array:
    """The values of an 8-bit tensor, in the order of a table."""
    return np.arange(256, dtype=np.uint8).view(tensor.dtype)


def constant_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).view(np.uint8)


def table_of(x: Tensor, output: Tensor, outputs: Array, clamp: Clamp | None = None) -> Table:
    return Table([x], output, outputs.clip(*clamp or output.limits).astype(output.dtype)[None])


def _relu_factor(x: Tensor, output: Tensor, slope: float) -> float:
    return x.scale * slope / output.scale


def _ends(layer: Layer) -> tuple[Tensor, Tensor]:
    require_alike(layer.input, layer.output)
    require_scaled(layer.input, layer.output)
    return layer.input, layer.result(layer.input.shape)


def _add_relu(layer: Layer, activation: int, slope: float) -> None:
    x, output = _ends(layer)
    require(abs(slope) < 1e6, "its slope is absurd")
    clamp = activation_range(activation, output)
    if x.dtype.itemsize > 1:
        if (slope, x.scale, x.zero_point) != (1, output.scale, output.zero_point):  # more than a clamp
            require_symmetric(x, output)
        layer.add(Function([x], output, Curve.LEAKY_RELU, clamp, slope))
        return
    steps = every_byte(x).astype(np.int64) - x.zero_point
    below = np.sign(slope) * rescale(steps, _relu_factor(x, output, abs(slope)))
    scaled = np.where(steps < 0, below, rescale(steps, _relu_factor(x, output, 1)))
    layer.add(table_of(x, output, scaled + output.zero_point, clamp))


@operator("RELU", "RELU6", "RELU_N1_TO_1")
def relu(layer: Layer, _: Any) -> None:
    _add_relu(layer, getattr(fixed_point, layer.op), slope=1)


@operator("LEAKY_RELU", options="LeakyReluOptions")
def leaky_relu(layer: Layer, options: Any) -> None:
    _add_relu(layer, fixed_point.NONE, options.alpha)


def _add_curve(layer: Layer, curve: Curve) -> None:
    x, output = _ends(layer)
    if x.dtype == np.int16 and curve == Curve.HARD_SWISH and x.zero_point == output.zero_point == 0:
        layer.add(HardSwish([x], output, curve, output.limits))
        return
    if x.dtype == np.int16 and curve not in (Curve.LOGISTIC, Curve.TANH):
        with float_result(layer, x.shape) as real:
            layer.add(Function([as_float(layer, x)], real, curve, real.limits))
        return
    if x.dtype.itemsize > 1:
        require_symmetric(x, output)
        layer.add(Function([x], output, curve, output.limits))
        return
    steps = every_byte(x).astype(np.int64) - x.zero_point
    layer.add(table_of(x, output, _scaled_curve(curve, steps, x, output) + output.zero_point))


def _scaled_curve(curve: Curve, steps: Array, x: Tensor, output: Tensor) -> Array:
    if curve == Curve.HARD_SWISH:
        return curves.hard_swish(steps, x.scale, output.scale)
    if curve == Curve.RSQRT:
        return curves.rsqrt(steps, x.scale, output.scale)
    if curve == Curve.ABS:
        return np.asarray(rescale(abs(steps), single(x.scale / output.scale)))
    if x.dtype == np.int8 and curve in (Curve.LOGISTIC, Curve.TANH) and x.scale < curves.COARSE_SCALE:
        return (curves.tanh if curve == Curve.TANH else curves.logistic)(steps, x.scale)
    with np.errstate(all="ignore"):
        reals = ON_REALS[curve]((steps * x.scale).astype(np.float32)).astype(np.float32)
        return fixed_point.round_half_away(np.nan_to_num(reals / np.float32(output.scale)))


@operator("LOGISTIC", "TANH")
@operator("HARD_SWISH", "RSQRT", "ABS", note="int16 goes through float32")
@operator("ELU", "EXP", "LOG", "SQRT", "SQUARE", "NEG", note=BY_ROUNDING)
@operator("SIN", "COS", "FLOOR", "CEIL", "ROUND", note=BY_ROUNDING)
def curve(layer: Layer, _: Any) -> None:
    _add_curve(layer, Curve[layer.op])


@operator("SIGN", note=BY_ROUNDING)
def sign(layer: Layer, _: Any) -> None:
    _add_curve(layer, Curve.SIGNUM)


@operator("GELU", options="GeluOptions", note=BY_ROUNDING)
def gelu(layer: Layer, options: Any) -> None:
    _add_curve(layer, Curve.GELU_TANH if options.approximate else Curve.GELU)
