"""Kernels for the Cortex-M0+, which has no DSP extension, no FPU and eight handy registers."""

from collections.abc import Iterator

import numpy as np

from cyclebook.compiler.linear_add import linear_add
from cyclebook.compiler.m0 import floats, vectors
from cyclebook.compiler.m0.depthwise import depthwise
from cyclebook.compiler.m0.scaling import Channels
from cyclebook.compiler.m0.tiles import tiled
from cyclebook.compiler.planes import planes_on_m0
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct


def variants(operation: Operation, tuning: Tuning, room: int, shared: bool) -> Iterator[list[Call]]:
    calls: list[Call | None] = []
    if isinstance(operation, Convolution) and not operation.input.is_float:
        yield from planes_on_m0(operation, tuning, room)
        calls += _integer_convolutions(operation, tuning, room, shared)
    elif isinstance(operation, Convolution) and operation.is_hybrid:
        calls.append(_by_vectors(operation, tuning))
    elif isinstance(operation, Convolution):
        calls.append(floats.convolution(operation, tuning))
    elif isinstance(operation, MatrixProduct) and operation.output.is_float:
        calls.append(floats.product(operation, room))
    elif isinstance(operation, MatrixProduct) and operation.output.dtype == np.int8:
        calls.append(vectors.product(operation, tuning, room))
    elif isinstance(operation, Binary):
        calls.append(linear_add(operation, tuning))
    yield from ([call] for call in calls if call)


def _integer_convolutions(
    conv: Convolution, tuning: Tuning, room: int, shared: bool
) -> Iterator[Call | None]:
    if conv.weights.filters.itemsize > 1 or conv.output.dtype.itemsize > 2:  # as in an SVDF layer
        return
    yield _by_vectors(conv, tuning)
    if conv.is_one_vector:
        return
    # Scaling in a routine keeps its constants among the weights, and twice as many bytes of them.
    channels = None if shared or tuning.goal == "size" else Channels.of(conv)
    yield tiled(conv, channels, tuning, room)
    if channels and conv.groups == conv.in_channels:
        yield from depthwise(conv, channels, tuning, room)


def _by_vectors(conv: Convolution, tuning: Tuning) -> Call | None:
    """A group of one channel would waste three quarters of the work and of the flash."""
    return None if 1 < conv.groups == conv.out_channels else vectors.by_vectors(conv, tuning)
