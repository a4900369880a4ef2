"""The Cortex-M0+'s own kernels, on drawn shapes and on the values at which they change course."""

import numpy as np
import pytest

from drawn import Dice
from networks import Network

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


def awkward_floats(random, shape, exponents):
    """Their fractions are mostly runs of zeros or of ones, which make ties, carries and cancellations."""
    noise = random.integers(0, 1 << 23, shape)
    tail, head = ((1 << random.integers(0, 24, shape)) - 1 for _ in range(2))
    forms = [noise, noise & ~tail, noise | tail, noise & tail, tail ^ head, 0 * noise]
    fraction = np.choose(random.integers(0, len(forms), shape), forms)
    bits = random.integers(0, 2, shape) << 31 | random.choice(exponents, shape) << 23 | fraction
    return bits.astype(np.uint32).view(np.float32)


def run_floats(fast, network, outputs, expected, tmp_path, **options):
    """Processors differ in the bits of a NaN, so each output goes through MAXIMUM and MINIMUM, which drop it."""
    low, high = (network.tensor((1,), data=np.float32([each])) for each in (-np.inf, np.inf))
    ends = [network.add(y, end, op=op) for y in outputs for end, op in ((low, "MAXIMUM"), (high, "MINIMUM"))]
    result = run(fast, network, ends, tmp_path, **options)
    wanted = [np.where(np.isnan(each), end, each) for each in expected for end in (-np.inf, np.inf)]
    for ours, theirs in zip(result.outputs, wanted, strict=True):
        np.testing.assert_array_equal(ours.ravel().view(np.uint32), theirs.ravel().view(np.uint32))
    return kernels(result)


def in_order(a, b):
    """The product of two matrices, with every multiply and add rounded."""
    total = np.zeros((*a.shape[:-1], b.shape[-1]), np.float32)
    with np.errstate(all="ignore"):
        for k in range(a.shape[-1]):
            total += a[..., k : k + 1] * b[..., k : k + 1, :]
    return total


ORDINARY = [range(126, 129), range(100, 150), [0, 126, 127]]
EXTREME = [[0, 1, 2, 31, 32, 63, 64, 65, 95, 96, 127, 158, 159, 189, 190, 191, 192, 253, 254], range(255)]


@toolchains
def test_arithmetic_with_no_fpu_gives_the_bits_of_ieee_754(fast, toolchain, tmp_path):
    network = Network(dtype="float32")
    x, y = network.input((1, 1000)), network.input((1, 1000))
    ranges = [*ORDINARY, *EXTREME, range(34), [0, 127, 254, 255]]
    a, b = (np.stack([awkward_floats(network.random, 1000, each) for each in ranges]) for _ in range(2))
    outputs = [network.add(x, y, op=op) for op in ("ADD", "SUB", "MUL", "DIV", "MINIMUM", "MAXIMUM")]
    with np.errstate(all="ignore"):
        expected = [a + b, a - b, a * b, a / b, np.where(a < b, a, b), np.where(a > b, a, b)]
    run_floats(fast, network, outputs, expected, tmp_path, toolchain=toolchain, inputs=[a, b])


@pytest.mark.parametrize("depth", [2, 9])
def test_float_sums_of_products_give_the_bits_of_ieee_754(fast, depth, tmp_path):
    network, ranges = Network(depth, "float32"), [*ORDINARY, *EXTREME]
    x, image, outputs = network.input((24, depth)), network.input((1, depth, 8, 20)), []
    weights = [awkward_floats(network.random, (20, depth), np.minimum(each, 200)) for each in ranges]
    for each in weights:
        outputs.append(network.dense(x, 20, bias=False))
        set_weights(network, each)
        outputs.append(network.conv(image, 20, (depth, 1), same=False, groups=None, bias=False))
        set_weights(network, each.T)
    rows, images = (
        np.stack([awkward_floats(network.random, shape, each) for each in [*ranges, [0, 127, 255]]])
        for shape in (x.shape, image.shape[1:])
    )
    columns = images.transpose(0, 2, 3, 1)[..., None, :]
    expected = [y for each in weights for y in (in_order(rows, each.T), in_order(columns, each[..., None]))]
    used = run_floats(fast, network, outputs, expected, tmp_path, inputs=[rows, images])
    assert used.count("conv_float_m0") == len(outputs)


@builds
def test_float_convolutions(fast, build, tmp_path):
    network = Network(len(str(build)), "float32")
    outputs = [any_convolution(network) for _ in range(10)]
    assert set(kernels(run(fast, network, outputs, tmp_path, **build))) == {"conv_float_m0"}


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


@toolchains
def test_float_matrix_products_even_of_infinities(fast, toolchain, tmp_path):
    network, inputs, outputs, expected = Network(dtype="float32"), [], [], []
    for depth, columns, *turns in ((5, 7, 0, 0), (3, 4, 1, 0), (2, 9, 0, 1), (40, 31, 1, 1)):
        outputs.append(matrix_product(network, 3, depth, columns, *turns))
        pair = [
            np.stack([awkward_floats(network.random, x.shape[1:], e) for e in [*ORDINARY, [0, 0, 127, 255]]])
            for x in network.inputs[-2:]
        ]
        inputs += pair
        expected.append(in_order(*(x.mT if turn else x for x, turn in zip(pair, turns, strict=True))))
    used = run_floats(fast, network, outputs, expected, tmp_path, toolchain=toolchain, inputs=inputs)
    assert used.count("matmul_float_m0") == len(outputs)
