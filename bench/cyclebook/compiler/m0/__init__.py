"""Kernels for the Cortex-M0+, which has no DSP extension, no FPU and eight handy registers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.convolution import trimmed
from cyclebook.compiler.dsp.hybrid import hybrid
from cyclebook.compiler.m0 import curves, floats, pools, values, vectors
from cyclebook.compiler.m0.depthwise import depthwise
from cyclebook.compiler.m0.elementwise import elementwise
from cyclebook.compiler.m0.scaling import Channels
from cyclebook.compiler.m0.tiles import tiled
from cyclebook.compiler.planes import planes_on_m0
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.recurrent import Gates
from cyclebook.model.operators.reduce import Reduce
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.unary import Function

FEW_CHANNELS = 64  # whose scaling takes no more flash than the code of an unrolled step


def variants(operation: Operation, tuning: Tuning, room: int, shared: bool) -> Iterator[list[Call]]:
    calls: list[Call | None] = []
    if isinstance(operation, Convolution) and not operation.input.is_float:
        yield from planes_on_m0(operation, tuning, room)
        calls += _integer_convolutions(operation, tuning, room, shared)
    elif isinstance(operation, Convolution) and operation.is_hybrid:
        yield from hybrid(trimmed(operation), lambda sums: _plain_sums(sums, tuning, room), has_fpu=False)
    elif isinstance(operation, Convolution):
        calls.append(floats.convolution(operation, tuning))
    elif isinstance(operation, MatrixProduct) and operation.output.is_float:
        calls.append(floats.product(operation, tuning, room))
    elif isinstance(operation, MatrixProduct) and operation.output.dtype == np.int8:
        calls.append(vectors.product(operation, tuning, room))
    elif isinstance(operation, MatrixProduct):
        calls.append(values.wide_product(operation))
    elif isinstance(operation, Binary):
        calls.append(elementwise(operation, tuning) or values.arithmetic(operation))
    elif isinstance(operation, Convert):
        calls.append(values.conversion(operation))
    elif isinstance(operation, Softmax):
        calls.append(values.softmax(operation) or curves.softmax(operation))
    elif isinstance(operation, Function):
        calls.append(curves.curve(operation))
    elif isinstance(operation, Gates):
        calls.append(curves.gates(operation))
    elif isinstance(operation, Pool):
        calls.append(pools.pool(operation, tuning))
    elif isinstance(operation, Reduce):
        calls.append(pools.mean(operation))
    yield from ([call] for call in calls if call)


def _integer_convolutions(
    conv: Convolution, tuning: Tuning, room: int, shared: bool
) -> Iterator[Call | None]:
    if conv.weights.filters.itemsize > 1 or conv.output.dtype.itemsize > 2:  # as in an SVDF layer
        return
    # Scaling in a routine takes twice as many bytes of constants, and a tile keeps those among its weights.
    for_size = tuning.goal == "size"
    if not _has_lone_channels(conv):
        yield vectors.dense(conv, tuning, frugal=for_size or (shared and conv.out_channels > FEW_CHANNELS))
    if conv.is_one_vector:
        return
    channels = None if for_size or shared else Channels.of(conv)
    yield tiled(conv, channels, tuning, room)
    if channels and conv.groups == conv.in_channels:
        yield from depthwise(conv, channels, tuning, room)


def _plain_sums(conv: Convolution, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    """Of a hybrid layer, whose bias and scales come later."""
    weights = replace(
        conv.weights, bias=np.zeros(conv.out_channels, np.int32), scales=np.ones(conv.out_channels)
    )
    conv = replace(conv, weights=weights, clamp=(0, 0))
    calls = [None if _has_lone_channels(conv) else vectors.dense(conv, tuning, frugal=False)]
    if not conv.is_one_vector and (channels := Channels.of(conv)):
        calls.append(tiled(conv, channels, tuning, room))
        calls += depthwise(conv, channels, tuning, room) if conv.groups == conv.in_channels else []
    yield from ([call] for call in calls if call)


def _has_lone_channels(conv: Convolution) -> bool:
    """With one to a group, kernels that do four at a time would waste three quarters of the work and of the flash."""
    return 1 < conv.groups == conv.out_channels
