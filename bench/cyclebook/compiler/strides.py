"""Chooses kernels for operations that read or write some channels of wider pixels, which not every kernel can."""

from dataclasses import replace

from cyclebook.compiler.kernels import fastest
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
    if isinstance(operation, Convolution) and operation.has_shares and tuning.goal == "speed":
        operation = replace(operation, lies_apart=not overlaps)  # with wide pixels a lead is long
    return fastest(operation, tuning, room, shared) or operation.lower()


def _from_runs(operation: FromRuns, tuning: Tuning, room: int, shared: bool) -> list[Call]:
    """`room` leaves out the join, which the portable kernel has to build."""
    conv, more = operation.as_gathered, operation.join.output.nbytes
    calls = fastest(conv, tuning, room + more, shared) or []
    if [call.kernel for call in calls] == ["conv_dsp"]:
        return [operation.gathering(calls[0], tuning)]
    return operation.after_copying(quickest(operation.conv, tuning, room, shared))
