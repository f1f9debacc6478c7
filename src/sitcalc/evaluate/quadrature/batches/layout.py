"""What a run asks of a fixed mesh: its modes and breaks, and how far it pays to go on one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain, compress

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.grid import Grid, Kinks
from sitcalc.evaluate.quadrature.batches.kinks import by_mesh, kinks_ahead, kinks_by_order
from sitcalc.evaluate.quadrature.batches.routes import LAWS, Drift, Landing, Mode, Route, Router
from sitcalc.evaluate.quadrature.batches.transfers import Batch, bounds_of
from sitcalc.evaluate.quadrature.densities.density import End, affine_end
from sitcalc.evaluate.quadrature.densities.mesh import Interval
from sitcalc.evaluate.quadrature.densities.origins import X, line, number
from sitcalc.evaluate.quadrature.integration.factors import factor
from sitcalc.evaluate.quadrature.rule import gauss
from sitcalc.evaluate.quadrature.transitions.components import Component
from sitcalc.steps.step import Run
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats, Integers, on_arrays
from sitcalc.terms.values import Rational

# Tuning: a grid costs as much as this many steps of a filter, and one more for two of its panels.
SETUP = 6
# Tuning: with this many panels, a step on a grid is no quicker.
_MOST_PANELS = 100
# Tuning: a kink hardly shows after more moves than this, and what shows is counted as error.
_KINK_LIFE = 4
# Limits: with more modes, or kinds of step, the routes take longer to find than they save.
_MOST_MODES, _MOST_KINDS = 16, 12


class Layout:
    """The first `count` positions have routes from all modes, and `orders` density factors.

    It `has_kinks` if the mesh must follow the breaks of a noise, or those of the actions.
    """

    def __init__(self, run: Run, components: Sequence[Component], origin: Rational) -> None:
        if len(run.steps) > _MOST_KINDS:
            raise Unsuited("there are too many kinds of step")
        self._origin = origin
        self._modes = dict.fromkeys(Mode.of(own.world, own.real) for own in components)
        densities = [component.density for component in components if component.density]
        self._ends: set[End] = {end for density in densities for end in density.support}
        self._first_kinks = {at: order for d in densities for at, order in d.kinks.items()}
        self._places = [end for d in densities for ends in d.intervals for end in ends] or [0.0]
        routers = [Router(run, kind, origin) for kind in range(len(run.steps))]
        routes = self._explored(routers)
        self._breaks = {end for own in routes for route in own for end in _breaks_of(route)}
        self._batches = [
            batch
            for positions, router, own in zip(run.positions, routers, routes, strict=True)
            for batch in _batches(Batch(positions, own, router.slots))
        ]
        self._laws = {LAWS[d.law] for batch in self._batches for d in _drifts(batch.routes)}
        fixed, moving = (self._orders(len(run), has_kinks) for has_kinks in (False, True))
        self.has_kinks = int(fixed.argmin()) < min(4 * SETUP, int(moving.argmin()))
        self.orders = moving if self.has_kinks else fixed
        self._measure(len(run))

    def _explored(self, routers: Sequence[Router]) -> list[list[Route]]:
        """For each step, the routes from all the modes that can come up, wherever they can be."""
        found: dict[tuple[Mode, End, End], list[list[Route]]] = {}
        low, high = min(self._ends), max(self._ends)
        while len(self._modes) <= _MOST_MODES and len(found) < 4 * _MOST_MODES:
            keys = [(mode, low, high) if mode.real else (mode, 0, 0) for mode in self._modes]
            if not (key := next((key for key in keys if key not in found), None)):
                return [[r for key in keys for r in found[key][k]] for k in range(len(routers))]
            found[key] = [router.routes(*key) for router in routers]
            for route in chain(*found[key]):
                low, high = min([low, *_breaks_of(route)]), max([high, *_breaks_of(route)])
                self._modes |= dict.fromkeys(_modes_of(route))
        raise Unsuited("there are too many modes")

    def _orders(self, count: int, has_kinks: bool) -> Integers:
        """They are -1 where a step is not followed, and after the last."""
        found = np.full(count + 1, -1)
        for batch in self._batches:
            orders = {route.order for route in batch.routes}
            if len(orders) == 1 and _is_followed(batch.routes, has_kinks):
                found[batch.positions] = orders.pop()
        return found

    def _measure(self, count: int) -> None:
        """For each position, the width of its panels, its most noise, and its longest shift."""
        self._finest, self._widest, self._shifts = np.full(count, math.inf), *np.zeros((2, count))
        for batch in self._batches:
            at = batch.positions
            for drift in _drifts(batch.routes):
                spreads, law = abs(batch.values(drift.spread)), LAWS[drift.law]
                scales = [x for r in batch.routes if r.onward == drift for x in self._scales(r)]
                slope = min([1.0, *(abs(float(landing.slope)) for landing in drift.landings)])
                self._finest[at] = np.minimum(
                    self._finest[at], spreads * (law.width * slope * min(scales))
                )
                self._widest[at] = np.maximum(self._widest[at], spreads * (law.tail * max(scales)))
                self._shifts[at] = np.maximum(self._shifts[at], np.abs(batch.values(drift.shift)))
        self.count = int(self.orders.argmin())
        if self.count < SETUP or not self._widest[: self.count].any():
            raise Unsuited("a grid would not pay")

    def _scales(self, route: Route) -> list[float]:
        """Those of its noise where the belief is now."""
        places = np.clip(self._places, float(route.low), float(route.high))
        return np.ravel(abs(on_arrays(route.scale, {X: places}))).tolist()

    def grid(self, held: Interval, margin: float, share: float) -> Grid:
        """Its panels have this `share` of their usual width, and go `margin` tails past `held`.

        A fine noise, or a long shift, may bring `count` down.
        """
        widest, shifts = self._widest[: self.count], self._shifts[: self.count]
        room = float((margin * (widest + shifts / 4))[widest > 0].mean())
        low = max(held[0] - room, float(min(self._breaks)))
        high = min(held[1] + room, float(max(self._breaks)))
        if not low < high:
            raise Unsuited("there is no density to hold")
        if any(_is_singular(batch, low, high) for batch in self._batches):
            raise Unsuited("a root or a pole needs panels that close in on it")
        widths = np.minimum.accumulate(np.minimum(share * self._finest[: self.count], high - low))
        panels = (high - low) / widths / (2 if self.has_kinks else 1)
        gains = np.arange(self.count) * (1 - panels / _MOST_PANELS) - panels / 2 - SETUP
        gains[np.logical_or.accumulate(widest + shifts > 2 * (high - low))] = 0
        if not gains.max() > 0 or len(set(map(float, self._breaks))) < len(self._breaks):
            raise Unsuited("a grid would not pay")
        self.count = int(gains.argmax()) + 1
        breaks = {float(end): end for end in self._breaks}
        if not self.has_kinks:
            breaks = (
                {at: mpq(at) for at in self._first_kinks}
                | {float(e): e for e in self._ends}
                | breaks
            )
        life = _KINK_LIFE - round(math.log2(share))
        kinks = self._kinks((low, high), life) if self.has_kinks else None
        width = widths[self.count - 1]
        rule = gauss(max(law.nodes for law in self._laws))
        return Grid(
            self._modes, breaks.values(), (low, high), float(width), rule, self._origin, kinks
        )

    def _kinks(self, window: Interval, life: int) -> Kinks:
        noises = [
            (batch, drift.shift + end * drift.spread)
            for batch in self._batches
            for drift in _drifts(batch.routes)
            for end in LAWS[drift.law].breaks
        ]
        lines = [(b, line(gap, X)) for b in self._batches for r in b.routes for gap in r.gaps]
        roots = self._table([(batch, -own[0] / own[1]) for batch, own in lines if own])
        is_move = self._widest[: self.count] > 0
        offsets, rows = self._table(noises)[is_move], np.append(0, is_move.cumsum())
        routes = [route for batch in self._batches for route in batch.routes]
        landings = {landing for drift in _drifts(routes) for landing in drift.landings}
        moved = (route for route in routes if isinstance(route.onward, Drift))
        atoms = {float(number(route.centre, {})) for route in moved if not route.source.real}
        lasting = {-1: atoms, 0: [float(end) for end in self._breaks]}
        first = self._first_kinks | dict.fromkeys(map(float, self._ends), 0)
        smooths = min(law.smooths for law in self._laws)
        fresh, highest = by_mesh(roots, rows, window), life * smooths * bool(noises)
        by_order = kinks_by_order(
            first, lasting, fresh, offsets, landings, window, highest, smooths
        )
        return Kinks(by_order, kinks_ahead(offsets, landings), rows)

    def _table(self, terms: Sequence[tuple[Batch, Term]]) -> Floats:
        """A column for each term of slots, with a row for each position. It is never empty."""
        table = np.full((len(self._widest), len(terms) + 1), math.nan)
        for column, (batch, term) in enumerate(terms):
            table[batch.positions, column] = batch.values(term)
        return table[: self.count]

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        """Those of some of the first `count` positions, each with noises of much the same width."""
        finest = self._finest[: self.count]
        sizes = np.log(
            np.minimum(finest / finest.min(), 1e9 if LAWS["normal"] in self._laws else 1)
        ).astype(int)
        for whole in self._batches:
            batch = whole.part(
                (start <= whole.positions) & (whole.positions < min(stop, self.count))
            )
            for size in set(sizes[batch.positions].tolist()):
                yield batch.part(sizes[batch.positions] == size)


def _is_followed(routes: Sequence[Route], has_kinks: bool) -> bool:
    """A mesh that follows kinks changes with a move, so no density may then stay as it is."""
    drifts = _drifts(routes)
    if not has_kinks:
        return not any(LAWS[d.law].breaks for d in drifts) and all(
            r.onward and not r.gaps for r in routes
        )
    return all(
        isinstance(r.onward, Drift) or (r.onward and not (drifts and r.source.real)) for r in routes
    )


def _is_singular(batch: Batch, low: float, high: float) -> bool:
    """Whether a term may have a singularity near the window. A weak one would show in no sum."""
    slots, margin = {name: (own, own) for name, own in batch.slots.items()}, (high - low) / 100
    for route in batch.routes:
        terms = route.centre, route.scale, *(own[0] for own in route.exponents)
        near = max(low, float(route.low)) - margin, min(high, float(route.high)) + margin
        if near[0] < near[1] and (cusps := tuple(c for term in terms for c in factor(term).cusps)):
            bounds = bounds_of(cusps)({**slots, X: near})
            if not all(np.all((least > 0) | (most < 0)) for least, most in bounds):
                return True
    return False


def _drifts(routes: Sequence[Route]) -> set[Drift]:
    return {route.onward for route in routes if isinstance(route.onward, Drift)}


def _breaks_of(route: Route) -> Iterator[End]:
    yield from (route.low, route.high) if route.source.real else ()
    for low, high, mode, offset, slope in _landings_of(route):
        if mode and mode.real:
            yield from (affine_end(end, slope, offset) for end in (low, high))


def _modes_of(route: Route) -> list[Mode]:
    if isinstance(route.onward, Mode):
        return [route.onward]
    return [landing.mode for landing in _landings_of(route) if landing.mode]


def _landings_of(route: Route) -> Sequence[Landing]:
    return route.onward.landings if isinstance(route.onward, Drift) else ()


def _batches(whole: Batch) -> Iterator[Batch]:
    """The positions of a step, by the routes that they take."""
    is_taken = np.zeros((len(whole.positions), len(whole.routes)), bool)
    for column, route in enumerate(whole.routes):
        is_taken[route.places, column] = True
    for taken in dict.fromkeys(map(tuple, is_taken.tolist())):
        own = whole._replace(routes=list(compress(whole.routes, taken)))
        yield own.part((is_taken == taken).all(axis=1))
