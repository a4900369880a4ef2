"""The Cortex-M0+'s integer kernels, on drawn shapes and on the values at which they change course."""

import numpy as np
import pytest

import cyclebook
from drawn import Dice
from m0_cases import (
    BUILDS,
    G0B1,
    any_convolution,
    builds,
    kernels,
    matrix_product,
    run,
    set_weights,
    toolchains,
)
from networks import RELU, Network
from test_export import STRICT, gcc
from test_m0_floats import ORDINARY, awkward_floats


def extremes(network):
    """For each input: all lowest, all highest, a mix of the two, and two samples of any values."""
    limits, inputs = np.iinfo(network.dtype), []
    for x in network.inputs:
        ends = [np.full(x.shape, limits.min), np.full(x.shape, limits.max)]
        mixed = network.random.choice([limits.min, limits.max], x.shape)
        samples = np.stack([*ends, mixed, *network.values((2, *x.shape), network.dtype)]).astype(
            network.dtype
        )
        inputs.append(samples[:, 0] if x.shape[0] == 1 else samples)
    return inputs


INTEGER_BUILDS = [
    *(("int8", build) for build in BUILDS),
    *(("int16", build) for build in BUILDS[:3]),
    ("uint8", BUILDS[0]),
]
integer_builds = pytest.mark.parametrize(("dtype", "build"), INTEGER_BUILDS, ids=str)


@integer_builds
def test_integer_convolutions(fast, dtype, build, tmp_path):
    network = Network(len(dtype + str(build)), dtype)
    dice, outputs = Dice(network.random), [any_convolution(network) for _ in range(7)]
    for _ in range(4):
        x = network.input((1, dice(2, 4, 6), dice(2, 6), dice(1, 3, 11, 37)))
        y = network.conv(x, dice(3, 5, 40), (dice(1, 3), dice(1, 3)), **dice.weighted())
        outputs.append(network.pool("MAX_POOL_2D", y, *[dice((1, 2), (2, 1), (2, 2))] * 2))
        vector = network.input((1, dice(1, 2, 17, 18, 67)))
        outputs.append(
            network.dense(vector, dice(1, 4, 6, 11), per_channel=dice(True, False), **dice.weighted())
        )
    used = kernels(run(fast, network, outputs, tmp_path, inputs=extremes(network), **build))
    assert used.count("conv_m0") + used.count("dense_m0") >= 7


@integer_builds
def test_depthwise_layers(fast, dtype, build, tmp_path):
    network = Network(len(dtype + str(build)), dtype)
    dice, outputs = Dice(network.random), []
    for kernel in ((3, 3), (3, 3), (5, 5), (9, 9), (1, 7), (4, 1), (2, 3)):
        dilation, same = (dice(1, 1, 2), dice(1, 1, 3)), dice(True, True, False)
        size = [
            (not same) * (k - 1) * d + dice(1, 2, 5, 6, 13) for k, d in zip(kernel, dilation, strict=True)
        ]
        x, stride = network.input((1, *size, dice(2, 3, 6))), (dice(1, 1, 2), dice(1, 1, 2, 3))
        options = {"same": same, "groups": None, "activation": dice.weighted()["activation"]}
        outputs.append(network.conv(x, x.shape[3] * dice(1, 1, 2), kernel, stride, dilation, **options))
    for block in ((1, 2), (2, 1), (2, 2), (4, 1)):
        x = network.input((1, dice(4, 20), dice(2, 6, 14), dice(1, 3)))
        y = network.conv(x, 3 * dice(1, 2), (dice(1, 3), dice(2, 3)), groups=None, activation=dice(0, RELU))
        outputs.append(network.pool("MAX_POOL_2D", y, block, block))
    used = kernels(run(fast, network, outputs, tmp_path, inputs=extremes(network), **build))
    assert build.get("optimize") or used.count("depthwise_m0") >= 4


@pytest.mark.parametrize(
    ("dtype", "size"), [("int8", (25, 5, 60)), ("int16", (6, 9, 36)), ("int8", (40, 37, 5))]
)
def test_depthwise_layers_overwrite_their_input(fast, dtype, size, tmp_path):
    network = Network(dtype=dtype)
    x = network.input((1, *size))
    for stride in (1, 1, 2):
        x = network.conv(network.conv(x, size[2], (3, 3), (stride, stride), groups=None), size[2])
    result = run(fast, network, [x], tmp_path)
    assert kernels(result).count("depthwise_m0") == 3
    assert result.memory.arena_bytes < 1.6 * np.prod(size) * np.dtype(dtype).itemsize


