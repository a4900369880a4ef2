"""cyclebook evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cyclebook
from cyclebook.cli import options
from cyclebook.cli.console import Output, Spinner, warn
from cyclebook.errors import BadInput

Number = float | None


def command(
    data: Annotated[Path, Option(metavar="FILE", help="The test rows: CSV with a label column, or .npz.")],
    models: Annotated[list[Path] | None, Argument(metavar="MODEL", help="The candidates.")] = None,
    validation: Annotated[Path | None, Option(metavar="FILE", help="The rows to fit and choose on.")] = None,
    board: options.OptionalBoard = None,
    labels: Annotated[
        str, Option(metavar="A,B,...", help="The names of a network's classes, in order.")
    ] = "",
    baselines: Annotated[
        Path | None, Option(metavar="FILE", help="Train three cheap models on these rows.")
    ] = None,
    calibrate: Annotated[str | None, Option(metavar="platt|isotonic", help="Calibrate each model.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="For baselines and calibrated models.")] = Path(
        "evaluated"
    ),
    metric: Annotated[
        str | None, Option(metavar="NAME", help="What stands for accuracy in the choice.")
    ] = None,
    min_accuracy: Annotated[Number, Option(metavar="SHARE", help="The target, such as 0.9.")] = None,
    max_error: Annotated[Number, Option(metavar="VALUE", help="The target of a regression.")] = None,
    max_latency_ms: options.MaxLatency = None,
    max_sram_bytes: options.MaxSram = None,
    max_flash_bytes: options.MaxFlash = None,
    max_macs: Annotated[Number, Option(metavar="N", help="The budget for multiply-accumulates.")] = None,
    max_energy_uj: options.MaxEnergy = None,
    cheapest: Annotated[
        str, Option(metavar="COST", help="latency, sram, flash, macs or energy.")
    ] = "latency",
    positive: Annotated[
        list[str] | None, Option(metavar="LABEL", help="The event to detect; may repeat.")
    ] = None,
    recall: Annotated[Number, Option(metavar="SHARE", help="Set the threshold for this recall.")] = None,
    prevalence: Annotated[Number, Option(metavar="SHARE", help="Of the event, in the field.")] = None,
    window_rate: Annotated[Number, Option(metavar="HZ", help="For false alarms per hour.")] = None,
    cascade: Annotated[bool, Option("--cascade", help="The first of two models wakes the second.")] = False,
    task: Annotated[str | None, Option(metavar="NAME", help="classification, regression or anomaly.")] = None,
    head: Annotated[int | None, Option(metavar="N", help="Which of a network's outputs to score.")] = None,
    channels: Annotated[int | None, Option(metavar="N", help="A baseline's flat rows are windows.")] = None,
    reset_state: Annotated[
        bool | None, Option("--reset-state/--keep-state", help="Between rows; by default, as in training.")
    ] = None,
    label_column: options.LabelColumn = "label",
    subject_column: options.SubjectColumn = "subject",
    decimal: options.Decimal = None,
    check: Annotated[str, Option(metavar="N|all", help="How many rows run on the target too.")] = "16",
    detail: Annotated[bool, Option("--detail", help="Show each of several models in full.")] = False,
    on: options.On = "fast",
    optimize: options.Optimize = "speed",
    toolchain: options.Toolchain = "zig",
    probe: options.Probe = None,
    port: options.Port = None,
    renode: options.Renode = None,
    assignments: options.Set = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Score models beside their cost, and say which to ship."""
    from cyclebook.cli.evaluations import show_evaluations

    if check != "all" and not check.isdecimal():
        raise BadInput(f"--check is a number of rows from 1 up, or all, not '{check}'.")
    in_use = [data, validation, baselines, *(models or ())]
    output, spinner = Output[cyclebook.Evaluation](lambda _: None, as_json, save, in_use), Spinner()
    goal = cyclebook.Goal(
        metric=metric,
        min_accuracy=min_accuracy,
        max_error=max_error,
        max_latency_ms=max_latency_ms,
        max_sram_bytes=max_sram_bytes,
        max_flash_bytes=max_flash_bytes,
        max_macs=max_macs,
        max_energy_uj=max_energy_uj,
        cheapest=cheapest,
    )
    with spinner.spinning():
        results = cyclebook.evaluate(
            models or [],
            data,
            validation=validation,
            board=board,
            goal=goal,
            event=cyclebook.Event(positive or (), recall, prevalence, window_rate),
            cascade=cascade,
            calibrate=calibrate,
            baselines=baselines,
            out=out,
            labels=[label.strip() for label in labels.split(",")] if labels else (),
            task=task,
            head=head,
            channels=channels,
            reset_state=reset_state,
            label_column=label_column,
            subject_column=subject_column,
            decimal=decimal,
            check="all" if check == "all" else int(check),
            on=on,
            optimize=optimize,
            toolchain=toolchain,
            settings=options.settings(assignments),
            renode=renode,
            desk=cyclebook.Desk(probe, port),
            progress=spinner.say,
            warn=warn,
        )
    try:  # a closed pipe must not lose the records, nor a full disk the figures
        for result in results:
            output.add(result)
    finally:
        if not as_json:
            show_evaluations(results, detail)
