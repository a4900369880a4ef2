"""Bytes with a constant for each channel, as in a batch normalisation: one line may give all 256 of its outputs."""

from dataclasses import replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import Code, Pointer
from cyclebook.compiler.dsp.rows import RowGenerator, Rows
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.passes.lines import FEWEST_PIXELS, FEWEST_VALUES, SHIFT, Stage, fitted
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.operators.unary import every_byte
from cyclebook.model.tensor import Array

TALLEST = 8  # rows that share one reading of a line


def lines(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    if not (stage := Stage.of(binary.original)) or stage.words.shape[1] > 2:
        return None
    common = () if np.ptp(stage.words[:, 0]) else (int(stage.words[0, 0]),)
    return _call(binary, rows, stage.words[:, len(common) :], common, None, tuning)


def bent_lines(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    """PRELU: one line from the zero point up, and each channel's own below it."""
    (x, slopes), output = binary.original.inputs, binary.original.output
    if binary.kind != Arithmetic.PRELU or x.data is not None or slopes.data is None or rows.size > 1:
        return None
    by_channel = rows.along == (1, 1) and slopes.size == rows.length and not rows.around
    if not by_channel or rows.count < FEWEST_PIXELS or output.size < FEWEST_VALUES:
        return None
    values, factors = every_byte(x).astype(np.int64)[:, None], slopes.data.ravel().astype(np.int64)
    results, below = binary.original.evaluate([values, factors]).astype(np.int64), values[:, 0] < x.zero_point
    ratio = np.array([x.scale / output.scale])
    above = fitted(values[~below], results[~below, :1], ratio, x.zero_point, binary)
    own = (
        fitted(
            values[below],
            results[below],
            ratio * slopes.scale * (factors - slopes.zero_point),
            x.zero_point,
            binary,
        )
        if below.any()
        else None
    )
    if above is None or own is None:
        return None
    return _call(binary, rows, own, tuple(above[0].tolist()), x.zero_point, tuning)


def _call(
    binary: Binary, rows: Rows, words: Array, common: tuple[int, ...], bend: int | None, tuning: Tuning
) -> Call:
    """`words` are each channel's, and `common` those of all: a slope, or the line from the `bend` up."""
    stream = words.astype(np.uint32)
    most = TALLEST - len(common) * (bend is not None)
    tallest = 1 if tuning.whole_words or tuning.goal != "speed" else min(most, rows.count // FEWEST_PIXELS)
    height = next((n for n in range(tallest, 1, -1) if rows.count % n == 0), 1)
    side = binary.inputs.index(binary.activations[0])
    rows = replace(rows, along=(1, 4 * stream.shape[1]), across=(rows.across[side], 0), height=height)
    routine = _routine(rows, common, bend, Saturation.of(binary.output, binary.clamp), tuning)
    operands: Arguments = {"input": binary.arguments["ab"[side]], "weights": stream.ravel()}
    call = rows.call("lines_dsp", binary, routine, operands)
    return replace(call, waits=tuning.waits(stream.nbytes, rows.count // height))


@cache
def _routine(
    rows: Rows, common: tuple[int, ...], bend: int | None, saturation: Saturation, tuning: Tuning
) -> Routine:
    return _Generator(rows, common, bend, saturation, tuning).generate()


class _Generator(RowGenerator):
    def __init__(
        self, rows: Rows, common: tuple[int, ...], bend: int | None, saturation: Saturation, tuning: Tuning
    ) -> None:
        super().__init__(rows, tuning, Code(tuning.core, "r3"))
        self.sources, self.saturation = (self.sources[0], Pointer("r1", to_flash=True)), saturation
        self.common, self.bend = [self.code.constant(each) for each in common], bend
        self.instructions = 6 if bend is None else 9

    def run(self, indices: range) -> None:
        together = 4 if self.tuning.whole_words else 1
        for first in indices[::together]:
            columns = [self._column(index) for index in range(first, min(first + together, indices.stop))]
            for row, values in enumerate(zip(*columns, strict=True)):
                emit_store(self.code, [*values], self.output, first + row * self.rows.pitch, 1, together > 1)
                self.code.release(*values)

    def _column(self, index: int) -> list[str]:
        code, rows, (source, stream), size = self.code, self.rows, self.sources, self.rows.along[1]
        words = [code.load(stream, position) for position in range(index * size, (index + 1) * size, 4)]
        kind = self.saturation.type.name.lower()
        values = [code.load(source, index + n * rows.across[0], kind=kind) for n in range(rows.height)]
        for x in values:
            if self.bend is None:
                code.emit("mla", x, x, *self.common, *words)
            else:
                code.bent_line(x, self.bend, self.common, words)
            self.saturation.emit(code, x, SHIFT)
        code.release(*words)
        return values
