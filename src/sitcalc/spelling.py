"""Spellings from other languages, which a query may use and a theory file gets a hint about."""

from __future__ import annotations

import re

_SPELLINGS = re.compile(
    r"""(?P<kept> '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | %[^\n]* | --> )
      | (?P<unequal> != )
      | (?P<before_sign> (?: :: | [<>=*/+^-] ) (?=-[\w(.]) )
      | (?P<bare_point> (?<![\w)\]]) \. (?=\d) )""",
    re.VERBOSE,
)
_LAST_STOP = re.compile(r"(?<=[\w)\]'])\s*\.\s*\Z")


def respell(text: str) -> str:
    """Prolog for `h != 3`, `v<-1`, `0.1::-1` and `.5`."""
    return _SPELLINGS.sub(_in_prolog, text)


def query_text(text: str) -> str:
    """A formula as Prolog reads it. It may end in a full stop, as at the REPL."""
    return respell(_LAST_STOP.sub("", text))


def _in_prolog(found: re.Match[str]) -> str:
    if found.lastgroup == "unequal":
        return r" \= " if found.string[found.end() : found.end() + 1] != " " else r"\="
    if found.lastgroup == "before_sign":
        return found[0] + " "
    return "0." if found.lastgroup == "bare_point" else found[0]
