"""Convolution four pixels at a time, from windows that conv_m0.h has gathered.

Bytes come two pixels to a word, as x + 65536 y, so that one multiply serves both. The sum of two such products still
has room for both results, and with LIFT added each is a half without a sign. One register sums the upper halves, and
another the whole words, from which the lower halves' sum follows. Thumb-1 multiplies only in the low registers, so
the sums live in r8 to r11. Flash is slow and uncached, so weights are read four at a time.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cyclebook.compiler.m0.scaling import Channels, Scaling, as_words
from cyclebook.compiler.m0.thumb import HIGH, LOW, Cursor, Thumb, listed, signed_byte, with_routine
from cyclebook.compiler.planes import scaling_on_m0
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.operators.convolution import Convolution

PIXELS, LIFT = 4, 0x7FFF
BOTH_HALVES = 0x10001
MOST_WORDS = 8  # of weights in a loop; with more, under 1% is left to gain
SMALL_PATCHES = 4096  # bytes, which a layer may take for speed though they raise the peak
PER_VALUE, PER_TAP, PER_TILE, PER_FINISH = 4, 9, 50, 46  # instructions in C


@dataclass(frozen=True)
class Tile:
    depth: int  # the inputs of one sum
    paired: bool
    unroll: int
    # With no scaling it does one channel, and stores the four sums for C to finish.
    scaling: Scaling | None = None
    channels: int = 1
    pooled: int = 1  # pixels to an output
    pitch: int = 0  # bytes between outputs
    last: int = 0  # the outputs of a last tile that is not full

    @property
    def words(self) -> int:
        return -(-self.depth // 4)

    @property
    def inputs(self) -> int:
        """Those that it reads. A loop takes whole words of weights."""
        return self.depth if self.words <= self.unroll else 4 * self.words

    @property
    def lifted(self) -> int:
        return -(-self.inputs // 2) * LIFT * self.paired

    @property
    def patch_bytes(self) -> int:
        return 4 * self.words * (8 if self.paired else 16)


def tiled(conv: Convolution, channels: Channels | None, tuning: Tuning, room: int) -> Call | None:
    """With `channels` the routine finishes the outputs too, which is quicker but takes more flash."""
    paired, pixels = conv.input.dtype.itemsize == 1, conv.sums // conv.out_channels
    if conv.input.dtype == np.uint8 or conv.weights.zero or not (paired or channels):
        return None
    rows = channels.weights if channels else conv.weights.filters.reshape(conv.out_channels, -1)
    shape = rows.shape[1], paired, 1 if tuning.goal == "size" else MOST_WORDS
    finishing: Arguments = {"bias": None, "multipliers": None, "shifts": None, "shrinks": 0}
    if channels:
        outputs = conv.out_channels // conv.groups, conv.pool_taps, conv.pixel_bytes[1]
        tile = Tile(*shape, channels.scaling, *outputs, pixels % PIXELS // conv.pool_taps)
        weights = as_words(channels.bias - tile.lifted, rows.astype(np.int8), channels.constants)
    else:
        tile, weights, (multipliers, shifts, shrinks) = Tile(*shape), as_words(rows), scaling_on_m0(conv)
        bias = conv.weights.bias - conv.input.zero_point * rows.sum(axis=1) - tile.lifted
        finishing = {"bias": bias.astype(np.int32), "multipliers": multipliers.astype(np.int32)}
        finishing = {**finishing, "shifts": shifts.astype(np.int8), "shrinks": shrinks}
    patches, tiles = Scratch(conv.groups * tile.patch_bytes), -(-pixels // PIXELS)
    if (conv.groups > 1 or not paired) and patches.nbytes > max(room, SMALL_PATCHES):
        return None
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": weights,
        "words": len(weights) // conv.out_channels,
        **finishing,
        "patches": patches,
        "routine": (routine := tile_routine(tile)),
        "output": conv.target.of(conv.output),
    }
    in_c = pixels * conv.window.taps * (PER_VALUE * conv.in_channels + PER_TAP * conv.groups)
    in_c += PER_TILE * tiles + (not channels) * PER_FINISH * conv.sums // conv.pool_taps
    call = Call(
        "conv_m0", conv.params(), arguments, in_c, conv.leads, waits=tuning.waits(weights.nbytes, tiles)
    )
    return with_routine(call, routine, tiles * conv.out_channels // tile.channels)


@cache
def tile_routine(tile: Tile) -> Routine:
    """r0 is the patches, r1 the weights, r2 the tile's last output, and r3 not null for a tile that is not full."""
    code = Thumb("patches", "output", "short", "end", "weights", "lift")
    code.save("r2", "output")
    if tile.paired:
        code.emit(f"mov lr, {code.constant('r4', LIFT * BOTH_HALVES)}")
    if not tile.scaling:
        code.emit("movs r2, #0", *(f"mov {each}, r2" for each in HIGH))
        _sum(code, tile)
        for pixel, register in enumerate(LOW):
            take_apart(code, pixel, register)
        code.emit(f"stm {code.restore('r0', 'output')}!, {listed(*LOW)}")
        return code.finish(f"Four sums of {tile.depth} products")
    for register, slot in (("r0", "patches"), ("r3", "short"), ("r4", "lift")):
        code.save(register, slot)
    code.add("r2", tile.channels * tile.scaling.size, "r3")
    code.save("r2", "end")
    with code.loop(tile.channels):
        _start(code, tile, tile.scaling)
        _sum(code, tile)
        _finish(code, tile, tile.scaling)
    return code.finish(f"{tile.channels} channels of four pixels, from {tile.depth} inputs each")


