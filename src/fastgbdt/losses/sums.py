"""Weighted sums over the rows of every machine in a fit."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.targets import Targets

Floats = NDArray[np.float64]
T = TypeVar("T")


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Keep the results of `function(targets, *hashables)` for as long as the targets live."""
    results: WeakKeyDictionary[Targets, dict[Any, T]] = WeakKeyDictionary()

    @wraps(function)
    def recall(targets: Targets, *arguments: Any) -> T:
        known = results.setdefault(targets, {})
        if arguments not in known:
            known[arguments] = function(targets, *arguments)
        return known[arguments]

    return recall


def weighted(targets: Targets, values: NDArray[Any]) -> Floats:
    return values if targets.weight is None else values * targets.weight


@remembered
def total_weight(targets: Targets) -> float:
    own = targets.n_rows if targets.weight is None else targets.weight.sum()
    return float(targets.peers.sum(own))


def mean(targets: Targets, values: NDArray[Any]) -> Floats:
    """The weighted mean along the last axis, which runs over the rows."""
    return targets.peers.sum(weighted(targets, values).sum(axis=-1)) / total_weight(targets)


def variance(targets: Targets, values: Floats) -> Floats:
    return mean(targets, (values - mean(targets, values)[:, None]) ** 2)


def own_part_of_mean(targets: Targets, values: NDArray[Any]) -> Floats:
    """What this machine's rows add to `mean`, for a caller that sums it along with more."""
    return weighted(targets, values).sum(axis=-1) / total_weight(targets)


def class_weights(targets: Targets, n_classes: int) -> Floats:
    own = np.bincount(targets.y[0].astype(np.intp), targets.weight, n_classes)
    return targets.peers.sum(own.astype(np.float64))


def anywhere(targets: Targets, holds: NDArray[np.bool_]) -> bool:
    """Whether it holds for some row, so that all machines raise an error or none does."""
    return bool(targets.peers.sum(int(holds.any())))


def offsets(targets: Targets) -> Floats:
    return np.zeros(targets.n_rows) if targets.offset is None else targets.offset
