"""Operators that are made of simpler operations on floats."""

from typing import Any

import numpy as np

from cyclebook.model.graph import Layer, Unsupported, require
from cyclebook.model.operators.binary import Arithmetic, Binary, broadcast
from cyclebook.model.operators.convert import THROUGH_FLOATS, as_float, float_result
from cyclebook.model.operators.reduce import Reduce, Reduction
from cyclebook.model.operators.table import ANY_NUMBER, operator
from cyclebook.model.operators.unary import Curve, Function
from cyclebook.model.tensor import Tensor, constant

SMALLEST_NORM = 1e-6  # as in LiteRT
WHOLE_POWERS = range(2, 9)


def _input(layer: Layer) -> Tensor:
    require(layer.input.shape and layer.input.size, "its input has no last axis")
    return as_float(layer, layer.input)


def _curve(layer: Layer, curve: Curve, x: Tensor, output: Tensor | None = None) -> Tensor:
    return layer.add(Function([x], output or x.like(x.shape), curve, x.limits))


def _along_last_axis(layer: Layer, kind: Reduction, x: Tensor) -> Tensor:
    return layer.add(Reduce([x], x.like((*x.shape[:-1], 1)), kind, frozenset([len(x.shape) - 1])))


def _combine(layer: Layer, kind: Arithmetic, a: Tensor, b: Tensor, output: Tensor | None = None) -> Tensor:
    return layer.add(Binary([a, b], output or a.like(broadcast(a.shape, b.shape)), kind, a.limits))


@operator("L2_NORMALIZATION", note=THROUGH_FLOATS)
def l2_normalization(layer: Layer, _: Any) -> None:
    x = _input(layer)
    norm = _curve(layer, Curve.SQRT, _along_last_axis(layer, Reduction.SUM, _curve(layer, Curve.SQUARE, x)))
    norm = _combine(layer, Arithmetic.MAXIMUM, norm, constant(np.array([SMALLEST_NORM], np.float32)))
    with float_result(layer, x.shape) as output:
        _combine(layer, Arithmetic.DIV, x, norm, output)


@operator("LOG_SOFTMAX", note=THROUGH_FLOATS)
def log_softmax(layer: Layer, _: Any) -> None:
    x = _input(layer)
    drops = _combine(layer, Arithmetic.SUB, x, _along_last_axis(layer, Reduction.REDUCE_MAX, x))
    total = _along_last_axis(layer, Reduction.SUM, _curve(layer, Curve.EXP, drops))
    with float_result(layer, x.shape) as output:
        _combine(layer, Arithmetic.SUB, drops, _curve(layer, Curve.LOG, total), output)


def _chain(layer: Layer, kind: Arithmetic, terms: list[Tensor]) -> None:
    total = terms[0]
    for term in terms[1:-1]:
        total = _combine(layer, kind, total, term)
    with float_result(layer, broadcast(total.shape, terms[-1].shape)) as output:
        _combine(layer, kind, total, terms[-1], output)


@operator("ADD_N", inputs=ANY_NUMBER[1:], note=THROUGH_FLOATS)
def add_n(layer: Layer, _: Any) -> None:
    _chain(layer, Arithmetic.ADD, [as_float(layer, each) for each in layer.inputs])


@operator(
    "POW",
    inputs=(2,),
    dtypes=("float32",),
    note="To one constant from 2 to 8, or to constants that are not whole",
)
def power(layer: Layer, _: Any) -> None:
    x, exponents = layer.inputs
    if exponents.data is None or not (x.is_float and x.dtype == exponents.dtype == layer.output.dtype):
        raise Unsupported("with an exponent computed at run time, or on integers")
    shape, first = broadcast(x.shape, exponents.shape), exponents.data.flat[0]
    if shape == x.shape and first in WHOLE_POWERS and (exponents.data == first).all():
        _chain(layer, Arithmetic.MUL, [x] * int(first))
    elif (exponents.data != np.rint(exponents.data)).all():  # so a negative number has no such power
        logarithm = _combine(layer, Arithmetic.MUL, _curve(layer, Curve.LOG, x), exponents)
        _curve(layer, Curve.EXP, logarithm, layer.result(shape))
    else:
        raise Unsupported("with whole exponents other than one from 2 to 8")
