"""The heart of a convolution on the host, in LLVM's vectors: four output channels of one pixel, in every lane.

numba's own vectoriser keeps no sums in registers and never picks a dot-product instruction, which leaves it up
to ten times slower than LiteRT.

A word is a float, or four channels' bytes: unsigned in the input, and signed in the weights.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64
OUTPUTS = 4
BYTE, HALF, WORD, LONG = map(ir.IntType, (8, 16, 32, 64))


@intrinsic  # type: ignore[untyped-decorator]
def tile(_: Any, words: Any, taps: Any, weights: Any, finish: Any, output: Any, where: Any) -> Any:
    """`where` holds the pixel, the tile's number, its first word within a pixel, and its first output row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = [context.make_array(signature.args[n])(context, builder, values[n]) for n in range(5)]
        features = context.codegen().magic_tuple()[2].split(",")
        _Tile(builder, features, *arrays).build(*cgutils.unpack_tuple(builder, values[5]))
        return context.get_dummy_value()

    return numba.void(words, taps, weights, finish, output, where), generate


class _Tile:
    def __init__(self, builder: Any, features: list[str], *arrays: Any) -> None:
        self.b = builder
        self.words, self.taps, self.weights, self.finish, self.output = (each.data for each in arrays)
        _, self.tap_count, self.span, _ = cgutils.unpack_tuple(builder, arrays[2].shape)
        self.is_float = isinstance(self.words.type.pointee, ir.FloatType)
        self.gives_sums = self.output.type.pointee == WORD  # with their bias, for another loop to rescale
        # Sixteen sums fit the 32 registers of AVX-512, and eight the 16 of other units.
        self.width, self.vectors = (16, 4) if "+avx512bw" in features else (8, 2)
        self.has_dot = ("+avx512vnni" if self.width == 16 else "+avxvnni") in features

    def build(self, pixel: Any, number: Any, first_word: Any, first_row: Any) -> None:
        b, vector = self.b, ir.VectorType(self.words.type.pointee, self.width)
        sums = [[cgutils.alloca_once(b, vector) for _ in range(self.vectors)] for _ in range(OUTPUTS)]
        finish = self._floats if self.is_float else self._sums if self.gives_sums else self._bytes
        with cgutils.for_range(b, LONG(LANES // (self.width * self.vectors))) as part:
            lane = b.mul(part.index, LONG(self.width * self.vectors))
            for total in (each for row in sums for each in row):
                b.store(vector(None), total)
            with cgutils.for_range(b, self.tap_count) as tap, cgutils.for_range(b, self.span) as word:
                start = b.load(b.gep(self.taps, [self._index(pixel, self.tap_count, tap.index)]))
                row = b.add(b.add(b.sext(start, LONG), first_word), word.index)
                weight = self._index(self._index(number, self.tap_count, tap.index), self.span, word.index)
                self._accumulate(sums, self._index(row, LONG(LANES), lane), weight)
            for c, row in enumerate(sums):
                fields = self._index(number, LONG(OUTPUTS), LONG(c))
                place = self._index(b.add(first_row, LONG(c)), LONG(LANES), lane)
                for v, values in enumerate(finish(row, fields)):
                    b.store(values, self._vector_at(self.output, place, v), align=1)

    def _accumulate(self, sums: list[list[Any]], place: Any, weight: Any) -> None:
        b = self.b
        inputs = [b.load(self._vector_at(self.words, place, v), align=4) for v in range(self.vectors)]
        for factor, row in zip(self._broadcasts(self.weights, weight, OUTPUTS), sums, strict=True):
            for x, total in zip(inputs, row, strict=True):
                # Floats are multiplied and added apart, in order, so that they round as on the chip.
                before = b.load(total)
                b.store(
                    b.fadd(before, b.fmul(x, factor)) if self.is_float else self._dot(before, x, factor),
                    total,
                )

    def _dot(self, total: Any, x: Any, weights: Any) -> Any:
        b = self.b
        if self.has_dot:
            kind, name = ir.FunctionType(x.type, [x.type] * 3), f"llvm.x86.avx512.vpdpbusd.{32 * self.width}"
            return b.call(cgutils.get_or_insert_function(b.module, kind, name), [total, x, weights])
        # The even bytes and then the odd, as pairs of halves, in the form that LLVM knows as one instruction.
        halves, wide = ir.VectorType(HALF, 2 * self.width), ir.VectorType(WORD, 2 * self.width)
        x, weights, eight = b.bitcast(x, halves), b.bitcast(weights, halves), halves(8)
        for left, right in ((b.and_(x, halves(255)), b.shl(weights, eight)), (b.lshr(x, eight), weights)):
            products = b.mul(b.sext(left, wide), b.sext(b.ashr(right, eight), wide))
            even, odd = (
                b.shuffle_vector(products, products, total.type(list(range(first, 2 * self.width, 2))))
                for first in (0, 1)
            )
            total = b.add(total, b.add(even, odd))
        return total

    def _bytes(self, sums: list[Any], channel: Any) -> list[Any]:
        """cb_rescale and cb_clamp."""
        b, long, finished = self.b, ir.VectorType(LONG, self.width), []
        bias, left, multiplier, sign, half, right, zero, low, high = self._broadcasts(self.finish, channel, 9)
        for total in sums:
            product = b.mul(b.sext(b.shl(b.add(b.load(total), bias), left), long), b.sext(multiplier, long))
            value = b.trunc(b.lshr(b.add(product, long(1 << 30)), long(31)), bias.type)
            rounding = b.sub(half, b.lshr(b.and_(value, sign), bias.type(31)))
            value = b.add(b.ashr(b.add(value, rounding), right), zero)
            finished.append(
                b.trunc(self._clamp(b.icmp_signed, value, low, high), ir.VectorType(BYTE, self.width))
            )
        return finished

    def _sums(self, sums: list[Any], channel: Any) -> list[Any]:
        (bias,) = self._broadcasts(self.finish, channel, 1)
        return [self.b.add(self.b.load(total), bias) for total in sums]

    def _floats(self, sums: list[Any], channel: Any) -> list[Any]:
        b, (bias, low, high) = self.b, self._broadcasts(self.finish, channel, 3)
        return [self._clamp(b.fcmp_ordered, b.fadd(b.load(total), bias), low, high) for total in sums]

    def _clamp(self, compare: Any, value: Any, low: Any, high: Any) -> Any:
        value = self.b.select(compare("<", value, low), low, value)
        return self.b.select(compare(">", value, high), high, value)

    def _index(self, row: Any, length: Any, column: Any) -> Any:
        return self.b.add(self.b.mul(row, length), column)

    def _vector_at(self, data: Any, first: Any, number: int) -> Any:
        address = self.b.gep(data, [self.b.add(first, LONG(number * self.width))])
        return self.b.bitcast(address, ir.VectorType(data.type.pointee, self.width).as_pointer())

    def _broadcasts(self, table: Any, row: Any, count: int) -> list[Any]:
        """Each value of a table's row, in every lane."""
        b, empty = self.b, ir.VectorType(table.type.pointee, self.width)(None)
        values = (b.load(b.gep(table, [self._index(row, LONG(count), LONG(n))])) for n in range(count))
        first = ir.VectorType(WORD, self.width)(None)
        return [b.shuffle_vector(b.insert_element(empty, value, WORD(0)), empty, first) for value in values]
