"""Training on a Dask cluster. Each worker runs the ordinary fit on the rows that it holds."""

from fastgbdt.errors import WorkerLostError, require

require("distributed", "dask")

from fastgbdt.dask.estimators import DaskGBDTClassifier, DaskGBDTRegressor  # noqa: E402

__all__ = ["DaskGBDTClassifier", "DaskGBDTRegressor", "WorkerLostError"]
