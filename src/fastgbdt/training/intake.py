"""From the arguments of `fit` to a Problem."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.encoding import encode, learn_and_encode
from fastgbdt.data.matrix import Matrix, read_column, spans, take_rows
from fastgbdt.data.schema import Schema
from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError
from fastgbdt.model import Model
from fastgbdt.params import Params
from fastgbdt.peers import ALONE, Peers
from fastgbdt.training import vectors
from fastgbdt.training.problem import Problem, Table, unit_mean


@dataclass(frozen=True)
class Given:
    """A table as the caller passed it."""

    X: Any
    y: Any
    sample_weight: Any = None
    qid: Any = None
    suffix: str = ""  # ends each argument's name in errors
    peers: Peers = ALONE  # the machines that hold the rest of it
    # If it is spread: how many rows of each of its consecutive parts are here. All or none are.
    part_sizes: NDArray[np.int64] | None = None
    y_labels: tuple[str, ...] = ()  # of y's columns, if it was a frame and came here as an array

    def labels_of_y(self) -> tuple[str, ...]:
        labels = getattr(self.y, "column_names", getattr(self.y, "columns", self.y_labels))
        return tuple(map(str, labels))


@dataclass(frozen=True)
class Rows:
    """The targets and weights of a table's rows of positive weight."""

    y: NDArray[Any]
    weight: NDArray[np.float64] | None
    kept: NDArray[np.intp] | None  # where they are in the caller's table; None for all, in order
    n_given: int
    query_start: NDArray[np.int64] | None = None

    def take(self, rows: NDArray[np.intp]) -> "Rows":
        weight = None if self.weight is None else self.weight[rows]
        return Rows(
            self.y[rows], weight, rows if self.kept is None else self.kept[rows], self.n_given
        )

    def weighted(self, factor: NDArray[np.float64]) -> "Rows":
        weight = factor if self.weight is None else self.weight * factor
        rows = replace(self, weight=weight)
        return rows if weight.all() else rows.take(np.flatnonzero(weight))


def read_problem(
    params: Params, train: Given, validation: Given | None, previous: Model | None
) -> Problem:
    rows = read_rows(train, params.task)
    classes = factors = None
    if params.task == "classification":
        class_weight = getattr(params, "class_weight", None)
        rows, classes, factors = _learn_classes(rows, class_weight, train.peers)
    schema, matrix = _read_features(params, train, rows, previous)
    table = make_table(matrix, schema, rows, train)
    problem = Problem(schema, table, None, classes, _target_names(train, rows.y))
    if validation is None:
        return problem
    rows = read_rows(validation, params.task)
    if classes is not None:
        rows = _code_known_classes(rows, classes, factors)
    held = make_table(encode(validation.X, schema), schema, rows, validation)
    names = _target_names(validation, rows.y)
    if len(held.targets.y) != len(table.targets.y) or (
        names != problem.target_names and train.labels_of_y() and validation.labels_of_y()
    ):
        raise DataError("y_val must have the same columns as y, in the same order.")
    return replace(problem, validation=held)


def read_rows(given: Given, task: str) -> Rows:
    """Rows of zero weight go first, so that nothing about them reaches the model."""
    name = "y" + given.suffix
    y = vectors.read_array(given.y, name)
    if task != "regression":
        y = vectors.read_vector(y, name, len(y))
    rows = Rows(y, None, None, len(y))
    name = "sample_weight" + given.suffix
    weight = vectors.read_weights(given.sample_weight, name, len(y), given.peers)
    if weight is not None:
        rows = rows.weighted(weight)
    return _group_queries(rows, given) if task == "ranking" else rows


def make_table(matrix: Matrix, schema: Schema, rows: Rows, given: Given) -> Table:
    name = "y" + given.suffix
    vectors.check_length(matrix.shape[0], "X" + given.suffix, rows.n_given)
    if not given.peers.sum(len(rows.y)):
        raise DataError(f"X{given.suffix} has no rows of positive weight.")
    if rows.kept is not None:
        matrix = take_rows(matrix, rows.kept)
    offset = None if schema.offset is None else read_column(matrix, schema.offset)
    # Kernels never write to it, but they ask for a writable array.
    y = np.require(np.atleast_2d(vectors.finite_numbers(rows.y, name).T), None, ["C", "A", "W"])
    weight = None if rows.weight is None else unit_mean(rows.weight, given.peers)
    targets = Targets(y, weight, offset, rows.query_start, _row_ids(rows, given), given.peers)
    return Table(matrix, targets)


