"""Turns a multiply and an add by channel on 8 bits, such as a leftover batch normalisation, into straight lines.

Each gives (x slope + offset) >> 16, which is held against the exact result for every byte and channel. Sixteen bits
are enough, since two slopes that round 256 values differently lie more than 2^-16 apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cyclebook.compiler.passes.flow import Changes, Flow
from cyclebook.model.call import Arguments, Call, type_of
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.operators.unary import Table, every_byte
from cyclebook.model.tensor import Array, Tensor

SHIFT = 16  # as in lines.h
FEWEST_VALUES = 64  # below this, finding the lines takes longer than they ever save
FEWEST_PIXELS = 4  # over which to spread the loading of a channel's lines
TILE_BYTES = 8192  # a tile is visited once for each channel, so it should stay in a cache
TILE_PIXELS = 8, 64  # the fewest and the most
FAR = 1 << 40


@dataclass(frozen=True, eq=False)
class Stage:
    binary: Binary
    results: Array  # by byte and channel
    words: Array  # for each channel its slope, its offset, and if any needs one, its step below the pivot

    @classmethod
    def of(cls, operation: Operation | None) -> Self | None:
        if not isinstance(operation, Binary) or not (constant := _by_channel(operation)):
            return None
        (x,), data = operation.activations, constant.data
        assert data is not None
        values = every_byte(x).astype(np.int64)[:, None]
        results = operation.evaluate([values if t is x else data.ravel() for t in operation.inputs])
        slopes = np.broadcast_to(_slopes(operation, x, constant), constant.size)
        words = fitted(values, results.astype(np.int64), slopes, x.zero_point, operation)
        return None if words is None else cls(operation, results.astype(x.dtype), words)

    def params(self, name: str) -> dict[str, int | float]:
        (low, high), (x,) = self.binary.clamp, self.binary.activations
        values = self.words.shape[1] - 2, x.zero_point, float(low), float(high)
        return {
            f"{name}_{key}": value
            for key, value in zip(("steps", "pivot", "low", "high"), values, strict=True)
        }


@dataclass(eq=False)
class Lines(Table):
    """A table by channel that takes a few words for each, where its row would take 256 bytes."""

    stages: list[Stage]

    def lower(self) -> list[Call]:
        channels = len(self.rows)
        in_pitch, out_pitch = self.pixel_bytes if self.has_shares else (channels, channels)
        pixels = self.output.size // out_pitch
        tile = min(int(np.clip(TILE_BYTES // channels & ~3, *TILE_PIXELS)), pixels)
        params = {
            **{"pixels": pixels, "tile": tile, "channels": channels},
            **{"in_pitch": in_pitch, "out_pitch": out_pitch},
            **{"type": type_of(self.input), "stages": len(self.stages)},
            **self.stages[0].params("first"),
            **self.stages[-1].params("last"),
        }
        words = np.hstack([stage.words for stage in self.stages]).astype(np.int32, order="C")
        arguments: Arguments = {
            "input": self.source.of(self.input),
            "weights": words,
            "output": self.target.of(self.output),
        }
        per_value = 3 + sum(3 * stage.words.shape[1] - 4 for stage in self.stages)
        instructions = channels * (pixels * per_value + 14 * -(-pixels // tile))
        lead = max(self.output.nbytes - self.input.nbytes, 0) + self.has_shares * (tile + 1) * out_pitch
        return [Call("lines", params, arguments, instructions, {self.input: lead})]


def fit_lines(flow: Flow, alone_too: bool = False) -> Changes:
    """By default only for two operations in a row, since most cores have a routine that is as quick for one."""
    changes: dict[Operation, Operation | None] = {}
    for operation in flow.operations:
        reader = flow.only_reader(operation.output)
        is_wanted = alone_too or (isinstance(reader, Binary) and _by_channel(reader))
        if operation in changes or not is_wanted or not (first := Stage.of(operation)):
            continue
        stages, rows, second = [first], first.results, Stage.of(reader)
        if second and second.results.shape == rows.shape:
            stages, rows = [first, second], np.take_along_axis(second.results, rows.view(np.uint8), axis=0)
            changes |= flow.in_between(operation.output, second.binary)
        output = stages[-1].binary.output
        changes[operation] = Lines(operation.activations, output, rows.T, stages, layer=operation.layer)
    return changes


def _by_channel(binary: Binary) -> Tensor | None:
    """Its constant, if that has a value for each channel."""
    output, constants = binary.output, [tensor for tensor in binary.inputs if tensor.data is not None]
    if binary.kind > Arithmetic.MUL or output.dtype.itemsize > 1 or len(constants) != 1:
        return None
    (constant,), (x,) = constants, binary.activations
    suits = (
        x.size == output.size >= max(FEWEST_VALUES, FEWEST_PIXELS * constant.size)
        and not x.is_state
        and not output.is_state
    )
    return constant if suits and 1 < constant.size == constant.shape[-1] == output.shape[-1] else None


def _slopes(binary: Binary, x: Tensor, constant: Tensor) -> Array:
    assert constant.data is not None
    slope = np.array(x.scale / binary.output.scale)
    if binary.kind == Arithmetic.MUL:
        return np.asarray(
            slope * constant.scale * (constant.data.ravel().astype(np.int64) - constant.zero_point)
        )
    return -slope if binary.kind == Arithmetic.SUB and binary.input is constant else slope


def fitted(values: Array, results: Array, slopes: Array, pivot: int, binary: Binary) -> Array | None:
    """A row of words for each channel, with a step only if some channel needs one."""
    floors = np.where(results > binary.clamp[0], results << SHIFT, -FAR)
    ceilings = np.where(results < binary.clamp[1], results + 1 << SHIFT, FAR)
    nearest = np.round(slopes.clip(-FAR >> SHIFT, FAR >> SHIFT) * 2**SHIFT).astype(np.int64)
    below = values[:, 0] < pivot
    for sides in ([np.ones_like(below)], [~below, below]):
        words, found = np.zeros((len(nearest), 1 + len(sides)), np.int64), np.zeros(len(nearest), bool)
        for change in (0, 1, -1, 2, -2):
            todo = np.flatnonzero(~found)
            slope = nearest[todo] + change
            least, most = floors[:, todo] - values * slope, ceilings[:, todo] - values * slope
            lows = np.array([least[side].max(axis=0, initial=-FAR) for side in sides])
            highs = np.array([most[side].min(axis=0, initial=FAR) for side in sides])
            words[todo] = np.column_stack([slope, *np.clip(0, lows, highs - 1)])
            found[todo] = (lows < highs).all(axis=0)
        words[:, 2:] -= words[:, 1:2]
        if found.all() and (abs(words) @ [abs(values).max(), 1, 1][: words.shape[1]]).max() < 1 << 31:
            return words
    return None
