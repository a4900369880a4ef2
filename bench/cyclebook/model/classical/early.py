"""Lets trees stop once the rest of them cannot change the class.

The reference still walks every tree, so each run checks that stopping changed nothing.
"""

import math
from dataclasses import replace

import numpy as np

from cyclebook.model.call import Argument
from cyclebook.model.classical.forest import Check, Walk
from cyclebook.model.classical.parts import Ensemble
from cyclebook.model.classical.stages import Chain, Field, PricedCall, Stage, Vector, Work, row, stage
from cyclebook.model.tensor import Tensor

REACH_UNIT = 1 << 16  # of tree_margin.h


def can_stop_early(head: Ensemble) -> bool:
    """Boosting of several classes cannot, since it walks one class's trees after another's."""
    return head.votes or len(head.base) == 1


def stop_early(chain: Chain, head: Ensemble, scores: Vector, cut: float) -> Tensor:
    """Moves the last layer, which adds up the leaves, into the walk before it. Gives the verdict."""
    (count,), (twin,) = chain.layers.pop().operations, chain.settling
    walk = chain.layers[-1].operations.pop()
    assert isinstance(walk, Walk) and isinstance(count, Stage) and isinstance(twin, Stage)
    words = math.ceil(walk.output.nbytes / 4)
    ballot = row("ballot", words + chain.verdict.size + scores.count, np.int32)  # the leaves, and a cb_ballot
    check = _lead(count.call, ballot, scores) if head.votes else _margin(count.call, ballot, head, cut)
    chain.run(replace(walk, output=ballot, call=walk.call.given(leaves=ballot), check=check))
    chain.settling = [stage(twin.call.given(input=ballot))]
    return chain.run(Field([ballot], chain.verdict, 4 * words))


def _lead(count: PricedCall, ballot: Tensor, scores: Vector) -> Check:
    all_votes = count.params["vote"] * count.params["inputs"]
    arguments: dict[str, Argument] = {
        "leaves": ballot,
        **{name: count.arguments[name] for name in ("entries", "starts", "parts")},
        "margin": 0 if scores.certain else math.ceil(2 * count.params["error"] * all_votes),
    }
    call = replace(count, kernel="tree_lead", arguments=arguments)
    return Check(call, int(count.params["inputs"]) // 2 + 1, Work(50 + 10 * scores.count, flash_reads=12))


def _margin(count: PricedCall, ballot: Tensor, head: Ensemble, cut: float) -> Check:
    unit = count.params["unit"]
    largest = np.array([abs(tree.value[tree.left < 0]).max() for tree in head.trees])
    walked = largest.cumsum()
    # The trees so far have to outweigh the rest.
    too_few = int((abs(head.base[0] - cut) + walked <= walked[-1] - walked).sum())
    reaches = np.append(0, largest[::-1].cumsum())[: max(len(largest) - too_few, 1)]
    arguments: dict[str, Argument] = {
        "leaves": ballot,
        **{name: count.arguments[name] for name in ("amounts", "values")},
        "reaches": np.ceil(reaches / unit / REACH_UNIT).astype(np.uint16),
        "cut": int(np.clip(cut / unit, 1 - 2**31, 2**31 - 1)),
        "margin": math.ceil(count.params["error"] / unit) + 1,
    }
    call = replace(count, kernel="tree_margin", arguments=arguments)
    return Check(call, len(largest) + 1 - len(reaches), Work(60, flash_reads=12))
