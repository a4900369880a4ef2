"""Depthwise convolution one channel at a time, from a padded plane of words that depthwise_m0.h has copied out.

For bytes a word holds a pixel of a row's left half and one of its right half, as x + 65536 y, so that one multiply
serves both. The sums of the lower halves follow from those of the upper halves and of the whole words.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cache

import numpy as np

from cyclebook.compiler.m0.scaling import Channels, Scaling
from cyclebook.compiler.m0.thumb import LOW, Cursor, Thumb, listed, packed_bytes, signed_byte, with_routine
from cyclebook.compiler.m0.tile_routine import take_apart
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array
from cyclebook.model.window import Pair, Window

MOST_TAPS = 81  # the code is unrolled over them
SMALL_BAND = 1024  # bytes, which a layer may take for speed though they raise the peak
PER_WORD, PER_ROW, PER_PLANE = 6, 9, 30  # instructions in C
CONSTANTS = [f"constant {n}" for n in range(len(LOW))]


@dataclass(frozen=True)
class Plane:
    window: Window
    turned: bool  # its rows are the image's columns
    steps: Pair  # bytes between the outputs of two rows, and of two columns
    scaling: Scaling
    paired: bool
    weight_size: int  # bytes; with two, a word has no room for a sum of products
    rows: int = 0  # of output, in a call

    @property
    def columns(self) -> int:
        """Of outputs in the lower halves. The upper halves end with the row, so an odd one in the middle is in both."""
        return -(-self.window.out[1] // (1 + self.paired))

    @property
    def pitch(self) -> int:
        return (self.columns - 1) * self.window.stride[1] + self.window.span(1)

    @property
    def height(self) -> int:
        return (self.rows - 1) * self.window.stride[0] + self.window.span(0)

    @property
    def nbytes(self) -> int:
        return 4 * self.pitch * self.height

    @property
    def places(self) -> list[int]:
        """Of each tap in the plane, in the order of the weights."""
        rows, columns = (np.arange(self.window.kernel[a]) * self.window.dilation[a] for a in (0, 1))
        places = 4 * (rows[:, None] * self.pitch + columns)
        return list(map(int, (places.T if self.turned else places).ravel()))


def depthwise(conv: Convolution, channels: Channels, tuning: Tuning, room: int) -> Iterator[Call]:
    if conv.batches > 1 or conv.pool_taps > 1 or conv.window.taps > MOST_TAPS:
        return
    # With a weight of -128, two products can add up to one more than a half holds.
    rows, weight_size = channels.weights, 1 if abs(channels.weights).max() < 128 else 2
    halves = np.pad(rows, ((0, 0), (0, rows.shape[1] % 2))).astype("<i2", order="C").view("<u4")
    bias = channels.bias + (conv.input.dtype == np.uint8) * 128 * rows.sum(axis=1)
    words = [bias, packed_bytes(rows) if weight_size == 1 else halves, channels.constants]
    stream, window, pixel = np.column_stack(words).astype(np.uint32).ravel(), conv.window, conv.pixel_bytes[1]
    kind = channels.scaling, conv.input.dtype.itemsize == 1, weight_size
    upright = Plane(window, False, (window.out[1] * pixel, pixel), *kind, window.out[0])
    turned_window = Window(*(pair[::-1] for pair in astuple(window)))
    turned = Plane(turned_window, True, upright.steps[::-1], *kind, window.out[1])
    room = room if tuning.goal == "memory" else max(room, SMALL_BAND)

    def fits(scratch: int, lead: int) -> bool:
        return scratch + min(lead, conv.output.nbytes) - conv.leads[conv.input] <= room

    alike = conv.is_plain and conv.out_channels == conv.in_channels and window.out_pixels <= window.in_pixels
    for whole in (upright, turned):
        if fits(whole.nbytes, lead := window.band_lead(*conv.pixel_bytes, window.out[0])):
            yield _call(conv, whole, stream, lead, tuning)
        elif alike and fits(2 * whole.nbytes, 0):
            yield _call(conv, whole, stream, 0, tuning, planes=2)
    for height in dict.fromkeys(-(-window.out[0] // bands) for bands in range(2, window.out[0] + 1)):
        band, lead = replace(upright, rows=height), window.band_lead(*conv.pixel_bytes, height)
        if fits(band.nbytes, lead):
            yield _call(conv, band, stream, lead, tuning)
            return


def _call(conv: Convolution, plane: Plane, stream: Array, lead: int, tuning: Tuning, planes: int = 1) -> Call:
    window, in_steps = plane.window, (conv.window.size[1] * conv.source.pitch, conv.source.pitch)
    in_row, in_column = in_steps[::-1] if plane.turned else in_steps
    params = conv.params() | window.params() | {"in_row": in_row, "in_column": in_column}
    params |= {
        "band": plane.rows,
        "pitch": plane.pitch,
        "planes": planes,
        "words": len(stream) // conv.out_channels,
    }
    params |= {"upper": (window.out[1] - plane.columns) * window.stride[1]}
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": stream,
        "scratch": Scratch(planes * plane.nbytes),
        "routine": (routine := plane_routine(plane)),
        "output": conv.target.of(conv.output),
    }
    bands, copied = -(-window.out[0] // plane.rows), min(plane.height, window.size[0])
    in_c = bands * conv.in_channels * (copied * (PER_WORD * plane.pitch + PER_ROW) + PER_PLANE)
    waits = tuning.waits(stream.nbytes, bands)
    call = Call("depthwise_m0", params, arguments, in_c, {conv.input: lead}, waits=waits)
    return with_routine(call, routine, conv.out_channels * window.out[0] / plane.rows)


@cache
def plane_routine(plane: Plane) -> Routine:
    """r0 is the plane, r1 a channel's words, r2 its first output, and r3 where the row after the last would begin."""
    taps = [f"weight {n}" for n in range(plane.window.taps)]
    code = Thumb("plane", "output", "end", "row end", *CONSTANTS, "wholes", "uppers", *taps)
    for register, slot in (("r0", "plane"), ("r2", "output"), ("r3", "end")):
        code.save(register, slot)
    _unpack(code, plane)
    (twos, odd), step = divmod(plane.columns, 2), 4 * plane.window.stride[1]
    moves = twos if twos > 1 or odd else 0  # from one pair of words to the next
    row_steps = 4 * plane.window.stride[0] * plane.pitch, plane.steps[0]
    code.restore("r0", "plane")
    with code.loop(plane.rows):
        if twos > 1:
            code.emit("mov r2, r0")
            code.add("r2", 2 * twos * step, "r3")
            code.save("r2", "row end")
            with code.loop(twos):
                _outputs(code, plane, 2)
                _advance(code, 2 * step, 2 * plane.steps[1])
                code.emit(f"cmp r0, {code.restore('r2', 'row end')}")
        elif twos:
            _outputs(code, plane, 2)
            if odd:
                _advance(code, 2 * step, 2 * plane.steps[1])
        if odd:
            _outputs(code, plane, 1)
        _advance(code, row_steps[0] - 2 * moves * step, row_steps[1] - 2 * moves * plane.steps[1])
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
    """Those of one or two neighbouring words of the plane, at r0."""
    _sum(code, plane, words)
    code.emit(f"add r0, sp, #{code.offset(CONSTANTS[0])}", f"ldm r0!, {listed(*LOW)}")
    cursor, upper = Cursor(code.restore("r0", "output")), plane.window.out[1] - plane.columns
    halves = (0, 1) if plane.paired else (1,)
    for half in halves:
        for word in range(words):
            take_apart(code, 2 * word + half, "r1")
            plane.scaling.apply(code)
            place = (word + half * upper) * plane.steps[1]
            plane.scaling.store(code, code.address(cursor, place, plane.scaling.size, "r2"))


