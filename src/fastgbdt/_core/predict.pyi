from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.predict_plan import Plan

class Predictor:
    def __init__(self, forest: Any) -> None: ...
    @property
    def plans(self) -> list[Plan] | None: ...
    def raw_scores(
        self, matrix: Any, offset_column: int | None, n_threads: int
    ) -> NDArray[np.float64]: ...
    def staged_raw_scores(
        self, matrix: Any, offset_column: int | None, n_threads: int
    ) -> Iterator[NDArray[np.float64]]: ...
    def add_scores(self, matrix: Any, scores: NDArray[np.float64], n_threads: int) -> None: ...
    def leaves(self, matrix: Any, n_threads: int) -> NDArray[np.int32]: ...
