"""Functions that the user wrote: a space, or a trainer."""

import runpy
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from cyclebook.errors import BadInput, CyclebookError, suggest


def users_function(text: str, usual: str, bundled: list[str]) -> Any:
    """From FILE.py:FUNCTION, or from FILE.py where it has the usual name."""
    file, name = (text, usual) if text.endswith(".py") or ":" not in text else text.rsplit(":", 1)
    if not file.endswith(".py"):
        raise BadInput(f"There is no {usual} '{text}'. {suggest(text, bundled)} Or give your own FILE.py.")
    if not Path(file).is_file():
        raise BadInput(f"There is no file {file}. Check the path.")
    sys.path.append(str(Path(file).resolve().parent))  # so that it can import what is beside it
    function = call_users(runpy.run_path, file).get(name)
    if not callable(function):
        raise BadInput(f"{file} has no function '{name}'. Define it, or name yours as in {file}:FUNCTION.")
    return function


def helpers_of(function: Callable[..., Any]) -> list[bytes]:
    """The source of each module that has been imported from beside a function's file."""
    if not (code := getattr(function, "__code__", None)):
        return []
    folder, modules = Path(code.co_filename).resolve().parent, sys.modules.keys() - {"__main__"}
    stems = (folder.joinpath(*name.split(".")) for name in sorted(modules))
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    return [file.read_bytes() for file in files if file.is_file()]


def call_users(function: Callable[..., Any], *arguments: object) -> Any:
    """A fault in it is bad input, and is told with its line."""
    try:
        with redirect_stdout(sys.stderr):  # what it prints must not mix with --json
            return function(*arguments)
    except CyclebookError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        places = (f" at {each.filename}, line {each.lineno}" for each in frames if each.filename[0] != "<")
        raise BadInput(
            f"Your code failed{next(places, '')}, with {type(error).__name__}: {error}. "
            "docs/search.md gives the form of each function."
        ) from None
