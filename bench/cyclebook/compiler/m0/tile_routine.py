"""The routine that sums a convolution's products for four pixels, from windows that conv_m0.h has gathered.

Bytes come two pixels to a word, as x + 65536 y, so that one multiply serves both. The sum of two such products still
has room for both results, and with LIFT added each is a half without a sign. One register sums the upper halves, and
another the whole words, from which the lower halves' sum follows. Thumb-1 multiplies only in the low registers, so
the sums live in r8 to r11. Flash is slow and uncached, so weights are read four at a time.

All four of a word's products have room too, if their weights are small enough, as most are. The weights that are too
large for that are taken out and listed as strays, each with the place of its input.
"""

from dataclasses import dataclass
from functools import cache

from cyclebook.compiler.m0.scaling import Scaling
from cyclebook.compiler.m0.thumb import HIGH, LOW, Cursor, Thumb, listed, signed_byte
from cyclebook.model.call import Routine

PIXELS, LIFT = 4, 0x7FFF
BOTH_HALVES = 0x10001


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
    strays: float | None = None  # of a channel on average, if a word's four products are summed together

    @property
    def words(self) -> int:
        return -(-self.depth // 4)

    @property
    def inputs(self) -> int:
        """Those that it reads. A loop takes whole words of weights."""
        return self.depth if self.words <= self.unroll else 4 * self.words

    @property
    def together(self) -> int:
        """The products that are added up before they go to the sums."""
        return 1 if not self.paired else 2 if self.strays is None else 4

    @property
    def lifted(self) -> int:
        return -(-self.inputs // self.together) * LIFT * self.paired

    @property
    def patch_bytes(self) -> int:
        return 4 * self.words * (8 if self.paired else 16)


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


def keep_larger(code: Thumb) -> None:
    """Of r1 and r3, in r1. It spoils r2."""
    code.emit("subs r3, r1", "asrs r2, r3, #31", "bics r3, r2", "adds r1, r3")


def _start(code: Thumb, tile: Tile, scaling: Scaling) -> None:
    """Each sum begins as the bias. Where there are strays, the lowest bit of that and of each says if one follows."""
    if tile.paired and scaling.signed:
        code.emit(f"mov lr, {code.restore('r2', 'lift')}")
    code.restore("r0", "patches")
    code.emit(*["ldm r1!, {r6}", "asrs r2, r6, #1"] if tile.strays else ["ldm r1!, {r2}"])
    code.emit("mov r9, r2", "mov r11, r2", *["lsls r3, r2, #16", "adds r2, r3"] * tile.paired)
    code.emit("mov r8, r2", "mov r10, r2")
    if tile.strays:
        code.emit("lsls r6, #31", f"beq {(done := code.new_label())}f")
        with code.loop(tile.strays):
            code.emit("ldm r1!, {r6}", "asrs r3, r6, #24", "lsls r2, r6, #8", "lsrs r2, #9", "adds r2, r0")
            code.emit("ldm r2!, {r4, r5}", "muls r4, r3", "muls r5, r3")
            _add_halves(code)
            code.emit("lsls r6, #31")
        code.mark(done)


def _sum(code: Thumb, tile: Tile) -> None:
    if tile.words > tile.unroll:
        code.emit(f"mov r12, {code.constant('r2', 4 * tile.words)}", "add r12, r1")
    with code.steps(tile.words, tile.unroll, "cmp r1, r12") as steps:
        for step in steps:
            code.emit("ldm r1!, {r2}")
            count = min(tile.inputs - 4 * step, 4)
            for first in range(0, count, tile.together):
                if tile.paired:
                    _paired_products(code, range(first, min(first + tile.together, count)))
                else:
                    code.emit(f"ldm r0!, {listed(*LOW)}", *signed_byte("r3", "r2", first))
                    for value, total in zip(LOW, HIGH, strict=True):
                        code.emit(f"muls {value}, r3", f"add {total}, {value}")


def _paired_products(code: Thumb, indices: range) -> None:
    code.emit(f"ldm r0!, {listed(*LOW[: 2 * len(indices)])}")
    code.emit(*signed_byte("r3", "r2", indices[0]), "muls r4, r3", "muls r5, r3")
    for index in indices[1:]:
        code.emit(*["ldm r0!, {r6, r7}"] * (index > indices[1]), *signed_byte("r3", "r2", index))
        code.emit("muls r6, r3", "muls r7, r3", "adds r4, r6", "adds r5, r7")
    _add_halves(code)


def _add_halves(code: Thumb) -> None:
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
            keep_larger(code)
        scaling.apply(code)
        scaling.store(code, code.address(cursor, output * tile.pitch, scaling.size, "r2"))
    code.restore("r1", "weights")
    code.emit(f"adds {code.restore('r0', 'output')}, #{scaling.size}")
    code.save("r0", "output")
    code.emit(f"cmp r0, {code.restore('r2', 'end')}")
