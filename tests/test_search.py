"""Searches from end to end, on spaces and data that are small enough to be quick."""

import functools
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cyclebook
from cyclebook import BadInput, start
from cyclebook.study.search import run, training
from support import command, json_lines

BOARD = "nucleo_l4r5"
SPACE = """
from cyclebook import start

def space(choose, shape, classes):
    x = start(*shape or (32, 2)).conv(choose("width", (4, 8, 64)), choose("kernel", (3, 5, 7)), 2, name="stem")
    if choose("depth", (1, 2)) == 2:
        x += x.conv(x.channels, choose("kernel2", (1, 3)), name="extra")
    return x.mean().dense(classes, name="classify").softmax()
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A space, and slow, middling and quick waves from six subjects."""
    folder, random = tmp_path_factory.mktemp("search"), np.random.default_rng(0)
    (folder / "space.py").write_text(SPACE)
    y = np.arange(360) % 3
    phases = np.arange(32)[:, None] * np.array([0.3, 1.2, 2.6])[y, None, None] + random.uniform(
        0, 7, (360, 1, 2)
    )
    x = np.sin(phases) + random.normal(0, 0.2, phases.shape)
    np.savez(folder / "waves.npz", x=x, y=np.array(["a", "b", "c"])[y], subject=np.arange(360) // 60)
    return folder


@pytest.fixture(scope="module")
def workers():
    with cyclebook.Workers(1) as workers:
        yield workers


@pytest.fixture
def search(files, workers, tmp_path):
    usual = {"space": files / "space.py", "board": BOARD, "out": tmp_path, "workers": workers}
    return functools.partial(cyclebook.search, **usual, trials=12, keep=1)


def test_the_command_returns_a_measured_front_within_its_limits(tmp_path, fast):
    limits = "--max-latency-ms", 12, "--trials", 45, "--keep", 2, "--save", (saved := tmp_path / "all.jsonl")
    done = command("search", "image", "--board", BOARD, *limits, "--out", tmp_path, "--jobs", 1, "--json")
    quick, large = json_lines(done.stdout)
    assert json_lines(saved.read_text()) == [quick, large]
    assert cyclebook.report(saved, tmp_path / "all.html").records == 2
    assert quick["cycles"] < large["cycles"] <= 12 * 120_000 and quick["macs"] < large["macs"]
    for line in quick, large:
        assert line["predicted_cycles"] == pytest.approx(line["cycles"], rel=0.2)
        assert (line["accuracy_source"], line["accuracy"], line["verified"]) == ("capacity", None, "exact")
    again = fast.run(quick["model"], BOARD)
    assert (again.peak_sram_bytes, again.flash_bytes) == (quick["peak_sram_bytes"], quick["flash_bytes"])
    assert (tmp_path / f"{BOARD}-front.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("limit", ["latency_ms", "sram_bytes", "flash_bytes", "energy_uj"])
def test_a_limit_that_nothing_meets_is_refused_with_the_smallest_cost(search, tmp_path, limit):
    remedy = f"Raise --max-{limit.replace('_', '-')},"
    with pytest.raises(BadInput, match=f"smallest member takes .* ms, .* B of SRAM, .* µJ. {remedy}"):
        search(**{f"max_{limit}": 0.01})
    assert not list(tmp_path.iterdir())


def test_what_cannot_fit_is_never_trained(search, files, tmp_path):
    def trainer(network, training, validation):
        assert network.params < 4000 and validation.x.shape[1:] == (32, 2)
        return network.params / 4000

    found = search(
        data=files / "waves.npz", trainer=trainer, max_flash_bytes=4600, strategy="random", trials=25
    )
    assert any(each.missed == ["flash_bytes"] for each in found.trials)
    assert all((each.predicted_accuracy is None) == bool(each.missed) for each in found.trials)
    (best,) = found
    assert best.flash_bytes <= 4600 and best.accuracy is None and best.accuracy_source == "yours"
    assert found.to_dataframe()["choices.width"].tolist() == [best.choices["width"]]


def test_a_network_that_misses_a_limit_when_measured_is_dropped(search, tmp_path):
    table = cyclebook.latency_table(BOARD)
    found = search(max_latency_ms=0.15, predictor=lambda network: table.cycles(network) // 2, trials=30)
    assert found.dropped and all(each.latency_us > 150 for each in found.dropped)
    assert found[0].latency_us <= 150
    assert list(tmp_path.glob("*.tflite")) == [Path(found[0].model)]


def test_the_exponent_sets_what_the_reward_pays_for_speed(search):
    (large,), (small,) = (search(strategy="reward", exponent=w, trials=30) for w in (-0.07, -5))
    assert large.choices["width"] == 64 and small.choices["width"] == 4
    assert small.reward == pytest.approx(small.macs * (small.latency_us / 1000) ** -5)


def test_one_supernet_serves_several_boards_and_strategies(search, files, monkeypatch):
    search = functools.partial(search, data=files / "waves.npz", trainer="supernet", epochs=6, rank_check=3)
    first = search()
    assert first[0].accuracy > 0.9 and first[0].labels == ["a", "b", "c"] and len(first.ranked) == 3
    monkeypatch.setattr(training, "train", None)
    assert search(board="nucleo_g0b1")[0].accuracy > 0.9
    descended = search(strategy="differentiable", exponent=-5, trials=60).trials
    assert all(each.choices["depth"] == 1 for each in descended[-5:])
    assert any(each.choices["depth"] == 2 for each in descended[:15])


def test_a_stopped_search_resumes_to_the_same_result(search, files, tmp_path, monkeypatch):
    trained, train = [], training.train

    def counted(*arguments):
        if len(trained) == most:
            raise KeyboardInterrupt
        trained.append(arguments)
        return train(*arguments)

    monkeypatch.setattr(training, "train", counted)
    search, most = functools.partial(search, data=files / "waves.npz", epochs=8, trials=3), 1
    with pytest.raises(KeyboardInterrupt):
        search()
    most = None
    resumed = search()
    assert len(trained) == 3 and resumed[0].accuracy > 0.9 and resumed[0].accuracy_source == "alone"
    shutil.rmtree(tmp_path / "state")
    assert search() == resumed


def test_scores_are_not_kept_once_a_module_of_the_trainers_has_changed(search, files, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine.py").write_text("import recipe\ndef trainer(*_): return recipe.ACCURACY")
    pd.DataFrame(np.eye(64)[:20]).assign(kind=np.arange(20) % 2).to_csv(rows := tmp_path / "rows.csv")
    for accuracy in (0.25, 0.5):
        (tmp_path / "recipe.py").write_text(f"ACCURACY = {accuracy}")
        found = search(data=rows, label_column="kind", shape=(32, 2), trainer=tmp_path / "mine.py", trials=1)
        assert found[0].predicted_accuracy == accuracy
        del sys.modules["recipe"]


def test_workers_give_the_trials_that_one_process_does(search, files):
    def trainer(network, training, validation):
        shapes, random = network.kernel_shapes, np.random.default_rng(0)
        return {name: (random.normal(size=shape), np.zeros(shape[-1])) for name, shape in shapes.items()}

    search = functools.partial(search, data=files / "waves.npz", trainer=trainer, trials=4)
    with cyclebook.Workers(2) as two:
        assert search(workers=two, out=files / "two").trials == search().trials


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": "imgae"}, "Did you mean image"),
        ({"space": "absent.py"}, "no file absent.py"),
        ({"space": lambda choose, *_: 1 / 0}, r"test_search.py, line \d+, with ZeroDivisionError"),
        ({"space": lambda choose, *_: choose("a", [1, 2])}, "last node, not int"),
        ({"space": lambda choose, *_: start(4).dense(2)}, "makes no choices"),
        ({"space": "sensor", "shape": (8, 8, 3)}, "--shape 200,6"),
        ({"strategy": "differentiable"}, "Add --data"),
        ({"strategy": "evolutionary"}, "Did you mean evolution"),
        ({"max_latency_ms": float("nan")}, "must be above zero"),
        ({"trials": 0}, "--trials is from 1"),
        ({"exponent": 0.07}, "from -10 to 0"),
        ({"out": __file__}, "Cannot write"),
    ],
)
def test_bad_input_is_named(search, options, message):
    with pytest.raises(BadInput, match=message):
        search(**options)


def test_a_missing_extra_names_its_install_command(search, files, monkeypatch):
    monkeypatch.setattr(run, "find_spec", lambda name: name != "keras")
    with pytest.raises(BadInput, match=r"needs keras. Run: pip install 'cyclebook\[search,train\]'"):
        search(data=files / "waves.npz")
