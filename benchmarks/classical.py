"""Classical models beside emlearn's and m2cgen's exports, all through `cyclebook run`, and how build time grows.

    python benchmarks/classical.py [CASE...] [--toolchain gcc] [--peers FILE]

docs/classical-speed.md has the method and the figures.
"""

import argparse
import itertools
import json
import os
import tempfile
import warnings
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from lightgbm import LGBMClassifier
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR, LinearSVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import cyclebook
from cyclebook.model.files import load_model
from cyclebook.study.compile import compile_to_fit, options_for
from cyclebook.toolchain.compilers import toolchain_for
from cyclebook.toolchain.firmware import build_firmware
from exporters import exporters

BOARDS = {"M4": "nucleo_l4r5", "M0+": "nucleo_g0b1"}
TIMED_ROWS = 25
TOLERANCE = 1e-4  # for a regressor, as a share of the spread of its predictions
DATA = {
    "digits": datasets.load_digits,
    "cancer": datasets.load_breast_cancer,
    "diabetes": datasets.load_diabetes,
    "skewed": lambda **_: datasets.make_classification(
        2000, 40, n_informative=12, weights=[0.8], class_sep=2, flip_y=0, random_state=0
    ),
    "wine": datasets.load_wine,
    "clusters": lambda **_: datasets.make_classification(
        1000, 20, n_informative=10, n_classes=4, random_state=0
    ),
    "counts": lambda **_: datasets.make_classification(
        1200, 12, n_informative=8, n_classes=3, class_sep=1.5, random_state=0
    ),
}
WHOLE_NUMBERED = "digits", "counts"
FOREST = {"n_estimators": 30, "max_depth": 8, "random_state": 0}
BOOSTING = {"n_estimators": 30, "max_depth": 3, "random_state": 0, "n_jobs": 1}
# m2cgen cannot read the intercepts that XGBoost now fits by default, so they are fixed.
CASES = {
    "forest": ("digits", RandomForestClassifier(**FOREST)),
    "forest-real": ("cancer", RandomForestClassifier(**FOREST)),
    "forest-regressor": ("diabetes", RandomForestRegressor(**FOREST)),
    "extra-trees": ("digits", ExtraTreesClassifier(**FOREST)),
    "forest-default": ("wine", RandomForestClassifier(random_state=0)),
    "forest-deep": ("clusters", RandomForestClassifier(40, random_state=0)),
    "forest-skewed": ("skewed", RandomForestClassifier(50, max_depth=16, random_state=0)),
    "forest-whole": ("digits", RandomForestClassifier(30, random_state=0)),
    "forest-counts": ("counts", RandomForestClassifier(30, random_state=0)),
    "forest-shallow": ("wine", RandomForestClassifier(50, max_depth=4, random_state=0)),
    "lightgbm": ("digits", LGBMClassifier(**BOOSTING, verbose=-1)),
    "lightgbm-real": ("cancer", LGBMClassifier(**BOOSTING, verbose=-1)),
    "xgboost": ("cancer", XGBClassifier(**BOOSTING, base_score=0.5, num_parallel_tree=1)),
    "tree": ("digits", DecisionTreeClassifier(max_depth=8, random_state=0)),
    "logistic": ("digits", LogisticRegression(max_iter=1000)),
    "linear-svm": ("cancer", LinearSVC(random_state=0)),
    "ridge": ("diabetes", Ridge()),
    "naive-bayes": ("cancer", GaussianNB()),
    "svm-rbf": ("cancer", SVC(gamma=1 / 30)),
    "svm-poly": ("cancer", SVC(kernel="poly", gamma=1 / 30)),
    "svr": ("diabetes", SVR(gamma=0.1, C=100, epsilon=50)),
    "neighbours": ("digits", KNeighborsClassifier()),
    "mlp": ("digits", MLPClassifier((32,), max_iter=300, random_state=0)),
}


@dataclass
class Row:
    """Cycles and flash are by core; a core that it does not fit is left out."""

    name: str
    right: int
    rows: int
    cycles: dict[str, int]
    flash: dict[str, int]
    small_flash: dict[str, int]


