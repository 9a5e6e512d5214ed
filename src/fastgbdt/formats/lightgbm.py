"""Writes a model in LightGBM's text format."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Column
from fastgbdt.errors import ExportError
from fastgbdt.forest import LEAF, NODE, Forest
from fastgbdt.formats.atomic import atomic_write
from fastgbdt.formats.exporting import SplitsAndLeaves, distinct_names, level_masks
from fastgbdt.model import Model

READ_AS_ZERO = float(np.float32(1e-35))  # LightGBM drops inputs of this size or less
CATEGORICAL, MISSING_LEFT, NAN_IS_MISSING = 1, 2, 8  # the bits of `decision_type`
# A bitset has a bit for every number up to its largest. A frame can have its labels renumbered
# instead, so it needs less room than an array, whose numbers LightGBM takes as they are.
LARGEST_NUMBER_IN_FRAME = 1 << 10
LARGEST_NUMBER_IN_ARRAY = 1 << 17
USE_ONNX = "Use to_onnx instead."


@dataclass(frozen=True)
class Coding:
    """How LightGBM numbers one category."""

    labels: list[Any]  # by LightGBM's code
    codes: NDArray[np.intp]  # LightGBM's code for each of our levels

    @property
    def n_words(self) -> int:
        return max(1, -(-len(self.labels) // 32))


def write_lightgbm(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a file for `lightgbm.Booster(model_file=path)`, or raise ExportError."""
    objective = _objective(model)
    _check_columns(model)
    codings = {
        feature: _coding(column, model.schema.named)
        for feature, column in enumerate(model.schema.columns)
        if column.kind == "category"
    }
    forest = model.forest if model.forest.n_trees else _with_empty_round(model.forest)
    trees = [f"Tree={i}\n{text}\n\n".encode() for i, text in enumerate(_trees(forest, codings))]
    ranges = [
        ":".join(map(str, [-1, *codings[i].codes])) if i in codings else "[-inf:inf]"
        for i in range(forest.n_features)
    ]
    header = [
        "tree",
        "version=v4",
        f"num_class={forest.n_outputs}",
        f"num_tree_per_iteration={forest.n_outputs}",
        "label_index=0",
        f"max_feature_idx={forest.n_features - 1}",
        *([f"objective={objective}"] if objective else []),
        "feature_names=" + " ".join(distinct_names(map(_legal_name, model.schema.names))),
        "feature_infos=" + " ".join(ranges),
        "tree_sizes=" + " ".join(str(len(tree)) for tree in trees),
    ]
    labels = json.dumps([coding.labels for coding in codings.values()])
    with atomic_write(path) as file:
        file.write("\n".join([*header, "\n"]).encode())
        file.writelines(trees)
        file.write(f"end of trees\n\npandas_categorical:{labels}\n".encode())


def _objective(model: Model) -> str | None:
    """The objective whose link is the model's. Without one, LightGBM returns raw scores."""
    n_outputs = model.forest.n_outputs
    if model.link == "softmax":
        return f"multiclass num_class:{n_outputs}"
    if n_outputs == 1:
        identity = "lambdarank" if model.task == "ranking" else "regression"
        return {
            "exp": "poisson",
            "sigmoid": "binary sigmoid:1",
            "double_sigmoid": "binary sigmoid:2",
        }.get(model.link, identity)
    if model.link == "identity":
        return None
    what = (
        "keep several quantiles in order"
        if model.link == "sort"
        else f"apply the {model.link} link to several outputs"
    )
    raise ExportError(f"LightGBM's format cannot {what}. {USE_ONNX}")


def _check_columns(model: Model) -> None:
    names, nodes = model.schema.names, model.forest.nodes
    if model.schema.offset is not None:
        raise ExportError(
            f"LightGBM's format cannot add the offset column {names[model.schema.offset]!r} to "
            f"the score. {USE_ONNX}"
        )
    cuts = nodes["threshold"]
    tiny = (cuts >= -READ_AS_ZERO) & (cuts < READ_AS_ZERO) & (cuts != 0)
    features = nodes["feature"][tiny & (nodes["feature"] != LEAF) & (nodes["set_size"] == 0)]
    if len(features):
        raise ExportError(
            f"Column {names[features[0]]!r} is split at values under 1e-35 in size, which "
            "LightGBM reads as zero. Rescale the column, or use to_onnx."
        )


def _coding(column: Column, named: bool) -> Coding:
    levels = list(column.levels)
    for level in levels:
        if not isinstance(level, str | int | float):
            raise ExportError(
                f"LightGBM's format cannot hold the level {level!r} of column {column.name!r}. "
                "Turn the column into text or numbers before fitting."
            )
    if levels and all(isinstance(level, bool) for level in levels):
        return Coding([False, True], np.array(levels, dtype=np.intp))
    if levels and not any(isinstance(level, str) for level in levels):
        largest = LARGEST_NUMBER_IN_FRAME if named else LARGEST_NUMBER_IN_ARRAY
        if all(0 <= level <= largest and level == int(level) for level in levels):
            codes = np.array(levels, dtype=np.intp)
            return Coding(list(range(codes.max() + 1)), codes)
        if not named:
            raise ExportError(
                f"LightGBM reads the categories of an array as whole numbers from 0, here up to "
                f"{largest}, and column {column.name!r} has others. Fit on a data frame, or use "
                "to_onnx."
            )
    return Coding(levels, np.arange(len(levels)))


