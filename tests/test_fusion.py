"""Pooling, addition, joins and staging that the compiler moves into convolutions, on drawn networks.

Each run holds every tensor that still exists against the reference, which has none of this.
"""

from dataclasses import replace

import numpy as np
import pytest

from branching import halves, shuffled
from cyclebook.board.catalog import load_board
from cyclebook.compiler.bands import Banded
from cyclebook.compiler.kernels import expected_cycles
from cyclebook.compiler.passes import lanes
from cyclebook.compiler.program import compile_graph
from cyclebook.compiler.tuning import Tuning
from cyclebook.errors import WrongOutput
from cyclebook.model.files import load_model
from cyclebook.toolchain.compilers import toolchain_for
from drawn import Dice
from networks import RELU, Network
from support import H743

L4R5, U575, G0B1 = "nucleo_l4r5", "nucleo_u575", "nucleo_g0b1"


def run(fast, network, outputs, tmp_path, board, **options):
    result = fast.run(network.save(tmp_path / "m.tflite", *outputs), board, **options)
    assert result.verified == "exact"
    assert sum(layer.cycles for layer in result.layers) == pytest.approx(result.cycles, rel=0.02)
    return result


def cycles_of(result, *ops):
    return [layer.cycles for layer in result.layers if layer.op in ops]


def compiled(network, outputs, tmp_path, board=H743, **settings):
    graph = load_model(network.save(tmp_path / "m.tflite", *outputs))
    return compile_graph(graph, load_board(board, settings))


def joined(network, *parts):
    shape = (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))
    for part in parts:  # the converter gives them one scale
        network.tensors[part.index].quantization = network.tensors[parts[0].index].quantization
    return network.move("CONCATENATION", list(parts), shape, table="ConcatenationOptions", axis=-1)


def shuffle_units(network, x, units):
    for _ in range(units):
        kept, branch = halves(network, x)
        branch = network.conv(network.conv(branch, branch.shape[3], activation=RELU), branch.shape[3], (3, 1))
        x = shuffled(network, joined(network, kept, branch))
    return x


def draw_pooled(network, dice):
    """A convolution, and a max-pool whose blocks it can take."""
    block = dice((2, 2), (2, 2), (1, 2), (2, 1), (1, 4), (4, 1))
    x = network.input((dice(1, 1, 2), *dice((9, 13), (14, 15), (8, 8)), dice(2, 3, 8, 10)))
    window = dice((3, 3), (3, 3), (1, 1), (2, 3)), dice((1, 1), (1, 1), (1, 2))
    groups = dice(1, 1, 1, None)
    channels = dice(1, 5, 12) if groups else x.shape[3]
    x = network.conv(x, channels, *window, groups=groups, same=dice(True, False), **dice.weighted())
    if min(x.shape[1] // block[0], x.shape[2] // block[1]) == 0:
        return x
    return network.pool("MAX_POOL_2D", x, block, block, activation=dice.weighted()["activation"])


def draw_chain(network, dice):
    """A layer with a large result, and something after it that needs only a few rows at a time."""
    x = network.input((1, *dice((31, 14), (24, 19), (380, 1), (1, 401)), dice(1, 3, 8)))
    kernel = tuple(min(size, dice(1, 3, 3)) for size in x.shape[1:3])
    wide = network.conv(x, dice(23, 24), kernel, same=dice(True, False), **dice.weighted())
    if dice(True, False, False):
        wide = network.curve("TANH", wide)
    size, step = dice((2, 2), (3, 2), (3, 3), (2, 3))
    kernel, stride = ([min(n, length) for length in wide.shape[1:3]] for n in (size, step))
    return network.pool(dice("MAX_POOL_2D", "AVERAGE_POOL_2D"), wide, kernel, stride, dice(True, False))


def draw_joins(network, dice):
    x = network.conv(network.input((1, dice(5, 6), 7, 3)), dice(8, 12, 14))
    x = shuffle_units(network, x, dice(1, 2, 3))
    if dice(True, False):
        x = network.pool("MAX_POOL_2D", network.conv(x, x.shape[3], (3, 3), groups=None), (2, 2), (1, 1))
    thin = network.conv(x, dice(3, 8))
    x = joined(network, *(network.conv(thin, dice(1, 5, 8), (k, k)) for k in (1, 3, dice(1, 2))))
    return network.dense(network.mean(x, [1, 2]), 3) if dice(True, False) else x


CASES = [(H743, "zig", "int8"), (L4R5, "gcc", "uint8"), (U575, "zig", "int16"), (G0B1, "zig", "int8")]


@pytest.mark.parametrize(("board", "toolchain", "dtype"), CASES)
def test_a_convolution_keeps_only_the_largest_sums(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board + dtype), dtype)
    outputs = [draw_pooled(network, Dice(network.random)) for _ in range(8)]
    result = run(fast, network, outputs, tmp_path, board, toolchain=toolchain)
    assert cycles_of(result, "MAX_POOL_2D").count(0) >= 3


