"""Classical models give their trainers' answers: on the host for every family, and on the chips for each kernel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

import cyclebook
from estimators import FAMILIES, assert_agrees, fitted, hard_rows, on_host, scaled

M0, M4, M33, M7 = "nucleo_g0b1", "nucleo_l4r5", "nucleo_u575", "nucleo_h743"


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(depth=st.integers(1, 8), classes=st.integers(2, 6), seed=st.integers(0, 999))
def test_the_reference_agrees_with_the_trainer(family, depth, classes, seed):
    estimator, x = fitted(family, depth, classes, seed)
    rows = hard_rows(family, estimator, x, 40, seed)
    assert_agrees(family, estimator, rows, on_host(estimator, rows))


@pytest.mark.parametrize(
    ("family", "board", "options"),
    [
        ("tree", M0, {}),
        ("ranged_tree", M4, {"optimize": "size"}),
        ("forest", M0, {"toolchain": "gcc"}),
        ("forest", M4, {"optimize": "size"}),
        ("weighted_forest", M7, {}),
        ("histogram", M0, {"optimize": "size"}),
        ("xgboost", M33, {"optimize": "size"}),
        ("lightgbm", M4, {"toolchain": "gcc"}),
        ("isolation", M33, {}),
        ("boosting_regressor", M0, {}),
        ("projected_forest", M4, {}),
        ("logistic", M0, {}),
        ("scaled_bayes", M4, {}),
        ("poly", M33, {}),
        ("coupled_svm", M4, {}),
        ("neighbours", M4, {}),
        ("near_neighbours", M0, {}),
        ("tanh_mlp", M7, {}),
        ("platt_svm", M4, {}),
        ("isotonic_forest", M0, {}),
    ],
)
def test_the_chip_agrees_with_the_trainer_within_its_worst_case(fast, family, board, options):
    seed = len(family)
    estimator, x = fitted(family, depth=4, classes=2 + seed % 3, seed=seed)
    rows = hard_rows(family, estimator, x, 5, seed)
    result = fast.run(estimator, board, inputs=rows, **options)
    assert_agrees(family, estimator, rows, result.outputs)
    assert result.verified == "exact"
    assert result.cycles_min <= result.cycles <= result.cycles_max <= result.cycles_worst


@pytest.mark.parametrize(("board", "optimize"), [(M0, "speed"), (M4, "speed"), (M0, "size")])
def test_large_trees_on_many_features(fast, board, optimize):
    """Long branches, far features, thresholds in registers and tables, and more than a byte of leaves."""
    random = np.random.default_rng(1)
    x = random.normal(size=(900, 90)).astype(np.float32)
    x[:, ::2] = x[:, ::2].round()
    forest = RandomForestRegressor(36, max_features=3, max_samples=0.7, max_leaf_nodes=300, random_state=0)
    forest.fit(x, random.normal(size=len(x)))
    rows = hard_rows("forest_regressor", forest, x, 5)
    assert_agrees(
        "forest_regressor", forest, rows, fast.run(forest, board, inputs=rows, optimize=optimize).outputs
    )


def test_each_threshold_and_its_neighbours(fast):
    """The thresholds here are the trainer's own, in float64, on either side of zero and near 1e-7."""
    x = np.array([-3e4, -1.1, -3e-7, -1e-7, 1e-7, 3e-7, 6e-7, 0.1, 0.3, 7, 16777216, 16777220])[:, None]
    tree = DecisionTreeClassifier().fit(x, np.arange(len(x)))
    middle = tree.tree_.threshold[tree.tree_.children_left >= 0].astype(np.float32)
    edges = [np.nextafter(middle, np.float32(side)) for side in (-np.inf, np.inf)]
    rows = np.concatenate([middle, *edges, np.float32([0.0, -0.0, 1e-45, -1e-45])])[:, None]
    assert_agrees("tree", tree, rows, fast.run(tree, M0, inputs=rows).outputs)


@pytest.mark.parametrize("labels", [[2, 5, 9], ["walk", "run", "sit"]])
def test_a_shallow_forest_averages_its_trees_probabilities(labels):
    _, x = fitted("bayes", count=300)
    y = np.array(labels)[np.arange(len(x)) % 3]
    forest, rows = RandomForestClassifier(9, max_depth=3, random_state=0).fit(x, y), x.astype(np.float32)
    hard_votes = np.eye(3)[np.array([tree.predict(rows) for tree in forest.estimators_], int)].sum(0)
    assert (forest.classes_[hard_votes.argmax(1)] != forest.predict(rows)).any()
    assert_agrees("forest", forest, rows, on_host(forest, rows))


@pytest.mark.parametrize("classes", [2, 3])
def test_an_rbf_svm_with_default_gamma_behind_a_scaler(fast, classes):
    _, x = fitted("bayes", classes=classes)
    model = scaled(SVC()).fit(x, np.arange(len(x)) % classes)
    rows = hard_rows("rbf", model, x, 8)
    outputs = fast.run(model, M7, inputs=rows).outputs
    assert len(set(outputs[0])) == classes
    assert_agrees("rbf", model, rows, outputs)


@pytest.mark.parametrize("seed", range(6))
def test_ties_between_trees_fall_as_the_trainers_rounding_has_them(seed):
    random = np.random.default_rng(seed)
    x, y = random.integers(0, 3, (24, 3)).astype(np.float32), np.arange(24) % (2 + seed % 2)
    rows = np.stack(np.meshgrid(*[np.arange(3, dtype=np.float32)] * 3), -1).reshape(-1, 3)
    for model in (
        RandomForestClassifier(2 + seed, max_depth=2, random_state=seed),
        RandomForestClassifier(4 + 2 * seed, random_state=seed),
        GradientBoostingClassifier(n_estimators=2, max_depth=1, random_state=seed),
    ):
        assert_agrees("forest", model.fit(x, y), rows, on_host(model, rows))


