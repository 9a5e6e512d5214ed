"""Everything that a fit produces: a schema, a forest and a link function."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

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
