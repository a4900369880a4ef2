"""The latency tables: their predictions, their limits, and measuring a new one."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cyclebook
from cyclebook import BadInput, Network, architecture, blocks, start
from cyclebook.compiler.program import compile_graph
from cyclebook.model.builder import Node
from cyclebook.model.builder.families import FAMILIES
from cyclebook.model.files import load_model
from cyclebook.model.window import Window
from cyclebook.study.latency import store
from cyclebook.study.latency.by_kernel import work_by_step
from cyclebook.study.latency.calls import kind_of
from cyclebook.study.latency.code import Code
from cyclebook.study.latency.counts import Side, coverage, trimmed
from cyclebook.study.latency.exported import Lstm
from cyclebook.study.latency.outline import Outline
from cyclebook.study.latency.prices import Piece, fit
from cyclebook.study.latency.tours import TOURS, tour
from cyclebook.study.latency.zeros import zeros_by_layer
from drawn import random_layers
from support import BOARDS, DIGITS, H743, ROOT, WATCH, command, json_lines

L4R5 = "nucleo_l4r5"
SMALL = "ds_cnn:width=0.4,depth=2"


@pytest.fixture(autouse=True)
def own_tables(tmp_path, monkeypatch):
    """Those that this computer's user has measured stay out of it."""
    monkeypatch.setattr(store, "cache_folder", lambda: tmp_path / "cache")


@pytest.mark.parametrize("board", BOARDS)
def test_each_boards_table_is_fresh_and_prices_every_family(board):
    table = store.table_for(cyclebook.load_board(board))
    assert (table.about.board, table.doubts) == (board, ()), "run `make tables`"
    assert table.about.error.mean < 0.05
    assert all(table.cycles(architecture(family)) > 10_000 for family in FAMILIES)


@pytest.mark.parametrize("board", [H743, L4R5, "nucleo_g0b1"])
@pytest.mark.parametrize("model", [DIGITS, WATCH, SMALL])
def test_cost_predicts_the_run(model, board, fast):
    (cost,), run = cyclebook.cost_of(model, board), fast.run(model, board)
    assert cost.fits and not cost.warnings and cost.table.board == board
    assert cost.cycles == sum(layer.cycles for layer in cost.layers) == pytest.approx(run.cycles, rel=0.1)
    assert cost.peak_sram_bytes == pytest.approx(run.peak_sram_bytes, rel=0.03, abs=64)
    assert cost.flash_bytes == pytest.approx(run.flash_bytes, rel=0.08)
    assert abs(cost.flash_bytes - run.flash_bytes) <= cost.flash_margin_bytes
    if model == SMALL:
        assert cyclebook.latency_table(board).cycles(architecture(model)) == pytest.approx(
            run.cycles, rel=0.15
        )


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float32", "hybrid"])
@pytest.mark.parametrize(("board", "seed"), [(H743, 0), ("nucleo_g0b1", 5)])
def test_every_operator_that_computes_has_a_price(board, seed, dtype, tmp_path):
    (cost,) = cyclebook.cost_of(random_layers(tmp_path / "drawn.tflite", seed, 60, dtype), board)
    assert all(layer.cycles > 0 for layer in cost.layers if layer.macs)


@pytest.mark.parametrize(
    ("board", "kernels"),
    [
        (
            L4R5,
            "binary_halves curve_halves lstm_halves matmul_halves mean_halves pool_halves rescale_halves "
            "softmax_halves curves_fpu dense_fpu dequantize_fpu formula_fpu pool_fpu prelu_fpu ramps_fpu",
        ),
        ("nucleo_g0b1", "curves_m0 lstm_m0 lstm matmul_wide_m0 pool_m0 softmax_int16_m0 stage_code"),
    ],
    ids=["m4", "m0"],
)
def test_the_tours_reach_the_rare_kernels(board, kernels):
    board = cyclebook.load_board(board)
    programs = (compile_graph(load_model(tour(n, board.fpu != "none")), board) for n in range(len(TOURS)))
    reached = {kind_of(call).split()[0] for program in programs for call in program.calls}
    assert {*kernels.split(), "swish_guessed"} <= reached


@pytest.mark.parametrize(("board", "precision"), [(H743, "float32"), (H743, "int8"), (L4R5, "float32")])
def test_cost_predicts_an_lstm(board, precision, fast):
    network = Network(Node(Lstm(20), start(14, 6)).mean().dense(3), precision=precision)
    (cost,) = cyclebook.cost_of(network, board)
    assert cost.cycles == pytest.approx(fast.run(network, board).cycles, rel=0.1)


def test_steps_in_a_loop_add_no_code():
    def code_bytes(steps):
        network = Network(Node(Lstm(16), start(steps, 8)), precision="float32")
        return Code(compile_graph(load_model(network), cyclebook.load_board("nucleo_g0b1"))).nbytes

    assert code_bytes(60) == pytest.approx(code_bytes(20), rel=0.05)


