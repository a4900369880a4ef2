"""From 32-bit sums to outputs, exactly as `cb_rescale` does it, in as few as three instructions.

TFLite Micro rounds x m / 2^31 to a whole y, and then y / 2^s with halves away from zero. Where a sum is known
to fit 24 bits, the kernels hold it 256 times as large, which has bits to spare for both roundings and the zero
point in the one constant that SMMLA adds. Negative sums need that constant one y lower; after a ReLU nobody can tell.

Otherwise y is x + x (2m - 2^32) / 2^32, which is one SMMLAR, and the output is ((y >> s - 1) + 2z + 1) >> 1, whose
last step SSAT does for free.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from cyclebook.compiler.assembly import Code, Pointer
from cyclebook.compiler.dsp.staircase import GAIN, common_shift, without_bias
from cyclebook.compiler.ranges import Sums
from cyclebook.compiler.remembering import once_a_layer
from cyclebook.model.call import Type, type_of
from cyclebook.model.fixed_point import Clamp
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array, Tensor

LONGEST_MERGED_SHIFT = 15
LARGEST_IMMEDIATE = 255


class Form(Enum):
    MERGED = auto()  # on sums with GAIN
    NUDGED = (
        auto()
    )  # the same with one shift, for which each channel lowers its negative sums by its own amount
    UNBIASED = (
        auto()
    )  # the same on sums that start from their multiplier, with each channel's gain in its weights
    TWO_ROUNDINGS = auto()
    MAGNIFYING = auto()  # the same, where some multiplier is a half or more and needs a left shift
    ONE_ROUNDING = auto()  # as for int16 layers
    WIDE = auto()  # the same, on sums of 64 bits
    SUMS = auto()  # none: the sums are the output
    SUMS_WITH_GAIN = auto()


@dataclass(frozen=True)
class Saturation:
    type: Type
    low: int | None  # None where the type's own range does it
    high: int | None

    @classmethod
    def of(cls, output: Tensor, clamp: Clamp) -> Self:
        pairs = zip(clamp, output.limits, strict=True)
        return cls(type_of(output), *(None if bound == limit else int(bound) for bound, limit in pairs))

    def emit(self, code: Code, total: str, shift: int) -> None:
        """After a shift to the right."""
        mnemonic, bits = "usat" if self.type == Type.UINT8 else "ssat", 16 if self.type == Type.INT16 else 8
        is_relu = self.type == Type.INT16 and self.low == 0
        mnemonic, bits = ("usat", 15) if is_relu else (mnemonic, bits)
        code.emit(mnemonic, total, bits, total, shift=f"asr #{shift}" if shift else "")
        for bound, condition, end in (None if is_relu else self.low, "lt", -32768), (self.high, "gt", 32767):
            if bound is not None and abs(bound) <= LARGEST_IMMEDIATE:
                code.limit(total, condition, bound)
            elif (
                bound is not None
            ):  # moves the bound to the end of the range and back, which takes no register
                code.emit("ssat", total, 16, code.add(total, total, end - bound))
                code.add(total, total, bound - end)


@dataclass(frozen=True)
class Scaling:
    """What the code must know of a layer's scaling; the rest is data."""

    form: Form
    saturation: Saturation
    zero: int
    shows_negatives: bool
    shift: int | None = None  # if it is the same for every channel

    @property
    def type(self) -> Type:
        return self.saturation.type

    @property
    def size(self) -> int:
        return {Type.INT16: 2, Type.INT32: 4}.get(self.type, 1)

    @property
    def words(self) -> int:
        """Constants for each channel."""
        if self.type == Type.INT32:
            return 0
        has_own_shift = self.form == Form.MERGED and self.shift is None
        return 3 if self.form in (Form.NUDGED, Form.WIDE) or has_own_shift else 2


