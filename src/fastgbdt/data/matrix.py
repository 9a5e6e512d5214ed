"""A table as kernels read it: numbers only, NaN for missing, categories as codes from 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed rows, with sorted and distinct columns in each. Absent means zero."""

    row_start: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[Any]  # float32 or float64
    shape: tuple[int, int]


# A dense matrix is 2-D, aligned and native-endian, with any strides and any integer dtype,
# float32 or float64. It may be the caller's own array, so nothing writes to it.
Matrix = NDArray[Any] | SparseRows


def spans(starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.intp]:
    """The positions in each run, one run after another."""
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


def take_rows(matrix: Matrix, rows: NDArray[np.intp]) -> Matrix:
    if not isinstance(matrix, SparseRows):
        if matrix.flags.f_contiguous:
            return matrix.T.take(rows, axis=1).T
        return matrix[rows]
    starts = matrix.row_start[rows]
    sizes = matrix.row_start[rows + 1] - starts
    row_start = np.concatenate([[0], sizes.cumsum()])
    entries = spans(starts, sizes)
    shape = (len(rows), matrix.shape[1])
    return SparseRows(row_start, matrix.columns[entries], matrix.values[entries], shape)


def read_column(matrix: Matrix, column: int) -> NDArray[np.float64]:
    if not isinstance(matrix, SparseRows):
        return np.array(matrix[:, column], dtype=np.float64)
    entries = np.flatnonzero(matrix.columns == column)
    values = np.zeros(matrix.shape[0])
    values[np.searchsorted(matrix.row_start, entries, side="right") - 1] = matrix.values[entries]
    return values
