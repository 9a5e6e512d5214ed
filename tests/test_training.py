"""Stopping, scoring, callbacks, warm starts and the internal split."""

import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from small_tables import ROOT, classification, ranking, regression, rmse, same_model
from spread_tables import ThreadPeers

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor
from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.training.holdout import hold_out
from fastgbdt.training.problem import Problem, Table

X, y = regression(noise=1.0)
X_val, y_val = regression(seed=1, noise=1.0)
VALIDATION = {"X_val": X_val, "y_val": y_val}


def history(model, *arguments, **options):
    rounds = []
    model.fit(*arguments, callbacks=[rounds.append], **options)
    return rounds


def test_an_integer_means_that_many_rounds_on_all_rows():
    model = GBDTRegressor(n_estimators=150).fit(X, y)
    assert model.n_iter_ == len(model.train_score_) == 150
    assert model.validation_score_.size == 0
    assert model.model_.forest.nodes["count"][0] == len(y)


def test_stopping_waits_for_the_patience_and_keeps_the_best_round():
    model = GBDTRegressor(n_estimators=1000, n_iter_no_change=7)
    rounds = history(model, X, y, **VALIDATION)
    scores = [latest.validation_score for latest in rounds]
    assert [latest.number for latest in rounds] == list(range(1, model.n_iter_ + 8))
    assert model.n_iter_ == np.argmin(scores) + 1
    assert model.validation_score_.tolist() == scores[: model.n_iter_]
    assert model.train_score_.tolist() == [r.train_score for r in rounds[: model.n_iter_]]
    fixed = GBDTRegressor(n_estimators=model.n_iter_).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), fixed.predict(X))


def test_tol_no_patience_and_no_stopping():
    assert len(history(GBDTRegressor(tol=1e9, n_iter_no_change=3), X, y)) == 3
    patient = GBDTRegressor(n_estimators=150, n_iter_no_change=None)
    assert len(history(patient, X, y, **VALIDATION)) == 150 > patient.n_iter_
    watched = GBDTRegressor(n_estimators=150, early_stopping=False).fit(X, y, **VALIDATION)
    assert watched.n_iter_ == len(watched.validation_score_) == 150


def test_no_round_is_kept_if_none_helps():
    model = GBDTRegressor().fit(X, y, X_val=X, y_val=-y)
    assert model.n_iter_ == 0
    np.testing.assert_allclose(model.predict(X), y.mean())
    assert model.apply(X).shape == (len(X), 0)
    assert list(model.staged_predict(X)) == []
    assert same_model(model, pickle.loads(pickle.dumps(model)))


def test_every_form_of_scoring_stops_at_the_same_round():
    weight = np.random.default_rng(0).uniform(1, 2, len(y_val))
    forms = [
        "neg_mean_absolute_error",
        metrics.mean_absolute_error,
        metrics.get_scorer("neg_mean_absolute_error"),
    ]
    forms.append(lambda y, p, sample_weight: -np.average(abs(y - p), weights=sample_weight))
    models = [
        GBDTRegressor(scoring=form).fit(X, y, sample_weight_val=weight, **VALIDATION)
        for form in forms
    ]
    assert len({model.n_iter_ for model in models}) == 1
    assert models[0].n_iter_ > 5
    for model in models:
        expected = metrics.mean_absolute_error(y_val, model.predict(X_val), sample_weight=weight)
        assert abs(model.validation_score_[-1]) == pytest.approx(expected)


@pytest.mark.parametrize("form", ["roc_auc", metrics.roc_auc_score, metrics.get_scorer("roc_auc")])
def test_scoring_sees_the_callers_labels(form):
    labels, held = (np.where(target > 0, "yes", "no") for target in (y, y_val))
    model = GBDTClassifier(scoring=form).fit(X, labels, X_val=X_val, y_val=held)
    expected = metrics.roc_auc_score(held, model.predict_proba(X_val)[:, 1])
    assert model.validation_score_[-1] == pytest.approx(expected)
    assert expected > 0.85


def test_a_scoring_function_may_not_ignore_weights():
    with pytest.raises(ParameterError, match="sample_weight"):
        GBDTRegressor(scoring=lambda y, p: 0.0).fit(X, y, np.arange(1, len(y) + 1))


