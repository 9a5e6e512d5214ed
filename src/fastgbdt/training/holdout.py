"""The internal validation split. It does not depend on how rows are spread over machines."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.draws import row_hashes
from fastgbdt.errors import DataError
from fastgbdt.peers import Peers
from fastgbdt.training.copies import identities
from fastgbdt.training.problem import Problem

_DIGITS = 256
# These keep the draws apart from the others of the same seed.
_STREAM, _COPIES_STREAM = 0x686F6C646F7574, 0x636F70696573


def hold_out(
    problem: Problem, fraction: float, n_folds: int, seed: int, strata: NDArray[np.intp]
) -> list[Problem]:
    """Problems that each validate on other rows: whole queries, or a share of each stratum."""
    table, folds = problem.train, []
    targets, sizes = table.targets, None
    if targets.query_start is None:
        ids = identities(table, strata, seed ^ _COPIES_STREAM)
    else:
        sizes = np.diff(targets.query_start)
        ids, strata = np.arange(len(sizes)), np.zeros(len(sizes), np.intp)
    earlier = np.zeros(len(ids), bool)
    for fold in range(n_folds):
        so_far = choose_share(ids, strata, fraction * (fold + 1), seed, targets.peers)
        held, earlier = so_far & ~earlier, so_far
        held = held if sizes is None else held.repeat(sizes)
        if targets.peers.sum(held.sum()):
            train, validation = (table.take(np.flatnonzero(rows)) for rows in (~held, held))
            folds.append(replace(problem, train=train, validation=validation))
    if not folds:
        raise DataError(
            "There are too few samples or queries to hold some out for early stopping. "
            "Pass a validation set, or set early_stopping=False."
        )
    return folds


def stratum_sizes(strata: NDArray[np.intp], peers: Peers) -> NDArray[np.intp]:
    n_strata = max(peers.gather(int(strata.max(initial=0)))) + 1
    return peers.sum(np.bincount(strata, minlength=n_strata))


def choose_share(
    ids: NDArray[np.int64],
    strata: NDArray[np.intp],
    fraction: float,
    seed: int,
    peers: Peers,
    at_least: int = 1,
) -> NDArray[np.bool_]:
    """Each stratum's share of smallest hashes, always leaving one item out. Equal ids go together.

    They are found a byte at a time from counts, which machines can add up.
    """
    sizes = stratum_sizes(strata, peers)
    n_strata = len(sizes)
    wanted = np.maximum(np.rint(fraction * sizes), at_least).clip(max=np.maximum(sizes - 1, 0))
    keys = row_hashes(ids, seed ^ _STREAM)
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
