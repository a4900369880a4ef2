"""The kernels that only larger layers get, on drawn shapes. Each run holds every layer against the reference."""

import numpy as np
import pytest

import cyclebook
from cyclebook.compiler.dsp.scaling import Channels, Form
from cyclebook.compiler.program import compile_graph
from cyclebook.compiler.ranges import Sums
from cyclebook.model.files import load_model
from cyclebook.model.fixed_point import apply_multiplier
from drawn import Dice
from networks import NONE, RELU, RELU6, Network
from support import H743
from test_export import STRICT, gcc

CASES = [(H743, "zig", "int8"), ("nucleo_l4r5", "zig", "uint8"), ("nucleo_u575", "gcc", "int8")]


def kernels_of(fast, network, outputs, tmp_path, board, **options):
    result = fast.run(network.save(tmp_path / "m.tflite", *outputs), board, **options)
    assert result.verified == "exact"
    return [layer.kernel for layer in result.layers]


@pytest.mark.parametrize(("board", "toolchain", "dtype"), CASES)
def test_winograd(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board + toolchain), dtype)
    dice, outputs = Dice(network.random), []
    for _ in range(6):
        x = network.input((1, *dice((14, 14), (13, 15), (4, 67), (36, 7)), dice(8, 9, 14, 16, 23)))
        outputs.append(network.conv(x, dice(12, 13, 17), (3, 3), same=dice(True, False), **dice.weighted()))
    assert (
        kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain).count("conv_winograd") >= 4
    )


@pytest.mark.parametrize(("board", "toolchain", "dtype"), [*CASES, (H743, "gcc", "int16")])
def test_large_depthwise_kernels(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board + dtype), dtype)
    dice, outputs = Dice(network.random), []
    for _ in range(10):
        x = network.input((1, dice(13, 17), dice(14, 19, 23), dice(2, 3, 5)))
        window = (dice(4, 5, 7), dice(4, 5, 6, 7, 9)), (dice(1, 2), dice(1, 1, 2, 3)), (dice(1, 1, 2), 1)
        options = {"same": dice(True, False), "groups": None, **dice.weighted()}
        outputs.append(network.conv(x, x.shape[3] * dice(1, 1, 2), *window, **options))
    kernels = kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain)
    assert kernels.count("depthwise_planes") >= 5


@pytest.mark.parametrize(("board", "kernel"), [(H743, "add_dsp"), ("nucleo_g0b1", "add_linear")])
def test_addition_as_one_linear_form(fast, board, kernel, tmp_path):
    network = Network()
    dice, outputs = Dice(network.random), []
    for _ in range(12):
        shape = (1, dice(64, 65, 70, 83, 999))
        activation = dice.weighted()["activation"]
        outputs.append(
            network.add(network.input(shape), network.input(shape), activation, dice("ADD", "SUB"))
        )
    assert kernels_of(fast, network, outputs, tmp_path, board).count(kernel) >= 4


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("optimize", ["speed", "memory"])
def test_chains_overwrite_only_what_they_are_done_with(fast, dtype, optimize, tmp_path):
    network = Network(dtype=dtype)
    x = network.input((1, 21, 13, 9))
    for channels, kernel, groups in ((12, 3, 1), (12, 5, None), (20, 3, 1), (20, 7, None), (9, 1, 1)):
        x = network.conv(x, channels, (kernel, kernel), groups=groups)
    assert "conv" not in kernels_of(fast, network, [x], tmp_path, H743, optimize=optimize)


def steps_sharing(network, x, weights, steps):
    for _ in range(steps):
        y = network.scaled(x.shape, 2 * network.reach(x))
        x = network.operator("FULLY_CONNECTED", [x, weights, None], y, "FullyConnectedOptions")
    return x