def test_a_kernel_with_no_price_has_its_routines_counted_once():
    board = cyclebook.load_board(L4R5)
    (pieces,) = work_by_step(compile_graph(load_model(Network(start(64).dense(64))), board))
    prices = store.table_for(board).file.by_kernel
    others = {kind: each for kind, each in prices.prices.items() if kind != "dense_dsp"}
    guessed = sum(map(prices.model_copy(update={"prices": others}).cycles, pieces))
    assert 0.4 < guessed / sum(map(prices.cycles, pieces)) < 1.1


def test_the_zeros_of_each_layers_input_are_those_of_the_network_on_noise():
    first = start(12, 11, 4).conv(8, 3, 2, groups=2)
    second = first.depthwise(3, dilation=2).pool(3, 1, padding="same")
    network = Network(first, second, second.conv(4, name="last"), precision="float32")
    graph, noise = load_model(network), np.random.default_rng(0).uniform(-1, 1, (1, 12, 11, 4))
    shares = [np.mean(each == 0) for each in network.predict(noise)[:2]]
    assert shares[0] > 0.1 and list(zeros_by_layer(graph).values()) == pytest.approx([0, *shares], abs=0.01)


@pytest.mark.parametrize("bias", [-1.0, 3.0])
def test_with_no_fpu_a_float_layer_is_priced_by_the_zeros_that_it_gets(bias, fast):
    weights = {"first": (np.random.default_rng(0).normal(0, 0.5, (8, 64)), np.full(64, bias))}
    end = start(8).dense(64, activation="relu", name="first").dense(64)
    network = Network(end, precision="float32", weights=weights)
    (cost,) = cyclebook.cost_of(network, "nucleo_g0b1")
    assert cost.cycles == pytest.approx(fast.run(network, "nucleo_g0b1").cycles, rel=0.12)
    assert any("skip the zeros" in text for text in cost.warnings) == (bias < 0)


def test_an_outline_finds_the_peak_that_the_compiler_does():
    board = cyclebook.load_board(H743)
    for network in map(architecture, (SMALL, "resnet:width=0.5", "mobilenet_v1:width=0.1,resolution=48")):
        arena = compile_graph(load_model(network), board).plan.arena_bytes
        peak = Outline(network.nodes, "int8", board).peak
        assert 0.95 * peak < arena < 1.2 * peak + 2048  # the kernels take a little more


def test_the_choices_of_a_block_add_up_to_the_networks_that_have_them():
    table, x = cyclebook.latency_table(L4R5), start(24, 24, 3).conv(16, 3)
    options = [
        lambda x, k=k, e=e: blocks.inverted_residual(x, 16, k, 1, e) for k in (3, 5, 7) for e in (3, 6)
    ]
    cycles = table.choices(x, [*options, lambda x: x])
    assert cycles.shape == (7,) and cycles[-1] == 0 and (np.diff(cycles[:6].reshape(3, 2), axis=0) > 0).all()
    wholes = [table.cycles(option(x)) - table.cycles(x) for option in options]
    np.testing.assert_allclose(cycles[:6], wholes, rtol=0.01)


def test_a_layer_beyond_what_was_measured_is_named():
    network = Network(start(40, 40, 2).conv(4, 21, name="wide").mean())
    (warning,) = cyclebook.cost_of(network, H743)[0].warnings
    assert "outside the table's range ('wide': it has 441 taps" in warning
    assert cyclebook.latency_table(H743).outside(network)[0].startswith("wide: it has 441 taps")


def test_a_stale_table_says_so(monkeypatch):
    monkeypatch.setattr(store, "fingerprint", lambda: "changed")
    assert "is stale" in cyclebook.cost_of(DIGITS, H743)[0].warnings[0]
    with pytest.warns(UserWarning, match="is stale"):
        cyclebook.latency_table(H743)


@pytest.mark.parametrize(
    "source",
    [
        "firmware/kernels/chip/conv_dsp.h",
        "bench/cyclebook/compiler/dsp/matrix.py",
        "bench/cyclebook/timing/cores/m7.py",
    ],
)
def test_a_change_to_a_kernel_or_the_timing_model_moves_the_fingerprint(source, monkeypatch):
    read = type(ROOT).read_text
    monkeypatch.setattr(
        type(ROOT), "read_text", lambda path, *a, **k: read(path, *a, **k) + "x" * path.match(source)
    )
    changed = store.fingerprint.__wrapped__()
    monkeypatch.undo()
    assert changed != store.fingerprint.__wrapped__()


def test_other_settings_borrow_a_table_and_say_so_once(fast):
    done = command("cost", WATCH, DIGITS, "-b", L4R5, "--set", "clock.mhz=16", "--json")
    assert done.stderr.count("nucleo_l4r5's is borrowed") == 1
    slow_clock = fast.run(WATCH, L4R5, settings={"clock.mhz": 16}).cycles
    assert json_lines(done.stdout)[0]["cycles"] == pytest.approx(slow_clock, rel=0.1)
    assert json_lines(done.stdout)[0]["cycles"] < cyclebook.cost_of(WATCH, L4R5)[0].cycles


