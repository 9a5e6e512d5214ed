"""Finds rows that were copied, as by oversampling or a join, so that none judges its original.

Rows also repeat in a random sample. Fresh rows then repeat them too, and the split should reward
a model for knowing them. docs/training.md gives the rules that tell the two apart.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.draws import row_hashes
from fastgbdt.data.matrix import Matrix, SparseRows, take_rows
from fastgbdt.training.problem import Table

Hashes = NDArray[np.uint64]

SAMPLE = 40  # times √rows: then about 16 pairs show, if one row in a hundred is a copy
LEAST_PAIRS = 5
BEYOND_CHANCE = 10  # how much more often than by chance rows must match, and their targets too
MOST_MATCHES = 1 / 30  # of all pairs; with more, there are too few distinct rows to split
ROWS_COUNTED = 1 << 16
LEAST_ROWS = 10  # of a class, to say whether it was copied
MOST_COPIES = 10  # of one row; a table of more is taken for a list of cases that all recur
SPIKE = 4
CELLS_AT_ONCE = 1 << 16


def identities(table: Table, strata: NDArray[np.intp], seed: int) -> NDArray[np.int64]:
    """A number for each row, which only its copies share."""
    if not _repeats_beyond_chance(table, seed):
        return table.row_ids
    hashes = _hash_halves(table.matrix).sum(axis=0).view(np.int64)
    # Drawn by their values, so that all of a row's copies are counted or none is.
    rows = _draw(hashes, ROWS_COUNTED / table.total_rows(), seed)
    drawn, strata = np.hstack(table.targets.peers.gather(np.array([hashes[rows], strata[rows]])))
    _, _, which, counts = np.unique_all(drawn)
    were_copied = _has_spike(counts) or _is_oversampled(counts[which] > 1, strata)
    return hashes if were_copied else table.row_ids


def _draw(ids: NDArray[np.int64], share: float, seed: int) -> NDArray[np.intp]:
    return np.flatnonzero(row_hashes(ids, seed) <= share * 2.0**64)


def _repeats_beyond_chance(table: Table, seed: int) -> bool:
    """Whether rows match far more often than their halves imply, and then match in target too."""
    rows = _draw(table.row_ids, SAMPLE / math.sqrt(table.total_rows()), seed)
    y = _hash_halves(table.targets.y[:, rows].T).sum(axis=0)
    own = np.vstack([_hash_halves(take_rows(table.matrix, rows)), y])
    even, odd, y = np.hstack(table.targets.peers.gather(own))
    matches, n_pairs = _equal_pairs(even + odd), math.comb(len(y), 2)
    if not LEAST_PAIRS <= matches <= MOST_MATCHES * n_pairs:
        return False
    by_chance = _equal_pairs(even) * _equal_pairs(odd) / n_pairs
    conflicts = matches - _equal_pairs(even + odd + row_hashes(y.view(np.int64), seed))
    conflicts_by_chance = matches * (1 - _equal_pairs(y) / n_pairs)
    return matches >= BEYOND_CHANCE * by_chance and BEYOND_CHANCE * conflicts <= conflicts_by_chance


def _has_spike(counts: NDArray[np.intp]) -> bool:
    """In any random sample, if f(k) rows occur k times, then k! f(k) is log-convex in k."""
    f = np.bincount(counts, minlength=MOST_COPIES + 2).astype(np.float64)
    k = np.arange(2, MOST_COPIES + 1)
    return bool((k * f[k] ** 2 > SPIKE * (k + 1) * (f[k - 1] + 3) * (f[k + 1] + 3)).any())


def _is_oversampled(has_copy: NDArray[np.bool_], strata: NDArray[np.intp]) -> bool:
    """Whether most rows of one class have a copy, and hardly any of another."""
    sizes = np.bincount(strata)
    shares = np.bincount(strata, has_copy)[sizes >= LEAST_ROWS] / sizes[sizes >= LEAST_ROWS]
    return bool((shares > 0.5).any() and (shares < 0.1).any())


def _equal_pairs(hashes: Hashes) -> int:
    counts = np.unique_counts(hashes).counts
    return int((counts * (counts - 1)).sum()) // 2


def _hash_halves(matrix: Matrix) -> Hashes:
    """Of each row's even columns, and of its odd ones: (2, rows). Their sum hashes the row."""
    n_rows, n_columns = matrix.shape
    hashes = np.zeros((2, n_rows), np.uint64)
    if isinstance(matrix, SparseRows):
        rows = np.arange(n_rows).repeat(np.diff(matrix.row_start))
        np.add.at(hashes, (matrix.columns & 1, rows), _hash_cells(matrix.values, matrix.columns))
        return hashes
    step = CELLS_AT_ONCE // n_columns + 1
    for first in range(0, n_rows, step):
        cells = _hash_cells(matrix[first : first + step], np.arange(n_columns))
        hashes[:, first : first + step] = cells[:, ::2].sum(axis=1), cells[:, 1::2].sum(axis=1)
    return hashes


def _hash_cells(values: NDArray[Any], columns: NDArray[Any]) -> Hashes:
    """Zero hashes to zero, so that a sparse table is split as its dense twin is."""
    numbers = values.astype(np.float64)
    numbers[np.isnan(numbers)] = np.nan  # which has many bit patterns
    keys = numbers.view(np.int64) ^ row_hashes(columns.astype(np.int64), 0).view(np.int64)
    return row_hashes(keys.ravel(), 0).reshape(keys.shape) * (numbers != 0)
