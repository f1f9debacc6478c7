"""Spellings from other languages, which a query may use and a theory file gets a hint about."""

from __future__ import annotations

import re
from itertools import accumulate, islice

from sitcalc.errors import LimitExceeded

MAX_OPERANDS = 100_000
MAX_NESTING = 10_000

_QUOTED = r"""'(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | %[^\n]*"""
_PRINTED = {
    "\N{LESS-THAN OR EQUAL TO}": "=<",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "\\=",
    "\N{MINUS SIGN}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{LOGICAL AND}": " and ",
    "\N{LOGICAL OR}": " or ",
    "\N{NOT SIGN}": " not ",
}
_SIGNS = re.compile(f"{_QUOTED} | [{''.join(_PRINTED)}]", re.VERBOSE)
_SPELLINGS = re.compile(
    rf"""(?P<kept> {_QUOTED} | --> )
      | (?P<unequal> != )
      | (?P<before_sign> (?: :: | [<>=*/+^-] ) (?=-[\w(.]) )
      | (?P<bare_point> (?<![\w)\]]) \. (?=\d) )""",
    re.VERBOSE,
)
_LITERAL = re.compile(r"(not )?[a-z]\w*(\(\w+(, ?\w+)*\))?( = (\w+|'\w+'))?", re.ASCII)
_LAST_STOP = re.compile(r"(?<=[\w)\]'])\s*\.\s*\Z")


def respell(text: str) -> str:
    """Prolog for `h != 3`, `v<-1`, `0.1::-1`, `.5` and the signs of print."""
    if not text.isascii():
        text = _SIGNS.sub(lambda found: _PRINTED.get(found[0], found[0]), text)
    return _SPELLINGS.sub(_in_prolog, text)


def query_text(text: str) -> str:
    """A formula as Prolog reads it. It may end in a full stop, as at the REPL."""
    if len(text) > MAX_NESTING:
        _refuse_if_huge(re.sub(_QUOTED, "q", text, flags=re.VERBOSE))
    return respell(_LAST_STOP.sub("", text))


def literals(formula: str) -> list[str]:
    """The parts of a conjunction such as `lit(3) and not wet and room = hall`; else the whole."""
    parts = formula.split(" and ")
    is_plain = 1 < len(parts) < MAX_NESTING and all(map(_LITERAL.fullmatch, parts))
    return parts if is_plain else [formula]


def _refuse_if_huge(text: str) -> None:
    if next(islice(re.finditer(r"[\w.]+", text), MAX_OPERANDS, None), None):
        raise LimitExceeded(f"a formula may have at most {MAX_OPERANDS:,} names and numbers")
    depths = accumulate(1 if found[0] in "([" else -1 for found in re.finditer(r"[][()]", text))
    if any(depth > MAX_NESTING for depth in depths):
        raise LimitExceeded(f"a formula may nest at most {MAX_NESTING:,} brackets")


def _in_prolog(found: re.Match[str]) -> str:
    if found.lastgroup == "unequal":
        return r" \= " if found.string[found.end() : found.end() + 1] != " " else r"\="
    if found.lastgroup == "before_sign":
        return found[0] + " "
    return "0." if found.lastgroup == "bare_point" else found[0]
