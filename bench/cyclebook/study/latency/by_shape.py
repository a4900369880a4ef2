"""The work of a layer that has only been described. These terms take microseconds, and must guess the kernel.

Where the compiler would choose among kernels, each is an option, and the cheapest is the prediction.
"""

import math
from collections.abc import Iterator

from cyclebook.model.builder import Node, ops
from cyclebook.model.builder.quantise import PRECISIONS
from cyclebook.model.builder.weighted import Conv, Dense
from cyclebook.study.latency.counts import looping_terms
from cyclebook.study.latency.outline import TABLE_BYTES, Outline, is_free, sides_of
from cyclebook.study.latency.prices import USUAL, WAITS, Options, Piece, Terms
from cyclebook.study.latency.weighted import weighted_options

FREE = Piece("free", {})
FEWEST_VALUES = 8  # for a tuned kernel


def work_by_node(outline: Outline) -> Iterator[Options]:
    dtype, caches = PRECISIONS[outline.precision], outline.caches
    cold, far = caches.cold_code, caches.far
    for node in outline.nodes:
        if is_free(node):
            yield {USUAL: FREE}
            continue
        if isinstance(node.op, Conv | Dense):
            options = weighted_options(node, node.op, outline)
        elif isinstance(node.op, ops.Product):
            options = _product(node, outline)
        else:
            options = {USUAL: _other(node, outline)}
        own_cold = 0 if outline.finds_code_cached(node) else cold
        common = {"layer": 1, "cold layer": own_cold, "cold caller": cold, "cold work": cold * node.macs}
        for kernel, (kind, terms, sizes, _, weights, *_) in options.items():
            terms |= common
            terms["cold outputs"], terms["far outputs"] = own_cold * terms["outputs"], far * terms["outputs"]
            if is_widened := weights and dtype == "int16":  # int8's kernel, with more to do
                terms |= {f"wide {name}": n for name, n in terms.items() if not name.startswith(WAITS)}
            options[kernel] = Piece(
                f"{kind} {'int8' if is_widened else dtype}", terms, sizes, 0, weights, weights > 0, far
            )
        yield options


def _other(node: Node, outline: Outline) -> Piece:
    op, x, outputs = node.op, node.inputs[0].shape, math.prod(node.shape)
    kind, terms = op.label, {"outputs": float(outputs), "rows": outputs / node.shape[-1]}
    terms["cold weights"] = outline.caches.cold_weights * TABLE_BYTES
    if isinstance(op, ops.Pool):
        kind = "average pool" if op.averages else "max pool"
        if node.inputs[0] in outline.pooled:
            kind = "pool after conv"
        terms |= looping_terms(*sides_of(op, x, node.shape), 0, x[-1])
        terms["padded outputs"], terms["narrow taps"] = (
            terms["tested taps"] and outputs,
            terms["taps"] * (x[-1] < 4),
        )
    elif isinstance(op, ops.Mean):
        terms["steps"] = steps = math.prod(x)
        terms["narrow steps"] = steps * (x[-1] < 4)
        terms["far misses"] = outline.caches.far * steps * outline.caches.missed(2 * steps)
    elif isinstance(op, ops.Curve):
        kind = "curve"
        # On int8 every curve is a table.
        if outline.value_bytes > 1 and op.activation not in ops.FUSED:
            terms[f"{op.activation} outputs"] = outputs
            terms["few"] = outputs * (outputs < FEWEST_VALUES)
    elif isinstance(op, ops.Softmax):
        terms["few"], terms["odd outputs"] = outputs * (outputs < FEWEST_VALUES), outputs * (x[-1] % 2)
    elif isinstance(op, ops.Combine):
        a, b = node.inputs
        is_swish = isinstance(b.op, ops.Curve) and b.inputs[0] is a
        kind = "swish" if is_swish else "mul" if op.kind == "mul" else "add"
        terms["few"] = outputs * (outputs < 64 or a.shape != b.shape)
        terms["cold few"] = (
            outline.caches.cold_code * min(outputs, 32) * (not outline.finds_code_cached(node))
        )
    elif isinstance(op, ops.Slice | ops.Concat | ops.Shuffle):
        terms["odd outputs"] = outputs * any(each.shape[-1] % 4 for each in (node, *node.inputs))
    elif isinstance(op, ops.ByChannel):
        kind, terms["computed"] = "by channel", outputs * (x[-1] > 32 or outputs < 64 * x[-1])  # or looked up
    return Piece(kind, terms, {"values": outputs})


def _product(node: Node, outline: Outline) -> Options:
    (rows, depth), columns = node.inputs[0].shape, node.shape[-1]
    steps, outputs = -(-depth // 4), rows * columns
    terms: Terms = {"outputs": outputs, "rows": rows, "first": rows * depth, "second": depth * columns}
    plain = {"steps": node.macs, "odd steps": node.macs * (depth % 2), "left over": outputs * (depth % 4)}
    options = {USUAL: Piece("product", terms | plain, {"values": outputs})}
    # The quick int8 kernel needs room to repack the second matrix.
    has_room = (8 * steps + 4) * columns + 32 * steps <= outline.room(node)
    if has_room and outline.has_dsp and outline.value_bytes == 1:
        terms["tile steps"] = -(-rows // 4) * columns * steps
        options["matmul_tiled"] = Piece("tiled product", terms, {"values": outputs})
    return options
