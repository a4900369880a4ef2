"""Weights that several operations read, as the steps of a recurrent layer do, are staged once for them all."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from cyclebook.compiler.memory_plan import Calls, least_bytes
from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.passes.steps import FEWEST_STEPS
from cyclebook.compiler.staging import all_cycles, copying, weights_of
from cyclebook.compiler.tuning import FETCH_CYCLES, SMALLEST_LOOP, WORD, Tuning
from cyclebook.model.call import Call, Routine, Scratch
from cyclebook.model.graph import Operation
from cyclebook.model.tensor import Array

Readers = dict[Operation, Call]


def repeated_weights(calls: Calls) -> dict[bytes, Readers]:
    readers: dict[bytes, Readers] = defaultdict(dict)
    for operation, own in calls.items():
        if len(own) == 1 and (weights := weights_of(own[0])) and len(weights) % WORD == 0:
            readers[weights][operation] = own[0]
    return {weights: each for weights, each in readers.items() if len(each) >= FEWEST_STEPS}


def cycles_with_repeats(calls: Calls, tuning: Tuning) -> float:
    """With the waits for weights and code that one step has pushed out of the caches before the next."""
    repeated = repeated_weights(calls)
    again = sum(len(weights) * (len(readers) - 1) for weights, readers in repeated.items())
    arguments = (each for own in calls.values() for call in own for each in call.arguments.values())
    lines = sum(len(each.lines) for each in arguments if isinstance(each, Routine))
    fetching = FETCH_CYCLES * lines * (tuning.code_bytes == SMALLEST_LOOP)
    return all_cycles(calls, tuning) + again * _wait(repeated, tuning) + fetching


def stage_repeated(flow: Flow, calls: Calls, tuning: Tuning, most: int) -> Calls:
    """No operation then has over `most` bytes in use. The weights that are read most often come first."""
    repeated, staged = repeated_weights(calls), dict(calls)
    if not _wait(repeated, tuning):
        return calls
    needs = np.array(least_bytes(flow, calls))
    for weights, readers in sorted(repeated.items(), key=lambda item: (-len(item[1]), -len(item[0]))):
        first, *_, last = sorted(readers, key=flow.times.__getitem__)
        meanwhile = needs[flow.times[first] : flow.times[last] + 1]
        if nbytes := _part_within(readers[first], most - int(meanwhile.max())):
            near, rest = Scratch(nbytes), np.frombuffer(weights[nbytes:], "<u4")
            staged |= {each: [_reading(call, near, rest)] for each, call in readers.items()}
            staged[first].insert(0, copying(weights[:nbytes], near, readers[first]))
            meanwhile += nbytes
    return staged


def _wait(repeated: dict[bytes, Readers], tuning: Tuning) -> float:
    """The cycles that a byte of them loses each time."""
    return (tuning.miss_wait - tuning.hit_wait) * (sum(map(len, repeated)) > tuning.cached_bytes)


def _part_within(call: Call, room: int) -> int:
    """The bytes of its weights that can be staged. Only a float dense layer can take them from two places."""
    nbytes = len(weights_of(call))
    if nbytes <= room:
        return nbytes
    return max(room, 0) // _group_bytes(call) * _group_bytes(call) if call.kernel == "dense_fpu" else 0


def _group_bytes(call: Call) -> int:
    words = call.arguments["group_words"]
    assert isinstance(words, int)
    return WORD * words


def _reading(call: Call, near: Scratch, rest: Array) -> Call:
    if rest.size:
        return call.given(near=near, near_groups=near.nbytes // _group_bytes(call), weights=rest)
    return replace(call.given(weights=near), waits=0)