def test_time_and_callbacks_stop_training():
    assert GBDTRegressor(n_estimators=10**9, max_time=1e-9).fit(X, y).n_iter_ == 1
    model = GBDTRegressor(n_estimators=50).fit(X, y, callbacks=[lambda r: r.number == 4])
    assert model.n_iter_ == model.params_["n_estimators"] == 4


def test_verbose_draws_a_progress_bar(capsys):
    GBDTRegressor(n_estimators=12, verbose=True).fit(X, y)
    assert "12/12" in capsys.readouterr().err


def test_pilots_get_a_bar_but_no_callbacks(capsys):
    seen = []
    model = GBDTRegressor(verbose=True).fit(X, y, callbacks=[seen.append])
    pilots, last_run = capsys.readouterr().err.split("Boosting", 1)
    assert re.search(r"Pilots: [1-9]\d*round.*held-out loss", pilots)
    assert f"{model.n_iter_}/{model.n_iter_}" in last_run
    assert [latest.number for latest in seen] == list(range(1, model.n_iter_ + 1))


def raising(error, at):
    def callback(latest):
        if latest.number == at:
            raise error

    return [callback]


def test_an_interrupt_keeps_the_finished_rounds():
    model = GBDTRegressor(n_estimators=50, warm_start=True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, callbacks=raising(KeyboardInterrupt, 5))
    assert same_model(model, GBDTRegressor(n_estimators=5).fit(X, y))
    assert same_model(model.fit(X, y), GBDTRegressor(n_estimators=50).fit(X, y))


def test_a_failed_refit_changes_nothing():
    model = GBDTRegressor(n_estimators=5).fit(X, y)
    before = dict(vars(model))
    with pytest.raises(RuntimeError):
        model.fit(X[:, :2], y, callbacks=raising(RuntimeError, 3))
    with pytest.raises(DataError):
        model.fit(X[:, :2], y * np.nan)
    assert vars(model) == before


@pytest.mark.parametrize(
    ("kind", "target", "params"),
    [
        (GBDTRegressor, y, {"subsample": 0.5, "max_features": 0.5}),
        (GBDTRegressor, y, {"loss": "huber", "split_method": "exact"}),
        (GBDTRegressor, y, {"early_stopping": True, "n_iter_no_change": None}),
        (GBDTRegressor, y, {"offset_column": 3}),
        (GBDTClassifier, np.digitize(y, [-1, 1]), {"subsample": 0.5}),
        (GBDTClassifier, y > 0, {"loss": "adaboost", "max_depth": 1}),
    ],
)
def test_fifty_rounds_and_fifty_more_equal_a_hundred(kind, target, params):
    first = kind(n_estimators=50, warm_start=True, **params).fit(X, target)
    resumed = pickle.loads(pickle.dumps(first)).set_params(n_estimators=100).fit(X, target)
    assert same_model(resumed, kind(n_estimators=100, **params).fit(X, target))


def test_a_warm_start_refuses_another_problem():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = GBDTClassifier(n_estimators=5, warm_start=True).fit(frame, y > 0)
    for table in (frame.assign(e=1), frame.drop(columns="d"), frame.assign(d="text")):
        with pytest.raises(DataError, match="columns of the earlier fit"):
            model.fit(table, y > 0)
    with pytest.raises(ParameterError, match="classes"):
        model.fit(frame, np.where(y > 0, 1, 2))
    with pytest.raises(ParameterError, match="Raise n_estimators"):
        model.set_params(n_estimators=4).fit(frame, y > 0)
    model.set_params(n_estimators=9).fit(frame[list("dcba")], y > 0)
    assert same_model(model, GBDTClassifier(n_estimators=9).fit(frame, y > 0))


def table_of(ids, **targets):
    return Table(ids[:, None], Targets(np.zeros((1, len(ids))), row_ids=ids, **targets))


def split(table, fraction, seed, strata):
    [fold] = hold_out(Problem(None, table), fraction, 1, seed, strata)
    return fold.train, fold.validation


def test_folds_share_no_rows_and_leave_each_class_in_training():
    strata = np.repeat([0, 1, 2], [400, 2, 1])
    folds = hold_out(Problem(None, table_of(np.arange(403))), 0.25, 4, 0, strata)
    held = np.concatenate([fold.validation.row_ids for fold in folds])
    assert len(folds) == 4
    assert len(set(held)) == len(held) == 400
    assert all(set(strata[fold.train.row_ids]) == {0, 1, 2} for fold in folds)


