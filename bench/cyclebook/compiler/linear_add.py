"""int8 ADD and SUB as ((a A >> 8) + (b B >> 8) + C) >> shift, where that gives the same for all 65,536 pairs."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cyclebook.compiler.assembly import Code, Pointer
from cyclebook.compiler.dsp.rows import Rows
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.remembering import once
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.fixed_point import Clamp
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.tensor import Array

FEWEST_ADDS = 64  # below this, finding the factors takes longer than they ever save
MOST_CHANGE = 6  # steps by which a factor may differ from the true one
VALUES = np.arange(-128, 128)


@dataclass(frozen=True)
class Line:
    a_factor: int
    b_factor: int
    offset: int
    shift: int


def linear_add(add: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    a, b = add.original.inputs
    suits = add.kind in (Arithmetic.ADD, Arithmetic.SUB) and a.dtype == np.int8
    suits &= a.size == b.size == add.original.output.size and add.count >= FEWEST_ADDS
    if not suits or not (line := line_of(add, 16)):
        return None
    routine = _routine(line, rows, Saturation.of(add.output, add.clamp), tuning)
    return replace(rows.call("add_dsp", add, routine), overread=-rows.length % 4)


def _step_bounds(wanted: Array, clamp: Clamp, shift: int) -> tuple[Array, Array]:
    """The least sum that gives each output when shifted and clamped, and the least that is too large."""
    floors = np.where(wanted > clamp[0], wanted << shift, -(1 << 62))
    return floors, np.where(wanted < clamp[1], wanted + 1 << shift, 1 << 62)


def line_of(add: Binary, step: int) -> Line | None:
    """With factors that are multiples of `step`."""
    whole = add.original
    return once(whole, step, lambda: _line_of(whole, step))


def _line_of(add: Binary, step: int) -> Line | None:
    a, b = add.inputs
    factors = np.array([a.scale, b.scale if add.kind == Arithmetic.ADD else -b.scale]) / add.output.scale
    shift = min(int(np.floor(np.log2(2**30 / (256 * abs(factors).sum() + 256)))), 30)
    if shift < 16:
        return None
    wanted = add.evaluate([VALUES[:, None], VALUES[None, :]]).astype(np.int64)
    floors, ceilings = _step_bounds(wanted, add.clamp, shift)
    nearest = step * np.round(factors * 2 ** (shift + 8) / step).astype(np.int64)
    sums = (VALUES[:, None] * nearest[0] >> 8) + (VALUES * nearest[1] >> 8)
    # Only the pairs that lie near a step of the output can decide between factors so close together.
    least, most, reach = floors - sums, ceilings - sums, 2 * MOST_CHANGE * step + 4
    near = np.nonzero((least >= least.max() - reach) | (most <= most.min() + reach))
    changes = slice(-MOST_CHANGE * step, MOST_CHANGE * step + 1, step)
    tried = nearest + np.mgrid[changes, changes].reshape(2, -1).T
    sums = (tried[:, :1] * VALUES[near[0]] >> 8) + (tried[:, 1:] * VALUES[near[1]] >> 8)
    offsets = (floors[near] - sums).max(axis=1)
    works = np.flatnonzero((offsets < (ceilings[near] - sums).min(axis=1)) & (abs(offsets) < 1 << 30))
    lines = (Line(int(tried[n, 0]), int(tried[n, 1]), int(offsets[n]), shift) for n in works)
    return next(lines, None)


@cache
def _routine(line: Line, rows: Rows, saturation: Saturation, tuning: Tuning) -> Routine:
    code = Code(tuning.core, "r3")
    sources, output = [Pointer("r0"), Pointer("r1")], Pointer("r2")
    *factors, offset = (code.constant(value) for value in (line.a_factor, line.b_factor, line.offset))
    # Using the same two keeps the loads in order, as an output that overwrites an input needs.
    words = [code.take(), code.take()]

    def add_four(first: int, length: int) -> None:
        sums = [code.take() for _ in range(4)]
        for source, word, factor, so_far in zip(sources, words, factors, ([offset] * 4, sums), strict=True):
            even = code.emit("lsl", code.take(), code.load(source, first, word), 8)
            for parity, halves in enumerate((even, word)):
                code.emit("and", halves, halves, 0xFF00FF00)  # SMLAW then takes 256 times a byte
                for mnemonic, lane in (("smlawb", parity), ("smlawt", parity + 2)):
                    code.emit(mnemonic, sums[lane], factor, halves, so_far[lane])
            code.release(even)
        for total in sums:
            saturation.emit(code, total, line.shift)
        emit_store(code, sums[:length], output, first, 1, tuning.whole_words)
        code.release(*sums)

    stride = 4 if tuning.goal == "size" else 16
    trips, rest = divmod(rows.length, stride)
    with code.loop(rows.count, {output: rows.pitch, **dict(zip(sources, rows.across, strict=True))}):
        if trips:
            with code.loop(trips, dict.fromkeys((output, *sources), stride)):
                for first in range(0, stride, 4):
                    add_four(first, 4)
        for first in range(rows.length - rest, rows.length, 4):
            add_four(first, rows.length - first)
    return code.finish(f"Adds {rows.count * rows.length} pairs")
