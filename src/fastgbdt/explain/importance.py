"""How much the trees use each column."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fastgbdt.errors import ParameterError
from fastgbdt.forest import LEAF, Forest

ImportanceKind = Literal["gain", "split"]


def importances(forest: Forest, kind: ImportanceKind = "gain") -> NDArray[np.float64]:
    """Each feature's share of the total gain (all zero without splits), or its number of splits."""
    if kind not in ("gain", "split"):
        raise ParameterError(f"kind must be 'gain' or 'split', not {kind!r}.")
    is_split = forest.nodes["feature"] != LEAF
    gains = forest.nodes["gain"][is_split] if kind == "gain" else None
    totals = np.bincount(forest.nodes["feature"][is_split], gains, forest.n_features).astype(float)
    return totals / totals.sum() if kind == "gain" and totals.any() else totals


def split_features(forest: Forest) -> NDArray[np.int64]:
    """The features that any tree splits on, in rising order."""
    return np.flatnonzero(importances(forest, "split"))


def largest_first(sizes: NDArray[np.float64], limit: int) -> NDArray[np.intp]:
    return np.argsort(-sizes, kind="stable")[:limit]
