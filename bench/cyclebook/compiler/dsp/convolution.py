"""Lays a convolution out as matrix products: the order of its inputs, the tile, and how many to gather at once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.matrix import (
    Packing,
    Tile,
    packing_of,
    streams_apart,
    tile_routine,
    weight_stream,
)
from cyclebook.compiler.dsp.scaling import Channels, Form
from cyclebook.compiler.tuning import SMALLEST_LOOP, Tuning
from cyclebook.model.call import Arguments, Call, Part, Routine, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array
from cyclebook.model.window import with_axis

MOST_REPEATS = 8
COMPACT_PIXELS, COMPACT_STEPS = 3, range(4, 161)
SURE_REPEATS = 6  # of a compact tile, with which no other is worth generating
FORMS = {Packing.PAIRED: 1, Packing.COMPACT: 2}  # as in conv_dsp.h
LEAST_LOSS = 0.03  # of a call, to be worth the memory for several tiles
NARROW = 16  # channels, whose scaling takes little more flash than code that holds it
TINY_MACS, SMALL_MACS = 256, 4096  # of a dense layer that may take longer to fetch than to run, or nearly
SHORT_LOOP = 520  # bytes


def routine_call(label: str, routine: Routine, arguments: Arguments, count: int = 1, **places: int) -> Call:
    """Calls a routine `count` times. `places` are the first offsets in input and output, and their steps."""
    params = {"count": count, "from": 0, "from_step": 0, "to": 0, "to_step": 0} | places
    arguments = {"routine": routine, **arguments} | {"constants": arguments.get("constants")}
    work, cycles = count * routine.instructions, count * routine.cycles
    return Call("routine_dsp", params, arguments, work, cycles=cycles, label=label, scheduled=cycles)


def dense(conv: Convolution, channels: Channels, tuning: Tuning, shared: bool) -> Iterator[list[Call]]:
    """One vector, read where it lies. It waits mostly for its weights, so its loop may as well be short."""
    is_int16 = conv.input.dtype == np.int16
    if is_int16:  # which lies as a gathered window would, but for the middle two of each four
        fours = np.pad(channels.weights, ((0, 0), (0, -channels.weights.shape[1] % 4))).reshape(-1, 4)
        channels = replace(channels, weights=fours[:, [0, 2, 1, 3]].reshape(conv.out_channels, -1))
    usual = (4, 5, 6, 7 if tuning.core == "m7" else 8)  # the M7 needs three registers for weights under way
    groups = (4, 1) if conv.macs <= TINY_MACS else (4,) if tuning.goal == "size" else usual
    lengths = (SMALLEST_LOOP, SHORT_LOOP) if conv.macs <= SMALL_MACS and not shared else (SMALLEST_LOOP,)
    # With one scale for all channels, the code can hold it. Narrow layers do better to share their code.
    uniform = channels.scaling.form == Form.MERGED and not np.ptp(channels.constants, axis=0).any()
    common = (
        tuple(channels.constants[0].tolist())
        if uniform and conv.out_channels > (NARROW if shared else 1)
        else ()
    )
    # Layers that share their weights must agree on the group, and need a register for their own constants.
    agreed = 6 if 6 in groups and conv.macs > 2 * SMALL_MACS and conv.out_channels >= NARROW else 4
    for group in (agreed,) if shared else groups:
        if group > 4 and conv.out_channels < 2 * group:
            continue
        tile = _tile(conv, channels, 1, min(group, conv.out_channels), int(is_int16))
        tile = replace(tile, apart=shared, common=common)
        streams = streams_apart(channels, tile) if shared else (weight_stream(channels, tile), None)
        arguments: Arguments = {"input": conv.input, "weights": streams[0], "output": conv.output}
        for nbytes in lengths if group <= 4 else lengths[:1]:
            routine = tile_routine(tile, replace(tuning, code_bytes=min(tuning.code_bytes, nbytes)))
            call = routine_call("dense_dsp", routine, {**arguments, "constants": streams[1]})
            yield [replace(call, overread=-conv.input.nbytes % 4)]


def convolution(conv: Convolution, channels: Channels, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    """`room` is the scratch memory that costs the model nothing."""
    channels = replace(as_signed(conv, channels), weights=_as_gathered(conv, channels.weights))
    pixels, window_bytes = conv.batches * conv.window.out_pixels, 8 * -(-channels.weights.shape[1] // 4)
    most = max(room // window_bytes, 1 if tuning.goal == "memory" else 2 if window_bytes > 2048 else 4)
    is_wide = channels.scaling.form == Form.WIDE  # the registers hold only four such sums
    widest = max(min(pixels, most, 2 if is_wide else 4) // conv.pool_taps, 1) * conv.pool_taps
    by_threes = widest == 4 and pixels % 4 and pixels % 3 == 0 and conv.pool_taps == 1
    if compact := _compact_tile(conv, channels, tuning, room):
        yield [_gathering_call(conv, channels, compact, tuning)]
        if compact.repeats >= SURE_REPEATS:
            return
    for pitch in [widest, 3] if by_threes else [widest]:
        group = 4 // pitch if is_wide else {1: 4, 2: 3}.get(pitch, 2)
        tile = _tile(conv, channels, pitch, min(group, conv.out_channels // conv.groups), pitch)
        # Where all the weights overflow the cache but one group's do not, visit each group for several tiles.
        all_bytes = tile.group_bytes * tile.out_channels // tile.channels
        overflows = all_bytes * 2 > tuning.cached_bytes and tuning.miss_wait > tuning.hit_wait
        several = replace(tile, repeats=max(min(most // pitch, pixels // pitch, MOST_REPEATS), 1))
        tile = several if overflows and _stays_cached(tile, tuning) else tile
        yield [_gathering_call(conv, channels, tile, tuning)]
        # Fewer, longer calls also help where gathering and multiplying push each other out of the code cache.
        # But room for the weights themselves is worth more.
        routine, staged = tile_routine(tile, tuning), overflows and all_bytes <= room
        if (
            tile != several
            and not staged
            and _pushed_out(conv, routine, tuning) > LEAST_LOSS * routine.cycles
        ):
            yield [_gathering_call(conv, channels, several, tuning)]


def _compact_tile(conv: Convolution, channels: Channels, tuning: Tuning, room: int) -> Tile | None:
    """It reads the weights for every three pixels, so they must come from RAM: all of them, or a group at a time."""
    tiles = conv.batches * conv.window.out_pixels // COMPACT_PIXELS
    tile = _tile(conv, channels, COMPACT_PIXELS, min(2, conv.out_channels // conv.groups), COMPACT_PIXELS)
    suits = tuning.core == "m4" and tuning.goal == "speed" and tile.packing == Packing.PAIRED
    if not (suits and tiles and conv.pool_taps == 1 and tile.steps in COMPACT_STEPS):
        return None
    tile = replace(tile, packing=Packing.COMPACT)
    tile_bytes = tile.steps * tile.step_bytes
    all_bytes = tile.group_bytes * conv.out_channels // tile.channels * (tuning.miss_wait > 0)
    copies = all_bytes > 0 and all_bytes + tile_bytes > room
    # It takes no more memory than the usual tiles, of four pixels in two bytes a value, would.
    usual = 32 * tile.steps * np.clip(room // (32 * tile.steps), 1, MOST_REPEATS).item()
    most = (usual - tile.group_bytes if copies else min(usual, room - all_bytes)) // tile_bytes
    repeats = -(-tiles // -(-tiles // max(most, 1)))
    return None if copies and repeats == 1 else replace(tile, repeats=repeats, copies=copies)


def _stays_cached(tile: Tile, tuning: Tuning) -> bool:
    return tile.group_bytes * 8 <= tuning.cached_bytes * 7


def _gathering_instructions(conv: Convolution, tile: Tile) -> int:
    window, runs, depth = conv.window, _runs(conv), conv.in_channels // conv.groups
    each = (
        18
        + (4 if tile.packing == Packing.COMPACT else 6) * (runs.size // 4)
        + 2 * len(runs) * (runs.shape[1] % 4)
    )
    on_edges = window.out_pixels - window.inside(0) * window.inside(1)
    more = window.taps * (10 + (3 * -(-depth // 4) if depth % 4 else 0))
    return int(conv.groups * conv.batches * (window.out_pixels * each + on_edges * more))


def _pushed_out(conv: Convolution, routine: Routine, tuning: Tuning) -> int:
    """The cycles that a call waits for its code, if that and the gathering do not fit the cache together."""
    runs = _runs(conv)
    gathering = 30 + 5 * min(runs.size // 4, 24) + 2 * len(runs) * (runs.shape[1] % 4)
    return tuning.pushed_out(gathering + 30 * conv.window.is_padded + len(routine.lines))


def as_signed(conv: Convolution, channels: Channels) -> Channels:
    """Gathering flips the top bit of a uint8, which takes 128 off."""
    taken = 128 * (conv.input.dtype == np.uint8)
    return replace(channels, bias=channels.bias + taken * channels.gain * channels.weights.sum(axis=1))


def _tile(conv: Convolution, channels: Channels, pixels: int, group: int, pitch: int) -> Tile:
    steps, pixel_bytes = -(-channels.weights.shape[1] // 4), conv.pixel_bytes[1]
    return Tile(
        pixels,
        group,
        pitch,
        steps,
        conv.out_channels // conv.groups,
        pixel_bytes,
        packing_of(channels),
        channels.scaling,
        pooled=conv.pool_taps,
        ends_early=conv.weights.filters[0].size % 4 in ((1, 2) if pitch else (1,)),
    )


def _gathering_call(conv: Convolution, channels: Channels, tile: Tile, tuning: Tuning) -> Call:
    pixels = conv.batches * conv.window.out_pixels
    tiles, rest = divmod(pixels, tile.pitch)
    whole = tile_routine(tile, tuning)
    last = tile_routine(replace(tile, pixels=rest, repeats=1, copies=False), tuning) if rest else None
    by_group = (
        _rows(channels, first, tile.out_channels) for first in range(0, conv.out_channels, tile.out_channels)
    )
    stream = np.concatenate([weight_stream(group, tile) for group in by_group])
    copies = conv.window.is_padded and conv.in_channels // conv.groups % 4 > 0
    copy_bytes = copies * (conv.weights.filters[0].size * conv.input.dtype.itemsize + 3)
    patch_bytes = tile.repeats * tile.steps * tile.step_bytes
    below = tile.copies * tile.group_bytes
    scratch = Scratch(below + patch_bytes + copy_bytes)
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": stream,
        "group_words": len(stream) // conv.groups,
        "form": FORMS.get(tile.packing, 0),
        "patches": Part(scratch, below) if below else scratch,
        "tile_pixels": tile.pitch,
        "tiles": tile.repeats,
        "whole_tiles": whole,
        "last_tile": last,
        "output": conv.target.of(conv.output),
    }
    gathering = _gathering_instructions(conv, tile)
    instructions = gathering + conv.groups * (
        tiles * whole.instructions // tile.repeats + (last.instructions if last else 0)
    )
    scheduled = conv.groups * (tiles * whole.cycles // tile.repeats + (last.cycles if last else 0))
    pushed_out = conv.groups * tiles // tile.repeats * _pushed_out(conv, whole, tuning)
    cycles = scheduled + tuning.cycles(gathering) + pushed_out
    leads = conv.leads if conv.groups == 1 else {}
    in_a_row = tile.repeats if tile.copies or _stays_cached(tile, tuning) else 1
    waits = conv.groups * tuning.waits(stream.nbytes // conv.groups, tiles + bool(rest), in_a_row)
    # The M4's loads of inputs overlap with those of weights only if these are in RAM too.
    if tuning.core == "m4" and tuning.miss_wait and not tile.copies:
        turns = tiles * tile.steps * conv.out_channels // tile.channels
        cycles, scheduled, waits = cycles - turns, scheduled - turns, waits + turns
    return Call(
        "conv_dsp",
        conv.params(),
        arguments,
        instructions,
        leads,
        overread=3 * copies,
        cycles=cycles,
        waits=waits,
        scheduled=scheduled,
    )


def _rows(channels: Channels, first: int, count: int) -> Channels:
    chosen = slice(first, first + count)
    return replace(
        channels,
        weights=channels.weights[chosen],
        bias=channels.bias[chosen],
        constants=channels.constants[chosen],
    )


def _runs(conv: Convolution) -> Array:
    """A window's inputs by number, with a row for each run of neighbours."""
    depth, window = conv.in_channels // conv.groups, conv.window
    joined = conv.source.pitch == depth and window.dilation[1] == 1
    return np.arange(window.taps * depth).reshape(-1, depth * (window.kernel[1] if joined else 1))


