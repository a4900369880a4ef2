"""Value-by-value layers on int16, and those on bytes that are quickest when widened to it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import OutOfRegisters
from cyclebook.compiler.dsp.half_arithmetic import (
    Extreme,
    Leaky,
    Prelu,
    Product,
    Rescaled,
    SquaredDifference,
    Sum,
    SumWithConstants,
)
from cyclebook.compiler.dsp.half_generator import Formula
from cyclebook.compiler.dsp.halves import Unsuited
from cyclebook.compiler.dsp.rows import FEWEST_VALUES, RowGenerator, Rows, call_on_values
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.fixed_point import rescale
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.strided import ValueByValue
from cyclebook.model.operators.unary import Function

MOST_CONSTANTS = 256  # that may take twice the flash


Maker = Callable[[Rows, Formula, Tuning, int], RowGenerator]
_GENERATORS: dict[Arithmetic, Maker] = {
    **dict.fromkeys((Arithmetic.ADD, Arithmetic.SUB), Sum),
    **dict.fromkeys((Arithmetic.MINIMUM, Arithmetic.MAXIMUM), Extreme),
    Arithmetic.MUL: Product,
    Arithmetic.SQUARED_DIFFERENCE: SquaredDifference,
    Arithmetic.PRELU: Prelu,
}


def binary_on_halves(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    whole, generator = binary.original, _GENERATORS.get(binary.kind)
    formula = Formula.of([*whole.inputs, whole.output], binary.clamp, binary.factors()[1:], binary.kind)
    if not generator or not formula or (rows.size == 1 and generator not in (Extreme, Prelu)):
        return None
    if generator is Sum and (call := _plus_constants(binary, rows, formula, tuning)):
        return call
    routine = _routine(generator, rows, formula, tuning)
    return rows.call("binary_halves", binary, routine) if routine else None


def _plus_constants(binary: Binary, rows: Rows, formula: Formula, tuning: Tuning) -> Call | None:
    """Where the operand that needs rounding is one constant row, as a bias is, that is done now."""
    side, headroom = formula.finer, binary.factors()[0]
    data = binary.inputs[side].data
    if data is None or data.size != rows.length or data.size > MOST_CONSTANTS or not rows.along[side]:
        return None
    if tuning.goal == "size":
        return None
    terms = rescale(data.ravel().astype(np.int64) << headroom, formula.factors[side]).astype(np.int32)
    rows = replace(rows, along=(rows.along[0], 4) if side else (4, rows.along[1]))
    routine = _routine(SumWithConstants, rows, formula, tuning)
    return rows.call("binary_halves", binary, routine).given(**{"ab"[side]: terms}) if routine else None


def rescaled_on_halves(operation: Function | Convert, tuning: Tuning) -> Call | None:
    """Any of the ReLUs, or a change of scale."""
    x, output = operation.original.input, operation.original.output
    slope, clamp = (
        (operation.slope, operation.clamp) if isinstance(operation, Function) else (1, output.limits)
    )
    formula = Formula.of([x, output], clamp, [x.scale * each / output.scale for each in (1, slope)])
    return value_by_value("rescale_halves", Rescaled if slope == 1 else Leaky, operation, formula, tuning)


def value_by_value(
    label: str,
    generator: Maker,
    operation: ValueByValue,
    formula: Formula | None,
    tuning: Tuning,
) -> Call | None:
    if not formula or operation.count < FEWEST_VALUES:
        return None
    routine = _routine(generator, Rows.of_values(operation), formula, tuning)
    return call_on_values(label, operation, routine) if routine else None


@cache
def _routine(generator: Maker, rows: Rows, formula: Formula, tuning: Tuning) -> Routine | None:
    """More values under way hide more waits, if there are registers for them."""
    for together in (2,) if tuning.goal == "size" else (4, 2):
        try:
            return generator(rows, formula, tuning, together).generate()
        except OutOfRegisters:
            continue
        except Unsuited:
            break
    return None
