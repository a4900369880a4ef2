"""Bytes with a constant for each channel, as in a batch normalisation: one line may give all 256 of its outputs."""

from dataclasses import replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import Code, Pointer
from cyclebook.compiler.dsp.rows import RowGenerator, Rows
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.linear_add import step_bounds
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine
from cyclebook.model.fixed_point import Clamp
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.operators.unary import every_byte
from cyclebook.model.tensor import Array

KINDS = Arithmetic.ADD, Arithmetic.SUB, Arithmetic.MUL
FEWEST_ROWS = 4  # to be worth the lines' flash
TALLEST = 8  # rows that share one reading of a line
CHANGES = np.array([0, 1, -1, 2, -2, 3, -3, 5, -5, 8, -8])  # of a slope, tried in turn


def lines(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    side = int(binary.inputs[1].data is not None)
    x, constant = binary.inputs[1 - side], binary.inputs[side]
    by_channel = rows.along == (1, 1) and not rows.across[side] and rows.count >= FEWEST_ROWS
    if constant.data is None or not by_channel or binary.kind not in KINDS:
        return None
    values, row = every_byte(x).astype(np.int64)[:, None], constant.data.ravel().astype(np.int64)
    slopes = np.full(len(row), x.scale / binary.output.scale)
    if binary.kind == Arithmetic.MUL:
        slopes *= (row - constant.zero_point) * constant.scale
    elif binary.kind == Arithmetic.SUB and not side:
        slopes *= -1
    wanted = binary.evaluate([values, row] if side else [row, values]).astype(np.int64)
    shift = int(21 - np.log2(abs(slopes).max() + 1))
    if shift < 1 or (fitted := _fitted(values, wanted, slopes, shift, binary.clamp)) is None:
        return None

    slope = None if np.ptp(fitted[:, 0]) else int(fitted[0, 0])
    stream = fitted[:, int(slope is not None) :].astype(np.uint32)
    tallest = 1 if tuning.whole_words or tuning.goal != "speed" else min(TALLEST, rows.count // FEWEST_ROWS)
    height = next(n for n in range(tallest, 0, -1) if rows.count % n == 0)
    rows = replace(rows, along=(1, 4 * stream.shape[1]), across=(rows.length, 0), height=height)
    routine = _routine(rows, slope, shift, Saturation.of(binary.output, binary.clamp), tuning)
    operands: Arguments = {"input": x, "weights": stream.ravel()}
    call = rows.call("lines_dsp", binary, routine, operands)
    return replace(call, waits=tuning.waits(stream.nbytes, rows.count // height))


def _fitted(values: Array, wanted: Array, slopes: Array, shift: int, clamp: Clamp) -> Array | None:
    """A slope and an offset for each channel. If one change of slope suits them all, all get it."""
    floors, ceilings = step_bounds(wanted, clamp, shift)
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
def _routine(rows: Rows, slope: int | None, shift: int, saturation: Saturation, tuning: Tuning) -> Routine:
    return _Generator(rows, slope, shift, saturation, tuning).generate()


class _Generator(RowGenerator):
    instructions = 6

    def __init__(
        self, rows: Rows, slope: int | None, shift: int, saturation: Saturation, tuning: Tuning
    ) -> None:
        super().__init__(rows, tuning, Code(tuning.core, "r3"))
        self.sources, self.shift, self.saturation = (
            (self.sources[0], Pointer("r1", to_flash=True)),
            shift,
            saturation,
        )
        self.slope = [] if slope is None else [self.code.constant(slope)]

    def run(self, indices: range) -> None:
        together = 4 if self.tuning.whole_words else 1
        for first in indices[::together]:
            columns = [self._column(index) for index in range(first, min(first + together, indices.stop))]
            for row, values in enumerate(zip(*columns, strict=True)):
                emit_store(self.code, [*values], self.output, first + row * self.rows.length, 1, together > 1)
                self.code.release(*values)

    def _column(self, index: int) -> list[str]:
        code, rows, (source, stream), size = self.code, self.rows, self.sources, self.rows.along[1]
        words = [code.load(stream, position) for position in range(index * size, (index + 1) * size, 4)]
        kind = self.saturation.type.name.lower()
        values = [code.load(source, index + n * rows.length, kind=kind) for n in range(rows.height)]
        for x in values:
            self.saturation.emit(code, code.emit("mla", x, x, *self.slope, *words), self.shift)
        code.release(*words)
        return values
