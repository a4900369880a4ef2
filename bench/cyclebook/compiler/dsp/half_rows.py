"""Value-by-value layers on int16, and those on bytes that are quickest when widened to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from cyclebook.compiler.assembly import OutOfRegisters
from cyclebook.compiler.dsp.halves import Half, HalfCode, Line, Shrinking, Unsuited, halves_of
from cyclebook.compiler.dsp.rows import FEWEST_VALUES, RowGenerator, Rows, call_on_values
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Routine
from cyclebook.model.fixed_point import Clamp, rescale, split_multiplier
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.strided import ValueByValue
from cyclebook.model.operators.unary import Function
from cyclebook.model.tensor import Tensor

TYPES = "int8", "uint8", "int16"
MOST_CONSTANTS = 256  # that may take twice the flash


@dataclass(frozen=True)
class Formula:
    """All that a routine depends on, besides its loops."""

    kind: Arithmetic | None
    dtype: str  # of the inputs
    zeros: tuple[int, ...]  # of each input, and last of the output
    factors: tuple[float, ...]
    saturation: Saturation

    @classmethod
    def of(
        cls, tensors: Sequence[Tensor], clamp: Clamp, factors: Sequence[float], kind: Arithmetic | None = None
    ) -> Self | None:
        if any(
            each.dtype.name not in TYPES or (each.dtype == np.int16 and each.zero_point) for each in tensors
        ):
            return None
        zeros = tuple(each.zero_point for each in tensors)
        return cls(kind, tensors[0].dtype.name, zeros, tuple(factors), Saturation.of(tensors[-1], clamp))

    @property
    def finer(self) -> int:
        """The operand of a sum that has the smaller scale."""
        return int(self.factors[1] < self.factors[0])

    @property
    def shows_negatives(self) -> bool:
        return self.saturation.low is None or self.saturation.low < self.zeros[-1]


Maker = Callable[[Rows, Formula, Tuning, int], RowGenerator]


def binary_on_halves(binary: Binary, rows: Rows, tuning: Tuning) -> Call | None:
    whole, generator = binary.original, _GENERATORS.get(binary.kind)
    formula = Formula.of([*whole.inputs, whole.output], binary.clamp, binary.factors()[1:], binary.kind)
    if not generator or not formula or (rows.size == 1 and generator not in (_Extreme, _Prelu)):
        return None
    if generator is _Sum and (call := _plus_constants(binary, rows, formula, tuning)):
        return call
    routine = _routine(generator, rows, formula, tuning)
    return rows.call("binary_halves", binary, routine) if routine else None


def _plus_constants(binary: Binary, rows: Rows, formula: Formula, tuning: Tuning) -> Call | None:
    """Where the operand that needs rounding is one constant row, as a bias is, that is done now."""
    side, headroom = formula.finer, binary.factors()[0]
    data = binary.inputs[side].data
    if data is None or data.size != rows.length or data.size > MOST_CONSTANTS or not rows.along[side]:
        return None
    if tuning.goal == "size":
        return None
    terms = rescale(data.ravel().astype(np.int64) << headroom, formula.factors[side]).astype(np.int32)
    rows = replace(rows, along=(rows.along[0], 4) if side else (4, rows.along[1]))
    routine = _routine(_SumWithConstants, rows, formula, tuning)
    return rows.call("binary_halves", binary, routine).given(**{"ab"[side]: terms}) if routine else None


def rescaled_on_halves(operation: Function | Convert, tuning: Tuning) -> Call | None:
    """Any of the ReLUs, or a change of scale."""
    x, output = operation.original.input, operation.original.output
    slope, clamp = (
        (operation.slope, operation.clamp) if isinstance(operation, Function) else (1, output.limits)
    )
    formula = Formula.of([x, output], clamp, [x.scale * each / output.scale for each in (1, slope)])
    return value_by_value("rescale_halves", _Rescaled if slope == 1 else _Leaky, operation, formula, tuning)


def value_by_value(
    label: str,
    generator: Maker,
    operation: ValueByValue,
    formula: Formula | None,
    tuning: Tuning,
) -> Call | None:
    if not formula or operation.count < FEWEST_VALUES:
        return None
    routine = _routine(generator, Rows.of_values(operation), formula, tuning)
    return call_on_values(label, operation, routine) if routine else None


@cache
def _routine(generator: Maker, rows: Rows, formula: Formula, tuning: Tuning) -> Routine | None:
    """More values under way hide more waits, if there are registers for them."""
    for together in (2,) if tuning.goal == "size" else (4, 2):
        try:
            return generator(rows, formula, tuning, together).generate()
        except OutOfRegisters:
            continue
        except Unsuited:
            break
    return None


class HalfGenerator(RowGenerator):
    code: HalfCode
    shift = 0  # that the results still need
    saturates = True  # or else they are outputs already

    def __init__(self, rows: Rows, formula: Formula, tuning: Tuning, together: int) -> None:
        super().__init__(rows, tuning, HalfCode(tuning.core, "r3"))
        self.formula, self.together, self.size = formula, together, np.dtype(formula.dtype).itemsize
        self.prepare()

    def prepare(self) -> None:
        """Loads the constants."""
        raise NotImplementedError

    def results(self, indices: range) -> list[str]:
        raise NotImplementedError

    def run(self, indices: range) -> None:
        code, size = self.code, self.rows.size
        for first in indices[:: self.together]:
            values = self.results(range(first, min(first + self.together, indices.stop)))
            for value in values if self.saturates else ():
                self.formula.saturation.emit(code, value, self.shift)
            emit_store(code, values, self.output, size * first, size, self.tuning.whole_words)
            code.release(*values)

    def term(self, side: int, index: int) -> str:
        return self.halves(side, range(1))[0].register

    def halves(self, side: int, indices: range) -> list[Half]:
        """An operand's values, less its zero point."""
        if side in self.held:
            return [Half(self.held[side], "b")] * len(indices)
        if self.size == 2:
            return self.code.load_halves(self.sources[side], indices)
        return halves_of(
            [self._widened(side, first, first + 1 in indices) for first in indices[::2]], len(indices)
        )

    def _widened(self, side: int, index: int, is_pair: bool) -> str:
        code, dtype = self.code, self.formula.dtype
        word = code.load(self.sources[side], index, kind="int16" if is_pair else dtype)
        if not is_pair:
            return code.add(word, word, -self.formula.zeros[side])
        code.emit("pkhbt", word, word, word, shift="lsl #8")
        return code.emit("sxtab16" if dtype == "int8" else "uxtab16", word, self.less_zero(side), word)

    def less_zero(self, side: int) -> str:
        return self.code.kept(0x10001 * (-self.formula.zeros[side] & 0xFFFF))

    def products(self, a: list[Half], b: list[Half]) -> list[str]:
        """Uses up both, of which only the second may be held."""
        code = self.code
        pairs = zip(code.spend(a), b, strict=True)
        values = [code.emit(f"smul{x.letter}{y.letter}", to, x.register, y.register) for (to, x), y in pairs]
        code.release(
            *(each for each in dict.fromkeys(y.register for y in b) if each not in self.held.values())
        )
        return values

    def parted(self, x: list[Half]) -> list[Half]:
        """Takes the positive values out, and leaves the negative ones."""
        code = self.code
        words = {each: code.take() for each in dict.fromkeys(half.register for half in x)}
        for word, positive in words.items():
            code.emit("ssub16", word, word, code.emit("usat16", positive, 15, word))
        return [Half(words[each.register], each.letter) for each in x]