def test_unrolled_steps_share_one_copy_of_their_weights(fast, tmp_path):
    network = Network()
    x = network.input((1, 101))
    weights = network.tensor((101, 101), 0.002, data=network.values((101, 101), "int8"))
    result = fast.run(network.save(tmp_path / "m.tflite", steps_sharing(network, x, weights, 12)), H743)
    assert result.verified == "exact"
    assert result.flash_bytes < 5 * np.prod(weights.shape)


def test_wide_unrolled_steps_with_one_scale_keep_it_once_each(fast, tmp_path):
    network, channels, steps = Network(), 401, 6
    weights = network.tensor((channels, 9), 0.002, data=network.values((channels, 9), "int8"))
    outputs = [
        network.operator(
            "FULLY_CONNECTED", [x, weights, None], network.scaled((1, channels), 9), "FullyConnectedOptions"
        )
        for x in [network.input((1, 9)) for _ in range(steps)]
    ]
    result = fast.run(network.save(tmp_path / "m.tflite", *outputs), "nucleo_l4r5")
    assert result.verified == "exact"
    assert result.flash_bytes < channels * (12 + 8 * steps)  # a bias takes 4 bytes, and scaling 8 more


@pytest.mark.parametrize(("board", "toolchain", "dtype"), CASES)
def test_arithmetic_on_rows(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board), dtype)
    dice, outputs = Dice(network.random), []
    for op in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE") * 8:
        shape = (1, dice(1, 4, 7, 16, 35), dice(9, 12, 27, 70))
        other = dice(network.input, network.constant)(dice(shape, shape[2:], shape[2:], (*shape[:2], 1)))
        pair = [network.input(shape), other][:: dice(1, -1)]
        outputs.append(network.add(*pair, dice.weighted()["activation"], op))
    kernels = kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain)
    assert kernels.count("binary_dsp") >= 15
    assert "lines_dsp" in kernels


@pytest.mark.parametrize(("board", "toolchain", "dtype"), CASES)
def test_dilated_depthwise(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board), dtype)
    dice, outputs = Dice(network.random), []
    for _ in range(10):
        x = network.input((1, dice(9, 14), dice(17, 19, 24, 31), dice(2, 3, 5)))
        window = (dice(1, 3, 5), dice(3, 4, 5)), (1, 1), (dice(1, 2), dice(2, 3, 4))
        outputs.append(network.conv(x, x.shape[3] * dice(1, 1, 2), *window, dice(True, False), None))
    assert (
        kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain).count("depthwise_planes") > 4
    )


@pytest.mark.parametrize(("board", "toolchain", "dtype"), [*CASES, ("nucleo_l4r5", "gcc", "int16")])
def test_kernels_wider_than_their_images(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board), dtype)
    dice, outputs = Dice(network.random), []
    for _ in range(14):
        x = network.input((1, dice(1, 2, 3), dice(1, 2, 4), depth := dice(1, 2, 3, 4, 6, 8)))
        stride, dilation = dice(((1, 1), (1, 1)), ((2, 2), (1, 1)), ((1, 1), (2, 3)))
        kernel = dice(2, 3, 5, 7), dice(2, 3, 6, 7)
        outputs.append(network.conv(x, depth * dice(1, 2), kernel, stride, dilation, groups=dice(1, None)))
    assert "conv" not in kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain)


def test_taps_that_lie_only_on_padding_cost_nothing(fast, tmp_path):
    network = Network()
    x = network.input((1, 2, 2, 64))
    outputs = [network.conv(x, 64, (side, side), groups=None) for side in (3, 7)]
    small, large = fast.run(network.save(tmp_path / "m.tflite", *outputs), "nucleo_l4r5").layers
    assert large.cycles < 1.2 * small.cycles


FLOAT_CASES = [(H743, "gcc"), ("nucleo_l4r5", "zig"), ("nucleo_u575", "zig")]


