"""Everything that a fit produces: a schema, a forest and a link function."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.predict import Predictor
from fastgbdt.data.matrix import Matrix, read_column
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

    def raw_scores(self, matrix: Matrix, n_threads: int) -> NDArray[np.float64]:
        """The base score, plus the offset column, plus the trees: (rows, outputs)."""
        scores = self._start(matrix)
        Predictor(self.forest).add_scores(matrix, scores, n_threads)
        return scores

    def staged_raw_scores(self, matrix: Matrix, n_threads: int) -> Iterator[NDArray[np.float64]]:
        """The raw scores after each round, each in an array of its own."""
        forest, scores = self.forest, self._start(matrix)
        for tree, leaves in enumerate(self.leaves(matrix, n_threads).T):
            first = tree % forest.trees_per_round
            values = forest.values[forest.tree_start[tree] + leaves]
            scores[:, first : first + forest.leaf_width] += values
            if first == forest.trees_per_round - 1:
                yield scores.copy()

    def leaves(self, matrix: Matrix, n_threads: int) -> NDArray[np.int32]:
        """Each row's leaf in each tree, counted from the tree's root: (rows, trees)."""
        return Predictor(self.forest).leaves(matrix, n_threads)

    def apply_link(self, raw: NDArray[np.float64]) -> NDArray[np.float64]:
        return apply_link(self.link, raw)

    def labels(self, raw: NDArray[np.float64]) -> NDArray[Any]:
        """Each row's likeliest class."""
        assert self.classes is not None
        return self.classes[(raw[:, 0] > 0).astype(int) if raw.shape[1] == 1 else raw.argmax(1)]

    def _start(self, matrix: Matrix) -> NDArray[np.float64]:
        scores = np.tile(self.forest.base_score, (matrix.shape[0], 1))
        if self.schema.offset is not None:
            scores += read_column(matrix, self.schema.offset)[:, None]
        return scores


def apply_link(link: Link, raw: NDArray[np.float64]) -> NDArray[np.float64]:
    """Predictions from (rows, outputs) raw scores. A sigmoid gives both classes' probabilities."""
    if link == "identity":
        return raw
    if link == "exp":
        return np.exp(raw)
    if link == "sort":
        return np.sort(raw, axis=1)
    if link != "softmax":
        raw = np.hstack([np.zeros_like(raw), raw if link == "sigmoid" else 2 * raw])
    odds = np.exp(raw - raw.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
