"""Writes a user's file whole or not at all, and never over one that is in use."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from cyclebook.errors import BadInput


def check_distinct(written: Path, others: Iterable[Path | None]) -> None:
    if any(other and other.resolve() == written.resolve() for other in others):
        raise BadInput(f"Writing {written} would destroy a file that this command uses. Choose another.")


def check_folder(folder: Path) -> None:
    """Makes it, so that one that cannot be written to is refused before the work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b" ")
    except OSError as error:
        raise BadInput(f"Cannot write in {folder}: {error.strerror}. Choose another --out.") from None


def write_whole(path: Path, content: bytes) -> None:
    with replacing_path(path) as new:
        new.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is whole."""
    with replacing_path(path) as new, new.open("a", encoding="utf-8", errors="replace", newline="") as file:
        yield file


@contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """The same, for a writer that opens the file itself."""
    try:
        # Pipes and devices are written to as they are. /dev/stdout may lead to a log, which must stay.
        if str(path.parent) in ("/dev", "/dev/fd") or (path.exists() and not path.is_file()):
            yield path
            return
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=real.parent, prefix=".writing-") as folder:
            yield Path(folder) / "new"
            (Path(folder) / "new").replace(real)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Choose another file.") from None
