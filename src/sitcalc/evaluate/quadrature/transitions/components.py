"""The components of the filter, and how those that meet again are added up."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sitcalc.evaluate.quadrature.densities.density import Density
from sitcalc.evaluate.quadrature.densities.mesh import Interval, Precision
from sitcalc.evaluate.quadrature.densities.moves import Move
from sitcalc.evaluate.quadrature.densities.origins import NO_ORIGIN, ORIGIN, World
from sitcalc.evaluate.quadrature.densities.sums import summed
from sitcalc.evaluate.weights import Weight, total
from sitcalc.terms.values import Rational


@dataclass(slots=True, eq=False)
class Component:
    """Exact values, and `mass` times the `density` of the fluent `real` less its origin.

    An atom has no real. For a backward pass, it keeps the `shares` of which it is the sum.
    """

    world: World
    mass: Weight
    real: str | None = None
    density: Density | None = None
    shares: Sequence[Share] = ()

    @property
    def order(self) -> int:
        return self.mass.order

    @property
    def origin(self) -> Rational:
        return self.world.get(ORIGIN, NO_ORIGIN)

    @property
    def weight(self) -> Weight:
        return self.mass.times(self.density.mass) if self.density else self.mass


class Share(NamedTuple):
    """What a `parent` adds to a component: `mass`, times the density of `part` if it has a real.

    If the parent's real lives on in that, `preimage` takes its points back. If it was summed out,
    its `marginal` is the density that it had by then, or the point at which it was read.
    """

    parent: Component
    mass: Weight
    part: Density | Move | None = None
    preimage: Callable[[Any], Any] | None = None
    marginal: Density | float | None = None


def added(
    shares: Sequence[Share],
    world: World,
    real: str | None,
    precision: Precision,
    cuts: Sequence[float] = (),
) -> list[Component]:
    """One component for each stretch on which there are worlds. Its panels end at `cuts`."""
    if real is None:
        # Lost weight is not divided among the ways that it may go, so it is not added up again.
        masses = [share.mass for share in shares]
        mass = total(masses)._replace(lost=max([mass.lost for mass in masses]))
        return [Component(world, mass, None, None, shares)]
    parts, order = (
        [(share.mass, share.part) for share in shares if share.part],
        shares[0].mass.order,
    )
    return [
        Component(world, Weight(*mass[:3], order), real, density, shares)
        for mass, density in summed(parts, precision, cuts)
    ]


def hulls_of(components: Sequence[Component]) -> dict[Rational, Interval]:
    """For each origin, from where to where the components that have it have panels."""
    hulls: dict[Rational, Interval] = {}
    for component in components:
        if component.density and (panels := component.density.panels):
            low, high = hulls.get(component.origin, (math.inf, -math.inf))
            hulls[component.origin] = min(low, panels[0].low), max(high, panels[-1].high)
    return hulls


def undominated(components: list[Component]) -> list[Component]:
    """A component can never count if its worlds are also in one with fewer density factors."""
    if len({component.order for component in components}) == 1:
        return components
    kept: dict[Hashable, list[Component]] = {}
    for component in sorted(components, key=lambda component: component.order):
        others = kept.setdefault(tuple(component.world.items()), [])
        low, high = _support(component)
        if not any(_support(other)[0] <= low and high <= _support(other)[1] for other in others):
            others.append(component)
    return [component for others in kept.values() for component in others]


def _support(component: Component) -> tuple[float, float]:
    return component.density.support if component.density else (-math.inf, math.inf)
