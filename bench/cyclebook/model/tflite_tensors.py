"""Reads the tensors of a .tflite file."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from cyclebook.model.graph import check_shape, require
from cyclebook.model.tensor import Quantization, Tensor

_NAMES = "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint32"
DTYPES = {getattr(schema.TensorType, name.upper()): np.dtype(name) for name in _NAMES}
DTYPES[schema.TensorType.BOOL] = np.dtype(np.uint8)
OPAQUE = np.dtype(object)  # strings, resources, 4-bit integers and the like


def read_tensor(model: Any, entry: Any, is_computed: bool) -> Tensor:
    dtype = OPAQUE if entry.sparsity else DTYPES.get(entry.type, OPAQUE)
    tensor = Tensor(
        text(entry.name), whole_numbers(entry.shape), dtype, is_truth=entry.type == schema.TensorType.BOOL
    )
    data = item(model.buffers, entry.buffer, "buffer").data
    has_data = data is not None and len(data) > 0
    if dtype != OPAQUE and (has_data or entry.isVariable or (0 in tensor.shape and not is_computed)):
        check_shape(tensor)
        require(
            not has_data or len(data) == tensor.nbytes,
            f"the data of '{tensor.name}' does not match its shape",
        )
        if not entry.isVariable:
            tensor.data = np.frombuffer(data if has_data else b"", dtype).reshape(tensor.shape)
    if dtype.kind in "iu" and dtype.itemsize <= 2 and not tensor.is_truth:
        tensor.quantization = _read_quantization(entry.quantization, tensor)
    if entry.isVariable and dtype != OPAQUE:
        tensor.initial = np.array([tensor.zero_point], dtype)
    return tensor


def _read_quantization(entry: Any, tensor: Tensor) -> Quantization | None:
    if entry is None or entry.scale is None or not len(entry.scale):
        return None
    scales = np.asarray(entry.scale, np.float32)
    zero_points = np.array(whole_numbers(entry.zeroPoint) or (0,), np.int64)
    low, high = tensor.limits
    # A channel of weights that is all zeros may have a scale of zero.
    usable = scales >= 0 if tensor.data is not None and len(scales) > 1 else scales > 0
    require((np.isfinite(scales) & usable).all(), f"'{tensor.name}' has a scale that is not positive")
    require(tensor.data is not None or len(scales) == 1, f"'{tensor.name}' has several scales")
    require(
        ((low <= zero_points) & (zero_points <= high)).all(), f"'{tensor.name}' has a zero point out of range"
    )
    return Quantization(scales, zero_points)


def item(items: list[Any] | None, index: int, kind: str) -> Any:
    require(items and 0 <= index < len(items), f"it refers to {kind} {index}, which is not there")
    assert items
    return items[index]


def whole_numbers(values: Any) -> tuple[int, ...]:
    return () if values is None else tuple(map(int, values))


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
