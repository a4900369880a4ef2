"""Turns a model over a sliding window into one that computes only the columns that are new.

Time is the first axis of a tensor that is longer than 1, so a column is a run of bytes. After each hop a tensor
needs its newest columns computed, and those at either end that padding reaches. The rest are in a ring, if any
later layer wants them. Columns that no later layer wants are not computed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from cyclebook.compiler.parts import Span, part_of, taking
from cyclebook.compiler.passes.flow import Flow, is_reshape
from cyclebook.compiler.ring import HEADER_BYTES, FromSums, RingRead, RingSum, RingWrite, new_ring
from cyclebook.compiler.stream_plan import History, StreamPlan, slice_of
from cyclebook.compiler.stream_rules import Timeline
from cyclebook.errors import BadInput
from cyclebook.model.graph import Graph, Operation, View
from cyclebook.model.operators.reduce import Reduce, Reduction
from cyclebook.model.tensor import Array, Tensor, value_of

MOST_FRESH = 0.25  # of a window; with more, adding it all up again is quicker than a running sum

Values = Mapping[Tensor, Array]


@dataclass(frozen=True)
class Stream:
    hop: int
    window: int
    stopped_at: int | None  # the first layer that needs its whole input
    hop_to_go_on: int | None  # the least with which that layer would be streamed too


def stream(graph: Graph, flow: Flow, hop: int, run: Callable[[list[Array]], Values]) -> tuple[Flow, Stream]:
    """`run` is the model as read. The stream starts as if it had only ever been given zeros."""
    if len(graph.inputs) != 1 or graph.state:
        raise BadInput(
            f"{graph.name} has state or several inputs, so it cannot be streamed. Leave out --stream."
        )
    (x,) = graph.inputs
    window = next((size for size in x.shape if size > 1), 1)
    if not 0 < hop < window:
        raise BadInput(
            f"--stream must be from 1 to {window - 1}: the input of {graph.name} is {window} long."
        )
    plan = StreamPlan(flow, Timeline(window, x.size // window, hop))
    stopped_at, better = plan.stopped_at(), plan.hop_to_go_on()
    if not any(not isinstance(operation, View) for operation in plan.rules):
        layer = graph.layers[stopped_at or 0]
        cause = (
            f"has a stride that does not divide the hop. Try --stream {better}, or a multiple of that."
            if better
            else "needs the whole window, or so much of it that nothing is left to keep. Leave out --stream."
        )
        raise BadInput(
            f"{graph.name} cannot be streamed by {hop}: its first layer, '{layer.name}' ({layer.op}), {cause}"
        )
    silence = run([np.full(x.shape, x.zero_point, x.dtype)])
    return _Builder(plan).build(silence), Stream(hop, window, stopped_at, better)


class _Builder:
    def __init__(self, plan: StreamPlan) -> None:
        self.flow, self.histories, self.rules = plan.flow, plan.histories, plan.rules
        self.operations: list[Operation] = []

    def build(self, silence: Values) -> Flow:
        (x,) = self.flow.inputs
        history = self.histories[x]
        axis = x.shape.index(history.timeline.columns)
        newest = part_of(x, history.spans[0], (*x.shape[:axis], history.timeline.hop, *x.shape[axis + 1 :]))
        history.fresh[history.spans[0]] = newest
        self._remember(history, silence)
        for operation in self.flow.operations:
            if operation not in self.rules:
                self.operations.append(self._unstreamed(operation))
            elif not is_reshape(operation):
                self._compute(operation, silence)
        outputs = [self._whole(tensor, self.flow.operations[-1].layer) for tensor in self.flow.outputs]
        return Flow(self.operations, [newest], outputs)

    def _unstreamed(self, operation: Operation) -> Operation:
        x, output, layer = operation.input, operation.output, operation.layer
        history = self.histories.get(x)
        if history and (span := slice_of(operation)):
            return View([self._fetch(x, span, layer)], output, layer=layer)
        if (
            history
            and history.ring
            and isinstance(operation, Reduce)
            and _takes_any_order(operation, history)
        ):
            if operation in history.sums:
                return FromSums([history.sums[operation]], output, operation, layer=layer)
            self.operations.append(View([history.ring], turned := x.like(x.shape), HEADER_BYTES, layer=layer))
            return replace(operation, inputs=[turned])
        return replace(operation, inputs=[self._whole(tensor, layer) for tensor in operation.inputs])

    def _compute(self, operation: Operation, silence: Values) -> None:
        rule, history = self.rules[operation], self.histories[operation.output]
        for columns, span in zip(history.columns, history.spans, strict=True):
            needs = zip(operation.activations, rule.needs(*columns), strict=True)
            parts = iter([self._fetch(tensor, needed, operation.layer) for tensor, needed in needs])
            inputs = [next(parts) if tensor.data is None else tensor for tensor in operation.inputs]
            history.fresh[span] = part_of(operation.output, span)
            self.operations.append(rule.restrict(inputs, history.fresh[span], *columns))
        self._remember(history, silence)

    def _remember(self, history: History, silence: Values) -> None:
        if (start := history.kept_from) is None:
            return
        timeline, size = history.timeline, history.tensor.dtype.itemsize
        start -= start % timeline.width
        start = min(start, history.spans[-1][0])
        # In silence all the columns that padding does not reach are alike.
        column = value_of(history.tensor, silence).reshape(timeline.columns, -1)[timeline.left]
        history.ring = new_ring(column, timeline.columns - start // timeline.width)
        history.sums = {each: _sums_over(each, column, timeline) for each in self._summing(history)}
        advance = timeline.hop * timeline.width * size
        for (first, last), part in history.fresh.items():
            if last > start:
                skipped = max(start - first, 0)
                write = RingWrite(
                    [part], history.ring, (first + skipped - start) * size, skipped * size, advance
                )
                for sums in history.sums.values():
                    self.operations.append(RingSum([history.ring, part], sums, write, layer=history.layer))
                self.operations.append(replace(write, layer=history.layer))
                advance = 0

    def _summing(self, history: History) -> list[Reduce]:
        """The readers that are quicker with a running sum."""
        if sum(last - first for first, last in history.columns) > MOST_FRESH * history.timeline.columns:
            return []
        names = (tensor for tensor, other in self.histories.items() if other is history)
        reductions = (
            each for tensor in names for each in self.flow.readers[tensor] if isinstance(each, Reduce)
        )
        return [each for each in reductions if each.kind <= Reduction.SUM and _takes_any_order(each, history)]

    def _fetch(self, tensor: Tensor, span: Span, layer: int) -> Tensor:
        history, size = self.histories[tensor], tensor.dtype.itemsize
        part = part_of(tensor, span)
        operation: Operation
        if around := history.fresh_around(span):
            operation = taking(history.fresh[around], span[0] - around[0], part)
        else:
            assert history.ring
            operation = RingRead([history.ring], part, (span[0] - tensor.size) * size)
        self.operations.append(replace(operation, layer=layer))
        return part

    def _whole(self, tensor: Tensor, layer: int) -> Tensor:
        return self._fetch(tensor, (0, tensor.size), layer) if tensor in self.histories else tensor


def _takes_any_order(reduce: Reduce, history: History) -> bool:
    """Whether the order of the columns cannot matter to it, as it does to the rounding of floats."""
    (call,), x = reduce.lower(), reduce.input
    by_channel = (
        call.params["first"] * call.params["middle"] == x.size and call.params["middle"] == reduce.output.size
    )
    suits = not x.is_float and reduce.kind <= Reduction.REDUCE_MIN
    return by_channel and suits and history.timeline.width % reduce.output.size == 0


def _sums_over(reduce: Reduce, column: Array, timeline: Timeline) -> Tensor:
    """As state, for a ring that starts with that column in every place."""
    steps = column.reshape(-1, reduce.output.size).astype(np.int32) - reduce.input.zero_point
    initial = timeline.columns * steps.sum(axis=0, dtype=np.int32)
    return Tensor("sums", initial.shape, initial.dtype, initial=initial)
