"""Reductions over any axes: the mean, the sum, the extremes, and where the extremes are."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from cyclebook.model.call import Call, type_of
from cyclebook.model.fixed_point import split_multiplier
from cyclebook.model.graph import Layer, Unsupported, axis_within, integer_list, require
from cyclebook.model.operators.strided import Strided
from cyclebook.model.operators.table import TRUTHS, operator, require_alike, require_scaled
from cyclebook.model.tensor import Array
from cyclebook.model.window import Pair, Window

RUNS = "outer", "first", "middle", "second", "inner"  # kept and reduced axes, turn about


class Reduction(IntEnum):
    MEAN, SUM, REDUCE_MAX, REDUCE_MIN, ARG_MAX, ARG_MIN = range(6)


@dataclass(eq=False)
class Reduce(Strided):
    kind: Reduction
    axes: frozenset[int]

    @property
    def depths(self) -> Pair:
        return (self.original._runs()["middle"],) * 2

    def goes_by(self, channels: int, reading: bool) -> bool:
        """It can read a share if it keeps the channels, and reduces the pixels before them."""
        runs = self._runs()
        return reading and (runs["middle"], runs["second"]) == (channels, 1)

    def lower(self) -> list[Call]:
        x, share = self.original.input, self.reads
        multiplier, shift = split_multiplier(x.scale / self.output.scale)
        if self.kind == Reduction.MEAN:
            # The division by the count joins the multiplier, truncated as TFLite Micro truncates it.
            count = x.size // self.original.output.size
            spare_bits = min(count.bit_length() - 1, 31 + shift)
            multiplier, shift = (multiplier << spare_bits) // count, shift - spare_bits
        params = {
            **self.original._runs(),
            **{"kind": self.kind, "in_type": type_of(self.input), "in_zero": self.input.zero_point},
            **{"out_type": type_of(self.output), "out_zero": self.output.zero_point},
            **{"multiplier": multiplier, "shift": shift, "gap": share.gap if share else 0},
        }
        arguments = {"input": self.source.of(self.input), "output": self.target.of(self.output)}
        return [Call("reduce", params, arguments, 3 * x.size + 20 * self.original.output.size)]

    def evaluate(self, values: Sequence[Array]) -> Array | None:
        exact = {Reduction.REDUCE_MAX: np.max, Reduction.REDUCE_MIN: np.min}.get(self.kind)
        return np.asarray(exact(values[0], tuple(self.axes))) if exact else None

    def _runs(self) -> dict[str, int]:
        axes = [(axis in self.axes, size) for axis, size in enumerate(self.input.shape) if size > 1]
        runs = itertools.groupby([(False, 1), *axes], key=lambda axis: axis[0])
        sizes = [math.prod(size for _, size in run) for _, run in runs]
        if len(sizes) > len(RUNS):
            raise Unsupported("over three separate runs of axes")
        return dict(zip(RUNS, sizes + [1] * len(RUNS), strict=False))


def _read_reduction(layer: Layer, kind: Reduction, keep_axes: bool) -> None:
    shape = layer.input.shape
    require(layer.input.size, "its input is empty")
    axes = frozenset(axis_within(axis, len(shape)) for axis in integer_list(layer.inputs[1], "axes"))
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    if len(shape) == 4 and 3 not in axes:
        layer.window = Window.fitted((shape[1], shape[2]), (shape[1] // kept[1], shape[2] // kept[2]))
    output = layer.result(
        kept if keep_axes else [size for axis, size in enumerate(shape) if axis not in axes]
    )
    layer.add(Reduce([layer.input], output, kind, axes))


@operator("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", inputs=(2,), options="ReducerOptions")
def reduce(layer: Layer, options: Any) -> None:
    require_alike(layer.input, layer.output)
    require_scaled(layer.input, layer.output)
    _read_reduction(layer, Reduction[layer.op], options.keepDims)


@operator("REDUCE_ANY", "REDUCE_ALL", inputs=(2,), options="ReducerOptions", dtypes=TRUTHS, note="On truths")
def reduce_truths(layer: Layer, options: Any) -> None:
    require(layer.input.is_truth and layer.output.is_truth, "it is not on truths")
    kind = Reduction.REDUCE_MAX if layer.op == "REDUCE_ANY" else Reduction.REDUCE_MIN
    _read_reduction(layer, kind, options.keepDims)


@operator("ARG_MAX", "ARG_MIN", inputs=(2,))
def arg_extreme(layer: Layer, _: Any) -> None:
    require(
        layer.output.dtype in (np.int32, np.int64) and layer.inputs[1].size == 1, "its axis or type is wrong"
    )
    _read_reduction(layer, Reduction[layer.op], keep_axes=False)
