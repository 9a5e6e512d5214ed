"""`fastgbdt predict`: a row out for each row in, a batch at a time."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastgbdt.cli.arguments import given_parameters
from fastgbdt.cli.features import Features, open_features
from fastgbdt.cli.output import check_output, note_empty_rows, write_tables
from fastgbdt.formats.exporting import distinct_names
from fastgbdt.formats.native import load_model
from fastgbdt.model import Model
from fastgbdt.threads import thread_count

MAX_SCORES = 1 << 20  # held at once, however many classes there are


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.data)
    model = load_model(options.model)
    n_threads = thread_count(given_parameters(options, model.task).get("n_jobs"))
    with open_features(model, options.data, options, n_threads) as features:
        kept = features.source.find_all(options.keep)
        _look_ahead(features)
        write_tables(_tables(model, features, kept, n_threads), options.output)
        note_empty_rows(features.source)


def _look_ahead(features: Features) -> None:
    """The row that shows how dates or decimals are written may be the last."""
    source = features.source
    doubtful = {"datetime"} if source.separator in (",", None) else {"datetime", "number"}
    if kinds := {i: kind for i, kind in features.kinds.items() if kind in doubtful}:
        for batch in source.batches(list(kinds)):
            features.converter.study(batch, kinds)


def _tables(
    model: Model, features: Features, kept: list[int], n_threads: int
) -> Iterator[pa.Table]:
    """At least one table, so that a file without rows still gives a header."""
    source, step = features.source, max(1, MAX_SCORES // model.forest.n_outputs)
    blank = _predictions(model, np.empty((0, model.forest.n_outputs)))
    own = [name for name, _ in blank]
    # The predictions keep their names, should a kept column have one of them.
    names = distinct_names(own + [source.names[i] for i in kept])
    names = names[len(own) :] + names[: len(own)]
    is_empty = True
    for batch in source.batches(list(dict.fromkeys([*features.kinds, *kept]))):
        matrix: Any = features.encode(batch, features.converter.convert(batch, features.kinds))
        for start in range(0, len(matrix), step):
            rows = slice(start, start + step)
            predictions = _predictions(model, model.raw_scores(matrix[rows], n_threads))
            columns = [batch[i][rows] for i in kept] + [values for _, values in predictions]
            is_empty = False
            yield pa.table(columns, names=names)
    if is_empty:
        columns = [pa.array([], pa.string())] * len(kept) + [values for _, values in blank]
        yield pa.table(columns, names=names)


def _predictions(model: Model, raw: NDArray[np.float64]) -> list[tuple[str, Any]]:
    linked = model.apply_link(raw).T
    if model.classes is not None:
        labels = model.labels(raw)
        spelling = None if labels.dtype.kind in "iuf" else pa.string()
        labels = pa.array(labels if spelling is None else labels.astype(str), spelling)
        names = [f"probability_{label}" for label in model.classes]
        return [*zip(names, linked, strict=True), ("prediction", labels)]
    if model.output_names is None:
        return [("prediction", linked[0])]
    return list(zip((f"prediction_{name}" for name in model.output_names), linked, strict=True))
