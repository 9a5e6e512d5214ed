"""LambdaRank: each pair of a query's rows pulls in proportion to what a swap does to NDCG."""

import numpy as np

from fastgbdt._core.lambdarank import Queries
from fastgbdt._core.masses import weigh
from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError
from fastgbdt.losses.base import Loss
from fastgbdt.losses.sums import Floats, anywhere, remembered

MAX_RELEVANCE = 255
# Pairs reach this far below the ranks that NDCG counts: the rows there are the next contenders.
EXTRA_DEPTH = 20


@remembered
def _queries(targets: Targets, ndcg_at: int) -> Queries:
    if anywhere(targets, (targets.y < 0) | (targets.y > MAX_RELEVANCE)):
        raise DataError(
            f"For ranking, y holds relevance grades from 0 to {MAX_RELEVANCE}, as a row's gain is "
            "2**y - 1. Turn y into grades, such as 0 to 4."
        )
    assert targets.query_start is not None
    depth = ndcg_at + EXTRA_DEPTH
    return Queries(targets.y[0], targets.weight, targets.query_start, ndcg_at, depth)


def _own_part_of_mean(targets: Targets, queries: Queries, values: Floats) -> float:
    """A query weighs the mean of its rows' weights."""
    return float((values * queries.weights).sum() / targets.peers.sum(queries.weights.sum()))


def mean_ndcg(targets: Targets, score: Floats, ndcg_at: int) -> float:
    """A query scores 1 if no row is relevant."""
    queries = _queries(targets, ndcg_at)
    ndcg = queries.evaluate(score, None, None, 1)
    return float(targets.peers.sum(_own_part_of_mean(targets, queries, ndcg)))


class LambdaRank(Loss):
    """Its mean loss is 1 - NDCG. Rows have no loss of their own, so it has no per-row methods."""

    has_curvature = True
    leaves_from_sums = True
    # A pair's Newton step is 2 at a tie, and grows exponentially as the pair gets more wrong.
    default_max_delta_step = 4.0

    def __init__(self, ndcg_at: int) -> None:
        self.ndcg_at = ndcg_at

    def check(self, targets: Targets) -> None:
        _queries(targets, self.ndcg_at)

    def start(self, targets: Targets) -> Floats:
        return np.zeros(1)

    def derivatives(
        self,
        targets: Targets,
        scores: Floats,
        residual: Floats,
        curvature: Floats | None,
        n_threads: int,
        masses: Floats | None = None,
    ) -> float:
        assert curvature is not None
        loss = self._run(targets, scores[0], residual[0], curvature[0], n_threads)
        if masses is not None:
            weigh(residual, curvature, targets.weight, masses)
        return loss

    def own_loss(self, targets: Targets, scores: Floats, n_threads: int) -> float:
        return self._run(targets, scores[0], None, None, n_threads)

    def _run(
        self,
        targets: Targets,
        score: Floats,
        residual: Floats | None,
        curvature: Floats | None,
        n_threads: int,
    ) -> float:
        queries = _queries(targets, self.ndcg_at)
        ndcg = queries.evaluate(score, residual, curvature, n_threads)
        return _own_part_of_mean(targets, queries, 1 - ndcg)
