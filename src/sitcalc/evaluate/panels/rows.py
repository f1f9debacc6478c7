"""The rows of the table of modes, and the work of one step on them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.panels.density import Density
from sitcalc.evaluate.panels.gather import Part, gather
from sitcalc.evaluate.panels.masses import Mass, total
from sitcalc.evaluate.panels.mesh import Precision
from sitcalc.values import Value

MOST_ROWS = 400

World = Mapping[str, Value]


class Row(NamedTuple):
    """Exact values, and independent densities for the others. An atom is a row without any.

    `order` counts density factors.
    """

    world: World
    reals: Mapping[str, Density]
    mass: Mass
    order: int

    @property
    def weight(self) -> Mass:
        mass = self.mass
        for density in self.reals.values():
            mass = mass.times(density.mass)
        return mass

    def having(self, name: str, density: Density) -> Row:
        return Row(self.world, {**self.reals, name: density}, self.mass, self.order)

    def knowing(self, name: str, value: Value) -> Row:
        return Row({**self.world, name: value}, self.reals, self.mass, self.order)

    def lacking(self, *names: str | None) -> Row:
        reals = {name: density for name, density in self.reals.items() if name not in names}
        return Row(self.world, reals, self.mass, self.order)


class Node(ABC):
    """One thing to do to a row."""

    @abstractmethod
    def run(self, row: Row, work: Work) -> None:
        """Hand on to `work` what becomes of `row`."""

    def cuts(self, name: str, world: World) -> Iterator[float]:
        """Where the real `name` is about to be cut, so that panels can end there."""
        return iter(())


class Later:
    """A node that is made when it is first needed. It reads no variables but `names`."""

    def __init__(self, make: Callable[[], Node], names: frozenset[str]) -> None:
        self._make, self.names = make, sorted(names)

    @cached_property
    def node(self) -> Node:
        return self._make()


class Forbidden(Exception):
    def __init__(self, place: int, world: World) -> None:
        self.place, self.world = place, world


class Work:
    """Rows on their way through one step. Those that meet again are added up.

    `last_loss` is the place of the latest operation at which a row lost all its weight.
    `is_partial` says that some far worlds have no row at all.
    """

    def __init__(self, precision: Precision) -> None:
        self.precision = precision
        self.last_loss = -1
        self.is_partial = False
        self._ready: list[tuple[Later, Row]] = []
        self._meeting: dict[Hashable, tuple[Later | None, str, Row, list[Part]]] = {}
        self._atoms: dict[Hashable, tuple[Row, list[Mass]]] = {}
        self._sent = 0

    def send(self, onward: Later, row: Row) -> None:
        self._sent += 1
        if self._sent > 50 * MOST_ROWS:
            raise Unsuited("there are too many modes for a density in each")
        self._ready.append((onward, row))

    def lose(self, place: int) -> None:
        self.last_loss = max(self.last_loss, place)

    def meet(self, onward: Later | None, name: str, row: Row, part: Part) -> None:
        """`row` gets the real `name`, once all that go the same way are in. None is the end."""
        names = onward.names if onward else row.world
        key = (onward, name, row.order, *map(row.world.get, names), *row.reals.values())
        self._meeting.setdefault(key, (onward, name, row, []))[3].append(part)

    def finish(self, row: Row) -> None:
        self._atoms.setdefault((row.order, *row.world.values()), (row, []))[1].append(row.mass)

    def results(self) -> list[Row]:
        while self._ready:
            while self._ready:
                onward, row = self._ready.pop()
                onward.node.run(row, self)
            for key, (later, name, row, parts) in list(self._meeting.items()):
                if later:
                    del self._meeting[key]
                    for met in self._met(name, row, parts, list(later.node.cuts(name, row.world))):
                        self.send(later, met)
        if len(self._atoms) + len(self._meeting) > MOST_ROWS:
            raise Unsuited("there are too many modes for a density in each")
        rows = [
            Row(row.world, {}, total(masses), row.order) for row, masses in self._atoms.values()
        ]
        for _, name, row, parts in self._meeting.values():
            rows += self._met(name, row, parts, [])
        return rows

    def _met(self, name: str, row: Row, parts: list[Part], cuts: list[float]) -> list[Row]:
        return [
            Row(row.world, {**row.reals, name: density}, mass, row.order)
            for mass, density in gather(parts, self.precision, cuts)
        ]
