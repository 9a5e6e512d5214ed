"""Copied rows stay on one side of the internal split. Rows that repeat by chance do not."""

import numpy as np
import pytest
from explained_models import sparse_rows
from scipy import sparse
from sklearn.metrics import log_loss

from fastgbdt import GBDTClassifier
from fastgbdt.data.targets import Targets
from fastgbdt.training.holdout import hold_out
from fastgbdt.training.problem import Problem, Table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80_000, 8))
SCORE = X[:, 0] + X[:, 1] + 2 * RNG.normal(size=len(X))
Y = SCORE > 2.5
ONCE = np.arange(2000)
RARE = ONCE[Y[ONCE]]
COPIED = {
    "all twice": np.tile(ONCE, 2),
    "all five times": ONCE.repeat(5),
    "half twice": np.r_[ONCE, ONCE[:1000]],
    "a long table twice": np.tile(np.arange(len(X)), 2),
    "a class repeated": np.r_[ONCE, RARE.repeat(20)],
    "a class drawn again": np.r_[ONCE, RNG.choice(RARE, 1400)],
}


def sides(matrix, y):
    table = Table(matrix, Targets(y[None].astype(float)))
    [fold] = hold_out(Problem(None, table), 0.25, 1, 0, y.astype(np.intp))
    return fold.train.row_ids, fold.validation.row_ids


@pytest.mark.parametrize("name", COPIED)
def test_a_row_and_its_copies_stay_together(name):
    rows = COPIED[name]
    train, held = sides(X[rows], Y[rows])
    assert not np.intersect1d(rows[train], rows[held]).size
    assert len(held) / len(rows) == pytest.approx(0.25, abs=0.01)
    assert Y[rows[held]].mean() == pytest.approx(Y[rows].mean(), abs=0.01)


def test_equal_numbers_are_copies_however_they_are_stored():
    rows = COPIED["all twice"]
    dense = np.select([X[rows] > 1.5, X[rows] < -0.5], [np.nan, 0], X[rows]).astype(np.float32)
    expected = sides(dense, Y[rows])[1]
    assert not set(rows[expected]) & set(np.delete(rows, expected))
    signed = dense.astype(np.float64, order="F")
    signed[:2000] = np.where(np.abs(dense[:2000]) > 0, dense[:2000], -dense[:2000])
    for matrix in (signed, sparse_rows(sparse.csr_array(dense))):
        np.testing.assert_array_equal(sides(matrix, Y[rows])[1], expected)


def repeating_tables():
    rng = np.random.default_rng(1)
    grid = np.indices((10, 10, 10)).reshape(3, -1).T.repeat(3, axis=0)
    drawn, visits = rng.integers(1000, size=4000), ONCE.repeat(3)
    yield "a random sample of known cases", X[drawn], Y[drawn]
    yield "a grid with replicates", grid, rng.random(1000).repeat(3) < 0.5
    yield "the same features with other outcomes", X[visits], rng.random(len(visits)) < 0.1
    yield "a list of cases", X[ONCE[:200].repeat(30)], Y[ONCE[:200].repeat(30)]


@pytest.mark.parametrize(
    ("matrix", "y"), [pytest.param(*table, id=name) for name, *table in repeating_tables()]
)
def test_rows_that_fresh_ones_would_repeat_are_split_by_position(matrix, y):
    np.testing.assert_array_equal(sides(matrix, y)[1], sides(X[: len(y)], y)[1])


def test_copies_do_not_make_the_default_overfit():
    def loss(rows):
        model = GBDTClassifier().fit(X[rows], Y[rows])
        return log_loss(Y[-10_000:], model.predict_proba(X[-10_000:]))

    assert loss(COPIED["all twice"]) < 1.03 * loss(ONCE)
