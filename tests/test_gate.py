import json
import random
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from cyclebook.errors import BadInput
from cyclebook.results.align import align
from cyclebook.results.reading import read_lines
from cyclebook.results.saved import SavedLayer
from cyclebook.study.check import accept, check
from histories import HOSTILE, layer, record, write
from support import command, json_lines


@pytest.fixture
def files(tmp_path):
    def files(before, after):
        return write(tmp_path / "baseline.jsonl", *before), write(tmp_path / "results.jsonl", *after)

    return files


@pytest.fixture
def verdict(files):
    def verdict(before, after, **options):
        (result,) = check(*files([before], [after]), **options)
        return result

    return verdict


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"some_later_key": [1]}, "ok"),
        ({"cycles": 100_999}, "ok"),
        ({"cycles": 101_000}, "regressed"),
        ({"cycles": 100_000 * 1.0512345}, "regressed"),
        ({"cycles": 98_000}, "improved"),
        ({"cycles": 98_000, "peak_sram_bytes": 2100}, "regressed"),
        ({"flash_bytes": 9100}, "regressed"),
        ({"energy_uj": 60}, "ok"),
        ({"verified": "unchecked"}, "regressed"),
        ({"cycles": 50_000, "verified": "wrong"}, "wrong_output"),
        ({"error": "no memory"}, "failed"),
        ({"budget": {"latency_us": 200}}, "over_budget"),
        ({"budget": {"energy_uj": 49}}, "over_budget"),
        ({"budget": {"flash_bytes": 9000}}, "ok"),
    ],
)
def test_verdicts(verdict, edit, expected):
    result = verdict(record(), record(**edit))
    assert (result.verdict, result.passed) == (expected, expected in ("ok", "improved"))


def test_the_baselines_budget_holds_for_results_that_state_none(verdict):
    before = record(budget={"flash_bytes": 9000})
    assert verdict(before, record(flash_bytes=9001)).verdict == "over_budget"
    assert verdict(before, record(flash_bytes=9001, budget={})).verdict == "ok"


def test_a_board_run_must_leave_its_spread_but_a_modelled_one_has_none(verdict):
    def run(cycles, **more):
        return record(cycles=cycles, cycles_min=cycles - 2000, cycles_max=cycles + 2000, **more)

    board = {"target": "board", "cycles_source": "counter", "instructions": None, "causes": None}
    assert verdict(run(100_000, **board), run(103_000, **board)).verdict == "ok"
    assert verdict(run(100_000, **board), run(105_000, **board)).verdict == "regressed"
    assert verdict(run(100_000, **board), run(100_000, **board) | {"cycles": 110_000}).verdict == "regressed"
    assert verdict(run(100_000), run(103_000)).verdict == "regressed"


@pytest.mark.parametrize(
    ("key", "old", "new", "said"),
    [
        ("clock_mhz", 480, 400, "clock_mhz 480 → 400"),
        ("energy_source", "meter", "modelled", "energy_source meter → modelled"),
        ("target", "renode", "fast", "target renode → fast"),
        ("toolchain", "zig 1 -g -O2", "zig 1 -g -Os", "toolchain zig 1 -O2 → zig 1 -Os"),
        ("timing_model", 1, 2, "timing_model 1 → 2"),
        ("settings", {"cache": {"data": True}}, {"cache": {"data": False}}, "cache.data true → false"),
    ],
)
def test_unlike_runs_are_called_out(verdict, key, old, new, said):
    pair = record(**{key: old}), record(**{key: new})
    assert verdict(*pair).differences == [said]
    assert verdict(*pair, strict=True).verdict == "unlike"


def test_metered_energy_must_leave_the_tolerance_and_its_spread(verdict):
    def run(energy, spread):
        ends = {"energy_low_uj": energy - spread, "energy_high_uj": energy + spread}
        return record(energy_source="meter", energy_uj=energy, **ends)

    assert verdict(run(100, 0), run(100.5, 0)).verdict == verdict(run(100, 2), run(103, 2)).verdict == "ok"
    assert verdict(run(100, 2), run(105, 2)).problems == ["energy rose 5.00%, from 100 to 105 µJ"]


def test_a_number_that_became_text_is_no_difference(verdict):
    before, after = (record(timing_model=n, settings={"flash": {"banks": n}}) for n in (1, "1"))
    assert verdict(before, after).differences == []


