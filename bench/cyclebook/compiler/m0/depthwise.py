"""Depthwise convolution one channel at a time: the whole image either way round, or bands of its rows."""

from collections.abc import Iterator
from dataclasses import astuple, replace

import numpy as np

from cyclebook.compiler.m0.plane_routine import Plane, plane_routine
from cyclebook.compiler.m0.scaling import Channels
from cyclebook.compiler.m0.thumb import packed_bytes, with_routine
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array
from cyclebook.model.window import Window

MOST_TAPS = 100  # of the windows that go into one output, over which the code is unrolled
SMALL_BAND = 1024  # bytes, which a layer may take for speed though they raise the peak
PER_WORD, PER_ROW, PER_PLANE = 6, 9, 30  # instructions in C


def depthwise(conv: Convolution, channels: Channels, tuning: Tuning, room: int) -> Iterator[Call]:
    window, blocks = conv.window, conv.window.in_blocks(conv.pooled)
    if conv.batches > 1 or window.taps * conv.pool_taps > MOST_TAPS:
        return
    (stream, weight_size), pixel = _stream(conv, channels), conv.pixel_bytes[1]
    kind, steps = (
        (channels.scaling, conv.input.dtype.itemsize == 1, weight_size),
        (blocks.out[1] * pixel, pixel),
    )
    upright = Plane(window, conv.pooled, False, steps, blocks.out[0], *kind)
    sideways = Window(*(pair[::-1] for pair in astuple(window)))
    turned = Plane(sideways, conv.pooled[::-1], True, steps[::-1], blocks.out[1], *kind)
    room = room if tuning.goal == "memory" else max(room, SMALL_BAND)

    def fits(scratch: int, lead: int) -> bool:
        return scratch + conv.cost_of(min(lead, conv.output.nbytes)) <= room

    alike = conv.is_plain and conv.out_channels == conv.in_channels and window.out_pixels <= window.in_pixels
    alike &= conv.input.dtype == conv.output.dtype
    for whole in (upright, turned):
        if fits(whole.nbytes, lead := blocks.band_lead(*conv.pixel_bytes, upright.rows)):
            yield _call(conv, whole, stream, lead, tuning)
        # With no lead it spares the layers after it too, down whose chain a lead adds up.
        elif alike and fits(2 * whole.nbytes, -conv.leads[conv.input]):
            yield _call(conv, whole, stream, 0, tuning, planes=2)
    for rows in dict.fromkeys(-(-upright.rows // bands) for bands in range(2, upright.rows + 1)):
        band, lead = replace(upright, rows=rows), blocks.band_lead(*conv.pixel_bytes, rows)
        if fits(band.nbytes, lead):
            yield _call(conv, band, stream, lead, tuning)
            return


def _stream(conv: Convolution, channels: Channels) -> tuple[Array, int]:
    """Each channel's bias, weights and scaling, and the bytes of a weight."""
    rows = channels.weights
    bias = channels.bias + (conv.input.dtype == np.uint8) * 128 * rows.sum(axis=1)
    size = 1 if abs(rows).max() < 128 else 2  # two products of -128 add up to one more than a half holds
    halves = np.pad(rows, ((0, 0), (0, rows.shape[1] % 2))).astype("<i2", order="C").view("<u4")
    words = [bias, packed_bytes(rows) if size == 1 else halves, channels.constants]
    return np.column_stack(words).astype(np.uint32).ravel(), size


def _call(conv: Convolution, plane: Plane, stream: Array, lead: int, tuning: Tuning, planes: int = 1) -> Call:
    blocks, in_steps = plane.blocks, (conv.window.size[1] * conv.source.pitch, conv.source.pitch)
    in_row, in_column = in_steps[::-1] if plane.turned else in_steps
    params = {
        **conv.params(),
        **plane.window.params(),
        **{"in_row": in_row, "in_column": in_column, "band": plane.rows * plane.pooled[0]},
        **{"pitch": plane.pitch, "planes": planes, "words": len(stream) // conv.out_channels},
        "upper": plane.upper * blocks.stride[1],
    }
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": stream,
        "scratch": Scratch(planes * plane.nbytes),
        "routine": (routine := plane_routine(plane)),
        "output": conv.target.of(conv.output),
    }
    bands, copied = -(-blocks.out[0] // plane.rows), min(plane.height, blocks.size[0])
    in_c = bands * conv.in_channels * (copied * (PER_WORD * plane.pitch + PER_ROW) + PER_PLANE)
    waits = tuning.waits(stream.nbytes, bands)
    call = Call("depthwise_m0", params, arguments, in_c, {conv.input: lead}, waits=waits)
    return with_routine(call, routine, conv.out_channels * blocks.out[0] / plane.rows)
