"""Partial dependence: the model's mean score when one or two columns are set to given values."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.dependence import Descent
from fastgbdt.data.matrix import Matrix, read_column
from fastgbdt.data.scalars import TIME_KINDS, to_seconds
from fastgbdt.data.schema import Column, Schema
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.explain.batches import column_batches
from fastgbdt.explain.importance import largest_first, split_features
from fastgbdt.explain.outputs import drop_lone_output
from fastgbdt.forest import Forest
from fastgbdt.model import Model

Scale = Literal["raw", "prediction"]
Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """`average[i, j]` belongs to `grid[0][i]` and `grid[1][j]`. Several outputs add a last axis."""

    features: tuple[str, ...]
    positions: tuple[int, ...]
    grid: tuple[NDArray[Any], ...]  # in the caller's units
    average: Floats
    scale: Scale


def partial_dependence(
    model: Model,
    features: Any,
    matrix: Matrix | None,
    n_threads: int,
    *,
    grid: Mapping[Any, Any] | None,
    grid_resolution: int,
    scale: Scale,
) -> PartialDependence:
    schema = model.schema
    positions = _positions(schema, features)
    _check_options(model, matrix, grid_resolution, scale)
    given = _given_axes(schema, positions, {} if grid is None else grid)
    axes = [
        given[i] if i in given else _default_axis(model, i, matrix, grid_resolution)
        for i in positions
    ]
    points = np.stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])
    if matrix is not None and scale == "prediction" and model.link != "identity":
        average = _mean_prediction(model, positions, points, matrix, n_threads)
    else:
        average = _mean_raw_score(model, positions, points, matrix, n_threads)
    return PartialDependence(
        features=tuple(schema.names[i] for i in positions),
        positions=tuple(positions),
        grid=tuple(schema.columns[i].decode(axis) for i, axis in zip(positions, axes, strict=True)),
        average=drop_lone_output(model, average.reshape(*map(len, axes), -1)),
        scale=scale,
    )


def _positions(schema: Schema, features: Any) -> list[int]:
    is_one = np.isscalar(features) or (isinstance(features, tuple) and features in schema.labels)
    chosen = [features] if is_one or not hasattr(features, "__len__") else features
    if getattr(chosen, "ndim", 1) != 1 or len(chosen) not in (1, 2):
        raise ParameterError(
            "features must be one column or a list of two, by name or position. "
            "The table comes second: partial_dependence(features, X)."
        )
    positions = [schema.position(feature) for feature in chosen]
    if len(set(positions)) < len(positions):
        raise ParameterError(f"features names {schema.names[positions[0]]!r} twice.")
    return positions


def _check_options(model: Model, matrix: Matrix | None, resolution: int, scale: Scale) -> None:
    if scale not in ("raw", "prediction"):
        raise ParameterError(f"scale must be 'raw' or 'prediction', not {scale!r}.")
    if not isinstance(resolution, Integral) or resolution < 2:
        raise ParameterError(f"grid_resolution must be an integer above 1, not {resolution!r}.")
    if matrix is None and scale == "prediction" and model.link != "identity":
        raise ParameterError(
            "scale='prediction' averages this model's predictions row by row, so it needs X."
        )
    if matrix is not None and not matrix.shape[0]:
        raise DataError("X has no rows to average over. Pass some, or leave X out.")


def _given_axes(schema: Schema, positions: list[int], grid: Any) -> dict[int, Floats]:
    if not isinstance(grid, Mapping):
        raise ParameterError("grid must be a dict from a column to its values: {'age': [20, 40]}.")
    axes = {}
    for feature, values in grid.items():
        i = schema.position(feature)
        if i not in positions:
            raise ParameterError(f"grid has values for {feature!r}, which is not in features.")
        if np.ndim(values) != 1 or not len(values):
            raise ParameterError(f"grid[{feature!r}] must be a list of at least one value.")
        try:
            axes[i] = _encode_axis(schema.columns[i], values)
        except DataError as error:
            raise schema.in_column(i, error) from None
    return axes


def _encode_axis(column: Column, values: Any) -> Floats:
    """NumPy's times, as in a result's grid, stand for UTC or for the time since midnight."""
    kind = values.dtype.kind if isinstance(values, np.ndarray) else None
    if column.kind in TIME_KINDS and kind == column.decode([]).dtype.kind:
        return to_seconds(values)
    return np.array([column.encode(value) for value in values])


def _default_axis(model: Model, feature: int, matrix: Matrix | None, size: int) -> Floats:
    column = model.schema.columns[feature]
    if column.kind == "boolean":
        return np.array([0.0, 1.0])
    if column.kind == "category":
        return _commonest_codes(
            column, None if matrix is None else read_column(matrix, feature), size
        )
    values = _around_cuts(model.forest, feature) if matrix is None else read_column(matrix, feature)
    values = values[np.isfinite(values)]
    if not len(values):
        source = "no tree cuts it at a threshold" if matrix is None else "X has no values in it"
        raise DataError(
            f"Column {model.schema.names[feature]!r} has no range to draw a grid from: {source}. "
            "Give its values in grid, or pass an X that has some."
        )
    distinct = np.unique(values)
    if len(distinct) <= size:
        return distinct
    return np.unique(np.quantile(values, np.linspace(0, 1, size), method="nearest"))


def _commonest_codes(column: Column, codes: Floats | None, size: int) -> Floats:
    """In the levels' own order. A column without levels has just the missing one."""
    if not column.levels:
        return np.array([np.nan])
    known = np.empty(0) if codes is None else codes[~np.isnan(codes)]
    counts = np.bincount(known.astype(np.intp), minlength=len(column.levels))
    return np.sort(largest_first(counts.astype(float), size)).astype(float)


