"""The nodes that move a real: by a noise, and exactly at the end of a step."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.densities.density import Density, End
from sitcalc.evaluate.quadrature.densities.moves import Lines, Motion, Move
from sitcalc.evaluate.quadrature.densities.origins import ORIGIN, OnArrays
from sitcalc.evaluate.quadrature.densities.warp import Image, warped
from sitcalc.evaluate.quadrature.transitions.components import Component, Later, Node, Work, World
from sitcalc.evaluate.quadrature.transitions.lineage import Change, Share
from sitcalc.evaluate.quadrature.transitions.nodes import ground, number
from sitcalc.evaluate.quadrature.transitions.program import Task
from sitcalc.evaluate.quadrature.transitions.switches import Mix, line
from sitcalc.terms import TRUE, Term, const, value_of, var
from sitcalc.terms.arrays import on_arrays
from sitcalc.terms.values import Rational, holds

# An offset and a slope, if a term is affine.
_Line = list[End] | None
# Limit: how often the heaviest panel of a bent noise fits in its whole width.
_MOST_SKEWED = 60
TWO_REALS = "two real values are needed at once, too many for a filter on a mesh"
_VANISHES = "the width of a noise vanishes within the belief"


class Mixing(Node):
    """A noise, and the real `source` if any, give way to `drift + spread * noise`.

    A component goes the `silent` way if the spread is 0. Of the two `ways`, it takes the second if
    the result is measured from an origin, which the variable `origin` then holds.
    """

    def __init__(
        self,
        mix: Mix,
        source: str | None,
        drift: Term,
        spread: Term,
        origin: str,
        ways: list[Later],
        silent: Later,
    ) -> None:
        self.mix, self.source, self.origin = mix, source, origin
        self.ways, self.silent = ways, silent
        self.drift, self.spread = (line(term, source or "") for term in (drift, spread))
        self.bend = drift - var(origin)
        self.motion = OnArrays([self.bend, spread], source)

    def run(self, component: Component, work: Work) -> None:
        world, mix = component.world, self.mix
        spread = self.spread and [number(term, world) for term in self.spread]
        if spread and not any(spread):
            work.send(self.silent, component)
            return
        if mix.proviso is not TRUE and not holds(value_of(mix.proviso, world)):
            raise Unsuited(TWO_REALS)
        drift = self.drift and [number(term, world) for term in self.drift]
        mass, noise = component.mass, component.reals[mix.noise]
        source = component.reals[self.source] if self.source else None
        if source and drift and spread and not drift[1] and not spread[1]:
            mass, source = mass.times(source.mass), None
        origin = self._origin(source, noise, drift, spread, world, work)
        drift = drift and [drift[0] - origin, drift[1]]
        rest = component.lacking(mix.noise, self.source).knowing(self.origin, origin)
        for move in self._moves(source, noise, drift, spread, rest.world, work):
            share = Share(component, (mass, move), self.source if source else None)
            work.meet(self.ways[origin != 0], mix.name, rest, share)

    def _origin(
        self,
        source: Density | None,
        noise: Density,
        drift: _Line,
        spread: _Line,
        world: World,
        work: Work,
    ) -> Rational:
        start = source.centre if source else 0.0
        if drift and spread:
            place, width = (float(own[0]) + float(own[1]) * start for own in (drift, spread))
            return work.origin_for(place, abs(width) * noise.extent, float(drift[1]))
        places = source.outline if source and source.panels else np.zeros(1) + start
        centres, widths = self.motion.given({**world, self.origin: mpq(0)})(places)
        extent = float(np.ptp(centres) + np.abs(widths).max() * noise.extent)
        return work.origin_for(float(np.mean(centres)), extent, 1.0)

    def _moves(
        self,
        source: Density | None,
        noise: Density,
        drift: _Line,
        spread: _Line,
        world: World,
        work: Work,
    ) -> list[Move]:
        """One for each part of the source on which the spread keeps its sign."""
        parts = [source]
        if source and spread and spread[1]:
            zero = -spread[0] / spread[1]
            # A noise that cancels the drift takes every place to one, where the density has a pole.
            cancels = noise.height(float(-drift[1] / spread[1])).log if drift else 0.0
            if cancels > -work.precision.depth and source.matters_at(zero):
                raise Unsuited(_VANISHES)
            sides = (-math.inf, zero), (zero, math.inf)
            parts = [part for low, high in sides if (part := source.cut(low, high, work.precision))]
        elif source and not spread and source.panels:
            widths = self.motion.given(world)(source.outline)[1]
            is_heavy = np.array([panel.mass for panel in source.panels]) > source.mass.log - 30
            shares = widths * np.sign(widths[:, :1]) / np.abs(widths).max(axis=1, keepdims=True)
            if not shares[is_heavy].min() > 2e-3:
                raise Unsuited(_VANISHES)
        elif source and spread and not drift and noise.support != (-math.inf, math.inf):
            # The kinks of the noise are easy to find once the drift has been done on its own.
            images = warped(source, ground(self.bend, world), self.source or "", work.precision)
            bent = Lines(mpq(0), mpq(1), *spread)
            return [
                Move(part, noise, Motion(bent.on_floats(), bent), back) for part, back in images
            ]
        lines = Lines(*drift, *spread) if drift and spread else None
        motion = Motion(lines.on_floats() if lines else self.motion.given(world), lines)
        return [Move(part, noise, motion) for part in parts]


@dataclass
class Bending(Node):
    """The real `name` gives way to a smooth `term` of it."""

    name: str
    term: Term
    onward: Later

    def run(self, component: Component, work: Work) -> None:
        term = ground(self.term, component.world)
        for image, _ in warped(component.reals[self.name], term, self.name, work.precision):
            lengths = [p.high - p.low for p in sorted(image.panels, key=lambda p: p.top)]
            if lengths and sum(lengths) > _MOST_SKEWED * lengths[-1]:
                raise Unsuited("a function of a noise has too long a tail to be tabulated")
            work.send(self.onward, component.having(self.name, image))


class Finish(Node):
    """The variables take their new values, of which one may depend on the `real`."""

    def __init__(self, task: Task, real: str | None) -> None:
        values = dict(zip(task.names, task.terms, strict=True))
        self.real = real
        self.exact = [(name, term) for name, term in values.items() if real not in term.names]
        if real:
            self.name = next(name for name, term in values.items() if real in term.names)
            self.names, self.term = task.names, values[self.name]
            self.line = line(self.term, real)

    def run(self, component: Component, work: Work) -> None:
        world = {name: value_of(term, component.world) for name, term in self.exact}
        if not self.real:
            work.finish(Component(world, {}, component.mass, component.order))
            return
        density, origin = component.reals[self.real], mpq(0)
        if self.term.op == "var":
            images: list[Image] = [(density, np.asarray)]
        elif not self.line:
            term = ground(self.term, component.world)
            places = (
                on_arrays(term, {self.real: density.outline}) if density.panels else np.zeros(1)
            )
            origin = work.origin_for(float(np.mean(places)), float(np.ptp(places)), 1.0)
            images = warped(density, ground(term - const(origin), {}), self.real, work.precision)
        elif slope := number(self.line[1], component.world):
            shift, factor = number(self.line[0], component.world), float(slope)
            place = float(shift) + factor * density.centre
            origin = work.origin_for(place, abs(factor) * density.extent, factor)
            shift -= origin
            images = [(density.moved(slope, shift), lambda y: (y - float(shift)) / factor)]
        else:
            world[self.name] = value_of(self.line[0], component.world)
            work.finish(
                Component(
                    {name: world[name] for name in self.names},
                    {},
                    component.weight,
                    component.order,
                )
            )
            return
        if origin:
            world[ORIGIN] = origin
        for image, back in images:
            after = Component(
                world, {self.name: image.without_formula()}, component.mass, component.order
            )
            work.finish(after, Change(self.real, self.name, back))