def _row_ids(rows: Rows, given: Given) -> NDArray[np.int64] | None:
    """Each row's position among the rows of positive weight on all machines."""
    sizes = given.part_sizes
    if sizes is None:
        return None
    if rows.kept is not None:
        sizes = np.diff(rows.kept.searchsorted(sizes.cumsum()), prepend=0)
    everywhere = given.peers.sum(sizes)
    return spans(everywhere.cumsum() - everywhere, sizes)


def _group_queries(rows: Rows, given: Given) -> Rows:
    name = "qid" + given.suffix
    if given.qid is None:
        raise DataError(f"Ranking needs {name}: the query that each row belongs to.")
    qid = vectors.read_vector(given.qid, name, rows.n_given)
    _, query = vectors.distinct(qid if rows.kept is None else qid[rows.kept], name)
    if (query[1:] < query[:-1]).any():
        rows = rows.take(query.argsort(kind="stable"))
    return replace(rows, query_start=np.concatenate([[0], np.bincount(query).cumsum()]))


def _learn_classes(
    rows: Rows, class_weight: Any, peers: Peers
) -> tuple[Rows, NDArray[Any], NDArray[np.float64] | None]:
    classes, codes = vectors.distinct_everywhere(rows.y, "y", peers)
    vectors.check_classes(classes, peers.sum(len(codes)))
    rows = replace(rows, y=codes)
    if class_weight is None:
        return rows, classes, None
    totals = peers.sum(np.bincount(codes, rows.weight, len(classes)).astype(np.float64))
    factors = vectors.class_factors(class_weight, classes, totals)
    rows = rows.weighted(factors[codes])
    remaining, codes = vectors.distinct_everywhere(rows.y, "y", peers)
    vectors.check_classes(classes[remaining], peers.sum(len(codes)))
    return replace(rows, y=codes), classes[remaining], factors[remaining]


def _code_known_classes(
    rows: Rows, classes: NDArray[Any], factors: NDArray[np.float64] | None
) -> Rows:
    codes = vectors.codes_of(rows.y, classes, "y_val")
    if (codes < 0).any():
        raise DataError(
            f"y_val has the label {rows.y[codes < 0].tolist()[0]!r}, which no training row has. "
            "Drop those rows, or move some into training."
        )
    rows = replace(rows, y=codes)
    return rows if factors is None else rows.weighted(factors[codes])


def _read_features(
    params: Params, given: Given, rows: Rows, previous: Model | None
) -> tuple[Schema, Matrix]:
    X, dropped_some = given.X, len(rows.y) < rows.n_given
    if dropped_some:
        # Positions from y must not be used to index a table of another length.
        vectors.check_length(X.shape[0] if hasattr(X, "shape") else len(X), "X", rows.n_given)
    schema, matrix = learn_and_encode(
        X,
        categorical_features=params.categorical_features,
        offset_column=params.offset_column,
        rows=np.sort(rows.kept) if dropped_some and rows.kept is not None else None,
        peers=given.peers,
    )
    if previous is None or schema == previous.schema:
        return schema, matrix
    changed = _roles(schema) ^ _roles(previous.schema)
    if changed:
        raise DataError(
            "warm_start needs the columns of the earlier fit, but these differ: "
            f"{sorted({str(name) for name, *_ in changed})[:10]}. Set warm_start=False."
        )
    return previous.schema, encode(X, previous.schema)


def _roles(schema: Schema) -> set[tuple[Any, str, bool]]:
    return {(c.name, c.kind, i == schema.offset) for i, c in enumerate(schema.columns)}


def _target_names(given: Given, y: NDArray[Any]) -> tuple[str, ...] | None:
    if y.ndim == 1:
        return None
    return given.labels_of_y() or tuple(f"y{i}" for i in range(y.shape[1]))