def take_apart(code: Thumb, pixel: int, target: str, paired: bool = True) -> None:
    """Gives a pixel's sum. It spoils r2."""
    code.emit(f"mov {target}, {HIGH[pixel]}")
    if paired and pixel % 2 == 0:
        code.emit(f"mov r2, {HIGH[pixel + 1]}", "lsls r2, #16", f"subs {target}, r2")


def _start(code: Thumb, tile: Tile, scaling: Scaling) -> None:
    """Each sum begins as the bias."""
    if tile.paired and scaling.signed:
        code.emit(f"mov lr, {code.restore('r2', 'lift')}")
    code.restore("r0", "patches")
    code.emit("ldm r1!, {r2}", "mov r9, r2", "mov r11, r2")
    code.emit(*["lsls r3, r2, #16", "adds r2, r3"] * tile.paired, "mov r8, r2", "mov r10, r2")


def _sum(code: Thumb, tile: Tile) -> None:
    if tile.words > tile.unroll:
        code.emit(f"mov r12, {code.constant('r2', 4 * tile.words)}", "add r12, r1")
    with code.steps(tile.words, tile.unroll, "r1", "r12") as steps:
        for step in steps:
            code.emit("ldm r1!, {r2}")
            count = min(tile.inputs - 4 * step, 4)
            for index in range(0, count, 1 + tile.paired):
                if tile.paired:
                    _paired_products(code, index, both=index + 1 < count)
                else:
                    code.emit(f"ldm r0!, {listed(*LOW)}", *signed_byte("r3", "r2", index))
                    for value, total in zip(LOW, HIGH, strict=True):
                        code.emit(f"muls {value}, r3", f"add {total}, {value}")


def _paired_products(code: Thumb, index: int, both: bool) -> None:
    code.emit(f"ldm r0!, {listed(*LOW[: 2 + 2 * both])}")
    code.emit(*signed_byte("r3", "r2", index), "muls r4, r3", "muls r5, r3")
    if both:
        code.emit(*signed_byte("r3", "r2", index + 1), "muls r6, r3", "muls r7, r3")
        code.emit("adds r4, r6", "adds r5, r7")
    for word, wholes, uppers in (("r4", "r8", "r9"), ("r5", "r10", "r11")):
        code.emit(f"add {word}, lr", f"add {wholes}, {word}", f"lsrs {word}, #16", f"add {uppers}, {word}")


def _finish(code: Thumb, tile: Tile, scaling: Scaling) -> None:
    """From the last output to the first, so that a tile that is not full can start further on."""
    scaling.load(code)
    code.save("r1", "weights")
    outputs, short = PIXELS // tile.pooled, code.new_label()
    cursor = Cursor(code.restore("r0", "output"), (outputs - 1) * tile.pitch)
    if tile.last:
        code.emit(f"cmp {code.restore('r2', 'short')}, #0", f"bne {short}f")
    for output in reversed(range(outputs)):
        if output == tile.last - 1:
            code.address(cursor, output * tile.pitch, scaling.size, "r2")
            code.mark(short)
        take_apart(code, output * tile.pooled, "r1", tile.paired)
        for pixel in range(output * tile.pooled + 1, (output + 1) * tile.pooled):
            take_apart(code, pixel, "r3", tile.paired)
            code.emit("subs r3, r1", "asrs r2, r3, #31", "bics r3, r2", "adds r1, r3")  # the larger
        scaling.apply(code)
        scaling.store(code, code.address(cursor, output * tile.pitch, scaling.size, "r2"))
    code.restore("r1", "weights")
    code.emit(f"adds {code.restore('r0', 'output')}, #{scaling.size}")
    code.save("r0", "output")
    code.emit(f"cmp r0, {code.restore('r2', 'end')}")
