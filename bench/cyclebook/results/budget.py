"""Limits on a model's cost, as every command takes and applies them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from cyclebook.errors import need

Budget = Mapping[str, float | None]  # by the key of the figure

# For each --max option, the figure that it limits, and how many of the figure's units one of its own is.
LIMITS = {
    "latency_ms": ("latency_us", 1000),
    "sram_bytes": ("peak_sram_bytes", 1),
    "flash_bytes": ("flash_bytes", 1),
    "macs": ("macs", 1),
    "energy_uj": ("energy_uj", 1),
}


class Overrun(NamedTuple):
    key: str
    value: float
    limit: float

    @property
    def share(self) -> float:
        return abs(self.value - self.limit) / (self.limit or 1)


def option(name: str) -> str:
    return f"--max-{name.replace('_', '-')}"


def budget_of(**limits: float | None) -> dict[str, float]:
    """From the values of the options, by their names in LIMITS."""
    given = {name: limit for name, limit in limits.items() if limit is not None}
    for name, limit in given.items():
        need(
            0 < limit < math.inf or (name, limit) == ("macs", 0),  # trees have none
            f"{option(name)} must be above zero and finite, not {limit:g}. For no limit, leave it out.",
        )
    return {LIMITS[name][0]: limit * LIMITS[name][1] for name, limit in given.items()}


def overruns(figures: object, budget: Budget) -> list[Overrun]:
    """A figure that is unknown breaks no limit."""
    return [
        Overrun(key, value, limit)
        for key, limit in budget.items()
        if limit is not None and (value := getattr(figures, key, None) or 0) > limit
    ]
