import numpy as np
import pytest
import scipy.sparse
from engine import FullScan, assert_same_forest, boost, make_booster, walk
from random_forests import reference_scores
from sklearn.tree import DecisionTreeRegressor

from fastgbdt.forest import LEAF

METHODS = ["hist", "exact"]


def awkward_table(rng, n_rows, n_distinct=None):
    """Continuous, tied, binary, mostly zero and infinite columns, with gaps in some."""
    X = rng.normal(size=(n_rows, 7))
    X[:, 1] = np.round(X[:, 1] * 3)
    X[:, 2] = X[:, 2] > 0.5
    X[:, 3] *= rng.random(n_rows) < 0.1
    X[:, 4] = np.where(abs(X[:, 4]) > 2, np.sign(X[:, 4]) * np.inf, X[:, 4])
    X[:, 6] = X[:, 6] > 0
    if n_distinct:
        X = np.round(X * n_distinct / 10)
    signal = np.sin(3 * X[:, 0]) + X[:, 1] / 4 * X[:, 2] + X[:, 3]
    for column in (1, 5, 6):
        X[rng.random(n_rows) < rng.choice([0, 0.05, 0.4]), column] = np.nan
    return X, signal + np.isnan(X[:, 5]) + rng.choice([0.1, 3]) * rng.normal(size=n_rows)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("method", METHODS)
def test_every_split_is_the_best_of_a_full_scan(method, seed):
    rng = np.random.default_rng(seed)
    X, y = awkward_table(rng, rng.choice([12, 150, 700]), 40 if method == "hist" else None)
    loss = rng.choice(["squared_error", "log_loss"])
    if loss == "log_loss":
        y = y > np.median(y)
    elif seed % 3 == 0:
        y = np.column_stack([y, 50 * rng.normal(size=len(y)) + y])
    weight = rng.lognormal(size=len(y)) if seed % 2 else None
    l1, l2, min_rows = rng.choice([0, 0, 0.3]), rng.choice([0, 2]), int(rng.choice([1, 1, 5]))
    signs = tuple(map(int, rng.integers(-1, 2, 7))) if seed % 5 == 0 else None
    booster = make_booster(
        scipy.sparse.csr_array(X) if seed % 4 == 1 else X,
        y,
        loss=loss,
        weight=weight,
        split_method=method,
        max_depth=4,
        min_samples_leaf=min_rows,
        l1_regularization=l1,
        l2_regularization=l2,
        monotonic_cst=signs,
        subsample=rng.choice([1, 0.7]),
        multi_strategy="vector",
        learning_rate=0.3,
    )
    rounds = []
    for _ in range(2):
        g = booster._derivatives.residual.T.copy()
        h = np.ones_like(g) * (1 if weight is None else (weight / weight.mean())[:, None])
        h = booster._derivatives.curvature.T.copy() if loss == "log_loss" else h
        rounds.append(booster.boost())
        rows = np.flatnonzero(booster._grower.leaf_of_row[0] >= 0)
        scan = FullScan(X, g, h, min_rows, l1, l2, signs)
        scan.check_tree(rounds[-1].nodes, rows, 4, 1e-11 if method == "exact" else 3e-4)
    scores = reference_scores(booster.start.followed_by(rounds), X)
    np.testing.assert_array_equal(booster._scores.T, scores)


