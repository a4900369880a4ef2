"""The options that several commands share, each declared once."""

import tomllib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cyclebook.errors import BadInput

_BOARD = Option("--board", "-b", metavar="NAME", help="A name from `cyclebook boards`, or a board's folder.")
_BOARDS = Option("--board", "-b", metavar="NAME", help=f"{_BOARD.help} May repeat.")

Board = Annotated[str, _BOARD]
OptionalBoard = Annotated[str | None, _BOARD]
Boards = Annotated[list[str], _BOARDS]
OptionalBoards = Annotated[list[str] | None, _BOARDS]
Models = Annotated[
    list[Path] | None,
    Argument(metavar="MODEL", help="Model files or names of architectures; the bundled models if none."),
]
Json = Annotated[bool, Option("--json", help="Print JSON Lines, and nothing else.")]
Save = Annotated[Path | None, Option(metavar="RESULTS.jsonl", help="Append the results to this file.")]
Optimize = Annotated[str, Option(metavar="speed|size|memory", help="What the generated code saves first.")]
ClassOnly = Annotated[bool, Option("--class-only", help="Give a classifier no probabilities, to save time.")]
Features = Annotated[
    str, Option(metavar="TYPE", help="A classical model's input: float32, int16, int8 or uint8.")
]
Stream = Annotated[
    int | None, Option(metavar="HOP", help="Compute only what is new when the window moves so far.")
]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark, if it is in doubt.")]
LabelColumn = Annotated[str, Option(metavar="NAME", help="The column that holds the right answers.")]
SubjectColumn = Annotated[str, Option(metavar="NAME", help="The column that says whom a row came from.")]
Toolchain = Annotated[str, Option(metavar="zig|gcc", help="The compiler.")]
Renode = Annotated[Path | None, Option(metavar="PATH", help="Use this Renode launcher.")]
Probe = Annotated[str | None, Option(metavar="SERIAL", help="Part of the probe's serial number.")]
Port = Annotated[str | None, Option(metavar="DEVICE", help="The board's serial port.")]
Meter = Annotated[str | None, Option(metavar="lpm01a|ppk2|js220", help="Measure the energy.")]
MeterPort = Annotated[str | None, Option(metavar="DEVICE", help="Or a JS220's serial number.")]
Supply = Annotated[float | None, Option(metavar="VOLTS", help="What the meter supplies.")]
On = Annotated[str, Option(metavar="renode|fast|board", help="Renode, Unicorn, or flash a board.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Runs at a time; one a core by default.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
MaxLatency = Annotated[float | None, Option(metavar="N", help="The budget for an inference's time.")]
MaxSram = Annotated[float | None, Option(metavar="N", help="The budget for peak SRAM.")]
MaxFlash = Annotated[float | None, Option(metavar="N", help="The budget for code and weights.")]
MaxEnergy = Annotated[float | None, Option(metavar="N", help="The budget for an inference's energy.")]
Fresh = Annotated[bool, Option("--fresh", help="Measure again what the cache holds.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a value of board.toml, as in clock.mhz=200."),
]


def settings(assignments: list[str] | None) -> dict[str, object]:
    return dict(map(_setting, assignments or ()))


def _setting(assignment: str) -> tuple[str, object]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise BadInput(f"--set needs KEY=VALUE, as in --set clock.mhz=200, not '{assignment}'.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text.strip()  # a word with no quotes
