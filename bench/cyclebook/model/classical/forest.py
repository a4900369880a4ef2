"""Trees as one table of splits on float32 or integer features, and the stages that add up their leaves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cyclebook.model.call import Argument, Call, type_of
from cyclebook.model.classical.parts import Ensemble, Scaler, Tree, least
from cyclebook.model.classical.stages import (
    HALF_ULP,
    Chain,
    Mode,
    PricedCall,
    Stage,
    Vector,
    Work,
    priced,
    row,
    stage,
    words,
)
from cyclebook.model.graph import require
from cyclebook.model.tensor import Array, Tensor

FEW_CLASSES = 6  # as in tree_tally.h
SPLIT = np.dtype(
    [("left", "i4"), ("right", "i4"), ("feature", "i4"), ("missing_left", "i4"), ("threshold", "f4")]
)  # cb_split of trees.h


@dataclass(frozen=True)
class Forest:
    """A root or a child is a split's index, or the complement of a leaf's number."""

    roots: Array
    splits: Array
    visits: Array  # the share of the training rows that reached each split
    leftward: Array  # and the share of those that went left
    by_class: Array | None = None  # the share that reached each child of each split, if the classes are few

    @property
    def bits(self) -> Array:
        """Of each threshold."""
        return np.ascontiguousarray(self.splits["threshold"]).view(np.uint32)

    def in_order(self) -> list[list[int]]:
        """Each tree's nodes, with a split before its left subtree and that before its right."""
        children, orders = self.splits[["right", "left"]].tolist(), []
        for root in self.roots.tolist():
            order, waiting = [], [root]
            while waiting:
                order.append(node := waiting.pop())
                waiting += children[node] if node >= 0 else ()
            orders.append(order)
        return orders


@dataclass(frozen=True)
class Tally:
    """A cb_tally of trees.h, which counts the classes that most trees give, and keeps the others' leaves."""

    bits: int
    classes: int
    kept: tuple[int, ...]  # the numbers of those trees

    @property
    def in_bytes(self) -> bool:
        return self.bits * (self.classes - 1) > 31

    @property
    def words(self) -> int:
        return math.ceil(self.classes / 4) if self.in_bytes else 1 + 2 * len(self.kept)

    def amount(self, leaf: int) -> int:
        """What the code for a leaf needs: its byte's place, or what it adds to the word."""
        return leaf if self.in_bytes else 1 << self.bits * leaf >> self.bits


@dataclass(frozen=True)
class Check:
    """Adds up the leaves of some more trees, and says whether that decides the class."""

    call: PricedCall  # priced for all the leaves; its last arguments, `first` and `end`, are still to come
    soonest: int  # the fewest trees that could decide
    each: Work  # that a check takes besides


@dataclass(eq=False)
class Walk(Stage):
    """Finds each tree's leaf. The compiler writes it out as code, or packs it."""

    forest: Forest
    table_bytes: int = 0  # of its leaves' votes, which count when speed is weighed against flash
    tally: Tally | None = None
    check: Check | None = None

    @property
    def trees(self) -> int:
        return len(self.forest.roots)

    @property
    def ranks(self) -> Array:
        """Of the thresholds, as cb_goes_left takes them but unsigned."""
        if not self.input.is_float:
            return self.forest.splits["threshold"].astype(np.int32).view(np.uint32)
        bits = self.forest.bits
        return np.where(bits >> 31, bits ^ 0x7FFFFFFF, bits)

    def lower(self) -> list[Call]:
        return [self.call, *([self.check.call.given(first=0, end=self.trees)] if self.check else [])]


def forest_of(ensemble: Ensemble, numbers: Array, features: int) -> Forest:
    """`numbers` has one for each leaf, in the trees' order. The thresholds are still to be filled in."""
    trees = ensemble.trees
    for tree in trees:
        _check(tree, features)
    sizes = [len(tree.left) for tree in trees]
    firsts = np.cumsum([0, *sizes[:-1]])

    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    is_split, offsets = joined("left") >= 0, np.repeat(firsts, sizes)
    names = np.cumsum(is_split) - 1
    names[~is_split] = ~numbers
    left, right = ((joined(side) + offsets)[is_split] for side in ("left", "right"))
    splits = np.zeros(len(left), SPLIT)
    splits["left"], splits["right"] = names[left], names[right]
    for name in ("feature", "missing_left"):
        splits[name] = joined(name)[is_split]
    weight = np.nan_to_num(joined("weight").astype(float)).clip(1e-9, 1e30)
    reached, by_class = np.minimum(weight / weight[offsets], 1), None
    if ensemble.votes and len(ensemble.base) <= FEW_CLASSES:
        by_class = (reached[:, None] * np.nan_to_num(joined("value")))[np.column_stack([left, right])]
    leftward = weight[left] / (weight[left] + weight[right])
    return Forest(names[firsts].astype(np.int32), splits, reached[is_split], leftward, by_class)


def _check(tree: Tree, features: int) -> None:
    inner = tree.left >= 0
    children, used = np.concatenate([tree.left[inner], tree.right[inner]]), tree.feature[inner]
    sound = len(set(children.tolist())) == len(children) and ((children > 0) & (children < len(inner))).all()
    require(sound and len(inner), "it has a tree whose nodes do not form one")
    require(((used >= 0) & (used < features)).all(), "it has a split on a feature that is not there")
    require(np.isfinite(tree.value[~inner]).all(), "it has a leaf that is not a number")


