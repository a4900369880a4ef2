"""Arithmetic on two tensors of floats."""

from functools import cache

from cyclebook.compiler.dsp.float_code import CALLERS, FloatCode
from cyclebook.compiler.dsp.rows import RowGenerator, Rows
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.operators.binary import Arithmetic, Binary

MNEMONICS = {
    Arithmetic.ADD: "vadd",
    Arithmetic.SUB: "vsub",
    Arithmetic.MUL: "vmul",
    Arithmetic.SQUARED_DIFFERENCE: "vsub",
}


def float_rows(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    if binary.kind not in MNEMONICS or binary.clamp != binary.output.limits:
        return None
    return rows.call("binary_fpu", binary, _routine(rows, binary.kind, tuning))


@cache
def _routine(rows: Rows, kind: Arithmetic, tuning: Tuning) -> Routine:
    return _Generator(rows, kind, tuning).generate()


class _Generator(RowGenerator):
    instructions = 4
    code: FloatCode

    def __init__(self, rows: Rows, kind: Arithmetic, tuning: Tuning) -> None:
        super().__init__(rows, tuning, FloatCode(tuning.core, CALLERS, "r3"))
        self.kind = kind

    def term(self, side: int, index: int) -> str:
        return self.code.load_float(self.sources[side], 4 * index)

    def run(self, indices: range) -> None:
        code = self.code
        for index in indices:
            terms = {side: self.term(side, index) for side in (0, 1) if side not in self.held}
            result, both = next(iter(terms.values())), terms | self.held
            code.compute(MNEMONICS[self.kind], result, both[0], both[1])
            if self.kind == Arithmetic.SQUARED_DIFFERENCE:
                code.compute("vmul", result, result, result)
            code.store_float(result, self.output, 4 * index)
            code.release_floats(*terms.values())
