"""What the command line makes of a file's text."""

import datetime as dt
import gzip
from argparse import Namespace

import numpy as np
import pandas as pd
import pytest

from fastgbdt.cli import main
from fastgbdt.cli import source as source_module
from fastgbdt.cli.columns import ANY, Converter
from fastgbdt.cli.source import open_source
from fastgbdt.errors import DataError

CLEAN = "name,size,y\né,1.5,0\n#2,-20.25,1\nNA,,1\n"
TABLE = {"name": ["é", "#2", "NA"], "size": [1.5, -20.25, None], "y": [0, 1, 1]}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
JANUARY_31, FEBRUARY_1 = dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **flags):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        defaults = dict.fromkeys(["separator", "decimal", "date_order"])
        options = Namespace(**{**defaults, "encoding": "utf-8-sig", "missing": [], **flags})
        with open_source(str(path), options, ["y"], 1) as source:
            kinds = {i: ANY for i, name in enumerate(source.names) if name}
            columns = Converter(source, options, {}, 1).convert(source.read(list(kinds)), kinds)
            return {source.names[i]: column.to_pylist() for i, column in columns.items()}

    return read


def column(cells, separator=","):
    return f"x{separator}y\n" + "".join(f'"{cell}"{separator}1\n' for cell in cells)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.rstrip(),
        CLEAN.replace("0\n", "0\n\n   \n,,\n") + "\n,,\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("-", "−"),
        "Report\n\n" + CLEAN,
        "Report,,\n,,\n" + CLEAN,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == TABLE


def test_encodings_and_compression(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == TABLE
    assert read(gzip.compress(CLEAN.encode()), "data.csv.gz") == TABLE
    with pytest.raises(DataError, match="--encoding"):
        read(CLEAN.encode("cp1252"))


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["007", "7"], ",", ["007", "7"]),
        (["9007199254740993", "1"], ",", ["9007199254740993", "1"]),
        (["0", "0.5", "1e300", "-inf"], ",", [0, 0.5, 1e300, -float("inf")]),
        (["1", "NA", "n/a", "null", "?", "#N/A"], ",", [1, *[None] * 5]),
        (["NA", "None", "EU", ""], ",", ["NA", "None", "EU", None]),
        (["1", "2", "5+"], ",", ["1", "2", "5+"]),
        (["1.2.10", "10.0.0.1"], ",", ["1.2.10", "10.0.0.1"]),
        (["TRUE", "false", "NA"], ",", [True, False, None]),
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1,234.5", "1,234"], ",", [1234.5, 1234]),
        (["1.234", "2.5"], ";", [1.234, 2.5]),
        (["1,234", "2,5"], ";", [1.234, 2.5]),
        (["1.234", "1\xa0000,5"], ";", [1234, 1000.5]),
        (["31/01/2024", "01/02/2024"], ",", [JANUARY_31, FEBRUARY_1]),
        (["1/31/24", "2/1/24"], ",", [JANUARY_31, FEBRUARY_1]),
        (["31.01.2024 00:00", "1 Feb 2024"], ",", [JANUARY_31, FEBRUARY_1]),
        (["2024/01/31", "February 1, 2024"], ",", [JANUARY_31, FEBRUARY_1]),
        (["2024-01-31T02:00:00+02:00"], ",", [JANUARY_31.replace(tzinfo=dt.UTC)]),
        (["9:30", "13:45:10"], ",", [dt.time(9, 30), dt.time(13, 45, 10)]),
        (["-1 days +23:00:00", "2 days"], ",", [dt.timedelta(hours=-1), dt.timedelta(2)]),
    ],
)
def test_what_a_column_holds(read, cells, separator, values):
    assert read(column(cells, separator))["x"] == values


@pytest.mark.parametrize(
    ("cells", "separator", "cause"),
    [
        (["01/02/2024"], ",", "--date-order"),
        (["31/01/2024", "01/31/2024", "01/02/2024"], ",", "not a datetime"),
        (["1,234", "12"], ",", "--decimal"),
        (["1,234", "12"], ";", "--decimal"),
        (["1.234", "12"], ";", "--decimal"),
        (["1,5", "12"], ",", "--decimal"),
        (["1.5", "2.5", "#DIV/0!"], ",", "#DIV/0!"),
        (["$1.50", "$2"], ",", "not a plain number"),
        (["1.5", "(2.5)"], ",", r"\(2.5\)"),
    ],
)
def test_doubt_is_an_error_that_names_the_column_and_cause(read, cells, separator, cause):
    with pytest.raises(DataError, match=f"column 'x'.*{cause}"):
        read(column(cells, separator))


