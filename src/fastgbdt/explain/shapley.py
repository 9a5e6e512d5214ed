"""SHAP values and interactions. _core/shap.pyx describes the method."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.shap import add_shap
from fastgbdt._core.shap_paths import Paths
from fastgbdt.data.matrix import Matrix, read_column
from fastgbdt.data.schema import Schema
from fastgbdt.errors import require
from fastgbdt.explain.batches import column_batches, dense_columns
from fastgbdt.explain.importance import split_features
from fastgbdt.explain.outputs import drop_lone_output, has_output_axis, output_names
from fastgbdt.forest import Forest
from fastgbdt.model import Model

TASK_WORK = 1 << 18  # nodes times points: short enough for Ctrl-C, and for the cache
PART_WORK = 1 << 11  # the least that is worth a task of its own
MAX_PARTS = 8
FEW_ROWS = 128
WIDEST_VECTOR = 8


class Plan:
    """All that TreeSHAP can work out before it sees a row."""

    def __init__(self, forest: Forest):
        self.paths = Paths(forest, split_features(forest))
        self.tree_points = points_needed(self.paths.path_features)
        self.rules = _quadrature_rules(self.tree_points)
        work = np.diff(forest.tree_start) * self.tree_points
        task_of_round = work.reshape(-1, forest.trees_per_round).max(axis=1).cumsum() // TASK_WORK
        self.round_cuts = np.flatnonzero(np.diff(task_of_round, prepend=-1, append=-1))
        self.work = min(int(work.sum()), TASK_WORK)

    def fill(
        self, out: NDArray[np.float64], x: NDArray[np.float64], pairs: bool, n_threads: int
    ) -> None:
        """A few rows would leave threads idle, so their trees are split into parts.

        The number of parts decides the rounding, and so must not depend on `n_threads`.
        """
        affordable = self.work // (PART_WORK + out.size)
        n_parts = min(affordable, MAX_PARTS) if len(out) <= FEW_ROWS else 1
        parts = np.zeros((n_parts, *out.shape)) if n_parts > 1 else out[None]
        add_shap(
            self.paths, self.tree_points, self.rules, self.round_cuts, x, parts, pairs, n_threads
        )
        if n_parts > 1:
            parts.sum(axis=0, out=out)


_plans: WeakKeyDictionary[Forest, Plan] = WeakKeyDictionary()


def _plan(forest: Forest) -> Plan:
    if forest not in _plans:
        _plans[forest] = Plan(forest)
    return _plans[forest]


def points_needed(path_features: NDArray[np.int32]) -> NDArray[np.int32]:
    """With d features on a path the integrand has degree d - 1, so d / 2 points are exact.

    The error of n points is also bounded by about exp(-2 n² / d), so 4.5 √d reach full precision.
    """
    points = np.ceil(np.minimum(path_features / 2, 4.5 * np.sqrt(path_features)))
    return points.clip(min=1).astype(np.int32)


def _quadrature_rules(tree_points: NDArray[np.int32]) -> NDArray[np.float64]:
    """By number of points, the points in (0, 1) and their weights. The padding has no weight."""
    most = int(tree_points.max(initial=1))
    rules = np.zeros((most + 1, 2, math.ceil(most / WIDEST_VECTOR) * WIDEST_VECTOR))
    rules[:, 0] = 0.5
    for n in np.flatnonzero(np.bincount(tree_points)):
        points, weights = np.polynomial.legendre.leggauss(int(n))
        rules[n, :, :n] = (points + 1) / 2, weights / 2
    return rules


def expected_value(model: Model) -> NDArray[np.float64]:
    """The mean raw score over the training rows, without the offset: (outputs,)."""
    expected = _plan(model.forest).paths.expected_value
    return np.sort(expected) if model.link == "sort" else expected.copy()


def shap_values(model: Model, matrix: Matrix, n_threads: int) -> NDArray[np.float64]:
    """(rows, features, outputs)."""
    return _attribute(model, matrix, n_threads, pairs=False)[:, 0]


def shap_interaction_values(model: Model, matrix: Matrix, n_threads: int) -> NDArray[np.float64]:
    """(rows, features, features, outputs)."""
    return _attribute(model, matrix, n_threads, pairs=True)


def _attribute(model: Model, matrix: Matrix, n_threads: int, pairs: bool) -> NDArray[np.float64]:
    forest, plan = model.forest, _plan(model.forest)
    n_features = forest.n_features
    out = _zeros((matrix.shape[0], n_features if pairs else 1, n_features, forest.n_outputs))
    if len(plan.paths.features):
        for rows, x in column_batches(matrix, plan.paths.features):
            plan.fill(out[rows], x, pairs, n_threads)
            if model.link == "sort":
                _follow_sorting(out[rows], plan.paths.expected_value)
    if model.schema.offset is not None:
        offsets = read_column(matrix, model.schema.offset)
        _main_effects(out)[:, model.schema.offset] = offsets[:, None]
    return out


def _zeros(shape: tuple[int, ...]) -> NDArray[np.float64]:
    try:
        return np.zeros(shape)
    except (MemoryError, ValueError):  # NumPy's word for a size past 2**63
        raise MemoryError(
            f"The result would take {math.prod(shape) * 8 / 2**30:,.1f} GiB. "
            "Explain fewer rows at a time."
        ) from None


def _main_effects(out: NDArray[np.float64]) -> NDArray[np.float64]:
    """A writable (rows, features, outputs) view: the values, or the interactions' diagonal."""
    return out[:, 0] if out.shape[1] == 1 else np.einsum("riik->rik", out)


