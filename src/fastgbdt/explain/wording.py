"""Users' names and a tree's splits, as text that is safe to show."""

from collections.abc import Sequence

import numpy as np

from fastgbdt.data.schema import Column, Schema
from fastgbdt.forest import Forest

LISTED_LEVELS = 8


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that they cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    if len(text) <= width:
        return text
    tail = (width - 1) // 3
    return f"{text[: width - 1 - tail]}…{text[len(text) - tail :]}"


def listing(first_items: Sequence[str], n_items: int) -> str:
    rest = n_items - len(first_items)
    return ", ".join(first_items) + (f" and {rest:,} more" if rest else "")


def split_test(forest: Forest, schema: Schema, index: int, n_listed: int = LISTED_LEVELS) -> str:
    """What the split at `forest.nodes[index]` asks of the rows that go left, as in "<= 3"."""
    node = forest.nodes[index]
    column, threshold = schema.columns[node["feature"]], float(node["threshold"])
    if node["set_size"]:
        test = _membership(column, forest.left_codes(index), n_listed)
    elif threshold == np.inf and not node["missing_left"]:
        return "is not missing"
    elif column.kind == "boolean" and 0 <= threshold < 1:
        test = "is False"
    elif column.kind == "category":
        test = _membership(
            column, np.flatnonzero(np.arange(len(column.levels)) <= threshold), n_listed
        )
    else:
        test = f"<= {column.format(threshold)}"
    return f"{test} or missing" if node["missing_left"] else test


def _membership(column: Column, codes: np.ndarray, n_listed: int) -> str:
    word = "in"
    if len(codes) > max(n_listed, len(column.levels) / 2):
        word, codes = "not in", np.delete(np.arange(len(column.levels)), codes)
    return f"{word} {{{listing([column.format(code) for code in codes[:n_listed]], len(codes))}}}"
