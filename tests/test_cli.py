"""The command line's contract: keys, files and exit statuses."""

import re
from importlib import metadata

import numpy as np
import pytest
from rich.cells import cell_len

import cyclebook
from cyclebook.cli.app import app
from support import (
    BOARDS,
    DIGITS,
    FIXTURES,
    H743,
    WATCH,
    assert_same_arrays,
    command,
    json_lines,
    random_inputs,
)

RUN_KEYS = {
    *("schema", "model", "board", "target", "cycles", "cycles_source", "instructions", "latency_us"),
    *("peak_sram_bytes", "flash_bytes", "energy_uj", "energy_source", "params", "macs", "verified", "layers"),
}
COST_KEYS = {
    "model",
    "class_only",
    "features",
    "params",
    "macs",
    "bytes_moved",
    "activation_peak_bytes",
    "layers",
    "advice",
}


def test_run_prints_saves_and_writes_outputs(fast, tmp_path):
    inputs, saved = random_inputs(DIGITS, 5), tmp_path / "results.jsonl"
    np.savez(tmp_path / "in.npz", *inputs)
    saved.write_text('{"cut": "sho')
    files = "--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz", "--save", saved
    done = command("run", DIGITS, "--board", H743, "--on", "fast", "--set", "clock.mhz=200", "--json", *files)
    (record,) = json_lines(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert record.keys() >= RUN_KEYS
    assert record["layers"][0].keys() >= {"name", "op", "macs", "cycles"}
    assert (record["clock_mhz"], record["samples"]) == (200, 5)
    assert saved.read_text() == '{"cut": "sho\n' + done.stdout
    assert_same_arrays(
        [np.load(tmp_path / "out.npz")["arr_0"]], fast.run(DIGITS, H743, inputs=inputs).outputs
    )


def test_a_bad_model_does_not_lose_the_others():
    done = command(
        "run", WATCH, FIXTURES / "refused/no_graph.tflite", DIGITS, "-b", H743, "--on", "fast", "--json"
    )
    assert [record["model"] for record in json_lines(done.stdout)] == ["watch_dscnn", "digits_cnn"]
    assert done.returncode == 2


@pytest.mark.parametrize("flags", [(), ("--why",)])
def test_run_reads_well_at_80_columns(flags):
    text = command("run", "--board", H743, "--on", "fast", *flags).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert all(
        word in text for word in ("digits_cnn", "watch_dscnn", "modelled", "estimated", "Bytes moved", "pw3")
    )
    assert ("Stalls" in text) == bool(flags)


def test_help_cuts_no_summary_short_and_the_version_is_given():
    summaries = command("-h").stdout.partition("Commands:\n")[2].partition("\n\n")[0].splitlines()
    assert len(summaries) > 10
    assert [line for line in summaries if line.endswith("...")] == []
    assert command("--version").stdout == f"cyclebook {metadata.version('cyclebook')}\n"


def test_cost_keys():
    assert json_lines(command("cost", DIGITS, "--json").stdout)[0].keys() == COST_KEYS
    (record,) = json_lines(command("cost", DIGITS, "--board", H743, "--json").stdout)
    assert record.keys() >= COST_KEYS | {"cycles", "peak_sram_bytes", "flash_bytes", "fits"}


@pytest.mark.parametrize("verb", [("cost",), ("run", "--on", "fast")])
def test_each_board_is_held_to_the_budget(verb):
    budget = "--max-latency-ms", 0.5, "--max-sram-bytes", 100_000
    done = command(*verb, DIGITS, "-b", H743, "-b", "nucleo_g0b1", *budget)
    assert re.search(r"nucleo_h743 .* yes +\n digits_cnn +nucleo_g0b1 .* over budget", done.stdout)
    assert re.findall(r"Error: digits_cnn on (\w+): (\w+)", done.stderr) == [("nucleo_g0b1", "latency")]
    assert done.returncode == 1


def test_the_totals_come_again_after_more_layers_than_a_screen_holds():
    long, short = (command("cost", model, "-b", H743).stdout for model in ("mobilenet_v2:width=0.25", DIGITS))
    assert re.search(r"In short\n(.*\n){3} mobilenet.* nucleo_h743 .* ms .* yes", long)
    assert "In short" not in short


def test_a_predicted_flash_passes_its_budget_only_with_its_margin_to_spare():
    (cost,) = cyclebook.cost_of(DIGITS, H743)
    most = cost.flash_bytes + cost.flash_margin_bytes
    tight, roomy = (command("cost", DIGITS, "-b", H743, "--max-flash-bytes", n) for n in (most - 1, most))
    assert (tight.returncode, roomy.returncode) == (1, 0)
    assert "unsure" in tight.stdout and "only `cyclebook run` can tell" in tight.stderr


@pytest.mark.parametrize("name", ["stem_" + "x" * 90 + "_12", "stem_" + "層" * 60 + "_12"])
def test_a_long_layer_name_keeps_both_ends_and_one_line(name, tmp_path):
    cyclebook.Network(cyclebook.start(8).dense(4, name=name)).save(tmp_path / "long.tflite")
    text = command("cost", tmp_path / "long.tflite").stdout
    assert re.search(r"\n 0  stem_\w+…\w+_12 +dense +36 +32 ", text)
    assert max(map(cell_len, text.splitlines())) <= 80


def test_a_misspelt_model_gets_the_nearest_name():
    done = command("cost", "mobilenetv2", DIGITS.with_stem("digit_cnn"))
    assert re.findall(r"Did you mean (.*)\?", done.stderr) == ["mobilenet_v2", str(DIGITS)]


def test_too_many_samples_are_refused(fast):
    with pytest.raises(cyclebook.BadInput, match="over 1,000,000 samples"):
        fast.run(DIGITS, H743, inputs=np.broadcast_to(np.int8(0), (1_000_001, 8, 8, 1)))


def test_a_copy_of_a_board_is_predicted_from_the_bundled_table(tmp_path):
    cyclebook.copy_board(H743, mine := tmp_path / "mine")
    assert {path.name for path in mine.iterdir()} == {"board.c", "board.toml", "platform.repl"}
    (copied,), (bundled,) = (cyclebook.cost_of(DIGITS, board) for board in (mine, H743))
    assert (copied.cycles, copied.warnings) == (bundled.cycles, bundled.warnings)


def test_a_copy_of_a_board_replaces_nothing(tmp_path):
    with pytest.raises(cyclebook.BadInput, match="exists"):
        cyclebook.copy_board(H743, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        "run model.json --board nucleo_h743 --save model.json",
        "cost model.json --save model.json",
        "suite --out model.json",
        "suite --save model.json",
        "cost mlp --save settings.json",
    ],
)
def test_results_are_never_saved_into_other_json(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "model.json": '{"learner": {}}',
        "settings.json": '{\n  "mine": 1\n}\n',
        "cyclebook.toml": 'models = "model.json"\nboards = "nucleo_h743"',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(cyclebook.BadInput, match=r"would destroy|does not hold results"):
        app(arguments.split(), standalone_mode=False)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_boards_export_and_doctor(tmp_path):
    assert [record["board"] for record in json_lines(command("boards", "--json").stdout)] == BOARDS
    assert "digits_cnn_invoke()" in command("export", DIGITS, "--board", H743, "--out", tmp_path).stdout
    done = command("doctor", "--json", "--renode", "false")
    findings = {record["check"]: record["status"] for record in json_lines(done.stdout)}
    assert (findings["zig and Unicorn"], findings["Renode"], done.returncode) == ("ok", "broken", 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--board", "nucleo_h734"), "nucleo_h743"),
        (("--board", H743, "--set", "clock.mzh=1"), "Did you mean mhz"),
        (("--board", H743, "--set", "clock.mhz=900"), "16 to 480 MHz"),
        (("--board", H743, "--set", "placement.arena=tcm"), "dtcm"),
        (("--board", H743, "--set", "clock=80"), "Its keys are mhz"),
        (("--board", H743, "--max-latency-ms", "0"), "above zero"),
        (("--board", H743, "--input", "test.csv"), "evaluate --data"),
        (("--board", H743, "--set", "fast"), "KEY=VALUE"),
        (("--board", H743, "--on", "qemu"), "no target 'qemu'"),
        (("--board", H743, "--save", DIGITS), "would destroy"),
        (("--board", H743, "--output", DIGITS), "would destroy"),
    ],
)
def test_bad_usage_is_one_message_and_exit_2(arguments, message, tmp_path):
    (copy := tmp_path / DIGITS.name).write_bytes(DIGITS.read_bytes())
    done = command("run", copy, *(copy if argument == DIGITS else argument for argument in arguments))
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr
    assert copy.read_bytes() == DIGITS.read_bytes()