class _Product(HalfGenerator):
    instructions = 7

    def prepare(self) -> None:
        self.scaling = Shrinking(self.code, self.formula.factors[2], self.formula.shows_negatives)
        self.shift = self.scaling.shift

    def results(self, indices: range) -> list[str]:
        first = int(0 in self.held)
        values = self.products(self.halves(first, indices), self.halves(1 - first, indices))
        return [self.scaling.emit(each) for each in values]


class _Sum(HalfGenerator):
    """Brings both operands to one scale. The factor of the coarser is a half, and needs no rounding."""

    instructions = 11

    def prepare(self) -> None:
        code, (*factors, last) = self.code, self.formula.factors
        self.finer = self.formula.finer
        self.quarter, self.shifts = code.kept(1 << 14), [0, 0]
        multiplier, exponent = split_multiplier(factors[self.finer])
        if not multiplier:
            raise Unsuited
        if exponent:
            self.shifts[self.finer] = -exponent
            self.multiplier, self.offset = code.kept(multiplier), code.kept(1 << -exponent - 1)
        self.scaling = Shrinking(code, last, self.formula.shows_negatives)
        self.shift = self.scaling.shift

    def scaled(self, side: int, target: str, x: Half) -> str:
        """But for that side's shift."""
        code = self.code
        if not self.shifts[side]:
            return code.emit(f"smul{x.letter}b", target, x.register, self.quarter)
        if x.letter == "b":
            code.emit("lsl", target, x.register, 16)
        else:
            code.emit("pkhtb", target, x.register, self.quarter, shift="asr #16")  # clears the bottom half
        offset = code.emit("add", code.take(), self.offset, target, shift="asr #31")
        code.release(offset)
        return code.emit("smmlar", target, target, self.multiplier, offset)

    def term(self, side: int, index: int) -> str:
        return self.shifted(side, self.terms(side, range(1))[0])

    def terms(self, side: int, indices: range) -> list[str]:
        return [self.scaled(side, *each) for each in self.code.spend(self.halves(side, indices))]

    def shifted(self, side: int, x: str) -> str:
        return self.code.emit("asr", x, x, self.shifts[side]) if self.shifts[side] else x

    def sums(self, indices: range) -> list[str]:
        code, side = self.code, 1 - self.finer if self.finer in self.held else self.finer
        mnemonic = "add" if self.formula.kind == Arithmetic.ADD else "sub" if side else "rsb"
        shift = f"asr #{self.shifts[side]}" if self.shifts[side] else ""
        values = self.terms(side, indices)
        for n in range(0, len(indices), 2):
            moving = [] if self.held else self.terms(1 - side, indices[n : n + 2])
            others = [self.shifted(1 - side, each) for each in moving] or [self.held[1 - side]] * 2
            for value, other in zip(values[n : n + 2], others, strict=False):
                code.emit(mnemonic, value, other, value, shift=shift)
            code.release(*moving)
        return values

    def results(self, indices: range) -> list[str]:
        return [self.scaling.emit(each) for each in self.sums(indices)]


