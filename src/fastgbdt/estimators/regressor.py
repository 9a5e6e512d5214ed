from typing import Any

from fastgbdt.estimators.base import Estimator
from fastgbdt.estimators.fitted import FittedRegressor
from fastgbdt.estimators.scikit import RegressorMixin
from fastgbdt.params import RegressorParams


class GBDTRegressor(FittedRegressor, RegressorParams, RegressorMixin, Estimator):
    """Gradient-boosted trees that predict one number or several."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
