"""Importances, trees as text and as a table, and the model summary."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from explained_models import Explained, chain_model, hostile_model, shop_model
from numpy.testing import assert_allclose, assert_array_equal
from random_forests import random_matrix, random_model, reference_scores

from fastgbdt.errors import ParameterError


def test_importances():
    model = Explained(shop_model())
    assert_allclose(model.feature_importances_, [0.4, 0.3, 0.2, 0.1])
    assert_array_equal(Explained(chain_model(7, 3)).importances("split"), [3, 2, 2])
    with pytest.raises(ParameterError, match="'gain' or 'split'"):
        model.importances("cover")


def test_tree_text():
    assert Explained(shop_model()).tree_text().splitlines() == [
        "Tree 0",
        "plan in {basic, team}?  [rows: 100]",
        "|   yes: signup <= 2024-01-01 00:00:00?  [rows: 40]",
        "|   |   yes: +1  [rows: 10]",
        "|   |   no: +2  [rows: 30]",
        "|   no: age <= 40.5 or missing?  [rows: 60]",
        "|   |   yes: member is False?  [rows: 20]",
        "|   |   |   yes: +4  [rows: 5]",
        "|   |   |   no: +5  [rows: 15]",
        "|   |   no: -3  [rows: 40]",
    ]
    assert Explained(shop_model()).tree_text(-1, max_depth=1).endswith("no: …  [rows: 60]")
    with pytest.raises(ParameterError, match="no tree 1"):
        Explained(shop_model()).tree_text(1)


@pytest.mark.parametrize("vector", [False, True])
def test_the_table_is_enough_to_predict(vector):
    model = random_model(0, n_categorical=2, n_levels=100, n_outputs=2, vector=vector)
    nodes = pd.DataFrame(Explained(model).tree_table()).set_index(["tree", "node"]).to_dict("index")
    matrix = random_matrix(model, 30, 0)
    scores = np.tile(model.forest.base_score, (30, 1))
    for row, score in zip(matrix, scores, strict=True):
        cells = {c.name: c.decode([x])[0] for c, x in zip(model.schema.columns, row, strict=True)}
        for tree in range(model.forest.n_trees):
            node, depth = nodes[tree, 0], 0
            while node["left"] >= 0:
                cell, levels = cells[node["feature"]], node["left_levels"]
                if pd.isna(cell):
                    left = node["missing_left"]
                else:
                    left = cell in levels if levels else cell <= node["threshold"]
                node, depth = nodes[tree, node["left" if left else "right"]], depth + 1
            assert node["depth"] == depth
            if vector:
                score += node["value_y0"], node["value_y1"]
            else:
                score[model.output_names.index(node["output"])] += node["value"]
    assert_allclose(scores, reference_scores(model.forest, matrix))


def test_depth_has_no_limit():
    model = Explained(chain_model(1500, 3))
    assert len(model.tree_text().splitlines()) == 3002
    assert model.tree_table()["depth"].max() == 1500


@pytest.mark.parametrize(("shape", "n_nodes"), [({"n_rounds": 0}, 0), ({"max_depth": 0}, 4)])
def test_models_without_splits(shape, n_nodes):
    model = Explained(random_model(0, **shape))
    assert_array_equal(model.feature_importances_, np.zeros(5))
    assert len(pd.DataFrame(model.tree_table())) == n_nodes
    assert "Top features" not in model.describe()


def test_describe():
    scores = {"train_score": np.array([0.25]), "validation_score": np.array([0.5])}
    model = replace(shop_model(), settings={"max_depth": 3}, scoring="rmse", **scores)
    report = Explained(model).describe()
    assert repr(report) == str(report)
    for name, value in [
        ("task", "regression"),
        ("training loss", "0.25"),
        ("validation rmse", "0.5"),
        ("plan", "40.0%"),
        ("plan", "category: basic, pro, team"),
        ("max_depth", "3"),
    ]:
        assert f"{name} {value}" in " ".join(report.split())
        assert f">{name}<" in report._repr_html_()
        assert f"{value}<" in report._repr_html_()


def test_large_models_stay_short():
    model = Explained(random_model(0, n_features=200, n_categorical=200, n_levels=3000))
    assert "and 150 more" in model.describe()
    assert max(map(len, model.tree_text().splitlines())) < 200


def test_users_text_stays_text():
    model = Explained(hostile_model())
    page = model.describe()._repr_html_()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    for text in (model.describe(), model.tree_text()):
        assert r"\x1b[2J\n" in text
        assert all(line.isprintable() for line in text.split("\n"))
