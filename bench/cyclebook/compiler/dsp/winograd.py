"""3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), in whole numbers: 16 multiplies do the work of 36.

With G doubled, every term is an integer and the sums come out exactly four times too large. The transformed
weights take 32 bytes in place of 9, so this is kept for layers that use each weight many times.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import Code, Pointer, unrolling
from cyclebook.compiler.dsp.convolution import as_signed
from cyclebook.compiler.dsp.scaling import GAIN, Channels, Scaling, emit_largest, emit_scaling, from_stream
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array

G = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])
TILES, GROUP, TERMS = 4, 2, 16  # as in conv_winograd.h
TRANSFORM_CODE, COPY_CODE = 240, 60  # instructions
FEWEST_PIXELS = 128
DEPTHS = range(8, 129)
ALWAYS_SPARE_BYTES = 4096


@dataclass(frozen=True)
class _Shape:
    steps: int  # pairs of input channels
    out_channels: int
    out_pixel: int  # in bytes
    out_row: int
    pooled: int
    scaling: Scaling
    gain: int

    @property
    def term_bytes(self) -> int:
        """Each term has its inputs by step and tile, and then room for its sums by channel and tile."""
        return 4 * TILES * (self.steps + GROUP)


def winograd(conv: Convolution, channels: Channels, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    if tuning.goal != "speed" or not _suits(conv):
        return
    window, words = conv.window, -(-conv.in_channels // 4)
    out_pixel = conv.pixel_bytes[1]
    out_row = window.out[1] * out_pixel // conv.pool_taps
    shape = _Shape(
        2 * words, conv.out_channels, out_pixel, out_row, conv.pool_taps, channels.scaling, channels.gain
    )
    scratch = Scratch(TERMS * shape.term_bytes + 4 * TILES + window.is_padded * TERMS * 4 * words)
    tops = np.minimum(np.arange(0, window.out[0], 2), window.out[0] - 2)
    unread = window.starts(0)[tops].clip(0) * window.size[1] * conv.in_channels
    lead = int(((tops + 2) * out_row - unread).max())
    if scratch.nbytes + lead - conv.leads[conv.input] > max(room, ALWAYS_SPARE_BYTES):
        return
    routine, tiles = _routine(shape, tuning), len(tops) * -(-window.out[1] // 2)
    stream = _stream(as_signed(conv, channels))
    arguments: Arguments = {
        "input": conv.input,
        "weights": stream,
        "terms": scratch,
        "routine": routine,
        "output": conv.target.of(conv.output),
    }
    on_edges = tiles - (window.inside(0) - 1) // 2 * ((window.inside(1) - 1) // 2) if window.is_padded else 0
    calls, around = -(-tiles // TILES), tiles * (60 + 220 * words) + on_edges * TERMS * (4 + 2 * words)
    # An edge's copy and the transform overflow a small cache, even without the routine.
    pushed_out = calls * tuning.pushed_out(TRANSFORM_CODE + len(routine.lines))
    pushed_out += on_edges * tuning.pushed_out(TRANSFORM_CODE + COPY_CODE)
    instructions, scheduled = calls * routine.instructions + around, calls * routine.cycles
    yield [
        Call(
            "conv_winograd",
            conv.params(),
            arguments,
            instructions,
            {conv.input: lead},
            -conv.in_channels % 4,
            scheduled + tuning.cycles(around) + pushed_out,
            scheduled=scheduled,
            waits=tuning.waits(stream.nbytes, calls),
        )
    ]


def _suits(conv: Convolution) -> bool:
    window = conv.window
    plain = window.kernel == (3, 3) and window.stride == window.dilation == (1, 1)
    plain &= conv.pooled in ((1, 1), (2, 2)) and conv.in_channels in DEPTHS
    large = min(window.out) >= 2 and (conv.layer_pixels or window.out_pixels) >= FEWEST_PIXELS
    return plain and large and conv.groups == conv.batches == conv.input.dtype.itemsize == 1


def _stream(channels: Channels) -> Array:
    """For each group: its weights by term, step and channel, and then each channel's bias and scaling."""
    count = len(channels.bias)
    terms = np.einsum("ia,oabc,jb->ijoc", G, channels.weights.reshape(count, 3, 3, -1), G).reshape(
        TERMS, count, -1
    )
    fours = np.pad(terms, ((0, 0), (0, 0), (0, -terms.shape[2] % 4))).reshape(TERMS, count, -1, 4)
    pairs = fours[..., [0, 2, 1, 3]].reshape(TERMS, count, -1, 2).transpose(0, 2, 1, 3).astype("<i2")
    constants, parts = np.column_stack([channels.bias, channels.constants]), []
    for first in range(0, count, GROUP):
        chosen = slice(first, first + GROUP)
        parts += [np.frombuffer(pairs[:, :, chosen].tobytes(), "<u4"), constants[chosen].ravel()]
    return np.concatenate(parts).astype(np.uint32)


