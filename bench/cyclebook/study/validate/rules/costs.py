"""Rules about what predicts a network's time."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from cyclebook.model.builder import Network, Node, architecture, blocks, start
from cyclebook.model.tensor import Array
from cyclebook.results.records import LayerRun, RunResult
from cyclebook.results.validation import Claim
from cyclebook.study.validate.lab import Lab, Specimen
from cyclebook.study.validate.predictors import PREDICTORS
from cyclebook.study.validate.rules.claims import at_least, at_most, between, for_comparison, rule
from cyclebook.study.validate.scoring import Row, Trial, opposed_pairs
from cyclebook.study.validate.subjects import CNNS, digits, fitted

OTHER_CHIPS = {"m7": "nucleo_h743", "m4": "nucleo_l4r5", "m0plus": "nucleo_g0b1"}


@rule("model", "The three costs follow from the models alone.", on_the_models=True)
def three_costs(lab: Lab) -> Iterator[Claim]:
    """Parameters, MACs and bytes moved rank models differently; a model light in the first two can be slow."""
    rows = neural(lab.rows)
    pairs = len(rows) * (len(rows) - 1) / 2
    opposed = {
        f"{a} and {b}": len(opposed_pairs(_column(rows, a), _column(rows, b))) / pairs
        for a, b in itertools.combinations(("params", "macs", "bytes_moved"), 2)
    }
    yield at_least(0.1, "share of the pairs that two costs order differently", opposed)

    params, macs, cycles = (_column(rows, name) for name in ("params", "macs", "latency"))
    lighter = (params[:, None] <= params) & (macs[:, None] <= macs) & ~np.eye(len(rows), dtype=bool)
    lighter[macs == 0] = False  # a lone pool or add is lighter than anything, and would prove nothing
    slowdowns = lighter * cycles[:, None] / cycles
    light, heavy = divmod(int(slowdowns.argmax()), len(rows))
    worst = {f"{rows[light].model} over {rows[heavy].model}": slowdowns.max()} if lighter.any() else {}
    yield at_least(1.5, "most cycles over those of a model with no fewer parameters or MACs", worst)


def neural(rows: Sequence[Row]) -> Sequence[Row]:
    """Without the classical models, unless little else is there."""
    chosen = [row for row in rows if row.group != "classical"]
    return chosen if len(chosen) > 1 else rows


def _column(rows: Sequence[Row], name: str) -> Array:
    return np.array([row.figures[name] for row in rows], float)


@rule("chip", "It turns on how fast the core multiplies, beside how fast it loads.", on_the_models=True)
def bytes_predict(lab: Lab) -> Iterator[Claim]:
    """Bytes moved determine latency and energy better than MACs do."""
    for figure, names in (
        ("latency", ("bytes_moved", "macs")),
        ("metered energy", ("energy_bytes", "energy_macs")),
    ):
        by_bytes, by_macs = (Trial.of(PREDICTORS[name], lab.rows) for name in names)
        if by_bytes and by_macs:
            ours, theirs = (each.by_group() or {"all": each.score()} for each in (by_bytes, by_macs))
            errors = {group: ours[group].mean_error / max(theirs[group].mean_error, 1e-9) for group in ours}
            yield at_most(0.9, f"{figure}: mean error by bytes over that by MACs", errors)


@rule("model", "It follows from the layers' shapes.")
def front_and_back(lab: Lab) -> Iterator[Claim]:
    """A CNN's activations and MACs sit in its early layers, its parameters in its late ones."""
    cnns = lab.measure({name.partition(":")[0]: architecture(name) for name in CNNS})

    def early(key: str) -> dict[str, float]:
        return {name: _early_share(result, key) for name, result in cnns.items()}

    yield at_least(0.6, "share of the activations in the first half of the layers", early("activations"))
    yield at_least(0.6, "share of the MACs in the first half", early("macs"))
    yield at_most(0.4, "share of the parameters in the first half", early("params"))
    yield for_comparison("share of the cycles in the first half", early("cycles"))


def _early_share(result: RunResult, key: str) -> float:
    def amount(layer: LayerRun) -> float:
        return float(np.prod(layer.shape) if key == "activations" else getattr(layer, key))

    weighted = [index for index, layer in enumerate(result.layers) if layer.macs]
    half = weighted[len(weighted) // 2]
    return sum(map(amount, result.layers[:half])) / sum(map(amount, result.layers))


@rule("kernels", "Our compiler fuses some neighbouring layers, and a cache is warmer for a layer on its own.")
def table_adds_up(lab: Lab) -> Iterator[Claim]:
    """Per-layer measured latencies add up to the network's."""
    networks = {
        "plain CNN": start(16, 16, 3).conv(8, 3).pool().conv(16, 3).pool(),
        "separable": blocks.separable(start(12, 12, 16), 32).mean(),
        "inverted residual": blocks.inverted_residual(start(10, 10, 8), 8, expansion=4),
        "dense": start(96).dense(96, activation="relu").dense(80, activation="relu").dense(64),
    }
    sums = {}
    for name, whole in lab.measure(networks).items():
        layers = [node for node in Network(networks[name]).nodes if node.inputs]
        alone = lab.measure({node: Node(node.op, *(start(*x.shape) for x in node.inputs)) for node in layers})
        sums[name] = sum(each.cycles for each in alone.values()) / whole.cycles
    yield between(0.95, 1.05, "cycles of the layers, each built alone, over the network's", sums)


@rule("chip", "The chips differ in SIMD, FPU and caches. The others are always emulated.")
def per_target(lab: Lab) -> Iterator[Claim]:
    """The best architecture differs from one chip to the next."""
    from sklearn import ensemble, linear_model

    contests: list[dict[str, Specimen]] = [
        {  # each of about 74,000 MACs
            "dense": start(288).dense(256),
            "pointwise": start(8, 9, 32).conv(32),
            "3x3": start(8, 16, 8).conv(8, 3),
            "separable": blocks.separable(start(7, 8, 32), 32),
        },
        {  # each for the digits
            "logistic": fitted(linear_model.LogisticRegression(max_iter=500), digits()),
            "forest": fitted(ensemble.RandomForestClassifier(50, max_depth=8, random_state=0), digits()),
            "int8 perceptron": start(64).dense(32, activation="relu").dense(10),
        },
    ]
    regrets = {}
    for board in (name for core, name in OTHER_CHIPS.items() if core != lab.board.core):
        regret, words = max(
            _regret(lab.measure(each), lab.elsewhere(board).measure(each)) for each in contests
        )
        regrets[f"{board}: {words}"] = regret
    yield at_least(
        1.05, "on another chip, cycles of this one's winner over its own (worse of two contests)", regrets
    )


def _regret(here: dict[str, RunResult], there: dict[str, RunResult]) -> tuple[float, str]:
    ours, theirs = (min((result.cycles, name) for name, result in each.items())[1] for each in (here, there))
    return there[ours].cycles / there[
        theirs
    ].cycles, "same winners" if ours == theirs else f"{ours} over {theirs}"
