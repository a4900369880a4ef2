"""The stages that multiply: their tables, and the constants of their error bounds.

The bounds are the usual ones for a sum of n rounded products, which is off by at most n half-ulps of the sum of
the products' magnitudes. Each has a few half-ulps more, for the weights' rounding and its own.
"""

import math
from dataclasses import replace

import numpy as np

from cyclebook.model.call import Argument, Scratch
from cyclebook.model.classical.parts import (
    Activation,
    Bayes,
    Dense,
    Machine,
    Neighbours,
    Similarity,
    pairs_of,
)
from cyclebook.model.classical.stages import HALF_ULP, Chain, Mode, Vector, Work, split_weights, words
from cyclebook.model.graph import Layer, require
from cyclebook.model.tensor import Array

LINEAR_TILE, SVM_TILE = 8, 4  # as in linear.h and svm.h
SPARE_CANDIDATES = 12  # beyond k, before the rows have to be scanned twice
OUTLIERS = 5  # a query may lie this many times as far out as any row, and still be on the grid


def scale(chain: Chain, x: Vector, centres: Array, factors: Array, layer: Layer, mode: Mode | None) -> Vector:
    params = {"least_error": 4 * HALF_ULP**2 * abs(centres * factors).max()}
    tables = split_weights(np.concatenate([centres, factors]))
    work = Work(10 * x.count, 3.5 * x.count, 0, 2 * x.count)
    return chain.both("scaler", x, x.count, params, tables, work, layer=layer, mode=mode, always_rests=True)


def linear(chain: Chain, x: Vector, dense: Dense, layer: Layer, mode: Mode | None = None) -> Vector:
    outputs, sizes = len(dense.bias), abs(dense.weights)
    require(dense.weights.shape == (outputs, x.count), f"'{dense.name}' does not fit the step before it")
    rows = np.column_stack([dense.bias, dense.weights])
    tiles = [rows[first : first + LINEAR_TILE].T.ravel() for first in range(0, outputs, LINEAR_TILE)]
    tables = split_weights(np.concatenate(tiles))
    exponents = np.frexp(np.maximum(sizes.max(0), 2.0**-120))[1]
    rounding, curved = (x.count + 6) * HALF_ULP, dense.activation > Activation.RELU
    params = {
        "activation": dense.activation,
        "gain": sizes.sum(1).max() * (1 + rounding),
        "rounding": rounding * (sizes / 2.0**exponents).sum(1).max(),
        "least_error": rounding * abs(dense.bias).max() + 12 * HALF_ULP * curved + 1e-36,
    }
    bounded = (chain.mode if mode is None else mode) == Mode.BOUNDED
    tables["exponents"] = exponents.astype(np.int8) if bounded else None
    usual, worst = (
        Work(
            1.5 * products + (4 * len(tiles) + 7 * bounded) * x.count + 8 * outputs + 20 * bounded,
            2 * products + 4,
            flash_reads=(products + outputs) / 2,
            curves=outputs * curved,
        )
        for products in (sizes.size * (0.6 if x.rectified and outputs >= 4 else 1), sizes.size)
    )
    result = chain.both("linear", x, outputs, params, tables, usual, layer=layer, mode=mode, worst=worst)
    return replace(result, rectified=dense.activation == Activation.RELU)


def bayes(chain: Chain, x: Vector, model: Bayes, constants: Array) -> Vector:
    factors, classes = np.sqrt(0.5 / model.variances), len(constants)
    table = np.column_stack([constants, np.stack([model.means, factors], -1).reshape(classes, -1)])
    params = {
        "highest": constants.max(),
        "rounding": (x.count + 10) * HALF_ULP,
        "gain": np.linalg.norm(factors, axis=1).max(),
        "mean_error": np.linalg.norm((model.means - model.means.astype(np.float32)) * factors, axis=1).max(),
        "least_error": 4 * HALF_ULP * abs(constants).max(),
    }
    worst = Work(5 * factors.size + 20 * classes, 4.25 * factors.size + 5 * classes + 10, 0, factors.size)
    usual = Work(*(0.95 * each for each in worst))  # some classes are given up part of the way
    return chain.both("bayes", x, classes, params, split_weights(table), usual, worst=worst)


