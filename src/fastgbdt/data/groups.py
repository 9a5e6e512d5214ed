"""Lays binned features out in groups, each summed in one pass over a node's rows.

The layout changes how fast histograms are built, never what they hold.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.packing import interleave, join, to_rows
from fastgbdt._core.table import GROUP, RAW_CELLS_PER_BYTE, address_of
from fastgbdt.data.columns import Arrays, Records

MOST_COLUMNS = 32  # half a cache line of codes
LEAST_COLUMNS = 4
RAW_BYTES = 1 << 19  # of a group's raw cells, which should stay in a core's cache
LEAST_COLUMNS_A_THREAD = 16  # narrower groups spend more on fetching rows than on adding them
CACHED_ROWS = 200_000  # with more, that holds at any width
ROWS_A_SHARED_CODE = 32  # fewer do not repay taking a bundle apart in every node
OPEN_BUNDLES = 3
LEAST_ENTRIES_A_ROW = 4  # in a sparse group, to repay its row starts
EMPTY_CELL = 256


@dataclass
class Bundle:
    """Features that share one column of codes: a code stands for a bin of each."""

    codes: NDArray[Any]
    features: list[int]
    bins: NDArray[Any]  # (features, codes)


def group_features(
    features: Records, n_rows: int, cell_bytes: int, n_threads: int, arrays: Arrays
) -> Records:
    is_sparse = features["code_rows"] != 0
    bundles = _bundle(features, np.flatnonzero(~is_sparse), n_rows, n_threads, arrays)
    groups = []
    for code_size in (1, 2):
        alike = [bundle for bundle in bundles if bundle.codes.itemsize == code_size]
        if alike:
            stride = max(RAW_CELLS_PER_BYTE, *(bundle.bins.shape[1] + 8 for bundle in alike))
            width = min(max(RAW_BYTES // (stride * cell_bytes), LEAST_COLUMNS), MOST_COLUMNS)
            for part in _divide(len(alike), width, n_rows, n_threads):
                chosen = [alike[i] for i in part]
                groups.append(_dense_group(features, chosen, stride, n_threads, arrays))
    if is_sparse.any():
        for part in _divide_sparse(features, np.flatnonzero(is_sparse), n_rows, cell_bytes):
            groups.append(_sparse_group(features, part, n_rows, arrays))
    return np.array(groups, GROUP)


def _bundle(
    features: Records, dense: NDArray[np.intp], n_rows: int, n_threads: int, arrays: Arrays
) -> list[Bundle]:
    """Join features with few bins for as long as few combinations of their bins occur."""
    most_codes = min(n_rows // ROWS_A_SHARED_CODE, 256)
    bundles: list[Bundle] = []
    addresses, sizes = features["codes"].tolist(), features["n_bins"].tolist()
    for feature in sorted(dense.tolist(), key=sizes.__getitem__):
        bins, n_bins = arrays.at(addresses[feature]), sizes[feature]
        for bundle in reversed(bundles[-OPEN_BUNDLES:] if 2 * n_bins <= most_codes else []):
            pairs = join(bundle.codes, bundle.bins.shape[1], bins, n_bins, most_codes, n_threads)
            if pairs is not None:
                bundle.features.append(feature)
                bundle.bins = np.vstack([bundle.bins[:, pairs // n_bins], pairs % n_bins])
                arrays.release(addresses[feature])
                break
        else:
            bundles.append(Bundle(bins, [feature], np.arange(n_bins)[None]))
    return sorted(bundles, key=lambda bundle: bundle.features[0])  # as cells lie in a histogram


def _divide(n_columns: int, width: int, n_rows: int, n_threads: int) -> list[NDArray[np.intp]]:
    """Where rows stay in cache, give each thread the same number of groups."""
    n_groups = -(-n_columns // width)
    if n_rows < CACHED_ROWS:
        even = -(-n_groups // n_threads) * n_threads
        n_groups = max(min(even, n_columns // LEAST_COLUMNS_A_THREAD), n_groups)
    return np.array_split(np.arange(n_columns), n_groups)


def _dense_group(
    features: Records, bundles: list[Bundle], stride: int, n_threads: int, arrays: Arrays
) -> tuple[Any, ...]:
    addresses, raw_starts = features["codes"], features["raw_start"]
    for place, bundle in enumerate(bundles):
        for feature in bundle.features:
            addresses[feature], raw_starts[feature] = address_of(bundle.codes), place * stride
        if len(bundle.features) > 1:
            for feature, bins in zip(bundle.features, bundle.bins, strict=True):
                _share_codes(features[feature], bins, arrays)
    members = np.array(sorted(j for bundle in bundles for j in bundle.features), np.int32)
    sizes = [b.bins.shape[1] if len(b.features) == 1 else EMPTY_CELL + 1 for b in bundles]
    codes = [bundle.codes for bundle in bundles]
    block = arrays.new_codes(len(codes) * len(codes[0]), codes[0].itemsize)
    interleave(codes, arrays.at(block), n_threads)
    return (
        block,
        0,
        arrays.keep(np.array(sizes, np.int32)),
        arrays.keep(members),
        len(members),
        len(bundles),
        stride,
        codes[0].itemsize,
        len(codes[0]),
        len(bundles),
    )


def _share_codes(feature: np.void, bins: NDArray[Any], arrays: Arrays) -> None:
    """Tell a feature which raw cells make up each of its bins. Its commonest bin needs none."""
    n_codes = np.bincount(bins, minlength=feature["n_bins"])
    default = n_codes.argmax()
    n_codes[default] = 0
    codes, unfed = np.flatnonzero(bins != default), np.flatnonzero(n_codes == 0)
    sources = np.empty((len(codes) + len(unfed), 2), np.uint16)
    sources[: len(codes), 0], sources[len(codes) :, 0] = codes, EMPTY_CELL
    sources[: len(codes), 1], sources[len(codes) :, 1] = bins[codes], unfed
    feature["sources"] = arrays.keep(sources[sources[:, 1].argsort()])
    feature["n_sources"], feature["default_bin"] = len(sources), default
    feature["bin_of_code"] = arrays.keep(bins.astype(np.uint8))
    feature["n_bundle_codes"] = len(bins)


def _divide_sparse(
    features: Records, sparse: NDArray[np.intp], n_rows: int, cell_bytes: int
) -> list[NDArray[np.intp]]:
    sparse = sparse[np.argsort(-features["n_codes"][sparse], kind="stable")]
    shares = np.minimum(
        features["n_bins"][sparse] * (cell_bytes / RAW_BYTES),
        features["n_codes"][sparse] / (LEAST_ENTRIES_A_ROW * n_rows + 1),
    )
    ends = np.flatnonzero(np.diff(shares.cumsum().astype(int))) + 1
    return [np.sort(part) for part in np.split(sparse, ends) if len(part)]


def _sparse_group(
    features: Records, members: NDArray[np.intp], n_rows: int, arrays: Arrays
) -> tuple[Any, ...]:
    n_bins, n_codes = features["n_bins"][members], features["n_codes"][members]
    features["raw_start"][members] = n_bins.cumsum() - n_bins
    row_start, cells = to_rows(features[members], n_rows)
    return (
        arrays.keep(cells),
        arrays.keep(row_start),
        arrays.keep(np.array([n_bins.sum()], np.int32)),
        arrays.keep(members.astype(np.int32)),
        len(members),
        1,
        n_bins.sum(),
        cells.itemsize,
        n_codes.max(),
        3 * n_codes.sum() / max(n_rows, 1),
    )
