"""The tuned kernels for int16, PRELU and integer gates, on extreme values and odd scales, against the portable ones."""

import numpy as np
import pytest

import cyclebook
from cyclebook.compiler.dsp.half_curves import signed_table
from cyclebook.model.fixed_point import round_half_away
from cyclebook.model.operators.curves import SIGMOID_16
from drawn import Dice
from networks import NONE, RELU, RELU6, RELU_N1_TO_1, Network
from support import H743
from test_export import STRICT, gcc
from test_tuned_kernels import kernels_of, steps_sharing

L4R5, U575 = "nucleo_l4r5", "nucleo_u575"
CORES = [(H743, "zig"), (L4R5, "gcc"), (U575, "zig")]


class OddScales(Network):
    """Some scales are powers of two, whose roundings tie, and some are far off, so that outputs saturate."""

    def __init__(self, seed, dtype):
        super().__init__(seed, dtype)
        self.dice = Dice(self.random)

    def odd(self, scale):
        return self.dice(scale, scale, 2 ** np.round(np.log2(scale)), scale / 7, scale * 9)

    def input(self, shape, dtype=None, like=None):
        like = like or self.tensor(shape, self.odd(0.05 / self.fineness), self._zero(dtype), dtype)
        return super().input(shape, like=like)

    def scaled(self, shape, reach):
        return super().scaled(shape, self.odd(reach))

    def extreme(self, x):
        """The ends of the range, values near zero, and values of every size."""
        if x.dtype == "float32":
            return self.random.choice([0, -0.0, np.inf, -np.inf, np.nan, -1e-42, 0.3, -2.7], x.shape).astype(
                "f"
            )
        least, most = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        drawn = self.random.integers(least, most + 1, x.shape)
        small = drawn >> self.random.integers(0, 16, x.shape)
        kinds = self.random.choice(4, x.shape, p=self.dice([0.4, 0.4, 0.1, 0.1], [0.02, 0.03, 0.9, 0.05]))
        return np.choose(kinds, [drawn, small, least, most]).astype(x.dtype)


def arithmetic(network, ops):
    dice = network.dice
    for op in ops:
        shape = (1, dice(3, 4, 7), dice(3, 9, 14, 59))
        other = dice(shape, shape, shape[2:], (*shape[:2], 1), (1,), None)
        shape, other = (
            (shape, other) if other else ((2, 2, *shape[1:]), dice((2, 1, shape[1], 1), (2, 1, 1, shape[2])))
        )
        a = network.input(shape)
        b = network.input(other, like=a if op in ("MINIMUM", "MAXIMUM") or dice(0, 0, 0, 1) else None)
        pair = (a, b) if op == "PRELU" else (a, b)[:: dice(1, -1)]
        yield network.add(*pair, dice(NONE, NONE, RELU, RELU6, RELU_N1_TO_1), op)


def with_constants(network):
    for op in "ADD", "SUB":
        x = network.input((1, 5, network.dice(7, 30)))
        row = network.tensor(x.shape[2:], x.scale / 3, data=network.values(x.shape[2:], "int16"))
        yield network.add(*(x, row)[:: network.dice(1, -1)], op=op)


def prelus(network):
    for _ in range(6):
        x = network.input((1, network.dice(7, 32, 48), network.dice(10, 13, 40)))
        slopes = network.tensor(
            x.shape[2:], 0.004, network._zero(), data=network.values(x.shape[2:], x.dtype)
        )
        yield network.operator("PRELU", [x, slopes], network.scaled(x.shape, network.reach(x)))


def convolutions(network):
    """Sums that overflow 32 bits, factors near one, and bounds that no immediate holds."""
    dice, deep = network.dice, network.input((1, 3, 4, network.dice(128, 131)))
    yield network.dense(network.input((1, dice(1201, 1204))), dice(3, 6))
    yield network.dense(network.input((1, dice(1, 6, 31, 32, 65))), dice(3, 17), **dice.weighted())
    yield network.conv(deep, 3, (3, 3), (1, dice(1, 2)), activation=dice(NONE, RELU6))
    yield network.pool("MAX_POOL_2D", network.conv(deep, 2, (3, 3)), (2, 2), (2, 2))
    for groups, size in (1, dice(1, 3)), (None, dice(3, 5)):
        x = network.input((1, 7, 8, 4))
        yield network.conv(
            x, 4, (size, size), groups=groups, faint=True, activation=dice(RELU6, RELU_N1_TO_1)
        )


def curves(network, length=None):
    dice = network.dice
    for op in ("RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU", "LOGISTIC", "TANH"):
        yield network.curve(op, network.input((1, length or dice(97, 98, 99))))
    x = network.input((1, length or 45))
    yield network.operator(
        "LEAKY_RELU", [x], network.scaled(x.shape, network.reach(x)), "LeakyReluOptions", alpha=-1.3
    )
    for source, result in ("int16", "int16"), ("int16", "int8"), (dice("int8", "uint8"), "int16"):
        yield network.quantize(network.input((1, length or 45), source), result)