def test_the_split_takes_each_stratums_share():
    strata = np.repeat([0, 1, 2, 3], [5000, 100, 2, 1])
    table = table_of(np.arange(len(strata)))
    train, held = split(table, 0.2, 0, strata)
    assert np.bincount(strata[held.row_ids], minlength=4).tolist() == [1000, 20, 1, 0]
    assert sorted([*train.row_ids, *held.row_ids]) == table.row_ids.tolist()
    assert 0.1 < np.isin(split(table, 0.2, 1, strata)[1].row_ids, held.row_ids).mean() < 0.3


def test_the_split_keeps_queries_whole():
    query = np.repeat(np.arange(20), np.arange(1, 21))
    table = table_of(np.arange(len(query)), query_start=np.arange(21).cumsum())
    for part, n_queries in zip(split(table, 0.25, 0, query * 0), (15, 5), strict=True):
        present = np.unique(query[part.row_ids])
        assert len(present) == n_queries
        np.testing.assert_array_equal(np.diff(part.targets.query_start), present + 1)


def test_the_split_does_not_depend_on_how_machines_share_the_rows():
    ids, strata = np.arange(3000), np.arange(3000) // 1100
    parts, board, barrier = np.split(ids, [0, 700]), [None] * 3, threading.Barrier(3, timeout=30)

    def held_by(rank):
        table = table_of(parts[rank], peers=ThreadPeers(rank, board, barrier))
        return split(table, 0.1, 5, strata[parts[rank]])[1].row_ids

    with ThreadPoolExecutor(3) as pool:
        held = np.concatenate(list(pool.map(held_by, range(3))))
    np.testing.assert_array_equal(held, split(table_of(ids), 0.1, 5, strata)[1].row_ids)


def test_queries_come_in_any_order_and_type():
    X, y, qid = ranking()
    model = GBDTRanker(n_estimators=20).fit(X, y, qid=qid)
    mixed = np.arange(len(y)).reshape(-1, 10).T.ravel()  # each query's own order stays
    names = pd.Series([f"q{query:03}" for query in qid[mixed]])
    assert same_model(model, GBDTRanker(n_estimators=20).fit(X[mixed], y[mixed], qid=names))
    assert model.score(X[mixed], y[mixed], qid=names) == model.score(X, y, qid=qid) > 0.95
    with pytest.raises(DataError, match="qid_val"):
        model.fit(X, y, qid=qid, X_val=X, y_val=y)


def test_a_ranker_learns_from_rows_sorted_by_relevance():
    X, y, qid = ranking()
    order = np.argsort(-y)
    model = GBDTRanker().fit(X[order], y[order], qid=qid[order])
    X, y, qid = ranking(seed=1)
    assert model.score(X, y, qid=qid) > 0.9


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5}])
def test_class_weights_multiply_row_weights(class_weight):
    X, y = classification(n_classes=3)
    factors = 1 / np.bincount(y) if class_weight == "balanced" else np.array([5, 1, 1])
    np.testing.assert_allclose(
        GBDTClassifier(n_estimators=5, class_weight=class_weight).fit(X, y).predict_proba(X),
        GBDTClassifier(n_estimators=5).fit(X, y, factors[y]).predict_proba(X),
    )


@pytest.mark.parametrize("key", [True, "True", "true"])
def test_a_boolean_class_is_weighted_as_python_or_json_spells_it(key):
    X, y = classification()
    np.testing.assert_allclose(
        GBDTClassifier(n_estimators=5, class_weight={key: 5}).fit(X, y > 0).predict_proba(X),
        GBDTClassifier(n_estimators=5).fit(X, y > 0, 1 + 4 * y).predict_proba(X),
    )


def test_several_targets_keep_their_names_and_order():
    targets = pd.DataFrame({"up": y, "down": -y})
    model = GBDTRegressor().fit(X, targets)
    assert model.model_.output_names == ("up", "down")
    assert rmse(targets.to_numpy(), model.predict(X)) < 1.2
    with pytest.raises(DataError, match="same columns"):
        model.fit(X, targets, X_val=X, y_val=targets[["down", "up"]])


def test_the_manuals_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)
    names = {}
    for block in blocks:
        exec(block, names)
    assert "PRUNED" in {trial.state.name for trial in names["study"].trials}
