"""How an experiment's figures become a verdict.

An experiment yields claims: a figure, the range in which it bears the rule out, and its value in several cases.
A claim holds if at least 90% of its cases are in range, and fails if at most a third are. A rule holds if all its
claims hold, and fails if they all fail. Anything between is `partly`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cyclebook.errors import need
from cyclebook.results.records import RunResult
from cyclebook.results.validation import Case, Claim, Owner, Verdict
from cyclebook.study.validate.lab import Lab

HOLDS, FAILS = 0.9, 1 / 3

Experiment = Callable[[Lab], Iterator[Claim]]
Pairs = Mapping[str, tuple[RunResult, RunResult]]


class Compared(NamedTuple):
    value: float
    kernels: str | None


Values = Mapping[str, float | Compared]


@dataclass(frozen=True)
class Rule:
    id: str
    says: str
    belongs_to: Owner
    because: str
    on_the_models: bool  # it judges those that the predictors are scored on, and measures none of its own
    experiment: Experiment

    def judge(self, lab: Lab) -> dict[str, Any]:
        """The keys of a `RuleVerdict` that are the rule's own."""
        claims = [claim for claim in self.experiment(lab) if claim.cases]
        deciding = [claim for claim in claims if claim.verdict]
        need(deciding, "None of these models can decide it. Give some whole networks, or no models.")
        verdicts = {claim.verdict for claim in deciding}
        owner, because = self.belongs_to, self.because
        if owner == "chip" and any(case.kernels for claim in deciding for case in claim.cases):
            owner, because = "kernels", f"{because} But some of the models compared ran on different kernels."
        verdict = verdicts.pop() if len(verdicts) == 1 else "partly"
        return {
            "rule": self.id,
            "says": self.says,
            "verdict": verdict,
            "belongs_to": owner,
            "because": because,
            "claims": claims,
        }


RULES: dict[str, Rule] = {}


def rule(
    belongs_to: Owner, because: str, *, on_the_models: bool = False
) -> Callable[[Experiment], Experiment]:
    """The function's name is the rule's id, and its docstring what the rule says."""

    def register(experiment: Experiment) -> Experiment:
        name, says = experiment.__name__.replace("_", "-"), " ".join(str(experiment.__doc__).split())
        RULES[name] = Rule(name, says, belongs_to, because, on_the_models, experiment)
        return experiment

    return register


def between(low: float | None, high: float | None, figure: str, values: Values) -> Claim:
    cases = []
    for name, found in values.items():
        value, kernels = found if isinstance(found, Compared) else (found, None)
        inside = (low is None or value >= low) and (high is None or value <= high)
        cases.append(
            Case(
                case=name, value=value, passes=None if low is high is None else bool(inside), kernels=kernels
            )
        )
    return Claim(figure=figure, low=low, high=high, verdict=_verdict(cases), cases=cases)


def at_least(low: float, figure: str, values: Values) -> Claim:
    return between(low, None, figure, values)


def at_most(high: float, figure: str, values: Values) -> Claim:
    return between(None, high, figure, values)


def for_comparison(figure: str, values: Values) -> Claim:
    return between(None, None, figure, values)


def _verdict(cases: Sequence[Case]) -> Verdict | None:
    passes = [case.passes for case in cases if case.passes is not None]
    if not passes:
        return None
    share = sum(passes) / len(passes)
    return "holds" if share >= HOLDS else "fails" if share <= FAILS else "partly"


def ratios(pairs: Pairs, key: str = "cycles") -> dict[str, Compared]:
    """The first's figure over the second's."""
    return {
        name: Compared(getattr(a, key) / getattr(b, key), other_kernels(a, b) if key == "cycles" else None)
        for name, (a, b) in pairs.items()
    }


def other_kernels(a: RunResult, b: RunResult) -> str | None:
    """The kernels of their slowest layers, if those differ."""
    first, second = (max(each.layers, key=lambda layer: layer.cycles).kernel for each in (a, b))
    return None if first == second else f"{first} against {second}"