@cache
def _routine(shape: _Shape, tuning: Tuning) -> Routine:
    return _Generator(shape, tuning).generate()


class _Generator:
    def __init__(self, shape: _Shape, tuning: Tuning) -> None:
        self.shape, self.tuning, self.code = shape, tuning, Code(tuning.core, "r3")
        self.terms, self.stream = Pointer("r0"), Pointer("r1", to_flash=True)
        self.output = self.code.spill("r2")
        self.constant_bytes = 4 * (1 + shape.scaling.words)

    def generate(self) -> Routine:
        shape = self.shape
        groups, rest = divmod(shape.out_channels, GROUP)
        group_bytes = GROUP * (TERMS * 4 * shape.steps + self.constant_bytes)
        if groups:
            with self.code.loop(groups, {self.stream: group_bytes, self.terms: 0}):
                self._group(GROUP, 0)
        if rest:
            self._group(rest, groups * group_bytes)
        return self.code.finish(f"{TILES} tiles of 2 x 2 pixels by {shape.out_channels} channels")

    def _group(self, channels: int, start: int) -> None:
        code, shape = self.code, self.shape
        code.section("Sum each term over the input's channels")
        weight_bytes = 4 * channels * shape.steps
        code.move(self.terms, 0)
        with code.loop(TERMS, {self.terms: shape.term_bytes, self.stream: weight_bytes}):
            self._term(channels, start)
        code.section("Combine the terms, scale and store")
        code.move(self.terms, 0)
        places = code.spill(code.add(code.take(), self.terms.register, TERMS * shape.term_bytes))
        with code.loop(channels, {self.stream: self.constant_bytes, self.terms: 4 * TILES}):
            self._channel(start + TERMS * weight_bytes, places)

    def _term(self, channels: int, start: int) -> None:
        code, steps = self.code, self.shape.steps
        sums = [[code.take() for _ in range(channels)] for _ in range(TILES)]
        head, trips, unroll = unrolling(steps, (self.tuning.code_bytes - 450) // 56)
        for step in range(head):
            self._step(step, sums, start)
        if trips:
            with code.loop(trips, {self.terms: unroll * 4 * TILES, self.stream: unroll * 4 * channels}):
                for step in range(head, head + unroll):
                    self._step(step, sums, start)
        for tile, totals in enumerate(sums):
            for channel, total in enumerate(totals):
                code.store(total, self.terms, 4 * (TILES * (steps + channel) + tile))
            code.release(*totals)

    def _step(self, step: int, sums: list[list[str]], start: int) -> None:
        code, channels = self.code, len(sums[0])
        column = [code.load(self.stream, start + 4 * (step * channels + n)) for n in range(channels)]
        for tile, totals in enumerate(sums):
            values = code.load(self.terms, 4 * (TILES * step + tile))
            for total, weights in zip(totals, column, strict=True):
                code.emit("smlad" if step else "smuad", total, values, weights, *[total] * bool(step))
            code.release(values)
        code.release(*column)

    def _channel(self, constants: int, places: str) -> None:
        code, shape, size = self.code, self.shape, self.shape.scaling.size
        place = Pointer(code.restore(places))
        with code.loop(TILES, {place: 4, self.terms: 4}):
            results, bias = self._combine(), code.load(self.stream, constants)
            for total in results:
                code.emit("add", total, bias, total, shift="lsl #6" if shape.gain == GAIN else "asr #2")
            code.release(bias)
            kept = emit_largest(code, results, shape.pooled)
            emit_scaling(code, kept, from_stream(code, self.stream, constants + 4), shape.scaling)
            offset, first = code.load(place, 0), code.restore(self.output)
            output = Pointer(code.emit("add", first, first, offset))
            for index, value in enumerate(kept):
                code.store(value, output, index // 2 * shape.out_row + index % 2 * shape.out_pixel, size)
            code.release(offset, first, *results)
        code.restore(self.output, place.register)
        code.spill(code.add(place.register, place.register, size), self.output)

    def _combine(self) -> list[str]:
        """The four pixels' sums: both along a row of terms and down a column, a + b + c and b - c - d."""
        code, shape = self.code, self.shape

        def fold(a: str, b: str, c: str, d: str) -> list[str]:
            code.emit("add", a, code.emit("add", a, a, b), c)
            code.emit("sub", b, code.emit("sub", b, b, c), d)
            code.release(c, d)
            return [a, b]

        def term(number: int) -> str:
            return code.load(self.terms, number * shape.term_bytes + 4 * TILES * shape.steps)

        rows = [fold(*map(term, range(first, first + 4))) for first in range(0, TERMS, 4)]
        left, right = (fold(*column) for column in zip(*rows, strict=True))
        return [left[0], right[0], left[1], right[1]]
