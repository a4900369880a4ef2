"""Fits the trees that predict each kernel's code and stack to the functions that the probes were compiled to."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from cyclebook.compiler.program import Program
from cyclebook.compiler.source import Source
from cyclebook.study.latency.footprint.functions import Functions, Traits, functions_of
from cyclebook.study.latency.footprint.linked import Linked, linked_in
from cyclebook.study.latency.footprint.predict import LOG_UNIT, UNMEASURED, Footprints, KernelCode, Tree
from cyclebook.toolchain.firmware import Firmware

FOLDS = 5
FEWEST_TREES, MOST_TREES, SAMPLES_PER_TREE = 12, 60, 6
FRAME_LEAVES = 48
DOUBT_LEAVES, FEWEST_ALIKE = 8, 30
HEADROOM = 1.25  # over the worst miss seen
# In usual errors, for a full table and for a smaller one: a few networks may all be predicted well by luck.
LEAST_ERROR, LEAST_ERROR_OF_FEW, FEW = 2.8, 4, 200


@dataclass(frozen=True)
class Built:
    """A network's functions, as they were described and as they came out."""

    functions: Functions
    linked: dict[str, Linked]
    library: dict[str, Linked]
    has_thumb2: bool
    stack_bytes: int | None  # if it was run

    @classmethod
    def of(cls, program: Program, firmware: Firmware, stack_bytes: int | None = None) -> Self:
        source = Source(program)
        functions = functions_of(program, source)
        own = {*functions, *source.assembly, *(each.name for each in source.constants.values())}
        linked = linked_in(firmware, own)
        library = {name: each for name, each in linked.items() if name not in own}
        return cls(functions, linked, library, program.board.core != "m0plus", stack_bytes)

    @property
    def code_bytes(self) -> int:
        return sum(self.linked[name].nbytes for name in (*self.functions, *self.library))


class _Sample(NamedTuple):
    kernel: str
    traits: Traits
    nbytes: float
    function: Linked | None  # if it is the largest stretch of its function, whose frame it then decides


def fit_footprints(builds: Sequence[Built]) -> Footprints:
    # The kernels in one function split its bytes as they would if each stood alone.
    alone = _fit([list(_samples(each, None)) for each in builds], {})
    # Some never stand alone, so the split is made twice.
    alone = _fit([list(_samples(each, alone)) for each in builds], {})
    samples = [list(_samples(each, alone)) for each in builds]
    library = {name: (each.nbytes, each.depth) for built in builds for name, each in built.library.items()}
    folds = [_fit([s for n, s in enumerate(samples) if n % FOLDS != fold], library) for fold in range(FOLDS)]
    errors = _kernel_errors(samples, folds)
    folds = [_with_errors(each, errors) for each in folds]
    code_errors, stack_errors = [], []
    for built, fitted in zip(builds, itertools.cycle(folds), strict=False):
        code, usual = fitted.code(built.functions)
        code_errors.append(abs(code - built.code_bytes) / usual)
        if built.stack_bytes is not None:
            stack_errors.append(abs(fitted.stack(built.functions, built.has_thumb2) - built.stack_bytes))
    least = LEAST_ERROR_OF_FEW if len(builds) < FEW else LEAST_ERROR
    worst = {
        "code_error": round(HEADROOM * max(least, *code_errors), 1),
        "stack_error": max(stack_errors),
    }
    return _with_errors(_fit(samples, library), errors).model_copy(update=worst)


def _samples(built: Built, alone: Footprints | None) -> Iterator[_Sample]:
    """With nothing to split a function's bytes by, only those with one stretch are taken."""
    for name, function in built.functions.items():
        stretches, linked = function.stretches, built.linked[name]
        if not stretches or (len(stretches) > 1 and not alone):
            continue
        kernels = (alone.kernels if alone else {}).get
        shares = np.array([kernels(each.kernel, UNMEASURED).bytes_for(each.traits) for each in stretches])
        sizes = max(linked.nbytes - function.calling_bytes, linked.nbytes / 4) * shares / shares.sum()
        for n, (kernel, traits, _) in enumerate(stretches):
            yield _Sample(kernel, traits, sizes[n], linked if n == shares.argmax() else None)


def _kernel_errors(networks: Sequence[list[_Sample]], folds: list[Footprints]) -> dict[str, dict[str, Any]]:
    """The `bias`, the `error` and the `doubt` of each."""
    guessed: dict[str, list[tuple[_Sample, float]]] = defaultdict(list)
    for samples, fitted in zip(networks, itertools.cycle(folds), strict=False):
        for each in samples:
            guessed[each.kernel].append(
                (each, fitted.kernels.get(each.kernel, UNMEASURED).bytes_for(each.traits))
            )
    return {kernel: _errors(*zip(*pairs, strict=True)) for kernel, pairs in guessed.items()}