def test_a_slower_clock_fails_though_it_saves_cycles(verdict):
    result = verdict(record(clock_mhz=480), record(clock_mhz=240, cycles=97_000, latency_us=97_000 / 240))
    assert result.verdict == "regressed" and "latency" in result.problems[0]


def test_the_latest_of_each_model_board_and_variant_pair_up(files):
    before = [record(cycles=5), record(), record(variant="slow", cycles=200_000), record(board="gone")]
    after = [record(variant="slow", cycles=200_000), record(cycles=900_000), record(), record(model="other")]
    assert [(str(each.key), each.verdict) for each in check(*files(before, after))] == [
        ("net on nucleo_h743 (slow)", "ok"),
        ("net on nucleo_h743", "ok"),
        ("other on nucleo_h743", "new"),
        ("net on gone", "missing"),
    ]


def test_edited_options_are_compared_with_their_forerunner(verdict):
    result = verdict(record(), record(variant="toolchain=gcc", cycles=110_000))
    assert (result.verdict, result.differences) == ("regressed", ["variant none → toolchain=gcc"])


def test_an_inserted_layer_is_named_though_the_others_are_renumbered(verdict):
    old = [layer("conv", 100), layer("conv_1", 300), layer("conv_2", 700), layer("pool", 50, op="MEAN")]
    new = [layer("conv", 100), layer("conv_1", 500), layer("conv_2", 300), layer("conv_3", 700)]
    result = verdict(record(old), record(new))
    assert [(each.index, each.name, each.why) for each in result.layers] == [
        (1, "conv_1", "added"),
        (3, "pool", "removed"),
    ]
    assert sum(each.change for each in result.layers) == pytest.approx(result.change)


@pytest.mark.parametrize("seed", range(20))
def test_alignment_finds_the_survivors_of_random_edits(seed):
    dice = random.Random(seed)
    pool = [SavedLayer(name=f"n{n}", op=dice.choice("AB"), macs=n) for n in range(30)]
    old, new = ([each for each in pool if dice.random() < 0.8] for _ in range(2))
    pairs = align(old, new)
    assert [i for i, _ in pairs if i is not None] == list(range(len(old)))
    assert [j for _, j in pairs if j is not None] == list(range(len(new)))
    assert all((i, new.index(each)) in pairs for i, each in enumerate(old) if each in new)


def test_each_layer_says_why_it_moved(verdict):
    def layers(macs, stalls, misses):
        return [
            layer("a", macs, causes={"issue": macs}),
            layer("b", 1000 + stalls, 7, causes={"issue": 1000, "stalls": stalls}),
            layer("c", 1000 + misses, 9, causes={"issue": 1000, "cache_misses": misses}),
        ]

    result = verdict(record(layers(1000, 400, 0)), record(layers(1200, 100, 900)))
    assert [(each.name, each.why) for each in result.layers] == [
        ("c", "more cache misses"),
        ("b", "fewer stalls"),
        ("a", "more work (1,000 → 1,200 MACs)"),
    ]


def test_a_regression_does_not_pass_as_new_when_its_baseline_is_damaged(files):
    before = [json.dumps(record())[:90], record(model="z")]
    paths, warnings = files(before, [record(cycles=200_000), record(model="z")]), []
    verdicts = check(*paths, warn=warnings.append)
    assert [(each.verdict, each.passed) for each in verdicts] == [("missing", False), ("ok", True)]
    assert len(warnings) == 1


def test_damaged_lines_are_named_and_the_rest_is_kept(tmp_path):
    cut = json.dumps(record())[:90]
    lines = [
        "<<<<<<< HEAD",
        record(),
        "=======",
        cut,
        "",
        record(cycles=float("nan")),
        "[1]",
        record(model="z"),
    ]
    path, warnings = write(tmp_path / "r.jsonl", *lines), []
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b'{"model": "\xe9"}')
    assert [line.run.model for line in read_lines(path, warnings.append)] == ["net", "z"]
    assert [int(warning.split(": line ")[1].split()[0]) for warning in warnings] == [1, 3, 4, 6, 7, 9]
    assert "merge marker" in warnings[0] and "UTF-8" in warnings[-1]


@pytest.mark.parametrize("newer", [record(schema=2), {"schema": 2, "cycles": {"median": 1}}])
def test_a_newer_schema_says_to_upgrade(files, newer):
    with pytest.raises(BadInput, match=r"line 2 has schema 2.*Upgrade"):
        check(*files([record()], [record(), newer]))