def _around_cuts(forest: Forest, feature: int) -> Floats:
    """A value in each interval that the feature's thresholds mark off."""
    cuts = np.unique(forest.nodes["threshold"][forest.nodes["feature"] == feature])
    cuts = cuts[np.isfinite(cuts)]
    if not len(cuts):
        return cuts
    margin = np.median(np.diff(cuts)) / 2 if len(cuts) > 1 else max(0.5, np.spacing(abs(cuts[0])))
    last = max(cuts[-1] + margin, np.nextafter(cuts[-1], np.inf))
    return np.concatenate([[cuts[0] - margin], cuts[:-1] / 2 + cuts[1:] / 2, [last]])


def _mean_raw_score(
    model: Model, positions: list[int], points: Floats, matrix: Matrix | None, n_threads: int
) -> Floats:
    forest, offset = model.forest, model.schema.offset
    by_grid = Descent(forest, np.array(positions), n_threads)
    average = np.tile(forest.base_score, (points.shape[1], 1))
    if matrix is None:
        shares = by_grid.training_shares()
    else:
        others = np.setdiff1d(split_features(forest), positions)
        by_rows, counts = Descent(forest, others, n_threads), np.zeros(len(forest.nodes))
        for _, x in column_batches(matrix, others):
            by_rows.count_rows(x, counts)
        shares = counts / matrix.shape[0]
    by_grid.add_leaves(points, shares, average)
    if offset in positions:
        average += points[positions.index(offset), :, None]
    elif offset is not None and matrix is not None:
        average += read_column(matrix, offset).mean()
    return average


def _mean_prediction(
    model: Model, positions: list[int], points: Floats, matrix: Matrix, n_threads: int
) -> Floats:
    """A link does not commute with the mean, so every row is predicted at every point."""
    n_outputs = model.forest.n_outputs
    totals = np.zeros((points.shape[1], n_outputs))
    for _, x in column_batches(matrix, np.arange(model.forest.n_features)):
        for total, point in zip(totals, points.T, strict=True):
            x[positions] = point[:, None]
            total += model.apply_link(model.raw_scores(x.T, n_threads))[:, -n_outputs:].sum(axis=0)
    return totals / matrix.shape[0]
