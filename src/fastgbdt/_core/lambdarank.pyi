import numpy as np
from numpy.typing import NDArray

class Queries:
    weights: NDArray[np.float64]
    def __init__(
        self,
        relevance: NDArray[np.float64],
        weight: NDArray[np.float64] | None,
        query_start: NDArray[np.int64],
        ndcg_at: int,
        depth: int,
    ) -> None: ...
    def evaluate(
        self,
        score: NDArray[np.float64],
        residual: NDArray[np.float64] | None,
        curvature: NDArray[np.float64] | None,
        n_threads: int,
    ) -> NDArray[np.float64]: ...