def test_options_and_other_columns_settle_doubt(read):
    assert read(column(["01/02/2024"]), date_order="day-first")["x"] == [FEBRUARY_1]
    assert read(column(["1,234"]), decimal=",")["x"] == [1.234]
    assert read(column(["1,234"]), decimal=".")["x"] == [1234]
    assert read(column(["1.5", "-999"]), missing=["-999"])["x"] == [1.5, None]
    assert read("x;y\n1.234;0,5\n")["x"] == [1234]
    assert read("x,y\n01/02/2024,31/01/2024\n")["x"] == [FEBRUARY_1]


@pytest.mark.parametrize(
    ("early", "last", "values"),
    [
        ("1", "2.5", [1, 2.5]),
        ("1", "007", ["1", "007"]),
        ("1", "a, b", ["1", "a, b"]),
        ("", "31/01/2024", [None, JANUARY_31]),
        ("01/02/2024", "31/01/2024", [FEBRUARY_1, JANUARY_31]),
    ],
)
def test_the_last_row_counts(read, early, last, values, monkeypatch):
    monkeypatch.setattr(source_module, "BATCH_CELLS", 10_000)
    cells = read("x,y\n" + f"{early},1\n" * 30_000 + f'"{last}",1\n')["x"]
    assert cells == [values[0]] * 30_000 + [values[1]]


@pytest.mark.parametrize("n_before", [1, 30_000])
@pytest.mark.parametrize("row", ["1,2\n", "1,2,3,4\n", "1,2,3,4\n5,6,7\n"])
def test_a_ragged_row_is_named(read, n_before, row):
    with pytest.raises(DataError, match=f"line {n_before + 2}:"):
        read("a,b,y\n" + "1,2,3\n" * n_before + row)


def test_a_quote_that_never_ends_is_an_error(read):
    with pytest.raises(DataError, match="quote"):
        read('a,y\n1,2\n3,"4\n5,6\n')


def test_paths_are_literal(read, tmp_path):
    (tmp_path / "y=9").mkdir()
    for name, y in [("a1", 1), ("a[1]", 2), ("a*", 3), ("it's", 4)]:
        pd.DataFrame({"y": [y]}).to_parquet(tmp_path / "y=9" / name)
    assert [read(None, f"y=9/{name}")["y"] for name in ("a[1]", "a*", "it's")] == [[2], [3], [4]]


@pytest.mark.parametrize("day", ["2024-01-31", "2024/1/31", "31/01/2024", "Jan 31, 2024,"])
@pytest.mark.parametrize(
    ("time", "value"),
    [
        ("01:30 PM", "13:30"),
        ("1:30:00pm", "13:30"),
        ("1:30:00.25\u202fp.m.", "13:30:00.25"),
        ("12:30:00 AM", "00:30"),
        ("12 PM", "12:00"),
        ("13:30:00.123456789", "13:30:00.123456"),
        ("13:30Z", "13:30Z"),
        ("13:30:00 UTC", "13:30Z"),
        ("13:30 GMT", "13:30Z"),
        ("13:30:00 +0200", "11:30Z"),
        ("13:30:00.5-02", "15:30:00.5Z"),
        ("13:30 GMT+02:00", "11:30Z"),
        ("1:30 PM -05:00", "18:30Z"),
        ("13:30:00 America/New_York", "18:30Z"),
    ],
)
def test_all_of_a_time_is_read(read, day, time, value):
    expected = dt.datetime.fromisoformat(f"2024-01-31 {value}")
    assert read(column([f"{day} {time}", ""]))["x"] == [expected, None]
    if not expected.tzinfo:
        assert read(column([time]))["x"] == [expected.time()]


@pytest.mark.parametrize("others", [[], ["2024-01-30 10:00"]])
@pytest.mark.parametrize("end", [" CET", " IST", " junk", " Mars/Base", "+99:99", " PM"])
def test_the_end_of_a_datetime_is_never_dropped(read, others, end):
    with pytest.raises(DataError, match=r"column 'x'.*time zone"):
        read(column([*others, f"2024-01-31 13:30:00{end}"]))


@pytest.mark.parametrize("cell", ["1:30:123", "13:45:1.2.3", "2024-01-31 (BC)", "2024-01-31 a"])
def test_text_that_only_starts_like_a_time_is_a_label(read, cell):
    assert read(column([cell]))["x"] == [cell]


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d %H:%M", "%y-%b-%d"])
def test_a_short_year_that_comes_first_needs_the_flag(read, form):
    days = pd.date_range("2024-01-01", periods=90)
    with pytest.raises(DataError, match=r"column 'x'.*--date-order year-first"):
        read(column(days.strftime(form)))
    assert read(column(days.strftime(form)), date_order="year-first")["x"] == list(days)


