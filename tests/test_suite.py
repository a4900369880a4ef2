import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cyclebook
from cyclebook.errors import BadInput, WrongOutput
from cyclebook.study.check import check
from cyclebook.study.suite import run_suite, task_of
from cyclebook.study.suite_file import Options, read_suite
from cyclebook.study.sweep import Workers, cache, identity
from histories import record, write
from networks import Network
from support import DIGITS, H743, ROOT, command, json_lines


def suite(folder, text, **options):
    (folder / "suite.toml").write_text(text)
    return read_suite(folder / "suite.toml", **options)


def save_network(path, width):
    network = Network()
    x = network.conv(network.input((1, 8, 8, 4)), 8, name="net/stem/Conv2D")
    x = network.conv(x, width, (3, 3), name="net/body/Conv2D")
    x = network.conv(x, 4, name="net/head/Conv2D")
    return network.save(path, x)


def test_models_boards_and_options_multiply_out(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.tflite").touch()
    entries = suite(
        tmp_path,
        """
        models = "*.tflite"
        budget = { latency_us = 5, flash_bytes = 7 }
        [[bench]]
        boards = ["nucleo_h743", "nucleo_l4r5"]
        options = [{}, { settings.clock.mhz = 80, inputs = "data/in.npz" }]
        [[bench]]
        boards = "nucleo_u575"
        models = "a.tflite"
        budget.latency_us = 9
        options.name = "mine"
        """,
    )
    assert len(entries) == 9
    assert str(entries[1].key) == "a on nucleo_h743 (clock.mhz=80 inputs=in.npz)"
    assert (entries[1].board.clock.mhz, entries[1].options.inputs) == (80, tmp_path / "data/in.npz")
    assert (entries[8].key.variant, entries[8].budget) == ("mine", {"latency_us": 9, "flash_bytes": 7})


def test_each_option_is_an_argument_of_bench_run_with_the_same_default():
    parameters = inspect.signature(cyclebook.Bench.run).parameters
    for name in Options.model_fields.keys() - {"name", "settings"}:
        assert getattr(Options(), name) == parameters[name].default


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modles = "a"', "no key 'modles'. Did you mean models"),
        ("[[bench]]\nbudget.latency_ms = 5", "bench.0.budget: .*Did you mean latency_us"),
        ('options.toolchian = "gcc"', "Did you mean toolchain"),
        ("options.settings.clock.mzh = 8", "Did you mean mhz"),
        ('options.toolchain = "gc"', "Did you mean gcc"),
        ('on = "renod"', "Did you mean renode"),
        ('on = "board"', "--on board"),
        ('budget.flash_bytes = "64k"', "flash_bytes: .*number"),
        ('models = "*.tflte"', "no file matches"),
        ("models = []", "at least 1"),
        ('models = ["a/m.tflite", "b/m.tflite"]', "is there twice"),
        ("models = ", "not TOML.*line 2"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_runs(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        suite(tmp_path, f'boards = "{H743}"\n{text}\n')


def test_the_cache_key_follows_all_that_a_result_depends_on(tmp_path, monkeypatch):
    for name, source in (("PACKAGE", identity.PACKAGE), ("FIRMWARE", identity.FIRMWARE)):
        copy = shutil.copytree(source, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
        monkeypatch.setattr(identity, name, copy)
    shutil.copytree(ROOT / "boards" / H743, tmp_path / "mine")

    def key(more="", on="fast", emulator=""):
        text = f'boards = "mine"\nmodels = "m.tflite"\noptions.inputs = "in.npz"\n{more}'
        return cache.task_key(task_of(suite(tmp_path, text, on=on)[0]), emulator, cache.installation())

    assert key() == key("budget.latency_us = 1")
    keys = [key(), key(on="renode"), key(emulator="other"), key("options.repeats = 2")]
    keys.append(key("options.settings.cache.data = false"))
    for file in (
        "m.tflite",
        "in.npz",
        "mine/board.c",
        "PACKAGE/timing/timer.py",
        "FIRMWARE/templates/link.ld",
    ):
        with (tmp_path / file).open("a") as edited:
            edited.write(" ")
        keys.append(key())
    assert len(set(keys)) == len(keys)


def test_a_failure_loses_no_other_entry_and_a_rerun_resumes(tmp_path):
    shutil.copy(DIGITS, tmp_path)
    np.savez(tmp_path / "in.npz", np.zeros((2, 8, 8, 1), np.int8))  # in a new folder, so not yet in the cache
    text = f'boards = "{H743}"\nmodels = ["absent.tflite", "digits_cnn.tflite"]\noptions.inputs = "in.npz"\n'
    (tmp_path / "s.toml").write_text(text)
    arguments = "suite", tmp_path / "s.toml", "--on", "fast", "--json", "--out", tmp_path / "r.jsonl"
    first = command(*arguments, "--jobs", 2)
    failed, measured = json_lines(first.stdout)
    assert first.returncode == 2 and "absent.tflite" in failed["error"] and measured["samples"] == 2

    (tmp_path / "s.toml").write_text(text.replace('"absent.tflite", ', "") + "budget.latency_us = 1")
    (tmp_path / "r.jsonl").rename(tmp_path / "first.jsonl")
    again = command(*arguments)
    assert again.returncode == 1 and "from the cache" in again.stderr and "over its budget" in again.stderr
    assert json_lines(again.stdout)[0]["cycles"] == measured["cycles"]
    assert [each.verdict for each in check(tmp_path / "r.jsonl", tmp_path / "first.jsonl")] == [
        "failed",
        "ok",
    ]


def test_the_documented_steps_catch_a_widened_layer_until_it_is_accepted(tmp_path, monkeypatch):
    guide = (ROOT / "docs/ci.md").read_text()
    start, gate, accept = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)[:3]
    monkeypatch.chdir(tmp_path)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")

    def shell(script):
        alias = f'cyclebook() {{ {shlex.quote(sys.executable)} -m cyclebook "$@"; }}\n'
        return subprocess.run(["sh", "-ec", alias + script], capture_output=True, text=True, timeout=600)

    toml = re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1]
    (tmp_path / "cyclebook.toml").write_text(f'on = "fast"\n{toml}')
    (tmp_path / "models").mkdir()
    save_network(tmp_path / "models/net.tflite", 8)
    assert shell(f"git init -q\n{start}").returncode == 0

    save_network(tmp_path / "models/net.tflite", 12)
    caught = shell(gate)
    first_named = re.search(r"layer \d.*", caught.stdout)[0]
    assert caught.returncode == 1 and re.match(r"layer 1, body: .*more work.*1x8x8x8 → 1x8x8x12", first_named)
    assert shell(accept + gate).returncode == 0
    assert (
        json_lines((tmp_path / "results.jsonl").read_text())[0]["commit"]
        == shell("git rev-parse HEAD").stdout.strip()
    )


def test_the_pytest_fixture(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        f"def test_quick(bench):\n    assert bench({str(DIGITS)!r}).latency_us < 5000\n"
        f"def test_too_slow(bench):\n    assert bench({str(DIGITS)!r}, repeats=2).latency_us < 5\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "cyclebook.pytest_plugin", "--cyclebook-save=r.jsonl"],
        cwd=tmp_path,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "1 failed, 1 passed" in done.stdout and "::test_too_slow - " in done.stdout
    assert [line["board"] for line in json_lines((tmp_path / "r.jsonl").read_text())] == [H743, H743]


def test_a_wrong_output_reaches_the_gate_and_is_not_cached(tmp_path, monkeypatch):
    def wrong(*_, **__):
        raise WrongOutput("conv1 differs.")

    monkeypatch.setattr(Workers, "call", wrong)
    monkeypatch.setenv("CYCLEBOOK_CACHE", str(tmp_path / "cache"))
    suite(tmp_path, f'boards = "{H743}"\nmodels = "net.tflite"\non = "fast"')
    (outcome,) = run_suite(tmp_path / "suite.toml")
    results = write(tmp_path / "r.jsonl", record(), outcome.model_dump_json())
    (verdict,) = check(write(tmp_path / "b.jsonl", record()), results)
    assert (outcome.exit_status, verdict.verdict, verdict.problems) == (1, "wrong_output", ["conv1 differs."])
    assert not list(tmp_path.glob("cache/*/*.result"))
