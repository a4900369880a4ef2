"""Dense layers, int8 matrix products, and convolution a pixel at a time: one vector against four channels."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.m0.scaling import Channels, scaling_in_c
from cyclebook.compiler.m0.thumb import packed_bytes, with_routine
from cyclebook.compiler.m0.vector_routine import CHANNELS, Vector, all_outputs, four_sums
from cyclebook.compiler.ranges import Sums
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.tensor import Array

MOST_PAIRS = 8  # of inputs in a loop
# Instructions in C.
PER_VALUE, PER_TAP, PER_CALL, PER_FINISH, PER_WIDE_FINISH = 4, 12, 10, 50, 130


def dense(conv: Convolution, tuning: Tuning, frugal: bool) -> Call:
    """A `frugal` layer leaves scaling by channel to C, whose constants take less flash."""
    sums, is_wide = Sums.of(conv), conv.input.dtype == np.int16
    vector = Vector(sums.weights.shape[1], conv.input.dtype.name, _unroll(tuning))
    zero = conv.input.zero_point - (not is_wide) * int(conv.input.limits[0])
    channels = None if conv.pool_taps > 1 else Channels.of_sums(sums, zero, conv.output.dtype.itemsize)
    alike = not np.ptp(conv.weights.scales)
    scaling: Arguments
    if channels and (alike or not frugal):
        constants = _constants(channels, vector, conv.groups, alike)
        scaling = {"bias": constants.ravel(), "multipliers": None, "shifts": None, "shrinks": 0}
        scaling = {**scaling, "words": constants.shape[1]}
        filters, finishing = conv.out_channels // conv.groups, 0
        # With its zero point among the constants, one routine serves the steps of an unrolled layer.
        routine = all_outputs(vector, filters, replace(channels.scaling, zero=None), alike)
    else:
        vector = replace(vector, depth=_longest_run(sums.weights)) if is_wide else vector
        bias = conv.weights.bias - zero * sums.weights.sum(axis=1)
        scaling = {**scaling_in_c(conv, bias.astype(conv.weights.bias.dtype)), "words": 0}
        filters, finishing = CHANNELS, PER_WIDE_FINISH if is_wide else PER_FINISH
        routine = four_sums(vector)
    arguments = {"input": conv.source.of(conv.input), "weights": None, **scaling}
    arguments |= {"run": vector.depth, "output": conv.target.of(conv.output)}
    call = Call("dense_m0", conv.params(), arguments, finishing * conv.sums, conv.leads)
    return _by_vectors(call, conv, vector, routine, filters, tuning)


def _by_vectors(
    call: Call, conv: Convolution, vector: Vector, routine: Routine, filters: int, tuning: Tuning
) -> Call:
    """Gives a call its weights, its patch, and a routine that does so many `filters`."""
    rows, pixels = conv.weights.filters.reshape(conv.out_channels, -1), conv.sums // conv.out_channels
    depth, size = rows.shape[1], np.dtype(vector.dtype).itemsize
    runs, padding = -(-depth // vector.depth), -depth % vector.depth
    lifted = rows.astype(np.int32) - vector.paired * np.iinfo(rows.dtype).min
    weights = _in_fours(np.pad(lifted, ((0, 0), (0, padding))), conv.groups, signed=not vector.paired)
    patch = None if _lies_in_a_row(conv) else Scratch((depth + padding) * size)
    calls = runs * -(-conv.out_channels // conv.groups // filters)
    per_vector = PER_CALL * calls + PER_VALUE * depth * (vector.paired + bool(patch))
    per_vector += PER_TAP * conv.window.taps * bool(patch)
    call = replace(
        call.given(weights=weights, patch=patch, routine=routine),
        instructions=call.instructions + pixels * conv.groups * per_vector,
        overread=0 if patch else padding * size,
        waits=tuning.waits(weights.nbytes, pixels),
    )
    return with_routine(call, routine, pixels * conv.groups * calls)


def _constants(channels: Channels, vector: Vector, groups: int, alike: bool) -> Array:
    """The words of each group, as `all_outputs` reads them."""
    zero = np.full(len(channels.bias), channels.scaling.offset)
    rows = _filled(np.column_stack([channels.bias, channels.constants, zero]), groups)
    starts = rows[:, :, 0][:, vector.places]
    if vector.paired:
        starts[:, ::2] += starts[:, 1::2] << 16
    if alike:
        return np.hstack([np.tile(rows[0, 0, 1:], (groups, 1)), starts.reshape(groups, -1)]).astype(np.uint32)
    return np.hstack([starts, rows[:, :, 1:].reshape(len(rows), -1)]).reshape(groups, -1).astype(np.uint32)


def product(matrices: MatrixProduct, tuning: Tuning, room: int) -> Call | None:
    (portable,) = matrices.lower()
    rows, columns, depth = (int(portable.params[key]) for key in ("rows", "columns", "depth"))
    scratch = Scratch(4 * (depth + rows) + depth * matrices.turn_a)
    if tuning.goal == "memory" and scratch.nbytes > room:
        return None
    routine = four_sums(Vector(depth, "int8", _unroll(tuning)))
    count, blocks = matrices.count // (rows * columns), -(-columns // CHANNELS)
    copied = depth * (2 * columns + rows + rows * blocks * matrices.turn_a)
    in_c = count * (PER_VALUE * copied + PER_CALL * rows * blocks) + PER_FINISH * matrices.count
    call = Call(
        "matmul_m0", portable.params, {**portable.arguments, "scratch": scratch, "routine": routine}, in_c
    )
    return with_routine(call, routine, count * rows * blocks)


def _unroll(tuning: Tuning) -> int:
    return 1 if tuning.goal == "size" else MOST_PAIRS


def _lies_in_a_row(conv: Convolution) -> bool:
    """Whether the inputs of each sum are one run of memory."""
    window = conv.window
    whole_rows = window.kernel[0] == 1 or window.kernel[1] == window.size[1]
    packed = conv.groups == 1 and not conv.source.gap and window.dilation == (1, 1)
    return not window.is_padded and (window.taps == 1 or (packed and whole_rows))


def _longest_run(rows: Array) -> int:
    """Of int16 inputs, whose sums are sure to fit 32 bits. The runs are of one length."""
    depth, runs = rows.shape[1], 1
    while np.add.reduceat(abs(rows), np.arange(0, depth, -(-depth // runs)), axis=1).max() >= 1 << 16:
        runs += 1 + runs // 8
    return int(-(-depth // runs))


def _filled(rows: Array, groups: int) -> Array:
    """By fours, with rows of zeros to fill each group's last."""
    by_group = rows.reshape(groups, -1, rows.shape[1])
    return np.pad(by_group, ((0, 0), (0, -by_group.shape[1] % CHANNELS), (0, 0))).reshape(
        -1, CHANNELS, rows.shape[1]
    )


def _in_fours(rows: Array, groups: int, signed: bool) -> Array:
    fours = _filled(rows.astype(np.uint8), groups).transpose(0, 2, 1).reshape(1, -1)
    return packed_bytes(fours).ravel() if signed else np.frombuffer(fours.tobytes(), "<u4")
