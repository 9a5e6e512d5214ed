"""A matrix as the binning kernels read it: a record for each column, pointing at its values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.table import COLUMN, KINDS, address_of, to_columns
from fastgbdt.data.matrix import Matrix, SparseRows

Records = NDArray[np.void]


class Arrays:
    """Keeps alive the arrays whose addresses kernels hold."""

    def __init__(self) -> None:
        self._by_address: dict[int, list[NDArray[Any]]] = {}

    def keep(self, array: NDArray[Any]) -> int:
        address = address_of(array)
        self._by_address.setdefault(address, []).append(array)
        return address

    def allocate(self, n_bytes: NDArray[np.int64]) -> NDArray[np.int64]:
        """The addresses of new blocks of these sizes, or 0 for an empty one."""
        starts = n_bytes.cumsum() - n_bytes
        starts += self.keep(np.empty(n_bytes.sum(), np.uint8))
        return np.where(n_bytes, starts, 0)

    def new_codes(self, n_codes: int, code_size: int) -> int:
        """The address of dense codes, which are read a whole cache line at a time."""
        memory = np.empty((n_codes + 64) * code_size + 64, np.uint8)
        address = -(-address_of(memory) // 64) * 64
        codes = np.ndarray(n_codes, f"u{code_size}", memory, address - address_of(memory))
        self._by_address[address] = [codes]
        return address

    def at(self, address: int) -> NDArray[Any]:
        return self._by_address[address][-1]

    def release(self, address: int) -> None:
        self._by_address[address].pop()


def columns_of(matrix: Matrix, arrays: Arrays) -> Records:
    columns = np.zeros(matrix.shape[1], COLUMN)
    if isinstance(matrix, SparseRows):
        values = np.ascontiguousarray(matrix.values)
        start, rows, values = to_columns(matrix.row_start, matrix.columns, values, len(columns))
        columns["data"] = arrays.keep(values) + start[:-1] * values.itemsize
        columns["rows"] = arrays.keep(rows) + start[:-1] * rows.itemsize
        columns["stride"], columns["size"] = values.itemsize, np.diff(start)
    else:
        values = matrix
        columns["data"] = arrays.keep(matrix) + np.arange(len(columns)) * matrix.strides[1]
        columns["stride"], columns["size"] = matrix.strides[0], len(matrix)
    columns["kind"] = KINDS[values.dtype.str[1:]]
    return columns
