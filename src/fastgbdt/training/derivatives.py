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

    def update(self, scores: Floats) -> float:
        """Follow the scores at the end of a round. Returns their mean loss."""
        return self._loss.derivatives(
            self._targets, scores, self.residual, self.curvature, self._n_threads
        )

    def turn_to(self, scores: Floats, first_output: int) -> None:
        """Hold those of the outputs from this one on. Earlier outputs' scores may have moved."""


class OneClassAtATime(Derivatives):
    """The same numbers, for a long table: memory grows with the classes only by their scores."""

    _loss: SoftmaxLogLoss

    def __init__(self, loss: SoftmaxLogLoss, targets: Targets, n_threads: int):
        super().__init__(loss, targets, 1, n_threads)
        self._normalisers = np.empty((2, targets.n_rows))

    def update(self, scores: Floats) -> float:
        return self._loss.normalise(self._targets, scores, self._normalisers, self._n_threads)

    def turn_to(self, scores: Floats, first_output: int) -> None:
        self._loss.class_derivatives(
            self._targets,
            scores,
            first_output,
            self._normalisers,
            self.residual,
            self.curvature,
            self._n_threads,
        )


def derivatives_for(loss: Loss, targets: Targets, leaf_width: int, n_threads: int) -> Derivatives:
    """Machines of one fit may choose differently, as both ways make the same sums in one order."""
    is_long = targets.n_rows >= ROWS_A_THREAD * n_threads
    if is_long and leaf_width == 1 and isinstance(loss, SoftmaxLogLoss):
        return OneClassAtATime(loss, targets, n_threads)
    return Derivatives(loss, targets, loss.n_outputs, n_threads)
