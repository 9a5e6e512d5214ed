"""Every prediction method against a naive walk, bit for bit."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import scipy.special
from explained_models import sparse_rows
from numpy.testing import assert_allclose, assert_array_equal
from random_forests import random_matrix, random_model, reference_leaves, reference_scores

from fastgbdt._core import INSTRUCTION_SET
from fastgbdt._core.cpu import instruction_sets
from fastgbdt._core.predict import Predictor
from fastgbdt._core.predict_links import Link
from fastgbdt._core.predict_scorer import Scorer
from fastgbdt.errors import DataError
from fastgbdt.estimators.loaded import around
from fastgbdt.forest import LEAF, NODE, Forest
from fastgbdt.model import apply_link

SHAPES = {
    "few thresholds a column": {"n_features": 40, "n_rounds": 41, "max_depth": 5},
    "many thresholds a column": {"n_features": 2, "n_rounds": 30, "max_depth": 7},
    "over 256 leaves": {"n_rounds": 5, "max_depth": 9, "leaf_chance": 0.02},
    "lopsided": {"n_rounds": 40, "max_depth": 12, "leaf_chance": 0.42},
    "tree per class": {"n_rounds": 11, "n_outputs": 3, "max_depth": 5},
    "vector leaves": {"n_rounds": 23, "n_outputs": 11, "vector": True, "max_depth": 5},
    "few levels": {"n_rounds": 30, "n_categorical": 3, "n_levels": 6, "max_depth": 5},
    "many levels": {"n_rounds": 20, "n_categorical": 3, "n_levels": 3000, "max_depth": 5},
}


def raw_scores(predictor, matrix, n_threads):
    return Scorer(predictor, Link("identity"), None, None).predict(matrix, n_threads)


def check(forest, dense, convert=lambda matrix: matrix):
    """Check a batch large enough for plans, and batches too small for them."""
    scores, leaves = reference_scores(forest, dense), reference_leaves(forest, dense)
    copies = 8
    predictor, batch = Predictor(forest), convert(np.tile(dense, (copies, 1)))
    for n_threads in (1, 3):
        found = raw_scores(predictor, batch, n_threads)
        assert_array_equal(found, np.tile(scores, (copies, 1)))
    assert predictor.plans
    assert_array_equal(predictor.leaves(batch, 2), np.tile(leaves, (copies, 1)))
    for size in (1, 3, 70, 129):
        assert_array_equal(raw_scores(predictor, convert(dense[:size]), 2), scores[:size])
    for first in range(0, 100, 5):
        rows, walker = slice(first, first + 5), Predictor(forest)
        assert_array_equal(raw_scores(walker, convert(dense[rows]), 2), scores[rows])
        assert_array_equal(walker.leaves(convert(dense[rows]), 1), leaves[rows])
        assert walker.plans is None


def full_trees(rng, n_trees, depth, n_features, draw):
    size = 2 ** (depth + 1) - 1
    nodes = np.zeros((n_trees, size), NODE)
    nodes["feature"] = rng.integers(n_features, size=nodes.shape)
    nodes["feature"][:, size // 2 :] = LEAF
    nodes["left"][:, : size // 2] = 2 * np.arange(size // 2) + 1
    nodes["threshold"] = draw(nodes.shape)
    nodes["missing_left"] = rng.integers(2, size=nodes.shape)
    values, starts = rng.normal(size=(nodes.size, 1)), size * np.arange(n_trees + 1)
    return Forest(n_features, np.ones(1), starts, nodes.ravel(), values, np.empty(0, np.uint32))


def check_row_by_row(forest, matrix, is_swept):
    """A batch builds the plans, from which single rows are then swept where that pays."""
    predictor, expected = Predictor(forest), reference_scores(forest, matrix)
    raw_scores(predictor, np.tile(matrix, (20, 1)), 1)
    for size in (1, 2):
        found = [raw_scores(predictor, rows, 1) for rows in np.split(matrix, len(matrix) // size)]
        assert_array_equal(np.concatenate(found), expected)
    assert (predictor.sweeper is not None) == (is_swept and INSTRUCTION_SET == "avx512")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape",
    [
        {"n_rounds": 128},
        {"n_rounds": 300, "n_features": 20, "max_depth": 7, "leaf_chance": 0.35},
        {"n_rounds": 43, "n_outputs": 3},
        {"n_rounds": 200, "n_outputs": 11, "vector": True},
    ],
)
def test_single_rows_through_many_small_trees(shape, dtype):
    model = random_model(3, **shape)
    with np.errstate(over="ignore"):
        matrix = random_matrix(model, 200, 4).astype(dtype)
    check_row_by_row(model.forest, matrix, True)


@pytest.mark.parametrize(
    ("n_trees", "depth", "n_features", "is_swept"),
    [(300, 6, 2, True), (300, 6, 30, True), (127, 8, 1, True), (600, 6, 1, False)],
)
def test_single_rows_where_a_column_has_more_thresholds_than_a_byte_holds(
    n_trees, depth, n_features, is_swept
):
    rng = np.random.default_rng(n_features)
    forest = full_trees(rng, n_trees, depth, n_features, lambda shape: rng.normal(size=shape))
    matrix = rng.choice(forest.nodes["threshold"], (300, n_features))
    matrix = np.nextafter(matrix, matrix + rng.integers(-1, 2, matrix.shape))
    for special in (np.nan, np.inf, -np.inf):
        matrix[rng.random(matrix.shape) < 0.05] = special
    check_row_by_row(forest, matrix, is_swept)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_dense_rows(shape, dtype, order):
    model = random_model(1, **SHAPES[shape])
    with np.errstate(over="ignore"):
        matrix = random_matrix(model, 333, 2).astype(dtype)
    check(model.forest, matrix, lambda rows: np.asarray(rows, order=order))


@pytest.mark.parametrize(("dtype", "density"), [(np.float32, 0.1), (np.float64, 0.2), (float, 0.9)])
@pytest.mark.parametrize("shape", ["few thresholds a column", "lopsided", "few levels"])
def test_sparse_rows(shape, dtype, density):
    model = random_model(3, **SHAPES[shape])
    with np.errstate(over="ignore"):
        matrix = random_matrix(model, 333, 4).astype(dtype)
    matrix[np.random.default_rng(5).random(matrix.shape) > density] = 0
    check(model.forest, matrix, sparse_rows)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_with_odd_strides(dtype):
    rng, limits = np.random.default_rng(6), np.iinfo(dtype)
    matrix = rng.integers(limits.min, limits.max, size=(300, 3), dtype=dtype, endpoint=True)
    forest = full_trees(rng, 20, 4, 3, lambda size: rng.choice(matrix.ravel(), size))
    check(forest, matrix, lambda rows: np.repeat(rows[::-1], 2, axis=1)[::-1, ::2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [1, 30])
@pytest.mark.parametrize(
    "pool",
    [
        np.random.default_rng(0).standard_cauchy(300) ** 5,
        np.random.default_rng(0).lognormal(0, 8, 300),
        1.7e9 + np.arange(300.0),  # closer together than floats are
        np.r_[-np.inf, np.inf, 0.0, -0.0, np.outer([-1, 1], np.logspace(-320, 308, 150)).ravel()],
        np.r_[1e300 * np.arange(1, 100), np.inf],
    ],
    ids=["heavy tails", "skewed", "crowded", "extremes", "beyond floats"],
)
def test_comparisons_are_exact(pool, n_features, dtype):
    rng = np.random.default_rng(7)
    forest = full_trees(rng, 20, 4, n_features, lambda size: rng.choice(pool, size))
    with np.errstate(over="ignore", under="ignore"):
        near = pool.astype(dtype)
        near = np.r_[near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)]
    values = np.r_[near, [np.nan, np.inf, -np.inf] * 10].astype(dtype)
    check(forest, rng.choice(values, (600, n_features)))


def test_codes_outside_every_set_go_right():
    model = random_model(8, **SHAPES["few levels"])
    matrix = random_matrix(model, 300, 9)
    matrix[::2, :3] = np.random.default_rng(0).choice([-7, -0.5, 31, 32, 1e30, np.inf], (150, 3))
    check(model.forest, matrix)


@pytest.mark.parametrize("convert", [np.asarray, sparse_rows])
def test_a_column_with_both_sets_and_thresholds(convert):
    model = random_model(24, **SHAPES["many levels"])
    model.forest.nodes["set_size"][::3] = 0
    model.forest.nodes["threshold"][::6] = np.inf
    check(model.forest, random_matrix(model, 300, 25), convert)


def walked(forest, matrix):
    rows = np.arange(len(matrix))
    scores = np.tile(forest.base_score, (len(matrix), 1))
    for root in forest.tree_start[:-1]:
        at = np.full(len(matrix), root)
        while (nodes := forest.nodes[at])["feature"][0] != LEAF:
            at = root + nodes["left"] + (matrix[rows, nodes["feature"]] > nodes["threshold"])
        scores += forest.values[at]
    return scores


@pytest.mark.parametrize(("n_trees", "depth", "n_plans"), [(300, 8, 2), (2, 16, 0)])
def test_forests_too_large_for_one_plan(n_trees, depth, n_plans):
    rng = np.random.default_rng(10)
    forest = full_trees(rng, n_trees, depth, 4, lambda size: rng.normal(size=size))
    matrix, predictor = rng.normal(size=(200, 4)), Predictor(forest)
    found = raw_scores(predictor, np.tile(matrix, (30, 1)), 2)
    assert len(predictor.plans or []) == n_plans
    assert_array_equal(found, np.tile(walked(forest, matrix), (30, 1)))
    linked = Scorer(predictor, Link("sigmoid"), None, None).predict(np.tile(matrix, (30, 1)), 2)
    assert_array_equal(linked, apply_link("sigmoid", found))


@pytest.mark.parametrize("n_rounds", [0, 50])
def test_forests_without_splits(n_rounds):
    model = random_model(11, n_rounds=50, max_depth=0)
    forest, matrix = model.forest.first_rounds(n_rounds), random_matrix(model, 5000, 0)
    scores = raw_scores(Predictor(forest), matrix, 2)
    assert_array_equal(scores, reference_scores(forest, matrix))
    assert raw_scores(Predictor(forest), matrix[:0], 2).shape == (0, 1)


@pytest.mark.parametrize("n_rows", [4, 3000])
@pytest.mark.parametrize("shape", ["tree per class", "vector leaves"])
def test_adds_to_transposed_scores(shape, n_rows):
    model = random_model(12, **SHAPES[shape])
    matrix = random_matrix(model, n_rows, 13)
    scores = np.repeat(model.forest.base_score[:, None], n_rows, axis=1)
    Predictor(model.forest).add_scores(matrix, scores.T, 2)
    assert_array_equal(scores.T, reference_scores(model.forest, matrix))


@pytest.mark.parametrize("convert", [np.asarray, sparse_rows])
@pytest.mark.parametrize("vector", [False, True])
def test_stages_and_offsets(vector, convert):
    model = random_model(14, n_rounds=5, n_outputs=3, vector=vector, offset=True)
    matrix = random_matrix(model, 200, 15)
    stages = list(model.decision_scorer.stages(convert(matrix), 2))
    assert len(stages) == 5
    for n_rounds, stage in enumerate(stages, 1):
        expected = reference_scores(model.forest.first_rounds(n_rounds), matrix) + matrix[:, -1:]
        assert_allclose(stage, expected, rtol=0, atol=1e-14)
    assert_array_equal(stages[-1], model.raw_scores(convert(matrix), 2))


def test_stages_of_a_long_table_come_in_parts():
    model = random_model(16, n_features=2, n_rounds=20, n_outputs=3, max_depth=2)
    matrix = random_matrix(model, 600_000, 17)
    for n_rounds, stage in enumerate(model.decision_scorer.stages(matrix, 2), 1):
        expected = reference_scores(model.forest.first_rounds(n_rounds), matrix[-9:])
        assert_array_equal(stage[-9:], expected)
        stage[:] = 0  # a caller's edits must not reach later stages
    assert n_rounds == 20


@pytest.mark.parametrize("n_rows", [2, 5000])
@pytest.mark.parametrize("depth", [7, 8])
def test_stages_with_leaves_in_and_beyond_a_byte(depth, n_rows):
    rng = np.random.default_rng(30)
    forest = full_trees(rng, 4, depth, 9, lambda size: rng.normal(size=size))
    matrix = rng.normal(size=(n_rows, 9))
    stages = Scorer(Predictor(forest), Link("identity"), None, None).stages(matrix, 2)
    assert_array_equal(list(stages), [walked(forest.first_rounds(n), matrix) for n in range(1, 5)])


def test_many_callers_share_a_model_that_still_pickles():
    model = random_model(18, **SHAPES["lopsided"])
    matrix = random_matrix(model, 3000, 19)
    expected, sizes = reference_scores(model.forest, matrix), [1, 3000, 40, 700] * 8
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(lambda size: model.raw_scores(matrix[:size], 2), sizes):
            assert_array_equal(scores, expected[: len(scores)])
    assert_array_equal(pickle.loads(pickle.dumps(model)).raw_scores(matrix, 1), expected)


def test_misuse_is_refused():
    model = random_model(20)
    predictor, matrix = Predictor(model.forest), np.ones((4, 5))
    with pytest.raises(ValueError, match="has 4 columns"):
        predictor.leaves(matrix[:, :4], 1)
    with pytest.raises(ValueError, match="2 dimensions"):
        predictor.leaves(matrix[0], 1)
    with pytest.raises(ValueError, match="no column 5"):
        Scorer(predictor, Link("identity"), 5, None)
    for dtype in (object, np.float16, np.dtype(float).newbyteorder()):
        with pytest.raises(TypeError, match="Cannot predict"):
            predictor.leaves(matrix.astype(dtype), 1)
    read_only = np.broadcast_to(0.0, (4, 1))
    for scores in (np.zeros((3, 1)), np.zeros((4, 2)), np.zeros((4, 1), "f4"), read_only):
        with pytest.raises(ValueError, match="writable float64"):
            predictor.add_scores(matrix, scores, 1)
    rows = sparse_rows(matrix)
    for fault in (
        {"columns": rows.columns + 1},
        {"columns": rows.columns[::-1]},
        {"values": rows.values[:-1]},
        {"row_start": rows.row_start[:-1]},
        {"row_start": rows.row_start[::-1]},
    ):
        with pytest.raises(ValueError, match="sparse rows"):
            predictor.leaves(replace(rows, **fault), 1)
    for fault in ({"values": model.forest.values[1:]}, {"tree_start": model.forest.tree_start + 1}):
        with pytest.raises(ValueError, match="forest's"):
            Predictor(replace(model.forest, **fault))


@pytest.mark.parametrize("order", ["C", "F"])
def test_links(order):
    raw = np.random.default_rng(21).normal(size=(300, 7)) * np.logspace(-3, 2, 300)[:, None]
    raw = np.asarray(raw, order=order)
    both = np.c_[-raw[:, 0], raw[:, 0]]
    for link, scores, expected in [
        ("identity", raw, raw),
        ("exp", raw, np.exp(raw)),
        ("sort", raw, np.sort(raw)),
        ("softmax", raw + 1000, scipy.special.softmax(raw + 1000, axis=1)),
        ("sigmoid", raw[:, :1], scipy.special.expit(both)),
        ("double_sigmoid", raw[:, :1], scipy.special.expit(2 * both)),
    ]:
        linked = apply_link(link, scores)
        assert_allclose(linked, expected, rtol=2e-15, atol=1e-300)
        assert_array_equal(np.vstack([apply_link(link, row[None]) for row in scores]), linked)


@pytest.mark.parametrize("n_rows", [0, 1, 9, 5000])
@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(
    ("task", "link", "n_outputs"),
    [
        ("regression", "identity", 1),
        ("regression", "exp", 1),
        ("regression", "exp", 2),
        ("regression", "sort", 1),
        ("regression", "sort", 3),
        ("classification", "sigmoid", 1),
        ("classification", "double_sigmoid", 1),
        ("classification", "softmax", 3),
    ],
)
def test_one_call_equals_scores_then_link(task, link, n_outputs, vector, n_rows):
    model = random_model(26, n_rounds=6, task=task, link=link, n_outputs=n_outputs, vector=vector)
    if task == "classification":
        model = replace(model, classes=np.array(["a", "bb", "c"][: max(2, n_outputs)]))
    distinct = random_matrix(model, 50, 27)
    rows = np.arange(n_rows) % 50
    estimator, matrix = around(model, 2), distinct[rows]

    def expected(n_rounds):
        raw = reference_scores(model.forest.first_rounds(n_rounds), distinct)[rows]
        linked = model.apply_link(raw)
        if task == "regression":
            return {"predict": linked[:, 0] if n_outputs == 1 else linked}
        flat = raw[:, 0] if n_outputs == 1 else raw
        return {"predict": model.labels(raw), "predict_proba": linked, "decision_function": flat}

    for method, last in expected(6).items():
        assert_array_equal(getattr(estimator, method)(matrix), last, strict=True)
        stages = list(getattr(estimator, f"staged_{method}")(matrix))
        assert_array_equal(stages[2], expected(3)[method], strict=True)
        assert_array_equal(stages[5], last, strict=True)


def test_one_row_that_tests_thousands_of_columns():
    rng = np.random.default_rng(28)
    for n_trees in (16, 17, 18, 30):  # on both sides of the keys that fit on the stack
        forest = full_trees(rng, n_trees, 6, 9000, lambda size: rng.normal(size=size))
        row = rng.normal(size=(1, 9000))
        assert_array_equal(raw_scores(Predictor(forest), row, 1), walked(forest, row))


def test_only_plain_arrays_skip_encoding():
    model = random_model(29)
    plain = np.arange(10.0).reshape(2, 5)
    estimator, is_plain = around(model, 1), model.prediction_scorer.is_plain
    unaligned = np.frombuffer(b" " + plain.tobytes(), offset=1).reshape(2, 5)
    for code in np.typecodes["AllInteger"] + "fd":
        assert is_plain(plain.astype(code))
        assert_array_equal(estimator.predict(plain.astype(code)), estimator.predict(plain))
    swapped = plain.astype(plain.dtype.newbyteorder())
    for table in (unaligned, swapped, plain.astype("f2"), plain.astype(object), plain.tolist()):
        assert not is_plain(table)
        assert_array_equal(estimator.predict(table), estimator.predict(plain))
    assert not is_plain(np.ma.masked_less(plain, 3))
    assert not is_plain(plain.astype("T"))
    assert not is_plain(np.broadcast_to(0.0, (2**31, 5)))
    assert not random_model(29, n_categorical=1).prediction_scorer.is_plain(plain)
    for table in (plain[0], plain[:, :4], plain[None], plain + 1j):
        with pytest.raises(DataError):
            estimator.predict(table)
    with pytest.raises(DataError, match="offset column"):
        around(random_model(29, offset=True), 1).predict(plain * np.nan)


def test_labels():
    binary = replace(random_model(0, task="classification"), classes=np.array(["no", "yes"]))
    assert binary.labels(np.array([[-1.0], [0.0], [1e-9]])).tolist() == ["no", "no", "yes"]
    three = random_model(0, task="classification", n_outputs=3)
    assert three.labels(np.array([[0.0, 2, 2], [-1, -3, -2], [1, 0, 5]])).tolist() == [1, 0, 2]


def test_instruction_sets_agree(tmp_path):
    models = [random_model(22, task="classification", **SHAPES[shape]) for shape in SHAPES]
    cases = [(model, random_matrix(model, 2100, 23)) for model in models]
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    program = (
        "import pickle, sys\n"
        "for model, matrix in pickle.load(open(sys.argv[1], 'rb')):\n"
        "    sys.stdout.buffer.write(model.apply_link(model.raw_scores(matrix, 2)).tobytes())"
    )
    expected = b"".join(m.apply_link(reference_scores(m.forest, x)).tobytes() for m, x in cases)
    for name in instruction_sets():
        environment = os.environ | {"FASTGBDT_INSTRUCTION_SET": name}
        command = [sys.executable, "-c", program, tmp_path / "cases"]
        assert subprocess.check_output(command, env=environment) == expected, name
