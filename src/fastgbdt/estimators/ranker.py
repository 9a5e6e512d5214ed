from collections.abc import Sequence
from typing import Any, ClassVar, Self

from fastgbdt.estimators.base import Estimator
from fastgbdt.estimators.fitted import FittedRanker
from fastgbdt.params import RankerParams
from fastgbdt.training.intake import Given
from fastgbdt.training.progress import Callback


class GBDTRanker(FittedRanker, RankerParams, Estimator):
    """Gradient-boosted trees that order the rows of each query by relevance."""

    # Neither method works without qid, so metadata routing sends it unasked.
    __metadata_request__fit: ClassVar = {"qid": True}
    __metadata_request__score: ClassVar = {"qid": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> Self:
        """Learn from relevance grades `y`. `qid` gives each row's query, in any type and order.

        With `X_val`, `y_val` and `qid_val`, training stops when their score does.
        Each callback gets a `Round` after every round, and stops training by returning True.
        """
        validation = Given(X_val, y_val, sample_weight_val, qid_val, suffix="_val")
        return self._fit(Given(X, y, sample_weight, qid), validation, callbacks)
