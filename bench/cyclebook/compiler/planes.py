"""Depthwise convolution one channel at a time, copied out as a padded plane of int16 for a band of rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.plane_routine import WIDEST, Plane, plane_routine
from cyclebook.compiler.dsp.scaling import Channels
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.fixed_point import split_multipliers
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array

FEWEST_ROWS = 4  # of a band; with fewer, most of the copying is of rows that it shares
M0_PER_MAC, M0_PER_OUTPUT = 5, 36  # instructions


def planes_on_dsp(conv: Convolution, channels: Channels, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    window = conv.window.lengthways()
    phases = window.dilation[1]
    in_phase = phases == 1 or (window.stride[1] == 1 and window.before[1] % phases == 0)
    if in_phase and window.kernel[1] <= WIDEST:
        rows = (channels.gain * channels.weights).reshape(conv.out_channels, *window.kernel)
        halves = np.pad(rows, ((0, 0), (0, 0), (0, rows.shape[2] % 2))).astype("<i2")
        plane = Plane(window, _pitch(conv, tuning), conv.pixel_bytes[1], channels.scaling)
        yield from _calls(conv, channels.stream(1, list(halves)), plane_routine(plane, tuning), tuning, room)


def planes_on_m0(conv: Convolution, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    """A channel's words are its bias, multiplier and shift, and then its weights as int16."""
    if conv.groups == conv.in_channels > 1 and conv.input.dtype.itemsize == 1:
        if conv.window.lengthways() != conv.window:
            conv = replace(conv, window=conv.window.lengthways(), pooled=conv.pooled[::-1])
        weights = conv.weights.filters.reshape(conv.out_channels, -1).astype(np.int64) - conv.weights.zero
        bias = conv.weights.bias - (conv.input.zero_point - int(conv.input.limits[0])) * weights.sum(axis=1)
        pairs = np.pad(weights, ((0, 0), (0, weights.shape[1] % 2))).astype("<i2", order="C").view("<u4")
        stream = np.column_stack([bias, *scaling_on_m0(conv)[:2], pairs]).astype(np.uint32)
        yield from _calls(conv, stream.ravel(), None, tuning, room)


def scaling_on_m0(conv: Convolution) -> tuple[Array, Array, bool]:
    """The multipliers, the shifts, and whether all of those are to the right. Any shift suits a multiplier of 0."""
    multipliers, shifts = split_multipliers(conv.weights.scales)
    shifts = np.where(multipliers, shifts, -1)
    return multipliers, shifts, bool((shifts < 0).all())


def _pitch(conv: Convolution, tuning: Tuning) -> int:
    """A routine has a run of whole words for each phase of a dilation."""
    window = conv.window.lengthways()
    width = (window.out[1] - 1) * window.stride[1] + window.span(1)
    unit = 2 if tuning.core == "m0plus" else 2 * window.dilation[1]
    return width + -width % unit


def _band(conv: Convolution, tuning: Tuning, room: int) -> tuple[int, int, int] | None:
    """The most rows of output for which there is room, the bytes of their plane, and the output's lead."""
    window = conv.window.lengthways()
    blocks = window.in_blocks(conv.pooled)
    for bands in range(1, blocks.out[0] + 1):
        rows = -(-blocks.out[0] // bands) * conv.pooled[0]
        nbytes = 2 * _pitch(conv, tuning) * ((rows - 1) * window.stride[0] + window.span(0))
        lead = blocks.band_lead(*conv.pixel_bytes, rows // conv.pooled[0])
        fits = nbytes + conv.cost_of(min(lead, conv.output.nbytes)) <= room
        fits &= conv.input.nbytes + conv.output.nbytes <= tuning.band_bytes * bands
        if fits or (rows <= FEWEST_ROWS and tuning.goal != "memory" and tuning.core != "m0plus"):
            return rows, nbytes, lead
    return None


def _calls(
    conv: Convolution, stream: Array, routine: Routine | None, tuning: Tuning, room: int
) -> Iterator[list[Call]]:
    if conv.batches > 1 or not (band := _band(conv, tuning, room)):
        return
    (rows, nbytes, lead), window, count = band, conv.window.lengthways(), conv.out_channels
    params = conv.params() | window.params()
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": stream,
        "words": len(stream) // count,
        "shrinks": routine is None and scaling_on_m0(conv)[2],
        "band": rows,
        "pitch": _pitch(conv, tuning),
        "plane": Scratch(nbytes + (0 if routine else 4 * window.taps)),
        "routine": routine,
        "output": conv.target.of(conv.output),
    }
    copied = min((rows - 1) * window.stride[0] + window.span(0), window.size[0])
    copying = (
        copied * (5 * window.size[1] // 2 + 7 * window.dilation[1]) if routine else 2 * nbytes + 8 * rows
    )
    in_c = -(-window.out[0] // rows) * conv.in_channels * (copying + 40)
    in_c += 0 if routine else M0_PER_MAC * conv.macs + M0_PER_OUTPUT * conv.sums // conv.pool_taps
    instructions, scheduled = (count * routine.instructions, count * routine.cycles) if routine else (0, 0)
    cycles = scheduled + tuning.cycles(in_c)
    call = Call("depthwise_planes", params, arguments, in_c + instructions, {conv.input: lead}, cycles=cycles)
    yield [replace(call, scheduled=scheduled, waits=tuning.waits(stream.nbytes, -(-window.out[0] // rows)))]
