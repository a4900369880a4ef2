"""What a model would cost on a board: its compiled program, priced by the board's latency table, with no build."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache
from typing import Any

from cyclebook.board.schema import Board
from cyclebook.compiler.program import Program, compile_graph
from cyclebook.compiler.source import Source
from cyclebook.cost.advice import advise
from cyclebook.cost.analytic import analyse
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.graph import Graph
from cyclebook.results.records import BoardCostResult
from cyclebook.study.classical import build_keys, cycles_by_step, library_bytes
from cyclebook.study.compile import compile_to_fit, options_for
from cyclebook.study.fit import Demand, demands
from cyclebook.study.latency.by_kernel import SKIPPED, work_by_step
from cyclebook.study.latency.footprint.counted import routine_bytes, weight_bytes
from cyclebook.study.latency.footprint.predict import Footprint
from cyclebook.study.latency.prices import Piece
from cyclebook.study.latency.store import table_for
from cyclebook.study.latency.table import LatencyTable, PriceList
from cyclebook.toolchain.layout import CODE_BYTES_PER_KERNEL, DoesNotFit

# Round figures, for what no table has measured.
CLASSICAL_CODE_MARGIN, CLASSICAL_STACK_BYTES, CLASSICAL_STACK_MARGIN = 1000, 100, 200
NEGLIGIBLE = 0.05  # of the cycles: less than this outside the table gets no warning
MOST_NAMED = 3
RUN_IT = "`cyclebook run` measures it."


def estimate_for(graph: Graph, board: Board, optimize: str, event: int | None) -> BoardCostResult:
    analytic = analyse(graph)
    cost: dict[str, Any] = {"model": graph.name, **asdict(analytic)}
    table = None if isinstance(graph, ClassicalGraph) else table_for(board)
    footprint = cache(table.footprint if table else _classical_footprint)
    program, why_not, doubts = _compiled(graph, board, optimize, footprint)
    by_step, warnings = _network_cycles(program, table) if table else (cycles_by_step(program), [])
    by_layer = [0] * len(graph.layers)
    for step, cycles in zip(program.steps, by_step, strict=True):
        by_layer[step.index] += cycles
    for layer, cycles in zip(cost["layers"], by_layer, strict=True):
        layer["cycles"] = cycles
    cost["advice"] = list(map(asdict, advise(graph, analytic, by_layer, board.fpu != "none", event)))
    return BoardCostResult(
        **cost,
        board=board.name,
        cycles=sum(by_layer),
        **build_keys(program),
        latency_us=sum(by_layer) / board.clock.mhz,
        **_memory_keys(program, footprint(program)),
        fits=why_not is None,
        fit_is_sure=not doubts,
        why_not=why_not,
        table=table.about if table else None,
        warnings=warnings + doubts,
    )


def _compiled(
    graph: Graph, board: Board, optimize: str, footprint: Callable[[Program], Footprint]
) -> tuple[Program, str | None, list[str]]:
    """As `run` would compile it; why it does not fit; and why that verdict may be wrong."""
    options, close = options_for(graph, optimize), list[Demand]()

    def confirm(program: Program) -> list[Demand]:
        needs = list(demands(program, footprint(program)))
        if over := [each for each in needs if each.needed > each.size]:
            close.extend(over if all(each.is_close for each in over) else [])
            raise over[0].refusal(program)
        return [each for each in needs if each.is_close]

    try:
        program, why_not = compile_to_fit(graph, board, options, confirm), None
        close = confirm(program)
    except DoesNotFit as refusal:
        program, why_not = compile_graph(graph, board, options), str(refusal)
    return program, why_not, [each.doubt(program) for each in close[:1]]


def _memory_keys(program: Program, footprint: Footprint) -> dict[str, Any]:
    weights, code, stack, code_margin, stack_margin = footprint
    placement = program.board.placement
    has_weights, has_code = placement.weights != "flash", placement.code != "flash"
    return {
        "peak_sram_bytes": program.plan.arena_bytes + stack + has_weights * weights + has_code * code,
        "peak_sram_margin_bytes": stack_margin + has_code * code_margin,
        "flash_bytes": weights + code,
        "flash_margin_bytes": code_margin,
    }


def _classical_footprint(program: Program) -> Footprint:
    source, has_thumb2 = Source(program), program.board.core != "m0plus"
    # Its C and its library are guessed so roughly that all of both is in the margin.
    guessed = CODE_BYTES_PER_KERNEL * sum(len(call.with_callbacks) for call in program.calls)
    guessed += library_bytes(program)
    routines = sum(each.nbytes or routine_bytes(each, has_thumb2) for each in source.assembly.values())
    return Footprint(
        weight_bytes(source),
        routines + guessed,
        CLASSICAL_STACK_BYTES + program.extra_stack_bytes,
        CLASSICAL_CODE_MARGIN + guessed,
        CLASSICAL_STACK_MARGIN,
    )


def _network_cycles(program: Program, table: LatencyTable) -> tuple[list[int], list[str]]:
    """By step, and why they may not hold."""
    prices = table.file.by_kernel
    priced = [
        [(piece, prices.cycles(piece, table.borrowing)) for piece in pieces]
        for pieces in work_by_step(program)
    ]
    cycles = [round(sum(n for _, n in pieces)) for pieces in priced]
    cycles[0] += table.file.call_cycles
    return cycles, [*table.doubts, *_outside(program, priced, prices)]


def _outside(program: Program, priced: list[list[tuple[Piece, float]]], prices: PriceList) -> Iterator[str]:
    name, total = program.graph.name, max(sum(n for pieces in priced for _, n in pieces), 1)
    found, skipping = Counter[str](), 0.0
    for step, pieces in zip(program.steps, priced, strict=True):
        # Each call is two pieces: its own work, and what any kernel pays for.
        for (piece, own), (_, common) in zip(pieces[::2], pieces[1::2], strict=True):
            skipping += own * (piece.terms.get(SKIPPED, 0) > NEGLIGIBLE * piece.terms.get("products", 0))
            if why := prices.beyond(piece):
                found[f"'{step.layer.name}': {why}"] += round(own + common)
    if (share := found.total() / total) >= NEGLIGIBLE:
        named = "; ".join(text for text, _ in found.most_common(MOST_NAMED))
        yield f"{share:.0%} of {name}'s cycles are in layers outside the table's range ({named}). {RUN_IT}"
    if skipping > total / 4:
        yield (
            f"With no FPU, {name}'s layers skip the zeros that a ReLU leaves, so its cycles depend on the "
            "data. These are for noise; `cyclebook run --input` measures it on yours."
        )
