"""With --features a classical model takes integers, and answers as its trainer does for that array."""

import json
import warnings

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import cyclebook
from cyclebook.compiler.trees.whole import MOST_WINDOWS, choose_reading
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.classical.forest import Walk
from cyclebook.model.files import CALIBRATION_MARK, load_model
from cyclebook.model.interface import Interface
from estimators import FAMILIES, TREES, assert_agrees, assert_same_classes, on_host
from support import command, json_lines

M0, M4, M33, M7 = "nucleo_g0b1", "nucleo_l4r5", "nucleo_u575", "nucleo_h743"
TYPES = "int16", "int8", "uint8"


def readings(middles, spreads, features=5, classes=3, count=150, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    x = random.normal(size=(classes, features))[y] + random.normal(size=(count, features))
    return (np.resize(middles, features) + np.resize(spreads, features) * x).round(), y


def fit(family, x, y, depth=4, seed=0):
    estimator = FAMILIES[family](depth)
    estimator.set_params(**{name: seed for name in estimator.get_params() if name.endswith("random_state")})
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(x, y + 1.5 if "regressor" in family else y)


def walk_of(model, dtype, class_only=False):
    operations = load_model(model, Interface(class_only, dtype)).operations
    return next(each for each in operations if isinstance(each, Walk))


def straining(model, x, dtype, count):
    """Training rows with a feature at or beside a threshold, rows with every feature so, and the type's ends."""
    random, ends, splits = np.random.default_rng(0), np.iinfo(dtype), walk_of(model, dtype).forest.splits
    rows = x[random.integers(len(x), size=3 * count)]
    for row, changes in zip(rows, [1, 3 * x.shape[1]] * count, strict=False):
        for split in random.choice(splits, changes):
            row[split["feature"]] = split["threshold"] + random.integers(-1, 3)
    extremes = random.choice([ends.min, ends.min + 1, -1, 0, ends.max - 1, ends.max], (count, x.shape[1]))
    rows[-count:] = np.where(random.random(extremes.shape) < 0.4, extremes, rows[-count:])
    return rows.clip(ends.min, ends.max).astype(dtype)


@pytest.mark.parametrize("family", TREES)
@settings(max_examples=2, deadline=None, derandomize=True, database=None)
@given(dtype=st.sampled_from(TYPES), depth=st.integers(2, 7), seed=st.integers(0, 999))
def test_the_reference_agrees_with_the_trainer(family, dtype, depth, seed):
    """Some thresholds lie beyond each end of the type, and some on whole numbers and around zero."""
    x, y = readings([0, 100, 0, -3, 0], [1, 9, np.iinfo(dtype).max, 40, 2], classes=2 + seed % 3, seed=seed)
    model = fit(family, x, y, depth, seed)
    rows = straining(model, x, dtype, 40)
    assert_agrees(family, model, rows, on_host(model, rows, features=dtype))


def test_a_folded_scaler_rounds_as_it_does_for_integers():
    """Fitted on even numbers, each threshold lies on an odd one, which rounding alone sends left or right."""
    x = np.arange(0, 250, 2)[:, None]
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(x, np.arange(len(x)) % 2)
    rows = np.arange(256, dtype=np.uint8)[:, None]
    assert_agrees("tree", model, rows, on_host(model, rows, features="uint8"))


def check(fast, family, model, rows, board, **options):
    result = fast.run(model, board, inputs=rows, features=rows.dtype.name, **options)
    (assert_same_classes if result.class_only else assert_agrees)(family, model, rows, result.outputs)
    assert result.features == rows.dtype.name and result.cycles_max <= result.cycles_worst
    return result


@pytest.mark.parametrize(
    ("family", "dtype", "board", "options", "kernel"),
    [
        ("forest", "int16", M0, {"toolchain": "gcc"}, "trees_whole"),
        ("lightgbm", "int8", M7, {}, "trees_whole"),
        ("scaled_forest", "uint8", M33, {"optimize": "memory", "toolchain": "gcc"}, "trees_whole"),
        ("histogram_regressor", "int16", M0, {"optimize": "memory"}, "trees_whole"),
        ("full_forest", "int16", M4, {"optimize": "size", "class_only": True}, "trees_packed"),
        ("extra_trees", "uint8", M0, {"optimize": "size", "toolchain": "gcc"}, "trees_packed"),
        ("xgboost", "int16", M0, {"optimize": "size"}, "trees_indexed"),
        ("isolation", "int8", M4, {"optimize": "size"}, "trees_indexed"),
    ],
)
def test_the_chip_agrees_with_the_trainer(fast, family, dtype, board, options, kernel):
    x, y = readings([0, 100, 0, -3, 0], [1, 9, np.iinfo(dtype).max, 40, 2], classes=2)
    model = fit(family, x, y)
    result = check(fast, family, model, straining(model, x, dtype, 8), board, **options)
    assert kernel in [each.kernel for each in result.layers]


@pytest.mark.parametrize(
    ("dtype", "middles", "spreads", "features", "board", "toolchain", "clamps", "windows"),
    [
        ("int16", [60], [8], 101, M0, "zig", True, range(1)),
        ("int8", [60], [8], 39, M4, "gcc", True, range(1)),
        ("uint8", [120], [20], 150, M0, "gcc", False, range(9)),
        ("int16", [2048, -30000, 0, 32000], [300, 500, 200, 90], 7, M0, "zig", False, range(8, 60)),
        ("int16", [2048, -30000, 0, 32000], [300, 500, 200, 90], 7, M4, "gcc", False, range(8, 60)),
        ("int16", [0], [3000], 12, M33, "zig", False, [MOST_WINDOWS]),
    ],
)
def test_each_way_to_read_a_feature(
    fast, dtype, middles, spreads, features, board, toolchain, clamps, windows
):
    x, y = readings(middles, spreads, features, classes=7)
    trees = 320 if MOST_WINDOWS in windows else 50
    forest = RandomForestClassifier(trees, random_state=0).fit(x, y)
    reading = choose_reading(walk_of(forest, dtype, True), Tuning.of(cyclebook.load_board(board), "speed"))
    assert reading.clamps == clamps and len(reading.windows) in windows
    rows = straining(forest, x, dtype, 4)
    rows[0, -1] = np.iinfo(dtype).min  # past the row's last whole word
    check(fast, "forest", forest, rows, board, toolchain=toolchain, class_only=True)
    check(fast, "forest", forest, rows, board, toolchain=toolchain)


@pytest.mark.parametrize(
    "family", ["logistic", "bayes", "rbf", "mlp", "projected_forest", "platt_forest", "svm_regressor"]
)
def test_other_families_convert_to_float_first(family):
    x, y = readings([0, 900], [20, 300])
    model, rows = fit(family, x, y), x[:40].astype(np.int16)
    assert_agrees(family, model, rows, on_host(model, rows, features="int16"))
    converts = cyclebook.cost_of(model, features="int16")[0].layers[0].op == "CAST"
    assert converts == (family != "platt_forest")


def test_a_window_of_integers_and_a_linear_model_on_the_chip(fast):
    x, y = readings([0], [30], features=32)
    windows = x.clip(-128, 127).reshape(-1, 16, 2).astype(np.int8)
    model = make_pipeline(cyclebook.WindowFeatures(), StandardScaler(), LogisticRegression()).fit(windows, y)
    result = fast.run(model, M0, inputs=windows[:3], features="int8")
    assert result.outputs[0].tolist() == model.predict(windows[:3]).tolist()
    assert [each.op for each in result.layers[:2]] == ["CAST", "WINDOW_FEATURES"]


@pytest.fixture
def saved(tmp_path):
    x, y = readings([100], [9], classes=2)
    joblib.dump(fit("forest", x, y), path := tmp_path / "forest.joblib")
    return path, x


def test_a_calibration_that_follows_the_model_stays(saved):
    path, x = saved
    curves = b'{"method": "isotonic", "head": 1, "curves": [[[0, 0.4], [1, 1]]]}'
    path.write_bytes(path.read_bytes() + CALIBRATION_MARK + curves)
    whole, real = on_host(path, x.astype(np.uint8), features="uint8"), on_host(path, x.astype(np.float32))
    assert [each.tolist() for each in whole] == [each.tolist() for each in real]


@pytest.mark.parametrize("value", [2.5, 256, -1, np.nan, np.inf])
def test_a_row_that_the_type_cannot_hold_is_refused(fast, saved, value):
    path, x = saved
    x[7, 3] = value
    with pytest.raises(cyclebook.BadInput, match=rf"has {value}\S* in row 7, column 3.* from 0 to 255"):
        fast.run(path, M4, inputs=x, features="uint8")


def test_a_network_your_own_code_and_another_type_are_refused(fast, saved, tmp_path):
    with pytest.raises(cyclebook.BadInput, match="is a network, and --features"):
        cyclebook.cost_of("ds_cnn", features="int8")
    with pytest.raises(cyclebook.BadInput, match="one of float32, int16, int8, uint8, not 'int32'"):
        cyclebook.cost_of(saved[0], features="int32")
    (code := tmp_path / "code").mkdir()
    with pytest.raises(cyclebook.BadInput, match="--features works on a model's graph"):
        fast.run(code, M4, features="int16")


def test_an_export_takes_the_type(saved, tmp_path):
    done = command("export", saved[0], "-b", M0, "--out", tmp_path, "--features", "int16", "--json")
    header = (tmp_path / "forest.h").read_text()
    assert json_lines(done.stdout)[0]["features"] == "int16"
    assert "int16_t *forest_input(void)" in header and "The input is int16" in header


def test_the_gate_pairs_a_run_on_made_up_rows_with_a_suite(saved, tmp_path):
    (suite := tmp_path / "suite.toml").write_text(
        f'models = "forest.joblib"\nboards = "{M4}"\noptions = {{ features = "uint8", class_only = true }}\n'
    )
    options = "--on", "fast", "--class-only", "--features", "uint8", "--json"
    (run,) = json_lines(command("run", saved[0], "-b", M4, *options).stdout)
    assert run["made_up_rows"] and run["cycles_min"] < run["cycles_max"]
    (baseline := tmp_path / "baseline.jsonl").write_text(json.dumps(run))
    (again,) = cyclebook.run_suite(suite, on="fast", jobs=1)
    (results := tmp_path / "results.jsonl").write_text(again.model_dump_json(by_alias=True))
    (verdict,) = cyclebook.check(baseline, results)
    assert (verdict.variant, verdict.change) == ("class_only=true features=uint8", 0)
