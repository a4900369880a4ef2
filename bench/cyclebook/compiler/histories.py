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
    """Each join that starts with all of a variable, with the assignment of its end."""
    for assign in (each for each in flow.operations if isinstance(each, Rearrange) and each.output.is_state):
        join = flow.maker.get(flow.owner(assign.input))
        if not (isinstance(join, Rearrange) and _starts_with(flow, join, assign.output)):
            continue
        if _takes_the_end(flow, assign) and _is_private(flow, join, assign):
            yield join, assign


def _starts_with(flow: Flow, join: Rearrange, state: Tensor) -> bool:
    """With all of it, and with none of it again."""
    if not (pieces := end_to_end(join)):
        return False
    first, *others = (join.inputs[piece.source] for piece in pieces)
    is_whole = flow.root(first) is state and pieces[0].taken.size == state.size
    return is_whole and state not in map(flow.owner, others)


def _takes_the_end(flow: Flow, assign: Rearrange) -> bool:
    state, (piece, *more), (joined, offset) = assign.output, assign.pieces, flow.place(assign.input)
    is_whole = not more and bool(end_to_end(assign)) and piece.placed.size == state.size
    return is_whole and offset // state.dtype.itemsize + piece.taken.offset == joined.size - state.size


def _is_private(flow: Flow, join: Rearrange, assign: Rearrange) -> bool:
    """Nothing else reads the variable or writes either tensor, and the model gives neither."""
    both = {join.output, assign.output}
    writers = [each for each in flow.operations if each.output in both]
    is_given = not both.isdisjoint(map(flow.owner, flow.outputs))
    return writers == [join, assign] and flow.readers_of_any_shape(assign.output) == [join] and not is_given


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
