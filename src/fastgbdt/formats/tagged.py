"""Labels and settings as JSON. What JSON lacks is written as {"type": value}."""

import datetime as dt
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from fastgbdt.errors import ExportError

_AS_IN_JSON = {type(None), bool, int, str}


def pack(value: Any) -> Any:
    if type(value) in _AS_IN_JSON:
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"numpy_time": [value.dtype.str, int(value.astype(np.int64))]}
    if isinstance(value, np.generic | np.ndarray) and value.dtype != np.longdouble:
        return pack(value.tolist())
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    for kind, packed in _PACKERS:
        if isinstance(value, kind):
            return packed(value)
    raise ExportError(
        f"A model file cannot hold {value!r:.40}, of type {type(value).__name__}. "
        "Use text, numbers, booleans, dates or durations as labels."
    )


def pack_all(values: Iterable[Any]) -> list[Any]:
    return [value if type(value) in _AS_IN_JSON else pack(value) for value in values]


_PACKERS: list[tuple[type, Callable[[Any], Any]]] = [
    (str, str.__str__),
    (int, int),
    (list, pack_all),
    (tuple, lambda items: {"tuple": pack_all(items)}),
    (dict, lambda items: {"dict": [pack_all(pair) for pair in items.items()]}),
    (bytes, lambda data: {"bytes": data.hex()}),
    (Decimal, lambda number: {"decimal": str(number)}),
    (dt.datetime, lambda moment: {"datetime": moment.isoformat()}),  # before date, its base
    (dt.date, lambda day: {"date": day.isoformat()}),
    (dt.time, lambda time: {"time": time.isoformat()}),
    (dt.timedelta, lambda span: {"duration": [span.days, span.seconds, span.microseconds]}),
]


def unpack(value: Any) -> Any:
    if type(value) is list:
        return unpack_all(value)
    if type(value) is not dict:
        return value
    ((tag, content),) = value.items()
    return _UNPACKERS[tag](content)


def unpack_all(values: list[Any]) -> list[Any]:
    if type(values) is not list:
        raise TypeError("a list was expected")
    return values if set(map(type, values)) <= _AS_IN_JSON else list(map(unpack, values))


def _numpy_time(content: list[Any]) -> Any:
    dtype, ticks = content
    if not dtype.startswith(("<M8", "<m8")):
        raise TypeError("a NumPy time was expected")
    return np.int64(ticks).astype(dtype)


_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "numpy_time": _numpy_time,
    "tuple": lambda items: tuple(unpack_all(items)),
    "dict": lambda pairs: dict(unpack_all(pairs)),
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "datetime": dt.datetime.fromisoformat,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "duration": lambda parts: dt.timedelta(*parts),
}
