"""Gathers the candidates, and refuses what cannot be compared before any long work starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from cyclebook.errors import BadInput, suggest
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.files import load_trained
from cyclebook.model.graph import Graph
from cyclebook.results.evaluation import Folds, Goal, Metric, Task
from cyclebook.results.front import ERRORS
from cyclebook.study.evaluate.candidate import Candidate, head_of, task_of
from cyclebook.study.evaluate.data import Dataset
from cyclebook.study.evaluate.detection import Event
from cyclebook.study.evaluate.inputs import is_quantised_for
from cyclebook.study.evaluate.labels import NO_EVENT, Naming, check_varied, key_of, listed
from cyclebook.study.evaluate.parts import parts_for
from cyclebook.study.evaluate.sets import Sets
from cyclebook.study.evaluate.state import state_for
from cyclebook.writing import check_distinct

METRICS: tuple[Metric, ...] = get_args(Metric)
OF_VALUES, OF_SCORES = (*ERRORS, "r2"), ("roc_auc", "average_precision")


def load_graphs(models: Sequence[Any], written: Sequence[Path]) -> list[Graph]:
    """Each gets a name apart from the others' and the files' to be `written`, since records are known by it."""
    for path in written:
        check_distinct(path, [each for each in models if isinstance(each, Path)])
    graphs, names = [load_trained(model) for model in models], {path.stem for path in written}
    for graph in graphs:
        numbered = (f"{graph.name}_{number}" for number in range(2, len(names) + 3))
        graph.name = next(name for name in (graph.name, *numbered) if name not in names)
        names.add(graph.name)
    return graphs


@dataclass(frozen=True)
class Field:
    """What all the candidates share."""

    sets: Sets
    naming: Naming
    event: Event
    cascade: bool
    task: Task | None
    head: int | None
    reset_state: bool | None

    def entered(self, graphs: list[Graph], models: Sequence[object]) -> list[Candidate]:
        candidates = [self.enter(graph, model) for graph, model in zip(graphs, models, strict=True)]
        if self.cascade:
            candidates[0] = self._waking(candidates[0])
        self.check(candidates)
        return candidates

    def baseline_task(self, rivals: list[Candidate], goal: Goal) -> Task:
        guess: Task = "regression" if self.sets.test.y.dtype.kind == "f" else "classification"
        task = rivals[0].task if rivals else self.task or guess
        # A goal that cannot work shows before training.
        metric_for(goal, {task, *(each.task for each in rivals)})
        return task

    def enter(self, graph: Graph, model: object, folds: Folds | None = None) -> Candidate:
        head = head_of(graph, self.head)
        task = task_of(graph, head, self.sets.test, self.task)
        file = str(model) if isinstance(model, Path) else None
        candidate = Candidate(
            graph, task, self.naming, (), head, state_for(graph, self.reset_state), file, folds
        )
        if task == "regression":
            return candidate
        # The event is settled on the validation rows, like all else that could be tuned.
        data = self.sets.scored[-1]
        check_varied(data, *self.naming.of_rows(data)[::-1])
        positive = self.naming.positive(data, self.event.labels, task == "anomaly")
        if task == "anomaly" and not positive:
            labels = listed(self.naming.of_rows(data)[0])
            raise BadInput(f"{data.name} has the labels {labels}. Say which are anomalies with --positive.")
        if task == "classification" and candidate.scores.classes > 2 and not self.event.labels:
            return candidate
        return replace(candidate, positive=positive)

    def _waking(self, first: Candidate) -> Candidate:
        """A cascade's first model may know only whether there is an event, where the data says which."""
        labels = self.naming.of_rows(self.sets.test)[0]
        if first.task != "classification" or first.scores.classes > 2 or len(labels) == 2:
            return first
        if (
            isinstance(graph := first.graph, ClassicalGraph)
            and graph.labels is not None
            and key_of(graph.labels[0]) not in NO_EVENT
        ):
            raise BadInput(
                f"There is no telling which class of {first.name} wakes. Fit it on 0, and 1 for an event."
            )
        return replace(first, task="waking")

    def check(self, candidates: list[Candidate], metric: Metric | None = None) -> None:
        needs_event = self.cascade or self.event.is_stated or metric in OF_SCORES
        for candidate in candidates:
            for data in self.sets.scored:
                candidate.prepare(data)
                if candidate.positive:
                    self.naming.events(data, candidate.positive)
            if needs_event and not candidate.positive_classes:
                remedy = "Name its label with --positive."
                if candidate.task == "regression":
                    remedy = "It predicts a value, so leave out the options of detection."
                raise BadInput(f"There is no telling which event {candidate.name} should detect. {remedy}")
        for data in self.sets.scored:
            _check_one_quantisation(candidates, data)


def metric_for(goal: Goal, tasks: set[Task]) -> Metric:
    of_values = "regression" in tasks
    if of_values and len(tasks) > 1:
        raise BadInput(
            "Some of these models predict a value and some a class. Evaluate them apart, or add --task."
        )
    asked = goal.metric or (
        "rmse" if of_values else "roc_auc" if "anomaly" in tasks and not goal.min_accuracy else "accuracy"
    )
    suited = [each for each in METRICS if (each in OF_VALUES) == of_values]
    metric = next((each for each in suited if each == asked), None)
    if not metric:
        raise BadInput(f"These models cannot be compared by '{asked}'. {suggest(asked, suited)}")
    if (goal.min_accuracy if metric in ERRORS else goal.max_error) is not None:
        option = "--max-error" if metric in ERRORS else "--min-accuracy"
        raise BadInput(f"These models are compared by {metric}, whose target is set with {option}.")
    return metric


def _check_one_quantisation(candidates: list[Candidate], data: Dataset) -> None:
    """Integers of a model's own type are its steps, so they would mean other values to another network."""
    meanings: dict[object, dict[str, tuple[float, int]]] = {}
    for graph in (each.graph for each in candidates if not isinstance(each.graph, ClassicalGraph)):
        for tensor, part in zip(graph.inputs, parts_for(graph, data), strict=True):
            meaning = (tensor.scale, tensor.zero_point) if is_quantised_for(part, tensor) else (1, 0)
            of_part = meanings.setdefault((part.name, *(part.columns or ())), {})
            of_part[graph.name] = meaning
            if len(set(of_part.values())) > 1:
                raise BadInput(
                    f"{part.name} holds {part.x.dtype}, which is taken as quantised already, but "
                    f"{listed(list(of_part))} do not share one scale and zero point. Save the real values as float32."
                )