@pytest.mark.parametrize("build", BUILDS[:3], ids=str)
def test_two_sums_share_a_word_even_at_the_extremes(fast, build, tmp_path):
    network = Network()
    x, outputs = network.input((1, 5, 6, 4)), []
    for lowest in (-128, -127):
        for kernel, groups in (((1, 1), 1), ((1, 3), 1), ((5, 6), 1), ((3, 2), None)):
            outputs.append(network.conv(x, 4, kernel, same=False, groups=groups))
            rows = np.int8([[lowest, lowest], [127, 127], [lowest, 127], [1, -1]])
            filters = np.tile(rows, np.prod(kernel) * (4 if groups else 1) // 2)
            set_weights(network, filters if groups else filters.T)
    used = kernels(run(fast, network, outputs, tmp_path, inputs=extremes(network), **build))
    assert {"conv_m0", "dense_m0"} <= set(used)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_every_sum_is_scaled_as_the_reference_does_it(fast, dtype, tmp_path):
    """Scales from a half down, with sums that step through the outputs' roundings and past both ends."""
    network, limits = Network(dtype=dtype), np.iinfo(dtype)
    x, outputs = network.input((1, 128, 2, 2)), []
    for bits in range(1, 16 if dtype == "int8" else 12):
        for activation in (0, RELU):
            outputs.append(y := network.conv(x, 3, activation=activation))
            entry, sums = network.operators[-1], "int32" if dtype == "int8" else "int64"
            scales = 2.0**-bits * np.array([0.5, *network.random.uniform(0.3, 0.999, 2)]) * y.scale / x.scale
            filters = np.tile([1, min(2**bits, 127 - len(outputs))], (3, 1, 1, 1))
            bias = network.random.integers(-128, 128, 3) << bits
            entry.inputs[1] = network.tensor(filters.shape, scales, 0, "int8", filters, axis=0).index
            entry.inputs[2] = network.tensor([3], x.scale * scales, 0, sums, bias).index
    samples = network.random.integers(limits.min, limits.max + 1, (3, 128, 2, 2), dtype)
    assert set(kernels(run(fast, network, outputs, tmp_path, inputs=[samples]))) <= {"conv_m0", "dense_m0"}


def test_int16_sums_that_overflow_32_bits(fast, tmp_path):
    network = Network(dtype="int16")
    y = network.dense(network.input((1, 1501)), 3)
    set_weights(network, np.int8([[127], [-128], [90]]).repeat(1501, axis=1))
    network.tensors[y.index].quantization.scale = [y.scale * 100]
    result = run(fast, network, [y], tmp_path, inputs=extremes(network))
    assert kernels(result) == ["dense_m0"]
    assert 100 < abs(result.outputs[0][:2]).min() <= abs(result.outputs[0][:2]).max() < 32767


@builds
def test_hybrid_layers(fast, build, tmp_path):
    network = Network(len(str(build)), "hybrid")
    outputs = [any_convolution(network) for _ in range(4)] + [network.dense(network.input((3, 37)), 6)]
    outputs.append(network.conv(network.input((1, 6, 7, 5)), 5, (3, 3), groups=None, activation=RELU))
    outputs.append(network.dense(network.input((1, 30)), 7, per_channel=False))
    assert kernels(run(fast, network, outputs, tmp_path, **build)).count("conv_hybrid") <= 1


@toolchains
def test_hybrid_layers_on_values_of_any_size_and_at_halves(fast, toolchain, tmp_path):
    network = Network(dtype="hybrid")
    x, long = network.input((1, 12, 12, 2)), network.input((1, 1200))
    outputs = [network.conv(x, 3, per_channel=each, activation=RELU * each) for each in (True, False)]
    outputs.append(network.dense(long, 2))
    set_weights(network, np.int8([[127], [-60]]).repeat(1200, axis=1))  # more than a float holds exactly
    ranges = [*ORDINARY, range(3), range(58, 70), range(160, 175), range(190, 200)]
    images = np.stack([awkward_floats(network.random, x.shape[1:], each) for each in [[127], *ranges]])
    images[0].flat = np.arange(288) % 128 - 0.5 * (np.arange(288) < 255)
    rows = network.random.uniform(0.9, 1, (len(images), 1200)).astype(np.float32)
    run(fast, network, outputs, tmp_path, toolchain=toolchain, inputs=[images, rows])


@builds
def test_int8_matrix_products(fast, build, tmp_path):
    network = Network(len(str(build)))
    dice, turns = Dice(network.random), [(a, b) for a in (False, True) for b in (False, True)]
    outputs = [
        matrix_product(network, dice(1, 5), dice(1, 8, 19, 40), dice(1, 4, 11), *each) for each in turns
    ]
    assert "matmul_m0" in kernels(run(fast, network, outputs, tmp_path, inputs=extremes(network), **build))


@pytest.mark.parametrize("build", BUILDS[:3], ids=str)
def test_broadcast_arithmetic(fast, build, tmp_path):
    network = Network(len(str(build)))
    dice, outputs = Dice(network.random), []
    for op in ("ADD", "SUB", "MUL", "MUL") * 3:
        rows, length = dice((1, 67), (9, 8), (33, 10), (70, 1))
        shapes = [(1, rows, length), (1, dice(1, rows), dice(1, length))][:: dice(1, -1)]
        outputs.append(network.add(*map(network.input, shapes), dice.weighted()["activation"], op))
    used = kernels(run(fast, network, outputs, tmp_path, inputs=extremes(network), **build))
    assert min(used.count("add_linear"), used.count("binary_m0")) >= 4


@toolchains
def test_int16_curves_from_end_to_end(fast, toolchain, tmp_path):
    network, outputs = Network(dtype="int16"), []
    for scale in (2**-12, 2**-11, 3.3e-4, 1e-5, 0.01):
        network.inputs.append(x := network.tensor((1, 501), scale, 0))
        outputs += [network.curve(op, x) for op in ("LOGISTIC", "TANH")]
    result = run(fast, network, outputs, tmp_path, toolchain=toolchain, inputs=extremes(network))
    assert set(kernels(result)) == {"curves_m0"}


@pytest.mark.parametrize(("dtype", "toolchain"), [("int8", "zig"), ("int16", "gcc")])
def test_an_integer_lstm_even_where_it_saturates(fast, dtype, toolchain, tmp_path):
    network = Network(dtype=dtype)
    shapes = (((1, 30, 3), 5, 0), ((2, 4, 90), 7, 0.7), ((1, 9, 200), 2, 9))
    outputs = [network.lstm(network.input(shape), units, clip=clip) for shape, units, clip in shapes]
    run(fast, network, outputs, tmp_path, toolchain=toolchain, inputs=extremes(network))
    assert any(
        each.endswith("lstm_m0.h") for each in cyclebook.export(tmp_path / "m.tflite", G0B1, tmp_path).files
    )


@pytest.mark.parametrize(("dtype", "toolchain"), [("int8", "zig"), ("int8", "gcc"), ("int16", "zig")])
def test_pools_and_means(fast, dtype, toolchain, tmp_path):
    network = Network(len(toolchain), dtype)
    dice, outputs = Dice(network.random), []
    for kernel in ((2, 2), (3, 3), (1, 7), (15, 17), (16, 16)):
        x, options = (
            network.input((1, 17, 18, dice(1, 3))),
            (dice(True, False), dice.weighted()["activation"]),
        )
        outputs.append(network.pool("AVERAGE_POOL_2D", x, kernel, (dice(2, 9), dice(3, 9)), *options))
        outputs.append(network.pool("MAX_POOL_2D", x, (3, dice(3, 6)), (dice(1, 2), 3), True, options[1]))
        outputs.append(network.mean(x, dice([1], [2], [1, 2], [3]), op=dice("MEAN", "SUM")))
    used = kernels(run(fast, network, outputs, tmp_path, toolchain=toolchain, inputs=extremes(network)))
    assert set(used) == {"pool_m0", "mean_m0"} if dtype == "int8" else used.count("pool_m0") >= 7


def test_exported_kernels_build_cleanly_and_two_copies_link_together(tmp_path):
    network = Network()
    outputs = []
    for dtype in ("int8", "int16", "float32"):
        network.dtype = dtype
        x = network.input((1, 8, 8, 6))
        outputs += [network.conv(x, 6, (3, 3), groups=groups) for groups in (1, 2, None)]
        outputs += [network.dense(network.input((1, 9)), 5), matrix_product(network, 2, 3, 5)]
        outputs += [network.add(x, x, op="MUL"), network.mean(x, [1, 2])]
        outputs.append(network.pool("AVERAGE_POOL_2D", x, (3, 3), (2, 2)))
    outputs += [network.curve(op, x) for op in ("TANH", "SQRT")]
    network.dtype = "int16"
    halves = network.input((1, 2, 6))
    outputs += [network.curve("TANH", halves), network.softmax(halves), network.lstm(halves, 3)]
    network.dtype, network.hybrid = "float32", True
    outputs.append(network.conv(x, 6, (3, 3)))
    for name, level in (("first", "-O0"), ("second", "-Os")):
        export = cyclebook.export(network.save(tmp_path / f"{name}.tflite", *outputs), G0B1, tmp_path)
        sources = [each for each in export.files if not each.endswith(".h")]
        gcc(tmp_path, *export.flags, level, *STRICT, "-std=c99", "-c", *sources)
    gcc(tmp_path, *export.flags, "-nostartfiles", "-e", "first_invoke", *tmp_path.glob("*.o"), "-o", "a.elf")


@toolchains
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_arithmetic_with_any_broadcast(fast, dtype, toolchain, tmp_path):
    network, outputs = Network(len(toolchain), dtype), []
    shapes = [(3, 4, 5, 6), (3, 1, 5, 1), (4, 1, 6), (3, 4, 5, 1), (1,)]
    x, *others = (network.input(shape) for shape in [shapes[0], *shapes])
    for op in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"):
        for n, other in enumerate(others):
            activation = RELU * (n == 2 and op != "SQUARED_DIFFERENCE")
            outputs.append(network.add(*(x, other)[:: (-1) ** n], activation, op=op))
    assert "binary" not in kernels(run(fast, network, outputs, tmp_path, toolchain=toolchain))


@toolchains
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_conversions_of_every_size_of_value_and_at_halves(fast, dtype, toolchain, tmp_path):
    network, count = Network(dtype=dtype), 1024
    random, limits = network.random, np.iinfo(dtype)
    scales, inputs, outputs = np.float32([1, 1 / 256, 1e-20, *random.uniform(1e-4, 3, 3)]), [], []
    for scale in scales:
        zero = 0 if dtype == "int16" else int(random.integers(limits.min, limits.max))
        real, whole = (
            network.tensor((1, count), dtype="float32"),
            network.tensor((1, count), float(scale), zero),
        )
        network.inputs += [real, whole]
        outputs.append(network.operator("QUANTIZE", [real], network.like(whole, whole.shape)))
        outputs.append(network.operator("DEQUANTIZE", [whole], network.tensor(whole.shape, dtype="float32")))
        steps = random.integers(limits.min, limits.max + 1, (4, count)) >> random.integers(
            0, [[1], [1], [8], [14]], (4, count)
        )
        near = ((steps - zero + 0.5) * scale).astype(np.float32).view(np.int32) + random.integers(
            -2, 3, steps.shape
        )
        reals = near.astype(np.int32).view(np.float32)
        reals[1], reals[2] = (
            awkward_floats(random, count, range(256)),
            random.normal(0, limits.max * scale, count),
        )
        inputs += [reals, steps.astype(dtype)]
    result = run(fast, network, outputs, tmp_path, toolchain=toolchain, inputs=inputs)
    assert set(kernels(result)) == {"convert_m0"}


@toolchains
def test_softmax_of_any_length_and_int16_products(fast, toolchain, tmp_path):
    network = Network()
    rows = [network.input(shape) for shape in ((700, 2), (300, 7), (40, 64), (3, 511), (2, 512), (9, 1))]
    used = kernels(run(fast, network, [network.softmax(x) for x in rows], tmp_path, toolchain=toolchain))
    assert used == ["softmax_m0"] * 4 + ["softmax", "softmax_m0"]
    network, outputs = Network(dtype="int16"), []
    for scale, classes in ((1e-6, 3), (1e-4, 64), (2e-4, 1), (3e-3, 9), (1.2, 5)):
        network.inputs.append(x := network.tensor((200 // classes, classes), scale, 0))
        outputs.append(network.softmax(x))
    used = kernels(run(fast, network, outputs, tmp_path, toolchain=toolchain, inputs=extremes(network)))
    assert set(used) == {"softmax_int16_m0"}
    network = Network(dtype="int16")
    outputs = [matrix_product(network, 3, depth, 5, depth > 8, depth % 2 > 0) for depth in (1, 8, 21, 300)]
    assert set(kernels(run(fast, network, outputs, tmp_path, toolchain=toolchain))) == {"matmul_wide_m0"}
