import json
import math
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import cyclebook
import errands
from cyclebook import BadInput, Network, Run, ToolFault, Workers, start, sweep
from cyclebook.study.sweep import Task, cluster
from cyclebook.study.sweep.cache import task_key
from cyclebook.study.sweep.task import packed, run_parcel
from cyclebook.target.machine import CoreFault
from support import DIGITS, H743, ROOT, command, json_lines, random_inputs

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture(scope="module")
def workers():
    with Workers(1) as workers:
        yield workers


def tiny(units=4):
    return Network(start(8).dense(units), name=f"dense{units}")


def unseen_inputs():
    """So that no earlier run of the tests has left their result in the cache."""
    return np.random.default_rng().integers(-128, 128, (2, 8), np.int8)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_results_keep_their_order_and_a_failure_is_one_items_own(workers):
    first, fault, same, bug, died, other = workers.map(
        errands.do, ["pid", "fault", "pid", "bug", "die", "pid"]
    )
    assert first == same != other
    assert isinstance(fault, CoreFault) and fault.pc == 8 and "0x00000008" in str(fault)
    assert isinstance(bug, ToolFault) and "KeyError" in str(bug)
    assert isinstance(died, ToolFault) and "status -9" in str(died)
    (refused,) = workers.map(lambda x: x, [1])
    assert isinstance(refused, BadInput) and "top of a module" in str(refused)


def test_every_kind_of_model_gives_what_a_single_run_gives(workers, fast):
    from sklearn.tree import DecisionTreeClassifier

    rows = np.random.default_rng(0).normal(size=(20, 3))
    tree, steps = DecisionTreeClassifier(random_state=0).fit(rows, rows[:, 0] > 0), []
    slow = Run(tiny(), board="nucleo_g0b1", settings={"clock.mhz": 16})
    models = [tiny(), "absent.tflite", Run(tree, inputs=rows), "mlp:width=0.1,resolution=8,depth=1", slow]
    dense, absent, classified, named, other = sweep(models, H743, workers=workers, progress=steps.append)
    assert dense.cycles == fast.run(tiny(), H743).cycles
    assert isinstance(absent, BadInput) and named.model.startswith("mlp")
    np.testing.assert_array_equal(classified.outputs[0], tree.predict(rows))
    assert (other.board, other.clock_mhz) == ("nucleo_g0b1", 16)
    assert [(step.done, step.total) for step in steps] == [(n, 5) for n in range(1, 6)]


def test_the_key_follows_live_models_and_arrays():
    def key(model, **options):
        return task_key(Task(model, cyclebook.load_board(H743), "fast", options).written(), "", "")

    x, deep = np.zeros((2000, 8), np.int8), start(8)
    changed = x.copy()
    changed[1000, 4] = 1
    for _ in range(400):
        deep = deep.activate("relu")
    keys = [key(tiny()), key(Network(start(8).dense(4), name="dense4", seed=1)), key(Network(deep))]
    keys += [key(tiny(), inputs=each) for each in (x, changed, x.view(np.uint8), x.reshape(-1, 4))]
    assert key(tiny()) == keys[0] and len(set(keys)) == len(keys)


def test_a_killed_sweep_resumes_and_leaves_no_worker(tmp_path, workers):
    np.save(tmp_path / "x.npy", inputs := unseen_inputs())
    script = f"import errands; errands.sweep_until_killed({str(tmp_path / 'x.npy')!r})"
    # The run ends only when its worker has too, since they share the pipe.
    killed = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT / "tests", capture_output=True, timeout=300
    )
    assert killed.returncode == -9
    steps = []
    sweep(map(tiny, (4, 5, 6)), H743, workers=workers, inputs=inputs, progress=steps.append)
    assert [step.source for step in steps] == ["from the cache", "from the cache", "measured"]


