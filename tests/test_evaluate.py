"""Each figure of `evaluate`, against scikit-learn or a case worked out by hand."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import cyclebook
from cyclebook import BadInput, Event, Goal, WrongOutput
from cyclebook.model.files import load_model
from cyclebook.results.front import decided, nearest_misses, verdict
from cyclebook.results.page.sections.evaluation import Record
from cyclebook.study.evaluate import baselines, candidate
from cyclebook.study.evaluate.metrics import accuracy_interval
from estimators import FAMILIES, fitted
from labelled import NAMES, blobs, digits, scored
from networks import Network
from oracles import litert_outputs
from support import DIGITS, H743, random_inputs, tflite_micro_outputs

TRAIN, VALIDATION, TEST = (blobs(seed) for seed in range(3))
TWO_TRAIN, TWO_VALIDATION, TWO_TEST = (blobs(seed, classes=2) for seed in range(3))


def by_one_feature(slope=1.0, feature=0):
    """A model of two features whose score is one of them."""
    model = LogisticRegression().fit([[0, 0], [1, 1]], [0, 1])
    model.coef_, model.intercept_ = slope * np.eye(2)[[feature]], np.zeros(1)
    return model


def dense(path, inputs, outputs, dtype="float32", last=None):
    network = Network(0, dtype)
    y = network.dense(network.input((1, inputs)), outputs)
    return network.save(path, network.operator(last, [y], network.like(y, y.shape)) if last else y)


def test_a_classifiers_figures_are_scikit_learns():
    (x, y, subject), model = TEST, LogisticRegression().fit(TRAIN[0], NAMES[TRAIN[1]])
    result, y, answers = scored(model, (x, NAMES[y], subject)), NAMES[y], model.predict(x)
    assert (result.rows, result.labels, result.detection, result.pareto) == (300, list(NAMES), None, None)
    assert result.accuracy == result.score == metrics.accuracy_score(y, answers)
    assert result.balanced_accuracy == approx(metrics.balanced_accuracy_score(y, answers))
    assert result.confusion == metrics.confusion_matrix(y, answers).tolist()
    assert {each.subject: each.accuracy for each in result.subjects} == approx(
        {str(each): model.score(x[subject == each], y[subject == each]) for each in set(subject)}
    )
    confidence = model.predict_proba(x).max(1)
    gaps = np.bincount((10 * confidence).astype(int), (answers == y) - confidence)
    assert result.ece == approx(abs(gaps).sum() / 300, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_every_family_is_scored_as_its_trainer_scores_it_and_can_be_calibrated(classes, tmp_path):
    for family in FAMILIES:
        model, x = fitted(family, classes=classes, seed=2, count=60)
        x = x.astype(np.float32)
        y = np.where(np.arange(60) % 5, model.predict(x), np.roll(model.predict(x), 1))
        if len(set(y)) < classes:
            continue
        result = scored(model, (x, y))
        if result.task == "regression":
            assert result.errors.mae == approx(abs(model.predict(x) - y).mean(), abs=1e-3), family
            continue
        assert result.accuracy == (model.predict(x) == y).mean(), family
        if result.task == "classification":
            options = {"validation": (np.nextafter(x, 0), y), "calibrate": "isotonic", "out": tmp_path}
            assert scored(model, (x, y), **options).scores.sum(1) == approx(1, abs=1e-5), family


def test_the_calibration_error_of_a_worked_example():
    # Four answers at 95% of which three are right, and two at 65% of which one is.
    scores = special.logit([0.95, 0.95, 0.05, 0.05, 0.65, 0.35])
    result = scored(by_one_feature(), (np.c_[scores, scores], [1, 0, 0, 0, 1, 1]))
    assert [(each.rows, each.accuracy) for each in result.reliability] == [(2, 0.5), (4, 0.75)]
    assert result.ece == approx(4 / 6 * 0.2 + 2 / 6 * 0.15, abs=1e-6)


def test_the_interval_is_wilsons_or_as_wide_as_the_subjects_differ():
    assert accuracy_interval(np.arange(263) < 81, None) == approx(
        (0.2553, 0.3662), abs=1e-4
    )  # Newcombe, 1998
    shares, subjects = np.array([0.5, 0.6, 0.7, 0.8]), np.repeat(np.arange(4), 100)
    right = (np.arange(100) < 100 * shares[:, None] - 0.5).ravel()
    assert accuracy_interval(right, subjects) == approx(stats.t.interval(0.95, 3, 0.65, stats.sem(shares)))
    alike = np.tile(np.arange(100) < 65, 4)
    assert accuracy_interval(alike, subjects) == accuracy_interval(alike, None)


def test_a_quantised_network_is_scored_on_tflite_micros_answers():
    (x, y), (tensor,) = digits(slice(300), noise=0.3), load_model(DIGITS).inputs
    steps = (np.floor(x / np.float32(tensor.scale) + 0.5) + tensor.zero_point).astype(np.int8)
    (answers,) = tflite_micro_outputs(DIGITS, [steps])
    result = scored(DIGITS, (x, y))
    np.testing.assert_array_equal(result.scores, (answers + 128.0) / 256)
    assert 0.5 < result.accuracy == (answers.argmax(1) == y).mean() < 0.99
    for same in ((steps, y), (x.reshape(-1, 64), np.eye(10)[y])):
        assert scored(DIGITS, same).confusion == result.confusion


def test_logits_and_lone_outputs_become_probabilities(tmp_path):
    x, y, _ = TWO_TEST
    for outputs, last, probability in [
        (2, None, lambda out: special.softmax(out, 1)[:, 1]),
        (1, None, special.expit),
        (1, "LOGISTIC", lambda out: out),
    ]:
        model = dense(tmp_path / "net.tflite", 4, outputs, last=last)
        expected, result = probability(litert_outputs(model, [x])[0]).ravel(), scored(model, (x, y))
        assert result.scores[:, 1] == approx(expected, abs=1e-5)
        assert result.accuracy == ((expected > 0.5) == y).mean()


def test_one_of_several_outputs_is_chosen_and_may_be_the_class_itself(tmp_path):
    network = Network(0, "float32")
    logits = network.dense(network.input((1, 4)), 3)
    arguments = [logits, network.integers([1])], network.tensor((1,), dtype="int32"), "ArgMaxOptions"
    model = network.save(
        tmp_path / "net.tflite", logits, network.operator("ARG_MAX", *arguments, outputType=2)
    )
    with pytest.raises(BadInput, match="--head"):
        scored(model, TEST)
    by_logits, by_class = (scored(model, TEST, head=head) for head in (0, 1))
    assert by_class.accuracy == (litert_outputs(model, TEST[:1])[1].ravel() == TEST[1]).mean()
    assert (by_class.confusion, by_class.ece) == (by_logits.confusion, by_logits.ece)


def test_regression_errors(tmp_path):
    x, _, subject = TEST
    y, model = x[:, 0] ** 2 + x[:, 1], Ridge().fit(TRAIN[0], TRAIN[0][:, 1])
    result, answers = scored(model, (x, y, subject)), model.predict(x)
    assert (result.accuracy, result.ece, result.metric) == (None, None, "rmse")
    assert dict(result.errors) == approx(
        {
            "rmse": metrics.root_mean_squared_error(y, answers),
            "mae": metrics.mean_absolute_error(y, answers),
            "r2": metrics.r2_score(y, answers),
            "worst": metrics.max_error(y, answers),
            "bias": (answers - y).mean(),
        },
        rel=1e-5,
    )
    network = dense(tmp_path / "net.tflite", 4, 2)
    expected = metrics.mean_absolute_error(x[:, :2], litert_outputs(network, [x])[0])
    assert scored(network, (x, x[:, :2])).errors.mae == approx(expected, rel=1e-5)


def test_reconstruction_error_is_an_anomaly_score(tmp_path):
    model = dense(tmp_path / "coder.tflite", 4, 4)
    (x, y), (held_x, held_y) = (
        (x * (1 + y[:, None]).astype("f"), y) for x, y, _ in (TWO_TEST, TWO_VALIDATION)
    )
    errors, held = (np.square(litert_outputs(model, [rows])[0] - rows).mean(1) for rows in (x, held_x))
    names = np.array(["normal", "fault"])
    alone = scored(model, (x, names[y]))
    assert (alone.task, alone.accuracy, alone.detection.positive) == ("anomaly", None, ["fault"])
    assert alone.score == approx(metrics.roc_auc_score(y, errors))
    result = scored(model, (x, y), validation=(held_x, held_y))
    threshold = np.quantile(held[held_y == 1], 0.1, method="lower")
    assert result.detection.threshold == approx(threshold, rel=0.05)
    assert result.accuracy == ((errors >= result.detection.threshold) == y).mean()


def test_an_isolation_forest_ranks_as_its_trainer_does():
    (x, y, _), model = (
        TWO_TEST,
        IsolationForest(n_estimators=10, random_state=0).fit(TWO_TRAIN[0][TWO_TRAIN[1] == 0]),
    )
    for labels in (y, 1 - 2 * y):
        result = scored(model, (x, labels))
        assert result.score == approx(metrics.roc_auc_score(y, -model.score_samples(x)), abs=1e-4)
        assert result.accuracy == ((model.predict(x) == -1) == y).mean()


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(), SVC(), KNeighborsClassifier()])
@pytest.mark.parametrize("classes", [2, 3])
def test_detection_curves(model, classes):
    model.fit(*blobs(0, classes)[:2])
    x, y, _ = blobs(2, classes, rows=2000)
    scores = getattr(model, "predict_proba", None) or model.decision_function
    scores, events = scores(x).reshape(len(x), -1)[:, -1], y == classes - 1
    found = scored(model, (x, y), event=Event(classes - 1)).detection
    assert found.roc_auc == approx(metrics.roc_auc_score(events, scores), abs=1e-5)
    assert found.average_precision == approx(metrics.average_precision_score(events, scores), abs=1e-4)
    assert stats.norm.cdf(found.d_prime / 2**0.5) == approx(found.roc_auc)
    assert found.recall == metrics.recall_score(events, model.predict(x) == classes - 1)
    assert (found.roc[0], found.roc[-1], found.precision_recall[0]) == ((0, 0), (1, 1), (0, 1))
    assert metrics.auc(*np.transpose(found.roc)) == approx(found.roc_auc, abs=0.005)


def test_the_threshold_comes_from_validation_and_the_alarms_from_the_test():
    def rows(events, others):
        scores = np.r_[events, others]
        return np.c_[scores, np.full(len(scores), len(scores))], np.arange(len(scores)) < len(events)

    # Four of the five validation events reach 2. So do 3 of the 4 test events, and 2 of the 100 others.
    validation, test = rows([5, 4, 3, 2, -1], [0, -2]), rows([6, 3, 2.5, 1], [4, 2.1, *[-1] * 98])
    event = Event(recall=0.8, prevalence=0.01, window_rate=2)
    found = scored(by_one_feature(), test, validation=validation, event=event).detection
    assert (found.threshold, found.recall, found.precision) == approx((special.expit(2), 0.75, 0.6))
    assert found.precision_at_prevalence == approx(0.0075 / (0.0075 + 0.99 * 0.02))
    assert found.false_alarms_per_hour == approx(144) and found.false_alarms_per_hour_high == approx(
        504.1, abs=0.1
    )


@pytest.mark.parametrize("method", ["platt", "isotonic"])
@pytest.mark.parametrize("classes", [2, 3])
def test_calibration_is_scikit_learns(method, classes, tmp_path):
    train, validation, test = (blobs(seed, classes) for seed in range(3))
    for model in (LinearSVC().fit(*train[:2]), SVC().fit(*train[:2])):
        theirs = CalibratedClassifierCV(FrozenEstimator(model), method=method.replace("platt", "sigmoid"))
        expected = theirs.fit(*validation[:2]).predict_proba(test[0])
        result = scored(model, test, validation=validation, calibrate=method, out=tmp_path)
        assert result.scores == approx(expected, abs=2e-3)
        assert result.calibration.ece_before is None and result.ece < 0.2


def test_calibration_mends_overconfidence_and_earns_no_credit_for_its_own_rows(tmp_path):
    train, validation, test = (blobs(seed, 2, 3000, 30) for seed in range(3))
    sure = GaussianNB().fit(train[0], train[1])
    sure.var_ /= 4
    result = scored(sure, test, validation=validation, calibrate="platt", out=tmp_path)
    assert result.ece < 0.03 < 0.1 < result.calibration.ece_before
    small = blobs(1, 3, 45, spread=3)
    stepped = scored(GaussianNB().fit(*TRAIN[:2]), TEST, validation=small, calibrate="isotonic", out=tmp_path)
    assert stepped.validation_score < scored(stepped.file, small).accuracy


@pytest.mark.parametrize(("method", "board"), [("platt", "nucleo_g0b1"), ("isotonic", H743)])
def test_a_calibrated_network_is_a_file_that_runs_and_exports(method, board, fast, tmp_path):
    validation, test = digits(slice(600), 0.3), digits(slice(600, 900), 0.3)
    result = scored(DIGITS, test, validation=validation, calibrate=method, out=tmp_path, board=board, check=3)
    assert result.layers[-1].op == method.upper() and (result.verified, result.litert_steps) in (
        ("exact", 0),
        ("exact", 1),
    )
    assert result.outputs[1] == approx(result.scores[[0, 149, 299]])
    assert result.accuracy > result.calibration.accuracy_before - 0.03
    assert cyclebook.cost_of(result.file, board)[0].cycles_worst is None
    assert "cyclebook/recalibrate.h" in cyclebook.export(result.file, board, tmp_path / "c").files
    assert "cb_recalibrate(" in (tmp_path / "c/digits_cnn.c").read_text()
    with pytest.raises(BadInput, match="calibrated already"):
        scored(result.file, test, validation=validation, calibrate=method, out=tmp_path)
    (tmp_path / "cut").write_bytes((tmp_path / "digits_cnn.calibrated").read_bytes()[:-9])
    with pytest.raises(BadInput, match="damaged calibration"):
        fast.run(tmp_path / "cut", board)


def test_a_cascade_worked_by_hand():
    # The second model misses the validation event that scores 4, so the first must wake down to 2 for 3 of 5.
    validation = np.array([[5, 1], [4, -1], [3, 1], [2, 1], [1, 1], [0, 1], [0, -1]]), [1] * 5 + [0] * 2
    events, others = [[3, 2], [3, -2], [1, 2], [2.5, 2]], [[3, 2.5], [3, -3], *[[-1, 2]] * 8]
    first, second = cyclebook.evaluate(
        [by_one_feature(), by_one_feature(feature=1)],
        (np.array(events + others), [1] * 4 + [0] * 10),
        validation=validation,
        board=H743,
        cascade=True,
        event=Event(recall=0.6, prevalence=0.1),
        check=2,
    )
    found, wakes = first.cascade, 0.1 * 0.75 + 0.9 * 0.2
    assert (found.wakes, second.model, second.cascade) == ("LogisticRegression_2", found.wakes, None)
    assert (found.threshold, found.validation_recall) == approx((special.expit(2), 0.6))
    assert (found.recall, found.false_positive_rate, found.wake_rate, found.accuracy) == approx(
        (0.5, 0.1, wakes, 11 / 14)
    )
    assert found.mean_cycles == approx(first.cycles + wakes * second.cycles)
    assert found.mean_energy_uj == approx(first.energy_uj + wakes * second.energy_uj)


def test_a_model_of_two_classes_can_wake_one_of_many():
    waker, full = LogisticRegression().fit(TRAIN[0], TRAIN[1] > 0), GaussianNB().fit(*TRAIN[:2])
    warnings, event = [], Event([1, 2], recall=1)
    first, _ = cyclebook.evaluate(
        [waker, full], TEST, validation=VALIDATION, cascade=True, event=event, warn=warnings.append
    )
    woken = waker.predict_proba(TEST[0])[:, 1] >= first.cascade.threshold
    assert (
        first.task == "waking"
        and first.cascade.recall == (woken & (full.predict(TEST[0]) > 0))[TEST[1] > 0].mean()
    )
    assert "cannot reach 100.0%" in warnings[0]


def entry(model, validation, test, latency, flash):
    costs = {
        "latency_us": latency,
        "flash_bytes": flash,
        "peak_sram_bytes": 100,
        "macs": 0,
        "energy_uj": latency,
    }
    data = {"task": "classification", "data": "d", "data_id": "d", "rows": 1, "board": H743}
    return Record(model=model, metric="accuracy", validation_score=validation, score=test, **costs, **data)


def test_the_front_and_the_choice_go_by_validation():
    records = [
        entry("quick", 0.80, 0.70, 10, 900),
        entry("small", 0.90, 0.70, 50, 100),
        entry("best", 0.95, 0.70, 900, 5000),
        entry("lucky", 0.89, 0.99, 60, 200),
        entry("twin", 0.90, 0.70, 50, 100),
    ]

    def chosen(**goal):
        return [each.model for each in decided(records, Goal(**goal)) if each.chosen]

    assert [each.pareto for each in decided(records, Goal())] == [True, True, True, False, True]
    assert chosen() == chosen(min_accuracy=0.91) == ["best"]
    assert chosen(min_accuracy=0.8) == chosen(max_latency_ms=0.01) == ["quick"]
    assert chosen(min_accuracy=0.9) == chosen(min_accuracy=0.8, cheapest="flash") == ["small"]
    none = decided(records, Goal(min_accuracy=0.92, max_flash_bytes=4000))
    assert [each.model for each in nearest_misses(none)] == ["small", "twin", "lucky"]
    assert [(miss.key, miss.by) for miss in none[2].misses] == [("flash_bytes", 0.25)]
    assert verdict(none).startswith("No model meets")


def test_the_target_runs_every_row_when_asked_and_a_model_too_large_is_only_a_miss():
    tree, rows = DecisionTreeClassifier(max_depth=3).fit(*TRAIN[:2]), tuple(each[:40] for each in TEST)
    large, warnings = KNeighborsClassifier().fit(*blobs(0, rows=40_000)[:2]), []
    options = {"validation": VALIDATION, "board": "nucleo_g0b1", "check": "all", "warn": warnings.append}
    small, large = cyclebook.evaluate([tree, large], rows, **options)
    assert small.samples == 40 and (small.outputs[0] == tree.predict(rows[0])).all()
    assert (small.pareto, small.chosen, large.pareto, large.chosen) == (True, True, False, False)
    assert "flash" in large.why_not and warnings == [large.why_not] and large.accuracy > 0.5
    assert list(cyclebook.Results([small, large]).to_dataframe()["accuracy"]) == [
        small.accuracy,
        large.accuracy,
    ]


@pytest.mark.parametrize(("row", "board"), [(0, None), (-1, H743)])
def test_a_host_that_differs_from_the_reference_or_the_chip_is_caught(row, board, monkeypatch):
    def spoilt(*arguments, run=candidate.run_samples, **options):
        results = run(*arguments, **options)
        results[-1][row, 0] += 1
        return results

    monkeypatch.setattr(candidate, "run_samples", spoilt)
    with pytest.raises(WrongOutput, match="differ"):
        scored(
            RandomForestClassifier(3, max_depth=2, random_state=0).fit(*TRAIN[:2]), TEST, board=board, check=2
        )


def outputs_from_a_reset(model, x, recordings):
    """LiteRT's, with a new interpreter for each list of rows."""
    outputs = np.empty((len(x), 2), np.float32)
    for rows in recordings:
        outputs[rows] = litert_outputs(model, [x[rows]])[0].reshape(-1, 2)
    return special.softmax(outputs, 1)


