"""The loops of arithmetic on two tensors. Either may have one value for a row, or one row for all."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

from cyclebook.compiler.assembly import INSTRUCTION_BYTES, Code, Pointer
from cyclebook.compiler.dsp.convolution import routine_call
from cyclebook.compiler.tuning import FETCH_CYCLES, Tuning
from cyclebook.model.call import Arguments, Call, Routine
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.strided import ValueByValue
from cyclebook.model.window import Pair

FEWEST_VALUES = 8
LONGEST_TRIP = 24  # values
LOOP_CYCLES = 9


@dataclass(frozen=True)
class Rows:
    count: int
    length: int
    size: int  # the bytes of a value
    along: Pair  # each operand's bytes from one value to the next
    across: Pair  # and from one row to the next
    pitch: int  # the output's bytes from one row to the next
    height: int = 1  # rows that are done together, a column at a time
    around: tuple[
        tuple[int, ...], ...
    ] = ()  # further loops, outermost first: a count and three steps in bytes

    @classmethod
    def of(cls, binary: Binary) -> Self | None:
        loops, size = binary.loops, binary.output.dtype.itemsize
        if binary.count < FEWEST_VALUES or max(loops[0][1:]) > 1:
            return None
        (length, a, b, _), (count, *steps) = (*loops, [1, 0, 0, 0])[:2]
        next_a, next_b, pitch = (size * step for step in steps)
        around = tuple((loop[0], *(size * step for step in loop[1:])) for loop in loops[:1:-1])
        return cls(count, length, size, (size * a, size * b), (next_a, next_b), pitch, around=around)

    @classmethod
    def of_values(cls, operation: ValueByValue) -> Self:
        """With no second operand."""
        length, (across, pitch) = operation.target.count, operation.pixel_bytes
        steps = (operation.input.dtype.itemsize, 0), (across, 0), pitch
        return cls(operation.count // length, length, operation.output.dtype.itemsize, *steps)

    def call(self, label: str, binary: Binary, routine: Routine, operands: Arguments | None = None) -> Call:
        arguments = {**operands, "output": binary.arguments["output"]} if operands else binary.arguments
        more = (self.height > 1) * self.height * self.pitch
        leads = {tensor: lead + more for tensor, lead in binary.leads.items()}
        return replace(routine_call(label, routine, arguments), leads=leads)


def call_on_values(label: str, operation: ValueByValue, routine: Routine) -> Call:
    ends = operation.source.of(operation.input), None, operation.target.of(operation.output)
    arguments: Arguments = dict(zip(("input", "weights", "output"), ends, strict=True))
    return replace(routine_call(label, routine, arguments), leads=operation.leads)


class RowGenerator:
    """r0 and r1 are the operands. A subclass says what becomes of them."""

    instructions: int  # for each value, roughly
    operands = 2
    together = 1  # values that a trip should not part

    def __init__(self, rows: Rows, tuning: Tuning, code: Code) -> None:
        self.rows, self.tuning, self.code = rows, tuning, code
        self.sources, self.output = (
            (Pointer("r0", in_order=True), Pointer("r1", in_order=True)),
            Pointer("r2"),
        )
        self.held: dict[int, str] = {}  # the term of an operand that has one value for the row

    def term(self, side: int, index: int) -> str:
        """Loads one operand's value, and does all that needs no other."""
        raise NotImplementedError

    def run(self, indices: range) -> None:
        """Computes and stores these values of a row."""
        raise NotImplementedError

    def generate(self) -> Routine:
        with ExitStack() as loops:
            for count, a, b, output in self.rows.around:
                loops.enter_context(self.code.loop(count, self._strides(output, (a, b))))
            self._rows()
        return self.code.finish(f"{self.rows.count} rows of {self.rows.length} values")

    def _rows(self) -> None:
        code, rows, trip = self.code, self.rows, self._trip()
        trips, rest = divmod(rows.length, trip)
        across = rows.height * rows.across[0], rows.across[1]
        with code.loop(rows.count // rows.height, self._strides(rows.height * rows.pitch, across)):
            self.held = {side: self.term(side, 0) for side in range(self.operands) if not rows.along[side]}
            with code.loop(
                trips, self._strides(trip * rows.size, (trip * rows.along[0], trip * rows.along[1]))
            ):
                self.run(range(trip))
            self.run(range(rows.length - rest, rows.length))

    def _trip(self) -> int:
        """The values of a row in one trip: more take longer to fetch, and fewer take more branches."""
        rows, each = self.rows, self.rows.height * self.instructions
        room = 2 if self.tuning.goal == "size" else self.tuning.code_bytes // (INSTRUCTION_BYTES * each) - 1
        all_rows = rows.count * math.prod(loop[0] for loop in rows.around)

        def cycles(trip: int) -> float:
            trips, written = rows.length // trip, trip + rows.length % trip
            looping = LOOP_CYCLES * (trips > 1) * trips * all_rows // rows.height
            return looping + FETCH_CYCLES * each * written if written <= room + 1 else math.inf

        lengths = range(self.together, min(rows.length, LONGEST_TRIP) + 1, self.together)
        return min(lengths, key=cycles, default=rows.length)

    def _strides(self, output: int, sources: Pair) -> dict[Pointer, int]:
        return {self.output: output, **dict(zip(self.sources, sources, strict=True))}
