import numpy as np
from numpy.typing import ArrayLike, NDArray

class Kernel:
    def __call__(
        self,
        y: NDArray[np.float64],
        weight: NDArray[np.float64] | None,
        scores: NDArray[np.float64],
        parameters: NDArray[np.float64],
        residual: NDArray[np.float64] | None,
        curvature: NDArray[np.float64] | None,
        n_threads: int,
        masses: NDArray[np.float64] | None = None,
        normalisers: NDArray[np.float64] | None = None,
    ) -> float: ...

KERNELS: dict[str, Kernel]
MAX_EXPONENT: float

def exp(values: ArrayLike) -> NDArray[np.float64]: ...
def log(values: ArrayLike) -> NDArray[np.float64]: ...
