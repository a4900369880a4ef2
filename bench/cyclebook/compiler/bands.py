"""Runs a convolution and what follows it a band of rows at a time, so that its result never exists whole.

Each operation of such a chain hands the next a few rows in a line buffer. Rows that the next band needs too are
moved to the buffer's start, so nothing is computed twice.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from cyclebook.compiler.memory_plan import portable_needs
from cyclebook.compiler.parts import part_of
from cyclebook.compiler.passes.flow import Flow, is_reshape
from cyclebook.compiler.stream_rules import Rule, Timeline, column_width, rule_for
from cyclebook.compiler.tuning import Goal
from cyclebook.model.call import Call, Part, Scratch
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.rearrange import Region, copy_of
from cyclebook.model.operators.strided import Strided
from cyclebook.model.operators.unary import Function, Table
from cyclebook.model.tensor import Tensor

LONGEST_CHAIN = 4
FEWEST_BANDS, MOST_BANDS = 3, 16
FEWEST_PIXELS, FEWEST_SUMS = (
    40,
    512,
)  # in a band of the first layer, over which to spread the cost of starting
LEAST_SAVING = 0.1  # of the peak
SPARE = 0.1  # of the lowest peak, which goes to taller bands, since those are quicker
LEAST_BYTES = {"speed": 2048, "memory": 256}  # saved, to be worth the code for the first and the last band
SLACKS = 0.7, 0.35, 0

Rows = tuple[int, int]
Follows = Callable[[Convolution], bool]  # whether it may come later in a chain
Choice = Callable[[Operation, list[Call] | None], list[Call]]


@dataclass(frozen=True, eq=False)
class _Link:
    operation: Operation
    rule: Rule
    passed: Tensor | None  # the input by which it reads the link before

    @property
    def row_bytes(self) -> int:
        return self.rule.timeline.width * self.operation.output.dtype.itemsize

    def needs(self, rows: Rows) -> list[tuple[Tensor, tuple[int, int]]]:
        return list(zip(self.operation.activations, self.rule.needs(*rows), strict=True))


@dataclass(frozen=True)
class _Turn:
    """What a link does in one band: it computes the rows from `new` on, and holds those from `first` on."""

    link: _Link
    first: int
    new: int
    end: int


@dataclass(eq=False)
class Banded(Operation):
    links: list[_Link]
    height: int  # rows of the output in a band

    @cached_property
    def bands(self) -> list[list[_Turn]]:
        bands, done = [], dict.fromkeys(self.links, 0)
        count = self.links[-1].rule.timeline.columns
        for top in range(0, count, self.height):
            turns: list[_Turn] = []
            first, end = top, min(top + self.height, count)
            for link, before in zip(self.links[::-1], [*self.links[-2::-1], None], strict=True):
                turns.insert(0, _Turn(link, first, max(first, done[link]), max(end, done[link])))
                done[link] = turns[0].end
                if not before or not link.passed or turns[0].new == turns[0].end:
                    break
                low, high = dict(link.needs((turns[0].new, end)))[link.passed]
                first, end = low // before.rule.timeline.width, -(-high // before.rule.timeline.width)
            bands.append(turns)
        return bands

    @property
    def layers(self) -> list[int]:
        return [link.operation.layer for link in self.links]

    @cached_property
    def line_bytes(self) -> dict[_Link, int]:
        turns = [turn for band in self.bands for turn in band]
        return {
            link: link.row_bytes * max(turn.end - turn.first for turn in turns if turn.link is link)
            for link in self.links[:-1]
        }

    def grown(self, spare_bytes: float) -> Self:
        """With as few bands as that much more memory allows."""
        tallest = self.height * (1 + spare_bytes / sum(self.line_bytes.values()))
        most = max(min(int(tallest), self.links[-1].rule.timeline.columns // 2), self.height)
        return replace(self, height=_neatest(self.links, range(most, self.height - 1, -1), most))

    def lower(self) -> list[Call]:
        return self.calls(lambda operation, _: operation.lower())

    def calls(self, choose: Choice) -> list[Call]:
        """`choose` gives the calls for a band of an operation, and is told those for an earlier band."""
        turns = [turn for band in self.bands for turn in band]
        chosen = _choose_for_each_shape([turn for turn in turns if turn.new < turn.end], choose)
        scratch = {each for _, calls in chosen.values() for call in calls for each in call.scratch}
        work = Scratch(max((each.nbytes for each in scratch), default=0))
        lines = {link: Scratch(nbytes) for link, nbytes in self.line_bytes.items()}
        before = dict(zip(self.links[1:], self.links, strict=False))
        held, calls = dict.fromkeys(self.links, 0), []  # the first row in each buffer
        for turn in turns:
            link = turn.link
            if link in lines:
                calls += _keeping(turn, held[link], lines[link])
                held[link] = turn.first
            if turn not in chosen:
                continue
            part, own = chosen[turn]
            places: dict[Tensor | Scratch, Part] = dict.fromkeys(scratch, Part(work, 0))
            places[part.output] = Part(lines.get(link, self.output), (turn.new - held[link]) * link.row_bytes)
            for given, (tensor, span) in zip(part.activations, link.needs((turn.new, turn.end)), strict=True):
                places[given] = Part(tensor, offset := span[0] * tensor.dtype.itemsize)
                if tensor is link.passed:
                    maker = before[link]
                    places[given] = Part(lines[maker], offset - held[maker] * maker.row_bytes)
            calls += [call.redirected(places) for call in own]
        leads = self._leads()
        return [replace(call, leads=leads) for call in calls]

    def _leads(self) -> dict[Tensor, int]:
        """A band is written when all of it has been read, so it must only stay clear of the bands after it."""
        leads, last = dict.fromkeys(self.inputs, 0), self.links[-1]
        for band in self.bands:
            written = band[-1].new * last.row_bytes
            for turn in (each for each in band if each.new < each.end):
                for tensor, span in turn.link.needs((turn.new, turn.end)):
                    if tensor is not turn.link.passed:
                        leads[tensor] = max(leads[tensor], written - span[0] * tensor.dtype.itemsize)
        if isinstance(last.operation, Binary):  # which reads as it writes
            leads = {each: max(lead, last.operation.leads.get(each, 0)) for each, lead in leads.items()}
        return leads


def _choose_for_each_shape(turns: list[_Turn], choose: Choice) -> dict[_Turn, tuple[Operation, list[Call]]]:
    """Most bands are alike. The tallest come first, and the others follow their choice of kernel."""
    chosen: dict[_Turn, tuple[Operation, list[Call]]] = {}
    by_shape: dict[object, tuple[Operation, list[Call]]] = {}
    earlier: dict[_Link, list[Call]] = {}
    for turn in sorted(turns, key=lambda turn: turn.new - turn.end):
        part = _part(turn)
        shape = turn.link, part.output.size, getattr(part, "window", None)
        if shape not in by_shape:
            by_shape[shape] = part, choose(part, earlier.get(turn.link))
            earlier.setdefault(turn.link, by_shape[shape][1])
        chosen[turn] = by_shape[shape]
    return chosen


def _part(turn: _Turn) -> Operation:
    operation, rule = turn.link.operation, turn.link.rule
    parts = (part_of(*need) for need in turn.link.needs((turn.new, turn.end)))
    inputs = [next(parts) if tensor.data is None else tensor for tensor in operation.inputs]
    output = part_of(operation.output, (turn.new * rule.timeline.width, turn.end * rule.timeline.width))
    part = rule.restrict(inputs, output, turn.new, turn.end)
    if isinstance(part, Convolution) and isinstance(operation, Convolution):
        part.layer_pixels = operation.window.out_pixels
    return part


def _keeping(turn: _Turn, held: int, line: Scratch) -> list[Call]:
    """Moves the rows that are still wanted to the start of their buffer, where row `held` is."""
    rows, width = turn.link.operation.output, turn.link.rule.timeline.width
    if turn.first in (turn.new, held):
        return []
    kept = Region.of(((turn.new - turn.first) * width,), (turn.first - held) * width)
    return [call.redirected({rows: Part(line, 0)}) for call in copy_of(rows, rows, kept).lower()]


def in_bands(flow: Flow, goal: Goal) -> Flow:
    """Fuses the chains that set the peak, if that lowers it enough. For speed, each has just one convolution."""
    if goal not in LEAST_BYTES:
        return flow
    return next(_lowering(flow, goal, lambda _: goal == "memory", [0]), flow)


def separable_bands(flow: Flow) -> Iterator[Flow]:
    """Depthwise and pointwise layers join the chains too, in ever shorter bands."""

    def may_follow(conv: Convolution) -> bool:
        return conv.window.taps == 1 or conv.groups == conv.in_channels

    return _lowering(flow, "speed", may_follow, SLACKS)


def _lowering(flow: Flow, goal: Goal, may_follow: Follows, slacks: Sequence[float]) -> Iterator[Flow]:
    """A flow for each slack: 0 gives about the lowest peak, and 1 saves only just enough."""
    if not (chains := dict(_chains(flow, may_follow))):
        return
    apart = _needs(flow)
    peak = max(apart.values())
    wanted = peak - max(LEAST_SAVING * peak, LEAST_BYTES[goal])
    # The peak can fall no lower than what the other operations need, and then than what the fused chains do.
    within = {each for members in chains.values() for each in members}
    floor = max((need for each, need in apart.items() if each not in within), default=0)
    before = {banded: max(apart[each] for each in members) for banded, members in chains.items()}
    chains = {banded: members for banded, members in chains.items() if before[banded] > floor}
    if floor > wanted:
        return
    after = _needs(_fusing(flow, chains))
    floor = max(floor, *(min(before[banded], after[banded]) for banded in chains))
    if floor > wanted:
        return
    lowest = min(floor * (1 + SPARE * (goal == "speed")), wanted)
    for ceiling in dict.fromkeys(lowest + slack * (wanted - lowest) for slack in slacks):
        chosen = (banded for banded in chains if before[banded] > ceiling)
        yield _fusing(flow, {banded.grown(ceiling - after[banded]): chains[banded] for banded in chosen})


def _needs(flow: Flow) -> dict[Operation, int]:
    return dict(zip(flow.operations, portable_needs(flow), strict=True))


def _fusing(flow: Flow, chains: dict[Banded, list[Operation]]) -> Flow:
    changes: dict[Operation, Operation | None] = {}
    for banded, (first, *rest) in chains.items():
        changes |= {first: banded, **dict.fromkeys(rest)}
    return flow.rewritten(changes)


def _chains(flow: Flow, may_follow: Follows) -> Iterator[tuple[Banded, list[Operation]]]:
    """Each with the operations that it replaces, which follow one another."""
    operations, start = flow.operations, 0
    while start < len(operations):
        links = _links(flow, start, may_follow)
        if len(links) < 2 or not (height := _height(links)):
            start += 1
            continue
        first, last = links[0].operation, links[-1].operation
        inputs = {t: None for link in links for t in link.operation.activations if t is not link.passed}
        end = operations.index(last, start) + 1
        yield Banded(list(inputs), last.output, links, height, layer=first.layer), operations[start:end]
        start = end


def _links(flow: Flow, start: int, may_follow: Follows) -> list[_Link]:
    """From a convolution on, for as long as the tensors do not grow."""
    links: list[_Link] = []
    passed: Tensor | None = None
    for operation in itertools.islice(flow.operations, start, None):
        if passed and (flow.readers[passed] != [operation] or passed in flow.outputs):
            break
        if not (passed and is_reshape(operation)):
            is_barred = passed and isinstance(operation, Convolution) and not may_follow(operation)
            grows = passed and _written_bytes(operation) > passed.nbytes
            readers = [
                *(link.operation for link in links),
                *[operation] * (not isinstance(operation, Binary)),
            ]
            read = (tensor for each in readers for tensor in each.activations)
            if operation.output in map(flow.owner, read):
                break  # it would overwrite rows that a later band needs
            if grows or is_barred or len(links) == LONGEST_CHAIN or not _suits(operation, passed):
                break
            timelines = [
                Timeline(t.size // column_width(t), column_width(t), 0) for t in operation.activations
            ]
            if not (rule := rule_for(operation, timelines)):
                break
            links.append(_Link(operation, rule, passed))
            if isinstance(operation, Strided) and operation.writes:
                break  # others write the rest
        passed = operation.output
    return links


def _written_bytes(operation: Operation) -> int:
    share = operation.writes if isinstance(operation, Strided) else None
    return operation.output.nbytes * share.count // share.pitch if share else operation.output.nbytes


def _suits(operation: Operation, passed: Tensor | None) -> bool:
    if any(tensor.is_state for tensor in (*operation.inputs, operation.output)):
        return False
    if isinstance(operation, Convolution):
        suits = operation.is_plain or (operation.pool_taps == 1 and operation.mixes_channels)
        return suits and bool(operation.activations)
    if isinstance(operation, Table | Function) and operation.has_shares:
        return False
    return passed is not None and isinstance(operation, Pool | Binary | Table | Function)


def _height(links: list[_Link]) -> int | None:
    """The fewest rows that are quick."""
    conv, rows = links[0].operation, links[-1].rule.timeline.columns
    assert isinstance(conv, Convolution)
    bands = min(MOST_BANDS, conv.window.out_pixels // FEWEST_PIXELS, conv.sums // FEWEST_SUMS)
    if bands < FEWEST_BANDS:
        return None
    least = -(-rows // bands)
    return _neatest(links, range(least, least + least // 2 + 2), least * 3 // 2)


def _neatest(links: list[_Link], heights: range, most: int) -> int:
    """The first that suits Winograd's tiles of two rows, and if one up to `most` does, leaves no short band."""
    rows = links[-1].rule.timeline.columns
    step = links[0].rule.timeline.columns // rows
    return min(heights, key=lambda height: (height * step % 2, rows % height > 0 or height > most))
