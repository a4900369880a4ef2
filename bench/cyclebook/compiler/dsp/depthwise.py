"""Depthwise convolution with any kernel, four channels of one pixel at a time.

Two taps' words are repacked so that each channel has its two values side by side for one SMLAD.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import Code, Pointer
from cyclebook.compiler.dsp.scaling import Channels, Scaling, emit_scaling, emit_store, from_stream
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch, Type
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array

GROUP = 4
MOST_TAPS = 512  # every tap is unrolled, at 32 bytes of code


def depthwise(conv: Convolution, channels: Channels, tuning: Tuning) -> Iterator[list[Call]]:
    window, (count, taps) = conv.window, channels.weights.shape
    if conv.out_channels != conv.in_channels or taps > MOST_TAPS or channels.scaling.size > 1:
        return
    in_image = tuple(
        (y * window.dilation[0] * window.size[1] + x * window.dilation[1]) * conv.source.pitch
        for y in range(window.kernel[0])
        for x in range(window.kernel[1])
    )
    pixel_bytes = count + -count % 4
    in_patch = tuple(tap * pixel_bytes for tap in range(taps))
    pixels, inside = window.out_pixels, window.inside(0) * window.inside(1)
    from_image = _routine(in_image, count, channels.scaling, tuning) if inside else None
    from_patch = _routine(in_patch, count, channels.scaling, tuning) if inside < pixels else None
    stream = channels.stream(GROUP, _pack(channels.gain * channels.weights))
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": stream,
        "patch": Scratch(taps * pixel_bytes) if from_patch else None,
        "from_image": from_image,
        "from_patch": from_patch,
        "output": conv.target.of(conv.output),
    }
    routine = from_image or from_patch
    assert routine
    around = 12 * pixels + (pixels - inside) * taps * (6 + pixel_bytes // 2)
    instructions = conv.batches * (pixels * routine.instructions + around)
    cycles = conv.batches * (pixels * routine.cycles + tuning.cycles(around))
    call = Call("depthwise_dsp", conv.params(), arguments, instructions, conv.leads, -count % 4, cycles)
    yield [
        replace(
            call,
            scheduled=conv.batches * pixels * routine.cycles,
            waits=tuning.waits(stream.nbytes, conv.batches * pixels),
        )
    ]


def _pack(weights: Array) -> list[Array]:
    """16-bit weights for each group: by pair of taps and channel, then any odd tap for channels 0, 2, 1, 3."""
    count, taps = weights.shape
    groups = np.pad(weights.astype("<i2"), ((0, -count % GROUP), (0, 0))).reshape(-1, GROUP, taps)
    pairs = groups[:, :, : taps & ~1].reshape(len(groups), GROUP, taps // 2, 2).transpose(0, 2, 1, 3)
    odd = groups[:, [0, 2, 1, 3], taps & ~1 :]
    return [
        np.concatenate([paired.ravel(), single.ravel()]) for paired, single in zip(pairs, odd, strict=True)
    ]


@cache
def _routine(offsets: tuple[int, ...], channels: int, scaling: Scaling, tuning: Tuning) -> Routine:
    return _Generator(offsets, scaling, tuning).generate(channels)


class _Generator:
    def __init__(self, offsets: tuple[int, ...], scaling: Scaling, tuning: Tuning) -> None:
        self.offsets, self.scaling, self.tuning, self.code = offsets, scaling, tuning, Code(tuning.core, "r3")
        self.inputs, self.stream, self.output = Pointer("r0"), Pointer("r1", to_flash=True), Pointer("r2")
        self.sums = [self.code.take() for _ in range(GROUP)]

    def generate(self, channels: int) -> Routine:
        groups, rest = divmod(channels, GROUP)
        group_bytes = GROUP * (4 + 2 * len(self.offsets) + 4 * self.scaling.words)
        if groups:
            with self.code.loop(groups, {self.output: GROUP, self.inputs: GROUP, self.stream: group_bytes}):
                self._group(self.sums, 0, 0)
        if rest:
            self._group(self.sums[:rest], groups * GROUP, groups * group_bytes)
        return self.code.finish(f"{len(self.offsets)} taps on each of {channels} channels")

    def _group(self, sums: list[str], first: int, position: int) -> None:
        code = self.code
        code.section(f"Sum, scale and store {len(sums)} channels")
        for channel, total in enumerate(sums):
            code.load(self.stream, position + 4 * channel, total)
        position += 4 * len(sums)
        for tap in range(0, len(self.offsets), 2):
            words = [code.load(self.inputs, first + offset) for offset in self.offsets[tap : tap + 2]]
            (self._two_taps if len(words) == 2 else self._one_tap)(sums, words, position)
            position += 2 * GROUP * len(words)
        for channel, total in enumerate(sums):
            constants = from_stream(code, self.stream, position + 4 * self.scaling.words * channel)
            emit_scaling(code, [total], constants, self.scaling)
        emit_store(code, sums, self.output, first, 1, self.tuning.whole_words)

    def _two_taps(self, sums: list[str], words: list[str], position: int) -> None:
        code, (first, second) = self.code, words
        halves = [code.emit("pkhbt", code.take(), first, second, shift="lsl #16"), second]
        if len(sums) > 2:
            code.emit("pkhtb", second, second, first, shift="asr #16")
        code.release(first)
        weights = [code.load(self.stream, position + 4 * channel) for channel in range(len(sums))]
        for channel, total in enumerate(sums):
            values = self._widen(halves[channel // 2], channel % 2)
            code.emit("smlad", total, values, weights[channel], total)
            code.release(values, weights[channel])
        code.release(*halves)

    def _one_tap(self, sums: list[str], words: list[str], position: int) -> None:
        code = self.code
        for odd in range(min(2, len(sums))):
            values, weights = self._widen(words[0], odd), code.load(self.stream, position + 4 * odd)
            for mnemonic, total in zip(("smlabb", "smlatt"), sums[odd::2], strict=False):
                code.emit(mnemonic, total, values, weights, total)
            code.release(values, weights)
        code.release(*words)

    def _widen(self, word: str, odd: int) -> str:
        mnemonic = "uxtb16" if self.scaling.type == Type.UINT8 else "sxtb16"
        return self.code.emit(mnemonic, self.code.take(), word, shift="ror #8" if odd else "")
