"""int16 HARD_SWISH in integers, with the narrowest band of doubt that leaves all 65,536 outputs exact."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.operators.unary import HardSwish

FEWEST_BITS, MOST_BITS = 6, 16  # of a guess's fraction
WITH_DSP, ON_M0 = (15, 25), (33, 250)  # instructions for each value, and for one that is in doubt


def guessed_swish(swish: HardSwish, tuning: Tuning) -> Iterator[list[Call]]:
    (call,), scale = swish.lower(), swish.original.input.scale
    ratio = scale / swish.original.output.scale
    # The open gate must stay under 2^30, and its slope under 2^31.
    bits = min(math.ceil(math.log2(min(1 << 14, 2.9 / scale) / ratio)) - 1, MOST_BITS)
    if bits < FEWEST_BITS:
        return
    widest = round(ratio * 2 ** (16 + bits))
    slope, x = round(widest * scale / 6 * 2**16), np.arange(-1 << 15, 1 << 15)
    guesses = (((slope * x >> 16) + widest // 2).clip(0, widest) * x >> 16) + (1 << bits - 1)
    wanted = swish.evaluate([x])
    for doubt_bits in range(bits - 1):
        results, fractions = np.divmod(guesses + (1 << doubt_bits >> 1), 1 << bits)
        in_doubt = fractions >> doubt_bits == 0
        if (in_doubt | (results.clip(*swish.output.limits) == wanted)).all():
            each, by_floats = ON_M0 if tuning.core == "m0plus" else WITH_DSP
            params = {**call.params, "slope": slope, "widest": widest, "bits": bits, "doubt_bits": doubt_bits}
            instructions = round(swish.count * (each + by_floats * float(in_doubt.mean())))
            yield [replace(call, kernel="swish_guessed", params=params, instructions=instructions)]
            return
