"""The loops of a block, compiled by numba.

An activation is an array with a row for each of its elements and a column, or lane, for each sample. Every inner
loop runs along the lanes, so it fills the computer's vector unit whatever the layer's shape.
"""

from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from cyclebook.machine_code import compiler
from cyclebook.model.operators.binary import Arithmetic
from cyclebook.model.tensor import Array
from cyclebook.toolchain.batch.tile import LANES, OUTPUTS, tile

MOST_ARGUMENTS = 16  # of a portable kernel
PADDING = -1  # in a table of pixels
LINE = 64  # bytes
COMBINED = Arithmetic.ADD, Arithmetic.SUB, Arithmetic.MUL, Arithmetic.SQUARED_DIFFERENCE
ADD, SUB, MUL, _ = map(int, COMBINED)

_loop = compiler([Path(__file__).with_name("tile.py")], error_model="numpy")


def aligned(shape: tuple[int, int], dtype: np.dtype[Any]) -> Array:
    """Zeros that start on a cache line, with rows to spare after them."""
    rows, columns = shape
    memory = np.zeros((rows + OUTPUTS) * columns * dtype.itemsize + LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % LINE)


@intrinsic  # type: ignore[untyped-decorator]
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Every kernel takes words alone, and ignores those past its last argument."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, data = ir.IntType(64), context.make_array(signature.args[1])(context, builder, values[1]).data
        kernel = builder.inttoptr(
            values[0], ir.FunctionType(ir.VoidType(), [word] * MOST_ARGUMENTS).as_pointer()
        )
        builder.call(kernel, [builder.load(builder.gep(data, [word(n)])) for n in range(MOST_ARGUMENTS)])
        return context.get_dummy_value()

    return numba.void(address, arguments), generate


@_loop
def call_for_each(kernels: Array, firsts: Array, strides: Array) -> None:
    """Calls some portable kernels in order, for each sample in turn. Each argument moves on by its stride."""
    arguments = np.empty(MOST_ARGUMENTS, np.int64)
    for sample in range(LANES):
        for call in range(len(kernels)):
            for n in range(MOST_ARGUMENTS):
                arguments[n] = firsts[call, n] + sample * strides[call, n]
            _call(kernels[call], arguments)


@_loop
def to_lanes(samples: Array, elements: Array) -> None:
    for row in range(len(elements)):
        for lane in range(LANES):
            elements[row, lane] = samples[lane, row]


@_loop
def from_lanes(elements: Array, samples: Array) -> None:
    for row in range(len(elements)):
        for lane in range(LANES):
            samples[lane, row] = elements[row, lane]


@_loop
def _rounded(value: Any, low: Any, high: Any) -> Any:
    """cb_round, within a range of float32."""
    value = value if value > low else low
    value = value if value < high else high
    return np.int32(np.int32(value + value) - np.int32(value))


@_loop
def quantise(x: Array, scale: np.float32, zero: int, low: int, high: int, output: Array) -> None:
    """As convert.h does. Both arrays are flat."""
    lowest, highest = np.float32(low - zero), np.float32(high - zero)
    for i in range(len(x)):
        output[i] = np.int32(_rounded(x[i] / scale, lowest, highest) + np.int32(zero))


@_loop
def quantise_to_range(x: Array, symmetric: bool, steps: Array, scales: Array) -> None:
    """As cb_quantize_image does, for each batch. The steps are counted from the zero point."""
    size, least, most, one = len(x) // len(scales), np.float32(-128), np.float32(127), np.float32(1)
    for batch in range(len(scales)):
        rows = range(np.uint64(batch * size), np.uint64((batch + 1) * size))
        lows, highs, inverses, zeros = np.zeros((4, LANES), np.float32)
        for row in rows:
            for lane in range(LANES):
                lows[lane], highs[lane] = min(lows[lane], x[row, lane]), max(highs[lane], x[row, lane])
        for lane in range(LANES):
            reach = max(highs[lane], -lows[lane])
            if reach == 0 or symmetric:
                scales[batch, lane], inverses[lane] = (reach / most, most / reach) if reach else (one, one)
            else:
                scales[batch, lane] = scale = (highs[lane] - lows[lane]) / (most - least)
                inverses[lane], zeros[lane] = one / scale, _rounded(least - lows[lane] / scale, least, most)
        for row in rows:
            for lane in range(LANES):
                step = _rounded(zeros[lane] + x[row, lane] * inverses[lane], least, most)
                steps[row, lane] = np.float32(step) - zeros[lane]


@_loop
def scale_back(scales: Array, factors: Array, finish: Array, sums: Array) -> None:
    """By each sample's scale and each channel's factor; then the bias and the range."""
    for row in range(len(sums)):
        batch, channel = row * len(scales) // len(sums), row % len(factors)
        factor, bias, low, high = factors[channel], finish[channel, 0], finish[channel, 1], finish[channel, 2]
        for lane in range(LANES):
            sums[row, lane] = min(max(sums[row, lane] * factor * scales[batch, lane] + bias, low), high)


