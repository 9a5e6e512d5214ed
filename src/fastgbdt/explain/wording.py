"""Users' names and a tree's splits, as text that is safe to show."""

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Column, Schema, listing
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


def rounded(value: float, digits: int, sign: str = "") -> str:
    """To `digits` significant digits, but with prices and counts written out in full."""
    return (
        f"{value:{sign},.0f}"
        if 10**digits - 1 <= abs(value) < 1e15
        else f"{value:{sign}.{digits}g}"
    )


def brief(column: Column, value: float) -> str:
    """`column.format`, rounded and shortened to fit a picture."""
    if column.kind != "number":
        return shorten(column.format(value).removesuffix(" 00:00:00"), 32)
    return f"{value:.5g}" if abs(value) < 1e4 else column.format(round(value, 1))


def split_test(forest: Forest, schema: Schema, index: int, is_brief: bool = False) -> str:
    """What the split at `forest.nodes[index]` asks of the rows that go left, as in "<= 3"."""
    node = forest.nodes[index]
    column, threshold = schema.columns[node["feature"]], float(node["threshold"])
    if node["set_size"]:
        test = _membership(column, forest.left_codes(index), is_brief)
    elif threshold == np.inf and not node["missing_left"]:
        return "is not missing"
    elif column.kind == "boolean" and 0 <= threshold < 1:
        test = "is False"
    elif column.kind == "category":
        test = _membership(
            column, np.flatnonzero(np.arange(len(column.levels)) <= threshold), is_brief
        )
    else:
        test = f"<= {brief(column, threshold) if is_brief else column.format(threshold)}"
    return f"{test} or missing" if node["missing_left"] else test


def _membership(column: Column, codes: NDArray[np.intp], is_brief: bool) -> str:
    labels = [column.format(code) for code in codes[:LISTED_LEVELS]]
    if is_brief:
        labels = [shorten(printable(label), 14) for label in labels[:2]]
    return f"in {{{listing(labels, len(codes))}}}"
