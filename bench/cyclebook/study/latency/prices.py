"""A cost as a sum of terms, each a count of something times its price, and how the prices are fitted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cyclebook.model.tensor import Array

Terms = dict[str, float]
Prices = dict[str, Terms]  # by kind

# The terms that count waits for memory start so.
WAITS = "cold ", "far ", "missed "
# Penalties keep a rare kind from being fitted to noise: for using a term at all, for leaning on it alone, and for
# each cycle of its price. Without the last, a kind that was measured only when large gets a vast fixed cost.
LASSO, RIDGE, DEARNESS = 0.01, 0.03, 1.5e-4
# A layer that misses by more than this counts for less in the next round, so that an odd one bends no price.
USUAL_MISS, ROUNDS = 0.03, 2
BY_THE_BYTE = (
    "cold weights",
    "cold twin",
    "missed weights",
    "staged weights",
    "copied weights",
)  # whose prices are about a hundred times lower


class Piece(NamedTuple):
    """Some work of one kind, such as the call of a kernel. `sizes` say whether it is like what was measured."""

    kind: str
    terms: Terms
    sizes: Mapping[str, int] = {}
    guess: int = 0  # the compiler's, for a kind that has no price
    # For a board that borrows the prices, and has a cache off.
    weight_bytes: int = 0
    reads_weights: bool = False
    is_far: bool = False


Options = dict[str, Piece]  # by the kernel that would do the work
USUAL = ""  # stands for every kernel that is not named


def only_waits(pieces: Sequence[Piece]) -> list[Piece]:
    return [
        Piece(kind, {name: n for name, n in terms.items() if name.startswith(WAITS)})
        for kind, terms, *_ in pieces
    ]


def priced(terms: Terms, prices: Terms) -> float:
    return sum([terms.get(name, 0) * price for name, price in prices.items()])


def fit(rows: Sequence[Sequence[Piece]], costs: ArrayLike, scales: ArrayLike) -> Prices:
    """Least squares, with each error as a share of its scale. No price is negative, so none extrapolates wildly."""
    from scipy.sparse import csr_array

    columns: dict[tuple[str, str], int] = {}
    places, keys, values = zip(
        *(
            (number, columns.setdefault((kind, name), len(columns)), float(n))
            for number, row in enumerate(rows)
            for kind, terms, *_ in row
            for name, n in terms.items()
            if n
        ),
        strict=True,
    )
    counts = csr_array((values, (places, keys)), (len(rows), len(columns))) / np.asarray(scales)[:, None]
    dearness = np.array([DEARNESS * (100 if name in BY_THE_BYTE else 1) for _, name in columns])
    wanted, trust = np.divide(costs, scales), np.ones(len(rows))
    for _ in range(ROUNDS):
        found = _solved(counts * trust[:, None], wanted * trust, dearness)
        trust = np.sqrt(USUAL_MISS / np.maximum(abs(counts @ found - wanted), USUAL_MISS))
    prices: Prices = defaultdict(dict)
    for (kind, name), column in sorted(columns.items()):
        prices[kind] |= {name: float(f"{found[column]:.4g}")} if found[column] else {}
    return dict(prices)


def _solved(counts: Any, wanted: Array, dearness: Array) -> Array:
    """By the normal equations, which have a row for each price and not for each measurement."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    products = (counts.T @ counts).toarray()
    norms = np.sqrt(products.diagonal())
    root = cholesky(products / np.outer(norms, norms) + np.diag(RIDGE**2 + (dearness / norms) ** 2))
    aim = solve_triangular(root, counts.T @ wanted / norms - LASSO, trans="T")
    return np.asarray(nnls(root, aim, maxiter=100 * len(norms))[0] / norms)