def machine(chain: Chain, x: Vector, model: Machine) -> Vector:
    count, others, outputs = *model.coefficients.shape, len(model.bias)
    pairs, owners = pairs_of(len(model.counts)), np.repeat(np.arange(len(model.counts)), model.counts)
    require(model.vectors.shape == (count, x.count) == (len(owners), x.count), "its vectors do not add up")
    require(pairs.shape[1] == others and pairs.max() + 1 == outputs, "its coefficients do not add up")
    padding = (0, -count % SVM_TILE), (0, 0)
    vectors = np.pad(model.vectors, padding).reshape(-1, SVM_TILE, x.count).transpose(0, 2, 1)
    tiles = np.hstack(
        [each.reshape(len(vectors), -1) for each in (vectors, np.pad(model.coefficients, padding))]
    )
    tables: dict[str, Argument] = {
        **split_weights(np.concatenate([[model.gamma, model.offset], model.bias, tiles.ravel()])),
        "owners": np.pad(owners, padding[0]).astype(np.uint8) if outputs > 1 else None,
        "pairs": pairs.astype(np.uint16) if outputs > 1 else None,
        "lost": Scratch(4 * outputs),
    }
    params = {
        **{"kind": model.similarity, "degree": model.degree, "tiles": len(tiles), "others": others},
        **_similarity_error(model, x.count),
        "total": np.bincount(pairs[owners].ravel(), abs(model.coefficients).ravel()).max(),
        "bias_error": 4 * HALF_ULP * abs(model.bias).max(),
    }
    is_power = model.similarity == Similarity.POLY
    each = (
        (3 if model.similarity == Similarity.RBF else 2) * x.count + 5 * others + model.degree * is_power + 2
    )
    work = Work(
        count * (1.7 * x.count + 14 * others + 20),
        count * each,
        0,
        tiles.size / 2,
        curves=count * (not is_power),
    )
    return chain.both("svm", x, outputs, params, tables, work)


def _similarity_error(model: Machine, features: int) -> dict[str, float]:
    rounding = (features + 6) * HALF_ULP
    if model.similarity == Similarity.RBF:
        # exp(-gamma r^2) has a slope of at most sqrt(2 gamma / e) in r, and a exp(-a) is at most 1 / e.
        slope = math.sqrt(2 * model.gamma / math.e)
        moved = np.linalg.norm(model.vectors - model.vectors.astype(np.float32), axis=1).max()
        least = slope * moved + rounding / math.e + 10 * HALF_ULP
        return {"gain": slope * math.sqrt(features), "rounding": 0.0, "least_error": least}
    gain = model.gamma * abs(model.vectors).sum(1).max()
    least = HALF_ULP * (3 * abs(model.offset) + 16 * (model.similarity == Similarity.SIGMOID))
    return {"gain": gain, "rounding": gain * rounding, "least_error": least}


def neighbours(chain: Chain, x: Vector, model: Neighbours) -> Vector:
    rows, features = model.rows, x.count
    require(rows.shape[1] == features, "its rows do not fit the step before them")
    exact = split_weights(rows)
    span = min(
        int(math.sqrt((2**31 - 1) / (features + 1))), 32766
    )  # of a difference, so that no sum overflows
    reach = max(np.ptp(rows, axis=0).max() / 2, 1e-30)
    grid = 2.0 ** math.floor(math.log2(span / (OUTLIERS + 1) / reach))
    centres = np.round((rows.min(0) + rows.max(0)) / 2 * grid) / grid
    points = np.round((rows - centres) * grid)
    on_grid, room = np.array_equal(centres + points / grid, rows), model.k + SPARE_CANDIDATES
    params = {
        **{"rows": len(rows), "k": model.k, "room": room, "votes": model.classes > 0},
        **{"by_distance": model.by_distance, "manhattan": model.manhattan},
        "limit": span - int(abs(points).max()),
        "slack": math.ceil(2 * (features if model.manhattan else math.sqrt(features))) + 1,
        "grid": grid,
    }
    require(
        not model.classes or 0 <= model.targets.min() <= model.targets.max() < model.classes,
        "a class is lost",
    )
    tables: dict[str, Argument] = {
        "centres": words(centres),
        "points": np.pad(points, ((0, 0), (0, features % 2))).astype(np.int16),
        "rows": None if on_grid else exact["weights"],
        "rests": None if on_grid else exact["rests"],
        "targets": model.targets.astype(np.uint8 if model.classes else np.float32),
        "query": Scratch(2 * (features + features % 2)),
        "list": Scratch(8 * room),
        "nearest": Scratch(12 * model.k),
    }
    outputs = max(model.classes, 1)
    polling = 5 * features + 30 * model.k + 2 * outputs
    usual = Work(2 * rows.size + 15 * len(rows), 0, 0.7 * (polling + 2 * model.k * features), rows.size / 4)
    worst = Work(
        24 * rows.size + 20 * room * len(rows), 0, polling + 6 * rows.size + model.k * len(rows), rows.size
    )
    result = chain.both("neighbours", x, outputs, params, tables, usual, mode=Mode.PRECISE, worst=worst)
    narrowed = chain.narrow(result, chain.mode == Mode.BOUNDED)
    return Vector(outputs, narrowed.fast, narrowed.precise, certain=not model.by_distance)
