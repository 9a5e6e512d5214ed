"""Settings as the dataset and the grower take them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.dataset import BYTE_BINS, Dataset, build_dataset
from fastgbdt.data.edges import EdgeFinder
from fastgbdt.data.levels import LevelView
from fastgbdt.data.matrix import Matrix
from fastgbdt.data.schema import Schema
from fastgbdt.data.targets import Targets
from fastgbdt.limits import MAX_DEPTH
from fastgbdt.training.settings import Settings

ROWS_FOR_BYTE_SLICES = 1 << 17  # below it, one-byte codes save more than finer slices would
MOST_SLICES = 4096
KEPT_HISTOGRAM_BYTES = 1 << 29


@dataclass(frozen=True)
class Rules:
    """`Rules` in _core/growing.pxd."""

    max_depth: int
    max_leaves: int  # 0 for no limit
    min_rows: int
    min_gain: float
    ccp_alpha: float
    l1: float
    l2: float
    features_a_split: int
    interactions: NDArray[np.uint64]
    threshold_noise: float
    histogram_bytes: int


def dataset_for(
    matrix: Matrix,
    schema: Schema,
    targets: Targets,
    views: Sequence[LevelView],
    settings: Settings,
    leaf_width: int,
) -> Dataset:
    if settings.split_method == "exact":
        finder = EdgeFinder(targets, _n_slices(targets.n_rows), True, 0, settings.n_threads)
        n_lanes = 3 * leaf_width + 1
    else:
        finder = EdgeFinder(
            targets, settings.max_bins, False, settings.min_samples_leaf, settings.n_threads
        )
        n_lanes = leaf_width
    return build_dataset(matrix, schema, views, settings.monotonic_cst, finder, 8 * n_lanes)


def _n_slices(n_rows: int) -> int:
    """More slices give tighter bounds but longer scans. Two more may be cut around zero."""
    if n_rows < ROWS_FOR_BYTE_SLICES:
        return min(max(2 * math.isqrt(n_rows), 16), BYTE_BINS - 2)
    return min(math.isqrt(n_rows) * 5 // 4, MOST_SLICES)


def rules_for(dataset: Dataset, settings: Settings) -> Rules:
    columns = dataset.features["column"]
    groups = settings.interaction_cst or ()
    is_member = np.zeros((len(columns), -(-len(groups) // 64) * 64), bool)
    for place, group in enumerate(groups):
        is_member[:, place] = np.isin(columns, group)
    return Rules(
        max_depth=min(settings.max_depth or MAX_DEPTH, MAX_DEPTH),
        max_leaves=min(settings.max_leaf_nodes or 0, 2**30),
        min_rows=settings.min_samples_leaf,
        min_gain=settings.min_split_gain,
        ccp_alpha=settings.ccp_alpha,
        l1=settings.l1_regularization,
        l2=settings.l2_regularization,
        features_a_split=max(int(settings.max_features * len(columns) + 1e-9), 1),
        interactions=np.packbits(is_member, axis=1).view(np.uint64),
        threshold_noise=settings.threshold_noise,
        histogram_bytes=KEPT_HISTOGRAM_BYTES,
    )