def test_a_gate_with_nothing_to_compare_does_not_pass(files):
    with pytest.raises(BadInput, match="--accept"):
        check(*files([], [record()]))
    with pytest.raises(BadInput, match="holds no results: line 1"):
        check(*files([record()], ["model,cycles"]))
    assert check(*files([record()], []))[0].verdict == "missing"


WRITER = """
import sys, pathlib
from cyclebook.results.saved import SavedRun
from cyclebook.results.store import append_result
for number in range(50):
    run = SavedRun(model=sys.argv[2], board=str(number), cycles=1, toolchain="x" * 70_000)
    append_result(pathlib.Path(sys.argv[1]), run)
"""


def test_parallel_writers_lose_nothing_after_a_killed_one(tmp_path):
    path, warnings = tmp_path / "r.jsonl", []
    path.write_text(json.dumps(record())[:50])
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, name]) for name in "abc"]
    assert [writer.wait(60) for writer in writers] == [0, 0, 0]
    assert len({line.run.key for line in read_lines(path, warnings.append)}) == 150
    assert len(warnings) == 1 and "line 1 is cut short" in warnings[0]


def test_accepting_changes_only_the_lines_that_changed(files):
    same = record(model="a", commit="1")
    baseline, results = files([same, record(), record(model="z")], [record(cycles=7), same | {"commit": "2"}])
    accept(baseline, results)
    assert json_lines(baseline.read_text()) == [same, record(cycles=7)]


@pytest.mark.parametrize("edit", [{"verified": "wrong"}, {"budget": {"flash_bytes": 1}}])
def test_a_failure_cannot_be_accepted(files, edit):
    baseline, results = files([record()], [record(**edit)])
    with pytest.raises(BadInput, match="Nothing was accepted"):
        accept(baseline, results)
    assert json_lines(baseline.read_text()) == [record()]


def test_accepting_never_overwrites_another_kind_of_file(files):
    baseline, results = files(["my notes"], [record()])
    with pytest.raises(BadInput, match="does not hold results"):
        accept(baseline, results)
    assert baseline.read_text() == "my notes\n"


def test_hostile_names_stay_text_in_every_summary(files, tmp_path):
    before, after = (record([layer(HOSTILE, n)], model=HOSTILE, clock_mhz=n) for n in (100, 200))
    markdown, junit = tmp_path / "a.md", tmp_path / "a.xml"
    done = command("check", *files([before], [after, "======="]), "--markdown", markdown, "--junit", junit)
    assert done.returncode == 1 and "\x1b" not in done.stdout + done.stderr and "[b]" in done.stdout
    assert "line 2 is a merge marker" in done.stderr

    html = MarkdownIt("commonmark").enable("table").render(markdown.read_text())
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert not {"img", "a", "script", "h1"} & {each.tag for each in page.iter()}
    assert len(page.findall(".//td")) == 7 and "|`@all`" in page.find(".//td/code").text
    assert "Not like for like" in html and "merge marker" in html and "--accept" not in html

    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert "layer 0, </script><img" in suite.find("testcase/failure").text


def test_the_command_prints_json_and_takes_a_tolerance(files):
    paths = files([record()], [record([layer("a", 10_000), layer("b", 63_000), layer("c", 30_000)])])
    done = command("check", *paths, "--json")
    (line,) = json_lines(done.stdout)
    assert (done.returncode, line["verdict"], line["change"]) == (1, "regressed", 0.03)
    assert [(each["index"], each["name"], each["change"]) for each in line["layers"]] == [(1, "b", 0.03)]
    assert [command("check", *paths, "--tolerance", t).returncode for t in ("5%", "5", "nan")] == [0, 2, 2]


def test_a_board_that_all_runs_share_is_named_once(files):
    runs = [record(model="a_wake_word_with_a_long_name")]
    text = command("check", *files(runs, runs)).stdout
    assert re.search(r"On nucleo_h743 +Verdict.*\n.*\n a_wake_word_with_a_long_name +ok ", text)


def test_a_summary_sent_to_standard_output_keeps_the_log_that_it_leads_to(files, tmp_path):
    log = write(tmp_path / "log", "earlier")
    arguments = "check", *files([record()], [record()]), "--markdown", "/dev/stdout"
    with log.open("a") as file:
        subprocess.run([sys.executable, "-m", "cyclebook", *arguments], stdout=file, check=True, timeout=60)
    assert log.read_text().startswith("earlier\n## ") and log.read_text().endswith("1 of 1 passed.\n")
