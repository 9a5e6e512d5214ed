"""Training on a Dask cluster. Each worker runs the ordinary fit on the rows that it holds."""

import importlib
from typing import TYPE_CHECKING, Any

from fastgbdt.errors import WorkerLostError, require

if TYPE_CHECKING:
    from fastgbdt.dask.estimators import DaskGBDTClassifier, DaskGBDTRegressor

require("distributed", "dask")

__all__ = ["DaskGBDTClassifier", "DaskGBDTRegressor", "WorkerLostError"]


def __getattr__(name: str) -> Any:
    """Workers import this package too, and should not wait for the estimators' scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("fastgbdt.dask.estimators"), name)


def __dir__() -> list[str]:
    return [*{*globals(), *__all__}]
