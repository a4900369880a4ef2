"""Exported libraries, built as a user's own project would build them."""

import re
import struct
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import cyclebook
from cyclebook import BadInput, ToolFault
from cyclebook.board.registers import RegisterFile
from cyclebook.compiler.program import compile_graph
from cyclebook.model.files import load_model
from cyclebook.target.machine import Machine
from cyclebook.toolchain.compilers import toolchain_for
from networks import Network
from support import DIGITS, H743, WATCH, random_inputs

MAIN = """
#include <string.h>
#include "digits_cnn.h"
#include "watch_dscnn.h"
#define MAILBOX ((int8_t *)0x20010000)
extern "C" void start(void)
{
    memcpy(digits_cnn_input(), MAILBOX, DIGITS_CNN_INPUT_COUNT);
    memcpy(watch_dscnn_input(), MAILBOX + DIGITS_CNN_INPUT_COUNT, WATCH_DSCNN_INPUT_COUNT);
    digits_cnn_invoke();
    watch_dscnn_invoke();
    memcpy(MAILBOX, digits_cnn_output(), DIGITS_CNN_OUTPUT_COUNT);
    memcpy(MAILBOX + DIGITS_CNN_OUTPUT_COUNT, watch_dscnn_output(), WATCH_DSCNN_OUTPUT_COUNT);
    for (;;) {}
}
"""
SCRIPT = """SECTIONS {
    .text 0x08000000 : { LONG(0x20010000) LONG(start | 1) *(.text*) *(.rodata*) }
    .bss 0x20000000 : { *(.bss*) }
}"""
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]


def gcc(folder, *arguments):
    done = subprocess.run(
        ["arm-none-eabi-gcc", *map(str, arguments)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("board", "level"), [(H743, "-O2"), ("nucleo_l4r5", "-O0"), ("nucleo_g0b1", "-Os")])
def test_two_models_link_into_one_program_and_give_the_benchs_answers(fast, tmp_path, board, level):
    exports = [cyclebook.export(model, board, tmp_path) for model in (DIGITS, WATCH)]
    flags = [*exports[0].flags, level]
    gcc(
        tmp_path,
        *flags,
        *STRICT,
        "-std=c99",
        "-c",
        *(f for e in exports for f in e.files if not f.endswith(".h")),
    )
    (tmp_path / "main.cpp").write_text(MAIN)
    (tmp_path / "link.ld").write_text(SCRIPT)
    link = ["-nostartfiles", "-fno-exceptions", "-e", "start", "-T", "link.ld"]
    gcc(tmp_path, *flags, *link, "main.cpp", *tmp_path.glob("*.o"), "-o", "a.elf")
    subprocess.run(["arm-none-eabi-objcopy", "-O", "binary", "a.elf", "a.bin"], cwd=tmp_path, check=True)

    registers = RegisterFile(cyclebook.load_board(board))
    machine, inputs = (
        Machine(registers.board, registers, print),
        [random_inputs(m, 1)[0] for m in (DIGITS, WATCH)],
    )
    machine.write_memory(0x08000000, (tmp_path / "a.bin").read_bytes())
    machine.write_memory(0x20010000, b"".join(array.tobytes() for array in inputs))
    machine.reset()
    machine.run(3_000_000)
    runs = [
        fast.run(model, board, inputs=array) for model, array in zip((DIGITS, WATCH), inputs, strict=True)
    ]
    assert struct.unpack("17b", machine.read_memory(0x20010000, 17)) == tuple(
        np.hstack([r.outputs[0] for r in runs])[0]
    )


@pytest.mark.parametrize("stem", ['2 "odd" * naïve', "stdint", "cb", "模型"])
def test_any_name_stays_text(fast, tmp_path, stem):
    network = Network()
    hostile = '*/ ??/\n#error "escaped" \\\n\x1b[2J[bold]%s'
    x = network.dense(network.dense(network.input((1, 4)), 4, name=hostile), 4, name=hostile)
    model = network.save(tmp_path / f"{stem}.tflite", x)
    exported = cyclebook.export(model, H743, tmp_path / "out")
    gcc(tmp_path / "out", *exported.flags, *STRICT, "-std=c99", "-I.", "-c", f"{exported.name}.c")
    result = fast.run(model, H743)
    assert result.model == stem
    assert len({layer.name for layer in result.layers if layer.name.isprintable()}) == 2


def test_the_header_gives_sizes_in_bytes_and_the_order_of_named_features(tmp_path):
    rows = pd.DataFrame({"mean */ x": [0, 1], "energy": [1, 0]})
    exported = cyclebook.export(LogisticRegression().fit(rows, [0, 1]), H743, tmp_path, name="fit")
    header = (tmp_path / "fit.h").read_text()
    assert re.search(r"0: mean.*\n \*   1: energy\n", header)
    assert "FIT_INPUT_COUNT 2\n#define FIT_INPUT_BYTES 8\n" in header
    gcc(tmp_path, *exported.flags, *STRICT, "-fsyntax-only", "fit.h")


def test_export_replaces_only_its_own_files(tmp_path):
    cyclebook.export(DIGITS, H743, tmp_path)
    network = Network(dtype="float32")
    plain = network.save(tmp_path / "plain.tflite", network.softmax(network.input((1, 3))))
    cyclebook.export(plain, "nucleo_g0b1", tmp_path, name="digits_cnn")
    assert not (tmp_path / "digits_cnn_routines.S").exists()
    (tmp_path / "main.c").write_text("mine")
    with pytest.raises(BadInput, match="not written by Cyclebook"):
        cyclebook.export(DIGITS, H743, tmp_path, name="main")
    assert (tmp_path / "main.c").read_text() == "mine"
    assert not (tmp_path / "main.h").exists()


@pytest.mark.parametrize("name", ["nucleo_l4r5", "nucleo_g0b1"])
def test_a_products_fast_maths_changes_no_answer(fast, name, tmp_path):
    network, board = Network(dtype="float32"), cyclebook.load_board(name)
    x = network.input((1, 40))
    floats = network.save(tmp_path / "m.tflite", network.curve("ROUND", x), network.softmax(x))

    def verified(model, toolchain):
        compiler = toolchain_for(board, toolchain)
        hasty = replace(compiler, flags=(*compiler.flags, "-ffast-math"))
        return fast.measure(compile_graph(load_model(model), board), hasty).verified

    assert verified(floats, "gcc") == verified(DIGITS, "zig") == "exact"
    with pytest.raises(ToolFault, match="Add -fno-fast-math"):
        verified(floats, "zig")
