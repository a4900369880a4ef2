"""The generated parts of Winograd's convolution: the sums of four tiles, and the transform of a group's weights."""

from dataclasses import dataclass, replace
from functools import cache

from cyclebook.compiler.assembly import Code, Pointer, unrolling
from cyclebook.compiler.dsp.scaling import Scaling, emit_largest, emit_scaling, from_stream
from cyclebook.compiler.dsp.staircase import GAIN
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Routine

TILES, GROUP, TERMS, TAPS = 4, 2, 16, 9  # as in conv_winograd.h


@dataclass(frozen=True)
class Shape:
    steps: int  # pairs of input channels
    out_channels: int
    out_pixel: int  # in bytes
    out_row: int
    pooled: int
    scaling: Scaling
    gain: int
    from_flash: bool = True  # the weights

    @property
    def term_bytes(self) -> int:
        """Each term has its inputs by step and tile, and then room for its sums by channel and tile."""
        return 4 * TILES * (self.steps + GROUP)


@cache
def weights_routine(steps: int, constants: int, tuning: Tuning) -> Routine:
    """From a group's bytes, by word of inputs, channel and tap, to the weights that `tiles_routine` takes."""
    code, term_bytes = Code(tuning.core, "r0", "r3"), 4 * GROUP * steps
    stream, terms = Pointer("r1", to_flash=True), Pointer("r2")

    def row(number: int, odd: int) -> list[str]:
        """Three taps a, b and c become a, a + b + c, a - b + c and c."""
        words = [code.load(stream, 4 * tap) for tap in range(3 * number, 3 * number + 3)]
        a, b, c = (code.emit("sxtb16", word, word, shift="ror #8" * odd) for word in words)
        ends = code.emit("sadd16", code.take(), a, c)
        plus, minus = code.emit("sadd16", code.take(), ends, b), code.emit("ssub16", ends, ends, b)
        code.release(b)
        return [a, plus, minus, c]

    def store(value: str, term: int, odd: int) -> None:
        code.store(value, terms, term * term_bytes + 4 * GROUP * odd)

    def pair_of_inputs(odd: int) -> None:
        ends, bottom = row(0, odd), row(2, odd)
        for column, (a, c) in enumerate(zip(ends, bottom, strict=True)):
            store(a, column, odd)
            store(c, 12 + column, odd)
            code.emit("sadd16", a, a, c)
            code.release(c)
        for column, (both, b) in enumerate(zip(ends, row(1, odd), strict=True)):
            store(plus := code.emit("sadd16", code.take(), both, b), 4 + column, odd)
            store(code.emit("ssub16", b, both, b), 8 + column, odd)
            code.release(plus, both, b)

    with (
        code.loop(steps // 2, {stream: 4 * TAPS * GROUP, terms: 8 * GROUP}),
        code.loop(GROUP, {stream: 4 * TAPS, terms: 4}),
    ):
        pair_of_inputs(0)
        pair_of_inputs(1)
    for n in range(GROUP * constants):
        code.store(
            word := code.load(stream, 2 * TAPS * GROUP * steps + 4 * n), terms, TERMS * term_bytes + 4 * n
        )
        code.release(word)
    return code.finish(f"Transforms {GROUP} filters of {2 * steps} inputs")


@cache
def tiles_routine(shape: Shape, tuning: Tuning) -> Routine:
    return _Generator(shape, tuning).generate()


class _Generator:
    def __init__(self, shape: Shape, tuning: Tuning) -> None:
        self.shape, self.tuning, self.code = shape, tuning, Code(tuning.core, "r3")
        self.terms, self.stream = (
            Pointer("r0"),
            Pointer("r1", to_flash=shape.from_flash, walks=tuning.core != "m7"),
        )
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
        place, stream = Pointer(code.restore(places)), replace(self.stream, walks=False)
        with code.loop(TILES, {place: 4, self.terms: 4}):
            results, bias = self._combine(), code.load(stream, constants)
            for total in results:
                code.emit("add", total, bias, total, shift="lsl #6" if shape.gain == GAIN else "asr #2")
            code.release(bias)
            kept = emit_largest(code, results, shape.pooled)
            emit_scaling(code, kept, from_stream(code, stream, constants + 4), shape.scaling)
            offset, first = code.load(place, 0), code.restore(self.output)
            output = Pointer(code.emit("add", first, first, offset))
            for index, value in enumerate(kept):
                code.store(value, output, index // 2 * shape.out_row + index % 2 * shape.out_pixel, size)
            code.release(offset, first, *results)
        code.restore(self.output, place.register)
        code.spill(code.add(place.register, place.register, size), self.output)

    def _combine(self) -> list[str]:
        """The four pixels' sums: both along a row of terms and down a column, 2a + b + c and b - c - 2d."""
        code, shape = self.code, self.shape

        def fold(a: str, b: str, c: str, d: str) -> list[str]:
            code.emit("add", a, code.emit("add", a, b, a, shift="lsl #1"), c)
            code.emit("sub", b, code.emit("sub", b, b, c), d, shift="lsl #1")
            code.release(c, d)
            return [a, b]

        def term(number: int) -> str:
            return code.load(self.terms, number * shape.term_bytes + 4 * TILES * shape.steps)

        rows = [fold(*map(term, range(first, first + 4))) for first in range(0, TERMS, 4)]
        left, right = (fold(*column) for column in zip(*rows, strict=True))
        return [left[0], right[0], left[1], right[1]]
