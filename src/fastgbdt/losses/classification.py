"""Losses of class labels, which are coded from 0."""

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.gradients import KERNELS, log
from fastgbdt._core.leaf_statistics import signed_sums
from fastgbdt.data.targets import Targets
from fastgbdt.losses.base import CompiledLoss, capped_exp
from fastgbdt.losses.sums import Floats, class_weights, mean, offsets

MIN_PRIOR = 1e-15  # gives a class without weight a finite start


def _log_shares(weights: Floats) -> Floats:
    return log(np.where(weights > 0, weights / weights.sum(), MIN_PRIOR))


class BinaryLogLoss(CompiledLoss):
    kernel = "binary_log_loss"
    link = "sigmoid"

    # These two serve the search for a start beside an offset.
    def value(self, y: Floats, raw: Floats) -> Floats:
        return np.logaddexp(0, (1 - 2 * y) * raw)

    def gradient(self, y: Floats, raw: Floats) -> Floats:
        return 1 / (1 + capped_exp(-raw)) - y

    def start(self, targets: Targets) -> Floats:
        weights = class_weights(targets, 2)
        if targets.offset is not None and weights.all():
            return super().start(targets)
        return np.diff(_log_shares(weights))


class SoftmaxLogLoss(CompiledLoss):
    kernel = "softmax_log_loss"
    link = "softmax"

    def __init__(self, n_outputs: int) -> None:
        super().__init__(n_outputs)
        self.newton_scale = (n_outputs - 1) / n_outputs

    def start(self, targets: Targets) -> Floats:
        return _log_shares(class_weights(targets, self.n_outputs))

    def normalise(
        self, targets: Targets, scores: Floats, normalisers: Floats, n_threads: int
    ) -> float:
        """Fill two numbers a row, which give any class's probability. Returns `own_loss`."""
        return self._run(targets, scores, self.parameters, None, None, n_threads, None, normalisers)

    def class_derivatives(
        self,
        targets: Targets,
        scores: Floats,
        label: int,
        normalisers: Floats,
        residual: Floats,
        curvature: Floats | None,
        n_threads: int,
        masses: Floats,
    ) -> None:
        y, weight = targets.y, targets.weight
        own, parameters = scores[label : label + 1], np.full(1, label, np.float64)
        KERNELS["softmax_class"](
            y, weight, own, parameters, residual, curvature, n_threads, masses, normalisers
        )


class Exponential(CompiledLoss):
    kernel = "exponential"
    link = "double_sigmoid"
    default_max_delta_step = None  # |G| <= H, so no Newton step is longer than 1

    def start(self, targets: Targets) -> Floats:
        y = targets.y[0]
        values = capped_exp((1 - 2 * y) * offsets(targets))
        by_class = mean(targets, np.array([1 - y, y]) * values)
        return np.diff(_log_shares(by_class)) / 2


class AdaBoost(Exponential):
    """The exponential loss with voting trees: every leaf of a tree has the same size."""

    always_newton = True
    leaves_from_sums = False
    MIN_ERROR = 1e-10
    FADED = 1e-20  # a mean loss below which the row weights are scaled back up

    def __init__(self) -> None:
        super().__init__()
        self._votes = np.empty((1, 0))

    def start(self, targets: Targets) -> Floats:
        return np.zeros(1)

    def derivatives(
        self,
        targets: Targets,
        scores: Floats,
        residual: Floats | None,
        curvature: Floats | None,
        n_threads: int,
        masses: Floats | None = None,
    ) -> float:
        loss = super().derivatives(targets, scores, residual, curvature, n_threads, masses)
        if residual is not None and targets.peers.sum(loss) < self.FADED:
            # Margins grow without end, and only the ratios of the row weights matter.
            own = ((2 * targets.y - 1) * scores).min(initial=np.inf)
            least_margin = np.array([min(targets.peers.gather(own))])
            self._run(targets, scores, least_margin, residual, curvature, n_threads, masses)
        return loss

    def leaf_values(
        self,
        targets: Targets,
        scores: Floats,
        output: int,
        leaf_of_row: NDArray[np.int32],
        n_leaves: int,
        n_threads: int,
    ) -> Floats:
        if self._votes.shape != scores.shape:
            self._votes = np.empty_like(scores)
        self.derivatives(targets, scores, self._votes, None, n_threads)
        ayes, noes = np.abs(targets.peers.sum(signed_sums(self._votes[0], leaf_of_row, n_leaves)))
        total = (ayes + noes).sum()
        if total == 0:
            return np.zeros(n_leaves)
        error = max(np.minimum(ayes, noes).sum() / total, self.MIN_ERROR)
        self.finished = bool(error == self.MIN_ERROR)
        # A tied leaf votes for the first class, as a classification tree's does.
        return np.where(ayes > noes, 0.5, -0.5) * log((1 - error) / error)
