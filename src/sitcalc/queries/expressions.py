"""The expressions that a query is about: one, a list, or a string such as "x, y" or "[x, y]"."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from sitcalc.errors import QueryError

_BRACKETS_AND_COMMAS = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[][(),]""")


def expressions_in(given: str | Sequence[str]) -> list[str]:
    asked = one_or_several(given)
    texts = list(asked) if isinstance(asked, list | tuple) else [asked]
    if not texts:
        raise QueryError("a posterior needs at least one expression")
    return texts  # type: ignore[return-value]


def one_or_several(given: str | Sequence[str]) -> str | Sequence[str]:
    """A string that lists expressions becomes a tuple of them."""
    return _split(given) if isinstance(given, str) else given


# A control loop asks for the same at every step.
@lru_cache(maxsize=256)
def _split(given: str) -> str | tuple[str, ...]:
    text = given.strip()
    is_list = text.startswith("[") and text.endswith("]")
    texts = _parts(text[1:-1] if is_list else text)
    if not all(texts):
        raise QueryError(f"an expression is missing in {given!r}")
    return tuple(texts) if is_list or len(texts) > 1 else text


def _parts(text: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for mark in _BRACKETS_AND_COMMAS.finditer(text):
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
        if mark[0] == "," and not depth:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()]
