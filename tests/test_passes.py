"""The passes remove the converter's clutter. That they change no value is checked by every run."""

import numpy as np
import pytest

from branching import normalised, right_on_the_host
from cyclebook.board.catalog import load_board
from cyclebook.compiler.passes import simplify
from cyclebook.compiler.program import Options, compile_graph
from cyclebook.model.files import load_model
from cyclebook.toolchain.host import kernel_of, packed_params
from drawn import Dice
from networks import NONE, RELU, RELU6, Network
from support import FIXTURES, H743, random_inputs


def kernels(model):
    return [(step.layer.op, step.kernel) for step in compile_graph(load_model(model), load_board(H743)).steps]


def test_a_tcn_keeps_no_padding_and_no_sandwich(fast):
    result = fast.run(FIXTURES / "tcn_int8.tflite", H743)
    free = {"PAD", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", "RESHAPE", "EXPAND_DIMS"}
    assert {layer.op for layer in result.layers if not layer.cycles} == free
    assert [layer.receptive_field for layer in result.layers if layer.op == "CONV_2D"][-1] == (1, 31)


def test_swish_is_one_table():
    steps = kernels(FIXTURES / "swish_int8.tflite")
    assert steps.count(("MUL", "table")) == 5
    assert "LOGISTIC" not in dict(steps)


@pytest.mark.parametrize(("dtype", "left"), [("float32", ["conv_fpu"]), ("int8", ["conv_dsp", "table"])])
def test_a_leftover_batch_normalisation_folds(fast, dtype, left, tmp_path):
    network = Network(dtype=dtype)
    x = network.conv(network.input((1, 10, 10, 2)), 4, activation=RELU)
    x = network.add(network.add(x, network.constant([4]), op="MUL"), network.constant([4]))
    result = fast.run(network.save(tmp_path / "m.tflite", x), H743)
    assert [layer.kernel for layer in result.layers if layer.kernel] == left


@pytest.mark.parametrize("seed", range(30))
def test_arithmetic_by_channel_is_a_line_for_every_byte(seed, tmp_path):
    network = Network(seed, ("int8", "int8", "uint8")[seed % 3])
    dice = Dice(network.random)
    x = network.input((1, dice(4, 7, 70), dice(64, 67, 300)))
    for _ in range(2):
        operands = [x, network.constant(x.shape[-1:])][:: dice(1, -1)]
        x = network.add(*operands, dice(NONE, NONE, RELU, RELU6), dice("MUL", "ADD", "SUB"))
    program = right_on_the_host(network.save(tmp_path / "m.tflite", x))
    assert [call.kernel for call in program.calls] == ["lines"]


@pytest.mark.parametrize(
    ("board", "toolchain", "left"),
    [(H743, "zig", "lines"), ("nucleo_l4r5", "gcc", "lines"), ("nucleo_g0b1", "zig", "table")],
)
def test_a_wide_batch_normalisation_is_one_quick_pass(fast, board, toolchain, left, tmp_path):
    network = Network()
    outputs = [normalised(network, network.input(shape)) for shape in ((1, 17, 16, 40), (1, 7, 10, 33))]
    outputs.append(network.add(network.input((1, 9, 35)), network.constant([35]), op="MUL"))
    result = fast.run(network.save(tmp_path / "m.tflite", *outputs), board, toolchain=toolchain)
    assert [layer.kernel for layer in result.layers[:4]] == [left, None, "lines", None]
    assert result.layers[0].cycles < 16 * 17 * 16 * 40


@pytest.mark.parametrize("lower", [0, 4, 100, 4000])
def test_lines_may_overwrite_their_input_from_any_distance(lower, tmp_path):
    network = Network()
    model = network.save(tmp_path / "m.tflite", normalised(network, network.input((1, 70, 37))))
    (lines,) = simplify(load_model(model)).operations
    (call,), (values,) = lines.lower(), random_inputs(model, 1)
    arena = np.concatenate([np.zeros(lower, np.int8), values.ravel()])
    kernel_of(call)(packed_params(call), arena[lower:].ctypes, call.arguments["weights"].ctypes, arena.ctypes)
    np.testing.assert_array_equal(arena[: values.size], lines.evaluate([values]).ravel())


def test_constant_channels_go_with_all_that_leads_to_them(fast, tmp_path):
    network = Network()
    x = network.conv(network.input((1, 8, 8, 4)), 16, activation=RELU)
    x = network.conv(x, 16, (3, 3), groups=None, activation=RELU)
    biases = network.buffers[network.tensors[network.operators[-1].inputs[2]].buffer]
    biases.data = np.frombuffer((np.tile([0, -1, 1, -1], 4) << 21).astype("<i4").tobytes(), np.uint8)
    model = network.save(tmp_path / "m.tflite", network.conv(x, 8))
    graph, board = load_model(model), load_board(H743)
    narrow, whole = compile_graph(graph, board), compile_graph(graph, board, Options(keep_channels=True))
    assert [step.result.shape[-1] for step in narrow.steps] == [4, 4, 8]
    assert [step.result.shape[-1] for step in whole.steps] == [16, 16, 8]
    assert fast.run(model, H743).verified == "exact"


def test_a_loop_that_returns_its_sequence_builds_it_once():
    program = compile_graph(load_model(FIXTURES / "stacked_rnn_float32.tflite"), load_board(H743))
    assert sum(call.kernel == "copy" for call in program.calls) < 8 * 9  # it has four loops of nine trips
