"""The losses. `Loss` is the protocol for writing your own."""

from collections.abc import Callable, Sequence
from typing import Any

from fastgbdt.errors import ParameterError
from fastgbdt.losses.base import Loss
from fastgbdt.losses.classification import AdaBoost, BinaryLogLoss, Exponential, SoftmaxLogLoss
from fastgbdt.losses.custom import adopt
from fastgbdt.losses.deviance import Tweedie
from fastgbdt.losses.ranking import LambdaRank
from fastgbdt.losses.regression import AbsoluteError, Huber, Quantile, SquaredError

__all__ = ["Loss"]


def make_loss(
    loss: Any,
    *,
    task: str,
    n_outputs: int = 1,
    quantile: float | Sequence[float] = 0.5,
    huber_quantile: float = 0.9,
    power: float = 1.5,
    ndcg_at: int = 10,
) -> Loss:
    """A fresh loss for one fit, from a name or the user's object.

    `n_outputs` counts a classifier's classes, or a regressor's target columns.
    """
    if not isinstance(loss, str) and task != "ranking":
        return adopt(loss, task, n_outputs)
    makers: dict[str, dict[str, Callable[[], Loss]]] = {
        "regression": {
            "squared_error": lambda: SquaredError(n_outputs),
            "absolute_error": lambda: AbsoluteError(n_outputs),
            "huber": lambda: Huber(n_outputs, huber_quantile),
            "quantile": lambda: Quantile(n_outputs, quantile),
            "poisson": lambda: Tweedie(n_outputs, 1.0),
            "gamma": lambda: Tweedie(n_outputs, 2.0),
            "tweedie": lambda: Tweedie(n_outputs, power),
        },
        "classification": {
            "log_loss": lambda: SoftmaxLogLoss(n_outputs) if n_outputs > 2 else BinaryLogLoss(),
            "exponential": Exponential,
            "adaboost": AdaBoost,
        },
        "ranking": {"lambdarank": lambda: LambdaRank(ndcg_at)},
    }
    if not isinstance(loss, str) or loss not in makers[task]:
        raise ParameterError(f"For {task}, loss must be one of {list(makers[task])}; got {loss!r}.")
    if loss in ("exponential", "adaboost") and n_outputs > 2:
        raise ParameterError(
            f'loss={loss!r} is for two classes, but y has {n_outputs}. Use loss="log_loss".'
        )
    return makers[task][loss]()
