import numpy as np
from numpy.typing import NDArray

def weigh(
    residual: NDArray[np.float64],
    curvature: NDArray[np.float64] | None,
    weight: NDArray[np.float64] | None,
    masses: NDArray[np.float64],
) -> None: ...
