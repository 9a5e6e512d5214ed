"""`fastgbdt train`."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

import fastgbdt
from fastgbdt.cli import cells
from fastgbdt.cli.arguments import given_parameters
from fastgbdt.cli.columns import ANY, LABELS, Converter
from fastgbdt.cli.evaluate import Roles, evaluate_file, report
from fastgbdt.cli.output import check_output, note_empty_rows
from fastgbdt.cli.source import Source, open_source
from fastgbdt.data.cells import EXACT_IN_FLOAT64
from fastgbdt.data.encoding import encode
from fastgbdt.data.schema import abridged
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.formats.native import save_model
from fastgbdt.model import CONVENTIONS, Model, Task
from fastgbdt.params import TASK_PARAMS, declared
from fastgbdt.peers import ALONE
from fastgbdt.threads import thread_count
from fastgbdt.training.holdout import choose_share
from fastgbdt.training.intake import Given
from fastgbdt.training.vectors import distinct

ESTIMATORS = {
    "regression": "GBDTRegressor",
    "classification": "GBDTClassifier",
    "ranking": "GBDTRanker",
}
MAX_INFERRED_CLASSES = 20
MIN_ROWS_PER_CLASS = 3
PANDAS_INDEX = "__index_level_"


def run(options: Namespace) -> None:
    check_output(options.output, options.data, options.test)
    if not 0 <= options.holdout < 1:
        raise ParameterError(f"--holdout must be from 0 to under 1; got {options.holdout}.")
    task = _stated_task(options)
    n_threads = thread_count(given_parameters(options, task or "regression").get("n_jobs"))
    names = [name for text in options.target for name in (text, *text.split(","))]
    with open_source(options.data, options, names, n_threads) as source:
        converter = Converter(source, options, {}, n_threads)
        given, named = read_training_table(source, converter, options, task)
        targets = [source.names[i] for i in source.find_all(options.target)]
    inferred = "" if task else " (inferred from the target; --task overrides it)"
    task = task or _infer_task(given.y)
    params = {"verbose": sys.stderr.isatty()} | given_parameters(options, task) | named
    print(f"Task: {task}{inferred}", flush=True)

    model = _fit(task, params, given)
    if model.output_names is not None and len(targets) > 1:
        model = replace(model, output_names=tuple(targets))
    if conventions := converter.conventions():
        model = replace(model, settings=model.settings | {CONVENTIONS: conventions})
    print(_summary(model, len(given.y)), flush=True)
    if options.test is not None:
        scores = evaluate_file(model, options.test, options, n_threads)
    else:
        scores = _trial(model, params, given, options.holdout, n_threads)
    save_model(model, options.output)
    print(f"Saved {options.output}\n{scores}")


def _stated_task(options: Namespace) -> Task | None:
    """The task that the flags name or imply."""
    if options.query is not None and options.task in (None, "ranking"):
        return "ranking"
    if options.query is not None or options.task == "ranking":
        raise ParameterError("Ranking needs --query, the column of query ids; no other task does.")
    if options.task is not None:
        return options.task
    fitting = []
    for task, kind in TASK_PARAMS.items():
        own = {parameter.name: parameter for parameter in declared(kind)}
        others = {each.name for other in TASK_PARAMS.values() for each in declared(other)} - {*own}
        takes_loss = options.loss is None or own["loss"].domain.holds(options.loss)
        if takes_loss and all(getattr(options, name) is None for name in others):
            fitting.append(task)
    return fitting[0] if len(fitting) == 1 else None


def read_training_table(
    source: Source, converter: Converter, options: Namespace, task: Task | None
) -> tuple[Given, dict[str, Any]]:
    """The rows, and the parameters that name columns, in the file's spelling of the names."""
    roles = Roles.find(source, options)
    kinds = roles.kinds({None: ANY, "classification": LABELS}.get(task, "number"))
    unused = {*kinds, *source.find_all(options.ignore)}
    # A column without a name is the row number that pandas or R wrote, or a stray separator.
    features = [
        source.find(name)
        for i, name in enumerate(source.names)
        if i not in unused and name and not name.startswith(PANDAS_INDEX)
    ]
    if not features:
        raise DataError(f"{source.path} has no column besides the target to learn from.")
    named: dict[str, Any] = {}
    kinds |= dict.fromkeys(features, ANY)
    if options.categorical_features is not None:
        categories = _categories(source, options.categorical_features)
        named["categorical_features"] = [source.names[i] for i in categories]
        kinds |= dict.fromkeys(categories, LABELS)
    if options.offset_column is not None:
        named["offset_column"] = source.names[source.find(options.offset_column)]

    raw = source.read(list(kinds))
    note_empty_rows(source)
    # Text that has types around it was stored as text on purpose.
    columns = converter.convert(raw, kinds) if source.separator else raw
    if source.separator and not options.missing:
        _check_labels(source, roles.targets[0], columns[roles.targets[0]])
    X = pa.table([columns[i] for i in features], names=[source.names[i] for i in features])
    given = roles.given(source, columns, X)
    return replace(given, y=_whole_if_possible(given.y)), named