@pytest.mark.parametrize(("dtype", "sides"), [("int8", [24, 12, 10, 5]), ("hybrid", [26, 13, 10, 5])])
def test_pixels_that_no_window_reads_are_left_out(fast, dtype, sides, tmp_path):
    network = Network(dtype=dtype)
    x = network.input((2, 28, 28, 2))
    for _ in range(2):
        x = network.pool("AVERAGE_POOL_2D", network.conv(x, 3, (3, 3), same=False), (2, 2), (2, 2))
    assert [step.result.shape[1] for step in compiled(network, [x], tmp_path).steps] == sides
    run(fast, network, [x], tmp_path, H743)


def test_winograd_pools_and_writes_in_place(fast, tmp_path):
    network = Network()
    x = network.input((1, 15, 14, 8))
    pooled = network.pool("MAX_POOL_2D", network.conv(x, 13, (3, 3), activation=RELU), (2, 2), (2, 2))
    both = joined(network, network.conv(x, 3), network.conv(x, 13, (3, 3)))
    result = run(fast, network, [pooled, both], tmp_path, L4R5)
    assert [layer.kernel for layer in result.layers] == [
        "conv_winograd",
        None,
        "conv_dsp",
        "conv_winograd",
        None,
    ]


@pytest.mark.parametrize(
    ("seed", "board", "dtype"),
    [(0, H743, "int8"), (1, L4R5, "int8"), (2, G0B1, "int8"), (3, U575, "float32"), (4, H743, "int16")],
)
def test_a_pooled_result_never_exists_whole(fast, seed, board, dtype, tmp_path):
    network = Network(seed, dtype)
    result = run(fast, network, [draw_chain(network, Dice(network.random))], tmp_path, board)
    whole = np.prod(network.tensors[network.operators[0].outputs[0]].shape) * np.dtype(dtype).itemsize
    assert cycles_of(result, "MAX_POOL_2D", "AVERAGE_POOL_2D") == [0]
    assert max(buffer.nbytes for buffer in result.buffers) < 0.6 * whole


def test_for_size_a_first_layer_of_one_channel_pools_too(fast, tmp_path):
    network = Network()
    x = network.conv(network.input((1, 48, 40, 1)), 16, (8, 8))
    pooled = network.pool("MAX_POOL_2D", x, (2, 2), (2, 2))
    result = run(fast, network, [pooled], tmp_path, L4R5, optimize="size")
    assert result.peak_sram_bytes < 0.5 * np.prod(x.shape)


def bottleneck(network):
    x = network.input((1, 18, 13, 32))
    return network.add(network.conv(network.conv(x, 4, (3, 3), activation=RELU), 32), x)


def test_a_residual_addition_holds_no_operand(fast, tmp_path):
    network = Network()
    result = run(fast, network, [bottleneck(network)], tmp_path, H743)
    assert cycles_of(result, "ADD") == [0]
    assert result.memory.arena_bytes < 1.7 * 18 * 13 * 32


@pytest.mark.parametrize(("board", "stride"), [(H743, 1), (G0B1, 2)])
def test_for_memory_layers_share_line_buffers_and_add_no_macs(fast, board, stride, tmp_path):
    network = Network(stride)
    x = network.input((1, 25, 16, 5))
    wide = network.conv(network.conv(x, 30, activation=RELU), 30, (3, 3), (stride, stride), groups=None)
    thin = network.conv(wide, 5)
    result = run(
        fast, network, [network.add(thin, x) if stride == 1 else thin], tmp_path, board, optimize="memory"
    )
    assert result.patches.extra_macs == 0
    assert result.memory.arena_bytes < 0.65 * 25 * 16 * 30


@pytest.mark.parametrize("board", [H743, L4R5])
def test_for_speed_layers_share_line_buffers_where_that_is_nearly_free(fast, board, tmp_path, monkeypatch):
    network = Network()
    wide = network.conv(network.input((1, 32, 32, 8)), 48, activation=RELU)
    thin = network.conv(network.conv(wide, 48, (3, 3), (2, 2), groups=None), 16)
    outputs = [network.conv(network.conv(thin, 24, (2, 4)), 24, (2, 4))]
    fused = run(fast, network, outputs, tmp_path, board)
    monkeypatch.setattr("cyclebook.compiler.planning.MOST_EXTRA", -1)
    apart = run(fast, network, outputs, tmp_path, board)
    assert fused.peak_sram_bytes < 0.85 * apart.peak_sram_bytes
    assert fused.cycles < 1.02 * apart.cycles


@pytest.mark.parametrize(("board", "toolchain", "dtype"), [*CASES, (H743, "zig", "float32")])
def test_joins_splits_and_shuffles(fast, board, toolchain, dtype, tmp_path):
    network = Network(len(board + dtype), dtype)
    outputs = [draw_joins(network, Dice(network.random)) for _ in range(2)]
    result = run(fast, network, outputs, tmp_path, board, toolchain=toolchain)
    assert cycles_of(result, "CONCATENATION").count(0) >= 2


