import itertools
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from explained_models import chain_model, conditional_mean, sparse_rows
from numpy.testing import assert_allclose, assert_array_equal
from random_forests import random_matrix, random_model, reference_scores
from scipy import sparse

from fastgbdt._core.cpu import instruction_sets
from fastgbdt.data.matrix import SparseRows
from fastgbdt.explain import shapley
from fastgbdt.explain.shapley import expected_value, shap_interaction_values, shap_values

SHAPES = {
    "numbers": {},
    "categories": {"n_categorical": 3, "n_levels": 100},
    "repeats": {"n_features": 2, "max_depth": 7, "n_categorical": 1, "n_rounds": 2},
    "one feature": {"n_features": 1},
    "per output": {"n_outputs": 3, "n_rounds": 2, "n_categorical": 1},
    "vector leaves": {"n_outputs": 4, "vector": True, "n_categorical": 1},
    "stumps": {"max_depth": 1},
    "one leaf": {"max_depth": 0},
    "no rounds": {"n_rounds": 0, "n_outputs": 2},
}


def brute_force(forest, matrix):
    """Shapley values and interactions from their definitions, over all sets of features."""
    n = forest.n_features
    sets = [frozenset(s) for k in range(n + 1) for s in itertools.combinations(range(n), k)]
    worth = {known: conditional_mean(forest, matrix, known) for known in sets}
    values = np.zeros((len(matrix), n, forest.n_outputs))
    pairs = np.zeros((len(matrix), n, n, forest.n_outputs))
    for s in sets:
        for i in set(range(n)) - s:
            values[:, i] += (worth[s | {i}] - worth[s]) / (n * math.comb(n - 1, len(s)))
            for j in set(range(n)) - s - {i}:
                joint = worth[s | {i, j}] - worth[s | {i}] - worth[s | {j}] + worth[s]
                pairs[:, i, j] += joint / (2 * (n - 1) * math.comb(n - 2, len(s)))
    pairs[:, range(n), range(n)] = values - pairs.sum(axis=2)
    return worth[frozenset()][0], values, pairs


def assert_matches_brute_force(model, matrix):
    expected, values, pairs = brute_force(model.forest, matrix)
    assert_allclose(expected_value(model), expected, atol=1e-13)
    for n_rows in (1, 3, len(matrix)):  # a few rows take another path than many
        rows = matrix[:n_rows]
        assert_allclose(shap_values(model, rows, 2), values[:n_rows], rtol=0, atol=1e-13)
        assert_allclose(shap_interaction_values(model, rows, 2), pairs[:n_rows], rtol=0, atol=1e-13)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_matches_brute_force(shape, seed):
    model = random_model(seed, **SHAPES[shape])
    assert_matches_brute_force(model, random_matrix(model, 70, seed))


def test_branches_without_training_weight():
    model = random_model(1, n_features=3, max_depth=5)
    weights = model.forest.nodes["weight"]
    weights[np.random.default_rng(0).random(len(weights)) < 0.4] = 0
    assert_matches_brute_force(model, random_matrix(model, 40, 0))


def test_deep_paths_that_repeat_features():
    model = chain_model(depth=60, n_features=6)
    assert_matches_brute_force(model, np.random.default_rng(0).normal(-1, 1, size=(20, 6)))


@pytest.mark.parametrize("depth", [17, 40, 150, 1100])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.999])
def test_deep_paths_keep_their_precision(depth, share):
    """With one leaf of value 1 below equal splits, symmetry gives the exact answer."""
    model = chain_model(depth, depth, share=share)
    model.forest.values[:] = 0
    model.forest.values[-2] = 1
    for n_rows in (1, 8):
        values = shap_values(model, np.full((n_rows, depth), -9.0), 2)
        assert_allclose(values, (1 - share**depth) / depth, rtol=1e-9)


def test_deep_paths_sum_to_the_score():
    model = chain_model(depth=120, n_features=50)
    matrix = np.random.default_rng(0).normal(-2, 1, size=(40, 50))
    values = shap_values(model, matrix, 2)
    scores = reference_scores(model.forest, matrix)
    assert_allclose(values.sum(axis=1) + expected_value(model), scores, rtol=0, atol=1e-12)
    assert_allclose(shap_interaction_values(model, matrix, 2).sum(axis=2), values, atol=1e-12)