@dataclass(frozen=True, eq=False)
class Channels:
    """A convolution's constants, a row for each output channel, with the zero points folded in."""

    weights: Array
    bias: Array  # times the gain
    constants: Array
    scaling: Scaling

    @classmethod
    def of(cls, conv: Convolution) -> Self | None:
        """None if a sum could overflow here where the portable kernel's would not."""
        return once_a_layer(conv, "channels", lambda: cls._of(conv))

    @classmethod
    def _of(cls, conv: Convolution) -> Self | None:
        if conv.output.dtype == np.int32:
            return cls.unscaled(conv)
        output, sums = conv.output, Sums.of(conv).simplified()
        saturation, zero = Saturation.of(output, conv.clamp), output.zero_point
        if abs(zero) > LARGEST_IMMEDIATE:
            return None
        shifts, multipliers, reach = sums.shifts, sums.multipliers, np.maximum(-sums.least, sums.most)
        bias = sums.bias - conv.input.zero_point * sums.weights.sum(axis=1)
        scaling = Scaling(Form.TWO_ROUNDINGS, saturation, zero, conv.clamp[0] < zero)
        if conv.weights.bias.dtype == np.int64:
            return cls._rounded_once(sums, bias, scaling)
        small = reach.max() < 1 << 23 and abs(sums.weights).max() < 128 and conv.input.dtype.itemsize == 1
        if small and ((shifts >= -LONGEST_MERGED_SHIFT) & (shifts < 0)).all():
            return cls._merged(sums, bias, replace(scaling, form=Form.MERGED))
        if ((reach * 2.0**shifts)[shifts >= -1] >= 1 << 29).any():
            return None
        return cls(sums.weights, bias, *two_roundings(multipliers, shifts, scaling))

    @classmethod
    def _rounded_once(cls, sums: Sums, bias: Array, scaling: Scaling) -> Self | None:
        """As cb_rescale_wide. A factor of a quarter or more leaves its powers of two to the weights."""
        boost = np.maximum(sums.shifts + 2, 0)
        reach, shifts = np.maximum(-sums.least, sums.most) * 2.0**boost, sums.shifts - boost
        weights, bias, multipliers = (
            sums.weights << boost[:, None],
            bias << boost,
            shortened(sums.multipliers),
        )
        if abs(weights).max() >= 1 << 15:
            return None
        if reach.max() < 1 << 31:
            constants = [multipliers << 16, -shifts - 2]
            return cls(weights, bias, np.stack(constants, axis=1), replace(scaling, form=Form.ONE_ROUNDING))
        if (reach * 2.0 ** np.maximum(shifts, -18)).max() >= 1 << 29:
            return None
        # A sum starts from its bias's low word. The high word's product joins the constant that rounds.
        multipliers, shifts = for_the_top_word(multipliers, shifts)
        constants = [multipliers, (bias >> 32) * multipliers + (2 * scaling.zero + 1 << shifts), shifts]
        return cls(weights, bias & 0xFFFFFFFF, np.stack(constants, axis=1), replace(scaling, form=Form.WIDE))

    @classmethod
    def unscaled(cls, conv: Convolution) -> Self:
        """For the plain sums of int8 products, with no bias."""
        weights = conv.weights.filters.reshape(conv.out_channels, -1).astype(np.int64) - conv.weights.zero
        small = 128 * abs(weights).sum(axis=1).max() < 1 << 23 and abs(weights).max() < 128
        scaling = Scaling(
            Form.SUMS_WITH_GAIN if small else Form.SUMS, Saturation(Type.INT32, None, None), 0, False
        )
        return cls(weights, np.zeros(len(weights), np.int64), weights[:, :0], scaling)

    @classmethod
    def _merged(cls, sums: Sums, bias: Array, scaling: Scaling) -> Self:
        shifts = 7 - sums.shifts
        constants = [sums.multipliers, (1 << 6) + ((2 * scaling.zero + 1) << shifts - 1), shifts]
        if np.ptp(shifts) == 0:
            return cls(
                sums.weights,
                GAIN * bias,
                np.stack(constants[:2], axis=1),
                replace(scaling, shift=int(shifts[0])),
            )
        if scaling.size == 1 and (line := common_shift(sums)):
            (shift, found), form = line, Form.NUDGED if scaling.shows_negatives else Form.MERGED
            scaling = replace(scaling, form=form, shift=shift)
            return cls(sums.weights, GAIN * bias + found[:, 0], found[:, 1 : 1 + scaling.words], scaling)
        return cls(sums.weights, GAIN * bias, np.stack(constants, axis=1), scaling)

    @property
    def gain(self) -> int:
        return GAIN if self.scaling.form in (Form.MERGED, Form.NUDGED, Form.SUMS_WITH_GAIN) else 1

    def unbiased(self, conv: Convolution) -> Self | None:
        """For a kernel that takes weights of 16 bits, and has no register for a bias."""
        return once_a_layer(conv, "unbiased", lambda: self._unbiased(conv))

    def _unbiased(self, conv: Convolution) -> Self | None:
        if self.scaling.form != Form.MERGED or self.scaling.shows_negatives:
            return None
        sums = Sums.of(conv).simplified()
        bias = sums.bias - conv.input.zero_point * sums.weights.sum(axis=1)
        if abs(bias).max() >= 1 << 22 or not (line := without_bias(sums, bias)):
            return None
        (shift, found), empty = line, np.zeros((len(bias), 0), np.int64)
        scaling = replace(self.scaling, form=Form.UNBIASED, shift=shift)
        return type(self)(found[:, :1] * sums.weights, empty, found[:, 1:], scaling)

    def stream(self, group: int, packed_weights: list[Array]) -> Array:
        """For each group of channels in turn: its biases, its packed weights and its scaling constants."""
        parts = []
        for first, packed in zip(range(0, len(self.bias), group), packed_weights, strict=True):
            chosen = slice(first, first + group)
            parts += [
                self.bias[chosen].ravel(),
                np.frombuffer(packed.tobytes(), "<u4"),
                self.constants[chosen].ravel(),
            ]
        return np.concatenate(parts).astype(np.uint32)


