"""The kernels that only larger layers get, on drawn shapes. Each run holds every layer against the reference."""

import numpy as np
import pytest

from drawn import Dice
from networks import Network
from support import H743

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


def test_unrolled_steps_share_one_copy_of_their_weights(fast, tmp_path):
    network = Network()
    x = network.input((1, 101))
    weights = network.tensor((101, 101), 0.002, data=network.values((101, 101), "int8"))
    for _ in range(12):
        y = network.scaled(x.shape, 2 * network.reach(x))
        x = network.operator("FULLY_CONNECTED", [x, weights, None], y, "FullyConnectedOptions")
    result = fast.run(network.save(tmp_path / "m.tflite", x), H743)
    assert result.verified == "exact"
    assert result.flash_bytes < 5 * np.prod(weights.shape)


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
