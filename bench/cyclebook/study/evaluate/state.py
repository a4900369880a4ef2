"""Whether a model's state lasts from row to row, and where it is reset."""

from dataclasses import dataclass

import numpy as np

from cyclebook.model.graph import Graph, state_of
from cyclebook.model.tensor import Array
from cyclebook.results.evaluation import State
from cyclebook.study.evaluate.data import Dataset
from cyclebook.study.evaluate.labels import by_key

# The converter fuses only an LSTM that is not stateful, so in training this state began each window at zero.
FOR_ONE_WINDOW = "UNIDIRECTIONAL_SEQUENCE_LSTM"


@dataclass(frozen=True)
class Schedule:
    order: Array | slice  # in which the rows run
    resets: Array | None = None  # in that order, whether the state is reset before each


def state_for(graph: Graph, reset: bool | None) -> State | None:
    """Unless the user says, it is as in training: variables and SVDFs are there to remember earlier rows."""
    holders = {layer.op for layer in graph.layers if state_of(layer.operations)}
    if not holders:
        return None
    return "reset" if (holders == {FOR_ONE_WINDOW} if reset is None else reset) else "kept"


def schedule_for(data: Dataset, state: State | None) -> Schedule:
    """Where state is kept, each subject's rows are one recording."""
    if state == "reset":
        return Schedule(slice(None), np.ones(len(data), bool))
    if state is None or data.subject is None:
        return Schedule(slice(None))
    subjects = by_key(data.subject)[1]
    order = np.argsort(subjects, kind="stable")
    return Schedule(order, np.diff(subjects[order], prepend=-1) != 0)
