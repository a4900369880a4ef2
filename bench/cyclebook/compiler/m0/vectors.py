"""Dense layers, integer matrix products, and convolution a pixel at a time: one vector against four channels.

A word of weights holds four channels'. For bytes, inputs and weights are both lifted to have no sign, and one multiply
serves two channels: a register sums the products' upper halves, and another the whole words.
"""

from functools import cache

import numpy as np

from cyclebook.compiler.m0.thumb import HIGH, LOW, Thumb, listed, packed_bytes, signed_byte, with_routine
from cyclebook.compiler.m0.tile_routine import take_apart
from cyclebook.compiler.planes import scaling_on_m0
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.tensor import Array

CHANNELS = 4
MOST_PAIRS = 8  # of inputs in a loop
# Instructions in C.
PER_VALUE, PER_TAP, PER_CALL, PER_FINISH, PER_WIDE_FINISH = 4, 12, 10, 50, 130
PER_QUANTIZED, PER_FLOAT_FINISH = 140, 190


def by_vectors(conv: Convolution, tuning: Tuning) -> Call:
    is_wide, pixels = conv.input.dtype == np.int16, conv.sums // conv.out_channels
    rows = conv.weights.filters.reshape(conv.out_channels, -1).astype(np.int32)
    depth, centred = rows.shape[1], rows - conv.weights.zero
    run = _longest_run(rows) if is_wide else depth
    lift = 0 if is_wide else -np.iinfo(conv.weights.filters.dtype).min
    weights = _in_fours(np.pad(rows + lift, ((0, 0), (0, -depth % run))), conv.groups, is_wide)
    dtype = "int8" if conv.is_hybrid else conv.input.dtype.name
    routine = vector_routine(run, dtype, _unroll(tuning))
    padding = -depth % run * np.dtype(dtype).itemsize
    patch = None if _lies_in_a_row(conv) else Scratch(depth * np.dtype(dtype).itemsize + padding)
    (portable,), calls = conv.lower(), pixels * len(weights) // run
    in_c = PER_CALL * calls + pixels * conv.groups * depth * PER_VALUE * ((not is_wide) + bool(patch))
    in_c += pixels * conv.groups * conv.window.taps * PER_TAP * bool(patch)
    arguments: Arguments
    if conv.is_hybrid:
        arguments = {**portable.arguments, "weights": weights, "totals": centred.sum(axis=1).astype(np.int32)}
        in_c += PER_QUANTIZED * conv.input.size + PER_FLOAT_FINISH * conv.sums
    else:
        multipliers, shifts, shrinks = scaling_on_m0(conv)
        zero = conv.input.zero_point - (not is_wide) * int(conv.input.limits[0])
        arguments = {
            "input": portable.arguments["input"],
            "weights": weights,
            "bias": (conv.weights.bias - zero * centred.sum(axis=1)).astype(conv.weights.bias.dtype),
            "multipliers": multipliers.astype(np.int32),
            "shifts": shifts.astype(np.int8),
            "output": portable.arguments["output"],
            "shrinks": shrinks,
            "run": run,
        }
        in_c += (PER_WIDE_FINISH if is_wide else PER_FINISH) * conv.sums
    call = Call(
        "conv_hybrid_m0" if conv.is_hybrid else "dense_m0",
        conv.params(),
        {**arguments, "patch": patch, "routine": routine},
        in_c,
        conv.leads,
        overread=0 if patch else padding,
        waits=tuning.waits(weights.nbytes, pixels),
    )
    return with_routine(call, routine, calls)


def product(matrices: MatrixProduct, tuning: Tuning, room: int) -> Call | None:
    (portable,) = matrices.lower()
    rows, columns, depth = (int(portable.params[key]) for key in ("rows", "columns", "depth"))
    scratch = Scratch(4 * (depth + rows) + depth * matrices.turn_a)
    if tuning.goal == "memory" and scratch.nbytes > room:
        return None
    routine = vector_routine(depth, "int8", _unroll(tuning))
    count, blocks = matrices.output.size // (rows * columns), -(-columns // CHANNELS)
    copied = depth * (2 * columns + rows + rows * blocks * matrices.turn_a)
    in_c = count * (PER_VALUE * copied + PER_CALL * rows * blocks) + PER_FINISH * matrices.output.size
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
    packed = conv.groups == 1 and conv.source.pitch == conv.in_channels and window.dilation == (1, 1)
    return not window.is_padded and (window.taps == 1 or (packed and whole_rows))


def _longest_run(rows: Array) -> int:
    """Of int16 inputs, whose sums are sure to fit 32 bits. The runs are of one length."""
    depth, runs = rows.shape[1], 1
    while np.add.reduceat(abs(rows), np.arange(0, depth, -(-depth // runs)), axis=1).max() >= 1 << 16:
        runs += 1 + runs // 8
    return int(-(-depth // runs))


def _in_fours(rows: Array, groups: int, signed: bool) -> Array:
    by_group = rows.astype(np.uint8).reshape(groups, -1, rows.shape[1])
    padded = np.pad(by_group, ((0, 0), (0, -by_group.shape[1] % CHANNELS), (0, 0)))
    fours = padded.reshape(-1, CHANNELS, rows.shape[1]).transpose(0, 2, 1).reshape(1, -1)
    return packed_bytes(fours).ravel() if signed else np.frombuffer(fours.tobytes(), "<u4")


@cache
def vector_routine(depth: int, dtype: str, unroll: int) -> Routine:
    """r0 is the inputs, r1 the weights, and r2 the place for the four sums."""
    code, (pairs, odd) = Thumb(), divmod(depth, 2)
    code.emit("mov lr, r2", "movs r2, #0", *(f"mov {each}, r2" for each in HIGH))
    if pairs > unroll:
        code.emit(f"mov r12, {code.constant('r2', 8 * pairs)}", "add r12, r1")
    if dtype == "int16":
        code.emit("movs r6, #0", "movs r7, #2")
    else:
        code.constant("r6", 0x00FF00FF)
        code.emit("movs r7, #128")
    if pairs:
        with code.steps(pairs, unroll, "r1", "r12") as steps:
            for _ in steps:
                code.emit("ldm r1!, {r2, r3}")  # one read of the flash, where they are aligned
                _products(code, dtype, "r2", 0)
                _products(code, dtype, "r3", 1)
                code.emit(f"adds r0, #{2 * np.dtype(dtype).itemsize}")
    if odd:
        code.emit("ldr r2, [r1]")
        _products(code, dtype, "r2", 0)
    paired = dtype != "int16"
    for register, place in zip(LOW, (0, 2, 1, 3) if paired else range(CHANNELS), strict=True):
        take_apart(code, place, register, paired)
    code.emit("mov r0, lr", f"stm r0!, {listed(*LOW)}")
    return code.finish(f"Four channels' sums of {depth} products")


def _products(code: Thumb, dtype: str, word: str, index: int) -> None:
    if dtype == "int16":
        code.emit(f"ldrsh r4, [r0, {('r6', 'r7')[index]}]")
        for channel, total in enumerate(HIGH):
            code.emit(*signed_byte("r5", word, channel), "muls r5, r4", f"add {total}, r5")
        return
    code.emit(f"ldrb r4, [r0, #{index}]", *["eors r4, r7"] * (dtype == "int8"), f"lsrs r5, {word}, #8")
    for two, wholes, uppers in ((word, "r8", "r9"), ("r5", "r10", "r11")):
        code.emit(f"ands {two}, r6", f"muls {two}, r4", f"add {wholes}, {two}")
        code.emit(f"lsrs {two}, #16", f"add {uppers}, {two}")
