"""The graph of a dual: a node for each class of tests, and an edge from [t] to each [a·t]."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, repeat
from typing import Any

import networkx
import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.systems.duals.limits import MOST_CANDIDATES, check_size, too_large
from sitcalc.systems.duals.spaces import Space
from sitcalc.systems.experiments import Pair, Test
from sitcalc.systems.storage.arrays import CUT, Array, Floats, Ints

BATCH_CELLS = 2_000_000


class DualGraph(networkx.DiGraph):
    """Classes are numbered as they are found. A node has its `vector`, and an edge its `letters`.

    As in networkx's own views, the adjacency is a mapping over other data: a row of targets for
    each node. A dictionary for each edge would take ten times as long as all the rest.
    """

    vectors: Array
    successor: Ints
    """By class and letter; `CUT` where `depth` leaves the class out."""
    seeds: Ints
    """Which of the given seeds the first classes are."""

    def __init__(self, letters: int) -> None:
        super().__init__()
        self.origins: list[tuple[int, int]] = []  # of each later class: a class and a letter
        self._targets, self._letters = array("q"), letters
        self._node = _ByNode(self, lambda node: {"vector": self.vectors[node]})
        self._adj = _ByNode(self, self.__getitem__)
        self._pred = _ByNode(self, lambda node: self._incoming[node])

    def __len__(self) -> int:
        return len(self.seeds) + len(self.origins)

    def __getitem__(self, node: int) -> _Edges:
        first = node * self._letters
        return _Edges(self._targets[first : first + self._letters])

    @classmethod
    def unfolded(cls, space: Space, seeds: Array, depth: int | None, level: int = 0) -> DualGraph:
        """Every class that letters make of the seeds, which count as `level` letters deep.

        The search is breadth first, so each class is first reached by a shortest test.
        """
        graph, letters, width = cls(space.letters), space.letters, seeds.shape[1]
        numbers: dict[Hashable, int] = defaultdict(count().__next__)
        graph.seeds = _firsts(_numbered(space.keys(seeds), numbers, True), 0)
        layers, moves, steps = [seeds[graph.seeds]], [], 0
        size = max(1, BATCH_CELLS // max(1, letters * max(width, 32)))
        for length, layer in enumerate(networkx.bfs_layers(graph, list(graph)), level):
            later, first = [], len(graph) - len(layer)
            for at in range(0, len(layer), size):
                check_deadline()
                vectors = layers[-1][at : at + size]
                keys = space.keys_after(vectors)
                moves.append(
                    _numbered(keys, numbers, length != depth).reshape(len(vectors), letters)
                )
                parent, letter = np.divmod(_firsts(moves[-1], len(graph)), letters)
                check_size(len(numbers), width, depth, steps := steps + len(parent) * length)
                tried = (first + at) * letters
                if depth is None and (length > space.longest or tried > MOST_CANDIDATES):
                    raise too_large(len(numbers), depth)
                graph._targets.frombytes(moves[-1].tobytes())
                graph.origins += zip((first + at + parent).tolist(), letter.tolist(), strict=True)
                later.append(space.apply(vectors[parent], letter))
            layers.append(np.concatenate(later))
            if not len(layers[-1]):
                break
        graph.vectors, graph.successor = np.concatenate(layers), np.concatenate(moves)
        return graph

    @cached_property
    def _incoming(self) -> list[dict[int, Any]]:
        incoming: list[dict[int, Any]] = [{} for _ in self]
        for source, target, attributes in self.edges(data=True):
            incoming[target][source] = attributes
        return incoming

    @property
    def complete(self) -> bool:
        return not (self.successor == CUT).any()

    def tests(self, seeds: Sequence[Pair], letters: Sequence[Pair]) -> list[Test]:
        """The test that first reached each class, where a letter goes in front."""
        tests = [Test([seeds[seed]]) for seed in self.seeds.tolist()]
        for parent, letter in self.origins:
            rest, pair = tests[parent], letters[letter]
            looks_at_once = rest[0][0] is None
            tests.append(Test([(pair[0], rest[0][1])] if looks_at_once else (pair, *rest)))
        return tests

    def floats(self, seeds: Floats, apply: Callable[[Array, Ints], Array]) -> Floats:
        """The vectors again, from those of the first classes in floats, a layer at a time."""
        vectors = np.empty(self.vectors.shape)
        vectors[: len(seeds)] = seeds
        parent, letter = np.array(self.origins, np.intp).reshape(-1, 2).T
        done = 0
        while done < len(parent):
            layer = slice(done, done := int(np.searchsorted(parent, len(seeds) + done)))
            vectors[len(seeds) :][layer] = apply(vectors[parent[layer]], letter[layer])
        return vectors


def _numbered(keys: Sequence[Hashable], numbers: dict[Hashable, int], may_add: bool) -> Ints:
    found = map(numbers.__getitem__, keys) if may_add else map(numbers.get, keys, repeat(CUT))
    return np.fromiter(found, np.int64)


def _firsts(reached: Ints, first: int) -> Ints:
    """Where each number from `first` up first occurs; new numbers are given out in order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(np.append(first - 1, reached))))


class _ByNode(Mapping[int, Any]):
    def __init__(self, graph: DualGraph, value: Callable[[int], Any]) -> None:
        self._graph, self._value = graph, value

    def __len__(self) -> int:
        return len(self._graph)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self._graph)))

    def __contains__(self, node: object) -> bool:
        return node in range(len(self._graph))

    def __getitem__(self, node: int) -> Any:
        return self._value(node)


class _Edges(Mapping[int, Any]):
    __slots__ = ("_row",)

    def __init__(self, row: Sequence[int]) -> None:
        self._row = row

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __iter__(self) -> Iterator[int]:
        targets = {*self._row}
        targets.discard(CUT)
        return iter(targets)

    def __getitem__(self, target: int) -> dict[str, list[int]]:
        if target not in self._row:
            raise KeyError(target)
        return {"letters": [letter for letter, to in enumerate(self._row) if to == target]}
