"""Models of layers drawn at random, with odd, tiny and prime sizes."""

import numpy as np

from networks import NONE, RELU, RELU6, RELU_N1_TO_1, Network

KINDS = []


def kind(*dtypes, micro=("int8", "int16"), weight=1):
    """`micro` are the types for which TFLite Micro has the operators and computes them rightly."""

    def enter(draw):
        KINDS.extend([(draw, dtypes or ("int8", "uint8", "int16", "float32"), micro)] * weight)
        return draw

    return enter


def random_layers(path, seed, count=14, dtype="int8", micro=None):
    """Unrelated layers, each with its own input and output, so that none hides another's fault.

    `micro` keeps only the kinds that TFLite Micro can judge, or only those that it cannot.
    """
    network = Network(seed, dtype)
    kinds = [draw for draw, dtypes, exact in KINDS if dtype in dtypes and micro in (None, dtype in exact)]
    drawn = [
        kinds[(seed * count + index) % len(kinds)](network, Dice(network.random)) for index in range(count)
    ]
    return network.save(
        path, *(value for each in drawn for value in (each if isinstance(each, list) else [each]))
    )


class Dice:
    def __init__(self, random):
        self.random = random

    def __call__(self, *choices):
        return choices[self.random.integers(len(choices))]

    def shape(self, *axes):
        return [self(1, 2, 3, 4, 5, 7) for _ in range(self(*axes))]

    def weighted(self):
        return {"activation": self(NONE, NONE, RELU, RELU6, RELU_N1_TO_1), "faint": self(False, False, True)}

    def window(self):
        kernel, dilation = (
            (self(1, 1, 2, 3, 3, 5), self(1, 1, 2, 3, 3, 4)),
            (self(1, 1, 1, 2), self(1, 1, 1, 3)),
        )
        same = self(True, False)
        size = [
            (0 if same else (k - 1) * d) + self(1, 1, 2, 3, 5, 7)
            for k, d in zip(kernel, dilation, strict=True)
        ]
        stride = self(1, 1, 2, 3), self(1, 1, 2)
        return (self(1, 1, 1, 2), *size), {
            "kernel": kernel,
            "stride": stride,
            "dilation": dilation,
            "same": same,
        }


WEIGHTED = "int8", "uint8", "int16", "float32", "hybrid"


@kind(*WEIGHTED, weight=3)
def conv(network, dice):
    size, window = dice.window()
    groups = 1 if network.hybrid else dice(1, 1, 1, 1, 1, 2)
    x = network.input((*size, groups * dice(1, 2, 3, 4, 5, 8, 13, 16, 72)))
    return network.conv(x, groups * dice(1, 2, 3, 4, 7, 8, 11), groups=groups, **window, **dice.weighted())


@kind(*WEIGHTED, weight=3)
def depthwise(network, dice):
    size, window = dice.window()
    x = network.input((*size, dice(1 + network.hybrid, 2, 3, 4, 5, 6, 7, 8, 13, 24)))
    return network.conv(x, x.shape[3] * dice(1, 1, 1, 1, 2), groups=None, **window, **dice.weighted())


@kind(*WEIGHTED, weight=3)
def dense(network, dice):
    x = network.input((1, *dice((), (), (2,), (3,), (7,)), dice(1, 2, 3, 4, 7, 16, 31, 32, 33, 97, 130)))
    options = {"per_channel": dice(True, False), "bias": dice(True, True, network.dtype == "int16")}
    return network.dense(x, dice(1, 2, 3, 4, 5, 10, 17), **options, **dice.weighted())


@kind("int8", "int16", "float32")
def transposed(network, dice):
    x = network.input((1, *dice.shape(2), dice(1, 3, 8)))
    kernel, stride = (dice(1, 2, 3, 4), dice(2, 3, 5)), (dice(1, 2, 3), dice(1, 2))
    return network.transposed(x, dice(1, 2, 5), kernel, stride, kernel[0] < stride[0] or dice(True, False))


@kind()
def padded_conv(network, dice):
    x = network.pad(
        network.input((1, *dice.shape(2), dice(3, 4))),
        [(0, 0), (dice(1, 3), dice(1, 2)), (dice(0, 1), 2), (0, 0)],
    )
    return network.conv(x, x.shape[3], (3, 3), (dice(1, 2), 1), same=dice(True, False), groups=dice(1, None))


