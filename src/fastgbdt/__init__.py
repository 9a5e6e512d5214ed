"""Fast, accurate gradient-boosted decision trees."""

from typing import TYPE_CHECKING

from fastgbdt.deferred import defer

if TYPE_CHECKING:
    from fastgbdt.estimators.classifier import GBDTClassifier
    from fastgbdt.estimators.loaded import load
    from fastgbdt.estimators.ranker import GBDTRanker
    from fastgbdt.estimators.regressor import GBDTRegressor

__version__ = "0.1.0"
__all__ = ["GBDTClassifier", "GBDTRanker", "GBDTRegressor", "load"]

# Imported on first use: the estimators bring in scikit-learn, which a service that only loads
# a model should not pay for.
__getattr__, __dir__ = defer(
    globals(),
    {
        "GBDTClassifier": "fastgbdt.estimators.classifier",
        "GBDTRanker": "fastgbdt.estimators.ranker",
        "GBDTRegressor": "fastgbdt.estimators.regressor",
        "load": "fastgbdt.estimators.loaded",
        "plot": "fastgbdt.plot",
    },
)
