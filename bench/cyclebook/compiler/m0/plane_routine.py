"""The routine that convolves one channel, from a padded plane of words that depthwise_m0.h has copied out.

For bytes a word holds a pixel of a row's left half and one of its right half, as x + 65536 y, so that one multiply
serves both. The sums of the lower halves follow from those of the upper halves and of the whole words.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cyclebook.compiler.m0.scaling import Scaling
from cyclebook.compiler.m0.thumb import LOW, Cursor, Thumb, listed, signed_byte
from cyclebook.compiler.m0.tile_routine import keep_larger, take_apart
from cyclebook.model.call import Routine
from cyclebook.model.window import Pair, Window

CONSTANTS = [f"constant {n}" for n in range(len(LOW))]
LARGEST = "largest 0", "largest 1"  # so far, of a block's lower and upper halves


@dataclass(frozen=True)
class Plane:
    window: Window
    pooled: Pair
    turned: bool  # its rows are the image's columns
    steps: Pair  # bytes between the outputs of two rows, and of two columns
    rows: int  # of outputs, in a call
    scaling: Scaling
    paired: bool
    weight_size: int  # bytes; with two, a word has no room for a sum of products

    @property
    def blocks(self) -> Window:
        return self.window.in_blocks(self.pooled)

    @property
    def columns(self) -> int:
        """Of outputs in the lower halves."""
        return -(-self.blocks.out[1] // (1 + self.paired))

    @property
    def upper(self) -> int:
        """The first output of the upper halves. They end with the row, so an odd one in the middle is in both."""
        return self.blocks.out[1] - self.columns

    @property
    def pitch(self) -> int:
        return (self.columns * self.pooled[1] - 1) * self.window.stride[1] + self.window.span(1)

    @property
    def height(self) -> int:
        return (self.rows * self.pooled[0] - 1) * self.window.stride[0] + self.window.span(0)

    @property
    def nbytes(self) -> int:
        return 4 * self.pitch * self.height

    def places(self, counts: Pair, steps: Pair) -> list[int]:
        """Of a grid in the plane, by the image's rows."""
        rows, columns = (np.arange(counts[axis]) * steps[axis] for axis in (0, 1))
        places = 4 * (rows[:, None] * self.pitch + columns)
        return list(map(int, (places.T if self.turned else places).ravel()))


@cache
def plane_routine(plane: Plane) -> Routine:
    """r0 is the plane, r1 a channel's words, r2 its first output, and r3 where the row after the last would begin."""
    taps = [f"weight {n}" for n in range(plane.window.taps)]
    code = Thumb("plane", "output", "end", "row end", *LARGEST, *CONSTANTS, "wholes", "uppers", *taps)
    for register, slot in (("r0", "plane"), ("r2", "output"), ("r3", "end")):
        code.save(register, slot)
    _unpack(code, plane)
    together = 2 if plane.pooled == (1, 1) else 1  # words of outputs
    (trips, odd), (down, across) = divmod(plane.columns, together), plane.blocks.stride
    moves, steps = trips * (trips > 1 or odd), (4 * together * across, together * plane.steps[1])
    code.restore("r0", "plane")
    with code.loop(plane.rows):
        if trips > 1:
            code.emit("mov r2, r0")
            code.add("r2", trips * steps[0], "r3")
            code.save("r2", "row end")
            with code.loop(trips):
                _outputs(code, plane, together)
                _advance(code, *steps)
                code.emit(f"cmp r0, {code.restore('r2', 'row end')}")
        elif trips:
            _outputs(code, plane, together)
            if odd:
                _advance(code, *steps)
        if odd:
            _outputs(code, plane, 1)
        _advance(code, 4 * down * plane.pitch - moves * steps[0], plane.steps[0] - moves * steps[1])
        code.emit(f"cmp r0, {code.restore('r2', 'end')}")
    return code.finish("One channel of a {} x {} depthwise layer".format(*plane.window.kernel))


