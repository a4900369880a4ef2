"""Depthwise convolution with small kernels: one channel at a time, its weights in registers, sliding along rows.

Each column of the input is loaded once, two rows to a register, and goes into every output that it reaches.
The sums of the outputs under way wait in registers. Each keeps its own, which leaves the scheduler the most room.
In a loop or with a stride they move along by age, so that every window finds them in the same place.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import Code, OutOfRegisters, Pointer
from cyclebook.compiler.dsp.convolution import routine_call
from cyclebook.compiler.dsp.scaling import Channels, Form, Scaling, emit_scaling
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array
from cyclebook.model.window import Window

MOST_TAPS = 12
LONG_ROW = 6  # pixels, whose code three kinds of row cannot all have in a small cache
FEWEST_OUTPUTS = 24  # of one channel in a band, over which to spread the loading of its weights

Rows = tuple[int, int, int]  # so many output rows, whose windows hang this far over the top and the bottom


@dataclass(frozen=True)
class _Band:
    window: Window
    rows: tuple[Rows, ...]
    in_channels: int
    out_channels: int
    in_pixel: int  # bytes from one to the next
    out_pixel: int
    kind: str  # the input's dtype
    zero: int
    scaling: Scaling


def sliding(conv: Convolution, channels: Channels, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    """The more `room` there is for input and output side by side, the more rows a band has."""
    window = conv.window.lengthways()
    if (
        window.dilation[1] > 1
        or window.taps > MOST_TAPS
        or conv.batches > 1
        or channels.scaling.form == Form.MAGNIFYING
    ):
        return
    channels = channels.unbiased(conv) or channels
    band = _Band(
        window,
        (),
        conv.in_channels,
        conv.out_channels,
        *conv.pixel_bytes,
        conv.input.dtype.name,
        conv.input.zero_point,
        channels.scaling,
    )
    for height in range(window.out[0], 0, -1):
        lead = window.band_lead(band.in_pixel, band.out_pixel, height)
        fits = conv.cost_of(min(lead, conv.output.nbytes)) <= room
        fits &= height * (conv.input.nbytes + conv.output.nbytes) <= tuning.band_bytes * window.out[0]
        if (
            fits
            or height == 1
            or (tuning.goal != "memory" and height * window.out[1] < FEWEST_OUTPUTS + window.out[1])
        ):
            with contextlib.suppress(OutOfRegisters):
                for bands in _divisions(window, height, tuning):
                    calls = _calls(conv, band, bands, channels, tuning)
                    yield [replace(call, leads={conv.input: lead}) for call in calls]
            return


def _divisions(window: Window, height: int, tuning: Tuning) -> Iterator[list[tuple[Rows, ...]]]:
    """Into bands of that height; and for long rows with the edges apart, which leaves each the whole cache."""
    tops = window.starts(0)[:, None] + np.arange(window.kernel[0]) * window.dilation[0]
    edges = list(
        zip((tops < 0).sum(axis=1).tolist(), (tops >= window.size[0]).sum(axis=1).tolist(), strict=True)
    )
    bands = [
        tuple((len(list(rows)), *edge) for edge, rows in itertools.groupby(edges[first : first + height]))
        for first in range(0, len(edges), height)
    ]
    yield bands
    apart: list[tuple[Rows, ...]] = [(rows,) for band in bands for rows in band]
    if apart != bands and tuning.goal == "speed" and window.size[1] >= LONG_ROW:
        yield apart


def _calls(
    conv: Convolution, band: _Band, bands: list[tuple[Rows, ...]], channels: Channels, tuning: Tuning
) -> list[Call]:
    window, stream = band.window, _stream(channels, band.window)
    in_row, out_row = window.size[1] * band.in_pixel, window.out[1] * band.out_pixel
    arguments: Arguments = {
        "input": conv.source.of(conv.input),
        "weights": stream,
        "output": conv.target.of(conv.output),
    }
    calls, first = list[Call](), 0
    for rows, alike in itertools.groupby(bands):
        count, height = len(list(alike)), sum(each[0] for each in rows)
        places = {
            "from": int(window.starts(0)[first]) * in_row,
            "from_step": height * window.stride[0] * in_row,
        }
        places |= {"to": first * out_row, "to_step": height * out_row}
        routine = _routine(replace(band, rows=rows), tuning)
        call = routine_call("depthwise_dsp", routine, arguments, count, **places)
        calls.append(replace(call, waits=tuning.waits(stream.nbytes, count + bool(calls))))
        first += count * height
    return calls


def _stream(channels: Channels, window: Window) -> Array:
    """Each column's pairs of rows, then any odd row, two columns to a word."""
    rows, columns = window.kernel
    weights = (channels.gain * channels.weights).reshape(-1, rows, columns)
    pairs = weights[:, : rows & ~1].transpose(0, 2, 1).reshape(len(weights), -1)
    odd = weights[:, rows & ~1 :].reshape(len(weights), -1)
    halves = np.concatenate([pairs, np.pad(odd, ((0, 0), (0, odd.shape[1] % 2)))], axis=1)
    return channels.stream(1, list(halves.astype("<i2")))


