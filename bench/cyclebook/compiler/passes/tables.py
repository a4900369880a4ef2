"""Turns any chain of element-wise functions of one 8-bit tensor, such as swish, into one table."""

from dataclasses import dataclass

import numpy as np

from cyclebook.compiler.passes.flow import Changes, Flow, is_reshape
from cyclebook.compiler.passes.lines import Lines
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.graph import Operation
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.unary import Function, Table, every_byte
from cyclebook.model.tensor import Array, Tensor

# A constant for each channel (a leftover bias or batch normalisation) needs a table for each channel. That
# pays where each table is used often enough, and the tables still fit a cache.
FEWEST_USES = 64
MOST_CHANNELS = 32


@dataclass(frozen=True, eq=False)
class _Curve:
    root: Tensor
    values: Array  # by the root's byte, and by channel if that matters


def tabulate_chains(flow: Flow) -> Changes:
    curves: dict[Tensor, _Curve] = {}
    changes: dict[Operation, Operation] = {}
    for operation in flow.operations:
        output = operation.output
        if is_reshape(operation) and (curve := _curve_of(operation.input, curves)):
            curves[output] = curve
        elif isinstance(operation, Table | Binary | Convert | Function) and (
            curve := _extend(operation, curves)
        ):
            curves[output] = curve
            is_alone = isinstance(operation, Lines) and curve.root is flow.root(operation.input)
            if output.dtype.itemsize == 1 and not is_alone:
                rows = np.ascontiguousarray(curve.values.T)
                changes[operation] = Table([curve.root], output, rows, layer=operation.layer)
    return changes


def tabulate_lines(flow: Flow, tuning: Tuning) -> Changes:
    """The Cortex-M4 waits for each entry of a table. The M0+ takes over twice as long for lines."""
    changes: dict[Operation, Operation] = {}
    for lines in (each for each in flow.operations if isinstance(each, Lines) and tuning.goal != "size"):
        much_used = tuning.core == "m0plus" and lines.output.nbytes >= lines.rows.nbytes
        if much_used or (tuning.core != "m4" and _pays(len(lines.rows), lines.output.size)):
            changes[lines] = Table(lines.inputs, lines.output, lines.rows, layer=lines.layer)
    return changes


def _pays(channels: int, values: int) -> bool:
    return channels <= MOST_CHANNELS and values >= FEWEST_USES * channels


def _curve_of(tensor: Tensor, curves: dict[Tensor, _Curve]) -> _Curve | None:
    if tensor in curves:
        return curves[tensor]
    return _Curve(tensor, every_byte(tensor)[:, None]) if tensor.dtype.itemsize == 1 else None


def _extend(operation: Operation, curves: dict[Tensor, _Curve]) -> _Curve | None:
    output = operation.output
    found = [_curve_of(tensor, curves) for tensor in operation.activations]
    known = [curve for curve in found if curve and curve.root.size == output.size]
    if len(known) != len(found) or len({curve.root for curve in known}) != 1:
        return None
    channels = output.shape[-1] if output.shape else 1
    constants = [tensor for tensor in operation.inputs if tensor.data is not None]
    if any(tensor.size > 1 and tensor.shape[-1] != tensor.size for tensor in constants):
        return None
    widths = {tensor.size for tensor in constants} | {curve.values.shape[1] for curve in known}
    widths |= {len(operation.rows)} if isinstance(operation, Table) else set()
    if widths - {1} and (widths - {1, channels} or not _pays(channels, output.size)):
        return None
    remaining = iter(known)
    values = operation.evaluate(
        [next(remaining).values if t.data is None else t.data.ravel() for t in operation.inputs]
    )
    return None if values is None else _Curve(known[0].root, values.astype(output.dtype))