@kind()
def pool(network, dice):
    size, window = dice.window()
    del window["dilation"]
    op = dice("AVERAGE_POOL_2D", "MAX_POOL_2D")
    return network.pool(op, network.input((*size, dice(1, 3, 8, 12))), **window, activation=dice(NONE, RELU6))


def operands(network, dice, alike=False):
    shape = dice.shape(1, 2, 3, 4, 4)
    other = dice(shape, [dice(size, size, 1) for size in shape][dice(0, 0, len(shape) - 1) :])
    a = network.input(shape)
    b = network.input(other, like=a) if alike else dice(network.input, network.input, network.constant)(other)
    return (a, b)[:: dice(1, -1)]


@kind(weight=3)
def arithmetic(network, dice):
    return network.add(
        *operands(network, dice), activation=dice(NONE, RELU), op=dice("ADD", "ADD", "SUB", "MUL")
    )


@kind("int8", "int16", "float32")
def other_arithmetic(network, dice):
    x = network.input(dice.shape(4))
    return [
        network.add(*operands(network, dice, alike=True), op=dice("MINIMUM", "MAXIMUM")),
        network.add(
            *operands(network, dice), op=dice("SQUARED_DIFFERENCE", "DIV" if x.scale is None else "ADD")
        ),
        # TFLite Micro's int16 PRELU takes int8 slopes, which the converter does not write.
        *[
            network.add(x, network.constant(x.shape[dice(1, 3) :]), op="PRELU")
            for _ in range(network.dtype != "int16")
        ],
    ]


@kind(weight=2)
def curve(network, dice):
    more = () if network.dtype == "int16" else ("HARD_SWISH",)
    return network.curve(
        dice("RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH", *more), network.input((1, 300))
    )


@kind("int8", "float32", micro=())
def rarer_curve(network, dice):
    x = network.input((1, 99))
    more = ("SQUARE", "NEG", "ELU") if network.dtype == "float32" else ()
    return network.curve(dice("ABS", "GELU", "EXP", "RELU_N1_TO_1", *more), x)


@kind("float32")
def waves_and_powers(network, dice):
    x = network.input((1, 9, 4))
    size = network.curve("ABS", x)

    def power(base, exponents):
        return network.operator(
            "POW", [base, network.tensor(np.shape(exponents), data=exponents)], network.like(x, x.shape)
        )

    return [
        *(network.curve(op, x) for op in ("SIN", "COS", "SIGN", "FLOOR", "CEIL", "ROUND")),
        network.operator("ADD_N", [x, size, x][: dice(2, 3)], network.like(x, x.shape)),
        power(x, dice(2, 3, 5)),
        power(size, dice(0.3, [0.5, -0.98, 1.5, 0.1])),
    ]


@kind("int8", "float32", micro=())
def logic(network, dice):
    x = network.input(dice.shape(3))

    def truth(op, *inputs, shape=x.shape, **fields):
        return network.operator(op, list(inputs), network.tensor(shape, dtype="bool"), **fields)

    a, b = (truth(op, x, network.input(x.shape, like=x)) for op in ("LESS", "GREATER"))
    rows = truth(
        dice("REDUCE_ANY", "REDUCE_ALL"),
        a,
        network.integers([2]),
        shape=(*x.shape[:2], 1),
        table="ReducerOptions",
        keepDims=True,
    )
    mask = truth(dice("LOGICAL_AND", "LOGICAL_OR"), rows, truth("LOGICAL_NOT", b))
    return network.operator("CAST", [mask], network.tensor(x.shape, dtype="float32"))


@kind("int8", "float32")
def root(network, dice):
    x = network.input((1, 300))
    positive = network.operator("RELU", [x], network.tensor(x.shape, x.scale and x.scale / 2, -128))
    return network.curve(dice("RSQRT", *(("SQRT", "LOG") if x.scale is None else ())), positive)


