"""The rows that a theory has been seen to reach, and the matrices between sets of them.

Nothing is listed ahead, so the rows may be infinitely many. Once a set of rows has met a letter,
the next time costs one look-up, in this query or a later one.
"""

from __future__ import annotations

import threading
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import numpy as np

from sitcalc.evaluate.discrete.grids import distinct
from sitcalc.evaluate.discrete.kernels import Row
from sitcalc.evaluate.discrete.linear import Linear, linear
from sitcalc.evaluate.discrete.readings import Reading
from sitcalc.evaluate.discrete.stages import Letter, Names, picker, too_many_rows
from sitcalc.evaluate.discrete.vectors import Vector
from sitcalc.evaluate.discrete.weights import Array, Weights
from sitcalc.memo import remembered
from sitcalc.steps.operations import Operation
from sitcalc.terms.arrays import Floats, Integers

# Each new question is a letter too, and keeps its compiled terms alive.
_MOST_LETTERS = 2048
# In units of about 32 bytes.
_CAPACITY = 2**21
_ROW_SIZE, _LINK_SIZE, _SIZE_IN_USE = 8, 64, 64

MAX_EDGES = 2**20


class Extinct(Exception):
    """`operation` removes every row."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation


@dataclass(eq=False, slots=True)
class Support:
    """Some rows of a space, by their `numbers`, with the links followed from them so far."""

    names: Names
    numbers: Integers
    links: dict[Letter, Link] = field(default_factory=dict)


class Link:
    """A sparse matrix into `support`: each edge has a source, a target and a weight."""

    def __init__(
        self, support: Support, size: int, edges: tuple[Integers, Integers, Array], weights: Weights
    ) -> None:
        self.support, self._size, self._weights = support, size, weights
        self._sources, self._targets, self.factors = edges
        self.width = max(size, len(support.numbers))
        self._squares: dict[int, bytes] = {}
        self.has_logs = weights.are_logs(self.factors)

    def apply(self, vector: Vector) -> Vector:
        if self.is_diagonal:
            return vector.times(self.factors)
        parts, levels = shares = vector.at(self._sources)
        if self._is_in_order:
            return shares.times(self.factors)
        shares = Vector(self._weights.times(parts, self.factors), levels)
        return shares.collected(self._targets, len(self.support.numbers), self._weights)

    @remembered
    def is_diagonal(self) -> bool:
        is_square = self._is_in_order and len(self.factors) == self._size
        return is_square and np.array_equal(self._sources, self._targets)

    @remembered
    def linear(self) -> Linear:
        shape = len(self.support.numbers), self._size
        return linear(self._sources, self._targets, self.factors.real, shape)

    def square(self, width: int) -> bytes:
        """The dense matrix of logs, padded. Bytes are much faster to stack than small arrays."""
        square = self._squares.get(width)
        if square is None:
            logs: Floats = np.full((width, width), -np.inf)
            logs[self._targets, self._sources] = self.factors.real
            square = self._squares[width] = logs.tobytes()
        return square

    @remembered
    def _is_in_order(self) -> bool:
        size = len(self._targets)
        return size == len(self.support.numbers) and bool((self._targets == np.arange(size)).all())


class ReadingLink(Link):
    """Leaves every row as it is. The reading's weights are put in for each position."""

    def __init__(self, space: Space, support: Support, reading: Reading, features: Floats) -> None:
        size, weights = len(support.numbers), space.weights
        places = np.arange(size)
        super().__init__(support, size, (places, places, np.zeros(size, weights.dtype)), weights)
        self.reading, self.features, self._rows = reading, features, space.known_rows
        self._inputs = picker(map(support.names.index, reading.names))

    def row(self, place: int) -> Row:
        """The values that the reading needs of the row at this place."""
        return self._inputs(self._rows[self.support.numbers[place]])


@dataclass(slots=True)
class _Edges:
    """For each row that has met a letter: the numbers of the target and weight of each edge."""

    names: Names = ()
    of_row: dict[int, bytes] = field(default_factory=dict)


