"""Runs a hot function from the top of the arena, where its waits for the flash are worth those bytes.

Each keeps its place for the whole inference, so an address in RAM only ever holds one piece of code.
"""

from collections import Counter
from dataclasses import replace

from cyclebook.compiler.memory_plan import Calls, MemoryPlan
from cyclebook.compiler.staging import all_cycles
from cyclebook.compiler.tuning import Tuning
from cyclebook.cost.liveness import Lifetime
from cyclebook.model.call import Call, CodeCopy, HotCode, Scratch

LEAST_GAIN = 0.02  # of the whole inference's cycles
ENTRY_BYTES = 4  # before the code: see cb_staged
COPY_CYCLES = 1.4  # for a byte


def stage_code(calls: Calls, plan: MemoryPlan, tuning: Tuning) -> tuple[Calls, MemoryPlan]:
    waits = Counter[HotCode]()
    for call in (call for own in calls.values() for call in own):
        if call.hot:
            waits[call.hot] += call.code_waits
    for code, cycles in waits.items():
        gain = cycles - COPY_CYCLES * code.nbytes
        if tuning.goal == "speed" and gain > LEAST_GAIN * all_cycles(calls, tuning):
            calls, plan = _staged(code, calls, plan)
    return calls, plan


def _staged(code: HotCode, calls: Calls, plan: MemoryPlan) -> tuple[Calls, MemoryPlan]:
    place = Scratch(ENTRY_BYTES + code.nbytes)
    users = [operation for operation, own in calls.items() if any(call.hot == code for call in own)]
    staged = {
        operation: [_from_ram(call, place) if call.hot == code else call for call in calls[operation]]
        for operation in users
    }
    cycles = round(COPY_CYCLES * code.nbytes)
    copy = Call("stage_code", {}, {"code": CodeCopy(code, place)}, code.nbytes // 3, cycles=cycles)
    staged[users[0]].insert(0, copy)
    return {**calls, **staged}, replace(
        plan,
        offsets={**plan.offsets, place: plan.arena_bytes},
        lives={**plan.lives, place: Lifetime(place.nbytes, users[0].layer, users[-1].layer)},
        arena_bytes=plan.arena_bytes + place.nbytes,
        bound_bytes=plan.bound_bytes + place.nbytes,
    )


def _from_ram(call: Call, place: Scratch) -> Call:
    assert call.cycles is not None
    return replace(call.given(staged=place), cycles=call.cycles - call.code_waits, code_waits=0)
