"""A model's outputs: their names, their scale, and when arrays have an axis for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.model import Model

RAW_SCALES = {
    "identity": "prediction",
    "sort": "prediction",
    "exp": "log of the prediction",
    "sigmoid": "log-odds",
    "double_sigmoid": "half the log-odds",
    "softmax": "softmax score",
}


def has_output_axis(model: Model) -> bool:
    return model.forest.n_outputs > 1 or model.output_names is not None


def drop_lone_output(model: Model, array: NDArray[np.float64]) -> NDArray[np.float64]:
    """`array`, whose last axis is the outputs, shaped as the model's raw scores are."""
    return array if has_output_axis(model) else array[..., 0]


def output_labels(model: Model) -> list[Any]:
    """The class, target or quantile of each raw score. Two classes have only the second's."""
    if model.classes is not None:
        return list(model.classes[-model.forest.n_outputs :])
    return list(model.output_names or ["prediction"])


def output_names(model: Model) -> list[str]:
    return list(map(str, output_labels(model)))
