import itertools
import json
import shutil

import numpy as np
import pytest

import cyclebook
from cyclebook import BadInput, Network, start
from cyclebook.cost.liveness import largest_pair
from cyclebook.model.files import load_model
from cyclebook.study.sweep import Task
from cyclebook.study.validate.figures import foresee
from cyclebook.study.validate.lab import Lab
from cyclebook.study.validate.predictors import PREDICTORS
from cyclebook.study.validate.published import published_models
from cyclebook.study.validate.rules import RULES, Rule
from cyclebook.study.validate.rules.claims import Compared, at_least, at_most, for_comparison
from cyclebook.study.validate.scoring import Row, Trial
from cyclebook.study.validate.subjects import built_in_subjects
from emulated_desk import desk as desk
from histories import HOSTILE
from support import DIGITS, H743, ROOT, command, json_lines, outside_model
from test_report import browser as browser
from test_report import opened as opened


def trial(predictor, **columns):
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return Trial(PREDICTORS[predictor], [Row(f"m{n}", "networks", row) for n, row in enumerate(rows)])


def small_models():
    nodes = start(8).dense(8), start(64).dense(32), start(6, 6, 4).conv(4), start(12, 12, 4).depthwise()
    return [Network(node, name=name) for node, name in zip(nodes, "abcd", strict=True)]


def test_a_model_has_no_part_in_its_own_fit():
    found = trial("macs", macs=[10, 20, 40, 80], latency=[30, 60, 120, 1920])
    assert found.predicted == pytest.approx([60, 120, 240, 240])
    score = found.score()
    assert (score.mean_error, score.worst_error) == pytest.approx(((3 + 7 / 8) / 4, 1))
    assert (score.rank_correlation, score.wrong_pairs, score.pairs) == (pytest.approx(1), 0, 6)


@pytest.mark.parametrize("seed", range(5))
def test_each_fit_recovers_its_own_law_and_ignores_the_model_that_it_scores(seed):
    macs, moved = np.exp(np.random.default_rng(seed).uniform(5, 12, (2, 20)))
    for name, law in (("macs", 3 * macs + 3072), ("roofline", np.maximum(0.5 * macs, 2 * moved))):
        exact = trial(name, macs=macs, bytes_moved=moved, latency=law)
        spoilt = trial(name, macs=macs, bytes_moved=moved, latency=[50 * law[0], *law[1:]])
        assert exact.score().worst_error < 1e-6
        assert spoilt.predicted[0] == pytest.approx(law[0])


def test_the_table_is_scored_as_it_is():
    score = trial("latency_table", table_cycles=[2, 4, 6, 8], latency=[1, 2, 3, 4]).score()
    assert score.mean_error == score.worst_error == 1


@pytest.mark.parametrize("seed", range(5))
def test_wrong_pairs_are_those_that_a_plain_search_finds(seed):
    macs, latency = np.random.default_rng(seed).integers([[0], [1]], 9, (2, 12))
    found = trial("macs", macs=macs, latency=latency)
    wrong = {
        (f"m{a}", f"m{b}")
        for a, b in itertools.permutations(range(12), 2)
        if macs[a] < macs[b] and latency[a] > latency[b]
    }
    assert {(pair.model, pair.than) for pair in found.misordered()} == wrong
    assert found.score().wrong_pairs == len(wrong)


def test_models_with_no_macs_still_get_figures_that_json_can_hold():
    found = trial("macs", macs=[0] * 4, latency=[100, 200, 400, 800])
    assert found.score().rank_correlation is None and np.isfinite(found.predicted).all()


def test_the_largest_pair_misses_a_skip():
    x = start(4, 4, 8)
    network = Network(x + x.conv(32).conv(32).conv(8))
    assert largest_pair(load_model(network).layers) == 2 * 512
    assert cyclebook.cost_of(network)[0].activation_peak_bytes == 2 * 512 + 128


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([[1, 2], [3]], "holds"),
        ([[1] * 9 + [0]], "holds"),
        ([[1, 0]], "partly"),
        ([[1, 0, 0]], "fails"),
        ([[1], [0]], "partly"),
        ([[0], [0], []], "fails"),
    ],
)
def test_a_verdict_follows_from_the_cases(values, verdict):
    def experiment(_):
        yield from (at_least(1, "x", {str(n): value for n, value in enumerate(each)}) for each in values)
        yield for_comparison("y", {"other": 0})

    assert Rule("r", "", "chip", "", False, experiment).judge(None)["verdict"] == verdict


