"""A fit on a cluster: what each worker does, and what the client does meanwhile."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastgbdt.dask.member import Member
from fastgbdt.dask.shares import Share, assemble
from fastgbdt.model import Model
from fastgbdt.params import Params
from fastgbdt.threads import thread_count
from fastgbdt.training.fit import Fit
from fastgbdt.training.intake import read_problem
from fastgbdt.training.progress import Callback, Progress, Round

CHECKPOINT_SECONDS = 1.0
CHECKPOINT_SHARE = 0.01  # of the fit's time, at most


@dataclass(frozen=True)
class Training:
    """The job. The first worker reports each round, and now and then the model so far."""

    params: Params
    previous: Model | None
    seconds_spent: float  # by the client, which max_time counts too
    waits_for_client: bool  # after each round, as its callbacks may stop the fit

    def __call__(self, member: Member, shares: Sequence[Share]) -> None:
        started, params = time.monotonic() - self.seconds_spent, self.params
        n_jobs = thread_count(params.n_jobs, member.n_threads)
        params = replace(params, n_jobs=n_jobs, verbose=False)
        fit = self._prepare(params, member, shares)
        checkpoint_due = 0.0

        def report(latest: Round) -> bool:
            nonlocal checkpoint_due
            if member.peers.rank:
                return False
            if (now := time.monotonic()) >= checkpoint_due:
                member.tell(fit.result())
                cost = time.monotonic() - now
                checkpoint_due = now + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
            if self.waits_for_client:
                return member.ask(latest)
            member.tell(latest)
            return False

        shows_pilots = self.params.verbose and not member.peers.rank
        callbacks, watchers = ([report], []) if self.waits_for_client else ([], [report])
        try:
            fit.complete(callbacks, started, member.tell if shows_pilots else None, watchers)
        finally:
            member.result = fit.result()

    def _prepare(self, params: Params, member: Member, shares: Sequence[Share]) -> Fit:
        train, *rest = assemble(shares, member.peers)
        problem = read_problem(params, train, rest[0] if rest else None, self.previous)
        return Fit(params, problem, self.previous)


class Listener:
    """On the client: calls the callbacks, and keeps a model in case no worker survives."""

    def __init__(self, callbacks: Sequence[Callback], progress: Progress | None):
        self._callbacks, self._progress = callbacks, progress
        self.checkpoint: tuple[Model, dict[str, Any]] | None = None

    def __call__(self, news: Any) -> bool | None:
        if isinstance(news, Round):
            if self._progress:
                self._progress.show_round(news)
            votes = [bool(callback(news)) for callback in self._callbacks]
            return any(votes) if votes else None
        if self._progress and isinstance(news, float):
            self._progress.show_pilots(news)
        else:
            self.checkpoint = news
        return None
