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
# DuckDB's casts ignore what follows a time, so they see only text that matches these in full.
CLOCK = r"\d\d?:\d\d?(?::\d\d?(?:\.\d*)?)?"
HALF_DAY = r"(?i:[ \x{202F}]?([ap])\.?m\.?)"
# Not abbreviations: IST, CST and BST each stand for several zones.
ZONE = r"Z|UTC|GMT|(?:UTC|GMT)?[+-](?:0\d|1[0-5])(?::?[0-5]\d){0,2}|[A-Z][a-z]+/[\w/+-]+"
FIELD = r"(\d\d?|[A-Za-z]{3,9})"
DATE = rf"(\d{{4}})[-/](\d\d?)[-/](\d\d?)|{FIELD}[-/. ]+{FIELD}[-/., ]+(\d{{4}}|\d\d)"
TIME_AND_WORD = rf"^({DATE})(T|,? +){CLOCK}{HALF_DAY}? ?[A-Za-z+-]\S*$"
SHORT_DATE = r"^\d\d[-/. ]+(\d\d?|[A-Za-z]{3,9})[-/., ]+\d\d\b"  # either end may be the year
YEAR_FIRST = "year-first"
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


def _computed(text: pa.Array, *steps: str) -> pa.Array:
    """Each step selects from the one before, and the first from the column `cell`."""
    with _calculator().cursor() as cursor:
        result = cursor.from_arrow(pa.table({"cell": text}))
        for step in steps:
            result = result.select(step)
        return result.to_arrow_table().column(0).combine_chunks()


def _time_of(cell: str) -> str:
    """SQL for the time of day in `cell`, on either clock."""
    formats = ["%I:%M %p", "%I:%M:%S %p", "%I:%M:%S.%n %p", "%I %p"]
    return rf"""CASE WHEN {cell} SIMILAR TO '{CLOCK}' THEN TRY_CAST({cell} AS TIME) ELSE
        try_strptime(regexp_replace({cell}, '{HALF_DAY}$', ' \1m'), {formats})::TIMESTAMP::TIME
        END"""


def datetimes(text: pa.Array, order: str) -> pa.Array:
    """`order` applies where the fields' sizes and a month's name leave it open."""
    days = {"day-first": ["%d/%m/"], "month-first": ["%m/%d/"], YEAR_FIRST: []}[order]
    formats = [day + year for day in days + NAMED_MONTHS for year in ("%y", "%Y")]
    if order == YEAR_FIRST:
        formats = ["%y/%m/%d", "%y/%b/%d", "%y/%B/%d", *formats]
    version = r"(\d\.\d\d?|\d\d\.\d)\.\d\d"
    whole = rf"^(?:{DATE})(?:(?:T|,? +)(\d[\d:.]*{HALF_DAY}?) ?({ZONE})?)?$"
    parts = ["y", "m", "d", "a", "b", "c", "clock", "half", "zone"]
    plain = rf"\d{{4}}-\d\d-\d\d([T ]{CLOCK}Z?)?"  # the common case needs no taking apart
    values = _computed(
        text,
        f"cell, cell SIMILAR TO '{plain}' AS plain",
        f"""cell, plain, unnest(CASE WHEN NOT plain AND cell NOT SIMILAR TO '{version}'
            THEN regexp_extract(cell, '{whole}', {parts}) END)""",
        f"""zone, CASE WHEN plain THEN TRY_CAST(cell AS TIMESTAMP) ELSE
            CASE WHEN y > '' THEN TRY_CAST(concat_ws('-', y, m, d) AS DATE)
                ELSE try_strptime(a || '/' || b || '/' || c, {formats})::DATE END
            + CASE WHEN clock = '' THEN TIME '00:00' ELSE {_time_of("clock")} END END AS local""",
        """CASE WHEN zone > '' THEN make_timestamp(epoch_us(TRY_CAST(
            local || if(zone SIMILAR TO 'Z|[+-].*', '', ' ') || zone AS TIMESTAMPTZ)))
            ELSE local END""",
    )
    is_zoned = any_match(text, rf"(:\d\d?(\.\d*)?|\d{HALF_DAY}) ?({ZONE})$")
    return values.cast(pa.timestamp("us", "UTC")) if is_zoned else values


def times(text: pa.Array) -> pa.Array:
    return _computed(text, _time_of("cell"))


def durations(text: pa.Array) -> pa.Array:
    """As pandas and Python write them: `-1 days +23:00:00`, `2 days, 0:10:00`, `0:10:00`."""
    shape = r"(-?\d+ days?)?[, +]*(\d+:\d\d:\d\d?(\.\d*)?)?"
    microseconds = f"""CASE WHEN cell SIMILAR TO '{shape}' THEN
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
