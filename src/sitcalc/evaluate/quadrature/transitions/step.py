"""One step of the filter: each component goes through the stages of all its paths.

Paths that differ only after a mix share one convolution, and all that go on alike from there are
added up first, so that their sum is tabulated once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.cases import MOST_CASES
from sitcalc.evaluate.mixture import AtFault
from sitcalc.evaluate.quadrature.densities.density import Density, End, Support
from sitcalc.evaluate.quadrature.densities.mesh import Interval, Precision
from sitcalc.evaluate.quadrature.densities.moves import Lines, Motion, Move
from sitcalc.evaluate.quadrature.densities.noise import standard_density
from sitcalc.evaluate.quadrature.densities.origins import (
    NO_ORIGIN,
    ORIGIN,
    OnArrays,
    World,
    X,
    ground,
    line_in,
    origin_near,
)
from sitcalc.evaluate.quadrature.densities.pushforward import Image, pushed_forward
from sitcalc.evaluate.quadrature.transitions.answers import (
    MOST_COMPONENTS,
    Answerer,
    Worlds,
    span_of,
    stretches,
)
from sitcalc.evaluate.quadrature.transitions.compiler import PanelCompiler, Start
from sitcalc.evaluate.quadrature.transitions.components import Component, Share, added, hulls_of
from sitcalc.evaluate.quadrature.transitions.stages import (
    Head,
    Mix,
    Noise,
    Restriction,
    Stage,
)
from sitcalc.evaluate.weights import EPSILON, Weight, total
from sitcalc.steps.distributions import Law
from sitcalc.steps.step import Step
from sitcalc.terms import ZERO, Term, const, postorder, value_of, var
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Rational, Value

# Limits: the paths that components take through a step, and how often the heaviest panel of a bent
# noise fits in its whole width.
_MOST_PATHS, _MOST_SKEWED = 100 * MOST_COMPONENTS, 60
TOO_MANY = "the discrete fluents have too many values to keep a density for each"
_TOO_LARGE = "a likelihood is too large or too small for floats"
_VANISHES = "the width of a noise vanishes within the belief"
_NEW_ORIGIN = Auxiliary("new origin")
_EVERYWHERE = -math.inf, math.inf

Way = tuple[Stage, Worlds]


def by_head(ways: Sequence[Way]) -> list[list[Way]]:
    """The ways of one component that do the same until their mix."""
    groups: dict[Hashable, list[Way]] = {}
    for way in ways if len(ways) > 1 else ():
        stage, (world, span, places, gaps) = way
        key = stage.head, span, id(places), gaps, *map(world.get, stage.head_names)
        groups.setdefault(key, []).append(way)
    return list(groups.values()) or [list(ways)] * len(ways)


class Work:
    """Takes components through `step`, whose action has these `slots`.

    `last` is the latest operation at which any worlds lost their weight. `mixes` has the
    components that came between the stages, in order.
    """

    def __init__(self, step: Step, slots: World, precision: Precision) -> None:
        self._step, self._slots, self._precision = step, slots, precision
        self.last, self.mixes = step.operations[0], list[Component]()
        self._answerer, self._paths = Answerer(partial(self._hull, None)), 0
        self._refusal: str | None = None
        self._meeting: dict[Hashable, tuple[list[Way], list[Share]]] = {}
        self._finished: dict[Hashable, tuple[World, str | None, list[Share]]] = {}

    def results(self, components: Sequence[Component]) -> list[Component]:
        hulls = hulls_of(components)
        self._origins = {NO_ORIGIN, *hulls}
        self._extent = max([high - low for low, high in hulls.values()], default=0.0)
        for component in components:
            self._send(component, self._ways(component))
        while self._meeting:
            ways, shares = self._meeting.pop(next(iter(self._meeting)))
            cuts = [
                float(end)
                for stage, worlds in ways
                for bound in stage.head.restriction.bounds
                if line_in(bound.term, worlds.world)
                for part in stretches([bound], worlds.world, _EVERYWHERE)
                for end in part
            ]
            for whole in added(shares, {}, X, self._precision, cuts):
                self.mixes.append(whole)
                self._send(whole, ways)
        # A fault on another path comes before a refusal.
        if self._refusal or len(self._finished) > MOST_COMPONENTS:
            raise Unsuited(self._refusal or TOO_MANY)
        return [
            component
            for world, real, shares in self._finished.values()
            for component in added(shares, world, real, self._precision)
        ]

    def _ways(self, component: Component) -> list[Way]:
        world, density, ways = {**component.world, **self._slots}, component.density, []
        tree = PanelCompiler.tree(self._step, Start(component.real, tuple(component.world)))
        self._answerer.hull = partial(self._hull, density)
        start = Worlds(world, span_of(density.support) if density else None)
        stages: set[int] = set()
        for (end, stage), worlds in tree.each(start, self._answerer):
            if stage:
                ways.append((stage, worlds))
                stages.add(id(stage))
            elif end.fate != "lost":
                self._refusal = end.reason
            elif end.last:
                self.last = max(self.last, end.last, key=self._step.operations.index)
            self._paths += 1
            if self._paths > _MOST_PATHS or len(stages) > MOST_CASES:
                raise Unsuited(TOO_MANY)
        return ways

    @property
    def is_partial(self) -> bool:
        """Whether some far worlds have no component."""
        return self._answerer.is_partial

    def _hull(self, density: Density | None, law: Law | None) -> Interval:
        hulls = [own.hull for own in (self._standard(law, {}) if law else [density]) if own]
        return hulls[0][0], hulls[-1][1]

    def _standard(self, law: Law, world: World) -> list[Density]:
        shape = tuple([value_of(term, world) for term in law.parameters])
        return standard_density(law.family.name, shape, self._precision)

    def _send(self, parent: Component, ways: Sequence[Way]) -> None:
        for group in by_head(ways):
            stage, worlds = group[0]
            for share in self._restricted(parent, stage.head, worlds):
                if stage.head.mix:
                    self._mix(share, stage.head.mix, group)
                    continue
                for last, (world, *_) in group:
                    self._finish(share, last, world)

    def _restricted(self, parent: Component, head: Head, worlds: Worlds) -> Iterator[Share]:
        """The parent's real is the `marginal` of each share, until it is known to live on."""
        (world, span, *_), mass, density = worlds, parent.mass, parent.density
        if head.order or head.log_weight is not ZERO or head.log_chance is not ZERO:
            log, chance = map(float, OnArrays((head.log_weight, head.log_chance), world)(None))
            mass = _scaled(_scaled(mass, log), chance).times(Weight(order=head.order))
            if chance < 0:
                # Weight that was lost may go any way, so it goes each way whole.
                mass = mass._replace(lost=mass.lost - chance)
                density = density and density.with_lost_scaled(-chance)
        for noise in head.spent:
            if not (parts := self._noises(noise, world)):
                return
            mass = mass.times(total([factor.times(part.mass) for factor, part in parts]))
        if density is None:
            yield Share(parent, mass)
        elif span and span.low == span.high:
            yield Share(
                parent, mass.times(density.height(float(span.low))), marginal=float(span.low)
            )
        else:
            support = span[:2] if span else density.support
            for log, part in self._parts(density, head.restriction, world, support):
                yield Share(parent, _scaled(mass, log), marginal=part)

    def _parts(
        self, density: Density, restriction: Restriction, world: World, support: Support
    ) -> Iterator[tuple[float, Density]]:
        for low, high in stretches(restriction.bounds, world, support):
            if part := density.cut(low, high, self._precision):
                yield weighed(part, restriction.log, world, self._precision)

    def _noises(self, noise: Noise, world: World) -> list[tuple[Weight, Density]]:
        world = {name: value for name, value in world.items() if name != ORIGIN}
        standard, found = self._standard(noise.law, world), []
        for log, part in chain(
            *(self._parts(s, noise.restriction, world, s.support) for s in standard)
        ):
            images = (
                pushed_forward(part, ground(noise.bend, world), self._precision)
                if noise.bend
                else ()
            )
            for image, _ in images:
                lengths = [p.high - p.low for p in sorted(image.panels, key=lambda p: p.top)]
                if lengths and sum(lengths) > _MOST_SKEWED * lengths[-1]:
                    raise Unsuited("a function of a noise has too long a tail to be tabulated")
            found += [(_scaled(Weight(), log), own) for own in [i for i, _ in images] or [part]]
        return found

    def _origin_for(self, place: End, extent: float, slope: float) -> Rational:
        """For a new density. The rest of the belief, times `slope`, should have the same one."""
        origin = origin_near(place, max(extent, abs(slope) * self._extent), self._origins)
        self._origins.add(origin)
        return origin

    def _mix(self, share: Share, mix: Mix, group: Sequence[Way]) -> None:
        world, source = group[0][1].world, share.marginal
        if not isinstance(source, Density) or X not in mix.drift.names | mix.spread.names:
            share, source = _summed_out(share), None
        for factor, noise in self._noises(mix.noise, world):
            origin, moves = self._moves(source, noise, mix, world)
            ways = [
                (stage.onward, Worlds(measured_from(origin, worlds.world), None))
                for stage, worlds in group
                if stage.onward
            ]
            onward = ((stage, *map(own.world.get, stage.names)) for stage, own in ways)
            shares = self._meeting.setdefault((share.mass.order, origin, *onward), (ways, []))[1]
            mass = share.mass.times(factor)
            shares += [share._replace(mass=mass, part=move, preimage=back) for move, back in moves]

    def _moves(
        self, source: Density | None, noise: Density, mix: Mix, world: World
    ) -> tuple[Rational, list[tuple[Move, Callable[[Any], Any] | None]]]:
        """The new origin, and a move for each part of the source where the spread has one sign."""
        drift, spread = line_in(mix.drift, world), line_in(mix.spread, world)
        start, bend = source.centre if source else 0.0, mix.drift - var(_NEW_ORIGIN)
        if drift and spread:
            place, width = (float(own[0]) + float(own[1]) * start for own in (drift, spread))
            place += width * noise.centre
            origin = self._origin_for(place, abs(width) * noise.extent, float(drift[1]))
            lines = Lines(drift[0] - origin, drift[1], *spread)
            motion = Motion(lines.on_floats(), lines)
        else:
            places = source.outline if source and source.panels else np.zeros(1) + start
            centres, widths = OnArrays((mix.drift, mix.spread), world)(places)
            extent = float(np.ptp(centres) + np.abs(widths).max() * noise.extent)
            origin = self._origin_for(float(np.mean(centres)), extent, 1.0)
            world = {**world, _NEW_ORIGIN: origin}
            motion = Motion(OnArrays((bend, mix.spread), world), None)
        if spread and not any(spread):
            raise Unsuited(_VANISHES)
        if source is None:
            return origin, [(Move(None, noise, motion), None)]
        parts: list[Image] = [(source, np.asarray)]
        if spread and spread[1]:
            zero = -spread[0] / spread[1]
            # A noise that cancels the drift takes every place to one, where the density has a pole.
            cancels = noise.height(float(-drift[1] / spread[1])).log if drift else 0.0
            if cancels > -self._precision.depth and source.matters_at(zero):
                raise Unsuited(_VANISHES)
            sides = (
                source.cut(a, b, self._precision) for a, b in ((-math.inf, zero), (zero, math.inf))
            )
            parts = [(side, np.asarray) for side in sides if side]
        elif not spread and source.panels:
            is_heavy = np.array([panel.mass for panel in source.panels]) > source.mass.log - 30
            ratios = widths * np.sign(widths[:, :1]) / np.abs(widths).max(axis=1, keepdims=True)
            if not ratios[is_heavy].min() > 2e-3:
                raise Unsuited(_VANISHES)
        elif spread and not drift and noise.support != _EVERYWHERE:
            # The kinks of the noise are easy to find once the drift has been done on its own.
            parts, lines = (
                pushed_forward(source, ground(bend, world), self._precision),
                Lines(mpq(0), mpq(1), *spread),
            )
            motion = Motion(lines.on_floats(), lines)
        return origin, [(Move(part, noise, motion), back) for part, back in parts]

    def _finish(self, share: Share, stage: Stage, world: World) -> None:
        exact = {name: value_of(term, world) for name, term in stage.values if X not in term.names}
        if stop := stage.stop:
            if stop.fate != "forbidden" or not stop.last:
                raise Unsuited(stop.reason)
            raise AtFault(stop.last, None, exact)
        real, term = next((own for own in stage.values if own[0] not in exact), (None, ZERO))
        if real is None:
            shares = [_summed_out(share)]
        else:
            assert isinstance(share.marginal, Density)
            origin, images = self._images(share.marginal, term, world)
            exact = measured_from(origin, exact)
            shares = [Share(share.parent, share.mass, i.without_formula(), b) for i, b in images]
        key = share.mass.order, real, *exact.items()
        self._finished.setdefault(key, (exact, real, []))[2].extend(shares)

    def _images(self, density: Density, term: Term, world: World) -> tuple[Rational, list[Image]]:
        """The density of a smooth term of X, and its origin."""
        if term.op == "var":
            return world.get(ORIGIN, NO_ORIGIN), [(density, np.asarray)]
        if not (straight := line_in(term, world)):
            places = OnArrays((term,), world)(density.outline)[0] if density.panels else np.zeros(1)
            origin = self._origin_for(float(np.mean(places)), float(np.ptp(places)), 1.0)
            return origin, pushed_forward(
                density, ground(term - const(origin), world), self._precision
            )
        shift, slope = straight
        factor = float(slope)
        place = float(shift) + factor * density.centre
        origin = self._origin_for(place, abs(factor) * density.extent, factor)
        offset = float(shift - origin)
        return origin, [(density.moved(slope, shift - origin), lambda y: (y - offset) / factor)]


