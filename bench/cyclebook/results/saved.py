"""A run as it is read back from a file. It may be old, trimmed or edited, so nearly every key is optional."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from cyclebook.results.base import Result
from cyclebook.results.records import SCHEMA, ArenaBuffer
from cyclebook.text import printable

Figure = Annotated[float, Field(ge=0, le=1e18)]  # a float, since scripts and pandas turn counts into them
Text = Annotated[str, AfterValidator(lambda text: text if text.isprintable() else printable(text))]

# The figures that can have a budget, each with its name and unit.
BUDGETED = {
    "latency_us": ("latency", "µs"),
    "peak_sram_bytes": ("peak SRAM", "B"),
    "flash_bytes": ("flash", "B"),
    "energy_uj": ("energy", "µJ"),
}
FIGURES = {"cycles": ("cycles", "cycles")} | BUDGETED
# What must be equal for two runs to be alike, besides the board's settings.
CONDITIONS = ("clock_mhz", "target", "cycles_source", "energy_source", "toolchain", "timing_model")


class Key(NamedTuple):
    """What makes two records runs of the same thing."""

    model: str
    board: str
    variant: str

    def __str__(self) -> str:
        return f"{self.model} on {self.board}" + (f" ({self.variant})" if self.variant else "")


class SavedLayer(Result):
    name: Text = ""
    op: Text = ""
    shape: tuple[int, ...] | None = None
    kernel: Text | None = None
    params: Figure | None = None
    macs: Figure | None = None
    bytes_moved: Figure | None = None
    cycles: Figure | None = None
    instructions: Figure | None = None
    causes: dict[str, Figure] | None = None


class SavedRun(Result):
    schema_version: int = Field(default=SCHEMA, alias="schema")
    kind: Text | None = None  # of a record that is more than a run
    model: Text
    board: Text
    class_only: bool | None = None
    features: Text | None = None
    variant: Text | None = Field(default=None, validate_default=True)
    target: Text | None = None
    clock_mhz: Figure | None = None
    cycles: Annotated[Figure, Field(ge=1)] | None = None
    cycles_min: Figure | None = None
    cycles_max: Figure | None = None
    cycles_source: Text | None = None
    cycles_error: dict[str, Any] | None = None
    instructions: Figure | None = None
    latency_us: Figure | None = None
    peak_sram_bytes: Figure | None = None
    flash_bytes: Figure | None = None
    energy_uj: Figure | None = None
    energy_source: Text | None = None
    energy_low_uj: Figure | None = None
    energy_high_uj: Figure | None = None
    params: Figure | None = None
    macs: Figure | None = None
    verified: Text | None = None
    error: Text | None = None
    budget: dict[str, Figure | None] | None = None
    settings: dict[str, Any] | None = None
    toolchain: Text | None = None
    timing_model: int | Text | None = None
    commit: Text | None = None
    time: datetime | None = None
    buffers: list[ArenaBuffer] | None = None
    layers: list[SavedLayer] = Field(default=[])

    @field_validator("variant")
    @classmethod
    def _named_as_in_a_suite(cls, variant: str | None, info: ValidationInfo) -> str | None:
        words = ["class_only=true"] if info.data.get("class_only") else []
        if (features := info.data.get("features")) not in (None, "float32"):
            words.append(f"features={features}")
        return variant or " ".join(words) or variant

    @model_validator(mode="after")
    def _measured_or_failed(self) -> "SavedRun":
        if self.cycles is None and not self.failure:
            raise ValueError("it has no cycles")
        return self

    @property
    def key(self) -> Key:
        return Key(self.model, self.board, self.variant or "")

    @property
    def is_wrong(self) -> bool:
        return self.verified not in (None, "exact", "close", "unchecked")

    @property
    def failure(self) -> str | None:
        """Why this run's figures, if it has any, count for nothing."""
        return self.error or (f"its output was verified as '{self.verified}'" if self.is_wrong else None)

    @property
    def spread(self) -> tuple[float, float]:
        """How far a board's repeats fell below and above the median. Modelled cycles have no noise."""
        low, middle, high = self.cycles_min, self.cycles, self.cycles_max
        if not (low and middle and high) or (self.cycles_source != "counter" and self.target != "board"):
            return 0, 0
        if not low <= middle <= high:  # the median was edited, so only the width still means something
            middle = (low + high) / 2
        return middle - low, high - middle

    @property
    def conditions(self) -> dict[str, str]:
        """As text, so that 480, 480.0 and "480" are one."""
        known = {name: getattr(self, name) for name in CONDITIONS} | dict(dotted(self.settings or {}))
        return {name: spelt(value) for name, value in known.items() if value is not None}


def dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """The values of nested tables, under keys such as "clock.mhz"."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def spelt(value: object) -> str:
    """A setting as a user would write it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def amount(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,.2f}"
