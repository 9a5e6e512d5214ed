import numpy as np
from numpy.typing import NDArray

def presort(
    columns: NDArray[np.void], features: NDArray[np.void], slices: NDArray[np.void], n_threads: int
) -> None: ...