def split(name):
    """Digits are whole numbers, as raw sensor readings are. Wine keeps its own units too.

    The others are standardised, and the skewed ones are then made log-normal, as energies are. The counts are
    those of a 12-bit converter.
    """
    x, y = DATA[name](return_X_y=True)
    x = x if name in ("digits", "wine") else scale(x)
    x = np.round(2048 + 300 * x) if name == "counts" else x
    x = (np.exp(x) if name == "skewed" else x).astype(np.float32).astype(np.float64)
    return train_test_split(x, y, random_state=0)


def measure(run, name, path, x, estimator, expected) -> Row:
    slack = 0 if is_classifier(estimator) else TOLERANCE * expected.std()

    def right(result):
        return abs(result.outputs[0].ravel() - expected[: result.samples]) <= slack

    agrees = right(run(path, BOARDS["M4"], inputs=x))
    row = Row(name, 0, len(x), {}, {}, {})
    for core, board in BOARDS.items():
        for goal, flash in (("speed", row.flash), ("size", row.small_flash)):
            try:
                result = run(path, board, inputs=x[:TIMED_ROWS], optimize=goal)
            except cyclebook.BadInput as error:
                print(f"{name} on {board}, for {goal}: {error}")
                continue
            agrees[:TIMED_ROWS] &= right(result)
            flash[core] = result.flash_bytes
            row.cycles[core] = row.cycles.get(core, result.cycles)
    row.right = int(agrees.sum())
    return row


def compare(run, case, folder, known) -> tuple[list[Row], list[Row]]:
    """Our builds, and the peers'. `known` holds the peers' rows of an earlier run, and gains those measured now."""
    data, estimator = CASES[case]
    train, x, labels, _ = split(data)
    expected = estimator.fit(train, labels).predict(x)
    if case not in known:
        rows = []
        for index, (name, export) in enumerate(exporters(estimator, data in WHOLE_NUMBERED).items()):
            made = export()
            path = made.write(folder / f"{case}-{index}", x.shape[1])
            rows.append(measure(run, name, path, x.astype(made.input_type), estimator, expected))
        known[case] = list(map(asdict, rows))
    builds = {"Cyclebook": run}
    if is_classifier(estimator):
        builds["Cyclebook, class only"] = partial(run, class_only=True)
        if data in WHOLE_NUMBERED and is_trees(estimator):
            builds["Cyclebook, int16, class only"] = partial(run, class_only=True, features="int16")
    path, x = saved(estimator, folder / case), x.astype(np.float32)
    ours = [measure(build, name, path, x, estimator, expected) for name, build in builds.items()]
    return ours, [Row(**row) for row in known[case]]


def is_trees(estimator) -> bool:
    return "max_depth" in estimator.get_params()


def saved(estimator, stem: Path) -> Path:
    if isinstance(estimator, XGBClassifier):
        estimator.save_model(path := stem.with_suffix(".json"))
    elif isinstance(estimator, LGBMClassifier):
        estimator.booster_.save_model(path := stem.with_suffix(".txt"))
    else:
        joblib.dump(estimator, path := stem.with_suffix(".joblib"))
    return path


