"""What `score` measures: R², accuracy or NDCG."""

from dataclasses import replace

from fastgbdt.data.encoding import encode
from fastgbdt.errors import DataError
from fastgbdt.losses.sums import mean
from fastgbdt.model import Model
from fastgbdt.training import vectors
from fastgbdt.training.intake import Given, make_table, read_rows
from fastgbdt.training.metrics import make_metric


def score(model: Model, given: Given, n_threads: int) -> float:
    rows = read_rows(given, model.task)
    if model.classes is not None:
        rows = replace(rows, y=vectors.codes_of(rows.y, model.classes, "y"))
    table = make_table(encode(given.X, model.schema), model.schema, rows, given)
    raw = model.raw_scores(table.matrix, n_threads)
    if model.classes is not None:
        is_right = (rows.y >= 0) & (model.labels(raw) == model.classes[rows.y])
        return float(mean(table.targets, is_right))
    if len(table.targets.y) != (1 if model.link == "sort" else raw.shape[1]):
        raise DataError("y must have as many columns as it had at fit.")
    name = "r2" if model.task == "regression" else f"ndcg@{model.settings['ndcg_at']}"
    return make_metric(name, model.task)(table.targets, model.apply_link(raw))