class Space:
    """Its rows only grow, under a lock. Whoever finds it full goes on in a new one."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.known_rows: list[Row] = []
        self._numbers: dict[Row, int] = {}
        self._supports: dict[tuple[Names, bytes], Support] = {}
        self._edges: dict[tuple[Letter, Names], _Edges] = {}
        self._factors: Array = np.empty(256, weights.dtype)
        self._factor_count = 0
        self._known_features: dict[tuple[Reading, Names], dict[int, bytes]] = {}
        self._size = self._link_size = 0
        self._lock = threading.RLock()

    def is_full(self, rows_in_use: int = 0) -> bool:
        """Starting afresh gains nothing while much of it would be found again at once."""
        is_large = self._size > _CAPACITY + _SIZE_IN_USE * rows_in_use
        return is_large or len(self._edges) > _MOST_LETTERS

    def rows(self, support: Support) -> list[Row]:
        return list(map(self.known_rows.__getitem__, support.numbers.tolist()))

    def support(self, names: Names, numbers: Integers) -> Support:
        key = names, numbers.tobytes()
        found = self._supports.get(key)
        if found is None:
            self._link_size += len(numbers) + _LINK_SIZE
            found = self._supports.setdefault(key, Support(names, numbers))
        return found

    def support_of(self, names: Names, rows: Sequence[Row]) -> Support:
        with self._lock:
            return self.support(names, np.array(list(map(self._number, rows)), np.intp))

    def link(self, support: Support, letter: Letter, limit: int) -> Link:
        """Raises `Offence` or `Extinct` if the letter does that to these rows."""
        with self._lock:
            if self._link_size > _CAPACITY:
                self._forget_links()
            if letter.values is None:
                link = self._reading(support, letter)
            else:
                link = self._matrix(support, letter, limit)
            self._link_size += len(link.factors) + _LINK_SIZE
            support.links[letter] = link
        return link

    def reached(
        self, letter: Letter, names: Names, numbers: list[int], limit: int
    ) -> tuple[Names, Sequence[int]]:
        """The rows that a letter takes these to, with repeats. It may raise `Offence`."""
        with self._lock:
            edges = self._explored(letter, names, numbers, limit)
        pairs = array("q", b"".join(map(edges.of_row.__getitem__, numbers)))
        return edges.names, pairs[::2]

    def link_within(self, support: Support, rows: list[int], letter: Letter, to: Support) -> Link:
        """With the edges of these rows alone, from which `reached` has led into `to`."""
        with self._lock:
            if letter.values is None:
                return self._reading(support, letter)
            owners, targets, factors = self._edges_of(self._edges[letter, support.names], rows)
        sources = support.numbers.searchsorted(rows)[owners]
        matrix = sources, to.numbers.searchsorted(targets), factors
        return Link(to, len(support.numbers), matrix, self.weights)

    def _reading(self, support: Support, letter: Letter) -> Link:
        reading = letter.stage.reading
        assert reading
        return ReadingLink(self, support, reading, self._features(support, reading))

    def _forget_links(self) -> None:
        """Where the rows keep changing no link is used twice, but the edges of each row are."""
        for support in list(self._supports.values()):
            support.links.clear()
        self._supports, self._link_size = {}, 0

    def _features(self, support: Support, reading: Reading) -> Floats:
        known = self._known_features.setdefault((reading, support.names), {})
        numbers = support.numbers.tolist()
        if new := list(filterfalse(known.__contains__, numbers)):
            inputs = picker(map(support.names.index, reading.names))
            features = reading.features([inputs(self.known_rows[number]) for number in new])
            known.update(zip(new, map(np.ndarray.tobytes, features.T), strict=True))
            self._size += 4 * len(new)
        stacked = np.frombuffer(b"".join(map(known.__getitem__, numbers)))
        return stacked.reshape(len(numbers), len(stacked) // len(numbers)).T.copy()

    def _matrix(self, support: Support, letter: Letter, limit: int) -> Link:
        assert letter.values is not None
        numbers = support.numbers.tolist()
        edges = self._explored(letter, support.names, numbers, limit)
        sources, rows_reached, factors = self._edges_of(edges, numbers)
        if not len(sources):
            rows = [(0, *row) for row in self.rows(support)]
            last = letter.stage.spread(letter.values, support.names, rows, MAX_EDGES).last
            assert last
            raise Extinct(last)
        reached, targets = distinct(rows_reached)
        if len(reached) > limit or len(sources) > MAX_EDGES:
            raise too_many_rows()
        matrix = sources, targets, factors
        return Link(self.support(edges.names, reached), len(numbers), matrix, self.weights)

    def _edges_of(self, edges: _Edges, numbers: list[int]) -> tuple[Integers, Integers, Array]:
        """For each edge of these rows: its source's place among them, its target and its weight."""
        parts = list(map(edges.of_row.__getitem__, numbers))
        table = np.frombuffer(b"".join(parts), np.int64).reshape(-1, 2)
        counts = np.fromiter(map(len, parts), np.intp, len(parts)) // 16
        return np.arange(len(parts)).repeat(counts), table[:, 0], self._factors[table[:, 1]]

    def _explored(self, letter: Letter, names: Names, numbers: list[int], limit: int) -> _Edges:
        edges = self._edges.get((letter, names)) or self._edges.setdefault(
            (letter, names), _Edges()
        )
        if new := list(filterfalse(edges.of_row.__contains__, numbers)):
            self._explore(edges, letter, names, new, limit)
        return edges

    def _explore(
        self, edges: _Edges, letter: Letter, names: Names, numbers: list[int], limit: int
    ) -> None:
        assert letter.values is not None
        rows = [(number, *self.known_rows[number]) for number in numbers]
        most = min(MAX_EDGES, limit if len(rows) == 1 and not names else 256 * limit)
        edges.names, paths, _ = letter.stage.spread(letter.values, names, rows, most)
        found: dict[Any, array[int]] = {number: array("q") for number in numbers}
        first = self._store([weight for _, weight in paths])
        for place, (row, _) in enumerate(paths, first):
            found[row[0]].extend((self._number(row[1:]), place))
        edges.of_row.update((number, pairs.tobytes()) for number, pairs in found.items())
        self._size += len(paths) + 4 * len(numbers)

    def _number(self, row: Row) -> int:
        number = self._numbers.get(row)
        if number is None:
            number = self._numbers[row] = len(self.known_rows)
            self.known_rows.append(row)
            self._size += _ROW_SIZE + len(row)
        return number

    def _store(self, factors: list[Any]) -> int:
        """Keep these weights, and give the place of the first."""
        first, end = self._factor_count, self._factor_count + len(factors)
        if end > len(self._factors):
            self._factors = np.concatenate([self._factors, np.empty(end, self.weights.dtype)])
        self._factors[first:end], self._factor_count = factors, end
        return first
