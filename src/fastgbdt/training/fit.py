"""A whole fit, from a Problem to a Model. Every machine that holds rows runs this same code."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.forest import LEAF
from fastgbdt.limits import MAX_OUTPUTS, check_limit
from fastgbdt.model import Model
from fastgbdt.params import Params, declared, is_auto
from fastgbdt.threads import thread_count
from fastgbdt.training import conflicts, defaults
from fastgbdt.training.constraints import interaction_groups, monotone_signs
from fastgbdt.training.holdout import hold_out, stratum_sizes
from fastgbdt.training.pilots import Pilot, best_team, evidence, leader, race, shortfalls
from fastgbdt.training.problem import Problem
from fastgbdt.training.progress import Callback, PilotWatcher, Progress
from fastgbdt.training.run import Run

# These never change the model, so they are not part of what reproduces it.
_NOT_RECORDED = ("n_jobs", "verbose", "warm_start", "max_time")


class Fit:
    """`params` are checked but may hold "auto". After an interrupt, `result` still answers."""

    def __init__(self, params: Params, problem: Problem, previous: Model | None = None):
        self._problem, self._previous = problem, previous
        self._loss = loss = defaults.loss_for(params, problem)
        check_limit(loss.n_outputs, MAX_OUTPUTS, "outputs")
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
            random_state=problem.train.targets.peers.gather(seed_for(params, previous))[0],
            monotonic_cst=monotone_signs(params.monotonic_cst, problem),
            interaction_cst=interaction_groups(params.interaction_cst, problem.schema),
        )
        self._rounds_done = previous.forest.n_rounds if previous else 0
        self._pilots: list[Pilot] = []  # until the last run begins
        self._pilot_scores: NDArray[np.float64] | None = None
        self._run: Run | None = None
        self._constant: NDArray[np.float64] | None = None  # of all rows, held-out ones included

    def complete(
        self,
        callbacks: Sequence[Callback],
        started: float,
        pilot_watcher: PilotWatcher | None = None,
        watchers: Sequence[Callback] = (),
    ) -> None:
        """`started` is the `time.monotonic` from which max_time counts."""
        params, problem = self._params, self._problem
        self._started = started
        is_unguided = problem.validation is None and not defaults.asks_to_stop(params)
        if is_unguided and is_auto(params.n_estimators):
            params = defaults.around_wild_targets(params, problem, self._rounds_done)
        chosen: Any = defaults.choose(params, problem, self._loss, self._rounds_done)
        is_open = chosen.early_stopping and is_auto(params.n_estimators)
        is_automatic = is_open and chosen.blend is None
        refits = is_automatic and is_unguided
        if chosen.early_stopping and problem.validation is None and not refits:
            if self._previous is None and params.init == "auto":
                self._constant = self._loss.start(problem.train.targets)
            [problem] = self._folds(chosen.validation_fraction, 1)
        callbacks = list(callbacks)
        if params.max_time is not None:
            callbacks.append(lambda _: self._has_used(1.0))
        with ExitStack() as stack:
            progress = stack.enter_context(closing(Progress())) if params.verbose else None
            if is_automatic:
                watch = progress.show_pilots if progress else pilot_watcher
                planned = self._plan(problem, refits, watch)
                chosen = defaults.choose(planned, self._problem, self._loss, self._rounds_done)
            if progress:
                progress.total = None if is_open and not refits else chosen.n_estimators
                watchers = [*watchers, progress.show_round]
            self._run = Run(problem, chosen, thread_count(params.n_jobs), self._previous)
            self._pilots = []
            self._run.complete(callbacks, watchers)

    def _plan(self, problem: Problem, refits: bool, watch: PilotWatcher | None) -> Params:
        """Race a pilot for each kind of tree, and return the parameters of the last run."""
        params, n_threads = self._params, thread_count(self._params.n_jobs)
        n_rows, n_rare = problem.train.total_rows(), self._count_rare_rows()
        rules = defaults.Automatic(params, problem, self._loss, n_rows, n_rare, refits)
        folds = self._folds(rules.held_fraction, rules.n_folds) if refits else [problem]
        trial = replace(
            rules.shared(), learning_rate=rules.pilot_rate, scoring=None, n_iter_no_change=None
        )
        if refits:
            trial = replace(trial, validation_fraction=rules.held_fraction)
        kinds, pilots = rules.kinds(), self._pilots
        for kind in kinds:
            chosen = defaults.choose(replace(trial, **kind), self._problem, self._loss, 0)
            pilots.append(Pilot(folds, chosen, n_threads, self._previous))
            if self._has_used(defaults.PILOT_TIME):
                break
        race(pilots, rules.most_rounds, lambda: self._has_used(defaults.PILOT_TIME), watch)
        best, is_hurried = leader(pilots), self._has_used(defaults.LEISURELY_TIME)
        if refits and evidence(best, folds, params) < rules.least_evidence:
            team = []
        elif is_hurried or params.blend is None:
            team = [pilots.index(best)]
        else:
            team = best_team(pilots, folds, params)
        members = [rules.member(kinds[i], pilots[i].best_round, is_hurried) for i in team]
        if refits:
            curve = best.curve(sum(member["pace"] for member in members))
            self._pilot_scores = np.append(np.full(self._rounds_done, np.nan), curve)
        final = rules.final(members, self._rounds_done)
        if refits and params.loss == "quantile" and (team or self._previous):
            return defaults.filled(final, {"quantile_shift": shortfalls(best, folds, params)})
        return final

    def _folds(self, fraction: float, n_folds: int) -> list[Problem]:
        return hold_out(self._problem, fraction, n_folds, self._params.random_state, self._strata())

    def _has_used(self, share: float) -> bool:
        """Whether any machine has used this share of max_time."""
        limit, peers = self._params.max_time, self._problem.train.targets.peers
        return limit is not None and peers.sum(time.monotonic() - self._started >= share * limit)

    def result(self) -> tuple[Model, dict[str, Any]] | None:
        """The model so far and the parameters that reproduce it; None before boosting began."""
        run = leader(self._pilots).runs[0] if self._pilots else self._run
        if run is None:
            return None
        model = run.model()
        if run is self._run and self._pilot_scores is not None:
            model = replace(model, validation_score=self._pilot_scores[: model.forest.n_rounds])
        if self._constant is not None and (model.forest.nodes["feature"] == LEAF).all():
            forest = replace(model.forest.first_rounds(0), base_score=self._constant)
            model = replace(
                model, forest=forest, train_score=np.empty(0), validation_score=np.empty(0)
            )
        names = [p.name for p in declared(type(run.chosen)) if p.name not in _NOT_RECORDED]
        params = {name: getattr(run.chosen, name) for name in names}
        if run.was_cut_short or is_auto(self._params.n_estimators):
            params["n_estimators"] = max(model.forest.n_rounds, 1)
        return replace(model, settings=_as_json(params)), params

    def _count_rare_rows(self) -> int:
        sizes = stratum_sizes(self._strata(), self._problem.train.targets.peers)
        return int(sizes.sum() - sizes.max() or sizes.sum())

    def _strata(self) -> NDArray[np.intp]:
        y = self._problem.train.targets.y[0]
        if self._problem.classes is not None:
            return y.astype(np.intp)
        # Rare counts must reach both sides, as rare classes do.
        return (y > 0).astype(np.intp) if self._loss.link == "exp" else np.zeros(len(y), np.intp)


def seed_for(params: Params, previous: Model | None) -> int:
    source = params.random_state
    if isinstance(source, int):
        return source
    if previous is not None:  # a new seed would hold out rows that earlier rounds trained on
        return previous.settings["random_state"]
    return int.from_bytes(os.urandom(4) if source is None else source.bytes(4), "little")


def _as_json(params: dict[str, Any]) -> Any:
    """A user's function or object is recorded by its name."""
    settings = {
        name: {str(key): item for key, item in value.items()} if isinstance(value, dict) else value
        for name, value in params.items()
    }
    name = lambda item: getattr(item, "__name__", type(item).__name__)  # noqa: E731
    return json.loads(json.dumps(settings, default=name))
