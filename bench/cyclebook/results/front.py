"""The Pareto front of some evaluations, and the choice among them."""

import math
from collections.abc import Sequence
from typing import TypeVar

from cyclebook.errors import BadInput, need_known
from cyclebook.results.budget import LIMITS, Budget, Overrun, budget_of, overruns
from cyclebook.results.evaluation import Evaluation, Goal, Miss
from cyclebook.results.saved import BUDGETED, amount

E = TypeVar("E", bound=Evaluation)

ERRORS = ("rmse", "mae")  # the metrics that are better low
COSTS = ("latency_us", "peak_sram_bytes", "flash_bytes", "macs")
CHEAPEST = dict(zip(("latency", "sram", "flash", "macs", "energy"), (*COSTS, "energy_uj"), strict=True))
METRIC_NAMES = {
    **{"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "roc_auc": "ROC AUC"},
    **{"average_precision": "average precision", "rmse": "RMSE", "mae": "MAE", "r2": "R2"},
}
COST_NAMES = BUDGETED | {"macs": ("MACs", "")}


def check_goal(goal: Goal) -> None:
    need_known("cost", goal.cheapest, CHEAPEST)
    if goal.min_accuracy is not None and not 0 < goal.min_accuracy <= 1:
        raise BadInput(f"--min-accuracy is a fraction up to 1 (0.9 is 90%), not {goal.min_accuracy:g}.")
    if goal.max_error is not None and not 0 <= goal.max_error < math.inf:
        raise BadInput(f"--max-error must be a number from 0 up, not {goal.max_error:g}.")
    _budget(goal)


def _budget(goal: Goal) -> Budget:
    return budget_of(**{name: getattr(goal, f"max_{name}") for name in LIMITS})


def decided(records: Sequence[E], goal: Goal) -> list[E]:
    """The records with `pareto`; and if they have validation scores, with `misses` and `chosen`."""
    rivals = [each for each in records if each.why_not is None and each.task != "waking"]
    points = {id(each): (_loss(each), *(getattr(each, key) for key in COSTS)) for each in rivals}
    front = {
        key for key, point in points.items() if not any(_beats(other, point) for other in points.values())
    }
    if any(each.validation_score is None for each in records):
        return [each.model_copy(update={"pareto": id(each) in front}) for each in records]

    def order(each: E) -> tuple[float, ...]:
        cost = getattr(each, CHEAPEST[goal.cheapest])
        return (cost, *points[id(each)]) if _has_target(goal) else (_loss(each), cost, *points[id(each)])

    misses = {id(each): _misses(each, goal) for each in rivals}
    best = min((each for each in rivals if not misses[id(each)]), key=order, default=None)
    return [
        each.model_copy(
            update={
                "pareto": id(each) in front,
                "goal": goal,
                "misses": misses.get(id(each), []),
                "chosen": each is best,
            }
        )
        for each in records
    ]


def nearest_misses(records: Sequence[E], count: int = 3) -> list[E]:
    missing = (each for each in records if each.misses)
    return sorted(missing, key=lambda each: sum(miss.by for miss in each.misses))[:count]


def verdict(records: Sequence[Evaluation]) -> str:
    """Of records that have been `decided`."""
    goal, best = records[0].goal, next((each for each in records if each.chosen), None)
    if not goal:
        return "Nothing is chosen on the test data. Give --validation for a choice."
    if not best:
        return (
            "No model meets the goal. The nearest:" if nearest_misses(records) else "No model fits the board."
        )
    name = METRIC_NAMES[best.metric]
    if _has_target(goal):
        why = f"has the least {COST_NAMES[CHEAPEST[goal.cheapest]][0]} of those that meet the goal"
    else:
        why = f"has the best validation {name}{' within the budgets' if _budget(goal) else ''}"
    return f"Ship {best.model}: it {why}. Its test {name} is {figure_of(best, best.score)}."


def why_missed(record: Evaluation) -> str:
    def words(miss: Miss) -> str:
        if miss.key not in COST_NAMES:
            value, limit = figure_of(record, miss.value), figure_of(record, miss.limit)
            return f"validation {METRIC_NAMES[record.metric]} {value} against {limit}"
        name, unit = COST_NAMES[miss.key]
        return f"{name} {amount(miss.value)} against {amount(miss.limit)} {unit}".rstrip()

    return "; ".join(map(words, record.misses))


def figure_of(record: Evaluation, score: float | None) -> str:
    if score is None:
        return ""
    if "accuracy" in record.metric:
        return f"{score:.1%}"
    return f"{score:.4g}" if record.metric in ERRORS else f"{score:.3f}"


def _has_target(goal: Goal) -> bool:
    return goal.min_accuracy is not None or goal.max_error is not None


def _loss(record: Evaluation) -> float:
    score = record.score if record.validation_score is None else record.validation_score
    return math.inf if score is None else score if record.metric in ERRORS else -score


def _beats(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    return one != other and all(a <= b for a, b in zip(one, other, strict=True))


def _misses(record: Evaluation, goal: Goal) -> list[Miss]:
    past = overruns(record, {"validation_score": goal.max_error, **_budget(goal)})
    if goal.min_accuracy and (score := record.validation_score or 0) < goal.min_accuracy:
        past.insert(0, Overrun("validation_score", score, goal.min_accuracy))
    return [Miss(**each._asdict(), by=each.share) for each in past]
