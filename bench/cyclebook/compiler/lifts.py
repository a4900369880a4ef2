"""Moves an activation back up the arena now and then.

An output that overwrites its input starts a little below it, so a chain of layers sinks through memory. One copy
costs far fewer cycles than a layer, and wins back all that the chain has sunk.
"""

from dataclasses import replace

from cyclebook.compiler.memory_plan import Calls, Lift, MemoryPlan, plan_memory
from cyclebook.compiler.passes.flow import Flow
from cyclebook.model.call import Call, Part
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution

LEAST_SAVING = 0.1  # of the arena
MOST_EXTRA = 0.01  # of the instructions
MOST_OPERATIONS = 150  # past which planning again and again takes too long


def plan_with_lifts(flow: Flow, calls: Calls, wanted: int | None = None) -> tuple[Flow, Calls, MemoryPlan]:
    """Tries a lift after ever shorter stretches of the chain, for as long as that is cheap."""
    best = flow, calls, plan_memory(flow, calls, wanted)
    sinking = [each for each in flow.operations if _sinks(each, calls[each])]
    budget = MOST_EXTRA * sum(call.instructions for each in calls.values() for call in each)
    for stretch in (6, 4, 3, 2) if len(flow.operations) <= MOST_OPERATIONS else ():
        worthwhile, chosen = (1 - LEAST_SAVING) * best[2].arena_bytes, sinking[stretch - 1 :: stretch]
        if best[2].bound_bytes > worthwhile or sum(each.output.nbytes for each in chosen) / 2 > budget:
            break
        lifted = _lifting(flow, calls, chosen)
        if chosen and (plan := plan_memory(*lifted)).arena_bytes <= worthwhile:
            best = *lifted, plan
    return best


def _sinks(operation: Operation, calls: list[Call]) -> bool:
    return (
        isinstance(operation, Convolution)
        and not operation.output.is_state
        and not operation.writes
        and any(lead > 0 for call in calls for lead in call.leads.values())
    )


def _lifting(flow: Flow, calls: Calls, chosen: list[Operation]) -> tuple[Flow, Calls]:
    lifted: dict[Operation, list[Call]] = {}
    for operation in flow.operations:
        if operation in chosen:
            low = replace(operation.output)
            lifted[replace(operation, output=low)] = [
                call.redirected({operation.output: Part(low, 0)}) for call in calls[operation]
            ]
            lift = Lift([low], operation.output, layer=operation.layer)
            lifted[lift] = lift.lower()
        else:
            lifted[operation] = calls[operation]
    return Flow(list(lifted), flow.inputs, flow.outputs), lifted
