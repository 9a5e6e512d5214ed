"""Fast, accurate gradient-boosted decision trees."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastgbdt.estimators.classifier import GBDTClassifier
    from fastgbdt.estimators.loaded import load
    from fastgbdt.estimators.ranker import GBDTRanker
    from fastgbdt.estimators.regressor import GBDTRegressor

__version__ = "0.1.0"
__all__ = ["GBDTClassifier", "GBDTRanker", "GBDTRegressor", "load"]

# Imported on first use: the estimators bring in scikit-learn, which a service that only loads
# a model should not pay for.
_HOMES = {
    "GBDTClassifier": "fastgbdt.estimators.classifier",
    "GBDTRanker": "fastgbdt.estimators.ranker",
    "GBDTRegressor": "fastgbdt.estimators.regressor",
    "load": "fastgbdt.estimators.loaded",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("fastgbdt.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastgbdt' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
