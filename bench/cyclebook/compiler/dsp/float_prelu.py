"""PRELU on floats, with no branch."""

from functools import cache

from cyclebook.compiler.assembly import FLAGS
from cyclebook.compiler.dsp.float_code import CALLERS, FloatCode
from cyclebook.compiler.dsp.rows import RowGenerator, Rows
from cyclebook.compiler.schedule import Instruction, Unit
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.operators.binary import Arithmetic, Binary


def float_prelu(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    if binary.kind != Arithmetic.PRELU or not rows.along[0] or binary.clamp != binary.output.limits:
        return None
    return rows.call("prelu_fpu", binary, _routine(rows, tuning))


@cache
def _routine(rows: Rows, tuning: Tuning) -> Routine:
    return _Generator(rows, tuning, _Code(tuning.core, CALLERS, "r3")).generate()


class _Code(FloatCode):
    def scale_if_negative(self, x: str, factor: str) -> None:
        """NaN counts as negative. The four instructions must stay together."""
        text = f"vcmp.f32 {x}, #0\nvmrs    APSR_nzcv, fpscr\nit      lt\nvmullt.f32 {x}, {x}, {factor}"
        self._block.append(Instruction(text, Unit.FLOAT, (x, FLAGS), (x, factor), floating=True))


class _Generator(RowGenerator):
    instructions = 7
    code: _Code

    def term(self, side: int, index: int) -> str:
        return self.code.load_float(self.sources[side], 4 * index)

    def run(self, indices: range) -> None:
        for index in indices:
            terms = {side: self.term(side, index) for side in (0, 1) if side not in self.held}
            self.code.scale_if_negative(terms[0], (terms | self.held)[1])
            self.code.store_float(terms[0], self.output, 4 * index)
            self.code.release_floats(*terms.values())