def sums(network):
    dice = network.dice
    for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        for kernel in dice((2, 2), (1, 2), (3, 3)), dice((3, 2), (5, 6), (11, 12)):
            x = network.input((dice(1, 2), kernel[0] + 2, kernel[1] + 1, dice(1, 3, 6, 13, 16)))
            yield network.pool(op, x, kernel, (dice(1, 2), 2), dice(True, False), dice(NONE, NONE, RELU6))
        x = network.input((dice(1, 2), 7, 8, dice(11, 16, 29)))
        yield network.pool(op, x, dice((2, 2), (1, 2), (3, 3), (3, 2)), (dice(1, 2), 2))
    for op, axes in ("MEAN", [1, 2]), (dice("MEAN", "SUM"), [3]), ("REDUCE_MAX", [1, 2]):
        yield network.mean(network.input((2, 3, dice(1, 7), dice(5, 16, 35))), axes, op=op)
    for beta in dice(1.0, 0.01), dice(40.0, 9e5):
        yield network.softmax(network.input((8, dice(1, 6, 19, 40))), beta)
    for turned in False, True:
        rows, depth, columns = dice(1, 4, 5), dice(1, 6, 17, 141), dice(1, 4, 7)
        a, b = (
            network.input((2, rows, depth)),
            network.input((dice(1, 2), *(depth, columns)[:: -1 if turned else 1])),
        )
        output = network.scaled((2, rows, columns), network.reach(a) * network.reach(b) * depth**0.5)
        yield network.operator("BATCH_MATMUL", [a, b], output, "BatchMatMulOptions", adjY=turned)


def kernels_at_extremes(fast, network, outputs, tmp_path, board, **options):
    samples = [np.stack([network.extreme(x) for _ in range(4)]) for x in network.inputs]
    return kernels_of(fast, network, outputs, tmp_path, board, inputs=samples, **options)


def int16_layers(network):
    ops = ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "PRELU") * 2 + ("MINIMUM", "MAXIMUM")
    return [*arithmetic(network, ops), *with_constants(network), *curves(network), *sums(network)]


@pytest.mark.parametrize(("board", "toolchain"), CORES)
def test_int16_layers(fast, board, toolchain, tmp_path):
    network = OddScales(CORES.index((board, toolchain)), "int16")
    kernels = kernels_at_extremes(fast, network, int16_layers(network), tmp_path, board, toolchain=toolchain)
    assert [each for each in kernels if not each.endswith("_halves")] == []


@pytest.mark.parametrize(("board", "toolchain", "dtype"), [(H743, "gcc", "int8"), (L4R5, "zig", "uint8")])
def test_prelu_and_extremes_on_bytes(fast, board, toolchain, dtype, tmp_path):
    network = OddScales(len(board), dtype)
    outputs = list(arithmetic(network, ["PRELU", "PRELU", "MINIMUM", "MAXIMUM"] * 2))
    assert (
        kernels_at_extremes(fast, network, outputs, tmp_path, board, toolchain=toolchain).count(
            "binary_halves"
        )
        >= 7
    )


@pytest.mark.parametrize(("board", "toolchain"), CORES)
def test_int16_convolutions(fast, board, toolchain, tmp_path):
    network = OddScales(CORES.index((board, toolchain)), "int16")
    assert "conv" not in kernels_at_extremes(
        fast, network, list(convolutions(network)), tmp_path, board, toolchain=toolchain
    )


@pytest.mark.parametrize(("board", "toolchain", "dtype"), [(H743, "zig", "uint8"), (L4R5, "gcc", "int8")])
def test_prelu_with_a_slope_for_each_channel(fast, board, toolchain, dtype, tmp_path):
    network = OddScales(1, dtype)
    outputs = list(prelus(network))
    assert (
        kernels_at_extremes(fast, network, outputs, tmp_path, board, toolchain=toolchain).count("lines_dsp")
        >= 3
    )


def test_unrolled_int16_steps_share_one_copy_of_their_weights(fast, tmp_path):
    network = Network(dtype="int16")
    x = network.input((1, 102))
    weights = network.tensor((102, 102), 0.002, 0, "int8", network.values((102, 102), "int8"))
    result = fast.run(network.save(tmp_path / "m.tflite", steps_sharing(network, x, weights, 8)), L4R5)
    assert result.verified == "exact"
    assert result.flash_bytes < 3 * np.prod(weights.shape)


def test_dequantize(fast, tmp_path):
    network = OddScales(0, "int16")
    outputs = [network.dequantize(network.input((1, 77), each)) for each in ("int8", "uint8", "int16")]
    assert set(kernels_at_extremes(fast, network, outputs, tmp_path, L4R5)) == {"dequantize_fpu"}


