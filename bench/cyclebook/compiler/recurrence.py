"""Improves a finished plan where it has many small operations, as the steps of a recurrent layer are."""

from collections.abc import Callable, Iterator

from cyclebook.compiler.memory_plan import Calls, Lift, MemoryPlan, least_bytes, plan_memory, portable_needs
from cyclebook.compiler.packing import ALIGNMENT
from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.passes.formulas import join_formulas
from cyclebook.compiler.passes.steps import hoisted, input_products
from cyclebook.compiler.repeats import cycles_with_repeats, repeated_weights, stage_repeated
from cyclebook.compiler.staging import all_cycles
from cyclebook.compiler.strides import quickest
from cyclebook.compiler.tuning import Tuning

LEAST_GAIN, LEAST_GAIN_TO_GROW = 0.01, 0.08  # of the cycles, for more code and for a larger arena
LEAST_GAIN_OF_FORMULAS = 0.04  # for a larger arena. They add little to it
HOISTED_STEPS = 2, 3, 4, 6, 12

Work = tuple[Flow, Calls]
Plan = tuple[Flow, Calls, MemoryPlan]
Ceiling = Callable[[int], int]  # from the least bytes in use to the most, where those gain much


def with_formulas(plan: Plan, tuning: Tuning, ceiling: Ceiling) -> Plan:
    """A formula keeps its sources until it ends, and so may need more room."""
    flow, calls, memory = plan
    if (fused := flow.rewritten(join_formulas(flow, tuning))) is flow:
        return plan
    fewer = {each: calls[each] if each in calls else each.lower() for each in fused.operations}
    again = plan_memory(fused, fewer, memory.arena_bytes)
    if again.arena_bytes <= memory.arena_bytes:
        return fused, fewer, again
    gains = all_cycles(fewer, tuning) < (1 - LEAST_GAIN_OF_FORMULAS) * all_cycles(calls, tuning)
    may_grow = gains and tuning.goal == "speed" and again.arena_bytes <= _most_bytes(plan, ceiling)
    return (fused, fewer, again) if may_grow else plan


def with_quicker_steps(plan: Plan, tuning: Tuning, ceiling: Ceiling) -> Plan:
    """The steps wait for the same weights again and again, unless those are staged or serve several at once."""
    flow, calls, memory = plan
    if tuning.goal == "size" or not repeated_weights(calls):
        return plan
    works = [(flow, calls), *_hoisting(flow, calls, tuning)]
    for most, gain in (memory.arena_bytes, LEAST_GAIN), (_most_bytes(plan, ceiling), LEAST_GAIN_TO_GROW):
        if memory.arena_bytes <= most <= tuning.quick_bytes:
            room = most - memory.state_bytes - ALIGNMENT
            staged = [(flow, stage_repeated(flow, calls, tuning, room)) for flow, calls in works]
            plan = _quickest(staged, most, (1 - gain) * cycles_with_repeats(plan[1], tuning), tuning) or plan
    return plan


def _most_bytes(plan: Plan, ceiling: Ceiling) -> int:
    flow, _, memory = plan
    return memory.state_bytes + ceiling(max(portable_needs(flow)))


def _hoisting(flow: Flow, calls: Calls, tuning: Tuning) -> Iterator[Work]:
    lifted = {each.input for each in flow.operations if isinstance(each, Lift)}  # so cannot become views
    products = [convs for convs in input_products(flow) if lifted.isdisjoint(each.output for each in convs)]
    for steps in HOISTED_STEPS if products else ():
        other = hoisted(flow, products, steps)
        yield (
            other,
            {each: calls[each] if each in calls else quickest(each, tuning, 0) for each in other.operations},
        )


def _quickest(works: list[Work], most_bytes: int, most_cycles: float, tuning: Tuning) -> Plan | None:
    timed = [(cycles_with_repeats(calls, tuning), flow, calls) for flow, calls in works]
    for cycles, flow, calls in sorted(timed, key=lambda each: each[0]):
        is_promising = cycles < most_cycles and max(least_bytes(flow, calls)) <= most_bytes
        if is_promising and (memory := plan_memory(flow, calls, most_bytes)).arena_bytes <= most_bytes:
            return flow, calls, memory
    return None