def weighed(
    density: Density, log: Term, world: World, precision: Precision
) -> tuple[float, Density]:
    """Times exp(`log`): the log of a factor, and a density of mass near 1."""
    if log is ZERO:
        return 0.0, density
    function = OnArrays(exponents(log), world)
    return density.weighed(function, function.rounding, precision)


@lru_cache(maxsize=512)
def exponents(log: Term) -> tuple[Term, ...]:
    """`log`, and then the exponents within it: a peak of one may be a spike of the whole."""
    inner = [node.args for node in postorder([log]) if node.op in ("exp", "logaddexp")]
    return tuple(dict.fromkeys([log, *(arg for args in inner for arg in args if X in arg.names)]))


def _scaled(mass: Weight, log: float) -> Weight:
    if not math.isfinite(log):
        raise Unsuited(_TOO_LARGE)
    return mass.times(Weight(log, EPSILON * (abs(log) + min(abs(mass.log), 1e9)))) if log else mass


def _summed_out(share: Share) -> Share:
    if isinstance(share.marginal, Density):
        return share._replace(mass=share.mass.times(share.marginal.mass))
    return share


def measured_from(origin: Rational, world: World) -> dict[str, Value]:
    others = {name: value for name, value in world.items() if name != ORIGIN}
    return others | {ORIGIN: origin} if origin else others
