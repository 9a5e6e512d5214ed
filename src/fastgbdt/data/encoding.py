"""From any table to a schema, and from a table and a schema to the matrix that kernels read."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.cells import encode_records
from fastgbdt.data import tables
from fastgbdt.data.cells import Cells
from fastgbdt.data.matrix import Matrix, SparseRows, read_column
from fastgbdt.data.merging import merge_schemas
from fastgbdt.data.scalars import to_name
from fastgbdt.data.schema import Column, Schema
from fastgbdt.data.sparse import encode_sparse, sparse_table
from fastgbdt.data.tables import Table
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.peers import ALONE, Peers

Rows = NDArray[np.intp] | None


def learn_and_encode(
    X: Any,
    *,
    categorical_features: Any = None,
    offset_column: Any = None,
    rows: Rows = None,
    peers: Peers = ALONE,
) -> tuple[Schema, Matrix]:
    """Reads `X` only once. The matrix has every row, but only `rows` need a finite offset."""
    table = open_table(X)
    table.read = cache(table.read)
    schema = _learn(table, categorical_features, offset_column, rows)
    if peers.size > 1:
        schema = merge_schemas(schema, peers, lambda i: table.read(i).as_labels().levels(rows))
    matrix = _encode_table(table, None, schema)
    _check_offset(matrix, schema, rows)
    return schema, matrix


def encode(X: Any, schema: Schema) -> Matrix:
    """`X` as the model sees it. The result may share memory with `X`."""
    matrix: Matrix | None = None
    if type(X) is dict:
        matrix = encode_records([X], schema.row_plan)
    elif type(X) is list and X and type(X[0]) is dict:
        matrix = encode_records(X, schema.row_plan)
    if matrix is None:
        table = open_table(X)
        by_name_only = isinstance(X, Mapping | list | tuple)
        matrix = _encode_table(table, _match(table, schema, by_name_only), schema)
    if schema.offset is not None:
        _check_offset(matrix, schema, None)
    return matrix


def open_table(X: Any) -> Table:
    if isinstance(X, np.ndarray):
        return tables.array_table(X)
    if isinstance(X, list | tuple):
        return tables.rows_table(X)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(X):
        return sparse_table(X)
    if isinstance(X, Mapping):
        columns = [value for value in X.values() if tables.is_sequence(value)]
        if not columns:
            return tables.records_table([X])
        if all(isinstance(column, list | tuple | np.ndarray) for column in columns):
            return tables.columns_table(X, tables.read_sequence)
    if tables.is_lazy(X):
        return open_table(X.compute())
    from fastgbdt.data import frames  # narwhals takes longer to import than all of fastgbdt

    if isinstance(X, Mapping):
        return frames.series_table(X)
    if (table := frames.frame_table(X)) is not None:
        return table
    if not tables.is_sequence(X) and not hasattr(X, "__array__"):
        raise DataError(
            f"X is a {type(X).__name__}, which is not a table. "
            "Pass a data frame, a 2-D array, a sparse matrix, a list of rows or a dict."
        )
    return tables.array_table(np.asarray(X))


def _learn(table: Table, categorical_features: Any, offset_column: Any, rows: Rows) -> Schema:
    for count, what in zip(table.shape, ("sample(s)", "feature(s)"), strict=True):
        if not count:
            raise DataError(
                f"X has 0 {what} (shape={table.shape}) while a minimum of 1 is required."
            )
    names = range(table.shape[1]) if table.labels is None else map(to_name, table.labels)
    bare = Schema(tuple(Column(name, table.kind or "number") for name in names), bool(table.labels))
    if table.labels:
        bare.locate(table.labels)  # refuses a name that is there twice
    declared = _categorical_positions(categorical_features, bare)
    columns = list(bare.columns)
    for i in sorted(declared) if table.kind else range(len(columns)):
        try:
            columns[i] = _learn_column(columns[i].name, table.read(i), i in declared, rows)
        except DataError as error:
            raise bare.in_column(i, error) from None
    offset = None if offset_column is None else bare.position(offset_column)
    if offset is not None and columns[offset].kind != "number":
        raise DataError(
            f"The offset column {bare.names[offset]!r} must hold numbers, "
            f"but it is a {columns[offset].kind} column."
        )
    return replace(bare, columns=tuple(columns), offset=offset)


def _learn_column(name: Any, cells: Cells, declared_category: bool, rows: Rows) -> Column:
    if declared_category or cells.kind == "category":
        return Column(name, "category", cells.as_labels().levels(rows))
    return Column(name, cells.kind, clock=cells.clock)


def _categorical_positions(selection: Any, schema: Schema) -> set[int]:
    if selection is None:
        return set()
    keys = list(selection)
    if not keys or not all(isinstance(key, bool | np.bool_) for key in keys):
        return set(map(schema.position, keys))
    if len(keys) != len(schema.columns):
        raise ParameterError(
            f"categorical_features is a mask of {len(keys)} booleans, "
            f"but X has {len(schema.columns)} columns."
        )
    return {i for i, chosen in enumerate(keys) if chosen}


def _match(table: Table, schema: Schema, by_name_only: bool) -> list[int] | None:
    """Where the schema's columns are in the table; None if it has just those, in order."""
    labels, n_columns = table.labels, len(schema.columns)
    if labels == schema.labels:
        return None
    if labels is not None and (schema.named or by_name_only):
        return schema.locate(labels)
    if table.shape[1] != n_columns:
        raise DataError(
            f"X has {table.shape[1]} features, but fastgbdt is expecting {n_columns} features as "
            "input. Pass the columns that the model was fitted on, in the same order."
        )
    if labels is not None and set(labels) in (set(schema.labels), set(schema.names)):
        return schema.locate(labels)
    return None


def _encode_table(table: Table, positions: list[int] | None, schema: Schema) -> Matrix:
    # A table of one kind is an array or sparse, and has its numbers at no cost.
    numbers = table.numbers() if table.kind or not schema.not_numeric else None
    if isinstance(numbers, SparseRows):
        unchanged = positions is None and not schema.not_numeric
        return numbers if unchanged else encode_sparse(numbers, table, positions, schema)
    if numbers is not None and not schema.not_numeric:
        return numbers if positions is None else numbers.T[positions].T
    columns = schema.columns
    i = 0
    try:
        cells = []
        for i in range(len(columns)):
            cells.append(table.read(i if positions is None else positions[i]))
        narrow = all(
            column.kind == "category" or cells[i].fits_float32() for i, column in enumerate(columns)
        )
        matrix = np.empty((len(columns), table.shape[0]), np.float32 if narrow else np.float64)
        for i, column in enumerate(columns):
            cells[i].write(column, matrix[i])
    except DataError as error:
        raise schema.in_column(i, error) from None
    return matrix.T


def _check_offset(matrix: Matrix, schema: Schema, rows: Rows) -> None:
    if schema.offset is None:
        return
    finite = np.isfinite(read_column(matrix, schema.offset))
    if not (finite if rows is None else finite[rows]).all():
        raise DataError(
            f"The offset column {schema.names[schema.offset]!r} has missing or infinite values. "
            "Each is added to a row's score, so fill them in or drop those rows."
        )