def shortened(multipliers: Array) -> Array:
    """To the 15 bits that cb_rescale_wide keeps."""
    return np.asarray(np.minimum((multipliers + (1 << 15)) >> 16, 0x7FFF))


def for_the_top_word(short_multipliers: Array, shifts: Array) -> tuple[Array, Array]:
    """Multipliers with which only a product's second word counts, and the shifts that then leave twice the output."""
    return short_multipliers << np.maximum(shifts + 18, 0), np.maximum(-shifts - 18, 0)


def two_roundings(multipliers: Array, shifts: Array, scaling: Scaling) -> tuple[Array, Scaling]:
    """The constants of each channel, and the form that takes them."""
    shift_bytes = np.where(shifts < 0, -shifts - 1, shifts << 8 | 1 << 16)  # after, before, and between
    form = Form.MAGNIFYING if (shifts >= 0).any() else Form.TWO_ROUNDINGS
    return np.stack([2 * multipliers, shift_bytes], axis=1), replace(scaling, form=form)


# Lends the register that holds a channel's constant of that number, and says whether to release it afterwards.
Lender = Callable[[int], tuple[str, bool]]


def from_stream(code: Code, stream: Pointer, position: int) -> Lender:
    return lambda number: (code.load(stream, position + 4 * number), True)


def held_in(registers: list[str]) -> Lender:
    return lambda number: (registers[number], False)


def emit_largest(code: Code, sums: list[str], count: int) -> list[str]:
    """The largest of each so many sums. Scaling never lowers a larger sum, so only those need it."""
    for number, total in enumerate(sums):
        if number % count:
            code.raise_to(sums[number - number % count], total)
    return sums[::count]


