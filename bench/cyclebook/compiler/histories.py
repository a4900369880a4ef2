"""Joins a variable's history and the new steps inside the variable, which takes one copy in place of two.

A converted streaming model joins them along time, and assigns the end of the join back. Here the variable holds
the whole join, and slides down before the new steps come. This follows the plan, and never makes the arena grow.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.memory_plan import Calls, MemoryPlan, plan_memory
from cyclebook.compiler.passes.copies import end_to_end
from cyclebook.compiler.passes.flow import Flow
from cyclebook.model.graph import Operation, View
from cyclebook.model.operators.rearrange import Piece, Rearrange, Region
from cyclebook.model.tensor import Tensor


def with_sliding_histories(flow: Flow, calls: Calls, plan: MemoryPlan) -> tuple[Flow, Calls, MemoryPlan]:
    changes: dict[Operation, list[Operation]] = {}
    for join, assign in _histories(flow):
        changes |= {join: _sliding(join, assign.output), assign: []}
    if not changes:
        return flow, calls, plan
    other = flow.spliced(changes)
    kept = {each: calls[each] if each in calls else each.lower() for each in other.operations}
    again = plan_memory(other, kept, plan.arena_bytes)
    return (other, kept, again) if again.arena_bytes <= plan.arena_bytes else (flow, calls, plan)


def _histories(flow: Flow) -> Iterator[tuple[Rearrange, Rearrange]]:
    """Each join that starts with all of a variable, with the assignment of its end. Nothing else uses the variable."""
    for assign in (each for each in flow.operations if each.output.is_state):
        state, joined = assign.output, flow.owner(assign.input)
        join = flow.maker.get(joined)
        if not (isinstance(assign, Rearrange) and isinstance(join, Rearrange) and end_to_end(join)):
            continue
        first, *others = (join.inputs[piece.source] for piece in end_to_end(join))
        starts = flow.root(first) is state and end_to_end(join)[0].taken.size == state.size
        (piece, *more), skipped = assign.pieces, joined.size - state.size
        is_whole = not more and end_to_end(assign) and piece.placed.size == state.size
        ends = is_whole and _start(flow, assign.input) + piece.taken.offset == skipped
        writers = [each for each in flow.operations if each.output in (state, joined)]
        is_private = flow.readers_of_any_shape(state) == [join] and state not in map(flow.owner, others)
        is_given = not {state, joined}.isdisjoint(map(flow.owner, flow.outputs))
        if starts and ends and writers == [join, assign] and is_private and not is_given:
            yield join, assign


def _start(flow: Flow, tensor: Tensor) -> int:
    """The elements of its owner that come before it."""
    view = flow.maker.get(tensor)
    return view.offset // tensor.dtype.itemsize + _start(flow, view.input) if isinstance(view, View) else 0


def _sliding(join: Rearrange, state: Tensor) -> list[Operation]:
    assert state.initial is not None
    whole, (first, *others) = join.output, end_to_end(join)
    skipped = whole.size - state.size
    initial = np.pad(np.resize(state.initial, state.size), (skipped, 0), "edge")
    longer = replace(state, shape=(whole.size,), initial=initial)
    slide = Piece(first.source, Region.of((state.size,), skipped), Region.of((state.size,)))
    inputs = [longer if n == first.source else each for n, each in enumerate(join.inputs)]
    return [
        Rearrange(inputs, longer, [slide, *others], layer=join.layer),
        View([longer], whole, layer=join.layer),
    ]
