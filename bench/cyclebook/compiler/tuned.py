"""The kernels for all but integer convolution, on cores with the DSP extension."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.dequantize import dequantize
from cyclebook.compiler.dsp.elementwise import elementwise
from cyclebook.compiler.dsp.float_lanes import in_lanes
from cyclebook.compiler.dsp.float_prelu import float_prelu
from cyclebook.compiler.dsp.float_rows import float_rows
from cyclebook.compiler.dsp.floats import float_convolution, float_product
from cyclebook.compiler.dsp.half_choice import on_halves
from cyclebook.compiler.dsp.half_rows import binary_on_halves
from cyclebook.compiler.dsp.lines import bent_lines, lines
from cyclebook.compiler.dsp.product import product_on_dsp
from cyclebook.compiler.dsp.rows import Rows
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
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.unary import Table
from cyclebook.model.window import Window


def variants(operation: Operation, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    call = None
    on_fpu = tuning.uses_fpu and any(each.is_float for each in operation.inputs)
    if isinstance(operation, Convolution) and on_fpu and not operation.is_hybrid:
        yield from float_convolution(operation, tuning)
    elif isinstance(operation, MatrixProduct) and on_fpu:
        yield from float_product(operation, tuning)
    elif isinstance(operation, MatrixProduct) and operation.output.dtype != np.int16:
        call = _product_by_words(operation)
        if tuning.goal != "size" and (tiled := product_on_dsp(operation, tuning, room)):
            yield [tiled]
    elif isinstance(operation, Binary):
        call = _by_rows(operation, tuning)
    elif isinstance(operation, Pool | Reduce):
        call = _pool_by_words(operation, tuning)
    elif on_fpu:
        call = in_lanes(operation, tuning)
    else:
        call = on_halves(operation, tuning) or dequantize(operation, tuning) or _with_waits(operation, tuning)
    if call:
        yield [call]


def _by_rows(binary: Binary, tuning: Tuning) -> Call | None:
    if not (rows := Rows.of(binary)):
        return None
    if binary.output.is_float:
        return (
            float_rows(binary, rows, tuning) or float_prelu(binary, rows, tuning) if tuning.uses_fpu else None
        )
    if (call := bent_lines(binary, rows, tuning) or binary_on_halves(binary, rows, tuning)) or rows.size > 1:
        return call
    return (
        linear_add(binary, rows, tuning) or lines(binary, rows, tuning) or elementwise(binary, rows, tuning)
    )


def _with_waits(operation: Operation, tuning: Tuning) -> Call | None:
    """The portable kernel, with its table as its `weights`, so that it can be staged like theirs."""
    if not isinstance(operation, Softmax | Table):
        return None
    (call,), count = operation.lower(), operation.count
    role, lookups = ("table", count) if isinstance(operation, Table) else ("exponentials", 2 * count)
    table = call.arguments.get(role)
    if not isinstance(table, np.ndarray) or table.nbytes % 4:
        return None
    arguments = {"weights" if name == role else name: each for name, each in call.arguments.items()}
    return replace(call, arguments=arguments, waits=tuning.lookup_waits(table.nbytes, lookups))


def _product_by_words(product: MatrixProduct) -> Call | None:
    (call,) = product.lower()
    depth = int(call.params["depth"])
    if product.output.dtype != np.int8 or product.turn_a or depth < 4:
        return None
    arguments = {**call.arguments, "copy": Scratch(depth)}
    return Call("matmul_dsp", call.params, arguments, product.count * (9 * depth // 4 + 12))


def _pool_by_words(operation: Pool | Reduce, tuning: Tuning) -> Call | None:
    """Several channels at a time, for int8 and int16."""
    (call,), x = operation.lower(), operation.input
    is_wide = x.dtype == np.int16 and tuning.goal != "size"
    if x.dtype != np.int8 and not is_wide:
        return None
    if isinstance(operation, Pool) and is_wide:
        return replace(call, kernel="pool_halves", instructions=call.instructions // 2)
    if isinstance(operation, Pool):
        if operation.channels < 4 or (operation.averages and operation.window.taps > 256):
            return None
        leads = call.leads if operation.channels % 4 == 0 else {x: call.leads[x] + operation.channels}
        return Call("pool_dsp", call.params, call.arguments, call.instructions // 3, leads)
    outer, pixels, channels, second = (
        int(call.params[key]) for key in ("outer", "first", "middle", "second")
    )
    count = outer * pixels * channels
    if operation.kind == Reduction.REDUCE_MAX and second == 1 and channels >= 4:
        params = {**Window((1, pixels), (1, 1), (1, pixels)).params(), "batches": outer, "channels": channels}
        params |= {"type": type_of(x), "averages": 0}
        rest = {**clamp_params(x.limits), "in_gap": call.params["gap"], "out_gap": 0}
        return Call("pool_halves" if is_wide else "pool_dsp", params | rest, call.arguments, count << is_wide)
    if operation.kind not in (Reduction.MEAN, Reduction.SUM) or second > 1:
        return None
    if is_wide:
        return replace(call, kernel="mean_halves", instructions=3 * count // 2 + 12 * outer * channels)
    if channels < 4:
        return None
    return Call("mean_dsp", call.params, call.arguments, count + 20 * outer * channels)
