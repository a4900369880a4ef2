"""Joins, splits and shuffles along the channels, with as little copying as can be.

A tensor that only moves channels about is known by its lanes: where each of its channels was computed. It is built
straight from those, in the order in which they lie if its readers' weights can take that order. `housing` then
spares it most of that copying too.
"""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cyclebook.compiler.passes.flow import Flow, is_reshape
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.rearrange import Piece, Rearrange, Region
from cyclebook.model.operators.reduce import Reduce, Reduction
from cyclebook.model.operators.unary import Table
from cyclebook.model.tensor import Array, Tensor, value_of

ELEMENTS = range(64, 1 << 21)  # of a tensor whose moves are worth tracing, one index an element
MOST_RUNS = 12  # each takes code, and runs.h has arguments for so many

Lane = tuple[Tensor, int]  # a channel of a tensor


class Run(NamedTuple):
    source: Tensor
    first: int
    length: int
    place: int  # its first channel in the result


@dataclass(eq=False)
class Join(Rearrange):
    """Copies runs of channels. Other operations write any that it leaves out."""

    runs: list[Run] = field(default_factory=list)
    channels: int = 0


def join_directly(flow: Flow, keep_splits: bool) -> Flow:
    """With `keep_splits`, each part of a split is still built, so that the whole need not stay alive for it.

    A tensor is listed in both orders of its channels, and what nothing reads then goes by itself.
    """
    lanes: dict[Tensor, list[Lane]] = {}
    changes: dict[Operation, Operation] = {}
    operations: list[Operation] = []
    for operation in flow.operations:
        output = operation.output
        if is_reshape(operation) and operation.input in lanes:
            lanes[output] = lanes[operation.input]
        # A view of a variable may have changed by the time that its lanes are wanted.
        lasts = not any(flow.owner(tensor).is_state for tensor in operation.inputs)
        if type(operation) is not Rearrange or not lasts or not (found := trace(operation, lanes)):
            changed = changes.get(operation, operation)
            operations += [changed] if changed.output is output else [operation, changed]
            continue
        if len({source for source, _ in found}) > MOST_RUNS:  # as late in a dense block
            found = trace(operation, {}) or found
        lanes[output] = found
        sources, join = (
            list(dict.fromkeys(source for source, _ in found)),
            join_of(found, output, operation.layer),
        )
        skips_a_copy = not set(sources) <= set(operation.inputs)
        operations.append(
            join if join and (skips_a_copy or len(join.runs) <= len(operation.pieces)) else operation
        )
        groups = np.arange(len(found)) * _groups_after(flow, output, len(found)) // len(found)
        keys = np.array([[c for _, c in found], [sources.index(each) for each, _ in found], groups])
        order = np.lexsort(keys[:2])
        if groups.any() and reading_in_order(flow, output, output, order, moves_aside=True) is None:
            order = np.lexsort(keys)
        tidy = output
        if (np.diff(order) < 0).any():
            tidy = reordered(output, order)
            if not (join := join_of([found[n] for n in order], tidy, operation.layer)):
                continue
            operations.append(join)
            changes |= reading_in_order(flow, output, tidy, order, moves_aside=True) or {}
        if keep_splits and output.size < sum(source.size for source in sources):
            lanes[output] = [(tidy, channel) for channel in np.argsort(order).tolist()]
    return Flow(operations, flow.inputs, flow.outputs) if lanes else flow


def trace(operation: Rearrange, lanes: dict[Tensor, list[Lane]]) -> list[Lane] | None:
    """The lanes of its output, if it moves the channels of each of several pixels in the same way."""
    inputs, output = operation.inputs, operation.output
    if any(t.is_state or t.data is not None for t in (*inputs, output)):
        return None
    starts = np.cumsum([0, *(tensor.size for tensor in inputs)])
    if output.size not in ELEMENTS or starts[-1] >= ELEMENTS.stop:
        return None
    if sum(piece.placed.size for piece in operation.pieces) != output.size:
        return None  # it is one of several that write the tensor
    numbered = replace(operation, output=Tensor("numbers", output.shape, starts.dtype))
    origins = numbered.evaluate([np.arange(*span) for span in itertools.pairwise(starts)])
    for axis in range(len(output.shape) - 1, 0, -1):
        pixels = math.prod(output.shape[:axis])
        if pixels == 1 or any(tensor.size % pixels for tensor in inputs):
            continue
        rows = origins.reshape(pixels, -1)
        which = np.searchsorted(starts, rows[0], "right") - 1
        channels, pitches = rows[0] - starts[which], np.diff(starts)[which] // pixels
        if (channels < pitches).all() and (np.diff(rows, axis=0) == pitches).all():
            known = [lanes[t] if len(lanes.get(t, ())) * pixels == t.size else None for t in inputs]
            pairs = zip(which.tolist(), channels.tolist(), strict=True)
            return [earlier[c] if (earlier := known[n]) else (inputs[n], c) for n, c in pairs]
    return None


