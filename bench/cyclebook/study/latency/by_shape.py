"""The work of a layer that has only been described. These terms take microseconds, and must guess the kernel."""

import math
from collections.abc import Iterator
from typing import TypeGuard

from cyclebook.board.schema import Board
from cyclebook.model.builder import Node, ops
from cyclebook.model.builder.quantise import PRECISIONS
from cyclebook.model.builder.weighted import Conv, Dense, Weighted
from cyclebook.model.tensor import Shape
from cyclebook.study.latency.caches import Caches, caches_for
from cyclebook.study.latency.counts import (
    Side,
    coverage,
    float_terms,
    gathering_terms,
    live_taps,
    looping_terms,
    window_sizes,
)
from cyclebook.study.latency.prices import Piece, Terms

VALUE_BYTES = {"int8": 1, "float_io": 1, "int16": 2, "float32": 4, "hybrid": 4}
WEIGHTED_CODE_BYTES, OTHER_CODE_BYTES, TABLE_BYTES = 1100, 250, 256  # of a usual layer
CHANNEL_BYTES = 12  # its bias and scaling
FREE = Piece("free", {})


def caches_of(nodes: list[Node], precision: str, board: Board) -> Caches:
    constants = code = largest = 0
    for node in nodes:
        values = math.prod(node.shape)
        if isinstance(node.op, Weighted):
            weights = 0 if node.twin else node.macs * node.channels // values
            constants += weights * (4 if precision == "float32" else 1) + CHANNEL_BYTES * node.channels
            code += WEIGHTED_CODE_BYTES
        elif not _is_free(node):
            constants += TABLE_BYTES * isinstance(node.op, ops.Curve | ops.Softmax)
            code += OTHER_CODE_BYTES
        largest = max(largest, values * (1 + _is_sum(node)))
    # An output overwrites most of its input.
    return caches_for(board, constants, code, 1.15 * largest * VALUE_BYTES[precision])


def work_by_node(nodes: list[Node], precision: str, caches: Caches) -> Iterator[Piece]:
    pooled = {node.inputs[0]: math.prod(node.op.kernel) for node in nodes if _is_absorbed(node.op)}
    dtype, cold = PRECISIONS[precision], caches.cold_code
    for node in nodes:
        if isinstance(node.op, Conv | Dense):
            kind, terms, sizes, _, weights, *_ = _weighted(node, node.op, precision, caches)
            terms["stored"] = terms["outputs"] / pooled.get(node, 1)
        elif _is_free(node):
            yield FREE
            continue
        else:
            (kind, terms, sizes, *_), weights = _other(node), 0
        terms["layer"], terms["cold layer"], terms["cold work"] = 1, cold, cold * node.macs
        terms["cold outputs"], terms["far outputs"] = cold * terms["outputs"], caches.far * terms["outputs"]
        yield Piece(f"{kind} {dtype}", terms, sizes, 0, weights, weights > 0, caches.far)


def _is_sum(node: Node) -> bool:
    """Of two whole tensors, which are then alive together."""
    return isinstance(node.op, ops.Combine) and node.inputs[0].shape == node.inputs[1].shape


def _is_absorbed(op: ops.Op) -> TypeGuard[ops.Pool]:
    """Whether a convolution before it would store only the largest of each block."""
    return (
        isinstance(op, ops.Pool) and not op.averages and op.kernel == op.stride and math.prod(op.kernel) <= 4
    )


def _is_free(node: Node) -> bool:
    """Those that share their input's memory, or that the convolution after them takes in."""
    op = node.op
    if isinstance(op, ops.Slice):
        return op.axis == -2 or len(node.shape) == 1
    return isinstance(op, ops.Input | ops.Reshape | ops.Delay)


