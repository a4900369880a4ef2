"""Forests on whole numbers that the code generator was not tuned on, like for like with emlearn's corrected int16.

    python benchmarks/classical_whole.py [CASE...]

Both take int16 and give the class alone. docs/classical-speed.md has the figures.
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import cyclebook
from classical import BOARDS, print_header, print_line
from cyclebook.paths import MODELS
from exporters import by_emlearn, with_whole_thresholds

sys.path.append(str(MODELS))
from watch_classical import load_features

MOST_ROWS = 100


def split(x, y):
    train, x, labels, _ = train_test_split(np.round(x), y, random_state=1)
    return train, labels, x


def watch(per_unit):
    """The smartwatch windows' statistics as counts. The test rows are of other people."""
    (train, labels), (x, _) = load_features("train"), load_features("test")
    x = np.random.default_rng(1).permutation(x)
    return (
        np.round(train[::3] * per_unit),
        np.unique(labels, return_inverse=True)[1][::3],
        np.round(x * per_unit),
    )


def rounded(load, per_unit=1):
    x, y = load(return_X_y=True)
    return split(x * per_unit, y)


def clusters(features, classes, apart, middle, spread):
    x, y = datasets.make_classification(
        1000, features, n_informative=8, n_classes=classes, class_sep=apart, random_state=1
    )
    return split(middle + spread * scale(x), y)


CASES = {
    "digits, 15 trees": (partial(rounded, datasets.load_digits), RandomForestClassifier(15)),
    "digits, 100 trees": (partial(rounded, datasets.load_digits), RandomForestClassifier(100)),
    "digits, 20 extra trees": (partial(rounded, datasets.load_digits), ExtraTreesClassifier(20)),
    "watch in 1/1000, 30 trees": (partial(watch, 1000), RandomForestClassifier(30)),
    "watch in 1/16, 50 trees": (partial(watch, 16), RandomForestClassifier(50)),
    "wine in 1/10, 60 trees": (partial(rounded, datasets.load_wine, 10), RandomForestClassifier(60)),
    "cancer in 1/5, 25 trees": (partial(rounded, datasets.load_breast_cancer, 5), RandomForestClassifier(25)),
    "iris in mm, 10 trees": (partial(rounded, datasets.load_iris, 10), RandomForestClassifier(10)),
    "10-bit, 4 classes, 40 trees": (partial(clusters, 16, 4, 2, 512, 120), RandomForestClassifier(40)),
    "16-bit, 2 classes, 30 trees": (partial(clusters, 10, 2, 1, 0, 6000), RandomForestClassifier(30)),
    "noisy, 6 classes, 30 trees": (partial(clusters, 20, 6, 0.8, 0, 60), RandomForestClassifier(30)),
}


def compare(run, case, folder: Path):
    """The rival always counts hard votes, its fastest form, even where a mixed leaf may make them wrong."""
    data, forest = CASES[case]
    train, labels, x = data()
    x = x[:MOST_ROWS].astype(np.int16)
    expected = forest.set_params(random_state=1).fit(train, labels).predict(x)
    rival = by_emlearn(with_whole_thresholds(forest), "int16").write(folder, x.shape[1])
    pairs = [
        (run(forest, board, inputs=x, class_only=True, features="int16"), run(rival, board, inputs=x))
        for board in BOARDS.values()
    ]
    wrong = (
        max(int((each.outputs[0].ravel() != expected).sum()) for each in side)
        for side in zip(*pairs, strict=True)
    )
    ratios = (
        f"{getattr(ours, key) / getattr(theirs, key):.2f}"
        for key in ("cycles", "cycles_max", "flash_bytes")
        for ours, theirs in pairs
    )
    print_line(case, *ratios, " and ".join(map(str, wrong)))


def main():
    warnings.simplefilter("ignore")  # the trainers'
    columns = (f"{what}, {core}" for what in ("Cycles", "Slowest row", "Flash") for core in BOARDS)
    print_header("Forest", *columns, "Rows wrong, ours and theirs")
    with tempfile.TemporaryDirectory() as name, cyclebook.Bench("fast") as bench:
        for index, case in enumerate(sys.argv[1:] or CASES):
            compare(bench.run, case, Path(name) / str(index))


if __name__ == "__main__":
    main()
