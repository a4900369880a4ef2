"""Turns a predictor into a graph: its steps, its head, its probabilities and its decision."""

from dataclasses import dataclass, replace

import numpy as np

from cyclebook.model.call import Argument, Scratch
from cyclebook.model.classical import forest, numeric, voting
from cyclebook.model.classical.early import can_stop_early, stop_early
from cyclebook.model.classical.features import features_layer
from cyclebook.model.classical.front import Front
from cyclebook.model.classical.parts import (
    Bayes,
    Calibrated,
    Dense,
    Ensemble,
    Link,
    Machine,
    Neighbours,
    Predictor,
    Scaler,
)
from cyclebook.model.classical.stages import (
    HALF_ULP,
    Chain,
    Field,
    Mode,
    Vector,
    Work,
    priced,
    row,
    stage,
    words,
)
from cyclebook.model.graph import Graph, Layer, Unsupported, require
from cyclebook.model.interface import USUAL, Interface
from cyclebook.model.operators.convert import Convert
from cyclebook.model.tensor import Array, Tensor

MOST_CLASSES = 128
MOST_FEATURES = 16_384
MOST_NODES = 1_000_000  # packed, they would about fill the largest flash
USUAL_ROUNDS = 3  # of coupling an SVM's pairs
CALIBRATED_TOLERANCE = 1e-3  # past this bound, calibrated probabilities are worked out again in double


@dataclass(eq=False)
class ClassicalGraph(Graph):
    """Its first output is a value, or the number of a class; a second may hold the classes' probabilities."""

    predictor: Predictor
    labels: Array | None
    interface: Interface = USUAL


def build_graph(
    name: str, predictor: Predictor, source: bytes, interface: Interface = USUAL
) -> ClassicalGraph:
    labels = predictor.labels
    if labels is not None and not 1 < len(labels) <= MOST_CLASSES:
        raise Unsupported(f"it has {len(labels)} class(es), and from 2 to {MOST_CLASSES} are supported.")
    if not 0 < predictor.features <= MOST_FEATURES:
        raise Unsupported(
            f"it has {predictor.features:,} features, and up to {MOST_FEATURES:,} are supported."
        )
    own = replace(interface, features=USUAL.features) if predictor.windows else interface
    chain, head = Chain(predictor.features, labels is not None, own), predictor.head
    lone_tree = isinstance(head, Ensemble) and len(head.trees) == 1
    if isinstance(head, Ensemble) and lone_tree and (head.votes or (labels is None and not predictor.link)):
        x, scalers = _open_trees(chain, predictor, head)
        answer = forest.answer(chain, x, head, scalers)
        outputs = (
            _class_and_probabilities(chain, answer) if head.votes else [_value(chain, answer, predictor)]
        )
    elif labels is None:
        outputs = [
            _value(chain, _linked(chain, _scores(chain, predictor), predictor, Mode.FAST).fast, predictor)
        ]
    else:
        outputs = _classify(chain, predictor, len(labels))
    _connect(chain, outputs)
    if labels is not None and labels.dtype == object:
        labels = np.array(labels.tolist())
    layers, x = _with_opening(chain, predictor, np.dtype(interface.features))
    return ClassicalGraph(name, layers, [x], outputs, source, predictor, labels, interface)


def _with_opening(chain: Chain, predictor: Predictor, dtype: np.dtype) -> tuple[list[Layer], Tensor]:
    """The layers, after any that make their floats from a window or from integers, and the model's input."""
    layers, given, floats = chain.layers, chain.given, chain.input
    if predictor.windows:
        layers = [features_layer(predictor.windows, floats), *layers]
        given = floats = layers[0].input
        given = given if dtype == given.dtype else Tensor(given.name, given.shape, dtype)
    if given is not floats and any(floats in each.inputs for layer in layers for each in layer.operations):
        layers = [_floats_layer(given, floats), *layers]
    for index, layer in enumerate(layers):
        for operation in layer.operations:
            operation.layer = index
    return layers, given