@pytest.mark.parametrize("form", ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%m-%d-%y"])
@pytest.mark.parametrize("n_days", [31, 9000])
def test_a_short_year_that_comes_last_needs_none(read, form, n_days):
    days = pd.date_range("2001-01-01", periods=n_days)
    assert read(column(days.strftime(form)))["x"] == list(days)


def test_short_dates_with_dashes_are_settled_apart_from_others(read):
    both = "x,y\n24-01-31,31/01/2024\n"
    with pytest.raises(DataError, match="year first or last"):
        read(both)
    assert read(both, date_order="year-first") == {"x": [JANUARY_31], "y": [JANUARY_31]}
    assert read(column(["31-01-24"]), date_order="day-first")["x"] == [JANUARY_31]


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Trains on one text, and gives what `predict` prints for another."""
    monkeypatch.chdir(tmp_path)

    def predict(training, later, flags=""):
        (tmp_path / "a.csv").write_text(training)
        (tmp_path / "b.csv").write_text(later)
        fit = f"train a.csv --target y -o m.fgb --n-estimators 5 --holdout 0 {flags}"
        assert main(fit.split()) == 0
        capsys.readouterr()
        main(["predict", "m.fgb", "b.csv"])
        return "".join(capsys.readouterr())

    return predict


def test_a_model_remembers_where_the_year_is_for_one_spelling(predict):
    training = "x,y\n" + "".join(f"24-01-{day:02},{day}\n" for day in range(1, 32)) * 5
    flag = "--date-order year-first"
    expected = predict(training, "x\n2024-01-02\n2024-01-31\n", flag)
    assert len(set(expected.split())) == 3
    assert predict(training, "x\n24-01-02\n24-01-31\n", flag) == expected
    assert predict(training, "x\n02/01/24\n31/01/24\n", flag) == expected
    assert "year first or last" in predict("x,y\n31/01/24,1\n30/01/24,2\n", "x\n24-01-31\n")


@pytest.mark.parametrize(
    "ending",
    [
        ",,{x},{y}",
        "Total (120 rows),,{x},{y}",
        "Total général,,{x:.0f},{y}",
        ',Total,"{x:,}",',
        "Total,,{x},{y}\nAverage,,15.5,0.5",
        "Average,,15.5,0.5\nTotal,,{x},{y}\n,,,\nSource: us,,,",
        ",,15.5,{y}",
    ],
)
def test_totals_are_known_by_their_numbers(read, ending):
    x, y = np.arange(120) / 4 + 0.33, np.arange(120) % 2
    text = "a,b,x,y\n" + "".join(f"p,q,{x[i]:.2f},{y[i]}\n" for i in range(120))
    with pytest.raises(DataError, match=r"data row 12[12] .* totals"):
        read(text + ending.format(x=x.sum().round(2), y=y.sum()) + "\n")


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3],
        [0] * 50,
        [0] * 50 + [1, 0, 1],
        [0] * 50 + [1, 1, 1, 3],
        [1, -1] * 30 + [1, 1],
        [1] + [2**i for i in range(30)],
        [1.5] * 30 + [float("inf")] * 2,
    ],
)
def test_data_that_meets_its_sum_by_chance_is_data(read, values):
    assert read("x,y\n" + "".join(f"{x},{x}\n" for x in values))["y"] == values


@pytest.mark.parametrize(
    "second",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        "\n" + CLEAN.replace("name,size,y", "Name, Size, Y"),
        CLEAN.replace("name,size,y", '\ufeff"name","size","y"'),
    ],
)
def test_joined_files_are_one_table(read, second):
    assert read(CLEAN + second + second) == {name: 3 * cells for name, cells in TABLE.items()}


def test_joined_files_must_agree_on_the_order(read):
    with pytest.raises(DataError, match="repeats its header"):
        read("a,b,y\np,q,r\nb,a,y\nq,p,r\n")


@pytest.mark.parametrize("rows", [["x,y", "y,y", "x,x"], ["x,y", "y,x"] * 2, ["x,n", "z,y"]])
def test_values_that_are_also_names_are_kept(read, rows):
    assert read("\n".join(["x,y", *rows]))["x"] == [row[0] for row in rows]


@pytest.mark.parametrize("gap", ["", "NA", "NaN", " "])
def test_a_column_without_values_takes_any_later(predict, gap):
    training = "a,x,y\n" + "".join(f"{i},{gap},{i}\n" for i in range(50))
    expected = predict(training, "a,x\n" + "1,\n" * 3)
    assert expected.startswith("prediction\n")
    assert predict(training, "a,x\n1,text\n1,2.5\n1,01/02/2024\n") == expected
