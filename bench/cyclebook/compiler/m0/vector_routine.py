"""The routines that sum one vector's products with four channels' weights, which a word holds.

For bytes, inputs and weights are both lifted to have no sign, and one multiply serves two channels: a register sums
the products' upper halves, and another the whole words.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cyclebook.compiler.m0.scaling import Scaling
from cyclebook.compiler.m0.thumb import HIGH, LOW, Thumb, listed, signed_byte
from cyclebook.compiler.m0.tile_routine import take_apart
from cyclebook.model.call import Routine

CHANNELS = 4


@dataclass(frozen=True)
class Vector:
    depth: int
    dtype: str
    unroll: int  # pairs of inputs

    @property
    def paired(self) -> bool:
        return self.dtype != "int16"

    @property
    def places(self) -> tuple[int, ...]:
        """Of each channel, among r8 to r11."""
        return (0, 2, 1, 3) if self.paired else (0, 1, 2, 3)


@cache
def four_sums(vector: Vector) -> Routine:
    """r0 is the inputs, r1 the weights, and r2 the place for the sums."""
    code = Thumb()
    code.emit("mov lr, r2", "movs r2, #0", *(f"mov {each}, r2" for each in HIGH))
    _sum(code, vector)
    for register, place in zip(LOW, vector.places, strict=True):
        take_apart(code, place, register, vector.paired)
    code.emit("mov r0, lr", f"stm r0!, {listed(*LOW)}")
    return code.finish(f"Four channels' sums of {vector.depth} products")


@cache
def all_outputs(vector: Vector, channels: int, scaling: Scaling, alike: bool) -> Routine:
    """r0 is the inputs, r1 the weights, r2 the outputs, and r3 a cb_dense_constants.

    For each four channels the constants hold what r8 to r11 start as, and then each one's scaling. If the channels
    are `alike`, one scaling comes before all instead.
    """
    code = Thumb("inputs", "output", "end", "weights", "scaling", "constants", "excess")
    (blocks, last), done = divmod(channels - 1, CHANNELS), code.new_label()
    code.emit("ldm r3!, {r4, r5}")
    for register, slot in (("r0", "inputs"), ("r2", "output"), ("r4", "scaling"), ("r5", "excess")):
        code.save(register, slot)
    code.add("r4", 4 * scaling.words * alike, "r3")
    code.save("r4", "constants")
    code.add("r2", CHANNELS * scaling.size * (blocks + (last == CHANNELS - 1)), "r3")
    code.save("r2", "end")
    with code.loop(blocks + 1):
        _start(code, vector)
        _sum(code, vector)
        code.save("r1", "weights")
        code.restore("r0", "output")
        for channel, place in enumerate(vector.places[:channels]):
            if not (alike and channel):
                code.restore("r1", "scaling" if alike else "constants")
                scaling.load(code)
                if not alike:
                    code.save("r1", "constants")
            take_apart(code, place, "r1", vector.paired)
            scaling.apply(code)
            scaling.store(code, f"[r0, #{channel * scaling.size}]")
            if channel == last < CHANNELS - 1:
                code.emit(
                    f"cmp r0, {code.restore('r2', 'end')}", f"bne {(more := code.new_label())}f", f"b {done}f"
                )
                code.mark(more)
        code.restore("r1", "weights")
        code.emit(f"adds r0, #{CHANNELS * scaling.size}")
        code.save("r0", "output")
        # Where the last four are not whole, the test above ends the loop.
        code.emit(f"cmp r0, {code.restore('r2', 'end')}" if last == CHANNELS - 1 else "cmp r0, #0")
    code.mark(done)
    return code.finish(f"{channels} channels of a vector of {vector.depth}")


def _start(code: Thumb, vector: Vector) -> None:
    code.emit(f"ldm {code.restore('r0', 'constants')}!, {listed(*LOW)}")
    code.save("r0", "constants")
    if vector.paired:
        code.emit(f"subs r5, {code.restore('r2', 'excess')}", "subs r7, r2")
        code.emit("lsls r3, r2, #16", "adds r2, r3", "subs r4, r2", "subs r6, r2")
    code.emit(*(f"mov {high}, {low}" for low, high in zip(LOW, HIGH, strict=True)))
    code.restore("r0", "inputs")


def _sum(code: Thumb, vector: Vector) -> None:
    (pairs, odd), dtype = divmod(vector.depth, 2), vector.dtype
    if pairs > vector.unroll:
        code.emit(f"mov r12, {code.constant('r2', 8 * pairs)}", "add r12, r1")
    if vector.paired:
        code.constant("r6", 0x00FF00FF)
        code.emit("movs r7, #128")
    else:
        code.emit("movs r6, #0", "movs r7, #2")
    if pairs:
        with code.steps(pairs, vector.unroll, "cmp r1, r12") as steps:
            for _ in steps:
                code.emit("ldm r1!, {r2, r3}")  # one read of the flash, where they are aligned
                _products(code, dtype, "r2", 0)
                _products(code, dtype, "r3", 1)
                code.emit(f"adds r0, #{2 * np.dtype(dtype).itemsize}")
    if odd:
        code.emit("ldm r1!, {r2}")
        _products(code, dtype, "r2", 0)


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
