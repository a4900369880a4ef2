"""Kernels for the Cortex-M0+, which has no DSP extension, no FPU and eight handy registers."""

from collections.abc import Iterator

from cyclebook.compiler.linear_add import linear_add
from cyclebook.compiler.m0 import floats
from cyclebook.compiler.m0.convolution import convolution
from cyclebook.compiler.planes import planes_on_m0
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct


def variants(operation: Operation, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    call = None
    if isinstance(operation, Convolution) and not operation.input.is_float:
        yield from planes_on_m0(operation, tuning, room)
        call = convolution(operation, tuning)
    elif isinstance(operation, Convolution) and not operation.is_hybrid:
        call = floats.convolution(operation, tuning)
    elif isinstance(operation, MatrixProduct) and operation.output.is_float:
        call = floats.product(operation, room)
    elif isinstance(operation, Binary):
        call = linear_add(operation, tuning)
    if call:
        yield [call]
