"""Text cells as numbers, booleans and times. Each parser gives null where the text is not one."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fastgbdt.data.cells import EXACT_IN_FLOAT64

Parser = Callable[[pa.Array], pa.Array]
ONLY_WAY = ""  # stands for the convention of a kind that has just one

# Missing in a column of numbers, booleans or times. Among labels, NA may be Namibia.
NOT_AVAILABLE = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
MISSING = [*NOT_AVAILABLE, "", "na", "None", "none", "Null", "NaT", "?", "-", ".", "\\N"]
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# Money, percentages and accountants' negatives: surely quantities, but not ours to convert.
DRESSED_NUMBER = (
    r"^[(+-]?\p{Sc}? ?-?(\p{Nd}+|\d{1,3}([,. ']\d{3})+)([.,．]\p{Nd}+)? ?[%\p{Sc}]?[)-]?$"
)
TIMES_OF_DAY = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
NAMED_MONTHS = ["%d/%b/", "%b/%d/", "%d/%B/", "%B/%d/"]


def connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**offline, "enable_external_file_cache": False, **settings})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def tidy(text: pa.Array) -> pa.Array:
    """Without the differences that a reader cannot see."""
    text = pc.replace_substring(text.cast(pa.string()), "\N{NO-BREAK SPACE}", " ")
    return pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFC")


def without(text: Any, spellings: list[str]) -> Any:
    return pc.if_else(pc.is_in(text, pa.array(spellings, pa.string())), None, text)


def any_match(text: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def numbers(text: pa.Array, mark: str) -> pa.Array:
    """Numbers with the decimal `mark`. The other mark, or a space, may part the thousands."""
    parting = "[" + ",."[mark == ","] + " \N{NARROW NO-BREAK SPACE}']"
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    grouped = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d?\d?({parting}\d\d\d)+(\{mark}\d*)?$")
    if pc.any(grouped).as_py():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, parting, ""), text)
    if mark == ",":
        text = pc.if_else(pc.match_substring(text, "."), None, pc.replace_substring(text, ",", "."))
    return pc.if_else(pc.match_substring_regex(text, NUMBER), text, None).cast(pa.float64())


def bare_numbers(text: Any, mark: str) -> Any:
    """A quick `numbers` for a clean column: None unless every cell is bare or missing."""
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def are_codes(text: Any, values: Any) -> bool:
    """Whether these numbers are labels: digits only, and a float would change some of them."""
    if not all(pc.all(pc.ascii_is_decimal(part), min_count=0).as_py() for part in (text[:9], text)):
        return False
    padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
    return bool(pc.any(pc.or_(padded, pc.greater_equal(values, float(EXACT_IN_FLOAT64)))).as_py())


def booleans(text: pa.Array) -> pa.Array:
    spellings = pa.array(["true", "1", "1.0", "false", "0", "0.0"])
    return pc.less(pc.index_in(pc.utf8_lower(text), spellings), 3)


@cache
def _calculator() -> duckdb.DuckDBPyConnection:
    return connect(threads=1)


def _computed(text: pa.Array, expression: str) -> pa.Array:
    with _calculator().cursor() as cursor:
        result = cursor.from_arrow(pa.table({"cell": text})).select(expression)
        return result.to_arrow_table().column(0).combine_chunks()


def datetimes(text: pa.Array, order: str) -> pa.Array:
    """`order` applies where the year is not first and the month has no name."""
    days = ["%d/%m/" if order == "day-first" else "%m/%d/", *NAMED_MONTHS]
    formats = [day + year + time for day in days for time in TIMES_OF_DAY for year in ("%y", "%Y")]
    parts = r"^(\d\d?|[A-Za-z]{3,9})[-/. ]+(\d\d?|[A-Za-z]{3,9})[-/., ]+(\d{4}|\d\d),?( .*)?$"
    version = r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$"
    zoned = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
    values = _computed(
        text,
        rf"""CASE
            WHEN regexp_matches(cell, '^\d{{4}}[-/]\d\d?[-/]\d') THEN
                CASE WHEN regexp_matches(cell, '{zoned}')
                    THEN make_timestamp(epoch_us(TRY_CAST(cell AS TIMESTAMPTZ)))
                    ELSE TRY_CAST(cell AS TIMESTAMP) END
            WHEN regexp_matches(cell, '{parts}') AND NOT regexp_matches(cell, '{version}') THEN
                try_strptime(regexp_replace(cell, '{parts}', '\1/\2/\3\4'), {formats})
        END""",
    )
    return values.cast(pa.timestamp("us", "UTC")) if any_match(text, zoned) else values


def times(text: pa.Array) -> pa.Array:
    return _computed(
        text, r"CASE WHEN cell SIMILAR TO '\d\d?:\d\d(:[\d.]+)?' THEN TRY_CAST(cell AS TIME) END"
    )


def durations(text: pa.Array) -> pa.Array:
    """As pandas and Python write them: `-1 days +23:00:00`, `2 days, 0:10:00`, `0:10:00`."""
    microseconds = r"""CASE WHEN cell SIMILAR TO '(-?\d+ days?)?[, +]*(\d+:\d\d:[\d.]+)?' THEN
        epoch_us(TRY_CAST(regexp_replace(cell, '[,+]', '', 'g') AS INTERVAL)) END"""
    return _computed(text, microseconds).cast(pa.duration("us"))


# For each kind of column, a parser for each convention in which it may be written.
PARSERS: dict[str, dict[str, Parser]] = {
    "number": {mark: partial(numbers, mark=mark) for mark in ".,"},
    "boolean": {ONLY_WAY: booleans},
    "datetime": {order: partial(datetimes, order=order) for order in ("day-first", "month-first")},
    "time": {ONLY_WAY: times},
    "duration": {ONLY_WAY: durations},
}
