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
from cyclebook.compiler.dsp.pools import pool_in_lanes, reduce_in_lanes
from cyclebook.compiler.dsp.product import product_on_dsp
from cyclebook.compiler.dsp.rows import Rows
from cyclebook.compiler.linear_add import linear_add
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Scratch
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.reduce import Reduce
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.unary import Table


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
    elif isinstance(operation, Pool):
        call = pool_in_lanes(operation, tuning)
    elif isinstance(operation, Reduce):
        call = reduce_in_lanes(operation, tuning)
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
