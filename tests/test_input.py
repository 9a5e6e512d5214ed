"""Schema learning and encoding."""

import datetime as dt
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastgbdt._core.cells import factorize_text
from fastgbdt.data.encoding import encode, learn_and_encode
from fastgbdt.data.matrix import SparseRows
from fastgbdt.data.schema import Column
from fastgbdt.errors import DataError, ParameterError

NAN = np.nan
TOKYO = ZoneInfo("Asia/Tokyo")
MOMENT = dt.datetime(2024, 5, 17, 13, 45, 1, 123000)
SECONDS = 1715953501.123
ZONED = MOMENT.replace(tzinfo=dt.UTC).astimezone(TOKYO)

# Arrow type, three values, kind, and their encoding.
TYPES = {
    "float64": (pa.float64(), [1e-50, None, -np.inf], "number", [1e-50, NAN, -np.inf]),
    "float32": (pa.float32(), [0.5, None, np.inf], "number", [0.5, NAN, np.inf]),
    "int": (pa.int64(), [2**24 + 1, None, -3], "number", [2**24 + 1, NAN, -3]),
    "uint8": (pa.uint8(), [255, 0, 1], "number", [255, 0, 1]),
    "bool": (pa.bool_(), [True, None, False], "boolean", [1, NAN, 0]),
    "text": (pa.string(), ["é", None, ""], "category", [1, NAN, 0]),
    "large": (pa.large_string(), ["b" * 40, None, "a"], "category", [1, NAN, 0]),
    "coded": (pa.dictionary(pa.int8(), pa.string()), ["z", None, "a"], "category", [1, NAN, 0]),
    "binary": (pa.binary(), [b"\xff", None, b"a"], "category", [1, NAN, 0]),
    "ms": (pa.timestamp("ms"), [MOMENT, None, MOMENT], "datetime", [SECONDS, NAN, SECONDS]),
    "ns": (pa.timestamp("ns"), [MOMENT, None, MOMENT], "datetime", [SECONDS, NAN, SECONDS]),
    "zoned": (
        pa.timestamp("us", "Asia/Tokyo"),
        [ZONED, None, ZONED],
        "datetime",
        [SECONDS, NAN, SECONDS],
    ),
    "date": (pa.date32(), [dt.date(1969, 12, 31), None, None], "datetime", [-86400, NAN, NAN]),
    "time": (pa.time32("ms"), [dt.time(1, 0, 0, 500000), None, None], "time", [3600.5, NAN, NAN]),
    "span": (
        pa.duration("us"),
        [dt.timedelta(seconds=-1.5), None, None],
        "duration",
        [-1.5, NAN, NAN],
    ),
    "decimal": (
        pa.decimal128(10, 2),
        [Decimal("0.07"), None, Decimal(-1)],
        "number",
        [0.07, NAN, -1],
    ),
    "null": (pa.null(), [None] * 3, "category", [NAN] * 3),
}
EVERYTHING = pa.table({name: pa.array(case[1], case[0]) for name, case in TYPES.items()})
ENCODED = np.array([case[3] for case in TYPES.values()]).T
NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype("python"),
}
CONTAINERS = {
    "arrow": lambda table: table,
    "chunks": lambda table: pa.concat_tables([table.slice(0, 1), table[:0], table.slice(1)]),
    "batch": lambda table: table.to_batches()[0],
    "polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda table: table.to_pandas().astype(object),
    "records": lambda table: table.to_pylist(),
    "lists": lambda table: table.to_pydict(),
    "pandas series": lambda table: dict(table.to_pandas().items()),
    "polars series": lambda table: pl.from_arrow(table).to_dict(),
    "arrow arrays": lambda table: {name: table[name].chunk(0) for name in table.column_names},
}


def learn_schema(X, **options):
    return learn_and_encode(X, **options)[0]


