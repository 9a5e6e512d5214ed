"""Each kernel on its own: `pytest bench/test_kernels.py`."""

from functools import cache

import numpy as np
import pytest

from bench.data import Shape
from bench.jobs import THREADS
from fastgbdt.data.encoding import learn_and_encode
from fastgbdt.data.targets import Targets
from fastgbdt.explain.shapley import shap_values
from fastgbdt.losses import make_loss
from fastgbdt.model import Model
from fastgbdt.training.booster import Booster
from fastgbdt.training.settings import Settings

ROWS = 200_000
SHAPES = [Shape(10_000, 24), Shape(ROWS, 32), Shape(10_000, 500)]
every_shape = pytest.mark.parametrize("shape", SHAPES, ids=["small", "tall", "wide"])
both_methods = pytest.mark.parametrize("method", ["hist", "exact"])
both_depths = pytest.mark.parametrize("depth", [4, 10])


@cache
def table(shape):
    train = shape.load().train
    schema, matrix = learn_and_encode(train.X)
    return matrix, schema, Targets(np.array([train.y], dtype=float))


def booster(shape, method, **tree):
    loss = make_loss("log_loss", task="classification", n_outputs=2)
    settings = Settings(split_method=method, l2_regularization=1.0, n_threads=THREADS, **tree)
    return Booster(*table(shape), loss, settings)


@cache
def model(shape, depth):
    boosting = booster(shape, "hist", max_depth=depth)
    forest = boosting.start.followed_by([boosting.boost() for _ in range(50)])
    return Model("classification", table(shape)[1], forest, "sigmoid", np.arange(2))


def started(name, task, outputs=1):
    """A loss, its targets and the scores before the first round."""
    targets = table(Shape(ROWS, 4, task, outputs))[2]
    if name == "lambdarank":
        targets = Targets(targets.y, query_start=np.arange(0, ROWS + 1, 20))
    kind = {"log_loss": "classification", "lambdarank": "ranking"}.get(name, "regression")
    loss = make_loss(name, task=kind, n_outputs=2 if task == "binary" else outputs)
    noise = np.random.default_rng(0).normal(0, 0.1, (loss.n_outputs, ROWS))
    return loss, targets, loss.start(targets)[:, None] + noise


@every_shape
@both_methods
def test_binning_and_presort(benchmark, shape, method):
    table(shape)
    assert benchmark(booster, shape, method, max_depth=6).start.n_features == shape.columns


@pytest.mark.parametrize(
    ("name", "task", "outputs"),
    [
        ("squared_error", "regression", 1),
        ("huber", "regression", 1),
        ("tweedie", "poisson", 1),
        ("log_loss", "binary", 1),
        ("log_loss", "multiclass", 8),
        ("lambdarank", "ranking", 1),
    ],
)
def test_gradients(benchmark, name, task, outputs):
    loss, targets, scores = started(name, task, outputs)
    residual = np.zeros_like(scores)
    curvature = np.zeros_like(scores) if loss.has_curvature else None
    benchmark(loss.derivatives, targets, scores, residual, curvature, THREADS)
    assert residual.min() < 0 < residual.max()


@every_shape
@both_methods
@pytest.mark.parametrize("limit", ["max_depth", "max_leaf_nodes"])
def test_tree_growth(benchmark, shape, method, limit):
    """Always the first twenty rounds, because later trees cost more or less than early ones."""
    boosting = booster(shape, method, **{limit: 6 if limit == "max_depth" else 63})
    benchmark.pedantic(boosting.boost, rounds=20)
    assert boosting.train_loss < np.log(2)


@pytest.mark.parametrize("name", ["quantile", "huber"])
@pytest.mark.parametrize("leaves", [8, 512])
def test_leaf_quantiles(benchmark, name, leaves):
    loss, targets, scores = started(name, "regression")
    loss.derivatives(targets, scores, np.empty_like(scores), None, THREADS)
    leaf_of_row = np.random.default_rng(0).integers(leaves, size=ROWS, dtype=np.int32)
    values = benchmark(loss.leaf_values, targets, scores, 0, leaf_of_row, leaves, THREADS)
    assert 0 < abs(values).max() < 1


@every_shape
@both_depths
@pytest.mark.parametrize("rows", [1, 10_000])
def test_prediction(benchmark, shape, depth, rows):
    scores = benchmark(model(shape, depth).raw_scores, table(shape)[0][:rows], THREADS)
    assert scores.shape == (rows, 1)


@both_depths
def test_shap(benchmark, depth):
    shape = SHAPES[0]
    values = benchmark(shap_values, model(shape, depth), table(shape)[0][:1000], THREADS)
    assert values.shape == (1000, shape.columns, 1)
