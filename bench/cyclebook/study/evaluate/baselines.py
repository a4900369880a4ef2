"""Trains the cheap models that a network has to beat."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from cyclebook.errors import BadInput
from cyclebook.model.classical.build import MOST_CLASSES, MOST_FEATURES
from cyclebook.model.classical.features import LARGEST_READING, LONGEST, SHORTEST
from cyclebook.model.files import read_model
from cyclebook.model.graph import Graph
from cyclebook.model.tensor import Array, Tensor
from cyclebook.results.evaluation import Folds
from cyclebook.results.reading import Warn
from cyclebook.study.classical import LARGEST_FEATURE
from cyclebook.study.evaluate.data import Dataset
from cyclebook.study.evaluate.features import WindowFeatures
from cyclebook.study.evaluate.inputs import (
    check_same_order,
    checked_values,
    columns_for,
    long_axes,
    numbers_in,
)
from cyclebook.study.evaluate.labels import Naming, by_key, check_varied, distinct, values_of
from cyclebook.study.evaluate.splits import folds_of, has_subjects
from cyclebook.writing import write_whole

Front = tuple[list[Any], Any]  # a pipeline's first steps, and what they make of the training rows

TREES, ROUNDS = 20, 30
WORTHWHILE = 0.01  # of accuracy or R2 over the folds, within which the cheaper setting wins


class Baseline(NamedTuple):
    graph: Graph
    path: Path
    folds: Folds


@dataclass(frozen=True)
class Family:
    """`settings` run from the cheapest, or the most cautious, up."""

    make: Callable[..., Any]
    settings: list[dict[str, Any]]
    scaled: bool = False

    def pipeline(self, setting: dict[str, Any]) -> Pipeline:
        return make_pipeline(*[StandardScaler()] * self.scaled, self.make(**setting))


def families(classifies: bool) -> dict[str, Family]:
    kind = "Classifier" if classifies else "Regressor"

    def forest(**setting: Any) -> Any:
        return getattr(ensemble, f"RandomForest{kind}")(TREES, max_features="sqrt", random_state=0, **setting)

    def boosting(**setting: Any) -> Any:
        fixed = {"learning_rate": 0.25, "max_features": 0.5, "max_bins": 63, "early_stopping": False}
        return getattr(ensemble, f"HistGradientBoosting{kind}")(
            max_iter=ROUNDS, random_state=0, **fixed, **setting
        )

    def logistic(**setting: Any) -> Any:
        return linear_model.LogisticRegression(max_iter=1000, **setting)

    linear = {"logistic": Family(logistic, [{"C": 0.03}, {"C": 1}], scaled=True)}
    if not classifies:
        linear = {"linear": Family(linear_model.Ridge, [{"alpha": 100}, {"alpha": 1}], scaled=True)}
    return linear | {
        "forest": Family(forest, [{"max_leaf_nodes": 24}, {"max_leaf_nodes": 96}]),
        "boosting": Family(boosting, [{"max_depth": 2}, {"max_depth": 4}]),
    }


def path_of(family: str, folder: Path) -> Path:
    return folder / f"baseline_{family}.joblib"


def baseline_paths(folder: Path) -> list[Path]:
    """All that might be written."""
    return [path_of(family, folder) for family in families(True) | families(False)]


@dataclass(frozen=True)
class Trainer:
    classifies: bool
    naming: Naming
    channels: int | None
    progress: Callable[[str], None]
    warn: Warn

    def train(self, train: Dataset, scored: list[Dataset], folder: Path) -> list[Baseline]:
        """Writes each family's best over the folds, fitted again on all the rows."""
        y, x = _targets(train, self.classifies, self.naming), _features_or_windows(train, self.channels)
        for data in scored:
            self._check_alike(data, train, x, y)
        folds = folds_of(train, y if self.classifies else None)
        if not has_subjects(train):
            self.warn(
                f"{train.name} names no two subjects, so the folds go by rows, which may flatter a baseline."
            )
        fronts: dict[str, Front] = {"given": ([], x)}
        if x.ndim == 3:
            steps = {"time": WindowFeatures(spectral=False), "time and spectral": WindowFeatures()}
            fronts = {name: ([("features", step)], step.fit_transform(x)) for name, step in steps.items()}
        trained = []
        # One thread gives the same model on every computer, and the data is too small to gain from more.
        with threadpool_limits(1):
            for name, family in families(self.classifies).items():
                tried = []
                for (kind, (_, features)), setting in product(fronts.items(), family.settings):
                    self.progress(f"Training the {name} baseline on the {kind} features, with {setting}")
                    scores = _fold_scores(family.pipeline(setting), features, y, folds, train)
                    figures: dict[str, Any] = {"scores": scores, "mean": np.mean(scores), "settings": setting}
                    tried.append(Folds(by_subject=has_subjects(train), features=kind, **figures))
                best = next(each for each in tried if each.mean >= max(n.mean for n in tried) - WORTHWHILE)
                first, features = fronts[best.features]
                model = Pipeline([*first, *family.pipeline(best.settings).fit(features, y).steps])
                joblib.dump(model, file := io.BytesIO(), compress=3)
                path = path_of(name, folder)
                # From these bytes, since another run may write to the same folder.
                trained.append(Baseline(read_model(file.getvalue(), path), path, best))
        for each in trained:
            write_whole(each.path, each.graph.source)
        return trained

    def _check_alike(self, data: Dataset, train: Dataset, x: Any, y: Array) -> None:
        """What would stop the scoring shows before the training."""
        names = list(x.columns) if isinstance(x, pd.DataFrame) else None
        if names is None:
            check_same_order(train, data)
        checked_values(
            data, Tensor("x", x.shape[1:], np.dtype(np.float32)), names, LARGEST_FEATURE, "a baseline"
        )
        if self.classifies:
            self.naming.truth(data, distinct(y)[0], "the training data")