def dense(matrix):
    assert isinstance(matrix, SparseRows)
    rows = sparse.csr_array((matrix.values, matrix.columns, matrix.row_start), shape=matrix.shape)
    assert rows.has_canonical_format
    return rows.toarray()


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_schema_and_matrix(container):
    X = CONTAINERS[container](EVERYTHING)
    schema, matrix = learn_and_encode(X)
    assert [column.kind for column in schema.columns] == [case[2] for case in TYPES.values()]
    assert schema == learn_schema(EVERYTHING)
    assert matrix.flags.f_contiguous
    assert_array_equal(matrix, ENCODED)
    assert_array_equal(encode(X, schema), ENCODED)


@pytest.mark.parametrize("container", ["arrow", "polars", "pandas"])
def test_reordered_extra_missing_and_no_rows(container):
    schema, convert = learn_schema(EVERYTHING), CONTAINERS[container]
    other = EVERYTHING.select(EVERYTHING.column_names[::-1]).append_column("x", [[[1], [2], [3]]])
    assert_array_equal(encode(convert(other), schema), ENCODED)
    assert encode(convert(other[:0]), schema).shape == (0, len(TYPES))
    with pytest.raises(DataError, match=r"missing.*'text'"):
        encode(convert(other.drop_columns("text")), schema)
    numbers = pa.table({"a": [1, None], "b": [0.5, 2.0], "c": [7, 8]})
    assert_array_equal(
        encode(convert(numbers), learn_schema(numbers.select(["b", "a"]))), [[0.5, 1], [2, NAN]]
    )


def test_one_row_dicts_and_iso_text():
    schema = learn_schema(EVERYTHING)
    rows = EVERYTHING.to_pylist()
    for row, expected in zip(rows, ENCODED, strict=True):
        assert_array_equal(encode(row | {"extra": [1]}, schema), [expected])
    times = ("ms", "ns", "zoned", "date", "time")
    as_text = rows[0] | {name: rows[0][name].isoformat() for name in times}
    assert_array_equal(encode(as_text, schema), ENCODED[:1])
    assert_array_equal(encode(pd.DataFrame([as_text]), schema), ENCODED[:1])
    with pytest.raises(DataError, match=r"'date'.*ISO 8601"):
        encode(as_text | {"date": "17/05/2024"}, schema)
    del as_text["int"]
    for X in (as_text, [rows[0], as_text]):
        with pytest.raises(DataError, match=r"missing.*'int'|'int'.*missing"):
            encode(X, schema)


@pytest.mark.parametrize("null", [None, NAN, pd.NA, pd.NaT, np.float32("nan"), Decimal("NaN")])
def test_any_null_is_missing_in_any_column(null):
    schema, row = learn_schema(EVERYTHING), dict.fromkeys(TYPES, null)
    for X in (row, pd.DataFrame([row])):
        assert np.isnan(encode(X, schema)).all()


def test_categories_match_by_value():
    schema = learn_schema(pd.DataFrame({"c": pd.Categorical([30, 1], categories=[30, 7, 1])}))
    assert schema.columns[0].levels == (1, 30)
    values = [30.0, 7, 1, None]
    for column in (values, pd.Categorical(values), pd.array(values, "Int8")):
        assert_array_equal(encode(pd.DataFrame({"c": column}), schema).ravel(), [1, NAN, 0, NAN])
    assert_array_equal(encode(np.array([[30.0], [0.5]]), schema).ravel(), [1, NAN])
    with pytest.raises(DataError, match=r"'c'.*number.*text"):
        encode({"c": "30"}, schema)
    schema = learn_schema(pl.DataFrame({"c": pl.Series(["b", "a"], dtype=pl.Enum(list("zba")))}))
    assert schema.columns[0].levels == ("a", "b")
    assert_array_equal(encode(np.array([["b"], ["q"]]), schema).ravel(), [1, NAN])
    with pytest.raises(DataError, match="not their codes"):
        encode(np.array([[0.0]]), schema)


