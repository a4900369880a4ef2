"""Chooses the kernels for int16, but for convolution. Those in C keep a few values under way."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.half_product import product_on_halves
from cyclebook.compiler.dsp.half_rows import rescaled_on_halves
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Params
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.curves import SIGMOID_16
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.operators.recurrent import Gates
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.unary import Curve, Function
from cyclebook.model.tensor import Array

FEWEST_VALUES = 8
LONGEST_SHIFT = 15  # of a softmax's exponent, beyond which its offset overflows
# The cycles of one value.
CURVE_CYCLES = {"m4": 13, "m33": 13, "m7": 8}
SOFTMAX_CYCLES = {"m4": 20, "m33": 20, "m7": 13}
GATE_CYCLES = {"m4": 20, "m33": 20, "m7": 14}  # for each of its curves
SOFTMAX_ROW_INSTRUCTIONS = 50


def on_halves(operation: Operation, tuning: Tuning) -> Call | None:
    if all(each.dtype != np.int16 for each in (*operation.inputs, operation.output)):
        return None
    if isinstance(operation, Convert) or (
        isinstance(operation, Function) and operation.curve == Curve.LEAKY_RELU
    ):
        return rescaled_on_halves(operation, tuning)
    if tuning.goal == "size":  # the rest are larger than the portable kernels
        return None
    if isinstance(operation, MatrixProduct):
        return product_on_halves(operation, tuning)
    if isinstance(operation, Gates):
        return _gates(operation, tuning)
    if isinstance(operation, Function) and operation.count >= FEWEST_VALUES:
        return _curve(operation, tuning)
    if (
        isinstance(operation, Softmax)
        and operation.input.dtype == np.int16
        and operation.input.size >= FEWEST_VALUES
    ):
        return _softmax(operation, tuning)
    return None


def signed_table(is_tanh: bool) -> Array:
    """SIGMOID_16 about its middle, for both signs. The logistic function stops a step short of the end."""
    points = np.arange(-256, 257)
    sizes = np.minimum(SIGMOID_16[np.minimum(abs(points), 255)].astype(np.int64), 65534 + is_tanh) - 32768
    return np.asarray(np.sign(points) * sizes, np.int16)


def _with_table(call: Call, role: str, table: Array, lookups: int, tuning: Tuning) -> Call:
    """The table is its `weights`, in whole words, so that it can be staged like theirs."""
    table = np.pad(table, (0, len(table) % 2))
    arguments = dict(
        ("weights", table) if name == role else (name, each) for name, each in call.arguments.items()
    )
    return replace(call, arguments=arguments, waits=tuning.lookup_waits(table.nbytes, lookups))


def _curve(function: Function, tuning: Tuning) -> Call:
    (call,), count, is_tanh = function.lower(), function.count, function.curve == Curve.TANH
    factor = {key: call.params[key] for key in ("multiplier", "shift")}
    params = {**function.run_params(), "is_tanh": is_tanh, **factor}
    cycles = count * CURVE_CYCLES[tuning.core]
    call = replace(call, kernel="curve_halves", params=params, instructions=11 * count, cycles=cycles)
    return _with_table(call, "sigmoid", signed_table(is_tanh), count, tuning)


def _gates(gates: Gates, tuning: Tuning) -> Call:
    (call,), curves = gates.lower(), gates.output.size * (3 - gates.gives_hidden)
    cycles = curves * GATE_CYCLES[tuning.core]
    return replace(
        call.given(sigmoid=signed_table(True)), kernel="lstm_halves", instructions=17 * curves, cycles=cycles
    )


def _softmax(softmax: Softmax, tuning: Tuning) -> Call | None:
    (call,), count = softmax.lower(), softmax.count
    multiplier, exponent = int(call.params["multiplier"]), int(call.params["shift"])
    lift, shift = max(exponent, 0) + 1, max(-exponent, 0)
    if shift > LONGEST_SHIFT:
        return None
    if lift == 16:  # which would overflow. Only the largest factor has it, whose multiplier is a half
        lift, multiplier = 15, 2 * multiplier
    rows, offset = softmax.rows, (32767 << shift) + max((1 << shift >> 1) - 1, 0)
    params: Params = {key: call.params[key] for key in ("rows", "classes", "in_pitch", "out_pitch")}
    params = {**params, "lift": lift, "multiplier": -multiplier, "offset": offset, "shift": shift}
    around = rows * SOFTMAX_ROW_INSTRUCTIONS
    cycles = count * SOFTMAX_CYCLES[tuning.core] + tuning.cycles(around)
    call = replace(
        call, kernel="softmax_halves", params=params, instructions=18 * count + around, cycles=cycles
    )
    return _with_table(call, "exponentials", np.asarray(call.arguments["exponentials"]), count, tuning)
