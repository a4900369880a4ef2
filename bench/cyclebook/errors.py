"""The one exception tree. Each class carries the exit status that the command line gives it."""

import difflib
import errno
from collections.abc import Collection, Iterable
from typing import Any


class CyclebookError(Exception):
    """A failure whose message names the cause and the remedy."""

    exit_status: int

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets it come back from a worker, whatever a subclass's constructor takes."""
        return _rebuilt, (type(self), self.args), vars(self)


def _rebuilt(kind: type[CyclebookError], arguments: tuple[object, ...]) -> CyclebookError:
    return kind.__new__(kind, *arguments)


class WrongOutput(CyclebookError):
    """The firmware's answer differs from the reference."""

    exit_status = 1


class BadInput(CyclebookError):
    """A file, name or option that the user must change."""

    exit_status = 2


class ToolFault(CyclebookError):
    """A compiler, an emulator or a board failed."""

    exit_status = 3


def need(condition: object, problem: str) -> None:
    if not condition:
        raise BadInput(problem)


def need_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise BadInput(f"There is no {kind} '{name}'. {suggest(str(name), known)}")


def system_fault(error: OSError) -> ToolFault:
    """Explains a failure of this computer that nothing nearer has caught."""
    place = f": {error.filename}" if error.filename else ""
    remedy = " Free some space, and run it again." * (error.errno in (errno.ENOSPC, errno.EDQUOT))
    return ToolFault(f"{error.strerror or error}{place}.{remedy}")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a misspelt one, or else all of them."""
    names = sorted(known)
    nearest = [each for each in names if name.lower() in each.lower()][:3]
    nearest = nearest or difflib.get_close_matches(name.lower(), names, n=2)
    return f"Did you mean {' or '.join(nearest)}?" if nearest else f"Choose from {', '.join(names)}."
