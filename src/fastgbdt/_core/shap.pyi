import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.shap_paths import Paths

def add_shap(
    paths: Paths,
    tree_points: NDArray[np.int32],
    rules: NDArray[np.float64],
    round_cuts: NDArray[np.int64],
    x: NDArray[np.float64],
    out: NDArray[np.float64],
    pairs: bool,
    n_threads: int,
) -> None: ...
