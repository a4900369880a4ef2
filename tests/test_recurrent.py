"""What recurrent layers get: formulas, dense layers on one vector, staged weights, loops and shared code."""

import numpy as np
import pytest

from cyclebook.board.catalog import load_board
from cyclebook.compiler import lifts, planning
from cyclebook.compiler.emit import emit_library
from cyclebook.compiler.memory_plan import plan_memory
from cyclebook.compiler.planning import LEAST_SPARE_BYTES
from cyclebook.compiler.program import Options, compile_graph
from cyclebook.compiler.rolling import stretches
from cyclebook.compiler.source import Source
from cyclebook.model.files import load_model
from cyclebook.model.operators.convolution import Convolution
from drawn import Dice
from networks import NONE, RELU, RELU6, Network
from sequences import dense_again, part
from support import FIXTURES, H743
from test_tuned_kernels import awkward_floats

L4R5 = "nucleo_l4r5"
CASES = [(H743, "gcc"), (L4R5, "zig"), ("nucleo_u575", "zig")]


def compiled(model, board=L4R5, **options):
    return compile_graph(load_model(model), load_board(board), Options(**options))


def unrolled_gru(network, steps, depth, units, **weights):
    """Gives the state after each step."""
    sequence, states, firsts = network.input((steps, depth)), [network.input((1, units))], []
    for step in range(steps):
        sides = part(network, sequence, 0, step, 1), states[-1]
        if step:
            sums = [dense_again(network, *pair) for pair in zip(firsts, sides, strict=True)]
        else:
            sums, firsts = [network.dense(x, 3 * units, **weights) for x in sides], network.operators[-2:]
        (a, b, c), (d, e, f) = ([part(network, x, 1, n * units, units) for n in range(3)] for x in sums)
        keep, reset = (network.curve("LOGISTIC", network.add(*pair)) for pair in ((a, d), (b, e)))
        news = network.curve("TANH", network.add(c, network.add(reset, f, op="MUL")))
        states.append(network.add(news, network.add(keep, network.add(states[-1], news, op="SUB"), op="MUL")))
    return states[1:]


