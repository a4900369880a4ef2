"""Floats with no FPU keep the bits of IEEE 754 and of the portable kernels, even at awkward values."""

import numpy as np
import pytest

import soft_curves
from m0_cases import (
    any_convolution,
    builds,
    kernels,
    matrix_product,
    run,
    set_weights,
    toolchains,
)
from networks import Network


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


@toolchains
def test_curves_with_no_fpu_give_the_bits_of_the_portable_kernel(fast, toolchain, tmp_path):
    network = Network(dtype="float32")
    x, ranges = network.input((1, 500)), [range(120, 134), range(96, 128), [0, 1, 133, 254, 255], range(256)]
    samples = np.stack([awkward_floats(network.random, 500, each) for each in ranges])
    samples[0, :100] = np.log(2) / 2 * network.random.integers(-260, 260, 100)
    outputs = [network.curve(op, x) for op in ("EXP", "LOGISTIC", "TANH", "ELU", "SQRT", "LOG")]
    run(fast, network, outputs, tmp_path, toolchain=toolchain, inputs=[samples])


def test_float_pools_overwrite_their_input_from_its_start(fast, tmp_path):
    network = Network(dtype="float32")
    x = y = network.input((2, 14, 13, 5))
    for op, kernel, stride in (("MAX", (2, 3), (1, 1)), ("AVERAGE", (3, 1), (2, 1)), ("MAX", (2, 2), (1, 3))):
        y = network.pool(f"{op}_POOL_2D", y, kernel, stride)
    assert run(fast, network, [y], tmp_path).memory.arena_bytes == 4 * np.prod(x.shape)


def test_the_integer_curves_equal_the_float_ones_on_a_sample_of_all_floats():
    assert not any(soft_curves.differences(step=1009).values())


@toolchains
def test_float_comparisons_mind_nan_and_the_sign_of_zero(fast, toolchain, tmp_path):
    network = Network(dtype="float32")
    x = network.input((1, 12, 12, 3))
    values = np.float32([0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, -1e-45, 2, -2])
    samples = np.stack(
        [network.random.choice(each, x.shape[1:]) for each in (values, values[:4], values[1::2])]
    )
    outputs = [
        network.pool("MAX_POOL_2D", x, (2, 2), (2, 2)),
        network.pool("MAX_POOL_2D", x, (3, 2), (2, 1), True),
    ]
    outputs += [network.mean(x, [3], op=op) for op in ("REDUCE_MAX", "REDUCE_MIN")]
    run(fast, network, outputs, tmp_path, toolchain=toolchain, inputs=[samples])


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
