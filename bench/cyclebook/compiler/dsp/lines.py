"""Bytes with a constant for each channel, as in a batch normalisation: one line may give all 256 of its outputs."""

from dataclasses import replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import Code, Pointer
from cyclebook.compiler.dsp.rows import RowGenerator, Rows
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.passes.lines import FEWEST_PIXELS, SHIFT, Stage
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine
from cyclebook.model.operators.binary import Binary

TALLEST = 8  # rows that share one reading of a line


def lines(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    if not (stage := Stage.of(binary.original)) or stage.words.shape[1] > 2:
        return None
    slope = None if np.ptp(stage.words[:, 0]) else int(stage.words[0, 0])
    stream = stage.words[:, int(slope is not None) :].astype(np.uint32)
    tallest = 1 if tuning.whole_words or tuning.goal != "speed" else min(TALLEST, rows.count // FEWEST_PIXELS)
    height = next((n for n in range(tallest, 1, -1) if rows.count % n == 0), 1)
    side = binary.inputs.index(binary.activations[0])
    rows = replace(rows, along=(1, 4 * stream.shape[1]), across=(rows.across[side], 0), height=height)
    routine = _routine(rows, slope, Saturation.of(binary.output, binary.clamp), tuning)
    operands: Arguments = {"input": binary.arguments["ab"[side]], "weights": stream.ravel()}
    call = rows.call("lines_dsp", binary, routine, operands)
    return replace(call, waits=tuning.waits(stream.nbytes, rows.count // height))


@cache
def _routine(rows: Rows, slope: int | None, saturation: Saturation, tuning: Tuning) -> Routine:
    return _Generator(rows, slope, saturation, tuning).generate()


class _Generator(RowGenerator):
    instructions = 6

    def __init__(self, rows: Rows, slope: int | None, saturation: Saturation, tuning: Tuning) -> None:
        super().__init__(rows, tuning, Code(tuning.core, "r3"))
        self.sources, self.saturation = (self.sources[0], Pointer("r1", to_flash=True)), saturation
        self.slope = [] if slope is None else [self.code.constant(slope)]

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
            self.saturation.emit(code, code.emit("mla", x, x, *self.slope, *words), SHIFT)
        code.release(*words)
        return values