@pytest.mark.parametrize("spread", [1, 10**9, 0.5])
def test_long_columns_of_categories(spread):
    codes = np.random.default_rng(0).integers(-1, 30, size=500)
    expected = np.where(codes < 0, NAN, codes)[:, None]
    texts = [None if code < 0 else f"{code:02}" for code in codes]
    ids = [None if code < 0 else (code - 9) * spread for code in codes.tolist()]
    for X in (
        pl.DataFrame({"c": pl.Series(texts, dtype=pl.Categorical)}),
        pd.DataFrame({"c": pd.Categorical(texts)}),
        pd.DataFrame({"c": ids}),
        pl.DataFrame({"c": ids}),
    ):
        schema, matrix = learn_and_encode(X, categorical_features=["c"])
        assert_array_equal(matrix, expected)
        assert_array_equal(encode(X[:1], schema), expected[:1])


def test_fractional_labels_survive_float32():
    X = np.array([[0.1], [0.2]])
    for fitted, later in [(X, X.astype("f4")), (X.astype("f4"), X)]:
        schema = learn_schema(fitted, categorical_features=[0])
        assert_array_equal(encode(later, schema), [[0], [1]])
        assert np.isnan(encode(later + 1e-4, schema)).all()


def test_huge_ids_stay_apart():
    ids = [2**62 + 1, None, 2**62, -5]
    decimals = pa.table({"c": pa.array(ids, pa.decimal128(38, 0))})
    frames = [pd.DataFrame({"c": pd.array(ids, "Int64")}), pl.DataFrame({"c": ids}), decimals]
    for X in [*frames, {"c": ids}, [[x] for x in ids]]:
        schema, matrix = learn_and_encode(X, categorical_features=[0])
        assert schema.columns[0].levels == (-5, 2**62, 2**62 + 1)
        assert_array_equal(matrix.ravel(), [2, NAN, 1, 0])


def test_mixed_objects_intervals_and_dates_as_labels():
    schema, matrix = learn_and_encode(pd.DataFrame({"c": ["a", 2, 2.0, None, 0.5]}))
    assert schema.columns[0].levels == (0.5, 2, "a")
    assert_array_equal(matrix.ravel(), [2, 1, 1, NAN, 0])
    with pytest.raises(DataError, match="type that they had"):
        encode({"c": "2"}, schema)
    _, matrix = learn_and_encode(pd.DataFrame({"c": pd.cut([3, 1], [0, 2, 4])}))
    assert_array_equal(matrix.ravel(), [1, 0])
    days = pd.DataFrame({"c": pd.to_datetime(["2024-01-02", "2024-01-01"])})
    for schema in (
        learn_schema(days, categorical_features=["c"]),
        learn_schema(days.astype("category")),
    ):
        assert_array_equal(encode(days, schema).ravel(), [1, 0])
        assert_array_equal(encode({"c": ["2024-01-02", dt.date(2024, 1, 1)]}, schema), [[1], [0]])


def test_levels_and_offsets_come_from_the_chosen_rows():
    X = {"c": ["b", "a", "c"], "n": [5, 6, 7], "offset": [0.0, -np.inf, 1.0]}
    options = {"categorical_features": [False, True, False], "offset_column": "offset"}
    schema, matrix = learn_and_encode(X, rows=np.array([0, 2]), **options)
    assert [column.levels for column in schema.columns] == [("b", "c"), (5, 7), ()]
    assert_array_equal(matrix[:, 0], [0, NAN, 1])
    with pytest.raises(DataError, match="offset column 'offset'"):
        learn_and_encode(X, **options)
    with pytest.raises(DataError, match="offset column 'offset'"):
        encode({"c": "b", "n": 5, "offset": None}, schema)
    with pytest.raises(DataError, match="must hold numbers"):
        learn_schema(X, offset_column="c")


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (1.5, "1.5", "numbers at fit, but now holds text"),
        (True, "yes", "booleans at fit"),
        (1.5, MOMENT, "now holds datetimes"),
        (MOMENT, 1.7e9, "datetimes at fit"),
        (MOMENT, dt.timedelta(1), "now holds durations"),
        (MOMENT, ZONED, "no time zone at fit"),
        (ZONED, MOMENT, "a time zone at fit"),
        ("7", 7, "text values at fit"),
        (1.5, 1j, "Complex data not supported"),
        ("a", {"b": 1}, "argument must be a string, a number"),
    ],
)
def test_a_changed_type_is_refused(fitted, given, message):
    schema = learn_schema(pd.DataFrame({"c": [fitted]}))
    for X in ({"c": given}, pd.DataFrame({"c": [given]})):
        with pytest.raises(DataError, match=f"'c'.*{message}"):
            encode(X, schema)


