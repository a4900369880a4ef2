"""Fitted classical models, rows that strain them, and the comparison with their trainers."""

import warnings

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from cyclebook.model.files import load_model
from cyclebook.model.interface import Interface
from cyclebook.toolchain.host import Reference

PROBABILITY_TOLERANCE = 1e-4
CALIBRATED_TOLERANCE = 1e-3
VALUE_TOLERANCE = 1e-4  # of the largest prediction


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def calibrated(estimator, method):
    return CalibratedClassifierCV(estimator, method=method, cv=2)


QUIET = {"verbose": -1, "n_jobs": 1, "min_child_samples": 3}
# Each makes an estimator from a depth, which is a degree, a k or a width where there are no trees.
TREES = {
    "tree": lambda d: tree.DecisionTreeClassifier(max_depth=d),
    "forest": lambda d: ensemble.RandomForestClassifier(12, max_depth=d),
    "full_forest": lambda d: ensemble.RandomForestClassifier(2 * d),
    "weighted_forest": lambda d: ensemble.RandomForestClassifier(6, max_depth=d, class_weight="balanced"),
    "extra_trees": lambda d: ensemble.ExtraTreesClassifier(8, max_depth=d),
    "scaled_forest": lambda d: scaled(ensemble.RandomForestClassifier(6, max_depth=d)),
    "ranged_tree": lambda d: make_pipeline(
        MinMaxScaler(), RobustScaler(), tree.DecisionTreeClassifier(max_depth=d)
    ),
    "boosting": lambda d: ensemble.GradientBoostingClassifier(n_estimators=5, max_depth=d),
    "histogram": lambda d: ensemble.HistGradientBoostingClassifier(
        max_iter=5, max_depth=d, min_samples_leaf=3
    ),
    "xgboost": lambda d: XGBClassifier(n_estimators=6, max_depth=d, n_jobs=1),
    "lightgbm": lambda d: LGBMClassifier(n_estimators=6, max_depth=d, **QUIET),
    "isolation": lambda d: ensemble.IsolationForest(n_estimators=10, max_samples=8 * d, max_features=0.8),
    "tree_regressor": lambda d: tree.DecisionTreeRegressor(max_depth=d),
    "forest_regressor": lambda d: ensemble.RandomForestRegressor(6, max_depth=d),
    "extra_regressor": lambda d: ensemble.ExtraTreesRegressor(6, max_depth=d),
    "boosting_regressor": lambda d: ensemble.GradientBoostingRegressor(n_estimators=8, max_depth=d),
    "histogram_regressor": lambda d: ensemble.HistGradientBoostingRegressor(
        loss="poisson", max_iter=6, max_depth=d
    ),
    "xgboost_regressor": lambda d: XGBRegressor(n_estimators=6, max_depth=d, n_jobs=1),
    "lightgbm_regressor": lambda d: LGBMRegressor(n_estimators=6, max_depth=d, **QUIET),
}
OTHERS = {
    "logistic": lambda d: scaled(linear_model.LogisticRegression(C=d)),
    "sgd": lambda d: scaled(linear_model.SGDClassifier("log_loss", alpha=0.01 * d)),
    "ridge": lambda d: linear_model.RidgeClassifier(d),
    "lda": lambda d: LinearDiscriminantAnalysis(),
    "linear_svm": lambda d: make_pipeline(MaxAbsScaler(), svm.LinearSVC(C=d)),
    "bayes": lambda d: GaussianNB(),
    "scaled_bayes": lambda d: scaled(PCA(3, whiten=True), GaussianNB()),
    "rbf": lambda d: scaled(svm.SVC(C=d)),
    "poly": lambda d: scaled(svm.SVC(kernel="poly", degree=min(d, 4), coef0=1, break_ties=True)),
    "sigmoid": lambda d: scaled(svm.NuSVC(nu=0.3, kernel="sigmoid")),
    "linear_kernel": lambda d: scaled(svm.SVC(kernel="linear")),
    "coupled_svm": lambda d: scaled(svm.SVC(C=d, kernel=("rbf", "linear")[d % 2], probability=True)),
    "one_class": lambda d: scaled(svm.OneClassSVM(nu=0.3)),
    "neighbours": lambda d: scaled(neighbors.KNeighborsClassifier(d)),
    "near_neighbours": lambda d: neighbors.KNeighborsClassifier(d, weights="distance", p=1 + d % 2),
    "mlp": lambda d: scaled(neural_network.MLPClassifier((3 * d, 5), max_iter=15, learning_rate_init=0.03)),
    "tanh_mlp": lambda d: scaled(PCA(3), neural_network.MLPClassifier((d + 8,), "tanh", max_iter=15)),
    "projected_forest": lambda d: scaled(PCA(3), ensemble.RandomForestClassifier(5, max_depth=d)),
    "search": lambda d: GridSearchCV(scaled(svm.SVC()), {"svc__C": [1, d]}, cv=2),
    "platt_svm": lambda d: scaled(calibrated(svm.SVC(C=d), "sigmoid")),
    "platt_bayes": lambda d: calibrated(GaussianNB(), "sigmoid"),
    "platt_forest": lambda d: calibrated(TREES["forest"](d), "sigmoid"),
    "platt_sgd": lambda d: calibrated(OTHERS["sgd"](d), "sigmoid"),
    "isotonic_logistic": lambda d: calibrated(OTHERS["logistic"](d), "isotonic"),
    "isotonic_linear": lambda d: calibrated(scaled(svm.LinearSVC(C=d)), "isotonic"),
    "isotonic_forest": lambda d: calibrated(ensemble.RandomForestClassifier(5, max_depth=d), "isotonic"),
    "platt_boosting": lambda d: calibrated(TREES["boosting"](d), "sigmoid"),
    "linear_regressor": lambda d: scaled(PCA(3), StandardScaler(), linear_model.Ridge(d)),
    "svm_regressor": lambda d: scaled(svm.SVR(C=d)),
    "neighbours_regressor": lambda d: neighbors.KNeighborsRegressor(d, weights="distance"),
    "mlp_regressor": lambda d: scaled(neural_network.MLPRegressor(hidden_layer_sizes=(4 * d,), max_iter=15)),
}
FAMILIES = TREES | OTHERS
LABELS = [np.arange(9), np.array([2, 5, 9, 11, 20, 21, 40, 77, 78]), np.array(list("walkingto"), object)]


