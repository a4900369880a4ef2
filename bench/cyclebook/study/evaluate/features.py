"""The first step of a pipeline that takes windows of readings."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from cyclebook.errors import BadInput
from cyclebook.model.classical.features import (
    LARGEST_READING,
    LONGEST,
    SHORTEST,
    feature_names,
    features_layer,
)
from cyclebook.model.classical.parts import Windows
from cyclebook.model.graph import Graph
from cyclebook.model.tensor import Array
from cyclebook.study.evaluate.data import Dataset
from cyclebook.study.evaluate.inputs import numbers_in
from cyclebook.toolchain.batch import run_samples


class WindowFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Time features of each channel, and spectral ones too, from windows of shape (rows, steps, channels).

    It runs the chip's own kernel, so training sees the very bits that the chip will.
    """

    __module__ = "cyclebook"  # the name that saved models know it by

    def __init__(self, spectral: bool = True) -> None:
        self.spectral = spectral

    def fit(self, x: Any, y: Any = None) -> Self:
        windows = _windows(x)
        some = windows[:: -(-len(windows) // 1000)].astype(float)
        self.steps_, self.means_, self.deviations_ = windows.shape[1], some.mean((0, 1)), some.std((0, 1))
        return self

    def transform(self, x: Any) -> Array:
        windows, layer = _windows(x), features_layer(self._fitted_on)
        if windows.shape[1:] != layer.input.sample_shape:
            raise BadInput(
                f"WindowFeatures was fitted on windows of {layer.input.sample_shape}, not {windows.shape[1:]}."
            )
        alone = Graph("features", [layer], layer.inputs, layer.outputs, b"")
        return run_samples(alone, [windows], layer.outputs)[0]

    def get_feature_names_out(self, channels: Any = None) -> Array:
        channels = range(len(self.means_)) if channels is None else channels
        return np.array(
            [f"{name}_{each}" for each in channels for name in feature_names(self._fitted_on)], object
        )

    @property
    def _fitted_on(self) -> Windows:
        return Windows(self.steps_, len(self.means_), self.spectral)


def _windows(given: Any) -> Array:
    x = np.asarray(given)
    if x.ndim != 3 or not x.size or not SHORTEST <= x.shape[1] <= LONGEST or x.dtype.kind not in "fiub":
        raise BadInput(
            f"Windows are numbers of shape (rows, steps, channels), with {SHORTEST} to {LONGEST:,} steps. "
            f"These are {x.dtype} of shape {x.shape}."
        )
    numbers_in(Dataset(x, x, name="The windows"), None, LARGEST_READING)
    return x
