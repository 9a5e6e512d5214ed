"""The residuals and curvatures that a round's trees are fitted to."""

import numpy as np

from fastgbdt.data.targets import Targets
from fastgbdt.losses.base import Loss
from fastgbdt.losses.classification import SoftmaxLogLoss
from fastgbdt.losses.sums import Floats

ROWS_A_THREAD = 1 << 15  # with more, one tree keeps all threads busy


class Derivatives:
    """Those of every output at once, so that threads can each take a tree."""

    def __init__(self, loss: Loss, targets: Targets, n_held: int, n_threads: int):
        self._loss, self._targets, self._n_threads = loss, targets, n_threads
        self.residual = np.empty((n_held, targets.n_rows))
        self.curvature = np.empty_like(self.residual) if loss.has_curvature else None
        self._totals = np.empty(1 + 3 * n_held)  # the loss, then the masses: one sum takes both
        self.masses = self._totals[1:].reshape(n_held, 3)

    def update(self, scores: Floats) -> float:
        """Follow the scores at the end of a round. Returns their mean loss."""
        targets, totals = self._targets, self._totals
        totals[0] = self._loss.derivatives(
            targets, scores, self.residual, self.curvature, self._n_threads, self.masses
        )
        if targets.peers.size > 1:
            totals[:] = targets.peers.sum(totals)
        return totals.item(0)

    def turn_to(self, scores: Floats, first_output: int) -> None:
        """Hold those of the outputs from this one on. Earlier outputs' scores may have moved."""


class OneClassAtATime(Derivatives):
    """The same numbers, for a long table: memory grows with the classes only by their scores."""

    _loss: SoftmaxLogLoss

    def __init__(self, loss: SoftmaxLogLoss, targets: Targets, n_threads: int):
        super().__init__(loss, targets, 1, n_threads)
        self._normalisers = np.empty((2, targets.n_rows))

    def update(self, scores: Floats) -> float:
        own_loss = self._loss.normalise(self._targets, scores, self._normalisers, self._n_threads)
        return float(self._targets.peers.sum(own_loss))

    def turn_to(self, scores: Floats, first_output: int) -> None:
        self._loss.class_derivatives(
            self._targets,
            scores,
            first_output,
            self._normalisers,
            self.residual,
            self.curvature,
            self._n_threads,
            self.masses,
        )
        self.masses[:] = self._targets.peers.sum(self.masses)


def derivatives_for(loss: Loss, targets: Targets, leaf_width: int, n_threads: int) -> Derivatives:
    """All machines choose alike, as the two ways take different sums."""
    if leaf_width == 1 and isinstance(loss, SoftmaxLogLoss):
        is_long = targets.n_rows >= ROWS_A_THREAD * n_threads
        if any(targets.peers.gather(is_long)):
            return OneClassAtATime(loss, targets, n_threads)
    return Derivatives(loss, targets, loss.n_outputs, n_threads)
