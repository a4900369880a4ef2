"""A formula of floats, worked out value by value in registers. Its curves are those of curves.h, step for step."""

import contextlib
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from cyclebook.compiler.assembly import FLAGS, INSTRUCTION_BYTES, OutOfRegisters, Pointer
from cyclebook.compiler.dsp.float_code import REGISTERS, FloatCode
from cyclebook.compiler.tuning import FETCH_CYCLES, SMALLEST_LOOP, Tuning
from cyclebook.model.call import Routine

Kind = Literal["load", "number", "vadd", "vsub", "vmul", "at least", "at most", "logistic", "tanh"]

CURVE_INSTRUCTIONS = {"logistic": 30, "tanh": 38, "at least": 4, "at most": 4}
LANES = 1, 2, 3, 4, 8
DIVISION_CYCLES = 14  # beyond what the scheduler expects
LOG2_E, ROUNDER, LN2_HIGH, LN2_LOW = 1.44269504, 12582912.0, 0.693359375, 2.12194440e-4
SERIES = 1 / 5040, 1 / 720, 1 / 120, 1 / 24, 1 / 6, 0.5
CURVE_NUMBERS = LOG2_E, ROUNDER, LN2_HIGH, LN2_LOW, *SERIES, 1.0, 2.0
NEAR_ZERO, USUAL, OVERFLOWS = 0.34, 86.0, 88.72  # sizes of an exponent
FIRST_LABEL = 10  # the lower ones are the loops'


class Term(NamedTuple):
    """A load has its source and offset, a number its bits, and any other the earlier terms that it takes."""

    kind: Kind
    operands: tuple[int, ...]

    @property
    def takes(self) -> tuple[int, ...]:
        return () if self.kind in ("load", "number") else self.operands


Terms = tuple[Term, ...]  # the last is the result


def bits_of(value: float) -> int:
    return int(np.float32(value).view(np.uint32))


def instructions_in(terms: Terms) -> int:
    return sum(CURVE_INSTRUCTIONS.get(term.kind, 1) for term in terms)


def numbers_in(terms: Terms) -> list[int]:
    """The bits of those that the routine holds in registers, in the order in which r1 must have them."""
    has_curves = any(term.kind in ("logistic", "tanh") for term in terms)
    own = (term.operands[0] for term in terms if term.kind == "number")
    return list(dict.fromkeys([*map(bits_of, CURVE_NUMBERS * has_curves), *own]))


@cache
def formula_routine(terms: Terms, count: int, tuning: Tuning) -> Routine | None:
    """r0 lists the sources. More lanes wait less for each other's results, and take longer to fetch."""
    routines, room = [], tuning.code_bytes // (INSTRUCTION_BYTES * instructions_in(terms))
    for lanes in (each for each in LANES if each <= min(count, max(room, 1))):
        with contextlib.suppress(OutOfRegisters):
            routines.append(_Generator(terms, count, lanes, tuning).generate())
    fetching = FETCH_CYCLES if tuning.code_bytes == SMALLEST_LOOP else 0.5  # a larger cache may keep it

    def cycles(routine: Routine) -> float:
        overflow = tuning.refetching(routine.refetched(tuning.code_bytes))
        return routine.cycles + fetching * len(routine.lines) + overflow

    return min(routines, key=cycles, default=None)


