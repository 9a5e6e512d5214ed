"""Everything that a fit produces: a schema, a forest and a link function."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core import predict_links
from fastgbdt._core.predict import Predictor
from fastgbdt._core.predict_scorer import Scorer
from fastgbdt.data.matrix import Matrix
from fastgbdt.data.schema import Schema
from fastgbdt.forest import Forest
from fastgbdt.limits import MAX_ROWS

Task = Literal["regression", "classification", "ranking"]
# From raw score to prediction: f, exp(f), sigmoid(f), sigmoid(2f), softmax(f), and each row's
# outputs put in rising order (several quantiles).
Link = Literal["identity", "exp", "sigmoid", "double_sigmoid", "softmax", "sort"]
# The key under which the command line notes, in `settings`, how its training file was spelt.
CONVENTIONS = "file_conventions"


@dataclass(frozen=True, eq=False)
class Model:
    task: Task
    schema: Schema
    forest: Forest
    link: Link = "identity"
    classes: NDArray[Any] | None = None  # two classes have one output, the second's score
    output_names: tuple[str, ...] | None = None  # set when a regression predicts a 2-D array
    settings: dict[str, Any] = field(default_factory=dict)  # as JSON, with "auto" resolved
    train_score: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))  # per round
    validation_score: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    scoring: str = "loss"  # what `validation_score` measures

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached kernels, which hold pointers."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def params(self) -> dict[str, Any]:
        """The settings that an estimator takes."""
        return {name: value for name, value in self.settings.items() if name != CONVENTIONS}

    @cached_property
    def prediction_scorer(self) -> Scorer:
        """Probabilities, or else predictions: 1-D unless the model has `output_names`."""
        return self._scorer(predict_links.Link(self.link, flat=self.output_names is None))

    @cached_property
    def label_scorer(self) -> Scorer:
        return self._scorer(self._likeliest)

    @cached_property
    def decision_scorer(self) -> Scorer:
        """Raw scores, 1-D if there is one output."""
        return self._scorer(predict_links.Link("identity", flat=True))

    @cached_property
    def _raw_scorer(self) -> Scorer:
        return self._scorer(predict_links.Link("identity"))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.forest)

    @cached_property
    def _likeliest(self) -> predict_links.Link:
        if self.classes is None:
            raise TypeError(f"A {self.task} model has no classes.")
        return predict_links.Link("likeliest", classes=self.classes)

    def _scorer(self, link: predict_links.Link) -> Scorer:
        # Encoding recodes categories and times, and checks offsets.
        needs_encoding = self.schema.not_numeric or self.schema.offset is not None
        max_plain_rows = None if needs_encoding else MAX_ROWS
        return Scorer(self._predictor, link, self.schema.offset, max_plain_rows)

    def raw_scores(self, matrix: Matrix, n_threads: int) -> NDArray[np.float64]:
        """The base score, plus the offset column, plus the trees: (rows, outputs)."""
        return self._raw_scorer.predict(matrix, n_threads)

    def leaves(self, matrix: Matrix, n_threads: int) -> NDArray[np.int32]:
        """Each row's leaf in each tree, counted from the tree's root: (rows, trees)."""
        return self._predictor.leaves(matrix, n_threads)

    def apply_link(self, raw: NDArray[np.float64]) -> NDArray[np.float64]:
        """A classifier's (rows, classes) probabilities, or else (rows, outputs) predictions."""
        return apply_link(self.link, raw)

    def labels(self, raw: NDArray[np.float64]) -> NDArray[Any]:
        """Each row's likeliest class."""
        return self._likeliest.apply(raw)


def apply_link(link: Link, raw: NDArray[np.float64]) -> NDArray[np.float64]:
    """Predictions from (rows, outputs) raw scores. The identity returns `raw` itself."""
    return raw if link == "identity" else predict_links.Link(link).apply(raw)