def _follow_sorting(out: NDArray[np.float64], expected: NDArray[np.float64]) -> None:
    """Make the values sum to the sorted quantiles.

    Where a row's quantiles cross, the features that made them cross are those whose values differ
    between quantiles. They share the change that sorting makes, in proportion to that difference.
    """
    order = np.argsort(expected, kind="stable")
    out[:] = out[..., order]
    values = out.sum(axis=1)
    raw = values.sum(axis=1) + expected[order]
    spread = np.ptp(values, axis=2)
    total = spread.sum(axis=1, keepdims=True)
    shares = np.divide(spread, total, out=np.zeros_like(spread), where=total > 0)
    _main_effects(out)[:] += shares[:, :, None] * (np.sort(raw, axis=1) - raw)[:, None, :]


def explanation(model: Model, matrix: Matrix, n_threads: int) -> Any:
    """A `shap.Explanation`. Its `data` is numeric, and its `display_data` holds the labels."""
    shap = require("shap", "shap")
    values = shap_values(model, matrix, n_threads)
    n_rows, n_features, _ = values.shape
    data = dense_columns(matrix, slice(0, n_rows), np.arange(n_features)).T
    labels = _labels(model.schema, data)
    for i, column in enumerate(model.schema.columns):
        if column.kind == "category":  # shap's scatter plot would give NaN no label
            data[np.isnan(data[:, i]), i] = -1
    return shap.Explanation(
        drop_lone_output(model, values),
        base_values=drop_lone_output(model, np.tile(expected_value(model), (n_rows, 1))),
        data=data,
        display_data=labels,
        feature_names=model.schema.names,
        output_names=output_names(model) if has_output_axis(model) else None,
    )


def _labels(schema: Schema, data: NDArray[np.float64]) -> NDArray[np.object_] | None:
    worded = [i for i, column in enumerate(schema.columns) if column.kind != "number"]
    if not worded:
        return None
    labels = data.astype(object)
    for i in worded:
        distinct, places = np.unique(data[:, i], return_inverse=True)
        words = list(map(schema.columns[i].format, distinct.tolist()))
        labels[:, i] = np.array(words, dtype=object)[places]
    return labels
