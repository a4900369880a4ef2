"""Figures as a person reads them, in the same words for every command."""

from collections.abc import Sequence

from cyclebook.cli.console import Name, print_table
from cyclebook.results.records import (
    AnalyticCost,
    BoardCostResult,
    Causes,
    CostResult,
    CyclesError,
    LayerCost,
    RunResult,
)
from cyclebook.results.saved import Key

BASES = {"measured": "published measurements", "datasheet": "the datasheet", "assumed": "an assumed figure"}
SHORT_OPS = {
    "AVERAGE_POOL_2D": "avgpool",
    "CONV_2D": "conv",
    "DEPTHWISE_CONV_2D": "depthwise",
    "FULLY_CONNECTED": "dense",
    "MAX_POOL_2D": "maxpool",
}


def show_causes(kind: str, parts: Sequence[tuple[str, int, Causes]]) -> None:
    rows = (
        (Name(name), cycles, *(f"{spent / cycles:.0%}" if cycles else "" for _, spent in causes))
        for name, cycles, causes in parts
    )
    print_table((kind, "Cycles", "Issue", "Stalls", "Branches", "Flash", "Cache"), rows, (kind,))


def run_names(keys: Sequence[Key]) -> tuple[str, list[str]]:
    """A column's header and cells. A board that all share goes in the header, so that the cells keep to a line."""
    if len({key.board for key in keys}) != 1:
        return "Run", [str(key) for key in keys]
    return f"On {keys[0].board}", [key.model + f" ({key.variant})" * bool(key.variant) for key in keys]


def modelled(error: CyclesError | None) -> str:
    if error is None:
        return "from the chip's counter"
    borrowed = ", borrowed from sister chips" if error.borrowed else ""
    return f"modelled; error {error.mean:.1%} mean, {error.worst:.1%} worst{borrowed}"


def duration(microseconds: float) -> str:
    return f"{microseconds / 1000:,.2f} ms" if microseconds >= 1000 else f"{microseconds:.1f} µs"


def identity(index: int, layer: LayerCost) -> tuple[int, Name, Name]:
    return index, Name(layer.name), Name(SHORT_OPS.get(layer.op, layer.op.lower()))


def analytic_facts(cost: AnalyticCost) -> list[tuple[str, str, str]]:
    figures = {"Parameters": cost.params, "MACs": cost.macs, "Bytes moved": cost.bytes_moved}
    return [(name, f"{figure:,}", "analytic") for name, figure in figures.items()]


def energy_fact(uj: float, low: float, high: float, basis: str) -> tuple[str, str, str]:
    return "Energy", f"{uj:,.1f} µJ", f"estimated from {BASES[basis]}: {low:,.1f} to {high:,.1f}"


def worst_facts(result: RunResult | BoardCostResult) -> list[tuple[str, str, str]]:
    worst, untied = result.cycles_worst, result.cycles_worst_without_tie
    if worst is None or untied is None:
        return []
    tie = f"; {untied:,} unless a near tie has to be settled" if untied < worst else ""
    return [("Worst case", f"{worst:,}", f"analytic, from the longest paths{tie}")]


def interface_facts(result: RunResult | CostResult | BoardCostResult) -> list[tuple[str, str, str]]:
    whole = (
        [("Input", result.features, "whole numbers")]
        if result.features and result.features != "float32"
        else []
    )
    return whole + [("Output", "class only", "no probabilities")] * result.class_only
