"""Trees as the rows of splits that trees_indexed.h describes. Their leaves take no room, and none is read in vain."""

import numpy as np

from cyclebook.compiler.trees.checks import callback, with_checks
from cyclebook.model.call import Argument
from cyclebook.model.classical.forest import Walk, narrowest
from cyclebook.model.classical.stages import PricedCall, Work, priced

SPLIT_INSTRUCTIONS, TREE_INSTRUCTIONS = 28, 18


def indexed(walk: Walk) -> PricedCall | None:
    """Unless the leaves are not numbered in order, or a split would not fit in a word."""
    forest, orders = walk.forest, walk.forest.in_order()
    nodes = np.concatenate(orders)
    leaves, order = ~nodes[nodes < 0], nodes[nodes >= 0]
    if walk.tally or not len(order) or (np.diff(leaves) != 1).any():
        return None
    splits, (on_the_left, depth) = forest.splits[order], _shapes(nodes.tolist())
    size_bits, feature_bits = max(on_the_left).bit_length(), (walk.input.size - 1).bit_length()
    bare = (splits["feature"].astype(np.int64) << size_bits | on_the_left) << 1 | splits["missing_left"]
    ranks, least = walk.ranks[order].view(np.int32), 0
    if not walk.input.is_float:
        ranks = narrowest(ranks - (least := ranks.min()))
    distinct, which = np.unique(ranks, return_inverse=True)
    ways = [(bare, ranks), (bare | which << (1 + size_bits + feature_bits), distinct)]
    fitting = [(narrowest(fields), table) for fields, table in ways if not fields.max() >> 31]
    if not fitting:
        return None
    fields, table = min(fitting, key=lambda way: way[0].nbytes + way[1].nbytes)
    sizes = narrowest(np.array([len(each) // 2 for each in orders]))
    params = {
        **walk.call.params,
        **{"first_leaf": leaves[0], "size_bytes": sizes.itemsize, "split_bytes": fields.itemsize},
        **{"size_bits": size_bits, "feature_bits": feature_bits, "shared": table is distinct},
        **{"rank_bytes": table.itemsize, "least_rank": least},
        "soonest": (soonest := walk.check.soonest if walk.check else 0),
    }
    arguments: dict[str, Argument] = {
        **{"input": walk.input, "sizes": sizes, "splits": fields, "ranks": table},
        **{"check": callback(walk), "leaves": walk.output},
    }
    usual, worst = (
        Work(SPLIT_INSTRUCTIONS * n + TREE_INSTRUCTIONS * walk.trees, 0, 0, 2 * n + walk.trees)
        for n in (float(forest.visits.sum()), depth)
    )
    return priced(
        "trees_indexed", params, arguments, *with_checks(walk, usual, worst, walk.trees + 1 - soonest)
    )


def _shapes(nodes: list[int]) -> tuple[list[int], int]:
    """How many splits lie to the left of each, and on the trees' longest paths together."""
    on_the_left, done = [], list[tuple[int, int]]()
    for node in reversed(nodes):
        if node < 0:
            done.append((0, 0))
            continue
        (left, left_depth), (right, right_depth) = done.pop(), done.pop()
        on_the_left.append(left)
        done.append((1 + left + right, 1 + max(left_depth, right_depth)))
    return on_the_left[::-1], sum(depth for _, depth in done)
