"""Rules about trees and support vector machines. scikit-learn is slow to import, so each imports what it needs."""

import itertools
from collections.abc import Iterator

import numpy as np

from cyclebook.model.builder import start
from cyclebook.model.tensor import Array
from cyclebook.paths import MODELS
from cyclebook.results.records import RunResult
from cyclebook.results.validation import Claim
from cyclebook.study.sweep import Run
from cyclebook.study.validate.lab import Lab
from cyclebook.study.validate.rules.claims import at_least, at_most, between, for_comparison, rule
from cyclebook.study.validate.subjects import TEST_ROWS, digits, fitted

NO_FPU = {"fpu": "none"}


def _tumours() -> tuple[Array, Array]:
    from sklearn.datasets import load_breast_cancer

    x, y = load_breast_cancer(return_X_y=True)
    return (x - x.mean(axis=0)) / x.std(axis=0), y


def _trees() -> dict[str, Run]:
    from sklearn import ensemble, tree

    estimators = {
        "tree": tree.DecisionTreeClassifier(random_state=0),
        "forest": ensemble.RandomForestClassifier(20, max_depth=8, random_state=0),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=30, max_depth=6, random_state=0),
    }
    return {name: fitted(each, _tumours(), TEST_ROWS) for name, each in estimators.items()}


def _linear() -> dict[str, Run]:
    from sklearn import linear_model

    estimators = {"logistic": linear_model.LogisticRegression(), "ridge": linear_model.RidgeClassifier()}
    return {name: fitted(each, _tumours(), TEST_ROWS) for name, each in estimators.items()}


@rule(
    "kernels",
    "The flash and the RAM are our doing. A microsecond is a few hundred cycles on any of the chips.",
)
def small_boosting(lab: Lab) -> Iterator[Claim]:
    """30 boosted trees of depth 6 take a few kilobytes, almost no RAM, and often under a microsecond."""
    from sklearn.ensemble import GradientBoostingClassifier

    x, y = digits(1000)
    tasks = {"tumours": _tumours(), "odd digits": (x, y % 2)}
    boosting = {"n_estimators": 30, "max_depth": 6, "random_state": 0}
    runs = {
        name: fitted(GradientBoostingClassifier(**boosting), data, TEST_ROWS) for name, data in tasks.items()
    }
    found = {
        f"{name}, for {goal}": result
        for goal in ("speed", "size")
        for name, result in lab.measure(runs, optimize=goal).items()
    }
    yield at_most(10, "flash, in KB", {name: each.flash_bytes / 1024 for name, each in found.items()})
    yield at_most(512, "peak SRAM, in bytes", {name: each.peak_sram_bytes for name, each in found.items()})
    quickest = lab.measure(runs, optimize="speed")  # a build that gives up speed says nothing of it
    yield at_most(1, "latency, in µs", {name: each.latency_us for name, each in quickest.items()})
    bare = lab.measure(runs, class_only=True)
    yield for_comparison("the same with --class-only", {name: each.latency_us for name, each in bare.items()})


@rule("chip", "Paths differ in length, and caches and a branch predictor add variation of their own.")
def tree_jitter(lab: Lab) -> Iterator[Claim]:
    """A tree's latency varies with the input; a linear model's does not."""

    def jitter(runs: dict[str, Run]) -> dict[str, float]:
        return {
            name: (each.cycles_max - each.cycles_min) / each.cycles
            for name, each in lab.measure(runs).items()
        }

    yield at_least(
        0.1, f"trees: range of the cycles on {TEST_ROWS} rows, over their median", jitter(_trees())
    )
    yield at_most(0.03, "the same for linear models", jitter(_linear()))


@rule(
    "kernels",
    "Our trees walk in integers, but use an FPU to prepare features and for probabilities.",
)
def trees_skip_macs(lab: Lab) -> Iterator[Claim]:
    """Trees gain nothing from MAC hardware."""
    # A chip that has none is emulated with a core that has.
    core = "m4" if lab.board.core == "m0plus" else lab.board.core
    able = lab if lab.board.fpu != "none" else lab.elsewhere(lab.board, core=core, fpu="single")
    plain = lab if lab.board.core == "m0plus" else lab.elsewhere("nucleo_g0b1")
    trees, network = _trees(), {"network": start(8, 8, 16).conv(16, 3)}

    def gains(slow: dict[str, RunResult], quick: dict[str, RunResult]) -> dict[str, float]:
        return {name: each.cycles / quick[name].cycles for name, each in slow.items()}

    def fpu_gains(runs: dict[str, Run], **options: object) -> dict[str, float]:
        return gains(able.measure(runs, settings=NO_FPU, **options), able.measure(runs, **options))

    # With the FPU unused on both sides, so that this claim is of the integer hardware alone.
    integer_gains = gains(plain.measure(trees), able.measure(trees, settings=NO_FPU))
    (networks_gain,) = gains(plain.measure(network), able.measure(network)).values()
    shares = {name: gain / networks_gain for name, gain in integer_gains.items()}
    yield at_most(1.1, "cycles with the FPU unused, over those with it", fpu_gains(trees))
    yield at_most(0.5, "with no FPU, their speed-up from a Cortex-M0+ over an int8 convolution's", shares)
    yield for_comparison("what trees gain from the FPU with --class-only", fpu_gains(trees, class_only=True))
    yield for_comparison("what linear models gain from the FPU", fpu_gains(_linear()))


@rule("model", "Nearly every mislabelled or borderline row becomes a support vector.")
def support_vectors(lab: Lab) -> Iterator[Claim]:
    """On noisy data a kernel SVM grows in step with its training set, and can outgrow a CNN."""
    from sklearn.svm import SVC

    def noisy(rows: int) -> tuple[Array, Array]:
        (x, y), random = digits(rows), np.random.default_rng(0)
        return x, np.where(random.random(len(y)) < 0.2, random.integers(10, size=len(y)), y)

    svms = lab.measure({rows: fitted(SVC(), noisy(rows)) for rows in (150, 300, 600)})
    cnn, largest = lab.measure({"": Run(MODELS / "digits_cnn.tflite")})[""], svms[600]
    growth = {
        f"{a} to {b} rows": svms[b].flash_bytes / svms[a].flash_bytes for a, b in itertools.pairwise(svms)
    }
    beside = {"flash": largest.flash_bytes / cnn.flash_bytes, "cycles": largest.cycles / cnn.cycles}
    yield between(1.6, 2.4, "growth in flash when the training set doubles", growth)
    yield at_least(1, "on 600 rows, over the bundled CNN for the same digits", beside)
