"""Pools and reductions over pixels, several channels at a time."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.half_pools import pool_on_halves
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, type_of
from cyclebook.model.fixed_point import clamp_params
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.reduce import Reduce, Reduction
from cyclebook.model.window import Window


def pool_in_lanes(pool: Pool, tuning: Tuning) -> Call | None:
    (call,), x = pool.lower(), pool.input
    if x.is_float and tuning.uses_fpu:
        return replace(call, kernel="pool_fpu")
    if x.dtype == np.int16 and tuning.goal != "size":
        any_window = replace(call, kernel="pool_halves", instructions=call.instructions // 2)
        return pool_on_halves(pool, tuning) or any_window
    if x.dtype != np.int8 or pool.channels < 4 or (pool.averages and pool.window.taps > 256):
        return None
    leads = call.leads if pool.channels % 4 == 0 else {x: call.leads[x] + pool.channels}
    return Call("pool_dsp", call.params, call.arguments, call.instructions // 3, leads)


def reduce_in_lanes(reduce: Reduce, tuning: Tuning) -> Call | None:
    (call,), x = reduce.lower(), reduce.input
    outer, pixels, channels, second = (
        int(call.params[key]) for key in ("outer", "first", "middle", "second")
    )
    count, is_wide = outer * pixels * channels, x.dtype == np.int16 and tuning.goal != "size"
    if second > 1:
        return None
    if x.is_float and tuning.uses_fpu and reduce.kind == Reduction.MEAN and channels > 1:
        return _as_pool("pool_fpu", reduce, call, 2 * count)
    if x.dtype != np.int8 and not is_wide:
        return None
    if reduce.kind == Reduction.REDUCE_MAX and channels >= 4:
        return _as_pool("pool_halves" if is_wide else "pool_dsp", reduce, call, count << is_wide)
    if reduce.kind not in (Reduction.MEAN, Reduction.SUM):
        return None
    if is_wide:
        return replace(call, kernel="mean_halves", instructions=3 * count // 2 + 12 * outer * channels)
    return (
        Call("mean_dsp", call.params, call.arguments, count + 20 * outer * channels)
        if channels >= 4
        else None
    )


def _as_pool(kernel: str, reduce: Reduce, call: Call, instructions: int) -> Call:
    """With one window over a row of all its pixels."""
    p, x, pixels = call.params, reduce.input, int(call.params["first"])
    params = {
        **Window((1, pixels), (1, 1), (1, pixels)).params(),
        **{"batches": p["outer"], "channels": p["middle"], "type": type_of(x)},
        **{"averages": reduce.kind == Reduction.MEAN, **clamp_params(x.limits)},
        **{"in_gap": p["gap"], "out_gap": 0},
    }
    return Call(kernel, params, call.arguments, instructions)
