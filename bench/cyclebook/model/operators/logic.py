"""AND, OR and NOT, as in masks. A truth is a byte of 0 or 1, so AND is a minimum and OR a maximum."""

from typing import Any

import numpy as np

from cyclebook.model.graph import Layer, require
from cyclebook.model.operators.binary import Arithmetic, Binary, broadcast
from cyclebook.model.operators.select import Select, Test
from cyclebook.model.operators.table import TRUTHS, operator
from cyclebook.model.tensor import Tensor, constant


def _result(layer: Layer) -> Tensor:
    require(all(each.is_truth for each in (*layer.inputs, layer.output)), "it is not on truths")
    return layer.result(broadcast(*(each.shape for each in layer.inputs)))


@operator("LOGICAL_AND", "LOGICAL_OR", inputs=(2,), dtypes=TRUTHS, note="On truths. Broadcasts")
def and_or(layer: Layer, _: Any) -> None:
    kind = Arithmetic.MINIMUM if layer.op == "LOGICAL_AND" else Arithmetic.MAXIMUM
    layer.add(Binary(list(layer.inputs), _result(layer), kind, layer.output.limits))


@operator("LOGICAL_NOT", dtypes=TRUTHS, note="On truths")
def logical_not(layer: Layer, _: Any) -> None:
    layer.add(Select([layer.input, constant(np.zeros((), np.uint8))], _result(layer), Test.EQUAL))