@pytest.mark.parametrize("dtype", ["float32", "hybrid"])
@pytest.mark.parametrize(("board", "toolchain"), FLOAT_CASES)
def test_convolution_of_floats(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board + toolchain), dtype)
    dice, outputs = Dice(network.random), []
    for _ in range(8):
        x = network.input((dice(1, 1, 2), dice(5, 8), dice(5, 9), depth := dice(2, 4, 6, 22)))
        window = (
            dice((1, 1), (3, 3), (2, 5), (3, 1)),
            *dice(((1, 1), (1, 1)), ((2, 1), (1, 1)), ((1, 1), (2, 1))),
        )
        groups, channels = dice((1, 5), (1, 12), (2, 6), (None, depth), (None, 2 * depth))
        activation = dice.weighted()["activation"]
        outputs.append(network.conv(x, channels, *window, dice(True, False), groups, activation=activation))
    outputs += [network.dense(network.input((1, rows, 301)), dice(3, 19)) for rows in (1, 3)]
    kernels = kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain)
    assert not {"conv_float", "conv_hybrid"} & set(kernels)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(("board", "toolchain"), FLOAT_CASES)
def test_products_of_two_matrices(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board), dtype)
    dice, outputs = Dice(network.random), []
    for depth in (3, 8, 13, 18, 40):
        rows, columns, turn_b = dice(8, 11, 13), dice(1, 7, 10), dice(True, False)
        a, b = (
            network.input((2, rows, depth)),
            network.input((dice(1, 2), *(depth, columns)[:: 1 - 2 * turn_b])),
        )
        output = network.scaled((2, rows, columns), network.reach(a) * network.reach(b) * depth**0.5 / 3)
        outputs.append(network.operator("BATCH_MATMUL", [a, b], output, "BatchMatMulOptions", adjY=turn_b))
    kernels = kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain)
    assert kernels.count("matmul_tiled" if dtype == "int8" else "matmul_fpu") >= 4


def awkward_floats(random, shape):
    """Of every size, with those at which a curve changes its way."""
    edges = np.float32([0, 1e-40, 0.17, 0.34, 43, 43.45, 86, 86.9, 88.72, 3e38])
    edges = np.concatenate([edges, np.nextafter(edges, np.float32(0))])
    values = random.normal(0, 1, shape) * 10 ** random.uniform(-3, 2, shape)
    return np.where(random.random(shape) < 0.1, random.choice([*edges, *-edges], shape), values).astype("f4")


@pytest.mark.parametrize(("board", "toolchain"), FLOAT_CASES)
def test_float_curves_and_arithmetic(fast, board, toolchain, tmp_path):
    network = Network(len(board), "float32")
    x, row, column = (network.input(shape) for shape in ((1, 9, 31), (1, 31), (1, 9, 1)))
    outputs = [network.curve(op, x) for op in ("LOGISTIC", "TANH", "EXP")] + [network.softmax(x)]
    outputs += [network.add(*pair) for pair in ((x, x), (row, x))]
    outputs += [network.add(column, x, op=op) for op in ("SUB", "MUL", "SQUARED_DIFFERENCE")]
    outputs.append(network.lstm(network.input((2, 3, 4)), 9, clip=0.8))
    inputs = [awkward_floats(network.random, (4, *each.shape[1:])) for each in network.inputs[:3]]
    inputs.append(network.random.normal(0, 3, (4, 2, 3, 4)).astype("f4"))
    kernels = kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain, inputs=inputs)
    assert kernels[:9] == ["formula_fpu"] * 2 + ["curves_fpu", "softmax_fpu"] + ["binary_fpu"] * 5


