"""Measures the best networks, and writes those that meet the limits. One that misses makes way for the next."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from cyclebook.errors import BadInput, CyclebookError
from cyclebook.model.builder import Network
from cyclebook.results.budget import option
from cyclebook.results.records import RunResult
from cyclebook.results.searches import FoundNetwork, Trial
from cyclebook.study.search.judge import Judge, Tried
from cyclebook.study.search.strategies import Reward
from cyclebook.study.sweep import Workers, sweep
from cyclebook.study.sweep.task import Written
from cyclebook.toolchain.cache import content_key
from cyclebook.toolchain.layout import DoesNotFit
from cyclebook.writing import write_whole

T = TypeVar("T")
Measured = tuple[FoundNetwork, Written]
ROUNDS = 5


@dataclass(frozen=True)
class Front:
    judge: Judge
    reward: Reward | None
    out: Path
    on: str
    workers: Workers

    def measured(self, keep: int) -> tuple[list[FoundNetwork], list[FoundNetwork]]:
        """The front, and the networks that missed a limit when they were measured."""
        found = self._until_they_fit(self.judge.tried, keep)
        dropped = [each for each, _ in found if each.missed]
        met = [(each, file) for each, file in found if not each.missed]
        if not met:
            limits = " and ".join(sorted({option(name) for each in dropped for name in each.missed}))
            raise BadInput(
                "The networks that were predicted to fit did not when they were measured. "
                + (f"Raise {limits} a little." if limits else "Use a smaller space or a larger board.")
            )
        front = _unbeaten(met, lambda each: (each[0].cycles, each[0].score))
        for each, file in front:
            write_whole(Path(each.model), file.data)
        return [each for each, _ in front], dropped

    def _until_they_fit(self, tried: list[Tried], keep: int) -> list[Measured]:
        waiting = list({each.member.key: each for each in reversed(tried) if not each.cost.excess}.values())
        front, found = _front(waiting), dict[int, Measured]()
        quickest, chosen = front[0], self._spread(front, keep)
        for _ in range(ROUNDS):
            found |= self._measure(chosen)
            lost = {
                each.number for each in chosen if each.number not in found or found[each.number][0].missed
            }
            if not lost:
                break
            # Networks like those that were lost are likely to be as much slower than predicted.
            slip = max(
                (found[n][0].cycles / found[n][0].predicted_cycles for n in lost & found.keys()), default=1
            )
            waiting = [t for t in waiting if t.number not in lost and not self._late(t.cost.cycles * slip)]
            chosen = self._best([each for each in _front(waiting) if each.number not in found], len(lost))
        if all(each.missed for each, _ in found.values()):
            found |= self._measure([quickest])
        return list(found.values())

    def _best(self, front: list[Tried], count: int) -> list[Tried]:
        worth = self.reward or (lambda score, _: score)
        return sorted(front, key=lambda each: worth(each.score, each.cost.cycles))[-count:]

    def _late(self, cycles: float) -> bool:
        return bool(self.judge.costs.excess(round(cycles)))

    def _spread(self, front: list[Tried], keep: int) -> list[Tried]:
        """Evenly along the front, from the best score down; or around the best reward."""
        if self.reward:
            return self._best(front, keep)
        return [front[n] for n in np.unique(np.linspace(len(front) - 1, 0, keep).round().astype(int))]

    def _measure(self, chosen: list[Tried]) -> dict[int, Measured]:
        self.judge.progress(f"Measuring {len(chosen)} networks")
        files, found = [self._file(each) for each in chosen], {}
        self.judge.costs.compiled([each.member for each in chosen])
        outcomes = sweep(
            [file for file, _ in files],
            self.judge.costs.board,
            on=self.on,
            workers=self.workers,
            progress=lambda step: self.judge.progress(f"Measured {step.done} of {step.total} networks"),
        )
        for tried, (file, accuracy), outcome in zip(chosen, files, outcomes, strict=True):
            if not isinstance(outcome, CyclebookError):
                found[tried.number] = self._found(tried, file, accuracy, outcome), file
            elif not isinstance(outcome, DoesNotFit):
                raise outcome
        return found

    def _file(self, tried: Tried) -> tuple[Written, float | None]:
        """With its accuracy, if it is trained. Its name holds a hash, so it never replaces another network."""
        network, weights = tried.member.network, self.judge.scores.weights(tried.member)
        task = self.judge.scores.task
        samples = task.training.calibration().reshape(-1, *network.inputs[0].shape) if task else None
        content = Network(*network.outputs, weights=weights, samples=samples).tflite()
        file = Written(f"{self.judge.costs.board.name}-{tried.number:03}-{content_key(content)[:6]}", content)
        return file, task.accuracy(file) if task and weights else None

    def _found(self, tried: Tried, file: Written, accuracy: float | None, run: RunResult) -> FoundNetwork:
        (sizes,) = self.judge.costs.compiled([tried.member])
        missed = self.judge.costs.excess(run.cycles, run.peak_sram_bytes, run.flash_bytes)
        return FoundNetwork(
            **self.judge.record(tried).model_dump(exclude={"missed"}),
            **run.model_dump(include=FoundNetwork.model_fields.keys() - {"model", *Trial.model_fields}),
            missed=list(missed),
            input_shape=tried.member.network.inputs[0].shape,
            model=str(self.out / f"{file.name}.tflite"),
            predicted_peak_sram_bytes=sizes.peak_sram_bytes,
            predicted_flash_bytes=sizes.flash_bytes,
            accuracy=accuracy,
            accuracy_source=self.judge.scores.source,
            labels=self.judge.scores.task.labels if self.judge.scores.task else None,
            reward=self.reward and self.reward(tried.score if accuracy is None else accuracy, run.cycles),
        )


def _front(tried: list[Tried]) -> list[Tried]:
    return _unbeaten(tried, lambda each: (each.cost.cycles, each.score))


def _unbeaten(items: list[T], figures: Callable[[T], tuple[int, float]]) -> list[T]:
    """From the fewest cycles up, those with a higher score than any that is as quick."""
    front: list[T] = []
    for item in sorted(items, key=lambda each: (figures(each)[0], -figures(each)[1])):
        if not front or figures(item)[1] > figures(front[-1])[1]:
            front.append(item)
    return front
