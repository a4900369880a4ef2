"""Float convolutions and matrix products on the Cortex-M0+."""

import numpy as np

from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct

# Instructions, where no input is zero.
PER_MAC, PER_INPUT, PER_CALL, PER_SUM = 46, 27, 30, 60
PACE = 1.4  # cycles an instruction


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
    return Call(
        "conv_float_m0",
        {**call.params, **conv.window.lengthways().params()},
        {**call.arguments, "weights": weights},
        instructions,
        call.leads,
        cycles=round(PACE * instructions),
        waits=tuning.waits(weights.nbytes, pixels),
    )


def product(matrices: MatrixProduct, room: int) -> Call | None:
    (call,) = matrices.lower()
    rows, columns, depth = (int(call.params[key]) for key in ("rows", "columns", "depth"))
    if not (most := min(room // (4 * depth), columns)):
        return None
    block = -(-columns // -(-columns // most))
    a, b = matrices.inputs
    arguments: Arguments = {"a": a, "b": b, "block": block, "weights": Scratch(4 * depth * block)}
    instructions = matrices.output.size * depth * (PER_MAC + PER_INPUT / block + 14 / rows)
    return Call(
        "matmul_float_m0",
        call.params,
        {**arguments, "output": matrices.output},
        round(instructions),
        cycles=round(PACE * instructions),
    )
