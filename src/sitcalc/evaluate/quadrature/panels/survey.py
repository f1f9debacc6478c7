"""What a run asks of a fixed mesh: its modes and breaks, and how far it pays to go on one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.panels.density import End, affine_end
from sitcalc.evaluate.quadrature.panels.lattice import Lattice
from sitcalc.evaluate.quadrature.panels.mesh import Interval
from sitcalc.evaluate.quadrature.panels.routes import Drift, Mode, Route, Router
from sitcalc.evaluate.quadrature.panels.rows import Row
from sitcalc.evaluate.quadrature.panels.transfers import Batch
from sitcalc.steps.step import Run

# A lattice costs as much as this many steps of a filter, and one more for each of its panels.
SETUP = 20
# With this many panels, a step on a lattice is no quicker.
_MOST_PANELS = 100
_MOST_MODES = 16
_MOST_KINDS = 12


class Survey:
    """The first `count` positions have routes from all modes, and `orders` density factors."""

    def __init__(self, run: Run, rows: Sequence[Row]) -> None:
        if len(run.steps) > _MOST_KINDS:
            raise Unsuited("there are too many kinds of step")
        self._modes = dict.fromkeys(Mode.of(row.world, row.real) for row in rows)
        densities = [density for row in rows for density in row.reals.values()]
        self._breaks: set[End] = {end for density in densities for end in density.support}
        self._corners = {at for density in densities for at in density.corners}
        self._batches = [
            batch
            for kind, routes in enumerate(self._explored(run))
            for batch in _batches(run, kind, routes)
        ]
        self._measure(len(run))

    def _explored(self, run: Run) -> list[list[Route]]:
        """For each step, the routes from all the modes that can come up, wherever they can be."""
        routers = [Router(run, kind) for kind in range(len(run.steps))]
        found: dict[tuple[Mode, End, End], list[list[Route]]] = {}
        while len(self._modes) <= _MOST_MODES and len(found) < 4 * _MOST_MODES:
            low, high = min(self._breaks), max(self._breaks)
            keys = [(mode, low, high) if mode.real else (mode, 0, 0) for mode in self._modes]
            if not (key := next((key for key in keys if key not in found), None)):
                return [[r for key in keys for r in found[key][k]] for k in range(len(routers))]
            found[key] = [router.routes(*key) for router in routers]
            for routes in found[key]:
                for route in routes:
                    self._note(route)
        raise Unsuited("there are too many modes")

    def _note(self, route: Route) -> None:
        if route.source.real:
            self._breaks |= {route.low, route.high}
        if isinstance(route.onward, Mode):
            self._modes[route.onward] = None
        elif route.onward:
            for low, high, mode, offset, slope in route.onward.landings:
                if mode:
                    self._modes[mode] = None
                if mode and mode.real:
                    self._breaks |= {affine_end(end, slope, offset) for end in (low, high)}

    def _measure(self, count: int) -> None:
        """For each position, its least and its most noise, and its longest shift."""
        self.orders = np.full(count + 1, -1)
        self._finest, self._widest, self._shifts = np.full(count, math.inf), *np.zeros((2, count))
        for batch in self._batches:
            at, orders = batch.positions, {route.order for route in batch.routes}
            if len(orders) == 1 and all(route.onward for route in batch.routes):
                self.orders[at] = orders.pop()
            for drift in _drifts(batch.routes):
                deviations = batch.values(drift.deviation)
                slope = min([1.0, *(abs(float(landing.slope)) for landing in drift.landings)])
                self._finest[at] = np.minimum(self._finest[at], deviations * slope)
                self._widest[at] = np.maximum(self._widest[at], deviations)
                self._shifts[at] = np.maximum(self._shifts[at], np.abs(batch.values(drift.shift)))
        self.count = int(self.orders.argmin())
        if self.count < SETUP or not self._widest[: self.count].any():
            raise Unsuited("a lattice would not pay")

    def lattice(self, held: Interval, margin: float, grain: float) -> Lattice:
        """Its panels are `grain` deviations wide, and reach `margin` of those past what is `held`.

        A fine noise, or a long shift, may bring `count` down.
        """
        widest, shifts = self._widest[: self.count], self._shifts[: self.count]
        room = float((margin * (widest + shifts / 4))[widest > 0].mean())
        low = max(held[0] - room, float(min(self._breaks)))
        high = min(held[1] + room, float(max(self._breaks)))
        if not low < high:
            raise Unsuited("there is no density to hold")
        widths = np.minimum.accumulate(np.minimum(grain * self._finest[: self.count], high - low))
        panels = (high - low) / widths
        gains = np.arange(self.count) * (1 - panels / _MOST_PANELS) - panels - SETUP
        gains[np.logical_or.accumulate(widest + shifts > 2 * (high - low))] = 0
        if not gains.max() > 0 or len(set(map(float, self._breaks))) < len(self._breaks):
            raise Unsuited("a lattice would not pay")
        self.count = int(gains.argmax()) + 1
        breaks = {at: mpq(at) for at in self._corners} | {float(end): end for end in self._breaks}
        return Lattice(self._modes, breaks.values(), (low, high), float(widths[self.count - 1]))

    def batches(self) -> Iterator[Batch]:
        """Those of the first `count` positions, each with noises of much the same width."""
        finest = self._finest[: self.count]
        sizes = np.log(np.minimum(finest / finest.min(), 1e9)).astype(int)
        for whole in self._batches:
            batch = whole.part(whole.positions < self.count)
            for size in set(sizes[batch.positions].tolist()):
                yield batch.part(sizes[batch.positions] == size)


def _drifts(routes: Sequence[Route]) -> set[Drift]:
    return {route.onward for route in routes if isinstance(route.onward, Drift)}


def _batches(run: Run, kind: int, routes: list[Route]) -> Iterator[Batch]:
    positions = run.positions[kind]
    slots = {slot: run.floats(slot, positions)[:, None] for slot in run.steps[kind].slots}
    is_taken = np.zeros((len(positions), len(routes)), bool)
    for column, route in enumerate(routes):
        is_taken[route.places, column] = True
    for taken in dict.fromkeys(map(tuple, is_taken.tolist())):
        own = list(compress(routes, taken))
        yield Batch(positions, own, slots).part((is_taken == taken).all(axis=1))
