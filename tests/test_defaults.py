"""The automatic mode, and the blends, smoothing and noise that it uses."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from small_tables import classification, ranking, regression, rmse, same_fit, same_model

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor
from fastgbdt.errors import ParameterError
from fastgbdt.forest import LEAF
from fastgbdt.training import fit
from fastgbdt.training.pilots import Pilot

X, y = regression(600, noise=1.0)
X_new, y_new = regression(3000, seed=1, noise=1.0)
SHALLOW, DEEP = {"max_depth": 2, "pace": 2}, {"max_depth": 5, "pace": 1}


def members(model):
    return [model.params_ | member for member in model.params_["blend"] or [{}]]


def test_the_default_beats_plain_boosting():
    automatic, plain = GBDTRegressor().fit(X, y), GBDTRegressor(n_estimators=100).fit(X, y)
    assert rmse(automatic.predict(X_new), y_new) < 0.98 * rmse(plain.predict(X_new), y_new)
    assert automatic.n_iter_ == len(automatic.train_score_) == len(automatic.validation_score_)


def test_an_integer_n_estimators_adds_nothing():
    params = GBDTRegressor(n_estimators=3).fit(X, y).params_
    assert (params["blend"], params["leaf_smoothing"], params["threshold_noise"]) == (None, 0, 0)


@pytest.mark.parametrize("seed", range(4))
def test_pure_noise_gives_the_constant(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(X).assign(code=rng.integers(150, size=len(X)).astype(str))
    noise = rng.normal(size=len(X))
    model = GBDTRegressor().fit(frame, noise)
    np.testing.assert_allclose(model.predict(frame), noise.mean())
    assert same_fit(model, GBDTRegressor(**model.params_).fit(frame, noise))
    rare = noise > 1
    np.testing.assert_allclose(
        GBDTClassifier().fit(frame, rare).predict_proba(frame)[:, 1], rare.mean()
    )


@pytest.mark.parametrize(("n_rows", "n_rare"), [(20_000, 40), (1000, 20)])
def test_a_clear_signal_in_a_few_rare_rows_is_not_taken_for_noise(n_rows, n_rare):
    rare = np.arange(2 * n_rows) % n_rows < n_rare
    for seed in range(6):
        table = np.random.default_rng(seed).normal(size=(len(rare), 10))
        table[rare, :2] += 1.2
        model = GBDTClassifier().fit(table[:n_rows], rare[:n_rows])
        assert roc_auc_score(rare[n_rows:], model.decision_function(table[n_rows:])) > 0.7


def test_unique_ids_cost_no_accuracy():
    def with_ids(table, first):
        return pd.DataFrame(table).assign(id=[f"row {first + i}" for i in range(len(table))])

    error = rmse(GBDTRegressor().fit(with_ids(X, 0), y).predict(with_ids(X_new, 600)), y_new)
    assert error < 1.01 * rmse(GBDTRegressor().fit(X, y).predict(X_new), y_new)


def test_rare_levels_are_learned_without_their_own_targets():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=1000), rng.integers(1000, size=8000)
    frame = pd.DataFrame({"code": codes.astype(str)})
    target = effects[codes] + rng.normal(size=8000)
    model = GBDTRegressor().fit(frame[:4000], target[:4000])
    fresh = rmse(model.predict(frame[4000:]), target[4000:])
    assert fresh < 0.85 * target.std()
    # Had the rows seen their own targets, training would look far better than fresh rows.
    assert np.sqrt(2 * model.train_score_[-1]) > 0.93 * fresh
    forest = model.model_.forest
    assert len(forest.set_words) < forest.nodes["set_size"].sum() / 3


@pytest.mark.parametrize(
    ("kind", "target", "given"),
    [
        (GBDTRegressor, y, {}),
        (GBDTRegressor, y, {"loss": "absolute_error"}),
        (GBDTRegressor, y, {"loss": "huber", "early_stopping": True}),
        (GBDTRegressor, y, {"loss": "quantile", "quantile": [0.2, 0.8]}),
        (GBDTRegressor, np.exp(y / y.std()), {"loss": "gamma"}),
        (GBDTClassifier, y > np.median(y), {"loss": "adaboost"}),
        (GBDTClassifier, np.digitize(y, np.quantile(y, [0.3, 0.7])), {}),
    ],
)
def test_every_loss_learns_and_is_reproduced(kind, target, given):
    model = kind(**given).fit(X, target)
    assert model.train_score_[-1] < 0.9 * model.train_score_[0]
    assert same_fit(model, kind(**model.params_, n_jobs=1).fit(X, target))


def test_far_quantiles_are_shifted_to_cover_fresh_rows():
    def table(n_rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(n_rows, 10))
        return x, 2 * x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=n_rows)

    fresh, truth = table(4000, 1)
    model = GBDTRegressor(loss="quantile", quantile=[0.05, 0.95]).fit(*table(1000, 0))
    coverage = (truth[:, None] <= model.predict(fresh)).mean(axis=0)
    np.testing.assert_allclose(coverage, [0.05, 0.95], atol=0.02)


def test_a_warm_start_does_not_shift_twice():
    given = {"loss": "quantile", "quantile_shift": [0.5]}
    model = GBDTRegressor(**given, n_estimators=3, warm_start=True).fit(X, y)
    model.set_params(n_estimators=6).fit(X, y)
    unshifted = GBDTRegressor(loss="quantile", n_estimators=6).fit(X, y)
    np.testing.assert_allclose(model.predict(X), unshifted.predict(X) + 0.5, atol=1e-9)


def test_the_ranker_learns():
    table, grade, qid = ranking()
    assert GBDTRanker().fit(table, grade, qid=qid).score(table, grade, qid=qid) > 0.9


@pytest.mark.parametrize(
    "given",
    [
        {"learning_rate": 0.03, "max_depth": 2, "subsample": 0.7, "leaf_smoothing": 0.0},
        {"learning_rate": 0.6, "max_leaf_nodes": 5, "max_features": 1.0, "threshold_noise": 0.0},
        {"split_method": "exact", "min_samples_leaf": 40, "l2_regularization": 0.0, "blend": None},
    ],
)
def test_the_callers_values_stay(given):
    model = GBDTRegressor(**given).fit(X, y)
    assert all(given.items() <= member.items() for member in members(model))
    assert rmse(model.predict(X_new), y_new) < 0.7 * y_new.std()


def test_a_validation_set_decides_the_last_round():
    rounds = []
    model = GBDTRegressor().fit(X, y, X_val=X_new, y_val=y_new, callbacks=[rounds.append])
    assert model.n_iter_ == min(rounds, key=lambda latest: latest.validation_score).number
    assert model.validation_score_[-1] == pytest.approx(rmse(model.predict(X_new), y_new) ** 2 / 2)
    assert same_model(model, GBDTRegressor(**model.params_).fit(X, y, X_val=X_new, y_val=y_new))


def test_a_warm_start_keeps_the_earlier_trees():
    model = GBDTRegressor(n_estimators=5, warm_start=True).fit(X, y)
    before = model.predict(X_new)
    model.set_params(n_estimators="auto").fit(X, y)
    np.testing.assert_array_equal(list(model.staged_predict(X_new))[4], before)
    assert rmse(model.predict(X_new), y_new) < 0.8 * rmse(before, y_new)


def test_an_interrupt_among_the_pilots_leaves_the_best_of_them(monkeypatch):
    def step(pilot, real=Pilot.step):
        if pilot.n_rounds == 8:
            raise KeyboardInterrupt
        real(pilot)

    monkeypatch.setattr(Pilot, "step", step)
    model = GBDTRegressor()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.score(X_new, y_new) > 0.4


def test_pilots_leave_time_for_the_last_run(monkeypatch):
    class Clock:
        now = time.monotonic()

        def monotonic(self):
            self.now += 100
            return self.now

    monkeypatch.setattr(fit, "time", Clock())
    model = GBDTRegressor(max_time=3000).fit(X, y)
    assert 5 < model.n_iter_ < 30
    assert model.score(X_new, y_new) > 0.5


def test_a_blend_is_the_mean_of_its_models():
    model = GBDTRegressor(blend=[SHALLOW, DEEP], n_estimators=30).fit(X, y)
    parts = [GBDTRegressor(max_depth=d, n_estimators=n).fit(X, y) for d, n in [(2, 20), (5, 10)]]
    mean = np.mean([part.predict(X_new) for part in parts], axis=0)
    np.testing.assert_allclose(model.predict(X_new), mean, atol=1e-6)
    assert model.train_score_[-1] == pytest.approx(rmse(model.predict(X), y) ** 2 / 2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"blend": [SHALLOW], "max_depth": 3}, "max_depth cannot take effect"),
        ({"blend": [{"pace": 0}]}, "pace in blend"),
        ({"blend": [{"loss": "huber"}]}, "blend must be"),
        ({"threshold_noise": 1.0, "split_method": "exact"}, "threshold_noise cannot"),
    ],
)
def test_settings_without_effect_are_refused(given, message):
    with pytest.raises(ParameterError, match=message):
        GBDTRegressor(**given).fit(X, y)


def test_smoothing_shortens_each_step_down_the_tree():
    one_tree = {"n_estimators": 1, "learning_rate": 1.0, "max_depth": 3}
    plain = GBDTRegressor(**one_tree).fit(X, y).model_.forest
    smooth = GBDTRegressor(**one_tree, leaf_smoothing=50).fit(X, y).model_.forest
    nodes = plain.nodes

    def mean(i):
        if nodes[i]["feature"] == LEAF:
            return plain.values[i, 0]
        children = nodes[i]["left"] + np.arange(2)
        return np.average([mean(child) for child in children], weights=nodes["count"][children])

    def check(i, expected):
        if nodes[i]["feature"] == LEAF:
            assert smooth.values[i, 0] == pytest.approx(expected)
            return
        for child in nodes[i]["left"] + np.arange(2):
            n = nodes[child]["count"]
            check(child, expected + (mean(child) - mean(i)) * n / (n + 50))

    check(0, mean(0))


def test_noise_moves_a_doubtful_threshold_and_not_a_clear_one():
    x = np.repeat(np.arange(100.0), 40)[:, None]
    noise = np.random.default_rng(0).normal(size=len(x))

    def thresholds(target):
        stumps = [
            GBDTRegressor(n_estimators=1, max_depth=1, threshold_noise=1.0, random_state=seed)
            for seed in range(10)
        ]
        return [stump.fit(x, target).model_.forest.nodes["threshold"][0] for stump in stumps]

    assert np.ptp(thresholds(x[:, 0] / 200 + noise)) > 10
    assert np.ptp(thresholds(1.0 * (x[:, 0] > 30))) <= 3


def test_many_classes_share_each_tree():
    table, labels = classification(n_classes=4)
    model = GBDTClassifier().fit(table, labels)
    assert model.model_.forest.leaf_width == 4
    assert log_loss(labels, model.predict_proba(table)) < 0.7 * np.log(4)