def _other(node: Node) -> Piece:
    op, x, outputs = node.op, node.inputs[0].shape, math.prod(node.shape)
    kind, terms = op.label, {"outputs": float(outputs), "rows": outputs / node.shape[-1]}
    if isinstance(op, ops.Pool):
        terms |= looping_terms(*_sides(op, x, node.shape), 0, x[-1])
        kind = "average pool" if op.averages else "max pool"
        if _is_absorbed(op) and isinstance(node.inputs[0].op, Conv):
            kind = "pool after conv"
    elif isinstance(op, ops.Mean | ops.Product):
        terms["steps"], terms["second"] = node.macs or math.prod(x), math.prod(node.inputs[-1].shape)
    elif isinstance(op, ops.Curve):
        kind, terms["steep"] = "curve", outputs * (op.activation in ("sigmoid", "tanh"))
    elif isinstance(op, ops.Combine):
        a, b = node.inputs
        is_swish = isinstance(b.op, ops.Curve) and b.inputs[0] is a
        kind = "swish" if is_swish else "mul" if op.kind == "mul" else "add"
        terms["few"] = outputs * (outputs < 64 or a.shape != b.shape)
    elif isinstance(op, ops.Slice | ops.Concat | ops.Shuffle):
        terms["odd outputs"] = outputs * any(each.shape[-1] % 4 for each in (node, *node.inputs))
    elif isinstance(op, ops.ByChannel):
        kind, terms["computed"] = "by channel", outputs * (x[-1] > 32 or outputs < 64 * x[-1])  # or looked up
    return Piece(kind, terms, {"values": outputs})


def _sides(op: ops.Sliding, x: Shape, output: Shape) -> tuple[Side, Side]:
    def side(axis: int, size: int, out: int) -> Side:
        kernel, stride, dilation = op.kernel[axis], op.stride[axis], op.dilation[axis]
        before = max((out - 1) * stride + (kernel - 1) * dilation + 1 - size, 0) // 2
        return Side(size, out, kernel, stride, dilation, before)

    return side(0, *((x[0], output[0]) if len(x) == 3 else (1, 1))), side(1, x[-2], output[-2])


def _weighted(node: Node, op: Conv | Dense, precision: str, caches: Caches) -> Piece:
    source, channels = node.inputs[0], op.channels
    if isinstance(op, Dense):
        count = math.prod(node.shape[:-1])
        groups, rows, columns = 1, Side(1, 1, 1, 1, 1, 0), Side(count, count, 1, 1, 1, 0)
    else:
        groups, (rows, columns) = op.groups, _sides(op, source.shape, node.shape)
        if isinstance(source.op, ops.Delay):
            columns = columns._replace(size=columns.size - source.op.steps, before=source.op.steps)
    depth = source.shape[-1]
    weights = rows.kernel * columns.kernel * depth // groups * channels * (4 if precision == "float32" else 1)
    missed = caches.missed(weights + CHANNEL_BYTES * channels)
    if precision == "float32":
        kind, terms = _float(rows, columns, depth, channels, groups, missed)
        terms["dense products"] = terms["products"] * (getattr(source.op, "activation", None) is None)
    elif groups == depth > 1:
        kind, terms = _depthwise(rows, columns, depth, channels, caches)
    else:
        kind, terms = _convolution(rows, columns, depth, channels, groups, caches)
    if precision == "hybrid":  # an int8 kernel, between two conversions
        kind = f"hybrid {kind.split()[-1]}"
        terms["inputs"] = math.prod(source.shape)
    cold = own = caches.cold_weights
    if node.twin:  # a step of a recurrent layer has its own biases, and tables for its gates
        cold *= caches.missed_among(weights, CHANNEL_BYTES * channels + 1024)
    terms["cold weights"], terms["cold channels"] = cold * weights, own * channels
    terms["signed"] = terms["outputs"] * (op.activation is None)  # negative results take longer to round
    return Piece(kind, terms, window_sizes(rows, columns, depth, channels), weight_bytes=weights)


