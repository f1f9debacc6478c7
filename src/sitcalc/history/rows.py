"""Histories given as tuples, such as the rows of a data frame: `("sonar", 8.1)`."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError
from sitcalc.history.history import GAP, History
from sitcalc.history.numerals import Numerals, encode, grouped
from sitcalc.history.texts import NUMBER, from_texts
from sitcalc.terms.values import quoted

# Below this, writing the rows out is quicker than sorting them into columns.
_FEW = 24
_SAMPLE = 128
# A tuning: the rows that are taken at a time. Each pass but the first finds them in the cache.
_BLOCK = 6_000

_NUMERIC = {int, float, np.float64, np.int64}
_TRUTHS = {bool, np.bool_}
_WORDY = {str, type(None), *_TRUTHS}
# A plain name, a compound, a list, a quotation, or arithmetic on numbers and pi.
_PROLOG = re.compile(
    r"[a-z]\w*(\(.*\))?|\[.*\]|'.*'|_|([-+*/^(). ]|pi|\d(e[-+]?\d)?)*(\d\.?|pi|\))",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)

Positions = NDArray[np.intp]


class _NotAnAction(Exception):
    pass


def from_rows(rows: list[Any], kinds: set[type]) -> History:
    """`kinds` are the types among `rows`, some of which may be strings."""
    if kinds == {tuple} and (repeated := _repeated(rows)):
        different, codes = repeated
        # An error must name its place among all the rows, so it is found again below.
        with suppress(QueryError):
            short = from_rows(different, kinds)
            return replace(short, order=short.order[codes], first=short.first[codes])
    try:
        if len(rows) > _FEW and all(issubclass(kind, tuple | list) for kind in kinds):
            history = joined(_by_column(rows), len(rows))
        else:
            history = _written(rows)
    except (_NotAnAction, IndexError, TypeError, RecursionError, ValueError):
        raise _first_fault(rows) from None
    return replace(history, is_padded=True)


def written(row: Any) -> str:
    """One action as text."""
    if isinstance(row, str):
        return str(row)
    row = row.item() if isinstance(row, np.void) else row
    cells = list(row) if isinstance(row, Iterable) else []
    if not cells or not isinstance(cells[0], str):
        hint = ". Pass the frame itself" if hasattr(row, "Index") else ""
        raise _NotAnAction(f"{row!r} is neither a string nor a tuple that starts with a name{hint}")
    return _call(cells[0], map(_argument, cells[1:]))


def cell_text(cell: Any) -> str:
    """A cell of a data frame, as a file would have it."""
    try:
        return cell if isinstance(cell, str) else _argument(cell)
    except _NotAnAction as cause:
        raise QueryError(str(cause)) from None


def _repeated(rows: list[tuple[Any, ...]]) -> tuple[list[Any], Positions] | None:
    """The different rows and the place of each, if they are few and equal ones mean the same."""
    try:
        if len(rows) < _SAMPLE or 2 * len(set(rows[:_SAMPLE])) >= _SAMPLE:
            return None
        different, codes = encode(rows)
    except TypeError:
        return None
    cells = list(chain.from_iterable(different))
    if not all(type(c) in _WORDY or (type(c) is int and abs(c) < 2**53) for c in cells):
        return None
    # To Python 1 and True are equal, so rows that may hide either are looked at one by one.
    is_unsure = np.array([0 in row or 1 in row for row in different]).take(codes)
    kinds = set(map(type, chain.from_iterable(compress(rows, is_unsure.tobytes()))))
    return (different, codes) if kinds <= _WORDY or kinds.isdisjoint(_TRUTHS) else None


def _written(rows: Sequence[Any]) -> History:
    return from_texts(list(map(written, rows)))


def _first_fault(rows: list[Any]) -> QueryError:
    for index, row in enumerate(rows):
        try:
            written(row)
        except _NotAnAction as cause:
            return QueryError(f"action {index + 1} of {len(rows)}: {cause}")
        except (RecursionError, ValueError):
            return QueryError(f"action {index + 1} of {len(rows)} is too large to be one")
    return QueryError("a history is made of strings and tuples")


def _by_column(rows: list[Any]) -> Iterator[tuple[Positions, History]]:
    """The rows of each name and length, whose columns can then be taken whole."""
    for start in range(0, len(rows), _BLOCK):
        check_deadline()
        block = rows[start : start + _BLOCK]
        for positions, named in _grouped(list(map(itemgetter(0), block)), block):
            for places, group in _grouped(list(map(len, named)), named):
                yield start + positions[places], _of_one_kind(group)


def _grouped(keys: list[Any], rows: list[Any]) -> Iterator[tuple[Positions, list[Any]]]:
    if keys.count(keys[0]) == len(keys):
        yield np.arange(len(rows)), rows
        return
    for positions in grouped(encode(keys)[1]):
        yield positions, list(map(rows.__getitem__, positions.tolist()))


def _of_one_kind(rows: list[Any]) -> History:
    name = rows[0][0]
    columns = [list(map(itemgetter(place), rows)) for place in range(1, len(rows[0]))]
    kinds = list(map(_types, columns))
    is_slot = [k <= _NUMERIC and _is_finite(c) for k, c in zip(kinds, columns, strict=True)]
    slots = [column for column, slot in zip(columns, is_slot, strict=True) if slot]
    words = [
        column if kind <= _WORDY else _words(column, kind)
        for column, kind, slot in zip(columns, kinds, is_slot, strict=True)
        if not slot
    ]
    if not isinstance(name, str) or None in words:
        return _written(rows)
    variants, order = _variants(words, len(rows))
    shapes = []
    for variant in variants:
        texts = map(_argument, variant)
        shapes.append(_call(name, [GAP if slot else next(texts) for slot in is_slot]))
    if any(NUMBER.search(shape) or shape.count(GAP) != len(slots) for shape in shapes):
        return _written(rows)
    items: list[Any] = [None] * (len(rows) * len(slots))
    for place, column in enumerate(slots):
        items[place :: len(slots)] = column
    return History(shapes, order, np.arange(len(rows)) * len(slots), Numerals(items))


def _types(column: list[Any]) -> set[type]:
    types = list(map(type, column))
    return {types[0]} if types.count(types[0]) == len(types) else set(types)


def _is_finite(column: list[Any]) -> bool:
    try:
        return math.isfinite(sum(column, 0.0))
    except OverflowError:
        return False


def _words(column: list[Any], kinds: set[type]) -> Any:
    """A column whose only floats are NaN, with None for them; else None."""
    if not kinds <= _WORDY | {float, np.float64}:
        return None
    cells = [cell if cell == cell else None for cell in column]
    return cells if set(map(type, cells)) <= _WORDY else None


def _variants(columns: list[list[Any]], count: int) -> tuple[list[tuple[Any, ...]], Positions]:
    if all(column.count(column[0]) == count for column in columns):
        return [tuple(column[0] for column in columns)], np.zeros(count, np.intp)
    return encode(list(zip(*columns, strict=True)))


def joined(parts: Iterable[tuple[Positions, History]], count: int) -> History:
    """One history of `count` actions, from parts and the positions that theirs take in it."""
    order, first = np.empty(count, np.intp), np.empty(count, np.intp)
    shapes: dict[str, int] = {}
    items: list[str | int | float] = []
    for positions, part in parts:
        kinds = np.array([shapes.setdefault(shape, len(shapes)) for shape in part.shapes], np.intp)
        order[positions], first[positions] = kinds[part.order], part.first + len(items)
        items += part.numerals.items
    return History(list(shapes), order, first, Numerals(items))


def _call(name: str, arguments: Iterable[str]) -> str:
    listed = ", ".join(arguments)
    return f"{symbol(name)}({listed})" if listed else symbol(name)


def _argument(cell: Any) -> str:
    if isinstance(cell, np.ndarray) and cell.ndim == 0:
        cell = None if cell is np.ma.masked else cell[()]
    if isinstance(cell, str):
        return symbol(cell) or "_"
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if cell is None or type(cell).__name__ == "NAType":
        return "_"
    if isinstance(cell, numbers.Real | Decimal):
        text = str(cell)
        if "inf" in text.lower():
            raise _NotAnAction(f"{text} is not a number that an action can have")
        return "_" if text.lower() == "nan" else text
    if isinstance(cell, list | tuple | np.ndarray):
        return f"[{', '.join(map(_argument, cell))}]"
    raise _NotAnAction(f"{cell!r} is not a number, a symbol or a list")


def symbol(text: str) -> str:
    """A label such as `New York` or `N/A` is one symbol, and text such as `pi / 2` a term."""
    text = text.strip()
    is_term = not text or (_PROLOG.fullmatch(text) and not text[0].isupper())
    return text if is_term else quoted(text)
