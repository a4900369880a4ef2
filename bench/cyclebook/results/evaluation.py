"""What `evaluate` returns. docs/evaluate.md explains each key."""

from typing import Any, Literal

from pydantic import Field

from cyclebook.results.base import Result
from cyclebook.results.records import SCHEMA, RunResult

# A waking model is a cascade's first, where it tells only whether a row holds one of several classes.
Task = Literal["classification", "regression", "anomaly", "waking"]
Metric = Literal["accuracy", "balanced_accuracy", "roc_auc", "average_precision", "rmse", "mae", "r2"]
State = Literal["reset", "kept"]  # before each row, or from one row to the next
Curve = list[tuple[float, float]]


class SubjectScore(Result):
    subject: str
    rows: int
    accuracy: float | None = None
    rmse: float | None = None


class Bin(Result):
    """Of the reliability diagram."""

    confidence: float
    accuracy: float
    rows: int


class Errors(Result):
    rmse: float
    mae: float
    r2: float
    worst: float
    bias: float  # the mean of the prediction less the truth


class Alarms(Result):
    """At one threshold."""

    threshold: float | None  # None for the model's own class
    recall: float | None = None
    false_positive_rate: float | None = None
    precision: float | None = None
    prevalence: float | None = None
    precision_at_prevalence: float | None = None
    window_rate: float | None = None
    false_alarms_per_hour: float | None = None
    false_alarms_per_hour_high: float | None = None


class Detection(Alarms):
    positive: list[str]
    events: int
    roc_auc: float
    average_precision: float
    d_prime: float | None  # None if the scores do not overlap at all
    roc: Curve  # (false positive rate, recall)
    precision_recall: Curve  # (recall, precision)


class Cascade(Alarms):
    """End to end. Its threshold is on the first model's score."""

    wakes: str
    wanted_recall: float
    validation_recall: float
    wake_rate: float
    accuracy: float
    mean_cycles: float | None = None
    mean_latency_us: float | None = None
    mean_energy_uj: float | None = None
    flash_bytes: int | None = None
    peak_sram_bytes: int | None = None


class Calibrated(Result):
    method: str
    accuracy_before: float
    ece_before: float | None


class Folds(Result):
    """How a baseline's settings were chosen. The scores are accuracies, or R2 for a regression."""

    by_subject: bool
    scores: list[float]
    mean: float
    features: str
    settings: dict[str, Any]


class Leak(Result):
    """What a set that is fitted or chosen on shares with one that is scored after it."""

    earlier: str
    later: str
    subjects: list[str]
    rows: int
    left_out: int  # rows of the earlier set

    def __str__(self) -> str:
        some = ", ".join(self.subjects[:12]) + (" and more" if self.subjects[12:] else "")
        parts = [f"the subject(s) {some}"] * bool(some) + [f"{self.rows:,} identical row(s)"] * bool(
            self.rows
        )
        effect = (
            f"{self.left_out:,} row(s) of the first are left out"
            if self.left_out
            else "They repeat anyway, and stay"
        )
        return f"A leak: {self.earlier} shares {' and '.join(parts)} with {self.later}. {effect}."


class Goal(Result):
    """What the chosen model must reach on the validation data, and may cost."""

    metric: str | None = None  # accuracy, or as suits the task
    min_accuracy: float | None = None  # of any metric but rmse and mae
    max_error: float | None = None
    max_latency_ms: float | None = None
    max_sram_bytes: float | None = None
    max_flash_bytes: float | None = None
    max_macs: float | None = None
    max_energy_uj: float | None = None
    cheapest: str = "latency"


class Miss(Result):
    key: str  # of the record
    value: float
    limit: float
    by: float  # as a share of the limit


class Evaluation(Result):
    schema_version: int = Field(default=SCHEMA, alias="schema")
    kind: Literal["evaluation"] = "evaluation"
    model: str
    file: str | None = None
    task: Task
    state: State | None = None
    data: str
    data_id: str
    validation: str | None = None
    validation_id: str | None = None
    rows: int
    clipped: float = 0
    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    balanced_accuracy: float | None = None
    ece: float | None = None
    metric: Metric
    score: float | None
    validation_score: float | None = None
    labels: list[str] = Field(default=[])
    confusion: list[list[int]] | None = None
    subjects: list[SubjectScore] = Field(default=[])
    reliability: list[Bin] = Field(default=[])
    errors: Errors | None = None
    detection: Detection | None = None
    calibration: Calibrated | None = None
    cascade: Cascade | None = None
    folds: Folds | None = None
    leaks: list[Leak] = Field(default=[])
    # Only with a board:
    board: str | None = None
    why_not: str | None = None  # it does not fit
    pareto: bool | None = None
    goal: Goal | None = None
    misses: list[Miss] = Field(default=[])
    chosen: bool | None = None
    # The number of each row's class, or its values; and each class's score.
    predictions: Any = Field(default=None, exclude=True, repr=False)
    scores: Any = Field(default=None, exclude=True, repr=False)


class MeasuredEvaluation(RunResult, Evaluation):
    """Of a model that ran on a board."""

    board: str
