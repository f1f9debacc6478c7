"""Remembered results: in a dictionary that cannot grow without bound, or on an object."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, TypeVar, cast

Key = TypeVar("Key")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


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


def kept_on_first(function: Function) -> Function:
    """Keeps each result in `compiled` of the first argument, so that it is freed with that.

    That argument is a step or an operation. The others must be hashable, and take few values.
    """

    @wraps(function)
    def kept(owner: Any, *others: Any) -> Any:
        key = (kept, *others) if others else kept
        try:
            return owner.compiled[key]
        except KeyError:
            pass
        return owner.compiled.setdefault(key, function(owner, *others))

    return cast(Function, kept)
