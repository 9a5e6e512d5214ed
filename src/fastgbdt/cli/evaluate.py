"""`fastgbdt evaluate`, and the scores with which `train` ends."""

from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastgbdt.cli.arguments import given_parameters
from fastgbdt.cli.columns import LABELS
from fastgbdt.cli.features import KnownColumn, open_features
from fastgbdt.cli.output import note_empty_rows
from fastgbdt.cli.source import Source
from fastgbdt.data.matrix import Matrix
from fastgbdt.data.scalars import to_level
from fastgbdt.data.schema import Column, abridged
from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.formats.native import load_model
from fastgbdt.losses import make_loss
from fastgbdt.model import Model
from fastgbdt.params import is_auto
from fastgbdt.threads import thread_count
from fastgbdt.training import vectors
from fastgbdt.training.intake import Given, make_table, read_rows
from fastgbdt.training.metrics import make_metric

# What each score is called here, and as a metric. Errors are shown with their natural sign.
METRICS = {
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "poisson_deviance": "neg_mean_poisson_deviance",
    "gamma_deviance": "neg_mean_gamma_deviance",
    "log_loss": "neg_log_loss",
}


@dataclass(frozen=True)
class Roles:
    """The positions of the columns that are not features."""

    targets: list[int]
    weight: int | None
    query: int | None

    @classmethod
    def find(cls, source: Source, options: Namespace) -> "Roles":
        weight, query = (
            None if name is None else source.find(name) for name in (options.weight, options.query)
        )
        roles = cls(source.find_all(options.target), weight, query)
        if len(roles.kinds("number")) < len(roles.targets) + 2 - [weight, query].count(None):
            raise ParameterError("--target, --weight and --query must name different columns.")
        return roles

    def kinds(self, of_targets: str) -> dict[int, str]:
        others = {self.weight: "number", self.query: LABELS}
        known = {i: kind for i, kind in others.items() if i is not None}
        return known | dict.fromkeys(self.targets, of_targets)

    def given(self, source: Source, columns: dict[int, Any], X: Any) -> Given:
        def vector(i: int | None) -> Any:
            return None if i is None else _complete(source, i, columns[i])

        y = [vector(i) for i in self.targets]
        return Given(
            X, y[0] if len(y) == 1 else np.column_stack(y), vector(self.weight), vector(self.query)
        )


def _complete(source: Source, position: int, column: Any) -> Any:
    missing = pc.is_null(column, nan_is_null=True)
    if pc.any(missing).as_py():
        raise DataError(
            f"{source.path}, column {source.names[position]!r}: data row "
            f"{pc.index(missing, True).as_py() + 1} has no value. Fill or remove such rows."
        )
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False)


def run(options: Namespace) -> None:
    model = load_model(options.model)
    n_threads = thread_count(given_parameters(options, model.task).get("n_jobs"))
    print(evaluate_file(model, options.data, options, n_threads))


def evaluate_file(model: Model, path: str, options: Namespace, n_threads: int) -> str:
    if (options.query is None) == (model.task == "ranking"):
        raise ParameterError(f"--query is needed for ranking only, and this is {model.task}.")
    with open_features(model, path, options, n_threads) as features:
        source = features.source
        roles = Roles.find(source, options)
        n_targets = 1 if model.link in ("sort", "softmax") else model.forest.n_outputs
        if len(roles.targets) != n_targets:
            raise ParameterError(f"--target must name {n_targets} column(s) for this model.")
        target = KnownColumn(Column("target"))
        if model.classes is not None:
            target = KnownColumn(Column("target", "category", tuple(map(to_level, model.classes))))
        kinds = roles.kinds(target.kind) | features.kinds
        raw = source.read(list(kinds))
        columns = features.converter.convert(raw, kinds)
        matrix = features.encode(raw, columns)
        columns |= {i: target.match(raw[i], columns[i]) for i in roles.targets}
        given = roles.given(source, columns, matrix)
        note_empty_rows(source)
    if model.classes is not None:
        model = replace(model, classes=np.array(target.column.levels, dtype=object))
    return report(f"Scores on the {len(given.y):,} rows of {path}", model, matrix, given, n_threads)


def report(title: str, model: Model, matrix: Matrix, given: Given, n_threads: int) -> str:
    rows = read_rows(given, model.task)
    if model.classes is not None:
        codes = vectors.codes_of(rows.y, model.classes, "The target")
        if (codes < 0).any():
            raise DataError(
                f"The target has the label {rows.y[codes < 0].tolist()[0]!r}, and the model knows "
                f"only {abridged(model.classes.tolist())}. Mend or remove those rows."
            )
        rows = replace(rows, y=codes)
    table = make_table(matrix, model.schema, rows, given)
    predictions = model.apply_link(model.raw_scores(table.matrix, n_threads))
    scores = _scores(model, table.targets, predictions)
    width = max(map(len, scores))
    return "\n".join([f"{title}:", *(f"  {k:{width}}  {v:.6g}" for k, v in scores.items())])


def _scores(model: Model, targets: Targets, predictions: NDArray[np.float64]) -> dict[str, float]:
    loss = model.settings.get("loss")
    if loss == "quantile":
        quantile = model.settings["quantile"]
        given = {} if is_auto(quantile) else {"quantile": quantile}
        pinball = make_loss(loss, task=model.task, n_outputs=len(targets.y), **given)
        return {"pinball_loss": pinball.mean_loss(targets, predictions.T.copy(), 1)}
    if model.task == "ranking":
        names = [f"ndcg@{model.settings['ndcg_at']}"]
    elif model.task == "regression":
        names = ["rmse", "mae", "r2"] + [f"{loss}_deviance"] * (loss in ("poisson", "gamma"))
    else:
        has_auc = predictions.shape[1] == 2 and np.ptp(targets.y) > 0
        names = ["log_loss", "accuracy", "balanced_accuracy"] + ["roc_auc"] * bool(has_auc)
    scores = {
        name: make_metric(METRICS.get(name, name), model.task)(targets, predictions)
        for name in names
    }
    return {name: abs(value) if name in METRICS else value for name, value in scores.items()}
