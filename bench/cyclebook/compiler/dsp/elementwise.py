"""Arithmetic on two tensors of bytes: TFLite Micro's roundings, step for step, in as few instructions as will do.

SMMLAR on twice a value is the first rounding of `cb_rescale`, and adds the offset for the second as well.
"""

from dataclasses import dataclass
from functools import cache

from cyclebook.compiler.assembly import Code
from cyclebook.compiler.dsp.rows import RowGenerator, Rows
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.fixed_point import split_multiplier
from cyclebook.model.operators.binary import Arithmetic, Binary

KINDS = Arithmetic.ADD, Arithmetic.SUB, Arithmetic.MUL, Arithmetic.SQUARED_DIFFERENCE
LONGEST_SHIFT = 22  # beyond which the zero point overflows
HALF = 1 << 30, 0  # as a multiplier and a shift


@dataclass(frozen=True)
class _Steps:
    kind: Arithmetic
    headroom: int
    zeros: tuple[int, ...]  # of each operand, and of the output
    factors: tuple[tuple[int, int], ...]  # their multipliers and shifts
    saturation: Saturation
    shows_negatives: bool


def elementwise(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    (headroom, *reals), output = binary.factors(), binary.output
    factors = tuple(map(split_multiplier, reals))
    shrinks = binary.kind == Arithmetic.MUL or all(each == HALF or each[1] < 0 for each in factors[:2])
    if binary.kind not in KINDS or not shrinks or not 0 < -factors[2][1] <= LONGEST_SHIFT:
        return None
    negatives = binary.clamp[0] < output.zero_point and binary.kind != Arithmetic.SQUARED_DIFFERENCE
    zeros = tuple(each.zero_point for each in (*binary.inputs, output))
    steps = _Steps(binary.kind, headroom, zeros, factors, Saturation.of(output, binary.clamp), negatives)
    return rows.call("binary_dsp", binary, _routine(rows, steps, tuning))


@cache
def _routine(rows: Rows, steps: _Steps, tuning: Tuning) -> Routine:
    return _Generator(rows, steps, tuning).generate()


class _Generator(RowGenerator):
    instructions = 13

    def __init__(self, rows: Rows, steps: _Steps, tuning: Tuning) -> None:
        super().__init__(rows, tuning, code := Code(tuning.core, "r3"))
        self.steps, multiplies = steps, steps.kind == Arithmetic.MUL
        # One operand is taken twice. In a sum it is the one whose factor is a half, and so needs no rounding.
        self.doubled = int(not rows.along[1] if multiplies else steps.factors[0] != HALF)
        self.lifts, self.starts = [0, 0], ["", ""]
        self.rounding: tuple[str, str, int] | None = None
        for side, (multiplier, shift) in enumerate(steps.factors[:2]):
            if multiplies or (multiplier, shift) == HALF:
                self.lifts[side] = (side == self.doubled) + (0 if multiplies else steps.headroom - 1)
            else:
                self.lifts[side] = steps.headroom + 1
                self.rounding = code.constant(multiplier), code.constant(1 << -shift - 1), -shift
            if self.lifts[side]:
                self.starts[side] = code.constant(-steps.zeros[side] << self.lifts[side])
        self.multiplier, self.shift = code.constant(steps.factors[2][0]), -steps.factors[2][1]
        self.offset = code.constant(2 * steps.zeros[2] + 1 << self.shift - 1)

    def term(self, side: int, index: int) -> str:
        code = self.code
        x = code.load(self.sources[side], index, kind=self.steps.saturation.type.name.lower())
        if not self.lifts[side]:
            return code.add(x, x, -self.steps.zeros[side])
        code.emit("add", x, self.starts[side], x, shift=f"lsl #{self.lifts[side]}")
        if side == self.doubled or not self.rounding:
            return x
        multiplier, half, shift = self.rounding
        return code.emit("asr", x, self._multiplied(x, multiplier, half, True), shift)

    def run(self, indices: range) -> None:
        code, steps = self.code, self.steps
        together = 1 if not self.tuning.whole_words else 4 if code.free > 7 else 2
        for first in indices[::together]:
            values = [self._combined(index) for index in range(first, min(first + together, indices.stop))]
            for value in values:
                self._multiplied(value, self.multiplier, self.offset, steps.shows_negatives)
                steps.saturation.emit(code, value, self.shift)
            emit_store(code, values, self.output, first, 1, together > 1)
            code.release(*values)

    def _combined(self, index: int) -> str:
        """Twice what the output's multiplier takes."""
        code, kind = self.code, self.steps.kind
        terms = {side: self.term(side, index) for side in (0, 1) if side not in self.held}
        result, *spent = terms.values()
        doubled, single = ((terms | self.held)[side] for side in (self.doubled, 1 - self.doubled))
        if kind == Arithmetic.MUL:
            code.emit("mul", result, doubled, single)
        else:
            mnemonic = "add" if kind == Arithmetic.ADD else "rsb" if self.doubled else "sub"
            code.emit(mnemonic, result, doubled, single, shift="lsl #1")
        if kind == Arithmetic.SQUARED_DIFFERENCE:
            code.emit("lsr", result, code.emit("mul", result, result, result), 1)
        code.release(*spent)
        return result

    def _multiplied(self, doubled: str, multiplier: str, offset: str, shows_negatives: bool) -> str:
        """The offset is one lower below zero, so that halves round away from it."""
        code = self.code
        if shows_negatives:
            offset = code.emit("add", code.take(), offset, doubled, shift="asr #31")
            code.release(offset)
        return code.emit("smmlar", doubled, doubled, multiplier, offset)