def _legal_name(name: str) -> str:
    """Names are parted by spaces, and LightGBM copies them into JSON without escapes."""
    printable = "".join(letter if letter.isprintable() else "_" for letter in name)
    return re.sub(r'[\s",:\[\]{}\\]', "_", printable) or "_"


def _with_empty_round(forest: Forest) -> Forest:
    """The format has no base score, so it needs a round to carry one."""
    leaf = np.zeros(1, NODE)
    leaf["feature"], leaf["count"], leaf["weight"] = LEAF, 1, 1.0
    values = np.zeros((1, forest.n_outputs))
    return replace(forest, tree_start=np.array([0, 1]), nodes=leaf, values=values)


def _trees(forest: Forest, codings: dict[int, Coding]) -> Iterator[str]:
    """The text of each tree. A tree with vector leaves becomes one tree per output."""
    parts = SplitsAndLeaves(forest)
    is_set = np.isin(parts.splits["feature"], list(codings))
    sets_before = np.concatenate([[0], is_set.cumsum()])
    set_start = sets_before[parts.split_start]
    set_in_tree = sets_before[:-1] - set_start[parts.tree]
    word_start, words = _bitsets(forest, parts.splits, is_set, codings)
    per_split = _split_fields(parts, is_set, set_in_tree)
    leaf_weight = forest.nodes["weight"][parts.is_leaf]
    leaf_count = forest.nodes["count"][parts.is_leaf]
    leaf_values = forest.values[parts.is_leaf]

    for tree in range(forest.n_trees):
        splits = slice(*parts.split_start[tree : tree + 2])
        leaves = slice(*parts.leaf_start[tree : tree + 2])
        bounds = word_start[set_start[tree] : set_start[tree + 1] + 1]
        fields = {name: values[splits] for name, values in per_split.items()}
        fields |= {"leaf_weight": leaf_weight[leaves], "leaf_count": leaf_count[leaves]}
        if len(bounds) > 1:
            fields["cat_boundaries"] = bounds - bounds[0]
            fields["cat_threshold"] = words[bounds[0] : bounds[-1]]
        head = f"num_leaves={leaves.stop - leaves.start}\nnum_cat={len(bounds) - 1}\n"
        head += "".join(_line(name, values) for name, values in fields.items())
        values = leaf_values[leaves]
        if tree < forest.trees_per_round:
            values = values + forest.base_score[tree : tree + forest.leaf_width]
        for output in values.T:
            yield f"{head}{_line('leaf_value', output)}is_linear=0\nshrinkage=1\n"


def _line(name: str, values: NDArray[Any]) -> str:
    return f"{name}={str(values.tolist())[1:-1].replace(',', '')}\n"


def _split_fields(
    parts: SplitsAndLeaves, is_set: NDArray[np.bool_], set_in_tree: NDArray[np.int64]
) -> dict[str, NDArray[Any]]:
    splits = parts.splits
    missing_left = splits["missing_left"] != 0
    # A missing category always goes right in LightGBM, so `_bitsets` lists the other side.
    left, right = (
        np.where(
            parts.is_leaf[child],
            ~(parts.number[child] - parts.leaf_start[parts.tree]),
            parts.number[child] - parts.split_start[parts.tree],
        )
        for child in parts.children(swapped=is_set & missing_left)
    )
    decision = NAN_IS_MISSING + np.where(is_set, CATEGORICAL, MISSING_LEFT * missing_left)
    return {
        "split_feature": splits["feature"],
        "split_gain": np.minimum(splits["gain"], np.finfo(np.float32).max),
        # Other readers of the format want a set's number written as an integer.
        "threshold": np.where(is_set, set_in_tree.astype(object), splits["threshold"]),
        "decision_type": decision,
        "left_child": left,
        "right_child": right,
        "internal_weight": splits["weight"],
        "internal_count": splits["count"],
    }


def _bitsets(
    forest: Forest, splits: NDArray[np.void], is_set: NDArray[np.bool_], codings: dict[int, Coding]
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """For each split of a category, the codes that do not go with missing: starts and words."""
    splits = splits[is_set]
    n_words = np.zeros(forest.n_features, dtype=np.int64)
    n_words[list(codings)] = [coding.n_words for coding in codings.values()]
    word_start = np.concatenate([[0], n_words[splits["feature"]].cumsum()])
    words = np.zeros(word_start[-1], dtype=np.uint32)
    for feature, coding in codings.items():
        chosen = np.flatnonzero(splits["feature"] == feature)
        for block, left in level_masks(forest, splits, chosen, len(coding.codes)):
            bits = np.zeros((len(block), 32 * coding.n_words), dtype=bool)
            bits[:, coding.codes] = left ^ (splits["missing_left"][block, None] != 0)
            packed = np.packbits(bits, axis=1, bitorder="little").view("<u4")
            words[word_start[block, None] + np.arange(coding.n_words)] = packed
    return word_start, words
