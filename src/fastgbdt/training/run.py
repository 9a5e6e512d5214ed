"""One booster on one table, with validation and stopping. A fit is one or more of these."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastgbdt.forest import Forest
from fastgbdt.model import Model
from fastgbdt.params import Params
from fastgbdt.training.booster import Booster
from fastgbdt.training.defaults import loss_for, settings_for
from fastgbdt.training.problem import Problem
from fastgbdt.training.progress import Callback, Round
from fastgbdt.training.scoring import Validation


class Run:
    """Boosts on `problem.train` and scores `problem.validation`. `chosen` holds no open "auto"."""

    def __init__(
        self, problem: Problem, chosen: Params, n_threads: int, previous: Model | None = None
    ):
        self.chosen = chosen
        train, loss = problem.train, loss_for(chosen, problem)
        self._peers = train.targets.peers
        self._booster = Booster(
            train.matrix,
            problem.schema,
            train.targets,
            loss,
            settings_for(chosen, n_threads),
            previous.forest if previous else None,
        )
        self._start = previous or Model(
            chosen.task,
            problem.schema,
            self._booster.start,
            loss.link,
            problem.classes,
            _output_names(chosen, problem),
        )
        self._first = self._start.forest.n_rounds
        # One list, so that an interrupt cannot fall between a round's trees and its scores.
        self._rounds: list[tuple[Forest, float, float | None]] = []
        self._validation = None
        self.was_cut_short = True  # until the run reaches an end that its parameters decide
        self.best_round = self._last_progress = self._first
        self.best_error = self._error_to_beat = math.inf
        if problem.validation is not None:
            self._validation = Validation(problem.validation, self._start, chosen, loss, n_threads)
            self._note(self._validation.score(), self._first)

    @property
    def n_rounds(self) -> int:
        """The rounds run so far, those of a warm start included."""
        return self._first + len(self._rounds)

    def complete(self, callbacks: Sequence[Callback] = ()) -> None:
        chosen: Any = self.chosen
        booster, validation = self._booster, self._validation
        patience = (chosen.early_stopping and chosen.n_iter_no_change) or math.inf
        scoring = validation.name if validation else "loss"
        for number in range(self.n_rounds + 1, chosen.n_estimators + 1):
            if booster.finished or number - self._last_progress > patience:
                break
            trees, score = booster.boost(), None
            if validation:
                validation.add(trees)
                score = validation.score()
            self._rounds.append((trees, booster.train_loss, score))
            if score is not None:
                self._note(score, number)
            if callbacks:
                latest = Round(number, booster.train_loss, score, scoring)
                # All are called, and all machines stop together.
                votes = [bool(callback(latest)) for callback in callbacks]
                if self._peers.sum(any(votes)):
                    return
        self.was_cut_short = False

    def model(self) -> Model:
        """The model so far: up to the best round under early stopping, else up to the latest."""
        n_kept = self.best_round if self.chosen.early_stopping else self.n_rounds
        start, rounds = self._start, self._rounds[: n_kept - self._first]
        model = replace(
            start,
            forest=start.forest.followed_by([trees for trees, _, _ in rounds]),
            train_score=np.append(start.train_score, [loss for _, loss, _ in rounds]),
            validation_score=np.empty(0),
            scoring="loss",
        )
        if self._validation is None:
            return model
        earlier = start.validation_score
        if len(earlier) != self._first or start.scoring != self._validation.name:
            earlier = np.full(self._first, np.nan)
        scores = np.append(earlier, np.array([score for _, _, score in rounds], np.float64))
        return replace(model, validation_score=scores, scoring=self._validation.name)

    def _note(self, score: float, number: int) -> None:
        assert self._validation is not None
        error = -score if self._validation.greater_is_better else score
        if error < self.best_error:
            self.best_error, self.best_round = error, number
        if error < self._error_to_beat:
            tol = self.chosen.tol
            self._error_to_beat = error - (0.0 if isinstance(tol, str) else tol)
            self._last_progress = number


def _output_names(params: Params, problem: Problem) -> tuple[str, ...] | None:
    quantiles = getattr(params, "quantile", None)
    if isinstance(quantiles, list | tuple):
        return tuple(f"q{quantile:g}" for quantile in quantiles)
    return problem.target_names