def test_a_parcel_needs_none_of_the_clients_files(tmp_path, fast):
    home = tmp_path / "client"
    board = cyclebook.load_board(shutil.copytree(ROOT / "boards" / H743, home / "mine"))
    model, inputs = tiny().save(home / "m.tflite"), home / "in.npz"
    np.savez(inputs, np.zeros((3, 9), np.int8))
    bad, good = packed(Task(model, board, "fast", {"inputs": inputs})), packed(Task(model, board, "fast"))
    expected = fast.run(model, board)
    shutil.rmtree(home)
    result = run_parcel(good)
    assert (result.model, result.board, result.cycles) == ("m", "mine", expected.cycles)
    with pytest.raises(BadInput, match=f"{inputs} has shape"):
        run_parcel(bad)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A scheduler on loopback, and a way to start its workers, each in a folder of its own."""
    pytest.importorskip("distributed")
    folder, started = tmp_path_factory.mktemp("dask"), []

    def launch(*arguments, sources=ROOT / "bench"):
        environment = os.environ | {"PYTHONPATH": f"{sources}:{ROOT / 'tests'}"}
        line = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        started.append(subprocess.Popen(line, cwd=folder, env=environment, stderr=subprocess.DEVNULL))
        return started[-1]

    launch("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
    wait_for(lambda: (folder / "scheduler.json").exists() and (folder / "scheduler.json").stat().st_size)
    address = json.loads((folder / "scheduler.json").read_text())["address"]
    yield address, lambda **keys: launch("worker", address, "--nthreads", "1", "--no-nanny", **keys)
    for process in started:
        process.kill()
        process.wait()


def test_a_worker_with_another_cyclebook_gives_no_result(dask, tmp_path):
    address, add_worker = dask
    shutil.copytree(ROOT / "bench", tmp_path / "bench")
    for data in ("firmware", "boards"):
        (tmp_path / data).symlink_to(ROOT / data)
    with (tmp_path / "bench/cyclebook/timing/timer.py").open("a") as file:
        file.write("# edited\n")
    worker = add_worker(sources=tmp_path / "bench")
    with Workers(scheduler=address) as workers:
        (refused,) = workers.map(math.sqrt, [4])
    worker.kill()
    assert isinstance(refused, ToolFault) and "Cyclebook's sources" in str(refused)


def test_a_cluster_loses_nothing_when_a_worker_is_killed(dask, fast, tmp_path, monkeypatch):
    address, add_worker = dask
    doomed, models, inputs, steps = add_worker(), list(map(tiny, (4, 5, 6))), unseen_inputs(), []

    def progress(step):
        steps.append(step)
        if step.done == 1:  # it has the next in hand
            doomed.kill()
            add_worker()

    with Workers(scheduler=address) as workers:
        results = sweep(models, H743, workers=workers, inputs=inputs, progress=progress)
    assert doomed.wait() == -9 and [step.source for step in steps] == ["measured"] * 3
    for model, result in zip(models, results, strict=True):
        alone = fast.run(model, H743, inputs=inputs)
        assert (result.cycles, result.cycles_error) == (alone.cycles, alone.cycles_error)
        np.testing.assert_array_equal(result.outputs, alone.outputs)

    monkeypatch.chdir(tmp_path)
    shutil.copy(DIGITS, "m.tflite")
    np.savez("in.npz", *random_inputs(DIGITS, 2))
    Path("s.toml").write_text(
        f'boards = "{H743}"\nmodels = "m.tflite"\noptions.inputs = "in.npz"\non = "fast"'
    )
    done = command("suite", "s.toml", "--scheduler", address, "--fresh", "--json")
    assert [(each["model"], each["samples"]) for each in json_lines(done.stdout)] == [("m", 2)]


def test_bad_requests_name_their_remedy(monkeypatch):
    with pytest.raises(BadInput, match="at least 1"):
        Workers(0)
    with pytest.raises(BadInput, match="Did you mean optimize"):
        sweep([DIGITS], H743, optimise="size")
    with pytest.raises(BadInput, match="Did you mean fast"):
        sweep([DIGITS], H743, on="fst")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(BadInput, match=r"No Dask scheduler answers|needs Dask"):
            Workers(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(BadInput, match=r"pip install 'cyclebook\[cluster\]'"):
            Workers(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
