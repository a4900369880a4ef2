"""Chooses kernels for operations that read or write some channels of wider pixels, which not every kernel can."""

from collections.abc import Iterator

from cyclebook.compiler.dsp.winograd import ALWAYS_SPARE_BYTES
from cyclebook.compiler.kernels import expected_cycles, fastest
from cyclebook.compiler.passes.runs import FromRuns
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.strided import Strided

SOME_ROOM = 2048


def can_stride(operation: Strided, reading: bool) -> bool:
    """All but hybrid layers can, which quantise their input as a whole."""
    return not (isinstance(operation, Convolution) and operation.is_hybrid)


def strides_for_free(operation: Strided, reading: bool) -> bool:
    """A layer that mixes channels keeps its kernel if it writes a share, or reads one through a 1 x 1 window."""
    if not isinstance(operation, Convolution) or not operation.mixes_channels or operation.is_hybrid:
        return False
    return not reading or (operation.window.taps == 1 and not operation.window.is_padded)


def quickest(
    operation: Operation, tuning: Tuning, room: int, shared: bool = False, overlaps: bool = True
) -> list[Call]:
    """`overlaps` says whether its output may lie over its input."""
    if isinstance(operation, FromRuns):
        return _from_runs(operation, tuning, room, shared)
    chosen = fastest(operation, tuning, room, shared) or operation.lower()
    if not isinstance(operation, Convolution) or not operation.has_shares:
        return chosen
    if not overlaps and tuning.goal == "speed":
        variants = chosen, *_apart(operation, tuning, room, shared)
        chosen = min(variants, key=lambda calls: expected_cycles(calls, tuning))
    ends = {"input": operation.source.of(operation.input), "output": operation.target.of(operation.output)}
    return [call.given(**ends) for call in chosen]


def _from_runs(operation: FromRuns, tuning: Tuning, room: int, shared: bool) -> list[Call]:
    """`room` leaves out the join, which the portable kernel has to build."""
    conv, more = operation.as_gathered, operation.join.output.nbytes
    calls = fastest(conv, tuning, room + more, shared) or []
    if [call.kernel for call in calls] == ["conv_dsp"]:
        return [operation.gathering(calls[0], tuning)]
    return operation.after_copying(quickest(operation.conv, tuning, room, shared))


def _apart(conv: Convolution, tuning: Tuning, room: int, shared: bool) -> Iterator[list[Call]]:
    """Kernels count their lead against the room, and with wide pixels it is long. Here it costs nothing."""
    allowance = ALWAYS_SPARE_BYTES + conv.output.nbytes
    for _ in range(2):  # the first try tells how long the lead is
        if not (calls := fastest(conv, tuning, room + allowance, shared)):
            return
        if sum(each.nbytes for each in calls[0].scratch) <= max(room, ALWAYS_SPARE_BYTES):
            yield calls
            return
        allowance = max(calls[0].leads.get(conv.input, 0) - conv.leads[conv.input], 0)
