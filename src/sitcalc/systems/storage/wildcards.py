"""A sparse table given as rules with wildcards, in which later rules override earlier ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.systems.storage.arrays import Flags, Ints

ANY = -1


@dataclass(frozen=True, eq=False)
class Rules:
    """Rule i covers the cells that match `patterns[i]`. No cell is visited unless asked for."""

    shape: tuple[int, ...]
    patterns: Ints

    def _by_wildcards(self, chosen: Ints) -> Iterator[tuple[Flags, Ints]]:
        wild = self.patterns[chosen] == ANY
        kinds = wild @ (1 << np.arange(len(self.shape)))
        for kind, first in zip(*np.unique(kinds, return_index=True), strict=True):
            check_deadline()
            yield wild[first], chosen[kinds == kind]

    def _strides(self) -> Ints:
        return np.cumprod([1, *self.shape[:0:-1]])[::-1]

    def deciding(self, cells: Sequence[Ints]) -> Ints:
        """For cells given axis by axis, the last rule that covers each, or -1."""
        last = np.full(len(cells[0]), -1)
        for wild, rules in self._by_wildcards(np.arange(len(self.patterns))):
            strides = self._strides() * ~wild
            keys, latest = np.unique((self.patterns[rules] @ strides)[::-1], return_index=True)
            wanted = sum(axis * stride for axis, stride in zip(cells, strides, strict=True))
            at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            last = np.maximum(last, np.where(keys[at] == wanted, rules[::-1][latest[at]], -1))
        return last

    def sizes(self) -> Ints:
        """How many cells each rule covers."""
        return np.where(self.patterns == ANY, self.shape, 1).prod(axis=1)

    def covered(self, chosen: Ints) -> tuple[Ints, ...]:
        """The cells that some chosen rule covers, in order, axis by axis."""
        strides, keys = self._strides(), [np.zeros(0, np.int64)]
        for wild, rules in self._by_wildcards(chosen):
            spread = self.patterns[rules] @ (strides * ~wild)
            for axis in np.flatnonzero(wild):
                spread = (spread[:, None] + np.arange(self.shape[axis]) * strides[axis]).ravel()
            keys.append(spread)
        ordered = np.sort(np.concatenate(keys))
        return np.unravel_index(ordered[np.diff(ordered, prepend=-1) != 0], self.shape)
