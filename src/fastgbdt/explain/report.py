"""A summary of a model, as text and as HTML."""

import html
from collections import Counter

import numpy as np

from fastgbdt.data.schema import Column, listing
from fastgbdt.explain.importance import importances, largest_first
from fastgbdt.explain.outputs import RAW_SCALES
from fastgbdt.explain.wording import printable, shorten
from fastgbdt.forest import LEAF
from fastgbdt.model import Model

Rows = list[tuple[str, str]]

LISTED_COLUMNS = 50
LISTED_FEATURES = 10
LISTED_LABELS = 10
LISTED_LEVELS = 3
NAME_WIDTH = 60
VALUE_WIDTH = 200


class Report(str):
    """Plain text, which a notebook shows as tables."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def describe(model: Model) -> Report:
    sections = {
        "Model": _overview(model),
        "Scores": _scores(model),
        "Top features, by share of gain": _top_features(model),
        "Columns": _columns(model),
        "Settings": [(name, str(value)) for name, value in model.params.items()],
    }
    shown = {
        title: [
            (shorten(printable(name), NAME_WIDTH), shorten(printable(value), VALUE_WIDTH))
            for name, value in rows
        ]
        for title, rows in sections.items()
        if rows
    }
    report = Report("\n\n".join(_as_text(title, rows) for title, rows in shown.items()))
    tables = "".join(_as_html(title, rows) for title, rows in shown.items())
    # The classes keep MathJax from reading a pair of dollar signs as a formula.
    report.html = f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'
    return report


def _as_text(title: str, rows: Rows) -> str:
    width = max(len(name) for name, _ in rows)
    return "\n".join([title, *(f"  {name:<{width}}  {value}".rstrip() for name, value in rows)])


def _as_html(title: str, rows: Rows) -> str:
    cell = '<td style="text-align: left">{}</td>'.format
    body = "".join(f"<tr>{''.join(cell(html.escape(text)) for text in row)}</tr>" for row in rows)
    return f"<details open><summary><b>{title}</b></summary><table>{body}</table></details>"


def _overview(model: Model) -> Rows:
    forest = model.forest
    rows: Rows = [("task", model.task)]
    for title, labels in (("classes", model.classes), ("outputs", model.output_names)):
        if labels is not None:
            rows.append((title, listing(list(map(str, labels[:LISTED_LABELS])), len(labels))))
    kinds = Counter(column.kind for column in model.schema.columns)
    by_kind = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    return [
        *rows,
        ("raw score", RAW_SCALES[model.link]),
        ("columns", f"{forest.n_features:,} ({by_kind})"),
        ("rounds", f"{forest.n_rounds:,}"),
        ("trees", f"{forest.n_trees:,}"),
        ("leaves", f"{np.count_nonzero(forest.nodes['feature'] == LEAF):,}"),
    ]


def _scores(model: Model) -> Rows:
    curves = {
        "training loss": model.train_score,
        f"validation {model.scoring}": model.validation_score,
    }
    last_round = model.forest.n_rounds
    kept = {name: curve[:last_round] for name, curve in curves.items()}
    return [(name, f"{curve[-1]:.6g}") for name, curve in kept.items() if len(curve)]


def _top_features(model: Model) -> Rows:
    gains, names = importances(model.forest), model.schema.names
    return [
        (names[i], f"{gains[i]:6.1%}") for i in largest_first(gains, LISTED_FEATURES) if gains[i]
    ]


def _columns(model: Model) -> Rows:
    schema = model.schema
    rows = [
        (name, "offset" if i == schema.offset else _kind(schema.columns[i]))
        for i, name in enumerate(schema.names[:LISTED_COLUMNS])
    ]
    rest = len(schema.columns) - len(rows)
    return [*rows, (f"and {rest:,} more", "")] if rest else rows


def _kind(column: Column) -> str:
    if not column.levels:
        return column.kind
    first = [shorten(str(level), NAME_WIDTH) for level in column.levels[:LISTED_LEVELS]]
    return f"category: {listing(first, len(column.levels))}"
