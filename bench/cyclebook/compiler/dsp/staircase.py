"""Finds cheaper constants that scale a layer's sums to the very same outputs.

A channel's scaling is a staircase with at most 255 steps. Any multiplier and offset that put every step at the
same sum give the same outputs, so a multiplier may lose low bits as long as some offset still does that.
"""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from cyclebook.compiler.ranges import Sums
from cyclebook.model.tensor import Array

GAIN = 256
SLOPES = (0, 1, -1, 2, -2, 3, -3)  # tried in turn, around the nearest multiplier
OTHER_GAINS = np.arange(GAIN + 2, GAIN // 2, -1).reshape(-1, 10)  # ten are tried at a time
FAR = 1 << 62


@dataclass(frozen=True, eq=False)
class _Stairs:
    """For each channel and output level: a sum that must reach it, and one that must not."""

    levels: Array
    above: Array
    below: Array
    reached: Array  # whether any input gives the first
    missed: Array

    @classmethod
    def of(cls, sums: Sums) -> Self:
        low, high = (int(bound) for bound in sums.clamp)
        levels = np.arange(low + 1, high + 1)
        # The least sum that gives each level: y must reach (level - zero - 1/2) 2^s, or below zero pass it,
        # and y = (x m + 2^30) >> 31.
        least_y = ((2 * (levels - sums.zero) - 1) << (-sums.shifts - 1)[:, None]) + (levels <= sums.zero)
        steps = -((-(least_y.astype(np.int64) << 31) + (1 << 30)) // sums.multipliers[:, None])
        least, most = sums.least[:, None], sums.most[:, None]
        return cls(
            levels, np.maximum(steps, least), np.minimum(steps - 1, most), steps <= most, steps > least
        )

    def bounds(self, rows: Array, slopes: Array, shift: int, sign: int = 0) -> tuple[Array, Array]:
        """What may be added to `slopes` times a sum, in units of 2^-32: from the first, and below the second.

        With a `sign`, only the sums on that side of zero count.
        """
        above, below, targets = self.above[rows], self.below[rows], self.levels << shift + 32
        reached = self.reached[rows] & ((above < 0) == (sign < 0) if sign else True)
        missed = self.missed[rows] & ((below < 0) == (sign < 0) if sign else True)
        floor = np.where(reached, targets - above * slopes[..., None], -FAR).max(axis=-1, initial=-FAR)
        return floor, np.where(missed, targets - below * slopes[..., None], FAR).min(axis=-1, initial=FAR)


def _offsets(floor: Array, ceiling: Array, given: Array) -> tuple[Array, Array]:
    """The whole offsets that bring what is `given` within bounds, and whether they do."""
    offsets = np.where(floor > -FAR, -((given - floor) >> 32), (ceiling - 1 - given) >> 32)
    return offsets, (given + (offsets << 32) < ceiling) & (abs(offsets) < 1 << 30)


def common_shift(sums: Sums) -> tuple[int, Array] | None:
    """One shift for all channels, so that SSAT can do it and an instruction is saved; or None.

    With it, for each channel: a nudge to its 256-fold sum, its multiplier, its offset, and what a negative sum loses.
    """
    stairs, shift = _Stairs.of(sums), int(7 - sums.shifts.max())
    nearest = np.round(sums.multipliers / 2.0 ** (7 - sums.shifts - shift)).astype(np.int64)
    found, left, nudges = np.zeros((len(nearest), 4), np.int64), np.arange(len(nearest)), np.arange(GAIN)
    two_sided = sums.clamp[0] < sums.zero
    for change in SLOPES:
        slopes = (nearest[left] + change).clip(1, (1 << 31) - 1)[:, None]
        floor, ceiling = (
            each[:, None] for each in stairs.bounds(left, GAIN * slopes[:, 0], shift, two_sided)
        )
        lowest = np.zeros_like(floor) - FAR
        if two_sided:
            lowest, highest = (each[:, None] for each in stairs.bounds(left, GAIN * slopes[:, 0], shift, -1))
            # A channel that is never positive is bound by its other side alone.
            floor = np.maximum(floor, lowest)
            ceiling = np.where(ceiling == FAR, np.where(floor == lowest, highest, FAR), ceiling)
        offsets, fits = _offsets(floor, ceiling, nudges * slopes)
        lower = np.minimum(nudges, (highest - 1 - (offsets << 32)) // slopes) if two_sided else nudges
        fits &= (lower * slopes + (offsets << 32) >= lowest) & (
            nudges - lower < GAIN * (sums.least[left, None] + (1 << 23))
        )
        solved, chosen = fits.any(axis=1), (np.arange(len(left)), fits.argmax(axis=1))
        columns = np.broadcast_arrays(nudges, slopes, offsets, nudges - lower)
        found[left[solved]] = np.column_stack([each[chosen] for each in columns])[solved]
        if not len(left := left[~solved]):
            return shift, found
    return None


def without_bias(sums: Sums, bias: Array) -> tuple[int, Array] | None:
    """For a layer that ends in a ReLU, and whose weights can have any gain: sums that start from their multiplier.

    Gives one shift, and for each channel its gain, multiplier and offset; or None. The offset then makes up for the
    `bias`. It is too coarse for that by itself, but each multiplier adds a different fraction, and some will do.
    """
    stairs, shift = _Stairs.of(sums), int(6 - sums.shifts.max())
    exact = GAIN * sums.multipliers / 2.0 ** (7 - sums.shifts - shift)
    found, left = np.zeros((len(exact), 3), np.int64), np.arange(len(exact))
    reach = np.maximum(sums.most - bias, bias - sums.least)
    for change, gains in itertools.product(SLOPES, OTHER_GAINS[:, :, None]):
        multipliers = np.round(exact[left] / gains).astype(np.int64) + change
        whole, fraction = np.divmod(multipliers**2, 1 << 32)
        floor, ceiling = stairs.bounds(left, gains * multipliers, shift)
        offsets, fits = _offsets(floor, ceiling, fraction - bias[left] * gains * multipliers)
        fits &= (multipliers > 0) & (multipliers + gains * reach[left] < 1 << 31)
        solved, chosen = fits.any(axis=0), (fits.argmax(axis=0), np.arange(len(left)))
        columns = np.broadcast_arrays(gains, multipliers, offsets - whole)
        found[left[solved]] = np.column_stack([each[chosen] for each in columns])[solved]
        if not len(left := left[~solved]):
            return shift, found
    return None