@pytest.mark.parametrize(("board", "toolchain"), CASES)
def test_drawn_formulas_keep_their_bits(fast, board, toolchain, tmp_path):
    network = Network(len(board), "float32")
    dice, outputs = Dice(network.random), []
    for count in (1, 7, 23, 300):
        whole = network.input((1, 3 * count))
        values = [part(network, whole, 1, n * count, count) for n in range(3)]
        for _ in range(12):
            x, y = dice(*values[-3:]), dice(*values, network.constant((1, count)), network.constant((1,)))
            op = dice("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "LOGISTIC", "TANH")
            if op in ("LOGISTIC", "TANH"):
                values.append(network.curve(op, x))
            else:
                values.append(network.add(*dice((x, y), (y, x)), dice(NONE, NONE, RELU, RELU6), op))
        outputs += [values[-1], values[-5]]
    inputs = [awkward_floats(network.random, (3, each.shape[1])) for each in network.inputs]
    result = fast.run(
        network.save(tmp_path / "m.tflite", *outputs), board, toolchain=toolchain, inputs=inputs
    )
    assert result.verified == "exact" and [layer.kernel for layer in result.layers].count("formula_fpu") > 5


@pytest.mark.parametrize("board", [H743, L4R5])
def test_curves_of_infinities_and_of_what_is_no_number(fast, board, tmp_path):
    network = Network(0, "float32")
    x, y = network.input((1, 400)), network.input((1, 400))
    sums = (network.add(network.add(x, x), network.add(y, y), op="SUB") for _ in range(2))
    outputs = [network.curve(op, each) for op, each in zip(("LOGISTIC", "TANH"), sums, strict=True)]
    inputs = [awkward_floats(network.random, (2, 400)) for _ in range(2)]
    inputs[0][:, :4], inputs[1][:, :4] = [3e38, -3e38, 3e38, 0], [3e38, -3e38, 0, 3e38]
    inputs[0][:, 100:], inputs[1][:, 100:] = np.linspace(-45, 45, 600).reshape(2, -1), 0
    assert fast.run(network.save(tmp_path / "m.tflite", *outputs), board, inputs=inputs).verified == "exact"


@pytest.mark.parametrize(("board", "toolchain"), CASES)
def test_float_dense_layers_on_one_vector(fast, board, toolchain, tmp_path):
    network = Network(len(board), "float32")
    dice, outputs = Dice(network.random), []
    for units in (1, 8, 9, 15, 16, 17, 31, 50):
        x = network.input((1, dice(1, 2, 5, 16, 37)))
        outputs.append(network.dense(x, units, bias=dice(True, False), activation=dice(NONE, RELU)))
    result = fast.run(network.save(tmp_path / "m.tflite", *outputs), board, toolchain=toolchain)
    assert result.verified == "exact" and {layer.kernel for layer in result.layers[1:]} == {"dense_fpu"}


@pytest.mark.parametrize(("steps", "depth", "units"), [(7, 9, 12), (5, 3, 6), (4, 40, 21)])
def test_steps_share_staged_weights_or_one_product(fast, steps, depth, units, tmp_path):
    network = Network(steps, "float32")
    states = unrolled_gru(network, steps, depth, units)
    joined = network.move("CONCATENATION", states, (1, steps * units), table="ConcatenationOptions", axis=1)
    model = network.save(tmp_path / "m.tflite", joined)
    quick, frugal = (fast.run(model, L4R5, optimize=goal) for goal in ("speed", "memory"))
    assert quick.verified == frugal.verified == "exact" and quick.cycles < 0.95 * frugal.cycles
    assert quick.memory.arena_bytes <= frugal.memory.arena_bytes + LEAST_SPARE_BYTES + 3 * 4 * units


def test_products_that_are_joined_stay_where_they_are_written(fast, tmp_path):
    network = Network(0, "float32")
    sequence = network.input((8, 12))
    sums, first = [network.dense(part(network, sequence, 0, 0, 1), 16)], network.operators[-1]
    sums += [dense_again(network, first, part(network, sequence, 0, step, 1)) for step in range(1, 8)]
    joined = network.move("CONCATENATION", sums, (8, 16), table="ConcatenationOptions", axis=0)
    assert fast.run(network.save(tmp_path / "m.tflite", joined), L4R5).verified == "exact"


@pytest.mark.parametrize(("board", "toolchain", "per_channel"), [(L4R5, "gcc", True), (H743, "zig", False)])
def test_int8_steps_share_their_code(fast, board, toolchain, per_channel, tmp_path):
    network = Network(1)
    model = network.save(tmp_path / "m.tflite", unrolled_gru(network, 6, 8, 64, per_channel=per_channel)[-1])
    source = Source(compiled(model, board))
    apart, shared = (sum(len(r.lines) for r in each) for each in (source.routines, source.assembly.values()))
    assert shared < 0.6 * apart
    assert fast.run(model, board, toolchain=toolchain).verified == "exact"


@pytest.mark.parametrize("board", [L4R5, H743, "nucleo_g0b1"])
def test_more_steps_take_no_more_code(board, tmp_path):
    def lines(steps):
        network = Network(0, "float32")
        hidden = network.lstm(network.input((1, steps, 5)), 8, clip=10.0)
        model = network.save(tmp_path / "m.tflite", hidden)
        return emit_library(compiled(model, board, name="m"))["m.c"].count("\n")

    assert lines(120) < 1.3 * lines(36)


@pytest.mark.parametrize(("name", "toolchain"), [("lstm_float32", "gcc"), ("stacked_rnn_float32", "zig")])
def test_loops_from_the_converter(fast, name, toolchain):
    assert fast.run(FIXTURES / f"{name}.tflite", L4R5, toolchain=toolchain).verified == "exact"


def test_a_loop_resets_the_states_of_many_layers(fast, tmp_path):
    network = Network(0)
    x = network.input((1, 2, 4))
    for _ in range(5):
        x = network.lstm(x, 4)
    model = network.save(tmp_path / "m.tflite", x)
    (block,) = Source(compiled(model)).blocks["m_reset"]
    assert (block.trips, fast.run(model, L4R5).verified) == (5, "exact")


def test_steps_that_are_lifted_keep_their_own_products(tmp_path, monkeypatch):
    def lifting_all(flow, calls, wanted):
        lifted = lifts._lifting(flow, calls, [each for each in calls if isinstance(each, Convolution)])
        return *lifted, plan_memory(*lifted)

    monkeypatch.setattr(planning, "plan_with_lifts", lifting_all)
    network = Network(0, "float32")
    program = compiled(network.save(tmp_path / "m.tflite", unrolled_gru(network, 4, 40, 12)[-1]))
    assert [call.kernel for call in program.calls].count("lift") == 8


def test_loops_make_the_calls_that_they_stand_for():
    random, looped = np.random.default_rng(0), 0
    for _ in range(200):
        forms, addresses = [], []
        for length, trips in random.integers(1, 6, (4, 2)):
            body, (starts, steps) = random.integers(0, 3, length), random.integers(-2, 3, (2, length, 2))
            forms += body.tolist() * trips
            addresses += [each for trip in range(trips) for each in (starts + trip * steps).tolist()]
        made = []
        for first, trips, strides in stretches(forms, addresses):
            looped += trips > 1
            for trip in range(trips):
                for n, step in enumerate(strides, first):
                    made.append((forms[n], (addresses[n] + trip * np.array(step)).tolist()))
        assert made == list(zip(forms, addresses, strict=True))
    assert looped > 200


@pytest.mark.parametrize("op", ["LOGISTIC", "TANH"])
def test_a_long_curves_loop_fits_the_flash_cache(op, tmp_path):
    network = Network(dtype="float32")
    program = compiled(network.save(tmp_path / "m.tflite", network.curve(op, network.input((1, 1000)))))
    assert 0 < max(nbytes for each in program.routines for nbytes, _ in each.loops) <= 1000
