"""One candidate's record: what is fitted comes from the validation rows, and the figures from the test rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cyclebook.model.calibrated import Method
from cyclebook.model.tensor import Array
from cyclebook.results.evaluation import Calibrated, Evaluation, MeasuredEvaluation, Metric
from cyclebook.results.reading import Warn
from cyclebook.study.evaluate import metrics
from cyclebook.study.evaluate.calibration import calibrated, held_out_answers
from cyclebook.study.evaluate.candidate import Answers, Candidate, Rows
from cyclebook.study.evaluate.detection import (
    USUAL_RECALL,
    Event,
    Stage,
    detection,
    event_scores,
    threshold_for,
)
from cyclebook.study.evaluate.on_target import Rig
from cyclebook.study.evaluate.sets import Sets
from cyclebook.toolchain.layout import DoesNotFit

MUCH_CLIPPED = 0.01


@dataclass(frozen=True)
class Scorer:
    sets: Sets
    metric: Metric
    event: Event
    method: Method | None
    folder: Path
    rig: Rig | None
    progress: Callable[[str], None]
    warn: Warn

    def score(self, candidate: Candidate) -> tuple[Evaluation, Stage | None]:
        """Also what a cascade needs of it, if there are validation rows."""
        test_rows, *others = map(candidate.prepare, self.sets.scored)
        test, outputs = self._answer(candidate, test_rows)
        validation = fair = self._answer(candidate, others[0])[0] if others else None
        keys: dict[str, Any] = {}
        if self.method and validation:
            before = metrics.classification_keys(test, candidate.classes)
            keys["calibration"] = Calibrated(
                method=self.method, accuracy_before=before["accuracy"], ece_before=before.get("ece")
            )
            fair = held_out_answers(candidate, validation, self.method)
            candidate = calibrated(candidate, validation, self.method, self.folder)
            test, outputs = self._answer(candidate, test_rows)
            validation, _ = self._answer(candidate, others[0])
        positive, threshold = candidate.positive_classes, None
        if positive and validation and (self.event.recall or candidate.reconstructs):
            threshold = threshold_for(self.event.recall or USUAL_RECALL, *event_scores(validation, positive))
            if candidate.reconstructs:
                test = _decided(test, threshold)
                validation = fair = _decided(validation, threshold)
        if positive:
            keys["detection"] = detection(test, positive, list(candidate.positive), threshold, self.event)
        keys |= self._figures(candidate, test_rows, test)
        keys["validation_score"] = fair and metrics.merit(fair, self.metric, positive)
        record = self._record(candidate, test_rows, outputs, keys)
        run = record if isinstance(record, MeasuredEvaluation) else None
        return record, Stage(candidate.name, positive, validation, test, run) if validation else None

    def _answer(self, candidate: Candidate, rows: Rows) -> tuple[Answers, list[Array]]:
        def on_row(number: int) -> None:
            self.progress(f"Scoring {candidate.name}: row {number + 1:,} of {len(rows.data):,}")

        return candidate.answer(rows, on_row)

    def _figures(self, candidate: Candidate, rows: Rows, test: Answers) -> dict[str, Any]:
        if rows.clipped > MUCH_CLIPPED:
            self.warn(f"The quantised input of {candidate.name} clips {rows.clipped:.0%} of the values.")
        keys = {
            "model": candidate.name,
            "file": candidate.file,
            "task": candidate.task,
            "state": candidate.state,
            "folds": candidate.folds,
            "data": rows.data.name,
            "data_id": rows.data.fingerprint,
            "rows": len(rows.data),
            "clipped": rows.clipped,
            "leaks": self.sets.leaks,
            "metric": self.metric,
            "score": metrics.merit(test, self.metric, candidate.positive_classes),
            "predictions": test.predicted,
            "scores": test.scores,
        }
        if validation := self.sets.validation:
            keys |= {"validation": validation.name, "validation_id": validation.fingerprint}
        if candidate.task == "regression":
            return keys | metrics.regression_keys(test)
        return keys | metrics.classification_keys(test, candidate.classes)

    def _record(
        self, candidate: Candidate, rows: Rows, outputs: list[Array], keys: dict[str, Any]
    ) -> Evaluation:
        if not self.rig:
            return Evaluation(**keys)
        try:
            run = self.rig.measure(candidate, rows, outputs)
        except DoesNotFit as refusal:
            self.warn(str(refusal))
            return Evaluation(**keys, board=self.rig.board.name, why_not=str(refusal))
        return MeasuredEvaluation(**dict(run) | keys)


def _decided(answers: Answers, threshold: float) -> Answers:
    return replace(answers, predicted=(event_scores(answers, [1])[1] >= threshold).astype(int))
