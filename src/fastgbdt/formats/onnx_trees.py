"""A forest as the attributes of ONNX's TreeEnsemble, and the columns that they split."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.errors import ExportError
from fastgbdt.formats.exporting import SplitsAndLeaves, level_masks
from fastgbdt.model import Model

BRANCH_LEQ, BRANCH_MEMBER = 0, 6
# onnxruntime rewrites sets of numbers under 31 as chains of tests and merges neighbouring chains,
# which can misroute missing values. Larger codes keep clear of that.
FIRST_CODE = 32
MAX_BYTES = 2**31 - 1  # of a protobuf message


def check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ExportError(
            "An ONNX file cannot pass 2 GB, and this model would. Use to_lightgbm, or fit fewer "
            "or smaller trees."
        )


class Ensemble:
    """The splits, over a matrix in which each category is replaced by the columns of its table.

    A table has a row for each level and a last one for missing and unseen values. Its first
    column is a code, for membership tests. A set costs 8 bytes a member, so sets that are cuts
    of one ranking of the levels become thresholds on a further column, which holds that ranking.
    """

    def __init__(self, model: Model) -> None:
        self._forest = model.forest
        self.parts = SplitsAndLeaves(model.forest)
        splits = self.parts.splits
        self._threshold = splits["threshold"].copy()
        self._is_set = np.zeros(len(splits), dtype=bool)
        self._swapped = np.zeros(len(splits), dtype=bool)
        self._column = np.zeros(len(splits), dtype=np.int64)
        self._members: dict[int, NDArray[np.float64]] = {}
        self._n_members = 0
        self.tables: dict[int, NDArray[np.float64]] = {}
        widths = np.ones(model.forest.n_features, dtype=np.int64)
        for feature, column in enumerate(model.schema.columns):
            if column.kind == "category":
                self.tables[feature] = self._table(feature, len(column.levels))
                widths[feature] = self.tables[feature].shape[1]
        self._column += (widths.cumsum() - widths)[splits["feature"]]

    def _table(self, feature: int, n_levels: int) -> NDArray[np.float64]:
        chosen = np.flatnonzero(self.parts.splits["feature"] == feature)
        self._is_set[chosen] = True
        columns = [FIRST_CODE + np.arange(n_levels + 1.0)]
        orderings = self.parts.splits["ordering"][chosen]
        for ordering in np.unique(orderings[orderings != 0]):
            rank = self._cut_ranking(chosen[orderings == ordering], n_levels, len(columns))
            columns.append(np.append(rank, np.nan))
        self._list_members(chosen[self._is_set[chosen]], n_levels)
        return np.column_stack(columns)

    def _cut_ranking(self, chosen: NDArray[np.intp], n_levels: int, column: int) -> NDArray[Any]:
        """Rank the levels by how often `chosen` send them right, and cut that where it is exact."""
        splits = self.parts.splits
        rank = np.zeros(n_levels, dtype=np.int32)
        for _, left in level_masks(self._forest, splits, chosen, n_levels):
            rank += (~left).sum(axis=0, dtype=np.int32)
        for block, left in level_masks(self._forest, splits, chosen, n_levels):
            cut = np.where(left, rank, -1).max(axis=1, initial=-1)
            exact = (left == (rank <= cut[:, None])).all(axis=1)
            done = block[exact]
            self._is_set[done], self._column[done] = False, column
            self._threshold[done] = cut[exact]
        return rank

    def _list_members(self, chosen: NDArray[np.intp], n_levels: int) -> None:
        """List each split's smaller side, unless that is empty."""
        splits = self.parts.splits
        codes = np.append(FIRST_CODE + np.arange(n_levels + 1.0), np.nan)  # NaN ends a set
        for block, levels_left in level_masks(self._forest, splits, chosen, n_levels):
            left = np.column_stack([levels_left, splits["missing_left"][block] != 0])
            n_left = left.sum(axis=1)
            swapped = (n_left == 0) | ((2 * n_left > n_levels + 1) & (n_left <= n_levels))
            self._swapped[block] = swapped
            listed = np.column_stack([left ^ swapped[:, None], np.ones(len(block), dtype=bool)])
            members = np.broadcast_to(codes, listed.shape)[listed]
            self._n_members += len(members)
            check_size(self._n_members * members.itemsize)
            sets = np.split(members, listed.sum(axis=1).cumsum()[:-1])
            self._members.update(zip(block.tolist(), sets, strict=True))

    def attributes(self, first: int, stop: int) -> dict[str, NDArray[Any]]:
        """The structure of trees `first` to `stop`, with their leaves numbered from 0."""
        parts = self.parts
        splits = slice(parts.split_start[first], parts.split_start[stop])
        is_set = self._is_set[splits]
        fields = {
            "nodes_featureids": self._column[splits],
            "nodes_splits": np.where(is_set, 0.0, self._threshold[splits]),
            "nodes_modes": np.where(is_set, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8),
            "nodes_missing_value_tracks_true": parts.splits["missing_left"][splits] * ~is_set,
        }
        # A tree of one leaf needs a dummy split, with that leaf on both sides.
        roots = parts.split_start[first:stop] - splits.start
        bare = np.diff(parts.split_start[first : stop + 1]) == 0
        roots[bare] = len(is_set) + np.arange(bare.sum())
        for name, values in fields.items():
            fields[name] = np.append(values, np.zeros(bare.sum(), dtype=values.dtype))
        children = parts.children(self._swapped[splits], splits)
        for side, child in zip(("true", "false"), children, strict=True):
            nodes = np.append(child, self._forest.tree_start[first:stop][bare])
            is_leaf = parts.is_leaf[nodes]
            origin = np.where(is_leaf, parts.leaf_start[first], splits.start)
            fields[f"nodes_{side}leafs"] = is_leaf.astype(np.int64)
            fields[f"nodes_{side}nodeids"] = parts.number[nodes] - origin
        if is_set.any():
            sets = (splits.start + np.flatnonzero(is_set)).tolist()
            fields["membership_values"] = np.concatenate(list(map(self._members.__getitem__, sets)))
        return fields | {"tree_roots": roots}
