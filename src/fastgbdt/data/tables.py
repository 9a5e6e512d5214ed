"""A caller's table behind one small interface: arrays, lists and dicts."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.cells import EXACT_IN_FLOAT64, Cells, read_numpy, read_objects
from fastgbdt.data.matrix import Matrix
from fastgbdt.data.scalars import NO_COMPLEX, Kind
from fastgbdt.errors import DataError
from fastgbdt.limits import MAX_COLUMNS, MAX_ROWS, check_limit

KERNEL_DTYPES = frozenset(np.dtype(code) for code in "bhilqBHILQfd")


@dataclass(eq=False, slots=True)
class Table:
    shape: tuple[int, int]
    labels: list[Any] | None  # the column names, if it has any
    read: Callable[[int], Cells]  # one column
    # All columns at once, where each is plain numbers and that is quicker than one by one.
    numbers: Callable[[], Matrix | None] = lambda: None
    kind: Kind | None = None  # of every column, where that is known without reading them

    def __post_init__(self) -> None:
        check_shape(self.shape)


def is_lazy(X: Any) -> bool:
    """Whether it is a Dask collection."""
    return "dask" in sys.modules and hasattr(type(X), "to_delayed")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise DataError(
            f"X must be a 2-D table, but its shape is {shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row. "
            "For a Series, use to_frame() or to_dict()."
        )
    check_limit(shape[0], MAX_ROWS, "rows")
    check_limit(shape[1], MAX_COLUMNS, "columns")


def array_table(array: NDArray[Any]) -> Table:
    if array.dtype.names and array.ndim == 1:
        return columns_table({name: array[name] for name in array.dtype.names}, read_sequence)
    if array.dtype.kind == "c":
        raise DataError(NO_COMPLEX)
    check_shape(array.shape)
    masked = type(array) is not np.ndarray and np.ma.is_masked(array)
    if not masked:
        array = np.asarray(array)  # np.matrix keeps two axes when it is indexed
    table = Table((array.shape[0], array.shape[1]), None, lambda i: read_numpy(array[:, i]))
    if array.dtype.kind in "biuf":
        table.kind = "boolean" if array.dtype.kind == "b" else "number"
        if not masked:
            table.numbers = lambda: for_kernels(array)
    return table


def for_kernels(array: NDArray[Any]) -> NDArray[Any]:
    """Real numbers or booleans in a form that kernels read, copied only if they must be."""
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    dtype = array.dtype.newbyteorder("=")
    if dtype not in KERNEL_DTYPES:
        dtype = np.dtype(np.float32 if dtype.itemsize < 4 else np.float64)
    return array.astype(dtype, copy=not array.flags.aligned)


def rows_table(rows: Sequence[Any]) -> Table:
    """Each cell keeps its own type, where NumPy would turn numbers beside text to text."""
    if rows and all(isinstance(row, Mapping) for row in rows):
        return records_table(rows)
    if rows and all(map(is_sequence, rows)):
        if len(lengths := set(map(len, rows))) > 1:
            raise DataError(
                f"The rows of X hold from {min(lengths)} to {max(lengths)} values. "
                "Give each the same number, with None for missing values."
            )
        if all(map(_is_plain_number, rows[0])) and (array := _exact_array(rows)) is not None:
            return array_table(array)
        columns = list(zip(*rows, strict=True))
        return Table((len(rows), len(columns)), None, lambda i: read_objects(list(columns[i])))
    return array_table(np.empty(len(rows)))  # refused as 1-D


def _is_plain_number(value: Any) -> bool:
    return isinstance(value, float | np.floating) or type(value) is int


def _exact_array(rows: Sequence[Any]) -> NDArray[Any] | None:
    if any(type(row) not in (list, tuple, np.ndarray) for row in rows):
        return None  # a masked row would lose its mask
    try:
        array = np.array(rows)
    except ValueError:
        return None
    exact = array.dtype.kind in "iuf" and not (np.abs(array) >= np.float64(EXACT_IN_FLOAT64)).any()
    return array if exact else None


def records_table(records: Sequence[Mapping[Any, Any]]) -> Table:
    labels = list({label: None for record in records for label in record})

    def read(position: int) -> Cells:
        label = labels[position]
        if not all(label in record for record in records):
            raise DataError("it is missing from some rows. Add it, with None if it is unknown.")
        return read_objects([record[label] for record in records])

    return Table((len(records), len(labels)), labels, read)


def columns_table(columns: Mapping[Any, Any], read: Callable[[Any], Cells]) -> Table:
    values = list(columns.values())
    lengths = {len(column) if is_sequence(column) else None for column in values}
    if len(lengths) > 1:
        raise DataError(
            "The values of X differ in length. For one row give a single value under each name, "
            "and for several give lists of one length."
        )
    return Table((lengths.pop() or 0, len(values)), list(columns), lambda i: read(values[i]))


def read_sequence(column: Any) -> Cells:
    if isinstance(column, np.ndarray) and column.ndim == 1:
        return read_numpy(column)
    return read_objects(list(column))


def is_sequence(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping | set | frozenset):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
