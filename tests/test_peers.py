"""A fit whose rows are spread over threads that stand for machines, against a fit on one."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from threading import Barrier, BrokenBarrierError

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from spread_tables import N_ROWS, ThreadPeers, labels_of, mixed_frame, raw_scores, weights

from fastgbdt import GBDTClassifier, GBDTRegressor
from fastgbdt.errors import DataError
from fastgbdt.training import derivatives
from fastgbdt.training.intake import Given

X, Y = mixed_frame()
# Parts of uneven sizes, dealt out of order. With `weights()`, machine 1 has no row that counts.
CUTS, OWNERS = np.array([0, 1, 700, 2000, 2001, 4500, N_ROWS]), np.array([2, 1, 0, 3, 2, 0])
FIXED = {"split_method": "hist", "n_estimators": 12, "random_state": 3}


def fit_parts(estimator, parts):
    """Each machine's estimator. `parts` has each one's X, y, weights and part sizes."""
    table, barrier = [None] * len(parts), Barrier(len(parts), timeout=20)

    def fit(rank):
        *arguments, sizes = parts[rank]
        given = Given(
            *arguments, peers=ThreadPeers(rank, table, barrier), part_sizes=np.array(sizes)
        )
        try:
            own = deepcopy(estimator).set_params(n_jobs=1 + rank % 2)
            return own._fit(given, Given(None, None), None)
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(len(parts)) as pool:
        futures = [pool.submit(fit, rank) for rank in range(len(parts))]
    futures.sort(key=lambda future: isinstance(future.exception(), BrokenBarrierError))
    return [future.result() for future in futures]


def assert_same_fit(estimator, X, y, weight=None, cuts=CUTS):
    parts = []
    for rank in range(OWNERS.max() + 1):
        rows = np.flatnonzero(np.repeat(rank == OWNERS, np.diff(cuts)))
        own_weight = None if weight is None else weight[rows]
        sizes = np.diff(cuts) * (rank == OWNERS)
        parts.append((getattr(X, "iloc", X)[rows], y[rows], own_weight, sizes))
    machines = fit_parts(estimator, parts)
    alone = estimator.fit(X, y, weight)
    assert len(alone.model_.forest.nodes) > 3 * alone.n_iter_ > 0
    for machine in machines:
        assert machine.model_.schema == alone.model_.schema
        assert machine.model_.settings == alone.model_.settings
        np.testing.assert_array_equal(raw_scores(machine, X), raw_scores(machines[0], X))
    np.testing.assert_allclose(raw_scores(machines[0], X), raw_scores(alone, X), 1e-9, 1e-9)
    np.testing.assert_allclose(machines[0].train_score_, alone.train_score_, 1e-9)
    np.testing.assert_allclose(machines[0].validation_score_, alone.validation_score_, 1e-9)


class OwnLoss:
    def value(self, y, scores):
        return np.sqrt(1 + (scores - y) ** 2)

    def gradient(self, y, scores):
        return (scores - y) / self.value(y, scores)


@pytest.mark.parametrize("weight", [None, weights()], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.6, "max_features": 0.5},
        {"max_depth": None, "max_leaf_nodes": 40, "min_samples_leaf": 1},
        {"max_bins": 1000, "l1_regularization": 0.5, "ccp_alpha": 1e-3},
        {"monotonic_cst": {"a": 1}, "interaction_cst": [["a", "code"], ["b", "few"]]},
        {"loss": "poisson", "offset_column": "a"},
        {"loss": "gamma"},
        {"loss": "tweedie", "split_criterion": "gradient"},
        {"loss": OwnLoss()},
        {"early_stopping": True, "scoring": "r2", "n_iter_no_change": 2},
    ],
    ids=lambda params: "-".join(params),
)
def test_regression(params, weight):
    y = np.exp(Y / 3) if "loss" in params else Y
    assert_same_fit(GBDTRegressor(**FIXED | params), X, y, weight)


@pytest.mark.parametrize("strategy", ["per_class", "vector"])
def test_several_outputs(strategy):
    fixed = FIXED | {"multi_strategy": strategy, "subsample": 0.8}
    assert_same_fit(GBDTRegressor(**fixed), X, np.c_[Y, X.a**2], weights())
    assert_same_fit(GBDTClassifier(**fixed, class_weight="balanced"), X, labels_of(Y))


@pytest.mark.parametrize("weight", [None, weights()], ids=["plain", "weighted"])
@pytest.mark.parametrize("loss", ["log_loss", "exponential", "adaboost"])
def test_two_classes(loss, weight):
    estimator = GBDTClassifier(**FIXED, loss=loss, early_stopping=True, scoring="roc_auc")
    assert_same_fit(estimator, X, Y > 1, weight)


def test_all_machines_go_class_by_class_if_one_is_long(monkeypatch):
    monkeypatch.setattr(derivatives, "ROWS_A_THREAD", 1000)
    assert_same_fit(GBDTClassifier(**FIXED), X, np.digitize(Y, np.quantile(Y, [0.3, 0.7])))


def test_a_class_of_zero_weight_leaves_every_machine():
    assert_same_fit(GBDTClassifier(**FIXED, class_weight={"last": 0}), X, labels_of(Y))


def test_automatic_settings():
    assert_same_fit(GBDTRegressor(learning_rate=0.5, random_state=0), X, Y, weights())


def test_copies_on_other_machines_stay_with_their_originals():
    twice = np.tile(np.arange(N_ROWS // 2), 2)
    assert_same_fit(GBDTRegressor(**FIXED, early_stopping=True), X.iloc[twice], Y[twice])


def test_sampled_edges_and_large_nodes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10 * N_ROWS, 5)).astype(np.float32)
    X[:, 2] = X[:, 2] > 1  # soon constant in a node, so that its cells are left unwritten
    y = X[:, 0] * X[:, 1] + 3 * X[:, 2] + rng.normal(size=len(X)) > 0
    assert_same_fit(GBDTClassifier(**FIXED), X, y, cuts=10 * CUTS)


def test_sums_too_fine_to_pack():
    weight = np.where(np.arange(N_ROWS) % 2, 1e-9, 1)
    assert_same_fit(GBDTClassifier(**FIXED), X, Y > 1, weight)


def test_a_tree_takes_a_sum_a_level_and_three_more(monkeypatch):
    calls, reduce = [], ThreadPeers.reduce

    def counted(peers, *arguments):
        calls.append(peers.rank)
        return reduce(peers, *arguments)

    def count_sums(n_estimators):
        calls.clear()
        estimator = GBDTClassifier(**FIXED | {"n_estimators": n_estimators}, max_depth=4)
        part = X[["a", "b"]], Y > 1, None
        fit_parts(estimator, [(*part, [N_ROWS, 0]), (*part, [0, N_ROWS])])
        return calls.count(0)

    monkeypatch.setattr(ThreadPeers, "reduce", counted)
    assert count_sums(12) - count_sums(2) == 10 * (4 + 3)


def test_sparse_columns_that_are_dense_on_one_machine():
    rng = np.random.default_rng(0)
    density = np.linspace(0, 0.3, N_ROWS)[:, None] * rng.random(30)
    X = sparse.csr_array(rng.normal(size=density.shape) * (rng.random(density.shape) < density))
    assert_same_fit(GBDTRegressor(**FIXED), X, X @ rng.normal(size=30), weights())


def fit_halves(first, second):
    y = np.arange(len(first), dtype=float)
    parts = [
        (pd.DataFrame({"x": column}), y, None, np.roll([len(y), 0], rank))
        for rank, column in enumerate([first, second])
    ]
    return fit_parts(GBDTRegressor(**FIXED), parts)[0].model_.schema.columns[0]


@pytest.mark.parametrize(
    ("first", "second", "kind", "levels"),
    [
        ([None, None], [1.5, 2.5], "number", ()),
        ([np.nan, np.nan], ["a", "b"], "category", ("a", "b")),
        ([True, False], [3, 4], "number", ()),
        ([1, 2], pd.Categorical([2, 3]), "category", (1, 2, 3)),
    ],
)
def test_kinds_are_merged(first, second, kind, levels):
    column = fit_halves(first, second)
    assert (column.kind, column.levels) == (kind, levels)


def test_kinds_that_cannot_be_merged_are_refused():
    with pytest.raises(DataError, match=r"'x'.*datetime and number"):
        fit_halves([1, 2], pd.to_datetime(["2020-01-01", "2021-01-01"]))
