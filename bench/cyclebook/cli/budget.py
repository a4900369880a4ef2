"""What `run` and `cost` end with: their models side by side, each held to the budget that was given."""

from collections.abc import Sequence
from types import SimpleNamespace

from cyclebook.cli.console import err, out, print_table
from cyclebook.cli.words import duration
from cyclebook.results.budget import Budget
from cyclebook.results.gate import broken_budgets
from cyclebook.results.records import BoardCostResult, RunResult
from cyclebook.text import printable

Figures = RunResult | BoardCostResult
SAVED_BY = {"latency_us": "speed", "peak_sram_bytes": "memory", "flash_bytes": "size"}
A_SCREEN = 20  # of layers, which push a model's totals out of sight


def conclude(results: Sequence[Figures], budget: Budget, optimize: str, as_json: bool) -> int:
    """The exit status: 1 if a budget is broken."""
    if not as_json and (len(results) > 1 or any(budget or len(each.layers) > A_SCREEN for each in results)):
        _show_side_by_side(results, budget)
    problems = [
        f"{result.model} on {result.board}: {problem}.{_remedy(key, optimize)}"
        for result in results
        for key, limit in budget.items()
        for problem in broken_budgets(result, {key: limit}) or _doubts(result, {key: limit})
    ]
    for problem in problems:
        err.print(printable(f"Error: {problem}"), soft_wrap=True)
    return 1 if problems else 0


def _doubts(result: Figures, budget: Budget) -> list[str]:
    """A prediction passes only with its margin to spare, so that what passes here does not fail in `run`."""
    if not isinstance(result, BoardCostResult):
        return []
    most = SimpleNamespace(
        peak_sram_bytes=result.peak_sram_bytes + result.peak_sram_margin_bytes,
        flash_bytes=result.flash_bytes + result.flash_margin_bytes,
    )
    return [f"at worst, {each}; only `cyclebook run` can tell" for each in broken_budgets(most, budget)]


def _remedy(key: str, optimize: str) -> str:
    return "" if SAVED_BY.get(key, optimize) == optimize else f" --optimize {SAVED_BY[key]} may lower it."


def _show_side_by_side(results: Sequence[Figures], budget: Budget) -> None:
    rows = (
        (
            *(each.model, each.board, duration(each.latency_us), each.peak_sram_bytes, each.flash_bytes),
            _fit(each, budget),
        )
        for each in results
    )
    out.print("Side by side" if len(results) > 1 else "In short", style="bold")
    print_table(("Model", "Board", "Latency", "SRAM B", "Flash B", "Fits"), rows, ("Model", "Board", "Fits"))


def _fit(result: Figures, budget: Budget) -> str:
    fits, is_sure = (result.fits, result.fit_is_sure) if isinstance(result, BoardCostResult) else (True, True)
    if is_sure and not fits:
        return "no"
    if broken_budgets(result, budget):
        return "over budget"
    return "yes" if is_sure and not _doubts(result, budget) else "unsure"
