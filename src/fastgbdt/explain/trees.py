"""Trees as a table and as text."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.errors import ParameterError
from fastgbdt.explain.outputs import has_output_axis, output_names
from fastgbdt.explain.wording import printable, split_test
from fastgbdt.forest import LEAF, Forest
from fastgbdt.model import Model


def root_of(forest: Forest, tree: int) -> int:
    """Where a tree starts in `forest.nodes`. A negative number counts from the last tree."""
    if not isinstance(tree, Integral) or not -forest.n_trees <= tree < forest.n_trees:
        raise ParameterError(f"There is no tree {tree!r}: the model has {forest.n_trees:,} trees.")
    return int(forest.tree_start[tree % forest.n_trees])


def walk(forest: Forest, root: int, max_depth: int | None) -> Iterator[tuple[int, int, bool]]:
    """Depth first, each node's index and depth, and whether the walk goes below it."""
    if max_depth is not None and (not isinstance(max_depth, Integral) or max_depth < 0):
        raise ParameterError(f"max_depth must be None or an integer from 0, not {max_depth!r}.")
    pending = [(root, 0)]
    while pending:
        index, depth = pending.pop()
        is_open = forest.nodes["feature"][index] != LEAF and depth != max_depth
        yield index, depth, is_open
        if is_open:
            left = root + int(forest.nodes["left"][index])
            pending += [(left + 1, depth + 1), (left, depth + 1)]


def tree_title(model: Model, tree: int) -> str:
    forest = model.forest
    tree %= forest.n_trees
    if forest.trees_per_round == 1:
        outputs = f" ({', '.join(output_names(model))})" if has_output_axis(model) else ""
        return f"Tree {tree}{outputs}"
    number, output = divmod(tree, forest.trees_per_round)
    return f"Tree {tree} (round {number}, for {output_names(model)[output]})"


def tree_text(model: Model, tree: int, max_depth: int | None) -> str:
    forest, names = model.forest, model.schema.names
    root = root_of(forest, tree)
    lines, answers = [tree_title(model, tree)], {root: ""}
    for index, depth, is_open in walk(forest, root, max_depth):
        node = forest.nodes[index]
        if node["feature"] == LEAF:
            text = ", ".join(f"{value:+.6g}" for value in forest.values[index])
        elif is_open:
            text = f"{names[node['feature']]} {split_test(forest, model.schema, index)}?"
            left = root + int(node["left"])
            answers |= {left: "yes: ", left + 1: "no: "}
        else:
            text = "…"
        lines.append(f"{'|   ' * depth}{answers.pop(index)}{text}  [rows: {node['count']:,}]")
    return "\n".join(map(printable, lines))


def tree_table(model: Model) -> dict[str, NDArray[Any]]:
    forest, nodes = model.forest, model.forest.nodes
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_start))
    roots, is_split = forest.tree_start[tree], nodes["feature"] != LEAF
    values = np.where(is_split[:, None], np.nan, forest.values)
    table = {
        "tree": tree,
        "node": np.arange(len(nodes)) - roots,
        "depth": _depths(forest, roots),
        "feature": np.array([*model.schema.names, None], dtype=object)[nodes["feature"]],
        "threshold": np.where(is_split & (nodes["set_size"] == 0), nodes["threshold"], np.nan),
        **_tests(model),
        "missing_left": is_split & (nodes["missing_left"] != 0),
        "left": np.where(is_split, nodes["left"], -1),
        "right": np.where(is_split, nodes["left"] + 1, -1),
        "gain": np.where(is_split, nodes["gain"], np.nan),
        "count": nodes["count"].copy(),
        "weight": nodes["weight"].copy(),
    }
    if forest.leaf_width > 1:
        return table | {f"value_{name}": values[:, k] for k, name in enumerate(output_names(model))}
    if has_output_axis(model):
        table["output"] = np.array(output_names(model), dtype=object)[tree % forest.n_outputs]
    return table | {"value": values[:, 0]}


def _depths(forest: Forest, roots: NDArray[np.int64]) -> NDArray[np.int64]:
    depths, level = np.zeros(len(forest.nodes), np.int64), forest.tree_start[:-1]
    while len(splits := level[forest.nodes["feature"][level] != LEAF]):
        left = roots[splits] + forest.nodes["left"][splits]
        level = np.concatenate([left, left + 1])
        depths[level] = depths[splits[0]] + 1
    return depths


def _tests(model: Model) -> dict[str, NDArray[np.object_]]:
    """Each split's test in words, and the levels that it sends left. Equal tests share the work."""
    forest, schema = model.forest, model.schema
    splits = np.flatnonzero(forest.nodes["feature"] != LEAF)
    fields = ("feature", "threshold", "set_start", "set_size", "missing_left")
    keys = np.stack([forest.nodes[field][splits] for field in fields], axis=1)
    _, firsts, places = np.unique(keys.view("V40")[:, 0], return_index=True, return_inverse=True)
    levels = [np.fromiter(column.levels, object) for column in schema.columns]
    distinct = np.full((2, len(firsts)), None)
    for place, index in enumerate(splits[firsts].tolist()):
        node = forest.nodes[index]
        distinct[0, place] = split_test(forest, schema, index)
        if node["set_size"]:
            distinct[1, place] = levels[node["feature"]][forest.left_codes(index)].tolist()
    cells = np.full((2, len(forest.nodes)), None)
    cells[:, splits] = distinct[:, places]
    return {"test": cells[0], "left_levels": cells[1]}
