"""Models read from a file. They cannot be fitted again, and need no scikit-learn."""

from typing import Any

from fastgbdt.estimators.fitted import Fitted, FittedClassifier, FittedRanker, FittedRegressor, Path
from fastgbdt.formats.native import load_model
from fastgbdt.model import Model
from fastgbdt.params import RegressorParams, checked


class Loaded(Fitted):
    def __init__(self, model: Model, n_jobs: int | None = None):
        self.model_ = model
        self.n_jobs = checked(RegressorParams(n_jobs=n_jobs)).n_jobs

    @property
    def params_(self) -> dict[str, Any]:
        """The parameters that reproduce the fit. A user's loss or metric appears by name."""
        return self.model_.params

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_iter_} rounds on {self.n_features_in_} columns>"


class LoadedRegressor(Loaded, FittedRegressor):
    pass


class LoadedClassifier(Loaded, FittedClassifier):
    pass


class LoadedRanker(Loaded, FittedRanker):
    pass


def load(path: Path, *, n_jobs: int | None = None) -> Any:
    """Read a file that `save` wrote.

    The result predicts, explains and exports as the estimator that saved it did.
    """
    return around(load_model(path), n_jobs)


def around(model: Model, n_jobs: int | None) -> Loaded:
    kinds = {
        "regression": LoadedRegressor,
        "classification": LoadedClassifier,
        "ranking": LoadedRanker,
    }
    return kinds[model.task](model, n_jobs)
