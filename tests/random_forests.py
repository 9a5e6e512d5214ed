"""Random models, tables that probe them, and a naive walk to test every reader of a forest."""

import numpy as np

from fastgbdt.data.schema import Column, Schema
from fastgbdt.forest import LEAF, NODE, Forest
from fastgbdt.model import Model


def random_model(
    seed,
    *,
    n_features=5,
    n_rounds=4,
    max_depth=4,
    n_outputs=1,
    vector=False,
    n_categorical=0,
    n_levels=40,
    leaf_chance=0.2,
    task="regression",
    link=None,
    named=True,
    offset=False,
):
    """The first `n_categorical` columns are categories. With `offset`, the last is the offset."""
    rng = np.random.default_rng(seed)
    columns = []
    for i in range(n_features):
        name = f"f{i}" if named else i
        if i < n_categorical:
            levels = tuple(f"level {code:06}" for code in range(rng.integers(2, n_levels + 1)))
            columns.append(Column(name, "category", levels))
        else:
            columns.append(Column(name))
    schema = Schema(tuple(columns), named, n_features - 1 if offset else None)
    words = []
    trees = [
        _random_tree(rng, columns[: n_features - offset], max_depth, leaf_chance, words)
        for _ in range(n_rounds * (1 if vector else n_outputs))
    ]
    nodes = np.array([node for tree in trees for node in tree], dtype=NODE)
    values = rng.normal(scale=0.3, size=(len(nodes), n_outputs if vector else 1))
    values[nodes["feature"] != LEAF] = 0.0
    tree_start = np.cumsum([0, *map(len, trees)], dtype=np.int64)
    base_score = rng.normal(size=n_outputs)
    forest = Forest(n_features, base_score, tree_start, nodes, values, np.array(words, np.uint32))
    if task == "classification":
        link = link or ("sigmoid" if n_outputs == 1 else "softmax")
        return Model(task, schema, forest, link, classes=np.arange(max(2, n_outputs)))
    names = tuple(f"y{k}" for k in range(n_outputs)) if n_outputs > 1 else None
    return Model(task, schema, forest, link or "identity", output_names=names)


def _random_tree(rng, columns, max_depth, leaf_chance, words):
    nodes, depths = [np.zeros((), NODE)], [0]
    for index, node in enumerate(nodes):  # grows as it goes
        if depths[index] == max_depth or rng.random() < leaf_chance * (1 if index else 0.25):
            node["feature"], node["count"] = LEAF, rng.integers(1, 50)
            node["weight"] = node["count"] * rng.uniform(0.5, 1.5)
            continue
        node["feature"], node["left"] = rng.integers(len(columns)), len(nodes)
        node["gain"], node["missing_left"] = rng.exponential(), rng.integers(2)
        if levels := columns[node["feature"]].levels:
            bits = np.zeros(-(-len(levels) // 32) * 32, dtype=bool)
            bits[rng.permutation(len(levels))[: rng.integers(1, len(levels))]] = True
            packed = np.trim_zeros(np.packbits(bits, bitorder="little").view("<u4"), "b")
            node["set_start"], node["set_size"] = len(words), len(packed)
            words.extend(packed)
        elif rng.random() < 0.05:
            node["threshold"], node["missing_left"] = np.inf, 0
        else:  # rounded ones repeat across nodes
            node["threshold"] = round(rng.normal(), 1) if rng.random() < 0.5 else rng.normal()
        nodes += [np.zeros((), NODE), np.zeros((), NODE)]
        depths += [depths[index] + 1] * 2
    for node in reversed(nodes):
        if node["feature"] != LEAF:
            for total in ("weight", "count"):
                node[total] = nodes[node["left"]][total] + nodes[node["left"] + 1][total]
    return nodes


def random_matrix(model, n_rows, seed):
    """An encoded float64 table with NaN, infinities, and values on and beside thresholds."""
    rng = np.random.default_rng(seed)
    nodes = model.forest.nodes
    matrix = rng.normal(size=(n_rows, model.forest.n_features))
    for i, column in enumerate(model.schema.columns):
        if i == model.schema.offset:
            continue
        if column.kind == "category":
            matrix[:, i] = (
                rng.integers(len(column.levels), size=n_rows) if column.levels else np.nan
            )
        else:
            cuts = nodes["threshold"][nodes["feature"] == i]
            beside = [np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)]
            special = np.concatenate([cuts, cuts, *beside, [np.inf, -np.inf, 0.0]])
            chosen = rng.random(n_rows) < 0.3
            matrix[chosen, i] = rng.choice(special, size=chosen.sum())
        matrix[rng.random(n_rows) < 0.1, i] = np.nan
    return matrix


def reference_leaves(forest, matrix):
    """Each row's leaf in each tree, counted from the tree's root."""
    leaves = np.empty((len(matrix), forest.n_trees), dtype=np.int32)
    for tree, root in enumerate(forest.tree_start[:-1]):
        pending = [(0, np.arange(len(matrix)))]
        while pending:
            index, rows = pending.pop()
            node = forest.nodes[root + index]
            if node["feature"] == LEAF:
                leaves[rows, tree] = index
                continue
            x = matrix[rows, node["feature"]].astype(np.float64)
            if node["set_size"]:
                left = np.isin(x, forest.left_codes(root + index))
            else:
                left = x <= node["threshold"]
            left[np.isnan(x)] = node["missing_left"]
            pending += [(node["left"], rows[left]), (node["left"] + 1, rows[~left])]
    return leaves


def reference_scores(forest, matrix):
    """The base score plus the trees in order, as (rows, outputs). No offset is added."""
    scores = np.tile(forest.base_score, (len(matrix), 1))
    for tree, leaves in enumerate(reference_leaves(forest, matrix).T):
        first = tree % forest.trees_per_round
        values = forest.values[forest.tree_start[tree] + leaves]
        scores[:, first : first + forest.leaf_width] += values
    return scores
