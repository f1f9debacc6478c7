"""What the cells of a column mean: numbers as any country writes them, symbols, or nothing."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import TypeAlias
from unicodedata import normalize

from sitcalc.history.logs.table import Table, plain
from sitcalc.history.rows import symbol


class Word(str):
    """The text of a value that is not a number."""


# A numeral that no float holds is kept as a string.
Cell: TypeAlias = int | float | str | Word | None

# What pandas, R and spreadsheets write for a missing value.
_EMPTY = {"", "_", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NAN", "nan", "-nan", "NULL", "null"}
_EMPTY |= {"None"}

_PLAIN = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,60})?")
_EXPONENT = r"([eE][-+]?[0-9]+)?"
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?(?=[.,]?[0-9])([0-9]*|[1-9][0-9]{{0,2}}([{other} '\u2019][0-9]{{3}})+)"
        rf"([{mark}][0-9]*)?{_EXPONENT}"
    )
    for mark, other in (".,", ",.")
}
# An amount with a unit, a date, infinity or a spreadsheet's error is no label, as `2b` is.
_NO_LABEL = re.compile(
    r"(?!\d+[a-z]\w*$)[-+(.,<>~$€£ ]*\d.*|[-+]?inf(inity)?|#[a-z/0]+[!?]|.*[\0\x1b].*",
    re.IGNORECASE | re.DOTALL,
)
_FRACTION_OF_PI = re.compile(r"(?=.*pi)([-+*/(). \d]|pi)+|-?\d+ */ *\d+")


def values(table: Table, column: int, decimal: str | None) -> list[Cell]:
    """A column holds numbers or words. Among numbers, a word must be in single quotes."""
    cells = table.columns[column]
    texts = {cell: cell if _PLAIN.fullmatch(cell) else _tidy(cell) for cell in set(cells)}
    mark = decimal or _decimal_mark(table, texts.values())
    meanings: dict[str, Cell] = {}
    faults: dict[str, str] = {}
    for cell, text in texts.items():
        try:
            meanings[cell] = _value(text, cell, mark, bool(decimal))
        except ValueError as error:
            faults[cell] = str(error)
    words = [cell for cell, meaning in meanings.items() if type(meaning) is Word]
    if words and any(type(meaning) in (int, float, str) for meaning in meanings.values()):
        cause = "is not a number, as others in its column are. If it is a symbol, write it in '...'"
        faults |= {cell: cause for cell in words if not _is_term(texts[cell])}
    if faults:
        row = next(row for row, cell in enumerate(cells) if cell in faults)
        raise table.fault(row, [column], f"{_shown(cells[row])} {faults[cells[row]]}")
    return list(map(meanings.__getitem__, cells))


def whole_if_possible(number: float) -> int | float:
    """So that 12.0 and 12 give one history."""
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def _tidy(cell: str) -> str:
    """Full-width digits, no-break spaces and the minus of print, as a keyboard has them."""
    if cell.isascii():
        return cell.strip()
    text = plain(cell)
    # Else `10²` would become 102.
    tidied = (c if c.isnumeric() and not c.isdecimal() else normalize("NFKC", c) for c in text)
    return "".join(tidied).replace("\N{MINUS SIGN}", "-")


def _shown(cell: str) -> str:
    text = cell.strip()[:60]
    return f"`{text}`" if text.isprintable() else repr(text)


def _is_term(text: str) -> bool:
    return text[0] == text[-1] == "'" or bool(_FRACTION_OF_PI.fullmatch(text))


def _value(text: str, cell: str, mark: str | None, is_certain: bool) -> Cell:
    if text in _EMPTY:
        return None
    if mark == "." and _PLAIN.fullmatch(text):
        return _number(text)
    numerals = _numerals(text)
    if mark in numerals:
        return _number(numerals[mark])
    if numerals and is_certain:
        raise ValueError(f"is not a number with the decimal mark `{mark}`")
    if len(different := set(numerals.values())) > 1:
        small, large = sorted(different, key=len, reverse=True)
        raise ValueError(
            f"could be {small} or {large}. Say which mark is the decimal one, with"
            " decimal='.' or ',' (--decimal)."
        )
    if different:
        return _number(different.pop())
    if _NO_LABEL.fullmatch(text) and not _is_term(text):
        raise ValueError("is not a number that an action can have")
    return Word(text.lower() if text.lower() in ("true", "false") else symbol(plain(cell)))


def _numerals(text: str) -> dict[str, str]:
    """The plain numeral that `text` is, under each decimal mark with which it is one."""
    return {
        mark: re.sub(rf"[^-+eE0-9{mark}]", "", text).replace(",", ".")
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(text)
    }


def _number(numeral: str) -> int | float | str:
    number = float(numeral)
    if not math.isfinite(number) or (not number and re.match(r"[^eE]*[1-9]", numeral)):
        raise ValueError("is beyond the range of floats")
    if len(numeral) < 16 or repr(number) == numeral or Decimal(repr(number)) == Decimal(numeral):
        return whole_if_possible(number)
    return format(Decimal(numeral), "f")


def _decimal_mark(table: Table, texts: Iterable[str]) -> str | None:
    """The mark by which to read a cell such as 1,234. None if the table leaves it open.

    Only its own column can show that a mark groups thousands: other sensors may write otherwise.
    """
    different = list(texts)
    if shown := _marks_shown(different):
        return shown.pop() if len(shown) == 1 else None
    present = {mark for mark in ".," if any(mark in text for text in different)}
    if len(present) != 1:
        return None if present else "."
    separator = table.header.separator
    elsewhere = _marks_shown(list(map(_tidy, {*chain(table.sample, *table.columns.values())})))
    usual = {"."} if separator in ("", ",") else elsewhere or {"," if separator == ";" else "."}
    return present.pop() if present == usual else None


def _marks_shown(texts: Sequence[str]) -> set[str]:
    """The marks without which some of these would be no number."""
    shown = set()
    for mark, other in (".,", ",."):
        fits, also_fits = _WRITTEN_WITH[mark].fullmatch, _WRITTEN_WITH[other].fullmatch
        marked = (text for text in texts if mark in text or text.count(other) > 1)
        if any(fits(text) and not also_fits(text) for text in marked):
            shown.add(mark)
    return shown
