"""The estimators that fit on a cluster."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from fastgbdt.dask.scoring import score_share
from fastgbdt.dask.shares import share_out
from fastgbdt.dask.team import Team, current_client
from fastgbdt.dask.training import Listener, Training
from fastgbdt.data.tables import is_lazy
from fastgbdt.errors import ParameterError, WorkerLostError
from fastgbdt.estimators.base import Estimator
from fastgbdt.estimators.classifier import GBDTClassifier
from fastgbdt.estimators.regressor import GBDTRegressor
from fastgbdt.model import Model
from fastgbdt.params import Params
from fastgbdt.training.fit import seed_for
from fastgbdt.training.intake import Given
from fastgbdt.training.progress import Callback, Progress


class OnCluster(Estimator):
    def _train(
        self,
        params: Params,
        train: Given,
        validation: Given | None,
        previous: Model | None,
        callbacks: Sequence[Callback],
        started: float,
    ) -> None:
        if params.split_method == "exact":
            raise ParameterError(
                'split_method="exact" needs all rows on one machine. Use split_method="hist".'
            )
        # The seed is drawn here, so that the caller's generator moves on.
        params = replace(params, split_method="hist", random_state=seed_for(params, previous))
        with current_client() as client, ExitStack() as stack:
            team = Team(client, share_out(client, [train, validation] if validation else [train]))
            job = Training(params, previous, time.monotonic() - started, bool(callbacks))
            progress = None
            if params.verbose:
                total = params.n_estimators if isinstance(params.n_estimators, int) else None
                progress = stack.enter_context(closing(Progress(total)))
            listener = Listener(callbacks, progress)
            try:
                team.run(job, listener)
            except (KeyboardInterrupt, WorkerLostError) as error:
                self._adopt(result := team.result or listener.checkpoint)
                if result:
                    error.add_note(
                        f"The estimator keeps {self.n_iter_} finished rounds. "
                        "To go on from them, set warm_start=True and call fit again."
                    )
                raise
        self._adopt(team.result)

    def _score(self, X: Any, y: Any, sample_weight: Any, qid: Any = None) -> float:
        if not is_lazy(X):
            return super()._score(X, y, sample_weight, qid)
        job = partial(score_share, self._fitted_model())
        with current_client() as client:
            team = Team(client, share_out(client, [Given(X, y, sample_weight)]))
            team.run(job)
        return team.result


class DaskGBDTRegressor(OnCluster, GBDTRegressor):
    """`GBDTRegressor`, fitted on Dask arrays or frames by the workers that hold their rows."""


class DaskGBDTClassifier(OnCluster, GBDTClassifier):
    """`GBDTClassifier`, fitted on Dask arrays or frames by the workers that hold their rows."""
