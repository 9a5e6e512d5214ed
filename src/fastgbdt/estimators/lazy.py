"""Predictions for a Dask array or frame, as a Dask array that is computed when it is needed."""

from typing import Any

import numpy as np

from fastgbdt.data.encoding import encode
from fastgbdt.errors import DataError


def row_blocks(collection: Any) -> Any:
    """The collection with whole rows in each block."""
    is_split = any(n > 1 for n in getattr(collection, "numblocks", ())[1:])
    return (
        collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1)) if is_split else collection
    )


def predict_lazily(scorer: Any, method: str, X: Any) -> Any:
    """`scorer` is a loaded model, which travels once to each worker."""
    import dask.array as da
    from dask import delayed

    if X.ndim != 2:
        raise DataError(f"X must be a 2-D table, but it has {X.ndim} dimension(s).")
    schema = scorer.model_.schema
    is_array = isinstance(X, da.Array)
    # Wrong columns are refused now, and the result's type is learned.
    if not is_array:
        encode(X._meta, schema)
    elif not np.isnan(X.shape[1]):
        encode(np.empty((0, X.shape[1])), schema)
    meta = getattr(scorer, method)(np.empty((0, len(schema.columns))))
    blocks = np.ravel(row_blocks(X).to_delayed())
    sizes = X.chunks[0] if is_array else [np.nan] * len(blocks)
    shared, call = delayed(scorer, traverse=False), delayed(_predict)
    return da.concatenate(
        [
            da.from_delayed(call(shared, method, block), (size, *meta.shape[1:]), meta=meta)
            for block, size in zip(blocks, sizes, strict=True)
        ]
    )


def _predict(scorer: Any, method: str, block: Any) -> Any:
    return getattr(scorer, method)(block)
