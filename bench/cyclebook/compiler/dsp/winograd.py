"""3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), in whole numbers: 16 multiplies do the work of 36.

With no halves in G, every term is an integer and the sums come out exactly four times too large. The transformed
weights take 32 bytes in place of 9, so only layers that use each weight many times keep them in flash. The others
transform a group's weights just before they use them, on as many tiles as there is room for.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.convolution import as_signed
from cyclebook.compiler.dsp.scaling import Channels
from cyclebook.compiler.dsp.winograd_routines import (
    GROUP,
    TAPS,
    TERMS,
    TILES,
    Shape,
    tiles_routine,
    weights_routine,
)
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array

G = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 1]])
TRANSFORM_CODE, COPY_CODE = 240, 60  # instructions
FEWEST_PIXELS = 128  # to be worth the flash
DEPTHS = range(8, 129)
ALWAYS_SPARE_BYTES = 4096


def winograd(conv: Convolution, channels: Channels, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    if tuning.goal == "size" or not _suits(conv):
        return
    steps, out_pixel, channels = 2 * -(-conv.in_channels // 4), conv.pixel_bytes[1], as_signed(conv, channels)
    out_row = conv.window.out[1] * out_pixel // conv.pool_taps
    shape = Shape(
        steps, conv.out_channels, out_pixel, out_row, conv.pool_taps, channels.scaling, channels.gain
    )
    taken = conv.cost_of(_lead(conv, shape)) + _copy_bytes(conv)
    large = (conv.layer_pixels or conv.window.out_pixels) >= FEWEST_PIXELS and tuning.goal == "speed"
    if large and _tiles(conv) >= TILES and taken + _batch_bytes(shape) <= max(room, ALWAYS_SPARE_BYTES):
        yield [_from_flash(conv, channels, shape, tuning)]
    in_bytes = channels.weights.min() >= -128 and channels.weights.max() <= 127
    most = (room - taken - _group_bytes(shape)) // _batch_bytes(shape)
    if in_bytes and most > 0 and conv.out_channels >= GROUP and _tiles(conv) > TILES // 2:
        yield [_transforming(conv, channels, shape, most, tuning)]


def _suits(conv: Convolution) -> bool:
    window = conv.window
    plain = window.kernel == (3, 3) and window.stride == window.dilation == (1, 1) and min(window.out) >= 2
    plain &= conv.pooled in ((1, 1), (2, 2)) and conv.in_channels in DEPTHS
    return plain and conv.groups == conv.batches == conv.input.dtype.itemsize == 1


def _tiles(conv: Convolution) -> int:
    return -(-conv.window.out[0] // 2) * -(-conv.window.out[1] // 2)


def _batch_bytes(shape: Shape) -> int:
    """The terms of four tiles, and where each one's output goes."""
    return TERMS * shape.term_bytes + 4 * TILES