@pytest.mark.parametrize(("board", "toolchain"), FLOAT_CASES)
def test_float_pools_and_ramps(fast, board, toolchain, tmp_path):
    network = Network(len(board), "float32")
    x = network.input((1, 7, 6, 7))
    windows = ((2, 2), (2, 2), False), ((3, 3), (2, 2), True), ((7, 5), (1, 1), True)
    outputs = [network.pool(op, x, *each) for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D") for each in windows]
    outputs += [network.pool("MAX_POOL_2D", x, (1, 3), (1, 2), True, RELU), network.mean(x, [1, 2])]
    outputs += [network.curve(op, x) for op in ("RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU", "HARD_SWISH")]
    inputs = [awkward_floats(network.random, (4, *x.shape[1:]))]
    kernels = kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain, inputs=inputs)
    assert kernels == ["pool_fpu"] * 8 + ["ramps_fpu"] * 5


@pytest.mark.parametrize("board", [H743, "nucleo_l4r5"])
def test_float_maxima_and_clamps_treat_nan_and_zeros_as_the_reference_does(fast, board, tmp_path):
    network = Network(dtype="float32")
    x = network.input((1, 8, 8, 5))
    outputs = [network.pool("MAX_POOL_2D", x, (2, 2), (1, 1), True), network.curve("RELU6", x)]
    values = network.random.choice(np.float32([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, -1, 6]), x.shape)
    assert kernels_of(fast, network, outputs, tmp_path, board, inputs=[values]) == ["pool_fpu", "ramps_fpu"]


@pytest.mark.parametrize(("board", "toolchain", "dtype"), [*CASES, ("nucleo_l4r5", "gcc", "int16")])
def test_quantize_rounds_as_a_division_does_next_to_every_half(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board), dtype)
    x, output = network.input((1, 1003), "float32"), network.scaled((1, 1003), 3.7)
    random, reach = network.random, 300 * network.fineness
    values = np.float32((random.integers(-reach, reach, (8, 1003)) + 0.5) * np.float32(output.scale))
    values = (
        values.view(np.int32)
        + random.integers(-40, 41, values.shape, np.int32) // 4 ** np.arange(8, dtype="i4")[:, None]
    ).view("f4")
    values[0, :6] = np.nan, np.inf, -np.inf, 3e38, -3e38, 0
    path = network.save(tmp_path / "m.tflite", network.operator("QUANTIZE", [x], output))
    result = fast.run(path, board, toolchain=toolchain, inputs=[values])
    with np.errstate(over="ignore"):
        steps = np.nan_to_num(values / np.float32(output.scale), nan=-1e9).astype(float)
    expected = (np.sign(steps) * np.floor(abs(steps) + 0.5) + output.zero).clip(
        np.iinfo(dtype).min, np.iinfo(dtype).max
    )
    assert result.layers[0].kernel == "quantize_fpu"
    np.testing.assert_array_equal(result.outputs[0], expected)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("dtype", ["int8", "float32", "hybrid"])
def test_gcc_has_no_warning_for_the_tuned_kernels(dtype, level, tmp_path):
    network = Network(dtype=dtype)
    x, rows = network.input((1, 12, 12, 3)), network.input((1, 9, 10))
    outputs = [network.conv(x, 4, (3, 3)), network.conv(x, 3, (5, 5), dilation=(2, 2), groups=None)]
    product = network.scaled((1, 9, 9), 50)
    outputs.append(
        network.softmax(
            network.operator("BATCH_MATMUL", [rows, rows], product, "BatchMatMulOptions", adjY=True)
        )
    )
    outputs += [network.curve("TANH", rows), network.lstm(rows, 8)]
    outputs += [network.pool("MAX_POOL_2D", x, (3, 3), (2, 2), True), network.curve("RELU6", x)]
    outputs.append(
        network.operator(
            "QUANTIZE", [network.input((1, 9), "float32")], network.tensor((1, 9), 0.1, 0, "int8")
        )
    )
    exported = cyclebook.export(
        network.save(tmp_path / "m.tflite", *outputs), "nucleo_l4r5", tmp_path / "out"
    )
    gcc(tmp_path / "out", *exported.flags, level, *STRICT, "-std=c99", "-c", "m.c", "m_routines.S")


