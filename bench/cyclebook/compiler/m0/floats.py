"""Float convolutions and matrix products on the Cortex-M0+."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, HotCode, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct

# Instructions, where no input is zero.
PER_MAC, PER_INPUT, PER_CALL, PER_SUM = 46, 27, 30, 60
PACE = 1.27  # cycles an instruction, with no waits
JUMPS = 0.055  # for each instruction. A load from the flash counts as one, since it stops the prefetch
ADD_ROWS, ADD_PAIRS = HotCode("cb_add_rows", 464), HotCode("cb_add_pairs", 448)  # see products_m0.h


def convolution(conv: Convolution, tuning: Tuning) -> Call | None:
    filters = conv.weights.filters
    if not np.isfinite(filters).all():
        return None
    by_input = filters.reshape(conv.groups, -1, conv.window.taps, filters.shape[3]).transpose(2, 0, 3, 1)
    bits = by_input.astype(np.float32).ravel().view(np.uint32) + np.uint32(64 << 23)
    weights = bits << 9 | bits >> 23  # as cb_as_weight does it
    (call,), pixels = conv.lower(), conv.sums // conv.out_channels
    calls = conv.window.taps * (1 if conv.groups == conv.in_channels else conv.groups)
    per_pixel = PER_INPUT * conv.window.taps * conv.in_channels + PER_CALL * calls
    instructions = PER_MAC * conv.macs + PER_SUM * conv.sums + pixels * per_pixel
    whole = Call(
        "conv_float_m0",
        {**call.params, **conv.window.lengthways().params()},
        {**call.arguments, "weights": weights},
        instructions,
        call.leads,
        waits=tuning.waits(weights.nbytes, pixels),
    )
    is_pairs = 1 < conv.groups == conv.in_channels == conv.out_channels
    return _running(whole, ADD_PAIRS if is_pairs else ADD_ROWS, conv.macs, tuning)


def product(matrices: MatrixProduct, tuning: Tuning, room: int) -> Call | None:
    (call,) = matrices.lower()
    rows, columns, depth = (int(call.params[key]) for key in ("rows", "columns", "depth"))
    if not (most := min(room // (4 * depth), columns)):
        return None
    block = -(-columns // -(-columns // most))
    a, b, output = call.arguments.values()
    arguments: Arguments = {"a": a, "b": b, "block": block, "weights": Scratch(4 * depth * block)}
    instructions = matrices.count * depth * (PER_MAC + PER_INPUT / block + 14 / rows)
    whole = Call("matmul_float_m0", call.params, {**arguments, "output": output}, round(instructions))
    return _running(whole, ADD_ROWS, matrices.count * depth, tuning)


def _running(call: Call, code: HotCode, macs: int, tuning: Tuning) -> Call:
    wait = JUMPS * tuning.jump_wait * (code.nbytes > tuning.code_cache_bytes)
    cycles = round((PACE + wait) * call.instructions)
    return replace(call.given(staged=None), cycles=cycles, hot=code, code_waits=round(wait * PER_MAC * macs))
