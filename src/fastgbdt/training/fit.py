"""A whole fit, from a Problem to a Model. Every machine that holds rows runs this same code."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.forest import LEAF
from fastgbdt.model import Model
from fastgbdt.params import Params, declared, is_auto
from fastgbdt.threads import thread_count
from fastgbdt.training import conflicts, defaults
from fastgbdt.training.constraints import interaction_groups, monotone_signs
from fastgbdt.training.holdout import hold_out
from fastgbdt.training.problem import Problem
from fastgbdt.training.progress import Callback, progress_bar
from fastgbdt.training.run import Run

# These never change the model, so they are not part of what reproduces it.
_NOT_RECORDED = ("n_jobs", "verbose", "warm_start", "max_time")


class Fit:
    """`params` are checked but may hold "auto". After an interrupt, `result` still answers."""

    def __init__(self, params: Params, problem: Problem, previous: Model | None = None):
        self._problem, self._previous = problem, previous
        self._loss = loss = defaults.loss_for(params, problem)
        conflicts.check_loss(params, loss)
        for table in (problem.train, problem.validation):
            if table is not None:
                loss.check(table.targets)
        if previous is not None:
            classes = [] if problem.classes is None else problem.classes.tolist()
            conflicts.check_warm_start(params, loss, classes, previous)
            params = replace(params, multi_strategy=previous.settings["multi_strategy"])
        self._params = replace(
            params,
            random_state=problem.train.targets.peers.gather(_seed(params, previous))[0],
            monotonic_cst=monotone_signs(params.monotonic_cst, problem),
            interaction_cst=interaction_groups(params.interaction_cst, problem.schema),
        )
        self._run: Run | None = None
        self._constant: NDArray[np.float64] | None = None  # of all rows, held-out ones included

    def complete(self, callbacks: Sequence[Callback], started: float) -> None:
        """`started` is the `time.monotonic` from which max_time counts."""
        params, problem = self._params, self._problem
        rounds_done = self._previous.forest.n_rounds if self._previous else 0
        chosen: Any = defaults.choose(params, problem, self._loss, rounds_done)
        if chosen.early_stopping and problem.validation is None:
            if self._previous is None and params.init == "auto":
                self._constant = self._loss.start(problem.train.targets)
            train, validation = hold_out(
                problem.train, chosen.validation_fraction, chosen.random_state, self._strata()
            )
            problem = replace(problem, train=train, validation=validation)
        callbacks = list(callbacks)
        if params.max_time is not None:
            deadline = started + params.max_time
            callbacks.append(lambda _: time.monotonic() >= deadline)
        with ExitStack() as stack:
            if params.verbose:
                total = None if is_auto(params.n_estimators) else chosen.n_estimators
                callbacks.append(stack.enter_context(progress_bar(rounds_done, total)))
            self._run = Run(problem, chosen, thread_count(params.n_jobs), self._previous)
            self._run.complete(callbacks)

    def result(self) -> tuple[Model, dict[str, Any]] | None:
        """The model so far and the parameters that reproduce it; None before boosting began."""
        run = self._run
        if run is None:
            return None
        model = run.model()
        if self._constant is not None and (model.forest.nodes["feature"] == LEAF).all():
            forest = replace(model.forest.first_rounds(0), base_score=self._constant)
            model = replace(
                model, forest=forest, train_score=np.empty(0), validation_score=np.empty(0)
            )
        names = [p.name for p in declared(type(run.chosen)) if p.name not in _NOT_RECORDED]
        params = {name: getattr(run.chosen, name) for name in names}
        if run.was_cut_short or is_auto(self._params.n_estimators):
            params["n_estimators"] = max(model.forest.n_rounds, 1)
        settings = {name: _as_json(value) for name, value in params.items()}
        return replace(model, settings=settings), params

    def _strata(self) -> NDArray[np.intp]:
        y = self._problem.train.targets.y[0]
        if self._problem.classes is not None:
            return y.astype(np.intp)
        # Rare counts must reach both sides, as rare classes do.
        return (y > 0).astype(np.intp) if self._loss.link == "exp" else np.zeros(len(y), np.intp)


def _seed(params: Params, previous: Model | None) -> int:
    source = params.random_state
    if isinstance(source, int):
        return source
    if previous is not None:  # a new seed would hold out rows that earlier rounds trained on
        return previous.settings["random_state"]
    return int.from_bytes(os.urandom(4) if source is None else source.bytes(4), "little")


def _as_json(value: Any) -> Any:
    """A user's function or object is recorded by its name."""
    if isinstance(value, Mapping):
        value = {str(key): item for key, item in value.items()}
    name = lambda item: getattr(item, "__name__", type(item).__name__)  # noqa: E731
    return json.loads(json.dumps(value, default=name))