@pytest.mark.parametrize(
    ("board", "toolchain", "dtype"), [(H743, "gcc", "int8"), ("nucleo_l4r5", "zig", "int8")]
)
def test_winograd_from_bytes(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board), dtype)
    dice = Dice(network.random)
    x = network.pool("MAX_POOL_2D", network.input((1, 40, 40, 36)), (4, 4), (4, 4))  # which leaves room
    outputs = []
    for _ in range(5):
        y = network.conv(x, dice(30, 32, 41), stride=dice((1, 1), (1, 2), (2, 1)))
        y = network.conv(y, dice(23, 24), (3, 3), same=dice(True, True, False), **dice.weighted())
        outputs.append(network.pool("MAX_POOL_2D", y, (2, 2), (2, 2)) if dice(True, False) else y)
    kernels = kernels_of(fast, network, outputs, tmp_path, board, toolchain=toolchain)
    assert kernels.count("conv_winograd_bytes") >= 3


@pytest.mark.parametrize(("toolchain", "dtype"), [("zig", "int8"), ("gcc", "uint8")])
def test_compact_tiles(fast, toolchain, dtype, tmp_path):
    network = Network(len(dtype), dtype)
    dice, outputs = Dice(network.random), []
    for depth, kernel, channels in [(64, 1, 63), (22, 1, 7), (3, 3, 5), (17, 1, 1), (9, 3, 40), (53, 1, 70)]:
        x = network.input((1, *dice((5, 5), (7, 5), (6, 7)), depth))
        outputs.append(network.conv(x, channels, (kernel, kernel), stride=(1, 1), **dice.weighted()))
    kernels_of(fast, network, outputs, tmp_path, "nucleo_l4r5", toolchain=toolchain)
    program = compile_graph(load_model(tmp_path / "m.tflite"), cyclebook.load_board("nucleo_l4r5"))
    texts = ["\n".join(each.lines) for each in program.routines]
    assert {"stm" in text for text in texts if "smlsdx" in text} == {False, True}  # with a copy and without


def scaled_on_chip(channels, number, sums):
    """What a routine makes of one channel's sums, bias included, before it saturates them."""
    multiplier, offset, *loss = channels.constants[number].tolist()
    totals = sums - (sums < 0) * loss[0] if channels.scaling.form == Form.NUDGED else sums
    assert abs(totals).max() < 1 << 31
    return (totals * multiplier >> 32) + offset >> channels.scaling.shift


@pytest.mark.parametrize(
    ("activation", "form"), [(NONE, Form.NUDGED), (RELU, Form.UNBIASED), (RELU6, Form.UNBIASED)]
)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_cheaper_scaling_is_exact_for_every_sum(dtype, activation, form, tmp_path):
    network, found = Network(activation, dtype), 0
    x = network.input((1, 4, 4, 6))
    outputs = [network.conv(x, 6, (1, 3), groups=None, activation=activation) for _ in range(12)]
    for conv in load_model(network.save(tmp_path / "m.tflite", *outputs)).operations:
        channels, sums = Channels.of(conv), Sums.of(conv).simplified()
        channels = channels.unbiased(conv) or channels
        found += channels.scaling.form == form
        for n in range(6) if channels.scaling.form == form else ():
            every = np.arange(sums.least[n], sums.most[n] + 1)
            products = every - sums.bias[n] + conv.input.zero_point * sums.weights[n].sum()
            if form == Form.UNBIASED:
                gain = abs(channels.weights[n]).max() // max(abs(sums.weights[n]).max(), 1)
                totals = gain * products + channels.constants[n, 0]
            else:
                totals = 256 * products + channels.bias[n]
            wanted = apply_multiplier(every, sums.multipliers[n], sums.shifts[n]) + sums.zero
            assert (scaled_on_chip(channels, n, totals).clip(*conv.clamp) == wanted.clip(*conv.clamp)).all()
    assert found >= 2 or (dtype, form) == ("uint8", Form.NUDGED)  # its one scale has one shift already