def _copy_bytes(conv: Convolution) -> int:
    """For a tile that reaches into the padding, with its pixels as far apart as the input's."""
    return conv.window.is_padded * TERMS * 4 * -(-conv.source.pitch // 4)


def _group_bytes(shape: Shape) -> int:
    return 4 * GROUP * (TERMS * shape.steps + 1 + shape.scaling.words)


def _lead(conv: Convolution, shape: Shape) -> int:
    window = conv.window
    tops = np.minimum(np.arange(0, window.out[0], 2), window.out[0] - 2)
    unread = window.starts(0)[tops].clip(0) * window.size[1] * conv.source.pitch
    return int(((tops + 2) * shape.out_row - unread).max())


def _from_flash(conv: Convolution, channels: Channels, shape: Shape, tuning: Tuning) -> Call:
    routine, batches, stream = tiles_routine(shape, tuning), -(-_tiles(conv) // TILES), _terms(channels)
    arguments: Arguments = {"weights": stream, "routine": routine}
    call = _call("conv_winograd", conv, shape, arguments, _batch_bytes(shape), {routine: batches}, tuning)
    pushed_out = batches * tuning.pushed_out(TRANSFORM_CODE + len(routine.lines))
    return replace(call, cycles=(call.cycles or 0) + pushed_out, waits=tuning.waits(stream.nbytes, batches))


def _transforming(conv: Convolution, channels: Channels, shape: Shape, most: int, tuning: Tuning) -> Call:
    """`most` is the batches of tiles for which there is room."""
    batches, groups, stream = -(-_tiles(conv) // TILES), -(-conv.out_channels // GROUP), _bytes(channels)
    rounds = -(-batches // most)
    held = -(-batches // rounds)
    routine = tiles_routine(replace(shape, out_channels=GROUP, from_flash=False), tuning)
    transform = weights_routine(shape.steps, 1 + shape.scaling.words, tuning)
    arguments: Arguments = {"weights": stream, "routine": routine, "transform": transform}
    arguments = {**arguments, "group_words": len(stream) // groups, "held": held}
    runs = {routine: groups * batches, transform: groups * rounds}
    nbytes = held * _batch_bytes(shape) + _group_bytes(shape)
    call = _call("conv_winograd_bytes", conv, shape, arguments, nbytes, runs, tuning)
    pushed_out = rounds * groups * tuning.pushed_out(len(routine.lines) + len(transform.lines))
    cycles = (call.cycles or 0) + pushed_out + tuning.cycles(8 * sum(runs.values()))
    return replace(call, cycles=cycles, waits=tuning.waits(stream.nbytes, rounds))


def _call(
    kernel: str,
    conv: Convolution,
    shape: Shape,
    own: Arguments,
    nbytes: int,
    runs: dict[Routine, int],
    tuning: Tuning,
) -> Call:
    """With the work that both kernels have: the transform of the inputs, and the `runs` of their routines."""
    window, tiles, words = conv.window, _tiles(conv), shape.steps // 2
    scratch = Scratch(nbytes + _copy_bytes(conv))
    arguments = {
        "input": conv.source.of(conv.input),
        **own,
        "terms": scratch,
        "output": conv.target.of(conv.output),
    }
    inside = max(window.inside(0) - 1, 0) // 2 * (max(window.inside(1) - 1, 0) // 2)
    on_edges = window.is_padded * (tiles - inside)
    around = tiles * (60 + 210 * words) + on_edges * TERMS * (4 + 2 * words)
    scheduled = sum(count * routine.cycles for routine, count in runs.items())
    # An edge's copy and the transform overflow a small cache, even without the routine.
    cycles = scheduled + tuning.cycles(around) + on_edges * tuning.pushed_out(TRANSFORM_CODE + COPY_CODE)
    instructions = around + sum(count * routine.instructions for routine, count in runs.items())
    leads, overread = {conv.input: _lead(conv, shape)}, -conv.in_channels % 4
    return Call(kernel, conv.params(), arguments, instructions, leads, overread, cycles, scheduled=scheduled)


def _in_fours(channels: Channels) -> Array:
    """The weights by channel, row, column and input, with whole words of inputs."""
    filters = channels.weights.reshape(len(channels.bias), 3, 3, -1)
    return np.pad(filters, ((0, 0), (0, 0), (0, 0), (0, -filters.shape[3] % 4)))


def _joined(channels: Channels, groups: list[slice], weights: list[Array]) -> Array:
    """For each group: its weights, and then each channel's bias and scaling."""
    constants = np.column_stack([channels.bias, channels.constants])
    pairs = zip(groups, weights, strict=True)
    parts = [(np.frombuffer(each.tobytes(), "<u4"), constants[group].ravel()) for group, each in pairs]
    return np.concatenate([part for pair in parts for part in pair]).astype(np.uint32)


def _terms(channels: Channels) -> Array:
    """A group's weights are by term, step and channel."""
    count = len(channels.bias)
    fours = np.einsum("ia,oabc,jb->ijoc", G, _in_fours(channels), G).reshape(TERMS, count, -1, 4)
    pairs = fours[..., [0, 2, 1, 3]].reshape(TERMS, count, -1, 2).transpose(0, 2, 1, 3).astype("<i2")
    groups = [slice(first, first + GROUP) for first in range(0, count, GROUP)]
    return _joined(channels, groups, [pairs[:, :, group] for group in groups])


def _bytes(channels: Channels) -> Array:
    """A group's weights are by word of inputs, channel and tap. The last group may overlap the one before."""
    count = len(channels.bias)
    words = _in_fours(channels).reshape(count, TAPS, -1, 4).transpose(2, 0, 1, 3).astype("i1")
    firsts = np.minimum(range(0, count, GROUP), count - GROUP)
    groups = [slice(first, first + GROUP) for first in firsts]
    return _joined(channels, groups, [words[:, group] for group in groups])
