"""Fuses a model's operations, chooses their kernels and places their buffers, keeping the best of a few ways."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from cyclebook.compiler.bands import LEAST_SAVING, Banded, separable_bands
from cyclebook.compiler.end_to_end import joined_in_place
from cyclebook.compiler.fuse import Fusing, Way
from cyclebook.compiler.histories import with_sliding_histories
from cyclebook.compiler.kernels import sharing_weights
from cyclebook.compiler.lifts import plan_with_lifts
from cyclebook.compiler.memory_plan import (
    Calls,
    MemoryPlan,
    bytes_apart,
    least_bytes,
    portable_calls,
    portable_needs,
)
from cyclebook.compiler.packing import ALIGNMENT
from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.recurrence import with_formulas, with_quicker_steps
from cyclebook.compiler.staging import all_cycles, stage_weights
from cyclebook.compiler.strides import quickest
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine

LEAST_SPARE_BYTES = 2048
MOST_EXTRA = 0.0125  # of the cycles, for a smaller arena
CALLER_LINES = 100  # instructions of C around a routine


class Planned(NamedTuple):
    flow: Flow
    calls: Calls
    memory: MemoryPlan

    def staged(self, tuning: Tuning, most_bytes: int = 0) -> "Planned":
        return Planned(self.flow, *stage_weights(*self, tuning, most_bytes or self.memory.arena_bytes))

    def staged_within(self, tuning: Tuning, most_bytes: int, most_cycles: int) -> "Planned | None":
        """If it can keep to both. Its arena grows for staged weights only if it would be too slow otherwise."""
        if self.memory.arena_bytes > most_bytes:
            return None
        tries = (self.staged(tuning, nbytes) for nbytes in sorted({self.memory.arena_bytes, most_bytes}))
        return next((each for each in tries if each.cycles(tuning) <= most_cycles), None)

    def cycles(self, tuning: Tuning) -> int:
        in_bands = (call for each, calls in self.calls.items() if isinstance(each, Banded) for call in calls)
        return all_cycles(self.calls, tuning) + sum(_restarting(call, tuning) for call in in_bands)

    def allowances(self) -> dict[int, int]:
        """For each layer, the bytes that the arena has beside those that its kernels added."""
        added: dict[int, int] = defaultdict(int)
        needs = zip(least_bytes(self.flow, self.calls), portable_needs(self.flow), strict=True)
        for operation, (need, least) in zip(self.flow.operations, needs, strict=True):
            added[operation.layer] = max(added[operation.layer], need - least)
        free = self.memory.arena_bytes - self.memory.state_bytes
        return defaultdict(lambda: free, {layer: free - nbytes for layer, nbytes in added.items()})


def planned(flow: Flow, tuning: Tuning) -> Planned:
    way, best = _with_fewest_copies(Fusing(flow, tuning), tuning)
    best = _with_line_buffers(way, best, tuning) if tuning.goal == "speed" else best
    ceiling = partial(_usual_ceiling, tuning=tuning)
    plan = joined_in_place(*with_sliding_histories(*with_formulas(best, tuning, ceiling)))
    # Last, or it would take the room that the joins need. It moves no writer of a part of one.
    best = Planned(*with_quicker_steps(plan, tuning, ceiling))
    # A model that only moves values about keeps its copies, or it would have no layer to time and check.
    return best if any(best.calls.values()) else _with_kernels(flow, tuning)


def _with_fewest_copies(fusing: Fusing, tuning: Tuning) -> tuple[Way, Planned]:
    """Fewer are welcome only if they leave the arena no larger, and the whole quicker."""
    cautious = _with_kernels(fusing.cautious.flow, tuning)
    best = fusing.cautious, cautious.staged(tuning)
    bolder = fusing.with_fewer_copies(cautious.allowances, cautious.memory.arena_bytes)
    best = _first_quicker(bolder, best, cautious.memory, tuning)
    gathered = fusing.with_runs_gathered(best[0], best[1].memory.arena_bytes)
    return _first_quicker(gathered, best, best[1].memory, tuning)


def _first_quicker(
    ways: Iterable[Way], best: tuple[Way, Planned], memory: MemoryPlan, tuning: Tuning
) -> tuple[Way, Planned]:
    for way in ways:
        for ceiling in _ceilings(way, memory, tuning):
            other = _with_kernels(way.flow, tuning, ceiling, memory.arena_bytes)
            if found := other.staged_within(tuning, memory.arena_bytes, best[1].cycles(tuning) - 1):
                return way, found
    return best


def _ceilings(way: Way, rival: MemoryPlan, tuning: Tuning) -> list[int]:
    """For its kernels: the usual one, and then all that the rival takes, since that may be why it is quicker."""
    usual = _usual_ceiling(max(way.needs.values()), tuning)
    bound, arena = (
        nbytes - rival.state_bytes - ALIGNMENT for nbytes in (rival.bound_bytes, rival.arena_bytes)
    )
    return sorted(
        {min(usual, arena), *(each for each in (bound, arena) if each > usual and tuning.goal == "speed")}
    )


def _usual_ceiling(peak: int, tuning: Tuning) -> int:
    """A kernel may take what its layer leaves free below the model's peak, and for speed a little more."""
    return peak + (0 if tuning.goal == "memory" else max(peak // 8, LEAST_SPARE_BYTES))


def _with_line_buffers(way: Way, best: Planned, tuning: Tuning) -> Planned:
    """Depthwise and pointwise layers share them, in the shortest bands that cost next to nothing."""
    most_bytes, cycles = int((1 - LEAST_SAVING) * best.memory.arena_bytes), best.cycles(tuning)
    by_peak = {max(portable_needs(flow)): flow for flow in reversed(list(separable_bands(way.apart)))}
    each_band = 0.0  # the cycles that one cost in the last try. Taller ones cost no less
    for peak in sorted(each for each in by_peak if each < max(way.needs.values())):
        flow = by_peak[peak]
        bands = sum(len(each.bands) for each in flow.operations if isinstance(each, Banded))
        if bands * each_band > MOST_EXTRA * cycles:
            continue
        other = _with_kernels(flow, tuning)
        if found := other.staged_within(tuning, most_bytes, int((1 + MOST_EXTRA) * cycles)):
            return found
        each_band = (other.staged(tuning, most_bytes).cycles(tuning) - cycles) / bands
    return best


def _restarting(call: Call, tuning: Tuning) -> int:
    """The cycles that a band waits for code and weights, which the other layers' bands have pushed out."""
    lines = CALLER_LINES + sum(
        len(each.lines) for each in call.arguments.values() if isinstance(each, Routine)
    )
    weights = call.arguments.get("weights")
    return (
        CALLER_LINES
        + tuning.refetching(lines)
        + round(tuning.miss_wait * (weights.nbytes if isinstance(weights, np.ndarray) else 0))
    )


def _with_kernels(flow: Flow, tuning: Tuning, ceiling: int = 0, wanted: int | None = None) -> Planned:
    """`ceiling` is the bytes that each layer may have in use, and `wanted` an arena that is worth some searching."""
    portable = portable_calls(flow)
    needs = least_bytes(flow, portable)
    apart = bytes_apart(flow, portable)
    ceiling, tuning = ceiling or _usual_ceiling(max(needs), tuning), tuning.for_arena(max(needs))
    shared = sharing_weights(flow.operations)
    calls = {
        each: quickest(each, tuning, max(ceiling - need, 0), each in shared, overlaps=need < whole)
        for each, need, whole in zip(flow.operations, needs, apart, strict=True)
    }
    return Planned(*plan_with_lifts(flow, calls, wanted))