def _thresholds(
    ensemble: Ensemble, features: Array, scalers: Sequence[Scaler], x: Tensor, rounded: bool
) -> Array:
    """The largest value that goes left. A scaler never reverses an order, so a search folds it in exactly."""
    bounds = np.concatenate([tree.threshold[tree.left >= 0] for tree in ensemble.trees])
    if rounded and ensemble.wide:  # the features were doubles, so a bound is rounded as they are
        return np.asarray(bounds.clip(-3e38, 3e38), np.float32) + np.float32(0)

    def goes_right(values: Array) -> Array:
        for scaler in scalers:
            values = scaler.apply(values, features)
        return np.asarray((values if ensemble.wide else values.astype(np.float32)) > bounds)

    if not x.is_float:  # a scaler takes integers as doubles. One below the type's range sends them all right
        first, ends = np.ceil(least(goes_right, len(bounds), np.float64)), np.iinfo(x.dtype)
        return np.asarray((first - 1).clip(ends.min - 1, ends.max))
    last = np.nextafter(least(goes_right, len(bounds), np.float32), np.float32(-np.inf))
    return np.where(bounds == np.inf, np.inf, last).astype(np.float32) + np.float32(0)


def walk(
    chain: Chain,
    x: Tensor,
    ensemble: Ensemble,
    scalers: Sequence[Scaler],
    numbers: Array,
    table_bytes: int = 0,
    tally: Tally | None = None,
) -> Tensor:
    forest = forest_of(ensemble, numbers, x.size)
    forest.splits["threshold"] = _thresholds(
        ensemble, forest.splits["feature"], scalers, x, x is not chain.given
    )
    leaves = row("leaves", len(forest.roots), narrowest(numbers).dtype.type)
    if tally:
        leaves = row("tally", tally.words, np.int32)
    arguments: dict[str, Argument] = {
        "input": x,
        "roots": forest.roots,
        "splits": forest.splits.view(np.uint32),
        "leaves": leaves,
    }
    counted = tally or Tally(0, 0, ())
    params = {
        **{"trees": len(forest.roots), "leaf_bytes": leaves.dtype.itemsize},
        **{"tally_bits": counted.bits, "classes": counted.classes, "kept": len(counted.kept)},
        "type": type_of(x),
    }
    call = priced("trees", params, arguments, Work(12 * forest.visits.sum()))
    return chain.run(Walk([x], leaves, call, forest, table_bytes, tally))


def narrowest(numbers: Array) -> Array:
    """In the fewest bytes that cb_number reads."""
    largest = numbers.max()
    return numbers.astype(np.int32 if largest >> 16 else np.min_scalar_type(largest))


def leaf_values(ensemble: Ensemble) -> Array:
    return np.concatenate([tree.value[tree.left < 0] for tree in ensemble.trees])


def answer(chain: Chain, x: Tensor, ensemble: Ensemble, scalers: Sequence[Scaler]) -> Tensor:
    """For a lone tree: its class and probabilities, or its value."""
    values = leaf_values(ensemble)
    table = words(values + ensemble.base, np.float32).reshape(len(values), -1)
    if ensemble.votes:
        choices = values.argmax(1).astype(np.uint32)[:, None]
        table = choices if chain.class_only else np.hstack([choices, table])
    table, numbers = np.unique(table, axis=0, return_inverse=True)
    leaves, output = walk(chain, x, ensemble, scalers, numbers.ravel()), row("answer", table.shape[1])
    params = {"leaf_bytes": leaves.dtype.itemsize, "words": output.size}
    work = Work(4 * output.size + 6, 0, 0, output.size / 2 + 1)
    return chain.run(
        stage(priced("tree_answer", params, {"leaves": leaves, "answers": table, "output": output}, work))
    )


def sums(chain: Chain, x: Tensor, ensemble: Ensemble, scalers: Sequence[Scaler]) -> Vector:
    scores, trees = len(ensemble.base), len(ensemble.trees)
    require(trees % scores == 0, "its classes have different numbers of trees")
    own = leaf_values(ensemble)
    nodes = np.concatenate(forest_of(ensemble, np.arange(len(own)), x.size).in_order())
    order = ~nodes[nodes < 0]  # from left to right, so that code for size can work a leaf's number out
    values = np.concatenate([ensemble.base, own[order]])
    numbers = np.full(len(own), scores)  # a leaf that no split leads to keeps this
    numbers[order] += np.arange(len(order))
    leaves = walk(chain, x, ensemble, scalers, numbers)
    largest = np.reshape([abs(tree.value[tree.left < 0]).max() for tree in ensemble.trees], (scores, -1))
    reach, terms = max((largest.sum(1) + abs(ensemble.base)).max(), 1e-20), trees // scores + 1
    unit, classifies = 2.0 ** math.ceil(math.log2(reach * 1.001) - 31), chain.mode == Mode.BOUNDED
    params = {
        **{"leaf_bytes": leaves.dtype.itemsize, "single": ensemble.single, "unit": unit},
        "error": terms * unit + (2 + terms * ensemble.single) * HALF_ULP * reach,
    }
    tables: dict[str, Argument] = {
        "amounts": (np.trunc if classifies else np.round)(values / unit).astype(np.int32),
        "values": words(values, np.float32 if ensemble.single else np.float64) if classifies else None,
    }
    chain.open("sum", "TREE_SUM", scores)
    work = Work(6.5 * trees + 12 * scores, 2 * scores, 0, trees + scores)
    slow = Work((12 if ensemble.single else 400) * trees, trees * ensemble.single, scores, 2 * trees)
    return chain.both("tree_sums", Vector.given(leaves), scores, params, tables, work, slow=slow)
