"""Draws networks that split, branch and join, and runs a compiled one on the host, in its planned arena."""

import ctypes
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from cyclebook.board.catalog import load_board
from cyclebook.compiler import gathering, planning, recurrence, strides
from cyclebook.compiler.histories import with_sliding_histories
from cyclebook.compiler.memory_plan import plan_memory
from cyclebook.compiler.passes import runs
from cyclebook.compiler.program import Options, compile_graph, constant_of
from cyclebook.model.call import Part, Scratch
from cyclebook.model.files import load_model
from cyclebook.model.tensor import Tensor, value_of
from cyclebook.toolchain.host import Reference, kernel_of, packed_params
from drawn import Dice
from networks import RELU, Network
from support import random_inputs

PLENTY = 1 << 30


def joined(network, *parts, axis=-1):
    shape = np.concatenate([np.empty(part.shape) for part in parts], axis).shape
    return network.move("CONCATENATION", list(parts), shape, table="ConcatenationOptions", axis=axis)


def turned(network, x, order):
    return network.move("TRANSPOSE", [x], np.take(x.shape, order).tolist(), order)


def product(network, a, b, turn_a=False, turn_b=False):
    shape = (*a.shape[:-2], a.shape[-1 if turn_a else -2], b.shape[-2 if turn_b else -1])
    output = network.tensor(shape, 1)
    return network.operator("BATCH_MATMUL", [a, b], output, "BatchMatMulOptions", adjX=turn_a, adjY=turn_b)


def attending(network, q, k, v):
    return product(network, network.softmax(product(network, q, k, turn_b=True)), v)


def by_split_heads(network, x, depth):
    parts = (halves(network, network.conv(x, 2 * depth)) for _ in range(3))
    return joined(network, *(attending(network, *head) for head in zip(*parts, strict=True)))


def by_turned_heads(network, x, depth):
    """As Keras's MultiHeadAttention, with the pixels as steps."""
    shape = x.shape[0], x.shape[1] * x.shape[2], 2, depth
    q, k, v = (network.reshape(network.conv(x, 2 * depth), shape) for _ in range(3))
    scores = product(network, turned(network, q, [0, 2, 1, 3]), turned(network, k, [0, 2, 3, 1]))
    heads = product(network, network.softmax(scores), turned(network, v, [0, 2, 1, 3]))
    return network.reshape(turned(network, heads, [0, 2, 1, 3]), (*x.shape[:3], 2 * depth))


def detecting(network, x, classes):
    boxes, scores = halves(network, network.conv(x, 2 * classes))
    return joined(network, network.conv(boxes, 4), network.softmax(scores))


def halves(network, x):
    parts = [network.like(x, (*x.shape[:-1], x.shape[-1] // 2)) for _ in range(2)]
    return network.operator("SPLIT", [network.integers(3), x], parts, "SplitOptions", numSplits=2)


def shuffled(network, x, groups=2):
    *image, channels = x.shape
    grid = network.reshape(x, (*image, groups, channels // groups))
    return network.reshape(turned(network, grid, [0, 1, 2, 4, 3]), x.shape)


def resized(network, x, size, method="NearestNeighbor"):
    op = "RESIZE_BILINEAR" if method == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    return network.move(op, [x], (x.shape[0], *size, x.shape[3]), size, table=f"Resize{method}Options")


def normalised(network, x, activation=0):
    factors, offsets = (network.constant(x.shape[-1:]) for _ in range(2))
    return network.add(network.add(x, factors, op="MUL"), offsets, activation)


class OneScale(Network):
    """Nearly all activations have one scale, as the converter gives the parts of a join."""

    def __init__(self, seed, dtype, strays=True):
        super().__init__(seed, dtype)
        self.dice, self.zero, self.strays = Dice(self.random), self._zero(), strays

    def tensor(self, shape, scale=None, zero=0, dtype=None, data=None, *more, **named):
        if data is None and scale is not None and dtype is None:
            scale = 0.05 / self.fineness
            zero = self.dice(*[self.zero] * 40, self._zero()) if self.strays else self.zero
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
    dice, depth, source = network.dice, x.shape[3], x

    def layer(x, channels=None):
        return draw_layer(network, x, channels)

    def shuffle_unit(x=x):
        kept, branch = halves(network, x)
        return shuffled(network, joined(network, kept, layer(layer(branch), kept.shape[3])))

    def shuffle_stage(x):
        for _ in range(3):
            x = shuffle_unit(x)
        return dice(
            lambda: joined(network, network.conv(x, x.shape[3], (3, 3), groups=None), network.conv(x, 6)),
            lambda: network.pool("AVERAGE_POOL_2D", x, (2, 2), (2, 2), same=True),
            lambda: network.add(layer(source, x.shape[3]), network.mean(x, [1, 2], keep=True)),
        )()

    def uneven_groups():
        groups = dice(2, 3, 4)
        y = shuffled(network, layer(x, groups * dice(5, 7, 10)), groups)
        return network.conv(network.conv(y, y.shape[3], (3, 3), groups=None), 3 * groups, groups=groups)

    def end_to_end():
        inner = joined(network, layer(x, depth), dice(x, layer(x, depth)), axis=(axis := dice(0, 1, 1, 2)))
        return dice(inner, joined(network, layer(x, depth), inner, axis=axis))

    def crossed():
        a, b = halves(network, layer(x, dice(6, 8)))
        return joined(network, product(network, b, product(network, a, dice(a, b), turn_a=True)), a)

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
        lambda: detecting(network, x, dice(3, 5, 8)),
        lambda: shuffle_stage(layer(x, dice(12, 22, 32))),
        uneven_groups,
    ]
    if np.prod(x.shape) < 600:
        blocks += [end_to_end] * 2
    if np.prod(x.shape[:3]) < 100 and network.dtype != "uint8":
        blocks += [lambda: dice(by_split_heads, by_turned_heads)(network, x, dice(1, 3, 4, 6)), crossed]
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


@contextmanager
def at_any_price():
    """The planner takes the way with the fewest copies and the most steps hoisted, though it be slower or larger."""

    def boldest(fusing, tuning):
        ways = fusing.cautious, *fusing.with_fewer_copies(lambda: defaultdict(lambda: PLENTY), PLENTY)
        gathered = fusing.with_runs_gathered(SimpleNamespace(copying=PLENTY), PLENTY)
        way = next(gathered, None) or min(ways, key=lambda way: way.copying)
        return way, planning._with_kernels(way.flow, tuning).staged(tuning)

    def sliding(flow, calls, plan):
        found = with_sliding_histories(flow, calls, replace(plan, arena_bytes=PLENTY))
        return (flow, calls, plan) if found[0] is flow else found

    with (
        patch.object(planning, "_with_fewest_copies", boldest),
        patch.object(planning, "with_sliding_histories", sliding),
        patch.object(runs, "is_quicker", lambda *_: True),
        patch.object(recurrence, "_quickest", lambda works, *_: (*works[-1], plan_memory(*works[-1]))),
    ):
        yield


def right_on_the_host(model, goal="speed", eager=False):
    """Asserts so, and returns the program. With portable kernels it needs no build, so many networks can be tried."""
    with (
        patch.object(strides, "fastest", lambda *_: None),
        patch.object(gathering, "fastest", lambda *_: None),
        patch.object(recurrence, "join_formulas", lambda *_: {}),  # which have no portable kernel
        at_any_price() if eager else nullcontext(),
    ):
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
