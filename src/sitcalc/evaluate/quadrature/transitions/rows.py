"""The rows of the table of modes, and the work of one step on them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.densities.density import Density, End
from sitcalc.evaluate.quadrature.densities.gather import gather
from sitcalc.evaluate.quadrature.densities.mesh import Interval, Precision
from sitcalc.evaluate.quadrature.densities.origins import NO_ORIGIN, ORIGIN, origin_near
from sitcalc.evaluate.quadrature.masses import NOTHING, Mass, total
from sitcalc.evaluate.quadrature.transitions.lineage import Change, Descent, Share, Sum
from sitcalc.memo import remembered
from sitcalc.terms.values import Rational, Value

# Limits: the rows after a step, and those on their way through it.
MOST_ROWS = 400
_MOST_SENT = 50 * MOST_ROWS
_TOO_MANY = "the discrete fluents have too many values to keep a density for each"

World = Mapping[str, Value]


@dataclass(slots=True, eq=False)
class Row:
    """Exact values, and independent densities for the others. An atom is a row without any.

    `order` counts density factors.
    """

    world: World
    reals: Mapping[str, Density]
    mass: Mass
    order: int

    @property
    def real(self) -> str | None:
        """Between steps, there is at most one."""
        return next(iter(self.reals), None)

    @property
    def origin(self) -> Rational:
        """Between steps, the density is that of the real less this."""
        return self.world.get(ORIGIN, NO_ORIGIN)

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
        reals = dict(self.reals)
        for name in names:
            reals.pop(name or "", None)
        return Row(self.world, reals, self.mass, self.order)

    def measured_from(self, origin: Rational) -> Row:
        reals = {name: real.moved(1, self.origin - origin) for name, real in self.reals.items()}
        return Row({**self.world, ORIGIN: origin}, reals, self.mass, self.order)


def hulls_of(rows: Sequence[Row]) -> dict[Rational, Interval]:
    """For each origin, from where to where the rows that have it have panels."""
    hulls: dict[Rational, Interval] = {}
    for row in rows:
        for density in row.reals.values():
            if panels := density.panels:
                low, high = hulls.get(row.origin, (math.inf, -math.inf))
                hulls[row.origin] = min(low, panels[0].low), max(high, panels[-1].high)
    return hulls


class Node(ABC):
    """One thing to do to a row."""

    @abstractmethod
    def run(self, row: Row, work: Work) -> None:
        """Hand on to `work` what becomes of `row`."""

    def cuts(self, name: str, world: World) -> list[float]:
        """Where the real `name` is about to be cut, so that panels can end there."""
        return []


class Later:
    """A node that is made when it is first needed. It reads no variables but `names`."""

    def __init__(self, make: Callable[[], Node], names: frozenset[str]) -> None:
        self._make, self.names = make, sorted(names)

    @remembered
    def node(self) -> Node:
        return self._make()


class Forbidden(Exception):
    def __init__(self, place: int, world: World) -> None:
        self.place, self.world = place, world


class Work:
    """Rows on their way through one step. Those that meet again are added up.

    `last_loss` is the place of the latest operation at which a row lost all its weight.
    `origins` are those in use. `is_partial` says that some far worlds have no row at all.
    """

    def __init__(self, precision: Precision, rows: Sequence[Row], is_traced: bool = False) -> None:
        self.precision = precision
        self.lineage: list[Descent | Sum] | None = [] if is_traced else None
        hulls = hulls_of(rows)
        self.origins = {NO_ORIGIN, *hulls}
        self._extent = max([high - low for low, high in hulls.values()], default=0.0)
        self.last_loss = -1
        self.is_partial = False
        self._meeting: dict[Hashable, tuple[Later, str, Row, list[Share]]] = {}
        self._finished: dict[Hashable, list[Row]] = {}
        self._sent = 0
        self._current: Row | None = None

    def begin(self, start: Later, row: Row, slots: World) -> None:
        self._current = row
        self.send(start, Row({**row.world, **slots}, row.reals, row.mass, row.order))

    def send(self, onward: Later, row: Row, change: Change | None = None) -> None:
        self._sent += 1
        if self._sent > _MOST_SENT:
            raise Unsuited(_TOO_MANY)
        self._note(row, change)
        parent, self._current = self._current, row
        onward.node.run(row, self)
        self._current = parent

    def origin_for(self, place: End, extent: float, slope: float) -> Rational:
        """For a new density. The rest of the belief, times `slope`, should have the same one."""
        origin = origin_near(place, max(extent, abs(slope) * self._extent), self.origins)
        self.origins.add(origin)
        return origin

    def lose(self, place: int) -> None:
        self.last_loss = max(self.last_loss, place)

    def meet(self, onward: Later, name: str, row: Row, share: Share) -> None:
        """`row` gets the real `name`, once all that go the same way are in."""
        key = (onward, row.order, *map(row.world.get, onward.names), *row.reals.values())
        self._meeting.setdefault(key, (onward, name, row, []))[3].append(share)

    def finish(self, row: Row, change: Change | None = None) -> None:
        self._note(row, change)
        key = (row.order, *row.reals, None, *row.world.values())
        self._finished.setdefault(key, []).append(row)

    def results(self) -> list[Row]:
        while self._meeting:
            onward, name, row, shares = self._meeting.pop(next(iter(self._meeting)))
            self._current = None
            for whole in self._added(shares, row, name, onward.node.cuts(name, row.world)):
                self.send(onward, whole)
        if len(self._finished) > MOST_ROWS:
            raise Unsuited(_TOO_MANY)
        return [row for rows in self._finished.values() for row in self._merged(rows)]

    def _merged(self, rows: list[Row]) -> list[Row]:
        first = rows[0]
        if len(rows) == 1 and (not first.reals or first.mass.lost == NOTHING):
            return rows
        name = first.real
        shares = [Share(r, (r.mass, r.reals[name]), name) if name else Share(r) for r in rows]
        return self._added(shares, first, name, [])

    def _added(
        self, shares: list[Share], like: Row, name: str | None, cuts: list[float]
    ) -> list[Row]:
        if name:
            sums = gather([share.part for share in shares if share.part], self.precision, cuts)
            rows = [Row(like.world, {**like.reals, name: d}, mass, like.order) for mass, d in sums]
        else:
            rows = [Row(like.world, {}, total([share.parent.mass for share in shares]), like.order)]
        if self.lineage is not None:
            self.lineage.append(Sum(shares, rows, name))
        return rows

    def _note(self, row: Row, change: Change | None) -> None:
        if self.lineage is not None and self._current and row is not self._current:
            self.lineage.append(Descent(self._current, row, change))
