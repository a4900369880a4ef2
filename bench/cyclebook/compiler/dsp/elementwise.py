"""Arithmetic on two tensors of bytes, a row at a time. Either may have one value for a row, or one row for all."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import INSTRUCTION_BYTES, Code, Pointer
from cyclebook.compiler.dsp.convolution import routine_call
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.linear_add import step_bounds
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, element_strides, in_place, nest
from cyclebook.model.fixed_point import split_multiplier
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.operators.unary import every_byte
from cyclebook.model.tensor import Array

KINDS = Arithmetic.ADD, Arithmetic.SUB, Arithmetic.MUL, Arithmetic.SQUARED_DIFFERENCE
FEWEST_VALUES = 8
FEWEST_ROWS = 4  # that share a row of constants, to be worth its lines' flash
LONGEST_SHIFT = 22  # beyond which the zero point overflows
LONGEST_TRIP, TALLEST = 24, 8  # values, and rows
CHANGES = np.array([0, 1, -1, 2, -2, 3, -3, 5, -5, 8, -8])  # of a slope, tried in turn
LOOP_CYCLES = 9
HALF = 1 << 30, 0  # as a multiplier and a shift


@dataclass(frozen=True)
class _Rows:
    count: int
    length: int
    along: tuple[int, int]  # each operand's bytes from one value to the next
    across: tuple[int, int]  # and from one row to the next
    kind: str  # the dtype
    saturation: Saturation
    shift: int  # the last, which saturation does
    height: int = 1  # rows that share each reading of a channel's line


@dataclass(frozen=True)
class _Steps:
    """TFLite Micro's arithmetic, step for step."""

    kind: Arithmetic
    headroom: int
    zeros: tuple[int, int, int]
    factors: tuple[tuple[int, int], ...]  # the multiplier and the shift of each operand
    multiplier: int
    shows_negatives: bool


