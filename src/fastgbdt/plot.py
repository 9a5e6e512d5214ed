"""Pictures of a fitted or loaded model. Each is drawn on `ax`, or new axes, which are returned."""

import math
import textwrap
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.encoding import encode
from fastgbdt.data.matrix import Matrix
from fastgbdt.data.scalars import to_seconds
from fastgbdt.data.schema import Column, abridged
from fastgbdt.errors import DataError, ParameterError, require
from fastgbdt.estimators.explaining import ExplainMixin
from fastgbdt.explain import shapley, trees
from fastgbdt.explain.batches import dense_columns
from fastgbdt.explain.importance import ImportanceKind, largest_first
from fastgbdt.explain.outputs import RAW_SCALES, has_output_axis, output_labels, output_names
from fastgbdt.explain.wording import brief, printable, rounded, shorten, split_test
from fastgbdt.forest import LEAF
from fastgbdt.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["importances", "learning_curves", "partial_dependence", "prediction", "tree"]

RAISES, LOWERS = "#d6604d", "#4393c3"
WIDTH, HEIGHT, BAR_HEIGHT, MAX_SIZE = 7.0, 4.2, 0.28, 60.0  # inches
BOX_WIDTH, BOX_HEIGHT, BOX_FONT = 2.5, 0.7, 8.0  # a tree node's cell in inches, and its points
BOX_CHARS = 28
MAX_BOXES = 1023
SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}
MAX_LINES = 10  # the colours in matplotlib's default cycle


def importances(
    model: ExplainMixin,
    *,
    kind: ImportanceKind = "gain",
    max_features: int = 20,
    ax: "Axes | None" = None,
) -> "Axes":
    """Bars for the most used columns, by `kind="gain"` or `kind="split"`."""
    sizes, names = model.importances(kind), model._fitted_model().schema.names
    shown = _largest(sizes, max_features)
    ax = _axes(ax, height=_height_for(len(shown)))
    ax.barh(range(len(shown)), sizes[shown], color=LOWERS)
    _name_rows(ax, [_label(names[i]) for i in shown])
    ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=5, integer=kind == "split")
    ax.set_xlabel("share of gain" if kind == "gain" else "splits")
    if len(shown) < len(sizes):
        ax.set_title(f"Top {len(shown):,} of {len(sizes):,} columns")
    return ax