def test_many_tasks_and_batches(monkeypatch):
    monkeypatch.setattr(shapley, "TASK_WORK", 50)
    model = random_model(0, n_rounds=20, n_outputs=2, n_categorical=1)
    matrix = random_matrix(model, 4163, 0)
    values = shap_values(model, matrix, 1)
    scores = reference_scores(model.forest, matrix)
    assert_allclose(values.sum(axis=1) + expected_value(model), scores, atol=1e-12)
    assert_array_equal(shap_values(model, matrix, 5), values)


@pytest.mark.parametrize("dtype", ["f4", "i1", "u2", "i8"])
def test_every_kind_of_matrix(dtype):
    model = random_model(2, n_features=30, offset=True)
    matrix = np.random.default_rng(0).integers(0, 3, size=(50, 30)).astype(dtype)
    expected = shap_values(model, matrix.astype(float), 1)
    strided = np.repeat(matrix[::-1], 2, axis=1)[::-1, ::2]
    compressed = sparse_rows(sparse.csr_array(matrix.astype("f4")))
    for given in (matrix, np.asfortranarray(matrix), strided, compressed):
        assert_array_equal(shap_values(model, given, 1), expected)
    assert shap_values(model, matrix[:0], 1).shape == (0, 30, 1)


def test_the_offset_is_its_own_attribution():
    model = random_model(0, offset=True, n_outputs=2)
    matrix = random_matrix(model, 20, 0)
    values = shap_values(model, matrix, 1)
    assert_array_equal(values[:, -1], matrix[:, [-1, -1]])
    assert_allclose(values.sum(axis=1) + expected_value(model), model.raw_scores(matrix, 1))
    assert_allclose(shap_interaction_values(model, matrix, 1).sum(axis=1), values, atol=1e-13)


@pytest.mark.parametrize("seed", range(4))
def test_quantiles_sum_to_their_sorted_predictions(seed):
    model = random_model(seed, n_outputs=3, link="sort", offset=True)
    model.forest.base_score[:] *= 0.3
    matrix = random_matrix(model, 200, 0)
    raw, values = model.raw_scores(matrix, 1), shap_values(model, matrix, 1)
    assert_allclose(values.sum(axis=1) + expected_value(model), np.sort(raw), atol=1e-12)
    assert_allclose(shap_interaction_values(model, matrix, 1).sum(axis=2), values, atol=1e-12)

    plain = replace(model, link="identity")
    order = expected_value(plain).argsort()
    uncrossed = (raw.argsort() == order).all(axis=1)
    assert 0 < uncrossed.sum() < len(matrix)
    assert_allclose(values[uncrossed], shap_values(plain, matrix, 1)[uncrossed][..., order])


def test_instruction_sets_agree_to_the_bit():
    model = chain_model(depth=60, n_features=25)
    matrix = np.random.default_rng(0).normal(-2, 1, size=(40, 25))
    script = (
        "import pickle, sys; from fastgbdt.explain import shapley as s;"
        "model, x = pickle.load(sys.stdin.buffer);"
        "print([hash(tuple(f(model, x[:n], 2).ravel())) for n in (2, 40)"
        " for f in (s.shap_values, s.shap_interaction_values)])"
    )
    results = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            input=pickle.dumps((model, matrix)),
            env=os.environ | {"FASTGBDT_INSTRUCTION_SET": name},
        )
        for name in instruction_sets()
    }
    assert len(results) == 1


def test_a_result_too_large_is_a_memory_error():
    model = random_model(0, n_features=20_000, n_rounds=1)
    n_rows = 1_000_000
    matrix = SparseRows(
        np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0), (n_rows, 20_000)
    )
    with pytest.raises(MemoryError, match="fewer rows"):
        shap_interaction_values(model, matrix, 1)


def test_ctrl_c_stops_the_kernel():
    """Left alone, this one batch would run for many minutes."""
    model = chain_model(depth=100, n_features=50)
    model = replace(model, forest=model.forest.followed_by([model.forest] * 3000))
    expected_value(model)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        shap_interaction_values(model, np.zeros((4000, 50)), 2)
