"""Refuses settings that cannot take effect, so that none is silently ignored."""

from typing import Any

import numpy as np

from fastgbdt.errors import ParameterError
from fastgbdt.losses.base import Loss
from fastgbdt.model import Model
from fastgbdt.params import Params, is_auto

_LOSS_OF = {
    "quantile": "quantile",
    "quantile_shift": "quantile",
    "huber_quantile": "huber",
    "power": "tweedie",
}


def stopping_settings(params: Params) -> list[str]:
    """The settings that the caller gave and that only early stopping uses."""
    names = ("validation_fraction", "n_iter_no_change", "tol")
    return [name for name in names if not is_auto(getattr(params, name))]


def may_stop_early(params: Params, has_validation: bool) -> bool:
    if is_auto(params.early_stopping):
        return has_validation or is_auto(params.n_estimators)
    return bool(params.early_stopping)


def check_params(params: Params, has_validation: bool) -> None:
    if params.split_method == "exact" and not is_auto(params.max_bins):
        raise _no_effect("max_bins", 'exact search has no bins. Use split_method="hist"')
    members: Any = () if params.blend is None or is_auto(params.blend) else params.blend
    noises = [params.threshold_noise, *(member.get("threshold_noise", 0) for member in members)]
    if params.split_method == "exact" and any(noise not in (0, "auto") for noise in noises):
        raise _no_effect("threshold_noise", 'exact search takes the best cut. Use "hist"')
    for name in (name for member in members for name in member):
        if not is_auto(getattr(params, name, "auto")):
            raise _no_effect(name, "a model in blend has its own. Change it there")
    for name, loss in _LOSS_OF.items():
        if not is_auto(getattr(params, name, "auto")) and params.loss != loss:
            raise _no_effect(name, f'it belongs to another loss. Set loss="{loss}"')
    if has_validation and not is_auto(params.validation_fraction):
        raise _no_effect("validation_fraction", "a validation set was passed. Leave out X_val")
    if not may_stop_early(params, has_validation):
        for name in stopping_settings(params):
            raise _no_effect(name, "early stopping is off. Set early_stopping=True")
        if params.scoring is not None and not has_validation:
            raise _no_effect("scoring", "there are no validation rows. Set early_stopping=True")


def check_loss(params: Params, loss: Loss) -> None:
    shift = getattr(params, "quantile_shift", None)
    if isinstance(shift, list | tuple) and len(shift) != loss.n_outputs:
        raise ParameterError(f"quantile_shift needs {loss.n_outputs} numbers, one for each output.")
    if params.l1_regularization and not loss.leaves_from_sums:
        raise _no_effect("l1_regularization", "this loss's leaves are not sums. Use another loss")


def check_warm_start(params: Params, loss: Loss, classes: list[Any], previous: Model) -> None:
    n_rounds = previous.forest.n_rounds
    if isinstance(params.n_estimators, int) and params.n_estimators < n_rounds:
        raise ParameterError(
            f"n_estimators is {params.n_estimators}, but warm_start keeps the {n_rounds} rounds "
            "already fitted. Raise n_estimators, or set warm_start=False."
        )
    earlier = previous.settings
    same = {
        "classes": previous.classes is None or previous.classes.tolist() == classes,
        "outputs": (loss.n_outputs, loss.link) == (previous.forest.n_outputs, previous.link),
        "loss": not isinstance(params.loss, str) or params.loss == earlier["loss"],
        "quantile": np.array_equal(getattr(params, "quantile", 0), earlier.get("quantile", 0)),
        "init": params.init == earlier["init"],
        "multi_strategy": params.multi_strategy in ("auto", earlier["multi_strategy"]),
    }
    for name, is_same in same.items():
        if not is_same:
            raise ParameterError(
                f"warm_start needs the {name} of the earlier fit. Set warm_start=False."
            )


def _no_effect(name: str, cause_and_remedy: str) -> ParameterError:
    return ParameterError(f"{name} cannot take effect: {cause_and_remedy}, or leave out {name}.")
