"""Measures the probe networks on a board, and fits its latency table to their layers."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from cyclebook.board.catalog import BoardLike, Settings, load_board
from cyclebook.board.schema import Board
from cyclebook.errors import BadInput, CyclebookError
from cyclebook.model.builder import Network, Node
from cyclebook.model.files import load_model
from cyclebook.results.latency import TableError, TableSummary
from cyclebook.results.records import LayerRun, RunResult
from cyclebook.study.compile import compile_to_fit, options_for
from cyclebook.study.desk import Desk
from cyclebook.study.latency.by_kernel import work_by_step
from cyclebook.study.latency.by_shape import work_by_node
from cyclebook.study.latency.exported import Exported, Lstm
from cyclebook.study.latency.footprint.fit import Built, fit_footprints
from cyclebook.study.latency.footprint.specimens import specimen
from cyclebook.study.latency.outline import Outline
from cyclebook.study.latency.prices import USUAL, Options, Piece, fit, only_waits
from cyclebook.study.latency.probes import COUNT, Setting, probe_networks
from cyclebook.study.latency.store import cached_path, check_replaceable, fingerprint, setup_of, write_table
from cyclebook.study.latency.table import PriceList, TableFile
from cyclebook.study.sweep import Run, Step, Workers, sweep
from cyclebook.toolchain.compilers import toolchain_for
from cyclebook.toolchain.firmware import build_firmware
from cyclebook.toolchain.layout import DoesNotFit

T = TypeVar("T")

FEWEST_NETWORKS = 20
FOLDS = 5
NETWORKS_PER_SPECIMEN = 6


@dataclass
class Row:
    """One measurement. A layer that is fused into another has none of its own."""

    pieces: list[Piece]
    cycles: int
    waits: int
    options: list[Options]  # for each piece: those that a prediction would choose it from

    def __add__(self, other: "Row") -> "Row":
        pieces, options = self.pieces + other.pieces, self.options + other.options
        return Row(pieces, self.cycles + other.cycles, self.waits + other.waits, options)


@dataclass(frozen=True)
class Probe:
    run: RunResult
    by_kernel: list[Row]
    by_shape: list[Row]
    built: Built


def measure_table(
    board: BoardLike,
    *,
    settings: Settings | None = None,
    on: str = "fast",
    out: str | Path | None = None,
    networks: int | None = None,
    workers: Workers | None = None,
    desk: Desk | None = None,
    progress: Callable[[Step], None] = lambda _: None,
) -> TableSummary:
    """Measures a table, and writes it to `out`, or else where `cost` will find it for these settings."""
    board = load_board(board, settings)
    path, stamp = Path(out or cached_path(board)), fingerprint()
    networks = COUNT if networks is None else networks
    if not FEWEST_NETWORKS <= networks <= 10 * COUNT:
        raise BadInput(f"A table takes {FEWEST_NETWORKS} to {10 * COUNT:,} networks, not {networks}.")
    check_replaceable(path)
    drawn = probe_networks(board, networks)
    runs = [Run(network, board=where, optimize=goal) for network, where, goal in drawn]
    found = sweep(runs, board, on=on, workers=workers, desk=desk, progress=progress)
    for each in found:
        if isinstance(each, CyclebookError) and not isinstance(each, DoesNotFit):
            raise each
    measured = [(each, run) for each, run in zip(drawn, found, strict=True) if isinstance(run, RunResult)]
    if len(measured) < FEWEST_NETWORKS // 2:
        raise BadInput(
            f"Only {len(measured)} of the networks fit {board.name}. Ask for more, with --networks."
        )
    probes, unrun = _inspected(measured, board, networks // NETWORKS_PER_SPECIMEN, progress)
    file = _table_from(probes, unrun, board, stamp)
    write_table(file, path)
    return file.about.model_copy(update={"path": str(path)})


def _inspected(
    measured: list[tuple[Setting, RunResult]], board: Board, specimens: int, progress: Callable[[Step], None]
) -> tuple[list[Probe], list[Built]]:
    """The C compiler builds the specimens meanwhile."""
    total, counter = len(measured) + specimens, itertools.count()

    def counted(result: T) -> T:
        progress(Step((n := next(counter)) + 1, total, n, "The size of each function", "measured"))
        return result

    pool, programs = ThreadPoolExecutor(1), (specimen(board, n) for n in range(specimens))
    try:
        builds = [(each, pool.submit(build_firmware, each, toolchain_for(board))) for each in programs]
        probes = [counted(_probe(*each)) for each in measured]
        return probes, [counted(Built.of(program, build.result())) for program, build in builds]
    finally:
        pool.shutdown(cancel_futures=True)


def _table_from(probes: list[Probe], unrun: list[Built], board: Board, stamp: str) -> TableFile:
    by_kernel = [each.by_kernel for each in probes]
    by_shape = [each.by_shape for each in probes if each.by_shape]
    about = TableSummary(
        board=board.name,
        setup=setup_of(board),
        fingerprint=stamp,
        wait_states=board.wait_states,
        cycles_source=probes[0].run.cycles_source,
        networks=len(probes),
        layers=sum(map(len, by_kernel)),
        error=_held_out_error(by_kernel),
        error_from_shapes=_held_out_error(by_shape),
    )
    return TableFile(
        about=about,
        by_kernel=_price_list(by_kernel),
        by_shape=_price_list(by_shape),
        footprints=fit_footprints([each.built for each in probes] + unrun),
        call_cycles=_call_cycles([each.run for each in probes]),
    )


def _probe(setting: Setting, run: RunResult) -> Probe:
    network, board, goal = setting
    graph = load_model(network)
    program = compile_to_fit(graph, board, options_for(graph, goal))
    firmware = build_firmware(program, toolchain_for(board))  # from the cache, unless a cluster ran it
    steps = zip(program.steps, work_by_step(program), strict=True)
    return Probe(
        run,
        [_row(pieces, [run.layers[step.index]]) for step, pieces in steps],
        _by_shape(network, board, iter(run.layers)) if goal == "speed" else [],
        Built.of(program, firmware, run.memory.stack_bytes),
    )


def _row(pieces: list[Piece], layers: list[LayerRun], options: list[Options] | None = None) -> Row:
    waits = sum(each.causes.flash_waits + each.causes.cache_misses for each in layers if each.causes)
    return Row(
        pieces, sum(each.cycles for each in layers), waits, options or [{USUAL: each} for each in pieces]
    )


def _by_shape(network: Network, board: Board, layers: Iterator[LayerRun]) -> list[Row]:
    """A node with no cycles has been fused into the formula after it, or else into the layer before."""
    rows, fused = list[Row](), Row([], 0, 0, [])
    if any(isinstance(node.op, Lstm) for node in network.nodes):  # it decides what stays cached
        return rows
    for row, kernel in _node_rows(network, board, layers):
        if kernel == "formula_fpu" or (row.cycles and row.pieces and not rows):
            rows.append(fused + row)
        elif row.cycles and row.pieces and not row.pieces[0].kind.startswith("swish"):
            rows[-1:] = rows[-1] + fused, row
        else:
            fused += row
            continue
        fused = Row([], 0, 0, [])
    return [*rows[:-1], rows[-1] + fused] if rows else []


def _node_rows(network: Network, board: Board, layers: Iterator[LayerRun]) -> Iterator[tuple[Row, str]]:
    """Each is fitted as the kernel that it got, even if there seemed to be no room for that."""
    likely, possible = (
        work_by_node(kind(network.nodes, network.precision, board)) for kind in (Outline, _Roomy)
    )
    for node, options, others in zip(network.nodes, likely, possible, strict=True):
        if not node.inputs:
            continue
        own = [next(layers)]  # a node may be several of the file's layers, of which the last has its name
        while own[-1].name.partition("#")[0] != network.names[node]:
            own.append(next(layers))
        if not isinstance(node.op, Exported):
            kernel, own = own[-1].kernel or USUAL, [each for each in own if each.op != "QUANTIZE"]
            piece = (others | options).get(kernel, options[USUAL])
            yield _row([piece], own, [options]) if piece.terms else _row([], own), kernel


class _Roomy(Outline):
    def room(self, node: Node) -> float:
        return 2 * super().room(node) + 8192


def _price_list(networks: Sequence[list[Row]]) -> PriceList:
    rows = [row for network in networks for row in network]
    totals = [total for network in networks for total in [sum(row.cycles for row in network)] * len(network)]
    cycles = [row.cycles for row in rows]
    # An error counts partly as a share of its layer, and partly as a share of its network.
    scales = np.add(cycles, 100) ** 0.6 * np.power(totals, 0.4)
    work = [row.pieces for row in rows]
    if any(row.waits for row in rows):  # the timing model tells them apart, which keeps their prices apart
        work += [only_waits(row.pieces) for row in rows]
        cycles, scales = cycles + [row.waits for row in rows], np.tile(scales, 2)
    largest: dict[str, dict[str, int]] = defaultdict(dict)
    for kind, _, sizes, *_ in (piece for row in rows for piece in row.pieces):
        largest[kind] |= {name: max(size, largest[kind].get(name, 0)) for name, size in sizes.items()}
    return PriceList(prices=fit(work, cycles, scales), largest=dict(sorted(largest.items())))


def _held_out_error(networks: list[list[Row]]) -> TableError:
    """Each network is predicted from a fit without it, as `cost` would predict it."""
    errors = []
    for fold in range(FOLDS):
        prices = _price_list([rows for n, rows in enumerate(networks) if n % FOLDS != fold])
        for rows in networks[fold::FOLDS]:
            cycles = sum(prices.cheapest(options)[0] for row in rows for options in row.options)
            errors.append(abs(cycles / sum(row.cycles for row in rows) - 1))
    return TableError(
        mean=round(float(np.mean(errors)), 4), within_10=round(float(np.mean(np.less(errors, 0.1))), 4)
    )


def _call_cycles(runs: list[RunResult]) -> int:
    """It shows only in the shortest networks."""
    shortest = sorted(runs, key=lambda run: run.cycles)[: len(runs) // 20 + 1]
    return round(float(np.median([run.cycles - sum(each.cycles for each in run.layers) for run in shortest])))
