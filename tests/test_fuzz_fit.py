"""Random tables under random settings, held to what must be true of every fit."""

import numpy as np
import pytest
import scipy.sparse
from engine import assert_same_forest, boost, make_booster
from random_forests import reference_scores

from fastgbdt.forest import LEAF
from fastgbdt.limits import MAX_DEPTH


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def draw_column(rng, n_rows):
    x, share = rng.normal(size=n_rows), rng.random(n_rows)
    x = pick(
        rng,
        x,
        np.full(n_rows, pick(rng, 0, 1, np.nan)),
        np.round(x * pick(rng, 0.3, 5, 100)),
        x * (share < pick(rng, 0.01, 0.1, 0.5)),
        np.where(share < 0.9, 7, x),
        np.where(share < 0.2, np.copysign(np.inf, x), np.exp(100 * x)),
        np.round(3 * x) * np.finfo(float).smallest_subnormal,
        1 + np.round(3 * x) * np.finfo(float).eps,
    )
    return np.where(rng.random(n_rows) < pick(rng, 0, 0, 0, 0.01, 0.5), np.nan, x)


def draw_settings(rng, n_columns):
    settings = {
        "split_method": pick(rng, "hist", "exact"),
        "split_criterion": pick(rng, "newton", "gradient"),
        "max_bins": pick(rng, 2, 16, 255, 256, 257, 65535),
        "max_depth": pick(rng, 1, 4, None),
        "max_leaf_nodes": pick(rng, 2, 31, 200),
        "min_samples_leaf": pick(rng, 1, 1, 1, 3, 20, 2**31 - 1),
        "l2_regularization": pick(rng, 0, 0, 1, 1e300),
        "l1_regularization": pick(rng, 0, 0, 0.5),
        "ccp_alpha": pick(rng, 0, 0, 1e-3),
        "subsample": pick(rng, 1, 1, 1, 0.6, 0.01),
        "max_features": pick(rng, 1, 1, 0.5),
        "multi_strategy": pick(rng, "per_class", "vector"),
    }
    if rng.random() < 0.25:
        settings["monotonic_cst"] = (0, *rng.integers(-1, 2, n_columns - 1).tolist())
    return settings


@pytest.mark.parametrize("seed", range(80))
def test_a_random_fit_is_consistent(seed):
    rng = np.random.default_rng(seed)
    n_rows = pick(rng, 5, 40, 300, 2000, 12_000)
    levels = rng.permutation(np.arange(n_rows) % pick(rng, 1, 2, 7, 60))
    X = np.column_stack([levels, *(draw_column(rng, n_rows) for _ in range(pick(rng, 1, 4, 17)))])
    y = np.sin(levels) + np.tanh(np.nan_to_num(X)) @ rng.normal(size=X.shape[1])
    y += pick(rng, 0, 1) * rng.normal(size=n_rows)
    loss = pick(rng, "squared_error", "absolute_error", "log_loss")
    if loss == "log_loss":
        y = y.argsort().argsort() * pick(rng, 2, 5) // n_rows
    weight = pick(rng, None, rng.lognormal(sigma=pick(rng, 1, 10), size=n_rows))
    options = {"loss": loss, "weight": weight, "categorical": [0], **draw_settings(rng, X.shape[1])}

    booster = make_booster(X[::-1].copy()[::-1], y, **options)
    rounds = [booster.boost() for _ in range(2)]
    forest = booster.start.followed_by(rounds)
    np.testing.assert_array_equal(booster.scores.T, reference_scores(forest, X))

    nodes, leaves = forest.nodes[forest.tree_start[-2] :], booster._grower.leaf_of_row[-1]
    counts = np.bincount(leaves[leaves >= 0], minlength=len(nodes))
    np.testing.assert_array_equal(counts, nodes["count"] * (nodes["feature"] == LEAF))
    assert len(nodes) == 1 or nodes["count"].min() >= options["min_samples_leaf"]
    assert len(nodes) < 2 * options["max_leaf_nodes"]

    sparse = scipy.sparse.csr_array(X)
    assert_same_forest(boost(sparse, y, 2, n_threads=pick(rng, 2, 7, 64), **options), forest)


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_a_chain_stops_at_the_greatest_depth(method):
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    booster = make_booster(X, y, split_method=method, max_bins=1500, learning_rate=1)
    assert len(booster.boost().nodes) == 2 * MAX_DEPTH + 1
    assert np.isclose(booster.scores[0], y).sum() == MAX_DEPTH
