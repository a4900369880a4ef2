"""A described network: its layers in order, its weights, and its file."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from cyclebook.errors import BadInput, need, need_known, suggest
from cyclebook.model.builder.node import Node
from cyclebook.model.builder.ops import Input, activated, stored
from cyclebook.model.builder.quantise import PRECISIONS, Ranges, Weights, write_network
from cyclebook.model.builder.weighted import Weighted
from cyclebook.model.tensor import Array
from cyclebook.model.tflite import MOST_OPERATORS
from cyclebook.writing import write_whole

MOST_PARAMETERS = 16_000_000  # eight times the largest flash of any bundled board
MOST_MACS = 2_000_000_000
MADE_UP_SAMPLES = 4
# Drawn sums lose this share of their mean, and are then raised by so many standard deviations. Centred exactly on
# a ReLU's corner, a deep network would magnify rounding noise; not centred, it would forget its input.
CENTRING, LIFT = 0.8, 0.7
BATCH = 64  # samples held at once while calibrating


class Network:
    """`weights` gives a kernel and a bias for a layer's name, laid out as in Keras; the rest are drawn from `seed`.

    `samples`, an array for each input, set the quantisation ranges. Without them, inputs range from -1 to 1.
    """

    def __init__(
        self,
        *outputs: Node,
        name: str = "network",
        seed: int = 0,
        precision: str = "int8",
        weights: Mapping[str, tuple[Array, Array]] | None = None,
        samples: Array | Sequence[Array] | None = None,
    ) -> None:
        need_known("precision", precision, PRECISIONS)
        need(
            outputs and all(node.inputs for node in outputs),
            "A network needs an output that some layer computes.",
        )
        self.outputs, self.name, self.seed, self.precision = outputs, name, seed, precision
        self.nodes = in_order(outputs)
        self.inputs = [node for node in self.nodes if isinstance(node.op, Input)]
        self._given = dict(weights or {})
        self._samples = [samples] if isinstance(samples, np.ndarray) else samples

    @cached_property
    def names(self) -> dict[Node, str]:
        """A layer with no name of its own is called after its kind, as in conv2."""
        names, counts = dict[Node, str](), Counter[str]()
        taken = {None, *(node.name for node in self.nodes)}
        for node in self.nodes:
            name = own = names.get(node.twin or node, node.name)
            while not own and name in taken:
                counts[node.op.label] += 1
                name = f"{node.op.label}{counts[node.op.label]}"
            names[node] = str(name)
        return names

    @cached_property
    def kernel_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for node, name in self.names.items():
            if isinstance(node.op, Weighted):
                shape = node.op.kernel_shape(node.inputs[0].shape)
                first = shapes.setdefault(name, shape)
                need(first == shape, f"Layers named '{name}' share weights, but need {first} and {shape}.")
        return shapes

    @property
    def params(self) -> int:
        return sum(math.prod(shape) + shape[-1] for shape in self.kernel_shapes.values())

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    def predict(self, *inputs: Array) -> list[Array]:
        """The outputs in float, before quantisation, with a row for each sample."""
        values = self._forward(self._shaped(inputs), self._calibrated[0])
        return [values[node].reshape(-1, *node.shape) for node in self.outputs]

    def tflite(self) -> bytes:
        return write_network(self.names, self.outputs, *self._calibrated, self.precision)

    def save(self, path: str | Path) -> Path:
        data = self.tflite()
        write_whole(Path(path), data)
        return Path(path)

    @cached_property
    def _calibrated(self) -> tuple[Weights, Ranges]:
        need(
            self.params <= MOST_PARAMETERS and self.macs <= MOST_MACS,
            f"{self.name} has {self.params:,} parameters and {self.macs:,} MACs, and the most are "
            f"{MOST_PARAMETERS:,} and {MOST_MACS:,}. Use a smaller width or resolution.",
        )
        weights, ranges = self._checked_weights(), Ranges()
        samples = self._shaped(self._samples) if self._samples else self._made_up()
        for first in range(0, len(samples[0]), BATCH):
            batch = [each[first : first + BATCH] for each in samples]
            for node, value in self._forward(batch, weights).items():
                low, high = ranges.get(node, (0.0, 0.0))
                need(
                    np.isfinite(value).all(),
                    f"'{self.names[node]}' is not finite. Check the weights and samples.",
                )
                ranges[node] = min(low, float(value.min())), max(high, float(value.max()))
        return weights, ranges

    def _checked_weights(self) -> Weights:
        weights = Weights()
        for name, (kernel, bias) in self._given.items():
            shape = self.kernel_shapes.get(name)
            if shape is None:
                raise BadInput(
                    f"No layer with weights is called '{name}'. {suggest(name, self.kernel_shapes)}"
                )
            # Keras gives a 1-D or a depthwise kernel the same values in the same order, under other axes of size 1.
            fits = (
                np.squeeze(kernel).shape == tuple(n for n in shape if n > 1) and np.shape(bias) == shape[-1:]
            )
            need(
                fits,
                f"'{name}' needs a kernel of {shape} and a bias of {shape[-1]}, "
                f"not {np.shape(kernel)} and {np.shape(bias)}.",
            )
            weights[name] = np.asarray(kernel, np.float32).reshape(shape), np.asarray(bias, np.float32)
        return weights

    def _shaped(self, arrays: Sequence[Array]) -> list[Array]:
        shapes, needed = [np.shape(each)[1:] for each in arrays], [node.shape for node in self.inputs]
        need(shapes == needed and len(arrays[0]), f"{self.name} takes samples of {needed}, not {shapes}.")
        return [
            np.asarray(a, np.float32).reshape(-1, *stored(s)[1:]) for a, s in zip(arrays, needed, strict=True)
        ]

    def _made_up(self) -> list[Array]:
        """Noise, on a level for each channel that differs from sample to sample, so that a mean varies too."""
        random, samples = np.random.default_rng([self.seed, 1]), []
        for node in self.inputs:
            noise = random.uniform(-1, 1, (MADE_UP_SAMPLES, *stored(node.shape)[1:]))
            level = random.uniform(-0.4, 0.4, (MADE_UP_SAMPLES, *[1] * (noise.ndim - 2), node.channels))
            samples.append((noise + level).clip(-1, 1).astype(np.float32))
        return samples

    def _forward(self, samples: list[Array], weights: Weights) -> dict[Node, Array]:
        """Draws the weights that are missing, as it reaches them."""
        values, random = dict(zip(self.inputs, samples, strict=True)), np.random.default_rng(self.seed)
        for node, name in self.names.items():
            op, inputs = node.op, [values[each] for each in node.inputs]
            if isinstance(op, Weighted):
                if name in weights:
                    sums = op.compute(*inputs, weights[name][0])
                else:
                    weights[name], sums = _drawn(op, inputs[0], self.kernel_shapes[name], random)
                values[node] = activated(sums + weights[name][1], op.activation)
            elif inputs:
                values[node] = op.compute(*inputs)
        return values


def _drawn(
    op: Weighted, x: Array, shape: tuple[int, ...], random: np.random.Generator
) -> tuple[tuple[Array, Array], Array]:
    """A kernel and a bias that centre and scale the sums, as a batch normalisation would, and those sums.

    So no signal dies or saturates however deep the network is, and no channel is constant.
    """
    kernel = random.standard_normal(shape, np.float32)
    sums = op.compute(x, kernel)
    rows = sums.reshape(-1, op.channels)
    middle = CENTRING * rows.mean(axis=0)
    powers = ((rows - middle) ** 2).mean(axis=0)
    # A few samples say little about one channel's spread, so the layer's own tempers it.
    spread = np.sqrt((powers + powers.mean()) / 2 if powers.any() else kernel.size / op.channels)
    gain = (random.uniform(0.6, 1.4, op.channels) / spread).astype(np.float32)
    bias = (random.normal(LIFT, 0.3, op.channels) - gain * middle).astype(np.float32)
    return (gain * kernel, bias), gain * sums


def in_order(outputs: Sequence[Node]) -> list[Node]:
    """They, and all the nodes that they come from."""
    found, waiting = set(outputs), list(outputs)
    while waiting:
        for node in waiting.pop().inputs:
            if node not in found:
                found.add(node)
                waiting.append(node)
    need(
        len(found) <= MOST_OPERATORS,
        f"The network has over {MOST_OPERATORS:,} layers. Use fewer steps or blocks.",
    )
    return sorted(found, key=lambda node: node.serial)
