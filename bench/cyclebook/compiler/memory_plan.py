"""Gives every state, activation and scratch buffer a fixed place in one arena. State comes first."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cyclebook.compiler.packing import ALIGNMENT, Block, aligned, longest_gaps, pack, top
from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.remembering import once
from cyclebook.cost.liveness import Lifetime, Owners, lifetimes, live_bytes
from cyclebook.model.call import Call, Scratch
from cyclebook.model.graph import Operation, View
from cyclebook.model.tensor import Tensor

Buffer = Tensor | Scratch
Calls = Mapping[Operation, list[Call]]


@dataclass(frozen=True)
class MemoryPlan:
    offsets: Mapping[Buffer, int]
    lives: Mapping[Buffer, Lifetime]  # of the buffers that own their bytes, by layer
    arena_bytes: int
    state_bytes: int  # with the word before it that says whether it has been reset
    bound_bytes: int  # the least that any plan could need for these kernels
    peak_layer: int
    gaps: Mapping[Operation, range]  # the longest stretch of the arena that is free while each runs


class Lift(Operation):
    """A copy that may overlap its input from above, where every other output may from below."""

    def lower(self) -> list[Call]:
        words = aligned(self.output.nbytes) // ALIGNMENT
        return [Call("lift", {"words": words}, {"from": self.input, "to": self.output}, 5 * words // 2)]


class _Needs:
    """The buffers that some kernel calls need, and the least memory that each operation then takes."""

    def __init__(self, flow: Flow, calls: Calls) -> None:
        operations = flow.operations
        self.lives: dict[Buffer, Lifetime] = dict(lifetimes(operations, flow.inputs, flow.outputs).items())
        for index, operation in enumerate(operations):
            for scratch in (each for call in calls[operation] for each in call.scratch):
                self.lives.setdefault(scratch, Lifetime(scratch.nbytes, index, index)).last = index
        self.state = [buffer for buffer in self.lives if isinstance(buffer, Tensor) and buffer.is_state]
        self.blocks = {buffer: Block(life) for buffer, life in self.lives.items() if buffer not in self.state}
        self.owner, self.within = Owners(operations), dict[Tensor, int]()
        self._kept = {self.owner[tensor] for tensor in flow.outputs}
        for index, operation in enumerate(operations):
            if isinstance(operation, View):
                self.within[operation.output] = self.within.get(operation.input, 0) + operation.offset
            elif isinstance(operation, Lift):
                self.blocks[operation.input].leads[self.blocks[operation.output]] = 0
            elif (block := self.blocks.get(operation.output)) and block.life.first == index:
                block.leads = self._leads(operation, index, calls[operation])
        self.by_operation = _least_needed(list(self.blocks.values()), len(operations))

    def _leads(self, operation: Operation, index: int, calls: list[Call]) -> dict[Block, int]:
        leads: dict[Block, int] = {}
        for tensor in operation.activations:
            owner = self.owner[tensor]
            if (block := self.blocks.get(owner)) and block.life.last == index and owner not in self._kept:
                lead = operation.output.nbytes
                if all(tensor in call.leads for call in calls):
                    lead = max(call.leads[tensor] for call in calls) - self.within.get(tensor, 0)
                leads[block] = max(aligned(max(lead, 0)), leads.get(block, 0))
        return leads


def least_bytes(flow: Flow, calls: Calls) -> list[int]:
    """For each operation, without the state."""
    return _Needs(flow, calls).by_operation


def bytes_apart(flow: Flow, calls: Calls) -> list[int]:
    """The same, if no output overlapped an input."""
    return least_bytes(flow, {each: [replace(call, leads={}) for call in own] for each, own in calls.items()})


def portable_calls(flow: Flow) -> Calls:
    return {operation: once(operation, "portable", operation.lower) for operation in flow.operations}


def portable_needs(flow: Flow) -> list[int]:
    """The least, before any kernel has been chosen."""
    return least_bytes(flow, portable_calls(flow))


def plan_memory(flow: Flow, calls: Calls, wanted: int | None = None) -> MemoryPlan:
    """`wanted` is a size of arena that is worth some searching."""
    operations, places = flow.operations, _Needs(flow, calls)
    lives, state, blocks, needs = places.lives, places.state, places.blocks, places.by_operation
    offsets: dict[Buffer, int] = {}
    state_bytes = ALIGNMENT if state else 0
    for buffer in state:
        offsets[buffer], state_bytes = state_bytes, state_bytes + aligned(buffer.nbytes)
    fixed = state_bytes + aligned(max((call.overread for each in calls.values() for call in each), default=0))
    packed = pack(list(blocks.values()), max(needs), wanted and wanted - fixed)
    offsets |= {buffer: state_bytes + packed[block] for buffer, block in blocks.items()}
    offsets |= {view: offsets[owner] + places.within[view] for view, owner in places.owner.items()}
    by_layer = {
        buffer: Lifetime(life.nbytes, operations[life.first].layer, operations[life.last].layer)
        for buffer, life in lives.items()
    }
    peak = operations[needs.index(max(needs))].layer
    gaps = {
        operation: range(state_bytes + gap.start, state_bytes + gap.stop)
        for operation, gap in zip(operations, longest_gaps(packed, len(operations)), strict=True)
    }
    return MemoryPlan(offsets, by_layer, fixed + top(packed), state_bytes, fixed + max(needs), peak, gaps)


def _least_needed(blocks: list[Block], operations: int) -> list[int]:
    """For each operation, what is alive, less the most that its output can overlap."""
    needs = live_bytes([Lifetime(b.nbytes, b.life.first, b.life.last) for b in blocks], operations)
    overlaps = [0] * operations
    for block in blocks:
        for other, lead in block.leads.items():
            at = max(block.life.first, other.life.first)
            overlaps[at] = max(overlaps[at], min(other.nbytes, block.nbytes - lead))
    return [need - overlap for need, overlap in zip(needs, overlaps, strict=True)]
