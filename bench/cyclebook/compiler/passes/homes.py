"""Finds joined tensors places among the channels of wider ones, their homes, so that few channels must be copied.

A join is a window of neighbouring places in a home. Each of its channels already lies there, or is made there
in the first place, or is copied there. A place serves another channel once the last has been read.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from cyclebook.model.tensor import Tensor


class Freedom(IntEnum):
    """How far a join may go to avoid a copy. With more, its home may be wider and live longer."""

    NONE = 0
    OWN_PARTS = 1  # it may take in what nothing else reads, or stay where it already lies
    ANY = 2


@dataclass(eq=False)
class Resident:
    """A join, or a tensor from which a join takes channels. Times count operations."""

    tensor: Tensor
    born: int
    last_reads: list[int]  # by channel
    joins: int  # that take from it
    has_other_readers: bool
    is_narrow: bool  # whether its readers can do with a part of a home
    is_movable: bool  # whether it can be written anywhere
    any_order: bool  # whether its channels can change places
    home: "Home" = field(init=False)
    made_from: "Resident | None" = None  # whose places it may be able to take over
    operands: list["Resident"] = field(default_factory=list)  # if it is made value by value
    first: int = 0
    is_copied: bool = False  # from where it lies now, so that it must stay there
    order: list[int] = field(init=False)  # its channels as they lie
    spots: list["Spot"] = field(init=False)  # where each channel is to be had from now on
    copies: list[tuple["Spot", int]] = field(default_factory=list)  # each with where in the join it goes

    @property
    def channels(self) -> int:
        return len(self.last_reads)

    @property
    def pixels(self) -> int:
        return self.tensor.size // self.channels

    def settle(self, home: "Home", first: int, order: list[int]) -> None:
        self.home, self.first, self.order = home, first, order
        places = dict(zip(order, itertools.count(first)))
        self.spots = [(home, places[channel]) for channel in range(self.channels)]
        home.residents.append(self)
        for channel, place in places.items():
            home.keep(place, self.last_reads[channel])
            home.last[place] = self, channel

    def live_alone(self) -> None:
        self.settle(Home(), 0, list(range(self.channels)))


Lane = tuple[Resident, int]
Move = tuple[int, list[int]]  # a resident's first place, and its order


@dataclass(eq=False)
class Home:
    residents: list[Resident] = field(default_factory=list)
    busy: dict[int, int] = field(default_factory=dict)  # until when each place is
    last: dict[int, Lane] = field(default_factory=dict)  # what each holds in the end

    @property
    def places(self) -> range:
        return range(min(self.busy, default=0), max(self.busy, default=-1) + 1)

    def keep(self, place: int, until: int) -> None:
        self.busy[place] = max(self.busy.get(place, until), until)

    def is_free(self, places: range, since: int) -> bool:
        return all(self.busy.get(place, -1) < since for place in places)


Spot = tuple[Home, int]


@dataclass(frozen=True)
class _Layout:
    home: Home
    first: int
    order: list[int]
    moves: dict[Resident, Move]
    copied: int
    growth: int  # of the home


def settle_join(join: Resident, lanes: list[Lane], freedom: Freedom) -> None:
    """Joins must come in the order of time."""
    layouts = (_layout(join, lanes, freedom, *window) for window in _windows(join, lanes, freedom))
    best = min(filter(None, layouts), key=lambda layout: (layout.copied, layout.growth))
    for source, move in best.moves.items():
        source.settle(best.home, *move)
    join.settle(best.home, best.first, best.order)
    for place, (source, channel) in enumerate((lanes[n] for n in best.order), best.first):
        if source.spots[channel] != (best.home, place):
            join.copies.append((source.spots[channel], place - best.first))
            source.is_copied = True
    taken = Counter(source for source, _ in set(lanes))
    # Later joins take from the copy of a whole tensor, so that the original can go.
    for (source, channel), spot in zip(lanes, join.spots, strict=True):
        if taken[source] == source.channels and freedom == Freedom.ANY:
            source.spots[channel], join.is_copied = spot, True
            best.home.keep(spot[1], source.last_reads[channel])


def _windows(join: Resident, lanes: list[Lane], freedom: Freedom) -> Iterator[tuple[Home, int, list[int]]]:
    """The places that are worth trying: a home, the first of them, and the order of the lanes from there on."""
    yield Home(), 0, list(range(len(lanes)))
    spots = [source.spots[channel] for source, channel in lanes]
    # One that waits for a later join would keep all of its home alive until then.
    may_stay = freedom == Freedom.ANY or (freedom == Freedom.OWN_PARTS and not join.joins)
    source = lanes[0][0]
    if (earlier := source.made_from) and earlier.pixels == join.pixels and freedom == Freedom.ANY:
        below = earlier.first - source.channels
        # A home that ends here need not grow, since a new one can overlap it.
        if below >= earlier.home.places.start or max(earlier.home.busy.values(), default=0) > source.born:
            yield earlier.home, below, list(range(len(lanes)))
    for home in dict.fromkeys(home for home, _ in spots) if may_stay else ():
        held = {place: n for n, (other, place) in enumerate(spots) if other is home}
        for first in dict.fromkeys(place - n for place, n in held.items()):
            yield home, first, list(range(len(lanes)))
        if join.any_order and freedom == Freedom.ANY:
            starts = [place for place in held if place - 1 not in held]
            starts += [place + 1 - len(lanes) for place in held if place + 1 not in held]
            for first in dict.fromkeys(starts):
                yield from ((home, first, order) for order in _orders(lanes, held, first))


def _orders(lanes: list[Lane], held: dict[int, int], first: int) -> Iterator[list[int]]:
    """Those that lie in the window stay. The newest of the others go to one end, past which their tensor may reach."""
    staying = [held.get(place) for place in range(first, first + len(lanes))]
    others = sorted(set(range(len(lanes))) - set(staying))
    for sign in (1, -1):
        coming = iter(sorted(others, key=lambda n: sign * lanes[n][0].born))
        yield [next(coming) if n is None else n for n in staying]


def _layout(
    join: Resident, lanes: list[Lane], freedom: Freedom, home: Home, first: int, order: list[int]
) -> _Layout | None:
    window, moves, copied = range(first, first + len(lanes)), dict[Resident, Move](), 0
    host = home.residents[0] if home.residents else join
    placed = zip(window, (lanes[n] for n in order), strict=True)
    for (source, is_there), group in itertools.groupby(placed, lambda each: _is_at(home, *each)):
        if is_there:
            continue
        places, channels = zip(*((place, channel) for place, (_, channel) in group), strict=True)
        run = range(places[0], places[-1] + 1)
        can_move = source not in moves and source.home is not home and _may_move(source, host, freedom)
        options = _moves(source, run, list(channels), window, join.is_narrow) if can_move else ()
        if move := next((m for m in options if _has_room(home, source, m)), None):
            moves[source] = move
        elif home.is_free(run, join.born):
            copied += len(run)
        else:
            return None
    spans = [window, *map(_span, moves.values()), *[home.places] * bool(home.residents)]
    width = max(span.stop for span in spans) - min(span.start for span in spans)
    if any(not each.is_narrow and each.channels < width for each in (join, *home.residents, *moves)):
        return None
    may_write = host is join or (host.is_movable and freedom == Freedom.ANY)
    if not are_alike(host.tensor, join.tensor) or ((moves or copied) and not may_write):
        return None
    return _Layout(home, first, order, moves, copied, width - len(home.places))


def are_alike(first: Tensor, second: Tensor) -> bool:
    """Kernels that stride take no more than this from their tensors."""
    return (first.dtype, first.zero_point) == (second.dtype, second.zero_point)


def _is_at(home: Home, place: int, lane: Lane) -> tuple[Resident, bool]:
    return lane[0], lane[0].spots[lane[1]] == (home, place)


def _span(move: Move) -> range:
    return range(move[0], move[0] + len(move[1]))


def _has_room(home: Home, source: Resident, move: Move) -> bool:
    """What is made value by value may lie just where an operand does that it is the last to read."""
    span = _span(move)
    below = [
        each
        for each in source.operands
        if each.home is home and each.first < span.stop and span.start < each.first + each.channels
    ]
    in_place = all((each.first, each.order, each.pixels) == (*move, source.pixels) for each in below)
    return home.is_free(span, source.born + (bool(below) and in_place))


def _may_move(source: Resident, host: Resident, freedom: Freedom) -> bool:
    is_allowed = freedom == Freedom.ANY or (
        freedom == Freedom.OWN_PARTS and source.joins == 1 and not (source.has_other_readers or source.copies)
    )
    is_alone = source.home.residents == [source] and not source.is_copied
    return (
        is_allowed
        and is_alone
        and source.is_movable
        and source.is_narrow
        and are_alike(source.tensor, host.tensor)
    )


def _moves(
    source: Resident, run: range, channels: list[int], window: range, may_reach: bool
) -> Iterator[Move]:
    """The ways to put those channels in that run. The others can lie only outside the window."""
    rest = sorted(set(range(source.channels)) - set(channels))
    if len(rest) + len(channels) > source.channels or (rest and not may_reach):
        return
    for first, order, fits in (
        (run.start - len(rest), rest + channels, run.start == window.start),
        (run.start, channels + rest, run.stop == window.stop),
    ):
        if (fits or not rest) and (source.any_order or order == source.order):
            yield first, order
