"""Convolution and dense layers as a matrix product, a tile of pixels by channels at a time.

A step of the product takes four inputs, x0 to x3, in two SMLADs for each pixel and channel. With the sums 256 times
as large, a word of weights whose halves are 256 w0 + w1 and 256 w2 + w3 serves the first SMLAD as it is:

    (256 w0 + w1) x0 + w1 (256 x1 + 127 - x0) = 256 (w0 x0 + w1 x1) + 127 w1

The second takes that word's low bytes, and the inputs' word XOR 0x007f007f. The last term goes into the bias.

The Cortex-M4 loses a cycle on each run of loads, and does better if the inputs stay bytes, so that a step's all fit its
registers. With x0 made unsigned, a half of their word is 256 x1 + x0. SMLSD and SMLSDX give the opposite signs in

    (256 w0 - w1) x0 + w1 (256 x1 + x0) = 256 (w0 x0 + w1 x1)
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from itertools import chain

import numpy as np

from cyclebook.compiler.assembly import INSTRUCTION_BYTES, Code, Pointer, unrolling
from cyclebook.compiler.dsp.scaling import (
    Channels,
    Form,
    Scaling,
    emit_largest,
    emit_scaling,
    emit_store,
    emit_wide_scaling,
    from_stream,
    held_in,
)
from cyclebook.compiler.dsp.staircase import GAIN
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Routine
from cyclebook.model.tensor import Array

MIXER = 0x007F007F


class Packing(Enum):
    PAIRED = auto()  # as above
    COMPACT = auto()  # as for the Cortex-M4 above
    BYTES = auto()  # where the sums are too large for those
    HALVES = auto()  # where the weights are too large for a byte


@dataclass(frozen=True)
class Tile:
    pixels: int
    channels: int
    pitch: int  # windows interleaved in the input; 0 for one vector of bytes, which is read as it is
    steps: int
    out_channels: int  # that this routine computes
    pixel_bytes: int  # from one pixel of the output to the next
    packing: Packing
    scaling: Scaling
    repeats: int = 1  # tiles that share each visit to a group's weights; r3 says where a call's tiles end
    apart: bool = False  # the biases and scaling come through r3, so that layers can share the weights
    pooled: int = 1  # pixels, of which only the largest is stored
    ends_early: bool = False  # the last step has no weights for its second half
    common: tuple[int, ...] = ()  # the scaling's constants, if all channels have the same and the stream none
    from_flash: bool = True  # the weights
    copies: bool = False  # each group's weights to the RAM just below the input, for all its repeats

    @property
    def weight_bytes(self) -> int:
        return 8 if self.packing == Packing.HALVES else 4

    @property
    def step_bytes(self) -> int:
        return (4 if self.packing == Packing.COMPACT else 8) * self.pitch or 4

    @property
    def group_bytes(self) -> int:
        return self.channels * (self.steps * self.weight_bytes + self.constant_bytes * (not self.apart))

    @property
    def constant_bytes(self) -> int:
        return 4 + 4 * (self.scaling.words - len(self.common))


def packing_of(channels: Channels) -> Packing:
    if channels.gain > 1:
        return Packing.PAIRED
    return (
        Packing.BYTES if channels.weights.min() >= -128 and channels.weights.max() <= 127 else Packing.HALVES
    )


def weight_stream(channels: Channels, tile: Tile) -> Array:
    channels, groups = _packed(channels, tile)
    return channels.stream(tile.channels, groups)


def streams_apart(channels: Channels, tile: Tile) -> tuple[Array, Array]:
    """The weights, and everything else."""
    channels, groups = _packed(channels, tile)
    weights = np.frombuffer(b"".join(group.tobytes() for group in groups), "<u4")
    return weights, channels.stream(tile.channels, [group[:0] for group in groups])


def _packed(channels: Channels, tile: Tile) -> tuple[Channels, list[Array]]:
    """`channels.weights` are in the order in which the inputs are gathered."""
    channels = replace(channels, constants=channels.constants[:, len(tile.common) :])
    count, length = channels.weights.shape
    fours = np.pad(channels.weights, ((0, 0), (0, -length % 4))).reshape(count, -1, 4).transpose(1, 0, 2)
    if tile.packing == Packing.PAIRED:
        channels = replace(channels, bias=channels.bias - 127 * fours[:, :, 1::2].sum(axis=(0, 2)))
        words = (256 * fours[:, :, ::2] + fours[:, :, 1::2]).astype("<i2")
    elif tile.packing == Packing.COMPACT:
        channels = replace(channels, bias=channels.bias - 128 * GAIN * fours[:, :, ::2].sum(axis=(0, 2)))
        words = ((256 * fours[:, :, ::2] - fours[:, :, 1::2]) * [1, -1]).astype("<i2")
    else:
        words = (
            fours.astype("i1") if tile.packing == Packing.BYTES else fours[:, :, [0, 2, 1, 3]].astype("<i2")
        )
    return channels, [words[:, n : n + tile.channels] for n in range(0, count, tile.channels)]


@cache
def tile_routine(tile: Tile, tuning: Tuning) -> Routine:
    return tuning.within_cache(lambda each: _Generator(tile, each).generate())


class _Generator:
    def __init__(self, tile: Tile, tuning: Tuning) -> None:
        self.tile, self.tuning, self.code = tile, tuning, Code(tuning.core)
        code = self.code
        walks = tuning.core != "m7" and tile.packing in (Packing.PAIRED, Packing.COMPACT)
        self.inputs = Pointer("r0", walks=walks and tile.pixels >= tile.pitch)
        self.stream = Pointer("r1", to_flash=tile.from_flash, walks=walks)
        self.output = code.spill("r2")
        if tile.repeats > 1:
            self.first_input, self.last_input, self.first_output = (
                code.save("r0"),
                code.save("r3"),
                code.save("r2"),
            )
        self.constants = code.save("r3") if tile.apart else None
        code.release("r3")
        # Set before the loop, they let the steps of a recurrent layer share it.
        self.common = [code.spill(code.constant(value)) for value in tile.common if tile.apart]
        self.sums = [[code.take() for _ in range(tile.channels)] for _ in range(tile.pixels)]
        self.highs = {
            low: code.take() for sums in self.sums for low in sums if tile.scaling.form == Form.WIDE
        }

    def generate(self) -> Routine:
        tile = self.tile
        groups, rest = divmod(tile.out_channels, tile.channels)
        if groups:
            with self.code.loop(groups, {self.stream: tile.group_bytes, self.inputs: 0}):
                self._group(tile.channels, 0)
        if rest:
            self._group(rest, groups * tile.group_bytes)
        return self.code.finish(f"{tile.pixels} x {4 * tile.steps} inputs by {tile.out_channels} channels")

    def _group(self, channels: int, start: int) -> None:
        code, tile = self.code, self.tile
        if tile.repeats == 1:
            self._tile(channels, start, channels * tile.scaling.size)
            return
        copying = self._copied(channels, start) if tile.copies else nullcontext()
        stride = tile.steps * tile.step_bytes
        with copying, code.loop(tile.repeats, {self.inputs: stride, self.stream: 0}, self.last_input):
            self._tile(channels, start, tile.pixels // tile.pooled * tile.pixel_bytes)
        self.inputs.position = 0
        code.restore(self.first_input, self.inputs.register)
        output = code.restore(self.first_output)
        code.save(code.add(output, output, channels * tile.scaling.size), self.first_output)
        code.spill(output, self.output)

    @contextmanager
    def _copied(self, channels: int, start: int) -> Iterator[None]:
        """Meanwhile the stream is a copy of one group's part of it."""
        code, tile, original = self.code, self.tile, self.stream
        below, words = -tile.group_bytes, tile.group_bytes // tile.channels * channels // 4
        copy = Pointer(code.add(code.take(), self.inputs.register, below))
        spare = [code.take() for _ in range(code.free)]
        code.copy(original, start, copy, words, [*spare, *chain(*self.sums)])
        code.release(copy.register, *spare)
        slot = code.save(original.register)
        self.stream = Pointer(code.add(original.register, self.inputs.register, below), start, walks=True)
        yield
        code.restore(slot, original.register)
        self.stream = original

    def _tile(self, channels: int, start: int, advance: int) -> None:
        code, tile = self.code, self.tile
        code.section(f"Sum, scale and store {channels} channels")
        with self._constants(start, 4 * channels) as (stream, first):
            for channel in range(channels):
                code.load(stream, first + 4 * channel, self.sums[-1][channel])
        for high in self.highs.values():
            code.emit("movw", high, 0)
        weights, weight_bytes = start + 4 * channels * (not tile.apart), channels * tile.weight_bytes
        head, trips, unroll = self._unrolling()
        for step in range(head):
            self._step(step, channels, weights + step * weight_bytes)
        if trips:
            with code.loop(
                trips, {self.inputs: unroll * tile.step_bytes, self.stream: unroll * weight_bytes}
            ):
                for step in range(head, head + unroll):
                    self._step(step, channels, weights + step * weight_bytes)
        if tile.ends_early:
            self._step(tile.steps - 1, channels, weights + (tile.steps - 1) * weight_bytes, halves=1)
        each = tile.constant_bytes - 4
        common = [*map(code.restore, self.common)] or [code.constant(value) for value in tile.common]
        with self._constants(weights + tile.steps * weight_bytes, each * channels) as (stream, first):
            for channel in range(channels):
                totals = [sums[channel] for sums in self.sums]
                lend = held_in(common) if common else from_stream(code, stream, first + each * channel)
                if self.highs:
                    emit_wide_scaling(
                        code, {low: self.highs[low] for low in totals}, lend, tile.scaling, tile.pooled
                    )
                else:
                    emit_scaling(code, emit_largest(code, totals, tile.pooled), lend, tile.scaling)
        code.release(*common)
        output = Pointer(code.restore(self.output))
        for pixel, sums in enumerate(self.sums[:: tile.pooled]):
            emit_store(
                code,
                sums[:channels],
                output,
                pixel * tile.pixel_bytes,
                tile.scaling.size,
                self.tuning.whole_words,
            )
        code.move(output, advance)
        code.spill(output.register, self.output)

    @contextmanager
    def _constants(self, position: int, nbytes: int) -> Iterator[tuple[Pointer, int]]:
        """Where the next constants are: at `position` among the weights, unless they are kept apart."""
        if not self.constants:
            yield self.stream, position
            return
        stream = Pointer(self.code.restore(self.constants), to_flash=True)
        yield stream, 0
        self.code.move(stream, nbytes)
        self.code.spill(stream.register, self.constants)

    def _unrolling(self) -> tuple[int, int, int]:
        tile = self.tile
        per_step = 2 * tile.pixels * (tile.channels + 1) + tile.channels * (
            2 if tile.packing != Packing.BYTES else 4
        )
        others = tile.channels * (tile.pixels * (3 + 2 * tile.scaling.shows_negatives) + 4) + 20
        others += tile.copies * (4 + tile.group_bytes // 22)  # two instructions copy eleven words
        room = self.tuning.code_bytes // INSTRUCTION_BYTES - others - tile.ends_early * per_step // 2
        return unrolling(tile.steps - tile.ends_early, room // per_step, peeled=tile.pixels > 1)

    def _step(self, step: int, channels: int, position: int, halves: int = 2) -> None:
        """The first step starts every pixel from the biases, which wait in the last pixel's sums."""
        code, size = self.code, self.tile.weight_bytes
        if self.tile.packing == Packing.COMPACT:
            self._compact_step(step, channels, position, halves)
            return
        if self.tile.pixels == 1:
            values = self._vector(step, halves)
            for channel, total in enumerate(self.sums[0][:channels]):
                weights = None
                for half in range(halves):
                    weights = self._weights(position + size * channel, half, weights)
                    self._add_products(total, values[half], weights, total)
                code.release(weights or "")
            code.release(*values)
            return
        held: list[str | None] = [None] * channels
        for half in range(halves):
            column = [
                self._weights(position + size * channel, half, held[channel]) for channel in range(channels)
            ]
            for pixel, sums in enumerate(self.sums):
                inputs = code.load(
                    self.inputs, step * self.tile.step_bytes + 4 * (half * self.tile.pitch + pixel)
                )
                for total, weights, bias in zip(sums, column, self.sums[-1], strict=False):
                    self._add_products(total, inputs, weights, total if step or half else bias)
                code.release(inputs)
            held = [*column]
        code.release(*column)

    def _compact_step(self, step: int, channels: int, position: int, halves: int) -> None:
        code, starts = self.code, self.sums if step else [self.sums[-1]] * len(self.sums)
        column = code.load_each(self.stream, position, channels)
        inputs = code.load_each(self.inputs, step * self.tile.step_bytes, len(self.sums))

        def multiply(mnemonic: str, channel: int, weights: str) -> None:
            for sums, so_far, word in zip(self.sums, starts, inputs, strict=True):
                code.emit(mnemonic, sums[channel], weights, word, so_far[channel])

        if halves == 2:
            for channel, weights in enumerate(column):
                lows = code.emit("sxtb16", code.take(), weights, shift="ror #16")
                multiply("smlsdx", channel, lows)
                code.release(lows)
            starts = self.sums
        for word in inputs:
            code.emit("uxtb16", word, word)
        for channel, weights in enumerate(column):
            multiply("smlsd", channel, weights)
        code.release(*column, *inputs)

    def _add_products(self, total: str, inputs: str, weights: str, start: str) -> None:
        if self.highs:
            self.code.long("smlald", self.code.add(total, start, 0), self.highs[total], inputs, weights)
        else:
            self.code.emit("smlad", total, inputs, weights, start)

    def _weights(self, position: int, half: int, register: str | None) -> str:
        """The weights for one half of a step, in the register that held those for the other."""
        code, packing = self.code, self.tile.packing
        if packing == Packing.PAIRED and register:
            return code.emit("sxtb16", register, register)
        register = code.load(self.stream, position + 4 * half * (packing == Packing.HALVES), register)
        return (
            code.emit("sxtb16", register, register, shift="ror #8" * half)
            if packing == Packing.BYTES
            else register
        )

    def _vector(self, step: int, halves: int) -> list[str]:
        code, tile = self.code, self.tile
        if tile.pitch:
            first = step * tile.step_bytes
            return [code.load(self.inputs, first + 4 * half * tile.pitch) for half in range(halves)]
        word = code.load(self.inputs, 4 * step)
        even = code.emit("sxtb16", code.take(), word)
        if tile.packing == Packing.PAIRED:
            return [even, code.emit("eor", word, word, MIXER)]
        return [even, code.emit("sxtb16", word, word, shift="ror #8")]
