from fastgbdt.estimators.base import Estimator
from fastgbdt.estimators.fitted import FittedClassifier
from fastgbdt.estimators.scikit import ClassifierMixin
from fastgbdt.params import ClassifierParams


class GBDTClassifier(FittedClassifier, ClassifierParams, ClassifierMixin, Estimator):
    """Gradient-boosted trees that tell two or more classes apart."""
