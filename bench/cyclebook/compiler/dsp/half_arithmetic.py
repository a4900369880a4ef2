"""A generator for each kind of value-by-value arithmetic on int16."""

from cyclebook.compiler.dsp.half_generator import HalfGenerator
from cyclebook.compiler.dsp.halves import Half, Line, Shrinking, Unsuited
from cyclebook.model.fixed_point import split_multiplier
from cyclebook.model.operators.binary import Arithmetic


class Product(HalfGenerator):
    instructions = 7

    def prepare(self) -> None:
        self.scaling = Shrinking(self.code, self.formula.factors[2], self.formula.shows_negatives)
        self.shift = self.scaling.shift

    def results(self, indices: range) -> list[str]:
        first = int(0 in self.held)
        values = self.products(self.halves(first, indices), self.halves(1 - first, indices))
        return [self.scaling.emit(each) for each in values]


class Sum(HalfGenerator):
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


class SumWithConstants(Sum):
    instructions = 8

    def prepare(self) -> None:
        self.finer, self.quarter, self.shifts = self.formula.finer, self.code.kept(1 << 14), [0, 0]
        self.scaling = Shrinking(self.code, self.formula.factors[2], self.formula.shows_negatives)
        self.shift = self.scaling.shift

    def terms(self, side: int, indices: range) -> list[str]:
        if side != self.finer:
            return super().terms(side, indices)
        return [self.code.load(self.sources[side], 4 * index) for index in indices]


class SquaredDifference(Sum):
    def prepare(self) -> None:
        *factors, last = self.formula.factors
        self.finer, self.lines = self.formula.finer, [Line(self.code, each) for each in factors]
        self.scaling = Shrinking(self.code, last, shows_negatives=False)
        self.shifts, self.shift = [line.shift for line in self.lines], self.scaling.shift

    def scaled(self, side: int, target: str, x: Half) -> str:
        return self.lines[side].emit(target, x)

    def results(self, indices: range) -> list[str]:
        return [self.scaling.emit(self.code.emit("mul", each, each, each)) for each in self.sums(indices)]


class Extreme(HalfGenerator):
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


class Rescaled(HalfGenerator):
    instructions, operands = 5, 1

    def prepare(self) -> None:
        signs = "+-" if self.formula.shows_negatives else "+"
        self.line = Line(self.code, self.formula.factors[0], signs, self.formula.zeros[-1])
        self.shift = self.line.shift
        if self.size == 1:
            self.less_zero(0)

    def results(self, indices: range) -> list[str]:
        return [self.line.emit(*each) for each in self.code.spend(self.halves(0, indices))]


class Leaky(Rescaled):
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


class Prelu(HalfGenerator):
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
