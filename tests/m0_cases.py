"""What the tests of the Cortex-M0+'s kernels share: its builds, and layers of drawn shapes."""

import pytest

from drawn import Dice

G0B1 = "nucleo_g0b1"
BUILDS = [{"toolchain": "zig"}, {"toolchain": "gcc"}, {"optimize": "size"}, {"optimize": "memory"}]
builds = pytest.mark.parametrize("build", BUILDS, ids=lambda build: next(iter(build.values())))
toolchains = pytest.mark.parametrize("toolchain", ["zig", "gcc"])


def run(fast, network, outputs, tmp_path, **options):
    result = fast.run(network.save(tmp_path / "m.tflite", *outputs), G0B1, **options)
    assert result.verified == "exact"
    return result


def kernels(result):
    return [layer.kernel for layer in result.layers]


def set_weights(network, values):
    """Those of the last layer."""
    network.buffers[network.tensors[network.operators[-1].inputs[1]].buffer].data = values.ravel().view("u1")


def any_convolution(network):
    dice = Dice(network.random)
    (size, window), groups, depth = dice.window(), dice(1, 1, 2, 3, 5), dice(1, 1, 2, 3, 8)
    x = network.input((*size, groups * depth))
    return network.conv(x, groups * dice(1, 2, 5), groups=groups, **window, **dice.weighted())


def matrix_product(network, rows, depth, columns, turn_a=False, turn_b=False):
    a = network.input((1, 2, *(rows, depth)[:: -1 if turn_a else 1]))
    b = network.input((1, 2, *(depth, columns)[:: -1 if turn_b else 1]))
    output = network.scaled((1, 2, rows, columns), network.reach(a) * network.reach(b))
    return network.operator("BATCH_MATMUL", [a, b], output, "BatchMatMulOptions", adjX=turn_a, adjY=turn_b)
