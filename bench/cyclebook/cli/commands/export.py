"""cyclebook export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cyclebook
from cyclebook.cli import options
from cyclebook.cli.console import Output, Spinner, out
from cyclebook.results.records import ExportResult


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    board: options.Board,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    name: Annotated[
        str | None,
        Option(metavar="PREFIX", help="The prefix of files and symbols; the model's name if none."),
    ] = None,
    optimize: options.Optimize = "speed",
    class_only: options.ClassOnly = False,
    features: options.Features = "float32",
    stream: options.Stream = None,
    assignments: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Write the very code that `run` measures, as a C library."""
    with Spinner().spinning(f"Compiling {model.name}"):
        result = cyclebook.export(
            model,
            board,
            out,
            name=name,
            settings=options.settings(assignments),
            optimize=optimize,
            class_only=class_only,
            features=features,
            stream=stream,
        )
    Output(show_export, as_json).add(result)


def show_export(result: ExportResult) -> None:
    sources = [name for name in result.files if not name.endswith(".h")]
    out.print(f"Wrote {result.model} for {result.board} to {Path(result.folder)}.", soft_wrap=True)
    out.print(f"Compile {', '.join(sources)} with {' '.join(result.flags)}.", soft_wrap=True)
    out.print(f"Include {result.name}.h and call {result.name}_invoke().", soft_wrap=True)
