"""Training on a Dask cluster. Each worker runs the ordinary fit on the rows that it holds."""

from typing import TYPE_CHECKING

from fastgbdt.deferred import defer
from fastgbdt.errors import WorkerLostError, require

if TYPE_CHECKING:
    from fastgbdt.dask.estimators import DaskGBDTClassifier, DaskGBDTRegressor

require("distributed", "dask")

__all__ = ["DaskGBDTClassifier", "DaskGBDTRegressor", "WorkerLostError"]

# Workers import this package too, and should not wait for the estimators' scikit-learn.
__getattr__, __dir__ = defer(
    globals(),
    dict.fromkeys(["DaskGBDTClassifier", "DaskGBDTRegressor"], "fastgbdt.dask.estimators"),
)
