"""The one place where "auto" is decided. docs/defaults.md explains the rules.

They read only what every machine of a fit knows alike, and never the number of threads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fastgbdt.losses import make_loss
from fastgbdt.losses.base import Loss
from fastgbdt.losses.sums import mean
from fastgbdt.params import MAX_COUNT, Params, is_auto
from fastgbdt.training.conflicts import may_stop_early, stopping_settings
from fastgbdt.training.problem import Problem
from fastgbdt.training.settings import Settings

PLAIN_RATE = 0.1
MAX_ROUNDS = 5000
ROUNDS_WITHOUT_STOPPING = 100
MIN_ROWS_TO_HOLD_OUT = 50  # fewer say too little about when to stop
MIN_QUERIES_TO_HOLD_OUT = 20
ROWS_PAST_A_QUANTILE = 5

MIN_ROWS_TO_COMPARE = 400  # fewer cannot tell one kind of tree from another
MANY_ROWS = 10_000  # from here on, trees need less randomness
ROWS_TO_JUDGE_BY = 4000  # small tables hold out several folds, to come near it
RARE_ROWS_TO_JUDGE_BY = 100  # the same, for the rows outside the largest class
PILOT_RATE = 0.25
LEAST_PROGRESS = 5e-4  # of the loss
DOUBLINGS_TO_CATCH_UP = 3  # of a pilot's rounds, each gaining as much as the last
DWARFING = 300.0  # how much a few targets must multiply the spread to count as wild
STEPS_PAST_WILD_TARGETS = 15.0  # rounds × rate: what they add to the start then shrinks by e^-15
# Of max_time: when pilots must stop, and when they have left too little for a lower rate.
PILOT_TIME, LEISURELY_TIME = 0.4, 0.1

Choices = dict[str, Any]


def choose(params: Params, problem: Problem, loss: Loss, rounds_done: int) -> Params:
    """`params` with a value for every "auto" that takes effect, as plain boosting has them."""
    n_rows = problem.train.total_rows()
    choices = _plain_trees(params, loss, n_rows) | _stopping(params, problem, n_rows, rounds_done)
    if not isinstance(params.blend, list | tuple):
        return filled(params, choices | {"blend": None})
    own = {name for member in params.blend for name in member} - {"pace"}
    blend = []
    for member in params.blend:
        its = _plain_trees(as_member(params, member), loss, n_rows)
        blend.append({"pace": 1} | {name: its[name] for name in its if name in own} | dict(member))
    return replace(filled(params, {k: v for k, v in choices.items() if k not in own}), blend=blend)


def filled(params: Params, choices: Choices) -> Params:
    """Values that the caller gave stay."""
    return replace(params, **_still_open(params, choices))


def as_member(params: Params, member: Choices) -> Params:
    return replace(params, **{name: member[name] for name in member if name != "pace"}, blend=None)


def _still_open(params: Params, choices: Choices) -> Choices:
    return {name: value for name, value in choices.items() if is_auto(getattr(params, name))}


def _plain_trees(params: Params, loss: Loss, n_rows: int) -> Choices:
    choices = {
        "learning_rate": PLAIN_RATE,
        "split_method": "hist",
        "split_criterion": "newton",
        # One limit from the caller is the only limit.
        "max_depth": 6 if params.max_leaf_nodes is None else None,
        "max_leaf_nodes": None if isinstance(params.max_depth, int) else 31,
        "min_samples_leaf": _rows_for_a_leaf(params, n_rows, 20),
        "l2_regularization": 0.0,
        "leaf_smoothing": 0.0,
        "max_delta_step": loss.default_max_delta_step,
        "subsample": 1.0,
        "max_features": 1.0,
        "threshold_noise": 0.0,
        "multi_strategy": "per_class",
    }
    if params.loss == "quantile":
        choices["quantile_shift"] = None
    return choices if params.split_method == "exact" else choices | {"max_bins": 255}


def _rows_for_a_leaf(params: Params, n_rows: int, usual: int) -> int:
    """A far quantile of few rows falls short of the true one, so a leaf needs rows beyond it."""
    if params.loss == "quantile":
        quantile: Any = getattr(params, "quantile", "auto")
        levels = np.atleast_1d(0.5 if is_auto(quantile) else quantile)
        tail = min(levels.min(), 1 - levels.max())
        usual = max(usual, round(min(ROWS_PAST_A_QUANTILE / tail, MAX_COUNT)))
    return min(max(n_rows // 10, 1), usual)


def _stopping(params: Params, problem: Problem, n_rows: int, rounds_done: int) -> Choices:
    has_validation, queries = problem.validation is not None, problem.train.targets.query_start
    has_queries = queries is None or len(queries) - 1 >= MIN_QUERIES_TO_HOLD_OUT
    is_worthwhile = has_validation or (n_rows >= MIN_ROWS_TO_HOLD_OUT and has_queries)
    if not (may_stop_early(params, has_validation) and (asks_to_stop(params) or is_worthwhile)):
        return {"early_stopping": False, "n_estimators": rounds_done + ROUNDS_WITHOUT_STOPPING}
    choices = {
        "early_stopping": True,
        "n_estimators": rounds_done + MAX_ROUNDS,
        "n_iter_no_change": 20,
        "tol": 0.0,
    }
    if not has_validation:
        choices["validation_fraction"] = 0.1 if n_rows >= MANY_ROWS else 0.2
    return choices


def asks_to_stop(params: Params) -> bool:
    return bool(params.early_stopping is True or params.scoring or stopping_settings(params))


@dataclass(frozen=True)
class Automatic:
    """The rules for n_estimators="auto": what pilots try, and what follows from their results."""

    params: Params
    problem: Problem
    loss: Loss
    n_rows: int
    n_rare: int  # rows outside the largest stratum, or all of them if there is only one
    refits: bool  # on all rows; otherwise the last run stops early, on the pilots' held-out rows

    @property
    def held_fraction(self) -> float:
        wanted = max(2 * ROWS_TO_JUDGE_BY / self.n_rows, RARE_ROWS_TO_JUDGE_BY / self.n_rare)
        return _clip(wanted, 0.1, 0.25)

    @property
    def n_folds(self) -> int:
        wanted = max(ROWS_TO_JUDGE_BY / self.n_rows, RARE_ROWS_TO_JUDGE_BY / self.n_rare)
        return _clip(round(wanted / self.held_fraction), 1, 4)

    @property
    def pilot_rate(self) -> float:
        given: Any = self.params.learning_rate
        return PILOT_RATE if is_auto(given) else max(given, PILOT_RATE)

    @property
    def most_rounds(self) -> int:
        """Of a pilot. Small tables must be quick, and on huge ones each round is dear."""
        affordable = max(1e6 / math.sqrt(self.n_rows * self._width), 150)
        limits = self.n_rows / 4, 1000 / math.sqrt(self.loss.n_outputs), affordable
        return round(max(min(limits), 60))

    @property
    def least_evidence(self) -> float:
        """In standard errors. Picking the best pilot and round can take pure noise past 3.

        With few rows, or few rare ones, even a strong signal does not reach 4.
        """
        return _clip(math.sqrt(min(self.n_rows, 10 * self.n_rare)) / 6, 2.5, 4)

    @property
    def _width(self) -> int:
        return len(self.problem.schema.columns) * self.loss.n_outputs

    def shared(self) -> Params:
        """The caller's parameters, with what every kind of tree has in common."""
        params, loss = self.params, self.loss
        # The scale of H is unknown for a loss of the caller's own.
        has_unit = isinstance(params.loss, str)
        unit = loss.curvature_unit(self.problem.train.targets) if has_unit else 0.0
        choices = {
            "min_samples_leaf": _rows_for_a_leaf(params, self.n_rows, 3),
            "l2_regularization": float(f"{0.3 * unit:.6g}"),  # however machines add up the unit
            "leaf_smoothing": 12.0,
            "multi_strategy": "vector" if loss.link == "softmax" else "per_class",
        }
        if params.split_method != "exact":
            choices["max_bins"] = 255 if self._width <= 400 else 64 if self._width <= 2000 else 32
        return filled(params, choices)

    def kinds(self) -> list[Choices]:
        """Trees that differ in size and in randomness, so that their errors partly cancel."""
        n_rows, params = self.n_rows, self.params
        # max_depth, max_leaf_nodes, subsample, max_features, threshold_noise
        root = math.isqrt(n_rows)
        medium, large = _clip(root // 3, 8, 48), _clip(root, 24, 512)
        table: list[Any] = [(4, None, 0.7, 0.4, 6.0)]
        if n_rows >= MANY_ROWS:
            table = [(4, None, 1.0, 0.6, 3.0), (None, medium, 1.0, 1.0, 1.0)]
            table += [(None, large, 1.0, 0.4, 4.0)]
        elif n_rows >= MIN_ROWS_TO_COMPARE:
            table = [(3, None, 0.7, 0.5, 6.0), (None, medium, 1.0, 1.0, 2.0)]
            table += [(None, large, 0.7, 0.3, 8.0)]
        narrowing = min(math.sqrt(50 / len(self.problem.schema.columns)), 1)
        kinds: list[Choices] = []
        for depth, leaves, rows, columns, noise in table:
            kind: Choices = {"subsample": rows, "max_features": round(columns * narrowing, 4)}
            if is_auto(params.max_depth) and is_auto(params.max_leaf_nodes):
                kind |= {"max_depth": depth, "max_leaf_nodes": leaves}
            if params.split_method != "exact":
                kind["threshold_noise"] = noise
            if _still_open(params, kind) not in kinds:
                kinds.append(_still_open(params, kind))
        return kinds

    def member(self, kind: Choices, best_round: int, is_hurried: bool) -> Choices:
        """A pilot's path again, in more and smaller steps."""
        needed = max(best_round, 1) / (1 - self.held_fraction if self.refits else 1)
        given: Any = self.params.learning_rate
        if not is_auto(given):
            return kind | {"pace": min(math.ceil(needed * self.pilot_rate / given), MAX_ROUNDS)}
        ample = _clip(self.n_rows / 5, 100, 400)
        slowing = min(_clip(ample / needed, 2.5, 10), max(2 * self.most_rounds / needed, 1))
        rate = PILOT_RATE if is_hurried else round(PILOT_RATE / slowing, 3)
        return kind | {"learning_rate": rate, "pace": math.ceil(needed * PILOT_RATE / rate)}

    def final(self, members: Sequence[Choices], rounds_done: int) -> Params:
        """The parameters of the last run."""
        n_rounds = sum(member["pace"] for member in members)
        if self.refits:
            choices = {"early_stopping": False, "n_estimators": max(rounds_done + n_rounds, 1)}
        else:
            patience = max(n_rounds // 5, 20)
            choices = {
                "early_stopping": True,
                "n_estimators": rounds_done + 2 * n_rounds + patience,
                "n_iter_no_change": patience,
            }
        params = filled(self.shared(), choices)
        if len(members) == 1:
            return as_member(params, members[0])
        return replace(params, blend=list(members))


def around_wild_targets(params: Params, problem: Problem, rounds_done: int) -> Params:
    """Plain trees that can give a wild target a leaf of its own, if there are such targets.

    Held-out squared error would show only those rows, and shared leaves would spread them.
    """
    if params.loss != "squared_error" or not _has_wild_targets(problem):
        return params
    rate: Any = PLAIN_RATE if is_auto(params.learning_rate) else params.learning_rate
    n_rounds = rounds_done + min(math.ceil(STEPS_PAST_WILD_TARGETS / rate), MAX_ROUNDS)
    return filled(params, {"n_estimators": n_rounds, "min_samples_leaf": 1})


def _has_wild_targets(problem: Problem) -> bool:
    targets = problem.train.targets

    def squared_distances(is_kept: Any) -> Any:
        """From the kept rows' mean; and the kept rows' variance."""
        share = mean(targets, is_kept)[:, None]
        squares = np.square(targets.y - mean(targets, targets.y * is_kept)[:, None] / share)
        return squares, mean(targets, squares * is_kept)[:, None] / share

    squares, variance = squared_distances(np.ones(targets.y.shape, bool))
    # Up to 16 equal outliers lie beyond √n / 4 standard deviations.
    _, rest = squared_distances(squares <= max(problem.train.total_rows() / 16, 9) * variance)
    # Where the other targets are all equal, rounding is all that is left of their variance.
    return bool(((rest > 1e-24 * variance) & (variance > DWARFING**2 * rest)).any())


def pilot_patience(n_rounds: int) -> int:
    return 8 + n_rounds // 4


def _clip(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, low), high)


def loss_for(params: Params, problem: Problem) -> Loss:
    """A fresh loss: each run needs its own, as some carry state from round to round."""
    names = ("quantile", "huber_quantile", "power", "ndcg_at")
    given: dict[str, Any] = {name: getattr(params, name, "auto") for name in names}
    options = {name: value for name, value in given.items() if not is_auto(value)}
    n_outputs = len(problem.train.targets.y if problem.classes is None else problem.classes)
    return make_loss(params.loss, task=params.task, n_outputs=n_outputs, **options)


def settings_for(chosen: Params, n_threads: int, member: int = 0) -> Settings:
    """The part of the chosen parameters that the boosting loop reads."""
    values = {f.name: getattr(chosen, f.name, None) for f in fields(Settings)}
    values |= {"seed": chosen.random_state, "member": member, "n_threads": n_threads}
    if chosen.monotonic_cst is not None:
        values["monotonic_cst"] = tuple(chosen.monotonic_cst)
    if chosen.interaction_cst is not None:
        values["interaction_cst"] = tuple(map(tuple, chosen.interaction_cst))
    # Settings' own defaults are "no limit" and "off".
    return Settings(**{k: v for k, v in values.items() if v is not None and not is_auto(v)})
