"""A model with a calibration after it: the layer, and the file that holds both.

The file is the model's own bytes, then `CALIBRATION_MARK` of files.py, then the calibration as JSON.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from cyclebook.errors import BadInput
from cyclebook.model.call import Argument, Call, type_of
from cyclebook.model.classical import stages
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.graph import Graph, Layer, Operation
from cyclebook.model.scores import Scale, Scores, scores_of
from cyclebook.model.tensor import Array, Tensor

Method = Literal["platt", "isotonic"]
Number = Annotated[float, Field(gt=-3e38, lt=3e38)]
Curve = Annotated[list[tuple[Number, Number]], Field(min_length=1)]

LEAST_PROBABILITY = 2.0**-24  # one less this is still a float32


class Calibration(BaseModel, frozen=True):
    method: Method
    head: int = Field(ge=0)
    # One for each class, or one for the second of two: Platt's slope and offset, or (score, probability) knots.
    curves: list[Curve]


@dataclass(eq=False)
class Recalibrate(Operation):
    scores: Scores
    calibration: Calibration

    def lower(self) -> list[Call]:
        x, scores, curves = self.input, self.scores, self.calibration.curves
        params = {
            **{"scores": scores.count, "classes": scores.classes, "in_type": type_of(x)},
            **{"in_zero": x.zero_point, "scale": x.scale, "kind": scores.scale},
            **{"isotonic": self.calibration.method == "isotonic", "least": _least(scores)},
        }
        arguments: dict[str, Argument] = {
            "input": x,
            "curves": np.concatenate(curves, dtype=np.float32).ravel(),
            "starts": np.cumsum([0, *map(len, curves)], dtype=np.int32),
            "output": self.output,
        }
        floats = 60 + 2 * scores.count * (scores.scale == Scale.LOGITS)
        work = stages.Work(len(curves) * floats, len(curves) * floats, 0, 8 * len(curves))
        return [stages.priced("recalibrate", params, arguments, work)]


def evidence(scores: Scores, real: Array, method: Method) -> Array:
    """What each curve takes, a column for each, as cb_evidence works it out."""
    if scores.scale == Scale.PROBABILITIES and method == "platt":
        shares = real.astype(float).clip(_least(scores), 1 - _least(scores))
        real = np.log(shares / (1 - shares))
    elif scores.scale == Scale.LOGITS and scores.count > 1:
        second, best = np.sort(real)[:, -2:].T[:, :, None]
        real = real - np.where(real == best, second, best)
    return real[:, -1:] if scores.classes == 2 else real


def calibration_layer(scores: Scores, calibration: Calibration) -> Layer:
    """Its outputs are the class and the probabilities."""
    both = stages.row("calibrated", 1 + scores.classes, np.int32)
    outputs = [Tensor("class", (1,), np.dtype(np.int32)), stages.row("probabilities", scores.classes)]
    knots = Tensor("parameters", (sum(map(len, calibration.curves)), 2), np.dtype(np.float32))
    layer = Layer("calibration", calibration.method.upper(), [scores.tensor], outputs, parameters=[knots])
    layer.add(Recalibrate([scores.tensor], both, scores, calibration))
    for output, offset in zip(outputs, (0, 4), strict=True):
        layer.add(stages.Field([both], output, offset))
    return layer


def read_calibrated(graph: Graph, text: bytes, source: bytes, path: Path) -> Graph:
    """`graph` is the model that the file starts with, and `text` what follows the mark."""
    damaged = BadInput(
        f"{path} has a damaged calibration. Make it again with `cyclebook evaluate --calibrate`."
    )
    try:
        calibration = Calibration.model_validate_json(text)
    except ValidationError:
        raise damaged from None
    if calibration.head >= len(graph.outputs) or (isinstance(graph, ClassicalGraph) and graph.labels is None):
        raise damaged
    scores = scores_of(graph, calibration.head)
    if len(calibration.curves) != (scores.classes if scores.classes > 2 else 1):
        raise damaged
    return replace(with_calibration(scores, calibration), source=source)


def with_calibration(scores: Scores, calibration: Calibration) -> Graph:
    layer, before = calibration_layer(scores, calibration), scores.graph.layers
    for operation in layer.operations:
        operation.layer = len(before)
    return replace(scores.graph, layers=[*before, layer], outputs=layer.outputs)


def _least(scores: Scores) -> float:
    return min(scores.tensor.scale / 2, 0.25) if scores.tensor.quantization else LEAST_PROBABILITY