def runs_of(lanes: list[Lane]) -> list[Run]:
    runs = []
    for _, group in itertools.groupby(enumerate(lanes), lambda each: (each[1][0], each[1][1] - each[0])):
        (place, (source, first)), *rest = group
        runs.append(Run(source, first, 1 + len(rest), place))
    return runs


def join_of(lanes: list[Lane], output: Tensor, layer: int) -> Join | None:
    runs = runs_of(lanes)
    return copying(runs, output, len(lanes), layer) if len(runs) <= MOST_RUNS else None


def copying(runs: list[Run], output: Tensor, channels: int, layer: int) -> Join:
    pixels = output.size // channels

    def region(tensor: Tensor, first: int, length: int) -> Region:
        return Region((pixels, length), (tensor.size // pixels, 1), first)

    pieces = [
        Piece(n, region(run.source, run.first, run.length), region(output, run.place, run.length))
        for n, run in enumerate(runs)
    ]
    return Join([run.source for run in runs], output, pieces, runs, channels, layer=layer)


def reordered(tensor: Tensor, order: Array) -> Tensor:
    other = tensor.like(tensor.shape)
    other.derive = lambda values: (
        value_of(tensor, values).reshape(-1, len(order))[:, order].reshape(other.shape)
    )
    return other


def reading_in_order(
    flow: Flow, old: Tensor, new: Tensor, order: Array, moves_aside: bool = False
) -> dict[Operation, Operation] | None:
    """All that must change for `new` to be read in place of `old`; None if something needs the old order."""
    changes: dict[Operation, Operation] = {}
    for reader in flow.readers[old]:
        if moves_aside and isinstance(reader, Rearrange):
            continue
        if passing := by_channel(reader, order):
            changes[reader] = replace(passing, inputs=[new], output=reordered(reader.output, order))
            aside = moves_aside and is_reshape(reader)
            further = reading_in_order(flow, reader.output, changes[reader].output, order, aside)
            if further is None:
                return None
            changes |= further
        elif isinstance(reader, Convolution) and (
            conv := _in_groups(reader, order) or _across_groups(reader, order)
        ):
            changes[reader] = replace(conv, inputs=[new])
        else:
            return None
    return None if old in flow.outputs else changes


def _in_groups(conv: Convolution, order: Array) -> Convolution | None:
    """For inputs in that order, if each stays in its group. Sums of floats would round otherwise."""
    filters, (repeats, rest) = conv.weights.filters, divmod(conv.in_channels, len(order))
    if rest or conv.sums_floats:
        return None
    inputs = (len(order) * np.arange(repeats)[:, None] + order).reshape(conv.groups, -1)
    groups, within = np.divmod(inputs, filters.shape[3])
    if (groups != np.arange(conv.groups)[:, None]).any():
        return None
    parts = zip(np.split(filters, conv.groups), within, strict=True)
    moved = np.concatenate([part[..., taken] for part, taken in parts])
    return replace(conv, weights=replace(conv.weights, filters=moved))


def _across_groups(conv: Convolution, order: Array) -> Convolution | None:
    """The same for a grouped 1 x 1 layer whose groups take equal runs in turn, as they do from a shuffle.

    Each turn is then a pixel of a wider image, and the layer's window spans the turns.
    """
    window, filters = conv.window, conv.weights.filters
    groups, within = np.divmod(order, filters.shape[3])
    if conv.sums_floats or conv.in_channels != len(order) or window.taps > 1 or window.is_padded:
        return None
    run = int((groups != groups[0]).argmax())
    if not run or conv.pool_taps > 1 or (groups != np.arange(len(order)) // run % conv.groups).any():
        return None
    turns = filters.shape[3] // run
    parts = enumerate(np.split(filters, conv.groups))
    moved = np.concatenate([part[..., within[groups == n]] for n, part in parts])
    size, stride = ((pair[0], pair[1] * turns) for pair in (window.size, window.stride))
    wider = replace(window, size=size, kernel=(1, turns), stride=stride, dilation=(1, 1))
    weights = replace(conv.weights, filters=moved.reshape(-1, 1, turns, run))
    return replace(conv, window=wider, in_channels=conv.groups * run, weights=weights)


def _groups_after(flow: Flow, tensor: Tensor, channels: int) -> int:
    """Those of the convolution that is next to mix these channels, if they go to only one."""
    while (reader := flow.only_reader(tensor)) and by_channel(reader, np.arange(channels)):
        tensor = reader.output
    return reader.groups if isinstance(reader, Convolution) and reader.in_channels == channels else 1


def by_channel(operation: Operation, order: Array) -> Operation | None:
    """The operation for channels in that order, if it keeps them apart."""
    match operation:
        case Convolution():
            apart = operation.groups == operation.in_channels == operation.out_channels == len(order)
            return operation.in_order(order) if apart else None
        case Pool():
            apart = operation.channels == len(order)
        case Reduce(input=Tensor(shape=shape)):
            apart = shape[-1] == len(order) and len(shape) - 1 not in operation.axes
            apart &= operation.kind not in (Reduction.ARG_MAX, Reduction.ARG_MIN)
        case Table():
            apart = len(operation.rows) == 1
        case _:
            apart = is_reshape(operation)
    return operation if apart else None
