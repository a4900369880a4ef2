"""Has the parts of a join along its first long axis made where they belong in it. No kernel need know.

It comes after the memory plan, and never makes the arena grow.
"""

from collections import defaultdict
from dataclasses import replace

from cyclebook.compiler.memory_plan import Calls, Lift, MemoryPlan, least_bytes, plan_memory
from cyclebook.compiler.packing import ALIGNMENT
from cyclebook.compiler.passes.copies import end_to_end
from cyclebook.compiler.passes.flow import Flow
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation, View
from cyclebook.model.operators.rearrange import Piece, Rearrange
from cyclebook.model.tensor import Tensor

MOST_TRIES = 3

Parts = dict[Tensor, Piece]  # each with the copy that it can do without


def joined_in_place(flow: Flow, calls: Calls, plan: MemoryPlan) -> tuple[Flow, Calls, MemoryPlan]:
    """A joined tensor is then alive from when its first part is, so some parts may have to keep their copies."""
    joins = _candidates(flow)
    for _ in range(MOST_TRIES):
        if not joins:
            break
        other = _placing(flow, calls, joins)
        needs = zip(other[0].operations, least_bytes(*other), strict=True)
        over = {each for each, need in needs if need > plan.arena_bytes - plan.state_bytes}
        if not over and (again := plan_memory(*other, plan.arena_bytes)).arena_bytes <= plan.arena_bytes:
            return *other, again
        joins = _fewer(flow, joins, over)
    return flow, calls, plan


def _candidates(flow: Flow) -> dict[Rearrange, Parts]:
    joins, placed = dict[Rearrange, Parts](), set[Tensor]()
    writers: dict[Tensor, list[Operation]] = defaultdict(list)
    for operation in flow.operations:
        writers[operation.output].append(operation)
    for join in (each for each in flow.operations if isinstance(each, Rearrange)):
        if join.output.is_state or len(writers[join.output]) > 1:
            continue
        for piece in end_to_end(join):
            part = flow.root(join.inputs[piece.source])
            is_free = part.data is None and not part.is_state and part not in placed
            fits = piece.taken.size == part.size and _offset(join, piece) % ALIGNMENT == 0
            # A home may be written again after the join.
            stays = all(
                flow.times[each] < flow.times[join] and not isinstance(each, View | Lift)
                for each in writers[part]
            )
            if is_free and fits and stays:
                joins.setdefault(join, {})[part] = piece
                placed.add(part)
    return joins


def _offset(join: Rearrange, piece: Piece) -> int:
    return piece.placed.offset * join.output.dtype.itemsize


def _placing(flow: Flow, calls: Calls, joins: dict[Rearrange, Parts]) -> tuple[Flow, Calls]:
    """A part becomes a view of the whole just before it is written. The join still lists it, to keep its writer."""
    views = {
        part: View([join.output], part, _offset(join, piece))
        for join, parts in joins.items()
        for part, piece in parts.items()
    }
    result: dict[Operation, list[Call]] = {}

    def place(part: Tensor, layer: int) -> None:
        if view := views.pop(part, None):
            place(view.input, layer)
            result[replace(view, layer=layer)] = []

    for tensor in flow.inputs:
        place(tensor, flow.operations[0].layer)
    for operation in flow.operations:
        place(operation.output, operation.layer)
        if isinstance(operation, Rearrange) and operation in joins:
            spared = set(joins[operation].values())
            rest = replace(operation, pieces=[piece for piece in operation.pieces if piece not in spared])
            result[rest] = rest.lower()
        else:
            result[operation] = calls[operation]
    return Flow(list(result), flow.inputs, flow.outputs), result


def _fewer(flow: Flow, joins: dict[Rearrange, Parts], over: set[Operation]) -> dict[Rearrange, Parts]:
    """Without the parts that wait for their join while there is too little room, or else without the largest join."""
    births = {operation.output: time for operation, time in reversed(flow.times.items())}
    moments = [flow.times[each] for each in over if each in flow.times]
    kept = {}
    for join, parts in joins.items():
        last = max((moment for moment in moments if moment < flow.times[join]), default=-1)
        if later := {part: piece for part, piece in parts.items() if births.get(part, 0) > last}:
            kept[join] = later
    if kept == joins:
        del kept[max(joins, key=lambda join: join.output.nbytes)]
    return kept
