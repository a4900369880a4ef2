"""Joins neighbouring element-wise operations on floats, such as a recurrent cell's gates, into one pass each."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from cyclebook.compiler.dsp.float_formula import (
    Kind,
    Term,
    bits_of,
    formula_routine,
    instructions_in,
    numbers_in,
)
from cyclebook.compiler.passes.flow import Changes, Flow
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
FEWEST_VALUES = 8  # for an operation that stands alone
CALLER_INSTRUCTIONS = 12
SUMS: dict[Arithmetic, Kind] = {
    Arithmetic.ADD: "vadd",
    Arithmetic.SUB: "vsub",
    Arithmetic.MUL: "vmul",
    Arithmetic.SQUARED_DIFFERENCE: "vsub",
}
CURVES: dict[Curve, Kind] = {Curve.LOGISTIC: "logistic", Curve.TANH: "tanh"}

Place = tuple[Tensor, int]  # a tensor that owns its bytes, and an offset in them
Demand = tuple[Operation, int]  # the end of a formula, and the byte of a tensor from which it reads


@dataclass(eq=False)
class Formula(Operation):
    """Only a core with an FPU gets one, so it has no portable kernel."""

    call: Call

    def lower(self) -> list[Call]:
        return [self.call]


def join_formulas(flow: Flow, tuning: Tuning) -> Changes:
    changes: dict[Operation, Operation] = {}
    for run, inner in _alike(flow) if tuning.uses_fpu else ():
        for end in (each for each in run if each.output not in inner):
            writer = _Writer(flow, inner, end)
            is_alone = writer.operations == 1 and isinstance(end, Binary) and end.clamp == end.output.limits
            is_short = writer.operations == 1 and _count(end) < FEWEST_VALUES
            if not (is_alone or is_short) and writer.fits and (call := writer.call(tuning)):
                changes[end] = Formula(list(writer.sources), end.output, call, layer=end.layer)
    return changes


def _alike(flow: Flow) -> Iterator[tuple[list[Operation], set[Tensor]]]:
    """A run stores all that the last one like it had to, so that a layer's last step needs no code of its own."""
    stored: dict[object, list[bool]] = {}
    for run in _runs(flow):
        form = tuple((type(each), getattr(each, "kind", None), _count(each)) for each in run)
        inner = _inner(flow, run, set(compress(run, stored.get(form, ()))))
        stored[form] = [each.output not in inner for each in run]
        yield run, inner


def _runs(flow: Flow) -> Iterator[list[Operation]]:
    """Nothing else comes between those of a run, so any of them can wait until a later one needs it."""
    run: list[Operation] = []
    for operation in (each for each in flow.operations if not each.is_view):
        if suits := _suits(operation):
            run.append(operation)
        if run and not (suits and _owns_output(flow, operation)):
            yield run
            run = []
    yield run


def _suits(operation: Operation) -> bool:
    if not operation.output.is_float or not operation.activations:
        return False
    if isinstance(operation, Binary) and operation.kind in SUMS and len(loops := operation.loops) == 1:
        ((_, *steps, out_step),) = loops
        operands = zip(operation.inputs, steps, strict=True)
        return out_step == 1 and all(step == 1 or _is_number(each) for each, step in operands)
    if isinstance(operation, Function):
        return operation.curve in CURVES and not operation.has_shares
    return isinstance(operation, Gates) and operation.output.shape[0] == 1


def _is_number(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.size == 1


def _count(operation: Operation) -> int:
    return operation.count if isinstance(operation, Binary) else operation.output.size


def _owns_output(flow: Flow, operation: Operation) -> bool:
    return operation.output not in flow.written_again and _count(operation) == operation.output.size


def _operands(flow: Flow, operation: Operation) -> list[Place]:
    shares = (operation.reads, operation.reads_second) if isinstance(operation, Binary) else (None,) * 3
    places = zip(map(flow.place, operation.inputs), shares, strict=False)
    return [(tensor, offset + (4 * share.first if share else 0)) for (tensor, offset), share in places]


def _inner(flow: Flow, run: list[Operation], kept: set[Operation]) -> set[Tensor]:
    """The outputs that are never stored: only the run needs them, and no value is then worked out twice."""
    inner: set[Tensor] = set()
    demands: dict[Tensor, set[Demand]] = defaultdict(set)
    members = {each for each in run if not isinstance(each, Gates)}
    for operation in reversed(run):
        output, wanted = operation.output, demands[operation.output]
        spans = sorted((first, first + 4 * _count(end)) for end, first in wanted)
        is_apart = all(one[1] <= other[0] for one, other in pairwise(spans))
        is_free = operation in members and operation not in kept and _owns_output(flow, operation)
        if is_free and is_apart and _read_by(flow, output, members):
            inner.add(output)
            if not all(_Writer(flow, inner, end).fits for end in {end for end, _ in wanted}):
                inner.remove(output)
        for tensor, offset in _operands(flow, operation):
            readers = wanted if output in inner else {(operation, 0)}
            demands[tensor] |= {(end, first + offset) for end, first in readers}
    return inner


def _read_by(flow: Flow, tensor: Tensor, members: set[Operation]) -> bool:
    return tensor not in flow.outputs and all(
        _read_by(flow, each.output, members) if each.is_view else each in members
        for each in flow.readers[tensor]
    )


class _Writer:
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
        return any(0 < first - offset < 4 * _count(self.end) for offset in read)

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
        if not (routine := formula_routine(terms, _count(self.end), tuning)):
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
            dict.fromkeys(self.sources, 0) if _owns_output(self.flow, self.end) else {},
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
        places = _operands(self.flow, operation)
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
