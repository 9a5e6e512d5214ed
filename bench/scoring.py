"""Test loss, measured in one way for every library."""

from typing import Any

import numpy as np
from sklearn import metrics

from bench.data import Rows
from bench.jobs import NDCG_AT, Job
from bench.libraries.base import POWER

DEVIANCE_POWERS = {"poisson": 1, "tweedie": POWER, "gamma": 2}


def score(job: Job, rows: Rows, predictions: Any) -> dict[str, float]:
    y, weight, predictions = rows.y, rows.weight, np.asarray(predictions, dtype=float)
    if job.loss == "lambdarank":
        return {"ndcg": ndcg(y, predictions, rows.query)}
    if job.source.task in ("binary", "multiclass"):
        if predictions.ndim == 1:
            predictions = np.column_stack([1 - predictions, predictions])
        chance = np.maximum(predictions[np.arange(len(y)), y], 1e-15)
        loss = np.average(-np.log(chance), weights=weight)
    elif job.loss in DEVIANCE_POWERS:
        power = DEVIANCE_POWERS[job.loss]
        loss = metrics.mean_tweedie_deviance(y, predictions, sample_weight=weight, power=power)
    elif job.loss == "quantile" and job.settings:
        levels = np.ravel(job.settings.options["quantile"])
        errors = y[:, None] - predictions.reshape(len(y), -1)
        loss = np.average(np.maximum(levels * errors, (levels - 1) * errors).mean(1), 0, weight)
    elif job.loss in ("absolute_error", "huber"):
        loss = metrics.mean_absolute_error(y, predictions, sample_weight=weight)
    else:
        loss = metrics.root_mean_squared_error(y, predictions, sample_weight=weight)
    return {"loss": float(loss)}


def ndcg(grades: Any, scores: Any, query: Any) -> float:
    """The mean over queries with a relevant row, with gain 2^grade - 1 and ties averaged."""
    cuts = np.flatnonzero(np.diff(query)) + 1
    values = [
        metrics.ndcg_score([gains], [ranked], k=NDCG_AT) if len(gains) > 1 else 1.0
        for gains, ranked in zip(
            np.split(2.0**grades - 1, cuts), np.split(scores, cuts), strict=True
        )
        if gains.any()
    ]
    return float(np.mean(values))
