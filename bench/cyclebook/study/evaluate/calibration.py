"""Fits Platt's or isotonic curves to a model's scores on the validation data."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from cyclebook.errors import BadInput, need_known
from cyclebook.model.calibrated import Calibration, Curve, Method, calibration_layer, evidence
from cyclebook.model.files import CALIBRATION_MARK, read_model
from cyclebook.model.graph import Graph
from cyclebook.model.scores import is_calibrated
from cyclebook.model.tensor import Array
from cyclebook.study.evaluate.candidate import Answers, Candidate
from cyclebook.study.evaluate.data import Dataset
from cyclebook.study.evaluate.labels import listed
from cyclebook.study.evaluate.splits import folds_of
from cyclebook.toolchain.batch import quantised, run_samples
from cyclebook.writing import write_whole

METHODS: tuple[Method, ...] = ("platt", "isotonic")
SUFFIX = ".calibrated"


def check_method(name: str | None) -> Method | None:
    if not name:
        return None
    name = {"sigmoid": "platt"}.get(name, name)  # scikit-learn's name for it
    need_known("calibration", name, METHODS)
    return cast(Method, name)


def check_calibratable(candidate: Candidate, validation: Dataset) -> None:
    if candidate.task not in ("classification", "waking"):
        raise BadInput(
            f"{candidate.name} is not a classifier, so it has no scores to calibrate. Drop --calibrate."
        )
    if is_calibrated(candidate.graph):
        raise BadInput(f"{candidate.name} has been calibrated already. Give the file that it was made from.")
    counts = np.bincount(candidate.prepare(validation).truth, minlength=len(candidate.classes))
    if absent := [name for name, count in zip(candidate.classes, counts, strict=True) if not count]:
        raise BadInput(
            f"{validation.name} has no row labelled {listed(absent)}, and a calibration needs every class."
        )


def calibrated(candidate: Candidate, validation: Answers, method: Method, folder: Path) -> Candidate:
    """Writes the model with its calibration, and returns it as it is read back."""
    calibration = _fit(candidate, validation, method, slice(None))
    source = candidate.graph.source + CALIBRATION_MARK + calibration.model_dump_json().encode()
    path = folder / f"{candidate.name}{SUFFIX}"
    write_whole(path, source)
    return replace(candidate, graph=read_model(source, path), head=0, file=str(path))


def held_out_answers(candidate: Candidate, validation: Answers, method: Method) -> Answers:
    """Each row's answer from curves that were fitted without it, so that calibrating earns no false credit."""
    assert validation.own_scores is not None
    scores = replace(candidate.scores, tensor=candidate.scores.tensor.like((1, candidate.scores.count)))
    given = (
        quantised(validation.own_scores, scores.tensor)
        if scores.tensor.quantization
        else validation.own_scores
    )
    probabilities = np.empty((len(given), scores.classes))
    for fitted_on, held in folds_of(validation.data, validation.truth):
        layer = calibration_layer(scores, _fit(candidate, validation, method, fitted_on))
        alone = Graph(candidate.name, [layer], layer.inputs, layer.outputs, b"")
        (probabilities[held],) = run_samples(alone, [given[held]], layer.outputs[1:])
    return replace(
        validation, predicted=probabilities.argmax(1), scores=probabilities, are_probabilities=True
    )


def _fit(candidate: Candidate, answers: Answers, method: Method, rows: Array | slice) -> Calibration:
    assert answers.own_scores is not None
    columns, truth = evidence(candidate.scores, answers.own_scores[rows], method).T, answers.truth[rows]
    fit, first = _platt if method == "platt" else _isotonic, len(columns) == 1
    curves = [fit(scores.astype(float), truth == number) for number, scores in enumerate(columns, first)]
    return Calibration(method=method, head=candidate.head, curves=curves)


def _platt(scores: Array, events: Array) -> Curve:
    """Platt's targets stop short of 0 and 1, so each row counts a little for the other side too."""
    some, others = events.sum(), (~events).sum()
    targets = np.where(events, (some + 1) / (some + 2), 1 / (others + 2))
    centre, spread = scores.mean(), scores.std() or 1
    twice, sides = np.tile((scores - centre) / spread, 2)[:, None], np.repeat([1, 0], len(scores))
    fitted = LogisticRegression(C=1e12, tol=1e-8).fit(twice, sides, np.r_[targets, 1 - targets])
    slope = fitted.coef_.item() / spread
    return [(slope, fitted.intercept_.item() - slope * centre)]


def _isotonic(scores: Array, events: Array) -> Curve:
    fitted = IsotonicRegression().fit(scores, events)
    return list(zip(fitted.X_thresholds_.tolist(), fitted.y_thresholds_.tolist(), strict=True))