def _floats_layer(integers: Tensor, floats: Tensor) -> Layer:
    (call,) = Convert([integers], floats).lower()
    layer, work = Layer("floats", "CAST", [integers], [floats]), Work(4 * floats.size, floats.size)
    layer.add(stage(priced(call.kernel, call.params, {"input": integers, "output": floats}, work)))
    return layer


def _scores(chain: Chain, predictor: Predictor) -> Vector:
    return _duels(chain, _head_scores(chain, predictor), predictor)


def _head_scores(chain: Chain, predictor: Predictor) -> Vector:
    head, name = predictor.head, predictor.name
    if isinstance(head, Calibrated):
        return _calibrated(chain, predictor, head)
    if isinstance(head, Ensemble):
        x, scalers = _open_trees(chain, predictor, head)
        return (voting.votes if head.votes else forest.sums)(chain, x, head, scalers)
    front = Front(chain, predictor.steps, Mode.PRECISE if isinstance(head, Neighbours) else None)
    if isinstance(head, Dense):
        front.add(head, "LINEAR")
        scores = front.finish()
    elif isinstance(head, Bayes):
        scores = _bayes(chain, front, name, head)
    elif isinstance(head, Machine):
        x_scaled, params = front.finish(), head.vectors.size + head.coefficients.size + head.bias.size
        chain.open(name, "KERNEL_SVM", len(head.bias), params, head.vectors.size)
        scores = numeric.machine(chain, x_scaled, head)
    else:
        x_scaled = front.finish()
        chain.open(name, "NEIGHBOURS", max(head.classes, 1), head.rows.size, head.rows.size)
        scores = numeric.neighbours(chain, x_scaled, head)
    return scores


def _open_trees(chain: Chain, predictor: Predictor, head: Ensemble) -> tuple[Tensor, list[Scaler]]:
    """A tree has no margin for error, so a projection before it is always worked out in double."""
    if (nodes := sum(len(tree.left) for tree in head.trees)) > MOST_NODES:
        raise Unsupported(
            f"its trees have {nodes:,} nodes, and up to {MOST_NODES:,} are supported. Limit max_depth."
        )
    front = Front(chain, predictor.steps, Mode.PRECISE)
    x = chain.given if front.only_scales else chain.narrow(front.finish(), bounded=False).fast
    chain.open(predictor.name, "TREES", len(head.trees), nodes)
    return x, front.scalers if front.only_scales else []


def _bayes(chain: Chain, front: Front, name: str, head: Bayes) -> Vector:
    constants = np.log(head.priors.clip(1e-300)) - 0.5 * np.log(2 * np.pi * head.variances).sum(1)
    x, centres, factors = front.leave_scaling()
    chain.open(name, "NAIVE_BAYES", len(constants), 2 * head.means.size, 2 * head.means.size)
    require(head.means.shape[1] == x.count, "its means do not fit the step before them")
    folded = replace(head, means=head.means / factors + centres, variances=head.variances / factors**2)
    return numeric.bayes(chain, x, folded, constants)