def test_a_verdict_between_two_kernels_is_not_the_chips():
    rule = Rule(
        "r", "", "chip", "", False, lambda _: [at_most(1, "x", {"a": Compared(2, "one against other")})]
    )
    assert rule.judge(None)["belongs_to"] == "kernels"


def test_a_rule_with_no_evidence_has_no_verdict():
    with pytest.raises(BadInput, match="None of these models can decide"):
        Rule("r", "", "chip", "", True, lambda _: [at_most(1, "x", {})]).judge(None)


def test_a_layer_with_no_macs_does_not_show_that_a_light_model_can_be_slow():
    costs = {"add": (0, 0, 9000), "small": (10, 100, 200), "large": (20, 200, 400)}
    rows = [
        Row(name, "layers", {"params": params, "macs": macs, "bytes_moved": 1, "latency": cycles})
        for name, (params, macs, cycles) in costs.items()
    ]
    claim = RULES["three-costs"].judge(Lab(None, "fast", None, rows=rows))["claims"][1]
    assert (claim.verdict, claim.cases[0].case, claim.cases[0].value) == ("fails", "small over large", 0.5)


class Guessed(Lab):
    """Stands in for the emulator, so that every experiment is built and worked through in a moment."""

    def __init__(self, board, template):
        super().__init__(board, "fast", workers=None)
        self.template = template

    def outcomes(self, runs, progress):
        return [self.guess(run) for run in runs]

    def elsewhere(self, board, **settings):
        return Guessed(cyclebook.load_board(board, settings), self.template)

    def guess(self, run):
        (cost,), hop = cyclebook.cost_of(run.model), run.options.get("stream")
        layers = [
            self.template.layers[0].model_copy(update=dict(each) | {"cycles": 1}) for each in cost.layers
        ]
        window = load_model(run.model).inputs[0].shape[1]
        stream = hop and self.template.stream.model_copy(update={"hop": hop, "window": window, "saving": 2})
        return self.template.model_copy(update=dict(cost) | {"layers": layers, "stream": stream})


def test_every_rule_has_an_experiment_whose_models_are_what_it_says(fast):
    template = fast.run(Network(start(8, 2).conv(2, 3, padding="valid")), H743, stream=1)
    lab, compared = Guessed(cyclebook.load_board("nucleo_g0b1"), template), []
    lab.pairs = lambda *given, **options: compared.append(Lab.pairs(lab, *given, **options)) or compared[-1]
    documented = (ROOT / "docs/validate.md").read_text()
    assert len(RULES) == 23
    for name, rule in RULES.items():
        assert f"| `{name}` | {rule.says} |" in documented
        if not rule.on_the_models:
            compared.clear()
            assert any(claim.verdict for claim in rule.judge(lab)["claims"])
        if name in ("equal-widths", "groups", "fragments", "dilation-free", "elementwise", "residual-memory"):
            assert compared and all(a.macs == b.macs for pairs in compared for a, b in pairs.values())


def test_the_built_in_models_are_distinct_and_of_each_kind():
    subjects = built_in_subjects()
    assert {each.group for each in subjects} == {"networks", "layers", "classical"}
    assert len({each.name for each in subjects}) == len(subjects) >= 30


def test_the_published_models_are_those_of_mlperf_tiny():
    for name in ("ad", "ic", "kws", "sww", "vww"):
        seen = foresee(Task(outside_model(f"mlperf-tiny/{name}"), cyclebook.load_board(H743), "fast"))
        assert published_models()[name].items() <= seen.figures.items()


def test_published_results_are_scored_by_chip_and_runtime():
    scores = {(each.chip, each.runtime, each.predictor): each for each in cyclebook.published_scores()}
    rates = np.array([10.0516 / 264192, 704.2254 / 12501632, 181.9174 / 2656768, 600.6006 / 7489664])
    errors = abs((rates.prod() / rates) ** (1 / 3) / rates - 1)
    assert scores["STM32L4R5", "TFLM v2.3.1 + CMSIS-NN", "macs"].mean_error == pytest.approx(errors.mean())
    assert ("STM32H743", "TinyEngine", "macs") in scores  # whose bytes moved are not published
    assert ("STM32H743", "TinyEngine", "bytes_moved") not in scores


