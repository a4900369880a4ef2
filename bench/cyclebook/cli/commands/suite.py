"""cyclebook suite"""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cyclebook.cli import options
from cyclebook.cli.console import Output, err, out, print_table
from cyclebook.cli.progress import progress_bar
from cyclebook.cli.words import duration, modelled, run_names
from cyclebook.results.saved import Key
from cyclebook.results.store import append_result, check_appendable
from cyclebook.results.suite import FailedRun, SuiteRun
from cyclebook.text import printable
from cyclebook.writing import check_distinct, replacing


def command(
    file: Annotated[Path, Argument(metavar="SUITE.toml", help="The suite file.")] = Path("cyclebook.toml"),
    results: Annotated[
        Path | None, Option("--out", metavar="RESULTS.jsonl", help="Replace this file with the results.")
    ] = None,
    on: Annotated[str | None, Option(metavar="renode|fast|board", help="Override the file's target.")] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    fresh: options.Fresh = False,
    probe: options.Probe = None,
    port: options.Port = None,
    meter: options.Meter = None,
    meter_port: options.MeterPort = None,
    supply: options.Supply = None,
    renode: options.Renode = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Run a file's models on its boards, and hold them to its budgets."""
    from cyclebook.study.desk import Desk
    from cyclebook.study.suite import outcomes
    from cyclebook.study.suite_file import read_suite

    entries, desk = read_suite(file, on), Desk(probe, port, meter, meter_port, supply)
    in_use = [file, *(entry.model for entry in entries)]
    output, done = Output[SuiteRun | FailedRun](lambda _: None, as_json, save, in_use), []
    if results:
        check_distinct(results, [save, *in_use])
        check_appendable(results)
        with replacing(results):  # so that a suite that is stopped leaves no older results to pass the gate
            pass
    with progress_bar(f"Running {file}", bar=not as_json) as progress:
        running = outcomes(
            entries, jobs=jobs, scheduler=scheduler, fresh=fresh, renode=renode, desk=desk, progress=progress
        )
        with closing(running):
            for outcome in running:
                output.add(outcome)
                done.append(outcome)
                if results:
                    append_result(results, outcome)
    if not as_json:
        show_suite([each for each in done if isinstance(each, SuiteRun)])
    for entry, outcome in zip(entries, done, strict=True):
        for problem in outcome.problems:
            err.print(printable(f"Error: {entry.key}: {problem}"), soft_wrap=True)
    raise Exit(max(outcome.exit_status for outcome in done))


def show_suite(runs: Sequence[SuiteRun]) -> None:
    if not runs:
        return
    header, names = run_names([Key(run.model, run.board, run.variant) for run in runs])
    rows = (
        (
            *(name, run.cycles, duration(run.latency_us)),
            *(run.peak_sram_bytes, run.flash_bytes, f"{run.energy_uj:,.1f}"),
        )
        for name, run in zip(names, runs, strict=True)
    )
    print_table((header, "Cycles", "Latency", "SRAM B", "Flash B", "Energy µJ"), rows, (header,))
    sources = (
        f"{run.board}: cycles {modelled(run.cycles_error)}; energy {run.energy_source}" for run in runs
    )
    for line in dict.fromkeys(sources):
        out.print(line, style="dim", soft_wrap=True)
