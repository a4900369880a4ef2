"""Judges runs against their baseline and their budgets."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, Protocol

from pydantic import Field

from cyclebook.results.align import LayerChange, moved_layers
from cyclebook.results.base import Result
from cyclebook.results.budget import Budget, overruns
from cyclebook.results.saved import BUDGETED, FIGURES, Key, SavedRun, amount
from cyclebook.text import printable

TOLERANCE = 0.01

Verdict = Literal[
    "ok", "improved", "new", "regressed", "over_budget", "wrong_output", "failed", "missing", "unlike"
]


class Timed(Protocol):
    @property
    def cycles(self) -> float | None: ...
    @property
    def spread(self) -> tuple[float, float]: ...


class CheckResult(Result):
    model: str
    board: str
    variant: str
    verdict: Verdict
    change: float | None = None  # of the cycles, as a fraction
    tolerance: float | None = None  # the one that was applied: a board's spread may widen it
    cycles_before: int | None = None
    cycles_after: int | None = None
    changes: dict[str, float] = Field(default={})  # of each figure that both runs have
    problems: list[str] = Field(default=[])  # why it fails
    differences: list[str] = Field(default=[])  # in how the two runs were made
    layers: list[LayerChange] = Field(default=[])

    @property
    def key(self) -> Key:
        return Key(self.model, self.board, self.variant)

    @property
    def passed(self) -> bool:
        return not self.problems


def judge_all(
    baseline: Mapping[Key, SavedRun], results: Mapping[Key, SavedRun], tolerance: float
) -> list[CheckResult]:
    forerunners = _forerunners(baseline, results)
    paired = set(forerunners.values())
    verdicts = [
        judge(baseline[forerunners[key]] if key in forerunners else None, run, tolerance)
        for key, run in results.items()
    ]
    gone = ["it is in the baseline but not in the results"]
    return verdicts + [
        CheckResult(**key._asdict(), verdict="missing", cycles_before=_cycles(run), problems=gone)
        for key, run in baseline.items()
        if key not in paired
    ]


def _forerunners(baseline: Mapping[Key, SavedRun], results: Mapping[Key, SavedRun]) -> dict[Key, Key]:
    """Equal variants pair up. If a model and board then has one left on each side, its options were edited."""
    pairs = {key: key for key in results if key in baseline}
    left: dict[tuple[str, str], tuple[list[Key], list[Key]]] = defaultdict(lambda: ([], []))
    for side, keys in enumerate((baseline, results)):
        for key in keys:
            if key not in pairs:
                left[key.model, key.board][side].append(key)
    return pairs | {new[0]: old[0] for old, new in left.values() if len(old) == len(new) == 1}


def judge(before: SavedRun | None, after: SavedRun, tolerance: float) -> CheckResult:
    result = CheckResult(
        **after.key._asdict(), verdict="new", cycles_before=_cycles(before), cycles_after=_cycles(after)
    )
    if after.failure:
        verdict = "wrong_output" if after.is_wrong else "failed"
        return result.model_copy(update={"verdict": verdict, "problems": [after.failure]})
    if before and not before.failure:
        result = result.model_copy(update=_comparison(before, after, tolerance))
    # Results from `cyclebook run` carry no budget, so the baseline's still holds for them.
    budget = before.budget if before and after.budget is None else after.budget
    if broken := broken_budgets(after, budget or {}):
        return result.model_copy(update={"verdict": "over_budget", "problems": broken + result.problems})
    return result


def strictly(result: CheckResult) -> CheckResult:
    """Fails a pass that rests on runs made in different ways."""
    if not (result.passed and result.differences):
        return result
    return result.model_copy(update={"verdict": "unlike", "problems": ["it was not run as its baseline was"]})


def _comparison(before: SavedRun, after: SavedRun, tolerance: float) -> dict[str, object]:
    changes = {
        name: (now - was) / was
        for name in FIGURES
        if (was := getattr(before, name)) and (now := getattr(after, name)) is not None
    }
    change = changes["cycles"]
    allowed = allowance(before, after, tolerance)
    # Latency says something more than cycles only when the clock has changed.
    pace = "cycles" if is_past(change, allowed) else "latency_us"
    limits = {pace: allowed, "peak_sram_bytes": tolerance, "flash_bytes": tolerance}
    if before.energy_source == after.energy_source == "meter":  # an estimate only follows the cycles
        limits["energy_uj"] = max(tolerance, _energy_noise(before, after))
    problems = [
        f"{FIGURES[name][0]} rose {changes[name]:.2%}, "
        f"from {amount(getattr(before, name))} to {_with_unit(name, getattr(after, name))}"
        for name, limit in limits.items()
        if is_past(changes.get(name, 0), limit)
    ]
    if after.verified == "unchecked" and before.verified in ("exact", "close"):
        problems.append("its output can no longer be checked, since no input moves any layer")
    return {
        "verdict": "regressed" if problems else "improved" if is_past(-change, allowed) else "ok",
        "change": change,
        "tolerance": allowed,
        "changes": changes,
        "problems": problems,
        "differences": differences(before, after),
        "layers": moved_layers(before, after),
    }


def allowance(before: Timed, after: Timed, tolerance: float) -> float:
    """The tolerance, or if it is more, the change at which the two runs' ranges cease to overlap."""
    assert before.cycles and after.cycles
    faster, slower = sorted((before, after), key=lambda run: run.cycles or 0)
    return max(tolerance, (faster.spread[1] + slower.spread[0]) / before.cycles)


def _energy_noise(before: SavedRun, after: SavedRun) -> float:
    """The rise at which the ranges of two runs' metered windows cease to overlap."""
    if not (before.energy_uj and before.energy_high_uj and after.energy_uj and after.energy_low_uj):
        return 0
    return (
        before.energy_high_uj - before.energy_uj + after.energy_uj - after.energy_low_uj
    ) / before.energy_uj


def is_past(change: float, limit: float) -> bool:
    return change > 0 and change >= limit


def broken_budgets(run: object, budget: Budget) -> list[str]:
    return [
        f"{BUDGETED[key][0]} is {_with_unit(key, value)}, over its budget of {_with_unit(key, limit)}"
        for key, value, limit in overruns(run, {key: budget.get(key) for key in BUDGETED})
    ]


def differences(before: SavedRun, after: SavedRun) -> list[str]:
    """How two runs were made differently, as far as both records say."""
    old, new = ({"variant": run.variant or "none"} | run.conditions for run in (before, after))
    changed = [name for name in old if name in new and old[name] != new[name]]
    if "clock_mhz" in changed and "clock.mhz" in changed:  # the clock reached, and the one asked for
        changed.remove("clock.mhz")
    return [printable(f"{name} {_contrast(old[name], new[name])}") for name in changed]


def _contrast(old: str, new: str) -> str:
    """Leaves out the flags that two toolchains share."""
    was, now = old.split(), new.split()
    shared = {word for word in set(was) & set(now) if word.startswith("-")}
    return " → ".join(" ".join(word for word in words if word not in shared) for words in (was, now))


def _with_unit(name: str, value: float) -> str:
    return amount(value) if name == "cycles" else f"{amount(value)} {FIGURES[name][1]}"


def _cycles(run: SavedRun | None) -> int | None:
    return round(run.cycles) if run and run.cycles else None
