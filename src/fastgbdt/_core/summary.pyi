import numpy as np
from numpy.typing import NDArray

_Summary = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64], NDArray[np.int64]]

def tally(
    columns: NDArray[np.void], limit: int, n_threads: int
) -> tuple[_Summary, NDArray[np.int64]]: ...
def sample(
    columns: NDArray[np.void],
    priority: NDArray[np.uint32],
    rates: NDArray[np.float64],
    room: NDArray[np.int64],
    n_threads: int,
) -> _Summary: ...
def merge(first: _Summary, second: _Summary) -> _Summary: ...