def print_line(*cells):
    print("|", " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in cells), "|", flush=True)


def print_header(*cells):
    print()
    print_line(*cells)
    print("|---" * len(cells) + "|")


def figures(row: Row):
    return [each.get(core) for each in (row.cycles, row.flash, row.small_flash) for core in BOARDS]


def print_rows(case, rows):
    for row in rows:
        print_line(case, row.name, f"{row.right} of {row.rows}", *(each or "" for each in figures(row)))


def print_ratios(case, builds: list[Row], peers: list[Row], whole=False):
    """Against the fastest exact export on each core, or the fastest of all if none is exact.

    With `whole`, of the build that takes integers, if there is one.
    """
    if not (builds := builds[2:] if whole else builds[:2]):
        return
    ours, *class_only = builds
    exact = [row for row in peers if row.right == row.rows]
    for core in BOARDS:
        rivals = [row for row in exact or peers if core in row.flash and core in row.small_flash]
        best = min(rivals, key=lambda row: row.cycles[core])
        pairs = [(getattr(ours, key), getattr(best, key)[core]) for key in ("cycles", "flash", "small_flash")]
        pairs.append((ours.small_flash, min(row.small_flash[core] for row in rivals)))
        for key in () if whole else ("cycles", "flash"):
            pairs.append((getattr(class_only[0], key) if class_only else {}, getattr(best, key)[core]))
        ratios = (f"{own[core] / theirs:.2f}" if core in own else "" for own, theirs in pairs)
        print_line(case, core, best.name + " (not exact)" * (not exact), *ratios)


def build_seconds(path: Path, toolchain: str) -> float:
    """CPU seconds, with the compiler's, from the file to the ELF."""
    board, start = cyclebook.load_board(BOARDS["M4"]), sum(os.times()[:4])
    graph = load_model(path)
    build_firmware(compile_to_fit(graph, board, options_for(graph)), toolchain_for(board, toolchain))
    return sum(os.times()[:4]) - start


def print_build_times(folder: Path, toolchain: str):
    x, _, y, _ = split("digits")
    noise = np.random.default_rng(0).normal(size=(4000, 32))
    makers = {
        "forest, 30 and 300 trees": lambda k: RandomForestClassifier(30 * k, max_depth=8, random_state=0).fit(
            x, y
        ),
        "LightGBM, 300 and 3,000 trees": lambda k: LGBMClassifier(
            **BOOSTING | {"n_estimators": 30 * k}, learning_rate=0.01, verbose=-1
        ).fit(x, y),
        "SVM, about 400 and 4,000 vectors": lambda k: OneClassSVM(nu=0.99).fit(noise[: 400 * k]),
    }
    os.environ["CYCLEBOOK_CACHE"] = str(folder / "cache")  # empty, so that nothing has been built before
    build_seconds(saved(DecisionTreeClassifier(max_depth=2).fit(x, y), folder / "harness"), toolchain)
    print_header("Build, CPU seconds", "1 x", "10 x", "Ratio")
    for name, make in makers.items():
        small, large = (build_seconds(saved(make(k), folder / "grown"), toolchain) for k in (1, 10))
        print_line(name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} or build; all if none")
    parser.add_argument("--toolchain", default="zig")
    parser.add_argument(
        "--peers", type=Path, help="keeps the peers' figures, so that a rerun measures only ours"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*CASES, "build"}:
        parser.error(f"there is no case {', '.join(unknown)}")
    warnings.simplefilter("ignore")  # the trainers'
    cases, kept = arguments.cases or [*CASES, "build"], arguments.peers
    known = json.loads(kept.read_text()) if kept and kept.exists() else {}
    columns = [f"{what}, {core}" for what in ("Cycles", "Flash", "Flash for size") for core in BOARDS]
    with tempfile.TemporaryDirectory() as name, cyclebook.Bench("fast") as bench:
        run, results = partial(bench.run, toolchain=arguments.toolchain), {}
        print_header("Case", "Export", "As the trainer", *columns)
        for case in (case for case in cases if case in CASES):
            results[case] = compare(run, case, Path(name), known.setdefault(arguments.toolchain, {}))
            print_rows(case, itertools.chain(*results[case]))
            if kept:
                kept.write_text(json.dumps(known))
        ratios = "Cycles", "Flash", "Flash for size", "Same, over the smallest"
        print_header("Case", "Core", "Ours over", *ratios, "Cycles, class only", "Flash, class only")
        for case, rows in results.items():
            print_ratios(case, *rows)
        print_header("Case", "Core", "Ours on int16, class only, over", *ratios)
        for case, rows in results.items():
            print_ratios(case, *rows, whole=True)
        if "build" in cases:
            print_build_times(Path(name), arguments.toolchain)


if __name__ == "__main__":
    main()
