"""Arithmetic on two tensors, element by element, with broadcasting."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from cyclebook.model.call import Arguments, Call, element_strides, in_place, loop_params, nest, type_of
from cyclebook.model.fixed_point import (
    NONE,
    Clamp,
    activation_range,
    clamp_params,
    multiplier_params,
    rescale,
)
from cyclebook.model.graph import Layer, Malformed, Unsupported
from cyclebook.model.operators.convert import THROUGH_FLOATS, as_float, float_result
from cyclebook.model.operators.strided import Share, Strided
from cyclebook.model.operators.table import ANY, operator, require_alike, require_scaled, require_symmetric
from cyclebook.model.tensor import Array, Shape, Tensor
from cyclebook.model.window import Pair

LOOPS = 4


class Arithmetic(IntEnum):
    ADD, SUB, MUL, DIV, MINIMUM, MAXIMUM, SQUARED_DIFFERENCE, PRELU = range(8)


ON_REALS: dict[Arithmetic, Callable[[Array, Array], Array]] = {
    Arithmetic.ADD: np.add,
    Arithmetic.SUB: np.subtract,
    Arithmetic.MUL: np.multiply,
    Arithmetic.DIV: np.divide,
    Arithmetic.MINIMUM: np.minimum,
    Arithmetic.MAXIMUM: np.maximum,
    Arithmetic.SQUARED_DIFFERENCE: lambda a, b: (a - b) * (a - b),
    Arithmetic.PRELU: lambda a, b: np.where(a >= 0, a, a * b),
}


@dataclass(eq=False)
class Binary(Strided):
    kind: Arithmetic
    clamp: Clamp
    reads_second: Share | None = field(default=None, kw_only=True)

    @property
    def depths(self) -> Pair:
        return self.original.output.shape[-1], self.original.output.shape[-1]

    @property
    def has_shares(self) -> bool:
        return bool(self.reads or self.reads_second or self.writes)

    def goes_by(self, channels: int, reading: bool) -> bool:
        """Each input must have all the values, one for each channel, or just one."""
        sizes, tensors = (self.output.size, channels), (*self.inputs, self.output)
        return all(each.size == 1 or (each.size in sizes and each.shape[-1] == channels) for each in tensors)

    def reading(self, index: int, home: Tensor, share: Share) -> Self:
        moved = super().reading(index, home, share)
        return replace(moved, reads=self.reads, reads_second=share) if index else moved

    def writing(self, home: Tensor, share: Share | None) -> Self:
        """Only with a share does it go by pixels, and not by the shape of `home`."""
        whole = None if home.shape == self.output.shape else self.target
        return super().writing(home, share or whole)

    @property
    def loops(self) -> list[list[int]]:
        """As `nest` gives them, with steps in both inputs and the output."""
        if not self.has_shares:
            shape = self.output.shape
            return nest(shape, *(element_strides(t.shape, shape) for t in (*self.inputs, self.output)))
        whole, target = self.original, self.target
        strides = [
            (share.pitch, 1)
            if share
            else (target.count * (each.size == whole.output.size), int(each.size > 1))
            for each, share in zip(whole.inputs, (self.reads, self.reads_second), strict=True)
        ]
        return nest((self.output.size // target.pitch, target.count), *strides, (target.pitch, 1))

    @property
    def count(self) -> int:
        """The values that it computes."""
        return math.prod(loop[0] for loop in self.loops)

    @property
    def arguments(self) -> Arguments:
        places = zip((*self.inputs, self.output), (self.reads, self.reads_second, self.writes), strict=True)
        ends = (share.of(tensor) if share else tensor for tensor, share in places)
        return dict(zip(("a", "b", "output"), ends, strict=True))

    @property
    def leads(self) -> dict[Tensor, int]:
        if not self.has_shares:
            return in_place(self.output, *self.inputs)
        whole, pixel = self.original, self.pixel_bytes[1]
        full = (t for t, was in zip(self.inputs, whole.inputs, strict=True) if was.size == whole.output.size)
        return {each: max(self.output.nbytes - each.nbytes, 0) + pixel for each in full}

    def lower(self) -> list[Call]:
        a, b = self.inputs
        if a.dtype.name not in ANY or (a.dtype == np.int32 and self.clamp != a.limits):
            raise Unsupported(f"on {a.dtype}")
        if len(loops := self.loops) > LOOPS:
            raise Unsupported(f"with a broadcast over more than {LOOPS} axes")
        headroom, a_factor, b_factor, out_factor = self.factors()
        params = {
            **loop_params(loops, LOOPS, "a_step", "b_step", "out_step"),
            **{"kind": self.kind, "type": type_of(a), "headroom": headroom},
            **{"a_zero": a.zero_point, **multiplier_params("a_", a_factor)},
            **{"b_zero": b.zero_point, **multiplier_params("b_", b_factor)},
            **{"out_zero": self.output.zero_point, **multiplier_params("out_", out_factor)},
            **clamp_params(self.clamp),
        }
        per_element = 7 if a.is_float else 15 if self.kind == Arithmetic.MUL else 26
        count = math.prod(loop[0] for loop in loops)
        return [Call("binary", params, self.arguments, per_element * count, self.leads)]

    def factors(self) -> tuple[int, float, float, float]:
        """How far the inputs are shifted up before they are brought to one scale, and the three multipliers."""
        a, b, out = (tensor.scale for tensor in (*self.original.inputs, self.original.output))
        common, wide = 2 * max(a, b), self.output.dtype == np.int16
        match self.kind:
            case Arithmetic.ADD | Arithmetic.SUB:
                headroom = 15 if wide else 20
                return headroom, a / common, b / common, common / (out * 2**headroom)
            case Arithmetic.SQUARED_DIFFERENCE:
                headroom = 0 if wide else 7
                return headroom, a / common, b / common, common * common / (out * 4**headroom)
            case Arithmetic.MUL | Arithmetic.PRELU:
                return 0, a / out, 1, a * b / out
        return 0, 1, 1, 1

    def evaluate(self, values: Sequence[Array]) -> Array:
        if not self.output.quantization or self.kind in (Arithmetic.MINIMUM, Arithmetic.MAXIMUM):
            with np.errstate(all="ignore"):
                return ON_REALS[self.kind](*values).clip(*self.clamp)
        a, b = (v.astype(np.int64) - tensor.zero_point for v, tensor in zip(values, self.inputs, strict=True))
        headroom, a_factor, b_factor, out_factor = self.factors()
        if self.kind == Arithmetic.PRELU:
            scaled = np.where(a >= 0, rescale(a, a_factor), rescale(a * b, out_factor))
        else:
            if self.kind != Arithmetic.MUL:
                a, b = rescale(a << headroom, a_factor), rescale(b << headroom, b_factor)
            scaled = rescale(ON_REALS[self.kind](a, b), out_factor)
        return np.asarray(scaled + self.output.zero_point).clip(*self.clamp)


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise Malformed("the shapes of its inputs do not broadcast") from None


def _read_binary(layer: Layer, options: Any) -> None:
    a, b = layer.inputs
    require_alike(a, b, layer.output)
    require_scaled(a, b, layer.output)
    if layer.op in ("MUL", "SQUARED_DIFFERENCE", "PRELU"):  # whose products would overflow
        require_symmetric(a, b)
    output = layer.result(broadcast(a.shape, b.shape))
    clamp = activation_range(options.fusedActivationFunction if options else NONE, output)
    layer.add(Binary([a, b], output, Arithmetic[layer.op], clamp))
    layer.parameters = [tensor for tensor in layer.inputs if _looks_learnt(tensor)]


def _looks_learnt(tensor: Tensor) -> bool:
    """Unlike the 1 of 1 - z, or a state of zeros."""
    return tensor.data is not None and tensor.size > 1 and tensor.data.min() != tensor.data.max()


@operator("DIV", inputs=(2,), options="DivOptions", note=f"Broadcasts. {THROUGH_FLOATS}")
def divide(layer: Layer, options: Any) -> None:
    if not layer.output.quantization:
        _read_binary(layer, options)
        return
    a, b = (as_float(layer, tensor) for tensor in layer.inputs)
    with float_result(layer, broadcast(a.shape, b.shape)) as real:
        layer.add(
            Binary([a, b], real, Arithmetic.DIV, activation_range(options.fusedActivationFunction, real))
        )


for _name in ("Add", "Sub", "Mul"):
    operator(_name.upper(), inputs=(2,), options=f"{_name}Options", dtypes=ANY, note="Broadcasts")(
        _read_binary
    )
operator("MINIMUM", "MAXIMUM", "SQUARED_DIFFERENCE", "PRELU", inputs=(2,), note="Broadcasts")(_read_binary)
