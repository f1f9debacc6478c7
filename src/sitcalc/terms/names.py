"""The kinds of variable. A name that is a plain `str` is a fluent or a parameter, in Prolog's text.

Every other kind is a subclass, so any name can be printed, sorted and used as a key. Ask for a
name's kind with `isinstance`. Its spelling serves only to keep it apart from the others.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=str)


class _Spelt(str):
    """A name that is made from some parts, and pickled as those."""

    _parts: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._parts


class Slot(_Spelt):
    """The number at this `place` in an action. It is the same in all worlds."""

    place: int

    def __new__(cls, place: int) -> Slot:
        return _spelt(cls, "#{place}", place=place)


class Hidden(str):
    """A value that lasts for one step, such as an action's noise `_1`."""

    __slots__ = ()


class NewValue(_Spelt, Hidden):
    """What is drawn for a `fluent` whose effect is a Dist, while its old value is still read."""

    fluent: str

    def __new__(cls, fluent: str) -> NewValue:
        return _spelt(cls, "_new {fluent}", fluent=fluent)


class Carried(_Spelt):
    """A value that is kept beside the fluents, such as a past value, a reading or a reward."""

    role: str
    key: Any

    def __new__(cls, role: str, key: Any = "") -> Carried:
        return _spelt(cls, "@{role} {key}", role=role, key=key)


class Auxiliary(_Spelt):
    """What a method puts into its own terms, such as a standard noise or an unknown."""

    role: str
    place: int

    def __new__(cls, role: str, place: int = 0) -> Auxiliary:
        return _spelt(cls, "~{role} {place}", role=role, place=place)


def slots_in(names: Iterable[str]) -> tuple[Slot, ...]:
    return tuple(sorted({name for name in names if type(name) is Slot}))


def without_slots(names: Iterable[str]) -> frozenset[str]:
    """The names whose values may differ from world to world."""
    return frozenset([name for name in names if type(name) is not Slot])


@lru_cache(maxsize=4096)
def _spelt(kind: type[Kind], spelling: str, **parts: Any) -> Kind:
    name = str.__new__(kind, spelling.format(**parts))
    vars(name).update(parts, _parts=tuple(parts.values()))
    return name
