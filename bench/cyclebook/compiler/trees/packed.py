"""Packs trees into the stream of bits that trees_packed.h describes."""

from typing import NamedTuple

import numpy as np

from cyclebook.compiler.trees.checks import callback, with_checks
from cyclebook.model.call import Argument
from cyclebook.model.classical.forest import Walk
from cyclebook.model.classical.stages import PricedCall, Work, priced
from cyclebook.model.tensor import Array

SPLIT_INSTRUCTIONS, TREE_INSTRUCTIONS = 70, 80
Widths = tuple[int, int]  # of a number that is short, and of one that is long
MOST_READ_THROUGH = 15  # nodes of a left child that go without a length
LOW_BITS = (0, *range(16, 32))  # of a float threshold, that a split may hold itself


class _Subtree(NamedTuple):
    bits: int
    nodes: int
    most_read: int


class _Thresholds(NamedTuple):
    low_bits: int
    widths: Widths
    tops: Array  # the commonest first
    places: Array  # of each split's top

    @property
    def bits(self) -> int:
        widths = np.where(self.places >> self.widths[0], self.widths[1], self.widths[0])
        return int((widths + self.low_bits).sum()) + 32 * len(self.tops)


def packed(walk: Walk) -> PricedCall:
    forest, orders = walk.forest, walk.forest.in_order()
    ranks, choices = walk.ranks, LOW_BITS if walk.input.is_float else range(17)
    thresholds = min((_thresholds(ranks, low_bits) for low_bits in choices), key=lambda each: each.bits)
    low_bits, top = thresholds.low_bits, thresholds.widths
    lows, places = (ranks & ((1 << low_bits) - 1)).tolist(), thresholds.places.tolist()
    leasts = [~max(node for node in order if node < 0) for order in orders]
    offsets = [
        ~node - least for order, least in zip(orders, leasts, strict=True) for node in order if node < 0
    ]
    feature_bits, least_bits, leaf = (
        _bits(walk.input.size - 1),
        _bits(max(leasts)),
        _widths(np.array(offsets)),
    )
    splits = forest.splits.tolist()
    length_bits = _bits((feature_bits + low_bits + top[1] + leaf[1] + 34) * (max(map(len, orders)) + 1) // 2)

    def encode(order: list[int], least: int) -> tuple[str, int]:
        """A tree's bits, and the most nodes that a walk reads. Going backwards, a split knows its children."""
        pieces: list[str] = []
        done: list[_Subtree] = []
        for node, in_small in zip(reversed(order), reversed(_in_small(order)), strict=True):
            if node < 0:
                pieces.append("0" + "".join(_number(~node - least, leaf)))
                done.append(_Subtree(len(pieces[-1]), 1, 1))
                continue
            left, right = done.pop(), done.pop()
            _, _, feature, missing_left, _ = splits[node]
            jumps, (is_long, place) = left.nodes > MOST_READ_THROUGH, _number(places[node], top)
            test = _field(feature, feature_bits) + _field(lows[node], low_bits) + place
            opening = "1" + _field(left.bits, length_bits) if jumps else "0" * (not in_small)
            pieces.append(f"1{is_long}{missing_left}{test}{opening}")
            most = 1 + max(left.most_read, right.most_read + (0 if jumps else left.nodes))
            done.append(
                _Subtree(len(pieces[-1]) + left.bits + right.bits, 1 + left.nodes + right.nodes, most)
            )
        opening = _field(done[0].bits, length_bits) + _field(least, least_bits)
        return opening + "".join(reversed(pieces)), done[0].most_read

    trees = [encode(*tree) for tree in zip(orders, leasts, strict=True)]
    text = "".join(bits for bits, _ in trees)
    digits = np.frombuffer((text + "0" * (32 + -len(text) % 32)).encode(), np.uint8) & 1
    params = {
        **walk.call.params,
        **{"least_bits": least_bits, "feature_bits": feature_bits, "low_bits": low_bits},
        **{"short_top": top[0], "long_top": top[1], "short_leaf": leaf[0], "long_leaf": leaf[1]},
        "length_bits": length_bits,
        "soonest": (soonest := walk.check.soonest if walk.check else 0),
    }
    arguments: dict[str, Argument] = {
        "input": walk.input,
        "stream": np.packbits(digits, bitorder="little").view(np.uint32),
        "tops": thresholds.tops,
        "check": callback(walk),
        "leaves": walk.output,
    }
    usual, worst = (
        Work(SPLIT_INSTRUCTIONS * n + TREE_INSTRUCTIONS * len(trees), 0, 0, 3 * (n + len(trees)))
        for n in (1.8 * forest.visits.sum(), sum(most for _, most in trees))
    )
    return priced(
        "trees_packed", params, arguments, *with_checks(walk, usual, worst, walk.trees + 1 - soonest)
    )


def _in_small(order: list[int]) -> list[bool]:
    """Whether each node lies within a left child that is read through."""
    sizes, inside, until = [1] * (len(order) + 1), [], 0
    for index in reversed(range(len(order))):
        if order[index] >= 0:
            sizes[index] += sizes[index + 1] + sizes[index + 1 + sizes[index + 1]]
    for index, node in enumerate(order):
        inside.append(index < until)
        if node >= 0 and sizes[index + 1] <= MOST_READ_THROUGH:
            until = max(until, index + 1 + sizes[index + 1])
    return inside


def _thresholds(ranks: Array, low_bits: int) -> _Thresholds:
    """Few thresholds differ in their sign and exponent, and on whole-numbered features few differ at all."""
    tops, which, uses = np.unique(ranks >> low_bits << low_bits, return_inverse=True, return_counts=True)
    order = np.argsort(-uses, kind="stable")
    places = np.argsort(order)[which]
    return _Thresholds(
        low_bits, _widths(places), tops[order] if len(tops) else np.zeros(1, np.uint32), places
    )


def _bits(number: int) -> int:
    return max(number.bit_length(), 1)


def _widths(numbers: Array) -> Widths:
    long = _bits(int(numbers.max(initial=0)))
    return max(range(long + 1), key=lambda short: (long - short) * int((numbers >> short == 0).sum())), long


def _field(number: int, width: int) -> str:
    return f"{number:0{width}b}"[::-1][:width]


def _number(number: int, widths: Widths) -> tuple[str, str]:
    """Whether it is long, and its bits."""
    is_long = number >> widths[0] > 0
    return f"{is_long:d}", _field(number, widths[is_long])
