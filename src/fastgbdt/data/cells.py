"""One column's cells, in one of two forms that no longer depend on the library they came from."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import compress, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.cells import factorize_objects
from fastgbdt.data import scalars
from fastgbdt.data.scalars import TIME_KINDS, Clock, Kind
from fastgbdt.data.schema import NUMERIC_KINDS, Column
from fastgbdt.errors import DataError
from fastgbdt.limits import MAX_LEVELS, check_limit

EXACT_IN_FLOAT32 = 2**24
EXACT_IN_FLOAT64 = 2**53
_NUMBER_TYPES = {int, float, Decimal} | {np.dtype(code).type for code in "bhilqBHILQefd"}


@dataclass(eq=False, slots=True)
class Labels:
    """Cell `i` is `labels[codes[i]]`, or missing where the code is -1."""

    codes: NDArray[Any]
    labels: list[Any]  # may repeat, be missing or go unused
    kind: Kind = "category"
    clock: Clock = "naive"

    def as_labels(self) -> "Labels":
        return self

    def levels(self, rows: NDArray[np.intp] | None) -> tuple[Any, ...]:
        labels = list(compress(self.labels, self._used(rows).tolist()))
        check_limit(len(labels), MAX_LEVELS, "categories")
        return scalars.sorted_levels(labels)

    def _used(self, rows: NDArray[np.intp] | None = None) -> NDArray[np.bool_]:
        used = np.zeros(len(self.labels) + 1, dtype=bool)
        used[self.codes if rows is None else self.codes[rows]] = True
        return used[:-1]

    def fits_float32(self) -> bool:
        return False

    def write(self, column: Column, out: NDArray[Any]) -> None:
        table = np.full(len(self.labels) + 1, np.nan, dtype=out.dtype)
        types = set(map(type, self.labels))
        if column.kind == "category" and (types, column.families) in _LOOKED_UP_AS_THEY_ARE:
            table[:-1] = list(map(column.codes.get, self.labels, repeat(np.nan)))
        else:
            used = np.flatnonzero(self._used())
            table[used] = [column.encode(self.labels[code]) for code in used.tolist()]
        table.take(self.codes, out=out, mode="wrap")


_LOOKED_UP_AS_THEY_ARE = (({str}, {"text"}), ({int}, {"number"}))


@dataclass(eq=False, slots=True)
class Numbers:
    """Cells on a scale. A cell is missing where it is NaN or marked in `missing`."""

    values: NDArray[Any]
    kind: Kind = "number"
    clock: Clock = "naive"
    missing: NDArray[np.bool_] | None = None  # apart, so that large integer ids stay exact

    def as_labels(self) -> Labels:
        distinct, codes = _factorize_numbers(self.values)
        if self.missing is not None:
            codes[self.missing] = -1
        labels = distinct.tolist()
        if self.kind in TIME_KINDS:
            labels = [
                scalars.from_seconds(x, self.kind, self.clock) if x == x else None for x in labels
            ]
        return Labels(codes, labels)

    def fits_float32(self) -> bool:
        values = self.values
        if values.dtype.kind == "f":
            return values.itemsize <= 4
        if values.itemsize <= 2 or not len(values):
            return True
        return int(values.min()) >= -EXACT_IN_FLOAT32 and int(values.max()) <= EXACT_IN_FLOAT32

    def write(self, column: Column, out: NDArray[Any]) -> None:
        if column.kind == "category":
            return self.as_labels().write(column, out)
        out[:] = self.values
        if self.missing is not None:
            out[self.missing] = np.nan
        if self.kind != column.kind or self.clock != column.clock:
            self._check_against(column, out)

    def _check_against(self, column: Column, written: NDArray[Any]) -> None:
        if self.kind in NUMERIC_KINDS and column.kind in NUMERIC_KINDS:
            return
        present = written[~np.isnan(written)]
        if len(present):  # libraries give any type to a column of nulls
            example = Column(None, self.kind, clock=self.clock).format(present[0])
            column.check_kind(self.kind, self.clock, example)


Cells = Labels | Numbers


def _factorize_numbers(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Candidate values and each cell's place among them. Small whole numbers need no sort."""
    if len(values) and values.dtype.kind in "iuf":
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        if low > -EXACT_IN_FLOAT64 and high < EXACT_IN_FLOAT64 and high - low < len(values):
            candidates = np.arange(int(low), int(high) + 1)
            if values.dtype.kind != "f":
                codes = np.empty(len(values), dtype=np.int32)
                np.subtract(values, int(low), out=codes, dtype=np.int64, casting="unsafe")
                return candidates, codes
            missing = np.isnan(values)
            whole = np.where(missing, int(low), values).astype(np.intp)
            if ((whole == values) | missing).all():
                whole -= int(low)
                whole[missing] = -1
                return candidates, whole
    return np.unique(values, return_inverse=True)


def read_numpy(array: NDArray[Any], clock: Clock = "naive") -> Cells:
    """The cells of a 1-D array of any dtype."""
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        return _read_masked(array.data, np.ma.getmaskarray(array))
    kind = array.dtype.kind
    if kind in "iuf":
        return Numbers(array)
    if kind == "b":
        return Numbers(array, "boolean")
    if kind in "Mm":
        return Numbers(scalars.to_seconds(array), "datetime" if kind == "M" else "duration", clock)
    return read_objects(array.tolist())


def _read_masked(data: NDArray[Any], mask: NDArray[np.bool_]) -> Cells:
    if data.dtype.kind not in "biufMm":
        return read_objects(np.where(mask, np.array(None), data.astype(object)).tolist())
    cells = read_numpy(data)
    assert isinstance(cells, Numbers)
    cells.missing = mask
    return cells


def read_objects(objects: list[Any]) -> Cells:
    """The cells of a list of Python values, whose kind is whatever they have in common."""
    has_text = str in map(type, objects[:100])  # spares most text columns a pass
    types = set() if has_text else set(map(type, objects)) - {type(None)}
    if types and types <= _NUMBER_TYPES:
        try:
            values = np.array(objects, dtype=np.float64)
            if types == {float} or not (np.abs(values) >= EXACT_IN_FLOAT64).any():
                return Numbers(values)
        except (OverflowError, ValueError):
            pass  # the values are judged one by one below
    try:
        codes, labels = factorize_objects(objects)
    except TypeError:  # something unhashable: let its type be refused by name
        objects = [None if scalars.is_missing(value) else value for value in objects]
        _common_kind(objects)
        codes, labels = factorize_objects(objects)
    if set(map(type, labels)) == {str}:
        return Labels(codes, labels)
    return Labels(codes, labels, *_common_kind(labels))


def _common_kind(values: list[Any]) -> tuple[Kind, Clock]:
    measures = [scalars.measure(value) for value in values if not scalars.is_missing(value)]
    kinds = {kind for kind, _, _ in measures}
    clocks = {clock for _, _, clock in measures}
    if kinds == set(NUMERIC_KINDS):
        return "number", "naive"
    if len(kinds) != 1:
        return "category", "naive"
    if clocks >= {"naive", "zoned"}:
        raise DataError("some of its datetimes have a time zone and some none. Give all a zone.")
    return kinds.pop(), "zoned" if "zoned" in clocks else min(clocks)