def fitted(family, depth=3, classes=3, seed=0, features=5, count=120):
    """An estimator and its rows. The features' scales run from 1e-7 to 1e3, and trees get some NaN and repeats."""
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    x = random.normal(size=(classes, features))[y] + random.normal(size=(count, features))
    if family in TREES:
        x[:, 0] = x[:, 0].round()
        x[:, 1] *= 1e-7
    x[:, 2] = 1e3 * x[:, 2] + 1e5 * (seed % 2)
    if takes_nan(family) and seed % 2:
        x[random.random(x.shape) < 0.1] = np.nan
    estimator = FAMILIES[family](depth)
    estimator.set_params(**{name: seed for name in estimator.get_params() if name.endswith("random_state")})
    labels = LABELS[0 if family == "xgboost" else seed % 3]
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(x, y + random.random(count) if "regressor" in family else labels[y]), x


def takes_nan(family):
    return family in TREES and not family.startswith("boosting")


def hard_rows(family, estimator, x, count, seed=0):
    """Ordinary rows; rows on thresholds and their neighbours, or on the borders between classes; rows with NaN."""
    random = np.random.default_rng(seed)

    def ordinary():
        picked = x[random.integers(len(x), size=count)]
        return (picked + random.normal(size=picked.shape) * np.nanstd(x, 0) / 2).astype(np.float32)

    rows = [ordinary()]
    if family in TREES:
        rows.append(_on_thresholds(estimator, ordinary(), random))
    elif "regressor" not in family and "forest" not in family:
        rows += _on_borders(estimator, ordinary(), ordinary())
    if takes_nan(family):
        nans = np.copysign(np.nan, random.normal(size=rows[0].shape)).astype(np.float32)
        rows.append(np.where(random.random(nans.shape) < 0.3, nans, ordinary()))
    return np.concatenate(rows)


def _on_thresholds(estimator, rows, random):
    splits = next(each for each in load_model(estimator).operations if hasattr(each, "forest")).forest.splits
    splits = splits[abs(splits["threshold"]) < 1e30]
    for row in rows if len(splits) else ():
        for split in random.choice(splits, 2 * len(row)):
            row[split["feature"]] = np.nextafter(
                split["threshold"], split["threshold"] + np.float32(random.choice([-1e9, 0, 1e9]))
            )
    return rows


def _on_borders(estimator, inside, outside):
    """Halves the gap between rows of different classes until float32 can go no closer."""
    wanted = estimator.predict(inside.astype(float))
    for _ in range(26):
        middle = (inside + outside) / 2
        same = (estimator.predict(middle.astype(float)) == wanted)[:, None]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    return [inside, outside]


def on_host(model, rows, **interface):
    """The outputs of the reference, to which every run holds the chip bit for bit."""
    graph = load_model(model, Interface(**interface))
    reference = Reference(graph)
    runs = [reference.run([row]) for row in rows]
    first, *rest = (np.stack([run[t].reshape(t.sample_shape) for run in runs]) for t in graph.outputs)
    return [first if graph.labels is None else graph.labels[first], *rest]


def assert_same_classes(family, estimator, rows, outputs):
    (classes,) = outputs
    with warnings.catch_warnings(action="ignore"):
        expected = estimator.predict(rows if family in TREES else rows.astype(float))
    assert classes.tolist() == expected.tolist()


def assert_agrees(family, estimator, rows, outputs):
    rows = rows if family in TREES else rows.astype(float)
    with warnings.catch_warnings(action="ignore"):
        expected = estimator.predict(rows)
        probabilities = estimator.predict_proba(rows) if hasattr(estimator, "predict_proba") else None
    assert outputs[0].shape == expected.shape
    if "regressor" in family:
        np.testing.assert_allclose(outputs[0], expected, rtol=0, atol=VALUE_TOLERANCE * abs(expected).max())
        return
    assert np.flatnonzero(outputs[0] != expected).tolist() == []
    assert len(outputs) == 1 + (probabilities is not None)
    if probabilities is not None:
        tolerance = (
            CALIBRATED_TOLERANCE if family.startswith(("platt", "isotonic")) else PROBABILITY_TOLERANCE
        )
        np.testing.assert_allclose(outputs[1], probabilities, rtol=0, atol=tolerance)
