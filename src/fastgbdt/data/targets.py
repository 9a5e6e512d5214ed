"""What a fit knows about each row besides its features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastgbdt.peers import ALONE, Peers


@dataclass(frozen=True, eq=False)
class Targets:
    """Checked and C-contiguous. Rows of zero weight are already gone."""

    y: NDArray[np.float64]  # (target columns, rows); classes are coded 0 to K - 1
    weight: NDArray[np.float64] | None = None  # mean 1; None when all are equal
    offset: NDArray[np.float64] | None = None  # added to every output's raw score
    query_start: NDArray[np.int64] | None = None  # ranking: a query's rows are neighbours
    row_ids: NDArray[np.int64] | None = None  # positions in the whole table; None for 0, 1, ...
    peers: Peers = ALONE

    @property
    def n_rows(self) -> int:
        return self.y.shape[1]
