from typing import Any

import numpy as np
from numpy.typing import NDArray

class Paths:
    features: NDArray[np.int64]
    path_features: NDArray[np.int32]
    expected_value: NDArray[np.float64]
    max_depth: int
    def __init__(self, forest: Any, features: NDArray[np.int64]) -> None: ...
