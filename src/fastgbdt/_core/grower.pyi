from typing import Any

import numpy as np
from numpy.typing import NDArray

class Grower:
    leaf_of_row: NDArray[np.int32]
    def __init__(
        self,
        dataset: Any,
        rules: Any,
        derivatives: Any,
        weight: NDArray[np.float64] | None,
        newton: bool,
        n_trees: int,
        peers: Any,
        n_threads: int,
        node_dtype: np.dtype[np.void],
    ) -> None: ...
    def grow(
        self, in_sample: NDArray[np.uint8] | None, seed: int, first_tree: int
    ) -> tuple[NDArray[np.int64], NDArray[np.void], NDArray[np.uint32], NDArray[np.float64]]: ...