@pytest.mark.parametrize(
    ("board", "changes", "error"),
    [
        (L4R5, {"flash.banks": 1}, 0.1),
        (L4R5, {"placement.weights": "sram"}, 0.1),
        (L4R5, {"cache.instruction": False, "cache.data": False}, 0.2),
        (H743, {"cache.instruction": False}, 0.3),
    ],
)
def test_a_borrowed_table_follows_what_the_memories_wait(board, changes, error, fast):
    network = Network(start(120).dense(96, activation="relu").dense(32).dense(8))  # it waits for its weights
    (cost,), run = (
        cyclebook.cost_of(network, board, settings=changes),
        fast.run(network, board, settings=changes),
    )
    assert "at worst" in cost.warnings[-1] and cost.cycles == pytest.approx(run.cycles, rel=error)


def test_a_table_from_an_earlier_release_is_set_aside(tmp_path):
    board = shutil.copytree(ROOT / "boards" / L4R5, tmp_path / "mine")
    table = json.loads((board / "latency.json").read_text())
    del table["footprints"]
    (board / "latency.json").write_text(json.dumps(table | {"code_bytes": {}, "stack_bytes": {}}))
    (cost,) = cyclebook.cost_of(DIGITS, board)
    assert "was measured with other kernels" in cost.warnings[0] and cost.table.board == L4R5


def test_a_new_bundled_board_with_no_table_yet_is_passed_by(tmp_path, monkeypatch):
    cyclebook.copy_board(L4R5, tmp_path / "new")
    new = cyclebook.load_board(tmp_path / "new")
    monkeypatch.setattr(store, "bundled_boards", lambda: [new, cyclebook.load_board(L4R5)])
    assert store.table_for(new).about.board == L4R5


def test_a_users_board_gets_a_table_of_its_own(tmp_path, fast):
    board = shutil.copytree(ROOT / "boards" / L4R5, tmp_path / "my board")
    assert not cyclebook.cost_of(SMALL, board)[0].warnings
    with (board / "board.toml").open("a") as file:
        file.write("[cache]\ninstruction = false\ndata = false\n")
    (borrowed,) = cyclebook.cost_of(SMALL, board)
    assert "borrowed" in borrowed.warnings[0]

    done = command(
        "table", "-b", board, "--networks", 20, "--jobs", 1, "--out", board / "latency.json", "--json"
    )
    assert json_lines(done.stdout)[0]["board"] == "my board"
    (own,), measured = cyclebook.cost_of(SMALL, board), fast.run(SMALL, board).cycles
    assert own.table.board == "my board" and own.cycles == pytest.approx(measured, rel=0.2)
    assert not any("borrowed" in text for text in own.warnings)

    (board / "latency.json").write_text("{")
    assert "latency.json is damaged" in cyclebook.cost_of(SMALL, board)[0].warnings[0]


def test_too_few_networks_and_a_wrong_place_are_refused_before_any_run(tmp_path):
    with pytest.raises(BadInput, match="takes 20 to"):
        cyclebook.measure_table(H743, networks=3)
    (tmp_path / "results.jsonl").write_text("precious")
    with pytest.raises(BadInput, match="is not a latency table"):
        cyclebook.measure_table(H743, out=tmp_path / "results.jsonl")
    with pytest.raises(BadInput, match="Cannot write"):
        cyclebook.measure_table(H743, out=tmp_path / "results.jsonl/latency.json")


@settings(max_examples=200, derandomize=True)
@given(st.integers(1, 20), st.integers(1, 7), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_counts_of_windows_and_taps_equal_a_walk_over_them(size, kernel, stride, dilation, same):
    window = Window.fitted((size, 1), (kernel, 1), (stride, 1), (dilation, 1), same)
    if window.out[0] > 0:
        places = window.starts(0)[:, None] + dilation * np.arange(kernel)
        on_image = (places >= 0) & (places < size)
        side = Side(size, window.out[0], kernel, stride, dilation, window.before[0])
        assert coverage(side) == (on_image.all(axis=1).sum(), on_image.sum())
        used = np.flatnonzero(on_image.any(axis=0))
        assert dilation > size or trimmed(side).kernel == used[-1] - used[0] + 1
        assert coverage(trimmed(side))[1] == on_image.sum()


def test_a_fit_finds_the_prices_of_kinds_that_were_measured_together():
    counts = np.random.default_rng(0).uniform(1, 100, (80, 3))
    rows = [[Piece("a", {"x": x, "idle": 0}), Piece("b", {"y": y, "noise": z})] for x, y, z in counts]
    costs = 3 * counts[:, 0] + 7 * counts[:, 1]
    prices = fit(rows, costs, costs)
    assert prices["a"] == pytest.approx({"x": 3}, rel=0.02) and prices["b"]["y"] == pytest.approx(7, rel=0.02)
    assert prices["b"].get("noise", 0) < 0.05


def test_a_kind_that_was_only_measured_when_large_gets_no_vast_fixed_cost():
    rows = [[Piece("pool", {"values": values, "call": 1})] for values in (20_000, 21_000, 23_000)]
    costs = [205_000, 209_000, 226_000]
    assert fit(rows, costs, costs)["pool"].get("call", 0) < 100
