"""Moves an activation back up the arena now and then.

An output that overwrites its input starts a little below it, so a chain of layers sinks through memory. One copy
costs far fewer cycles than a layer, and wins back all that the chain has sunk.
"""

from dataclasses import replace
from functools import partial

from cyclebook.compiler.bands import Banded
from cyclebook.compiler.memory_plan import Calls, Lift, MemoryPlan, bytes_apart, least_bytes, plan_memory
from cyclebook.compiler.passes.flow import Flow
from cyclebook.model.call import Call, Part
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import value_of

LEAST_SAVING = 0.1  # of the arena
MOST_EXTRA = 0.01  # of the instructions
MOST_OPERATIONS = 150  # past which planning again and again takes too long


def plan_with_lifts(flow: Flow, calls: Calls, wanted: int | None = None) -> tuple[Flow, Calls, MemoryPlan]:
    """Tries lifts just where the chain would sink too far, and after ever shorter stretches, while that is cheap."""
    best = flow, calls, plan_memory(flow, calls, wanted)
    sinking = [each for each in flow.operations if _sinks(each, calls[each])]
    budget = MOST_EXTRA * sum(call.instructions for each in calls.values() for call in each)
    if (
        len(flow.operations) > MOST_OPERATIONS
        or best[2].bound_bytes > (1 - LEAST_SAVING) * best[2].arena_bytes
    ):
        return best
    choices = _where_needed(flow, calls, sinking), *(sinking[n - 1 :: n] for n in (6, 4, 3, 2))
    for chosen in sorted(choices, key=_instructions):
        worthwhile = (1 - LEAST_SAVING) * best[2].arena_bytes
        if chosen and best[2].bound_bytes <= worthwhile and _instructions(chosen) <= budget:
            lifted = _lifting(flow, calls, chosen)
            best = (*lifted, plan) if (plan := plan_memory(*lifted)).arena_bytes <= worthwhile else best
    return best


def _instructions(lifted: list[Operation]) -> int:
    return sum(each.output.nbytes for each in lifted) // 2


def _where_needed(flow: Flow, calls: Calls, sinking: list[Operation]) -> list[Operation]:
    """Those after which the next operation would reach below the least arena, if the chain began at its top."""
    needs, apart = least_bytes(flow, calls), bytes_apart(flow, calls)
    chosen, depth, last = list[Operation](), 0, None
    for operation, need, whole in zip(flow.operations, needs, apart, strict=True):
        if whole <= max(needs):  # there is room to start afresh
            depth = 0
        elif last and depth + need > max(needs):
            chosen, depth = [*chosen, last], 0
        lead = max((lead for call in calls[operation] for lead in call.leads.values()), default=0)
        depth += max(operation.input.nbytes + lead - operation.output.nbytes, 0) * (whole > max(needs))
        last = operation if operation in sinking else None if calls[operation] else last
    return chosen


def _sinks(operation: Operation, calls: list[Call]) -> bool:
    return (
        isinstance(
            last := operation.links[-1].operation if isinstance(operation, Banded) else operation, Convolution
        )
        and not operation.output.is_state
        and not last.writes
        and any(lead > 0 for call in calls for lead in call.leads.values())
    )


def _lifting(flow: Flow, calls: Calls, chosen: list[Operation]) -> tuple[Flow, Calls]:
    lifted: dict[Operation, list[Call]] = {}
    for operation in flow.operations:
        if operation in chosen:
            low = replace(operation.output, derive=partial(value_of, operation.output))
            lifted[replace(operation, output=low)] = [
                call.redirected({operation.output: Part(low, 0)}) for call in calls[operation]
            ]
            lift = Lift([low], operation.output, layer=operation.layer)
            lifted[lift] = lift.lower()
        else:
            lifted[operation] = calls[operation]
    return Flow(list(lifted), flow.inputs, flow.outputs), lifted