def _sum(code: Thumb, plane: Plane, words: int) -> None:
    """Into r8 to r11. The upper halves are summed in r6 and r7, where the carry can undo the lower halves' borrow."""
    sums = [("r8", "r6", "r9"), ("r10", "r7", "r11")][:words]
    code.emit(f"add r1, sp, #{code.offset('wholes')}", "ldm r1!, {r5, r6}", *["mov r7, r6"] * (words - 1))
    code.emit(*(f"mov {wholes}, r5" for wholes, _, _ in sums if plane.paired))
    cursor, together = Cursor("r0"), 2 // plane.weight_size
    for first in range(0, plane.window.taps, together):
        places = plane.places[first : first + together]
        code.emit(f"ldm r1!, {listed(*('r2', 'r3')[: len(places)])}")
        for word, (wholes, uppers, _) in enumerate(sums):
            for place, value, weight in zip(places, ("r4", "r5"), ("r2", "r3"), strict=False):
                address = code.address(cursor, place + 4 * word * plane.window.stride[1], 4, value)
                code.emit(f"ldr {value}, {address}", f"muls {value}, {weight}")
            code.emit(*["adds r4, r5"] * (len(places) - 1))
            halving = [f"add {wholes}, r4", "asrs r4, #16", f"adcs {uppers}, r4"]
            code.emit(*halving if plane.paired else [f"adds {uppers}, r4"])
    code.emit(*(f"mov {kept}, {uppers}" for _, uppers, kept in sums))
