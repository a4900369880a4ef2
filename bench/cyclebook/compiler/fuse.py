"""The rewrites that depend on the board and the goal: they trade copies, cycles and memory."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, partial

from cyclebook.compiler.bands import Banded, in_bands
from cyclebook.compiler.gathering import FromRuns
from cyclebook.compiler.memory_plan import portable_needs
from cyclebook.compiler.passes import copies, crops, heads, lines, pools, tables
from cyclebook.compiler.passes.flow import Changes, Flow
from cyclebook.compiler.passes.homes import Freedom
from cyclebook.compiler.passes.housing import Housing, Shared
from cyclebook.compiler.passes.lanes import Join, join_directly
from cyclebook.compiler.passes.runs import gather_runs, taken_apart
from cyclebook.compiler.strides import always, strides_for_free
from cyclebook.compiler.tuning import Goal, Tuning
from cyclebook.model.graph import Operation
from cyclebook.model.operators.rearrange import Rearrange

ROUNDING = 0.02  # of the peak: smaller tensors lose more to alignment
MOST_ROUNDS = 5  # of taking freedom from joins

Ceiling = Callable[[Operation], float]  # the bytes that may be in use while it runs


class Way:
    def __init__(self, flow: Flow, goal: Goal) -> None:
        self.apart, self.flow = flow, in_bands(flow, goal)

    @cached_property
    def needs(self) -> dict[Operation, int]:
        return dict(zip(self.flow.operations, portable_needs(self.flow), strict=True))

    @cached_property
    def copying(self) -> int:
        """The instructions that it takes."""
        moves = (each for each in self.flow.operations if isinstance(each, Rearrange))
        return sum(call.instructions for each in moves for call in each.lower())


class Fusing:
    def __init__(self, flow: Flow, tuning: Tuning) -> None:
        flow = flow.rewritten(lines.fit_lines(flow, alone_too=True) if tuning.core == "m0plus" else {})
        flow = flow.rewritten(tables.tabulate_lines(flow, tuning))
        flow = copies.slice_before_splitting(flow.rewritten(crops.crop_unread(flow)))
        flow = flow.rewritten(heads.absorb_transposes(flow, tuning))
        self.flow, self.tuning = flow.rewritten(pools.absorb_max_pools(flow, tuning)), tuning
        self._joined = cache(partial(join_directly, self.flow))
        self._arranged = cache(partial(_arranged, tuning.goal))

    @cached_property
    def cautious(self) -> Way:
        """Only layers that mix channels, whose kernels it cannot change, work in place. The peak does not rise."""
        plain = Way(self.flow, self.tuning.goal)
        if self._joined(False) is self.flow:
            return plain
        peak = max(plain.needs.values()) * (1 + ROUNDING)
        housings = (Housing(self._joined(keep_splits), strides_for_free) for keep_splits in (False, True))
        return self._best(housings, Freedom.OWN_PARTS, lambda _: peak, plain)

    def with_fewer_copies(
        self, allowances: Callable[[], Mapping[int, int]], most_bytes: int
    ) -> Iterator[Way]:
        """First within `most_bytes`, and then what `allowances` gives each layer or the cautious way's peak."""
        if self._joined(False) is self.flow or not self.cautious.copying:
            return
        housing = cache(lambda keep_splits: Housing(self._joined(keep_splits), always))
        peak, allowed, tried = max(self.cautious.needs.values()), allowances(), {self.cautious.copying}
        for freedom, ceiling in (
            (Freedom.ANY, lambda _: most_bytes),
            (Freedom.ANY, lambda operation: max(peak, allowed[operation.layer])),
            (Freedom.ANY, lambda operation: allowed[operation.layer]),
            (Freedom.ANY, lambda _: peak),
            (Freedom.OWN_PARTS, lambda _: peak),
        ):
            way = self._best(map(housing, (False, True)), freedom, ceiling, self.cautious)
            if way.copying not in tried:
                tried.add(way.copying)
                yield way

    def with_runs_gathered(self, rival: Way, most_bytes: int) -> Iterator[Way]:
        """Some joins are never built, and all that they take from stays alive instead."""
        if not rival.copying or self.tuning.goal != "speed":
            return

        def ceiling(operation: Operation) -> int:
            more = operation.spared_bytes - operation.patch_bytes if isinstance(operation, FromRuns) else 0
            return most_bytes + more

        joined, tried = self._joined(False), {rival.copying}
        if not (changes := _with_room(joined, list(gather_runs(joined, self.tuning)), ceiling)):
            return
        flow = joined.rewritten(changes)
        for may_stride in (always, strides_for_free):
            way = self._best(iter([Housing(flow, may_stride)]), Freedom.ANY, ceiling, rival)
            if way.copying not in tried:
                tried.add(way.copying)
                yield way

    def _best(self, housings: Iterator[Housing], most: Freedom, ceiling: Ceiling, best: Way) -> Way:
        """Wherever a way needs too much, some joins lose freedom. The next housing is tried only then."""
        for housing in housings:
            freedoms = dict.fromkeys(housing.joins, most)
            for number in range(MOST_ROUNDS):
                way, homes = self._arranged(housing, tuple(freedoms.values()))
                if way.copying >= best.copying:
                    break
                over = [each for each, need in way.needs.items() if need > ceiling(each)]
                if not over and number == 0:
                    return way
                best = best if over else way
                if not (blamed := {join for each in over for join in _to_blame(each, homes, freedoms)}):
                    break
                freedoms |= {join: Freedom(freedoms[join] - 1) for join in blamed}
        return best


def _arranged(goal: Goal, housing: Housing, freedoms: tuple[Freedom, ...]) -> tuple[Way, list[Shared]]:
    flow, homes = housing.arranged(dict(zip(housing.joins, freedoms, strict=True)))
    return Way(taken_apart(flow), goal), homes


def _with_room(flow: Flow, choices: list[Changes], ceiling: Ceiling) -> Changes:
    """All those together whose own layers then keep under the ceiling."""
    if not choices:
        return {}
    way = Way(taken_apart(flow.rewritten(_together(choices))), "speed")
    over = {each.layer for each, need in way.needs.items() if need > ceiling(each)}
    return _together([changes for changes in choices if over.isdisjoint(old.layer for old in changes)])


def _together(choices: list[Changes]) -> Changes:
    return {old: new for changes in choices for old, new in changes.items()}


def _to_blame(operation: Operation, homes: list[Shared], freedoms: Mapping[Join, Freedom]) -> list[Join]:
    """The later half of the freest joins, in the largest home that is alive while it runs."""
    layers = operation.layers if isinstance(operation, Banded) else [operation.layer]
    alive = (home for home in homes if any(layer in home.layers for layer in layers))
    for home in sorted(alive, key=lambda home: -home.nbytes):
        if most := max((freedoms[join] for join in home.joins), default=Freedom.NONE):
            freest = [join for join in home.joins if freedoms[join] == most]
            return freest[len(freest) // 2 :]
    return []
