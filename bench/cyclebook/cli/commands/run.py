"""cyclebook run"""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import cyclebook
from cyclebook.board.schema import CORE_TITLES, Board
from cyclebook.cli import options, power
from cyclebook.cli.budget import conclude
from cyclebook.cli.console import Name, Output, Spinner, print_facts, print_table
from cyclebook.cli.words import (
    analytic_facts,
    duration,
    energy_fact,
    identity,
    interface_facts,
    modelled,
    show_causes,
    worst_facts,
)
from cyclebook.errors import BadInput
from cyclebook.results.budget import budget_of
from cyclebook.results.records import (
    Causes,
    CodeFigures,
    RunResult,
)

TARGETS = {"renode": "in Renode", "fast": "in Unicorn", "board": "on the chip"}


def command(
    boards: options.Boards,
    models: options.Models = None,
    on: options.On = "renode",
    inputs: Annotated[Path | None, Option("--input", metavar="IN.npz", help="Samples to run.")] = None,
    output: Annotated[Path | None, Option(metavar="OUT.npz", help="Where to write their outputs.")] = None,
    expected: Annotated[
        Path | None, Option(metavar="OUT.npz", help="The outputs that your own code must give.")
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Timed runs a sample: 1, or 5 on a board.")
    ] = None,
    why: Annotated[bool, Option("--why", help="Split each layer's cycles by cause.")] = False,
    toolchain: options.Toolchain = "zig",
    optimize: options.Optimize = "speed",
    class_only: options.ClassOnly = False,
    features: options.Features = "float32",
    stream: options.Stream = None,
    sample_rate: Annotated[
        float | None, Option(metavar="HZ", help="Of a stream's input, for its load.")
    ] = None,
    max_latency_ms: options.MaxLatency = None,
    max_sram_bytes: options.MaxSram = None,
    max_flash_bytes: options.MaxFlash = None,
    max_energy_uj: options.MaxEnergy = None,
    probe: options.Probe = None,
    port: options.Port = None,
    meter: options.Meter = None,
    meter_port: options.MeterPort = None,
    supply: options.Supply = None,
    mark: Annotated[bool, Option("--mark", help="Mark inferences for a meter's own program.")] = False,
    plot: power.Plot = None,
    rate: power.Rate = None,
    idle_mw: power.IdleMw = None,
    battery_mwh: power.BatteryMwh = None,
    renode: options.Renode = None,
    assignments: options.Set = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Build each model, run it, check its answer, and give its cost."""
    from cyclebook.study.desk import Desk
    from cyclebook.study.energy import plot_trace
    from cyclebook.study.samples import check_writable, write_outputs

    chosen = [cyclebook.load_board(board, options.settings(assignments)) for board in boards]
    budget = budget_of(
        latency_ms=max_latency_ms,
        sram_bytes=max_sram_bytes,
        flash_bytes=max_flash_bytes,
        energy_uj=max_energy_uj,
    )
    paths, spinner = models or cyclebook.bundled_models(), Spinner()
    if output and len(paths) * len(chosen) > 1:
        raise BadInput("--output holds the outputs of one model on one board. Run them one at a time.")
    if on == "board" and len(chosen) > 1:
        raise BadInput("--on board flashes the one board that is attached. Give one --board.")
    if output:
        check_writable(output, [inputs, expected, save, *paths])
    if why and on == "board":
        raise BadInput("A chip does not say why its cycles passed. Use --why with --on fast.")
    if plot:
        _check_plot(plot, meter, len(paths))
    desk = Desk(probe, port, meter, meter_port, supply, mark)
    duty = power.duty(rate, idle_mw, battery_mwh)

    def measure(path: Path, board: Board) -> RunResult:
        with spinner.spinning(f"Compiling {path.name}"):
            result = bench.run(
                path,
                board,
                inputs=inputs,
                expected=expected,
                repeats=repeats,
                toolchain=toolchain,
                duty=duty,
                optimize=optimize,
                class_only=class_only,
                features=features,
                stream=stream,
                sample_rate=sample_rate,
            )
        if output:
            write_outputs(output, result.outputs)
        if plot and result.meter:
            plot_trace(result.meter, plot, f"{result.model} on {result.board}")
        return result

    with cyclebook.Bench(on, renode=renode, desk=desk, progress=spinner.say) as bench:
        shown = Output(partial(show_run, why=why, optimize=optimize), as_json, save, paths)
        results, status = shown.add_each(partial(measure, path, board) for path in paths for board in chosen)
    raise Exit(max(status, conclude(results, budget, optimize, as_json)))


def _check_plot(plot: Path, meter: str | None, models: int) -> None:
    from cyclebook.energy.outline import check_plot_path

    if not meter or models > 1:
        raise BadInput("--plot draws a meter's trace of one model. Give --meter, and one model.")
    check_plot_path(plot)


def show_run(result: RunResult, why: bool = False, optimize: str = "speed") -> None:
    facts = [
        ("Cycles", f"{result.cycles:,}", modelled(result.cycles_error)),
        *_board_facts(result),
        *_spread_facts(result),
        ("Latency", duration(result.latency_us), f"at {result.clock_mhz:g} MHz"),
        ("Peak SRAM", f"{result.peak_sram_bytes:,} B", _sram_note(result)),
        ("Flash", f"{result.flash_bytes:,} B", "code and weights"),
        *_energy_facts(result),
        *_stream_facts(result),
        *interface_facts(result),
        *_fitting_facts(result, optimize),
        *(_code_facts(result, result.code) if result.code else analytic_facts(result)),
        ("Verified", result.verified, _verification(result)),
    ]
    print_facts(
        f"{result.model} on {result.board} ({CORE_TITLES[result.core]}), {TARGETS[result.target]}", facts
    )
    if result.rig:
        _show_comparison(result)
        return
    if why:
        show_causes(
            "Layer", [(layer.name, layer.cycles, layer.causes or Causes()) for layer in result.layers]
        )
        return
    if result.code:
        _show_marks(result)
        return
    rows = (
        (
            *identity(index, layer),
            *(layer.params, layer.macs, layer.bytes_moved, layer.cycles),
            f"{layer.cycles / result.cycles:.0%}",
        )
        for index, layer in enumerate(result.layers)
    )
    print_table(("#", "Layer", "Op", "Params", "MACs", "Bytes", "Cycles", "Share"), rows, ("Layer", "Op"))


def _show_marks(result: RunResult) -> None:
    if len(result.layers) > 1:
        total = sum(layer.cycles for layer in result.layers)
        rows = (
            (i, Name(each.name), each.cycles, f"{each.cycles / total:.0%}")
            for i, each in enumerate(result.layers)
        )
        print_table(("#", "Layer", "Cycles", "Share"), rows, ("Layer",))


def _sram_note(result: RunResult) -> str:
    memory, code = result.memory, result.code
    held = f"{code.static_bytes:,} B of variables and {code.heap_bytes:,} B of heap" if code else "arena"
    return f"{held} in {memory.arena_in}; {memory.stack_bytes:,} B of stack"


def _code_facts(result: RunResult, code: CodeFigures) -> list[tuple[str, str, str]]:
    origin = "made up" if code.made_up_inputs else "yours"
    return [
        (
            "Samples",
            f"{result.samples:,}",
            f"{origin}; {result.cycles_min:,} to {result.cycles_max:,} cycles",
        ),
        ("Set-up", f"{code.setup_cycles:,}", "cycles, once"),
    ]


def _spread_facts(result: RunResult) -> list[tuple[str, str, str]]:
    if result.cycles_worst is None:
        return []
    rows = f"rows made up {result.made_up_rows}" if result.made_up_rows else "rows of yours"
    spread = f"the median of {result.samples:,} {rows}; {result.cycles_min:,} to {result.cycles_max:,}"
    return [("", "", spread), *worst_facts(result)]


def _stream_facts(result: RunResult) -> list[tuple[str, str, str]]:
    facts = (
        [("State", f"{state:,} B", "part of the peak SRAM")] if (state := result.memory.state_bytes) else []
    )
    if not (stream := result.stream):
        return facts
    need = f"a hop that is a multiple of {stream.hop_to_go_on}" if stream.hop_to_go_on else "its whole input"
    reach = f"up to {stream.stopped_at}, which needs {need}" if stream.stopped_at else "through every layer"
    facts.append(("Streamed", f"{stream.hop} of {stream.window}", f"{reach}; the figures are for a hop"))
    if stream.saving:
        facts.append(
            ("Saving", f"{stream.saving:.1f} x", f"against {stream.window_cycles:,} cycles for a window")
        )
    return [*facts, ("Load", f"{stream.load:.1%}", "of the core's time")] if stream.load else facts


def _fitting_facts(result: RunResult, asked: str) -> list[tuple[str, str, str]]:
    facts = [("Optimised for", result.optimize, "so that it fits")] if result.optimize != asked else []
    if patches := result.patches:
        cost = f"{patches.extra_macs / result.macs:.1%} more MACs; the last of them shows their cycles"
        facts.append(("Patches", f"{patches.bands}", f"{patches.layers[0]} to {patches.layers[-1]}: {cost}"))
    return facts


def _board_facts(result: RunResult) -> list[tuple[str, str, str]]:
    cold, rig = result.cycles_cold, result.rig
    if not (cold and rig):
        return []
    revision = f"revision {rig.revision}, " if rig.revision else ""
    return [
        ("", "", f"median when warm; {result.cycles_min:,} to {result.cycles_max:,}"),
        ("Cold", f"{cold.median:,}", f"median after a reset; {cold.min:,} to {cold.max:,}"),
        ("Modelled", f"{result.modelled_cycles:,}", f"{result.modelled_difference:+.1%} against the counter"),
        ("Clock", f"{rig.clock_mhz_by_host:.1f} MHz", f"{revision}timed by this computer"),
    ]


def _energy_facts(result: RunResult) -> list[tuple[str, str, str]]:
    if result.meter:
        facts = power.metered_facts(result.meter)
    else:
        facts = [
            energy_fact(result.energy_uj, result.energy_low_uj, result.energy_high_uj, result.energy_basis)
        ]
    return [
        facts[0],
        ("", "", f"at {result.energy_conditions}"),
        *facts[1:],
        *power.budget_facts(result.power_budget),
    ]


def _show_comparison(result: RunResult) -> None:
    rows = (
        (
            *identity(index, layer),
            *(layer.macs, layer.cycles, layer.modelled_cycles),
            f"{layer.modelled_difference:+.1%}" if layer.cycles else "",
        )
        for index, layer in enumerate(result.layers)
    )
    print_table(("#", "Layer", "Op", "MACs", "Counted", "Modelled", "Difference"), rows, ("Layer", "Op"))


def _verification(result: RunResult) -> str:
    if code := result.code:
        if code.worst_difference is None:
            return "no expected outputs were given"
        if result.verified == "unchecked":
            return "it matches, but so would outputs of zero"
        within = f", to within {code.worst_difference:.2g}" if code.worst_difference else ""
        return f"against the expected outputs{within}"
    if result.verified == "unchecked":
        return "it matches, but no input moved any layer, so the check could not fail"
    return f"every layer on 2 inputs, and the output on {result.samples}"
