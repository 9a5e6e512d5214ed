"""The internal validation split. It depends on the seed and on row positions, and on no more."""

import numpy as np
from numpy.typing import NDArray

from fastgbdt.errors import DataError
from fastgbdt.peers import Peers
from fastgbdt.training.problem import Table

_DIGITS = 256


def hold_out(
    table: Table, fraction: float, seed: int, strata: NDArray[np.intp]
) -> tuple[Table, Table]:
    """Split into training and validation rows: whole queries, or a share of each stratum."""
    targets = table.targets
    if targets.query_start is None:
        held = _choose(table.row_ids, strata, fraction, seed, targets.peers)
    else:
        sizes = np.diff(targets.query_start)
        queries = np.arange(len(sizes))
        held = _choose(queries, np.zeros_like(queries), fraction, seed, targets.peers).repeat(sizes)
    if not targets.peers.sum(held.sum()):
        raise DataError(
            "There are too few samples or queries to hold some out for early stopping. "
            "Pass a validation set, or set early_stopping=False."
        )
    return table.take(np.flatnonzero(~held)), table.take(np.flatnonzero(held))


def _choose(
    ids: NDArray[np.int64], strata: NDArray[np.intp], fraction: float, seed: int, peers: Peers
) -> NDArray[np.bool_]:
    """Each stratum's share of smallest hashes, always leaving one item out.

    They are found a byte at a time from counts, which machines can add up.
    """
    n_strata = max(peers.gather(int(strata.max(initial=0)))) + 1
    sizes = peers.sum(np.bincount(strata, minlength=n_strata))
    wanted = np.maximum(np.rint(fraction * sizes), 1).clip(max=np.maximum(sizes - 1, 0))
    keys = _hash(ids, seed)
    chosen = np.zeros(len(ids), dtype=bool)
    undecided = np.arange(len(ids))
    for shift in range(56, -1, -8):
        digit = (keys >> np.uint64(shift)).astype(np.uint8)
        counts = np.bincount(strata * _DIGITS + digit, minlength=n_strata * _DIGITS)
        counts = peers.sum(counts).reshape(n_strata, _DIGITS)
        fits = counts.cumsum(axis=1) <= wanted[:, None]
        wanted -= (counts * fits).sum(axis=1)
        edge = fits.sum(axis=1)[strata]
        chosen[undecided[digit < edge]] = True
        if not wanted.any():
            break
        tied = np.flatnonzero(digit == edge)
        undecided, keys, strata = undecided[tied], keys[tied], strata[tied]
    return chosen


def _hash(ids: NDArray[np.int64], seed: int) -> NDArray[np.uint64]:
    """SplitMix64. It is a bijection, so no two rows tie."""
    z = (ids.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15 + (seed ^ 0x686F6C646F7574)
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)
