"""cyclebook cost"""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import cyclebook
from cyclebook.cli import options
from cyclebook.cli.budget import conclude
from cyclebook.cli.console import Output, Spinner, out, print_facts, print_list, print_table, warn
from cyclebook.cli.words import analytic_facts, duration, identity, interface_facts, worst_facts
from cyclebook.errors import BadInput
from cyclebook.results.budget import budget_of
from cyclebook.results.records import BoardCostResult, CostResult, LayerCost, LayerEstimate


def command(
    models: options.Models = None,
    boards: options.OptionalBoards = None,
    optimize: options.Optimize = "speed",
    class_only: options.ClassOnly = False,
    features: options.Features = "float32",
    event: Annotated[
        int | None, Option(metavar="STEPS", min=1, help="The length of what the model should detect.")
    ] = None,
    max_latency_ms: options.MaxLatency = None,
    max_sram_bytes: options.MaxSram = None,
    max_flash_bytes: options.MaxFlash = None,
    assignments: options.Set = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Count MACs and bytes, and predict a board's cost, with no build."""
    settings = options.settings(assignments)
    budget = budget_of(latency_ms=max_latency_ms, sram_bytes=max_sram_bytes, flash_bytes=max_flash_bytes)
    if budget and not boards:
        raise BadInput("A budget is for a model on a board. Add --board.")
    for board in boards or ():
        cyclebook.load_board(board, settings)  # one message about a bad board, not one for each model
    said = set[str]()

    def cost(path: Path, board: str | None) -> CostResult | BoardCostResult:
        with Spinner().spinning(f"Reading {path.name}"):
            (result,) = cyclebook.cost_of(
                path,
                board,
                settings=settings,
                optimize=optimize,
                class_only=class_only,
                features=features,
                event=event,
            )
        for text in (each for each in getattr(result, "warnings", ()) if each not in said):
            said.add(text)
            warn(text)
        return result

    jobs = product(models or cyclebook.bundled_models(), boards or (None,))
    output = Output(show_cost, as_json, save, models or ())
    results, status = output.add_each(partial(cost, *job) for job in jobs)
    on_boards = [each for each in results if isinstance(each, BoardCostResult)]
    raise Exit(max(status, conclude(on_boards, budget, optimize, as_json)))


def _basis(result: BoardCostResult) -> str:
    if not result.table:
        return "analytic and rough: see `cyclebook run`"
    error = "see the warning" if result.warnings else f"off by {result.table.error.mean:.1%} on average"
    return f"from a table of {result.table.cycles_source} layers; {error}"


def _margin(nbytes: int, part: str) -> str:
    return f"give or take {nbytes:,} B, since the {part} is predicted"


def _verdict(result: BoardCostResult) -> tuple[str, str, str]:
    if not result.fit_is_sure:
        return "Fits", "unsure", "only `cyclebook run` can tell"
    return "Fits", "yes" if result.fits else "no", result.why_not or "in the chip's SRAM and flash"


def _field(layer: LayerCost) -> str:
    return "x".join(map(str, layer.receptive_field or ()))


def show_cost(result: CostResult | BoardCostResult) -> None:
    facts = [
        *interface_facts(result),
        *analytic_facts(result),
        ("Activation peak", f"{result.activation_peak_bytes:,} B", "by liveness"),
    ]
    title = result.model
    if isinstance(result, BoardCostResult):
        title += f" on {result.board}"
        facts += [
            ("Cycles", f"{result.cycles:,}", _basis(result)),
            *worst_facts(result),
            ("Latency", duration(result.latency_us), "from that estimate"),
            ("Peak SRAM", f"{result.peak_sram_bytes:,} B", _margin(result.peak_sram_margin_bytes, "stack")),
            ("Flash", f"{result.flash_bytes:,} B", _margin(result.flash_margin_bytes, "code")),
            _verdict(result),
        ]
    print_facts(title, facts)
    last = "Cycles" if isinstance(result, BoardCostResult) else "Field"
    rows = (
        (
            *identity(index, layer),
            *(layer.params, layer.macs, layer.bytes_moved, layer.live_bytes),
            layer.cycles if isinstance(layer, LayerEstimate) else _field(layer),
        )
        for index, layer in enumerate(result.layers)
    )
    print_table(("#", "Layer", "Op", "Params", "MACs", "Bytes", "Live", last), rows, ("Layer", "Op"))
    field = " Field is the receptive field." if last == "Field" else ""
    out.print(f"Bytes are those moved, and Live those alive.{field}\n", style="dim")
    print_list(advice.text for advice in result.advice)
    out.print()
