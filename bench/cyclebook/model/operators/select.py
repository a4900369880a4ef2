"""Comparisons and SELECT, as in attention masks, SELU and an embedding's indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from cyclebook.model.call import Arguments, Call, element_strides, loop_params, nest, type_of
from cyclebook.model.graph import Layer, Operation, Unsupported, View, require
from cyclebook.model.operators.binary import LOOPS, broadcast
from cyclebook.model.operators.convert import as_float
from cyclebook.model.operators.table import ANY, operator, require_alike
from cyclebook.model.tensor import Array, Tensor


class Test(IntEnum):
    EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, SELECT = range(7)


@dataclass(eq=False)
class Select(Operation):
    """Its inputs are two values and, for a choice between them, the mask."""

    kind: Test

    def lower(self) -> list[Call]:
        (a, b, *mask), shape = self.inputs, self.output.shape
        loops = nest(shape, *(element_strides(t.shape, shape) for t in (a, b, self.inputs[-1])))
        if len(loops) > LOOPS:
            raise Unsupported(f"with a broadcast over more than {LOOPS} axes")
        params = loop_params(loops, LOOPS, "a_step", "b_step", "mask_step") | {
            "kind": self.kind,
            "type": type_of(a),
        }
        arguments: Arguments = {"a": a, "b": b, "mask": mask[0] if mask else None, "output": self.output}
        return [Call("select", params, arguments, 7 * self.output.size)]

    def evaluate(self, values: Sequence[Array]) -> Array:
        if self.kind == Test.SELECT:
            return np.where(values[2], values[0], values[1])
        return np.asarray(getattr(np, self.kind.name.lower())(*values))


@operator(*(test.name for test in Test if test != Test.SELECT), inputs=(2,), dtypes=ANY, note="Broadcasts")
def compare(layer: Layer, _: Any) -> None:
    require_alike(*layer.inputs)
    a, b = (as_float(layer, each) if each.quantization else each for each in layer.inputs)
    require(layer.output.is_truth, "its output is not a truth")
    layer.add(Select([a, b], layer.result(broadcast(a.shape, b.shape)), Test[layer.op]))


@operator("SELECT", "SELECT_V2", inputs=(3,), dtypes=ANY, note="Broadcasts")
def select(layer: Layer, _: Any) -> None:
    mask, a, b = layer.inputs
    require(mask.is_truth, "its condition is not a truth")
    require_alike(a, b, layer.output)
    if layer.op == "SELECT" and len(mask.shape) == 1:  # it then chooses along the first axis
        mask = layer.add(View([mask], Tensor(mask.name, (mask.size, *[1] * (len(a.shape) - 1)), mask.dtype)))
    layer.add(Select([a, b, mask], layer.result(broadcast(mask.shape, a.shape, b.shape)), Test.SELECT))