def _errors(samples: Sequence[_Sample], guesses: Sequence[float]) -> dict[str, Any]:
    """It starts from one miss of a half, so that a kernel with few samples does not look sure."""
    nbytes = np.array([each.nbytes for each in samples])
    bias = float((nbytes.sum() + 500) / (sum(guesses) + 500))
    squares = (nbytes / guesses / bias - 1) ** 2
    usual = np.average([0.5**2, *squares], weights=[500, *guesses])
    names, traits = _table(samples)
    shapes = DecisionTreeRegressor(max_leaf_nodes=DOUBT_LEAVES, min_samples_leaf=FEWEST_ALIKE, random_state=0)
    leaves = shapes.fit(traits, np.sqrt(squares), guesses).apply(traits)
    # Each leaf leans on the kernel's own error, since it was chosen by these very misses.
    prior, size = FEWEST_ALIKE / 2 * np.mean(guesses), shapes.tree_.node_count
    own = (np.bincount(leaves, squares * guesses, size) + prior * usual) / (
        np.bincount(leaves, guesses, size) + prior
    )
    return {
        "bias": round(bias, 3),
        "error": round(math.sqrt(usual), 2),
        "doubt": _nested(shapes.tree_, names, 100 * np.sqrt(own / usual)),
    }


def _with_errors(fitted: Footprints, errors: dict[str, dict[str, Any]]) -> Footprints:
    kernels = {name: each.model_copy(update=errors[name]) for name, each in fitted.kernels.items()}
    return fitted.model_copy(update={"kernels": kernels})


def _table(samples: Sequence[_Sample]) -> tuple[list[str], Any]:
    """The names of their traits, and a row of values for each."""
    names = sorted({name for each in samples for name in each.traits})
    return names, np.array([[each.traits.get(name, 0) for name in names] for each in samples], float)


def _fit(networks: Sequence[list[_Sample]], library: dict[str, tuple[int, int]]) -> Footprints:
    by_kernel = defaultdict(list)
    for sample in itertools.chain(*networks):
        by_kernel[sample.kernel].append(sample)
    kernels = {kernel: _fit_kernel(samples) for kernel, samples in sorted(by_kernel.items())}
    return Footprints(kernels=kernels, library=dict(sorted(library.items())))


def _fit_kernel(samples: list[_Sample]) -> KernelCode:
    names, traits = _table(samples)
    size = _boosted(traits, np.array([each.nbytes for each in samples]), names)
    functions = [each.function for each in samples if each.function]
    if not functions:
        return KernelCode(size=size, frame=0)
    traits = traits[[bool(each.function) for each in samples]]
    frames = DecisionTreeRegressor(
        criterion="absolute_error", max_leaf_nodes=FRAME_LEAVES, min_samples_leaf=3, random_state=0
    )
    frames.fit(traits, [each.frame for each in functions])
    libraries = sorted({each.uses for each in functions})
    uses = DecisionTreeClassifier(max_depth=5, random_state=0)
    uses.fit(traits, [libraries.index(each.uses) for each in functions])
    return KernelCode(
        size=size,
        frame=_nested(frames.tree_, names, frames.tree_.value.ravel()),
        uses=_nested(uses.tree_, names, uses.tree_.value[:, 0].argmax(axis=1)),
        libraries=list(map(list, libraries)),
    )


def _boosted(traits: Any, nbytes: Any, names: list[str]) -> list[Tree]:
    if len(nbytes) < 2:
        return [round(LOG_UNIT * math.log(nbytes[0]))]
    count = int(np.clip(len(nbytes) // SAMPLES_PER_TREE, FEWEST_TREES, MOST_TREES))
    rate = 1.2 / math.sqrt(count)
    trees = GradientBoostingRegressor(
        n_estimators=count, learning_rate=rate, max_features=0.4, random_state=0
    )
    trees.fit(traits, np.log(nbytes), np.sqrt(nbytes))
    steps = [each.tree_ for each in trees.estimators_[:, 0]]
    return [
        round(LOG_UNIT * trees.init_.constant_.item()),
        *(_nested(each, names, LOG_UNIT * rate * each.value.ravel()) for each in steps),
    ]


def _nested(tree: Any, names: list[str], values: Any, node: int = 0) -> Tree:
    if tree.children_left[node] < 0:
        return round(float(values[node]))
    below, above = (
        _nested(tree, names, values, side[node]) for side in (tree.children_left, tree.children_right)
    )
    return (
        below
        if below == above
        else (names[tree.feature[node]], math.floor(tree.threshold[node]), below, above)
    )
