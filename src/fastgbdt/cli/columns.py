"""Decides what each column of text holds, from all of its cells, and never by a guess."""

from argparse import Namespace
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastgbdt.cli import cells
from fastgbdt.cli.arguments import flag_of
from fastgbdt.cli.cells import ONLY_WAY, PARSERS, YEAR_FIRST
from fastgbdt.cli.source import Source
from fastgbdt.cli.totals import find_totals
from fastgbdt.errors import DataError

# Besides the kinds in PARSERS, a column can be asked for as one of these.
ANY = "any"
LABELS = "labels"  # numbers if all of them are, so that 1 and 1.0 are one label; else text
TEXT = "text"

PROBE = 1000  # cells that are tried before a whole column is
MAX_STRAYS = 5  # distinct cells that can spoil a column of quantities, and not make it text
MANY = 20  # distinct whole numbers that make a column one of quantities
OPTION = {"number": "decimal", "datetime": "date_order"}
AS_LABELS = "or, if these are labels, name the column in --categorical-features"


@dataclass(frozen=True)
class Readings:
    """A column's values under each convention that fits all of its cells."""

    kind: str
    text: Any
    ways: dict[str, Any]
    rows: Any = None  # each row's place in `text`; None if `text` is the rows


class Converter:
    """Gives a file's text columns their types, a batch at a time or all at once.

    Where a column can be read in two ways, the choice falls to the command's option, then to the
    file's other rows and columns, then to the file that the model was trained on.
    """

    def __init__(
        self, source: Source, options: Namespace, trained: Mapping[str, str], n_threads: int
    ) -> None:
        self._source, self._n_threads = source, n_threads
        # Another separator means that another program wrote the file.
        self._trained = trained if trained.get("separator") == source.separator else {}
        self._missing = ["", *options.missing]
        self._given = {kind: getattr(options, name) for kind, name in OPTION.items()}
        # Where the year is, for each spelling of a date that has two digits at both ends.
        self._years: dict[str, str] = {}
        self._given_year = options.date_order and "year-last"
        if options.date_order == YEAR_FIRST:  # says nothing about 01/02/2024
            self._given["datetime"], self._given_year = None, YEAR_FIRST
        self._possible: dict[tuple[int, str], set[str]] = {}

    def conventions(self) -> dict[str, str]:
        """What was given or shown, as `trained` for later files; empty if they need none of it."""
        found = {
            kind: [given] if given else self._shown(kind) for kind, given in self._given.items()
        }
        known = {kind: ways[0] for kind, ways in found.items() if len(ways) == 1} | self._years
        separator = self._source.separator
        is_usual = known == {"number": "."} and separator != ";" and not self._given["number"]
        return known | {"separator": separator} if known and separator and not is_usual else {}

    def _shown(self, kind: str) -> list[str]:
        settled = (w for (_, k), w in self._possible.items() if k == kind and len(w) == 1)
        return sorted(set().union(*settled))

    def study(self, table: Mapping[int, Any], kinds: Mapping[int, str]) -> dict[int, Readings]:
        """Read the text columns in every way that fits, and note which ways those are."""
        positions = [i for i in kinds if pa.types.is_string(table[i].type)]
        with ThreadPoolExecutor(self._n_threads) as pool:
            found = list(pool.map(lambda i: self._readings(i, table[i], kinds[i]), positions))
        for i, readings in zip(positions, found, strict=True):
            if readings.kind in OPTION:
                possible = self._possible.setdefault((i, readings.kind), set(readings.ways))
                possible &= set(readings.ways)
                if not possible:
                    raise self._error(i, f"it mixes two ways to write a {readings.kind}. Use one.")
        return dict(zip(positions, found, strict=True))

    def convert(self, table: Mapping[int, Any], kinds: Mapping[int, str]) -> dict[int, Any]:
        """The columns in `kinds`. Those that have a type already stay as they are."""
        columns = {i: table[i] for i in kinds}
        for i, readings in self.study(table, kinds).items():
            values = readings.ways[self._choose(i, readings)]
            if (
                kinds[i] == ANY
                and pc.all(pc.is_null(values, nan_is_null=True), min_count=0).as_py()
            ):
                values = pa.nulls(len(values), pa.string())  # no kind, so any may come later
            columns[i] = values if readings.rows is None else values.take(readings.rows)
        # Only a whole file comes in chunks, and only text can be a spreadsheet's.
        if self._source.separator and all(isinstance(table[i], pa.ChunkedArray) for i in kinds):
            self._check_totals({i: c for i, c in columns.items() if pa.types.is_floating(c.type)})
        return columns

    def _check_totals(self, numbers: Mapping[int, Any]) -> None:
        if numbers and (found := find_totals(list(numbers.values()))):
            place, row = found
            raise self._error(
                list(numbers)[place],
                f"data row {row + 1} holds the sum of the rows above, so it is a row of totals. "
                "Remove it and any other summary rows, or move it up if it is data.",
            )

    def _choose(self, i: int, readings: Readings) -> str:
        kind = readings.kind
        ways = sorted(self._possible.get((i, kind), readings.ways))
        first, last = readings.ways[ways[0]], readings.ways[ways[-1]]
        if len(ways) == 1 or not pc.any(differs := pc.not_equal(first, last)).as_py():
            return ways[0]
        example = readings.text.filter(differs)[0].as_py()
        shown = self._shown(kind)
        if len(shown) == 1:
            return shown[0]
        if not shown and kind in self._trained:
            return self._trained[kind]
        if not shown and kind == "number" and self._source.separator != ";" and "," not in example:
            return "."
        flag = flag_of(OPTION[kind])
        raise self._error(
            i, f"{example!r} is ambiguous. Pass {flag} {ways[0]!r} or {flag} {ways[1]!r}."
        )

    def _parsers(self, kind: str) -> dict[str, cells.Parser]:
        given = self._given.get(kind)
        return {given: PARSERS[kind][given]} if given else PARSERS[kind]

    def _has_year_first(self, i: int, text: Any) -> bool:
        """Only a flag, now or at the fit, says so: one mistyped date can make that order fit."""
        short = text.filter(pc.match_substring_regex(text, cells.SHORT_DATE))
        if not len(short):
            return False
        example = short[0].as_py()
        spelling = f"00{example[2]}{'Jan' if example[3].isalpha() else '00'}"
        year = self._given_year or self._trained.get(spelling)
        if not year and (dates := cells.datetimes(text, YEAR_FIRST)).null_count == text.null_count:
            n_years, n_days = (len(pc.unique(part(dates))) for part in (pc.year, pc.day))
            # Year-first is rare without dashes, so there the last field must vary as days do.
            if spelling == "00-00" or n_days > max(MANY, n_years):
                raise self._error(
                    i,
                    f"{example!r} may have its year first or last. Pass --date-order year-first, "
                    f"day-first or month-first, {AS_LABELS}.",
                )
        self._years[spelling] = year or "year-last"
        return year == YEAR_FIRST

    def _readings(self, i: int, text: Any, kind: str) -> Readings:
        if kind in (ANY, LABELS, "number") and (quick := self._bare_numbers(text, kind)):
            return quick
        encoded = text.dictionary_encode()
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        labels = cells.without(cells.tidy(encoded.dictionary), self._missing)
        present = cells.without(labels, cells.MISSING)
        candidates = {ANY: list(PARSERS), LABELS: ["number"], TEXT: []}.get(kind, [kind])
        probe = present.drop_null()[:PROBE]
        for candidate in candidates:
            parsers = self._parsers(candidate)
            if candidate == "datetime" and self._has_year_first(i, present):
                parsers = dict.fromkeys(parsers, partial(cells.datetimes, order=YEAR_FIRST))
            if kind != candidate and len(probe) and not _any_parses(parsers, probe):
                continue
            ways = {way: parse(present) for way, parse in parsers.items()}
            fitting = {w: each for w, each in ways.items() if each.null_count == present.null_count}
            if not fitting:
                closest = min(ways.values(), key=lambda values: values.null_count)
                self._check_strays(i, present, closest, candidate, kind)
                continue
            if candidate == "number" and kind != "number":
                if cells.are_codes(present, next(iter(fitting.values()))):
                    break
                if list(fitting) == [","] and self._commas_in_doubt():
                    if kind == LABELS:
                        break
                    raise self._comma_error(i, present)
            return Readings(candidate, present, fitting, encoded.indices)
        else:
            if kind == ANY:
                self._check_dressed(i, present)
                self._check_zones(i, present, kind)
        return Readings(TEXT, labels, {ONLY_WAY: labels}, encoded.indices)

    def _bare_numbers(self, text: Any, kind: str) -> Readings | None:
        """The common case, without the cost of finding distinct cells."""
        parsers, missing = self._parsers("number"), self._missing + cells.MISSING
        probe = cells.without(text[:PROBE], missing)
        marks = [m for m, parse in parsers.items() if parse(probe).null_count == probe.null_count]
        if not marks or (marks == [","] and self._commas_in_doubt()):
            return None
        values = cells.bare_numbers(text, marks[0]) if len(self._missing) == 1 else None
        if values is None:
            text = cells.without(text, missing)
            values = cells.bare_numbers(text, marks[0])
        if values is None or (len(marks) > 1 and pc.any(pc.match_substring(text, ".")).as_py()):
            return None
        if kind != "number" and cells.are_codes(text, values):
            return None
        return Readings("number", text, dict.fromkeys(marks, values))

    def _check_strays(self, i: int, text: Any, values: Any, candidate: str, asked: str) -> None:
        """A few odd cells must not turn a column of quantities into labels unnoticed."""
        strays = text.filter(pc.and_(text.is_valid(), values.is_null()))
        if candidate == "datetime":
            self._check_zones(i, strays, asked)
        cause = f"{strays[0].as_py()!r:.60} is not a {candidate} like the others. Mend it, "
        if asked == candidate:
            raise self._error(i, f"{cause}or pass it to --missing.")
        n_good = len(values) - values.null_count
        measured = candidate == "datetime" or (
            candidate == "number" and (n_good > MANY or cells.any_match(text, r"^-?\d+[.,]\d+$"))
        )
        few = len(strays) <= MAX_STRAYS and n_good > len(strays)
        if asked == ANY and measured and (few or (candidate == "datetime" and n_good > MANY)):
            raise self._error(i, f"{cause}pass it to --missing, {AS_LABELS}.")

    def _commas_in_doubt(self) -> bool:
        """Where commas part the fields, "1,2" is as likely a list as a number."""
        return self._source.separator == "," and not self._given["number"]

    def _comma_error(self, i: int, text: Any) -> DataError:
        example = text.filter(cells.numbers(text, ".").is_null()).drop_null()[0].as_py()
        return self._error(i, f"{example!r} is ambiguous. Pass --decimal ',' {AS_LABELS}.")

    def _check_dressed(self, i: int, text: Any) -> None:
        if pc.all(pc.match_substring_regex(text, cells.DRESSED_NUMBER)).as_py():
            odd = text.filter(pc.invert(pc.match_substring_regex(text, cells.NUMBER)))
            example = (odd if len(odd) else text.drop_null())[0].as_py()
            raise self._error(
                i, f"{example!r:.60} is not a plain number. Write it like -1234.5 {AS_LABELS}."
            )

    def _check_zones(self, i: int, unread: Any, asked: str) -> None:
        if pc.all(pc.match_substring_regex(unread, cells.TIME_AND_WORD)).as_py():
            raise self._error(
                i,
                f"{unread.drop_null()[0].as_py()!r:.60} is not a datetime with a sure time zone. "
                "Write it like 2024-01-31 13:45, with no zone or one like +01:00, UTC or "
                f"Europe/Paris{f', {AS_LABELS}' if asked == ANY else ''}.",
            )

    def _error(self, i: int, text: str) -> DataError:
        return DataError(f"{self._source.path}, column {self._source.names[i]!r}: {text}")


def _any_parses(parsers: dict[str, cells.Parser], text: pa.Array) -> bool:
    return any(parse(text).null_count < len(text) for parse in parsers.values())
