"""One booster on one table, with validation and stopping. A fit is one or more of these."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.levels import with_shared_sets
from fastgbdt.forest import Forest
from fastgbdt.model import Model
from fastgbdt.params import Params, is_auto
from fastgbdt.training.blend import Blend
from fastgbdt.training.booster import Booster
from fastgbdt.training.defaults import as_member, loss_for, settings_for
from fastgbdt.training.problem import Problem
from fastgbdt.training.progress import Callback, Round
from fastgbdt.training.scoring import Validation


class Run:
    """Boosts on `problem.train` and scores `problem.validation`. `chosen` holds no open "auto"."""

    def __init__(
        self, problem: Problem, chosen: Params, n_threads: int, previous: Model | None = None
    ):
        self.chosen = chosen
        loss = loss_for(chosen, problem)
        self._peers = problem.train.targets.peers
        if previous is not None:
            previous = _shifted(previous, previous.settings.get("quantile_shift"), -1)
        self._booster = _booster_for(problem, chosen, n_threads, previous)
        start = previous or Model(
            chosen.task,
            problem.schema,
            self._booster.start,
            loss.link,
            problem.classes,
            _output_names(chosen, problem),
        )
        self._start = _shifted(start, getattr(chosen, "quantile_shift", None), 1)
        self._first = self._start.forest.n_rounds
        # One list, so that an interrupt cannot fall between a round's trees and its scores.
        self._rounds: list[tuple[Forest, float, float | None]] = []
        self._validation = None
        self.was_cut_short = True  # until the run reaches an end that its parameters decide
        self.best_round = self._last_progress = self._first
        self.error = self.best_error = self._error_to_beat = math.inf
        if problem.validation is not None:
            self._validation = Validation(problem.validation, self._start, chosen, loss, n_threads)
            self._note(self._validation.score(), self._first)

    @property
    def n_rounds(self) -> int:
        """The rounds run so far, those of a warm start included."""
        return self._first + len(self._rounds)

    @property
    def finished(self) -> bool:
        return self._booster.finished or self.chosen.blend == []

    @property
    def validation_scores(self) -> NDArray[np.float64]:
        """The validation rows' raw scores after the latest round, as (outputs, rows)."""
        assert self._validation is not None
        return self._validation.raw

    def step(self) -> Round:
        validation = self._validation
        trees, score = self._booster.boost(), None
        if validation:
            validation.add(trees)
            score = validation.score()
        self._rounds.append((trees, self._booster.train_loss, score))
        if score is not None:
            self._note(score, self.n_rounds)
        scoring = validation.name if validation else "loss"
        return Round(self.n_rounds, self._booster.train_loss, score, scoring)

    def complete(self, callbacks: Sequence[Callback], watchers: Sequence[Callback]) -> None:
        """Watchers cannot stop it, so the machines need not confer about them."""
        chosen: Any = self.chosen
        patience = (chosen.early_stopping and chosen.n_iter_no_change) or math.inf
        for number in range(self.n_rounds + 1, chosen.n_estimators + 1):
            if self.finished or number - self._last_progress > patience:
                break
            latest = self.step()
            for watcher in watchers:
                watcher(latest)
            # All are called, and all machines stop together.
            if callbacks and self._peers.sum(sum(bool(callback(latest)) for callback in callbacks)):
                return
        self.was_cut_short = False

    def model(self) -> Model:
        """The model so far: up to the best round under early stopping, else up to the latest."""
        n_kept = self.best_round if self.chosen.early_stopping else self.n_rounds
        start, rounds = self._start, self._rounds[: n_kept - self._first]
        model = replace(
            start,
            forest=with_shared_sets(start.forest.followed_by([trees for trees, _, _ in rounds])),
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
        self.error = error = -score if self._validation.greater_is_better else score
        if error < self.best_error:
            self.best_error, self.best_round = error, number
        if error < self._error_to_beat:
            tol = self.chosen.tol
            self._error_to_beat = error - (0.0 if isinstance(tol, str) else tol)
            self._last_progress = number


def _booster_for(
    problem: Problem, chosen: Params, n_threads: int, previous: Model | None
) -> Booster | Blend:
    train, forest = problem.train, previous.forest if previous else None
    members: Any = chosen.blend or [{}]
    boosters = [
        Booster(
            train.matrix,
            problem.schema,
            train.targets,
            loss_for(chosen, problem),
            settings_for(as_member(chosen, member), n_threads, place),
            forest,
        )
        for place, member in enumerate(members)
    ]
    if len(boosters) == 1:
        return boosters[0]
    paces = [member["pace"] for member in members]
    return Blend(boosters, paces, train.targets, loss_for(chosen, problem), n_threads)


def _shifted(model: Model, shift: Any, sign: int) -> Model:
    """Boosting must not see quantile_shift, or it would undo it."""
    if shift is None or is_auto(shift):
        return model
    base_score = model.forest.base_score + sign * np.array(shift)
    return replace(model, forest=replace(model.forest, base_score=base_score))


def _output_names(params: Params, problem: Problem) -> tuple[str, ...] | None:
    quantiles = getattr(params, "quantile", None)
    if isinstance(quantiles, list | tuple):
        return tuple(f"q{quantile:g}" for quantile in quantiles)
    return problem.target_names
