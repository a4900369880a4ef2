"""A model under evaluation: what it is for, and what it answers for some rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import expit, softmax

from cyclebook.errors import BadInput, WrongOutput, need_known
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.graph import Graph
from cyclebook.model.scores import Scale, Scores, class_of, is_calibrated, last_layer, real_values, scores_of
from cyclebook.model.tensor import Array, Tensor, value_of
from cyclebook.results.evaluation import Folds, State, Task
from cyclebook.study.evaluate.data import Dataset
from cyclebook.study.evaluate.inputs import checked_input, in_type_of
from cyclebook.study.evaluate.labels import Naming, index_in, is_one_hot, listed, values_of
from cyclebook.study.evaluate.parts import parts_for
from cyclebook.study.evaluate.state import Schedule, schedule_for
from cyclebook.toolchain.batch import run_samples
from cyclebook.toolchain.host import Reference

TASKS: tuple[Task, ...] = ("classification", "regression", "anomaly")
DETECTORS = ("IsolationForest", "OneClassSVM")  # whose first class, -1, is the anomaly
FEWEST_RECONSTRUCTED = 3  # values; with fewer, outputs as many as the inputs are likelier to be classes


@dataclass(frozen=True)
class Answers:
    """A model's answers for each row of a data set, beside the right ones."""

    data: Dataset
    truth: Array  # the number of the class, or a column for each value
    predicted: Array | None  # likewise; None until a reconstruction error has a threshold
    scores: Array | None = None  # a column for each class, higher where it is likelier
    are_probabilities: bool = False
    own_scores: Array | None = None  # as the model gives them, which is what a calibration takes


@dataclass(frozen=True)
class Rows:
    """A data set made ready for one model."""

    data: Dataset
    values: dict[Tensor, Array]  # for each input, as the data has them
    truth: Array
    clipped: float
    schedule: Schedule

    @cached_property
    def inputs(self) -> list[Array]:
        return [in_type_of(tensor, values) for tensor, values in self.values.items()]


@dataclass(frozen=True, eq=False)
class Candidate:
    graph: Graph
    task: Task
    naming: Naming
    positive: Sequence[str] = ()  # the labels of the event to detect
    head: int = 0
    state: State | None = None
    file: str | None = None
    folds: Folds | None = None

    @property
    def name(self) -> str:
        return self.graph.name

    @property
    def reconstructs(self) -> bool:
        return self.task == "anomaly" and not isinstance(self.graph, ClassicalGraph)

    @cached_property
    def scores(self) -> Scores:
        return scores_of(self.graph, self.head)

    @cached_property
    def classes(self) -> list[str]:
        if self.task in ("anomaly", "waking"):
            return ["normal" if self.task == "anomaly" else "other", " or ".join(self.positive)]
        labels = self.graph.labels if isinstance(self.graph, ClassicalGraph) else None
        return self.naming.classes(self.name, labels, self.scores.classes)

    @property
    def positive_classes(self) -> list[int]:
        if self.task != "classification":
            return [] if self.task == "regression" else [1]
        return sorted({index_in(self.classes, label) for label in self.positive} - {-1})

    def prepare(self, data: Dataset) -> Rows:
        """All that can be wrong with the data shows here."""
        truth = self._truth(data)
        usual, values, most_clipped = truth == 0 if self.task == "anomaly" else None, {}, 0.0
        for tensor, part in zip(self.graph.inputs, parts_for(self.graph, data), strict=True):
            values[tensor], clipped = checked_input(self.graph, tensor, part, usual)
            most_clipped = max(most_clipped, clipped)
        return Rows(data, values, truth, most_clipped, schedule_for(data, self.state))

    def answer(self, rows: Rows, on_row: Callable[[int], None]) -> tuple[Answers, list[Array]]:
        """Also each output of the model, as the chip gives it."""
        graph, scored = self.graph, self.task != "regression" and not self.reconstructs
        chosen = class_of(graph, self.head) if scored else None
        own = [self.scores.tensor] if scored and self.scores.graph is graph else []
        values = self._run(graph, rows, [*graph.outputs, *own, *([chosen] if chosen else [])], on_row)
        outputs, tensor = [values[each] for each in graph.outputs], graph.outputs[self.head]
        if not scored:
            real = self._finite(rows, real_values(tensor, values[tensor]))
            if self.task == "regression":
                return Answers(rows.data, rows.truth, real.astype(float)), outputs
            ((source, given),) = rows.values.items()
            misses = real - (real_values(source, given) if given.dtype == source.dtype else given)
            errors = np.einsum("ij,ij->i", misses, misses, dtype=float) / tensor.size
            return Answers(rows.data, rows.truth, None, np.column_stack([-errors, errors])), outputs
        if not own:
            values |= self._run(self.scores.graph, rows, [self.scores.tensor], on_row)
        real = self._finite(rows, self.scores.real(values[self.scores.tensor]))
        return self._classified(rows, real, values[chosen][:, 0] if chosen else None), outputs

    def _classified(self, rows: Rows, real: Array, chosen: Array | None) -> Answers:
        scores, scale = real.astype(float), self.scores.scale
        if scale == Scale.LOGITS:
            scores = softmax(scores, axis=1) if self.scores.count > 1 else expit(scores)
        if self.scores.count == 1:
            scores = np.hstack([-scores if scale == Scale.MARGINS else 1 - scores, scores])
        answers = Answers(
            rows.data,
            rows.truth,
            scores.argmax(1) if chosen is None else chosen,
            scores,
            scale != Scale.MARGINS,
            real,
        )
        if self.task == "anomaly":
            return replace(answers, predicted=1 - np.asarray(answers.predicted), scores=scores[:, ::-1])
        return answers

    def _truth(self, data: Dataset) -> Array:
        if self.task == "classification":
            return self.naming.truth(data, self.classes, self.name)
        if self.task != "regression":
            return self.naming.events(data, self.positive)
        values, size = values_of(data), self.graph.outputs[self.head].size
        if values.shape[1] != size:
            raise BadInput(
                f"{data.name} has {values.shape[1]} value(s) for each row, but {self.name} gives {size:,}. "
                f"Give a .npz file with a y of shape (rows, {size}), or say what the model is for with --task."
            )
        return values

    def _run(
        self, graph: Graph, rows: Rows, wanted: list[Tensor], on_row: Callable[[int], None]
    ) -> dict[Tensor, Array]:
        wanted = list(dict.fromkeys(wanted))
        order, resets = rows.schedule.order, rows.schedule.resets
        found = run_samples(graph, [x[order] for x in rows.inputs], wanted, resets=resets, on_sample=on_row)
        if not isinstance(order, slice):
            found = [each[order.argsort()] for each in found]
        expected = Reference(graph).run([x[0] for x in rows.inputs])
        for tensor, array in zip(wanted, found, strict=True):
            if tensor in graph.outputs and not same_values(array[0], value_of(tensor, expected)):
                raise WrongOutput(
                    f"{self.name}: the quick run on this computer differs from the reference on the first row of "
                    f"{rows.data.name}. Please report this with the model."
                )
        return dict(zip(wanted, found, strict=True))

    def _finite(self, rows: Rows, real: Array) -> Array:
        if not (finite := np.isfinite(real).all(1)).all():
            rows.data.refuse(
                int(finite.argmin()), f"{self.name} gives no finite answer. Check the row's scale."
            )
        return real


