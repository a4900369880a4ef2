"""Chooses each operation's kernel: the variant that is expected to be quickest."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cyclebook.compiler import m0, planes, trees, tuned
from cyclebook.compiler.bands import Banded
from cyclebook.compiler.dsp import convolution, depthwise, sliding, winograd
from cyclebook.compiler.dsp.hybrid import hybrid
from cyclebook.compiler.dsp.scaling import Channels, Form
from cyclebook.compiler.pitches import can_serve
from cyclebook.compiler.swish import guessed_swish
from cyclebook.compiler.tuning import FETCH_CYCLES, Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.classical.stages import Stage
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.unary import HardSwish
from cyclebook.model.tensor import Tensor, constant

FEW_CHANNELS = 2  # of the output, up to which gathering a window takes longer than using it
CACHE_SLACK = 24  # bytes, since a loop seldom starts where a line does
THIN_GROUPS = 32  # input channels, up to which zeros between the groups are worth trying


def fastest(
    operation: Operation, tuning: Tuning, room: int, shared: bool = False, like: list[Call] | None = None
) -> list[Call] | None:
    """None for the portable kernel.

    `room` is the memory that it may take at no cost to the model's peak. `shared` weights serve others too.
    It keeps to the kernel of `like` if it can, so that the bands of a layer share their weights.
    """
    if isinstance(operation, Banded):
        return operation.calls(lambda part, like: fastest(part, tuning, room, like=like) or part.lower())
    if isinstance(operation, Stage):
        return trees.calls_for(operation, tuning)
    if isinstance(operation, HardSwish):
        variants = guessed_swish(operation, tuning)
    elif tuning.core == "m0plus":
        variants = m0.variants(operation, tuning, room, shared)
    elif isinstance(operation, Convolution) and not operation.input.is_float:
        variants = _on_dsp(convolution.trimmed(operation), tuning, room, shared)
    elif isinstance(operation, Convolution) and operation.is_hybrid and tuning.uses_fpu:
        variants = hybrid(convolution.trimmed(operation), lambda sums: _on_dsp(sums, tuning, room))
    else:
        variants = tuned.variants(operation, tuning, room)
    allowed = room + _bytes_taken(operation, operation.lower()) if tuning.goal == "memory" else math.inf

    def cost(calls: list[Call]) -> tuple[bool, float, int]:
        unlike = like is not None and calls[0].kernel != like[0].kernel
        return unlike, max(_bytes_taken(operation, calls), allowed), first_cycles(calls, tuning)

    best = min((each for each in variants if can_serve(each, operation)), key=cost, default=None)
    return best and [_with_constants_padded(call) for call in best]


def _with_constants_padded(call: Call) -> Call:
    """The arena has room at its end for a kernel that overreads. A constant input needs its own."""
    padded = {
        role: constant(np.pad(each.data.ravel(), (0, -(-call.overread // each.dtype.itemsize))), each)
        for role, each in call.arguments.items()
        if call.overread and isinstance(each, Tensor) and each.data is not None
    }
    return call.given(**padded) if padded else call


def _bytes_taken(operation: Operation, calls: list[Call]) -> int:
    """Beyond the input's, where the output overwrites that."""
    scratch = {each for call in calls for each in call.scratch}
    lead = max((call.leads.get(operation.input, operation.output.nbytes) for call in calls), default=0)
    return lead + sum(each.nbytes for each in scratch)


def sharing_weights(operations: list[Operation]) -> set[Operation]:
    """Those that differ in their scaling alone, as the steps of an unrolled recurrent layer do."""
    users: dict[bytes, list[Convolution]] = defaultdict(list)
    for conv in (each for each in operations if isinstance(each, Convolution)):
        users[conv.weights.filters.tobytes()].append(conv)

    def scalings(convs: list[Convolution]) -> int:
        return len(
            {(each.weights.scales[0], each.input.zero_point, each.output.zero_point) for each in convs}
        )

    return {conv for convs in users.values() if scalings(convs) > 1 for conv in convs}


def _fetching(call: Call, tuning: Tuning) -> int:
    """Code has to come from flash too: again and again, if a loop is too long for the cache."""
    routines = [each for each in call.arguments.values() if isinstance(each, Routine)]
    cached = tuning.code_cache_bytes - CACHE_SLACK
    again = max((each.refetched(cached) / each.instructions for each in routines), default=0)
    return FETCH_CYCLES * sum(len(each.lines) for each in routines) + tuning.refetching(
        again * call.instructions
    )


def expected_cycles(calls: list[Call], tuning: Tuning) -> int:
    return sum((call.cycles or tuning.cycles(call.instructions)) + call.waits for call in calls)


def first_cycles(calls: list[Call], tuning: Tuning) -> int:
    """With the waits for their code."""
    return expected_cycles(calls, tuning) + sum(_fetching(call, tuning) for call in calls)


def _on_dsp(conv: Convolution, tuning: Tuning, room: int, shared: bool = False) -> Iterator[list[Call]]:
    if not (channels := Channels.of(conv)):
        return
    if channels.scaling.form == Form.WIDE:
        yield from convolution.convolution(conv, channels, tuning, room)
        return
    in_words = conv.input.dtype == np.int16 and conv.input.size % 2 == 0
    if conv.is_one_vector and (conv.input.dtype == np.int8 or in_words):
        yield from convolution.dense(conv, channels, tuning, shared)
        return
    found = False
    if conv.groups == conv.in_channels and conv.pool_taps == 1:
        for calls in (
            *sliding.sliding(conv, channels, tuning, room),
            *planes.planes_on_dsp(conv, channels, tuning, room),
            *depthwise.depthwise(conv, channels, tuning),
        ):
            found = True
            yield calls
    if not found or conv.out_channels > conv.in_channels:
        yield from convolution.convolution(conv, channels, tuning, room)
        yield from winograd.winograd(conv, channels, tuning, room)
        slides = conv.groups == conv.window.dilation[1] == 1 and conv.window.kernel[1] > conv.window.stride[1]
        if slides and conv.is_plain and conv.out_channels <= FEW_CHANNELS and conv.window.out[1] % 2 == 0:
            yield from _on_dsp(convolution.as_channels(conv, 2), tuning, room)
        if conv.groups > 1 and conv.in_channels <= THIN_GROUPS and tuning.goal != "size":
            yield from _on_dsp(convolution.as_one_group(conv), tuning, room)
