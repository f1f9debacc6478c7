"""The names of states, actions and observations. The algorithms see only their positions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from sitcalc.errors import QueryError, TheoryError, suggestion
from sitcalc.systems.storage.arrays import Ints, Partition

Name = Hashable
MOST_SUGGESTED = 5_000


def text(name: Name) -> str:
    """A name as files and pictures show it."""
    if isinstance(name, frozenset):
        return "{" + ",".join(sorted(map(text, name))) + "}"
    return str(name)


def fresh(name: str, taken: Container[Name]) -> str:
    while name in taken:
        name += "_"
    return name


def unknown(role: str, name: Name, known: Iterable[Name]) -> str:
    hint = suggestion(text(name)[:100], map(text, islice(known, MOST_SUGGESTED)))
    return f"there is no {role} `{text(name)}`.{hint}"


class Names:
    """Distinct names in order. Numbers stay an array until their names are asked for."""

    def __init__(self, role: str, names: Sequence[Name] | Ints) -> None:
        self.role, self._names = role, names
        self._merged_from: tuple[Names, Ints] | None = None

    @classmethod
    def given(cls, role: str, names: Iterable[Name] | None, count: int) -> Names:
        """A user's names for `count` things, checked; their numbers if there are none."""
        if names is None:
            return cls(role, np.arange(count))
        listed = tuple(names.tolist() if isinstance(names, np.ndarray) else names)
        if len(listed) != count:
            raise TheoryError(f"there are {count} {role}s, but {len(listed)} names for them")
        if role != "state" and None in listed:
            raise TheoryError(f"None cannot name an {role}: in an experiment it means none")
        for name, uses in Counter(listed).items():
            if uses > 1:
                raise TheoryError(f"two {role}s are named `{text(name)}`")
        return cls(role, listed)

    @cached_property
    def all(self) -> tuple[Name, ...]:
        return tuple(self._names.tolist() if isinstance(self._names, np.ndarray) else self._names)

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """The names as text, kept distinct even where two print alike."""
        shown: dict[str, None] = {}
        for name in self.all:
            shown[fresh(text(name), shown)] = None
        return tuple(shown)

    @cached_property
    def _positions(self) -> dict[Name, int]:
        return {name: position for position, name in enumerate(self.all)}

    @cached_property
    def _text_positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.texts)}

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Name]:
        return iter(self.all)

    def __getitem__(self, position: int) -> Name:
        return self.all[position]

    def find(self, name: object) -> int | None:
        """The position of a name, of one that prints like it, or of the class it merged into."""
        try:
            position = self._positions.get(name)
        except TypeError:
            return None
        if position is None:
            position = self._text_positions.get(text(name))
        if position is None and self._merged_from is not None:
            earlier, block = self._merged_from
            position = earlier.find(name)
            return None if position is None else int(block[position])
        return position

    def index(self, name: Name) -> int:
        position = self.find(name)
        if position is None:
            raise QueryError(unknown(self.role, name, self.all))
        return position

    def merged(self, classes: Partition, more: Sequence[Name] = ()) -> Names:
        """One name for each class, its first member's, and then `more`."""
        if isinstance(self._names, np.ndarray) and not more:
            names = Names(self.role, self._names[classes.firsts])
        else:
            names = Names(self.role, [*(self[first] for first in classes.firsts.tolist()), *more])
        names._merged_from = self, classes.block
        return names

    def in_role(self, role: str) -> Names:
        return Names(role, self._names)
