"""The record of a forward pass: its components as nodes, and the cases between them as edges.

A `Layer` has the edges of one step, and a `Stretch` those of many steps in which no
component splits. Edges are numbered link by link. Large states would fill the memory, so only the
start of each block of links keeps them, and a block is replayed when it is needed.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.kalman.linearization import Known, Place
from sitcalc.evaluate.kalman.model import Model
from sitcalc.evaluate.kalman.recurrence import scanned
from sitcalc.evaluate.kalman.states import Mode, State, cast, merged
from sitcalc.terms import ZERO
from sitcalc.terms.arrays import Floats, Integers

Key = TypeVar("Key", bound=Hashable)

# Limit: the numbers in the states of one block.
_BLOCK = 2_000_000


class Edge(NamedTuple):
    """`parent` and `child` count the nodes within their layers."""

    parent: int
    child: int
    model: Model
    known: Known
    place: Place | None = None


class Tables(Generic[Key]):
    """Collects rows, singly or many at once, in one table for each key, in their order."""

    def __init__(self) -> None:
        self._rows: dict[Key, list[tuple[Any, ...]]] = {}
        self._parts: dict[Key, list[Sequence[Any]]] = {}

    def add(self, key: Key, *cells: Any) -> None:
        self._rows.setdefault(key, []).append(cells)

    def extend(self, key: Key, *columns: Any) -> None:
        self._flush(key)
        self._parts.setdefault(key, []).append(columns)

    def _flush(self, key: Key) -> None:
        if rows := self._rows.pop(key, None):
            self.extend(key, *map(np.array, zip(*rows, strict=True)))

    def __iter__(self) -> Iterator[tuple[Key, list[Any]]]:
        for key in list(self._rows):
            self._flush(key)
        for key in list(self._parts):
            yield key, list(map(np.concatenate, zip(*self._parts.pop(key), strict=True)))


@dataclass
class Layer:
    """`cancelled` is as in `Stepped`. If it `is_wide`, so are its states."""

    modes_before: Sequence[Mode]
    modes: Sequence[Mode]
    edges: list[Edge]
    before: Sequence[State]
    after: Sequence[State]
    cancelled: float = 0.0
    is_wide: bool = False
    time: int = 0
    number: int = 0
    length = 1

    @property
    def models(self) -> set[Model]:
        return {edge.model for edge in self.edges}

    @property
    def count(self) -> int:
        return len(self.edges)

    @property
    def surprise(self) -> float:
        """The most that a step changes a log weight."""
        return float(
            max(abs(self.after[e.child][0] - self.before[e.parent][0]) for e in self.edges)
        )

    def replay(self, before: Sequence[State]) -> None:
        self.before = [cast(state, self.is_wide) for state in before]
        arriving: list[list[State]] = [[] for _ in self.modes]
        for parent, child, model, known, place in self.edges:
            arriving[child].append(model.forward(self.before[parent], known, place).state)
        sizes = (len(mode.reals) for mode in self.modes)
        self.after = list(map(merged, arriving, sizes))

    def move(self, points: Floats) -> None:
        for place, (edge, point) in enumerate(zip(self.edges, points.tolist(), strict=True)):
            if not math.isnan(point[0]):
                windows = edge.place.windows if edge.place else ()
                self.edges[place] = Edge(*edge[:4], Place(point[: edge.model.size], windows))

    def release(self) -> None:
        self.before = self.after = ()

    def add_nodes(self, tables: Tables[tuple[Mode, bool]]) -> None:
        for mode, state in zip(self.modes, self.after, strict=True):
            if not mode.order:
                tables.add((mode, self.is_wide), self.time + 1, state)


@dataclass
class Stretch:
    """The step at each place has the model of its kind, and a row of `knowns`.

    Each component has one of the `tracks`: its state at the start and after each step. Once moved,
    it has one of the `points` too, with a row for each step.
    """

    mode: Mode
    of_kind: dict[int, Model]
    kinds: Integers
    knowns: Floats
    tracks: list[Floats]
    points: dict[int, Floats] = field(default_factory=dict)
    time: int = 0
    number: int = 0
    is_wide = False

    @property
    def length(self) -> int:
        return len(self.kinds)

    @property
    def count(self) -> int:
        return self.length * len(self.tracks)

    @property
    def models(self) -> set[Model]:
        return set(self.of_kind.values())

    @property
    def surprise(self) -> float:
        return float(max(abs(np.diff(track[:, 0])).max() for track in self.tracks))

    @property
    def cancelled(self) -> Floats:
        """At each step."""
        factors = np.zeros(self.length)
        for (kind, model), track in product(self.of_kind.items(), self.tracks):
            places = np.flatnonzero(self.kinds == kind)
            (own,) = model.cancelled(track, self.knowns, places)
            factors[places] = np.maximum(factors[places], own)
        return factors

    @property
    def modes(self) -> list[Mode]:
        return [self.mode] * len(self.tracks)

    @property
    def after(self) -> list[State]:
        return [tuple(track[-1].tolist()) for track in self.tracks]

    def replay(self, before: Sequence[State]) -> None:
        self.tracks = [self._forward(node, state) for node, state in enumerate(before)]

    def _forward(self, node: int, start: State) -> Floats:
        def singly(place: int, state: State) -> State:
            model, known, at = self._edge(node, place)
            return model.forward(state, known, at).state

        is_placed = node in self.points
        programs = {kind: model.forwards(is_placed, ZERO) for kind, model in self.of_kind.items()}
        return scanned(programs, self.kinds, start, self._tables(node), singly)

    def backward(self, node: int, later: State) -> Floats:
        """For each step of a track, the message before it and the rows of its noises."""

        def singly(done: int, message: State) -> State:
            model, known, at = self._edge(node, place := self.length - 1 - done)
            before, after = track[place : place + 2].tolist()
            return [*chain(*model.backward(before, after, message, known, at))]

        track, is_placed = self.tracks[node], node in self.points
        programs = {kind: model.backwards(is_placed, True) for kind, model in self.of_kind.items()}
        tables = [table[::-1] for table in (track[:-1], track[1:], *self._tables(node))]
        return scanned(programs, self.kinds[::-1], later, tables, singly)[:0:-1]

    def move(self, points: Floats) -> None:
        each = enumerate(np.split(points, len(self.tracks)))
        self.points = {node: own for node, own in each if not np.isnan(own).all()}

    def release(self) -> None:
        self.tracks = [np.empty(0)] * len(self.tracks)

    def add_nodes(self, tables: Tables[tuple[Mode, bool]]) -> None:
        for track in self.tracks:
            tables.extend((self.mode, False), self.time + 1 + np.arange(self.length), track[1:])

    def _tables(self, node: int) -> list[Floats]:
        return [self.knowns, self.points[node]] if node in self.points else [self.knowns]

    def _edge(self, node: int, place: int) -> tuple[Model, Known, Place | None]:
        model = self.of_kind[self.kinds[place]]
        known, *point = (table[place].tolist() for table in self._tables(node))
        at = Place(point[0][: model.size]) if point and not model.is_linear else None
        return model, known[: model.known_count], at


Link = Layer | Stretch


class Checkpoint(NamedTuple):
    """A block of links, and the states from which it can be replayed."""

    start: Sequence[State]
    links: list[Link]


class Lattice:
    """`length` counts the steps so far, and `count` the edges."""

    def __init__(self, start: Sequence[State]) -> None:
        self.blocks = [Checkpoint(start, [])]
        self.length = self.count = self._held = 0
        self._recalled = 0

    @property
    def links(self) -> list[Link]:
        return [link for block in self.blocks for link in block.links]

    @property
    def models(self) -> set[Model]:
        return set[Model]().union(*(link.models for link in self.links))

    @property
    def last(self) -> Link:
        return self.blocks[-1].links[-1]

    @property
    def is_chain(self) -> bool:
        return self.count == self.length

    def add(self, link: Link) -> None:
        if self._held > _BLOCK:
            self.blocks.append(Checkpoint(self.last.after, []))
            self._turn_to(len(self.blocks) - 1)
            self._held = 0
        link.time, link.number = self.length, self.count
        self.blocks[-1].links.append(link)
        self.length, self.count = self.length + link.length, self.count + link.count
        self._held += link.length * sum((len(mode.reals) + 1) ** 2 for mode in link.modes)

    def recalled(self, place: int) -> list[Link]:
        """The links of a block, with their states."""
        if place != self._recalled:
            self._replay(place)
        return self.blocks[place].links

    def replay(self) -> None:
        """Work all states out again, at the places that the edges now have."""
        for place in range(len(self.blocks)):
            end = self._replay(place)
            if place + 1 < len(self.blocks):
                self.blocks[place + 1] = self.blocks[place + 1]._replace(start=end)

    def move(self, points: Floats) -> None:
        """Have each edge linearised at its row of `points`, unless that is NaN."""
        for link in self.links:
            link.move(points[link.number : link.number + link.count])

    def _replay(self, place: int) -> Sequence[State]:
        self._turn_to(place)
        states, links = self.blocks[place]
        for link in links:
            check_deadline()
            link.replay(states)
            states = link.after
        return states

    def _turn_to(self, place: int) -> None:
        if place != self._recalled:
            for link in self.blocks[self._recalled].links:
                link.release()
        self._recalled = place
