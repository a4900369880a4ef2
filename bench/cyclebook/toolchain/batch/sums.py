"""Lays out a convolution or a mean for tile.py."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cyclebook.model.fixed_point import Clamp, split_multipliers
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.reduce import RUNS, Reduce
from cyclebook.model.tensor import Array, Tensor
from cyclebook.model.window import Window
from cyclebook.toolchain.batch import lanes
from cyclebook.toolchain.batch.tile import LANES, OUTPUTS

Step = Callable[[], object]


def can_convolve(conv: Convolution) -> bool:
    weights = conv.weights
    if not conv.is_hybrid and np.int16 not in (conv.input.dtype, conv.output.dtype):
        return True
    largest_sum = 255 * int(abs(weights.filters.astype(int) - weights.zero).sum((1, 2, 3)).max())
    if conv.is_hybrid:  # its sums are taken in float32, which must hold them exactly
        return largest_sum <= 1 << 24
    is_16_by_8 = (
        conv.input.dtype == np.int16 and weights.filters.dtype == np.int8 and weights.bias.itemsize == 8
    )
    return is_16_by_8 and largest_sum < 1 << 31 and not (conv.input.zero_point or conv.output.zero_point)


def convolution(conv: Convolution, x: Array, output: Array) -> list[Step]:
    weights, pixels = conv.weights, pixels_under(conv.window, conv.batches)
    filters = weights.filters.reshape(conv.out_channels, conv.window.taps, -1)
    if conv.is_hybrid:
        return _hybrid(conv, x, pixels, filters.astype(np.float32) - weights.zero, output)
    if conv.input.is_float:
        return _steps(
            conv.input, x, conv.in_channels, pixels, filters, _biasing(weights.bias, conv.clamp), output
        )
    if weights.zero or filters.dtype != np.int8:
        filters, pixels = _in_signed_parts(filters.astype(int) - weights.zero, pixels)
    if conv.input.dtype == np.int16:
        return _in_halves(conv, x, pixels, filters, output)
    scaling = split_multipliers(weights.scales)
    finish = _requantising(conv.input, conv.output, filters, weights.bias, *scaling, conv.clamp)
    return _steps(conv.input, x, conv.in_channels, pixels, filters, finish, output)


def _in_signed_parts(filters: Array, pixels: Array) -> tuple[Array, Array]:
    """A weight that needs nine bits is the sum of two or three taps on the same pixel."""
    parts = [filters.clip(-128, 127)]
    while (filters := filters - parts[-1]).any():
        parts.append(filters.clip(-128, 127))
    return np.concatenate(parts, 1).astype(np.int8), np.tile(pixels, len(parts))


def _in_halves(conv: Convolution, x: Array, pixels: Array, filters: Array, output: Array) -> list[Step]:
    """The high and the low bytes of an int16 input are convolved apart, so that each sum fits 32 bits."""
    halves = [np.empty(x.shape, dtype) for dtype in (np.int8, np.uint8)]
    highs, lows = (lanes.aligned((len(output), LANES), np.dtype(np.int32)) for _ in halves)
    steps: list[Step] = [partial(lanes.split_halves, x, *halves)]
    for half, total in zip(halves, (highs, lows), strict=True):
        tensor = Tensor("half", conv.input.shape, half.dtype)
        bias = _unsigned_bias(tensor, filters).astype(np.int32)[:, None]
        steps += _steps(tensor, half, conv.in_channels, pixels, filters, bias, total)
    multipliers, shifts = split_multipliers(conv.weights.scales)
    shorter = np.minimum(multipliers.astype(np.int64) + (1 << 15) >> 16, 0x7FFF)
    fields = np.broadcast_arrays(conv.weights.bias, shorter, 14 - shifts, *map(int, conv.clamp))
    return [*steps, partial(lanes.join_halves, highs, lows, np.column_stack(fields), output)]


def _hybrid(conv: Convolution, x: Array, pixels: Array, filters: Array, output: Array) -> list[Step]:
    """As conv_hybrid.h: each sample's input is quantised to its own range."""
    steps, scales = np.empty_like(x), np.empty((conv.batches, LANES), np.float32)
    plain = _biasing(np.zeros(conv.out_channels), (-np.inf, np.inf))
    factors = conv.weights.scales.astype(np.float32), _biasing(conv.weights.bias, conv.clamp)
    return [
        partial(lanes.quantise_to_range, x, conv.symmetric, steps, scales),
        *_steps(conv.input, steps, conv.in_channels, pixels, filters, plain, output),
        partial(lanes.scale_back, scales, *factors, output),
    ]


def _biasing(bias: Array, clamp: Clamp) -> Array:
    """The fields that `_Tile._floats` takes."""
    return np.column_stack(np.broadcast_arrays(bias, *clamp)).astype(np.float32)