@_loop
def pack(x: Array, channels: int, flip: int, words: Array) -> None:
    """Four channels to a word, with some bits flipped. A pixel's last word may repeat its last channel."""
    stride = (channels + 3) // 4
    for pixel in range(len(x) // channels):
        for word in range(stride):
            first, last = pixel * channels + 4 * word, (pixel + 1) * channels - 1
            a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            row = pixel * stride + word
            for lane in range(LANES):
                bytes_ = x[a, lane] | x[b, lane] << 8 | x[c, lane] << 16 | x[d, lane] << 24
                words[row, lane] = bytes_ ^ flip


@_loop
def convolve(
    words: Array, taps: Array, weights: Array, first_words: Array, finish: Array, channels: int, output: Array
) -> None:
    """A pixel's last tile may write rows too many, which the next pixel or the output's spare rows take."""
    for pixel in range(len(taps)):
        for number in range(len(weights)):
            where = pixel, number, first_words[number], pixel * channels + number * OUTPUTS
            tile(words, taps, weights, finish, output, where)


@_loop
def split_halves(x: Array, highs: Array, lows: Array) -> None:
    """Each int16 as 256 times a signed byte, and an unsigned one."""
    for row in range(len(x)):
        for lane in range(LANES):
            highs[row, lane], lows[row, lane] = x[row, lane] >> 8, x[row, lane]


@_loop
def join_halves(highs: Array, lows: Array, finish: Array, output: Array) -> None:
    """From the sums over each half of an int16 input: the bias, cb_rescale_wide and the range."""
    for row in range(len(output)):
        bias, multiplier, shift, low, high = finish[row % len(finish)]
        for lane in range(LANES):
            total = 256 * np.int64(highs[row, lane]) + lows[row, lane] + bias
            output[row, lane] = min(max(np.int32((total * multiplier >> shift) + 1 >> 1), low), high)


@_loop
def multiply_matrices(a: Array, a_rows: Array, b: Array, b_rows: Array, output: Array) -> None:
    """Of floats. The tables say where each factor is, by matrix, by the output's row or column, and along the sum."""
    (matrices, rows, depth), columns = a_rows.shape, b_rows.shape[1]
    for matrix in range(matrices):
        for row in range(rows):
            for column in range(columns):
                total = output[(matrix * rows + row) * columns + column]
                total[:] = 0
                for k in range(depth):
                    first, second = a[a_rows[matrix, row, k]], b[b_rows[matrix, column, k]]
                    for lane in range(len(total)):
                        total[lane] += first[lane] * second[lane]


@_loop
def combine(a: Array, a_rows: Array, b: Array, b_rows: Array, kind: int, clamp: Array, output: Array) -> None:
    """Floats, by one of COMBINED."""
    low, high = clamp
    for row in range(len(output)):
        first, second, result = a[a_rows[row]], b[b_rows[row]], output[row]
        for lane in range(len(result)):
            x, y = first[lane], second[lane]
            value = (
                x + y
                if kind == ADD
                else x - y
                if kind == SUB
                else x * y
                if kind == MUL
                else (x - y) * (x - y)
            )
            value = low if value < low else value
            result[lane] = high if value > high else value


@_loop
def pool(x: Array, pixels: Array, averages: bool, clamp: Array, output: Array) -> None:
    """Of integers or floats, as `clamp` is."""
    totals, channels = np.empty(LANES, clamp.dtype), len(output) // len(pixels)
    low, high = clamp
    for row in range(len(output)):
        totals[:] = 0 if averages else low
        count = 0
        for tap in range(pixels.shape[1]):
            pixel = pixels[row // channels, tap]
            source = pixel * channels + row % channels
            count += pixel != PADDING
            if pixel != PADDING and averages:
                for lane in range(LANES):
                    totals[lane] += x[source, lane]
            elif pixel != PADDING:
                for lane in range(LANES):
                    totals[lane] = max(totals[lane], x[source, lane])
        if averages and x.itemsize < 4:  # storing the quotient cuts it towards zero
            for lane in range(LANES):
                totals[lane] = (totals[lane] + np.sign(totals[lane]) * (count // 2)) / count
        elif averages:
            for lane in range(LANES):
                totals[lane] /= np.float32(count)
        for lane in range(LANES):
            output[row, lane] = min(max(totals[lane], low), high)


@_loop
def look_up(x: Array, tables: Array, output: Array) -> None:
    """Bytes, through a table for each channel in turn."""
    for row in range(len(x)):
        table = tables[row % len(tables)]
        for lane in range(x.shape[1]):
            output[row, lane] = table[x[row, lane]]


@_loop
def look_up_pairs(a: Array, a_rows: Array, b: Array, b_rows: Array, table: Array, output: Array) -> None:
    for row in range(len(output)):
        first, second = a[a_rows[row]], b[b_rows[row]]
        for lane in range(output.shape[1]):
            output[row, lane] = table[np.uint16(first[lane] << 8 | second[lane])]
