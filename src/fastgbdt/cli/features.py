"""Reads a file's columns as those that a model was fitted on."""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastgbdt.cli import cells
from fastgbdt.cli.columns import TEXT, Converter
from fastgbdt.cli.source import Source, open_source
from fastgbdt.data.cells import EXACT_IN_FLOAT64
from fastgbdt.data.encoding import encode
from fastgbdt.data.matrix import Matrix
from fastgbdt.data.schema import Column, abridged
from fastgbdt.errors import DataError
from fastgbdt.model import CONVENTIONS, Model


class KnownColumn:
    """How to read one column of a fitted model."""

    def __init__(self, column: Column) -> None:
        self.kind: str = column.kind if column.kind != "category" else _kind_of_levels(column)
        self.column = column
        if self.kind == TEXT:
            spellings = [str(level) for level in column.levels]
            self.column = replace(column, levels=tuple(spellings))
            self._levels = pa.array(spellings, pa.string())
            self._tidy_levels = cells.tidy(self._levels)

    def match(self, raw: Any, converted: Any) -> Any:
        """Text in the spelling of the model's levels, which may have spaces that we trim."""
        if self.kind != TEXT:
            return converted
        text = converted.cast(pa.string())
        code = pc.coalesce(
            pc.index_in(raw.cast(pa.string()), self._levels), pc.index_in(text, self._tidy_levels)
        )
        return pc.coalesce(self._levels.take(code), text)


def _kind_of_levels(column: Column) -> str:
    if len(column.families) != 1 or column.families & {"text", "bytes"}:
        return TEXT
    if all(isinstance(level, bool) for level in column.levels):
        return "boolean"
    if column.families == {"number"}:
        inexact = any(type(x) is int and abs(x) >= EXACT_IN_FLOAT64 for x in column.levels)
        return TEXT if inexact else "number"
    return min(column.families).removeprefix("zoned ")


class Features:
    """A model's columns in one file."""

    def __init__(self, model: Model, source: Source, converter: Converter) -> None:
        self.source, self.converter = source, converter
        known = [KnownColumn(column) for column in model.schema.columns]
        self._schema = replace(model.schema, columns=tuple(each.column for each in known))
        self._known = dict(zip(_positions(model, source), known, strict=True))
        if len(self._known) < len(known):
            raise DataError(f"Two of the model's columns match the same one of {source.path}.")
        self.kinds = {i: each.kind for i, each in self._known.items()}

    def encode(self, raw: Mapping[int, Any], converted: Mapping[int, Any]) -> Matrix:
        columns = [each.match(raw[i], converted[i]) for i, each in self._known.items()]
        return encode(pa.table(columns, names=self._schema.names), self._schema)


def _positions(model: Model, source: Source) -> list[int]:
    names = model.schema.names
    absent = [name for name in names if not source.matches(name)]
    if not absent:
        return [source.find(name) for name in names]
    if not model.schema.named and len(source.names) == len(names):
        return list(range(len(names)))
    raise DataError(
        f"{source.path} lacks columns that the model was fitted on: {abridged(absent)}. "
        "Add them, empty where a value is unknown."
    )


@contextmanager
def open_features(
    model: Model, path: str, options: Namespace, n_threads: int
) -> Iterator[Features]:
    expected: Sequence[str] = model.schema.names if model.schema.named else []
    with open_source(path, options, expected, n_threads) as source:
        converter = Converter(source, options, model.settings.get(CONVENTIONS, {}), n_threads)
        yield Features(model, source, converter)
