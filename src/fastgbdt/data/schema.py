"""The columns that a model was fitted on, and how later tables are matched to them.

`learn_and_encode` and `encode` are in data/encoding.py.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastgbdt.data import scalars
from fastgbdt.data.scalars import TIME_KINDS, Clock, Kind
from fastgbdt.errors import DataError, ParameterError

NUMERIC_KINDS = ("number", "boolean")


@dataclass(frozen=True)
class Column:
    """Datetimes are encoded as seconds since 1970 UTC, durations and times of day as seconds."""

    name: Any  # the caller's label; the position where the table had no names
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()  # a category's code is its position here
    clock: Clock = "naive"  # of a datetime

    @cached_property
    def codes(self) -> dict[Any, float]:
        return dict(zip(self.levels, map(float, range(len(self.levels))), strict=True))

    @cached_property
    def families(self) -> frozenset[str]:
        return frozenset(map(scalars.family, self.levels))

    def encode(self, value: Any) -> float:
        """One of the caller's values as the trees see it."""
        if self.kind == "category":
            return self._code(scalars.to_level(value))
        if scalars.is_missing(value):
            return math.nan
        if isinstance(value, str) and self.kind in ("datetime", "time"):
            value = scalars.parse_time(value, self.kind)
        kind, number, clock = scalars.measure(value)
        self.check_kind(kind, clock, value)
        return number

    def check_kind(self, kind: Kind, clock: Clock, example: Any) -> None:
        """Refuse values that are not on the scale that this column was fitted on."""
        if kind != self.kind and not (kind in NUMERIC_KINDS and self.kind in NUMERIC_KINDS):
            found = "text" if kind == "category" else f"{kind}s"
            raise DataError(
                f"it held {self.kind}s at fit, but now holds {found}, such as {example!r:.40}. "
                f"Convert it to {self.kind}s, with None or NaN for missing values."
            )
        if {clock, self.clock} == {"naive", "zoned"}:
            then, now = ("no", "one") if self.clock == "naive" else ("a", "none")
            raise DataError(
                f"its datetimes had {then} time zone at fit, but now have {now}. "
                "Give them as they were at fit, or in UTC."
            )

    def _code(self, level: Any) -> float:
        if level is None or not self.levels:
            return math.nan
        if level in self.codes:
            return self.codes[level]
        family = scalars.family(level)
        if family == "text" and self.families in ({"datetime"}, {"zoned datetime"}, {"time"}):
            return self.encode(scalars.parse_time(level, min(self.families).split()[-1]))
        if family not in self.families or self._is_respelt(level):
            raise DataError(
                f"its categories were {' and '.join(sorted(self.families))} values at fit, such "
                f"as {self.levels[0]!r:.40}, but it now holds the {family} {level!r:.40}. "
                "Pass the values with the type that they had at fit, and not their codes."
            )
        if type(level) is float and not (rounded := float(np.float32(level))).is_integer():
            # 0.1 is one label, whether it was float32 at fit or is now.
            return self.codes.get(rounded, self._float32_codes.get(level, math.nan))
        return math.nan

    @cached_property
    def _float32_codes(self) -> dict[float, float]:
        return {float(np.float32(x)): code for x, code in self.codes.items() if type(x) is float}

    def _is_respelt(self, level: Any) -> bool:
        """Whether an unseen 1 is a known "1", or the reverse."""
        if not self.families >= {"number", "text"}:
            return False
        with contextlib.suppress(ValueError):
            return (float(level) if isinstance(level, str) else str(level)) in self.codes
        return False

    def decode(self, values: ArrayLike) -> NDArray[Any]:
        """Encoded values in the caller's units. Booleans stay 0 and 1, and datetimes are UTC."""
        numbers = np.asarray(values, dtype=np.float64)
        if self.kind == "category":
            known = (numbers >= 0) & (numbers < len(self.levels))
            levels = np.array([*self.levels, None], dtype=object)
            return levels[np.where(known, numbers, -1).astype(np.intp)]
        if self.kind in TIME_KINDS:
            microseconds = np.where(np.abs(numbers) < 9e12, numbers, np.nan) * 1e6
            spans = np.asarray(microseconds.round()).astype("m8[us]")
            return spans + np.datetime64(0, "us") if self.kind == "datetime" else spans
        return numbers

    def format(self, value: float) -> str:
        """A threshold or a code in the caller's units."""
        if math.isnan(value):
            return "missing"
        if self.kind == "category" and 0 <= value < len(self.levels):
            return str(self.levels[int(value)])
        if self.kind == "boolean" and value in (0, 1):
            return str(bool(value))
        if self.kind in TIME_KINDS:
            with contextlib.suppress(OverflowError):  # past year 9999, seconds are shown
                return str(scalars.from_seconds(float(value), self.kind, self.clock))
        return f"{value:.15g}"


