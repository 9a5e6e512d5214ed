"""Everything that kernels assume about a model, checked without a loop over its nodes."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fastgbdt import limits
from fastgbdt.data import scalars
from fastgbdt.data.schema import Column, Schema
from fastgbdt.forest import LEAF, Forest
from fastgbdt.model import Model

_LINKS = {
    "regression": ("identity", "exp", "sort"),
    "classification": ("sigmoid", "double_sigmoid", "softmax"),
    "ranking": ("identity",),
}
_KINDS, _CLOCKS = get_args(scalars.Kind), get_args(scalars.Clock)
_WEIGHT_TOLERANCE = 1e-6  # sums of weights round differently in a parent and in its children


def expect(holds: Any, otherwise: str) -> None:
    if not (holds.all() if isinstance(holds, np.ndarray) else holds):
        raise ValueError(otherwise)


def check_model(model: Model) -> None:
    """Raises ValueError, saying what is wrong."""
    _check_schema(model.schema)
    _check_shapes(model.forest, len(model.schema.columns))
    _check_outputs(model)
    forest = model.forest
    splits = np.flatnonzero(forest.nodes["feature"] != LEAF)
    left = _check_trees(forest, splits)
    _check_splits(forest, splits, model.schema)
    _check_totals(forest, splits, left)


def _check_schema(schema: Schema) -> None:
    n_columns = len(schema.columns)
    expect(1 <= n_columns <= limits.MAX_COLUMNS, "the number of columns is out of range")
    expect(len(set(schema.labels)) == n_columns, "two columns share a name")
    for column in schema.columns:
        if column.kind != "number" or column.levels or column.clock != "naive":
            _check_column(column)
    if (offset := schema.offset) is not None:
        expect(type(offset) is int and 0 <= offset < n_columns, "the offset is not a column")
        expect(schema.columns[offset].kind == "number", "the offset column does not hold numbers")


def _check_column(column: Column) -> None:
    expect(column.kind in _KINDS and column.clock in _CLOCKS, "a column's kind is unknown")
    expect(column.kind == "category" or not column.levels, "levels are given for no category")
    expect(len(column.levels) <= limits.MAX_LEVELS, "a category has too many levels")
    expect(set(map(type, column.levels)) <= scalars.FAMILIES.keys(), "a level's type is unknown")
    expect(len(set(column.levels)) == len(column.levels), "a category has a level twice")


def _check_shapes(forest: Forest, n_columns: int) -> None:
    expect(forest.n_features == n_columns, "the trees and the columns disagree")
    expect(1 <= forest.n_outputs <= limits.MAX_OUTPUTS, "the number of outputs is out of range")
    expect(forest.leaf_width in (1, forest.n_outputs), "the leaves do not fit the outputs")
    starts = forest.tree_start
    expect(len(starts) and starts[0] == 0, "the first tree is misplaced")
    expect(starts[-1] == len(forest.nodes) == len(forest.values), "the last tree is misplaced")
    expect(starts[1:] > starts[:-1], "a tree is empty")
    expect(forest.n_trees % forest.trees_per_round == 0, "the last round is incomplete")
    expect(np.isfinite(forest.base_score), "a base score is not finite")
    expect(np.isfinite(forest.values), "a leaf's value is not finite")


def _check_outputs(model: Model) -> None:
    n_outputs, classes, names = model.forest.n_outputs, model.classes, model.output_names
    expect(model.link in _LINKS.get(model.task, ()), "the task and the link do not fit")
    expect((classes is not None) == (model.task == "classification"), "classes do not fit the task")
    expect(model.task != "ranking" or n_outputs == 1, "a ranker has several outputs")
    if classes is not None:
        shape = (len(classes), n_outputs)
        expected = (n_outputs, n_outputs) if model.link == "softmax" else (2, 1)
        expect(classes.ndim == 1 and shape == expected, "the classes do not fit the outputs")
        expect(len(classes) <= limits.MAX_CLASSES, "there are too many classes")
        expect(len(set(classes.tolist())) == len(classes), "a class is there twice")
    if names is not None:
        expect(len(names) == n_outputs, "the outputs and their names disagree")
    expect(model.task != "regression" or names or n_outputs == 1, "the outputs have no names")
    expect(type(model.scoring) is str, "the scoring has no name")


def _check_trees(forest: Forest, splits: NDArray[np.intp]) -> NDArray[np.int64]:
    """Returns the place in `nodes` of each split's left child."""
    starts, n_nodes = forest.tree_start, len(forest.nodes)
    tree = np.repeat(np.arange(forest.n_trees), np.diff(starts))[splits]
    left = starts[tree] + forest.nodes["left"][splits]
    expect((splits < left) & (left + 1 < starts[tree + 1]), "a child is out of place")
    parents = np.bincount(np.concatenate([starts[:-1], left, left + 1]), minlength=n_nodes)
    expect(parents == 1, "a node does not have exactly one parent")
    left_of = np.zeros(n_nodes, dtype=np.int64)
    left_of[splits] = left
    level = starts[:-1]
    for _ in range(limits.MAX_DEPTH + 1):
        children = left_of[level]
        children = children[children > 0]
        if not len(children):
            return left
        level = np.concatenate([children, children + 1])
    raise ValueError(f"a tree is deeper than {limits.MAX_DEPTH}")


def _check_splits(forest: Forest, splits: NDArray[np.intp], schema: Schema) -> None:
    nodes = forest.nodes
    feature, start, size, missing_left = (
        nodes[field][splits].astype(np.int64)
        for field in ("feature", "set_start", "set_size", "missing_left")
    )
    expect((feature >= 0) & (feature < forest.n_features), "a split is on no column")
    expect(schema.offset is None or feature != schema.offset, "a split is on the offset")
    expect(~np.isnan(nodes["threshold"][splits]), "a threshold is NaN")
    expect(~np.isnan(nodes["gain"][splits]), "a gain is NaN")
    expect((missing_left == 0) | (missing_left == 1), "missing values have no side")
    expect((start >= 0) & (size >= 0), "a set is out of place")
    expect(start + size <= len(forest.set_words), "a set is out of place")
    sets = size > 0
    n_levels = np.array([len(column.levels) for column in schema.columns])[feature[sets]]
    bits_in_last = n_levels - 32 * (size[sets] - 1)
    expect(bits_in_last > 0, "a set does not fit its column")
    last = forest.set_words[(start + size - 1)[sets]].astype(np.int64)
    expect(last >> np.minimum(bits_in_last, 32) == 0, "a set holds a level that its column lacks")


def _check_totals(forest: Forest, splits: NDArray[np.intp], left: NDArray[np.int64]) -> None:
    """Explanations divide by these."""
    weight, count = forest.nodes["weight"].copy(), forest.nodes["count"]
    expect(np.isfinite(weight) & (weight >= 0) & (count >= 0), "a node's weight is out of range")
    heavier = np.maximum(weight[left], weight[left + 1])
    expect(heavier > 0, "a split has no weight")
    expect(heavier / (1 + _WEIGHT_TOLERANCE) <= weight[splits], "a child outweighs its parent")