class _SumWithConstants(_Sum):
    instructions = 8

    def prepare(self) -> None:
        self.finer, self.quarter, self.shifts = self.formula.finer, self.code.kept(1 << 14), [0, 0]
        self.scaling = Shrinking(self.code, self.formula.factors[2], self.formula.shows_negatives)
        self.shift = self.scaling.shift

    def terms(self, side: int, indices: range) -> list[str]:
        if side != self.finer:
            return super().terms(side, indices)
        return [self.code.load(self.sources[side], 4 * index) for index in indices]


class _SquaredDifference(_Sum):
    def prepare(self) -> None:
        *factors, last = self.formula.factors
        self.finer, self.lines = self.formula.finer, [Line(self.code, each) for each in factors]
        self.scaling = Shrinking(self.code, last, shows_negatives=False)
        self.shifts, self.shift = [line.shift for line in self.lines], self.scaling.shift

    def scaled(self, side: int, target: str, x: Half) -> str:
        return self.lines[side].emit(target, x)

    def results(self, indices: range) -> list[str]:
        return [self.scaling.emit(self.code.emit("mul", each, each, each)) for each in self.sums(indices)]


class _Extreme(HalfGenerator):
    """A word at a time."""

    instructions = 3

    def prepare(self) -> None:
        self.together = 4 // self.size

    def term(self, side: int, index: int) -> str:
        word = self.code.load(self.sources[side], 0, kind=self.formula.dtype)
        for bits in (8, 16)[self.size - 1 :]:
            self.code.emit("bfi", word, word, bits, bits)
        return word

    def run(self, indices: range) -> None:
        code, dtype = self.code, self.formula.dtype
        comparison = {"int8": "ssub8", "uint8": "usub8", "int16": "ssub16"}[dtype]
        position, end = self.size * indices.start, self.size * indices.stop
        while position < end:
            size, kind = next(
                each for each in ((4, "word"), (2, "int16"), (1, dtype)) if each[0] <= end - position
            )
            words = {n: code.load(self.sources[n], position, kind=kind) for n in (0, 1) if n not in self.held}
            both, result = words | self.held, next(iter(words.values()))
            code.choose(comparison, result, (both[0], both[1]), self.formula.kind == Arithmetic.MAXIMUM)
            code.store(result, self.output, position, size)
            code.release(*words.values())
            position += size


