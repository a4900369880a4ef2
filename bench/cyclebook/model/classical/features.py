"""The features of a window of readings, as the first layer of a classical model. window_features.h defines them."""

from dataclasses import dataclass

import numpy as np

from cyclebook.model.call import Argument, Call, Scratch
from cyclebook.model.classical.parts import Windows
from cyclebook.model.classical.stages import Work, priced, row
from cyclebook.model.graph import Layer, Operation, Unsupported, require
from cyclebook.model.tensor import Array, Tensor

SHORTEST, LONGEST = 8, 16_384  # steps of a window
LARGEST_READING = 1e10  # the power of the longest window is still a float32
TIME_FEATURES = ("mean", "deviation", "minimum", "maximum", "change", "crossings")


@dataclass(eq=False)
class Summarise(Operation):
    windows: Windows

    def lower(self) -> list[Call]:
        steps, channels, octaves = self.windows.steps, self.windows.channels, octaves_of(self.windows)
        arguments: dict[str, Argument] = {"input": self.input, "places": None, "turns": None, "work": None}
        bins = 1 << octaves if octaves else 0
        if bins:
            turns = np.exp(-1j * np.pi * np.arange(bins // 2 + 1) / bins).astype(np.complex64)
            arguments |= {
                "places": _places(octaves),
                "turns": turns.view(np.float32),
                "work": Scratch(8 * bins),
            }
        floats = 7 * steps + bins * (4 * octaves + 12) + 30 * octaves
        work = Work(
            channels * (14 * steps + bins * (3 * octaves + 12)), 1.2 * channels * floats, 0, channels * bins
        )
        params = {"steps": steps, "channels": channels, "octaves": octaves}
        return [priced("window_features", params, arguments | {"output": self.output}, work)]


def octaves_of(windows: Windows) -> int:
    """Of the spectrum, once the window is padded to a power of two."""
    return (windows.steps - 1).bit_length() - 1 if windows.spectral else 0


def feature_names(windows: Windows) -> list[str]:
    """Those of one channel."""
    octaves = [f"octave{number}" for number in range(octaves_of(windows))]
    return [*TIME_FEATURES, *(["peak", "centroid", *octaves] if octaves else [])]


def features_layer(windows: Windows, features: Tensor | None = None) -> Layer:
    steps, channels, octaves = windows.steps, windows.channels, octaves_of(windows)
    if not SHORTEST <= steps <= LONGEST:
        raise Unsupported(
            f"its windows have {steps:,} steps, and from {SHORTEST} to {LONGEST:,} are supported."
        )
    count = channels * len(feature_names(windows))
    features = features or row("features", count)
    require(features.size == count, "its features do not fit the step after them")
    window = Tensor("window", (1, steps, channels), np.dtype(np.float32))
    # A square for each step; then three turns for four bins in every two octaves, and each bin's power.
    multiplications = steps + ((3 * (octaves // 2) + 5) << octaves if octaves else 0)
    layer = Layer("features", "WINDOW_FEATURES", [window], [features], macs=channels * multiplications)
    layer.add(Summarise([window], features, windows))
    return layer


def _places(octaves: int) -> Array:
    """For each step, its float in the transform's input: two steps make a point, in bit-reversed order."""
    points = np.arange(1 << octaves).reshape([2] * octaves).T.ravel()
    return np.asarray(2 * points[:, None] + np.arange(2), np.uint16).ravel()
