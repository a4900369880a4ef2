"""Tensors and their quantisation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale x (integer - zero point), with one pair in all or one for each output channel."""

    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]

    @classmethod
    def of(cls, scale: float, zero_point: int = 0) -> Self:
        return cls(np.array([scale], np.float32), np.array([zero_point]))


@dataclass(eq=False)
class Tensor:
    name: str
    shape: Shape
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    data: Array | None = None  # for a constant
    # For state, which lasts between inferences: a pattern that fills it at reset.
    initial: Array | None = None
    is_truth: bool = False  # the file's bool, which is held as a uint8 of 0 or 1
    index: int | None = None  # its place in the file's main graph, by which other runtimes know it
    # For a tensor that a pass made up: its value, given those of the graph as read.
    derive: Callable[[Mapping["Tensor", Array]], Array] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def sample_shape(self) -> Shape:
        """The shape without a batch axis of 1."""
        return self.shape[1:] if self.shape[:1] == (1,) else self.shape

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_state(self) -> bool:
        return self.initial is not None

    @property
    def scale(self) -> float:
        return float(self.quantization.scales[0]) if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        return int(self.quantization.zero_points[0]) if self.quantization else 0

    @property
    def limits(self) -> tuple[float, float]:
        if self.is_float:
            return -math.inf, math.inf
        return float(np.iinfo(self.dtype).min), float(np.iinfo(self.dtype).max)

    def like(self, shape: Shape) -> "Tensor":
        """A new activation of this type and scale."""
        return Tensor(self.name, shape, self.dtype, self.quantization)


def constant(data: Array, like: Tensor | None = None) -> Tensor:
    return Tensor("constant", data.shape, data.dtype, like.quantization if like else None, data)


def value_of(tensor: Tensor, values: Mapping[Tensor, Array]) -> Array:
    if tensor.derive:
        return tensor.derive(values)
    return values[tensor] if tensor.data is None else tensor.data