@given(st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1)))
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
def test_unit_and_zone_change_no_bit(moment):
    series = pd.Series([moment]).dt.tz_localize("UTC")
    schema, expected = learn_and_encode({"t": series})
    for other in (series.dt.as_unit("ns"), series.dt.tz_convert(TOKYO), moment, series[0]):
        assert encode({"t": other}, schema) == expected


@given(st.lists(st.none() | st.text("ab\0é", max_size=20), max_size=200), st.integers(0, 9))
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
def test_text_kernel_against_python(texts, skip):
    texts += [f"{'-' * 8}{i}{'-' * 8}" for i in range(300)] + texts
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        column = pa.chunked_array([texts[:20], [], texts[20:]], kind)[skip:]
        codes, labels = factorize_text(column, len(column))
        assert [[*labels, None][code] for code in codes] == texts[skip:]
        assert len(set(labels)) == len(labels)


def test_float32_only_where_it_is_exact():
    for value, dtype in [(2**24, np.float32), (2**24 + 1, np.float64), (0.1, np.float64)]:
        _, matrix = learn_and_encode(pd.DataFrame({"c": ["a"], "n": [value]}))
        assert (matrix.dtype, matrix[0, 1]) == (dtype, value)
    mixed = pa.table({"a": pa.array([2**24 + 1], "int32"), "b": pa.array([0.5], "float32")})
    for X in (mixed, mixed.to_pandas(), pl.from_arrow(mixed)):
        assert learn_and_encode(X)[1].tolist() == [[2**24 + 1, 0.5]]


def test_arrays_are_read_right_and_not_copied():
    base = np.arange(24.0).reshape(6, 4)
    for X in (base, base.T, base[::-2, ::2], base.astype("u1"), base > 9, np.ma.array(base)):
        X.flags.writeable = False
        schema, matrix = learn_and_encode(X)
        assert np.shares_memory(matrix, X)
        assert np.shares_memory(encode(X, schema), X)
        assert_array_equal(matrix, X)
    unaligned = np.frombuffer(b"\0" + base.tobytes(), offset=1).reshape(6, 4)
    others = [base.astype(dtype) for dtype in (">f8", ">i2", "f2", "g", object)]
    for X in [*others, unaligned, base.tolist(), list(base)]:
        for matrix in (learn_and_encode(X)[1], encode(X, learn_schema(base))):
            assert matrix.dtype.isnative and matrix.flags.aligned and matrix.dtype.char in "hfd"
            assert_array_equal(matrix, base)


