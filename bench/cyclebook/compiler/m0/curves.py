"""The int16 curves on the Cortex-M0+, alone and in softmax and an LSTM's gates."""

from dataclasses import replace

import numpy as np

from cyclebook.model.call import Call
from cyclebook.model.operators.curves import SIGMOID_16
from cyclebook.model.operators.recurrent import Gates
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.unary import Curve, Function
from cyclebook.model.tensor import Array

# Instructions.
PER_CURVE, PER_GATE, PER_UNIT, PER_CLASS, PER_ROW = 30, 35, 45, 50, 80
MOST_CLASSES, MOST_SHIFT = 65535, 14  # for a sum to fit a word, and for two multiplies to be exact


def curve(function: Function) -> Call | None:
    if function.input.dtype != np.int16 or function.curve not in (Curve.LOGISTIC, Curve.TANH):
        return None
    (call,) = function.lower()
    return replace(call.given(sigmoid=_steps()), kernel="curves_m0", instructions=PER_CURVE * function.count)


def softmax(operation: Softmax) -> Call | None:
    (call,) = operation.lower()
    if (
        call.kernel != "softmax_int16"
        or operation.classes > MOST_CLASSES
        or call.params["shift"] > MOST_SHIFT
    ):
        return None
    instructions = PER_CLASS * operation.count + PER_ROW * operation.rows
    return replace(call, kernel="softmax_int16_m0", instructions=instructions)


def gates(operation: Gates) -> Call | None:
    (call,) = operation.lower()
    if operation.output.is_float or call.params["shift"] >= 0:
        return None
    per_unit = PER_UNIT + PER_GATE * (2 if operation.gives_hidden else 3)
    return replace(
        call.given(sigmoid=_steps()), kernel="lstm_m0", instructions=per_unit * operation.output.size
    )


def _steps() -> Array:
    """As curves_m0.h reads them."""
    levels = np.append(SIGMOID_16[:255], [0xFFFF, 0xFFFE]).astype(np.int64) - 0x8000
    return np.asarray(levels << 16 | np.append(np.diff(SIGMOID_16), [0, 0]), np.uint32)
