"""Builds routines on values of 16 bits, two to a register, and scales them exactly as `cb_rescale` does."""

from collections.abc import Iterator
from typing import NamedTuple

from cyclebook.board.schema import Core
from cyclebook.compiler.assembly import FLAGS, Code, Pointer
from cyclebook.compiler.schedule import Instruction, Unit
from cyclebook.model.fixed_point import split_multiplier

LONGEST_SHIFT = 30


class Unsuited(Exception):
    """A factor lies beyond what these instructions can scale by."""


class Half(NamedTuple):
    register: str
    letter: str  # "b" for the bottom half and "t" for the top, as in the mnemonics


def halves_of(words: list[str], count: int) -> list[Half]:
    return [Half(words[n // 2], "bt"[n % 2]) for n in range(count)]


class HalfCode(Code):
    def __init__(self, core: Core, *unused_arguments: str) -> None:
        super().__init__(core, *unused_arguments)
        self._kept: dict[int, str] = {}

    def kept(self, value: int) -> str:
        """A register that holds this to the end. The first call must come before any loop."""
        if value not in self._kept:
            self._kept[value] = self.constant(value)
        return self._kept[value]

    def load_halves(self, pointer: Pointer, indices: range) -> list[Half]:
        """An odd last value has a register to itself."""
        words = [
            self.load(pointer, 2 * n, kind="word" if n + 1 in indices else "int16") for n in indices[::2]
        ]
        return halves_of(words, len(indices))

    def look_up(self, table: str, index: str) -> str:
        """Replaces an index with that half of a table and the next."""
        text = f"ldr     {index}, [{table}, {index}, lsl #1]"
        self._block.append(Instruction(text, Unit.LOAD, (index,), (table, index), from_flash=True))
        return index

    def spend(self, halves: list[Half]) -> Iterator[tuple[str, Half]]:
        """Each half with a register for its result: its own, if it is the last to need that."""
        for index, half in enumerate(halves):
            is_needed = any(later.register == half.register for later in halves[index + 1 :])
            yield self.take() if is_needed else half.register, half

    def choose(self, comparison: str, target: str, compared: tuple[str, str], larger: bool) -> str:
        """The larger or smaller of each lane. The two instructions must stay together."""
        spare, (a, b) = self.take(), compared
        text = (
            f"{comparison:7} {spare}, {a}, {b}\nsel     {target}, {', '.join((a, b) if larger else (b, a))}"
        )
        self._block.append(Instruction(text, Unit.SIMD, (target, spare, FLAGS), compared))
        self.release(spare)
        return target


class Line:
    """Scales a half, but for a last `shift` to the right. SMLAW keeps 15 bits to spare for both roundings.

    `signs` are those that the result must be right for, besides zero.
    """

    def __init__(self, code: HalfCode, factor: float, signs: str = "+-", zero: int = 0) -> None:
        multiplier, exponent = split_multiplier(factor)
        self.code, self.shift, rounds_twice = code, 15 - exponent, exponent < 0
        if not 0 < self.shift <= LONGEST_SHIFT:
            raise Unsuited
        offset = (2 * zero + 1 << self.shift - 1) + rounds_twice * (-1 if signs == "-" else 1) * (1 << 14)
        if abs(offset) + multiplier // 2 + (1 << 15) >= 1 << 31:
            raise Unsuited
        self.multiplier, self.offset = code.kept(multiplier), code.kept(offset)
        self.goes_by_sign = rounds_twice and signs == "+-"

    def emit(self, target: str, x: Half) -> str:
        code, offset = self.code, self.offset
        if self.goes_by_sign:
            offset = code.take()
            if x.letter == "b":
                code.emit("sub", offset, self.offset, code.emit("and", offset, x.register, 1 << 15))
            else:
                code.emit(
                    "add", offset, self.offset, code.emit("asr", offset, x.register, 31), shift="lsl #15"
                )
            code.release(offset)
        return code.emit(f"smlaw{x.letter}", target, self.multiplier, x.register, offset)


class Shrinking:
    """Scales a word of at most 2^30 in place, but for a last `shift` to the right."""

    def __init__(self, code: HalfCode, factor: float, shows_negatives: bool = True) -> None:
        multiplier, exponent = split_multiplier(factor)
        if not 0 < -exponent <= LONGEST_SHIFT:
            raise Unsuited
        self.code, self.shift, self.shows_negatives = code, -exponent, shows_negatives
        self.multiplier = code.kept(2 * multiplier)  # which SMMLAR takes for 2^32 less

    def emit(self, x: str) -> str:
        code = self.code
        rest = code.emit("add", code.take(), x, 1 << self.shift - 1)
        if self.shows_negatives:
            code.emit("add", rest, rest, x, shift="asr #31")
        code.release(rest)
        return code.emit("smmlar", x, x, self.multiplier, rest)
