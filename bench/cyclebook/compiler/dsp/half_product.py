"""A product of two int16 matrices, two rows by two columns at a time. SMLALD adds two products to a sum of 64 bits."""

from functools import cache

import numpy as np

from cyclebook.compiler.assembly import INSTRUCTION_BYTES, Code, Pointer
from cyclebook.compiler.dsp.scaling import emit_top_word, for_the_top_word, shortened
from cyclebook.compiler.tuning import SMALLEST_LOOP, Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.fixed_point import split_multipliers
from cyclebook.model.operators.matmul import MatrixProduct

STEP_INSTRUCTIONS, OTHER_INSTRUCTIONS = 8, 40  # of a whole tile

Pitches = tuple[
    int, int, int
]  # the bytes between rows of the left, columns of the right, and rows of the output


def product_on_halves(product: MatrixProduct, tuning: Tuning) -> Call | None:
    (call,), (multipliers, shifts) = product.lower(), split_multipliers(np.array([product.factor]))
    rows, columns, depth, apart = (int(call.params[key]) for key in ("rows", "columns", "depth", "b_along"))
    if product.turn_a or shifts[0] > -2 or depth * product.factor >= 0.5:
        return None
    multipliers, shifts = for_the_top_word(shortened(multipliers), shifts)
    scaling = int(multipliers[0]), int(shifts[0])
    a_row, b_column, out_row = (int(call.params[key]) for key in ("a_row", "b_column", "out_row"))
    pitches = 2 * a_row, 2 * (depth if apart > 1 else b_column), 2 * out_row
    pairs, last = (
        _routine(rows, width, depth, pitches, scaling, tuning) if count else None
        for width, count in ((2, columns // 2), (1, columns % 2))
    )
    copy = Scratch(4 * depth) if apart > 1 else None
    arguments: Arguments = {**call.arguments, "copy": copy, "two_columns": pairs, "last_column": last}
    matrices = product.count // (rows * columns)
    uses = [(each, matrices * count) for each, count in ((pairs, columns // 2), (last, 1)) if each]
    around = matrices * columns * (4 + 2 * depth * (apart > 1))
    scheduled = sum(count * each.cycles for each, count in uses)
    instructions = around + sum(count * each.instructions for each, count in uses)
    cycles = scheduled + tuning.cycles(around)
    return Call("matmul_halves", call.params, arguments, instructions, cycles=cycles, scheduled=scheduled)


@cache
def _routine(
    rows: int, width: int, depth: int, pitches: Pitches, scaling: tuple[int, int], tuning: Tuning
) -> Routine:
    return _Generator(width, depth, pitches, scaling, tuning).generate(rows)


class _Generator:
    def __init__(
        self, width: int, depth: int, pitches: Pitches, scaling: tuple[int, int], tuning: Tuning
    ) -> None:
        self.width, self.depth, self.scaling = width, depth, scaling
        self.a_row, self.b_column, self.pitch = pitches
        self.code, self.a, self.b, self.output = (
            Code(tuning.core, "r3"),
            *map(Pointer, ("r0", "r1", "r2")),
        )
        room = min(tuning.code_bytes, SMALLEST_LOOP) // INSTRUCTION_BYTES - OTHER_INSTRUCTIONS
        self.most_steps = room // STEP_INSTRUCTIONS

    def generate(self, rows: int) -> Routine:
        if rows > 1:
            with self.code.loop(rows // 2, {self.output: 2 * self.pitch, self.a: 2 * self.a_row, self.b: 0}):
                self._tile(range(2))
        if rows % 2:
            self._tile(range(rows - 1, rows))
        return self.code.finish(f"{rows} rows by {self.width} columns, {self.depth} deep")

    def _tile(self, rows: range) -> None:
        code, steps = self.code, self.depth // 2
        sums = {(row, n): (code.constant(0), code.constant(0)) for n in range(self.width) for row in rows}
        trip = self.most_steps // 2
        done = 0 if steps <= self.most_steps else steps - steps % trip
        if done:
            code.move(self.b, 0)
            with code.loop(done // trip, {self.b: 4 * trip, self.a: 4 * trip}):
                for step in range(trip):
                    self._step(rows, sums, 2 * step)
        for first in range(2 * done, self.depth, 2):
            self._step(rows, sums, first)
        multiplier, shift = code.constant(self.scaling[0]), self.scaling[1]
        for (row, n), (low, high) in sums.items():
            code.emit("add", low, emit_top_word(code, low, high, multiplier), 1 << shift)
            code.emit("ssat", low, 16, low, shift=f"asr #{shift + 1}")
            code.store(low, self.output, row * self.pitch + 2 * n, 2)
            code.release(low, high)
        code.release(multiplier)

    def _step(self, rows: range, sums: dict[tuple[int, int], tuple[str, str]], first: int) -> None:
        """Two products for each sum, or an odd last one."""
        code, (kind, mnemonic) = (
            self.code,
            ("word", "smlald") if first + 1 < self.depth else ("int16", "smlalbb"),
        )
        left = {row: code.load(self.a, row * self.a_row + 2 * first, kind=kind) for row in rows}
        for n in range(self.width):
            right = code.load(self.b, n * self.b_column + 2 * first, kind=kind)
            for row, word in left.items():
                code.long(mnemonic, *sums[row, n], word, right)
            code.release(right)
        code.release(*left.values())
