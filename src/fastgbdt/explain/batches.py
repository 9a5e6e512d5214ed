"""Any matrix as dense float64 batches of bounded size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.matrix import Matrix, SparseRows

BATCH_CELLS = 1 << 22
BLOCK_ROWS = 64
MAX_BLOCKS = 65  # odd, so that a batch's columns do not compete for the same cache lines


def column_batches(
    matrix: Matrix, features: NDArray[np.int64]
) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """Runs of rows, each with its cells as (features, rows). `features` must be sorted."""
    n_blocks = BATCH_CELLS // (BLOCK_ROWS * max(1, len(features)))
    size = BLOCK_ROWS * min(max(n_blocks, 1), MAX_BLOCKS)
    for start in range(0, matrix.shape[0], size):
        rows = slice(start, min(start + size, matrix.shape[0]))
        yield rows, dense_columns(matrix, rows, features)


def dense_columns(matrix: Matrix, rows: slice, features: NDArray[np.int64]) -> NDArray[np.float64]:
    """A fresh (features, rows) array."""
    if not isinstance(matrix, SparseRows):
        return np.ascontiguousarray(matrix[rows].T[features], dtype=np.float64)
    starts = matrix.row_start[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    columns = matrix.columns[entries]
    wanted = np.isin(columns, features)
    row_of_entry = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    places = np.searchsorted(features, columns[wanted])
    cells = np.zeros((len(features), len(starts) - 1))
    cells[places, row_of_entry[wanted]] = matrix.values[entries][wanted]
    return cells
