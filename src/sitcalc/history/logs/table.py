"""The header and the cells of a log, from a CSV file as people save it or from a data frame."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError, suggestion
from sitcalc.history.rows import cell_text
from sitcalc.memo import remembered

# A limit: the header must be among the first lines.
MAX_HEADER_LINE = 1_000
# A tuning: how many rows are read between looks at the deadline.
_BATCH = 20_000
# A tuning: how far below a line that has every name a better header is looked for.
_LOOK_AHEAD = 10

# A space comes last, because titles have them too.
_SEPARATORS = ",;\t| "
_COMMENT = re.compile(r"\s*([#%](\s|$)|```)")
_HEADER_MARK = re.compile(r"\A\s*[#%](?!\s*[,;\t|])\s*")
_NUMERIC = re.compile(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*")
_UNIT = re.compile(r"\s*(\(.*\)|\[.*\])$")
_TOTALS = re.compile(r"\s*((grand |sub)?totals?|sum|summe|mean|average|gesamt):?\s*", re.IGNORECASE)


def plain(text: str) -> str:
    """Without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", text.replace("\ufeff", "")).strip()


def _loosely(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


@dataclass(frozen=True)
class Header:
    """The names of a table's columns. `source` is what messages call the table."""

    source: str
    names: Sequence[str]
    line: int = 0
    separator: str = ""

    def matches(self, name: str, is_quoted: bool = False) -> list[int]:
        """The columns that `name` can mean. Letter case counts only to tell quoted names apart."""
        for spelt, keys in self._spellings[not is_quoted :]:
            if (key := spelt(name)) in keys:
                return [index for index, other in enumerate(keys) if other == key]
        return []

    @remembered
    def _spellings(self) -> list[tuple[Callable[[str], str], list[str]]]:
        """The names ever more loosely, and at last without a unit in brackets."""
        ways: list[Callable[[str], str]] = [str, str.casefold, _loosely]
        bare = [_loosely(_UNIT.sub("", name)) for name in self.names]
        return [*((way, list(map(way, self.names))) for way in ways), (_loosely, bare)]

    def column(
        self, name: str, is_quoted: bool = False, advice: str = "", *, is_written: bool = True
    ) -> int:
        """Only a name that `is_written` by the user may have been misspelt."""
        found = self.matches(name, is_quoted)
        if len(found) == 1:
            return found[0]
        place = f"{self.source}: row {self.line}" if self.line else self.source
        if found:
            listed = " and ".join(f"{i + 1} (`{self.names[i]}`)" for i in found)
            differ = len({self.names[i] for i in found}) == len(found)
            fix = "Write the one that you mean in double quotes." if differ else "Rename one."
            raise QueryError(f"{place}: `{name}` could be the columns {listed}. {fix}")
        shown = [other[:40] for other in self.names if other]
        listed = ", ".join(shown[:30]) + (", ..." if len(shown) > 30 else "")
        hint = suggestion(name.casefold(), map(str.casefold, self.names)) if is_written else ""
        raise QueryError(f"{place} has no column `{name}`, only: {listed}.{hint}{advice}")


@dataclass
class Table:
    """Some rows of the columns that are used. `sample` has cells of the others too."""

    header: Header
    columns: dict[int, list[str]]
    labels: list[Any] = field(default_factory=list)
    sample: Sequence[str] = ()

    def fault(self, row: int, columns: Iterable[int], cause: str) -> QueryError:
        names = [f"`{self.header.names[i]}`" if self.header.names[i] else i + 1 for i in columns]
        listed = f"column{'s' * (len(names) > 1)} {', '.join(map(str, names))}"
        return QueryError(f"{self.header.source}: row {self.labels[row]}, {listed}: {cause}")

    def only(self, rows: Sequence[int]) -> Table:
        columns = {i: [cells[row] for row in rows] for i, cells in self.columns.items()}
        return Table(self.header, columns, [self.labels[row] for row in rows], self.sample)


class Frame:
    """A data frame, a structured array, or a dictionary of columns."""

    def __init__(self, frame: Any) -> None:
        keys = frame if isinstance(frame, Mapping) else getattr(frame, "columns", None)
        keys = frame.dtype.names if isinstance(frame, np.ndarray) else keys
        if keys is None:
            kind = type(frame).__name__
            raise QueryError(f"a log is the path of a CSV file or a data frame, not {kind}")
        self._frame, self._keys = frame, list(keys)
        self.header = Header("the log", [plain(str(key)) for key in self._keys])

    def tables(self, used: Collection[int]) -> Iterator[Table]:
        count = len(self._frame[self._keys[0]]) if self._keys else 0
        labels = self._frame.index if hasattr(self._frame, "iloc") else range(count)
        table = Table(self.header, {}, list(labels))
        for index in used:
            table.columns[index] = self._cells(index, table)
        yield table

    def _cells(self, index: int, table: Table) -> list[str]:
        given = self._frame[self._keys[index]]
        if len(given) != len(table.labels):
            raise QueryError(f"the log's column `{self._keys[index]}` has another length")
        if isinstance(dtype := getattr(given, "dtype", None), np.dtype) and dtype.kind in "fiu":
            return list(map(str, given.tolist() if dtype.itemsize == 8 else np.asarray(given)))
        cells = []
        for row, cell in enumerate(given):
            try:
                cells.append(cell_text(cell))
            except QueryError as error:
                raise table.fault(row, [index], str(error)) from None
        return cells


class CsvFile:
    """The header is the line that has the most of `wanted`, and it shows the separator.

    A file that `is_live` is read no further than it must be, and gives a table for each row.
    """

    def __init__(
        self, source: str, lines: Iterator[str], wanted: Collection[str], is_live: bool
    ) -> None:
        head: list[str] = []
        best: Header | None = None
        merit = _Merit(-1, False, False, 0)
        for line in islice(lines, MAX_HEADER_LINE):
            head.append(line)
            check_deadline()
            for separator in _SEPARATORS if line.strip() else "":
                names = _cells(_HEADER_MARK.sub("", line).strip("\r\n "), separator)
                header = Header(source, list(map(plain, names)), len(head), separator)
                if (found := _merit(header, wanted)) > merit:
                    best, merit = header, found
            is_complete = merit.names_found == len(wanted) and merit.has_no_numbers
            if best and is_complete and (is_live or len(head) > best.line + _LOOK_AHEAD):
                break
        if best is None:
            raise QueryError(f"{source} is empty: a log starts with the names of its columns")
        self.header = best
        if len(self.header.names) == 1:
            # Then a comma is in a number or in an action.
            self.header = Header(source, self.header.names, self.header.line, "\t")
        self._lines, self._is_live = chain(head[self.header.line :], lines), is_live

    def tables(self, used: Collection[int]) -> Iterator[Table]:
        table = Table(self.header, {index: [] for index in used})
        rows, last = self._rows(), None
        while batch := list(islice(rows, 1 if self._is_live else _BATCH)):
            check_deadline()
            table.labels += [line for line, _ in batch]
            for index, cells in table.columns.items():
                cells += [row[index] for _, row in batch]
            table.sample = table.sample or [cell for _, row in batch[:200] for cell in row]
            last = batch[-1]
            if self._is_live:
                yield table
                table = Table(self.header, {index: [] for index in used}, [], table.sample)
        if last is not None and not self._is_live:
            self._refuse_totals(*last, table)
        yield table

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line, as wide as the header. Comments and empty rows are left out."""
        header, width = self.header, len(self.header.names)
        strip = str.strip if header.separator == " " else str
        lines = ("" if _COMMENT.match(line) else strip(line) for line in self._lines)
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
        line = header.line + 1
        try:
            for row in reader:
                if (any(map(str.strip, row)) or _is_quoted_blank(row, width)) and not (
                    width > 1 and plain(row[0]) == header.names[0] and self._is_header(row)
                ):
                    yield line, row if len(row) == width else self._fitted(row, line)
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            cause = f"a quotation mark is misplaced or never closed ({error})"
            raise QueryError(f"{header.source}: row {line}: {cause}") from None

    def _is_header(self, row: list[str]) -> bool:
        """Joined files repeat it."""
        return list(filter(None, map(plain, row))) == list(filter(None, self.header.names))

    def _fitted(self, row: list[str], line: int) -> list[str]:
        header, width = self.header, len(self.header.names)
        place = f"{header.source}: row {line}"
        if extra := [i for i in range(width, len(row)) if row[i].strip()]:
            raise QueryError(
                f"{place}, column {extra[0] + 1}: `{row[extra[0]][:40]}` lies beyond the header's"
                f" {width} columns. Name its column, or put quotes around a cell that holds"
                f" {header.separator!r}."
            )
        if header.separator == " ":
            raise QueryError(f"{place} has {len(row)} of {width} cells, and spaces hide which")
        if len(row) == 1 and any(len(_cells(row[0], other)) == width for other in ",;\t|"):
            raise QueryError(f"{place} is not separated by {header.separator!r}, as the header is")
        return row[:width] + [""] * (width - len(row))

    def _refuse_totals(self, line: int, row: list[str], table: Table) -> None:
        width = len(row)
        for index, cell in enumerate(row):
            earlier = table.sample[index::width][: len(table.labels) - 1]
            if _TOTALS.fullmatch(cell) and index not in table.columns and cell not in earlier:
                cause = f"`{cell.strip()}` marks a row of totals, which is no step. Remove the row."
                raise Table(self.header, {}, [line]).fault(0, [index], cause)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _is_quoted_blank(row: list[str], width: int) -> bool:
    """A table of one column has `""` for an empty cell, to tell it from an empty line."""
    return width == 1 and row == [""]


class _Merit(NamedTuple):
    """What makes a line the header, the weightiest first."""

    names_found: int
    has_no_numbers: bool
    is_not_prose: bool
    width: int


def _merit(header: Header, wanted: Collection[str]) -> _Merit:
    return _Merit(
        sum(bool(header.matches(name)) for name in wanted),
        not any(map(_NUMERIC.fullmatch, header.names)),
        header.separator != " ",
        sum(map(bool, header.names)),
    )
