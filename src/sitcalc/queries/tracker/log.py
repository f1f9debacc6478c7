"""The actions that a tracker has taken in, in about as many bytes as their text."""

from __future__ import annotations

import pickle
from collections.abc import Iterable
from typing import Any, NamedTuple

from sitcalc.history import Action, read_history

# Tuning: the actions that are packed together.
_PACKED = 256

# The latest action and the links before it, or None.
Links = tuple[Action, Any] | None


class Log(NamedTuple):
    """Latest first, so that copies of a tracker share their common past."""

    length: int = 0
    loose: tuple[Action, ...] = ()
    packs: tuple[int, bytes, Any] | None = None

    def extended(self, more: Iterable[Action]) -> Log:
        loose = (*self.loose, *more)
        length = self.length + len(loose) - len(self.loose)
        if len(loose) < _PACKED:
            return Log(length, loose, self.packs)
        return Log(length, (), (len(loose), pickle.dumps(loose), self.packs))

    def linked(self, links: Links) -> Log:
        """With these actions after its own."""
        latest = []
        while links:
            action, links = links
            latest.append(action)
        return self.extended(reversed(latest)) if latest else self

    def since(self, start: int) -> list[Action]:
        pieces, packs, first = [self.loose], self.packs, self.length - len(self.loose)
        while first > start and packs:
            count, packed, packs = packs
            pieces.append(pickle.loads(packed))
            first -= count
        return [action for piece in reversed(pieces) for action in piece][start - first :]

    def place(self, index: int) -> str:
        text = read_history(self.since(index)[:1]).text(0)
        return f"action {index + 1} of {self.length}, {text}"
