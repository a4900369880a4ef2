"""How many of each float layer's inputs are zero, for a core with no FPU, whose kernels skip those.

It depends on the weights, so noise goes through the network in numpy. Only the shares matter, not the last bits.
"""

from collections.abc import Iterator

import numpy as np

from cyclebook.model.graph import Graph, Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.reduce import Reduce, Reduction
from cyclebook.model.operators.unary import ON_REALS, Curve, Function
from cyclebook.model.tensor import Array, Tensor
from cyclebook.model.window import Window


def zeros_by_layer(graph: Graph) -> dict[int, float]:
    """The share of the inputs of its convolutions, by their work."""
    values, random = dict[Tensor, Array](), np.random.default_rng(0)
    found: dict[int, list[tuple[float, int]]] = {}

    def value_of(tensor: Tensor) -> Array:
        """What is not known, or not worked out here, is noise."""
        if tensor not in values:
            known = tensor.data
            values[tensor] = (
                random.uniform(-1, 1, tensor.shape).astype(tensor.dtype) if known is None else known
            )
        return values[tensor]

    for operation in graph.operations:
        if not all(each.is_float for each in (*operation.inputs, operation.output)):
            continue
        with np.errstate(all="ignore"):
            result = _result(operation, [value_of(each) for each in operation.inputs])
        if result is not None:
            values[operation.output] = np.asarray(result, np.float32).reshape(operation.output.shape)
        if isinstance(operation, Convolution):
            share = float(np.mean(values[operation.input] == 0))
            found.setdefault(operation.layer, []).append((share, operation.macs))
    columns = {layer: np.transpose(rows) for layer, rows in found.items()}
    return {layer: float(np.average(shares, weights=macs)) for layer, (shares, macs) in columns.items()}


def _result(operation: Operation, inputs: list[Array]) -> Array | None:
    x = inputs[0]
    match operation:
        case Convolution():
            return _convolved(operation, x).clip(*operation.clamp)
        case Pool(window=window, averages=averages):
            taps = list(
                _taps(window, x.reshape(-1, *window.size, operation.channels), 0 if averages else -np.inf)
            )
            return np.asarray((np.mean if averages else np.max)(taps, axis=0).clip(*operation.clamp))
        case Reduce(kind=Reduction.MEAN | Reduction.SUM):
            return np.asarray(
                (np.mean if operation.kind == Reduction.MEAN else np.sum)(x, tuple(operation.axes))
            )
        case Function(curve=Curve.LEAKY_RELU):
            return np.where(x < 0, operation.slope * x, x).clip(*operation.clamp)
        case Function(curve=Curve.HARD_SWISH):
            return np.asarray(x * (x + 3).clip(0, 6) / 6)
        case Function() if operation.curve in ON_REALS:
            return ON_REALS[operation.curve](x)
    return operation.evaluate(inputs)


def _convolved(conv: Convolution, x: Array) -> Array:
    weights, groups = conv.weights, conv.groups
    filters = weights.filters.astype(np.float32).reshape(
        groups, -1, conv.window.taps, conv.in_channels // groups
    )
    taps = _taps(conv.window, x.reshape(-1, *conv.window.size, conv.in_channels), 0)
    by_group = (tap.reshape(-1, groups, filters.shape[3]).transpose(1, 2, 0) for tap in taps)
    sums = np.asarray(sum(filters[:, :, n] @ tap for n, tap in enumerate(by_group))).reshape(
        conv.out_channels, -1
    )
    return np.asarray(sums.T * (weights.scales if conv.is_hybrid else 1) + weights.bias)


def _taps(window: Window, images: Array, padding: float) -> Iterator[Array]:
    """The images as each position of the kernel sees them."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=padding)
    for tap in np.ndindex(window.kernel):
        rows, columns = (
            (window.starts(axis) + tap[axis] * window.dilation[axis]).clip(-1, window.size[axis]) + 1
            for axis in (0, 1)
        )
        yield padded[:, rows[:, None], columns]
