"""int16 softmax as one routine: for each row the largest value, the exponentials, and their shares of the sum."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import Pointer, unrolling
from cyclebook.compiler.dsp.convolution import routine_call
from cyclebook.compiler.dsp.half_curves import MIDDLE, LookUp, with_table
from cyclebook.compiler.dsp.halves import HalfCode
from cyclebook.compiler.dsp.scaling import emit_store
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.window import Pair

LONGEST_SHIFT = 15  # of an exponent, beyond which its offset overflows
# The values that each of the three passes has code for, so that a row's loop fits the smallest cache.
LARGEST_ROOM, EXPONENTIAL_ROOM, SHARE_ROOM = 16, 8, 8


def softmax_on_halves(softmax: Softmax, tuning: Tuning) -> Call | None:
    (portable,), count = softmax.lower(), softmax.count
    multiplier, exponent = int(portable.params["multiplier"]), int(portable.params["shift"])
    if exponent < -LONGEST_SHIFT:
        return None
    pitches = 2 * int(portable.params["in_pitch"]), 2 * int(portable.params["out_pitch"])
    routine = _routine(softmax.rows, softmax.classes, pitches, multiplier, exponent, tuning)
    arguments: Arguments = {role: portable.arguments.get(role) for role in ("input", "weights", "output")}
    call = routine_call(
        "softmax_halves", routine, {**arguments, "constants": portable.arguments["reciprocals"]}
    )
    call = with_table(call, np.asarray(portable.arguments["exponentials"]), count, tuning)
    return replace(call, leads=portable.leads)


@cache
def _routine(
    rows: int, classes: int, pitches: Pair, multiplier: int, exponent: int, tuning: Tuning
) -> Routine:
    return _Generator(classes, multiplier, exponent, tuning).generate(rows, pitches)


class _Generator:
    def __init__(self, classes: int, multiplier: int, exponent: int, tuning: Tuning) -> None:
        self.classes, self.tuning, self.code = classes, tuning, HalfCode(tuning.core)
        code, self.input, self.output = self.code, Pointer("r0", in_order=True), Pointer("r2")
        self.exponentials, self.reciprocals = (
            code.add("r1", "r1", MIDDLE),
            code.spill(code.add("r3", "r3", MIDDLE)),
        )
        # SMMLAR takes twice the distance from the largest value, and adds the table's end and the second rounding.
        self.lift, self.shift = max(exponent, 0) + 1, max(-exponent, 0)
        if (
            self.lift == 16
        ):  # which would overflow. Only the largest factor has it, whose multiplier is a half
            self.lift, multiplier = 15, 2 * multiplier
        self.factor = (
            code.kept(-multiplier),
            code.kept((32767 << self.shift) + max((1 << self.shift >> 1) - 1, 0)),
        )
        self.look_up = LookUp(code, 7, 64, is_frugal=False)
        self.largest, self.sum = code.take(), code.take()

    def generate(self, rows: int, pitches: Pair) -> Routine:
        code, largest = self.code, self.largest
        with code.loop(rows, {self.output: pitches[1], self.input: pitches[0]}):
            code.emit("mov", largest, 0x80008000)
            self._along(self._compare, 4, LARGEST_ROOM, self.input)
            code.choose("ssub16", largest, (largest, code.emit("ror", self.sum, largest, 16)), larger=True)
            code.emit("lsl", largest, code.emit("asr", largest, largest, 16), self.lift)
            code.emit("movw", self.sum, 0)
            self._along(self._exponentiate, 2, EXPONENTIAL_ROOM, self.output, self.input)
            code.section("Divide by the sum")
            self._invert_sum()
            self._along(self._share, 4, SHARE_ROOM, self.output)
        return code.finish(f"Softmax of {rows} rows of {self.classes}")

    def _along(self, step: Callable[[range], None], together: int, room: int, *pointers: Pointer) -> None:
        """Takes that step for all the values of a row, so many at a time."""
        head, trips, unroll = unrolling(self.classes // together, room // together, peeled=False)
        for first in range(0, head * together, together):
            step(range(first, first + together))
        if trips:
            with self.code.loop(trips, dict.fromkeys(pointers, 2 * unroll * together)):
                for first in range(head * together, (head + unroll) * together, together):
                    step(range(first, first + together))
        if rest := self.classes % together:
            step(range(self.classes - rest, self.classes))

    def _compare(self, indices: range) -> None:
        code = self.code
        for index, x in zip(indices[::2], code.load_halves(self.input, indices)[::2], strict=True):
            if index + 1 not in indices:
                code.emit("bfi", x.register, x.register, 16, 16)
            code.choose("ssub16", self.largest, (self.largest, x.register), larger=True)
            code.release(x.register)

    def _exponentiate(self, indices: range) -> None:
        code = self.code
        values = [code.load(self.input, 2 * index, kind="int16") for index in indices]
        for x in values:
            code.emit(
                "smmlar", x, code.emit("sub", x, self.largest, x, shift=f"lsl #{self.lift}"), *self.factor
            )
            code.emit("ssat", x, 16, x, shift=f"asr #{self.shift}" if self.shift else "")
        self.look_up.emit(self.exponentials, values)
        for x in values:
            code.emit("add", self.sum, self.sum, code.emit("asr", x, x, 7))
        self._store(values, indices)

    def _invert_sum(self) -> None:
        """Leaves a factor in `sum`, and in `largest` what rounds its products. The sum is 2^14 at least."""
        code, x, spare_bits = self.code, self.sum, self.largest
        code.emit("sub", spare_bits, code.emit("clz", spare_bits, x), 1)
        code.emit("lsr", x, code.emit("add", x, code.emit("lsl", x, x, spare_bits), 1 << 13), 14)
        code.emit("ssat", x, 16, code.emit("sub", x, x, 3 << 15))
        self.look_up.emit(table := code.restore(self.reciprocals), [x])
        code.release(table)
        code.emit("lsl", x, code.emit("asr", x, x, 7), spare_bits)
        code.emit("movw", self.largest, 1 << 13)

    def _share(self, indices: range) -> None:
        code = self.code
        halves = code.spend(code.load_halves(self.output, indices))
        values = [code.emit(f"smlaw{x.letter}", to, self.sum, x.register, self.largest) for to, x in halves]
        self._store([code.emit("ssat", x, 16, x, shift="asr #14") for x in values], indices)

    def _store(self, values: list[str], indices: range) -> None:
        emit_store(self.code, values, self.output, 2 * indices.start, 2, self.tuning.whole_words)
        self.code.release(*values)
