"""With --class-only a classifier has one output and trees stop early, and the class is still the trainer's."""

import json

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import cyclebook
from cyclebook.model.files import CALIBRATION_MARK
from estimators import FAMILIES, assert_same_classes, fitted, hard_rows, on_host
from support import command, json_lines

M0, M4, M33, M7 = "nucleo_g0b1", "nucleo_l4r5", "nucleo_u575", "nucleo_h743"
CLASSIFIERS = [family for family in FAMILIES if "regressor" not in family]


@pytest.mark.parametrize("family", CLASSIFIERS)
@settings(max_examples=1, deadline=None, derandomize=True, database=None)
@given(depth=st.integers(1, 8), classes=st.integers(2, 4), seed=st.integers(0, 999))
def test_the_reference_agrees_with_the_trainer(family, depth, classes, seed):
    estimator, x = fitted(family, depth, classes, seed)
    rows = hard_rows(family, estimator, x, 10, seed)
    assert_same_classes(family, estimator, rows, on_host(estimator, rows, class_only=True))


def check(fast, family, model, rows, board, **options):
    result = fast.run(model, board, inputs=rows, class_only=True, **options)
    assert_same_classes(family, model, rows, result.outputs)
    assert result.class_only and result.cycles_max <= result.cycles_worst
    return result


@pytest.mark.parametrize(
    ("family", "classes", "board", "options"),
    [
        ("forest", 5, M0, {"toolchain": "gcc"}),
        ("full_forest", 3, M4, {"optimize": "size"}),
        ("weighted_forest", 3, M7, {}),
        ("xgboost", 2, M0, {"optimize": "size"}),
        ("lightgbm", 2, M4, {}),
        ("isolation", 2, M33, {}),
    ],
)
def test_the_chip_agrees_with_the_trainer_within_its_worst_case(fast, family, classes, board, options):
    estimator, x = fitted(family, depth=4, classes=classes, seed=1)
    check(fast, family, estimator, hard_rows(family, estimator, x, 8), board, **options)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(8, max_depth=2, random_state=1),
        RandomForestClassifier(8, random_state=1),
        GradientBoostingClassifier(n_estimators=8, max_depth=1, learning_rate=1, random_state=1),
    ],
)
def test_late_trees_that_overturn_or_tie_the_lead(fast, model):
    """The labels are noise, so leads are narrow, and the rows are every point of the grid."""
    grid = np.stack(np.meshgrid(*[np.arange(4, dtype=np.float32)] * 3), -1).reshape(-1, 3)
    model.fit(grid, np.random.default_rng(0).integers(0, 2, len(grid)))
    for optimize in ("speed", "size"):
        check(fast, "forest", model, grid, M0, optimize=optimize)


@pytest.mark.parametrize(
    ("trees", "classes", "board", "options"),
    [
        (2, 3, M4, {}),
        (15, 4, M0, {"features": "int8"}),
        (30, 7, M4, {"toolchain": "gcc"}),
        (16, 9, M0, {"toolchain": "gcc"}),
        (127, 13, M33, {"features": "uint8"}),
    ],
)
def test_leads_of_every_size_among_pure_leaves(fast, trees, classes, board, options):
    """The rows run from those that the trees were fitted on, and so agree about, to ties."""
    random = np.random.default_rng(trees)
    x, y = random.permuted(np.tile(np.arange(40.0), (3, 1)), axis=1).T, np.arange(40) % classes
    forest = RandomForestClassifier(trees, random_state=0).fit(x, y)
    rows = np.vstack([x, random.integers(0, 40, (600, 3))])
    leads = np.ptp(np.sort(forest.predict_proba(rows))[:, -2:], axis=1)
    assert leads.min() == 0
    picked = np.argsort(leads)[np.geomspace(1, len(rows), 50).astype(int) - 1]
    check(fast, "forest", forest, np.vstack([rows[picked], x[:10]]), board, **options)


def test_a_forest_with_keys_and_lanes_stops_early(fast):
    """It has more trees than one register's reach of leaves, and some rows have NaN."""
    random = np.random.default_rng(0)
    y = np.arange(300) % 3
    x = (1.5 * y[:, None] + random.normal(size=(300, 40))).astype(np.float32)
    forest = RandomForestClassifier(80, random_state=0).fit(x, y)
    rows = np.vstack([x[:9], np.where(random.random((4, 40)) < 0.5, np.nan, x[:4])])
    early, whole = check(fast, "forest", forest, rows, M4), fast.run(forest, M4, inputs=rows)
    assert early.cycles < 0.8 * whole.cycles and early.flash_bytes < 1.02 * whole.flash_bytes
    assert early.cycles_worst_without_tie > whole.cycles_worst_without_tie


@pytest.mark.parametrize("family", ["logistic", "coupled_svm", "histogram"])
def test_what_serves_only_the_probabilities_is_dropped(family):
    model = fitted(family)[0]
    whole, bare = (cyclebook.cost_of(model, M4, class_only=flag)[0] for flag in (False, True))
    assert [each.name for each in whole.layers if each.name != "probabilities"] == [
        each.name for each in bare.layers
    ]
    assert bare.class_only and not whole.class_only and bare.cycles < whole.cycles


@pytest.mark.parametrize(
    ("model", "kind"), [(lambda: fitted("tree_regressor")[0], "regressor"), (lambda: "ds_cnn", "network")]
)
def test_only_a_classical_classifier_takes_the_option(model, kind):
    with pytest.raises(cyclebook.BadInput, match=f"is a {kind}, and --class-only"):
        cyclebook.cost_of(model(), class_only=True)


def test_a_calibration_that_follows_the_model_still_decides_the_class(tmp_path):
    forest, x = fitted("forest", classes=2)
    joblib.dump(forest, path := tmp_path / "forest.joblib")
    curves = b'{"method": "isotonic", "head": 1, "curves": [[[0, 0.4], [1, 1]]]}'
    path.write_bytes(path.read_bytes() + CALIBRATION_MARK + curves)
    (classes,) = on_host(path, rows := x.astype(np.float32), class_only=True)
    assert classes.tolist() == on_host(path, rows)[0].tolist() != forest.predict(rows).tolist()


def test_an_export_has_one_output(tmp_path):
    result = cyclebook.export(fitted("forest")[0], M4, tmp_path, name="forest", class_only=True)
    header = (tmp_path / "forest.h").read_text()
    assert result.class_only and "forest_output(" in header and "probabilities" not in header


def test_the_gate_tells_the_two_builds_apart(fast, tmp_path):
    """A run's record pairs with a suite's of the same build, and one that lacks the key is of the default."""
    joblib.dump(fitted("forest")[0], model := tmp_path / "forest.joblib")
    (suite := tmp_path / "suite.toml").write_text(
        f'models = "forest.joblib"\nboards = "{M4}"\noptions = [{{ class_only = true }}, {{}}]\n'
    )
    baseline, results = tmp_path / "baseline.jsonl", tmp_path / "results.jsonl"
    old = fast.run(model, M4).model_dump_json(by_alias=True, exclude={"class_only"})
    (new,) = json_lines(command("run", model, "-b", M4, "--on", "fast", "--class-only", "--json").stdout)
    baseline.write_text(f"{old}\n{json.dumps(new)}\n")
    runs = cyclebook.run_suite(suite, on="fast", jobs=1)
    results.write_text("\n".join(run.model_dump_json(by_alias=True) for run in runs))
    verdicts = cyclebook.check(baseline, results)
    assert [(each.variant, each.change) for each in verdicts] == [("class_only=true", 0), ("", 0)]
