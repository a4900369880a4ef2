"""Operators that cost nothing: new shapes for the same bytes, and the arithmetic that works those out.

A model with an open batch size computes its shapes as it runs, and a loop counts its trips. All of that folds.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cyclebook.model.graph import Layer, Unsupported, View, check_shape, integer_list, require
from cyclebook.model.operators.binary import broadcast
from cyclebook.model.operators.movement import one_axis
from cyclebook.model.operators.table import ANY, operator, require_alike
from cyclebook.model.tensor import Array

FOLDED = "Only on shapes, counters and other constants"
ON_CONSTANTS = {"FLOOR_DIV": np.floor_divide, "FLOOR_MOD": np.mod}


def _view(layer: Layer, shape: Sequence[int]) -> None:
    require_alike(layer.input, layer.output)
    require(math.prod(shape) == layer.input.size, "it changes the size")
    layer.add(View([layer.input], layer.result(shape)))


@operator("RESHAPE", inputs=(1, 2), dtypes=ANY, note="No code and no copy")
def reshape(layer: Layer, _: Any) -> None:
    sizes = integer_list(layer.inputs[1], "shape") if layer.inputs[1:] else list(layer.output.shape)
    known = math.prod(size for size in sizes if size > 0)
    _view(layer, [layer.input.size // known if size == -1 else size for size in sizes])


@operator("EXPAND_DIMS", inputs=(2,), dtypes=ANY, note="No code and no copy")
def expand_dims(layer: Layer, _: Any) -> None:
    shape = layer.input.shape
    axis = one_axis(layer.inputs[1], len(shape) + 1)
    _view(layer, (*shape[:axis], 1, *shape[axis:]))


@operator("SQUEEZE", options="SqueezeOptions", dtypes=ANY, note="No code and no copy")
def squeeze(layer: Layer, options: Any) -> None:
    shape, named = layer.input.shape, [] if options.squeezeDims is None else list(options.squeezeDims)
    dropped = [not named or axis in named or axis - len(shape) in named for axis in range(len(shape))]
    _view(layer, [size for size, drop in zip(shape, dropped, strict=True) if not (drop and size == 1)])


def _known(layer: Layer, value: Any) -> None:
    layer.result(np.shape(value)).data = np.asarray(value).astype(layer.output.dtype)


def _constants(layer: Layer) -> list[Array]:
    if layer.activations:
        raise Unsupported("on values computed at run time")
    return [tensor.data for tensor in layer.inputs if tensor.data is not None]


@operator("SHAPE", dtypes=ANY, note="Worked out when the file is read")
def shape_of(layer: Layer, _: Any) -> None:
    _known(layer, layer.input.shape)


@operator("ZEROS_LIKE", dtypes=ANY, note="Worked out when the file is read")
def zeros_like(layer: Layer, _: Any) -> None:
    _known(layer, np.full(layer.input.shape, layer.output.zero_point, layer.output.dtype))


@operator("REDUCE_PROD", inputs=(2,), options="ReducerOptions", dtypes=(), note=FOLDED)
def reduce_prod(layer: Layer, options: Any) -> None:
    axes = tuple(integer_list(layer.inputs[1], "axes"))
    _known(layer, _constants(layer)[0].prod(axes, keepdims=options.keepDims))


@operator("RANGE", inputs=(3,), dtypes=(), note=FOLDED)
def range_(layer: Layer, _: Any) -> None:
    start, stop, step = (value.item() for value in _constants(layer))
    require(step and 0 <= (stop - start) / step <= 1 << 20, "its range is impossible")
    _known(layer, np.arange(start, stop, step))


@operator(*ON_CONSTANTS, inputs=(2,), dtypes=(), note=FOLDED)
def fold(layer: Layer, _: Any) -> None:
    values = _constants(layer)
    check_shape(layer.result(broadcast(*(value.shape for value in values))))
    with np.errstate(all="ignore"):
        _known(layer, ON_CONSTANTS[layer.op](*values))
