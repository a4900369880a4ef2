"""Pools and means on the Cortex-M0+. For a maximum with no padding, the portable kernel is as quick."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.reduce import Reduce, Reduction

MOST_AVERAGED = 256  # as in pool_m0.h
SIGNED = "int8", "int16"


def pool(operation: Pool, tuning: Tuning) -> Call | None:
    window, averages = operation.window, operation.averages
    if operation.input.is_float:
        return _in_place(operation)
    gains = window.taps <= MOST_AVERAGED if averages else window.is_padded
    if operation.input.dtype == np.int16 and window.taps.bit_count() == 1:  # a shift divides
        gains &= window.is_padded
    if operation.input.dtype.name not in SIGNED or tuning.goal == "size" or not gains:
        return None
    (call,) = operation.lower()
    outputs = int(call.params["batches"]) * window.out_pixels * operation.channels
    per_output = 4 * window.taps + 16 if averages else 5 * window.taps + 8
    return replace(call, kernel="pool_m0", instructions=outputs * per_output)


def _in_place(operation: Pool) -> Call | None:
    """The portable kernel needs no lead: it goes channel by channel, and no window starts before its output."""
    if operation.window.is_padded or operation.has_shares:
        return None
    (call,) = operation.lower()
    return replace(call, leads={operation.input: 0})


def mean(operation: Reduce) -> Call | None:
    (call,), x = operation.lower(), operation.input
    if (
        x.dtype != np.int8
        or operation.kind not in (Reduction.MEAN, Reduction.SUM)
        or call.params["second"] > 1
    ):
        return None
    return replace(
        call,
        kernel="mean_m0",
        instructions=3 * operation.original.input.size + 40 * operation.original.output.size,
    )
