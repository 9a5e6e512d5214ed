"""scikit-learn's base classes where it is installed, and what we need of them where it is not."""

from typing import Any, Self

from fastgbdt.errors import FastGBDTError, ParameterError
from fastgbdt.params import declared

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "DataConversionWarning",
    "NotFittedError",
    "RegressorMixin",
]


class PlainEstimator:
    def get_params(self: Any, deep: bool = True) -> dict[str, Any]:
        return {p.name: getattr(self, p.name) for p in declared(type(self))}

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - self.get_params().keys():
            raise ParameterError(f"Invalid parameter {name!r} for {type(self).__name__}.")
        vars(self).update(params)
        return self

    def __repr__(self: Any) -> str:
        shown = {
            p.name: (repr(getattr(self, p.name)), repr(p.default)) for p in declared(type(self))
        }
        changed = [
            f"{name}={value}" for name, (value, default) in shown.items() if value != default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import DataConversionWarning, NotFittedError
except ImportError:
    BaseEstimator = PlainEstimator
    DataConversionWarning = UserWarning
    ClassifierMixin = RegressorMixin = type("Mixin", (), {})
    NotFittedError = type("NotFittedError", (FastGBDTError, ValueError, AttributeError), {})