def emit_scaling(code: Code, sums: list[str], lend: Lender, scaling: Scaling) -> None:
    """Turns the sums of one channel into outputs, in place."""
    if not scaling.words:
        return
    lent = [lend(number) for number in range(scaling.words)]
    constants = [register for register, _ in lent]
    merged = scaling.form in (Form.MERGED, Form.NUDGED, Form.UNBIASED)
    last_shift = scaling.shift or 0 if merged else 1
    (_emit_merged if merged else _emit_rounded)(code, sums, constants, scaling)
    code.release(*(register for register, temporary in lent if temporary))
    for total in sums:
        scaling.saturation.emit(code, total, last_shift)


def emit_top_word(code: Code, low: str, high: str, multiplier: str) -> str:
    """The second word of a long sum's product, in place of its first."""
    code.long("umull", low, carry := code.take(), low, multiplier)
    code.release(carry)
    return code.emit("mla", low, high, multiplier, carry)


def emit_wide_scaling(code: Code, sums: dict[str, str], lend: Lender, scaling: Scaling, pooled: int) -> None:
    """For sums of 64 bits, with the high word of each. The output of each `pooled` is left in the first."""
    multiplier, offset, shift = (lend(number)[0] for number in range(scaling.words))
    tops = [
        code.emit("add", low, emit_top_word(code, low, high, multiplier), offset)
        for low, high in sums.items()
    ]
    for total in emit_largest(code, tops, pooled):
        scaling.saturation.emit(code, code.emit("asr", total, total, shift), 1)
    code.release(multiplier, offset, shift)


def _emit_merged(code: Code, sums: list[str], constants: list[str], scaling: Scaling) -> None:
    multiplier, offset, *third = constants
    for total in sums:
        if scaling.form == Form.NUDGED:
            loss = code.emit("and", code.take(), third[0], total, shift="asr #31")
            code.emit("smmla", total, code.emit("sub", total, total, loss), multiplier, offset)
            code.release(loss)
        elif scaling.shows_negatives:
            lowered = code.emit("asr", code.take(), total, 31)
            code.emit(
                "smmla", total, total, multiplier, code.emit("add", lowered, offset, lowered, shift="lsl #7")
            )
            code.release(lowered)
        else:
            code.emit("smmla", total, total, multiplier, offset)
        if scaling.shift is None:
            code.emit("asr", total, total, third[0])


def _emit_rounded(code: Code, sums: list[str], constants: list[str], scaling: Scaling) -> None:
    multiplier, shifts = constants

    def shift_left_by_next_byte() -> None:
        code.emit("ror", shifts, shifts, 8)
        for total in sums:
            code.emit("lsl", total, total, shifts)

    if scaling.form == Form.MAGNIFYING:
        shift_left_by_next_byte()
    for total in sums:
        if scaling.form == Form.ONE_ROUNDING:
            code.emit("smmul", total, total, multiplier)
        else:
            code.emit("smmlar", total, total, multiplier, total)
    if scaling.form == Form.MAGNIFYING:
        shift_left_by_next_byte()  # makes up for SSAT's shift where there should be none
        code.emit("ror", shifts, shifts, 16)
    for total in sums:
        if scaling.shows_negatives and scaling.form != Form.ONE_ROUNDING:
            code.emit("add", total, total, total, shift="asr #31")
        code.emit("asr", total, total, shifts)
        code.add(total, total, 2 * scaling.zero + 1)


def emit_store(
    code: Code, values: list[str], output: Pointer, position: int, size: int, together: bool
) -> None:
    """Stores neighbouring values, `together` where a run of byte stores would clog the store buffer."""
    while values:
        count = next(n for n in (4, 2, 1) if n == 1 or (together and n <= len(values) and n * size <= 4))
        for index in range(1, count):
            code.emit("bfi", values[0], values[index], 8 * size * index, 8 * size)
        code.store(values[0], output, position, count * size)
        values, position = values[count:], position + count * size
