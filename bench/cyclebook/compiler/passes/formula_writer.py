"""Turns float operations that feed one another into the terms of one routine."""

import numpy as np

from cyclebook.compiler.dsp.float_formula import (
    Kind,
    Term,
    bits_of,
    formula_routine,
    instructions_in,
    numbers_in,
)
from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Part
from cyclebook.model.fixed_point import Clamp
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.operators.recurrent import Gates
from cyclebook.model.operators.unary import Curve, Function
from cyclebook.model.tensor import Tensor

SOURCES = "abcde"  # as formula_fpu.h names them
MOST_INSTRUCTIONS, MOST_NUMBERS = 190, 16  # so that a loop fits the smallest cache, and the registers
CALLER_INSTRUCTIONS = 12
SUMS: dict[Arithmetic, Kind] = {
    Arithmetic.ADD: "vadd",
    Arithmetic.SUB: "vsub",
    Arithmetic.MUL: "vmul",
    Arithmetic.SQUARED_DIFFERENCE: "vsub",
}
CURVES: dict[Curve, Kind] = {Curve.LOGISTIC: "logistic", Curve.TANH: "tanh"}

Place = tuple[Tensor, int]  # a tensor that owns its bytes, and an offset in them


def count_of(operation: Operation) -> int:
    return operation.count if isinstance(operation, Binary) else operation.output.size


def owns_output(flow: Flow, operation: Operation) -> bool:
    return operation.output not in flow.written_again and count_of(operation) == operation.output.size


def operands_of(flow: Flow, operation: Operation) -> list[Place]:
    shares = (operation.reads, operation.reads_second) if isinstance(operation, Binary) else (None,) * 3
    places = zip(map(flow.place, operation.inputs), shares, strict=False)
    return [(tensor, offset + (4 * share.first if share else 0)) for (tensor, offset), share in places]


class FormulaWriter:
    """Writes out the formula that ends in one operation."""

    def __init__(self, flow: Flow, inner: set[Tensor], end: Operation) -> None:
        self.flow, self.inner, self.end = flow, inner, end
        self.terms: dict[Term, int] = {}
        self.sources: dict[Tensor, int] = {}
        self.results: dict[tuple[Operation, int], int] = {}
        self._result(end, 0)

    @property
    def operations(self) -> int:
        return len(self.results)

    @property
    def fits(self) -> bool:
        terms = tuple(self.terms)
        is_short = instructions_in(terms) <= MOST_INSTRUCTIONS and len(numbers_in(terms)) <= MOST_NUMBERS
        return is_short and len(self.sources) <= len(SOURCES) and not self._overtakes()

    def _overtakes(self) -> bool:
        """Whether it writes a share of some tensor where it has yet to read."""
        share, own = (
            self.end.writes if isinstance(self.end, Binary) else None,
            self.sources.get(self.end.output),
        )
        first = 4 * share.first if share else 0
        read = (term.operands[1] for term in self.terms if term.kind == "load" and term.operands[0] == own)
        return any(0 < first - offset < 4 * count_of(self.end) for offset in read)

    def call(self, tuning: Tuning) -> Call | None:
        """Each source is passed from the first byte that is read, so that a loop's steps share their routine."""
        loads = [term.operands for term in self.terms if term.kind == "load"]
        firsts = [
            min(offset for source, offset in loads if source == n) if tensor.data is None else 0
            for tensor, n in self.sources.items()
        ]
        terms = tuple(
            Term(kind, (each[0], each[1] - firsts[each[0]]) if kind == "load" else each)
            for kind, each in self.terms
        )
        if not (routine := formula_routine(terms, count_of(self.end), tuning)):
            return None
        sources = (Part(t, first) if first else t for t, first in zip(self.sources, firsts, strict=True))
        arguments: Arguments = {
            "routine": routine,
            "numbers": np.array(numbers, "<u4") if (numbers := numbers_in(terms)) else None,
            **dict.fromkeys(SOURCES),
            **dict(zip(SOURCES, sources, strict=False)),
            "output": self.end.arguments["output"] if isinstance(self.end, Binary) else self.end.output,
        }
        return Call(
            "formula_fpu",
            {"sources": len(self.sources)},
            arguments,
            routine.instructions + CALLER_INSTRUCTIONS,
            dict.fromkeys(self.sources, 0) if owns_output(self.flow, self.end) else {},
            cycles=routine.cycles + tuning.cycles(CALLER_INSTRUCTIONS),
            scheduled=routine.cycles,
        )

    def _term(self, kind: Kind, *operands: int) -> int:
        return self.terms.setdefault(Term(kind, operands), len(self.terms))

    def _value(self, place: Place, further: int) -> int:
        tensor, offset = place[0], place[1] + further
        if tensor in self.inner:
            return self._result(self.flow.maker[tensor], offset)
        if tensor.data is not None and tensor.size == 1:
            return self._term("number", bits_of(tensor.data.ravel()[0]))
        return self._term("load", self.sources.setdefault(tensor, len(self.sources)), offset)

    def _result(self, operation: Operation, offset: int) -> int:
        if (operation, offset) not in self.results:
            self.results[operation, offset] = self._worked_out(operation, offset)
        return self.results[operation, offset]

    def _worked_out(self, operation: Operation, offset: int) -> int:
        places = operands_of(self.flow, operation)
        if isinstance(operation, Gates):
            return self._gated(operation, *places)
        values = [self._value(place, offset) for place in places]
        if isinstance(operation, Function):
            return self._term(CURVES[operation.curve], *values)
        assert isinstance(operation, Binary)
        result = self._term(SUMS[operation.kind], *values)
        if operation.kind == Arithmetic.SQUARED_DIFFERENCE:
            result = self._term("vmul", result, result)
        return self._clamped(result, operation.clamp)

    def _gated(self, gates: Gates, a: Place, b: Place, cell: Place) -> int:
        """As cb_lstm_float."""

        def gate(which: int, curve: Kind = "logistic") -> int:
            sums = (self._value(each, which * gates.output.nbytes) for each in (a, b))
            return self._term(curve, self._term("vadd", *sums))

        if gates.gives_hidden:
            return self._term("vmul", self._term("tanh", self._value(cell, 0)), gate(3))
        kept = self._term("vmul", gate(1), self._value(cell, 0))
        result = self._term("vadd", kept, self._term("vmul", gate(0), gate(2, "tanh")))
        return self._clamped(result, (-gates.clip, gates.clip)) if gates.clip > 0 else result

    def _clamped(self, value: int, clamp: Clamp) -> int:
        kinds: tuple[Kind, Kind] = "at least", "at most"
        for kind, bound in zip(kinds, clamp, strict=True):
            value = (
                self._term(kind, value, self._term("number", bits_of(bound))) if np.isfinite(bound) else value
            )
        return value
