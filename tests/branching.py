"""Draws networks that split, branch and join, and runs a compiled one on the host, in its planned arena."""

import ctypes
from unittest.mock import patch

import numpy as np

from cyclebook.board.catalog import load_board
from cyclebook.compiler import strides
from cyclebook.compiler.program import Options, compile_graph, constant_of
from cyclebook.model.call import Part, Scratch
from cyclebook.model.files import load_model
from cyclebook.model.tensor import Tensor, value_of
from cyclebook.toolchain.host import Reference, kernel_of, packed_params
from drawn import Dice
from networks import RELU, Network
from support import random_inputs


def joined(network, *parts):
    shape = (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))
    return network.move("CONCATENATION", list(parts), shape, table="ConcatenationOptions", axis=-1)


def halves(network, x):
    parts = [network.like(x, (*x.shape[:-1], x.shape[-1] // 2)) for _ in range(2)]
    return network.operator("SPLIT", [network.integers(3), x], parts, "SplitOptions", numSplits=2)


def shuffled(network, x, groups=2):
    *image, channels = x.shape
    grid = network.reshape(x, (*image, groups, channels // groups))
    turned = network.move("TRANSPOSE", [grid], (*image, channels // groups, groups), [0, 1, 2, 4, 3])
    return network.reshape(turned, x.shape)


def resized(network, x, size, method="NearestNeighbor"):
    op = "RESIZE_BILINEAR" if method == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    return network.move(op, [x], (x.shape[0], *size, x.shape[3]), size, table=f"Resize{method}Options")


def normalised(network, x, activation=0):
    factors, offsets = (network.constant(x.shape[-1:]) for _ in range(2))
    return network.add(network.add(x, factors, op="MUL"), offsets, activation)


class OneScale(Network):
    """Nearly all activations have one scale, as the converter gives the parts of a join."""

    def __init__(self, seed, dtype):
        super().__init__(seed, dtype)
        self.dice, self.zero = Dice(self.random), self._zero()

    def tensor(self, shape, scale=None, zero=0, dtype=None, data=None, *more, **named):
        if data is None and scale is not None and dtype is None:
            scale, zero = 0.05 / self.fineness, self.dice(*[self.zero] * 40, self._zero())
        return super().tensor(shape, scale, zero, dtype, data, *more, **named)

    def input(self, shape):
        self.inputs.append(self.tensor(shape, 1))
        return self.inputs[-1]

    def _weighted(self, op, x, shape, axis, *more, **named):
        """The weights are scaled to suit."""
        first = len(self.tensors)
        output = super()._weighted(op, x, shape, axis, *more, **named)
        factor = 0.025 / np.sqrt(np.prod(shape) / shape[axis])
        for entry in self.tensors[first:-1] if self.dtype != "float32" else ():
            entry.quantization.scale = (entry.quantization.scale * 40 * factor).astype(np.float32)
        return output


def draw_layer(network, x, channels=None):
    """One that keeps the pixels. With `channels`, it gives so many."""
    dice, depth = network.dice, x.shape[3]
    kernel = dice((3, 3), (3, 3), (1, 3), (5, 5), (2, 2))
    mixing = [
        lambda: network.conv(x, channels or dice(1, 3, 4, 6, 8, 12), **dice.weighted() | {"faint": False}),
        lambda: network.conv(x, channels or dice(2, 4, 10), kernel),
        lambda: network.conv(network.conv(x, 6, activation=RELU), channels or 6, groups=1 if channels else 2),
    ]
    apart = [
        lambda: network.conv(x, depth, kernel, groups=None),
        lambda: network.conv(x, depth * dice(1, 2), (3, 3), dilation=dice((1, 1), (2, 2)), groups=None),
        lambda: network.pool(dice("MAX_POOL_2D", "AVERAGE_POOL_2D"), x, (3, 3), (1, 1), same=True),
        lambda: network.curve("LEAKY_RELU", x),
        lambda: normalised(network, x, dice(0, RELU)),
        lambda: network.add(
            x, network.conv(x, depth, dice((1, 1), (3, 3))), op=dice("ADD", "ADD", "SUB", "MUL")
        ),
        lambda: network.add(network.constant(dice([depth], [1], x.shape)), x, op=dice("ADD", "SUB", "MUL")),
        lambda: network.add(x, network.mean(x, [1, 2], keep=True), op="MUL"),
        lambda: network.reshape(network.reshape(x, (x.shape[0], x.shape[1] * x.shape[2], depth)), x.shape),
    ]
    return dice(*mixing, mixing[0], *([] if channels else apart))()


def draw_block(network, x, earlier):
    dice, depth = network.dice, x.shape[3]

    def layer(x, channels=None):
        return draw_layer(network, x, channels)

    def shuffle_unit():
        kept, branch = halves(network, x)
        return shuffled(network, joined(network, kept, layer(layer(branch), depth // 2)))

    def grouped():
        groups = 3 if depth % 3 == 0 else 2
        mixed = network.conv(shuffled(network, x, groups), depth, (3, 3), groups=None)
        return network.conv(mixed, 6, groups=groups)

    def reduction():
        window = (3, 3), (2, 2)
        parts = network.conv(x, 4, *window), network.conv(x, depth, *window, groups=None)
        return joined(network, *parts, network.pool("MAX_POOL_2D", x, *window, same=True))

    def upsampled():
        smaller = network.pool("MAX_POOL_2D", x, (2, 2), (2, 2))
        return joined(network, x, network.transposed(smaller, 4, (2, 2), (2, 2), True))

    def with_resized():
        smaller = network.pool("MAX_POOL_2D", x, *[dice((1, 2), (1, 3))] * 2, same=True)
        return joined(
            network, resized(network, smaller, x.shape[1:3], dice("NearestNeighbor", "Bilinear")), x
        )

    def sliced():
        first = dice(*range(depth))
        shape = (*x.shape[:3], dice(*range(1, depth - first + 1)))
        return network.move("SLICE", [x], shape, [0, 0, 0, first], shape)

    alike = [each for each in earlier if each.shape[:3] == x.shape[:3]]
    blocks = [
        lambda: layer(x),
        lambda: joined(network, x, layer(x)),
        lambda: joined(network, layer(layer(x)), x),
        lambda: joined(network, *(layer(x) for _ in range(dice(2, 3)))),
        lambda: joined(network, dice(*alike), layer(x), dice(*alike)),
        sliced,
        with_resized,
    ]
    if depth % 2 == 0:
        blocks += [shuffle_unit] * 3 + [grouped, lambda: joined(network, *map(layer, halves(network, x)))]
        blocks += [lambda: joined(network, *halves(network, x)[::-1])]
    blocks += [reduction] * (min(x.shape[1:3]) > 3) + [upsampled] * (x.shape[1] % 2 == x.shape[2] % 2 == 0)
    return dice(*blocks)() if depth < 40 else layer(x, dice(8, 12))


def draw_branching(seed, dtype, path, blocks=6):
    network = OneScale(seed, dtype)
    dice = network.dice
    made = [network.input((dice(1, 1, 1, 2), *dice((6, 8), (7, 5), (1, 24), (16, 14)), dice(4, 6, 8)))]
    for _ in range(blocks):
        made.append(draw_block(network, made[-1], made))
    last = dice(
        made[-1], network.conv(made[-1], 5), network.conv(made[-1], 5), network.mean(made[-1], [1, 2])
    )
    outputs = {last.index: last} | {each.index: each for each in [dice(*made[1:])] * dice(0, 0, 1)}
    if dice(True, False):  # a peak elsewhere leaves room to be bold
        outputs[-1] = network.dense(network.input((1, dice(3000, 30000))), 1)
    return network.save(path, *outputs.values())


def right_on_the_host(model, goal="speed"):
    """Asserts so, and returns the program. With portable kernels it needs no build, so many networks can be tried."""
    with patch.object(strides, "fastest", lambda *_: None):
        program = compile_graph(load_model(model), load_board("nucleo_l4r5"), Options(goal=goal))
    arena, offsets = np.full(program.plan.arena_bytes, 0x55, np.uint8), program.plan.offsets

    def held(tensor):
        return arena[offsets[tensor] : offsets[tensor] + tensor.nbytes]

    def resolved(argument):
        if (array := constant_of(argument)) is not None:
            return np.require(array, requirements=("C", "A")).ctypes
        part = Part(argument, 0) if isinstance(argument, Tensor | Scratch) else argument
        if isinstance(part, Part):
            return ctypes.c_void_p(arena.ctypes.data + offsets[part.buffer] + part.offset)
        return argument

    def run(calls):
        for call in calls:
            arguments = [resolved(each) for each in call.arguments.values()]
            if call.kernel == "lift":
                ctypes.memmove(*arguments[::-1], 4 * call.params["words"])
            else:
                kernel_of(call)(packed_params(call), *arguments)

    run(program.reset)
    reference = Reference(program.graph)
    for sample in zip(*random_inputs(model, 2), strict=True):
        values = reference.run(sample)
        for tensor, array in zip(program.inputs, sample, strict=True):
            held(tensor)[:] = array.ravel().view(np.uint8)
        for step in program.steps:
            run(step.calls)
            assert (
                not step.result or held(step.result).tobytes() == value_of(step.result, values).tobytes()
            ), step.index
        assert all(held(tensor).tobytes() == values[tensor].tobytes() for tensor in program.outputs)
    return program
