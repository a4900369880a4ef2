"""From sums to outputs on the Cortex-M0+, exactly as `cb_rescale` does it, with no jump and no long multiply.

A sum is clamped first, to where its output saturates, and is then short enough to take the multiplier in a few pieces.
The last product holds the output in its top bits, with room below for one constant that makes both roundings. A
negative sum needs that constant one step of the first rounding lower; after a ReLU there are none.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cyclebook.compiler.dsp.scaling import shortened
from cyclebook.compiler.m0.thumb import Thumb, listed
from cyclebook.compiler.planes import scaling_on_m0
from cyclebook.compiler.ranges import Sums
from cyclebook.compiler.remembering import once_a_layer
from cyclebook.model.call import Arguments
from cyclebook.model.fixed_point import apply_multiplier
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.tensor import Array

MOST_PIECES = 4
SUM_BYTES = 4  # an output so wide is a hybrid layer's plain sum


@dataclass(frozen=True)
class Scaling:
    """What the code must know. A channel's constants are in r4 to r7, r12 and, if `signed`, lr."""

    size: int  # of an output
    zero: int | None  # or its `offset` is a channel's last word
    signed: bool
    rounds_twice: bool
    pieces: int  # of the multiplier, besides the top one
    width: int  # of each

    @property
    def point(self) -> int:
        """The bits below the output."""
        return 32 - 8 * self.size

    @property
    def words(self) -> int:
        return 3 + self.signed + (self.zero is None)

    @property
    def offset(self) -> int:
        """The zero point and a half."""
        return 2 * (self.zero or 0) + 1 << self.point - 1

    def load(self, code: Thumb) -> None:
        """From the words at r1. It spoils r2 and r3."""
        code.emit(f"ldm r1!, {listed(*['r3'] * self.signed, 'r4', 'r5', 'r7')}")
        code.emit(*["mov lr, r3"] * self.signed, "lsrs r6, r7, #8")
        if self.zero is None:
            code.emit("ldm r1!, {r3}")
        else:
            code.constant("r3", self.offset)
        if self.rounds_twice:
            code.emit("movs r2, #1", "lsls r2, r7", "lsrs r2, #1", "adds r3, r2")
        code.emit("mov r12, r3")

    def apply(self, code: Thumb) -> None:
        """To the sum in r1. It spoils r2 and r3."""
        code.emit("asrs r2, r1, #31", "bics r1, r2", "subs r1, r4", "asrs r2, r1, #31", "ands r1, r2")
        code.emit("add r1, lr" if self.signed else "adds r1, r4")
        for index in range(self.pieces):
            product = "r3" if index else "r2"
            code.emit(*self._piece(product, index), f"muls {product}, r1", *["adds r2, r3"] * bool(index))
            code.emit(f"{'asrs' if self.signed else 'lsrs'} r2, #{self.width}")
        if self.signed and self.rounds_twice:
            code.emit("asrs r3, r1, #31", "lsls r3, r7", "adds r2, r3")
        code.emit("muls r1, r6", "adds r1, r2", "add r1, r12", f"lsrs r1, #{self.point}")

    def store(self, code: Thumb, address: str) -> None:
        code.emit(f"{'strb' if self.size == 1 else 'strh'} r1, {address}")

    def _piece(self, target: str, index: int) -> list[str]:
        field = 32 // self.pieces
        if index == self.pieces - 1:
            return [f"lsrs {target}, r5, #{index * field}" if index else f"mov {target}, r5"]
        if index == 0 and field in (8, 16):
            return [f"{'uxtb' if field == 8 else 'uxth'} {target}, r5"]
        return [f"lsls {target}, r5, #{32 - (index + 1) * field}", f"lsrs {target}, #{32 - field}"]


@dataclass(frozen=True)
class NoScaling(Scaling):
    """For a hybrid layer, whose sums are stored as they are."""

    @property
    def words(self) -> int:
        return self.zero is None

    @property
    def offset(self) -> int:
        return 0

    def load(self, code: Thumb) -> None:
        code.add("r1", 4 * self.words, "r2")

    def apply(self, code: Thumb) -> None:
        pass

    def store(self, code: Thumb, address: str) -> None:
        code.emit(f"str r1, {address}")


@dataclass(frozen=True, eq=False)
class Channels:
    """A row for each output channel."""

    weights: Array  # less their zero point
    bias: Array  # with the input's zero point, and less the lowest sum that matters
    constants: Array
    scaling: Scaling

    @classmethod
    def of(cls, conv: Convolution) -> Self | None:
        zero, size = conv.input.zero_point, conv.output.dtype.itemsize
        if size == SUM_BYTES:
            return cls.of_sums(Sums.of(conv), zero, size)
        return once_a_layer(conv, "m0 channels", lambda: cls.of_sums(Sums.of(conv).simplified(), zero, size))

    @classmethod
    def of_sums(cls, sums: Sums, input_zero: int, size: int) -> Self | None:
        """None for the few layers whose sums or scales are too large or too small."""
        if size == SUM_BYTES:
            bias = sums.bias - input_zero * sums.weights.sum(axis=1)
            return cls(sums.weights, bias, sums.weights[:, :0], NoScaling(size, 0, False, False, 0, 0))
        multipliers, shifts, point = sums.multipliers, -sums.shifts, 32 - 8 * size
        if not sums.rounds_twice:
            multipliers = shortened(multipliers)
        if shifts.min() < 1 or shifts.max() >= point:
            return None
        places = shifts + (31 if sums.rounds_twice else 15)  # of the multiplier, below its point
        if not (bounds := _saturating(sums, multipliers, places)):
            return None
        lowest, highest = bounds
        reach = np.maximum(sums.most, highest) - np.minimum(sums.least, lowest)
        signed, rest = bool(lowest.any()), max(int(places.max()) - point, 1)
        widest = 32 - signed - int(np.maximum(-lowest, highest).max()).bit_length()
        pieces = -(-rest // max(widest, 1))
        width = -(-rest // pieces)
        if reach.max() >= 1 << 31 or pieces > MOST_PIECES or width > min(32 // pieces, widest):
            return None
        whole = multipliers << pieces * width + point - places
        lower = sum((whole >> n * width & (1 << width) - 1) << n * (32 // pieces) for n in range(pieces))
        constants = [
            *[highest] * signed,
            highest - lowest,
            lower,
            whole >> pieces * width << 8 | point - shifts,
        ]
        bias = sums.bias - input_zero * sums.weights.sum(axis=1) - lowest
        scaling = Scaling(size, sums.zero, signed, sums.rounds_twice, pieces, width)
        return cls(sums.weights, bias, np.stack(constants, axis=1), scaling)


def _saturating(sums: Sums, multipliers: Array, places: Array) -> tuple[Array, Array] | None:
    """For each channel, a sum that gives the lowest output and one that gives the highest."""
    wanted = np.array(sums.clamp, np.int64)[:, None] - sums.zero
    found = np.round(wanted * 2.0**places / multipliers).astype(np.int64)
    if sums.rounds_twice:
        outputs = apply_multiplier(found, multipliers, sums.shifts)
    else:
        outputs = (found * multipliers >> places - 1) + 1 >> 1
    return (found[0], found[1]) if (outputs == wanted).all() else None


def scaling_in_c(conv: Convolution, bias: Array) -> Arguments:
    """What cb_finish_m0 takes, which suits any layer."""
    multipliers, shifts, shrinks = scaling_on_m0(conv)
    return {
        "bias": bias,
        "multipliers": multipliers.astype(np.int32),
        "shifts": shifts.astype(np.int8),
        "shrinks": shrinks,
    }