def _float(
    rows: Side, columns: Side, depth: int, channels: int, groups: int, missed: float
) -> tuple[str, Terms]:
    pixels, window = rows.out * columns.out, rows.kernel * columns.kernel * depth // groups
    tiles, fours = -(-pixels // 6), -(-channels // 4)
    terms = float_terms(rows, columns, depth, channels, groups) | {
        "macs": pixels * channels * window,
        "pixel steps": pixels * fours * window,
        "tile steps": tiles * channels * window,
        "tiles": tiles * fours,
        "missed weights": missed * (tiles - 1) * channels * window,
    }
    return "depthwise" if groups == depth > 1 else "conv" if pixels > 1 else "dense", terms


def _depthwise(rows: Side, columns: Side, depth: int, channels: int, caches: Caches) -> tuple[str, Terms]:
    taps, down = rows.kernel * columns.kernel, coverage(rows)[1]
    inputs, outputs = rows.size * columns.size * depth, rows.out * columns.out * channels
    plane = math.prod((side.out - 1) * side.stride + side.kernel for side in (rows, columns))
    size = "dilated" if columns.dilation > 1 else "small" if taps <= 12 else "large"
    return f"{size} depthwise", {
        "outputs": outputs,
        "inputs": inputs,
        "channels": channels,
        "macs": outputs * taps,
        "macs on the image": down * coverage(columns)[1] * channels,
        "rows": rows.out * channels,
        "columns": down * columns.size * channels,
        "tap rows": outputs * rows.kernel,
        "plane": plane * channels,
        "far misses": caches.far * (inputs + outputs) * caches.missed(inputs / 4),
    }


def _convolution(
    rows: Side, columns: Side, depth: int, channels: int, groups: int, caches: Caches
) -> tuple[str, Terms]:
    pixels, taps = rows.out * columns.out, rows.kernel * columns.kernel
    steps = -(-taps * depth // groups // 4)
    outputs, all_steps = pixels * channels, pixels * channels * steps
    terms: Terms = {"outputs": outputs, "steps": all_steps, "cold steps": caches.cold_code * min(steps, 30)}
    live = live_taps(rows) * live_taps(columns) / taps  # some kernels drop the others
    if pixels == groups == 1:
        terms |= {"inputs": depth * taps, "live steps": all_steps * live}
        return "dense", terms | {"long steps": all_steps * (steps > 512)}
    # About the memory that the compiler would let it take.
    room = max(1.125 * caches.arena_bytes, caches.arena_bytes + 2048) - max(
        rows.size * columns.size * depth, outputs
    )
    tiles, weights = -(-pixels // 4), 4 * steps * channels
    missed = (tiles - 1) * caches.missed(weights + CHANNEL_BYTES * channels)
    terms |= gathering_terms(rows, columns, depth, groups)
    terms |= {
        "tiles": tiles * channels,
        "tile steps": tiles * channels * steps,
        "live tile steps": tiles * channels * steps * live,
        "pair steps": pixels * steps * -(-channels // groups // 2) * groups,
        "missed weights": missed * weights,
        "missed channels": missed * channels,
        "long steps": all_steps * (steps > 64),
        "narrow steps": all_steps * (steps > 256 and max(room, 4096) < 32 * steps),
        "far inputs": caches.far * rows.size * columns.size * depth,
    }
    plain = (
        rows.kernel == columns.kernel == 3
        and rows.stride == columns.stride == columns.dilation == groups == 1
    )
    if plain and (more := _winograd(rows, columns, depth, channels, room)):
        return "Winograd conv", terms | more
    return "grouped conv" if groups > 1 else "pointwise conv" if taps == 1 else "conv", terms


def _winograd(rows: Side, columns: Side, depth: int, channels: int, room: float) -> Terms:
    """Nothing, if the compiler would probably not choose it. It takes 2 x 2 blocks of outputs in batches of four."""
    pixels, blocks = rows.out * columns.out, -(-rows.out // 2) * -(-columns.out // 2)
    if not (8 <= depth <= 128 and min(rows.out, columns.out) > 1):
        return {}
    batches, batch_bytes, taken = -(-blocks // 4), 128 * depth + 512, 16 * depth + columns.out * channels
    terms: Terms = {"block steps": batches * channels * depth, "block inputs": blocks * depth}
    if pixels >= 128 and taken + batch_bytes <= max(room, 4096):
        return terms
    # Otherwise it transforms the weights anew, for each round of as many batches as there is room for.
    held = (room - taken - 64 * depth) // batch_bytes
    rounds = -(-batches // held) if held > 0 else math.inf
    pays = depth > 8 and 64 * batches + 45 * rounds < 7 * pixels
    return terms | {"transformed": rounds * channels * depth} if pays else {}
