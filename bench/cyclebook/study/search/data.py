"""The rows that a search trains on, and those that it chooses on."""

import math
from dataclasses import dataclass

import numpy as np

from cyclebook.errors import need
from cyclebook.model.files import Described, load_model
from cyclebook.model.tensor import Shape
from cyclebook.results.reading import Warn
from cyclebook.study.evaluate.csv_file import Reading
from cyclebook.study.evaluate.data import Data, Dataset, read_data
from cyclebook.study.evaluate.inputs import LARGEST_FLOAT, columns_for, long_axes, numbers_in
from cyclebook.study.evaluate.labels import Naming, by_key, listed
from cyclebook.study.evaluate.sets import Sets, without_leaks
from cyclebook.study.evaluate.splits import folds_of
from cyclebook.study.search.trainers import Rows
from cyclebook.toolchain.batch import quantised, run_samples
from cyclebook.toolchain.cache import content_key

USER = "the search"


@dataclass(frozen=True)
class Task:
    training: Rows
    validation: Rows
    labels: list[str]  # in the order of a network's outputs

    @property
    def key(self) -> str:
        return content_key(*(each.tobytes() for each in (*self.training, *self.validation)))

    def accuracy(self, file: Described) -> float:
        """Of an int8 file on the validation rows, with the very answers that the chip would give."""
        graph = load_model(file)
        (answers,) = run_samples(graph, [quantised(self.validation.x, graph.inputs[0])], graph.outputs)
        return float(np.mean(answers.argmax(1) == self.validation.y))


def read_task(data: Data, validation: Data | None, shape: Shape | None, reading: Reading, warn: Warn) -> Task:
    """With no `validation`, a fifth of the subjects is held out, or else a run of each class's rows."""
    whole = read_data(data, reading=reading)
    need(
        not whole.is_joined,
        f"{whole.name} holds {listed(list(whole.parts))}, and a search makes networks of one input. Name it x.",
    )
    labels, size = _labels(whole), whole.x[0].size
    shape = shape or whole.x.shape[1:] or (1,)
    need(
        math.prod(shape) == size,
        f"A row of {whole.name} has {size:,} values, which --shape {shape} does not.",
    )
    if validation is None:
        training, held = (whole[rows] for rows in folds_of(whole, Naming().truth(whole, labels, USER))[0])
    else:
        held = read_data(validation, "the validation data", reading)
        training = without_leaks(Sets(held, train=whole), [], False, warn).train or whole

    axes = long_axes(shape if whole.x.ndim == 2 else whole.x.shape[1:])

    def rows_of(part: Dataset) -> Rows:
        x = numbers_in(part, columns_for(part, whole.columns, USER), LARGEST_FLOAT)
        alike = x.shape[1] == size and (part.x.ndim == 2 or long_axes(part.x.shape[1:]) == axes)
        need(
            alike, f"{part.name} has rows of {part.x.shape[1:]}, not {shape}. Give both files the same form."
        )
        return Rows(x.reshape(-1, *shape).astype(np.float32), Naming().truth(part, labels, whole.name))

    task = Task(rows_of(training), rows_of(held), labels)
    absent = [labels[each] for each in np.setdiff1d(task.validation.y, task.training.y)]
    need(
        not absent, f"Every row labelled {listed(absent)} is held out. Add rows, or give other --validation."
    )
    return task


def _labels(data: Dataset) -> list[str]:
    labels = by_key(np.array(Naming().of_rows(data)[0]))[0]
    are_classes = data.y.dtype.kind != "f" and 2 * len(labels) <= len(data)
    need(
        are_classes, f"{data.name} has {len(labels):,} labels in {len(data):,} rows. A search needs classes."
    )
    return labels
