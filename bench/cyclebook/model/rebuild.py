"""A classical model again, with integers for its input or with no probabilities."""

from dataclasses import replace

import numpy as np

from cyclebook.errors import BadInput
from cyclebook.model.calibrated import Recalibrate, with_calibration
from cyclebook.model.classical.build import ClassicalGraph, build_graph
from cyclebook.model.graph import Graph
from cyclebook.model.interface import Interface
from cyclebook.model.scores import scores_of


def with_interface(graph: Graph, interface: Interface) -> Graph:
    if not isinstance(graph, ClassicalGraph) or (interface.class_only and graph.labels is None):
        kind = "a regressor" if isinstance(graph, ClassicalGraph) else "a network"
        takers = "classifiers" if interface.class_only else "models"
        raise BadInput(
            f"{graph.name} is {kind}, and {interface.option} is for classical {takers}. Leave it out."
        )
    last = next((each for each in graph.operations if isinstance(each, Recalibrate)), None)
    own = replace(interface, class_only=False) if last else interface  # its class needs the probabilities
    with np.errstate(all="ignore"):
        graph = build_graph(graph.name, graph.predictor, graph.source, own)
    if not last:
        return graph
    graph = with_calibration(scores_of(graph), last.calibration)
    assert isinstance(graph, ClassicalGraph)
    return replace(graph, outputs=graph.outputs[: 2 - interface.class_only], interface=interface)
