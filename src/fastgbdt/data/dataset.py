"""The training table as the grower reads it: binned and, for exact search, presorted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.binning import assign_bins
from fastgbdt._core.packing import spread_codes
from fastgbdt._core.presort import presort
from fastgbdt._core.table import FEATURE, SLICE
from fastgbdt.data.columns import Arrays, Records, columns_of
from fastgbdt.data.edges import EdgeFinder, Edges
from fastgbdt.data.groups import group_features
from fastgbdt.data.levels import MOST_SORTED_LEVELS, LevelView
from fastgbdt.data.matrix import Matrix, spans
from fastgbdt.data.schema import Schema

DENSE_SHARE = 1 / 8  # a sparse column with more entries is quicker to sum as a dense one
BYTE_BINS = 255  # and one for missing values


@dataclass(frozen=True)
class Dataset:
    """The records of _core/table.pxd. A column that no split could use has no feature."""

    n_rows: int
    columns: Records
    features: Records
    groups: Records
    edges: NDArray[np.float64]
    slices: Records | None
    arrays: Arrays


def build_dataset(
    matrix: Matrix,
    schema: Schema,
    views: Sequence[LevelView],
    signs: Sequence[int] | None,
    finder: EdgeFinder,
    cell_bytes: int,
) -> Dataset:
    """Sorted for exact search if the finder isolates zero. `cell_bytes` only guides the layout."""
    arrays, n_rows, n_threads = Arrays(), matrix.shape[0], finder.n_threads
    columns, features, numbers = _candidates(matrix, schema, views, arrays)
    if signs is not None:
        features["sign"] = np.take(signs, features["column"])
    columns, features, numbers, edges = _cut(columns, features, numbers, finder)
    for j in np.flatnonzero(features["n_levels"]):
        start = features["cell_start"][j]
        bins = edges[start : start + features["n_ordered"][j]].searchsorted(numbers[j])
        features["level_bins"][j] = arrays.keep(bins.astype(np.uint8))
    slices = np.zeros(len(edges), SLICE) if finder.isolate_zero else None
    if len(features):
        _place_codes(columns, features, edges, arrays)
        assign_bins(columns, features, edges, n_threads)
        if slices is not None:
            sizes = np.where(features["n_levels"] == 0, columns["size"] + 1, 0)
            features["sorted_rows"] = arrays.allocate(4 * sizes)
            presort(columns, features, slices, n_threads)
        _densify(features, n_rows, arrays)
    groups = group_features(features, n_rows, cell_bytes, n_threads, arrays)
    return Dataset(n_rows, columns, features, groups, edges, slices, arrays)


def _candidates(
    matrix: Matrix, schema: Schema, views: Sequence[LevelView], arrays: Arrays
) -> tuple[Records, Records, NDArray[np.object_]]:
    """The caller's columns, then the views; with each category's number for each level."""
    columns = [columns_of(matrix, arrays), *(columns_of(v.values[:, None], arrays) for v in views)]
    n_columns = len(schema.columns)
    features = np.zeros(n_columns + len(views), FEATURE)
    features["column"] = [*range(n_columns), *(view.column for view in views)]
    features["ordering"][n_columns:] = [view.ordering for view in views]
    n_levels = np.array([len(column.levels) for column in schema.columns])
    features["n_levels"] = n_levels[features["column"]]
    features["categorical"] = (features["n_levels"] > 0) & (features["ordering"] == 0)
    is_used = np.append(n_levels <= MOST_SORTED_LEVELS, np.ones(len(views), bool))
    if schema.offset is not None:
        is_used[schema.offset] = False
    numbers = np.empty(len(features), object)
    for j in np.flatnonzero((features["n_levels"] > 0) & is_used).tolist():
        numbers[j] = np.arange(n_levels[j]) if j < n_columns else views[j - n_columns].numbers
    return np.concatenate(columns)[is_used], features[is_used], numbers[is_used]


def _cut(
    columns: Records, features: Records, numbers: NDArray[np.object_], finder: EdgeFinder
) -> tuple[Records, Records, NDArray[np.object_], NDArray[np.float64]]:
    """Give features their bins, and drop those with one. Returns every cell's upper edge too."""
    is_set = features["n_levels"] > 0
    set_finder = replace(finder, max_bins=BYTE_BINS, isolate_zero=False)
    start, upper = np.zeros(len(features), np.int64), [np.arange(BYTE_BINS) + 0.5]
    for where, its_finder in ((~is_set, finder), (is_set, set_finder)):
        if where.any():
            found: Edges = its_finder.find(columns[where])
            start[where] = sum(map(len, upper)) + found.n_bins.cumsum() - found.n_bins
            features["n_ordered"][where] = found.n_bins
            features["n_bins"][where] = found.has_missing
            upper.append(found.upper)
    is_unordered = features["categorical"] != 0  # a bin for each level, whether or not it has rows
    start[is_unordered] = 0
    features["n_ordered"][is_unordered] = np.minimum(features["n_levels"][is_unordered], BYTE_BINS)
    features["n_bins"] += features["n_ordered"]
    is_used = features["n_bins"] > 1
    features, start = features[is_used], start[is_used]
    features["cell_start"] = features["n_bins"].cumsum() - features["n_bins"]
    edges = np.full(features["n_bins"].sum(), np.inf)
    n_edges = features["n_ordered"] - 1
    edges[spans(features["cell_start"], n_edges)] = np.concatenate(upper)[spans(start, n_edges)]
    return columns[is_used], features, numbers[is_used], edges


def _place_codes(
    columns: Records, features: Records, edges: NDArray[np.float64], arrays: Arrays
) -> None:
    features["code_size"] = np.where(features["n_bins"] > 256, 2, 1)
    features["n_codes"], features["code_rows"] = columns["size"], columns["rows"]
    features["zero_bin"] = np.add.reduceat(edges < 0, features["cell_start"], dtype=np.int32)
    is_sparse = columns["rows"] != 0
    features["default_bin"] = np.where(is_sparse, features["zero_bin"], features["n_bins"])
    n_bytes = columns["size"] * features["code_size"]
    n_bytes += n_bytes % 2  # so that two-byte codes stay aligned
    features["codes"] = arrays.allocate(n_bytes * is_sparse)
    # An array each, to be freed once it joins a bundle.
    shapes = features[["n_codes", "code_size"]][~is_sparse].tolist()
    features["codes"][~is_sparse] = [arrays.new_codes(*shape) for shape in shapes]


def _densify(features: Records, n_rows: int, arrays: Arrays) -> None:
    is_full = (features["n_codes"] > DENSE_SHARE * n_rows) | (features["categorical"] != 0)
    for j in np.flatnonzero(is_full & (features["code_rows"] != 0)):
        feature = features[j]
        address = arrays.new_codes(n_rows, int(feature["code_size"]))
        arrays.at(address).fill(feature["default_bin"])
        spread_codes(features[j : j + 1], arrays.at(address))
        feature["codes"], feature["code_rows"] = address, 0
        feature["default_bin"] = feature["n_bins"]