def test_neighbours_that_crowd_one_point_of_the_grid_and_queries_far_off_it():
    random = np.random.default_rng(0)
    x = np.vstack([random.normal(0, 1e-5, (60, 3)), random.normal(0, 10, (20, 3))])
    model = KNeighborsClassifier(3).fit(x, random.integers(0, 3, len(x)))
    rows = np.vstack([random.normal(0, size, (20, 3)) for size in (1e-5, 10, 1e3)]).astype(np.float32)
    assert_agrees("neighbours", model, rows, on_host(model, rows))


def test_software_floats_round_as_the_hosts_do(fast):
    """A run holds the chip to the host bit for bit, here from subnormal products up to infinite ones."""
    random = np.random.default_rng(0)
    model = LinearRegression().fit(np.eye(2), np.eye(2, 60))
    model.coef_ = random.normal(size=(60, 2)) * 10.0 ** random.integers(-42, 19, (60, 1))
    model.coef_[::3, 1], model.coef_[0], model.intercept_ = -model.coef_[::3, 0], (1e37, 0), np.zeros(60)
    rows = (random.normal(size=(40, 2)) * 10.0 ** random.integers(-40, 17, (40, 1))).astype(np.float32)
    rows[::2, 1] = np.nextafter(rows[::2, 0], np.float32(0))
    (values,) = fast.run(model, M0, inputs=rows).outputs
    assert np.isinf(values).any() and ((values != 0) & (abs(values) < 1e-38)).any()
    np.testing.assert_array_equal(values, on_host(model, rows)[0])


def test_made_up_rows_spread_over_the_branches(fast):
    result = fast.run(fitted("scaled_forest", depth=6)[0], M4)
    assert "branches" in result.made_up_rows and result.samples == 32
    assert result.cycles_min < result.cycles < result.cycles_max
    assert len(np.unique(result.outputs[1], axis=0)) > 16


def test_a_near_tie_alone_takes_the_slow_way(fast):
    model, x = fitted("logistic", classes=2)
    ordinary, *borders = np.split(hard_rows("logistic", model, x, 9), 3)
    usual, tied = (fast.run(model, M4, inputs=rows) for rows in (ordinary, np.vstack(borders)))
    assert usual.made_up_rows is None
    assert usual.cycles_max <= usual.cycles_worst_without_tie < tied.cycles_max <= tied.cycles_worst


def test_analytic_costs():
    _, x = fitted("bayes")
    y = np.arange(len(x)) % 3
    svm, forest = SVC().fit(x, y), fitted("forest")[0]
    vectors = len(svm.support_)
    models = [
        LogisticRegression().fit(x / x.std(0), y),
        fitted("bayes")[0],
        svm,
        fitted("near_neighbours")[0],
        forest,
    ]
    assert [(cost.params, cost.macs) for cost in cyclebook.cost_of(models)] == [
        (3 * 6, 3 * 5),
        (2 * 3 * 5, 2 * 3 * 5),
        (vectors * (5 + 2) + 3, vectors * 5),
        (120 * 5, 120 * 5),
        (sum(tree.tree_.node_count for tree in forest), 0),
    ]
    (cost,) = cyclebook.cost_of(forest, M0)
    assert cost.fits and cost.cycles < cost.cycles_worst_without_tie < cost.cycles_worst


def test_trees_with_no_split(fast):
    forest = RandomForestClassifier(3, min_samples_split=9, random_state=0).fit(np.eye(4), [0, 1, 1, 1])
    for optimize in ("speed", "size"):
        result = fast.run(forest, M0, optimize=optimize)
        assert (result.verified, set(result.outputs[0])) == ("unchecked", {1})


def test_the_layers_are_timed_on_the_median_row(fast):
    rows = np.random.default_rng(0).normal(size=(200, 4))
    forest = RandomForestClassifier(20, random_state=0).fit(rows, rows.sum(1) > 0)
    result = fast.run(forest, "nucleo_l4r5", inputs=rows[:9])
    assert sum(layer.cycles for layer in result.layers) == pytest.approx(result.cycles, rel=0.1)


@pytest.mark.parametrize("family", ["full_forest", "histogram", "rbf"])
def test_the_estimate_is_near_a_run(fast, family):
    model, x = fitted(family, depth=8, features=12, count=300)
    (cost,) = cyclebook.cost_of(model, M4)
    assert cost.cycles == pytest.approx(fast.run(model, M4, inputs=x[:9].astype(np.float32)).cycles, rel=0.2)


def test_a_regressors_flash_leaves_out_what_only_a_tie_would_read(fast):
    rows = np.random.default_rng(0).normal(size=(400, 12))
    model = SVR().fit(rows, rows.sum(1))
    (cost,) = cyclebook.cost_of(model, M4)
    assert abs(cost.flash_bytes - fast.run(model, M4).flash_bytes) <= cost.flash_margin_bytes


def test_exponentials_with_no_fpu_are_priced_as_integer_work(fast):
    model, x = fitted("rbf", features=4, count=300)
    (cost,), rows = cyclebook.cost_of(model, "nucleo_g0b1"), x[:9].astype(np.float32)
    assert cost.cycles == pytest.approx(fast.run(model, "nucleo_g0b1", inputs=rows).cycles, rel=0.3)
