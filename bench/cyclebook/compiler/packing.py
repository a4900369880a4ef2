"""Packs buffers into the smallest arena that it can find."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cyclebook.cost.liveness import Lifetime

ALIGNMENT = 4
BACKTRACKS = 300
CLOSE_ENOUGH = 0.005


@dataclass(eq=False)
class Block:
    life: Lifetime
    # Blocks that die as this one is written, which it may overlap if it starts at least so many bytes lower.
    leads: dict["Block", int] = field(default_factory=dict)
    # Those alive at the same time, and apart from them those that it may overlap.
    neighbours: list["Block"] = field(default_factory=list)
    partners: list["Block"] = field(default_factory=list)

    @cached_property
    def nbytes(self) -> int:
        return aligned(self.life.nbytes)


Offsets = dict[Block, int]

# No one order always packs best, so each is tried.
ORDERS: tuple[Callable[[Block], tuple[int, int]], ...] = (
    lambda block: (-block.nbytes, block.life.first),
    lambda block: (-block.life.last, -block.nbytes),
    lambda block: (-block.nbytes * (block.life.last - block.life.first + 1), block.life.first),
)


def aligned(nbytes: int) -> int:
    return nbytes + -nbytes % ALIGNMENT


def top(offsets: Offsets) -> int:
    return max((offset + block.nbytes for block, offset in offsets.items()), default=0)


def pack(blocks: list[Block], bound: int, wanted: int | None = None) -> Offsets:
    """`bound` is the least that any packing could need. It tries harder to get down to `wanted`."""
    blocks = sorted(blocks, key=lambda block: (block.life.first, -block.nbytes))
    _find_neighbours(blocks)
    best = _lowest_first(sorted(blocks, key=ORDERS[0]))
    for order in ORDERS[1:]:
        if top(best) > bound:
            best = min(best, _lowest_first(sorted(blocks, key=order)), key=top)
    size = least = bound
    while top(best) > bound * (1 + CLOSE_ENOUGH) and size < top(best):
        if found := _within(blocks, size):
            best = found
        else:
            bound = size + ALIGNMENT
        size = (bound + top(best)) // 2 // ALIGNMENT * ALIGNMENT
    if wanted and least <= wanted < top(best):
        orders = (blocks, *(sorted(blocks, key=order) for order in ORDERS))
        return next(filter(None, (_within(order, wanted) for order in orders)), best)
    return best


def longest_gaps(offsets: Offsets, moments: int) -> list[range]:
    """For each moment, the longest stretch below the top that no living block takes."""
    size = top(offsets)
    free_from, starts, ends = np.zeros((3, moments), int)
    for block, offset in [
        *sorted(offsets.items(), key=lambda item: item[1]),
        (Block(Lifetime(0, 0, moments - 1)), size),
    ]:
        life = slice(block.life.first, block.life.last + 1)
        longer = offset - free_from[life] > ends[life] - starts[life]
        starts[life][longer], ends[life][longer] = free_from[life][longer], offset
        free_from[life] = np.maximum(free_from[life], offset + block.nbytes)
    return list(map(range, starts.tolist(), ends.tolist()))


def _find_neighbours(blocks: list[Block]) -> None:
    alive: list[Block] = []
    for block in blocks:
        alive = [other for other in alive if other.life.last >= block.life.first]
        for other in alive:
            overlaps = other in block.leads or block in other.leads
            (block.partners if overlaps else block.neighbours).append(other)
            (other.partners if overlaps else other.neighbours).append(block)
        alive.append(block)


def _gaps(block: Block, offsets: Offsets, size: int) -> Iterator[tuple[int, int]]:
    """The ranges of offsets at which a block clashes with none that is placed, lowest first."""
    nbytes = block.nbytes
    barred = [
        (offsets[each] - nbytes, offsets[each] + each.nbytes) for each in block.neighbours if each in offsets
    ]
    barred += [
        (
            offsets[other] - min(block.leads.get(other, nbytes), nbytes),
            offsets[other] + min(other.leads.get(block, other.nbytes), other.nbytes),
        )
        for other in block.partners
        if other in offsets
    ]
    low, highest = 0, size - nbytes
    for start, end in sorted(barred):
        if low <= start and low <= highest:
            yield low, min(start, highest)
        if end > low:
            low = end
    if low <= highest:
        yield low, highest


def _lowest_first(blocks: list[Block]) -> Offsets:
    offsets: Offsets = {}
    for block in blocks:
        offsets[block] = next(_gaps(block, offsets, 1 << 62))[0]
    return offsets


def _within(blocks: list[Block], size: int) -> Offsets | None:
    """Places the blocks in order, each at one end of a gap, and backtracks a little.

    High places come first, since an output that overwrites its input needs room below it.
    """
    offsets: Offsets = {}
    untried: list[list[int]] = []
    backtracks = 0
    while len(untried) < len(blocks):
        untried.append(sorted({end for gap in _gaps(blocks[len(untried)], offsets, size) for end in gap}))
        while untried and not untried[-1]:
            untried.pop()
            offsets.pop(blocks[len(untried)], None)
            backtracks += 1
        if not untried or backtracks > BACKTRACKS:
            return None
        offsets[blocks[len(untried) - 1]] = untried[-1].pop()
    return offsets
