"""Joins neighbouring element-wise operations on floats, such as a recurrent cell's gates, into one pass each."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, pairwise

from cyclebook.compiler.passes.flow import Changes, Flow
from cyclebook.compiler.passes.formula_writer import (
    CURVES,
    SUMS,
    FormulaWriter,
    count_of,
    operands_of,
    owns_output,
)
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.recurrent import Gates
from cyclebook.model.operators.unary import Function
from cyclebook.model.tensor import Tensor

FEWEST_VALUES = 8  # for an operation that stands alone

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
            writer = FormulaWriter(flow, inner, end)
            is_alone = writer.operations == 1 and isinstance(end, Binary) and end.clamp == end.output.limits
            is_short = writer.operations == 1 and count_of(end) < FEWEST_VALUES
            if not (is_alone or is_short) and writer.fits and (call := writer.call(tuning)):
                changes[end] = Formula(list(writer.sources), end.output, call, layer=end.layer)
    return changes


def _alike(flow: Flow) -> Iterator[tuple[list[Operation], set[Tensor]]]:
    """A run stores all that the last one like it had to, so that a layer's last step needs no code of its own."""
    stored: dict[object, list[bool]] = {}
    for run in _runs(flow):
        form = tuple((type(each), getattr(each, "kind", None), count_of(each)) for each in run)
        inner = _inner(flow, run, set(compress(run, stored.get(form, ()))))
        stored[form] = [each.output not in inner for each in run]
        yield run, inner


def _runs(flow: Flow) -> Iterator[list[Operation]]:
    """Nothing else comes between those of a run, so any of them can wait until a later one needs it."""
    run: list[Operation] = []
    for operation in (each for each in flow.operations if not each.is_view):
        if suits := _suits(operation):
            run.append(operation)
        if run and not (suits and owns_output(flow, operation)):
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


def _inner(flow: Flow, run: list[Operation], kept: set[Operation]) -> set[Tensor]:
    """The outputs that are never stored: only the run needs them, and no value is then worked out twice."""
    inner: set[Tensor] = set()
    demands: dict[Tensor, set[Demand]] = defaultdict(set)
    members = {each for each in run if not isinstance(each, Gates)}
    for operation in reversed(run):
        output, wanted = operation.output, demands[operation.output]
        spans = sorted((first, first + 4 * count_of(end)) for end, first in wanted)
        is_apart = all(one[1] <= other[0] for one, other in pairwise(spans))
        is_free = operation in members and operation not in kept and owns_output(flow, operation)
        if is_free and is_apart and _read_by(flow, output, members):
            inner.add(output)
            if not all(FormulaWriter(flow, inner, end).fits for end in {end for end, _ in wanted}):
                inner.remove(output)
        for tensor, offset in operands_of(flow, operation):
            readers = wanted if output in inner else {(operation, 0)}
            demands[tensor] |= {(end, first + offset) for end, first in readers}
    return inner


def _read_by(flow: Flow, tensor: Tensor, members: set[Operation]) -> bool:
    return tensor not in flow.outputs and all(
        _read_by(flow, each.output, members) if each.is_view else each in members
        for each in flow.readers[tensor]
    )
