"""int8 weights on float values, as three steps: quantise and pad, any int8 kernel that leaves its sums, and scale."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.scaling import Channels
from cyclebook.model.call import Arguments, Call, Part, Scratch
from cyclebook.model.fixed_point import clamp_params
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Tensor

RANGE_BYTES = 12  # a cb_range
PER_RUN = 8  # instructions
WITH_FPU, WITH_NO_FPU = (20, 15, 50, 8), (32, 110, 500, 30)  # for an input, a sum, an image and a channel


def hybrid(
    conv: Convolution, summing: Callable[[Convolution], Iterator[list[Call]]], has_fpu: bool = True
) -> Iterator[list[Call]]:
    per_input, per_sum, per_image, per_channel = WITH_FPU if has_fpu else WITH_NO_FPU
    window, depth = conv.window, conv.in_channels
    height, width = (
        max(int(window.starts(a)[-1]) + window.span(a), window.size[a]) + window.before[a] for a in (0, 1)
    )
    padded = Tensor(conv.input.name, (conv.batches, height, width, depth), np.dtype(np.int8))
    sums = Tensor(conv.output.name, conv.output.shape, np.dtype(np.int32))
    whole = replace(window, size=(height, width), before=(0, 0))
    inner = replace(conv, inputs=[padded], output=sums, window=whole, reads=None)

    # One buffer holds each image's range, and then the images, with a word to spare for kernels that overread.
    scratch = Scratch(RANGE_BYTES * conv.batches + padded.size + 4)
    ranges, images = Part(scratch, 0), Part(scratch, RANGE_BYTES * conv.batches)
    rows = window.size[0] if width > window.size[1] else 1
    runs = window.in_pixels if conv.source.gap else rows
    pixels = window.in_pixels // runs
    params = {"batches": conv.batches, "rows": runs, "row_values": pixels * depth}
    params |= {"symmetric": conv.symmetric, "in_pitch": pixels * conv.source.pitch, "abreast": runs // rows}
    params |= {"first": (window.before[0] * width + window.before[1]) * depth}
    params |= {"pitch": width * depth, "size": height * width * depth}
    arguments: Arguments = {"input": conv.source.of(conv.input), "ranges": ranges, "padded": images}
    instructions = per_input * conv.in_values + conv.batches * (per_image + PER_RUN * (runs - rows))
    first = Call("hybrid_in", params, arguments, instructions)
    places: dict[Tensor | Scratch, Part] = {padded: images, sums: Part(conv.output, 0)}
    instructions = per_sum * conv.sums + per_channel * conv.batches * conv.out_channels
    last = _scaling(conv, ranges, Channels.unscaled(inner).gain if has_fpu else 1, instructions)
    for calls in summing(inner):
        steps = (first, *(call.redirected(places) for call in calls), last)
        yield [replace(call, leads={conv.input: 0}, overread=0) for call in steps]


def _scaling(conv: Convolution, ranges: Part, gain: int, instructions: int) -> Call:
    weights = conv.weights
    totals = (weights.filters.astype(np.int32) - weights.zero).sum(axis=(1, 2, 3), dtype=np.int32)
    columns = totals, weights.scales.astype(np.float32), weights.bias
    constants = np.column_stack([each.view(np.uint32) for each in columns]).ravel()
    sizes = {"batches": conv.batches, "pixels": conv.window.out_pixels, "channels": conv.out_channels}
    params = {
        **sizes,
        "pitch": conv.target.pitch,
        "gain_bits": gain.bit_length() - 1,
        **clamp_params(conv.clamp),
    }
    arguments: Arguments = {"ranges": ranges, "constants": constants, "sums": conv.target.of(conv.output)}
    return Call("hybrid_out", params, arguments, instructions)
