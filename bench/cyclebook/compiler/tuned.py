"""Kernels in C for the usual forms of a layer, on cores with the DSP extension."""

from collections.abc import Iterator

import numpy as np

from cyclebook.compiler.dsp.elementwise import elementwise
from cyclebook.compiler.linear_add import linear_add
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Scratch, type_of
from cyclebook.model.fixed_point import clamp_params
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.reduce import Reduce, Reduction
from cyclebook.model.window import Window

FLOAT_TILE, FLOAT_PIXELS = 8, 3  # as in conv_float_tiled.h


def variants(operation: Operation, tuning: Tuning) -> Iterator[list[Call]]:
    call = None
    if isinstance(operation, Convolution) and operation.input.is_float:
        call = _float_convolution(operation, tuning)
    elif isinstance(operation, MatrixProduct):
        call = _product_by_words(operation)
    elif isinstance(operation, Binary):
        call = linear_add(operation, tuning) or elementwise(operation, tuning)
    elif isinstance(operation, Pool | Reduce):
        call = _pool_by_words(operation)
    if call:
        yield [call]


def _float_convolution(conv: Convolution, tuning: Tuning) -> Call | None:
    depthwise = conv.groups == conv.in_channels == conv.out_channels
    if tuning.goal == "size" or conv.is_hybrid or not (conv.groups == 1 or depthwise):
        return None
    (call,), rows = conv.lower(), conv.weights.filters.reshape(conv.out_channels, -1)
    weights = np.concatenate([rows[n : n + FLOAT_TILE].T.ravel() for n in range(0, len(rows), FLOAT_TILE)])
    instructions = conv.macs * (4 if depthwise else 3) + 10 * conv.sums
    # Its three pixels are written before their last channels are read.
    ahead = FLOAT_PIXELS - 1 if conv.window.out_pixels >= FLOAT_PIXELS else 0
    lead = call.leads[conv.input] + ahead * conv.pixel_bytes[1]
    params = {**call.params, **conv.window.lengthways().params()}
    arguments = {**call.arguments, "weights": weights}
    rows_of_output, columns = conv.window.lengthways().out
    readings = (
        conv.batches * rows_of_output * (columns - conv.window.lengthways().inside(1) // FLOAT_PIXELS * 2)
    )
    waits = tuning.waits(weights.nbytes, readings)
    return Call("conv_float_tiled", params, arguments, instructions, {conv.input: lead}, waits=waits)


def _product_by_words(product: MatrixProduct) -> Call | None:
    (call,) = product.lower()
    depth = int(call.params["depth"])
    if product.output.dtype != np.int8 or product.turn_a or depth < 4:
        return None
    arguments = {**call.arguments, "copy": Scratch(depth)}
    return Call("matmul_dsp", call.params, arguments, product.output.size * (9 * depth // 4 + 12))


def _pool_by_words(operation: Pool | Reduce) -> Call | None:
    """Four channels at a time, for int8."""
    (call,), x = operation.lower(), operation.input
    if x.dtype != np.int8:
        return None
    if isinstance(operation, Pool):
        if operation.channels < 4 or (operation.averages and operation.window.taps > 256):
            return None
        leads = call.leads if operation.channels % 4 == 0 else {x: call.leads[x] + operation.channels}
        return Call("pool_dsp", call.params, call.arguments, call.instructions // 3, leads)
    outer, pixels, channels, second = (
        int(call.params[key]) for key in ("outer", "first", "middle", "second")
    )
    if operation.kind == Reduction.REDUCE_MAX and second == 1 and channels >= 4:
        params = {**Window((1, pixels), (1, 1), (1, pixels)).params(), "batches": outer, "channels": channels}
        params |= {"type": type_of(x), "averages": 0}
        return Call("pool_dsp", params | clamp_params(x.limits), call.arguments, x.size)
    if operation.kind not in (Reduction.MEAN, Reduction.SUM) or second > 1 or channels < 4:
        return None
    return Call("mean_dsp", call.params, call.arguments, x.size + 20 * operation.output.size)
