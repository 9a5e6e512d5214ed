"""LambdaRank against a loop over pairs."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from loss_cases import derive, on_machines
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import ndcg_score

from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError
from fastgbdt.losses import make_loss
from fastgbdt.training.metrics import make_metric

SIZES = [1, 2, 7, 8, 9, 40, 129, 600]


def ranking_data(weighted):
    rng, n = np.random.default_rng(0), sum(SIZES)
    y = rng.integers(0, 5, (1, n)).astype(float)
    y[0, 3:10] = 0
    weight = rng.gamma(2, size=n) if weighted else None
    return Targets(y, weight, query_start=np.cumsum([0, *SIZES])), rng.normal(size=(1, n))


def naive_derivatives(y, score, weight, depth):
    order, gain, relative = np.argsort(-score), 2**y - 1, weight / weight.mean()
    discount = 1 / np.log2(2 + np.arange(len(y)))
    ideal = (np.sort(gain)[::-1] * discount)[:depth].sum()
    residual, curvature, force = np.zeros(len(y)), np.zeros(len(y)), 0
    for upper in range(min(depth, len(y))):
        for lower in range(upper + 1, len(y)):
            worse, better = sorted(order[[upper, lower]], key=y.__getitem__)
            if y[worse] == y[better]:
                continue
            lead = score[better] - score[worse]
            stake = (gain[better] - gain[worse]) * (discount[upper] - discount[lower]) / ideal
            pull = stake * relative[better] * relative[worse] / (0.01 + abs(lead)) * expit(-lead)
            residual[better] += pull
            residual[worse] -= pull
            curvature[[better, worse]] += pull * expit(lead)
            force += 2 * pull
    return np.array([residual, curvature]) * weight.mean() * np.log2(1 + force) / (force or 1)


@pytest.mark.parametrize("weighted", [False, True])
def test_derivatives_match_the_loop(weighted):
    targets, scores = ranking_data(weighted)
    _, residual, curvature = derive(
        make_loss("lambdarank", task="ranking", ndcg_at=3), targets, scores
    )
    weight = targets.weight if weighted else np.ones(targets.n_rows)
    for rows in (slice(*ends) for ends in pairwise(targets.query_start)):
        expected = naive_derivatives(targets.y[0, rows], scores[0, rows], weight[rows], 23)
        assert_allclose([residual[0, rows], curvature[0, rows]], expected, atol=1e-12)


@pytest.mark.parametrize("rounding", [-2, 0, 9])
def test_ndcg_matches_scikit_learn_with_ties(rounding):
    targets, scores = ranking_data(weighted=True)
    scores, each, weights = scores.round(rounding), [], []
    for rows in (slice(*ends) for ends in pairwise(targets.query_start)):
        gain = 2 ** targets.y[:, rows] - 1
        each.append(ndcg_score(gain, scores[:, rows], k=5) if gain.size > 1 and gain.any() else 1)
        weights.append(targets.weight[rows].mean())
    expected = pytest.approx(np.average(each, weights=weights))
    assert (
        1 - make_loss("lambdarank", task="ranking", ndcg_at=5).mean_loss(targets, scores, 1)
        == expected
    )
    assert make_metric("ndcg@5", "ranking")(targets, scores.T) == expected
    assert make_metric("ndcg", "ranking", ndcg_at=5)(targets, scores.T) == expected


def test_the_order_of_tied_rows_does_not_matter():
    targets, scores = ranking_data(weighted=False)
    loss, scores = make_loss("lambdarank", task="ranking"), scores.round()
    shuffle = np.lexsort([np.random.default_rng(1).random(sum(SIZES)), np.repeat(SIZES, SIZES)])
    shuffled = replace(targets, y=targets.y.take(shuffle, axis=1))
    residual = derive(loss, shuffled, scores.take(shuffle, axis=1))[1]
    assert np.array_equal(residual, derive(loss, targets, scores)[1][:, shuffle])


def test_derivatives_stay_finite_at_extreme_scores():
    targets, scores = ranking_data(weighted=True)
    loss = make_loss("lambdarank", task="ranking")
    assert all(np.isfinite(part).all() for part in derive(loss, targets, scores * 1e30))


def test_a_machine_may_hold_no_query():
    targets, scores = ranking_data(weighted=True)

    def work(own, rows):
        own = own if own.n_rows else replace(own, query_start=np.zeros(1, np.int64))
        return derive(make_loss("lambdarank", task="ranking"), own, scores[:, rows])[0]

    expected = work(targets, slice(None))
    assert on_machines(targets, [slice(0), slice(None)], work) == [0, expected]


@pytest.mark.parametrize("shift", [-1, 300])
def test_relevance_must_be_a_grade(shift):
    targets, _ = ranking_data(weighted=False)
    with pytest.raises(DataError, match="grades"):
        make_loss("lambdarank", task="ranking").check(replace(targets, y=targets.y + shift))
