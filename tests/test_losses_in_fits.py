"""Whole fits under each loss, against scikit-learn and against the constant model."""

import re
from pathlib import Path

import numpy as np
import pytest
import small_tables
from loss_cases import NewtonPseudoHuber, OwnSoftmax, PseudoHuber
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance
from sklearn.tree import DecisionTreeClassifier

from fastgbdt import GBDTClassifier, GBDTRegressor

CLASSIC = small_tables.CLASSIC | {"n_estimators": 30}


def table(n=600):
    """Features that float32 holds exactly, as scikit-learn rounds to it; a target; weights."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4)).astype(np.float32).astype(float)
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + rng.standard_t(3, n) / 2, rng.uniform(0.5, 2, n)


def test_exponential_loss_matches_scikit_learn():
    X, y, weight = table()
    ours = GBDTClassifier(loss="exponential", **CLASSIC).fit(X, y > 0, weight)
    theirs = GradientBoostingClassifier(loss="exponential", n_estimators=30).fit(X, y > 0, weight)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(("depth", "rate"), [(1, 1.0), (2, 0.5), (3, 1.0)])
def test_adaboost_gives_scikit_learns_labels(depth, rate):
    X, y, weight = table()
    settings = CLASSIC | {"max_depth": depth, "learning_rate": rate}
    ours = GBDTClassifier(loss="adaboost", **settings).fit(X, y > 0, weight)
    tree = DecisionTreeClassifier(max_depth=depth)
    theirs = AdaBoostClassifier(tree, n_estimators=30, learning_rate=rate).fit(X, y > 0, weight)
    assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))


def test_adaboost_ends_at_a_perfect_tree():
    X = table()[0]
    assert GBDTClassifier(loss="adaboost", **CLASSIC).fit(X, X[:, 0] > 0).n_iter_ == 1


@pytest.mark.parametrize(
    ("loss", "options", "level"),
    [("absolute_error", {}, 0.5), ("huber", {}, 0.5), ("quantile", {"quantile": 0.9}, 0.9)],
)
def test_robust_losses_come_within_a_percent_of_scikit_learn(loss, options, level):
    X, y, _ = table(2000)
    ours = GBDTRegressor(loss=loss, **options, **CLASSIC).fit(X, y)
    theirs = GradientBoostingRegressor(loss=loss, n_estimators=30, random_state=0).fit(X, y)
    losses = [mean_pinball_loss(y, model.predict(X), alpha=level) for model in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


@pytest.mark.parametrize("factor", [1e-6, 1e20])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson", "gamma", "tweedie"])
def test_a_rescaled_target_gives_the_same_fit(loss, factor):
    X, y, _ = table()
    plain, scaled = (
        GBDTRegressor(loss=loss, n_estimators=10).fit(X, np.abs(y) * unit).predict(X) / unit
        for unit in (1, factor)
    )
    assert_allclose(scaled, plain, rtol=1e-6)


@pytest.mark.parametrize("rate", [0.1, 1.0])
def test_default_steps_never_do_worse_than_the_constant(rate):
    X, y, _ = table(5000)
    rare = np.argsort(y)[-6:]
    counts, labels = np.zeros(5000), (y > 0).astype(int)
    counts[rare], labels[rare] = 1e6, [2, 2, 2, 3, 3, 4]
    settings = {"n_estimators": 20, "learning_rate": rate}
    constant = mean_poisson_deviance(counts, np.full(5000, counts.mean()))
    for stage in GBDTRegressor(loss="poisson", **settings).fit(X, counts).staged_predict(X):
        assert mean_poisson_deviance(counts, stage) < constant
    for classes in (labels, labels // 4):
        constant = log_loss(classes, np.tile(np.bincount(classes) / 5000, (5000, 1)))
        for stage in GBDTClassifier(**settings).fit(X, classes).staged_predict_proba(X):
            assert log_loss(classes, stage) < constant


def test_own_losses_fit_with_or_without_second_derivatives():
    X, y, _ = table()
    searched, newton = (
        PseudoHuber().value(y, GBDTRegressor(loss=loss, n_estimators=30).fit(X, y).predict(X))
        for loss in (PseudoHuber(), NewtonPseudoHuber())
    )
    assert max(searched.mean(), newton.mean()) < PseudoHuber().value(y, np.median(y)).mean() / 2
    classes = np.digitize(y, [-1, 1])
    model = GBDTClassifier(loss=OwnSoftmax(), n_estimators=10).fit(X, classes)
    assert model.score(X, classes) > 0.75


def test_own_newton_steps_do_not_run_away_where_the_loss_is_straight():
    X, y, _ = table()
    model = GBDTRegressor(loss=NewtonPseudoHuber(), n_estimators=50).fit(X, 1000 * y)
    assert model.score(X, 1000 * y) > 0.5


def test_the_documented_loss_runs():
    page = (Path(__file__).parents[1] / "docs" / "losses.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["share_covered"] == pytest.approx(0.8, abs=0.07)