@pytest.fixture(scope="module")
def validated(tmp_path_factory):
    """The command on four files, one with an awkward name, and on one that is missing."""
    folder = tmp_path_factory.mktemp("validate")
    names = "a", "b", "<img src=x onerror=alert(1)>", "[bold]d"
    files = [each.save(folder / f"{name}.tflite") for each, name in zip(small_models(), names, strict=True)]
    rules = "--rule", "Fragments", "--rule", "three_costs"
    arguments = *files, folder / "absent.tflite", "--board", H743, "--jobs", 1, *rules
    return files, folder / "r.jsonl", command("validate", *arguments, "--save", folder / "r.jsonl")


def test_the_command_scores_what_run_measures(validated, fast):
    files, saved, done = validated
    assert done.returncode == 2 and "absent.tflite" in done.stderr
    assert max(map(len, done.stdout.splitlines())) <= 80 and "fragments: " in done.stdout
    lines = json_lines(saved.read_text())
    scores = {line["predictor"]: line for line in lines[:-2]}
    assert scores.keys() == PREDICTORS.keys() - {"energy_macs", "energy_bytes"}
    assert [line["rule"] for line in lines[-2:]] == ["fragments", "three-costs"]
    ran, (cost,) = fast.run(files[1], H743), cyclebook.cost_of(files[1], H743)
    for name, key in (
        ("latency_table", "cycles"),
        ("plan", "peak_sram_bytes"),
        ("flash_plan", "flash_bytes"),
    ):
        point = scores[name]["points"][1]
        assert (point["predicted"], point["measured"]) == (getattr(cost, key), getattr(ran, key))
    assert {each["core"] for each in scores["macs"]["published"]} == {"m7"}
    eighths = lines[-2]["claims"][0]["cases"][2]
    assert eighths["case"] == "8 side by side" and eighths["passes"] == (eighths["value"] >= 1.03)


def test_saved_records_reach_the_report_and_pass_the_gate_by(validated, opened, fast, tmp_path):
    lines, run = validated[1].read_text().splitlines(), fast.run(DIGITS, H743).model_dump_json()
    other = [json.dumps(json.loads(line) | {"variant": HOSTILE}) for line in lines[-2:]]
    page = opened(*lines, *other, run, cyclebook.published_scores()[0].model_dump_json())
    drawn = page.evaluate("document.querySelector('#predictors-0-points .chart').data")
    assert drawn[1]["x"] == [point["measured"] for point in json.loads(lines[0])["points"]]
    assert page.locator("#rule-fragments .point").count() == 8
    assert HOSTILE in page.text_content("#verdicts") and "STM32G0B1" in page.inner_text("#published-latency")
    assert [each.verdict for each in cyclebook.check(tmp_path / "r.jsonl", tmp_path / "r.jsonl")] == ["ok"]


def test_too_few_models_and_other_bad_input_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r"Too few models to fit and score: 1 given.*at least 4"):
        cyclebook.validate(DIGITS, H743)
    with pytest.raises(BadInput, match="Did you mean separable"):
        cyclebook.validate(None, H743, rules="seperable")
    with pytest.raises(BadInput, match="no graph"):
        cyclebook.validate([tmp_path] * 4, H743)
    with pytest.raises(BadInput, match="sizes of squeezenet:resolution=8 do not work out"):
        cyclebook.validate(["squeezenet:resolution=8"] * 4, H743)
    copies = [shutil.copy(DIGITS, tmp_path / f"{n}.tflite") for n in range(4)]
    with pytest.raises(BadInput, match="of the 4 given, 1 "):
        cyclebook.validate(copies, H743, jobs=1)


def test_a_table_that_was_not_measured_for_these_settings_is_not_scored_silently():
    warnings, settings = [], {"cache.data": False}
    (expected, *_) = cyclebook.cost_of(small_models()[0], H743, settings=settings)[0].warnings
    cyclebook.validate(small_models(), H743, settings=settings, jobs=1, warn=warnings.append)
    assert f"For 4 of 4 models: {expected}" in warnings


def test_a_meter_brings_in_energy(desk, tmp_path):
    desk.add_meter("js220")
    files = [each.save(tmp_path / f"{each.name}.tflite") for each in small_models()]
    place = "--board", H743, "--set", "clock.mhz=16", "--on", "board", "--meter", "js220"
    done = desk.command("validate", *files, *place, "--jobs", 1, "--json")
    assert done.status == 0, done.err
    lines = {line.get("predictor") or line["rule"]: line for line in json_lines(done.out)}
    assert lines["energy_macs"]["models"] == 4 and lines["macs"]["cycles_source"] == "counter"
    assert lines["bytes-predict"]["claims"][1]["figure"].startswith("metered energy")