def _as_gathered(conv: Convolution, weights: Array) -> Array:
    """As conv_dsp.h gathers: the whole fours of each run of neighbouring inputs, and then what each left over.

    A last two have a gap between them, so that one half of a step takes both.
    """
    runs = _runs(conv)
    whole = runs.shape[1] // 4 * 4
    weights = weights[:, np.concatenate([runs[:, :whole].ravel(), runs[:, whole:].ravel()])]
    return np.insert(weights, -1, 0, axis=1) if runs.size % 4 == 2 else weights


def trimmed(conv: Convolution) -> Convolution:
    """Without the rows and columns of taps that only ever lie on padding. Bands keep theirs, to share weights."""
    window, filters = conv.window, conv.weights.filters
    for axis in (0, 1) if window.is_padded and not conv.layer_pixels else ():
        places = window.starts(axis)[:, None] + np.arange(window.kernel[axis]) * window.dilation[axis]
        if len(used := np.flatnonzero(((places >= 0) & (places < window.size[axis])).any(axis=0))):
            first = min(int(used[0]), window.before[axis] // window.dilation[axis])
            filters = filters.take(range(first, used[-1] + 1), axis + 1)
            kernel = with_axis(window.kernel, axis, filters.shape[axis + 1])
            before = with_axis(window.before, axis, window.before[axis] - first * window.dilation[axis])
            window = replace(window, kernel=kernel, before=before)
    if window == conv.window:
        return conv
    return replace(conv, window=window, weights=replace(conv.weights, filters=filters))


def as_one_group(conv: Convolution) -> Convolution:
    """A grouped convolution with zeros between its groups, which is quicker where the groups are thin."""
    filters, groups = conv.weights.filters, conv.groups
    dense = np.full((*filters.shape[:3], groups, filters.shape[3]), conv.weights.zero, filters.dtype)
    rows = np.arange(len(filters))
    dense[rows, :, :, rows // (len(filters) // groups)] = filters
    return replace(conv, weights=replace(conv.weights, filters=dense.reshape(*filters.shape[:3], -1)))


def as_channels(conv: Convolution, count: int) -> Convolution:
    """So many neighbouring pixels as the channels of one, which then share the gathering of a wider window."""
    window, weights = conv.window, conv.weights
    step, reach = window.stride[1], (count - 1) * window.stride[1]
    margins = (((0, 0), (0, 0), (n * step, reach - n * step), (0, 0)) for n in range(count))
    filters = np.concatenate(
        [np.pad(weights.filters, each, constant_values=weights.zero) for each in margins]
    )
    bias, scales = (np.tile(each, count) for each in (weights.bias, weights.scales))
    wider = replace(
        window,
        out=(window.out[0], window.out[1] // count),
        kernel=(window.kernel[0], window.kernel[1] + reach),
        stride=(window.stride[0], step * count),
    )
    return replace(conv, window=wider, weights=replace(weights, filters=filters, bias=bias, scales=scales))
