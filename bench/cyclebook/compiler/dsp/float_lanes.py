"""Float kernels in C that keep a few values under way, so that the FPU need not wait for each result."""

from dataclasses import replace

from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Params, Scratch
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.recurrent import Gates
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.strided import ValueByValue
from cyclebook.model.operators.unary import Curve, Function

FEWEST_VALUES = 8
# The cycles of one value, on the Cortex-M7 and on the others.
CURVE_CYCLES = {Curve.EXP: (28, 40), Curve.LOGISTIC: (47, 56), Curve.TANH: (56, 65)}
RAMP_CYCLES = {Curve.LEAKY_RELU: (5, 9), Curve.HARD_SWISH: (10, 16)}
SOFTMAX_CYCLES, QUANTIZE_CYCLES = (17, 21), (8, 13)


def in_lanes(operation: Operation, tuning: Tuning) -> Call | None:
    if not isinstance(operation, Function | Softmax | Gates | Convert) or not operation.input.is_float:
        return None
    (call,), core = operation.lower(), int(tuning.core != "m7")
    count = operation.count if isinstance(operation, ValueByValue | Softmax) else operation.output.size
    if count < FEWEST_VALUES:
        return None
    lanes, curves = (4, 2)[core], {curve: cycles[core] for curve, cycles in CURVE_CYCLES.items()}
    if isinstance(operation, Function):
        return _function(operation, call, core, lanes)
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
    return _quantize(operation, call, core)


def _function(function: Function, call: Call, core: int, lanes: int) -> Call | None:
    params: Params = {**function.run_params(), "curve": function.curve}
    ends = {role: call.arguments[role] for role in ("input", "output")}
    if function.curve in CURVE_CYCLES:
        kernel, params, each = "curves_fpu", {**params, "lanes": lanes}, CURVE_CYCLES[function.curve]
    elif function.curve in RAMP_CYCLES:
        kernel, each = "ramps_fpu", RAMP_CYCLES[function.curve]
        params = {**params, **{name: call.params[name] for name in ("slope", "low", "high")}}
    else:
        return None
    return replace(call, kernel=kernel, params=params, arguments=ends, cycles=function.count * each[core])


def _quantize(convert: Convert, call: Call, core: int) -> Call | None:
    output, count = convert.original.output, convert.count
    if output.dtype.itemsize <= 2 and 1e-30 < output.scale < 1e30:
        return replace(
            call, kernel="quantize_fpu", instructions=10 * count, cycles=count * QUANTIZE_CYCLES[core]
        )
    return None