@pytest.mark.parametrize("max_leaves", [None, 2, 23])
def test_exact_tree_equals_scikit_learns(max_leaves):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 5)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    shape = {"max_depth": 7, "max_leaf_nodes": max_leaves, "min_samples_leaf": 9}
    forest = boost(X, y, split_method="exact", learning_rate=1, n_threads=3, **shape)
    fresh = rng.normal(size=(2000, 5)).astype(np.float32)
    expected = DecisionTreeRegressor(**shape).fit(X, y).predict(fresh)
    np.testing.assert_allclose(reference_scores(forest, fresh)[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("subsample", [1, 0.5])
def test_exact_tree_of_a_long_table_equals_scikit_learns(subsample):
    """Here large nodes' rows are found by their masks, and small ones' by their labels."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400_001, 2)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    shape = {"max_depth": 8, "min_samples_leaf": 50}
    options = {"split_method": "exact", "subsample": subsample, "n_threads": 2}
    booster = make_booster(X, y, learning_rate=1, **options, **shape)
    forest = booster.start.followed_by([booster.boost()])
    rows = booster._grower.leaf_of_row[0] >= 0
    expected = DecisionTreeRegressor(**shape).fit(X[rows], y[rows]).predict(X[rows][:2000])
    np.testing.assert_allclose(reference_scores(forest, X[rows][:2000])[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("shift", [-10, 0, 10])
def test_exact_search_parts_every_pair_of_rows(shift):
    """Deep nodes lie within one slice, where only the presorted rows show a split."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 1)) + shift, rng.normal(size=3000)
    forest = boost(X, y, split_method="exact", learning_rate=1)
    np.testing.assert_allclose(reference_scores(forest, X)[:, 0], y, atol=1e-11)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sparse", [False, True])
def test_counts_and_leaf_values_are_true_in_large_nodes(method, sparse):
    """Counts past 4,095 outgrow the bits that share a lane with the gradients."""
    rng = np.random.default_rng(1)
    X, y = awkward_table(rng, 60_000)
    y = y > 1
    matrix = scipy.sparse.csr_array(X) if sparse else X
    options = {"max_leaf_nodes": 30, "min_samples_leaf": 700, "n_threads": 4, "learning_rate": 1}
    forest = boost(matrix, y, loss="log_loss", split_method=method, **options)
    prior = y.mean()
    for index, _, rows in walk(forest.nodes, X, np.arange(len(y))):
        assert forest.nodes[index]["count"] == len(rows) >= 700
        if forest.nodes[index]["feature"] == LEAF:
            newton_step = (y[rows].mean() - prior) / (prior * (1 - prior))
            assert forest.values[index, 0] == pytest.approx(newton_step, abs=1e-11)
    assert (forest.nodes["feature"] == LEAF).sum() == 30


@pytest.mark.parametrize(
    "options",
    [
        {"max_leaf_nodes": 50},
        {"max_depth": 7, "subsample": 0.6, "max_features": 0.5},
        {"max_leaf_nodes": 20, "split_method": "exact", "subsample": 0.8},
        {"max_depth": 5, "multi_strategy": "vector", "max_bins": 700},
    ],
)
def test_threads_and_storage_do_not_change_the_model(options):
    X, y = awkward_table(np.random.default_rng(2), 25_000)
    options = {"loss": "log_loss", "categorical": [1], **options}
    y = np.digitize(y, [-1, 0, 1])
    alone = boost(X, y, 3, **options)
    for n_threads in (2, 7):
        assert_same_forest(boost(X, y, 3, n_threads=n_threads, **options), alone)
    assert_same_forest(boost(scipy.sparse.csr_array(X), y, 3, **options), alone)


@pytest.mark.parametrize("method", METHODS)
def test_pruning_equals_scikit_learns(method):
    rng = np.random.default_rng(3)
    X = rng.integers(0, 100, (2000, 3)).astype(float)
    y, weight = np.sin(X[:, 0] / 9) + rng.normal(size=2000), rng.random(2000)
    shape = {"max_depth": 6, "ccp_alpha": 0.003, "min_samples_leaf": 5}
    booster = make_booster(X, y, weight=weight, split_method=method, learning_rate=1, **shape)
    trees = booster.boost()
    tree = DecisionTreeRegressor(**shape).fit(X, y, sample_weight=weight)
    assert len(trees.nodes) == tree.tree_.node_count < 60
    np.testing.assert_allclose(reference_scores(trees, X)[:, 0], tree.predict(X), atol=1e-10)
    np.testing.assert_allclose(booster._scores[0], tree.predict(X), atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_a_pure_node_is_not_split(method):
    X = np.random.default_rng(4).normal(size=(9000, 4))
    X[:, 2] = X[:, 2] > 0
    for loss in ("squared_error", "log_loss"):
        forest = boost(X, X[:, 2], 5, loss=loss, split_method=method, max_depth=5)
        assert forest.nodes["feature"].tolist() == [2, LEAF, LEAF] * 5


@pytest.mark.parametrize("outlier", [1e6, 1e12])
def test_an_outlier_does_not_blur_the_other_rows(outlier):
    X = np.random.default_rng(5).integers(0, 50, (3000, 2)).astype(float)
    y = np.sin(X[:, 0] / 5)
    X[0, 1], y[0] = 99, outlier
    forest = boost(X, y, init="zero", learning_rate=1, max_leaf_nodes=60)
    np.testing.assert_allclose(reference_scores(forest, X)[1:, 0], y[1:], atol=0.05)


def test_a_few_huge_weights_do_not_blur_the_other_rows():
    X = np.random.default_rng(5).integers(0, 50, (3000, 1)).astype(float)
    y, weight = np.sin(X[:, 0] / 5), np.where(np.arange(3000) < 5, 1e11, 1)
    forest = boost(X, y, weight=weight, learning_rate=1)
    np.testing.assert_allclose(reference_scores(forest, X)[:, 0], y, atol=1e-5)


def test_faint_rows_do_not_draw_the_splits():
    """A fifth of the rows have weights that round to nothing, and gradients that do not."""
    rng = np.random.default_rng(5)
    X = rng.integers(0, 10, (100_000, 2)).astype(float)
    is_faint = X[:, 1] > 7
    y = (X[:, 0] > 4) + rng.normal(size=len(X)) + 5 * is_faint
    forest = boost(X, y, weight=np.where(is_faint, 3e-4, 1), max_depth=2)
    assert forest.nodes[["feature", "threshold"]][0].item() == (0, 4.5)
    assert forest.nodes["gain"][1:].max() < 200


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [2.0**-800, 2.0**300])
def test_the_scale_of_the_target_does_not_change_the_splits(method, scale):
    X, y = awkward_table(np.random.default_rng(5), 500)
    plain, scaled = (boost(X, y * s, 2, split_method=method, max_depth=4) for s in (1, scale))
    np.testing.assert_array_equal(scaled.nodes["threshold"], plain.nodes["threshold"])
    np.testing.assert_array_equal(scaled.values, plain.values * scale)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("row", range(3))
def test_exact_search_parts_a_rare_value_from_the_zeros_of_a_sparse_column(sign, row):
    rng = np.random.default_rng(5)
    x = rng.random(60_000) * (rng.random(60_000) < 0.9)
    x[row] = -1
    X, y = sign * x[:, None], np.sign(x)
    forest = boost(scipy.sparse.csr_array(X), y, split_method="exact", learning_rate=1)
    np.testing.assert_allclose(reference_scores(forest, X)[:, 0], y, atol=1e-9)


def test_the_best_set_of_levels_is_found():
    rng = np.random.default_rng(6)
    for n_levels in (3, 40, 255, 256, 3000):
        codes = rng.permutation(np.arange(30 * n_levels) % n_levels)
        y = rng.permutation(np.arange(n_levels) % 2)[codes].astype(float)
        X = codes[:, None].astype(float)
        forest = boost(X, y, categorical=[0], max_depth=1, learning_rate=1)
        np.testing.assert_allclose(reference_scores(forest, X)[:, 0], y, atol=1e-9)


def test_a_branch_keeps_to_one_group_of_columns():
    X = np.random.default_rng(7).normal(size=(3000, 4))
    groups = ((0, 1), (1, 2), (3,))
    forest = boost(X, X.prod(axis=1) + X.sum(axis=1), 12, max_depth=4, interaction_cst=groups)
    branches = set()
    for start in forest.tree_start[:-1]:
        stack = [(0, frozenset())]
        while stack:
            index, used = stack.pop()
            node = forest.nodes[start + index]
            if node["feature"] == LEAF:
                branches.add(used)
            else:
                stack += [(node["left"] + side, used | {node["feature"]}) for side in (0, 1)]
    assert all(any(used <= set(group) for group in groups) for used in branches)
    assert {frozenset(group) for group in groups} <= branches


def test_max_features_draws_evenly():
    X = np.random.default_rng(8).normal(size=(300, 4))
    forest = boost(X, X[:, 0], 400, max_depth=1, max_features=0.5, learning_rate=1e-6)
    assert (forest.nodes["feature"][::3] == 0).mean() == pytest.approx(0.5, abs=0.08)
