"""What one Python value means. The readers of whole columns agree with it bit for bit."""

import datetime as dt
import math
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastgbdt.errors import DataError

Kind = Literal["number", "boolean", "category", "datetime", "duration", "time"]
# UTC times can meet either of the others, as their wall clock and their instant agree.
Clock = Literal["naive", "utc", "zoned"]

TIME_KINDS = ("datetime", "duration", "time")
EPOCH = dt.datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=dt.UTC)
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Known by name, so that their libraries need no import.
MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")
TEXT_LIKE_TYPES = ("Interval", "UUID")

NO_COMPLEX = "Complex data not supported. Pass the real and imaginary parts apart."


class CellTypeError(DataError, TypeError):
    """A cell holds something that is no single value, such as a list."""


def is_missing(value: Any) -> bool:
    if isinstance(value, Decimal):
        return value.is_nan()
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return type(value).__name__ in MISSING_TYPES


def measure(value: Any) -> tuple[Kind, float, Clock]:
    """The kind of a value that is not missing, and its place on that kind's scale."""
    if isinstance(value, dt.datetime):
        offset = value.utcoffset()
        elapsed = value - (EPOCH if offset is None else UTC_EPOCH)
        return "datetime", _span(elapsed), "naive" if offset is None else _clock_at(offset)
    if isinstance(value, str | bytes | Enum) or type(value).__name__ in TEXT_LIKE_TYPES:
        return "category", math.nan, "naive"
    if isinstance(value, np.datetime64 | np.timedelta64):
        kind: Kind = "datetime" if isinstance(value, np.datetime64) else "duration"
        return kind, float(to_seconds(np.array([value]))[0]), "naive"
    if isinstance(value, bool | np.bool_):
        return "boolean", float(value), "naive"
    if isinstance(value, Real | Decimal):
        try:
            return "number", float(value), "naive"
        except OverflowError:
            raise DataError("it holds a number too large for float64. Rescale it.") from None
    if isinstance(value, dt.date):
        return "datetime", _span(value - EPOCH.date()), "naive"
    if isinstance(value, dt.timedelta):
        return "duration", _span(value), "naive"
    if isinstance(value, dt.time) and value.tzinfo is None:
        return "time", _span(dt.datetime.combine(EPOCH, value) - EPOCH), "naive"
    if type(value).__name__ == "Period":
        return measure(value.to_timestamp())
    if isinstance(value, complex | np.complexfloating):
        raise DataError(NO_COMPLEX)
    raise CellTypeError(
        f"it holds {value!r:.40}, of type {type(value).__name__}, but each argument must be a "
        "string, a number, a boolean, a date, a time or a duration. Convert or drop the column."
    )


def _clock_at(offset: dt.timedelta) -> Clock:
    return "zoned" if offset else "utc"


def _span(span: dt.timedelta) -> float:
    nanoseconds = span.microseconds * 1000 + getattr(span, "nanoseconds", 0)
    return span.days * 86400 + span.seconds + nanoseconds / 10**9


def to_seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """datetime64 or timedelta64 as seconds, rounded alike whatever the unit."""
    unit, step = np.datetime_data(times.dtype)
    if times.dtype.kind == "m" and unit in ("Y", "M"):
        raise DataError("months and years have no fixed length. Give durations in days.")
    if unit not in TICKS_PER_SECOND or step != 1 or not times.dtype.isnative:
        unit = unit if unit in TICKS_PER_SECOND else "ns" if unit in ("ps", "fs", "as") else "s"
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    ticks, rate = times.view(np.int64), TICKS_PER_SECOND[unit]
    whole = ticks // rate
    seconds = (ticks - whole * rate) / rate
    seconds += whole
    seconds[np.isnat(times)] = np.nan
    return seconds


def from_seconds(seconds: float, kind: Kind, clock: Clock) -> Any:
    span = dt.timedelta(seconds=seconds)
    if kind == "duration":
        return span
    if kind == "time":
        return (EPOCH + span).time()
    return (EPOCH if clock == "naive" else UTC_EPOCH) + span


def parse_time(text: str, kind: str) -> Any:
    try:
        return (dt.time if kind == "time" else dt.datetime).fromisoformat(text)
    except ValueError:
        example = "13:45:00" if kind == "time" else "2024-05-17T13:45:00"
        raise DataError(
            f"{text!r:.40} is not a {kind} in ISO 8601. Write it like {example!r}."
        ) from None


def to_level(value: Any) -> Any:
    """The one built-in value that stands for all spellings of a label; None if missing."""
    if type(value) is str or type(value) is int:
        return value
    if is_missing(value):
        return None
    if isinstance(value, Enum):
        return to_level(value.value)
    kind, number, clock = measure(value)
    if kind == "category":
        return bytes(value) if isinstance(value, bytes) else str(value)
    if kind == "boolean":
        return bool(value)
    if kind == "number":
        return int(value) if number.is_integer() else number
    try:
        return from_seconds(number, kind, clock)
    except OverflowError:
        raise DataError(f"{value} is too far from today to be a label. Pass it as text.") from None


def family(level: Any) -> str:
    """Levels of one family can be compared with each other."""
    if isinstance(level, dt.datetime) and level.tzinfo:
        return "zoned datetime"
    return FAMILIES[type(level)]


FAMILIES = {
    str: "text",
    bytes: "bytes",
    bool: "number",
    int: "number",
    float: "number",
    dt.datetime: "datetime",
    dt.timedelta: "duration",
    dt.time: "time",
}


def sorted_levels(labels: list[Any]) -> tuple[Any, ...]:
    """Distinct and in an order that depends on the values alone, so that lists can be merged."""
    if set(map(type, labels)) in ({str}, {int}):
        return tuple(sorted(set(labels)))
    levels = set(map(to_level, labels)) - {None}
    return tuple(sorted(levels, key=lambda level: (family(level), level)))


def to_name(label: Any) -> Any:
    """A column label as a value that a model file can hold."""
    if label is None or type(label) in (str, int, bool, bytes, dt.date, dt.time):
        return label
    if isinstance(label, tuple):
        return tuple(map(to_name, label))
    if is_missing(label) or not isinstance(label, Real | dt.datetime | dt.timedelta | np.bool_):
        return str(label)
    return label if type(label) is float else to_level(label)
