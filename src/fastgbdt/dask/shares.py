"""Which worker takes which rows. X stays where it is, and its targets and weights come to it."""

import sys
from collections.abc import Sequence
from concurrent.futures import CancelledError
from numbers import Real
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future, futures_of, wait

from fastgbdt.data.tables import is_lazy
from fastgbdt.errors import DataError
from fastgbdt.estimators.lazy import row_blocks
from fastgbdt.peers import Peers
from fastgbdt.training import vectors
from fastgbdt.training.intake import Given

# A worker's rows of one table, as plain containers so that Dask fills in the futures: lists of
# partitions under "X", "y" and "sample_weight", and the rest of `Given` under their own names.
Share = dict[str, Any]
Parts = list[tuple[Future, int]]  # each partition, and its number of rows


def share_out(client: Client, tables: Sequence[Given]) -> dict[str, list[Share]]:
    """A share of each table, for each worker that holds rows of the first."""
    shares: dict[str, list[Share]] = {}
    for given in tables:
        columns = _partitions(client, given)
        parts = columns.pop("X")
        sizes = np.array([size for _, size in parts], np.int64)
        owners = _owners(client, parts, list(shares))
        aligned = {name: _align(client, its, sizes) for name, its in columns.items()}
        aligned["X"] = [[part] for part, _ in parts]
        for address in list(shares) or dict.fromkeys(owners):
            is_own = np.array(owners) == address
            share: Share = {"sample_weight": given.sample_weight}  # unless it has partitions
            for name, pieces in aligned.items():
                share[name] = [piece for i in np.flatnonzero(is_own) for piece in pieces[i]]
            share |= {"suffix": given.suffix, "y_labels": given.labels_of_y()}
            share["part_sizes"] = sizes * is_own
            shares.setdefault(address, []).append(share)
    return shares


def _partitions(client: Client, given: Given) -> dict[str, Parts]:
    """The arguments' partitions that have rows, computed and in the workers' memory."""
    arguments = {"y": given.y, "X": given.X}
    if not (given.sample_weight is None or isinstance(given.sample_weight, Real)):
        arguments["sample_weight"] = given.sample_weight
    if not is_lazy(given.X):
        raise DataError(
            f"X{given.suffix} is a {type(given.X).__name__}, and not a Dask array or frame. "
            "Convert it with dask.array.from_array or dask.dataframe.from_pandas."
        )
    lazy = {name: _as_rows(value, name + given.suffix) for name, value in arguments.items()}
    found = _measure(client, _persist(client, lazy))
    n_rows = {name: sum(size for _, size in parts) for name, parts in found.items()}
    for name in found:
        vectors.check_length(n_rows[name], name + given.suffix, n_rows["y"])
    if not n_rows["X"]:
        raise DataError(f"X{given.suffix} has 0 samples, while a minimum of 1 is required.")
    return found


def _as_rows(value: Any, name: str) -> Any:
    """As a Dask array or frame with whole rows in each partition."""
    if not dask.is_dask_collection(value):
        return da.from_array(vectors.read_array(value, name), -1)
    if not (is_lazy(value) and len(getattr(value, "shape", ()))):
        raise DataError(
            f"{name} must be an array, a frame or a series, with a row for each sample."
        )
    return row_blocks(value)


def _persist(client: Client, collections: dict[str, Any]) -> dict[str, list[Future]]:
    """Those of a kind together, so that what they have in common is computed once.

    Given arrays and frames in one call, Dask may hand each the other's results.
    """
    parts = {}
    for is_array in (True, False):
        kind = {k: v for k, v in collections.items() if isinstance(v, da.Array) == is_array}
        for name, one in zip(kind, client.persist([*kind.values()]) if kind else [], strict=True):
            # Not by `npartitions`, which is stale where Dask's optimiser has joined partitions.
            parts[name] = sorted(futures_of(one), key=lambda part: part.key[1:])
    return parts


