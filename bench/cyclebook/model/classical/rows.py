"""Rows for a classical model when the user gives none: they spread over its branches, or lie among its data."""

import numpy as np

from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.classical.forest import Forest, Walk
from cyclebook.model.classical.parts import Bayes, Calibrated, Dense, Machine, Neighbours, Predictor, Scaler
from cyclebook.model.tensor import Array

ROWS, WINDOWS = 32, 8
EDGE_ROWS = 4
HIGHEST = 1e30  # a split that only parts missing values from the rest has an infinite threshold


def made_up_rows(graph: ClassicalGraph) -> tuple[Array, str]:
    """The rows, and how they were made."""
    with np.errstate(under="ignore"):  # just above a threshold of zero
        (rows, how), (x,) = _real_rows(graph), graph.inputs
    if x.is_float:
        return rows, how
    ends = np.iinfo(x.dtype)  # rounding up keeps a value on its side of a whole threshold
    return np.ceil(rows).clip(ends.min, ends.max).astype(x.dtype), how


def _real_rows(graph: ClassicalGraph) -> tuple[Array, str]:
    random, predictor = np.random.default_rng(0), graph.predictor
    if windows := predictor.windows:
        swings = random.uniform(0.2, 2, (WINDOWS, 1, windows.channels)) * windows.deviations
        readings = random.normal(windows.means, swings, (WINDOWS, windows.steps, windows.channels))
        return readings.astype(np.float32), "as noise at the scale of the training data"
    while isinstance(predictor.head, Calibrated):
        member = predictor.head.members[0][0]
        predictor = Predictor(
            member.name, predictor.features, member.head, steps=predictor.steps + member.steps
        )
    walk = next((each for each in graph.operations if isinstance(each, Walk)), None)
    if walk:
        rows, how = _over_branches(walk.forest, walk.input.size, random), "to spread over the trees' branches"
    else:
        rows, how = _among_data(predictor, random), "at the scale that the model's parameters suggest"
    if not walk or walk.input is not graph.inputs[0]:  # else the scalers are already in the thresholds
        for step in reversed([each for each in predictor.steps if not _is_hidden(each)]):
            rows = _undo(step, rows)
    return rows.astype(np.float32), how


def _over_branches(forest: Forest, features: int, random: np.random.Generator) -> Array:
    """Each feature falls to one side of a threshold, picked by how much of the training data met it.

    The first rows lie on its very edge. The others lie halfway to the next threshold, as real rows do.
    """
    rows, splits = np.zeros((ROWS, features), np.float32), forest.splits
    usable = np.flatnonzero(abs(splits["threshold"]) < HIGHEST)
    usable = usable[np.argsort(splits["feature"][usable], kind="stable")]
    used, starts = np.unique(splits["feature"][usable], return_index=True)
    for feature, own in zip(used, np.split(usable, starts[1:]), strict=False):
        picked = splits["threshold"][
            random.choice(own, ROWS, p=forest.visits[own] / forest.visits[own].sum())
        ]
        edges = np.where(random.random(ROWS) < 0.5, picked, np.nextafter(picked, np.float32(np.inf)))
        rows[:, feature] = _between(np.unique(splits["threshold"][own]), edges)
        rows[:EDGE_ROWS, feature] = edges[:EDGE_ROWS]
    return rows


def _between(thresholds: Array, values: Array) -> Array:
    """The middle of the gap between thresholds that each value is in."""
    margin = (thresholds[-1] - thresholds[0]) / len(thresholds) or abs(thresholds[0]) or 1
    bounds = np.concatenate([[thresholds[0] - margin], thresholds, [thresholds[-1] + margin]])
    gaps = np.searchsorted(thresholds, values)
    return np.asarray((bounds[gaps] + bounds[gaps + 1]) / 2)


def _among_data(predictor: Predictor, random: np.random.Generator) -> Array:
    head = next((step for step in predictor.steps if _is_hidden(step)), predictor.head)
    if isinstance(head, Bayes):
        classes = np.arange(ROWS) % len(head.means)
        return random.normal(head.means[classes], np.sqrt(head.variances[classes]))
    if isinstance(head, Machine | Neighbours):
        known = head.vectors if isinstance(head, Machine) else head.rows
        return random.normal(known[random.integers(len(known), size=ROWS)], 0.3 * known.std(0))
    assert isinstance(head, Dense)
    return random.normal(size=(ROWS, head.weights.shape[1]))


def _is_hidden(step: Scaler | Dense) -> bool:
    return isinstance(step, Dense) and not step.projects


def _undo(step: Scaler | Dense, rows: Array) -> Array:
    if isinstance(step, Dense):
        return np.asarray((rows - step.bias) @ np.linalg.pinv(step.weights).T)
    factors, shifts = step.affine(rows.shape[1])
    return np.asarray((rows - shifts) / factors)
