"""A dictionary of remembered results that cannot grow without bound."""

from __future__ import annotations

from typing import TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")


class Memo(dict[Key, Result]):
    """Starts afresh when full, which costs a lookup nothing. Read it with `get`, for threads."""

    def __init__(self, size: int) -> None:
        self.size = size

    def keep(self, key: Key, result: Result) -> Result:
        if len(self) >= self.size:
            self.clear()
        self[key] = result
        return result
