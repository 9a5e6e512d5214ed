"""Short runs on held-out rows, which tell what kinds of tree suit a table and how many it needs."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from fastgbdt.data.targets import Targets
from fastgbdt.model import Model
from fastgbdt.params import Params
from fastgbdt.training import defaults
from fastgbdt.training.problem import Problem
from fastgbdt.training.progress import PilotWatcher
from fastgbdt.training.run import Run


class Pilot:
    """One kind of tree, boosted on every fold in step."""

    def __init__(
        self, folds: Sequence[Problem], chosen: Params, n_threads: int, previous: Model | None
    ):
        self.runs = [Run(fold, chosen, n_threads, previous) for fold in folds]
        self._shares = _shares(folds)
        self.errors: list[float] = []  # before the first round, and after each
        self.lowest: list[float] = []  # up to each of those
        self.best_round = self._last_progress = 0
        self.first_scores = self.best_scores = self._scores()
        self._note()

    @property
    def n_rounds(self) -> int:
        return len(self.errors) - 1

    def step(self) -> None:
        for run in self.runs:
            run.step()
        self._note()

    def is_promising(self, leading_error: float) -> bool:
        """Whether it still improves, and fast enough to catch the leader."""
        n, lowest = self.n_rounds, self.lowest
        if any(run.finished for run in self.runs):
            return False
        if n < defaults.pilot_patience(0):
            return True
        in_reach = lowest[n] - defaults.DOUBLINGS_TO_CATCH_UP * (lowest[n // 2] - lowest[n])
        return in_reach <= leading_error and n - self._last_progress < defaults.pilot_patience(n)

    def curve(self, n_points: int) -> np.ndarray:
        """The held-out loss at evenly spaced points on the way to the best round."""
        points = np.linspace(0, self.best_round, n_points + 1)[1:]
        return np.interp(points, np.arange(len(self.errors)), self.errors)

    def _scores(self) -> list[np.ndarray]:
        return [run.validation_scores.copy() for run in self.runs]

    def _note(self) -> None:
        error = sum(share * run.error for share, run in zip(self._shares, self.runs, strict=True))
        if self.lowest and error < self.lowest[-1]:
            self.best_round, self.best_scores = len(self.errors), self._scores()
            # A loss of the caller's own need not end at zero, so its size alone is no yardstick.
            size = min(abs(error), self.errors[0] - error)
            if error < self.lowest[self._last_progress] - defaults.LEAST_PROGRESS * size:
                self._last_progress = self.best_round
        self.lowest.append(min([error, *self.lowest[-1:]]))
        self.errors.append(error)


def race(
    pilots: Sequence[Pilot],
    most_rounds: int,
    is_out_of_time: Callable[[], bool],
    watch: PilotWatcher | None,
) -> None:
    """Boost the pilots in step, and stop each when it is no longer promising."""
    running = list(pilots)
    for _ in range(most_rounds):
        leading_error = leader(pilots).lowest[-1]
        running = [pilot for pilot in running if pilot.is_promising(leading_error)]
        for pilot in running:
            pilot.step()
        if running and watch:
            watch(leader(pilots).lowest[-1])
        if not running or is_out_of_time():
            return


def leader(pilots: Sequence[Pilot]) -> Pilot:
    return min(pilots, key=lambda pilot: pilot.lowest[-1])


def best_team(pilots: Sequence[Pilot], folds: Sequence[Problem], params: Params) -> list[int]:
    """Which pilots' mean has the lowest loss on the held-out rows."""
    loss, shares = defaults.loss_for(params, folds[0]), _shares(folds)

    def error(team: Sequence[int]) -> float:
        total = 0.0
        for k, fold in enumerate(folds):
            scores = np.mean([pilots[i].best_scores[k] for i in team], axis=0)
            total += shares[k] * loss.mean_loss(_held(fold), scores, 1)
        return total

    places = range(len(pilots))
    return list(min((team for i in places for team in combinations(places, i + 1)), key=error))


def evidence(pilot: Pilot, folds: Sequence[Problem], params: Params) -> float:
    """By how many standard errors the held-out rows' moves follow their first residuals."""
    sums = np.zeros(4)
    for fold, first, best in zip(folds, pilot.first_scores, pilot.best_scores, strict=True):
        loss, residual, move = defaults.loss_for(params, fold), np.empty_like(first), best - first
        curvature = np.empty_like(first) if loss.has_curvature else None
        loss.derivatives(_held(fold), first, residual, curvature, 1)
        sums += move.size, (residual * move).sum(), (residual**2).sum(), (move**2).sum()
    n, agreement, residuals, moves = _held(folds[0]).peers.sum(sums)
    spread = math.sqrt(residuals / n) * math.sqrt(moves)
    return agreement / spread if spread else 0.0


def shortfalls(pilot: Pilot, folds: Sequence[Problem], params: Params) -> list[float]:
    """For each quantile, the constant that gives it the right coverage of the held-out rows."""
    loss = defaults.loss_for(params, folds[0])
    by_fold = [
        [
            loss.leaf_values(_held(fold), scores, output, np.zeros(scores.shape[1], np.int32), 1, 1)
            for output in range(loss.n_outputs)
        ]
        for fold, scores in zip(folds, pilot.best_scores, strict=True)
    ]
    return np.mean(by_fold, axis=0).ravel().tolist()


def _held(fold: Problem) -> Targets:
    assert fold.validation is not None
    return fold.validation.targets


def _shares(folds: Sequence[Problem]) -> list[float]:
    sizes = [int(held.peers.sum(held.n_rows)) for held in map(_held, folds)]
    return [size / sum(sizes) for size in sizes]
