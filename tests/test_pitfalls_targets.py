"""Ways in which boosting libraries mishandle targets, weights and settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import KFold, cross_val_score
from small_tables import classification, regression, rmse, same_model

from fastgbdt import GBDTClassifier, GBDTRegressor, load
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.forest import LEAF

X, y = regression()
X_new, y_new = regression(4000, seed=1)
WEIGHT = np.random.default_rng(0).uniform(0.5, 2, len(y))


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e20, 0), (1, 1e9)])
def test_a_rescaled_target_gives_the_same_fit(scale, shift):
    moved = GBDTRegressor().fit(X, y * scale + shift).predict(X)
    assert_allclose((moved - shift) / scale, GBDTRegressor().fit(X, y).predict(X), atol=1e-3)


@pytest.mark.parametrize("stands_apart", [False, True])
def test_one_huge_target_leaves_the_others_their_precision(stands_apart):
    X, y = regression(2000)
    X[0], y[0] = 50 if stands_apart else X[0], 1e6
    model = GBDTRegressor().fit(X, y)
    assert rmse(y[1:], model.predict(X[1:])) < 0.3
    assert same_model(GBDTRegressor(**model.params_).fit(X, y), model)


@pytest.mark.parametrize("kind", [GBDTRegressor, GBDTClassifier])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_targets_and_weights_must_be_finite(kind, bad):
    target, spoiled = (y > 0) * 1.0, np.append(np.sign(y[1:]) + 1, bad)
    with pytest.raises(DataError, match="y contains"):
        kind().fit(X, spoiled)
    with pytest.raises(DataError, match="y_val"):
        kind().fit(X, target, X_val=X, y_val=spoiled)
    with pytest.raises(DataError, match="sample_weight contains"):
        kind().fit(X, target, spoiled)


def test_impossible_weights_and_targets_are_refused():
    with pytest.raises(DataError, match="negative"):
        GBDTRegressor().fit(X, y, WEIGHT - 1)
    with pytest.raises(DataError, match="zero"):
        GBDTRegressor().fit(X, y, WEIGHT * 0)
    for loss, target in [("poisson", y), ("tweedie", y), ("gamma", np.maximum(y, 0))]:
        with pytest.raises(DataError, match=f"(?i){loss}"):
            GBDTRegressor(loss=loss).fit(X, target)


@pytest.mark.parametrize("params", [{}, {"subsample": 0.5, "class_weight": "balanced"}])
def test_zero_weight_is_the_same_as_leaving_the_row_out(params):
    kept = np.arange(len(y)) % 3 > 0
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        c=np.where(kept, y.round(), 99).astype(str)
    )
    labels = np.where(kept, y > 0, 5)
    assert same_model(
        GBDTClassifier(**params).fit(frame, labels, WEIGHT * kept),
        GBDTClassifier(**params).fit(frame[kept], labels[kept], WEIGHT[kept]),
    )


@pytest.mark.parametrize("scale", [1e-8, 1e307])
def test_the_scale_of_the_weights_does_not_matter(scale):
    scaled = GBDTClassifier().fit(X, y > 0, WEIGHT * scale)
    assert_allclose(
        scaled.predict_proba(X), GBDTClassifier().fit(X, y > 0, WEIGHT).predict_proba(X)
    )
    assert same_model(GBDTRegressor().fit(X, y, np.full(len(y), scale)), GBDTRegressor().fit(X, y))


def test_tiny_and_constant_tables():
    for seed in range(5):
        X_30, y_30 = regression(30, seed)
        assert GBDTRegressor().fit(X_30, y_30).score(X_new, y_new) > 0.5
        assert GBDTClassifier().fit(X_30, y_30 > 0).score(X_new, y_new > 0) > 0.75
    assert_allclose(GBDTRegressor().fit(X, np.full(len(y), 3.3)).predict(X), 3.3)
    assert_allclose(GBDTRegressor().fit(X * 0, y).predict(X), y.mean())


@pytest.mark.parametrize("classes", [["no", "yes"], [False, True], [-1, 1], [3, 70], [0.0, 2.0]])
def test_labels_of_any_type_give_one_model(classes):
    def fit(classes):
        labels, held = (np.take(classes, target > 0) for target in (y, y_new))
        return GBDTClassifier().fit(X, labels, X_val=X_new, y_val=held.tolist())

    model, coded = fit(classes), fit([0, 1])
    assert_array_equal(model.predict_proba(X), coded.predict_proba(X))
    assert_array_equal(model.predict(X), np.take(classes, coded.predict(X)), strict=True)


def test_a_validation_set_may_lack_a_class_but_not_add_one():
    X, y = classification(n_classes=3)
    model = GBDTClassifier().fit(X, y * 10, X_val=X[y > 0], y_val=y[y > 0] * 10)
    assert model.score(X, y * 10) > 0.9
    with pytest.raises(DataError, match="label 30"):
        model.fit(X, y * 10, X_val=X, y_val=y * 10 + 10)


def test_a_class_with_one_row_stays_in_training():
    labels = np.append(2, y[1:] > 0)
    for seed in range(4):
        model = GBDTClassifier(early_stopping=True, validation_fraction=0.6, random_state=seed)
        assert model.fit(X, labels).predict_proba(X[:1])[0, 2] > 1e-4


@pytest.mark.parametrize("params", [{}, {"n_estimators": 30}])
def test_rare_classes_and_bursts_never_do_worse_than_the_constant(params):
    X, _ = regression(5000)
    rare = X[:, 0] > np.sort(X[:, 0])[-6]
    for labels in (rare, np.where(rare, 2, X[:, 1] > 0)):
        prior = np.tile(np.bincount(labels) / len(X), (len(X), 1))
        fitted = GBDTClassifier(**params).fit(X, labels).predict_proba(X)
        assert metrics.log_loss(labels, fitted) <= metrics.log_loss(labels, prior)
    for counts in (rare * 1000.0, np.round(1e9 * np.exp(X[:, 0]))):
        fitted = GBDTRegressor(loss="poisson", **params).fit(X, counts).predict(X)
        assert metrics.d2_tweedie_score(counts, fitted, power=1) >= 0


def test_a_quantile_of_a_mostly_constant_target_is_learned():
    X, y = regression(2000)
    target = np.where(X[:, 0] > 1.5, 10 + y, 0)
    for quantile in (0.1, 0.5, 0.9):
        model = GBDTRegressor(loss="quantile", quantile=quantile).fit(X, target)
        assert np.median(model.predict(X[X[:, 0] > 1.7])) > 10


def test_a_high_quantile_covers_fresh_rows():
    X_new, y_new = regression(4000, seed=99, noise=1.0)
    models = [
        GBDTRegressor(loss="quantile", quantile=0.95).fit(*regression(1000, seed, noise=1.0))
        for seed in range(3)
    ]
    assert 0.925 < np.mean([y_new <= model.predict(X_new) for model in models]) < 0.98


def test_quantiles_never_cross():
    model = GBDTRegressor(loss="quantile", quantile=[0.45, 0.5, 0.55]).fit(X, y)
    assert model.predict(X_new).shape == (len(X_new), 3)
    assert (np.diff(model.predict(3 * X_new)) >= 0).all()


def test_an_offset_column_carries_exposure():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(1, 200, 2000)
    frame = pd.DataFrame({"x": rng.integers(2, size=2000), "log_exposure": np.log(exposure)})
    counts = rng.poisson(exposure * np.where(frame["x"], 0.2, 0.1))
    model = GBDTRegressor(loss="poisson", offset_column="log_exposure")
    assert cross_val_score(model, frame, counts, cv=KFold(2)).min() > 0.8
    model.fit(frame, counts)
    assert np.exp(model.model_.forest.base_score) == pytest.approx(0.15, rel=0.05)
    assert_allclose(model.predict({"x": [0, 1], "log_exposure": [0, 1]}), [0.1, 0.2 * np.e], 0.05)
    with pytest.raises(DataError, match="log_exposure"):
        model.predict(frame[["x"]])


@pytest.mark.parametrize("split_method", ["hist", "exact"])
def test_min_samples_leaf_counts_rows(split_method):
    model = GBDTClassifier(n_estimators=30, min_samples_leaf=17, split_method=split_method)
    for leaves in model.fit(X, y > 0, WEIGHT**12).apply(X).T:
        assert np.unique(leaves, return_counts=True)[1].min() >= 17


def along_column(rows, column):
    grid = np.repeat(rows[:, None, :], 60, axis=1)
    grid[:, :, column] = np.linspace(-3, 3, 60)
    return grid.reshape(-1, rows.shape[1])


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
)
def test_monotone_constraints_hold_under_every_loss(loss):
    model = GBDTRegressor(loss=loss, monotonic_cst=[0, 1, 0, 0]).fit(X, np.exp(y / 3))
    steps = np.diff(model.predict(along_column(X[:40], 1)).reshape(40, -1))
    assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize("loss", ["log_loss", "exponential", "adaboost"])
def test_monotone_constraints_hold_for_two_classes(loss):
    model = GBDTClassifier(loss=loss, monotonic_cst={1: -1}).fit(X, y < 0)
    assert np.diff(model.decision_function(along_column(X[:40], 1)).reshape(40, -1)).max() <= 0


def test_constraints_apply_to_the_callers_columns():
    def frame(rows):
        return pd.DataFrame(
            {"x": rows[:, 0], "c": np.where(rows[:, 2] > 0, "a", "b"), "z": rows[:, 1]}
        )

    for constraint in ({"z": 1}, [0, 0, 1]):
        model = GBDTRegressor(monotonic_cst=constraint).fit(frame(X), y)
        assert np.diff(model.predict(frame(along_column(X[:40], 1))).reshape(40, -1)).min() >= 0
    with pytest.raises(ParameterError, match="'c', which is categorical"):
        GBDTRegressor(monotonic_cst=[0, 1, 0]).fit(frame(X), y)


@pytest.mark.parametrize("params", [{}, {"n_estimators": 300}])
def test_a_validation_set_decides_the_round_that_is_saved(params, tmp_path):
    noisy = y + np.random.default_rng(5).normal(size=len(y)) * 2
    rounds = []
    model = GBDTRegressor(**params)
    model.fit(X, noisy, X_val=X_new, y_val=y_new, callbacks=[rounds.append]).save(
        tmp_path / "m.fgb"
    )
    loaded = load(tmp_path / "m.fgb")
    errors = [rmse(y_new, stage) for stage in loaded.staged_predict(X_new)]
    assert np.argmin(errors) + 1 == loaded.n_iter_ < len(rounds)
    assert loaded.validation_score_[-1] == min(latest.validation_score for latest in rounds)
    assert (loaded.model_.forest.nodes["feature"] != LEAF).any()


@pytest.mark.parametrize(
    "params",
    [
        {"max_bins": 16, "split_method": "exact"},
        {"quantile": 0.5},
        {"huber_quantile": 0.9, "loss": "quantile"},
        {"power": 1.5, "loss": "poisson"},
        {"l1_regularization": 1.0, "loss": "absolute_error"},
        {"tol": 0.1, "n_estimators": 10},
        {"n_iter_no_change": 5, "early_stopping": False},
        {"validation_fraction": 0.2, "n_estimators": 10},
        {"scoring": "neg_mean_absolute_error", "n_estimators": 10},
        {"monotonic_cst": {0: 1}, "offset_column": 0},
        {"monotonic_cst": [1, 0]},
    ],
)
def test_a_setting_that_cannot_take_effect_is_an_error(params):
    with pytest.raises(ParameterError, match=next(iter(params))):
        GBDTRegressor(**params).fit(X, np.exp(y))


def test_settings_that_the_data_defeats_are_errors():
    X, y = classification(n_classes=3)
    for name, value in [("monotonic_cst", {0: 1}), ("offset_column", 0), ("class_weight", {7: 2})]:
        with pytest.raises(ValueError, match=name):
            GBDTClassifier(**{name: value}).fit(X, y)
    with pytest.raises(ParameterError, match="validation_fraction"):
        GBDTClassifier(validation_fraction=0.3).fit(X, y, X_val=X, y_val=y)
    with pytest.raises(DataError, match="X_val and y_val"):
        GBDTClassifier().fit(X, y, sample_weight_val=WEIGHT)
    assert GBDTClassifier(n_estimators=2, random_state=1, n_jobs=3).fit(X, y).n_iter_ == 2
