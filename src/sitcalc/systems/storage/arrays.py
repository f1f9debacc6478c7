"""The array types of this package, and the few operations on indices that all of it uses."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Array = NDArray[Any]

CUT = -1  # in a table of moves: one that `depth` cut off


def frozen(array: Array) -> Array:
    array.setflags(write=False)
    return array


def ranks(*columns: Array) -> Ints:
    """Number the distinct rows of a table that is given by its columns."""
    rank = np.unique(columns[0], return_inverse=True)[1]
    for column in columns[1:]:
        other = np.unique(column, return_inverse=True)[1]
        rank = np.unique(rank * len(rank) + other, return_inverse=True)[1]
    return rank


def offsets(group: Ints, count: int) -> Ints:
    """Where each of `count` groups begins once sorted, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(np.bincount(group, minlength=count))])


def gather(bounds: Ints, groups: Ints) -> tuple[Ints, Ints]:
    """For each member of the chosen groups: its group's place in `groups`, and its own index."""
    sizes = bounds[groups + 1] - bounds[groups]
    owner = np.repeat(np.arange(len(groups)), sizes)
    return owner, np.arange(len(owner)) + (bounds[groups] - np.cumsum(sizes) + sizes)[owner]


class Partition:
    """Classes of states, numbered in the order of their first members."""

    def __init__(self, leader: Ints) -> None:
        """`leader` gives, for each state, the first state of its class."""
        self.firsts: Ints = np.flatnonzero(leader == np.arange(len(leader)))
        number = np.empty(len(leader), np.intp)
        number[self.firsts] = np.arange(len(self.firsts))
        self.block: Ints = number[leader]

    @classmethod
    def by_number(cls, block: Ints) -> Partition:
        first = np.full(int(block.max()) + 1, len(block))
        np.minimum.at(first, block, np.arange(len(block)))
        return cls(first[block])

    def __len__(self) -> int:
        return len(self.firsts)

    def respects(self, values: Array) -> bool:
        """Whether `values` is constant on each class."""
        return np.array_equal(values[self.firsts][self.block], values)
