"""Ways in which boosting libraries misread tables, each at default settings."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from small_tables import regression, rmse, same_model

from fastgbdt import GBDTRegressor, load
from fastgbdt.errors import DataError

X, y = regression()
STEP = np.arange(400) % 4


def fit(X, y, **params):
    return GBDTRegressor(**params).fit(X, y)


def learns(X, y, **params):
    return rmse(y, fit(X, y, **params).predict(X)) < 0.05 * np.std(y)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = fit(frame, y)
    assert_array_equal(model.predict(frame[list("dcba")].assign(e="?")), model.predict(frame))
    with pytest.raises(DataError, match=r"missing.*'c'"):
        model.predict(frame.drop(columns="c"))


def test_any_column_name_is_kept(tmp_path):
    frame = pd.DataFrame(X, columns=['a[0], "b"', "año 年\n", 7, ("x", 1.5)])
    model = fit(frame, y)
    model.save(tmp_path / "m.fgb")
    loaded = load(tmp_path / "m.fgb")
    assert loaded.feature_names_in_.tolist() == list(frame.columns)
    assert_array_equal(loaded.predict(frame.iloc[:, ::-1]), model.predict(frame))


@pytest.mark.parametrize(
    "values",
    [
        ["a", "b", "c", None],
        [True, False, True, None],
        [1, 2, 3, None],
        [*(dt.datetime(2020, 1, 1, 0, 0, second) for second in range(3)), None],
        [*(dt.timedelta(seconds=second) for second in range(3)), None],
        [Decimal("0.10"), Decimal("0.20"), Decimal("0.30"), None],
    ],
)
def test_every_library_and_type_gives_the_same_model(values):
    table = pa.table({"a": [values[step] for step in STEP]})
    target = np.array([values.index(value) for value in values])[STEP]
    frames = [pl.from_arrow(table), table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)]
    assert learns(table, target)
    model = fit(table, target)
    for frame in frames:
        assert_array_equal(fit(frame, target).predict(frame), model.predict(table))
        assert_array_equal(model.predict(frame), model.predict(table))


def test_time_unit_and_zone_do_not_matter():
    times = pd.Series(pd.date_range("2024-01-01", periods=400, freq="h", tz="UTC"))
    model = fit(times.to_frame("t"), np.arange(400))
    other = times.dt.tz_convert("Asia/Tokyo").dt.as_unit("s").to_frame("t")
    assert_array_equal(model.predict(other), model.predict(times.to_frame("t")))


def test_categories_are_matched_by_value():
    model = fit(pd.DataFrame({"c": pd.Categorical(STEP)}), STEP)
    recoded = pd.Categorical([3.0, 1.0], categories=[3.0, 9.0, 1.0])
    assert_allclose(model.predict(pd.DataFrame({"c": recoded})), [3, 1], atol=0.05)


def test_a_bare_array_of_codes_is_refused():
    frame = pd.DataFrame({"c": pd.Categorical(np.array(list("dcba"))[STEP]), "x": X[:, 0]})
    model = fit(frame, STEP)
    assert_array_equal(model.predict(frame.to_numpy()), model.predict(frame))
    with pytest.raises(DataError, match="'c'"):
        model.predict(np.column_stack([frame["c"].cat.codes, frame["x"]]))


def test_null_is_learned_and_unseen_goes_with_it():
    model = fit({"c": [["a", "b", "c", None][step] for step in STEP]}, STEP)
    null, unseen = model.predict({"c": [None, "z"]})
    assert null == unseen == pytest.approx(3, abs=0.05)


def test_thousands_of_huge_ids_are_just_labels():
    rng = np.random.default_rng(0)
    ids = np.concatenate([2**62 + np.arange(1000), -np.arange(1000)])
    level = rng.integers(2000, size=40_000)
    target = rng.normal(size=2000)[level]
    frame = pd.DataFrame({"id": ids[level]})
    assert rmse(target, fit(frame, target, categorical_features=["id"]).predict(frame)) < 0.3


def test_a_unique_id_does_not_wreck_the_fit():
    X, y = regression(4000)
    plain = pd.DataFrame(X, columns=list("abcd"))
    with_id = plain.assign(id=[f"row{row}" for row in range(4000)])
    errors = [rmse(y[2000:], fit(t[:2000], y[:2000]).predict(t[2000:])) for t in (plain, with_id)]
    assert errors[1] < 1.03 * errors[0]


@pytest.mark.parametrize("column", [1_700_000_000 + STEP, 2.0**40 + STEP, 1e-50 * STEP])
def test_close_values_are_told_apart(column):
    assert learns(column[:, None], STEP)
    assert learns(pd.DataFrame({"a": column, "b": "text"}), STEP)


def test_infinities_are_ordered_values():
    column = np.array([-np.inf, 0, np.inf, np.nan])[STEP, None]
    assert learns(column, STEP)


@pytest.mark.parametrize("larger", [0, 1])
def test_a_new_nan_follows_the_larger_child(larger):
    column = np.where(STEP > 0, larger, 1 - larger)[:, None]
    model = fit(column, column[:, 0])
    assert model.predict([[np.nan]]) == model.predict([[larger]]) == pytest.approx(larger, abs=0.05)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_is_the_same_as_dense(kind):
    dense = np.where(np.abs(X) > 0.8, X, 0)
    assert_allclose(fit(kind(dense), y).predict(kind(dense)), fit(dense, y).predict(dense))


def test_sparse_is_never_densified():
    rng = np.random.default_rng(0)
    n = 100_000  # 80 GB if dense, and more than 2^31 cells
    rows = np.arange(n)
    columns = np.where(rows % 2, n - 1, rng.integers(n - 1, size=n))
    matrix = sparse.csr_array((np.ones(n), (rows, columns)), shape=(n, n))
    assert learns(matrix, rows % 2, n_estimators=4, learning_rate=0.7)


def layouts(array):
    read_only = array.copy()
    read_only.flags.writeable = False
    wide = np.repeat(np.repeat(array, 2, axis=0), 2, axis=1)
    swapped = array.astype(array.dtype.newbyteorder(">"))
    return [wide[::2, ::2], array[::-1].copy()[::-1], np.asfortranarray(array), read_only, swapped]


def test_every_array_layout_is_read_correctly():
    small = np.clip(X * 40 + 128, 0, 255).round()
    expected = fit(small, y).predict(small)
    for array in [*layouts(small), small.astype(np.uint8)]:
        assert_array_equal(fit(array, y).predict(array), expected)
    masked = np.ma.masked_greater(X, 1)
    assert same_model(fit(masked, y), fit(masked.filled(np.nan), y))


def test_an_array_is_not_copied_needlessly():
    array = np.random.default_rng(0).random((40, 250_000)).T
    model = fit(array[:500], array[:500, 0])
    tracemalloc.start()
    model.predict(array)
    GBDTRegressor(n_estimators=1).fit(array, array[:, 0])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < array.nbytes


def test_rare_values_and_far_tails_survive_binning():
    rng = np.random.default_rng(0)
    rare = np.zeros(100_000)
    rare[rng.choice(100_000, 8, replace=False)] = 1
    tail = rng.uniform(size=100_000)
    table = np.column_stack([rare, tail])
    model = fit(table, 10 * rare + 10 * (tail > 0.999), min_samples_leaf=4)
    neither, in_tail, is_rare = model.predict([[0, 0.9975], [0, 0.9995], [1, 0.5]])
    assert neither < 1
    assert in_tail > 9
    assert is_rare > 5


def test_offsets_past_two_billion_cells():
    model = fit(STEP[:, None], STEP)
    # Untouched pages cost no memory, so only the four rows are real.
    rows = np.zeros((4, 2**30), np.uint8)[:, :1]
    rows[:, 0] = range(4)
    assert_array_equal(model.predict(rows), model.predict(rows.copy()))
