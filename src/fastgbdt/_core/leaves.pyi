import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def newton_values(sums: _Floats, l1: float, l2: float, scale: float, bound: float) -> _Floats: ...
def smooth_values(
    nodes: NDArray[np.void],
    tree_start: NDArray[np.int64],
    values: _Floats,
    sums: _Floats,
    bound: float,
    rows: float,
) -> None: ...
def finish_values(
    nodes: NDArray[np.void],
    tree_start: NDArray[np.int64],
    values: _Floats,
    signs: NDArray[np.int8] | None,
    bound: float,
    rate: float,
) -> bool: ...
def add_to_scores(
    scores: _Floats,
    first_output: int,
    leaf_of_row: NDArray[np.int32],
    tree_start: NDArray[np.int64],
    values: _Floats,
    n_threads: int,
) -> None: ...
