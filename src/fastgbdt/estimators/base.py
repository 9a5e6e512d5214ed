"""Fitting, as all the estimators do it."""

import inspect
import time
from collections.abc import Sequence
from typing import Any, Self

from fastgbdt.errors import DataError, ParameterError
from fastgbdt.estimators.fitted import Fitted
from fastgbdt.estimators.scikit import BaseEstimator, NotFittedError
from fastgbdt.model import Model
from fastgbdt.params import TASK_PARAMS, Params, checked, docstring_section
from fastgbdt.threads import usable_cores
from fastgbdt.training.conflicts import check_params
from fastgbdt.training.fit import Fit
from fastgbdt.training.intake import Given, read_problem
from fastgbdt.training.progress import Callback


class Estimator(Fitted, Params, BaseEstimator):
    params_: dict[str, Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__ and cls.__module__.startswith("fastgbdt."):
            section = docstring_section(TASK_PARAMS[cls.task])
            cls.__doc__ = f"{inspect.cleandoc(cls.__doc__)}\n\n{section}"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> Self:
        """Learn from a frame, an array or a sparse matrix.

        With `X_val` and `y_val`, training stops when their score does, and keeps the best round.
        Each callback gets a `Round` after every round, and stops training by returning True.
        """
        validation = Given(X_val, y_val, sample_weight_val, suffix="_val")
        return self._fit(Given(X, y, sample_weight), validation, callbacks)

    def _fit(self, train: Given, validation: Given, callbacks: Sequence[Callback] | None) -> Self:
        started = time.monotonic()
        usable_cores.cache_clear()
        params = checked(self)
        has_validation = _is_passed(validation)
        check_params(params, has_validation)
        callbacks = [] if callbacks is None else callbacks
        if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
            raise ParameterError("callbacks must be a list of functions.")
        previous = vars(self).get("model_") if params.warm_start else None
        self._train(
            params, train, validation if has_validation else None, previous, callbacks, started
        )
        return self

    def _train(
        self,
        params: Params,
        train: Given,
        validation: Given | None,
        previous: Model | None,
        callbacks: Sequence[Callback],
        started: float,
    ) -> None:
        fit = Fit(params, read_problem(params, train, validation, previous), previous)
        try:
            fit.complete(callbacks, started)
        except KeyboardInterrupt:
            self._adopt(fit.result())
            raise
        self._adopt(fit.result())

    def _adopt(self, result: tuple[Model, dict[str, Any]] | None) -> None:
        """The only change that a fit makes, so one that fails leaves the estimator as it was."""
        if result is not None:
            self.model_, self.params_ = result

    def _fitted_model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise NotFittedError(message) from None

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags


def _is_passed(validation: Given) -> bool:
    parts = (validation.X, validation.y, validation.sample_weight, validation.qid)
    if all(part is None for part in parts):
        return False
    if validation.X is None or validation.y is None:
        raise DataError("A validation set needs both X_val and y_val.")
    return True
