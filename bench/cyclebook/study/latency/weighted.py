"""The work of a described convolution or dense layer, on each kernel that the compiler might give it."""

import math
from typing import NamedTuple

from cyclebook.compiler.dsp import sliding, winograd
from cyclebook.compiler.dsp.convolution import COMPACT_PIXELS, COMPACT_STEPS, MOST_REPEATS
from cyclebook.model.builder import Node, ops
from cyclebook.model.builder.weighted import Conv, Dense
from cyclebook.study.latency.caches import Caches
from cyclebook.study.latency.counts import (
    Side,
    coverage,
    float_terms,
    gathering_terms,
    trimmed,
    window_sizes,
)
from cyclebook.study.latency.outline import CHANNEL_BYTES, Outline, sides_of
from cyclebook.study.latency.prices import USUAL, Options, Piece, Terms

BOUNDS = {None: 0, "relu": 1, "relu6": 2}
Kinds = dict[str, tuple[str, Terms]]  # by kernel


class Layer(NamedTuple):
    rows: Side
    columns: Side
    depth: int
    channels: int
    groups: int
    room: float
    caches: Caches
    may_be_compact: bool  # the Cortex-M4 has a quicker tile for some layers


def weighted_options(node: Node, op: Conv | Dense, outline: Outline) -> Options:
    source, precision, caches = node.inputs[0], outline.precision, outline.caches
    rows, columns, groups = _window(node, op, outline)
    depth, channels = source.shape[-1], op.channels
    sizes = window_sizes(rows, columns, depth, channels)
    if precision == "hybrid" or (outline.has_dsp and precision != "float32"):
        rows, columns = trimmed(rows), trimmed(columns)
    weights = rows.kernel * columns.kernel * depth // groups * channels * (4 if precision == "float32" else 1)
    may_be_compact = outline.core == "m4" and precision != "int16" and node not in outline.pooled
    layer = Layer(rows, columns, depth, channels, groups, outline.room(node), caches, may_be_compact)
    common: Terms = {"channels": channels}
    if precision == "float32":
        kinds = {USUAL: _float(layer, weights, outline)}
        common["dense products"] = kinds[USUAL][1]["products"] * (not _has_zeros(source))
        common["clamped"] = kinds[USUAL][1]["outputs"] * BOUNDS[op.activation]
    elif precision == "hybrid":
        kinds = {USUAL: _hybrid(layer)}
    else:
        kinds = _integer(layer, outline)
    outputs, cold = rows.out * columns.out * channels, caches.cold_weights
    common["cold channels"] = cold * channels
    if node.twin:  # a step of a recurrent layer has its own biases, and tables for its gates
        common["cold twin"] = cold * weights
        cold *= caches.missed_among(weights, CHANNEL_BYTES * channels + 1024)
    common["cold weights"], common["stored"] = (
        cold * weights,
        outputs / math.prod(outline.pooled.get(node, ())),
    )
    common["signed"] = outputs * (op.activation is None)  # negative results take longer to round
    return {kernel: Piece(kind, terms | common, sizes, 0, weights) for kernel, (kind, terms) in kinds.items()}


def _has_zeros(node: Node) -> bool:
    """Which a core with no FPU skips."""
    while isinstance(node.op, ops.Reshape | ops.Delay | ops.Slice | ops.Shuffle | ops.Concat):
        node = node.inputs[0]
    return getattr(node.op, "activation", None) in ("relu", "relu6")


