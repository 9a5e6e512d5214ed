"""pandas, polars and Arrow tables. Imported only once a frame is met."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastgbdt._core.cells import factorize_text
from fastgbdt.data import scalars
from fastgbdt.data.cells import EXACT_IN_FLOAT64, Cells, Labels, Numbers, read_numpy, read_objects
from fastgbdt.data.matrix import Matrix
from fastgbdt.data.scalars import Clock
from fastgbdt.data.sparse import sparse_table
from fastgbdt.data.tables import Table, columns_table, for_kernels, read_sequence
from fastgbdt.errors import DataError

_INTEGERS = {nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64}
_FLOATS = {nw.Float32, nw.Float64}
_FEW_ROWS = 100  # are read quickest as Python objects


def frame_table(X: Any) -> Table | None:
    """None if `X` is no frame."""
    if nw.dependencies.is_pandas_dataframe(X):
        return _pandas_table(X)
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.Table | arrow.RecordBatch):
        table = arrow.table(X) if isinstance(X, arrow.RecordBatch) else X
        return Table(table.shape, table.column_names, lambda i: _read_arrow(table.column(i)))
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame_table(frame.collect().to_native())
    if not isinstance(frame, nw.DataFrame):
        return None
    if not frame.implementation.is_polars():
        raise DataError(f"X is a {type(X).__name__}. Convert it to pandas, polars or Arrow.")
    labels = frame.columns
    return Table(
        frame.shape,
        labels,
        lambda i: _read(frame.get_column(labels[i])),
        lambda: _polars_numbers(X),
    )


def series_table(columns: Mapping[Any, Any]) -> Table:
    """A dict of columns, some of which belong to a frame library."""
    return columns_table(columns, _read_any)


def _read_any(column: Any) -> Cells:
    if nw.dependencies.is_pandas_series(column):
        return _read_pandas(column)
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(column, arrow.Array):
        column = arrow.chunked_array([column])
    if nw.dependencies.is_pyarrow_chunked_array(column):
        return _read_arrow(column)
    series = nw.from_native(column, series_only=True, pass_through=True)
    return _read(series) if isinstance(series, nw.Series) else read_sequence(column)


def _polars_numbers(frame: Any) -> Matrix | None:
    # Polars widens each of these to a common type without loss.
    plain = {"Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "Float32", "Float64"}
    if {dtype.__name__ for dtype in set(map(type, frame.dtypes))} <= plain:
        return for_kernels(frame.to_numpy(order="fortran"))
    return None


def _read(series: nw.Series[Any]) -> Cells:
    dtype: Any = series.dtype
    base = dtype.base_type()
    if base in _FLOATS or base in (nw.Date, nw.Duration):
        return read_numpy(series.to_numpy())
    if base in _INTEGERS or base is nw.Boolean:
        if not series.null_count():
            return read_numpy(series.to_numpy())
        kind, zero = ("boolean", False) if base is nw.Boolean else ("number", 0)
        filled = series.fill_null(zero).to_numpy()
        return Numbers(filled, kind, missing=series.is_null().to_numpy())  # type: ignore[arg-type]
    if base is nw.String:
        return Labels(*factorize_text(series.to_native(), len(series)))
    if base in (nw.Categorical, nw.Enum) and len(series) > _FEW_ROWS:
        return _read_polars_categories(series.to_native())
    if base is nw.Datetime:
        return read_numpy(series.to_numpy(), _clock(dtype.time_zone))
    if base is nw.Time:
        nanoseconds = series.cast(nw.Time).cast(nw.Int64).fill_null(0).to_numpy()
        seconds = scalars.to_seconds(nanoseconds.view("m8[ns]"))
        return Numbers(seconds, "time", missing=series.is_null().to_numpy())
    if base is nw.Decimal:
        # Through text, as only that rounds correctly, and so alike, in every library.
        values = series.cast(nw.String).cast(nw.Float64).to_numpy()
        if not (np.abs(values) >= EXACT_IN_FLOAT64).any():
            return Numbers(values)
    return read_objects(series.to_list())


def _read_polars_categories(series: Any) -> Labels:
    """Polars shares codes between columns, so each label is fetched from a row that has it."""
    coded = _read(nw.from_native(series.to_physical(), series_only=True)).as_labels()
    rows = np.zeros(len(coded.labels) + 1, dtype=np.uint32)
    rows[coded.codes] = np.arange(len(series), dtype=np.uint32)
    return Labels(coded.codes, series.gather(rows[:-1]).to_list())


def _read_arrow(column: Any) -> Cells:
    types = nw.dependencies.get_pyarrow().types
    if types.is_floating(column.type) or (types.is_integer(column.type) and not column.null_count):
        return Numbers(column.to_numpy())
    if types.is_large_string(column.type) or types.is_string(column.type):
        return Labels(*factorize_text(column, len(column)))
    if types.is_dictionary(column.type):  # narwhals takes its values for text
        coded = column.combine_chunks()
        codes = coded.indices.cast("int32").fill_null(-1).to_numpy()
        return Labels(codes, coded.dictionary.to_pylist())
    return _read(nw.from_native(column, series_only=True))


def _pandas_table(frame: Any) -> Table:
    """pandas is read directly: narwhals needs distinct names, and has no view of object columns."""
    labels, dtypes = frame.columns.tolist(), set(frame.dtypes.tolist())
    sparse = nw.dependencies.get_pandas().SparseDtype
    if dtypes and all(isinstance(dtype, sparse) and _is_zero_filled(dtype) for dtype in dtypes):
        table = sparse_table(frame.sparse.to_coo())
        table.labels = labels
        return table
    columns: list[Any] = []

    def read(position: int) -> Cells:
        if not columns:
            columns.extend(series for _, series in frame.items())
        return _read_pandas(columns[position])

    def numbers() -> Matrix | None:
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return for_kernels(frame.to_numpy(np.result_type(*dtypes)))
        return None

    return Table(frame.shape, labels, read, numbers)


def _is_zero_filled(dtype: Any) -> bool:
    return dtype.subtype.kind in "biuf" and np.array_equal(dtype.fill_value, 0)


def _read_pandas(series: Any) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return read_numpy(series.values)
    array = series.array
    if dtype.name == "category":
        codes, categories = array.codes, array.categories
        if 16 * len(codes) < len(categories):  # a few rows should not pay for every category
            return Labels(np.arange(len(codes)), array.tolist())
        return Labels(codes, categories.to_numpy(object).tolist())
    if getattr(dtype, "storage", "").startswith("pyarrow"):
        return _read_arrow(array.__arrow_array__())
    if hasattr(dtype, "tz"):
        return read_numpy(array.to_numpy(f"M8[{dtype.unit}]"), _clock(dtype.tz))
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":
        values = array.to_numpy(dtype.numpy_dtype, na_value=0)
        return Numbers(values, "boolean" if dtype.kind == "b" else "number", missing=array.isna())
    if dtype.name.startswith("period"):
        return read_numpy(array.to_timestamp().to_numpy())
    return read_numpy(np.asarray(array))


def _clock(zone: Any) -> Clock:
    if zone is None:
        return "naive"
    return "utc" if str(zone) in ("UTC", "Etc/UTC", "+00:00") else "zoned"
