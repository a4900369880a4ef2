"""Gathers the commands, and turns errors into exit statuses."""

import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from cyclebook.cli import commands
from cyclebook.cli.console import complain
from cyclebook.errors import CyclebookError, system_fault
from cyclebook.paths import PACKAGE, cache_folder
from cyclebook.stopping import is_stopping

app = typer.Typer(
    help="What will this model cost on that microcontroller?",
    epilog="To start: cyclebook run --board nucleo_h743 --on fast",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("cyclebook", version("cyclebook"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run_command() -> None:
    if not os.access(PACKAGE, os.W_OK):  # numba cannot keep its machine code beside ours
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder() / "numba"))
    try:
        app(prog_name="cyclebook")
    except CyclebookError as error:
        sys.exit(complain(error))
    except OSError as error:
        if is_stopping():
            raise
        sys.exit(complain(system_fault(error)))
