"""Copies a layer's weights from flash to a part of the arena that is free while it runs, where that pays.

It comes after the memory plan, and never makes the arena grow.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from cyclebook.compiler.kernels import expected_cycles
from cyclebook.compiler.memory_plan import Calls, MemoryPlan, least_bytes, plan_memory
from cyclebook.compiler.packing import ALIGNMENT
from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.tuning import Tuning
from cyclebook.cost.liveness import Lifetime
from cyclebook.model.call import Call, Part, Scratch
from cyclebook.model.operators.rearrange import copy_of
from cyclebook.model.tensor import constant

LEAST_GAIN = 0.005  # of the operation's cycles, to be worth the code


def stage_weights(
    flow: Flow, calls: Calls, plan: MemoryPlan, tuning: Tuning, most: int
) -> tuple[Calls, MemoryPlan]:
    """If the gaps are too short, the arena is packed again with the weights in it, in at `most` so many bytes."""
    if tuning.goal == "size" or most > tuning.quick_bytes:
        return calls, plan
    staged = _in_gaps(calls, plan, tuning)
    needs = zip(flow.operations, least_bytes(flow, calls), strict=True)
    free = {operation: range(most - plan.state_bytes - ALIGNMENT - need) for operation, need in needs}
    hoped, _ = _in_gaps(calls, replace(plan, gaps=free), tuning)
    is_worthwhile = all_cycles(hoped, tuning) < (1 - LEAST_GAIN) * all_cycles(staged[0], tuning)
    if is_worthwhile and (again := plan_memory(flow, hoped, most)).arena_bytes <= most:
        return hoped, again
    return staged


def all_cycles(calls: Calls, tuning: Tuning) -> int:
    return sum(expected_cycles(each, tuning) for each in calls.values())


def _in_gaps(calls: Calls, plan: MemoryPlan, tuning: Tuning) -> tuple[Calls, MemoryPlan]:
    staged, offsets, lives = dict(calls), dict(plan.offsets), dict(plan.lives)
    for operation, gap in plan.gaps.items():
        if not (weights := _most_awaited(calls[operation], len(gap))):
            continue
        near = Scratch(len(weights))
        quicker = _reading_from(near, weights, calls[operation])
        if expected_cycles(quicker, tuning) < (1 - LEAST_GAIN) * expected_cycles(calls[operation], tuning):
            staged[operation], offsets[near] = quicker, gap.start
            lives[near] = Lifetime(near.nbytes, operation.layer, operation.layer)
    return staged, replace(plan, offsets=offsets, lives=lives)


def weights_of(call: Call) -> bytes:
    weights = call.arguments.get("weights")
    return weights.tobytes() if isinstance(weights, np.ndarray) else b""


def _most_awaited(calls: list[Call], room: int) -> bytes:
    waits = Counter[bytes]()
    for call in calls:
        if call.waits and len(weights := weights_of(call)) <= room:
            waits[weights] += call.waits
    return max(waits, key=waits.__getitem__, default=b"")


def copying(weights: bytes, near: Scratch, reader: Call) -> Call:
    """It touches no activation, and so leaves the leads of their `reader` as they are."""
    words = constant(np.frombuffer(weights, "<u4"))
    (copy,) = copy_of(words, target := words.like(words.shape)).lower()
    return replace(copy.redirected({target: Part(near, 0)}), leads=reader.leads)


def _reading_from(near: Scratch, weights: bytes, calls: list[Call]) -> list[Call]:
    return [
        copying(weights, near, calls[0]),
        *(
            replace(call.given(weights=near), waits=0) if weights_of(call) == weights else call
            for call in calls
        ),
    ]