def _window(node: Node, op: Conv | Dense, outline: Outline) -> tuple[Side, Side, int]:
    """With its groups. What a pool after it would drop is not computed."""
    source = node.inputs[0]
    if isinstance(op, Dense):
        count = math.prod(node.shape[:-1])
        return Side(1, 1, 1, 1, 1, 0), Side(count, count, 1, 1, 1, 0), 1
    rows, columns = sides_of(op, source.shape, node.shape)
    if isinstance(source.op, ops.Delay):
        columns = columns._replace(size=columns.size - source.op.steps, before=source.op.steps)
    if block := outline.pooled.get(node):
        rows, columns = (
            side._replace(out=side.out // n * n) for side, n in zip((rows, columns), block, strict=True)
        )
    return rows, columns, op.groups


def _float(layer: Layer, weights: int, outline: Outline) -> tuple[str, Terms]:
    rows, columns, depth, channels, groups, room, caches, _ = layer
    pixels, window = rows.out * columns.out, rows.kernel * columns.kernel * depth // groups
    tiles, fours = -(-pixels // 6), -(-channels // 4)
    is_staged = weights <= room and not caches.far
    terms = float_terms(rows, columns, depth, channels, groups) | {
        "macs": pixels * channels * window,
        "pixel steps": pixels * fours * window,
        "tile steps": tiles * channels * window,
        "tiles": tiles * fours,
        "staged weights" if is_staged else "missed weights": caches.missed(weights) * (tiles - 1) * weights,
    }
    if pixels == groups == 1:  # the Cortex-M7 has another kernel for weights that overflow its cache
        terms["streamed"] = weights * (outline.core == "m7" and weights > caches.data_bytes)
        terms["vector steps"] = window * -(-channels // 16)
    return "depthwise" if groups == depth > 1 else "conv" if pixels * groups > 1 else "dense", terms


def _hybrid(layer: Layer) -> tuple[str, Terms]:
    """An int8 kernel on a padded copy, between two conversions."""
    rows, columns, depth, _, groups, *_ = layer
    down, across = (
        side._replace(
            size=max((side.out - 1) * side.stride + (side.kernel - 1) * side.dilation + 1, side.size),
            before=0,
        )
        for side in (rows, columns)
    )
    padded = layer._replace(rows=down, columns=across)
    if groups == depth > 1:
        kind, terms = "depthwise", _depthwise(padded)
    else:
        kind, terms = _convolution(padded, 1)
    terms |= {"inputs": rows.size * columns.size * depth, "padded": down.size * across.size * depth}
    return f"hybrid {kind.split()[-1]}", terms


def _integer(layer: Layer, outline: Outline) -> Kinds:
    rows, columns, depth, _, groups, *_ = layer
    if groups == depth > 1:
        size = "small" if rows.kernel * columns.kernel <= sliding.MOST_TAPS else "large"
        return {USUAL: (f"{'dilated' if columns.dilation > 1 else size} depthwise", _depthwise(layer))}
    kinds = {USUAL: _convolution(layer, outline.value_bytes)}
    if not outline.has_dsp or kinds[USUAL][0] == "dense":
        return kinds
    if depth == 1:
        kinds["depthwise_planes"] = "conv by planes", _planes(layer)
    is_plain = rows.stride == columns.stride == rows.dilation == columns.dilation == groups == 1
    if is_plain and rows.kernel == columns.kernel == 3 and outline.value_bytes == 1:
        kinds |= _winograd(layer)
    return kinds


def _depthwise(layer: Layer) -> Terms:
    rows, columns, depth, channels, _, _, caches, _ = layer
    taps, down = rows.kernel * columns.kernel, coverage(rows)[1]
    inputs, outputs = rows.size * columns.size * depth, rows.out * columns.out * channels
    plane = ((rows.out - 1) * rows.stride + rows.kernel) * (
        (columns.out - 1) * columns.stride + columns.kernel
    )
    return {
        "outputs": outputs,
        "inputs": inputs,
        "macs": outputs * taps,
        "macs on the image": down * coverage(columns)[1] * channels,
        "rows": rows.out * channels,
        "columns": down * columns.size * channels,
        "tap rows": outputs * rows.kernel,
        "plane": plane * channels,
        "far misses": caches.far * (inputs + outputs) * caches.missed(inputs / 4),
    }


def _planes(layer: Layer) -> Terms:
    """One input channel, copied out once as int16. A multiply takes two taps of a row."""
    rows, columns, _, channels, *_ = layer
    pixels, tap_rows, across = rows.out * columns.out, rows.kernel, columns.kernel
    if columns.size == 1:
        tap_rows, across = across, tap_rows
    steps = pixels * channels * tap_rows * -(-across // 2)
    terms: Terms = {"outputs": pixels * channels, "inputs": rows.size * columns.size, "steps": steps}
    return terms | {"tap rows": pixels * channels * tap_rows, "strided steps": steps * (columns.stride > 1)}


def _convolution(layer: Layer, value_bytes: int) -> tuple[str, Terms]:
    rows, columns, depth, channels, groups, room, caches, may_be_compact = layer
    pixels, taps = rows.out * columns.out, rows.kernel * columns.kernel
    steps = -(-taps * depth // groups // 4)
    outputs, all_steps = pixels * channels, pixels * channels * steps
    terms: Terms = {"outputs": outputs, "steps": all_steps, "cold steps": caches.cold_code * min(steps, 30)}
    if pixels == groups == 1:
        terms |= {"inputs": depth * taps, "long steps": all_steps * (steps > 512)}
        terms["gathered"] = (
            depth * taps * (taps != rows.size * columns.size or (value_bytes > 1 and depth * taps % 2))
        )
        return "dense", terms | {"narrow steps": all_steps * (channels < 16), "groups": -(-channels // 4)}
    # As compiler/dsp/convolution.py sizes its tiles, and holds several so as to read the weights less often.
    most = max(int(room) // (8 * steps), 2 if steps > 256 else 4)
    pitch = min(pixels, most, 4)
    pitch = 3 if pitch == 4 and pixels % 4 and pixels % 3 == 0 else pitch
    tiles, weights = -(-pixels // pitch), (4 * steps + CHANNEL_BYTES) * channels // groups
    can_repeat = 2 * weights > caches.data_bytes and 64 * steps + 192 <= 7 * caches.data_bytes
    held = max(min(most // pitch, pixels // pitch, MOST_REPEATS), 1) if can_repeat else 1
    scratch = 8 * steps * pitch * held
    is_staged = weights * groups <= room - scratch and not caches.far
    again = (-(-tiles // held) - 1) * weights * groups * caches.missed(weights)
    tile_steps = tiles * channels * steps
    terms |= gathering_terms(rows, columns, depth, groups)
    terms |= {
        "tiles": tiles * channels,
        "tile steps": tile_steps,
        "pair steps": pixels * steps * -(-channels // groups // 2) * groups,
        "staged weights" if is_staged else "missed weights": again,
        "long steps": all_steps * (steps > 64),
        "cold short steps": caches.cold_code
        * tile_steps
        * (caches.code_bytes < 2048)
        * min(steps, 16)
        / steps,
        "far inputs": caches.far * rows.size * columns.size * depth,
        "far scratch": caches.far * all_steps * caches.missed(scratch),
        "far weights": caches.far * all_steps * caches.missed(scratch + weights),
    }
    if may_be_compact and pixels >= COMPACT_PIXELS and steps in COMPACT_STEPS:
        terms = _compacted(terms, layer, steps, weights * groups)
    return "grouped conv" if groups > 1 else "pointwise conv" if taps == 1 else "conv", terms


def _compacted(terms: Terms, layer: Layer, steps: int, weights: int) -> Terms:
    """Such a tile takes its weights from RAM: all of them, or else a group at a time for several tiles."""
    pixels, room = layer.rows.out * layer.columns.out, int(layer.room)
    tiles, tile_bytes = pixels // COMPACT_PIXELS, 4 * COMPACT_PIXELS * steps
    held = min(
        (32 * steps * min(max(room // (32 * steps), 1), MOST_REPEATS) - 8 * steps) // tile_bytes, tiles
    )
    copies = weights + tile_bytes > room
    if copies and held < 2:
        return terms
    kept = {name: n for name, n in terms.items() if "steps" not in name and "weights" not in name}
    kept["compact gathered"], kept["compact tiles"] = kept.pop("gathered"), kept.pop("tiles")
    return kept | {
        "compact steps": pixels * layer.channels * steps,
        "compact last steps": (pixels % COMPACT_PIXELS > 0) * layer.channels * steps,
        "copied weights": weights * (-(-tiles // held) if copies else 1),
    }


def _winograd(layer: Layer) -> Kinds:
    """It takes 2 x 2 blocks of outputs in batches of four, and needs room for the terms of each batch."""
    rows, columns, depth, channels, _, room, caches, _ = layer
    if depth not in winograd.DEPTHS or min(rows.out, columns.out) < 2:
        return {}
    pixels, blocks = rows.out * columns.out, -(-rows.out // 2) * -(-columns.out // 2)
    depth += -depth % 4
    batches, batch_bytes, products = -(-blocks // 4), 128 * depth + 528, channels * depth
    taken = 16 * depth * (rows.before > 0) + columns.out * channels
    edge = (rows.before > 0) * (blocks - max(rows.out - 3, 0) // 2 * (max(columns.out - 3, 0) // 2))
    terms: Terms = {"outputs": pixels * channels, "batches": batches * channels, "steps": batches * products}
    terms |= {"blocks": blocks, "block inputs": blocks * depth, "edge inputs": edge * depth}
    kinds = Kinds()
    if pixels >= winograd.FEWEST_PIXELS and taken + batch_bytes <= max(room, winograd.ALWAYS_SPARE_BYTES):
        weights = 32 * products
        again = "staged weights" if weights <= room - batch_bytes and not caches.far else "missed weights"
        own = {
            again: (batches - 1) * weights * caches.missed(weights),
            "far steps": caches.far * terms["steps"],
        }
        kinds["conv_winograd"] = "Winograd conv", terms | own
    if (most := (room - taken - 64 * depth) // batch_bytes) > 0 and blocks > 2 and channels > 1:
        rounds = -(-batches // most)
        scratch = -(-batches // rounds) * batch_bytes
        own = {
            "transformed": rounds * products,
            "missed weights": (rounds - 1) * products * caches.missed(9 * products),
            "far scratch": caches.far * terms["steps"] * caches.missed(scratch + 64 * depth),
        }
        kinds["conv_winograd_bytes"] = "Winograd conv from bytes", terms | own
    return kinds