def learning_curves(model: ExplainMixin, *, ax: "Axes | None" = None) -> "Axes":
    """Training loss and validation score by round. A metric gets an axis of its own."""
    fitted = model._fitted_model()
    ax = top = _axes(ax)
    lines = [_curve(ax, fitted.train_score, "training loss", LOWERS)]
    if len(fitted.validation_score):
        name = _label(f"validation {fitted.scoring}")
        if fitted.scoring != "loss":
            top = ax.twinx()
            top.set_ylabel(name)
        lines.append(_curve(top, fitted.validation_score, name, RAISES))
    ax.set(xlabel="round", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    top.legend(handles=lines, loc="best" if top is ax else "center right")
    return ax


def _curve(ax: "Axes", scores: NDArray[np.float64], name: str, color: str) -> Any:
    marker = "o" if len(scores) == 1 else None
    return ax.plot(np.arange(len(scores)) + 1, scores, label=name, color=color, marker=marker)[0]


def partial_dependence(
    model: ExplainMixin,
    features: Any,
    X: Any = None,
    *,
    output: Any = None,
    ax: "Axes | None" = None,
    **options: Any,
) -> "Axes":
    """Lines or dots for one column, a heat map for two. `options` are `model.partial_dependence`'s.

    `output` picks a class, target or quantile. A heat map of several outputs needs it.
    """
    fitted = model._fitted_model()
    result = model.partial_dependence(features, X, **options)
    columns = [fitted.schema.columns[i] for i in result.positions]
    names = list(map(_axis_name, result.features, columns, result.grid))
    average = result.average.reshape(*map(len, result.grid), -1)
    outputs = list(range(average.shape[-1]))
    if output is not None or len(columns) == 2 or len(outputs) > MAX_LINES:
        outputs = [_output_index(fitted, output)]
    scale = _scale_label(fitted, outputs, result.scale)
    if len(columns) == 2:
        return _heat_map(ax, names, columns, result.grid, average[..., outputs[0]], scale)

    column, grid = columns[0], result.grid[0]
    if column.kind in ("category", "boolean") or not np.isfinite(grid).all():
        ax = _axes(ax, height=_height_for(len(grid)))
        lines = ax.plot(average[:, outputs], range(len(grid)), "o")
        _name_rows(ax, _tick_labels(column, grid))
        ax.grid(axis="y", alpha=0.3)
        ax.set(xlabel=scale, title=names[0])
    else:
        ax, order = _axes(ax), np.argsort(grid)
        lines = _lines(ax, grid[order], average[order][:, outputs], names[0])
        ax.set_ylabel(scale)
    if len(outputs) > 1:
        ax.legend(lines, [_label(name, 24) for name in output_names(fitted)])
    return ax


def _axis_name(name: str, column: Column, grid: NDArray[Any]) -> str:
    is_partial = len(grid) < len(column.levels)
    return _label(name) + (
        f"\n({len(grid):,} of {len(column.levels):,} levels)" if is_partial else ""
    )


def _lines(ax: "Axes", grid: NDArray[Any], average: NDArray[np.float64], name: str) -> list[Any]:
    if grid.dtype.kind == "m":  # matplotlib has no axis for durations
        seconds = to_seconds(grid)
        units = [unit for unit, size in SECONDS_IN.items() if abs(seconds).max() >= 2 * size]
        unit = units[-1] if units else "seconds"
        grid, name = seconds / SECONDS_IN[unit], f"{name} ({unit})"
    lines = ax.plot(grid, average, marker=".")
    if grid.dtype.kind == "M":
        dates = require("matplotlib.dates", "plot")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set_xlabel(name)
    return lines


def _heat_map(
    ax: "Axes | None",
    names: Sequence[str],
    columns: Sequence[Column],
    grid: Sequence[NDArray[Any]],
    average: NDArray[np.float64],
    scale: str,
) -> "Axes":
    """Each grid value gets a cell of the same size, so that skewed columns stay readable."""
    width, height = (
        max(HEIGHT, 2.5 + 0.16 * len(v) * bool(c.levels))
        for c, v in zip(columns, grid, strict=True)
    )
    ax = _axes(ax, width=width + 2, height=height + 1)
    mesh = ax.imshow(average.T, origin="lower", aspect="auto", interpolation="nearest")
    ax.figure.colorbar(mesh, ax=ax, label=scale)
    for axis, name, column, values in zip((ax.xaxis, ax.yaxis), names, columns, grid, strict=True):
        most = 50 if column.levels else 8
        ticks = np.arange(0, len(values), math.ceil(len(values) / most))
        axis.set_ticks(ticks, _tick_labels(column, values[ticks]), fontsize="small")
        axis.set_label_text(name)
    ax.tick_params(axis="x", labelrotation=90)
    return ax


def _tick_labels(column: Column, grid: NDArray[Any]) -> list[str]:
    codes = to_seconds(grid) if grid.dtype.kind in "mM" else map(column.encode, grid)
    return [_label(brief(column, code), 28) for code in codes]


def prediction(
    model: ExplainMixin,
    row: Any,
    *,
    output: Any = None,
    max_features: int = 10,
    ax: "Axes | None" = None,
) -> "Axes":
    """A waterfall of one row's SHAP values, from the expected value to its raw score.

    `output` picks a class, target or quantile. The default class is the predicted one.
    """
    fitted = model._fitted_model()
    matrix = encode(row, fitted.schema)
    if matrix.shape[0] != 1:
        raise DataError(f"row must be a dict or a table of one row, but has {matrix.shape[0]:,}.")
    values = shapley.shap_values(fitted, matrix, model._n_threads())[0]
    expected = shapley.expected_value(fitted)
    raw = expected + values.sum(axis=0)
    is_chosen = output is not None or fitted.classes is None
    k = _output_index(fitted, output) if is_chosen else int(raw.argmax())
    steps, labels = _waterfall_steps(fitted, matrix, values[:, k], max_features)

    ax = _axes(ax, width=WIDTH + 1, height=_height_for(len(steps)) + 0.4)
    starts = raw[k] - steps.cumsum()
    bars = ax.barh(range(len(steps)), steps, left=starts, color=np.where(steps > 0, RAISES, LOWERS))
    ax.bar_label(bars, [rounded(step, 3, "+") for step in steps], padding=3, fontsize="small")
    for end in (expected[k], raw[k]):
        ax.axvline(end, color="grey", linestyle=":", zorder=0)
    _name_rows(ax, labels)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel(_scale_label(fitted, [k], "raw"))
    title = f"expected {rounded(expected[k], 4)} → {rounded(raw[k], 4)}"
    if RAW_SCALES[fitted.link] != "prediction":
        linked = fitted.apply_link(raw[None])[0, k - len(raw)]
        title += (
            f" ({'prediction' if fitted.classes is None else 'probability'} {rounded(linked, 3)})"
        )
    ax.set_title(title)
    return ax


def _waterfall_steps(
    model: Model, matrix: Matrix, values: NDArray[np.float64], max_features: int
) -> tuple[NDArray[np.float64], list[str]]:
    shown, names = _largest(np.abs(values), max_features), model.schema.names
    cells = dense_columns(matrix, slice(0, 1), np.arange(len(values)))[:, 0]
    labels = [
        f"{_label(names[i], 28)} = {_label(brief(model.schema.columns[i], cells[i]), 25)}"
        for i in shown
    ]
    rest = np.delete(values, shown)
    if not len(rest):
        return values[shown], labels
    return np.append(values[shown], rest.sum()), [*labels, f"{len(rest):,} more"]


def tree(
    model: ExplainMixin, tree: int = 0, *, max_depth: int | None = 3, ax: "Axes | None" = None
) -> "Axes":
    """One tree, from left to right. A row for which a split's test holds takes the upper branch."""
    fitted = model._fitted_model()
    root = trees.root_of(fitted.forest, tree)
    visits = list(trees.walk(fitted.forest, root, max_depth))
    if len(visits) > MAX_BOXES:
        raise ParameterError(
            f"A picture holds up to {MAX_BOXES:,} nodes, and this one would have {len(visits):,}. "
            "Lower max_depth, or read the tree with tree_text."
        )
    ends = [index for index, _, is_open in visits if not is_open]
    n_columns, n_rows = max(depth for _, depth, _ in visits) + 1, len(ends)
    width, height = BOX_WIDTH * n_columns, BOX_HEIGHT * n_rows
    ax = _axes(ax, width=max(width, 4.0), height=height + 0.5)
    room = np.divide(ax.get_window_extent().size, ax.figure.dpi)
    font = BOX_FONT * min(1.0, 1.2 * room[0] / width, 1.2 * room[1] / height)

    y_of: dict[int, float] = {index: row for row, index in enumerate(ends)}
    for index, depth, is_open in reversed(visits):
        if is_open:
            left = root + int(fitted.forest.nodes["left"][index])
            upper, lower, middle = y_of[left], y_of[left + 1], depth + 0.4
            y_of[index] = (upper + lower) / 2
            ax.plot(
                [depth + 1, middle, middle, depth + 1, np.nan, depth, middle],
                [upper, upper, lower, lower, np.nan, y_of[index], y_of[index]],
                color="grey",
                linewidth=0.8,
            )
            for answer, y, side in (("yes", upper, "bottom"), ("no", lower, "top")):
                ax.text(middle + 0.02, y, answer, va=side, fontsize=font * 0.9, color="dimgrey")
        text, color = _box(fitted, index, is_open)
        box = {"boxstyle": "round", "facecolor": color, "edgecolor": "grey"}
        ax.text(depth, y_of[index], text, ha="center", va="center", fontsize=font, bbox=box)
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, -0.5))
    ax.set_title(_label(trees.tree_title(fitted, tree), 50))
    ax.set_axis_off()
    return ax