@pytest.mark.parametrize(
    ("layer", "reset_state", "state"),
    [("lstm", None, "reset"), ("lstm", False, "kept"), ("svdf", None, "kept"), ("svdf", True, "reset")],
)
def test_state_lasts_as_it_did_in_training_on_the_host_and_the_target(layer, reset_state, state, tmp_path):
    network = Network(0, "float32")
    x = network.input((1, 1, 3) if layer == "lstm" else (1, 3))
    model = network.save(
        tmp_path / "m.tflite", network.lstm(x, 2) if layer == "lstm" else network.svdf(x, 2, 1, 4)
    )
    (x,), subjects = random_inputs(model, 8), np.array([7, 7, 3, 7, 3, 3, 7, 7])
    alone, by_subject = np.arange(8)[:, None], [np.flatnonzero(subjects == each) for each in (7, 3)]
    data, options = (x, np.arange(8) % 2, subjects), {"reset_state": reset_state, "task": "classification"}
    result = scored(model, data, board=H743, check="all", **options)
    expected = outputs_from_a_reset(model, x, alone if state == "reset" else by_subject)
    assert (result.state, result.samples) == (state, 8) and result.scores == approx(expected, abs=1e-5)
    whole = outputs_from_a_reset(model, x, alone if state == "reset" else [np.arange(8)])
    assert scored(model, data[:2], **options).scores == approx(whole, abs=1e-5)


