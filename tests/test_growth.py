"""However rows are held and work is divided, the tree and each row's leaf are the same."""

import numpy as np
import pytest
import scipy.sparse
from engine import assert_same_forest, boost, make_booster, walk

from fastgbdt.forest import LEAF
from fastgbdt.training import rules
from fastgbdt.training.derivatives import ROWS_A_THREAD, OneClassAtATime


def lopsided_table(rng, n_rows):
    """Splits of every balance, on columns that are shared, sparse, gapped and plain."""
    X = rng.normal(size=(n_rows, 9))
    X[:, 1:4] = rng.integers(0, 3, (n_rows, 3))
    X[:, 4] *= rng.random(n_rows) < 0.08
    X[:, 5] = rng.exponential(size=n_rows) ** 3
    y = X[:, 0] * X[:, 1] + X[:, 2] + 3 * X[:, 4] + np.log1p(X[:, 5]) + np.sin(4 * X[:, 6])
    X[rng.random(n_rows) < 0.2, 6] = np.nan
    return X, y + rng.normal(size=n_rows)


@pytest.mark.parametrize("n_rows", [63, 64, 65, 511, 4095, 4096, 4097, 8193, 20_000])
@pytest.mark.parametrize("seed", range(6))
def test_every_row_lands_where_the_tree_sends_it(n_rows, seed):
    rng = np.random.default_rng([n_rows, seed])
    X, y = lopsided_table(rng, n_rows)
    search = [{}, {"max_bins": 1000}, {"split_method": "exact"}][seed % 3]
    shapes = [{"max_depth": 2}, {"max_depth": 10}, {"max_leaf_nodes": 40}, {"max_leaf_nodes": 400}]
    booster = make_booster(
        scipy.sparse.csr_array(X) if seed >= 3 else X,
        y,
        subsample=rng.choice([1, 0.6]),
        ccp_alpha=rng.choice([0, 0, 0.003]),
        n_threads=int(rng.choice([1, 2, 5])),
        learning_rate=1,
        **search,
        **rng.choice(shapes),
    )
    for _ in range(2):
        residual = booster._derivatives.residual[0].copy()
        tree = booster.boost()
        leaves = booster._grower.leaf_of_row[0]
        for index, _, rows in walk(tree.nodes, X, np.arange(n_rows)):
            sampled = rows[leaves[rows] >= 0]
            assert tree.nodes[index]["count"] == len(sampled)
            if tree.nodes[index]["feature"] == LEAF:
                assert np.isin(leaves[rows], [index, ~index]).all()
                assert tree.values[index, 0] == pytest.approx(residual[sampled].mean(), abs=1e-11)


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 9},
        {"max_depth": None, "min_samples_leaf": 30, "subsample": 0.7},
        {"max_leaf_nodes": 12},
        {"max_leaf_nodes": 300, "max_features": 0.5},
        {"max_leaf_nodes": 90, "max_depth": 7, "monotonic_cst": (0, 0, 1, 0, 1, 1, 0, 0, 0)},
    ],
)
def test_threads_that_grow_their_own_subtrees_give_one_threads_trees(method, options):
    X, y = lopsided_table(np.random.default_rng(0), 30_000)
    alone = boost(X, y, 4, split_method=method, **options)
    for n_threads in (2, 3, 16):
        threaded = boost(X, y, 4, split_method=method, n_threads=n_threads, **options)
        assert_same_forest(threaded, alone)


@pytest.mark.parametrize(("n_threads", "budget"), [(1, 0), (2, 0), (2, 400_000), (2, 800_000)])
@pytest.mark.parametrize("method", ["hist", "exact"])
def test_dropping_histograms_to_save_memory_does_not_change_the_trees(
    method, n_threads, budget, monkeypatch
):
    X, y = lopsided_table(np.random.default_rng(1), 20_000)
    options = {"max_leaf_nodes": 80, "subsample": 0.8, "split_method": method}
    expected = boost(X, y, 2, **options)
    monkeypatch.setattr(rules, "KEPT_HISTOGRAM_BYTES", budget)
    assert_same_forest(boost(X, y, 2, n_threads=n_threads, **options), expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_one_class_at_a_time_gives_the_trees_of_all_at_once(weighted):
    rng = np.random.default_rng(2)
    X, y = lopsided_table(rng, ROWS_A_THREAD)
    y = np.digitize(y, [0, 2, 4])
    options = {"loss": "log_loss", "max_depth": 4, "categorical": [1], "leaf_smoothing": 5}
    options |= {"weight": rng.random(len(y)) if weighted else None}
    options |= {"subsample": 0.8, "max_features": 0.5}
    by_class, at_once = (make_booster(X, y, n_threads=n, **options) for n in (1, 2))
    assert isinstance(by_class._derivatives, OneClassAtATime)
    assert not isinstance(at_once._derivatives, OneClassAtATime)
    for _ in range(3):
        assert_same_forest(by_class.boost(), at_once.boost())
        assert by_class.train_loss == at_once.train_loss
    np.testing.assert_array_equal(by_class.scores, at_once.scores)