def _unpack(code: Thumb, plane: Plane) -> None:
    """The bias, the weights and the scaling go to the stack, a word each."""
    code.emit(f"add r0, sp, #{code.offset('wholes')}", "ldm r1!, {r5}")
    code.emit(*["lsls r4, r5, #16", "adds r4, r5"] if plane.paired else ["mov r4, r5"], "stm r0!, {r4, r5}")
    each = 4 // plane.weight_size
    for left in range(plane.window.taps, 0, -each):
        code.emit("ldm r1!, {r2}")
        for index, register in enumerate(registers := LOW[: min(left, each)]):
            half = f"asrs {register}, r2, #16" if index else f"sxth {register}, r2"
            code.emit(*signed_byte(register, "r2", index) if plane.weight_size == 1 else [half])
        code.emit(f"stm r0!, {listed(*registers)}")
    plane.scaling.load(code)
    code.emit(f"add r0, sp, #{code.offset(CONSTANTS[0])}", f"stm r0!, {listed(*LOW)}")


def _advance(code: Thumb, in_plane: int, in_output: int) -> None:
    """It leaves the place in the plane in r0."""
    for slot, amount in (("output", in_output), ("plane", in_plane)):
        code.add(code.restore("r0", slot), amount, "r2")
        code.save("r0", slot)


def _outputs(code: Thumb, plane: Plane, words: int) -> None:
    """Those of one or two neighbouring words, from the plane at r0."""
    halves, pools = (0, 1) if plane.paired else (1,), plane.pooled != (1, 1)
    if pools:
        _largest_sums(code, plane, halves)
    else:
        _sum(code, plane, Cursor("r0"), plane.places((1, words), plane.window.stride))
    code.emit(f"add r0, sp, #{code.offset(CONSTANTS[0])}", f"ldm r0!, {listed(*LOW)}")
    cursor = Cursor(code.restore("r0", "output"))
    for half in halves:
        for word in range(words):
            if pools:
                code.restore("r1", LARGEST[half])
            else:
                take_apart(code, 2 * word + half, "r1")
            plane.scaling.apply(code)
            place = (word + half * plane.upper) * plane.steps[1]
            plane.scaling.store(code, code.address(cursor, place, plane.scaling.size, "r2"))


def _largest_sums(code: Thumb, plane: Plane, halves: tuple[int, ...]) -> None:
    corners, cursor = plane.places(plane.pooled, plane.window.stride), Cursor("r0")
    for first in range(0, len(corners), 2):
        _sum(code, plane, cursor, corners[first : first + 2])
        for half in halves:
            take_apart(code, half, "r1")
            take_apart(code, 2 + half, "r3")
            keep_larger(code)
            if first:
                code.restore("r3", LARGEST[half])
                keep_larger(code)
            code.save("r1", LARGEST[half])


def _sum(code: Thumb, plane: Plane, cursor: Cursor, corners: list[int]) -> None:
    """Of one or two windows, into r8 to r11.

    The upper halves are summed in r6 and r7, where the carry can undo what the lower halves borrowed.
    """
    sums = [("r8", "r6", "r9"), ("r10", "r7", "r11")][: len(corners)]
    code.emit(f"add r1, sp, #{code.offset('wholes')}", "ldm r1!, {r5, r6}", *["mov r7, r6"] * (len(sums) - 1))
    code.emit(*(f"mov {wholes}, r5" for wholes, _, _ in sums if plane.paired))
    taps, together = plane.places(plane.window.kernel, plane.window.dilation), 2 // plane.weight_size
    for first in range(0, len(taps), together):
        places = taps[first : first + together]
        code.emit(f"ldm r1!, {listed(*('r2', 'r3')[: len(places)])}")
        for corner, (wholes, uppers, _) in zip(corners, sums, strict=True):
            for place, value, weight in zip(places, ("r4", "r5"), ("r2", "r3"), strict=False):
                code.emit(
                    f"ldr {value}, {code.address(cursor, corner + place, 4, value)}",
                    f"muls {value}, {weight}",
                )
            code.emit(*["adds r4, r5"] * (len(places) - 1))
            halving = [f"add {wholes}, r4", "asrs r4, #16", f"adcs {uppers}, r4"]
            code.emit(*halving if plane.paired else [f"adds {uppers}, r4"])
    code.emit(*(f"mov {kept}, {uppers}" for _, uppers, kept in sums))
