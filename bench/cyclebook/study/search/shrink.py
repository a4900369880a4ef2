"""Narrows a space to the widths and resolutions whose members fit, as TinyNAS does (arXiv:2007.10319)."""

import itertools
import random
from statistics import fmean

from cyclebook.errors import BadInput
from cyclebook.results.base import Results
from cyclebook.results.budget import option
from cyclebook.results.searches import Scale
from cyclebook.study.search.costs import Costs
from cyclebook.study.search.space import SCALE, Member, Picks, Space

SAMPLED = 8  # members of each scale, its smallest among them
KEPT_FOR_CAPACITY = 4


def shrink(space: Space, costs: Costs, seed: int, by_capacity: bool) -> tuple[Results[Scale], list[Picks]]:
    """Every scale, the best first; and a fitting member of each that is kept.

    Data may favour a small network, so it keeps all that fit. Capacity keeps those with the most MACs.
    """
    names = [name for name in SCALE if name in space.choices]
    scales = [
        dict(zip(names, picks, strict=True))
        for picks in itertools.product(*(range(len(space.choices[name])) for name in names))
    ]
    smallest, draw = _smallest(space, costs), random.Random(seed)
    sample = [space.drawn(draw) for _ in range(SAMPLED - 1)]
    fitting = [
        (scale, fits and fits + _fitting(space, costs, [picks | scale for picks in sample]))
        for scale in scales
        for fits in [_fitting(space, costs, [smallest | scale])]
    ]
    # Where only the smallest member fits, there is little left to search.
    fitting.sort(key=lambda each: (len(each[1]) > 1, _mean_macs(each[1])), reverse=True)
    summaries, starts = Results[Scale](), list[Picks]()
    for scale, members in fitting:
        if kept := bool(members) and not (by_capacity and len(starts) == KEPT_FOR_CAPACITY):
            starts.append(smallest | scale)
        chosen = dict.fromkeys(SCALE) | space.chosen(scale)
        summaries.append(Scale(**chosen, fitting=len(members) / SAMPLED, macs=_mean_macs(members), kept=kept))
    return summaries, starts


def _fitting(space: Space, costs: Costs, picks: list[Picks]) -> list[Member]:
    members = [space.member(each) for each in picks]
    return [member for member, cost in zip(members, costs.of(members), strict=True) if not cost.excess]


def _mean_macs(members: list[Member]) -> int:
    return round(fmean(each.network.macs for each in members)) if members else 0


def _smallest(space: Space, costs: Costs) -> Picks:
    """The quickest member or, if that takes too much memory, the lightest."""
    quickest = space.least(costs.cycles)
    if _fitting(space, costs, [quickest]):
        return quickest
    lightest = space.least(lambda network: network.params + network.macs / 1000)
    if _fitting(space, costs, [lightest]):
        return lightest
    member = space.member(quickest)
    cycles, (sizes,) = costs.cycles(member.network), costs.compiled([member])
    needs = cycles, sizes.peak_sram_bytes, sizes.flash_bytes
    us, sram, flash, uj = costs.figures(*needs)
    takes = f"{us / 1000:,.3f} ms, {sram:,} B of SRAM, {flash:,} B of flash and {uj:,.1f} µJ"
    raised = " and ".join(map(option, costs.excess(*needs)))
    remedy = (
        f"Raise {raised}, or use a smaller space." if sizes.fits else "Use a smaller space or a larger board."
    )
    raise BadInput(
        f"Nothing in this space fits {costs.board.name}{' within the limits' * sizes.fits}. "
        f"Its smallest member takes {takes}. {remedy}"
    )
