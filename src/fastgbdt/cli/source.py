"""A CSV or Parquet file as batches of Arrow columns, read by DuckDB. CSV cells stay text."""

import glob
import gzip
import io
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastgbdt.cli import cells
from fastgbdt.data.schema import abridged
from fastgbdt.errors import DataError

BATCH_CELLS = 1 << 20
HEADER_SEARCH_ROWS = 50
MAX_REJECTS = 10_000
TOTAL = r"(?i)^\s*(grand )?(totals?|sum):?\s*$"
PARQUET_START = b"PAR1\x15"  # the magic number, and the first field of a page or of the footer
# Left to the sniffer, these would drop rows that start with # and misread a late quote.
DIALECT = """header = false, quote = '"', escape = '"', comment = ''"""


class Source(ABC):
    """A table whose columns are asked for by position."""

    names: list[str]
    separator: str | None = None  # None where the columns have types
    n_empty_rows = 0  # that the latest pass left out

    def __init__(self, path: str, database: duckdb.DuckDBPyConnection) -> None:
        self.path, self._database = path, database

    @abstractmethod
    def batches(self, positions: Sequence[int]) -> Iterator[dict[int, pa.Array]]:
        """The rows in their order, some at a time."""

    def read(self, positions: Sequence[int]) -> dict[int, pa.ChunkedArray]:
        batches = list(self.batches(positions))
        if not batches:
            raise DataError(f"{self.path} has no rows below its header.")
        return {i: pa.chunked_array([batch[i] for batch in batches]) for i in positions}

    @cached_property
    def _positions(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        exact, loose = defaultdict(list), defaultdict(list)
        for i, (name, spelling) in enumerate(zip(self.names, _loosely(self.names), strict=True)):
            exact[name].append(i)
            loose[spelling].append(i)
        return exact, loose

    def matches(self, name: str) -> list[int]:
        """The columns of that name: as it is, or else whatever its case and spacing."""
        exact, loose = self._positions
        return exact.get(name) or loose.get(_loosely([name])[0], [])

    def find(self, name: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise DataError(f"{self.path} has two columns named {name!r}. Rename one.")
        if not found:
            raise DataError(f"{self.path} has no column {name!r}, only {abridged(self.names)}.")
        return found[0]

    def find_all(self, lists: Sequence[str]) -> list[int]:
        """Each item is a column's name, or several with commas between."""
        split = ([text] if self.matches(text) else text.split(",") for text in lists)
        return list(dict.fromkeys(self.find(name) for names in split for name in names))

    def _stream(self, relation: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
        return relation.to_arrow_reader(max(1024, BATCH_CELLS // len(relation.columns)))


def _loosely(names: Sequence[str]) -> list[str]:
    return [name.casefold() for name in cells.tidy(pa.array(names, pa.string())).to_pylist()]


class ParquetSource(Source):
    def __init__(self, path: str, database: duckdb.DuckDBPyConnection) -> None:
        super().__init__(path, database)
        # DuckDB renames columns that differ only in case, and takes durations for integers.
        with open(path, "rb") as file:
            self._stored = pq.read_schema(file)
        self.names = self._stored.names

    def batches(self, positions: Sequence[int]) -> Iterator[dict[int, pa.Array]]:
        table = self._database.read_parquet(_literal(self.path), hive_partitioning=False)
        types = self._stored.types
        for batch in self._stream(table.select(", ".join(f"#{i + 1}" for i in positions))):
            yield {
                i: column.cast(types[i]) if pa.types.is_duration(types[i]) else column
                for i, column in zip(positions, batch.columns, strict=True)
            }


class CsvSource(Source):
    def __init__(
        self,
        path: str,
        database: duckdb.DuckDBPyConnection,
        decoded: str,
        separator: str | None,
        expected: Sequence[str],
    ) -> None:
        """The header is the first row that is mostly filled and has a name in `expected`."""
        super().__init__(path, database)
        self._file = _literal(decoded)
        if not os.path.getsize(decoded):
            raise DataError(f"{path} is empty.")
        wanted = set(_loosely(expected))
        seen: list[str] = []
        # Only the tolerant sniffer copes with a ragged row, and only the strict one with a title.
        for tolerant in (True, False):
            self._sniff(separator, tolerant)
            top = self._database.sql(f"FROM {self._scan('ignore_errors = true')}")
            for number, row in enumerate(top.limit(HEADER_SEARCH_ROWS).fetchall()):
                names = cells.tidy(pa.array([cell or "" for cell in row])).to_pylist()
                if 2 * sum(map(bool, names)) < len(names):
                    continue
                if not expected or wanted.intersection(map(str.casefold, names)):
                    self.names, self._first_row = names, number + 1
                    self._header = _as_names(pa.array(row, pa.string()))
                    return
                seen = max(seen, names, key=len)
        raise DataError(
            f"{path} has no header with {abridged(expected)}; found {abridged(seen)}. Check the "
            "names, and that every quote is closed, or give --separator."
        )

    def _sniff(self, separator: str | None, tolerant: bool) -> None:
        fixed = "" if separator is None else f", delim = {_quoted(separator)}"
        self.separator, self._skip, self._width = self._database.sql(
            f"SELECT Delimiter, SkipRows, len(Columns) FROM sniff_csv({_quoted(self._file)}, "
            f"{DIALECT}, all_varchar = true, sample_size = 2048, ignore_errors = {tolerant}{fixed})"
        ).fetchall()[0]

    def _scan(self, on_errors: str) -> str:
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(self._width))
        return (
            f"read_csv({_quoted(self._file)}, {DIALECT}, delim = {_quoted(self.separator or '')}, "
            f"skip = {self._skip}, columns = {{{columns}}}, auto_detect = false, "
            f"hive_partitioning = false, {on_errors})"
        )

    def batches(self, positions: Sequence[int]) -> Iterator[dict[int, pa.Array]]:
        self.n_empty_rows, above, latest = 0, self._first_row, None
        with self._database.cursor() as cursor:  # has its own table of rejected lines
            scan = self._scan(f"store_rejects = true, rejects_limit = {MAX_REJECTS}")
            for whole in self._stream(cursor.sql(f"FROM {scan}")):
                batch = self._without_empty_rows(whole.slice(min(above, len(whole))))
                batch = self._without_headers(batch)
                above = max(0, above - len(whole))
                if len(batch):
                    latest = batch.column(0)
                    yield {i: batch.column(i) for i in positions}
            rejects = cursor.sql(
                "SELECT line, error_message, trim(csv_line, E' \\t\\n') = '' AS blank "
                "FROM reject_errors ORDER BY blank, line"
            ).fetchall()
        if rejects and (not rejects[0][2] or len(rejects) >= MAX_REJECTS):
            line, cause, _ = rejects[0]
            raise DataError(
                f"{self.path}, line {line}: the row does not fit the header's {self._width} "
                f"fields ({cause.strip(' .')}). Mend it, or quote text that holds the separator."
            )
        if latest is not None:
            self._check_last_row(latest)

    def _check_last_row(self, first_cells: pa.Array) -> None:
        """A spreadsheet's row of totals would pass for one more case, with enormous values."""
        label = first_cells[-1]
        is_total = self._width > 1 and cells.any_match(first_cells[-1:], TOTAL)
        if is_total and 0 < pc.index(first_cells, label).as_py() == len(first_cells) - 1:
            raise DataError(f"{self.path} ends in a row of totals, {label.as_py()!r}. Remove it.")

    def _without_headers(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Files that were joined end to end each bring their header."""
        named = [i for i, name in enumerate(self.names) if name]
        header = self._header.take(pa.array(named, pa.int64()))
        # A single name, or names like 0 and 1, cannot be told from data.
        if len(named) < 2 or not cells.numbers(header, ".").null_count:
            return batch

        if not all(pc.any(pc.is_in(_as_names(batch[i]), header)).as_py() for i in named[:2]):
            return batch
        own = pc.index_in(header, header).to_numpy()
        found = np.column_stack(
            [pc.index_in(_as_names(batch[i]), header).fill_null(-1) for i in named]
        )
        is_header = (np.sort(found) == np.sort(own)).all(axis=1)
        is_mostly = is_header.sum() > len(batch) // 2 + 1
        if is_mostly or (found[~is_header] >= 0).any(axis=0).all():
            return batch  # the names are ordinary values too
        if (found[is_header] != own).any():
            raise DataError(
                f"{self.path} repeats its header with the columns in another order. "
                "Give the joined files one order."
            )
        return batch.filter(~is_header)

    def _without_empty_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """In a table of one column, an empty row is a missing value."""
        if self._width == 1 or not all(column.null_count for column in batch.columns):
            return batch
        filled = batch.filter(reduce(pc.or_, map(pc.is_valid, batch.columns)))
        self.n_empty_rows += len(batch) - len(filled)
        return filled


def _as_names(text: pa.Array) -> pa.Array:
    """A later file's byte order mark stays in its first cell, and keeps the quotes there."""
    return pc.utf8_lower(pc.utf8_trim(text, '\ufeff" \t\N{NO-BREAK SPACE}'))


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _literal(path: str) -> str:
    """Neither a URL nor a pattern."""
    return glob.escape(os.path.realpath(path))


@contextmanager
def open_source(
    path: str, options: Namespace, expected: Sequence[str], n_threads: int
) -> Iterator[Source]:
    with tempfile.TemporaryDirectory(prefix="fastgbdt-") as folder, open(path, "rb") as file:
        try:
            with cells.connect(threads=n_threads, temp_directory=folder) as database:
                if file.peek(5)[:5] == PARQUET_START:
                    yield ParquetSource(path, database)
                    return
                decoded = os.path.join(folder, "decoded.csv")
                _decode(file, path, options.encoding, decoded)
                separator = "\t" if options.separator == "\\t" else options.separator
                yield CsvSource(path, database, decoded, separator, expected)
        except (duckdb.Error, pa.ArrowException) as error:
            raise DataError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None


def _decode(file: io.BufferedReader, path: str, encoding: str, copy: str) -> None:
    """DuckDB wants a regular file in UTF-8, with one kind of line end."""
    stream = gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file
    try:
        with (
            io.TextIOWrapper(stream, encoding) as text,
            open(copy, "w", encoding="utf-8", newline="") as out,
        ):
            shutil.copyfileobj(text, out)
    except UnicodeError:
        raise DataError(
            f"{path} is not Parquet or {encoding.removesuffix('-sig')} text. Save it as CSV in "
            "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except EOFError:
        raise DataError(f"{path} is cut short.") from None
