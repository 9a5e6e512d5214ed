from typing import Any

import numpy as np
from numpy.typing import NDArray

KINDS: dict[str, int]
RAW_CELLS_PER_BYTE: int
COLUMN: np.dtype[np.void]
FEATURE: np.dtype[np.void]
SLICE: np.dtype[np.void]
GROUP: np.dtype[np.void]

def address_of(array: NDArray[Any]) -> int: ...
def to_columns(
    row_start: NDArray[np.int64], columns: NDArray[np.int32], values: NDArray[Any], width: int
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[Any]]: ...