def elementwise(binary: Binary, tuning: Tuning) -> Call | None:
    (a, b), output = binary.inputs, binary.output
    loops = nest(output.shape, *(element_strides(each.shape, output.shape) for each in (a, b)))
    if binary.kind not in KINDS or a.dtype.itemsize > 1 or output.size < FEWEST_VALUES or len(loops) > 2:
        return None
    (length, *along), (count, *across) = (*loops, [1, 0, 0])[:2]
    saturation = Saturation.of(output, binary.clamp)
    rows = _Rows(count, length, (along[0], along[1]), (across[0], across[1]), a.dtype.name, saturation, 0)
    if not (way := _by_lines(binary, rows, tuning) or _by_steps(binary, rows)):
        return None
    rows, recipe, arguments = way
    label = "binary_dsp" if isinstance(recipe, _Steps) else "lines_dsp"
    call = routine_call(label, _routine(rows, recipe, tuning), {**arguments, "output": output})
    waits = 0 if isinstance(recipe, _Steps) else tuning.waits(length * rows.along[1], count // rows.height)
    leads = dict.fromkeys(in_place(output, a, b), (rows.height > 1) * rows.height * length)
    return replace(call, leads=leads, waits=waits)


# A recipe is the steps; or for lines, the slope of all, or None if each has its own.
_Recipe = _Steps | int | None
_Way = tuple[_Rows, _Recipe, Arguments]


def _by_steps(binary: Binary, rows: _Rows) -> _Way | None:
    (a, b), zero, (headroom, *reals) = binary.inputs, binary.output.zero_point, binary.factors()
    *factors, (multiplier, shift) = map(split_multiplier, reals)
    shrinks = binary.kind == Arithmetic.MUL or all(each == HALF or each[1] < 0 for each in factors)
    if not shrinks or not 0 < -shift <= LONGEST_SHIFT:
        return None
    negatives = binary.clamp[0] < zero and binary.kind != Arithmetic.SQUARED_DIFFERENCE
    zeros = a.zero_point, b.zero_point, zero
    steps = _Steps(binary.kind, headroom, zeros, tuple(factors), multiplier, negatives)
    return replace(rows, shift=-shift), steps, {"a": a, "b": b}


def _by_lines(binary: Binary, rows: _Rows, tuning: Tuning) -> _Way | None:
    """With a constant for each channel, as in a batch normalisation, a line may give all 256 of its outputs."""
    side = int(binary.inputs[1].data is not None)
    x, constant = binary.inputs[1 - side], binary.inputs[side]
    by_channel = rows.along == (1, 1) and not rows.across[side] and rows.count >= FEWEST_ROWS
    if constant.data is None or not by_channel or binary.kind == Arithmetic.SQUARED_DIFFERENCE:
        return None
    values, row = every_byte(x).astype(np.int64)[:, None], constant.data.ravel().astype(np.int64)
    slopes = np.full(len(row), x.scale / binary.output.scale)
    if binary.kind == Arithmetic.MUL:
        slopes *= (row - constant.zero_point) * constant.scale
    elif binary.kind == Arithmetic.SUB and not side:
        slopes *= -1
    wanted = binary.evaluate([values, row] if side else [row, values]).astype(np.int64)
    shift = int(21 - np.log2(abs(slopes).max() + 1))
    if shift < 1 or (lines := _fitted(values, wanted, slopes, shift, binary)) is None:
        return None
    slope = None if np.ptp(lines[:, 0]) else int(lines[0, 0])
    stream = lines[:, int(slope is not None) :]
    tallest = 1 if tuning.whole_words or tuning.goal != "speed" else min(TALLEST, rows.count // FEWEST_ROWS)
    height = next(n for n in range(tallest, 0, -1) if rows.count % n == 0)
    rows = replace(rows, along=(1, 4 * stream.shape[1]), across=(rows.length, 0), shift=shift, height=height)
    return rows, slope, {"input": x, "weights": stream.ravel().astype(np.uint32)}


def _fitted(values: Array, wanted: Array, slopes: Array, shift: int, binary: Binary) -> Array | None:
    """A slope and an offset for each channel."""
    floors, ceilings = step_bounds(wanted, binary.clamp, shift)
    tried = np.round(slopes * 2**shift).astype(np.int64) + CHANGES[:, None]
    products = tried[:, None] * values
    least, most = (floors - products).max(axis=1), (ceilings - products).min(axis=1)
    offsets = np.clip(0, least, most - 1)
    works = (least < most) & (abs(offsets) < 1 << 30)
    if not works.any(axis=0).all():
        return None
    chosen = (works.astype(int) + works.all(axis=1, keepdims=True)).argmax(axis=0), np.arange(len(slopes))
    return np.column_stack([tried[chosen], offsets[chosen]])


@cache
def _routine(rows: _Rows, recipe: _Recipe, tuning: Tuning) -> Routine:
    return _Generator(rows, recipe, tuning).generate()


class _Generator:
    def __init__(self, rows: _Rows, recipe: _Recipe, tuning: Tuning) -> None:
        self.rows, self.recipe, self.tuning, self.code = rows, recipe, tuning, Code(tuning.core, "r3")
        by_lines = not isinstance(recipe, _Steps)
        self.sources = Pointer("r0", in_order=True), Pointer("r1", to_flash=by_lines, in_order=not by_lines)
        self.output = Pointer("r2")
        self.held: dict[int, str] = {}  # the term of an operand that has one value for the row
        if isinstance(recipe, _Steps):
            self._prepare(recipe)
        else:
            self.slope = [] if recipe is None else [self.code.constant(recipe)]

    def generate(self) -> Routine:
        code, rows, trip = self.code, self.rows, self._trip()
        trips, rest = divmod(rows.length, trip)
        across = rows.height * rows.across[0], rows.across[1]
        with code.loop(rows.count // rows.height, self._strides(rows.height * rows.length, across)):
            self.held = {side: self._term(side, 0) for side in (0, 1) if not rows.along[side]}
            if trips:
                with code.loop(trips, self._strides(trip, (trip * rows.along[0], trip * rows.along[1]))):
                    self._run(range(trip))
            self._run(range(rows.length - rest, rows.length))
        return code.finish(f"{rows.count} rows of {rows.length} pairs")

    def _trip(self) -> int:
        """The values of a row in one trip: more take longer to fetch, and fewer take more branches."""
        rows = self.rows
        each = rows.height * (13 if isinstance(self.recipe, _Steps) else 6)
        room = 2 if self.tuning.goal == "size" else self.tuning.code_bytes // (INSTRUCTION_BYTES * each) - 1

        def cycles(trip: int) -> float:
            trips, written = rows.length // trip, trip + rows.length % trip
            looping = LOOP_CYCLES * (trips > 1) * trips * rows.count // rows.height
            return looping + 2 * each * written if written <= room + 1 else math.inf

        return min(range(1, min(rows.length, LONGEST_TRIP) + 1), key=cycles)

    def _strides(self, output: int, sources: tuple[int, int]) -> dict[Pointer, int]:
        return {self.output: output, **dict(zip(self.sources, sources, strict=True))}

    def _run(self, indices: range) -> None:
        code, rows = self.code, self.rows
        together = 1 if not self.tuning.whole_words else 4 if code.free > 7 else 2
        for first in indices[::together]:
            run = range(first, min(first + together, indices.stop))
            if isinstance(steps := self.recipe, _Steps):
                self._store([self._scaled(self._combined(index, steps), steps) for index in run], first)
            elif rows.height == 1:
                self._store([value for index in run for value in self._on_line(index)], first)
            else:
                for row, value in enumerate(self._on_line(first)):
                    self._store([value], first + row * rows.length)

    def _store(self, values: list[str], position: int) -> None:
        for value in values:
            self.rows.saturation.emit(self.code, value, self.rows.shift)
        emit_store(self.code, values, self.output, position, 1, self.tuning.whole_words)
        self.code.release(*values)

    def _on_line(self, index: int) -> list[str]:
        """One channel of each row."""
        code, rows, (source, stream), size = self.code, self.rows, self.sources, self.rows.along[1]
        words = [code.load(stream, position) for position in range(index * size, (index + 1) * size, 4)]
        values = [code.load(source, index + n * rows.length, kind=rows.kind) for n in range(rows.height)]
        for x in values:
            code.emit("mla", x, x, *self.slope, *words)
        code.release(*words)
        return values

    def _prepare(self, steps: _Steps) -> None:
        """The operand `self.doubled` needs no rounding, and is taken twice, which gives SMMLAR its extra bit."""
        code, multiplies = self.code, steps.kind == Arithmetic.MUL
        self.doubled = int(not self.rows.along[1] if multiplies else steps.factors[0] != HALF)
        self.lifts, self.starts = [0, 0], ["", ""]
        self.rounding: tuple[str, str, int] | None = None
        for side, (multiplier, shift) in enumerate(steps.factors):
            if multiplies or (multiplier, shift) == HALF:
                self.lifts[side] = (side == self.doubled) + (0 if multiplies else steps.headroom - 1)
            else:
                self.lifts[side] = steps.headroom + 1
                self.rounding = code.constant(multiplier), code.constant(1 << -shift - 1), -shift
            if self.lifts[side]:
                self.starts[side] = code.constant(-steps.zeros[side] << self.lifts[side])
        self.multiplier = code.constant(steps.multiplier)
        self.offset = code.constant(2 * steps.zeros[2] + 1 << self.rows.shift - 1)
        self.zeros = steps.zeros

    def _term(self, side: int, index: int) -> str:
        """An operand less its zero point, on the scale that the two share."""
        code = self.code
        x = code.load(self.sources[side], index, kind=self.rows.kind)
        if not self.lifts[side]:
            return code.add(x, x, -self.zeros[side])
        code.emit("add", x, self.starts[side], x, shift=f"lsl #{self.lifts[side]}")
        if side == self.doubled or not self.rounding:
            return x
        multiplier, half, shift = self.rounding
        return code.emit("asr", x, self._multiplied(x, multiplier, half, True), shift)

    def _combined(self, index: int, steps: _Steps) -> str:
        """Twice what the output's multiplier takes."""
        code = self.code
        terms = {side: self._term(side, index) for side in (0, 1) if side not in self.held}
        result, *spent = terms.values()
        doubled, single = ((terms | self.held)[side] for side in (self.doubled, 1 - self.doubled))
        if steps.kind == Arithmetic.MUL:
            code.emit("mul", result, doubled, single)
        else:
            mnemonic = "add" if steps.kind == Arithmetic.ADD else "rsb" if self.doubled else "sub"
            code.emit(mnemonic, result, doubled, single, shift="lsl #1")
        if steps.kind == Arithmetic.SQUARED_DIFFERENCE:
            code.emit("lsr", result, code.emit("mul", result, result, result), 1)
        code.release(*spent)
        return result

    def _scaled(self, doubled: str, steps: _Steps) -> str:
        return self._multiplied(doubled, self.multiplier, self.offset, steps.shows_negatives)

    def _multiplied(self, doubled: str, multiplier: str, offset: str, shows_negatives: bool) -> str:
        """The first rounding, and the offset for the second, which is one lower below zero."""
        code = self.code
        if shows_negatives:
            offset = code.emit("add", code.take(), offset, doubled, shift="asr #31")
            code.release(offset)
        return code.emit("smmlar", doubled, doubled, multiplier, offset)
