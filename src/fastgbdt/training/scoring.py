"""Scores the validation rows round by round, by the loss, a named metric or the caller's own."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.predict import Predictor
from fastgbdt.errors import ParameterError
from fastgbdt.forest import Forest
from fastgbdt.losses.base import Loss
from fastgbdt.model import Model
from fastgbdt.params import Params, RankerParams
from fastgbdt.peers import ALONE
from fastgbdt.training.metrics import make_metric
from fastgbdt.training.problem import Table


class Validation:
    """The validation rows' running raw scores."""

    def __init__(self, table: Table, start: Model, params: Params, loss: Loss, n_threads: int):
        self._table, self._model, self._loss, self._n_threads = table, start, loss, n_threads
        self.raw = np.ascontiguousarray(start.raw_scores(table.matrix, n_threads).T)
        self._metric: Any = None
        if callable(params.scoring):
            self._metric = OwnMetric(params.scoring, table, start, self.raw.T)
        elif params.scoring not in (None, "loss"):
            cutoff = {"ndcg_at": params.ndcg_at} if isinstance(params, RankerParams) else {}
            self._metric = make_metric(params.scoring, params.task, **cutoff)
        self.name: str = self._metric.name if self._metric else "loss"
        self.greater_is_better = bool(self._metric and self._metric.greater_is_better)

    def add(self, trees: Forest) -> None:
        Predictor(trees).add_scores(self._table.matrix, self.raw.T, self._n_threads)

    def score(self) -> float:
        if self._metric is None:
            return self._loss.mean_loss(self._table.targets, self.raw, self._n_threads)
        return self._metric(self._table.targets, self._model.apply_link(self.raw.T))


class OwnMetric:
    """The caller's `metric(y, predictions)`, or scikit-learn's `scorer(estimator, X, y)`."""

    def __init__(
        self, function: Callable[..., float], table: Table, start: Model, raw: NDArray[np.float64]
    ):
        if table.targets.peers is not ALONE:
            raise ParameterError("A scoring function needs all rows on one machine. Name a metric.")
        self.name = getattr(function, "__name__", "score")
        self._function, self._estimator = function, _LatestRound(start, table, raw)
        y, weight = table.targets.y, table.targets.weight
        self._y = _flat(y.T) if start.classes is None else start.classes[y[0].astype(np.intp)]
        self._options = {} if weight is None else {"sample_weight": weight}
        signature = inspect.signature(function)
        self._is_scorer = not _takes(signature, 2, **self._options)
        if not _takes(signature, 3 if self._is_scorer else 2, **self._options):
            raise ParameterError(
                "scoring must take (y, predictions) or (estimator, X, y), and the keyword "
                "sample_weight when rows are weighted."
            )
        self.greater_is_better = self._is_scorer or self._rises_toward_truth(start, y[0], raw)

    def __call__(self, targets: object, predictions: NDArray[np.float64]) -> float:
        if self._is_scorer:
            arguments: tuple[Any, ...] = (self._estimator, self._estimator.X, self._y)
        elif self._estimator.is_binary:
            arguments = (self._y, predictions[:, 1].copy())
        else:
            arguments = (self._y, _flat(predictions).copy())
        return float(self._function(*arguments, **self._options))

    def _rises_toward_truth(self, start: Model, y: NDArray[Any], raw: NDArray[Any]) -> bool:
        """A bare function may be an error or a score, and guessing would keep the worst round."""
        guess = start.apply_link(raw)
        if start.classes is None:
            truth = self._y.reshape(len(y), -1)
        else:
            truth = y[:, None] == np.arange(len(start.classes))
        near_truth = truth + (guess - truth) * 1e-6  # stays inside the domain of a logarithm
        return self(None, near_truth) >= self(None, guess)


class _LatestRound:
    """What a scorer needs of an estimator, answered from the running scores."""

    def __init__(self, model: Model, table: Table, raw: NDArray[np.float64]):
        self._model, self._raw = model, raw
        self.X, self.classes_ = table.matrix, model.classes
        self.is_binary = model.classes is not None and len(model.classes) == 2

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        return _flat(self._raw_scores(X))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self._model.apply_link(self._raw_scores(X))

    def predict(self, X: Any) -> NDArray[Any]:
        if self.classes_ is None:
            return _flat(self.predict_proba(X))
        return self._model.labels(self._raw_scores(X))

    def _raw_scores(self, X: Any) -> NDArray[np.float64]:
        if X is not self.X:
            raise ParameterError("During a fit, scoring can predict only the X that it is given.")
        return self._raw.copy()

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self.classes_ is None else "classifier", TargetTags(True))


def _takes(signature: inspect.Signature, n_positional: int, **keywords: Any) -> bool:
    try:
        signature.bind(*[None] * n_positional, **keywords)
    except TypeError:
        return False
    return True


def _flat(array: NDArray[Any]) -> NDArray[Any]:
    return array[:, 0] if array.shape[1] == 1 else array
