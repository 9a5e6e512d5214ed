"""What `scoring` can name. Spellings and values are scikit-learn's, so greater is better."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.gradients import log
from fastgbdt._core.leaf_statistics import Selector
from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.losses.deviance import half_deviance
from fastgbdt.losses.ranking import mean_ndcg
from fastgbdt.losses.sums import Floats, anywhere, class_weights, mean, variance, weighted

EPSILON = float(np.finfo(np.float64).eps)
Formula = Callable[[Targets, Floats], float | Floats]


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Formula  # of (outputs, rows) predictions; several results are averaged
    greater_is_better: ClassVar[bool] = True

    def __call__(self, targets: Targets, predictions: Floats) -> float:
        """`predictions` are (rows, classes) probabilities, or (rows, outputs) values."""
        if self.name in _BINARY_ONLY and predictions.shape[1] > 2:
            raise ParameterError(
                f"scoring={self.name!r} is for two classes, but y has {predictions.shape[1]}. "
                f"Use {_BINARY_ONLY[self.name]!r}."
            )
        return float(np.mean(self.formula(targets, np.ascontiguousarray(predictions.T))))


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom != 0)


def _pooled(targets: Targets, values: Floats) -> Floats:
    """Every machine's rows, for a metric that depends on their order."""
    return np.concatenate(targets.peers.gather(values), axis=-1)


def _pooled_weights(targets: Targets) -> Floats:
    return _pooled(targets, weighted(targets, np.ones(targets.n_rows)))


# Regression


def _squared_error(targets: Targets, predicted: Floats) -> Floats:
    return mean(targets, (targets.y - predicted) ** 2)


def _share_explained(targets: Targets, unexplained: Floats) -> Floats:
    total = variance(targets, targets.y)
    return np.where(total > 0, 1 - _ratio(unexplained, total), unexplained == 0)


def _squared_log_error(targets: Targets, predicted: Floats) -> Floats:
    if anywhere(targets, targets.y <= -1):
        raise DataError("A logarithmic error needs y > -1. Choose another scoring.")
    return mean(targets, (log(1 + targets.y) - log(np.maximum(1 + predicted, EPSILON))) ** 2)


def _percentage_error(targets: Targets, predicted: Floats) -> Floats:
    return mean(targets, np.abs(targets.y - predicted) / np.maximum(np.abs(targets.y), EPSILON))


def _median_error(targets: Targets, predicted: Floats) -> Floats:
    """Midway between the lower and the upper median."""
    weight, selector = _pooled_weights(targets), Selector()
    zero, root = np.zeros(len(weight)), np.zeros(len(weight), np.int32)
    medians = [
        sign * selector.by_leaf(sign * errors, zero, weight, root, 1, 0.5, 0, 1)
        for errors in _pooled(targets, np.abs(targets.y - predicted))
        for sign in (1, -1)
    ]
    return np.concatenate(medians)


def _max_error(targets: Targets, predicted: Floats) -> float:
    return max(targets.peers.gather(np.abs(targets.y - predicted).max(initial=0)))


def _deviance(targets: Targets, predicted: Floats, power: float) -> Floats:
    if anywhere(targets, targets.y <= 0 if power == 2 else targets.y < 0):
        raise DataError(
            "The Poisson deviance needs y >= 0, and the gamma deviance y > 0. "
            "Choose another scoring."
        )
    # A model with no link may predict a mean that is not positive: very bad, but no error.
    raw = log(np.maximum(predicted, np.finfo(np.float64).tiny))
    return 2 * mean(targets, half_deviance(targets.y, raw, power))


# Classification


def _labels(targets: Targets) -> NDArray[np.intp]:
    return targets.y[0].astype(np.intp)


def _tallies(targets: Targets, probabilities: Floats) -> Floats:
    """Per class, the weight of the rows: rightly given it, given it, and truly in it."""
    truth, guess, n_classes = _labels(targets), probabilities.argmax(axis=0), len(probabilities)
    own = [
        np.bincount(truth, weighted(targets, truth == guess), n_classes),
        np.bincount(guess, targets.weight, n_classes),
        np.bincount(truth, targets.weight, n_classes),
    ]
    return targets.peers.sum(np.array(own, np.float64))


def _tally_score(targets: Targets, probabilities: Floats, kind: str, average: str) -> float:
    tallies = _tallies(targets, probabilities)
    right, given, true = tallies.sum(axis=1, keepdims=True) if average == "micro" else tallies
    scores = _ratio(right, {"precision": given, "recall": true, "f1": (given + true) / 2}[kind])
    if average == "binary":
        return float(scores[1])
    shares = {"weighted": true, "balanced": true > 0}.get(average, given + true > 0)
    return float(np.average(scores, weights=shares))


def _matthews(targets: Targets, probabilities: Floats) -> Floats:
    tallies = _tallies(targets, probabilities)
    right, given, true = tallies / tallies[2].sum()
    spread = (given * (given.sum() - given)).sum() * (true * (true.sum() - true)).sum()
    return _ratio(right.sum() - (given * true).sum(), np.sqrt(spread))


def _log_loss(targets: Targets, probabilities: Floats) -> Floats:
    of_truth = probabilities[_labels(targets), np.arange(targets.n_rows)]
    return -mean(targets, log(np.clip(of_truth, EPSILON, 1 - EPSILON)))