def same_values(ours: Array, theirs: Array) -> bool:
    return np.array_equal(ours.ravel(), theirs.ravel(), equal_nan=ours.dtype.kind == "f")


def head_of(graph: Graph, asked: int | None) -> int:
    """Which output is scored."""
    if isinstance(graph, ClassicalGraph) or is_calibrated(graph) or len(graph.outputs) == 1:
        return 0
    if asked is None or not 0 <= asked < len(graph.outputs):
        outputs = [f"{number} {each.sample_shape}" for number, each in enumerate(graph.outputs)]
        raise BadInput(f"{graph.name} has several outputs: {listed(outputs)}. Choose one with --head.")
    return asked


def check_task(task: str | None) -> Task | None:
    if not task:
        return None
    need_known("task", task, TASKS)
    return cast(Task, task)


def task_of(graph: Graph, head: int, data: Dataset, asked: Task | None) -> Task:
    """A classical model says what it is for. A network's last layer, its shapes and the labels tell."""
    if isinstance(graph, ClassicalGraph):
        if graph.labels is None:
            return "regression"
        return "anomaly" if graph.predictor.name in DETECTORS else "classification"
    output, y = graph.outputs[head], data.y
    last = layer.op if (layer := last_layer(graph, output)) else None
    if class_of(graph, head):
        return "classification"
    gives_back = [each.size for each in graph.inputs] == [output.size]
    if asked == "anomaly" and not gives_back:
        raise BadInput(
            f"{graph.name} does not give back its input, so it has no reconstruction error. Drop --task."
        )
    if asked or last == "SOFTMAX":
        return asked or "classification"
    if y.ndim > 1:
        return "classification" if is_one_hot(y) else "regression"
    labels = len(np.unique(y))
    if gives_back and output.size >= FEWEST_RECONSTRUCTED and labels <= max(output.size // 4, 2):
        return "anomaly"
    graded = y.dtype.kind == "f" or (y.dtype.kind in "iu" and labels > 2 and last != "LOGISTIC")
    return "regression" if output.size == 1 and graded else "classification"
