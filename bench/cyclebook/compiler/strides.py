"""Chooses kernels for operations that may read or write some channels of wider pixels."""

from collections.abc import Sequence
from dataclasses import replace

from cyclebook.compiler.gathering import FromRuns
from cyclebook.compiler.kernels import fastest, first_cycles
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.strided import Strided

SOME_ROOM = 2048  # bytes, for comparing kernels before there is a plan


def always(operation: Strided, reading: bool) -> bool:
    return True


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
        return operation.quickest(tuning, room, shared)
    if isinstance(operation, Convolution) and operation.has_shares and tuning.goal == "speed":
        operation = replace(operation, lies_apart=not overlaps)  # with wide pixels a lead is long
    return fastest(operation, tuning, room, shared) or operation.lower()


def is_quicker(new: Sequence[Operation], old: Sequence[Operation], tuning: Tuning) -> bool:
    """As far as can be told before there is a plan."""

    def cycles(operations: Sequence[Operation]) -> int:
        return sum(first_cycles(quickest(each, tuning, SOME_ROOM), tuning) for each in operations)

    return cycles(new) < cycles(old)
