"""From integers to floats, a few values at a time, so that the FPU need not wait for each result."""

from functools import cache

import numpy as np

from cyclebook.compiler.dsp.float_code import CALLERS, FloatCode
from cyclebook.compiler.dsp.rows import RowGenerator, Rows, call_on_values
from cyclebook.compiler.schedule import Instruction, Unit
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convert import Convert

FEWEST_VALUES = 32  # below this, fetching the code takes as long as it saves


def dequantize(convert: Operation, tuning: Tuning) -> Call | None:
    if not isinstance(convert, Convert) or not convert.output.is_float or not tuning.uses_fpu:
        return None
    x = convert.original.input
    if x.dtype.name not in ("int8", "uint8", "int16") or convert.count < FEWEST_VALUES:
        return None
    routine = _routine(Rows.of_values(convert), x.dtype.name, x.zero_point, x.scale, tuning)
    return call_on_values("dequantize_fpu", convert, routine)


@cache
def _routine(rows: Rows, dtype: str, zero: int, scale: float, tuning: Tuning) -> Routine:
    return _Generator(rows, dtype, zero, scale, tuning).generate()


class _Code(FloatCode):
    def to_fpu(self, register: str) -> str:
        target = self.take_float()
        self._block.append(
            Instruction(f"vmov    {target}, {register}", Unit.ALU, (target,), (register,), floating=True)
        )
        self.release(register)
        return target

    def from_integer(self, x: str) -> str:
        self._block.append(Instruction(f"vcvt.f32.s32 {x}, {x}", Unit.FLOAT, (x,), (x,), floating=True))
        return x


class _Generator(RowGenerator):
    instructions, operands = 6, 1
    code: _Code

    def __init__(self, rows: Rows, dtype: str, zero: int, scale: float, tuning: Tuning) -> None:
        super().__init__(rows, tuning, code := _Code(tuning.core, CALLERS, "r3"))
        self.dtype, self.zero = dtype, zero
        self.scale = code.to_fpu(code.constant(int(np.float32(scale).view(np.uint32))))

    def run(self, indices: range) -> None:
        code = self.code
        for index in indices:
            steps = code.load(self.sources[0], self.rows.along[0] * index, kind=self.dtype)
            x = code.from_integer(code.to_fpu(code.add(steps, steps, -self.zero)))
            code.store_float(code.compute("vmul", x, x, self.scale), self.output, 4 * index)
            code.release_floats(x)
