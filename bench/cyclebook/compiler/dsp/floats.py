"""Float convolution, dense layers and matrix products on the FPU."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.float_tile import FloatTile, float_routine, float_stream
from cyclebook.compiler.dsp.float_vector import Vector, vector_routine
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct

TABLE_CODE, VECTOR_CALL = 60, 20  # instructions
VECTOR_CHANNELS, VECTOR_UNROLLS = (16, 12, 10, 8), (1, 2, 3, 4)


def float_convolution(conv: Convolution, tuning: Tuning) -> Iterator[list[Call]]:
    """The padding is a run of zeros, which adds nothing to a sum if the weights are finite."""
    conv = replace(conv, window=conv.window.lengthways())
    window, depth = conv.window, conv.in_channels // conv.groups
    if not np.isfinite(conv.weights.filters).all():
        return
    # While the Cortex-M7's cache fills, single loads let the sums go on.
    streams = tuning.core == "m7" and conv.weights.filters.nbytes > tuning.cached_bytes
    if conv.is_one_vector and window.dilation == (1, 1) and not streams:
        yield from ([call] for call in _on_one_vector(conv, tuning))
        if conv.out_channels >= VECTOR_CHANNELS[-1]:
            return
    depthwise = conv.groups == conv.in_channels == conv.out_channels > 1
    joined = not window.is_padded and window.dilation[1] == 1 and depth == conv.source.pitch
    across = window.kernel[1] if joined else 1
    count = conv.out_channels // (1 if depthwise else conv.groups)
    for pixels, channels in _tiles(conv.batches * window.out_pixels, count):
        runs = window.taps // across
        tile = FloatTile(
            pixels, channels, pixels, runs, depth * across, count, conv.pixel_bytes[1], depthwise=depthwise
        )
        yield [_convolving(conv, tile, tuning)]


def float_product(product: MatrixProduct, tuning: Tuning) -> Iterator[list[Call]]:
    (call,) = product.lower()
    p = {name: int(value) for name, value in call.params.items()}
    matrices = product.count // (p["rows"] * p["columns"])
    for pixels, channels in _tiles(p["rows"], p["columns"]):
        tile = FloatTile(pixels, channels, pixels, 1, p["depth"], p["columns"], 4 * p["out_row"])
        tile = replace(tile, value_bytes=4 * p["a_along"], matrix=(4 * p["b_along"], 4 * p["b_column"]))
        arguments, instructions, scheduled = _tiling(tile, p["rows"], matrices, tuning)
        around = 5 * matrices * p["rows"]
        arguments = {**call.arguments, "table": Scratch(4 * pixels), **arguments}
        cycles = scheduled + tuning.cycles(around)
        yield [Call("matmul_fpu", p, arguments, instructions + around, cycles=cycles, scheduled=scheduled)]


def _on_one_vector(conv: Convolution, tuning: Tuning) -> Iterator[Call]:
    """Its sums start from +0 and so are never -0, and a bias of zeros changes none."""
    rows, bias = conv.weights.filters.reshape(conv.out_channels, -1), conv.weights.bias
    depth, has_bias = rows.shape[1], bool(bias.any())
    for channels in dict.fromkeys(min(each, conv.out_channels) for each in VECTOR_CHANNELS):
        groups, rest = divmod(conv.out_channels, channels)
        stream = float_stream(rows, bias if has_bias else None, channels)
        for unroll in (each for each in VECTOR_UNROLLS if each <= depth):
            whole = vector_routine(Vector(depth, channels, unroll, has_bias), tuning.core)
            last = vector_routine(Vector(depth, rest, 1, has_bias), tuning.core) if rest else None
            runs = [(groups, whole), *([(1, last)] if last else [])]
            scheduled = sum(n * each.cycles + each.stack_bytes // 2 for n, each in runs)
            around = VECTOR_CALL * len(runs) + _finishing(conv)
            arguments: Arguments = {
                **{"input": conv.input, "weights": stream, "norm": conv.norm[0] if conv.norm else None},
                **{"group": channels, "group_words": channels * (depth + has_bias)},
                **{"near": None, "near_groups": 0, "whole_groups": whole, "last_group": last},
                "output": conv.output,
            }
            instructions = around + sum(n * each.instructions for n, each in runs)
            cycles = scheduled + tuning.cycles(around)
            yield Call(
                "dense_fpu", conv.params(), arguments, instructions, cycles=cycles, scheduled=scheduled
            )


def _finishing(conv: Convolution) -> int:
    """The instructions of cb_finish_pixels."""
    bounds = int(np.isfinite([conv.clamp, conv.norm[1] if conv.norm else (np.inf, np.inf)]).sum())
    return conv.sums * (2 * bool(bounds or conv.norm) + 3 * bounds + 5 * bool(conv.norm))


def _tiles(pixels: int, channels: int) -> list[tuple[int, int]]:
    shapes = ((6, 4), (4, 4)) if pixels > 3 else ((pixels, 4), (pixels, 8 if pixels == 1 else 6))
    return list(dict.fromkeys((min(rows, pixels), min(columns, channels)) for rows, columns in shapes))


def _tiling(tile: FloatTile, pixels: int, times: int, tuning: Tuning) -> tuple[Arguments, int, int]:
    """The routines for so many pixels, and their instructions and cycles."""
    tiles, rest = divmod(pixels, tile.pixels)
    whole = float_routine(replace(tile, uses=times * tiles), tuning)
    last = float_routine(replace(tile, pixels=rest, uses=times), tuning) if rest else None
    runs: list[tuple[int, Routine]] = [(times * tiles, whole), *([(times, last)] if last else [])]
    arguments: Arguments = {"tile_pixels": tile.pixels, "whole_tile": whole, "last_tile": last}
    return arguments, sum(n * each.instructions for n, each in runs), sum(n * each.cycles for n, each in runs)


def _convolving(conv: Convolution, tile: FloatTile, tuning: Tuning) -> Call:
    window, pixels = conv.window, conv.batches * conv.window.out_pixels
    groups, rows = conv.out_channels // tile.out_channels, conv.weights.filters.reshape(conv.out_channels, -1)
    by_group = zip(np.split(rows, groups), np.split(conv.weights.bias, groups), strict=True)
    stream = np.concatenate([float_stream(weights, bias, tile.channels) for weights, bias in by_group])
    routines, instructions, scheduled = _tiling(tile, pixels, groups, tuning)
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": stream,
        "norm": conv.norm[0] if conv.norm else None,
        "groups": groups,
        "runs": tile.runs,
        "table": Scratch(4 * (tile.runs * tile.pixels + window.is_padded * conv.in_channels // groups)),
        **routines,
        "output": conv.target.of(conv.output),
    }
    on_edges = conv.batches * (window.out_pixels - window.inside(0) * window.inside(1))
    around = groups * (pixels * (12 + 2 * tile.runs) + 5 * on_edges * tile.runs)
    around += _finishing(conv)
    tiles, whole = -(-pixels // tile.pixels), routines["whole_tile"]
    assert isinstance(whole, Routine)
    pushed_out = groups * (tiles - 1) * tuning.pushed_out(TABLE_CODE + len(whole.lines))
    # A tile's pixels are all written before their last values are read.
    lead = conv.leads[conv.input] + (tile.pixels - 1) * tile.pixel_bytes
    return Call(
        "conv_fpu",
        conv.params(),
        arguments,
        instructions + around,
        {conv.input: lead} if groups == 1 else {},
        cycles=scheduled + tuning.cycles(around) + pushed_out,
        waits=groups * tuning.waits(stream.nbytes // groups, tiles),
        scheduled=scheduled,
    )
