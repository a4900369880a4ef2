"""Searches a space for the best networks on a board."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from cyclebook.board.catalog import BoardLike, Settings, load_board
from cyclebook.board.schema import Board
from cyclebook.errors import need, need_known
from cyclebook.model.tensor import Shape
from cyclebook.results.base import Result, Results
from cyclebook.results.budget import budget_of
from cyclebook.results.reading import Warn, python_warning
from cyclebook.results.searches import Ranked, Search
from cyclebook.study.evaluate.csv_file import Reading
from cyclebook.study.latency.store import table_for
from cyclebook.study.ranks import spearman
from cyclebook.study.search.costs import Costs, Predictor
from cyclebook.study.search.data import read_task
from cyclebook.study.search.front import Front
from cyclebook.study.search.judge import Judge
from cyclebook.study.search.scores import Capacity, Scores
from cyclebook.study.search.shrink import shrink
from cyclebook.study.search.space import Picks, Space, SpaceFunction
from cyclebook.study.search.spaces import SPACES
from cyclebook.study.search.strategies import Reward, evolve
from cyclebook.study.search.users import users_function
from cyclebook.study.sweep import Workers
from cyclebook.target.open import check_target_name
from cyclebook.writing import check_folder, replacing

STRATEGIES = "evolution", "reward", "random", "differentiable"
TRAINERS = ["supernet", "alone"]
USUAL_CLASSES = 10
MOST_TRIALS = 10_000


def search(
    space: str | Path | SpaceFunction,
    board: BoardLike,
    out: str | Path,
    *,
    max_latency_ms: float | None = None,
    max_sram_bytes: float | None = None,
    max_flash_bytes: float | None = None,
    max_energy_uj: float | None = None,
    trials: int = 200,
    keep: int = 8,
    strategy: str = "evolution",
    exponent: float = -0.07,
    data: Any = None,
    validation: Any = None,
    label_column: str = "label",
    subject_column: str = "subject",
    decimal: str | None = None,
    trainer: str | Callable[..., Any] | None = None,
    epochs: int = 15,
    rank_check: int = 10,
    shape: Shape | None = None,
    classes: int | None = None,
    seed: int = 0,
    on: str = "fast",
    settings: Settings | None = None,
    predictor: Predictor | None = None,
    workers: Workers | None = None,
    progress: Callable[[str], None] = lambda _: None,
    warn: Warn = python_warning,
) -> Search:
    """The measured front, whose files are written to `out`. docs/search.md explains each option.

    `predictor` gives a network's cycles in place of the board's latency table.
    """
    board, out = load_board(board, settings), Path(out)
    budget = budget_of(
        latency_ms=max_latency_ms,
        sram_bytes=max_sram_bytes,
        flash_bytes=max_flash_bytes,
        energy_uj=max_energy_uj,
    )
    check_target_name(on)
    _check_numbers(
        trials=(trials, 1), keep=(keep, 1), epochs=(epochs, 1), rank_check=(rank_check, 0), seed=(seed, 0)
    )
    need(-10 <= exponent <= 0, f"--exponent penalises latency, so it is from -10 to 0, not {exponent}.")
    function = space if callable(space) else SPACES.get(str(space).lower())
    function = function or users_function(str(space), "space", list(SPACES))
    method = _trainer(
        trainer, strategy, function in SPACES.values(), data is not None, validation is not None
    )
    need(data is None or not classes, "The data says how many classes there are. Leave out --classes.")
    reading = Reading(label_column, subject_column, decimal)
    task = None if data is None else read_task(data, validation, shape, reading, warn)
    if task:
        shape, classes = task.training.x.shape[1:], len(task.labels)
    members = Space(function, shape and tuple(shape), classes or USUAL_CLASSES, for_data=bool(task))

    with nullcontext(workers) if workers else Workers() as workers:
        costs, found = Costs(board, budget, predictor or _table(board, warn), workers), Search()
        progress("Shrinking the space")
        found.scales, starts = shrink(members, costs, seed, by_capacity=not task)
        state = _state_folder(out)
        scores = Scores(members, task, method, epochs, seed, state, workers, progress) if task else Capacity()
        judge = Judge(members, costs, scores, trials, progress)
        reward = Reward(exponent, 1000 * board.clock.mhz * (max_latency_ms or 1))
        _explore(judge, starts, strategy, seed, reward)
        front = Front(judge, reward if strategy == "reward" else None, out, on, workers)
        networks, dropped = front.measured(keep)
        found.ranked = scores.ranked(rank_check)

    correlation = {"rank_correlation": rank_correlation(found.ranked)}
    found.extend(each.model_copy(update=correlation) for each in networks)
    found.trials, found.dropped = Results(map(judge.record, judge.tried)), Results(dropped)
    with FileLock(state / "lock"):  # so that the three files are of one search, if two end together
        _write(found, out, max_latency_ms)
    return found


def rank_correlation(ranked: Sequence[Ranked]) -> float | None:
    sides = [each.supernet for each in ranked], [each.alone for each in ranked]
    return spearman(*sides) if len(ranked) >= 3 else None


def _table(board: Board, warn: Warn) -> Predictor:
    table = table_for(board)
    for doubt in table.doubts:
        warn(doubt)
    return table.cycles


def _explore(judge: Judge, starts: list[Picks], strategy: str, seed: int, reward: Reward) -> None:
    if strategy == "differentiable":
        from cyclebook.study.search.differentiable import descend  # with Keras

        descend(judge, starts, seed, reward.exponent)
    else:
        evolve(judge, starts, seed, strategy, reward)


def _state_folder(out: Path) -> Path:
    check_folder(out)
    with replacing(out / "state" / "README") as note:
        note.write("Scores and weights, from which `cyclebook search` resumes. It is safe to delete.\n")
    return out / "state"


def _check_numbers(**numbers: tuple[int, int]) -> None:
    for name, (number, least) in numbers.items():
        most = 2**32 - 1 if name == "seed" else MOST_TRIALS
        need(
            least <= number <= most, f"--{name.replace('_', '-')} is from {least} to {most:,}, not {number}."
        )


def _trainer(trainer: Any, strategy: str, bundled: bool, has_data: bool, has_validation: bool) -> Any:
    """The name of the one to use, or the user's function. Refuses what does not go together, or is not installed."""
    need_known("strategy", strategy, STRATEGIES)
    descends = strategy == "differentiable"
    asked = "--trainer" if trainer else "--validation" if has_validation else descends and "This strategy"
    need(has_data or not asked, f"{asked} needs rows to train on. Add --data.")
    trainer = trainer or ("supernet" if bundled or descends else "alone")
    need(trainer == "supernet" or not descends, "This strategy works on a supernet. Leave out --trainer.")
    trains = has_data and trainer in TRAINERS
    wanted = ["optuna", "cloudpickle", *["keras", "tensorflow"] * trains]
    missing, extras = [name for name in wanted if not find_spec(name)], "search,train" if trains else "search"
    need(not missing, f"This search needs {' and '.join(missing)}. Run: pip install 'cyclebook[{extras}]'")
    known = callable(trainer) or trainer in TRAINERS
    return trainer if known else users_function(str(trainer), "trainer", TRAINERS)


def _write(found: Search, out: Path, limit_ms: float | None) -> None:
    from cyclebook.study.search.plot import plot_front

    board = found[0].board
    lists: dict[str, Sequence[Result]] = {"front": found, "trials": found.trials}
    for name, results in lists.items():
        with replacing(out / f"{board}-{name}.jsonl") as file:
            file.writelines(f"{each.model_dump_json()}\n" for each in results)
    found.plot = out / f"{board}-front.png"
    plot_front(found, limit_ms)