def test_masked_structured_and_datetime_arrays():
    for dtype, expected in [(int, 1), (object, 1), ("U1", 0), (">M8[D]", 86400)]:
        X = np.ma.array(np.array([[1], [2]]).astype(dtype), mask=[[False], [True]])
        assert_array_equal(learn_and_encode(X)[1], [[expected], [NAN]])
    X = np.array([(1.5, "b"), (2.5, "a")], dtype=[("n", ">f4"), ("c", "U1")])
    schema, matrix = learn_and_encode(X)
    assert schema.names == ["n", "c"]
    assert_array_equal(matrix, [[1.5, 1], [2.5, 0]])
    assert_array_equal(learn_and_encode(X.tolist())[1], matrix)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        ([1, 2], "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2, 2)), "2-D"),
        (np.ones((0, 3)), r"0 sample\(s\)"),
        (np.ones((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required."),
        (np.ones((2, 2), complex), "Complex data not supported"),
        ([[1, 2], [3]], "from 1 to 2 values"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": [MOMENT, ZONED]}, "'a'.*time zone"),
        (pl.DataFrame({"a": [[1]]}), "'a'.*type list"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns named 'a'"),
        (np.broadcast_to(0.0, (2**31, 1)), "at most 2,147,483,647"),
        (sparse.csr_array((1, 2**24 + 1)), "at most 16,777,216"),
        ("data.csv", "not a table"),
    ],
)
def test_bad_tables(X, message):
    with pytest.raises(DataError, match=message):
        learn_schema(X)


def test_names_and_positions():
    names = ['a[1], "b"', 0, ("x", 1), pd.Timestamp("2024-01-01"), 0.5]
    frame = pd.DataFrame([range(5)], columns=names)
    schema = learn_schema(frame)
    assert_array_equal(encode(frame.iloc[:, ::-1], schema), [range(5)])
    assert [schema.position(key) for key in (names[0], "0", ("x", 1), np.int8(3))] == [0, 1, 2, 3]
    for key in (0, 5, -1, "nope", False):
        with pytest.raises(ParameterError):
            schema.position(key)
    unnamed = learn_schema(np.ones((1, 2)))
    assert unnamed.names == ["x0", "x1"]
    assert_array_equal(encode(pd.DataFrame({1: [6], 0: [5]}), unnamed), [[5, 6]])
    assert_array_equal(encode({"x1": 6, "x0": 5}, unnamed), [[5, 6]])
    with pytest.raises(DataError, match="missing"):
        encode({"a": 1, "b": 2}, unnamed)
    with pytest.raises(DataError, match=r"X has 1 features, but \w+ is expecting 2 features"):
        encode(np.ones((1, 1)), unnamed)


def test_format_and_decode():
    category, moment = Column("c", "category", ("a", "b")), Column("t", "datetime")
    assert category.format(1.0) == "b"
    assert category.decode([1, NAN]).tolist() == ["b", None]
    assert moment.format(SECONDS) == "2024-05-17 13:45:01.123000"
    assert moment.format(np.inf) == "inf"
    assert moment.decode([SECONDS, NAN]).tolist() == [MOMENT, None]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_sparse_equals_dense(layout, dtype):
    X = np.random.default_rng(0).choice([0, 0, 0, -1, 3], size=(12, 4)).astype(dtype)
    for make in (sparse.csr_matrix, sparse.csr_array):
        for categories in (None, [1, 3]):
            given = make(X).asformat(layout)
            schema, matrix = learn_and_encode(given, categorical_features=categories)
            expected_schema, expected = learn_and_encode(X, categorical_features=categories)
            assert schema == expected_schema
            assert_array_equal(dense(matrix), expected)


def test_sparse_is_not_changed_copied_or_densified():
    X = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    X.has_canonical_format = True  # stale
    assert_array_equal(dense(learn_and_encode(X)[1]), [[2, 0, 5]])
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 2], [1, 2, 4])
    X = sparse.eye_array(20_000, format="csr")
    tracemalloc.start()
    _, matrix = learn_and_encode(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert np.shares_memory(matrix.values, X.data) and np.shares_memory(matrix.columns, X.indices)
    frame = pd.DataFrame({"a": [0, 1], "b": [2, 0]}).astype(pd.SparseDtype(float, 0))
    assert_array_equal(dense(encode(frame[["b", "a"]], learn_schema(frame))), [[0, 2], [1, 0]])


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_malformed_sparse_is_refused(layout, value):
    for part in ("row", "col") if layout == "coo" else ("indices", "indptr"):
        X = sparse.eye_array(5, format=layout)
        getattr(X, part)[2] = value
        with pytest.raises(DataError, match="malformed"):
            learn_schema(X)


def test_arrays_dicts_and_files_import_no_frame_library():
    code = """
import sys, fastgbdt.formats.native
from fastgbdt.data.encoding import encode, learn_and_encode
encode({"a": "x"}, learn_and_encode({"a": ["x"]})[0]), learn_and_encode([[1.0]])
assert not {"narwhals", "pandas", "scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
