"""Models and naive references for the tests of explanations."""

from dataclasses import replace

import numpy as np
from random_forests import random_model
from scipy import sparse

from fastgbdt.data.matrix import SparseRows
from fastgbdt.data.schema import Column, Schema
from fastgbdt.estimators.explaining import ExplainMixin
from fastgbdt.forest import LEAF, NODE, Forest
from fastgbdt.model import Model

HOSTILE = "<script>alert(1)</script> $x^$ \x1b[2J\n"


class Explained(ExplainMixin):
    def __init__(self, model):
        self.model_ = model

    def _fitted_model(self):
        return self.model_

    def _n_threads(self):
        return 2


def sparse_rows(matrix):
    csr = sparse.csr_array(matrix)
    return SparseRows(csr.indptr.astype("i8"), csr.indices.astype("i4"), csr.data, csr.shape)


def chain_model(depth, n_features, share=0.9):
    """One tree whose every right child is a leaf. The splits take the features in turn."""
    rng = np.random.default_rng(depth)
    nodes = np.zeros(2 * depth + 1, NODE)
    nodes["feature"] = LEAF
    splits = np.maximum(0, 2 * np.arange(depth) - 1)
    nodes["feature"][splits] = np.arange(depth) % n_features
    nodes["left"][splits] = 2 * np.arange(depth) + 1
    nodes["threshold"][splits], nodes["gain"][splits] = rng.normal(1, 0.5, size=depth), 1
    nodes["weight"][1::2], nodes["weight"][2::2] = share, 1 - share
    values = np.where(nodes["feature"] == LEAF, rng.normal(size=len(nodes)), 0)[:, None]
    starts, no_sets = np.array([0, len(nodes)]), np.empty(0, np.uint32)
    schema = Schema(tuple(map(Column, range(n_features))), named=False)
    return Model(
        "regression", schema, Forest(n_features, np.ones(1), starts, nodes, values, no_sets)
    )


def shop_model():
    """One small tree, with a column of each kind."""
    columns = (
        Column("plan", "category", ("basic", "pro", "team")),
        Column("signup", "datetime"),
        Column("age"),
        Column("member", "boolean"),
    )
    nodes = np.zeros(9, NODE)
    nodes["feature"] = [0, 1, 2, LEAF, LEAF, 3, LEAF, LEAF, LEAF]
    nodes["left"] = [1, 3, 5, 0, 0, 7, 0, 0, 0]
    nodes["threshold"][[1, 2, 5]] = 1704067200, 40.5, 0.5
    nodes["gain"][[0, 1, 2, 5]] = 4, 3, 2, 1
    nodes["count"] = nodes["weight"] = [100, 40, 60, 10, 30, 20, 40, 5, 15]
    nodes["set_size"][0] = nodes["missing_left"][2] = 1
    values = np.array([[0, 0, 0, 1, 2, 0, -3, 4, 5.0]]).T
    forest = Forest(4, np.zeros(1), np.array([0, 9]), nodes, values, np.array([0b101], np.uint32))
    return Model("regression", Schema(columns, named=True), forest)


def hostile_model(**shape):
    """Every name, level and class holds markup, a broken formula and terminal commands."""
    model = random_model(3, task="classification", n_outputs=3, n_categorical=2, **shape)
    columns = [
        Column(f"{HOSTILE}{i}", old.kind, tuple(HOSTILE + level for level in old.levels))
        for i, old in enumerate(model.schema.columns)
    ]
    return replace(
        model,
        schema=Schema(tuple(columns), named=True),
        classes=np.array([f"{HOSTILE}{k}" for k in range(3)]),
        settings={"scoring": HOSTILE},
        scoring=HOSTILE,
        train_score=np.linspace(1, 0.5, model.forest.n_rounds),
        validation_score=np.linspace(1, 0.75, model.forest.n_rounds),
    )


def conditional_mean(forest, matrix, known):
    """The raw score when splits on features outside `known` are averaged by training weight."""
    scores = np.tile(forest.base_score, (len(matrix), 1))
    for tree, root in enumerate(forest.tree_start[:-1]):
        first = tree % forest.trees_per_round
        pending = [(root, np.ones(len(matrix)))]
        while pending:
            index, reach = pending.pop()
            node = forest.nodes[index]
            if node["feature"] == LEAF:
                scores[:, first : first + forest.leaf_width] += np.outer(
                    reach, forest.values[index]
                )
                continue
            child, x = root + node["left"], matrix[:, node["feature"]]
            if node["feature"] not in known:
                weights = forest.nodes["weight"][child : child + 2]
                left = weights[0] / weights.sum() if weights.any() else 0.5
            else:
                codes = forest.left_codes(index) if node["set_size"] else None
                left = x <= node["threshold"] if codes is None else np.isin(x, codes)
                left = np.where(np.isnan(x), node["missing_left"], left)
            pending += [(child, reach * left), (child + 1, reach * (1 - left))]
    return scores
