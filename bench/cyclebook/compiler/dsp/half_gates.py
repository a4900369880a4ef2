"""The gates of an integer LSTM, two units at a time."""

from dataclasses import dataclass
from functools import cache

from cyclebook.compiler.assembly import Pointer
from cyclebook.compiler.dsp.half_curves import MIDDLE, Squashing, signed_table
from cyclebook.compiler.dsp.halves import HalfCode, Shrinking, Unsuited
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.operators.recurrent import UNIT_SCALE, Gates

INPUT, FORGET, CELL, OUTPUT = range(4)


@dataclass(frozen=True)
class _Cell:
    batches: int
    units: int
    cell_factor: tuple[int, int] | None  # a multiplier and a shift, if it gives the hidden state
    factor: float
    zero: int
    saturation: Saturation
    size: int  # the bytes of an output


def gates_on_halves(gates: Gates, tuning: Tuning) -> Call | None:
    (call,), output = gates.lower(), gates.output
    batches, units, multiplier, shift = (
        int(call.params[key]) for key in ("batches", "units", "cell_multiplier", "cell_shift")
    )
    clip = call.params["clip"]
    saturation = Saturation.of(output, (-clip, clip) if clip else output.limits)
    cell_factor, zero = ((multiplier, shift), output.zero_point) if gates.gives_hidden else (None, 0)
    factor = UNIT_SCALE * UNIT_SCALE / output.scale
    try:
        routine = _routine(
            _Cell(batches, units, cell_factor, factor, zero, saturation, output.dtype.itemsize), tuning
        )
    except Unsuited:
        return None
    # A gate's sum stops short of where the logistic function's table differs from this one.
    arguments = call.given(sigmoid=signed_table(is_tanh=True), routine=routine).arguments
    return Call(
        "lstm_halves", {}, arguments, routine.instructions, cycles=routine.cycles, scheduled=routine.cycles
    )


@cache
def _routine(cell: _Cell, tuning: Tuning) -> Routine:
    return _Generator(cell, tuning).generate()


class _Generator:
    def __init__(self, cell: _Cell, tuning: Tuning) -> None:
        self.cell, self.tuning, self.code = cell, tuning, HalfCode(tuning.core)
        code, self.sums, self.output = self.code, (Pointer("r0"), Pointer("r1")), Pointer("r2")
        self.state, self.table = Pointer(code.load(Pointer("r3"), 0)), code.load(Pointer("r3"), 4, "r3")
        code.add(self.table, self.table, MIDDLE)
        self.logistic = Squashing(code, False, 3, 0, is_frugal=True)
        self.tanh = Squashing(code, True, *cell.cell_factor or (3, 0), is_frugal=True)
        self.scaling = Shrinking(code, cell.factor)

    def generate(self) -> Routine:
        code, units = self.code, self.cell.units

        def strides(count: int, gates: int) -> dict[Pointer, int]:
            return {
                self.output: count * self.cell.size,
                self.state: 2 * count,
                **dict.fromkeys(self.sums, 2 * gates),
            }

        with code.loop(self.cell.batches, strides(units, 4 * units)):
            if units > 1:
                with code.loop(units // 2, strides(2, 2)):
                    self._units(range(2))
            if units % 2:
                self._units(range(units - 1, units))
        return code.finish(f"The gates of {units} units")

    def _units(self, indices: range) -> None:
        code, cell = self.code, self.cell
        values = self._hidden(indices) if cell.cell_factor else self._next_cell(indices)
        for x in values:
            cell.saturation.emit(code, x, 0)
        emit_store(code, values, self.output, cell.size * indices.start, cell.size, self.tuning.whole_words)
        code.release(*values)

    def _hidden(self, indices: range) -> list[str]:
        code = self.code
        values = self._gated(
            self.tanh.emit(self.table, code.load_halves(self.state, indices)), OUTPUT, indices
        )
        return [code.add(x, code.emit("asr", x, x, self.scaling.shift), self.cell.zero) for x in values]

    def _next_cell(self, indices: range) -> list[str]:
        code = self.code
        values = self._gated(self._gate(CELL, indices), INPUT, indices)
        for x in values:
            code.emit("ssat", x, 16, x, shift=f"asr #{self.scaling.shift}")
        gates, state = self._gate(FORGET, indices), code.load_halves(self.state, indices)
        for x, kept, old in zip(values, gates, state, strict=True):
            # A factor of 2^-15 is rounded twice: after one bit, and then away from zero.
            code.emit(
                "asr", kept, code.add(kept, code.emit(f"smulb{old.letter}", kept, kept, old.register), 1), 1
            )
            code.emit("add", kept, code.emit("add", kept, kept, kept, shift="asr #31"), 1 << 13)
            code.emit("add", x, x, kept, shift="asr #14")
        code.release(*gates, state[0].register)
        return values

    def _gated(self, values: list[str], gate: int, indices: range) -> list[str]:
        """Times a gate, and scaled but for the last shift."""
        for x, opening in zip(values, self._gate(gate, indices), strict=True):
            self.code.emit("mul", x, x, opening)
            self.code.release(opening)
        return [self.scaling.emit(x) for x in values]

    def _gate(self, gate: int, indices: range) -> list[str]:
        code, first = self.code, gate * self.cell.units
        a, b = (
            code.load_halves(each, range(first + indices.start, first + indices.stop)) for each in self.sums
        )
        code.emit("qadd16", a[0].register, a[0].register, b[0].register)
        code.release(b[0].register)
        return (self.tanh if gate == CELL else self.logistic).emit(self.table, a)
