"""cyclebook search"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import cyclebook
from cyclebook.cli import options
from cyclebook.cli.console import Output, Spinner, err, out, print_table, warn
from cyclebook.cli.progress import LOG_SECONDS, now_and_then
from cyclebook.errors import BadInput
from cyclebook.text import printable

if TYPE_CHECKING:
    from cyclebook.results.searches import FoundNetwork, Search

SOURCES = {
    "capacity": "With no --data, capacity (MACs) stands in for accuracy.",
    "supernet": "The weights are drawn from the supernet.",
    "alone": "Each network was trained alone.",
    "yours": "Your trainer scored each network.",
}


def command(
    space: Annotated[str, Argument(metavar="SPACE", help="image, sensor, or your own FILE.py[:FUNCTION].")],
    boards: options.Boards,
    folder: Annotated[
        Path, Option("--out", metavar="DIR", help="For the networks; a search resumes from it.")
    ],
    max_latency_ms: options.MaxLatency = None,
    max_sram_bytes: options.MaxSram = None,
    max_flash_bytes: options.MaxFlash = None,
    max_energy_uj: options.MaxEnergy = None,
    trials: Annotated[int, Option(metavar="N", help="How many networks to try.")] = 200,
    keep: Annotated[int, Option(metavar="N", help="The most networks to measure and return.")] = 8,
    strategy: Annotated[
        str, Option(metavar="NAME", help="evolution, reward, random or differentiable.")
    ] = "evolution",
    exponent: Annotated[float, Option(metavar="W", help="The reward is accuracy x latency^W.")] = -0.07,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Labelled rows to train on: CSV or npz.")
    ] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to choose on; otherwise part of --data.")
    ] = None,
    label_column: options.LabelColumn = "label",
    subject_column: options.SubjectColumn = "subject",
    decimal: options.Decimal = None,
    trainer: Annotated[
        str | None, Option(metavar="NAME", help="supernet, alone, or your own FILE.py[:FUNCTION].")
    ] = None,
    epochs: Annotated[
        int, Option(metavar="N", help="Of one network; a supernet gets five times as many.")
    ] = 15,
    rank_check: Annotated[
        int, Option(metavar="N", help="Networks to train alone, to check a supernet's ranking.")
    ] = 10,
    shape: Annotated[str | None, Option(metavar="N,N,N", help="Of one input, channels last.")] = None,
    classes: Annotated[int | None, Option(metavar="N", min=1, help="With no data; 10 by default.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same search.")] = 0,
    on: options.On = "fast",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    assignments: options.Set = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Find and measure the best networks for a board, within limits."""
    sizes, spinner = _shape(shape), Spinner()
    output = Output["FoundNetwork"](lambda _: None, as_json, save, [data, validation])
    chosen = [cyclebook.load_board(each, options.settings(assignments)) for each in boards]
    with cyclebook.Workers(jobs, scheduler) as workers:
        for board in chosen:
            with spinner.spinning():
                found = cyclebook.search(
                    space,
                    board,
                    folder,
                    max_latency_ms=max_latency_ms,
                    max_sram_bytes=max_sram_bytes,
                    max_flash_bytes=max_flash_bytes,
                    max_energy_uj=max_energy_uj,
                    trials=trials,
                    keep=keep,
                    strategy=strategy,
                    exponent=exponent,
                    data=data,
                    validation=validation,
                    label_column=label_column,
                    subject_column=subject_column,
                    decimal=decimal,
                    trainer=trainer,
                    epochs=epochs,
                    rank_check=rank_check,
                    shape=sizes,
                    classes=classes,
                    seed=seed,
                    on=on,
                    workers=workers,
                    progress=spinner.say if err.is_terminal else now_and_then(LOG_SECONDS),
                    warn=warn,
                )
            for network in found:
                output.add(network)
            if not as_json:
                _show_scales(found)
                _show_front(found)


def _shape(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[1-9]\d{0,8}(\s*[,x]\s*[1-9]\d{0,8})*", text.strip("() ")):
        raise BadInput(f"--shape takes sizes with the channels last, as in 200,6 or 96,96,3, not '{text}'.")
    return tuple(map(int, re.findall(r"\d+", text)))


def _show_scales(found: "Search") -> None:
    kept, unfit = [each for each in found.scales if each.kept], sum(not each.fitting for each in found.scales)
    if len(found.scales) > 1:
        out.print(f"The space, shrunk for {found[0].board}", style="bold")
        hopeless = f" In {unfit}, nothing fits." if unfit else ""
        out.print(f"Kept {len(kept)} of {len(found.scales)} widths and resolutions.{hopeless}")
        rows = ((each.width or "", each.resolution or "", f"{each.fitting:.0%}", each.macs) for each in kept)
        print_table(("Width", "Resolution", "Members that fit", "Their mean MACs"), rows, ())


def _show_front(found: "Search") -> None:
    first, unfit = found[0], sum(bool(each.missed) for each in found.trials)
    out.print(f"The front on {first.board}, from {len(found.trials)} trials", style="bold")
    if unfit or found.dropped:
        out.print(f"{unfit} could not fit, and {len(found.dropped)} more missed a limit when measured.")
    score = "MACs" if first.accuracy_source == "capacity" else "Acc."
    headers = "Network", "Input", score, "Cycles", "Predicted", "ms", "SRAM", "Flash"
    print_table(headers, map(_row, found), ("Input",))
    out.print(SOURCES[first.accuracy_source])
    if first.accuracy is None:
        out.print("The files have made-up weights: train the architecture before you use it.")
    else:
        out.print("Accuracy is the int8 file's, on the rows that chose it: test it on others.")
    if first.rank_correlation is not None:
        ranked = f"{first.rank_correlation:.2f}, on {len(found.ranked)} networks"
        out.print(f"Its rank correlation with training alone is {ranked}.")
    if first.labels and first.labels != list(map(str, range(len(first.labels)))):
        out.print(printable(f"The outputs are, in order: {', '.join(first.labels)}"))
    if first.reward is not None:
        out.print(f"The best reward is that of {_name(max(found, key=lambda each: each.reward or 0))}.")
    files = found.plot.with_name(f"{first.board}-NETWORK.tflite")
    out.print(printable(f"Wrote {files} and {found.plot}") + "\n", soft_wrap=True)


def _name(network: "FoundNetwork") -> str:
    return Path(network.model).stem.removeprefix(f"{network.board}-")


def _row(each: "FoundNetwork") -> tuple[object, ...]:
    score = each.macs if each.accuracy_source == "capacity" else f"{each.score:.1%}"
    return (
        _name(each),
        "x".join(str(size) for size in each.input_shape if size > 1),
        score,
        each.cycles,
        each.predicted_cycles,
        f"{each.latency_us / 1000:,.2f}",
        each.peak_sram_bytes,
        each.flash_bytes,
    )
