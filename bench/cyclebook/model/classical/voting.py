"""A forest's soft vote: its leaves' shares as the entries of tree_tally.h, and the stage that adds them up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from cyclebook.model.classical.forest import FEW_CLASSES, Tally, leaf_values, narrowest, walk
from cyclebook.model.classical.parts import Ensemble, Scaler
from cyclebook.model.classical.stages import HALF_ULP, Chain, Vector, Work, words
from cyclebook.model.graph import require
from cyclebook.model.tensor import Array, Tensor

TABLES = "entries", "starts", "parts", "totals", "shares", "ready"  # the compiler may give the last
MOST_DENSE = 4096  # trees, whose votes of 16 bits can be scaled to come near 2^30
MOST_KEPT = 15  # leaves in a tally, which are then within reach of a short store
LARGEST_TOTAL = 1 << 15  # of a leaf's counts
ROUNDED_PART = 512  # what a count is worth, where shares have to be rounded to counts
FEW_LEAVES = 1500  # in a forest that the library's double arithmetic would make a tenth larger
SHARE_INSTRUCTIONS = 3000  # to divide and add one share a bit at a time
MOST_REPEATS = 0.1  # the share of entries that narrower ones may add, where a count takes several
SHARED_LEAVES = 0.25  # if so many of the mixed leaves repeat another tree's, the trees share one table


@dataclass(frozen=True)
class _Entries:
    """The mixed leaves, a row after another."""

    entries: Array
    starts: Array  # of each row
    shares: Array  # beside each entry


@dataclass(frozen=True)
class _Form:
    """How the leaves hold their votes."""

    numbers: Array
    vote: int
    error: float  # of a probability
    tables: dict[str, Array | None] = field(default_factory=dict)
    dense: bool = False
    longest: int = 0  # of the leaves' entries
    tally: Tally | None = None

    def params(self, classes: int, trees: int) -> dict[str, float]:
        """The fields of cb_tree_votes_params from `tally_bits` on."""
        sizes = {name: table.itemsize for name, table in self.tables.items() if table is not None}
        return {
            "tally_bits": self.tally.bits if self.tally else 0,
            "kept": len(self.tally.kept) if self.tally else 0,
            "dense": self.dense,
            "entry_bytes": sizes.get("entries", 0),
            "start_bytes": sizes.get("starts", 0),
            "class_bits": _class_bits(classes),
            "vote": self.vote,
            "scale": (1 << 30) // (trees * self.vote),
            "part_bits": trees.bit_length(),
            "error": self.error + 2 * HALF_ULP,
        }

    def work(self, classes: int, trees: int, mixed: float, shares: float) -> Work:
        """For a row that reaches so many mixed leaves, with so many shares among them."""
        if self.tally:
            return Work(classes * (8 + 3 * len(self.tally.kept)), flash_reads=len(self.tally.kept))
        if self.dense:
            return Work(trees * (1 + 1.6 * classes) + 8 * classes, flash_reads=mixed * (1 + classes / 8))
        return Work(trees * (11 if self.tables else 6) + 11 * shares + 6 * classes, flash_reads=2.5 * mixed)

    @property
    def nbytes(self) -> int:
        """Of the tables, and of the longer instructions that the leaves with large numbers take."""
        tables = sum(each.nbytes for each in self.tables.values() if each is not None)
        return tables + 2 * self.dense * int((self.numbers > 255).sum())


def votes(chain: Chain, x: Tensor, ensemble: Ensemble, scalers: Sequence[Scaler]) -> Vector:
    ensemble = _quickest_first(ensemble) if chain.class_only else ensemble
    classes, trees, values = len(ensemble.base), len(ensemble.trees), leaf_values(ensemble)
    require(values.shape[1] == classes and 0 <= values.min() <= values.max() <= 1, "its votes are not shares")
    weights = np.concatenate([tree.weight[tree.left < 0] for tree in ensemble.trees]).clip(1)
    form, shared_by = _form_for(ensemble, values, weights), (values != 0).sum(1)
    leaves = walk(chain, x, ensemble, scalers, form.numbers, form.nbytes, form.tally)
    mixed, shares = (trees * np.average(n * (shared_by > 1), weights=weights) for n in (1, shared_by))
    small = len(values) < FEW_LEAVES or mixed > trees / 2
    params = {"leaf_bytes": leaves.dtype.itemsize, "small": small, **form.params(classes, trees)}
    usual = form.work(classes, trees, mixed, shares)
    worst = Work(10 * (trees * (1 + form.longest) + 3 * classes), classes, 0, trees * form.longest / 2)
    most = sum(int((tree.value[tree.left < 0] != 0).sum(1).max()) for tree in ensemble.trees)
    decoding = (200 if form.dense else 20) * form.longest + 200 * bool(form.tally)
    slow = Work(SHARE_INSTRUCTIONS * (most + classes) + trees * decoding)
    given, tables = Vector(trees, leaves, leaves, raw=True), {name: form.tables.get(name) for name in TABLES}
    chain.open("vote", "TREE_VOTE", classes)
    result = chain.both("tree_votes", given, classes, params, tables, usual, worst=worst, slow=slow)
    # The best score is at least 1 / classes, and floats there are at least a half-ulp of that apart.
    return replace(result, certain=not form.tables, steps=math.ceil(4 * params["error"] * classes / HALF_ULP))


def _quickest_first(ensemble: Ensemble) -> Ensemble:
    """So that an early stop spares the longest paths. With a mixed leaf the order stays, since it can break a tie."""
    if ((leaf_values(ensemble) != 0).sum(1) > 1).any():
        return ensemble
    return replace(
        ensemble, trees=sorted(ensemble.trees, key=lambda tree: tree.weight.sum() / tree.weight[0])
    )


def _form_for(ensemble: Ensemble, values: Array, weights: Array) -> _Form:
    classes, trees, mixed = len(ensemble.base), len(ensemble.trees), (values != 0).sum(1) > 1
    tree_of = np.repeat(np.arange(trees), [int((tree.left < 0).sum()) for tree in ensemble.trees])
    tally = _tally(classes, trees, np.unique(tree_of[mixed]))
    if not mixed.any():
        return _Form(values.argmax(1), 1, 2 * trees * 2.0**-30, tally=tally)
    if classes > FEW_CLASSES or trees > MOST_DENSE:
        return _sparse(values, mixed, tree_of, trees)
    form = _dense(values, mixed, weights, trees)
    if not tally:
        return form
    numbers, starts = form.numbers + classes * np.isin(tree_of, tally.kept), np.array(tally.kept, np.uint16)
    return replace(form, numbers=numbers, tables={**form.tables, "starts": starts}, tally=tally)


def _tally(classes: int, trees: int, mixed_trees: Array) -> Tally | None:
    """If the counts have room, and few trees have to keep their leaves."""
    tally = Tally(trees.bit_length(), classes, tuple(mixed_trees.tolist()))
    if tally.in_bytes:
        return None if tally.kept or trees > 255 else tally
    return tally if len(tally.kept) <= min(MOST_KEPT, trees / 2) else None


def _class_bits(classes: int) -> int:
    return (classes - 1).bit_length()


def _dense(values: Array, mixed: Array, weights: Array, trees: int) -> _Form:
    """The commonest rows come first, since a small number takes less code."""
    classes, numbers = values.shape[1], values.argmax(1)
    distinct, which = np.unique(values[mixed], axis=0, return_inverse=True)
    order = np.argsort(-np.bincount(which.ravel(), weights[mixed]), kind="stable")
    numbers[mixed] = classes + np.argsort(order)[which.ravel()]
    rows = np.vstack([np.eye(classes), distinct[order]])
    _, totals, exact = _counts(rows, 1)
    sizes = np.arange(3 << 14, 1 << 16)
    vote = int(sizes[((1 << 30) % (trees * sizes)).argmin()])  # which a whole scale brings nearest to 2^30
    tables = {
        "entries": np.round(rows.cumsum(1)[:, :-1].clip(0, 1) * vote).astype(np.uint16),
        "totals": totals.astype(np.uint16) if exact else None,
        "shares": None if exact else words(rows),
    }
    rounding = min(classes - 1, 2) / 2 / vote  # a class's part lies between two entries
    error = rounding + (1 << 30) % (trees * vote) * 2.0**-30
    return _Form(numbers, vote, error, tables, dense=True, longest=classes)


def _sparse(values: Array, mixed: Array, tree_of: Array, trees: int) -> _Form:
    numbers, vote, tree_of = values.argmax(1), (1 << 30) // trees, tree_of[mixed]
    whole = vote << trees.bit_length()
    distinct, owners, which = _distinct(values[mixed], tree_of)
    counts, totals, exact = _counts(distinct, whole // ROUNDED_PART)
    totals, places = np.unique(totals, return_inverse=True)
    table = _entries(distinct, counts, places, exact)
    firsts = np.append(table.starts, 0)[np.searchsorted(owners, np.arange(trees))] * (owners[-1] > 0)
    numbers[mixed] = (1 << _class_bits(values.shape[1])) + table.starts[which] - firsts[tree_of]
    tables = {
        "entries": table.entries,
        "starts": narrowest(firsts) if firsts.any() else None,
        "parts": (whole // totals).astype(np.uint32),
        "totals": totals.astype(np.uint16) if exact else None,
        "shares": None if exact else words(table.shares),
    }
    longest = int(np.diff([*table.starts, len(table.entries)]).max())
    error = trees * (2 + longest) + (int(totals.max()) if exact else ROUNDED_PART * longest)
    return _Form(numbers, vote, error * 2.0**-30, tables, longest=longest)


def _distinct(shares: Array, trees: Array) -> tuple[Array, Array, Array]:
    """The rows to keep, the tree that owns each, and each leaf's row.

    With a table for each tree, the leaves' numbers stay small. With one for all, tree 0 owns every row.
    """
    shared, which = np.unique(shares, axis=0, return_inverse=True)
    own, own_which = np.unique(np.column_stack([trees, which.ravel()]), axis=0, return_inverse=True)
    if len(shared) < (1 - SHARED_LEAVES) * len(own):
        return shared, np.zeros(len(shared), int), which.ravel()
    return shared[own[:, 1]], own[:, 0], own_which.ravel()


def _counts(shares: Array, made_up: int) -> tuple[Array, Array, bool]:
    """Counts and their totals, and whether dividing them gives the shares to the last bit, as without weights."""
    distinct, which = np.unique(shares, return_inverse=True)
    below = np.array(
        [Fraction(each).limit_denominator(LARGEST_TOTAL).denominator for each in distinct.tolist()], int
    )
    totals = np.lcm.reduce(below[which].reshape(shares.shape), axis=1).clip(1, LARGEST_TOTAL)
    counts = np.round(shares * totals[:, None]).astype(int)
    if np.array_equal(counts / totals[:, None], shares) and np.array_equal(counts.sum(1), totals):
        return counts, totals, True
    return (
        np.maximum(np.round(shares * made_up).astype(int), shares > 0),
        np.full(len(shares), made_up),
        False,
    )


def _entries(shares: Array, counts: Array, places: Array, exact: bool) -> _Entries:
    """In the narrowest type that few counts overflow. Such a count is spread over several entries."""
    rows, classes = np.arange(len(counts)), counts.shape[1]
    class_bits, largest, lesser = (classes - 1).bit_length(), counts.argmax(1), counts.copy()
    lesser[rows, largest] = 0
    for dtype in (np.uint8, np.uint16, np.uint32):
        room = np.iinfo(dtype).max >> class_bits
        repeats = -(-lesser // room)
        extra = repeats.sum() - (lesser > 0).sum()
        if places.max() <= np.iinfo(dtype).max and extra <= exact * MOST_REPEATS * (counts > 0).sum():
            break
    # A row is its total's place, each lesser class as often as it takes, and the largest class.
    times = np.column_stack([np.ones_like(rows), repeats, np.ones_like(rows)]).ravel()
    rests = (lesser - room * (repeats - 1)) << class_bits | np.arange(classes)
    full = np.broadcast_to(room << class_bits | np.arange(classes), counts.shape)
    entries = np.repeat(np.column_stack([places, full, largest]), times)
    entries[times.cumsum()[times > 0] - 1] = np.column_stack([places, rests, largest]).ravel()[times > 0]
    beside = np.repeat(np.column_stack([places, shares, shares[rows, largest]]), times)
    lengths = repeats.sum(1) + 2
    return _Entries(entries.astype(dtype), lengths.cumsum() - lengths, beside)
