"""Histories, from every form in which users give them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias

from sitcalc.errors import QueryError
from sitcalc.files import as_query_error, read_lines, read_text
from sitcalc.history.history import MAX_ACTIONS, History, LoggedAction, PaddedAction, check_length
from sitcalc.history.logs import LogFile, is_table
from sitcalc.history.rows import from_rows
from sitcalc.history.texts import from_lines, from_texts, split

__all__ = ["Action", "Actions", "History", "LogFile", "arriving", "read_history"]

Action: TypeAlias = str | Sequence[Any]
Actions: TypeAlias = str | os.PathLike[str] | Iterable[Action] | History

_LOGGED = {LoggedAction, PaddedAction}


def read_history(given: Actions) -> History:
    """From one string, a file's `Path`, a data frame, or any iterable of strings and tuples."""
    if isinstance(given, History):
        return given
    if isinstance(given, LogFile):
        return given.read()
    if isinstance(given, os.PathLike):
        path = os.fspath(given)
        if is_table(path):
            return LogFile(path).read()
        with as_query_error():
            texts, lines = split(read_text(path), path)
        return replace(from_texts(_limited(texts)), path=path, lines=lines)
    if isinstance(given, str):
        return from_texts(_limited(split(given)[0]))
    if hasattr(given, "itertuples"):
        given = given.itertuples(index=False, name=None)
    if not isinstance(given, Iterable) or isinstance(given, bytes | dict | set | frozenset):
        raise QueryError(f"a history is a string or a list of actions, not {type(given).__name__}")
    items = _limited(given)
    kinds = set(map(type, items))
    if kinds and kinds <= _LOGGED:
        return replace(from_texts(items), is_logged=True, is_padded=PaddedAction in kinds)
    history = from_lines(items) if kinds <= {str} else from_rows(items, kinds)
    return history if kinds.isdisjoint(_LOGGED) else replace(history, is_logged=True)


def arriving(given: str | os.PathLike[str] | LogFile) -> Iterator[str]:
    """Each action of a text or a file, as soon as its line is there."""
    if isinstance(given, str):
        yield from split(given)[0]
    elif isinstance(given, LogFile):
        yield from given
    elif is_table(path := os.fspath(given)):
        yield from LogFile(path)
    else:
        for number, line in enumerate(read_lines(path), 1):
            yield from split(line, path, number)[0]


def _limited(actions: Iterable[Any]) -> list[Any]:
    items = actions if isinstance(actions, list) else list(islice(actions, MAX_ACTIONS + 1))
    check_length(len(items))
    return items
