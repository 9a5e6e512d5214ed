"""Losses of the error `y - raw`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.leaf_statistics import Selector
from fastgbdt.data.targets import Targets
from fastgbdt.errors import ParameterError
from fastgbdt.losses.base import CompiledLoss
from fastgbdt.losses.sums import Floats, mean, offsets
from fastgbdt.peers import ALONE


class SquaredError(CompiledLoss):
    kernel = "squared_error"
    has_curvature = False  # it is 1, so the weights stand in for it

    def start(self, targets: Targets) -> Floats:
        y = targets.y if targets.offset is None else targets.y - targets.offset
        rough = mean(targets, y)
        # The second pass takes out the rounding, so that a constant target leaves no residual.
        return rough + mean(targets, y - rough[:, None])


class SelectingLoss(CompiledLoss):
    """A loss whose start and leaf values are quantiles, so all rows must be on one machine."""

    has_curvature = False
    leaves_from_sums = False

    def __init__(self, n_outputs: int = 1, level: float | Floats = 0.5) -> None:
        super().__init__(n_outputs, level)
        self.levels = self.parameters.copy()
        self.deltas = np.zeros(n_outputs)  # only Huber's leaves move off the quantile
        self._selector = Selector()

    def check(self, targets: Targets) -> None:
        super().check(targets)
        if targets.peers is not ALONE:
            raise ParameterError(
                f"loss={self.kernel!r} takes quantiles of a leaf's rows, which needs them on one "
                "machine. Fit it there, or choose another loss."
            )

    def start(self, targets: Targets) -> Floats:
        offset, root = offsets(targets), np.zeros(targets.n_rows, np.int32)
        return np.concatenate(
            [
                self._selector.by_leaf(
                    self._target(targets, output), offset, targets.weight, root, 1, level, 0, 1
                )
                for output, level in enumerate(self.levels)
            ]
        )

    def leaf_values(
        self,
        targets: Targets,
        scores: Floats,
        output: int,
        leaf_of_row: NDArray[np.int32],
        n_leaves: int,
        n_threads: int,
    ) -> Floats:
        y, level, delta = self._target(targets, output), self.levels[output], self.deltas[output]
        return self._selector.by_leaf(
            y, scores[output], targets.weight, leaf_of_row, n_leaves, level, delta, n_threads
        )


class AbsoluteError(SelectingLoss):
    kernel = "absolute_error"


class Quantile(SelectingLoss):
    """The pinball loss: one level for every target, or several levels of one target."""

    kernel = "quantile"

    def __init__(self, n_outputs: int, quantile: float | Sequence[float]) -> None:
        levels = np.asarray(quantile, np.float64)
        if levels.ndim == 1:
            if (np.diff(levels) <= 0).any():
                raise ParameterError(f"quantile must be a rising list; got {quantile}. Sort it.")
            if n_outputs > 1:
                raise ParameterError(
                    f"A list of quantiles needs one target, but y has {n_outputs} columns. "
                    "Give one quantile, or fit a model for each column."
                )
            n_outputs, self.link = len(levels), "sort"
        super().__init__(n_outputs, levels)


class Huber(SelectingLoss):
    """Squared up to delta and linear beyond it. Delta is a quantile of the errors' sizes, taken
    anew each round."""

    kernel = "huber"

    def __init__(self, n_outputs: int, huber_quantile: float) -> None:
        super().__init__(n_outputs)
        self.huber_quantile = huber_quantile
        self.deltas = np.ones(n_outputs)

    def derivatives(
        self,
        targets: Targets,
        scores: Floats,
        residual: Floats | None,
        curvature: Floats | None,
        n_threads: int,
        masses: Floats | None = None,
    ) -> float:
        # Validation rows get a delta of their own. Under the training rows', their loss would
        # go on falling as the model overfits, merely because delta does.
        deltas = np.array(
            [self._delta(y, raw, targets.weight) for y, raw in zip(targets.y, scores, strict=True)]
        )
        if residual is not None:
            self.deltas = deltas
        return self._run(targets, scores, deltas, residual, curvature, n_threads, masses)

    def _delta(self, y: Floats, raw: Floats, weight: Floats | None) -> float:
        delta = self._selector.of_sizes(y, raw, weight, self.huber_quantile)
        if delta > 0:
            return delta
        # Zero would clip every gradient away, and a mostly constant target would never learn.
        wrong = y != raw
        weight = None if weight is None else weight[wrong]
        return self._selector.of_sizes(y[wrong], raw[wrong], weight, self.huber_quantile)
