"""Takes work out of the steps of a recurrent layer."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from cyclebook.compiler.passes.flow import Changes, Flow
from cyclebook.model.graph import Operation, View
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.rearrange import copy_of
from cyclebook.model.tensor import constant, value_of
from cyclebook.model.window import Window

FEWEST_STEPS = 3


def skip_empty_state(flow: Flow) -> Changes:
    """The first step multiplies a state of zeros, which leaves the biases."""
    changes: dict[Operation, Operation] = {}
    for conv in flow.operations:
        if not isinstance(conv, Convolution) or conv.input.data is None or conv.input.data.any():
            continue
        is_plain = conv.is_one_vector and not conv.norm and conv.clamp == conv.output.limits
        if (
            is_plain
            and conv.input.is_float
            and not conv.is_hybrid
            and np.isfinite(conv.weights.filters).all()
        ):
            biases = constant(conv.weights.bias + np.float32(0))
            changes[conv] = replace(copy_of(biases, conv.output), layer=conv.layer)
    return changes


def input_products(flow: Flow) -> list[list[Convolution]]:
    """Each list is one dense layer on row after row of a sequence, all of which is there before the first."""
    found: dict[Hashable, list[Convolution]] = defaultdict(list)
    for conv in (each for each in flow.operations if isinstance(each, Convolution) and _is_dense(each)):
        if not ((rows := flow.owner(conv.input)).is_state or conv.output in flow.written_again):
            found[rows, *_arithmetic(conv)].append(conv)
    return [
        convs
        for convs in found.values()
        if len(convs) >= FEWEST_STEPS
        and flow.times[flow.maker.get(flow.owner(convs[0].input), convs[0])] <= flow.times[convs[0]]
        and (np.diff([flow.place(each.input)[1] for each in convs]) == convs[0].input.nbytes).all()
    ]


def _is_dense(conv: Convolution) -> bool:
    is_aligned = conv.input.nbytes % 4 == conv.output.nbytes % 4 == 0
    is_whole = conv.is_one_vector and conv.window.taps == 1 and conv.input.size == conv.in_channels
    return is_whole and is_aligned and not (conv.is_hybrid or conv.norm)


def _arithmetic(conv: Convolution) -> tuple[Hashable, ...]:
    weights = conv.weights
    arrays = (each.tobytes() for each in (weights.filters, weights.bias, weights.scales))
    return *arrays, *conv.params().values()


def hoisted(flow: Flow, products: list[list[Convolution]], most_steps: int) -> Flow:
    """Multiplies several rows at once. The last lot goes back over some, so that all have one kernel."""
    changes: dict[Operation, list[Operation]] = {}
    for convs in products:
        lots = -(-len(convs) // most_steps)
        steps = -(-len(convs) // lots)
        for first in range(0, len(convs), steps):
            start = min(first, len(convs) - steps)
            rows, together = _on_rows(flow, convs[start : start + steps], convs[first].layer)
            for n, conv in enumerate(convs[first : first + steps], first - start):
                changes[conv] = [
                    View([together.output], conv.output, n * conv.output.nbytes, layer=conv.layer)
                ]
            changes[convs[first]][:0] = rows, together
    return flow.spliced(changes)


def _on_rows(flow: Flow, convs: list[Convolution], layer: int) -> tuple[View, Convolution]:
    conv, count, results = convs[0], len(convs), [each.output for each in convs]
    (sequence, offset), output = flow.place(conv.input), conv.output.like((count, conv.output.size))
    output.derive = lambda values: np.stack([value_of(each, values).ravel() for each in results])
    rows = View([sequence], conv.input.like((count, conv.input.size)), offset, layer=layer)
    window = Window((count, 1), (count, 1))
    return rows, replace(conv, inputs=[rows.output], output=output, window=window, before=None, layer=layer)
