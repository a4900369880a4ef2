"""The operation behind all that only moves values about: a few strided copies."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cyclebook.model.call import Call, element_strides, loop_params, nest
from cyclebook.model.graph import (
    Layer,
    Operation,
    Unsupported,
    View,
    require,
)
from cyclebook.model.operators.strided import Share
from cyclebook.model.operators.table import require_alike
from cyclebook.model.tensor import Array, Shape, Tensor, constant

LOOPS = 5
WORD = 4


@dataclass(frozen=True)
class Region:
    """Some elements of a packed array, as a numpy view would describe them."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def of(cls, shape: Sequence[int], offset: int = 0) -> Self:
        return cls(tuple(shape), tuple(element_strides(tuple(shape))), offset)

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Self:
        slices = index if isinstance(index, tuple) else (index,)
        ranges = [range(size)[part] for size, part in zip(self.shape, slices, strict=False)]
        ranges += map(range, self.shape[len(slices) :])
        pairs = list(zip(ranges, self.strides, strict=True))
        offset = self.offset + sum(each.start * stride for each, stride in pairs)
        return type(self)(
            tuple(map(len, ranges)), tuple(each.step * stride for each, stride in pairs), offset
        )

    def along(self, axis: int, start: int, stop: int) -> Self:
        return self[(*[slice(None)] * axis, slice(start, stop))]

    def transposed(self, order: Sequence[int]) -> Self:
        return type(self)(
            tuple(self.shape[a] for a in order), tuple(self.strides[a] for a in order), self.offset
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_packed(self) -> bool:
        return nest(self.shape, self.strides) in ([], [[self.size, 1]])

    def widened(self, share: Share) -> Self | None:
        """The same elements where the pixels are a share of wider ones, if it takes whole pixels."""
        outer, (pixel, channel) = self.strides[:-1], divmod(self.offset, share.count)
        if channel or (self.shape[-1:], self.strides[-1:]) != ((share.count,), (1,)):
            return None
        if any(stride % share.count for stride in outer):
            return None
        strides = (*(stride // share.count * share.pitch for stride in outer), 1)
        return type(self)(self.shape, strides, pixel * share.pitch + share.first)

    def within(self, array: Array) -> Array:
        strides = [stride * array.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(array.reshape(-1)[self.offset :], self.shape, strides)


@dataclass(frozen=True)
class Piece:
    source: int  # which input
    taken: Region
    placed: Region


@dataclass(eq=False)
class Rearrange(Operation):
    pieces: list[Piece]  # later ones go over earlier ones

    def lower(self) -> list[Call]:
        return [self._copy(piece) for piece in self.pieces if piece.placed.size]

    def evaluate(self, values: Sequence[Array]) -> Array:
        result = np.empty(self.output.shape, self.output.dtype)
        for piece in self.pieces:
            if piece.placed.size:
                piece.placed.within(result)[...] = piece.taken.within(
                    np.ascontiguousarray(values[piece.source])
                )
        return result

    def into(self, tensor: Tensor, share: Share) -> Self | None:
        """Writing a share of that tensor, if it can. It must write all of its output, in few enough loops."""
        pieces = [replace(p, placed=placed) for p in self.pieces if (placed := p.placed.widened(share))]
        is_whole = len(pieces) == len(self.pieces) and sum(p.placed.size for p in pieces) == self.output.size
        is_simple = all(len(piece.placed.shape) <= LOOPS for piece in pieces)
        return replace(self, output=tensor, pieces=pieces) if is_whole and is_simple else None

    def _copy(self, piece: Piece) -> Call:
        """Moves bytes, or words where every run allows it."""
        size = self.output.dtype.itemsize
        regions = piece.taken, piece.placed
        loops = nest(
            (*piece.placed.shape, size), *((*(size * s for s in each.strides), 1) for each in regions)
        )
        run = loops.pop(0)[0] if loops and loops[0][1:] == [1, 1] else 1
        offsets = [size * each.offset for each in regions]
        unit = math.gcd(WORD, run, *offsets, *(step for loop in loops for step in loop[1:]))
        if len(loops) > LOOPS:
            raise Unsupported(f"over more than {LOOPS} axes")
        params = {"unit": unit, "run": run, "from": offsets[0], "to": offsets[1]}
        params |= loop_params(loops, LOOPS, "from_step", "to_step")
        moved = piece.placed.size * size
        arguments = {"input": self.inputs[piece.source], "output": self.output}
        return Call("copy", params, arguments, 10 + 2 * moved // unit + 3 * moved // run)


def copy_of(source: Tensor, output: Tensor, taken: Region | None = None) -> Rearrange:
    taken = taken or Region.of((source.size,))
    return Rearrange([source], output, [Piece(0, taken, Region.of(taken.shape))])


def take(layer: Layer, source: Tensor, taken: Region, output: Tensor) -> Tensor:
    """A view where the bytes lie together on a word boundary, and otherwise a copy."""
    require_alike(source, output)
    offset = taken.offset * source.dtype.itemsize
    if taken.is_packed and offset % WORD == 0:
        return layer.add(View([source], output, offset))
    return layer.add(copy_of(source, output, taken))


def join(layer: Layer, parts: list[Tensor], shapes: Sequence[Shape], axis: int, output: Tensor) -> Tensor:
    require_alike(*parts, output)
    require(
        len({(*shape[:axis], *shape[axis + 1 :], len(shape)) for shape in shapes}) == 1,
        "its inputs differ in shape",
    )
    ends = list(itertools.accumulate((shape[axis] for shape in shapes), initial=0))
    whole = Region.of((*shapes[0][:axis], ends[-1], *shapes[0][axis + 1 :]))
    output.shape = whole.shape
    pieces = [
        Piece(n, Region.of(shape), whole.along(axis, ends[n], ends[n + 1])) for n, shape in enumerate(shapes)
    ]
    return layer.add(Rearrange(parts, output, pieces))


def filling(output: Tensor, value: Tensor | None = None) -> tuple[Tensor, Piece]:
    """An input 1 and a piece that fill the output with one value, by default a real zero, by words if it can."""
    count = math.gcd(output.size, max(WORD // output.dtype.itemsize, 1))
    if value is None or value.data is not None:
        number = output.zero_point if value is None or value.data is None else value.data.item()
        value = constant(np.full(count, number, output.dtype))
    shape = output.size // value.size, value.size
    return value, Piece(1, Region(shape, (0, 1)), Region.of(shape))