class _Generator:
    def __init__(self, terms: Terms, count: int, lanes: int, tuning: Tuning) -> None:
        self.terms, self.count, self.lanes = terms, count, lanes
        self.curves = Counter(term.kind for term in terms if term.kind in ("logistic", "tanh"))
        numbers = numbers_in(terms)
        registers = len(numbers) + lanes * (4 * self.curves.total() + 3) + 2
        self.code = code = FloatCode(tuning.core, min(registers, REGISTERS), "r3", sums_products=False)
        self.numbers = dict(zip(numbers, code.load_floats("r1", len(numbers)), strict=True))
        sources = 1 + max(term.operands[0] for term in terms if term.kind == "load")
        self.sources = [Pointer(code.load(Pointer("r0"), 4 * n)) for n in range(sources)]
        self.output = Pointer("r2")
        code.release("r0", "r1")
        self.usual = code.constant(bits_of(USUAL) << 1) if self.curves else ""
        self.near_zero = code.constant(bits_of(NEAR_ZERO)) if self.curves["tanh"] else ""
        self.asides: list[list[str]] = []

    def generate(self) -> Routine:
        trips, rest = divmod(self.count, self.lanes)
        with self.code.loop(trips, dict.fromkeys((self.output, *self.sources), 4 * self.lanes)):
            self._values(range(self.lanes))
        self._values(range(self.count - rest, self.count))
        routine = self.code.finish(f"A formula of {len(self.terms)} terms on {self.count} floats")
        return replace(
            routine,
            lines=(*routine.lines, *(line for aside in self.asides for line in aside)),
            cycles=routine.cycles + DIVISION_CYCLES * self.curves.total() * self.count,
        )

    def _values(self, indices: range) -> None:
        """No store comes before any load, since the output may lie over an input."""
        code, uses = self.code, Counter(taken for term in self.terms for taken in term.takes)
        lanes: dict[int, list[str]] = {index: [] for index in indices}
        for term in self.terms:
            uses.subtract(term.takes)
            spent = [n for n in dict.fromkeys(term.takes) if not uses[n] and self.terms[n].kind != "number"]
            for index, values in lanes.items():
                values.append(self._term(term, index, [values[n] for n in term.takes]))
                code.release_floats(*(values[n] for n in spent))
        results = tuple(values[-1] for values in lanes.values())
        for index, result in zip(indices, results, strict=True):
            code.store_float(result, self.output, 4 * index, after=results)
        code.release_floats(*results)

    def _term(self, term: Term, index: int, taken: list[str]) -> str:
        code = self.code
        match term.kind:
            case "load":
                return code.load_float(self.sources[term.operands[0]], term.operands[1] + 4 * index)
            case "number":
                return self.numbers[term.operands[0]]
            case "logistic":
                return self._logistic(*taken)
            case "tanh":
                return self._tanh(*taken)
            case "at least" | "at most":
                return self._bounded(taken[0], "mi" if term.kind == "at least" else "gt", taken[1])
        return code.compute(term.kind, code.take_float(), *taken)

    def _number(self, value: float) -> str:
        return self.numbers[bits_of(value)]

    def _bounded(self, x: str, beyond: str, bound: str) -> str:
        result = self.code.compute("vmov.f32", self.code.take_float(), x)
        lines = f"vcmp.f32 {x}, {bound}", "vmrs    APSR_nzcv, fpscr", f"it      {beyond}"
        self.code.together([*lines, f"vmov{beyond}.f32 {result}, {bound}"], result, x, bound, result, FLAGS)
        return result

    def _logistic(self, x: str) -> str:
        code, one = self.code, self._number(1)
        whole, fraction, bits = self._falling(x)
        code.release_floats(fraction)
        code.release(bits)
        return code.compute("vdiv", whole, one, code.compute("vadd", whole, one, whole))

    def _tanh(self, x: str) -> str:
        code, twice = self.code, self.code.take_float()
        code.compute("vadd", twice, code.compute("vabs", twice, x), twice)
        whole, t, bits = self._falling(twice)
        choice = f"cmp     {bits}, {self.near_zero}", "it      hs"
        less_one = f"vsubhs.f32 {t}, {whole}, {self._number(1)}"
        code.together([*choice, less_one], t, t, whole, bits, self.near_zero, FLAGS)
        code.compute("vdiv", t, t, code.compute("vadd", whole, t, self._number(2)))
        signed = code.compute("vmov", code.take(), x)
        code.emit("bfi", signed, code.compute("vmov", bits, t), 0, 31)
        code.release_floats(twice, whole)
        code.release(bits, signed)
        return code.compute("vmov", t, signed)

    def _falling(self, x: str) -> tuple[str, str, str]:
        """e^-x; the same less one, where x is near zero; and the bits of x. n and r are cb_exp's, negated."""
        code, number = self.code, self._number
        n, r, t = (code.take_float() for _ in range(3))
        bits, power, whole = (code.take() for _ in range(3))
        code.compute("vsub", n, number(ROUNDER), code.compute("vmul", n, x, number(LOG2_E)))
        code.compute("vmov", power, n)
        code.compute("vsub", n, number(ROUNDER), n)
        code.compute("vsub", r, x, code.compute("vmul", r, n, number(LN2_HIGH)))
        code.compute("vadd", r, r, code.compute("vmul", n, n, number(LN2_LOW)))
        code.compute("vmul", n, r, r)
        so_far = number(SERIES[0])
        for coefficient in SERIES[1:]:
            so_far = code.compute("vsub", t, number(coefficient), code.compute("vmul", t, r, so_far))
        code.compute("vsub", r, code.compute("vmul", t, n, t), r)
        code.compute("vmov", whole, code.compute("vadd", t, number(1), r))
        code.emit("add", whole, whole, power, shift="lsl #23")
        self._mend(whole, code.compute("vmov", bits, x), power)
        code.release_floats(n)
        code.release(power, whole)
        return code.compute("vmov", t, whole), r, bits

    def _mend(self, whole: str, bits: str, spare: str) -> None:
        """Code out of the way gives 0 for a large x, which is as good as e^-x beside 1, and infinity as cb_exp does."""
        aside, back = (FIRST_LABEL + 2 * len(self.asides) + n for n in (0, 1))
        check = f"cmp     {self.usual}, {bits}, lsl #1", f"blo.w   {aside}f", f"{back}:"
        self.code.together(check, whole, whole, bits, spare, self.usual, FLAGS, floating=False)
        infinity, limit = bits_of(np.inf), bits_of(OVERFLOWS) << 1
        self.asides.append(
            [
                *(f"{aside}:", f"cmp     {bits}, #{infinity}", "itt     ls"),
                *(f"movls.w {whole}, #0", f"bls.w   {back}b"),
                *(f"movw    {spare}, #{limit & 0xFFFF}", f"movt    {spare}, #{limit >> 16}"),
                *(f"cmp     {spare}, {bits}, lsl #1", "it      ls"),
                *(f"movls   {whole}, #{infinity}", f"b.w     {back}b"),
            ]
        )
