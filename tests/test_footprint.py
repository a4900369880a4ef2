"""Predicted flash and stack: what is counted, what is read from an image, and the verdict near a memory's size."""

import math
from collections import defaultdict

import pytest

import cyclebook
from cyclebook import Network, start
from cyclebook.compiler.program import compile_graph
from cyclebook.compiler.source import Source
from cyclebook.model.files import load_model
from cyclebook.study.compile import compile_to_fit, options_for
from cyclebook.study.latency import store
from cyclebook.study.latency.footprint.counted import routine_bytes, weight_bytes
from cyclebook.study.latency.footprint.fit import Built, fit_footprints
from cyclebook.study.latency.footprint.specimens import specimen
from cyclebook.toolchain.compilers import toolchain_for
from cyclebook.toolchain.firmware import build_firmware
from cyclebook.toolchain.layout import DoesNotFit
from support import DIGITS, H743, ROOT, WATCH, command, json_lines

L4R5, G0B1 = "nucleo_l4r5", "nucleo_g0b1"


def built(program):
    return build_firmware(program, toolchain_for(program.board))


@pytest.mark.parametrize("board", [H743, L4R5, "nucleo_u575", G0B1])
def test_routines_and_constants_are_counted_to_the_byte(board):
    program = specimen(cyclebook.load_board(board), 0)
    firmware, source = built(program), Source(program)
    counted = {name: routine_bytes(routine, board != G0B1) for name, routine in source.assembly.items()}
    assert counted == {name: 16 * math.ceil(len(firmware.symbols[name]) / 16) for name in counted}
    assert 0 <= firmware.section_bytes(".model_weights") - weight_bytes(source) < 400  # a library's tables


@pytest.mark.parametrize(("board", "precision"), [(L4R5, "int8"), (G0B1, "int8"), (G0B1, "float_io")])
def test_a_fit_to_one_image_gives_that_image_back(board, precision, fast):
    """So each byte of it, the library's too, is put down to some function, and each frame is read right."""
    network = Network(start(12, 12, 3).conv(8, 3).mean().dense(5).softmax(), precision=precision)
    program, run = compile_graph(load_model(network), cyclebook.load_board(board)), fast.run(network, board)
    footprint = fit_footprints([Built.of(program, built(program), run.memory.stack_bytes)] * 8).of(program)
    assert footprint.weight_bytes + footprint.code_bytes == pytest.approx(run.flash_bytes, abs=48)
    assert footprint.stack_bytes == pytest.approx(run.memory.stack_bytes, abs=8)


@pytest.mark.parametrize("board", [H743, L4R5, G0B1])
@pytest.mark.parametrize(
    "model", [Network(start(64).dense(10), name="lone"), ROOT / "models/watch_logistic.joblib"]
)
def test_a_run_is_within_the_margins(model, board, fast):
    (cost,), run = cyclebook.cost_of(model, board), fast.run(model, board)
    assert abs(cost.flash_bytes - run.flash_bytes) <= cost.flash_margin_bytes
    assert abs(cost.peak_sram_bytes - run.peak_sram_bytes) <= cost.peak_sram_margin_bytes
    if isinstance(model, Network):
        assert cost.flash_bytes == pytest.approx(run.flash_bytes, rel=0.05)


@pytest.mark.parametrize("board", [H743, L4R5, G0B1])
def test_a_small_networks_margin_is_under_a_fifth_of_its_flash(board):
    (cost,) = cyclebook.cost_of(DIGITS, board)
    assert cost.flash_margin_bytes < cost.flash_bytes / 5


def test_a_kernel_that_was_never_measured_widens_the_margins():
    board = cyclebook.load_board(L4R5)
    program, known = compile_graph(load_model(DIGITS), board), store.table_for(board).file.footprints
    others = {name: each for name, each in known.kernels.items() if name != "softmax"}
    sure, unsure = known.of(program), known.model_copy(update={"kernels": others}).of(program)
    assert unsure.code_margin > sure.code_margin + 1000 and unsure.stack_margin > sure.stack_margin


@pytest.mark.parametrize(
    ("key", "placement", "sizes"),
    [("flash.kb", {}, range(16, 48, 2)), ("ram.itcm.kb", {"placement.code": "itcm"}, range(4, 24))],
)
def test_a_sure_verdict_is_the_linkers(key, placement, sizes):
    graph, verdicts = load_model(WATCH), defaultdict(list)
    for board in (cyclebook.load_board(H743, {key: kb} | placement) for kb in sizes):
        (cost,) = cyclebook.cost_of(WATCH, board)
        verdicts[cost.fits if cost.fit_is_sure else None].append(board)
        assert cost.fit_is_sure == all("can tell whether it fits" not in text for text in cost.warnings)
    assert verdicts.keys() == {True, False, None}
    built(compile_to_fit(graph, verdicts[True][0], options_for(graph)))
    with pytest.raises(DoesNotFit):
        built(compile_to_fit(graph, verdicts[False][-1], options_for(graph)))


def test_near_the_flashs_size_the_command_says_that_only_a_run_can_tell():
    (roomy,) = cyclebook.cost_of(DIGITS, L4R5)
    tight = "cost", DIGITS, "-b", L4R5, "--set", f"flash.kb={math.ceil((roomy.flash_bytes + 9000) / 1024)}"
    assert roomy.fit_is_sure and not json_lines(command(*tight, "--json").stdout)[0]["fit_is_sure"]
    done = command(*tight)
    assert "unsure" in done.stdout and "Only `cyclebook run` can tell" in done.stderr
