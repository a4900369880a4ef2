"""Convolution four pixels at a time."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.m0.scaling import Channels, scaling_in_c
from cyclebook.compiler.m0.thumb import packed_bytes, with_routine
from cyclebook.compiler.m0.tile_routine import LIFT, PIXELS, Tile, tile_routine
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array

MOST_WORDS = 8  # of weights in a loop; with more, under 1% is left to gain
SMALL_PATCHES = 4096  # bytes, which a layer may take for speed though they raise the peak
MOST_IN_A_WORD = 255  # of four weights' magnitudes, for a half to hold their products
WORD_GAIN, STRAY_LOSS, LIST_LOSS = 5, 32, 8  # cycles, of summing a word's products together
PER_VALUE, PER_TAP, PER_TILE, PER_FINISH = 4, 9, 100, 46  # instructions in C


def tiled(conv: Convolution, channels: Channels | None, tuning: Tuning, room: int) -> Call | None:
    """With `channels` the routine finishes the outputs too, which is quicker but takes more flash."""
    paired, pixels = conv.input.dtype.itemsize == 1, conv.sums // conv.out_channels
    if conv.input.dtype == np.uint8 or conv.weights.zero or not (paired or channels):
        return None
    tile = Tile(conv.weights.filters[0].size, paired, 1 if tuning.goal == "size" else MOST_WORDS)
    patches, tiles = Scratch(conv.groups * tile.patch_bytes), -(-pixels // PIXELS)
    room = room if tuning.goal == "memory" else max(room, SMALL_PATCHES)
    if (conv.groups > 1 or not paired) and patches.nbytes > room:
        return None
    finishing: Arguments = {"bias": None, "multipliers": None, "shifts": None, "shrinks": 0}
    if channels:
        tile = replace(tile, scaling=channels.scaling, channels=conv.out_channels // conv.groups)
        tile = replace(
            tile, pooled=conv.pool_taps, pitch=conv.pixel_bytes[1], last=pixels % PIXELS // conv.pool_taps
        )
        tile, weights = _stream(tile, channels)
    else:
        rows = conv.weights.filters.reshape(conv.out_channels, -1)
        bias = conv.weights.bias - conv.input.zero_point * rows.sum(axis=1) - tile.lifted
        weights, finishing = packed_bytes(rows), scaling_in_c(conv, bias.astype(np.int32))
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": weights.ravel(),
        "words": weights.shape[1],
        **finishing,
        "padding": _padding(conv),
        "patches": patches,
        "routine": (routine := tile_routine(tile)),
        "output": conv.target.of(conv.output),
    }
    in_c = pixels * conv.window.taps * (PER_VALUE * conv.in_channels + PER_TAP * conv.groups)
    in_c += PER_TILE * tiles + (not channels) * PER_FINISH * conv.sums // conv.pool_taps
    waits = tuning.waits(weights.nbytes, tiles)
    call = Call("conv_m0", conv.params(), arguments, in_c, conv.leads, waits=waits)
    return with_routine(call, routine, tiles * len(weights))


def _padding(conv: Convolution) -> Array | None:
    """What a run of inputs outside the image is read from."""
    length = conv.window.kernel[1] * conv.in_channels // conv.groups
    return np.full(length, conv.input.zero_point, conv.input.dtype) if conv.window.is_padded else None


def _stream(tile: Tile, channels: Channels) -> tuple[Tile, Array]:
    """The words of each group. A channel has its bias, any strays, its weights and its scaling."""
    rows = np.pad(channels.weights, ((0, 0), (0, -tile.depth % 4)))
    is_stray = _strays(rows)
    counts = is_stray.sum(axis=1)
    together = replace(tile, strays=float(counts.mean()))
    bias = channels.bias - together.lifted - LIFT * counts
    gain = WORD_GAIN * (tile.depth // 4) - STRAY_LOSS * counts.mean() - LIST_LOSS * counts.any()
    if not tile.paired or gain <= 0 or abs(bias).max() >= 1 << 30:
        together, bias, is_stray = tile, channels.bias - tile.lifted, np.zeros_like(is_stray)
    words = np.column_stack([packed_bytes(rows * ~is_stray), channels.constants])
    each = [
        np.concatenate(
            [_heading(bias[n], row, is_stray[n]) if together.strays else bias[n : n + 1], words[n]]
        )
        for n, row in enumerate(rows)
    ]
    groups = [np.concatenate(each[n : n + tile.channels]) for n in range(0, len(each), tile.channels)]
    longest = max(map(len, groups))
    return together, np.stack([np.pad(group, (0, longest - len(group))) for group in groups]).astype(
        np.uint32
    )


def _strays(rows: Array) -> Array:
    """The largest weights of each word, until the rest are small enough."""
    sizes = abs(rows).reshape(-1, 4)
    is_stray = np.zeros(sizes.shape, bool)
    while len(over := np.flatnonzero(sizes.sum(axis=1) > MOST_IN_A_WORD)):
        largest = over, sizes[over].argmax(axis=1)
        is_stray[largest], sizes[largest] = True, 0
    return is_stray.reshape(rows.shape)


def _heading(bias: int, row: Array, is_stray: Array) -> Array:
    places = np.flatnonzero(is_stray)
    words = np.concatenate([[bias], row[places] << 23 | 8 * places]) << 1
    words[:-1] |= 1
    return np.asarray(words)
