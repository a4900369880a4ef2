"""Float kernels in C that keep a few values under way, so that the FPU need not wait for each result."""

from dataclasses import replace

from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Scratch
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.recurrent import Gates
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.strided import ValueByValue
from cyclebook.model.operators.unary import Curve, Function

FEWEST_VALUES = 8
# The cycles of one value, on the Cortex-M7 and on the others.
CURVE_CYCLES = {Curve.EXP: (28, 40), Curve.LOGISTIC: (47, 56), Curve.TANH: (56, 65)}
SOFTMAX_CYCLES, QUANTIZE_CYCLES = (17, 21), (8, 13)


def in_lanes(operation: Operation, tuning: Tuning) -> Call | None:
    if not isinstance(operation, Function | Softmax | Gates | Convert) or not operation.input.is_float:
        return None
    (call,), core = operation.lower(), int(tuning.core != "m7")
    count = operation.count if isinstance(operation, ValueByValue | Softmax) else operation.output.size
    if count < FEWEST_VALUES:
        return None
    lanes, curves = (4, 2)[core], {curve: cycles[core] for curve, cycles in CURVE_CYCLES.items()}
    if isinstance(operation, Function) and operation.curve in curves:
        params = {**operation.run_params(), "curve": operation.curve, "lanes": lanes}
        ends = {role: call.arguments[role] for role in ("input", "output")}
        return replace(
            call, kernel="curves_fpu", params=params, arguments=ends, cycles=count * curves[operation.curve]
        )
    if isinstance(operation, Softmax):
        cycles = count * (curves[Curve.EXP] + SOFTMAX_CYCLES[core])
        if operation.target.gap:  # each row then ends with a few that go one at a time
            cycles += operation.rows * (operation.classes % lanes) * curves[Curve.EXP]
        return replace(call.given(lanes=lanes), kernel="softmax_fpu", cycles=cycles)
    if isinstance(operation, Gates):
        each = (2 - operation.gives_hidden) * (curves[Curve.LOGISTIC] + 10) + curves[Curve.TANH] + 5
        arguments = {role: each for role, each in call.arguments.items() if role != "sigmoid"}
        arguments |= {"gates": Scratch(12 * operation.output.shape[1]), "lanes": lanes}
        return replace(call, kernel="lstm_fpu", arguments=arguments, cycles=count * each)
    output = operation.original.output if isinstance(operation, Convert) else operation.output
    if isinstance(operation, Convert) and output.dtype.itemsize <= 2 and 1e-30 < output.scale < 1e30:
        cycles = count * QUANTIZE_CYCLES[core]
        return replace(call, kernel="quantize_fpu", instructions=10 * count, cycles=cycles)
    return None