class _Rescaled(HalfGenerator):
    instructions, operands = 5, 1

    def prepare(self) -> None:
        signs = "+-" if self.formula.shows_negatives else "+"
        self.line = Line(self.code, self.formula.factors[0], signs, self.formula.zeros[-1])
        self.shift = self.line.shift
        if self.size == 1:
            self.less_zero(0)

    def results(self, indices: range) -> list[str]:
        return [self.line.emit(*each) for each in self.code.spend(self.halves(0, indices))]


class _Leaky(_Rescaled):
    """A line for the positive part, and one for the negative. One of the two is zero."""

    instructions = 8

    def prepare(self) -> None:
        above, below = self.formula.factors
        self.line, self.below = Line(self.code, above, "+"), Line(self.code, abs(below), "-")

    def results(self, indices: range) -> list[str]:
        code, mnemonic = self.code, "sub" if self.formula.factors[1] < 0 else "add"
        positive = self.parted(negative := self.halves(0, indices))
        values = [
            code.emit("asr", to, self.line.emit(to, x), self.line.shift) for to, x in code.spend(positive)
        ]
        for value, (target, x) in zip(values, code.spend(negative), strict=True):
            code.emit(mnemonic, value, value, self.below.emit(target, x), shift=f"asr #{self.below.shift}")
            code.release(target)
        return values


class _Prelu(HalfGenerator):
    """The same, where the negative part is multiplied by the second operand."""

    instructions = 12

    def prepare(self) -> None:
        if not self.rows.along[0]:
            raise Unsuited
        above, _, below = self.formula.factors
        self.line, self.below = (
            Line(self.code, above, "+", self.formula.zeros[-1]),
            Shrinking(self.code, below),
        )
        for side in (0, 1) if self.size == 1 else ():
            self.less_zero(side)

    def results(self, indices: range) -> list[str]:
        code = self.code
        positive = self.parted(negative := self.halves(0, indices))
        values = self.products(negative, self.halves(1, indices))
        for value, (target, x) in zip(values, code.spend(positive), strict=True):
            code.emit("asr", target, self.line.emit(target, x), self.line.shift)
            code.emit("add", value, target, self.below.emit(value), shift=f"asr #{self.below.shift}")
            code.release(target)
        return values


_GENERATORS: dict[Arithmetic, Maker] = {
    **dict.fromkeys((Arithmetic.ADD, Arithmetic.SUB), _Sum),
    **dict.fromkeys((Arithmetic.MINIMUM, Arithmetic.MAXIMUM), _Extreme),
    Arithmetic.MUL: _Product,
    Arithmetic.SQUARED_DIFFERENCE: _SquaredDifference,
    Arithmetic.PRELU: _Prelu,
}
