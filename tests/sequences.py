"""Draws networks over time, in which variables, steps with shared weights, slices and joins all meet."""

import math

from branching import OneScale, draw_block, draw_layer, joined
from networks import NONE, RELU


def part(network, x, axis, first, count):
    start, size = [0] * len(x.shape), [*x.shape]
    start[axis], size[axis] = first, count
    return network.move("SLICE", [x], size, start, size)


def dense_again(network, like, x):
    """With the weights of the operator `like`."""
    output = network.dense(x, network.tensors[like.outputs[0]].shape[-1])
    network.operators[-1].inputs = [x.index, *like.inputs[1:]]
    return output


def variable(network, like, shape):
    """Its handle and its value."""
    handle = network.tensor([], dtype="resource")
    network.operator(
        "VAR_HANDLE", [], handle, "VarHandleOptions", sharedName=f"v{handle.index}", container=""
    )
    return handle, network.operator("READ_VARIABLE", [handle], network.like(like, shape))


def history(network, x, earlier):
    dice, length = network.dice, network.dice(1, 2, 5, 8)
    handle, past = variable(network, x, (x.shape[0], length, *x.shape[2:]))
    whole = joined(network, past, x, axis=1)
    kept = part(network, whole, 1, dice(*[x.shape[1]] * 5, 0), length)
    network.operator("ASSIGN_VARIABLE", [handle, kept], [])
    return dice(*[draw_layer(network, whole)] * 4, whole, kept, past)


def arithmetic(network, x, earlier):
    dice, values = network.dice, [each for each in earlier if each.shape == x.shape]
    for _ in range(dice(2, 3, 5)):
        other = dice(*values, network.constant([1]), network.constant(x.shape))
        values.append(x := network.add(x, other, dice(NONE, NONE, RELU), dice("ADD", "SUB", "MUL")))
    return x


def differences(network, x, earlier):
    count = max(x.shape[1] - network.dice(1, 2), 1)
    return network.add(*(part(network, x, 1, first, count) for first in (x.shape[1] - count, 0)), op="SUB")


def one_after_another(network, x, earlier):
    new = network.input((x.shape[0], network.dice(1, 3, 4), *x.shape[2:]))
    parts = [x, new, draw_layer(network, x, x.shape[3])]
    network.random.shuffle(parts)
    return joined(network, *parts[: network.dice(2, 3)], axis=1)


def steps(network, x, earlier):
    dice, units = network.dice, network.dice(4, 7, 8, 24)
    rows = network.reshape(x, (math.prod(x.shape[:3]), x.shape[3]))
    states, first = [network.dense(part(network, rows, 0, 0, 1), units)], network.operators[-1]
    for step in range(1, min(rows.shape[0], dice(4, 6, 8))):
        product = dense_again(network, first, part(network, rows, 0, step, 1))
        states.append(dice(product, *[network.add(product, states[-1])] * 9))
    return network.reshape(joined(network, *states, axis=0), (1, len(states), 1, units))


def draw_sequence(seed, dtype, path, blocks=6):
    network = OneScale(seed, dtype, strays=False)
    dice = network.dice
    made = [network.input((1, dice(4, 9, 12), 1, dice(1, 3, 4, 8, 12)))]
    for _ in range(blocks):
        block = dice(history, arithmetic, differences, one_after_another, steps, steps, draw_block)
        made.append(block(network, dice(made[-1], made[-1], dice(*made)), made))
    read = {index for operator in network.operators for index in operator.inputs}
    outputs = [made[-1], dice(made[-1], dice(*made)), *(each for each in made if each.index not in read)]
    outputs.append(network.dense(network.input((1, dice(1, 3000))), 1))  # a peak elsewhere leaves room
    return network.save(path, *{each.index: each for each in outputs}.values())
