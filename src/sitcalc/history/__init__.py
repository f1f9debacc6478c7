"""Histories, from every form in which users give them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias

from sitcalc.errors import LimitExceeded, QueryError, TheoryError
from sitcalc.files import read_text
from sitcalc.history.history import History
from sitcalc.history.rows import from_rows
from sitcalc.history.texts import from_lines, from_texts, split

__all__ = ["Action", "Actions", "History", "read_history"]

Action: TypeAlias = str | Sequence[Any]
Actions: TypeAlias = str | os.PathLike[str] | Iterable[Action] | History

MAX_ACTIONS = 10_000_000


def read_history(given: Actions) -> History:
    """From one string, a file's `Path`, a data frame, or any iterable of strings and tuples."""
    if isinstance(given, History):
        return given
    if isinstance(given, os.PathLike):
        path = os.fspath(given)
        try:
            texts, lines = split(read_text(path), path)
        except TheoryError as unreadable:
            raise QueryError(str(unreadable)) from None
        return replace(from_texts(_limited(texts)), path=path, lines=lines)
    if isinstance(given, str):
        return from_texts(_limited(split(given)[0]))
    if hasattr(given, "itertuples"):
        given = given.itertuples(index=False, name=None)
    if not isinstance(given, Iterable) or isinstance(given, bytes | dict | set | frozenset):
        raise QueryError(f"a history is a string or a list of actions, not {type(given).__name__}")
    items = _limited(given)
    kinds = set(map(type, items))
    return from_lines(items) if kinds <= {str} else from_rows(items, kinds)


def _limited(actions: Iterable[Any]) -> list[Any]:
    items = actions if isinstance(actions, list) else list(islice(actions, MAX_ACTIONS + 1))
    if len(items) > MAX_ACTIONS:
        raise LimitExceeded(f"a history may have at most {MAX_ACTIONS:,} actions")
    return items
