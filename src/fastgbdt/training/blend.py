"""The mean of several boosted models, grown in turns so that it is one sum of trees."""

from collections.abc import Sequence

from fastgbdt.data.targets import Targets
from fastgbdt.forest import Forest
from fastgbdt.losses.base import Loss
from fastgbdt.training.booster import Booster


class Blend:
    """Used like a Booster. Each member fits its own residuals, and takes turns by its pace."""

    def __init__(
        self,
        members: Sequence[Booster],
        paces: Sequence[int],
        targets: Targets,
        loss: Loss,
        n_threads: int,
    ):
        self._members, self._paces, self._turns = members, paces, [0] * len(members)
        self._targets, self._loss, self._n_threads = targets, loss, n_threads
        self.start, self.train_loss = members[0].start, members[0].train_loss
        self._scores = members[0].scores.copy()
        for member in members:
            member.join(self._scores, len(members))

    @property
    def finished(self) -> bool:
        return all(member.finished for member in self._members)

    def boost(self) -> Forest:
        """Run a round of the member that is furthest behind, and return its part of the mean."""
        members, turns = self._members, self._turns
        running = [i for i, member in enumerate(members) if not member.finished]
        due = min(running, key=lambda i: (turns[i] + 0.5) / self._paces[i])
        turns[due] += 1
        trees = members[due].boost()
        self.train_loss = self._loss.mean_loss(self._targets, self._scores, self._n_threads)
        return trees