@kind("int8", "float32", micro=())
def masking(network, dice):
    x, op = (
        network.input(dice.shape(3)),
        dice("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
    )
    mask = network.operator(
        op, [x, network.input(x.shape[dice(0, 1, 2) :], like=x)], network.tensor(x.shape, dtype="bool")
    )
    select, shape = dice(("SELECT", x.shape), ("SELECT_V2", x.shape[1:]), ("SELECT_V2", (1,)))
    return network.operator(select, [mask, x, network.input(shape, like=x)], network.like(x, x.shape))


@kind("int8", "float32", micro=())
def normalising(network, dice):
    x = network.input((dice(1, 3), dice(2, 7, 40)))
    return [
        network.operator("L2_NORMALIZATION", [x], network.tensor(x.shape, 1 / 128), "L2NormOptions"),
        network.operator("LOG_SOFTMAX", [x], network.tensor(x.shape, 1 / 16, 127)),
    ]


@kind("int8")
def swish_after_a_norm(network, dice):
    x = network.input((1, 70, dice(1, 3)))
    x = network.add(network.add(x, network.constant(x.shape[2:]), op="MUL"), network.constant(x.shape[2:]))
    return network.add(x, network.curve("LOGISTIC", x), op="MUL")


@kind("float32")
def conv_with_a_norm(network, dice):
    x = network.conv(network.input((1, 3, 4, 2)), 5, (2, 2), activation=dice(NONE, RELU))
    x = network.add(network.add(x, network.constant([5]), op="MUL"), network.constant([5]), dice(NONE, RELU6))
    return network.curve("RELU", x)


@kind(micro=("int8",), weight=2)
def reduce(network, dice):
    x, axes = network.input(dice.shape(3, 4)), dice([1, 2], [1], [-1], [0, 2], [2])
    return network.mean(x, axes, dice(True, False), dice("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"))


@kind("int8", "uint8", "float32")
def arg_extreme(network, dice):
    x, axis, op = network.input(dice.shape(3)), dice(0, 1, 2), dice("Max", "Min")
    output = network.tensor(np.delete(x.shape, axis), dtype="int32")
    return network.operator(
        f"ARG_{op.upper()}", [x, network.integers([axis])], output, f"Arg{op}Options", outputType=2
    )


@kind()
def softmax(network, dice):
    return network.softmax(network.input((dice(1, 3), dice(1, 2, 10, 97))), dice(1.0, 1.0, 0.1, 7.0))


@kind("int8")
def convert(network, dice):
    pairs = ("float32", "int8"), ("int8", "int8"), ("uint8", "int8"), ("int8", "uint8"), ("int16", "int8")
    source, result = dice(*pairs, ("float32", "int16"), ("int8", "int16"))
    value = network.quantize(network.input((1, 37), source), result)
    return network.dequantize(value) if dice(True, False) else value


@kind("int8", "int16", "float32")
def matmul(network, dice):
    (batch, rows, depth, columns), turn_a, turn_b = dice.shape(4), dice(False, True), dice(False, True)
    a = network.input((2, batch, *(rows, depth)[:: -1 if turn_a else 1]))
    b = network.input((2, dice(1, batch), *(depth, columns)[:: -1 if turn_b else 1]))
    output = network.scaled((2, batch, rows, columns), network.reach(a) * network.reach(b))
    return network.operator("BATCH_MATMUL", [a, b], output, "BatchMatMulOptions", adjX=turn_a, adjY=turn_b)


@kind(weight=2)
def movement(network, dice):
    x = network.input(dice.shape(2, 3, 4))
    stand_in, axes = np.empty(x.shape), len(x.shape)
    order, axis = network.random.permutation(axes), dice(*range(axes))
    starts, steps = [dice(0, size - 1) for size in x.shape], [dice(1, 2, -1) for _ in x.shape]
    sliced = stand_in[
        tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))
    ].shape
    other = network.input(np.where(np.arange(axes) == axis, dice(1, 4), x.shape), like=x)
    joined = np.concatenate([stand_in, np.empty(other.shape)], axis).shape
    return [
        network.pad(x, [(dice(0, 0, 1, 2), dice(0, 0, 1)) for _ in x.shape]),
        network.move("TRANSPOSE", [x], stand_in.transpose(order).shape, order),
        network.move(
            "STRIDED_SLICE", [x], sliced, starts, starts, steps, table="StridedSliceOptions", endMask=15
        ),
        network.move("SLICE", [x], np.subtract(x.shape, starts), starts, np.subtract(x.shape, starts)),
        network.move("CONCATENATION", [x, other], joined, table="ConcatenationOptions", axis=axis),
    ]