def _duels(chain: Chain, scores: Vector, predictor: Predictor) -> Vector:
    if not predictor.pairwise:
        return scores
    assert predictor.labels is not None
    classes = len(predictor.labels)
    require(scores.count == classes * (classes - 1) // 2, "its scores are not one for each pair of classes")
    chain.open("vote", "PAIR_VOTE", classes)
    work = Work(25 * classes**2, classes * (4 + (classes + 4) * predictor.ranked))
    slow = Work(5 * classes**3, 0, 3 * classes**2 + 8 * classes)
    return chain.both("duels", scores, classes, {"ranked": predictor.ranked}, {}, work, slow=slow)


def _coupled(chain: Chain, scores: Vector, curves: Array, classes: int) -> Tensor:
    require(len(curves) == scores.count and np.isfinite(curves).all(), "its curves do not fit its classes")
    chain.open("probabilities", "COUPLING", classes, curves.size)
    arguments: dict[str, Argument] = {
        **{"scores": scores.fast, "curves": curves.astype(np.float32).ravel()},
        **{"chances": Scratch(4 * classes**2), "output": row("coupled", classes)},
    }
    most_rounds, pairs = max(100, classes), len(curves)
    usual, worst = (
        Work(
            34 * pairs + rounds * classes * (30 * classes + 60),
            6 * pairs + rounds * classes * (12 * classes + 40),
            curves=pairs,
        )
        for rounds in (USUAL_ROUNDS, most_rounds + 1)
    )
    params = {"classes": classes, "most_rounds": most_rounds}
    return chain.run(stage(priced("couple", params, arguments, usual, worst)))


def _linked(chain: Chain, scores: Vector, predictor: Predictor, mode: Mode) -> Vector:
    if not (link := predictor.link):
        return scores
    outputs = 2 if link == Link.LOGISTIC else scores.count
    chain.open("value" if link == Link.EXP else "probabilities", link.name, outputs)
    params = {"kind": link, "sharpness": float(predictor.sharpness)}
    work = Work(30 * scores.count, 4 * scores.count, curves=scores.count)
    return chain.both("link", scores, outputs, params, {}, work, mode=mode)


def _logits(chain: Chain, scores: Vector, member: Predictor) -> Vector:
    if member.link == Link.ONE_VS_REST:
        scores = _linked(chain, scores, member, Mode.BOUNDED)
    # scikit-learn keeps a probability an epsilon away from 0 and 1.
    single = isinstance(member.head, Ensemble) and member.head.single
    limit = np.log(1 / float(np.finfo(np.float32 if single else float).eps) - 1)
    of_shares = member.link in (Link.IDENTITY, Link.ONE_VS_REST)
    params = {"of_shares": of_shares, "sharpness": float(member.sharpness), "limit": limit}
    chain.open("logits", "LOGITS", scores.count)
    work = Work(20 * scores.count**2, 20, curves=scores.count * (1 + scores.count * (not of_shares)))
    return chain.both("logits", scores, scores.count, params, {"limit": words(limit)}, work)


def _calibrated(chain: Chain, predictor: Predictor, head: Calibrated) -> Vector:
    assert predictor.labels is not None
    classes, total = len(predictor.labels), None
    for number, (member, curves) in enumerate(head.members, 1):
        scores = _scores(chain, replace(member, steps=predictor.steps + member.steps))
        if head.of_probabilities and not head.isotonic and member.link is not None:
            scores = _logits(chain, scores, member)
        elif head.of_probabilities or member.calibrates_probabilities:
            scores = _linked(chain, scores, member, Mode.BOUNDED)
        require(
            len(curves) == (classes if classes > 2 else 1) <= scores.count,
            "its curves do not fit its classes",
        )
        knots = np.concatenate(curves)
        chain.open("calibration", "ISOTONIC" if head.isotonic else "PLATT", classes, knots.size)
        params = {"isotonic": head.isotonic, "divisor": number if number == len(head.members) else 1}
        starts = np.cumsum([0, *map(len, curves)]).astype(np.int32)
        tables: dict[str, Argument | Vector] = {"curves": words(knots), "starts": starts, "others": total}
        doubles = 2 * (int(np.diff(starts).max()).bit_length() + 14) if head.isotonic else 2
        worst = Work().plus(Work(80, 16, doubles, curves=1), len(curves))
        usual = (
            Work().plus(Work(80, 12, 0.6 * doubles), len(curves)) if head.isotonic else worst
        )  # mostly flat
        total = chain.both("calibrate", scores, classes, params, tables, usual, worst=worst)
    assert total
    return total


def _classify(chain: Chain, predictor: Predictor, classes: int) -> list[Tensor]:
    of_head, head = _head_scores(chain, predictor), predictor.head
    scores = _duels(chain, of_head, predictor)
    require(scores.count == classes or (scores.count, classes) == (1, 2), "its scores do not fit its classes")
    if chain.class_only and isinstance(head, Ensemble) and can_stop_early(head):
        verdict = stop_early(chain, head, scores, predictor.cut)
        return [_class(chain, _settled(chain, verdict, scores, predictor.cut))]
    settling, probabilities = list(chain.settling), None
    if predictor.link is not None and not chain.class_only:
        probabilities = _linked(chain, scores, predictor, Mode.FAST).fast
    if predictor.pair_curves is not None and not chain.class_only:
        probabilities = _coupled(chain, of_head, predictor.pair_curves, classes)
    chain.settling = settling  # the probabilities are not worked out again
    with_scores = isinstance(head, Calibrated) and not chain.class_only
    chain.open("class", "DECIDE", 1)
    result = _chosen(chain, scores, predictor.cut, CALIBRATED_TOLERANCE * with_scores)
    if not scores.certain:
        result = _settled(chain, result, scores, predictor.cut, with_scores)
    if with_scores:
        return _class_and_probabilities(chain, result)
    outputs = [_class(chain, result)]
    return (
        outputs
        if probabilities is None
        else [*outputs, _part(chain, probabilities, row("probabilities", classes))]
    )


def _chosen(chain: Chain, scores: Vector, cut: float, tolerance: float) -> Tensor:
    cut = float(np.float32(cut))
    params = {
        **{"count": scores.count, "doubts": not scores.certain, "steps": scores.steps},
        **{"cut": cut, "cut_error": 2 * HALF_ULP * abs(cut), "tolerance": tolerance},
    }
    work = Work(12 * scores.count + 15, 2)
    return chain.run(stage(priced("choose", params, {"scores": scores.fast, "verdict": chain.verdict}, work)))


def _settled(chain: Chain, verdict: Tensor, scores: Vector, cut: float, with_scores: bool = False) -> Tensor:
    for operation in () if scores.certain else chain.settling:
        chain.run(operation)
    arguments: dict[str, Argument] = {
        **{"verdict": verdict, "scores": None if scores.certain else scores.precise},
        "cut": words(np.array(cut)) if scores.count == 1 else None,
        "rough": scores.fast if with_scores else None,
        "output": row("class", 1 + scores.count * with_scores, np.int32),
    }
    classes = max(scores.count, 2)
    call = priced("settle", {"count": scores.count}, arguments, Work(8), Work(20 * classes, 0, 2 * classes))
    return chain.run(stage(replace(call, on_doubt=True)))


def _part(chain: Chain, source: Tensor, part: Tensor, offset: int = 0) -> Tensor:
    return chain.run(Field([source], part, offset))


def _class(chain: Chain, source: Tensor) -> Tensor:
    return _part(chain, source, Tensor("class", (1,), np.dtype(np.int32)))


def _class_and_probabilities(chain: Chain, both: Tensor) -> list[Tensor]:
    choice = _class(chain, both)
    if chain.class_only:
        return [choice]
    return [choice, _part(chain, both, row("probabilities", both.size - 1), offset=4)]


def _value(chain: Chain, values: Tensor, predictor: Predictor) -> Tensor:
    shape = values.shape if predictor.column or values.size > 1 else (1,)
    return _part(chain, values, Tensor("value", shape, values.dtype))


def _connect(chain: Chain, outputs: list[Tensor]) -> None:
    """Gives each layer the tensors that the float pass really uses, for the analytic costs."""
    made = {chain.given, chain.input}
    for layer in chain.layers:
        if not layer.operations:
            layer.inputs = [chain.given]
            continue
        layer.inputs = [tensor for tensor in layer.operations[0].inputs if tensor in made]
        computed = [each.output for each in layer.operations if not each.is_view]
        layer.outputs = [each for each in outputs if layer is chain.layers[-1]] or computed[-1:]
        made.update(layer.outputs)
