"""Curves of int16 values. One load brings two neighbours of a table, and one multiply interpolates between them."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.half_generator import Formula, HalfGenerator
from cyclebook.compiler.dsp.half_rows import value_by_value
from cyclebook.compiler.dsp.halves import Half, HalfCode
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.operators.curves import SIGMOID_16
from cyclebook.model.operators.unary import Curve, Function
from cyclebook.model.tensor import Array

MIDDLE = 2 * 256  # the bytes before a table's entry for zero
HALF = 1 << 14  # the logistic function there


def signed_table(is_tanh: bool) -> Array:
    """SIGMOID_16 about its middle, for both signs. The logistic function stops a step short of the end."""
    points = np.arange(-256, 257)
    sizes = np.minimum(SIGMOID_16[np.minimum(abs(points), 255)].astype(np.int64), 65534 + is_tanh) - 32768
    return np.asarray(np.sign(points) * sizes, np.int16)


def with_table(call: Call, table: Array, lookups: int, tuning: Tuning) -> Call:
    """The table is its `weights`, in whole words, so that it can be staged like theirs."""
    table = np.pad(table, (0, len(table) % 2))
    return replace(call.given(weights=table), waits=tuning.lookup_waits(table.nbytes, lookups))


def curve_on_halves(function: Function, tuning: Tuning) -> Call | None:
    (portable,), is_tanh = function.lower(), function.curve == Curve.TANH
    factors = portable.params["multiplier"], portable.params["shift"]
    formula = Formula.of([function.original.input, function.original.output], function.clamp, factors)
    call = value_by_value("curve_halves", _Tanh if is_tanh else _Logistic, function, formula, tuning)
    return call and with_table(call, signed_table(is_tanh), function.count, tuning)


class LookUp:
    """Interpolates between entries 2^bits apart. A result is that many times too large, plus `start`.

    `table` points at the entry for zero. With no registers for its constants, it takes more instructions.
    """

    def __init__(self, code: HalfCode, bits: int, start: int, is_frugal: bool) -> None:
        self.code, self.bits, self.start = code, bits, start
        self.constants = [] if is_frugal else [code.kept(each) for each in (0xFFFF, 1 << bits, start)]

    def emit(self, table: str, values: list[str]) -> None:
        code, bits, together = self.code, self.bits, max(self.code.free, 1)
        for first in range(0, len(values), together):
            some = values[first : first + together]
            entries = [code.look_up(table, code.emit("asr", code.take(), x, bits)) for x in some]
            for x, both in zip(some, entries, strict=True):
                code.emit("ubfx", x, x, 0, bits)
                # The weights of the two entries are the halves of 65535 x + 2^bits.
                if self.constants:
                    code.emit(
                        "smlad", x, both, code.emit("mla", x, x, *self.constants[:2]), self.constants[2]
                    )
                else:
                    code.emit("add", x, code.emit("rsb", x, x, x, shift="lsl #16"), 1 << bits)
                    code.emit("add", x, code.emit("smuad", x, both, x), self.start)
            code.release(*entries)


class Squashing:
    """cb_to_table_units, and then cb_tanh_16 or cb_logistic_16 from a `signed_table`."""

    def __init__(self, code: HalfCode, is_tanh: bool, multiplier: int, shift: int, is_frugal: bool) -> None:
        self.code, self.is_tanh, self.shift = code, is_tanh, shift
        self.factor = [code.kept(each) for each in (multiplier, 1 << shift >> 1)[: 1 + bool(shift)]]
        self.range_bits, self.is_within = 18 - is_tanh, multiplier >> shift < 4 >> is_tanh
        self.look_up = LookUp(code, 9 - is_tanh, 1 << 9 - 2 * is_tanh, is_frugal)
        self.half = None if is_tanh or is_frugal else code.kept(HALF)

    def emit(self, table: str, halves: list[Half]) -> list[str]:
        code, multiply = self.code, "smla" if self.shift else "smul"
        values = [
            code.emit(f"{multiply}{x.letter}b", to, x.register, *self.factor) for to, x in code.spend(halves)
        ]
        for x in values if self.shift or not self.is_within else ():
            code.emit("ssat", x, self.range_bits, x, shift=f"asr #{self.shift}" if self.shift else "")
        self.look_up.emit(table, values)
        for x in values:
            code.emit("add", x, x, x, shift="asr #31")
            if self.half:
                code.emit("add", x, self.half, x, shift="asr #10")
            else:
                code.add(x, code.emit("asr", x, x, 8 if self.is_tanh else 10), 0 if self.is_tanh else HALF)
        return values


class _Logistic(HalfGenerator):
    instructions, operands = 12, 1
    is_tanh, saturates = False, False

    def prepare(self) -> None:
        multiplier, shift = map(int, self.formula.factors)
        self.squashing = Squashing(self.code, self.is_tanh, multiplier, shift, is_frugal=False)
        self.code.add("r1", "r1", MIDDLE)

    def results(self, indices: range) -> list[str]:
        return self.squashing.emit("r1", self.halves(0, indices))


class _Tanh(_Logistic):
    is_tanh = True
