"""Ctrl-C, a kill and a full disk: no stray process, no lost or false record, and no traceback."""

import os
import resource
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import cyclebook
import errands
from cyclebook import BadInput, ToolFault, machine_code
from cyclebook.results.store import append_result
from cyclebook.target.machine import Machine
from support import DIGITS, H743, ROOT, WATCH


def python(script, **options):
    """It ends only when its children have too, since they share the pipe."""
    return subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT / "tests", stderr=subprocess.PIPE, timeout=120, **options
    )


@contextmanager
def room_for(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


STOPPED = """
import atexit, ctypes, signal, sys, time
from cyclebook.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)

def press():
    signal.raise_signal(signal.SIGINT)

def in_a_callback():
    ctypes.CFUNCTYPE(None)(press)()
    time.sleep(600)

def in_an_extension():
    try:
        press()
    except BaseException:
        raise ImportError("it failed to start")

class Importer:
    def find_spec(self, name, *_):
        if name == "typer":
            {}()

sys.meta_path.insert(0, Importer())
main()
"""


@pytest.mark.parametrize("moment", ["press", "in_a_callback", "in_an_extension"])
def test_ctrl_c_is_quiet_from_the_first_import_whatever_becomes_of_its_exception(moment):
    done = python(STOPPED.format(moment))
    assert (done.returncode, done.stderr) == (130, b"")


def test_ctrl_c_on_the_way_into_the_emulators_callback_is_not_dropped(fast, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Machine, "_on_write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fast.run(DIGITS, H743)


def test_a_busy_worker_does_not_outlive_a_killed_parent():
    done = python("import cyclebook, errands; cyclebook.Workers(1).call(errands.do, 'orphan')")
    assert (done.returncode, done.stderr) == (-signal.SIGKILL, b"")


def test_a_workers_full_disk_is_one_message(capfd):
    with cyclebook.Workers(1) as workers, pytest.raises(ToolFault, match=r"No space left.*Free some"):
        workers.call(errands.do, "full disk")
    assert not capfd.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_a_full_disk_behind_standard_output_is_one_message():
    script = "import sys; sys.argv[1:] = 'boards', '--json'; import cyclebook.__main__"
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = python(script, stdout=full)
    assert (done.returncode, done.stderr.count(b"\n")) == (3, 1), done.stderr


def compiled_twice(folder):
    """A function that doubles, as a new process would find it."""
    if not (source := folder / "twice.py").exists():
        source.write_text("def twice(x): return 2 * x")
    return machine_code.compiler([])(runpy.run_path(source, run_name=__name__)["twice"])


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_damaged_machine_code_is_compiled_and_kept_again(tmp_path, damaged):
    compiled_twice(tmp_path)(1)
    os.truncate(next(tmp_path.rglob(damaged)), 40)
    healing, healed = compiled_twice(tmp_path), compiled_twice(tmp_path)
    assert (healing(2), healed(3)) == (4, 6)
    assert (len(healing.stats.cache_hits), len(healed.stats.cache_hits)) == (0, 1)


def test_machine_code_that_cannot_be_kept_still_runs(tmp_path):
    twice = compiled_twice(tmp_path)
    with room_for(10):
        assert twice(2) == 4
    assert not list(tmp_path.rglob("*.nb*"))


def test_a_full_disk_leaves_no_half_record(tmp_path):
    path, result = tmp_path / "results.jsonl", cyclebook.boards()[0]
    append_result(path, result)
    whole = path.read_bytes()
    with room_for(len(whole) + 20), pytest.raises(BadInput, match="Cannot save"):
        append_result(path, result)
    assert path.read_bytes() == whole


def test_a_full_disk_leaves_the_earlier_export_whole(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    cyclebook.export(DIGITS, H743, tmp_path, name="model")
    earlier = contents()
    with room_for(20_000), pytest.raises(BadInput, match="Cannot write"):
        cyclebook.export(WATCH, H743, tmp_path, name="model")
    assert contents() == earlier