@dataclass(frozen=True)
class Schema:
    """Feature `i` of the forest is `columns[i]`, in the caller's order."""

    columns: tuple[Column, ...]
    named: bool  # whether the names came from the caller
    offset: int | None = None  # a column added to the raw score, and never split on

    @property
    def names(self) -> list[str]:
        """Names for display."""
        prefix = "" if self.named else "x"
        return [f"{prefix}{column.name}" for column in self.columns]

    @cached_property
    def labels(self) -> list[Any]:
        return [column.name for column in self.columns]

    @cached_property
    def not_numeric(self) -> tuple[int, ...]:
        """The columns in which a number does not stand for itself."""
        return tuple(i for i, column in enumerate(self.columns) if column.kind not in NUMERIC_KINDS)

    @cached_property
    def row_plan(self) -> tuple[tuple[Any, bool, dict[Any, float] | None, Column], ...]:
        """For _core/cells.pyx: each column's name, whether it is numeric, its codes, and itself."""
        return tuple(
            (c.name, c.kind in NUMERIC_KINDS, c.codes if c.kind == "category" else None, c)
            for c in self.columns
        )

    @cached_property
    def _positions(self) -> dict[Any, int]:
        by_display_name = {name: i for i, name in enumerate(self.names)}
        return by_display_name | {label: i for i, label in enumerate(self.labels)}

    def position(self, name_or_position: Any) -> int:
        key = scalars.to_name(name_or_position)
        by_name = self._positions.get(key)
        if type(key) is int and 0 <= key < len(self.columns):
            if by_name not in (None, key):
                raise ParameterError(
                    f"{key} is the position of one column and the name of another. "
                    f"To mean the name, write it as text: {str(key)!r}."
                )
            return key
        if by_name is None or (type(key) is bool and self.labels[by_name] is not key):
            raise ParameterError(
                f"There is no column {name_or_position!r}. Give a position from 0 to "
                f"{len(self.columns) - 1}, or one of {abridged(self.names)}."
            )
        return by_name

    def locate(self, labels: Sequence[Any]) -> list[int]:
        """Where each of this schema's columns is among a table's `labels`."""
        found: dict[int, int] = {}
        for place, label in enumerate(labels):
            column = self._positions.get(label if type(label) is str else scalars.to_name(label))
            if column is not None and found.setdefault(column, place) != place:
                raise DataError(f"X has two columns named {label!r}. Rename or drop one.")
        if len(found) < len(self.columns):
            absent = [name for i, name in enumerate(self.names) if i not in found]
            raise DataError(
                f"X is missing columns that the model was fitted on: {abridged(absent)}. "
                "Add them, with None or NaN where a value is unknown."
            )
        return [found[i] for i in range(len(self.columns))]

    def in_column(self, position: int, error: DataError) -> DataError:
        """`error`, with the column's name put first."""
        return type(error)(f"Column {self.names[position]!r}: {error}")


def listing(first_items: Sequence[str], n_items: int) -> str:
    rest = n_items - len(first_items)
    return ", ".join(first_items) + (f" and {rest:,} more" if rest else "")


def abridged(names: Sequence[Any]) -> str:
    return listing([repr(name) for name in names[:10]], len(names))
