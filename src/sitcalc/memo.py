"""Remembered results: in a dictionary that cannot grow without bound, or on an object."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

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


class remembered(Generic[Result]):
    """A `cached_property` without the lock that, before Python 3.12, all instances wait for."""

    def __init__(self, method: Callable[[Any], Result]) -> None:
        self._method, self._name, self.__doc__ = method, method.__name__, method.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        result = instance.__dict__[self._name] = self._method(instance)
        return result
