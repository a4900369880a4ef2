"""Kernels in C that spare the Cortex-M0+ long multiplies and float arithmetic."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from cyclebook.model.call import Call
from cyclebook.model.operators.binary import Arithmetic, Binary
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.tensor import Tensor

# Instructions for each value.
ARITHMETIC = {
    **{Arithmetic.ADD: 55, Arithmetic.SUB: 55, Arithmetic.SQUARED_DIFFERENCE: 55},
    **{Arithmetic.MUL: 42, Arithmetic.PRELU: 42},
}
PER_CONVERSION, PER_CLASS, PER_ROW, PER_PRODUCT, PER_WIDE_FINISH = 38, 45, 250, 10, 55
MOST_CLASSES = 511
DEEPEST = 1 << 16  # products, whose lower halves then add up to less than a word


def _is_short(tensor: Tensor) -> bool:
    """Whether its values fit 16 bits, less their zero point."""
    return tensor.dtype.itemsize == 1 or (tensor.dtype == np.int16 and not tensor.zero_point)


def arithmetic(binary: Binary) -> Call | None:
    (call,) = binary.lower()
    if (
        binary.kind not in ARITHMETIC
        or not all(map(_is_short, binary.inputs))
        or call.params["out_shift"] >= 0
    ):
        return None
    return replace(call, kernel="arithmetic_m0", instructions=ARITHMETIC[binary.kind] * binary.count)


def conversion(convert: Convert) -> Call | None:
    (call,), x, output = convert.lower(), convert.input, convert.output
    scale = float(np.float32(call.params["scale"]))
    whole, real = (output, x) if x.is_float else (x, output)
    if not (real.is_float and _is_short(whole) and 1e-30 < scale < 1e30):
        return None
    factor = 1 / Fraction(scale) if x.is_float else Fraction(scale)
    exponent = math.frexp(factor)[1] - 32
    high, low = divmod(int(factor / Fraction(2) ** exponent), 1 << 16)
    params = {**call.params, "high": high, "low": low, "exponent": exponent}
    return replace(call, kernel="convert_m0", params=params, instructions=PER_CONVERSION * convert.count)


def softmax(operation: Softmax) -> Call | None:
    (call,), x = operation.lower(), operation.input
    if not x.dtype == operation.output.dtype == np.int8 or operation.classes > MOST_CLASSES:
        return None
    instructions = PER_CLASS * operation.count + PER_ROW * operation.rows
    return replace(call, kernel="softmax_m0", instructions=instructions)


def wide_product(product: MatrixProduct) -> Call | None:
    (call,) = product.lower()
    if (depth := int(call.params["depth"])) > DEEPEST:
        return None
    instructions = product.count * (PER_PRODUCT * depth + PER_WIDE_FINISH)
    return replace(call, kernel="matmul_wide_m0", instructions=instructions)
