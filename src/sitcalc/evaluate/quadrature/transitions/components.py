"""The components of the table of modes, and the work of one step on them."""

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
from sitcalc.evaluate.quadrature.transitions.lineage import Change, Descent, Share, Sum
from sitcalc.evaluate.weights import NOTHING, Weight, total
from sitcalc.memo import remembered
from sitcalc.terms.values import Rational, Value

# Limits: the components after a step, and those on their way through it.
MOST_COMPONENTS = 400
_MOST_SENT = 50 * MOST_COMPONENTS
_TOO_MANY = "the discrete fluents have too many values to keep a density for each"

World = Mapping[str, Value]


@dataclass(slots=True, eq=False)
class Component:
    """Exact values, and independent densities for the others. An atom is a component without any.

    `order` counts density factors.
    """

    world: World
    reals: Mapping[str, Density]
    mass: Weight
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
    def weight(self) -> Weight:
        mass = self.mass
        for density in self.reals.values():
            mass = mass.times(density.mass)
        return mass

    def having(self, name: str, density: Density) -> Component:
        return Component(self.world, {**self.reals, name: density}, self.mass, self.order)

    def knowing(self, name: str, value: Value) -> Component:
        return Component({**self.world, name: value}, self.reals, self.mass, self.order)

    def lacking(self, *names: str | None) -> Component:
        reals = dict(self.reals)
        for name in names:
            reals.pop(name or "", None)
        return Component(self.world, reals, self.mass, self.order)

    def measured_from(self, origin: Rational) -> Component:
        reals = {name: real.moved(1, self.origin - origin) for name, real in self.reals.items()}
        return Component({**self.world, ORIGIN: origin}, reals, self.mass, self.order)


def hulls_of(components: Sequence[Component]) -> dict[Rational, Interval]:
    """For each origin, from where to where the components that have it have panels."""
    hulls: dict[Rational, Interval] = {}
    for component in components:
        for density in component.reals.values():
            if panels := density.panels:
                low, high = hulls.get(component.origin, (math.inf, -math.inf))
                hulls[component.origin] = min(low, panels[0].low), max(high, panels[-1].high)
    return hulls


class Node(ABC):
    """One thing to do to a component."""

    @abstractmethod
    def run(self, component: Component, work: Work) -> None:
        """Hand on to `work` what becomes of `component`."""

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
    """Components on their way through one step. Those that meet again are added up.

    `last_loss` is the place of the latest operation at which a component lost all its weight.
    `origins` are those in use. `is_partial` says that some far worlds have no component at all.
    """

    def __init__(
        self, precision: Precision, components: Sequence[Component], is_traced: bool = False
    ) -> None:
        self.precision = precision
        self.lineage: list[Descent | Sum] | None = [] if is_traced else None
        hulls = hulls_of(components)
        self.origins = {NO_ORIGIN, *hulls}
        self._extent = max([high - low for low, high in hulls.values()], default=0.0)
        self.last_loss = -1
        self.is_partial = False
        self._meeting: dict[Hashable, tuple[Later, str, Component, list[Share]]] = {}
        self._finished: dict[Hashable, list[Component]] = {}
        self._sent = 0
        self._current: Component | None = None

    def begin(self, start: Later, component: Component, slots: World) -> None:
        self._current = component
        self.send(
            start,
            Component(
                {**component.world, **slots}, component.reals, component.mass, component.order
            ),
        )

    def send(self, onward: Later, component: Component, change: Change | None = None) -> None:
        self._sent += 1
        if self._sent > _MOST_SENT:
            raise Unsuited(_TOO_MANY)
        self._note(component, change)
        parent, self._current = self._current, component
        onward.node.run(component, self)
        self._current = parent

    def origin_for(self, place: End, extent: float, slope: float) -> Rational:
        """For a new density. The rest of the belief, times `slope`, should have the same one."""
        origin = origin_near(place, max(extent, abs(slope) * self._extent), self.origins)
        self.origins.add(origin)
        return origin

    def lose(self, place: int) -> None:
        self.last_loss = max(self.last_loss, place)

    def meet(self, onward: Later, name: str, component: Component, share: Share) -> None:
        """`component` gets the real `name`, once all that go the same way are in."""
        key = (
            onward,
            component.order,
            *map(component.world.get, onward.names),
            *component.reals.values(),
        )
        self._meeting.setdefault(key, (onward, name, component, []))[3].append(share)

    def finish(self, component: Component, change: Change | None = None) -> None:
        self._note(component, change)
        key = (component.order, *component.reals, None, *component.world.values())
        self._finished.setdefault(key, []).append(component)

    def results(self) -> list[Component]:
        while self._meeting:
            onward, name, component, shares = self._meeting.pop(next(iter(self._meeting)))
            self._current = None
            for whole in self._added(
                shares, component, name, onward.node.cuts(name, component.world)
            ):
                self.send(onward, whole)
        if len(self._finished) > MOST_COMPONENTS:
            raise Unsuited(_TOO_MANY)
        return [
            component
            for components in self._finished.values()
            for component in self._merged(components)
        ]

    def _merged(self, components: list[Component]) -> list[Component]:
        first = components[0]
        if len(components) == 1 and (not first.reals or first.mass.lost == NOTHING):
            return components
        name = first.real
        shares = [Share(r, (r.mass, r.reals[name]), name) if name else Share(r) for r in components]
        return self._added(shares, first, name, [])

    def _added(
        self, shares: list[Share], like: Component, name: str | None, cuts: list[float]
    ) -> list[Component]:
        if name:
            sums = gather([share.part for share in shares if share.part], self.precision, cuts)
            components = [
                Component(like.world, {**like.reals, name: d}, mass, like.order) for mass, d in sums
            ]
        else:
            masses = [share.parent.mass for share in shares]
            mass = total(masses)._replace(lost=max(mass.lost for mass in masses))
            components = [Component(like.world, {}, mass, like.order)]
        if self.lineage is not None:
            self.lineage.append(Sum(shares, components, name))
        return components

    def _note(self, component: Component, change: Change | None) -> None:
        if self.lineage is not None and self._current and component is not self._current:
            self.lineage.append(Descent(self._current, component, change))
