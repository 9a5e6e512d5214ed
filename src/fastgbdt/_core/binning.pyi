import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.summary import _Summary

def cut(
    summary: _Summary,
    zero_counts: NDArray[np.float64],
    least_side: NDArray[np.float64],
    rates: NDArray[np.float64],
    max_bins: int,
    isolate_zero: bool,
    n_threads: int,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]: ...
def assign_bins(
    columns: NDArray[np.void],
    features: NDArray[np.void],
    edges: NDArray[np.float64],
    n_threads: int,
) -> None: ...
