"""Where results go: whole or not at all, and never over an input."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastgbdt.cli.source import Source
from fastgbdt.errors import ParameterError
from fastgbdt.formats.atomic import atomic_write

FORMULA = r"^(\s*[=+@-]|[\t\r])"
SIGNED_NUMBER = r"^\s*[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?\s*$"


def check_output(path: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, a place that cannot be written or that is one of the inputs."""
    if path is None:
        return
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise ParameterError(f"The output {path} must be a file in a folder that exists.")
    target = os.path.realpath(path)
    for other in filter(None, inputs):
        if os.path.isfile(target) and os.path.samefile(target, other):
            raise ParameterError(f"The output {path} would overwrite {other}. Choose another.")


def note_empty_rows(source: Source) -> None:
    if source.n_empty_rows:
        print(f"Left out {source.n_empty_rows:,} empty rows of {source.path}.", file=sys.stderr)


def write_tables(tables: Iterator[pa.Table], path: str | None) -> None:
    """Write one table or more, which have the same columns, as a single file."""
    first = next(tables)
    with _destination(path) as file:
        if path is not None and path.lower().endswith(".parquet"):
            with pq.ParquetWriter(file, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
            return
        file.write(_lines(pa.array([name]) for name in first.column_names))
        for table in chain([first], tables):
            file.write(_lines(column.combine_chunks() for column in table.columns))


@contextmanager
def _destination(path: str | None) -> Iterator[IO[bytes]]:
    if path is not None and (os.path.isfile(path) or not os.path.exists(path)):
        with atomic_write(path) as file:
            yield file
        return
    # What goes into a pipe cannot be taken back, and the last row may yet be an error.
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        if path is None:
            shutil.copyfileobj(spool, sys.stdout.buffer)
            return
        with open(path, "wb") as stream:
            shutil.copyfileobj(spool, stream)


def _lines(columns: Iterable[pa.Array]) -> Any:
    """CSV with only the quotes that it needs; Arrow's own writer quotes all text."""
    rows = pc.binary_join_element_wise(*map(_fields, columns), ",", null_handling="replace")
    lines = pc.binary_join_element_wise(rows, "\n", "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _fields(column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    # A spreadsheet would run such text, and shows it as it is after an apostrophe.
    formula = pc.and_not(
        pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, SIGNED_NUMBER)
    )
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[",;\t\r\n]'), quoted, text)
