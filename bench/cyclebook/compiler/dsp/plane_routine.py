"""Convolves one channel, which lies in a padded plane of int16. It suits large kernels.

Each word of the plane holds two neighbours. An output whose window starts in mid-word takes its pairs from the
facing halves of two words, which one PKHBT joins and SMLADX multiplies. With a dilation, each row of the plane is
a run for each phase, within which the taps are neighbours again.
"""

from dataclasses import dataclass
from functools import cache

from cyclebook.compiler.assembly import Code, Pointer, unrolling
from cyclebook.compiler.dsp.scaling import Scaling, emit_scaling, from_stream
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Routine
from cyclebook.model.window import Window

REGISTERS = 10  # for the sums and one row of weights
MOST_SUMS = 8
WIDEST = 2 * (REGISTERS - 2)


@dataclass(frozen=True)
class Plane:
    window: Window
    pitch: int  # values in a row
    out_pixel: int  # in bytes
    scaling: Scaling


@cache
def plane_routine(plane: Plane, tuning: Tuning) -> Routine:
    return _Generator(plane, tuning).generate()


class _Generator:
    def __init__(self, plane: Plane, tuning: Tuning) -> None:
        self.plane, self.window, self.tuning, self.code = plane, plane.window, tuning, Code(tuning.core)
        self.values, self.stream = Pointer("r0"), Pointer("r1", to_flash=True)
        self.output, self.end = self.code.spill("r2"), self.code.spill("r3")
        self.words = (self.window.kernel[1] + 1) // 2

    def generate(self) -> Routine:
        code, (rows, columns), phases = self.code, self.window.out, self.window.dilation[1]
        (short, longer), run_bytes = divmod(columns, phases), 2 * self.plane.pitch // phases
        # The first phases may have one output more than the others.
        alike = [(0, longer, short + 1), (longer, phases - longer, short)]
        alike = [(first, count, length) for first, count, length in alike if count and length]
        self.pieces = sum(sum(map(bool, divmod(length, self._width(length)))) for _, _, length in alike)
        row_bytes = 2 * self.window.stride[0] * self.plane.pitch
        with code.loop(rows, {self.values: row_bytes, self.stream: 0}, self.end):
            for first, count, length in alike:
                with code.loop(count, {self.values: run_bytes, self.stream: 0}):
                    self._run(first * run_bytes, length)
            if phases > 1:
                self._advance(columns - min(phases, columns))
        return code.finish(f"{self.window.kernel[0]} x {self.window.kernel[1]} taps over rows of one channel")

    def _width(self, length: int) -> int:
        most = min(REGISTERS - self.words, MOST_SUMS) & ~1
        return min(range(most, 1, -2), key=lambda each: -(-length // each) + 0.5 * bool(length % each))

    def _run(self, corner: int, length: int) -> None:
        """The outputs of one phase of a row. It leaves the output's place at the next phase, or the next row."""
        width, stride, phases = self._width(length), self.window.stride[1], self.window.dilation[1]
        tiles, rest = divmod(length, width)
        if tiles:
            with self.code.loop(tiles, {self.values: 2 * stride * width, self.stream: 0}):
                self._tile(corner, width)
        if rest:
            self._tile(corner + 2 * stride * width * tiles, rest)
        if phases > 1:
            self._advance(1 - length * phases)

    def _advance(self, pixels: int) -> None:
        output = self.code.restore(self.output)
        self.code.spill(self.code.add(output, output, pixels * self.plane.out_pixel), self.output)

    def _tile(self, corner: int, count: int) -> None:
        code, plane, height = self.code, self.plane, self.window.kernel[0]
        code.section(f"Sum, scale and store {count} pixels")
        sums, row_bytes = [code.take() for _ in range(count)], 2 * plane.pitch * self.window.dilation[0]
        # Each sum starts from the bias, which waits in the last.
        self.so_far = dict.fromkeys(sums, code.load(self.stream, 0, sums[-1]))
        room = (self.tuning.code_bytes // (4 * self.pieces) - 7 * count - 20) // (
            (count + 2) * (self.words + 1)
        )
        head, trips, unroll = unrolling(height, room)
        for row in range(head):
            self._row(sums, corner + row * row_bytes, 4 + 4 * row * self.words)
        if trips:
            with code.loop(trips, {self.values: unroll * row_bytes, self.stream: unroll * 4 * self.words}):
                for row in range(head, head + unroll):
                    self._row(sums, corner + row * row_bytes, 4 + 4 * row * self.words)
        emit_scaling(code, sums, from_stream(code, self.stream, 4 + 4 * height * self.words), plane.scaling)
        output = Pointer(code.restore(self.output))
        step = self.window.dilation[1] * plane.out_pixel
        for index, value in enumerate(sums):
            code.store(value, output, index * step, plane.scaling.size)
        code.move(output, count * step)
        code.spill(output.register, self.output)
        code.release(*sums)

    def _row(self, sums: list[str], first: int, position: int) -> None:
        code, width, stride = self.code, self.window.kernel[1], self.window.stride[1]
        weights, earlier = [code.load(self.stream, position + 4 * n) for n in range(self.words)], ""
        for low in range(0, (len(sums) - 1) * stride + width, 2):
            word, joined = code.load(self.values, first + 2 * low), False
            for index, total in enumerate(sums):
                tap = low - index * stride  # that the word's low half meets
                if tap % 2 and 0 < tap < width:
                    if not joined:
                        joined = bool(code.emit("pkhbt", earlier, word, earlier))
                    self._add("smladx", total, earlier, weights[tap // 2])
                if tap % 2 and tap + 1 == width - 1:
                    self._add("smlatb", total, word, weights[-1])
                if not tap % 2 and 0 <= tap < width:
                    self._add("smlad" if tap + 1 < width else "smlabb", total, word, weights[tap // 2])
            code.release(*[earlier] * bool(earlier))
            earlier = word
        code.release(earlier, *weights)

    def _add(self, mnemonic: str, total: str, values: str, weights: str) -> None:
        self.code.emit(mnemonic, total, values, weights, self.so_far.pop(total, total))
