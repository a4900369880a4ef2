"""int8 averages and means on the Cortex-M0+. For a maximum, the portable kernel's jumps do better than arithmetic."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.reduce import Reduce, Reduction

MOST_AVERAGED = 256  # as in average_m0.h


def average(pool: Pool, tuning: Tuning) -> Call | None:
    taps = pool.window.taps
    if pool.input.dtype != np.int8 or tuning.goal == "size" or not pool.averages or taps > MOST_AVERAGED:
        return None
    (call,) = pool.lower()
    outputs = int(call.params["batches"]) * pool.window.out_pixels * pool.channels
    return replace(call, kernel="average_m0", instructions=outputs * (4 * taps + 16))


def mean(operation: Reduce) -> Call | None:
    (call,), x = operation.lower(), operation.input
    if (
        x.dtype != np.int8
        or operation.kind not in (Reduction.MEAN, Reduction.SUM)
        or call.params["second"] > 1
    ):
        return None
    return replace(call, kernel="mean_m0", instructions=3 * x.size + 40 * operation.output.size)