def total(reduce: Reduce, x: Array, output: Array) -> list[Step]:
    """A sum or a mean of int8, as a depthwise convolution with weights of one."""
    params, pixels = reduce.lower()[0].params, pixels_reduced(reduce)
    channels, scaling = len(output) // len(pixels), (params["multiplier"], params["shift"])
    ones = np.ones((channels, pixels.shape[1], 1), np.int8)
    finish = _requantising(reduce.input, reduce.output, ones, 0, *scaling, reduce.output.limits)
    return _steps(reduce.input, x, channels, pixels, ones, finish, output)


def pixels_reduced(reduce: Reduce) -> Array:
    """For each output pixel, the input pixels that go into it. The last axes, if they are kept, are channels."""
    params = reduce.lower()[0].params
    outer, first, middle, second, _ = (int(params[run]) for run in RUNS)
    middle = 1 if second == 1 else middle
    places = np.arange(outer * first * middle * second).reshape(outer, first, middle, second)
    return places.transpose(0, 2, 1, 3).reshape(outer * middle, -1).copy()


def pixels_under(window: Window, batches: int) -> Array:
    """For each output pixel, the input pixel under each tap."""
    rows, columns = (
        window.starts(axis)[:, None] + np.arange(window.kernel[axis]) * window.dilation[axis]
        for axis in (0, 1)
    )
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    inside = (rows >= 0) & (rows < window.size[0]) & (columns >= 0) & (columns < window.size[1])
    pixels = rows * window.size[1] + columns + window.in_pixels * np.arange(batches).reshape(-1, 1, 1, 1, 1)
    return np.where(inside, pixels, lanes.PADDING).reshape(-1, window.taps)


def _requantising(
    x: Tensor,
    output: Tensor,
    filters: Array,
    bias: Array | int,
    multiplier: object,
    shift: object,
    clamp: Clamp,
) -> Array:
    """The fields that `_Tile._bytes` takes."""
    bias = bias + _unsigned_bias(x, filters)
    left, right = np.maximum(np.asarray(shift), 0), np.maximum(-np.asarray(shift), 0)
    fields = bias, left, np.asarray(multiplier), -1 * (right > 0), 1 << right >> 1, right, output.zero_point
    return np.column_stack(np.broadcast_arrays(*fields, *map(int, clamp))).astype(np.int32)


def _unsigned_bias(x: Tensor, filters: Array) -> Array:
    """What undoes the zero point, and the move to unsigned bytes."""
    return np.asarray(-_unsigned_zero(x) * filters.sum((1, 2), dtype=np.int64))


def _unsigned_zero(tensor: Tensor) -> int:
    return tensor.zero_point - int(tensor.limits[0])


def _steps(
    tensor: Tensor, x: Array, channels: int, pixels: Array, filters: Array, finish: Array, output: Array
) -> list[Step]:
    """The input is first packed into words, with one more pixel that stands for the padding."""
    packing = 1 if tensor.is_float else 4
    weights, first_words = _tiled(filters, channels, packing)
    count, stride = len(x) // channels, -(-channels // packing)
    words = lanes.aligned(((count + 1) * stride + weights.shape[2], LANES), weights.dtype)
    if tensor.is_float:
        pack: Step = partial(np.copyto, words[: len(x)], x)
    else:
        words[count * stride :].view(np.uint8)[...] = _unsigned_zero(tensor)
        flip = 0x80808080 if tensor.dtype == np.int8 else 0
        pack = partial(lanes.pack, x.view(np.uint8), channels, flip, words)
    taps = (np.where(pixels == lanes.PADDING, count, pixels) * stride).astype(np.int32)
    finish = np.pad(finish, ((0, -len(finish) % OUTPUTS), (0, 0)))
    return [pack, partial(lanes.convolve, words, taps, weights, first_words, finish, len(filters), output)]


def _tiled(filters: Array, channels: int, packing: int) -> tuple[Array, Array]:
    """Weights by tile, tap, word and output, and each tile's first word. Another group's channels get zeros."""
    outputs, taps, depth = filters.shape
    starts = np.arange(outputs) // (outputs // (channels // depth)) * depth
    first_words = starts[::OUTPUTS] // packing
    starts = starts - first_words.repeat(OUTPUTS)[:outputs] * packing
    span = -(-(starts.max() + depth) // packing)
    spread = np.zeros((len(first_words) * OUTPUTS, taps, span * packing), filters.dtype)
    places = starts[:, None, None] + np.arange(depth)
    spread[np.arange(outputs)[:, None, None], np.arange(taps)[:, None], places] = filters
    words = spread.view(np.float32 if packing == 1 else np.int32).reshape(-1, OUTPUTS, taps, span)
    return words.transpose(0, 2, 3, 1).copy(), first_words
