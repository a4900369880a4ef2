"""The table in which each operator enters itself."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from cyclebook.model.graph import Layer, Unsupported, require
from cyclebook.model.tensor import Tensor

# Takes in the file's options, checks the inputs, and adds the layer's cost and operations.
Reader = Callable[[Layer, Any], None]

NUMBERS = ("int8", "uint8", "int16", "float32")
ANY = (*NUMBERS, "int32")
TRUTHS = ("uint8",)
ANY_NUMBER = range(1, 4097)


@dataclass(frozen=True)
class Operator:
    read: Reader
    inputs: Container[int]  # how many it may have
    options: str | None  # the name of its table in the .tflite schema
    dtypes: tuple[str, ...]  # that its activations may have; none if it works only on constants
    outputs: Container[int]
    subgraphs: bool  # whether its options come paired with the reader, to reach subgraphs and variables
    note: str  # for the manual


OPERATORS: dict[str, Operator] = {}


def operator(
    *names: str,
    inputs: Container[int] = (1,),
    options: str | None = None,
    dtypes: tuple[str, ...] = NUMBERS,
    outputs: Container[int] = (1,),
    subgraphs: bool = False,
    note: str = "",
) -> Callable[[Reader], Reader]:
    def enter(read: Reader) -> Reader:
        OPERATORS.update(
            dict.fromkeys(names, Operator(read, inputs, options, dtypes, outputs, subgraphs, note))
        )
        return read

    return enter


def require_alike(*tensors: Tensor) -> None:
    if len(dtypes := {str(tensor.dtype) for tensor in tensors}) > 1:
        raise Unsupported(f"on a mix of {' and '.join(sorted(dtypes))}")


def require_scaled(*tensors: Tensor) -> None:
    """Arithmetic on small integers needs their scales."""
    for tensor in tensors:
        require(tensor.quantization or tensor.dtype.itemsize > 2, f"'{tensor.name}' has no scale")


def require_symmetric(*tensors: Tensor) -> None:
    """The converter gives int16 no zero point. LiteRT refuses one, and TFLite Micro refuses or ignores it."""
    if any(tensor.dtype.name == "int16" and tensor.zero_point for tensor in tensors):
        raise Unsupported("on int16 with a zero point")
