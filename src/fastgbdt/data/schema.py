"""The columns that a model was fitted on, and how later tables are matched to them."""

from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["number", "boolean", "category", "datetime", "duration"]


@dataclass(frozen=True)
class Column:
    """Datetimes are encoded as seconds since 1970 UTC, and durations as seconds."""

    name: Any  # the caller's label; the position where the table had no names
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()  # a category's code is its position here


@dataclass(frozen=True)
class Schema:
    """Feature `i` of the forest is `columns[i]`, in the caller's order."""

    columns: tuple[Column, ...]
    named: bool  # whether the names came from the caller
    offset: int | None = None  # a column added to the raw score, and never split on