def _brier(targets: Targets, probabilities: Floats) -> float:
    truth = targets.y == np.arange(len(probabilities))[:, None]
    total = mean(targets, (truth - probabilities) ** 2).sum()
    return total / 2 if len(probabilities) == 2 else total


def _by_threshold(targets: Targets, probabilities: Floats, label: int) -> tuple[Floats, Floats]:
    """The weight in and out of a class at each distinct probability of it, highest first."""
    score = _pooled(targets, probabilities[label])
    order = np.argsort(-score)
    ranked = score[order]
    step = np.empty(len(score), np.intp)
    step[order] = np.append(0, np.cumsum(ranked[1:] != ranked[:-1]))
    weight, is_inside = _pooled_weights(targets), _pooled(targets, targets.y[0]) == label
    inside, outside = np.bincount(step, weight * is_inside), np.bincount(step, weight * ~is_inside)
    if not (inside.any() and outside.any()):
        raise DataError(
            "ROC AUC and average precision need rows of two classes, but the scored rows have "
            "one. Score more rows, or choose another scoring."
        )
    return np.asarray(inside, np.float64), np.asarray(outside, np.float64)


def _roc_auc(targets: Targets, probabilities: Floats, label: int = 1) -> float:
    inside, outside = _by_threshold(targets, probabilities, label)
    return (outside * (inside.cumsum() - inside / 2)).sum() / (inside.sum() * outside.sum())


def _average_precision(targets: Targets, probabilities: Floats, label: int = 1) -> float:
    inside, outside = _by_threshold(targets, probabilities, label)
    return (inside * inside.cumsum() / (inside + outside).cumsum()).sum() / inside.sum()


def _one_vs_rest(targets: Targets, probabilities: Floats, by_weight: bool) -> float:
    weights = class_weights(targets, len(probabilities))
    present = np.flatnonzero(weights)
    areas = [_roc_auc(targets, probabilities, int(label)) for label in present]
    return float(np.average(areas, weights=weights[present] if by_weight else None))


def _negated(formula: Formula) -> Formula:
    return lambda targets, predicted: -formula(targets, predicted)


_FORMULAS: dict[str, dict[str, Formula]] = {
    "regression": {
        "r2": lambda t, p: _share_explained(t, _squared_error(t, p)),
        "explained_variance": lambda t, p: _share_explained(t, variance(t, t.y - p)),
        "neg_mean_squared_error": _negated(_squared_error),
        "neg_root_mean_squared_error": lambda t, p: -np.sqrt(_squared_error(t, p)),
        "neg_mean_absolute_error": lambda t, p: -mean(t, np.abs(t.y - p)),
        "neg_median_absolute_error": _negated(_median_error),
        "neg_max_error": _negated(_max_error),
        "neg_mean_absolute_percentage_error": _negated(_percentage_error),
        "neg_mean_squared_log_error": _negated(_squared_log_error),
        "neg_root_mean_squared_log_error": lambda t, p: -np.sqrt(_squared_log_error(t, p)),
        "neg_mean_poisson_deviance": _negated(partial(_deviance, power=1)),
        "neg_mean_gamma_deviance": _negated(partial(_deviance, power=2)),
    },
    "classification": {
        "accuracy": lambda t, p: mean(t, p.argmax(axis=0) == t.y[0]),
        "balanced_accuracy": partial(_tally_score, kind="recall", average="balanced"),
        "neg_log_loss": _negated(_log_loss),
        "neg_brier_score": _negated(_brier),
        "roc_auc": _roc_auc,
        "roc_auc_ovr": partial(_one_vs_rest, by_weight=False),
        "roc_auc_ovr_weighted": partial(_one_vs_rest, by_weight=True),
        "average_precision": _average_precision,
        "matthews_corrcoef": _matthews,
        **{
            f"{kind}_{average}".removesuffix("_binary"): partial(
                _tally_score, kind=kind, average=average
            )
            for kind in ("f1", "precision", "recall")
            for average in ("binary", "macro", "micro", "weighted")
        },
    },
}
_BINARY_ONLY = {  # with what to use for more classes
    "roc_auc": "roc_auc_ovr",
    "average_precision": "roc_auc_ovr",
    **{kind: f"{kind}_macro" for kind in ("f1", "precision", "recall")},
}
METRIC_NAMES = {task: tuple(named) for task, named in _FORMULAS.items()} | {"ranking": ("ndcg",)}


def make_metric(name: str, task: str, *, ndcg_at: int = 10) -> Metric:
    """The metric of that name. "ndcg@5" sets its own cut-off in place of `ndcg_at`."""
    if task == "ranking" and (match := re.fullmatch(r"ndcg(?:@([1-9]\d*))?", name)):
        cutoff = int(match[1] or ndcg_at)
        return Metric(name, lambda targets, scores: mean_ndcg(targets, scores[0], cutoff))
    names = METRIC_NAMES[task]
    if name not in names:
        nearest = difflib.get_close_matches(name, names, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ParameterError(
            f"scoring={name!r} is not a metric for {task}.{hint} Choose from {', '.join(names)}."
        )
    return Metric(name, _FORMULAS[task][name])