def _categories(source: Source, text: str) -> list[int]:
    """Names with commas between, or a JSON list, as the other parameters take."""
    if text.startswith("[") and text not in source.names:
        parameters = declared(TASK_PARAMS["regression"])
        keys = next(p for p in parameters if p.name == "categorical_features").parse(text)
        return source.find_all(list(map(str, keys)))
    return source.find_all([text])


def _check_labels(source: Source, position: int, target: Any) -> None:
    if pa.types.is_string(target.type):
        for label in set(cells.NOT_AVAILABLE).intersection(pc.unique(target).to_pylist()):
            raise DataError(
                f"{source.path}, column {source.names[position]!r}: {label!r} may be a class or a "
                "missing target. If it is a class, pass --missing ''; if not, remove those rows."
            )


def _whole_if_possible(y: NDArray[Any]) -> NDArray[Any]:
    """So that the class 1 is not written 1.0."""
    if y.dtype.kind == "f" and (np.abs(y) < EXACT_IN_FLOAT64).all() and not (y % 1).any():
        return y.astype(np.int64)
    return y


def _infer_task(y: NDArray[Any]) -> Task:
    if y.ndim > 1 or y.dtype.kind not in "iubO":
        return "regression"
    if y.dtype.kind in "bO":
        return "classification"
    most = max(2, min(MAX_INFERRED_CLASSES, len(y) // MIN_ROWS_PER_CLASS))
    return "classification" if 2 <= len(np.unique(y)) <= most else "regression"


def _fit(task: Task, params: dict[str, Any], given: Given) -> Model:
    estimator = getattr(fastgbdt, ESTIMATORS[task])(**params)
    query = {} if given.qid is None else {"qid": given.qid}
    model: Model = estimator.fit(given.X, given.y, given.sample_weight, **query).model_
    return model


def _summary(model: Model, n_rows: int) -> str:
    lines = [] if model.classes is None else [f"Classes: {abridged(model.classes.tolist())}"]
    by_kind: dict[str, list[str]] = {}
    for i, column in enumerate(model.schema.columns):
        kind = "offset" if i == model.schema.offset else column.kind
        by_kind.setdefault(kind, []).append(column.name)
    lines += [f"{kind.title()} columns: {abridged(by_kind[kind])}" for kind in sorted(by_kind)]
    return "\n".join([*lines, f"Fitted {model.forest.n_rounds:,} rounds on {n_rows:,} rows."])


def _trial(model: Model, params: dict[str, Any], given: Given, share: float, n_threads: int) -> str:
    """Rows that stopped a fit flatter it, so scores come from rows that a second fit never saw."""
    held = _hold_out(given, share, model)
    if not held.any():
        return "No validation scores: no rows were held out. See --holdout and --test."
    try:
        trial = _fit(model.task, params, _take(given, np.flatnonzero(~held)))
    except DataError as error:  # the model itself is sound, and must not be lost
        return f"No validation scores, as the trial fit without the held-out rows failed. {error}"
    rest = _take(given, np.flatnonzero(held))
    title = f"Validation scores on {held.sum():,} held-out rows, from a trial fit on the others"
    return report(title, trial, encode(rest.X, trial.schema), rest, n_threads)


def _hold_out(given: Given, share: float, model: Model) -> NDArray[np.bool_]:
    """Whole queries, or a share of each class. Every class keeps a row to train on."""
    counted = (
        np.ones(len(given.y), bool) if given.sample_weight is None else given.sample_weight > 0
    )
    units = np.arange(counted.sum()) if given.qid is None else _codes(given.qid[counted])
    strata = np.zeros(units.max() + 1, dtype=np.intp)
    if model.classes is not None:
        strata = _codes(given.y[counted])
    held, seed = np.zeros(len(given.y), dtype=bool), model.settings["random_state"]
    chosen = choose_share(np.arange(len(strata)), strata, share, seed, ALONE, at_least=0)
    held[counted] = chosen[units]
    return held


def _codes(labels: NDArray[Any]) -> NDArray[np.intp]:
    return distinct(labels, "A column")[1]


def _take(given: Given, rows: NDArray[np.intp]) -> Given:
    vectors = (given.y, given.sample_weight, given.qid)
    y, weight, qid = (None if each is None else each[rows] for each in vectors)
    return Given(given.X.take(rows), y, weight, qid)