def test_a_folder_that_cannot_be_written_is_refused_before_the_training(monkeypatch):
    monkeypatch.setattr(baselines.Trainer, "train", None)
    with pytest.raises(BadInput, match=r"Cannot write in .* --out"):
        cyclebook.evaluate([], TEST, baselines=TRAIN, out=__file__)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibrate": "platt"}, "--calibrate needs --validation"),
        ({"event": Event(1, recall=0.9)}, "--recall needs --validation"),
        ({"goal": Goal(min_accuracy=0.9), "board": H743}, "needs --validation"),
        ({"goal": Goal(max_macs=9), "validation": VALIDATION}, "needs --board"),
        ({"goal": Goal(min_accuracy=90)}, "0.9 is 90%"),
        ({"goal": Goal(max_error=1), "validation": VALIDATION, "board": H743}, "set with --min-accuracy"),
        ({"goal": Goal(metric="roc_auc")}, "--positive"),
        ({"goal": Goal(metric="rmse")}, "cannot be compared"),
        ({"event": Event(window_rate=1)}, "--positive"),
        ({"event": Event(7)}, "no row labelled '7'"),
        ({"calibrate": "plat", "validation": VALIDATION}, "Did you mean platt"),
        ({"calibrate": "platt", "validation": TWO_VALIDATION}, "no row labelled 2"),
        ({"cascade": True, "validation": VALIDATION}, "two models"),
        ({"labels": ["a", "b"]}, "names 2 classes"),
        ({"check": 0}, "from 1 up"),
    ],
)
def test_options_that_cannot_work(options, message):
    with pytest.raises(BadInput, match=message):
        scored(GaussianNB().fit(*TRAIN[:2]), TEST, **options)


def test_models_that_cannot_be_scored_so():
    with pytest.raises(BadInput, match="Evaluate them apart"):
        cyclebook.evaluate([GaussianNB().fit(*TRAIN[:2]), Ridge().fit(*TRAIN[:2])], TEST)
