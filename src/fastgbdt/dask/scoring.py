"""What each worker does to score a model on its rows."""

from collections.abc import Sequence

from fastgbdt.dask.member import Member
from fastgbdt.dask.shares import Share, assemble
from fastgbdt.estimators.score import score
from fastgbdt.model import Model


def score_share(model: Model, member: Member, shares: Sequence[Share]) -> None:
    [given] = assemble(shares, member.peers)
    member.result = score(model, given, member.n_threads)
