"""The operations on a ring of columns, which holds the latest part of a streamed tensor."""

import math
from dataclasses import dataclass

import numpy as np

from cyclebook.model.call import Call, Type, type_of
from cyclebook.model.graph import Operation
from cyclebook.model.operators.reduce import Reduce
from cyclebook.model.tensor import Array, Tensor

HEADER_BYTES = 4


@dataclass(eq=False)
class Ring(Tensor):
    """State whose first word says where the oldest column is, and whose `initial` is one column."""

    def copying(
        self, flat: Tensor, writes: bool, first: int, offset: int = 0, advance: int = 0
    ) -> list[Call]:
        assert self.initial is not None
        count = flat.nbytes - offset
        unit = math.gcd(4, self.initial.nbytes, first, offset, count)
        params = {"size": self.nbytes - HEADER_BYTES, "advance": advance, "first": first, "count": count}
        params |= {"writes": writes, "offset": offset, "unit": unit}
        return [Call("ring", params, {"state": self, "columns": flat}, 30 + 2 * count // unit)]


def new_ring(column: Array, columns: int) -> Ring:
    pattern = np.ascontiguousarray(column).view(np.uint8)
    return Ring("ring", (HEADER_BYTES + columns * pattern.size,), pattern.dtype, initial=pattern)


@dataclass(eq=False)
class RingWrite(Operation):
    first: int  # all in bytes
    skipped: int
    advance: int

    def lower(self) -> list[Call]:
        assert isinstance(self.output, Ring)
        return self.output.copying(self.input, True, self.first, self.skipped, self.advance)


@dataclass(eq=False)
class RingRead(Operation):
    from_end: int

    def lower(self) -> list[Call]:
        assert isinstance(self.input, Ring)
        return self.input.copying(self.output, False, self.input.nbytes - HEADER_BYTES + self.from_end)


@dataclass(eq=False)
class RingSum(Operation):
    """Brings each channel's sum over a ring up to date, just before `write` replaces some columns."""

    write: RingWrite

    def lower(self) -> list[Call]:
        (ring, columns), write = self.inputs, self.write
        params = {"size": ring.nbytes - HEADER_BYTES, "advance": write.advance, "first": write.first}
        params |= {"count": columns.nbytes, "channels": self.output.size, "type": type_of(columns)}
        arguments = {"state": ring, "columns": columns, "sums": self.output}
        return [Call("ring_sum", params, arguments, 20 + 7 * columns.size)]


@dataclass(eq=False)
class FromSums(Operation):
    """Finishes a mean or a sum from the sums of its inputs, less their zero points."""

    whole: Reduce

    def lower(self) -> list[Call]:
        (call,) = self.whole.lower()
        params = {**call.params, "first": 1, "in_type": Type.INT32, "in_zero": 0}
        return [
            Call(call.kernel, params, {"input": self.input, "output": self.output}, 20 * self.output.size)
        ]