def _fold_scores(
    model: Any, x: Any, y: Array, folds: list[tuple[Array, Array]], train: Dataset
) -> list[float]:
    if y.dtype.kind != "f" and any(len(np.unique(y[fitted_on])) < 2 for fitted_on, _ in folds):
        raise BadInput(
            f"A fold of {train.name} is left with a single class. Give each class rows of several subjects."
        )
    if y.dtype.kind == "f" and any(len(held) < 2 for _, held in folds):
        raise BadInput(f"A fold of {train.name} has one row, which is too few to score. Add more.")
    return list(map(float, cross_val_score(model, x, y, cv=folds, error_score="raise")))


def _targets(train: Dataset, classifies: bool, naming: Naming) -> Array:
    if not classifies:
        if (values := values_of(train)).shape[1] > 1:
            raise BadInput(
                f"{train.name} has {values.shape[1]} values for each row, and a baseline predicts one."
            )
        return values[:, 0]
    labels, codes = naming.of_rows(train)
    names, merged = by_key(np.array(labels))
    if len(names) > MOST_CLASSES:
        raise BadInput(
            f"{train.name} has {len(names):,} different labels, and up to {MOST_CLASSES} classes are supported. "
            "If they are values, add --task regression."
        )
    check_varied(train, merged[codes], names)
    # Numbers stay numbers, so that the file's own `predict` gives what the user's labels were.
    return (
        train.y
        if train.y.ndim == 1 and train.y.dtype.kind in "iub" and not naming.names
        else np.array(names)[merged[codes]]
    )


def _features_or_windows(train: Dataset, channels: int | None) -> Any:
    """Windows if the rows have two axes, or if `channels` says how a flat row folds into them."""
    shape = train.x.shape[1:]
    if len(shape) > 2:  # as for a network's 2-D layers
        shape = (*long_axes(shape), 1)[: max(len(long_axes(shape)), 2)]
    size = int(np.prod(shape))
    if channels is not None:
        if channels < 1 or size % channels:
            raise BadInput(
                f"A row of {train.name} has {size:,} values, which {channels} channels do not divide."
            )
        shape = size // channels, channels
    if len(shape) < 2:
        if size > MOST_FEATURES:
            raise BadInput(f"{train.name} has {size:,} features, and up to {MOST_FEATURES:,} are supported.")
        x = numbers_in(train, None, LARGEST_FEATURE).astype(np.float32)
        return x if train.columns is None else pd.DataFrame(x, columns=_unique_names(train))
    if len(shape) > 2 or not SHORTEST <= shape[0] <= LONGEST:
        raise BadInput(
            f"{train.name} has rows of shape {shape}. A baseline takes features, or windows of (steps, channels) "
            f"with {SHORTEST} to {LONGEST:,} steps. Reshape x to one or the other."
        )
    return numbers_in(train, None, LARGEST_READING).reshape(-1, *shape)


def _unique_names(train: Dataset) -> list[str]:
    assert train.columns is not None
    columns_for(train, train.columns, "a baseline")  # refuses a name that is there twice
    return train.columns