def _measure(client: Client, parts: dict[str, list[Future]]) -> dict[str, Parts]:
    """The rows are counted, as an array's declared chunks need not be its real ones."""
    try:
        wait(list(parts.values()))
    except CancelledError as error:
        raise DataError(
            "Dask has lost some partitions. It can when it persists a few columns of Parquet "
            "files: call repartition(npartitions=...) before persist(), or persist all columns."
        ) from error
    sizes = client.gather({name: client.map(_count_rows, its) for name, its in parts.items()})
    return {
        name: [(part, size) for part, size in zip(its, sizes[name], strict=True) if size]
        for name, its in parts.items()
    }


def _count_rows(part: Any) -> int:
    return part.shape[0]


def _owners(client: Client, parts: Parts, allowed: list[str]) -> list[str]:
    """The least loaded worker that has each partition, or the least loaded of all if none does."""
    holders = client.who_has([part for part, _ in parts])
    load = dict.fromkeys(allowed or client.nthreads(), 0)
    owners = []
    for part, size in parts:
        near = [address for address in holders[part.key] if address in load]
        owners.append(min(near or load, key=load.__getitem__))
        load[owners[-1]] += size
    return owners


def _align(client: Client, parts: Parts, sizes: Any) -> list[list[Future]]:
    """For each partition of X, the pieces of `parts` that hold the same rows."""
    aligned: list[list[Future]] = []
    remaining, taken, length = iter(parts), 0, 0
    for wanted in sizes.tolist():
        aligned.append([])
        while wanted:
            if taken == length:
                (part, length), taken = next(remaining), 0
            n = min(wanted, length - taken)
            aligned[-1].append(part if n == length else client.submit(_cut, part, taken, taken + n))
            taken, wanted = taken + n, wanted - n
    return aligned


def _cut(part: Any, start: int, stop: int) -> Any:
    return getattr(part, "iloc", part)[start:stop]


def assemble(shares: Sequence[Share], peers: Peers) -> list[Given]:
    """On a worker: its rows of each table, in one piece."""
    tables = []
    for share in shares:
        whole = dict(share)
        for name, parts in share.items():
            if isinstance(parts, list):
                stand_in = shares[0]["X" if name == "X" else "y"][0]
                whole[name] = _join(parts) if parts else _cut(stand_in, 0, 0)
        if not share["X"] and isinstance(share["sample_weight"], list):
            whole["sample_weight"] = np.empty(0)
        for name in ("y", "sample_weight"):
            _check_order(whole["X"], whole[name], name + share["suffix"])
        tables.append(Given(**whole, peers=peers))
    return tables


def _join(parts: list[Any]) -> Any:
    first = parts[0]
    if len(parts) == 1:
        return first
    if hasattr(first, "iloc"):
        return _join_frames(parts)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(first):
        return sparse.vstack(parts, format="csr")
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)


def _join_frames(parts: list[Any]) -> Any:
    from dask.dataframe.dispatch import concat  # unlike pandas', it keeps categories

    if parts[0].ndim == 1:
        return _join_frames([part.to_frame(0) for part in parts])[0]
    if not all(part.columns.equals(parts[0].columns) for part in parts):
        raise DataError("Partitions differ in their columns. Give all the same, in one order.")
    # Levels of unlike types have no union. A partition with only missing values has such a type.
    dtypes = zip(parts[0].columns, *(part.dtypes for part in parts), strict=True)
    unlike = [name for name, *its in dtypes if len(set(map(_levels_type, its))) > 1]
    if unlike:
        parts = [part.astype(dict.fromkeys(unlike, object)) for part in parts]
    whole = concat(parts, uniform=True, ignore_order=True)
    return whole.astype(dict.fromkeys(unlike, "category")) if unlike else whole


def _levels_type(dtype: Any) -> str | None:
    return repr(dtype.categories.dtype) if hasattr(dtype, "categories") else None


def _check_order(X: Any, column: Any, name: str) -> None:
    """Dask may run a shuffle once for each selection of columns, and in a new order each time."""
    if not (hasattr(X, "iloc") and hasattr(column, "iloc")) or X.index.equals(column.index):
        return
    if X.index.sort_values().equals(column.index.sort_values()):
        raise DataError(
            f"{name} has the same index as its X, but in another order. "
            "Call persist() on the whole frame before you select columns from it."
        )
