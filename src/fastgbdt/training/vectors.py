"""Reads what a caller gives per row beside the table: targets, labels, weights and query ids."""

from collections.abc import Mapping
from numbers import Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.errors import DataError
from fastgbdt.limits import MAX_CLASSES
from fastgbdt.peers import Peers

# Past this many classes, labels that hardly repeat are taken for a quantity.
MAX_CLASSES_WITHOUT_REPEATS = 100


def read_array(values: Any, name: str) -> NDArray[Any]:
    """One row per item, with one column or several. Missing values may remain."""
    if values is None:
        raise DataError(
            f"This estimator requires {name} to be passed, but the target {name} is None."
        )
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), None, values.data.astype(object))  # type: ignore[call-overload]
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name} must have the same number of values in every row.") from error
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        array = np.array(values, dtype=object)  # or NaN would become the label "nan"
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise DataError(
            f"{name} must be a dense array with a value per row; got shape {array.shape}."
        )
    return array[:, 0] if array.shape[1:] == (1,) else array


def read_vector(values: Any, name: str, n_rows: int) -> NDArray[Any]:
    array = read_array(values, name)
    if array.ndim != 1:
        raise DataError(f"{name} should be a 1d array, with one value per row; got {array.shape}.")
    check_length(len(array), name, n_rows)
    return array


def check_length(length: int, name: str, n_rows: int) -> None:
    if length != n_rows:
        raise DataError(
            f"Found inconsistent numbers of samples: {name} has {length} rows, and y has {n_rows}."
        )


def finite_numbers(array: NDArray[Any], name: str) -> NDArray[np.float64]:
    if array.dtype.kind == "c":
        raise DataError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind not in "biufO":
        raise DataError(f"{name} must hold numbers, but its type is {array.dtype}. Convert it.")
    try:
        numbers = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} must hold numbers, with none missing: {error}.") from error
    if not np.isfinite(numbers).all():
        raise DataError(
            f"{name} contains NaN, a missing value or infinity. Drop or fill those rows."
        )
    return numbers


def read_weights(values: Any, name: str, n_rows: int, peers: Peers) -> NDArray[np.float64] | None:
    """The weights over their largest, so that no sum or product of them overflows."""
    if values is None:
        return None
    if isinstance(values, Real):
        values = np.full(n_rows, values)
    weights = finite_numbers(read_vector(values, name, n_rows), name)
    if (weights < 0).any():
        raise DataError(f"{name} has a negative weight. Use zero to leave a row out.")
    largest = max(peers.gather(weights.max(initial=0)))
    if not largest:
        raise DataError(
            f"Every weight in {name} is zero. At least one row needs a positive weight."
        )
    return weights / largest


def distinct(array: NDArray[Any], name: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted distinct values, and each row's position among them."""
    if array.dtype.kind in "OT":
        # Hashing is many times faster than sorting every row's Python object.
        items = array.tolist()
        seen = dict.fromkeys(items)
        _refuse_missing(any(map(_is_missing, seen)), name)
        try:
            position = {value: code for code, value in enumerate(sorted(seen))}
        except TypeError as error:
            raise DataError(f"{name} mixes types ({error}). Convert it to one type.") from error
        codes = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
        is_numeric = all(isinstance(value, Real | np.bool_) for value in position)
        values = np.fromiter(position, object, len(position))
        return np.array(values.tolist()) if is_numeric else values, codes
    if array.dtype.kind in "iub" and len(array) and 0 <= array.min() <= array.max() < len(array):
        present = np.bincount(array.astype(np.intp, copy=False)) > 0
        values = np.flatnonzero(present).astype(array.dtype)
        return values, (present.cumsum() - 1).take(array.astype(np.intp, copy=False))
    values = np.unique(array)
    _refuse_missing(bool((values != values).any()), name)
    return values, np.searchsorted(values, array)


def distinct_everywhere(
    array: NDArray[Any], name: str, peers: Peers
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """`distinct`, with the values of all machines."""
    values, codes = distinct(array, name)
    if peers.size == 1:
        return values, codes
    # One more than the limit is enough to have a quantity refused, so no column of y travels.
    parts = peers.gather(values[: MAX_CLASSES + 1])
    merged, places = distinct(np.concatenate([part for part in parts if len(part)] or parts), name)
    return merged, places[sum(map(len, parts[: peers.rank])) :].take(codes, mode="clip")


def _is_missing(value: Any) -> bool:
    differs = value != value  # pandas' NA answers with itself
    return value is None or not isinstance(differs, bool | np.bool_) or bool(differs)


def _refuse_missing(has_missing: bool, name: str) -> None:
    if has_missing:
        raise DataError(f"{name} contains NaN or a missing value. Drop or fill those rows.")


def check_classes(classes: NDArray[Any], n_rows: int) -> None:
    n_classes = len(classes)
    is_numeric = n_classes > 0 and isinstance(classes[0], Number)
    if is_numeric and (finite_numbers(classes, "y") % 1).any():
        raise DataError(
            "Unknown label type: y is continuous, and a classifier needs classes. "
            "Use GBDTRegressor, or turn y into labels."
        )
    if n_classes > max(MAX_CLASSES_WITHOUT_REPEATS, min(n_rows // 2, MAX_CLASSES)):
        raise DataError(
            f"y has {n_classes} distinct values in {n_rows} rows, so it looks continuous. "
            f"The limit is {MAX_CLASSES} classes, and half the rows. "
            "Use GBDTRegressor, or group the labels."
        )
    if n_rows == 0:
        raise DataError("y has 0 samples. A fit needs rows of two classes.")
    if n_classes < 2:
        raise DataError("y has only one class among the rows of positive weight; a fit needs two.")


def codes_of(labels: NDArray[Any], classes: NDArray[Any], name: str) -> NDArray[np.intp]:
    """Each label's position in `classes`, matched by value; -1 where it has none."""
    values, codes = distinct(labels, name)
    if classes.dtype.kind in "Mm":
        values = values.astype(classes.dtype)
    position = {label: code for code, label in enumerate(classes.tolist())}
    return np.array([position.get(value, -1) for value in values.tolist()], np.intp)[codes]


def class_factors(
    class_weight: Mapping[Any, float] | str, classes: NDArray[Any], totals: NDArray[Any]
) -> NDArray[np.float64]:
    """What `class_weight` multiplies each class by, given its total weight. At most 1."""
    if isinstance(class_weight, str):
        return totals.min() / totals
    position = {}
    for code, label in enumerate(classes.tolist()):
        position[label] = position[str(label)] = code  # keys that came through JSON are text
        if isinstance(label, bool):
            position[str(label).lower()] = code
    factors = np.ones(len(classes))
    for label, factor in class_weight.items():
        if label not in position:
            raise DataError(
                f"class_weight names {label!r}, but the classes are {classes.tolist()}."
            )
        factors[position[label]] = factor
    if not factors.any():
        raise DataError("class_weight is zero for every class. Give two of them a positive weight.")
    return factors / factors.max()