@cache
def _routine(band: _Band, tuning: Tuning) -> Routine:
    return tuning.within_cache(lambda each: _Generator(band, each).generate())


class _Generator:
    def __init__(self, band: _Band, tuning: Tuning) -> None:
        self.band, self.window, self.tuning = band, band.window, tuning
        self.code = Code(tuning.core, "r3")
        self.inputs, self.output = Pointer("r0"), Pointer("r2")
        self.height, self.width = self.window.kernel
        self.biased = band.scaling.form != Form.UNBIASED
        self.under_way = (self.width - 2) // self.window.stride[1] + 1 if self.width > 1 else 0
        self.sums: dict[int, str] = {}  # by the column at which each one's window starts
        self.by_age: list[str] = []
        self.held: dict[int, str] = {}  # of the bias (-1) and the scaling's constants
        self.stacked: dict[int, str] = {}

    def generate(self) -> Routine:
        code, band = self.code, self.band
        multiplier = band.out_channels // band.in_channels
        self.stream = code.spill("r1")
        with (
            code.loop(
                band.in_channels,
                {self.inputs: np.dtype(band.kind).itemsize, self.output: multiplier * band.scaling.size},
            ),
            code.loop(multiplier, {self.output: band.scaling.size, self.inputs: 0}),
        ):
            self._channel()
        rows = sum(count for count, _, _ in band.rows)
        return code.finish(
            f"{self.height} x {self.width} taps along {rows} rows of {band.out_channels} channels"
        )

    def _channel(self) -> None:
        code, band, window = self.code, self.band, self.window
        code.section("One channel's constants")
        stream, words = Pointer(code.restore(self.stream), to_flash=True), -(-window.taps // 2)
        self.weights = [code.load(stream, 4 * (self.biased + n)) for n in range(words)]
        # What is left after the sums and a column's values may hold constants, the most often used first.
        spare = code.free + 1 - self.under_way - (self.height + 1) // 2 - 1 - band.scaling.shows_negatives
        numbers = [*range(band.scaling.words), *[-1] * self.biased]
        spare -= 0 if spare >= len(numbers) else max(band.scaling.words - spare, 0)
        for rank, number in sorted(enumerate(numbers), reverse=True):
            register = code.load(stream, 0 if number < 0 else 4 * (self.biased + words + number))
            if rank < spare:
                self.held[number] = register
            else:
                self.stacked[number] = code.spill(register)
        code.move(stream, 4 * (self.biased + words + band.scaling.words))
        code.spill(stream.register, self.stream)
        row = 0
        for count, above, below in band.rows:
            in_step, out_step = (
                window.stride[0] * window.size[1] * band.in_pixel,
                window.out[1] * band.out_pixel,
            )
            code.section(f"{count} rows")
            with code.loop(count, {self.output: out_step, self.inputs: in_step}):
                self._row(row * in_step, row * out_step, range(above, self.height - below))
            row += count
        code.release(*self.weights, *self.held.values())

    def _row(self, source: int, target: int, present: range) -> None:
        """Columns are counted from the first of the padding. In the middle ones, all outputs are in range."""
        window, stride = self.window, self.window.stride[1]
        total = (window.out[1] - 1) * stride + self.width
        first = max(self.width - 1, window.before[1])
        last = min((window.out[1] - 1) * stride + 1, window.before[1] + window.size[1])
        per_column = self.height * 3 // 2 + (self.width * ((self.height + 1) // 2) + 5) // stride
        room = self.tuning.code_bytes // (4 * per_column * len(self.band.rows)) - 1
        unroll = max((room - (total - max(last - first, 0))) // stride, 1) * stride
        unroll = next(n for n in range(unroll, 0, -stride) if n + (last - first) % n <= unroll or n == stride)
        trips = (last - first) // unroll if total > room and last - first >= 2 * unroll else 0
        self.by_age = [self.code.take() for _ in range(self.under_way * bool(trips or stride > 1))]
        for column in range(first if trips else total):
            self._column(column, source, target, present)
        if trips:
            strides = {
                self.output: unroll // stride * self.band.out_pixel,
                self.inputs: unroll * self.band.in_pixel,
            }
            with self.code.loop(trips, strides):
                for column in range(first, first + unroll):
                    self._column(column, source, target, present)
            self.sums = {start + (trips - 1) * unroll: each for start, each in self.sums.items()}
            for column in range(first + trips * unroll, total):
                self._column(column, source, target, present)
        self.code.release(*self.by_age)

    def _column(self, column: int, source: int, target: int, present: range) -> None:
        code, window, stride = self.code, self.window, self.window.stride[1]
        taps = [
            tap
            for tap in range(self.width)[::-1]
            if (column - tap) % stride == 0 and 0 <= column - tap < window.out[1] * stride
        ]
        if not taps:
            return
        values = self._values(column - window.before[1], source, present)
        finished = None
        for tap in taps:  # the oldest first, so that each moves into a place that has just been left
            so_far, is_last = self.sums.pop(column - tap, ""), tap == self.width - 1
            if not self.by_age:
                total = so_far or code.take()
            elif is_last:
                total = code.take()
            else:
                total = self.by_age[tap // stride]
            self._multiply(total, values, tap, so_far or self._bias(total))
            if is_last:
                finished = total
            else:
                self.sums[column - tap] = total
        code.release(*dict.fromkeys(values))
        if finished:
            emit_scaling(code, [finished], self._lend, self.band.scaling)
            code.store(
                finished,
                self.output,
                target + (column - self.width + 1) // stride * self.band.out_pixel,
                self.band.scaling.size,
            )
            code.release(finished)

    def _bias(self, total: str) -> str:
        number = -1 if self.biased else 0
        return self.held.get(number) or self.code.restore(self.stacked[number], total)

    def _multiply(self, total: str, values: list[str], tap: int, so_far: str) -> None:
        for pair, value in enumerate(values):
            if 2 * pair + 1 < self.height:
                mnemonic, number = "smlad", tap * (self.height // 2) + pair
            else:
                mnemonic = "smlabt" if tap % 2 else "smlabb"
                number = self.width * (self.height // 2) + tap // 2
            so_far = self.code.emit(mnemonic, total, value, self.weights[number], so_far)

    def _values(self, x: int, source: int, present: range) -> list[str]:
        code, band, window = self.code, self.band, self.window
        if not 0 <= x < window.size[1]:
            zeros = code.emit("mov", code.take(), band.zero)
            if self.height > 1 and band.zero:
                code.emit("pkhbt", zeros, zeros, zeros, shift="lsl #16")
            return [zeros] * -(-self.height // 2)

        def value(row: int) -> str:
            if row not in present:
                return code.emit("mov", code.take(), band.zero)
            return code.load(
                self.inputs,
                source + (row * window.dilation[0] * window.size[1] + x) * band.in_pixel,
                kind=band.kind,
            )

        values = []
        for row in range(0, self.height, 2):
            # The shifter needs the lower row a cycle early. Sums that move by age do better in the plain order.
            rows = range(row, min(row + 2, self.height))
            loaded = {each: value(each) for each in (rows if self.by_age else reversed(rows))}
            values.append(loaded[row])
            if lower := loaded.get(row + 1):
                code.emit("pkhbt", values[-1], values[-1], lower, shift="lsl #16")
                code.release(lower)
        return values

    def _lend(self, number: int) -> tuple[str, bool]:
        return (
            (self.held[number], False)
            if number in self.held
            else (self.code.restore(self.stacked[number]), True)
        )
