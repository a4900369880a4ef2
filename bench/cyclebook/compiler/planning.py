"""Fuses a model's operations, chooses their kernels and places their buffers, keeping the best of a few ways."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from cyclebook.compiler.fuse import Fusing
from cyclebook.compiler.kernels import sharing_weights
from cyclebook.compiler.lifts import plan_with_lifts
from cyclebook.compiler.memory_plan import Calls, MemoryPlan, least_bytes, portable_needs
from cyclebook.compiler.packing import ALIGNMENT
from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.staging import all_cycles, stage_weights
from cyclebook.compiler.strides import quickest
from cyclebook.compiler.tuning import Tuning

LEAST_SPARE_BYTES = 2048


class Planned(NamedTuple):
    flow: Flow
    calls: Calls
    memory: MemoryPlan

    def staged(self, tuning: Tuning, most_bytes: int = 0) -> "Planned":
        return Planned(self.flow, *stage_weights(*self, tuning, most_bytes or self.memory.arena_bytes))

    def allowances(self) -> dict[int, int]:
        """For each layer, the bytes that the arena has beside those that its kernels added."""
        added: dict[int, int] = defaultdict(int)
        needs = zip(least_bytes(self.flow, self.calls), portable_needs(self.flow), strict=True)
        for operation, (need, least) in zip(self.flow.operations, needs, strict=True):
            added[operation.layer] = max(added[operation.layer], need - least)
        free = self.memory.arena_bytes - self.memory.state_bytes
        return defaultdict(lambda: free, {layer: free - nbytes for layer, nbytes in added.items()})


def planned(flow: Flow, tuning: Tuning) -> Planned:
    """Fewer copies are welcome only if they leave the arena no larger, and the whole quicker."""
    fusing = Fusing(flow, tuning)
    cautious = _with_kernels(fusing.cautious.flow, tuning)
    best, arena_bytes = cautious.staged(tuning), cautious.memory.arena_bytes
    for bolder in fusing.with_fewer_copies(cautious.allowances):
        other = _with_kernels(bolder, tuning, cautious.memory)
        if other.memory.arena_bytes > arena_bytes:
            continue
        # What it saves goes to staged weights only if it would be slower without them.
        for most_bytes in sorted({other.memory.arena_bytes, arena_bytes}):
            staged = other.staged(tuning, most_bytes)
            if all_cycles(staged.calls, tuning) < all_cycles(best.calls, tuning):
                return staged
    return best


def _with_kernels(flow: Flow, tuning: Tuning, rival: MemoryPlan | None = None) -> Planned:
    """A kernel may take what its layer leaves free below the model's peak, and for speed a little more."""
    portable = {operation: operation.lower() for operation in flow.operations}
    needs = least_bytes(flow, portable)
    apart = least_bytes(
        flow, {each: [replace(call, leads={}) for call in calls] for each, calls in portable.items()}
    )
    spare = 0 if tuning.goal == "memory" else max(max(needs) // 8, LEAST_SPARE_BYTES)
    ceiling, tuning = max(needs) + spare, tuning.for_arena(max(needs))
    ceiling = min(ceiling, rival.arena_bytes - rival.state_bytes - ALIGNMENT) if rival else ceiling
    shared = sharing_weights(flow.operations)
    calls = {
        each: quickest(each, tuning, max(ceiling - need, 0), each in shared, overlaps=need < whole)
        for each, need, whole in zip(flow.operations, needs, apart, strict=True)
    }
    return Planned(*plan_with_lifts(flow, calls, rival.arena_bytes if rival else None))
