"""Where a classifier's graph has its class and its scores, and what the scores mean."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from cyclebook.model.classical.build import ClassicalGraph, build_graph
from cyclebook.model.graph import Graph, Layer
from cyclebook.model.tensor import Array, Tensor

CALIBRATIONS = ("PLATT", "ISOTONIC")  # the operators of the layer that calibrates


class Scale(IntEnum):
    """cb_scale_of_scores of recalibrate.h."""

    PROBABILITIES, LOGITS, MARGINS = range(3)


@dataclass(frozen=True)
class Scores:
    graph: Graph  # that computes them, which is not always the one that gives the class
    tensor: Tensor
    count: int  # of its first values: one for each class, or for two classes the second's alone
    scale: Scale

    @property
    def classes(self) -> int:
        return max(self.count, 2)

    def real(self, rows: Array) -> Array:
        """From the tensor's values, a row for each sample."""
        return real_values(self.tensor, rows.reshape(len(rows), -1)[:, : self.count])


def real_values(tensor: Tensor, values: Array) -> Array:
    """In float32, as the chip would work them out."""
    if not tensor.quantization:
        return values
    return (values.astype(np.float32) - np.float32(tensor.zero_point)) * np.float32(tensor.scale)


def last_layer(graph: Graph, tensor: Tensor) -> Layer | None:
    """The layer that computes a tensor, looking back through changes of shape and type."""
    for layer in reversed(graph.layers):
        if tensor in layer.outputs:
            if not (layer.is_view or layer.op in ("QUANTIZE", "DEQUANTIZE")):
                return layer
            tensor = layer.activations[0]
    return None


def is_calibrated(graph: Graph) -> bool:
    return graph.layers[-1].op in CALIBRATIONS


def class_of(graph: Graph, head: int) -> Tensor | None:
    """The output that holds the number of the class, if there is one."""
    if isinstance(graph, ClassicalGraph) or is_calibrated(graph):
        return graph.outputs[0]
    layer = last_layer(graph, graph.outputs[head])
    return layer.output if layer and layer.op == "ARG_MAX" and layer.output.size == 1 else None


def scores_of(graph: Graph, head: int = 0) -> Scores:
    """`head` is the number of a network's output."""
    if is_calibrated(graph) or (isinstance(graph, ClassicalGraph) and len(graph.outputs) > 1):
        return Scores(graph, graph.outputs[1], graph.outputs[1].size, Scale.PROBABILITIES)
    if isinstance(graph, ClassicalGraph):
        return _margins(graph)
    tensor = graph.outputs[head]
    if (layer := last_layer(graph, tensor)) and class_of(graph, head):
        layer = last_layer(graph, tensor := layer.input)
    normalised = layer is not None and layer.op in ("SOFTMAX", "LOGISTIC")
    return Scores(graph, tensor, tensor.size, Scale.PROBABILITIES if normalised else Scale.LOGITS)


def _margins(graph: ClassicalGraph) -> Scores:
    """What scikit-learn's `decision_function` gives, for a model with no probabilities."""
    assert graph.labels is not None
    if graph.predictor.pairwise and not graph.predictor.ranked:  # bare votes are too coarse to rank by
        graph = build_graph(graph.name, replace(graph.predictor, ranked=True), graph.source, graph.interface)
    choosing = next(layer for layer in graph.layers if layer.op == "DECIDE").operations[0]
    return Scores(graph, choosing.input, int(choosing.lower()[0].params["count"]), Scale.MARGINS)