@pytest.mark.parametrize(("board", "toolchain"), [(L4R5, "gcc"), ("nucleo_g0b1", "zig")])
def test_hard_swish_gives_what_the_floats_do(fast, board, toolchain, tmp_path):
    """The last pair of ranges is too far apart for a guess."""
    network, outputs, expected = Network(dtype="int16"), [], []
    steps = np.arange(-1 << 15, 1 << 15, 5).reshape(-1, 4).T.astype(np.int16)
    for reaches in (4, 4), (9, 5.3), (70, 140), (0.2, 0.1), (50, 0.01):
        scale, out_scale = np.float32(reaches) / 32767
        network.inputs.append(x := network.tensor((1, steps.shape[1]), scale))
        outputs.append(network.operator("HARD_SWISH", [x], network.tensor(x.shape, out_scale)))
        real = steps * scale
        real = real * (real + 3).clip(0, 6) * np.float32(1 / 6) / out_scale
        expected.append(round_half_away(real).clip(-32768, 32767))
    model = network.save(tmp_path / "m.tflite", *outputs)
    result = fast.run(model, board, inputs=[steps] * len(outputs), toolchain=toolchain)
    assert [layer.kernel for layer in result.layers] == ["swish_guessed"] * 4 + ["swish_int16"]
    np.testing.assert_array_equal(result.outputs, expected)


def test_prelu_on_floats(fast, tmp_path):
    network = OddScales(0, "float32")
    assert set(
        kernels_at_extremes(fast, network, list(arithmetic(network, ["PRELU"] * 5)), tmp_path, U575)
    ) == {"prelu_fpu"}


@pytest.mark.parametrize(("board", "toolchain", "dtype"), [(L4R5, "zig", "int8"), (H743, "gcc", "int16")])
def test_integer_gates(fast, board, toolchain, dtype, tmp_path):
    network = OddScales(3, dtype)
    outputs = [network.lstm(network.input((2, 4, 9)), *each) for each in ((13, False, 0.0), (8, True, 0.7))]
    kernels_at_extremes(fast, network, outputs, tmp_path, board, toolchain=toolchain)
    assert "lstm_halves" in "".join(map(str, cyclebook.export(tmp_path / "m.tflite", board, tmp_path).files))


@pytest.mark.parametrize(("is_tanh", "bits", "beyond"), [(True, 8, 0xFFFF << 8), (False, 9, 0x7FFF << 10)])
def test_the_signed_tables_give_every_result_of_the_portable_curves(is_tanh, bits, beyond):
    def between(table, x):
        table, index = table.astype(np.int64), x >> bits
        return (table[index] << bits) + x % (1 << bits) * (table[index + 1] - table[index])

    x, middle, half = np.arange(-1 << 18, 1 << 18), 1 << 15 + bits, 1 << (7 if is_tanh else 9)
    size = np.where(abs(x) >> bits < 255, between(SIGMOID_16, abs(x) % (255 << bits)), beyond) - middle
    ours = between(signed_table(is_tanh), x.clip(-256 << bits, (256 << bits) - 1) + (256 << bits)) + half
    theirs = np.where(x < 0, ~size, size) + half
    np.testing.assert_array_equal((ours - (ours < 0)) // (2 * half), theirs // (2 * half))


def test_int16_layers_on_parts_of_a_joined_tensor(fast, tmp_path):
    network = OddScales(5, "int16")
    x = network.pool("MAX_POOL_2D", network.input((1, 60, 50, 2)), (10, 10), (10, 10))
    x = network.conv(x, 22)
    a, b = parts = [network.like(x, (1, 6, 5, 11)) for _ in range(2)]
    network.operator("SPLIT", [network.integers([3]), x], parts, "SplitOptions", numSplits=2)
    made = [
        *(
            network.operator(op, [a, b], network.like(a, a.shape))
            for op in ("MAXIMUM", "PRELU", "SQUARED_DIFFERENCE")
        ),
        *(network.operator(op, [b], network.like(a, a.shape)) for op in ("RELU", "TANH", "HARD_SWISH")),
        *(network.pool(op, a, (3, 3), (1, 1), True) for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D")),
    ]
    joined = network.move("CONCATENATION", made, (1, 6, 5, 88), table="ConcatenationOptions", axis=3)
    outputs = (
        network.conv(joined, 2),
        network.pool("AVERAGE_POOL_2D", a, (2, 2), (1, 1)),
        network.dequantize(b),
        network.mean(b, [1, 2]),
        network.mean(a, [1, 2], op="REDUCE_MAX"),
    )
    kernels = kernels_at_extremes(fast, network, outputs, tmp_path, L4R5)
    assert "copy" not in kernels
    assert "swish_guessed" in kernels
    assert sum(each.endswith("_halves") for each in filter(None, kernels)) >= 9


def test_exported_int16_kernels_compile_strictly_with_no_optimiser(tmp_path):
    network = OddScales(7, "int16")
    x = network.input((1, 1, 4))
    outputs = [*sums(network), network.lstm(x, 3), network.curve("HARD_SWISH", x)]
    exported = cyclebook.export(network.save(tmp_path / "m.tflite", *outputs), L4R5, tmp_path)
    gcc(
        tmp_path,
        *exported.flags,
        "-O0",
        *STRICT,
        "-std=c99",
        "-c",
        *(f for f in exported.files if f.endswith(".c")),
    )
