"""Works out which columns of each tensor a hop must compute, and which must be kept from earlier hops."""

import math
from dataclasses import dataclass, field, replace

from cyclebook.compiler.parts import Span
from cyclebook.compiler.passes.flow import Flow, is_reshape
from cyclebook.compiler.stream_rules import Rule, Timeline, rule_for
from cyclebook.model.graph import Operation, View
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.rearrange import Rearrange
from cyclebook.model.operators.reduce import Reduce
from cyclebook.model.tensor import Tensor


@dataclass(eq=False)
class History:
    """A streamed tensor: the parts computed in this hop, and how far back its readers reach."""

    tensor: Tensor
    timeline: Timeline
    layer: int
    fresh: dict[Span, Tensor] = field(default_factory=dict)
    wanted: list[Span] = field(default_factory=list)
    ring: Tensor | None = None
    sums: dict[Reduce, Tensor] = field(default_factory=dict)  # over the ring, for those readers

    def __post_init__(self) -> None:
        self.columns = self.timeline.fresh  # to compute after a hop

    @property
    def spans(self) -> list[Span]:
        return [(first * self.timeline.width, last * self.timeline.width) for first, last in self.columns]

    def leave_out_unwanted(self) -> None:
        """A ring needs all of the newest columns, which later hops will want."""
        width, newest = self.timeline.width, [] if self.kept_from is None else self.columns[-1:]
        wanted = [(low // width, -(-high // width)) for low, high in self.wanted]
        needed = []
        for first, last in self.columns[: len(self.columns) - len(newest)]:
            if within := [(low, high) for low, high in wanted if low < last and high > first]:
                lows, highs = zip(*within, strict=True)
                needed.append((first, last) if newest else (min(lows), max(highs)))
        self.columns = needed + newest

    def fresh_around(self, span: Span) -> Span | None:
        return next((each for each in self.spans if each[0] <= span[0] and span[1] <= each[1]), None)

    @property
    def kept_from(self) -> int | None:
        return min((span[0] for span in self.wanted if not self.fresh_around(span)), default=None)


class StreamPlan:
    def __init__(self, flow: Flow, timeline: Timeline) -> None:
        self.flow = flow
        self.histories = {flow.inputs[0]: History(flow.inputs[0], timeline, 0)}
        self.rules: dict[Operation, Rule] = {}
        self.timelines = {flow.inputs[0]: timeline}
        for operation in flow.operations:
            self._plan(operation)
        for tensor in flow.outputs:
            self._want(tensor, (0, tensor.size))
        for operation in reversed(flow.operations):
            self._demand(operation)

    def stopped_at(self) -> int | None:
        return blocked.layer if (blocked := self._blocked()) else None

    def hop_to_go_on(self) -> int | None:
        """Where the input is flat, a stride of one is a whole row of it."""
        blocked, start = self._blocked(), self.timelines[self.flow.inputs[0]]
        if not isinstance(blocked, Convolution | Pool) or not (before := self.timelines.get(blocked.input)):
            return None
        side = int(blocked.window.size[0] == 1)
        stride = blocked.input.size // blocked.window.size[side] * blocked.window.stride[side]
        enough = start.hop * stride // math.gcd(stride, before.hop * before.width)
        hops = (hop for hop in range(1, min(enough + 1, start.columns)) if enough % hop == 0)
        return next((n for n in hops if blocked in StreamPlan(self.flow, replace(start, hop=n)).rules), None)

    def _blocked(self) -> Operation | None:
        return next((op for op in self.flow.operations if op not in self.rules and not op.is_view), None)

    def _plan(self, operation: Operation) -> None:
        timelines = [self.timelines.get(tensor) for tensor in operation.activations]
        known = [timeline for timeline in timelines if timeline]
        rule = rule_for(operation, known) if known and len(known) == len(timelines) else None
        if rule is None:
            return
        self.rules[operation], self.timelines[operation.output] = rule, rule.timeline
        if is_reshape(operation):  # the same bytes, so the same history
            self.histories[operation.output] = self.histories[operation.input]
            return
        self.histories[operation.output] = History(operation.output, rule.timeline, operation.layer)

    def _demand(self, operation: Operation) -> None:
        """All that read its output have said what they want."""
        if operation not in self.rules:
            for tensor in operation.activations:
                self._want(tensor, slice_of(operation) or (0, tensor.size))
        elif not is_reshape(operation):
            (history := self.histories[operation.output]).leave_out_unwanted()
            for columns in history.columns:
                for tensor, span in zip(
                    operation.activations, self.rules[operation].needs(*columns), strict=True
                ):
                    self._want(tensor, span)

    def _want(self, tensor: Tensor, span: Span) -> None:
        if tensor in self.histories:
            self.histories[tensor].wanted.append(span)


def slice_of(operation: Operation) -> Span | None:
    """The one run of its input that it gives, if that is all it does."""
    size = operation.output.size
    if isinstance(operation, View):
        first = operation.offset // operation.output.dtype.itemsize
        return first, first + size
    if type(operation) is Rearrange and len(operation.inputs) == len(operation.pieces) == 1:
        taken, placed = operation.pieces[0].taken, operation.pieces[0].placed
        if taken.is_packed and placed.is_packed and taken.size == size:
            return taken.offset, taken.offset + size
    return None
