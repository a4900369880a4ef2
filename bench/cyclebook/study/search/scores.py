"""Members' accuracies, each worked out once and kept in the search's folder.

A search is seeded, so it resumes by running again from the start with these. They hold for every board.
"""

import pickle
import random
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from cyclebook.model.builder.quantise import Weights
from cyclebook.model.tensor import Array
from cyclebook.results.base import Results
from cyclebook.results.searches import AccuracySource, Ranked
from cyclebook.study.search.data import Task
from cyclebook.study.search.space import Member, Space, on_workers
from cyclebook.study.search.supernet import Supernet
from cyclebook.study.search.trainers import Alone, Drawn, Trainer, Yours
from cyclebook.study.search.users import helpers_of
from cyclebook.study.sweep import Workers
from cyclebook.toolchain.cache import content_key
from cyclebook.writing import replacing_path


class Capacity:
    """With no data, MACs stand in for accuracy."""

    source: AccuracySource = "capacity"
    task = None

    def of(self, members: Sequence[Member], doing: str) -> list[float]:
        return [each.network.macs for each in members]

    def weights(self, member: Member) -> Weights:
        return {}

    def ranked(self, count: int) -> Results[Ranked]:
        return Results()


class Scores:
    def __init__(
        self,
        space: Space,
        task: Task,
        trainer: AccuracySource | Callable[..., Any],
        epochs: int,
        seed: int,
        folder: Path,
        workers: Workers,
        progress: Callable[[str], None],
    ) -> None:
        self.task, self._space, self._seed = task, space, seed
        self._workers, self._progress = workers, progress
        self._folder = (
            folder
            / content_key(space.key, task.key, repr((epochs, seed, metadata.version("cyclebook"))))[:16]
        )
        self._alone = Alone(task.training, task.validation, epochs, seed)
        self._trainer: Trainer = self._alone
        self.source: AccuracySource = "yours" if callable(trainer) else trainer
        self._name: str = self.source
        self.supernet = Supernet(space) if trainer == "supernet" else None
        if self.supernet:
            self.vector = self._trained(self.supernet, epochs)
            calibration = task.training.calibration()
            self._trainer = Drawn(self.supernet.sharing, self.vector, calibration, task.validation)
        elif callable(trainer):
            import cloudpickle

            code = cloudpickle.dumps(trainer, pickle.HIGHEST_PROTOCOL)
            self._trainer = Yours(code, task.training, task.validation)
            self._name = content_key(code, *helpers_of(trainer))[:16]

    def of(self, members: Sequence[Member], doing: str) -> list[float]:
        if self.supernet:
            for each in members:
                self.supernet.mask(each)  # or it is refused
        return self._scored(members, self._trainer, self._name, doing)

    def weights(self, member: Member) -> Weights:
        if isinstance(self._trainer, Drawn):
            return self._trainer.weights(member.network)
        stored = self._stored(f"{self._name}/{member.key}")
        names = (name for name in member.network.kernel_shapes if f"{name} kernel" in stored)
        return {name: (stored[f"{name} kernel"], stored[f"{name} bias"]) for name in names}

    def ranked(self, count: int) -> Results[Ranked]:
        """Members drawn at random, scored by the supernet and also trained alone."""
        draw = random.Random(self._seed)
        draws = 3 * count if self.supernet else 0  # in a small space, some repeat
        drawn = (self._space.member(self._space.drawn(draw)) for _ in range(draws))
        members = list({each.key: each for each in drawn}.values())[:count]
        doing = "Checking the supernet's ranking"
        alone = self._scored(members, self._alone, "alone", doing)
        return Results(
            Ranked(choices=self._space.chosen(each.picks), macs=each.network.macs, supernet=shared, alone=own)
            for each, shared, own in zip(members, self.of(members, doing), alone, strict=True)
        )

    def _trained(self, supernet: Supernet, epochs: int) -> Array:
        if not self._stored("supernet"):
            self._store(
                "supernet", vector=supernet.train(self.task.training, epochs, self._seed, self._progress)
            )
        return self._stored("supernet")["vector"]

    def _scored(self, members: Sequence[Member], trainer: Trainer, name: str, doing: str) -> list[float]:
        new = {each.key: each for each in members if not self._stored(f"{name}/{each.key}")}
        scores = on_workers(self._workers, trainer, new.values())
        for count, key in enumerate(new, 1):
            self._progress(f"{doing}; scoring network {count} of {len(new)}")
            accuracy, weights = next(scores)
            kernels = {f"{layer} kernel": kernel for layer, (kernel, _) in weights.items()}
            biases = {f"{layer} bias": bias for layer, (_, bias) in weights.items()}
            self._store(f"{name}/{key}", accuracy=accuracy, **kernels, **biases)
        return [float(self._stored(f"{name}/{each.key}")["accuracy"]) for each in members]

    def _stored(self, entry: str) -> dict[str, Array]:
        """Nothing, if it is absent or damaged."""
        try:
            with (self._folder / f"{entry}.npz").open("rb") as file:
                return dict(np.load(file))
        except (OSError, ValueError, EOFError, BadZipFile):
            return {}

    def _store(self, entry: str, /, **arrays: Any) -> None:
        with replacing_path(self._folder / f"{entry}.npz") as new, new.open("wb") as file:
            np.savez(file, **arrays)


Estimate = Capacity | Scores
