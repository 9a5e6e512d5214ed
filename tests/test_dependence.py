import datetime as dt
import itertools
from dataclasses import replace

import numpy as np
import pytest
from explained_models import Explained, conditional_mean, shop_model, sparse_rows
from numpy.testing import assert_allclose, assert_array_equal
from random_forests import random_matrix, random_model, reference_scores
from scipy import sparse

from fastgbdt.data.schema import Column
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.explain.dependence import partial_dependence

SHAPES = [
    {},
    {"n_outputs": 3, "task": "classification"},
    {"n_outputs": 3, "vector": True, "link": "sort"},
    {"task": "classification"},
    {"offset": True, "link": "exp"},
    {"n_rounds": 0},
    {"max_depth": 0},
]


def grid_points(model, result):
    columns = [model.schema.columns[i] for i in result.positions]
    axes = [list(map(c.encode, values)) for c, values in zip(columns, result.grid, strict=True)]
    return np.array(list(itertools.product(*axes)))


@pytest.mark.parametrize("scale", ["raw", "prediction"])
@pytest.mark.parametrize("features", [0, "f2", ["f3", 0], [2, 4]])
@pytest.mark.parametrize("shape", SHAPES)
def test_matches_brute_force_averaging(shape, features, scale):
    model = random_model(4, n_categorical=2, **shape)
    matrix = random_matrix(model, 150, 0)
    result = partial_dependence(
        model, features, matrix, 2, grid=None, grid_resolution=9, scale=scale
    )
    changed, expected = matrix.copy(), []
    for point in grid_points(model, result):
        changed[:, result.positions] = point
        scores = model.raw_scores(changed, 1)
        scores = scores if scale == "raw" else model.apply_link(scores)
        expected.append(scores.mean(axis=0)[-model.forest.n_outputs :])
    outputs = (3,) if "n_outputs" in shape else ()
    assert result.average.shape == (*map(len, result.grid), *outputs)
    assert_allclose(result.average.ravel(), np.ravel(expected), atol=1e-12)


@pytest.mark.parametrize("features", [0, 3, [3, 1], [2, 4]])
@pytest.mark.parametrize("vector", [False, True])
def test_without_rows_it_averages_by_training_weight(features, vector):
    model = random_model(1, n_categorical=2, n_outputs=2, vector=vector, n_rounds=10)
    result = partial_dependence(
        model, features, None, 2, grid=None, grid_resolution=50, scale="raw"
    )
    points = grid_points(model, result)
    matrix = np.zeros((len(points), 5))
    matrix[:, result.positions] = points
    expected = conditional_mean(model.forest, matrix, result.positions)
    assert_allclose(result.average.reshape(-1, 2), expected, atol=1e-12)


def test_sparse_rows_in_several_batches():
    model = random_model(0, n_features=8)
    rows = sparse.random_array((5000, 8), density=0.3, format="csr", rng=0)
    grid = [-np.inf, 0.1, np.nan]
    result = partial_dependence(
        model, 1, sparse_rows(rows), 2, grid={1: grid}, grid_resolution=50, scale="raw"
    )
    dense = rows.toarray()
    for value, average in zip(grid, result.average, strict=True):
        dense[:, 1] = value
        assert average == pytest.approx(reference_scores(model.forest, dense).mean())


def test_grids_are_in_the_users_units():
    model = Explained(shop_model())
    result = model.partial_dependence(
        ["plan", "signup"],
        grid={"signup": ["2023-06-01", dt.datetime(2024, 6, 1)], "plan": ["team", "pro", None]},
    )
    assert result.features == ("plan", "signup")
    assert list(result.grid[0]) == ["team", "pro", None]
    assert_array_equal(result.grid[1], np.array(["2023-06-01", "2024-06-01"], "M8[us]"))
    right = (5 * 4 + 15 * 5 - 40 * 3) / 60
    assert_allclose(result.average, [[1, 2], [right, right], [right, right]])


def test_default_grids():
    model = Explained(shop_model())
    assert list(model.partial_dependence("plan").grid[0]) == ["basic", "pro", "team"]
    assert list(model.partial_dependence("age").grid[0]) == [40, 41]
    assert list(model.partial_dependence("member").grid[0]) == [0, 1]
    before, after = model.partial_dependence("signup").grid[0]
    assert before < np.datetime64("2024-01-01") < after
    rows = [
        {"plan": plan, "signup": None, "age": age, "member": True}
        for age, plan in enumerate(["team", "pro", "team", "pro", "basic"])
    ]
    result = model.partial_dependence(["plan", "age"], rows, grid_resolution=2)
    assert [list(axis) for axis in result.grid] == [["pro", "team"], [0, 4]]


def test_a_zoned_grid_can_be_passed_back():
    model = shop_model()
    columns = list(model.schema.columns)
    columns[1] = Column("signup", "datetime", clock="zoned")
    model = Explained(replace(model, schema=replace(model.schema, columns=tuple(columns))))
    first = model.partial_dependence("signup")
    again = model.partial_dependence("signup", grid={"signup": first.grid[0]})
    assert_array_equal(again.average, first.average)


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ("height", {}, "no column 'height'"),
        (["age", 2], {}, "twice"),
        ([0, 1, 2], {}, "list of two"),
        (np.zeros((2, 4)), {}, "table comes second"),
        ("age", {"scale": "odds"}, "scale must be"),
        ("age", {"scale": "prediction"}, "needs X"),
        ("age", {"grid": [1, 2]}, "must be a dict"),
        ("age", {"grid": {"age": []}}, "at least one"),
        ("age", {"grid": {"plan": ["pro"]}}, "not in features"),
        ("age", {"grid": {"age": ["old"]}}, "Column 'age'"),
        ("age", {"grid_resolution": 1}, "grid_resolution"),
    ],
)
def test_mistakes_are_named(features, options, message):
    model = Explained(replace(shop_model(), link="exp"))
    with pytest.raises((ParameterError, DataError), match=message):
        model.partial_dependence(features, **options)


def test_an_unused_column_needs_a_range():
    model = Explained(random_model(0, n_rounds=0))
    with pytest.raises(DataError, match="no range"):
        model.partial_dependence(0)
    assert_allclose(model.partial_dependence(0, grid={0: [1, 2]}).average, model.expected_value_)