def _box(model: Model, index: int, is_open: bool) -> tuple[str, str]:
    """A tree node's text and colour."""
    node, values = model.forest.nodes[index], model.forest.values[index]
    rows = f"rows: {node['count']:,}"
    if node["feature"] == LEAF:
        text = ", ".join(rounded(value, 3, "+") for value in values)
        color = "#eeeeee" if len(values) > 1 else "#fddbc7" if values[0] > 0 else "#d1e5f0"
        return f"{textwrap.fill(text, BOX_CHARS, max_lines=2, placeholder=' …')}\n{rows}", color
    if not is_open:
        return f"…\n{rows}", "#eeeeee"
    test = split_test(model.forest, model.schema, index, is_brief=True)
    lines = [model.schema.names[node["feature"]], *textwrap.wrap(printable(test), BOX_CHARS)]
    return "\n".join([*(_label(line, BOX_CHARS) for line in lines), rows]), "white"


def _axes(ax: "Axes | None", width: float = WIDTH, height: float = HEIGHT) -> "Axes":
    if ax is not None:
        return ax
    size = (min(width, MAX_SIZE), min(height, MAX_SIZE))
    return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def _height_for(n_rows: int) -> float:
    return 1.2 + BAR_HEIGHT * n_rows


def _name_rows(ax: "Axes", labels: list[str]) -> None:
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)


def _label(text: str, width: int = 36) -> str:
    """Users' text, short, and with no dollar sign that matplotlib would read as a formula."""
    return shorten(printable(text), width).replace("$", r"\$")


def _largest(sizes: NDArray[np.float64], max_features: int) -> NDArray[np.intp]:
    if not isinstance(max_features, Integral) or max_features < 1:
        raise ParameterError(f"max_features must be a positive integer, not {max_features!r}.")
    return largest_first(sizes, max_features)


def _output_index(model: Model, output: Any) -> int:
    labels, names = output_labels(model), output_names(model)
    if output is None and len(labels) == 1:
        return 0
    if output in labels:
        return labels.index(output)
    if output is not None and str(output) in names:
        return names.index(str(output))
    raise ParameterError(f"Choose what to draw: set output to one of {abridged(names)}.")


def _scale_label(model: Model, outputs: list[int], scale: str) -> str:
    linked = "prediction" if model.classes is None else "probability"
    text = RAW_SCALES[model.link] if scale == "raw" else linked
    if len(outputs) == 1 and (has_output_axis(model) or model.classes is not None):
        return f"{text} for {_label(output_names(model)[outputs[0]], 24)}"
    return text
