"""One schema for a table whose rows are on several machines."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fastgbdt.data.scalars import sorted_levels
from fastgbdt.data.schema import NUMERIC_KINDS, Column, Schema, abridged
from fastgbdt.errors import DataError
from fastgbdt.limits import MAX_LEVELS, check_limit
from fastgbdt.peers import Peers


def merge_schemas(own: Schema, peers: Peers, levels_of: Callable[[int], tuple[Any, ...]]) -> Schema:
    """`levels_of` reads one of this machine's columns as a category."""
    schemas = peers.gather(own)
    for other in schemas:
        if other.labels != own.labels:
            raise DataError(
                f"Some partitions of X have the columns {abridged(own.names)}, and others "
                f"{abridged(other.names)}. Give all the same columns, in the same order."
            )
    columns = []
    for i, versions in enumerate(zip(*(schema.columns for schema in schemas), strict=True)):
        try:
            column = _common_kind(versions)
            if column.kind == "category":
                parts = [version.levels for version in versions]
                if any(version.kind != "category" for version in versions):
                    parts = peers.gather(levels_of(i))
                levels = sorted_levels([level for part in parts for level in part])
                check_limit(len(levels), MAX_LEVELS, "categories")
                column = replace(column, levels=levels)
        except DataError as error:
            raise own.in_column(i, error) from None
        columns.append(column)
    return replace(own, columns=tuple(columns))


def _common_kind(versions: Sequence[Column]) -> Column:
    # A column of nothing but None is read as a category without levels, which says nothing.
    telling = [c for c in versions if c.kind != "category" or c.levels] or versions
    name, kinds, clocks = telling[0].name, {c.kind for c in telling}, {c.clock for c in telling}
    if "category" in kinds:
        return Column(name, "category")
    if kinds == set(NUMERIC_KINDS):
        return Column(name, "number")
    if len(kinds) > 1 or clocks >= {"naive", "zoned"}:
        found = " and ".join(sorted(kinds if len(kinds) > 1 else clocks))
        raise DataError(f"its partitions hold {found} values. Convert them to one type.")
    return Column(name, kinds.pop(), clock="zoned" if "zoned" in clocks else min(clocks))
