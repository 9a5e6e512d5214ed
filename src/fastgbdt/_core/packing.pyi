from typing import Any

import numpy as np
from numpy.typing import NDArray

def join(
    codes: NDArray[np.uint8],
    n_codes: int,
    bins: NDArray[np.uint8],
    n_bins: int,
    most: int,
    n_threads: int,
) -> NDArray[np.intp] | None: ...
def interleave(columns: list[NDArray[Any]], block: NDArray[Any], n_threads: int) -> None: ...
def spread_codes(feature: NDArray[np.void], codes: NDArray[Any]) -> None: ...
def to_rows(
    features: NDArray[np.void], n_rows: int
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]: ...
