"""Constraints, from the caller's names and positions to the forest's features."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastgbdt.data.schema import Schema
from fastgbdt.errors import ParameterError
from fastgbdt.training.problem import Problem


def monotone_signs(
    given: Sequence[int] | Mapping[Any, int] | None, problem: Problem
) -> list[int] | None:
    """A sign for each column, or None if all are free."""
    if given is None:
        return None
    schema = problem.schema
    n_columns = len(schema.columns)
    if isinstance(given, Mapping):
        by_position = {schema.position(column): sign for column, sign in given.items()}
        if len(by_position) < len(given):
            raise ParameterError("monotonic_cst gives a column twice, by name and by position.")
        given = [by_position.get(position, 0) for position in range(n_columns)]
    if len(given) != n_columns:
        raise ParameterError(
            f"monotonic_cst has {len(given)} signs for {n_columns} columns. Give one for each "
            "column, or a dict."
        )
    for position, sign in enumerate(given):
        if sign and (position == schema.offset or schema.columns[position].kind == "category"):
            cause = (
                "is the offset" if position == schema.offset else "is categorical, with no order"
            )
            raise ParameterError(
                f"monotonic_cst constrains {schema.names[position]!r}, which {cause}. "
                "Set its sign to 0."
            )
    if not any(given):
        return None
    if problem.classes is not None and len(problem.classes) > 2:
        raise ParameterError(
            "monotonic_cst cannot hold for the probabilities of more than two classes. Remove it."
        )
    return [int(sign) for sign in given]


def interaction_groups(
    given: Sequence[Iterable[Any]] | None, schema: Schema
) -> list[list[int]] | None:
    """Groups of positions that cover every column."""
    if given is None:
        return None
    groups = [{schema.position(column) for column in group} for group in given]
    left_out = set(range(len(schema.columns))).difference(*groups)
    return [sorted(group) for group in [*groups, left_out] if group]
