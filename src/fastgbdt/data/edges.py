"""Where each column is cut into bins. Every machine finds the same edges."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.binning import cut
from fastgbdt._core.draws import row_priorities
from fastgbdt._core.summary import merge, sample, tally
from fastgbdt.data.columns import Records
from fastgbdt.data.targets import Targets
from fastgbdt.peers import Peers

LEAST_SAMPLE, MOST_SAMPLE = 1 << 13, 1 << 15  # between them, a quarter of the rows
LEAST_SAMPLED_A_BIN = 32
LEAST_TALLIED = 1024  # a column with no more distinct values is counted in full
VALUES_AT_ONCE = 1 << 21  # in the summaries of one batch of columns

# Each column's start and size, and all their rising non-zero values with the count of each.
Summary = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64], NDArray[np.int64]]


@dataclass(frozen=True)
class Edges:
    n_bins: NDArray[np.int32]  # of present values, for each column
    upper: NDArray[np.float64]  # the bins' upper ends, column after column; each ends with +inf
    has_missing: NDArray[np.bool_]


@dataclass(frozen=True)
class EdgeFinder:
    targets: Targets
    max_bins: int
    isolate_zero: bool
    min_rows: int  # no split can use an edge with fewer rows on one side
    n_threads: int

    def find(self, columns: Records) -> Edges:
        peers = self.targets.peers
        priority = row_priorities(self.targets.n_rows, self.targets.row_ids, 0)
        n_rows = peers.sum(self.targets.n_rows)
        room = np.minimum(peers.sum(columns["size"]), self._sample_size(n_rows)).cumsum()
        ends = np.flatnonzero(np.diff(room // VALUES_AT_ONCE)) + 1
        parts = [part for part in np.split(columns, ends) if len(part)]
        batches = [self._find(part, priority, n_rows) for part in parts]
        return Edges(*map(np.concatenate, zip(*batches, strict=True)))

    def _sample_size(self, n_rows: int) -> int:
        usual = min(max(n_rows // 4, LEAST_SAMPLE), MOST_SAMPLE)
        return max(usual, LEAST_SAMPLED_A_BIN * self.max_bins)

    def _find(
        self, columns: Records, priority: NDArray[np.uint32], n_rows: int
    ) -> tuple[NDArray[Any], ...]:
        peers, limit = self.targets.peers, max(LEAST_TALLIED, self.max_bins)
        summary, totals = tally(columns, limit, self.n_threads)
        n_nonzero, n_missing = peers.sum(totals)
        is_crowded = peers.sum(summary[1] < 0) > 0
        summary = _merge(summary, peers)
        is_crowded |= summary[1] > limit
        # Only non-zero values are sampled, so a column that is mostly zero keeps its detail.
        rates = np.where(
            is_crowded, np.minimum(self._sample_size(n_rows) / (n_nonzero + 0.5), 1), 1
        )
        if is_crowded.any():
            room = np.minimum(totals[0, is_crowded], self._sample_size(n_rows) * 5 // 4)
            sampled = sample(columns[is_crowded], priority, rates[is_crowded], room, self.n_threads)
            summary = _overlay(summary, is_crowded, _merge(sampled, peers))
        n_zero = (n_rows - n_nonzero - n_missing).astype(np.float64)
        least_side = np.where(rates == 1, self.min_rows - n_missing, 0.0)
        n_bins, upper = cut(
            summary, n_zero, least_side, rates, self.max_bins, self.isolate_zero, self.n_threads
        )
        return n_bins, upper, n_missing > 0


def _overlay(summary: Summary, where: NDArray[np.bool_], other: Summary) -> Summary:
    if where.all():
        return other
    start, sizes, values, counts = summary
    start[where], sizes[where] = other[0] + len(values), other[1]
    return start, sizes, np.concatenate([values, other[2]]), np.concatenate([counts, other[3]])


def _merge(summary: Summary, peers: Peers) -> Summary:
    if peers.size == 1:
        return summary
    start, sizes, values, counts = summary
    # Merged with nothing, a summary loses its unused room, which need not travel.
    compact = merge(summary, (start, np.zeros_like(sizes), values, counts))
    return peers.reduce(compact, merge)
