"""Turns whatever a user passes as `loss` into a `Loss` for one fit."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgbdt.errors import ParameterError
from fastgbdt.losses.base import CompiledLoss, Loss
from fastgbdt.losses.sums import Floats

PROTOCOL = (
    "an object with the methods value(y, raw) and gradient(y, raw), and optionally "
    "hessian(y, raw), each returning a number per row. See fastgbdt.losses.Loss"
)
# scikit-learn's loss objects and GLMs name a link by its inverse.
FOREIGN_LINKS = {
    "IdentityLink": "identity",
    "LogLink": "exp",
    "LogitLink": "sigmoid",
    "HalfLogitLink": "double_sigmoid",
    "MultinomialLogit": "softmax",
    "log": "exp",
    "logit": "sigmoid",
}


def _method(source: Any, *names: str) -> Callable[..., Any] | None:
    """The first of these methods that `source` really defines."""
    for name in names:
        method = getattr(source, name, None)
        is_stub = getattr(method, "__func__", method) is getattr(Loss, name, None)
        if callable(method) and not is_stub:
            return method
    return None


class ForeignLoss(Loss):
    """The per-row methods of any object, under the names that `Loss` gives them."""

    def __init__(self, source: Any) -> None:
        self._name = getattr(source, "__name__", type(source).__name__)
        value = _method(source, "value", "loss") or (source if callable(source) else None)
        gradient = _method(source, "gradient", "grad")
        negative = _method(source, "negative_gradient")
        both = _method(source, "gradient_hessian")
        hessian = _method(source, "hessian", "hess")
        if gradient is None and negative is not None:
            gradient = lambda y, raw: np.negative(negative(y, raw))  # noqa: E731
        if both is not None:
            gradient = gradient or (lambda y, raw: both(y, raw)[0])
            hessian = hessian or (lambda y, raw: both(y, raw)[1])
        if inspect.isroutine(source) and gradient is None:
            raise ParameterError(
                f"loss is the function {self._name}, but starts and early stopping need the "
                f"loss's value as well as its derivatives. Pass {PROTOCOL}."
            )
        if value is None or gradient is None:
            lacking = "value" if value is None else "gradient"
            raise ParameterError(f"{self._name} has no {lacking} method. A loss is {PROTOCOL}.")
        self._value, self._gradient = value, gradient
        if hessian is not None:
            self.hessian = hessian  # type: ignore[method-assign]

    @property
    def name(self) -> str:
        return self._name

    def value(self, y: Floats, raw: Floats) -> Floats:
        return self._value(y, raw)

    def gradient(self, y: Floats, raw: Floats) -> Floats:
        return self._gradient(y, raw)


def adopt(source: Any, task: str, n_outputs: int) -> Loss:
    """A loss that behaves as `source` does, which is left as it was."""
    if isinstance(source, type):
        try:
            source = source()
        except TypeError as error:
            raise ParameterError(f"Pass an instance of {source.__name__} as the loss.") from error
    # A built-in's kernel would ignore the methods that a subclass overrides.
    is_plain = isinstance(source, Loss) and not isinstance(source, CompiledLoss)
    if is_plain and _method(source, "value") and _method(source, "gradient"):
        loss = copy.copy(source)
    else:
        loss = ForeignLoss(source)
    loss.link = _link(source, task, n_outputs)
    loss.n_outputs = 1 if task == "classification" and n_outputs == 2 else n_outputs
    loss.has_curvature = loss.leaves_from_sums = _method(loss, "hessian") is not None
    return loss


def _link(source: Any, task: str, n_outputs: int) -> Any:
    if task == "regression":
        fitting, problem = ["identity", "exp"], "a regressor"
    else:
        fitting = ["sigmoid", "double_sigmoid"] if n_outputs == 2 else ["softmax"]
        problem = f"{n_outputs} classes"
    link = getattr(source, "link", None)
    # Loss.link is only a default, so a classifier's loss need not override it.
    owners = [vars(kind) for kind in type(source).__mro__ if kind is not Loss]
    is_chosen = any("link" in owner for owner in [getattr(source, "__dict__", {}), *owners])
    if link is None or not is_chosen:
        return fitting[0]
    name = link if isinstance(link, str) else type(link).__name__
    name = FOREIGN_LINKS.get(name, name)
    if name not in fitting:
        raise ParameterError(f"For {problem}, a loss's link is one of {fitting}; got {name!r}.")
    return name
