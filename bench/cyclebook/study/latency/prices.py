"""A cost as a sum of terms, each a count of something times its price, and how the prices are fitted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Terms = dict[str, float]
Prices = dict[str, Terms]  # by kind

# The terms that count waits for memory start so.
WAITS = "cold ", "far ", "missed "
# Penalties keep a rare kind from being fitted to noise: for using a term at all, for leaning on it alone, and for
# each cycle of its price. Without the last, a kind that was measured only when large gets a vast fixed cost.
LASSO, RIDGE, DEARNESS = 0.01, 0.03, 1.5e-4
BY_THE_BYTE = "cold weights", "missed weights"  # whose prices are about a hundred times lower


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


def only_waits(pieces: Sequence[Piece]) -> list[Piece]:
    return [
        Piece(kind, {name: n for name, n in terms.items() if name.startswith(WAITS)})
        for kind, terms, *_ in pieces
    ]


def priced(terms: Terms, prices: Terms) -> float:
    return sum([terms.get(name, 0) * price for name, price in prices.items()])


def fit(rows: Sequence[Sequence[Piece]], costs: ArrayLike, scales: ArrayLike) -> Prices:
    """Least squares, with each error as a share of its scale. No price is negative, so none extrapolates wildly."""
    from scipy.optimize import nnls

    keys = sorted(
        {(piece.kind, name) for row in rows for piece in row for name, n in piece.terms.items() if n}
    )
    columns, counts = {key: n for n, key in enumerate(keys)}, np.zeros((len(rows), len(keys)))
    for number, row in enumerate(rows):
        for kind, terms, *_ in row:
            for name in filter(terms.get, terms):
                counts[number, columns[kind, name]] += terms[name]
    counts /= np.asarray(scales)[:, None]
    norms = np.linalg.norm(counts, axis=0)
    # With no negative prices, one more row that asks for their sum to be small keeps them few.
    dearness = np.array([DEARNESS * (100 if name in BY_THE_BYTE else 1) for _, name in keys])
    penalties = np.diag(np.hypot(RIDGE, dearness / norms))
    system = np.vstack([counts / norms, penalties, np.full(len(keys), LASSO * 1e-3)])
    found, _ = nnls(
        system,
        np.concatenate([np.divide(costs, scales), np.zeros(len(keys)), [-1e3]]),
        maxiter=100 * len(keys),
    )
    prices: Prices = defaultdict(dict)
    for (kind, name), price in zip(keys, found / norms, strict=True):
        prices[kind] |= {name: float(f"{price:.4g}")} if price else {}
    return dict(prices)
