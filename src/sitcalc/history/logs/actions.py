"""The actions that the rows of a log stand for."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError
from sitcalc.files import as_query_error, read_lines
from sitcalc.history.history import GAP, History, check_length, filled
from sitcalc.history.logs.arithmetic import computed
from sitcalc.history.logs.cells import Cell, Word, values
from sitcalc.history.logs.row import Pattern, Row
from sitcalc.history.logs.table import CsvFile, Frame, Table, plain
from sitcalc.history.numerals import Numerals, encode
from sitcalc.history.rows import Positions, joined, symbol
from sitcalc.history.texts import from_texts

_NO_ACTION_COLUMN = ' Say which actions a row stands for, as in row="gps(east, north)" (--row).'


def histories(
    source: Any, text: str | None, decimal: str | None, is_live: bool
) -> Iterator[History]:
    """One history for the whole log, or one for each row if it `is_live`. `text` is the row."""
    if decimal not in (None, ".", ","):
        raise QueryError(f"the decimal mark is '.' or ',', not {decimal!r}")
    row = None if text is None else Row(text)
    with as_query_error():
        log = _opened(source, {"action"} if row is None else row.names, is_live)
        header = log.header
        if row is None:
            patterns = []
            first = header.column("action", advice=_NO_ACTION_COLUMN, is_written=False)
            used = list(range(first, len(header.names)))
        else:
            patterns = row.patterns(header)
            used = sorted({column for pattern in patterns for column in pattern.columns})
        for table in log.tables(used):
            check_length(len(table.labels))
            if row is None:
                history, rows = _by_action_column(table, decimal)
            else:
                history, rows = _by_patterns(table, patterns, decimal)
            if isinstance(log, CsvFile):
                lines = np.array(table.labels, np.intp)[rows]
                history = replace(history, path=header.source, lines=lines)
            yield replace(history, is_logged=True, is_padded=row is None)


def _opened(source: Any, wanted: set[str], is_live: bool) -> CsvFile | Frame:
    if isinstance(source, io.TextIOBase):
        return CsvFile(str(getattr(source, "name", "the log")), iter(source), wanted, is_live)
    if not isinstance(source, str | os.PathLike):
        return Frame(source)
    path = os.fspath(source)
    return CsvFile(path, read_lines(path), wanted, is_live)


def _by_patterns(
    table: Table, patterns: Sequence[Pattern], decimal: str | None
) -> tuple[History, Positions]:
    """The history, and the row that each of its actions comes from."""
    cells = {column: values(table, column, decimal) for column in table.columns}
    has_value = {c: np.array([cell is not None for cell in cells[c]], bool) for c in cells}
    is_kept = np.ones((len(table.labels), len(patterns)), bool)
    for kind, pattern in enumerate(patterns):
        if pattern.columns:
            is_kept[:, kind] = np.any([has_value[column] for column in pattern.columns], axis=0)
    rows, kinds = is_kept.nonzero()
    check_length(len(rows))
    parts = []
    for kind, pattern in enumerate(patterns):
        positions, chosen = np.flatnonzero(kinds == kind), is_kept[:, kind].tolist()
        arguments = [list(compress(computed(a, table, cells), chosen)) for a in pattern.arguments]
        parts.append((positions, _filled_in(pattern.shape, arguments, len(positions))))
    return joined(parts, len(rows)), rows


def _by_action_column(table: Table, decimal: str | None) -> tuple[History, Positions]:
    """Each action gives the columns a meaning of its own, so its rows are read together."""
    first, *others = table.columns
    names, codes = encode(list(map(plain, table.columns[first])))
    is_kept = codes != (names.index("") if "" in names else -1)
    by_name = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    places, parts = is_kept.cumsum() - 1, []
    for name, rows in zip(names, by_name, strict=False):
        group = table.only(rows.tolist())
        arguments = [values(group, column, decimal) for column in others]
        while arguments and arguments[-1].count(None) == len(rows) and not _is_name(name):
            arguments.pop()
        if _is_name(name):
            listed = f"({', '.join([GAP] * len(arguments))})" if arguments else ""
            functor = symbol(name.lower() if name[0].isupper() else name)
            parts.append((places[rows], _filled_in(functor + listed, arguments, len(rows))))
        elif arguments:
            row = next(row for row, cell in enumerate(arguments[-1]) if cell is not None)
            raise group.fault(row, [first], "the row has arguments, but no name of an action")
        elif name:
            parts.append((places[rows], from_texts([name] * len(rows))))
    return joined(parts, int(is_kept.sum())), np.flatnonzero(is_kept)


def _is_name(cell: str) -> bool:
    """Rather than nothing, or a whole action such as `slide(3, _)`."""
    return bool(cell) and "(" not in cell


def _filled_in(shape: str, arguments: Sequence[Sequence[Cell]], count: int) -> History:
    """`count` actions of one shape. Words go into the shapes, and numbers into their gaps."""
    check_deadline()
    words = [
        ["_" if cell is None else cell if type(cell) is Word else GAP for cell in cells]
        for cells in arguments
    ]
    variants, order = encode(list(zip(*words, strict=True)) if words else [()] * count)
    slots = np.array([variant.count(GAP) for variant in variants], np.intp)[order]
    by_row = chain.from_iterable(zip(*arguments, strict=True))
    items = [cell for cell in by_row if cell is not None and type(cell) is not Word]
    shapes = [filled(shape, variant) for variant in variants]
    return History(shapes, order, slots.cumsum() - slots, Numerals(items))
