"""ADD, SUB and MUL of int8 on the Cortex-M0+, a row at a time. Either side may be broadcast."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache

import numpy as np

from cyclebook.compiler.linear_add import Line, line_of
from cyclebook.compiler.m0.scaling import Channels, Scaling
from cyclebook.compiler.m0.thumb import HIGH, Thumb, with_routine
from cyclebook.compiler.ranges import Sums
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Routine, loop_params
from cyclebook.model.fixed_point import split_multipliers
from cyclebook.model.operators.binary import Arithmetic, Binary

COARSE, FINE = 256, 16  # steps of a line's factors; the coarse need one multiply each
FEWEST_VALUES = 8
LARGEST_PRODUCT = 255 * 255


@dataclass(frozen=True)
class _Rows:
    count: int
    length: int
    along: tuple[int, ...]  # each operand's bytes from one value to the next
    across: tuple[int, ...]  # and from one row to the next, with the output's
    unroll: int


@dataclass(frozen=True)
class _Sum:
    line: Line
    low: int
    high: int

    @property
    def is_fine(self) -> bool:
        return bool(self.line.a_factor % COARSE or self.line.b_factor % COARSE)


@dataclass(frozen=True)
class _Product:
    zeros: tuple[int, int]
    bias: int
    scaling: Scaling


def elementwise(binary: Binary, tuning: Tuning) -> Call | None:
    (a, b), loops, values = binary.inputs, binary.loops, binary.count
    if a.dtype != np.int8 or values < FEWEST_VALUES or max(loops[0][1:]) > 1:
        return None
    arguments: Arguments = {**binary.arguments, "constants": None}
    recipe: _Sum | _Product
    if binary.kind in (Arithmetic.ADD, Arithmetic.SUB):
        if not (line := line_of(binary, COARSE) or line_of(binary, FINE)):
            return None
        recipe, label = _Sum(line, int(binary.clamp[0]), int(binary.clamp[1])), "add_linear"
    elif binary.kind == Arithmetic.MUL and (scaled := _scaled(binary)):
        recipe, label = _Product((a.zero_point, b.zero_point), int(scaled.bias[0]), scaled.scaling), None
        arguments = {**arguments, "constants": scaled.constants.ravel().astype(np.uint32)}
    else:
        return None
    (length, *along, _), (count, *across) = (*loops, [1, 0, 0, 0])[:2]
    unroll = 1 if tuning.goal == "size" or values < 256 else 4
    routine = _routine(_Rows(count, length, tuple(along), tuple(across), unroll), recipe)
    params, calls = loop_params(loops[2:], 2, "a_step", "b_step", "out_step"), values // (count * length)
    call = Call("binary_m0", params, {"routine": routine, **arguments}, 10 * calls, binary.leads, label=label)
    return with_routine(call, routine, calls)


def _scaled(binary: Binary) -> Channels | None:
    """A product, as the sum of a channel with no weights."""
    nothing, most = np.zeros(1, np.int64), np.array([LARGEST_PRODUCT])
    factor = split_multipliers(np.array(binary.factors()[3:]))
    sums = Sums(nothing[None], nothing, -most, most, *factor, binary.output.zero_point, binary.clamp, True)
    return Channels.of_sums(sums, 0, 1)


@cache
def _routine(rows: _Rows, recipe: _Sum | _Product) -> Routine:
    """a, b and the output come in r0 to r2. They then point to a row's end, and r0 counts up to zero."""
    code = Thumb("rows")
    has_spare = isinstance(recipe, _Sum) and not recipe.is_fine
    pointers = ("r6", "r7", "r3") if has_spare else ("r8", "r9", "r10")
    code.emit(*(f"mov {pointer}, r{n}" for n, pointer in enumerate(pointers)))
    if isinstance(recipe, _Sum):
        _load_line(code, recipe)
    else:
        code.emit("mov r1, r3", f"mov r11, {code.constant('r2', recipe.bias)}")
        recipe.scaling.load(code)
    _advance(code, pointers, [rows.length * step for step in (*rows.along, 1)])
    if rows.count > 1:
        code.save(code.constant("r0", rows.count), "rows")
    with code.loop(rows.count) if rows.count > 1 else nullcontext():
        code.emit(f"negs r0, {code.constant('r0', rows.length)}")
        with code.steps(rows.length, rows.unroll) as steps:
            for _ in steps:
                for value, pointer, step in zip(("r1", "r2"), pointers, rows.along, strict=False):
                    _load(code, value, pointer, step)
                if isinstance(recipe, _Sum):
                    _add(code, recipe)
                else:
                    _multiply(code, recipe)
                code.emit(f"strb r1, [{_in_low(code, pointers[2], 'r2')}, r0]", "adds r0, #1")
        if rows.count > 1:
            _advance(code, pointers, [*rows.across])
            code.emit(f"subs {code.restore('r0', 'rows')}, #1")
            code.save("r0", "rows")
    return code.finish(f"{rows.count} rows of {rows.length} pairs")


def _advance(code: Thumb, pointers: tuple[str, ...], amounts: list[int]) -> None:
    for pointer, amount in zip(pointers, amounts, strict=True):
        if amount:
            code.emit(f"add {pointer}, {code.constant('r0', amount)}")


def _in_low(code: Thumb, pointer: str, spare: str) -> str:
    if pointer not in HIGH:
        return pointer
    code.emit(f"mov {spare}, {pointer}")
    return spare


def _load(code: Thumb, value: str, pointer: str, step: int) -> None:
    pointer = _in_low(code, pointer, value)
    code.emit(
        *[f"ldrsb {value}, [{pointer}, r0]"]
        if step
        else [f"ldrb {value}, [{pointer}]", f"sxtb {value}, {value}"]
    )


def _load_line(code: Thumb, recipe: _Sum) -> None:
    line = recipe.line
    code.emit(f"mov r11, {code.constant('r4', line.offset - (recipe.low << line.shift))}")
    for factor, whole, fraction in ((line.a_factor, "r4", "r6"), (line.b_factor, "r5", "r7")):
        code.constant(whole, factor >> 8)
        if recipe.is_fine:
            code.constant(fraction, factor & 255)


def _add(code: Thumb, recipe: _Sum) -> None:
    for value, whole, fraction in (("r1", "r4", "r6"), ("r2", "r5", "r7")):
        code.emit(*[f"mov r3, {fraction}", f"muls r3, {value}", "asrs r3, #8"] * recipe.is_fine)
        code.emit(f"muls {value}, {whole}", *[f"adds {value}, r3"] * recipe.is_fine)
    code.emit(
        "adds r1, r2", "add r1, r11", f"asrs r1, #{recipe.line.shift}", "asrs r2, r1, #31", "bics r1, r2"
    )
    code.emit(f"subs r1, #{recipe.high - recipe.low}", "asrs r2, r1, #31", "ands r1, r2")
    code.add("r1", recipe.high, "r2")


def _multiply(code: Thumb, recipe: _Product) -> None:
    for value, zero in zip(("r1", "r2"), recipe.zeros, strict=True):
        code.add(value, -zero, "r3")
    code.emit("muls r1, r2", *["add r1, r11"] * bool(recipe.bias))
    recipe.scaling.apply(code)
