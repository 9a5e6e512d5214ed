"""What is to be learned. Each machine in a fit holds one of these, with its own rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.matrix import Matrix, take_rows
from fastgbdt.data.schema import Schema
from fastgbdt.data.targets import Targets
from fastgbdt.peers import Peers


@dataclass(frozen=True, eq=False)
class Table:
    matrix: Matrix
    targets: Targets

    @property
    def row_ids(self) -> NDArray[np.int64]:
        ids = self.targets.row_ids
        return np.arange(self.targets.n_rows) if ids is None else ids

    def total_rows(self) -> int:
        """The rows on all machines."""
        return int(self.targets.peers.sum(self.targets.n_rows))

    def take(self, rows: NDArray[np.intp]) -> "Table":
        """The given rows, which rise and include all or none of each query."""
        whole = self.targets
        query_start = whole.query_start
        targets = Targets(
            y=whole.y.take(rows, axis=1),
            weight=None if whole.weight is None else unit_mean(whole.weight[rows], whole.peers),
            offset=None if whole.offset is None else whole.offset[rows],
            query_start=None if query_start is None else np.unique(rows.searchsorted(query_start)),
            row_ids=self.row_ids[rows],
            peers=whole.peers,
        )
        return Table(take_rows(self.matrix, rows), targets)


@dataclass(frozen=True, eq=False)
class Problem:
    schema: Schema
    train: Table
    validation: Table | None = None  # the caller's own
    classes: NDArray[Any] | None = None
    target_names: tuple[str, ...] | None = None  # set when y has several columns


def unit_mean(weight: NDArray[np.float64], peers: Peers) -> NDArray[np.float64] | None:
    """Positive weights scaled to mean 1 over all machines, or None if they are all equal."""
    ends = np.array(peers.gather((weight.min(initial=np.inf), weight.max(initial=0.0))))
    largest = ends[:, 1].max()
    if ends[:, 0].min() >= largest:
        return None
    weight = weight / largest
    return weight * (peers.sum(len(weight)) / peers.sum(weight.sum()))