@kind(micro=("int8",))
def parts(network, dice):
    x, axis = network.input([2 * size for size in dice.shape(3)]), dice(0, 1, 2)
    halves = [network.like(x, np.split(np.empty(x.shape), 2, axis)[0].shape) for _ in range(2)]
    network.operator("SPLIT", [network.integers([axis]), x], halves, "SplitOptions", numSplits=2)
    rows = [network.like(x, x.shape[1:]) for _ in range(x.shape[0])]
    network.operator("UNPACK", [x], rows, "UnpackOptions", num=len(rows), axis=0)
    packed = np.stack([np.empty(x.shape[1:])] * 2, axis).shape
    picks = network.random.integers(0, x.shape[axis], dice(1, 3))
    return [
        halves[1],
        network.move("PACK", rows[:-3:-1], packed, table="PackOptions", valuesCount=2, axis=axis),
        network.move(
            "GATHER", [x], np.empty(x.shape).take(picks, axis).shape, picks, table="GatherOptions", axis=axis
        ),
    ]


@kind(micro=())
def reshaping(network, dice):
    x = network.input((1, 3, 1, dice(3, 4)))
    pieces = [network.like(x, (*x.shape[:3], size)) for size in (1, x.shape[3] - 1)]
    network.operator(
        "SPLIT_V", [x, network.integers([1, -1]), network.integers([3])], pieces, "SplitVOptions", numSplits=2
    )
    filling = network.tensor((), x.scale, x.zero, data=5)
    padded = network.like(x, (1, 4, 3, x.shape[3]))
    return [
        network.reshape(pieces[0], (3,)),
        network.move("SQUEEZE", [pieces[1]], (3, x.shape[3] - 1), table="SqueezeOptions"),
        network.move("EXPAND_DIMS", [x], (1, *x.shape), [0]),
        network.move("BROADCAST_TO", [x], (2, 3, 2, x.shape[3]), (2, 3, 2, x.shape[3])),
        network.operator("PADV2", [x, network.integers([(0, 0), (1, 0), (1, 1), (0, 0)]), filling], padded),
    ]


@kind("int8", "uint8", "float32", micro=())
def rarer_movement(network, dice):
    x, counts = network.input((1, 2, 4, 4)), dice.shape(4)
    return [
        network.move("TILE", [x], np.multiply(x.shape, counts), counts),
        network.move("REVERSE_V2", [x], x.shape, [dice(1, 2, 3)]),
        network.move(
            "MIRROR_PAD",
            [x],
            (1, 4, 7, 4),
            [(0, 0), (1, 1), (2, 1), (0, 0)],
            table="MirrorPadOptions",
            mode=dice(0, 1),
        ),
        network.move("DEPTH_TO_SPACE", [x], (1, 4, 8, 1), table="DepthToSpaceOptions", blockSize=2),
        network.move("SPACE_TO_DEPTH", [x], (1, 1, 2, 16), table="SpaceToDepthOptions", blockSize=2),
    ]


@kind("int8", "uint8", "int16", "float32", micro=())
def sandwich(network, dice):
    x, block = network.input((1, dice(5, 8), dice(6, 7), 3)), [dice(1, 2, 3), dice(2, 3)]
    extra = -np.array(x.shape[1:3]) % block
    padded = np.array(x.shape[1:3]) + 2 * np.array(block) + extra
    margins = [(n, n + more) for n, more in zip(block, extra, strict=True)]
    batches = network.move("SPACE_TO_BATCH_ND", [x], (np.prod(block), *(padded // block), 3), block, margins)
    y = network.conv(batches, 3, (3, 3), same=False, groups=dice(1, None))
    back = network.move("BATCH_TO_SPACE_ND", [y], x.shape, block, [(0, more) for more in extra])
    return [back, *dice([], [], [batches])]


@kind(micro=("int8",))
def resize(network, dice):
    x, size = network.input((1, *dice.shape(3))), [dice(1, 3, 4, 10), dice(2, 7, 8)]
    op, table = dice(
        ("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")
    )
    fields = dice({}, {"alignCorners": True}, {"halfPixelCenters": op == "RESIZE_BILINEAR"})
    return network.move(op, [x], (1, *size, x.shape[3]), size, table=f"{table}Options", **fields)


@kind("int8", "int16", "float32")
def lstm(network, dice):
    x = network.input((dice(1, 2), dice(1, 3), dice(1, 4, 5)))
    return network.lstm(x, dice(1, 3, 8), time_major=dice(False, True), clip=dice(0.0, 10.0, 0.5))


@kind("int8", "float32")
def svdf(network, dice):
    return network.svdf(
        network.input((dice(1, 2), dice(3, 8))), dice(1, 5), dice(1, 2), dice(1, 4), dice(True, False)
    )
