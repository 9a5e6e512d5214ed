import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np

from fastgbdt.estimators.base import Estimator
from fastgbdt.estimators.fitted import FittedClassifier
from fastgbdt.estimators.scikit import ClassifierMixin, DataConversionWarning
from fastgbdt.params import ClassifierParams
from fastgbdt.training.intake import Given
from fastgbdt.training.progress import Callback


class GBDTClassifier(FittedClassifier, ClassifierParams, ClassifierMixin, Estimator):
    """Gradient-boosted trees that tell two or more classes apart."""

    def _fit(self, train: Given, validation: Given, callbacks: Sequence[Callback] | None) -> Self:
        if isinstance(train.y, np.ndarray) and train.y.shape[1:] == (1,):
            # scikit-learn asks for these words.
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return super()._fit(train, validation, callbacks)
