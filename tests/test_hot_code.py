"""Float products on the Cortex-M0+ run from the arena where that pays, and where the product allows it."""

import pytest

import cyclebook
from cyclebook.board.catalog import load_board
from cyclebook.compiler.m0.floats import ADD_PAIRS, ADD_ROWS
from cyclebook.compiler.program import Options, compile_graph
from cyclebook.model.files import load_model
from networks import Network
from support import firmware_for, random_inputs

G0B1 = "nucleo_g0b1"
GLUE = """
#include "cyclebook.h"
#include "m.h"
const volatile uint32_t SIZES_IN_RAM[] = {0, 4096, 1 << 28}; /* which tells of no copy */
int cyclebook_setup(void) { *(volatile uint32_t *)0xE000ED94 = MPU_CONTROL; return SIZES_IN_RAM[0]; }
void *cyclebook_input(int index) { return m_input(); }
const void *cyclebook_output(int index) { return m_output(); }
void cyclebook_invoke(void) { m_invoke(); }
"""
MANIFEST = (
    'inputs = [{dtype = "float32", shape = [1, 8, 8, 8]}]\noutputs = [{dtype = "float32", shape = [512]}]\n'
)


@pytest.fixture
def separable(tmp_path):
    network = Network(1, "float32")
    x = network.conv(network.input((1, 8, 8, 8)), 8, (3, 3), groups=None)
    return network.save(tmp_path / "m.tflite", network.conv(x, 8))


def staged(model, **settings):
    return sorted(len(copy) for copy in firmware_for(model, G0B1, **settings)._staged_code)


def test_each_function_is_copied_whole(separable):
    symbols = firmware_for(separable, G0B1).symbols
    assert [len(symbols[code.function]) for code in (ADD_PAIRS, ADD_ROWS)] == staged(separable)


@pytest.mark.parametrize("settings", [{"clock.mhz": 16}, {"placement.code": "sram"}])
def test_code_that_does_not_wait_stays_where_it_is(separable, settings):
    assert staged(separable, **settings) == []


@pytest.mark.parametrize("goal", ["size", "memory"])
def test_only_speed_is_worth_the_bytes(separable, goal):
    program = compile_graph(load_model(separable), load_board(G0B1), Options(goal=goal))
    assert "stage_code" not in {call.kernel for call in program.calls}


def test_a_few_products_are_not_worth_the_copy(tmp_path):
    network = Network(1, "float32")
    assert staged(network.save(tmp_path / "m.tflite", network.dense(network.input((1, 8)), 8))) == []


def test_both_emulators_time_it_alike(fast, renode, separable):
    ours, theirs = fast.run(separable, G0B1), renode.run(separable, G0B1)
    assert (ours.cycles, ours.verified) == (theirs.cycles, theirs.verified) and ours.verified == "exact"


@pytest.mark.parametrize("toolchain", ["zig", "gcc"])
def test_an_export_stays_in_flash_under_an_mpu(fast, separable, tmp_path, toolchain):
    (inputs,) = random_inputs(separable, 2)
    inputs[1, ..., 0] = 1e-30  # for the run-time functions, which the copy must still reach
    bench, cycles = fast.run(separable, G0B1, inputs=inputs), []
    for control in (0, 5):  # off, and on over the default memory map
        cyclebook.export(separable, G0B1, folder := tmp_path / f"product{control}")
        (folder / "glue.c").write_text(GLUE.replace("MPU_CONTROL", str(control)))
        (folder / "model.toml").write_text(MANIFEST)
        expected = bench.outputs[0].reshape(2, -1)
        result = fast.run(folder, G0B1, inputs=inputs, expected=expected, toolchain=toolchain)
        assert result.verified == "exact"
        cycles.append(result.cycles)
    assert cycles[0] < 0.96 * cycles[1]
