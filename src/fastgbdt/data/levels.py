"""Orders for the levels of a category that has too many to sort afresh in every node.

An order gives each level a number. Trees cut the numbers like any column, and the cut is stored
as the set of levels below it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fastgbdt._core.draws import row_priorities
from fastgbdt.data.matrix import Matrix, read_column
from fastgbdt.data.schema import Schema
from fastgbdt.data.targets import Targets
from fastgbdt.forest import Forest

MOST_SORTED_LEVELS = 255  # beyond it, a category is split by its orders alone
MANY_LEVELS = 64  # from here on a category also gets orders
N_FOLDS = 8
MOST_ORDERED_OUTPUTS = 8
BY_COUNT, BY_FIRST_OUTPUT = 1, 2  # as `Node.ordering`

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class LevelView:
    """A column made from a category by giving each level a number."""

    column: int
    ordering: int
    numbers: NDArray[np.float32]  # (levels,)
    fold_numbers: NDArray[np.float32] | None  # (folds, levels), each without that fold's targets
    values: NDArray[np.float32]  # (rows,), as training sees them


def has_many_levels(schema: Schema) -> bool:
    return any(len(column.levels) >= MANY_LEVELS for column in schema.columns)


def folds_of(targets: Targets, seed: int) -> NDArray[np.intp]:
    return (row_priorities(targets.n_rows, targets.row_ids, seed)[:-1] % N_FOLDS).astype(np.intp)


def level_views(
    matrix: Matrix, schema: Schema, targets: Targets, residual: Floats, hessian: Floats, seed: int
) -> Iterator[LevelView]:
    """`residual` and `hessian` are (outputs, rows), taken at the constant model."""
    folds, peers = folds_of(targets, seed), targets.peers
    for position, column in enumerate(schema.columns):
        n_levels = len(column.levels)
        if n_levels < MANY_LEVELS:
            continue
        codes = np.fmin(read_column(matrix, position), n_levels).astype(np.intp)  # missing is last
        cells = folds * (n_levels + 1) + codes
        counts = peers.sum(np.bincount(codes, minlength=n_levels + 1))[:-1]
        counts = counts.astype(np.float32)
        yield LevelView(position, BY_COUNT, counts, None, _look_up(counts, codes))
        effects = [
            _level_effects(g, h, cells, n_levels, targets)
            for g, h in zip(residual, hessian, strict=True)
        ]
        for output in np.argsort([-evidence for evidence, _ in effects])[:MOST_ORDERED_OUTPUTS]:
            table = effects[output][1]
            if table is not None:
                ordering, values = BY_FIRST_OUTPUT + int(output), _look_up(table[:-1], cells)
                yield LevelView(position, ordering, table[-1], table[:-1], values)


def _look_up(numbers: NDArray[np.float32], cells: NDArray[np.intp]) -> NDArray[np.float32]:
    missing = np.full((*numbers.shape[:-1], 1), np.nan, np.float32)
    return np.concatenate([numbers, missing], axis=-1).take(cells)


def _level_effects(
    g: Floats, h: Floats, cells: NDArray[np.intp], n_levels: int, targets: Targets
) -> tuple[float, NDArray[np.float32] | None]:
    """How clearly the levels differ and, if they do, their shrunken effects.

    The table has a row for each fold, made from the other folds, and then one from all rows.
    """
    size = N_FOLDS * (n_levels + 1)
    g_sums, h_sums = (
        targets.peers.sum(np.bincount(cells, values, size)).reshape(N_FOLDS, -1)[:, :-1]
        for values in (g, h)
    )
    squares, total_h = targets.peers.sum(np.array([np.square(g).sum(), h.sum()]))
    if not (squares > 0 and h_sums.sum() > 0):
        return 0.0, None
    # Centred, and in units in which noise gives G a variance of H.
    g_sums = (g_sums - h_sums * (g_sums.sum() / h_sums.sum())) / np.sqrt(squares / total_h)
    level_g, level_h = g_sums.sum(axis=0), h_sums.sum(axis=0)
    is_seen = level_h > 0
    excess = (np.square(level_g[is_seen]) / level_h[is_seen]).sum() - is_seen.sum()
    evidence = excess / np.sqrt(2 * is_seen.sum())
    if evidence < 2:
        return evidence, None
    prior = level_h.sum() / excess  # the inverse of the effects' variance
    effects = np.vstack([level_g - g_sums, level_g]) / (
        np.vstack([level_h - h_sums, level_h]) + prior
    )
    # Rounded, so that the order in which machines add cannot part two equal effects.
    return evidence, np.round(effects * np.sqrt(prior), 5).astype(np.float32)


def as_seen_by_fold(forest: Forest, views: list[LevelView], fold: int) -> Forest:
    """The forest with each set cut from an order of these views as a fold's rows met it."""
    nodes, words = forest.nodes.copy(), [forest.set_words]
    for view in views:
        found = np.flatnonzero(
            (nodes["feature"] == view.column) & (nodes["ordering"] == view.ordering)
        )
        if view.fold_numbers is None or not len(found):
            continue
        thresholds, which = np.unique(nodes["threshold"][found], return_inverse=True)
        stored = nodes["set_start"][found, None] + np.arange(nodes["set_size"][found[0]])
        if np.array_equal(_sets(view.numbers, thresholds)[which], forest.set_words[stored]):
            sets = _sets(view.fold_numbers[fold], thresholds)
            nodes["set_start"][found] = sum(map(len, words)) + which * sets.shape[1]
            words.append(sets.ravel())
    return replace(forest, nodes=nodes, set_words=np.concatenate(words))


def with_shared_sets(forest: Forest) -> Forest:
    """The forest with equal sets stored once. An order has few cuts, and each is a large set."""
    if not forest.nodes["ordering"].any():
        return forest
    nodes, words = forest.nodes.copy(), [forest.set_words[:0]]
    for size in np.setdiff1d(nodes["set_size"], 0):
        found = np.flatnonzero(nodes["set_size"] == size)
        sets = sliding_window_view(forest.set_words, size)[nodes["set_start"][found]]
        distinct, which = np.unique(sets.view(f"V{4 * size}").ravel(), return_inverse=True)
        nodes["set_start"][found] = sum(map(len, words)) + which * size
        words.append(distinct.view(np.uint32))
    return replace(forest, nodes=nodes, set_words=np.concatenate(words))


def _sets(numbers: NDArray[np.float32], thresholds: Floats) -> NDArray[np.uint32]:
    padded = np.append(numbers, np.full(-len(numbers) % 32, np.nan))
    return np.packbits(padded <= thresholds[:, None], axis=1, bitorder="little").view("<u4")
