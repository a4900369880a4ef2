"""Scores models as they are deployed, measures them, and says which to ship."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cyclebook.board.catalog import BoardLike, Settings, load_board
from cyclebook.errors import BadInput
from cyclebook.model.files import Models, model_paths
from cyclebook.results.base import Results
from cyclebook.results.evaluation import Evaluation, Goal
from cyclebook.results.front import check_goal, decided
from cyclebook.results.reading import Warn, python_warning
from cyclebook.study.compile import goal_for
from cyclebook.study.desk import Desk
from cyclebook.study.evaluate import calibration, detection
from cyclebook.study.evaluate.baselines import Trainer, baseline_paths
from cyclebook.study.evaluate.candidate import check_task
from cyclebook.study.evaluate.csv_file import Reading
from cyclebook.study.evaluate.data import Data
from cyclebook.study.evaluate.detection import Event, Stage
from cyclebook.study.evaluate.field import Field, load_graphs, metric_for
from cyclebook.study.evaluate.labels import Naming
from cyclebook.study.evaluate.on_target import Check, Rig
from cyclebook.study.evaluate.scoring import Scorer
from cyclebook.study.evaluate.sets import read_sets, without_leaks
from cyclebook.study.run import Bench, Progress
from cyclebook.toolchain.compilers import toolchain_for
from cyclebook.writing import check_folder


def evaluate(
    models: Models,
    data: Data,
    *,
    validation: Data | None = None,
    board: BoardLike | None = None,
    goal: Goal | None = None,
    event: Event | None = None,
    cascade: bool = False,
    calibrate: str | None = None,
    baselines: Data | None = None,
    out: str | Path = "evaluated",
    labels: Sequence[object] = (),
    task: str | None = None,
    head: int | None = None,
    channels: int | None = None,
    reset_state: bool | None = None,
    label_column: str = "label",
    subject_column: str = "subject",
    decimal: str | None = None,
    check: Check = 16,
    on: str = "fast",
    optimize: str = "speed",
    toolchain: str = "zig",
    settings: Settings | None = None,
    renode: str | Path | None = None,
    desk: Desk | None = None,
    progress: Progress = lambda _: None,
    warn: Warn = python_warning,
) -> Results[Evaluation]:
    """A result for each model in order, then for each baseline. docs/evaluate.md explains the options.

    Every row of `data` is scored. Thresholds, calibration and the choice come from `validation`, and
    `baselines` is the data to train those on. Trained and calibrated models are written to the folder `out`.
    """
    goal, event, paths, folder = goal or Goal(), event or Event(), model_paths(models), Path(out)
    method, naming = calibration.check_method(calibrate), Naming([str(each) for each in labels])
    _check_options(len(paths), baselines is not None, cascade, check, channels)
    check_goal(goal)
    chooses = {"A target or budget": goal != Goal(metric=goal.metric)}
    fitted = {"--calibrate": method, "--cascade": cascade, "--recall": event.recall, **chooses}
    on_board = {"--check all": check == "all", "--set": settings, "--on": on != "fast", **chooses}
    _require("--validation, since nothing is fitted or chosen on --data", validation is not None, fitted)
    _require("--board", board is not None, on_board)
    bench, rig = Bench(on, renode=renode, desk=desk, progress=progress), None
    if board is not None:
        board = load_board(board, settings)
        rig = Rig(bench, board, toolchain_for(board, toolchain), goal_for(optimize), check)

    progress("Reading the models and the data")
    graphs = load_graphs(paths, [] if baselines is None else baseline_paths(folder))
    sets = read_sets(data, validation, baselines, Reading(label_column, subject_column, decimal))
    sets = without_leaks(sets, graphs, any(fitted.values()), warn)
    field = Field(sets, naming, event, cascade, check_task(task), head, reset_state)
    candidates = field.entered(graphs, paths)
    if sets.train or method:
        check_folder(folder)
    if sets.train:
        classifies = field.baseline_task(candidates, goal) != "regression"
        trainer = Trainer(classifies, naming, channels, progress, warn)
        candidates += [field.enter(*each) for each in trainer.train(sets.train, sets.scored, folder)]
    metric = metric_for(goal, {each.task for each in candidates})
    field.check(candidates, metric)
    for candidate in candidates if method else ():
        calibration.check_calibratable(candidate, sets.scored[-1])

    with bench:
        scorer = Scorer(sets, metric, event, method, folder, rig, progress, warn)
        records, stages = map(list, zip(*map(scorer.score, candidates), strict=True))
    if cascade:
        records[0] = _with_cascade(records[0], stages[0], stages[1], event, warn)
    return Results(decided(records, goal) if rig else records)


def _check_options(models: int, baselines: bool, cascade: bool, check: Check, channels: int | None) -> None:
    if not (models or baselines):
        raise BadInput("There is nothing to evaluate. Give a model, or training data with --baselines.")
    if cascade and (models != 2 or baselines):
        raise BadInput("A cascade is two models, with no baselines: first the one that wakes the other.")
    if check != "all" and not (isinstance(check, int) and check > 0):
        raise BadInput(f"--check is a number of rows from 1 up, or all, not '{check}'.")
    _require("--baselines", baselines, {"--channels": channels is not None})


def _require(option: str, present: bool, users: Mapping[str, object]) -> None:
    if not present and (user := next((name for name, used in users.items() if used), None)):
        raise BadInput(f"{user} needs {option}. Add it.")


def _with_cascade(record: Evaluation, first: Stage, second: Stage, event: Event, warn: Warn) -> Evaluation:
    found = detection.cascade(first, second, event)
    if found.validation_recall < found.wanted_recall - 1e-9:
        warn(
            f"{second.name} itself recalls only {found.validation_recall:.1%} of the validation events, so the "
            f"cascade cannot reach {found.wanted_recall:.1%}. Its threshold is the highest that loses no more."
        )
    return record.model_copy(update={"cascade": found})
