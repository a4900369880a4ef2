"""Moves max-pooling into the convolution before it, which then scales and stores only the largest sums."""

from dataclasses import replace

from cyclebook.compiler.kernels import expected_cycles
from cyclebook.compiler.passes.crops import along
from cyclebook.compiler.passes.flow import Changes, Flow
from cyclebook.compiler.strides import SOME_ROOM, quickest
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.window import Pair

BLOCKS = (2, 4)  # pixels, which must divide a kernel's tile
LARGEST_SCALE = 0.5  # below which scaling cannot overflow, and so keeps the order of the sums
LEAST_GAIN = 0.12  # to give up a depthwise kernel: the estimates of two kernels can be that far apart


def absorb_max_pools(flow: Flow, tuning: Tuning) -> Changes:
    changes: dict[Operation, Operation | None] = {}
    for conv in flow.operations:
        pool = flow.only_reader(conv.output)
        if not (isinstance(conv, Convolution) and isinstance(pool, Pool) and (block := _block(conv, pool))):
            continue
        low, high = (min(max(bound, pool.clamp[0]), pool.clamp[1]) for bound in conv.clamp)
        pooled = replace(conv, output=pool.output, clamp=(low, high), pooled=block)
        is_smaller = tuning.goal == "size" and conv.groups == 1  # the pool needs no code of its own
        if conv.mixes_channels or is_smaller or _is_quicker(pooled, conv, pool, tuning):
            changes |= flow.in_between(conv.output, pool)
            changes[conv] = pooled
    return changes


def _block(conv: Convolution, pool: Pool) -> Pair | None:
    """The pool's window, along the convolution's axes, if the two can be one."""
    window, scales = pool.window, conv.weights.scales
    tiles = window.kernel == window.stride and window.taps in BLOCKS and not window.is_padded
    tiles &= window.reach() == window.size
    alike = pool.output.zero_point == conv.output.zero_point
    if pool.averages or conv.input.is_float or not (tiles and alike and conv.is_plain):
        return None
    return along(conv, pool, window.kernel) if 0 <= scales.min() <= scales.max() < LARGEST_SCALE else None


def _is_quicker(pooled: Convolution, conv: Convolution, pool: Pool, tuning: Tuning) -> bool:
    one, first, second = (quickest(each, tuning, SOME_ROOM) for each in (pooled, conv, pool))
    margin = LEAST_GAIN * (one[0].kernel != first[0].kernel)
    return expected_cycles(one, tuning) <= (1 - margin) * expected_cycles(first + second, tuning)
