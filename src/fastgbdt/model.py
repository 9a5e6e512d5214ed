"""Everything that a fit produces: a schema, a forest and a link function."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.predict import Predictor
from fastgbdt._core.predict_links import exponential, likeliest, sigmoid, softmax
from fastgbdt.data.matrix import Matrix
from fastgbdt.data.schema import Schema
from fastgbdt.forest import Forest

Task = Literal["regression", "classification", "ranking"]
# From raw score to prediction: f, exp(f), sigmoid(f), sigmoid(2f), softmax(f), and each row's
# outputs put in rising order (several quantiles).
Link = Literal["identity", "exp", "sigmoid", "double_sigmoid", "softmax", "sort"]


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

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.forest)

    def raw_scores(self, matrix: Matrix, n_threads: int) -> NDArray[np.float64]:
        """The base score, plus the offset column, plus the trees: (rows, outputs)."""
        return self._predictor.raw_scores(matrix, self.schema.offset, n_threads)

    def staged_raw_scores(self, matrix: Matrix, n_threads: int) -> Iterator[NDArray[np.float64]]:
        """The raw scores after each round, each in an array of its own."""
        return self._predictor.staged_raw_scores(matrix, self.schema.offset, n_threads)

    def leaves(self, matrix: Matrix, n_threads: int) -> NDArray[np.int32]:
        """Each row's leaf in each tree, counted from the tree's root: (rows, trees)."""
        return self._predictor.leaves(matrix, n_threads)

    def apply_link(self, raw: NDArray[np.float64]) -> NDArray[np.float64]:
        """A classifier's (rows, classes) probabilities, or else (rows, outputs) predictions."""
        return apply_link(self.link, raw)

    def labels(self, raw: NDArray[np.float64]) -> NDArray[Any]:
        """Each row's likeliest class."""
        if self.classes is None:
            raise TypeError(f"A {self.task} model has no classes.")
        return self.classes[likeliest(raw)]


def apply_link(link: Link, raw: NDArray[np.float64]) -> NDArray[np.float64]:
    """Predictions from (rows, outputs) raw scores. The identity returns `raw` itself."""
    match link:
        case "identity":
            return raw
        case "sigmoid":
            return sigmoid(raw, 1.0)
        case "double_sigmoid":
            return sigmoid(raw, 2.0)
        case "softmax":
            return softmax(raw)
        case "exp":
            return exponential(raw)
        case "sort":
            return np.sort(raw, axis=1)
    raise ValueError(f"There is no link named {link!r}.")
