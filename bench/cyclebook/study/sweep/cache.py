"""Keeps results under a hash of all that could change them, so that a rerun resumes."""

import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cyclebook.errors import BadInput
from cyclebook.results.records import RunResult
from cyclebook.study.sweep.identity import digest, identity, libraries
from cyclebook.study.sweep.process import pickled
from cyclebook.study.sweep.task import Task
from cyclebook.toolchain.cache import cached, content_key


def resumed(task: Task, emulator: str, installed: str, measure: Callable[[], RunResult]) -> RunResult:
    """The task's result from an earlier run, or else from `measure`. Failures are not kept.

    `installed` is the `installation` as the sweep found it, so that a hit need not hash it again.
    """
    key = task_key(task, emulator, installed)

    def build(folder: Path) -> Path:
        (folder / "result").write_bytes(pickle.dumps(measure()))
        if task_key(task, emulator, installation()) != key:
            raise BadInput("One of its files changed while it was being measured. Run it again.")
        return folder / "result"

    result: RunResult = pickle.loads(cached(key, ".result", build).read_bytes())
    return result


def installation() -> str:
    """The sources, and every library: a list of those that matter could fall behind."""
    return repr((identity(), sorted(libraries().items())))


def task_key(task: Task, emulator: str, installed: str) -> str:
    """Covers the sources of the firmware rather than its image, so that a hit needs no build."""
    board = task.board
    return content_key(
        *(task.on, emulator, _fingerprint(task.model), _fingerprint(sorted(task.options.items()))),
        *(board.model_dump_json(exclude={"folder"}), digest(sorted(board.folder.glob("*.*")))),
        task.compiler_version(),
        installed,
    )


def _fingerprint(value: object) -> str:
    if isinstance(value, Path):
        return digest([value])
    if isinstance(value, list | tuple):
        return content_key(*map(_fingerprint, value))
    if isinstance(value, np.ndarray):
        return content_key(f"{value.dtype} {value.shape}", value.tobytes())
    return content_key(pickled(value))
