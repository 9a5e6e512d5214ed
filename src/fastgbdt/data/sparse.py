"""SciPy's sparse matrices and arrays, at a cost that follows their stored entries."""

from functools import cache
from typing import Any

import numpy as np

from fastgbdt.data.cells import Cells, Numbers
from fastgbdt.data.matrix import SparseRows
from fastgbdt.data.scalars import NO_COMPLEX
from fastgbdt.data.schema import Schema
from fastgbdt.data.tables import Table, check_shape
from fastgbdt.errors import DataError


def sparse_table(X: Any) -> Table:
    check_shape(X.shape)
    if X.dtype.kind == "c":
        raise DataError(NO_COMPLEX)
    try:
        rows = _canonical_rows(X)
    except (ValueError, TypeError, IndexError) as error:
        raise DataError(f"The sparse matrix is malformed: {error}. Build it again.") from None
    by_column = cache(rows.tocsc)

    def read(position: int) -> Cells:
        return Numbers(by_column()[:, [position]].toarray().ravel())

    kind = "boolean" if X.dtype.kind == "b" else "number"
    return Table(rows.shape, None, read, lambda: _from_scipy(rows), kind)  # type: ignore[arg-type]


def _canonical_rows(X: Any) -> Any:
    """Works on fresh objects around the caller's arrays, whose cached flags may be stale."""
    from scipy import sparse

    if X.format == "coo":
        return sparse.coo_array((X.data, (X.row, X.col)), shape=X.shape).tocsr()
    if X.format == "lil" and list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError("its rows and their values differ in length")
    if X.format == "dia":
        X = sparse.dia_array((X.data, X.offsets), shape=X.shape)
    if X.format not in ("csr", "csc", "bsr"):
        X = X.tocsr()
    if (X.indptr[1:] < X.indptr[:-1]).any():
        raise ValueError("its index pointers fall")
    fresh = getattr(sparse, f"{X.format}_array")((X.data, X.indices, X.indptr), shape=X.shape)
    fresh.check_format(full_check=True)
    rows = fresh.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _from_scipy(rows: Any) -> SparseRows:
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    return SparseRows(
        np.require(rows.indptr, np.int64, ["C", "A"]),
        np.require(rows.indices, np.int32, ["C", "A"]),
        np.require(rows.data, dtype, ["C", "A"]),
        rows.shape,
    )


def encode_sparse(
    matrix: SparseRows, table: Table, positions: list[int] | None, schema: Schema
) -> SparseRows:
    """`matrix` with its columns in the schema's order, and its categories as codes."""
    from scipy import sparse

    rows = sparse.csr_array((matrix.values, matrix.columns, matrix.row_start), shape=matrix.shape)
    entries = (rows if positions is None else rows[:, positions]).tocoo()
    kept = ~np.isin(entries.col, schema.not_numeric)
    parts = [(entries.data[kept], entries.row[kept], entries.col[kept])]
    codes = np.empty(matrix.shape[0], dtype=matrix.values.dtype)
    for i in schema.not_numeric:
        try:
            table.read(i if positions is None else positions[i]).write(schema.columns[i], codes)
        except DataError as error:
            raise schema.in_column(i, error) from None
        stored = np.flatnonzero(codes)
        parts.append((codes[stored], stored, np.full(len(stored), i)))
    values, row, column = map(np.concatenate, zip(*parts, strict=True))
    return _from_scipy(sparse.coo_array((values, (row, column)), shape=entries.shape).tocsr())
