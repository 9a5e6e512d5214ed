"""The one place where "auto" is decided."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from fastgbdt.losses import make_loss
from fastgbdt.losses.base import Loss
from fastgbdt.params import MAX_COUNT, Params, is_auto
from fastgbdt.training.conflicts import may_stop_early, stopping_settings
from fastgbdt.training.problem import Problem
from fastgbdt.training.settings import Settings

MAX_ROUNDS = 5000
ROUNDS_WITHOUT_STOPPING = 100
MIN_ROWS_TO_HOLD_OUT = 100  # fewer say too little about when to stop
MIN_QUERIES_TO_HOLD_OUT = 20
ROWS_PAST_A_QUANTILE = 5


def choose(params: Params, problem: Problem, loss: Loss, rounds_done: int) -> Params:
    """`params` with a value for every "auto" that takes effect. Given values stay."""
    n_rows = problem.train.total_rows()
    choices = {
        "learning_rate": 0.1,
        "split_method": "hist",
        "split_criterion": "newton",
        "min_samples_leaf": min(max(n_rows // 10, 1), _rows_for_a_leaf(params)),
        "l2_regularization": 0.0,
        "max_delta_step": loss.default_max_delta_step,
        "subsample": 1.0,
        "max_features": 1.0,
        "multi_strategy": "per_class",
        **_tree_shape(params),
        **_stopping(params, problem, n_rows, rounds_done),
    }
    if params.split_method != "exact":
        choices["max_bins"] = 255
    return replace(params, **{k: v for k, v in choices.items() if is_auto(getattr(params, k))})


def _rows_for_a_leaf(params: Params) -> int:
    """A far quantile of few rows falls short of the true one, so a leaf needs rows beyond it."""
    quantile: Any = getattr(params, "quantile", "auto")
    levels = np.atleast_1d(0.5 if is_auto(quantile) else quantile)
    tail = min(levels.min(), 1 - levels.max())
    return max(20, round(min(ROWS_PAST_A_QUANTILE / tail, MAX_COUNT)))


def _tree_shape(params: Params) -> dict[str, Any]:
    # One limit from the caller is the only limit.
    return {
        "max_depth": 6 if params.max_leaf_nodes is None else None,
        "max_leaf_nodes": None if isinstance(params.max_depth, int) else 31,
    }


def _stopping(params: Params, problem: Problem, n_rows: int, rounds_done: int) -> dict[str, Any]:
    is_asked_for = params.early_stopping is True or params.scoring or stopping_settings(params)
    has_validation, queries = problem.validation is not None, problem.train.targets.query_start
    has_queries = queries is None or len(queries) - 1 >= MIN_QUERIES_TO_HOLD_OUT
    is_worthwhile = has_validation or (n_rows >= MIN_ROWS_TO_HOLD_OUT and has_queries)
    if not (may_stop_early(params, has_validation) and (is_asked_for or is_worthwhile)):
        return {"early_stopping": False, "n_estimators": rounds_done + ROUNDS_WITHOUT_STOPPING}
    choices = {
        "early_stopping": True,
        "n_estimators": rounds_done + MAX_ROUNDS,
        "n_iter_no_change": 20,
        "tol": 0.0,
    }
    if not has_validation:
        choices["validation_fraction"] = 0.1 if n_rows >= 10_000 else 0.2
    return choices


def loss_for(params: Params, problem: Problem) -> Loss:
    """A fresh loss: each run needs its own, as some carry state from round to round."""
    names = ("quantile", "huber_quantile", "power", "ndcg_at")
    given: dict[str, Any] = {name: getattr(params, name, "auto") for name in names}
    options = {name: value for name, value in given.items() if not is_auto(value)}
    n_outputs = len(problem.train.targets.y if problem.classes is None else problem.classes)
    return make_loss(params.loss, task=params.task, n_outputs=n_outputs, **options)


def settings_for(chosen: Params, n_threads: int) -> Settings:
    """The part of the chosen parameters that the boosting loop reads."""
    values = {f.name: getattr(chosen, f.name, None) for f in fields(Settings)}
    values["seed"], values["n_threads"] = chosen.random_state, n_threads
    if chosen.monotonic_cst is not None:
        values["monotonic_cst"] = tuple(chosen.monotonic_cst)
    if chosen.interaction_cst is not None:
        values["interaction_cst"] = tuple(map(tuple, chosen.interaction_cst))
    # Settings' own defaults are "no limit" and "off".
    return Settings(**{k: v for k, v in values.items() if v is not None and not is_auto(v)})
