"""Measures many models: each from the cache, on a worker, or in its turn on a real board."""

import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, Literal, NamedTuple

from cyclebook.board.catalog import BoardLike, Settings, load_board
from cyclebook.errors import BadInput, CyclebookError
from cyclebook.model.files import Model, model_paths
from cyclebook.results.records import RunResult
from cyclebook.study.desk import Desk
from cyclebook.study.run import Bench
from cyclebook.study.sweep.cache import installation, resumed
from cyclebook.study.sweep.task import Run, Task, packed, run_parcel, run_task
from cyclebook.study.sweep.workers import Workers
from cyclebook.target.renode.install import find_renode, install_renode

Outcome = RunResult | CyclebookError
Source = Literal["measured", "from the cache", "failed"]


class Step(NamedTuple):
    """A run has ended. `position` is its place among the models."""

    done: int
    total: int
    position: int
    name: str
    source: Source


def sweep(
    models: Model | Run | Iterable[Model | Run],
    board: BoardLike,
    *,
    on: str = "fast",
    settings: Settings | None = None,
    workers: Workers | None = None,
    progress: Callable[[Step], None] = lambda _: None,
    fresh: bool = False,
    renode: str | Path | None = None,
    desk: Desk | None = None,
    **options: Any,
) -> list[Outcome]:
    """A result for each model, in order, or the error in its place. `options` are those of `Bench.run`."""
    board, tasks = load_board(board, settings), []
    for each in model_paths(models):  # type: ignore[arg-type]
        run = Run(each.model, **options | each.options) if isinstance(each, Run) else Run(each, **options)
        own = load_board(run.options.pop("board", board), run.options.pop("settings", None))
        tasks.append(Task(run.model, own, on, run.options))
    Bench(on, desk=desk)  # it checks both, and opens nothing
    with nullcontext(workers) if workers else Workers() as workers:
        return list(outcomes(tasks, workers, progress=progress, fresh=fresh, renode=renode, desk=desk))


def outcomes(
    tasks: Sequence[Task],
    workers: Workers,
    *,
    progress: Callable[[Step], None] = lambda _: None,
    fresh: bool = False,
    renode: str | Path | None = None,
    desk: Desk | None = None,
) -> Generator[Outcome, None, None]:
    """Yields them in the tasks' order, each as soon as it can. Tasks for a real board go with no others."""
    targets, lock, done = {task.on for task in tasks}, Lock(), 0
    if workers.scheduler and ("board" in targets or renode):
        raise BadInput("A cluster cannot reach this machine's board or Renode. Leave out --scheduler.")

    if targets - {"board"}:
        Bench("fast", desk=desk)  # it refuses a probe or a meter, and opens nothing

    def ended(position: int, source: Source) -> None:
        nonlocal done
        with lock:
            done += 1
            if not workers.closed:
                progress(Step(done, len(tasks), position, tasks[position].name, source))

    if "board" in targets:
        return _one_at_a_time(tasks, desk, ended)
    emulator = _renode_identity(renode) if "renode" in targets and not workers.scheduler else ""
    resume = None if fresh else partial(resumed, emulator=emulator, installed=installation())

    def work(position: int) -> RunResult:
        source: Source = "failed"
        try:
            result, source = _measured(replace(tasks[position], renode=renode), workers, resume)
            return result
        finally:
            ended(position, source)

    return workers.in_order(work, range(len(tasks)))


def _measured(
    task: Task, workers: Workers, resume: Callable[..., RunResult] | None
) -> tuple[RunResult, Source]:
    task = task.written()
    source: Source = "from the cache"

    def measure() -> RunResult:
        nonlocal source
        source = "measured"
        parcel = packed(task) if workers.scheduler else None
        return workers.call(run_parcel, parcel) if parcel else workers.call(run_task, task, here=True)

    # No hash covers every file that the user's own code may include.
    result = resume(task, measure=measure) if resume and not task.is_code else measure()
    return result, source


def _one_at_a_time(
    tasks: Sequence[Task], desk: Desk | None, ended: Callable[[int, Source], None]
) -> Generator[Outcome, None, None]:
    """Never cached, since no hash covers a board's silicon."""
    with Bench("board", desk=desk) as bench:
        for position, task in enumerate(tasks):
            found: Outcome
            try:
                found = task.run_on(bench)
            except CyclebookError as error:
                found = error
            ended(position, "measured" if isinstance(found, RunResult) else "failed")
            yield found


def _renode_identity(chosen: str | Path | None) -> str:
    """Installs it if need be, once for all the workers."""
    command = find_renode(chosen) or install_renode(lambda text: print(text, file=sys.stderr))
    program = Path(command[-1]).resolve()
    return f"{program} {program.stat().st_mtime_ns}"
