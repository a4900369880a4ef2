"""Convolution and dense layers on the Cortex-M0+."""

import numpy as np

from cyclebook.compiler.planes import scaling_on_m0
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Scratch
from cyclebook.model.operators.convolution import Convolution

M0_PIXELS, M0_LIFT = 4, 0x7FFF  # as in conv_m0.h
M0_PACE = 1.23  # cycles an instruction, in that kernel


def convolution(conv: Convolution, tuning: Tuning) -> Call | None:
    all_int8 = conv.input.dtype == conv.weights.filters.dtype == conv.output.dtype == np.int8
    if conv.groups > 1 or not all_int8 or conv.weights.zero:
        return None
    pixels, rows = conv.batches * conv.window.out_pixels, conv.weights.filters.reshape(conv.out_channels, -1)
    dense = conv.is_one_vector
    words = -(-rows.shape[1] // 4)
    bias = conv.weights.bias - conv.input.zero_point * rows.sum(axis=1) - (not dense) * 2 * words * M0_LIFT
    rows = np.pad(rows, ((0, -len(rows) % 4 * dense), (0, -rows.shape[1] % 4)))
    # For a dense layer a word holds four channels' weights, and otherwise four weights of one channel.
    weights = rows.reshape(-1, 4, rows.shape[1]).transpose(0, 2, 1) if dense else rows
    multipliers, shifts, shrinks = scaling_on_m0(conv)
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": np.frombuffer(weights.tobytes(), "<u4"),
        "bias": bias.astype(np.int32),
        "multipliers": multipliers.astype(np.int32),
        "shifts": shifts.astype(np.int8),
        "unroll": next(n for n in (4, 3, 1) if words % n == 0) if tuning.goal != "size" else 1,
        "shrinks": shrinks,
        "patches": None if dense else Scratch(2 * rows.shape[1] * M0_PIXELS),
        "output": conv.target.of(conv.output),
    }
    per_sum = (18 if dense else 10) * words + 20 + (44 if shrinks else 60) // conv.pool_taps
    instructions = conv.sums * per_sum + (not dense) * pixels * (30 + 25 * words)
    cycles = round(instructions * M0_PACE)
    overread, waits = dense * (-conv.input.size % 4), tuning.waits(weights.nbytes, -(-pixels // M0_PIXELS))
    return Call("conv_m0", conv.params(), arguments, instructions, conv.leads, overread, cycles, waits=waits)
