"""Sums of float products, a tile of pixels by channels at a time. Each keeps its order, so the bits are the same.

A window is some runs of values. The routine's input is a table of where each starts, by run and pixel.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import INSTRUCTION_BYTES, Pointer
from cyclebook.compiler.dsp.float_code import FloatCode
from cyclebook.compiler.tuning import FETCH_CYCLES, Tuning
from cyclebook.model.call import Routine
from cyclebook.model.tensor import Array

LONGEST_TRIP = 12  # steps
LOOP_INSTRUCTIONS = 5


@dataclass(frozen=True)
class FloatTile:
    pixels: int
    channels: int
    pitch: int  # pixels in a row of the table
    runs: int
    length: int  # of a run
    out_channels: int
    pixel_bytes: int  # from one pixel of the output to the next
    uses: int = 1  # calls of the routine
    depthwise: bool = False  # each channel has its own value of a run
    value_bytes: int = 4  # from one value of a run to the next
    # For weights that lie in the arena, with no biases: the bytes from value to value, and from channel to channel.
    matrix: tuple[int, int] | None = None


def float_stream(weights: Array, bias: Array | None, channels: int) -> Array:
    """For each group of channels: its weights by value and channel, and then its biases.

    A sum that starts from its first product can be -0 where one that starts from 0 is not. A bias of +0 mends that.
    """
    rows = (weights if bias is None else np.column_stack([weights, bias + np.float32(0)])).astype("<f4")
    groups = [rows[first : first + channels].T.ravel() for first in range(0, len(rows), channels)]
    return np.concatenate(groups).view("<u4")


@cache
def float_routine(tile: FloatTile, tuning: Tuning) -> Routine:
    return tuning.within_cache(lambda each: _Generator(tile, each).generate())


class _Generator:
    def __init__(self, tile: FloatTile, tuning: Tuning) -> None:
        self.tile, self.tuning = tile, tuning
        registers = tile.pixels * tile.channels + tile.channels + max(tile.pixels, 4) + 2
        self.code = code = FloatCode(tuning.core, min(registers, 32 if tile.pixels > 1 else 22), "r3")
        self.table, self.output = Pointer("r0"), Pointer("r2")
        self.stream = Pointer("r1", to_flash=not tile.matrix)
        self.sums = [[code.take_float() for _ in range(tile.channels)] for _ in range(tile.pixels)]
        self.corner = code.save("r2") if tile.depthwise else ""
        self.rows = [code.take() for _ in range(tile.pixels)]
        self.trips, self.unroll = self._unrolling()
        self.loops = tile.runs * self.trips > 1  # or else each sum can start from its first product

    def generate(self) -> Routine:
        tile, depth = self.tile, self.tile.runs * self.tile.length
        groups, rest = divmod(tile.out_channels, tile.channels)
        group_bytes = tile.channels * (tile.matrix[1] if tile.matrix else 4 * (depth + 1))
        if groups:
            with self.code.loop(
                groups, {self.output: 4 * tile.channels, self.stream: group_bytes, self.table: 0}
            ):
                self._group(tile.channels, 0, 0)
        if rest:
            self._group(rest, groups * group_bytes, groups * tile.channels)
        return self.code.finish(f"{tile.pixels} x {depth} floats by {tile.out_channels} channels")

    def _group(self, channels: int, start: int, first: int) -> None:
        code, tile = self.code, self.tile
        code.section(f"Sum and store {channels} channels")
        along, across = tile.matrix or (4 * channels, 4)
        sums, offset = [each[:channels] for each in self.sums], ""
        zero = code.emit("mov", code.take(), 0) if self.loops or tile.matrix else ""
        for total in (total for each in sums for total in each if self.loops):
            code.compute("vmov", total, zero)
        if tile.depthwise:  # a channel lies as far into a pixel of the input as of the output
            code.move(self.output, 4 * first)
            offset = code.emit("sub", offset := code.restore(self.corner), self.output.register, offset)
        with code.loop(tile.runs, {self.table: 4 * tile.pitch, self.stream: tile.length * along}):
            self._run(sums, offset, start, along, across)
        for channel in range(channels):
            if tile.matrix:
                bias = code.compute("vmov", code.take_float(), zero)
            else:
                bias = code.load_float(self.stream, start + tile.runs * tile.length * along + 4 * channel)
            for each in sums:
                code.compute("vadd", each[channel], each[channel], bias)
            code.release_floats(bias)
        for pixel, each in enumerate(sums):
            for channel, total in enumerate(each):
                code.store_float(total, self.output, pixel * tile.pixel_bytes + 4 * (first + channel))
        code.release(*filter(None, (zero, offset)))

    def _run(self, sums: list[list[str]], offset: str, start: int, along: int, across: int) -> None:
        code, tile = self.code, self.tile
        rows = [Pointer(code.load(self.table, 4 * n, register)) for n, register in enumerate(self.rows)]
        for row in rows if offset else ():
            code.emit("add", row.register, row.register, offset)

        def step(number: int) -> None:
            places = (start + number * along + channel * across for channel in range(len(sums[0])))
            weights = [code.load_float(self.stream, place) for place in places]
            for row, totals in zip(rows, sums, strict=True):
                self._multiply(totals, row, number * tile.value_bytes, weights, not (self.loops or number))
            code.release_floats(*weights)

        strides = dict.fromkeys(rows, self.unroll * tile.value_bytes) | {self.stream: self.unroll * along}
        with code.loop(self.trips, strides):
            for number in range(self.unroll):
                step(number)
        for number in range(self.trips * self.unroll, tile.length):
            step(number)

    def _multiply(
        self, totals: list[str], row: Pointer, position: int, weights: list[str], starts: bool
    ) -> None:
        code, value = self.code, ""
        for channel, (total, weight) in enumerate(zip(totals, weights, strict=True)):
            if self.tile.depthwise or not channel:
                code.release_floats(*filter(None, [value]))
                value = code.load_float(row, position + 4 * channel)
            if starts:
                code.compute("vmul", total, value, weight)
            else:
                code.add_product(total, value, weight)
        code.release_floats(value)

    def _unrolling(self) -> tuple[int, int]:
        """The trips of a run's loop, and the steps in each. More steps take fewer branches, and longer to fetch."""
        tile, sums = self.tile, self.tile.pixels * self.tile.channels
        each = sums * (1 if self.tuning.core == "m7" else 2) + tile.pixels + tile.channels
        room = (self.tuning.code_bytes // INSTRUCTION_BYTES - 3 * sums - 2 * tile.pixels - 22) // each
        runs = tile.uses * tile.runs * -(-tile.out_channels // tile.channels)

        def cycles(unroll: int) -> float:
            trips, written = tile.length // unroll, unroll + tile.length % unroll
            looping = runs * trips * (trips > 1) * self.tuning.cycles(LOOP_INSTRUCTIONS + tile.pixels)
            return looping + FETCH_CYCLES * each * written if written <= max(room, 1) else math.inf

        unroll = min(range(1, min(tile.length, LONGEST_TRIP) + 1), key=cycles)
        return tile.length // unroll, unroll
