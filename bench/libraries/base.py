"""What every adapter shares."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bench.data import Rows, Split
from bench.jobs import Job

POWER = 1.5  # Tweedie's


class Unsupported(Exception):
    """The library cannot do this job at matched settings."""


class Library:
    """`prepare` is not timed. `fit` is, with its conversion and binning.

    `predict` gives probabilities for a classifier; with two classes, the second's will do.
    An adapter also has a method for each further step that its library can be timed on.
    """

    modules: ClassVar[tuple[str, ...]]  # imported before timing; the first becomes `self.api`
    note: str | None = None  # set where another library's fit is borrowed, and so not reported

    def __init__(self, job: Job) -> None:
        self.api = import_module(self.modules[0])
        self.job = job
        self.settings: Any = job.settings
        self.options = dict(job.settings.options) if job.settings else {}
        self.options.pop("loss", None)
        self.classifies = job.source.task in ("binary", "multiclass")
        self.n_classes = max(job.source.outputs, 2)
        self.model: Any = None
        self.levels: dict[str, pd.CategoricalDtype] = {}

    def prepare(self, split: Split) -> None:
        train = split.train
        if self.settings and train.weight is not None:
            train.weight = train.weight / train.weight.mean()  # L2 then means the same to all

    def fit(self, split: Split) -> None:
        raise NotImplementedError

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)

    def one_row(self, X: Any) -> tuple[Callable[[Any], Any], list[Any]]:
        """A function of one row, and the rows of `X` as it takes them."""
        return self.predict, [X[i : i + 1] for i in range(len(X))]

    def refuse_options(self, but: Iterable[str] = ()) -> None:
        if unknown := set(self.options) - set(but):
            raise Unsupported(", ".join(sorted(unknown)))

    def for_loss(self, choices: dict[str, Any]) -> Any:
        name = "softmax" if self.job.source.task == "multiclass" else self.job.loss
        if name not in choices:
            raise Unsupported(name)
        return choices[name]

    def declared(self, X: Any, *, learn: bool = False) -> Any:
        """`X` with its strings as pandas categories, which is how the peers take them."""
        if self.job.source.form != "strings":
            return X
        if learn:
            X = X.astype(dict.fromkeys(text_columns(X), "category"))
            self.levels = dict(X.select_dtypes("category").dtypes)
            return X
        coded = {
            name: pd.Categorical.from_codes(kind.categories.get_indexer(X[name]), dtype=kind)
            for name, kind in self.levels.items()
        }
        return X.assign(**coded)

    def weights(self, rows: Rows) -> Any:
        if "class_weight" not in self.options:
            return rows.weight
        counts = np.bincount(rows.y)
        return (counts.mean() / counts)[rows.y]

    def features_and_offset(self, X: Any) -> tuple[Any, Any]:
        """The offset is the last column. It stays in place as a constant, which costs no split."""
        if "offset_column" not in self.options:
            return X, None
        features = X.copy()
        features[:, -1] = 0
        return features, X[:, -1].copy()


def text_columns(X: Any) -> list[str]:
    return [name for name, kind in X.dtypes.items() if isinstance(kind, pd.StringDtype)]


def huber_delta(y: Any) -> float:
    """The peers fix the width that fastgbdt takes anew each round: this is its first value."""
    return float(np.quantile(abs(y - np.median(y)), 0.9))


def squared_error_derivatives(y: Any, scores: Any) -> tuple[Any, Any]:
    """The loss that stands for one written by a user."""
    return scores - y, np.ones_like(scores)
