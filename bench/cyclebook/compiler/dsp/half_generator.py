"""What the generators of value-by-value routines on int16 share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cyclebook.compiler.dsp.halves import Half, HalfCode, halves_of
from cyclebook.compiler.dsp.rows import RowGenerator, Rows
from cyclebook.compiler.dsp.scaling import Saturation, emit_store
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.fixed_point import Clamp
from cyclebook.model.operators.binary import Arithmetic
from cyclebook.model.tensor import Tensor

TYPES = "int8", "uint8", "int16"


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