def test_a_shuffle_serves_readers_that_want_either_order(fast, tmp_path):
    network = Network()
    large = network.dense(network.input((1, 8000)), 2)  # whose peak leaves room for both orders
    x = shuffled(network, network.conv(network.input((1, 5, 5, 3)), 28))
    outputs = [joined(network, x, network.conv(x, 4)), network.conv(network.curve("TANH", x), 4)]
    run(fast, network, [large, *outputs], tmp_path, H743)


def test_a_fire_module_and_a_shuffle_before_a_convolution_copy_nothing(tmp_path):
    network = Network()
    thin = network.conv(network.input((1, 9, 9, 16)), 4)
    x = shuffled(network, joined(network, network.conv(thin, 8), network.conv(thin, 8, (3, 3))))
    program = compiled(network, [network.conv(x, 6, (3, 3))], tmp_path)
    assert [call.kernel for call in program.calls] == ["conv_dsp"] * 4


def test_a_split_before_pointwise_layers_copies_nothing(tmp_path):
    network = Network()
    program = compiled(
        network, [network.conv(x, 4) for x in halves(network, network.input((1, 9, 9, 16)))], tmp_path
    )
    assert [call.kernel for call in program.calls] == ["conv_dsp"] * 2


def with_room_to_spare(network):
    x = network.pool("AVERAGE_POOL_2D", network.input((1, 48, 48, 16)), (6, 6), (6, 6))
    return network.conv(x, 32, (2, 4))  # for 3 x 3, Winograd would use the room


@pytest.mark.parametrize("board", [L4R5, U575, G0B1])
def test_staged_weights_save_what_was_expected_and_take_no_memory(fast, board, tmp_path, monkeypatch):
    network = Network()
    outputs, results, expected = [with_room_to_spare(network)], [], []
    for _ in ("staged", "not"):
        results.append(run(fast, network, outputs, tmp_path, board))
        program = compiled(network, outputs, tmp_path, board)
        expected.append(expected_cycles(program.calls, Tuning.of(program.board, "speed")))
        monkeypatch.setattr("cyclebook.compiler.staging.LEAST_GAIN", 1)
    assert results[0].memory.arena_bytes == results[1].memory.arena_bytes
    assert 0.6 < (results[1].cycles - results[0].cycles) / (expected[1] - expected[0]) < 2.5
    assert results[0].cycles < 0.99 * results[1].cycles


@pytest.mark.parametrize(("board", "settings"), [(H743, {}), (L4R5, {"placement.weights": "sram"})])
def test_weights_that_never_wait_are_not_staged(board, settings, tmp_path):
    network = Network()
    program = compiled(network, [with_room_to_spare(network)], tmp_path, board, **settings)
    assert "copy" not in [call.kernel for call in program.calls]


def assert_caught(fast, program, layers):
    with pytest.raises(WrongOutput, match=f"differs from the reference is {layers}"):
        fast.measure(program, toolchain_for(program.board))


def test_a_wrong_pooled_layer_is_caught(fast, tmp_path):
    network = Network()
    x = network.pool("MAX_POOL_2D", network.conv(network.input((1, 8, 8, 4)), 6, (3, 3)), (2, 2), (2, 2))
    program = compiled(network, [network.conv(x, 4)], tmp_path)
    calls = program.steps[0].calls
    calls[0] = replace(calls[0], params={**calls[0].params, "pooled_h": 1, "pooled_w": 4})
    assert_caught(fast, program, "layer 0, [^ ]* .CONV_2D.\\.")


def test_a_band_that_overwrites_too_soon_is_caught(fast, tmp_path, monkeypatch):
    monkeypatch.setattr(Banded, "_leads", lambda self: dict.fromkeys(self.inputs, 0))
    network = Network()
    x = network.input((1, 32, 16, 16))
    assert_caught(
        fast, compiled(network, [network.add(network.conv(x, 16, (3, 1)), x)], tmp_path), "layer 0,"
    )


def test_a_wrong_part_of_a_join_is_caught_with_the_last(fast, tmp_path):
    network = Network()
    x = network.input((1, 6, 6, 4))
    program = compiled(
        network, [network.conv(joined(network, network.conv(x, 4), network.conv(x, 4)), 3)], tmp_path
    )
    program.steps[0].calls[0].arguments["weights"][0] ^= 1 << 22  # a bias
    assert_caught(fast, program, "layer 0, .* or layer 1,")


def test_a_shuffle_that_the_weights_miss_is_caught(fast, tmp_path, monkeypatch):
    reorder = lanes.reading_in_order
    monkeypatch.setattr(
        lanes,
        "reading_in_order",
        lambda flow, old, new, order, *_, **__: reorder(flow, old, new, np.sort(order)),
    )
    network = Network()
    x = network.input((1, 6, 6, 4))
    x = shuffled(network, joined(network, network.conv(x, 4), network.conv(x, 4)))
    assert_caught(fast, compiled(network, [network.conv(x, 3)], tmp_path), "layer [56],")
