import numpy as np
from numpy.typing import NDArray

class Selector:
    def of_sizes(
        self,
        y: NDArray[np.float64],
        score: NDArray[np.float64],
        weight: NDArray[np.float64] | None,
        level: float,
    ) -> float: ...
    def by_leaf(
        self,
        y: NDArray[np.float64],
        score: NDArray[np.float64],
        weight: NDArray[np.float64] | None,
        leaf_of_row: NDArray[np.int32],
        n_leaves: int,
        level: float,
        delta: float,
        n_threads: int,
    ) -> NDArray[np.float64]: ...

def signed_sums(
    values: NDArray[np.float64], leaf_of_row: NDArray[np.int32], n_leaves: int
) -> NDArray[np.float64]: ...
