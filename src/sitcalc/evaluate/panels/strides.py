"""Many steps at once on a fixed `Lattice`, for as long as that is found to hold the belief.

This is only a quicker way to do what a `Filter` does step by step, and it stops short of any step
that it cannot do as well.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.arrays import Floats
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.panels.density import End, affine_end
from sitcalc.evaluate.panels.lattice import FLOOR, MOST_PANELS, Lattice, mode_of
from sitcalc.evaluate.panels.masses import total
from sitcalc.evaluate.panels.mesh import DEEPEST_IN_FLOATS, ROUNDING, TOLERANCE, Interval
from sitcalc.evaluate.panels.normal import GRAIN
from sitcalc.evaluate.panels.routes import Drift, Mode, Route, Router
from sitcalc.evaluate.panels.rows import Row
from sitcalc.evaluate.panels.transfers import Diffusion, Transfer, transfers, values_of
from sitcalc.evaluate.steps import Run
from sitcalc.values import Fault

# Fewer steps do not pay for the lattice. More would take much memory, and the belief moves on.
_SHORTEST, _LONGEST = 24, 512
_MOST_MODES = 16
_MOST_KINDS = 12
# Below this depth, the `FLOOR` would show.
_DEEPEST = 140
# How much less a step may weigh than the best entry, and how much more a far cell may.
_LEAST_WEIGHT, _MOST_FAR = 1e-8, 8.0


class Stride(NamedTuple):
    """The rows after `count` steps, in units that are larger by exp(`log`)."""

    rows: list[Row]
    log: float
    count: int


class Strider:
    """Learns from each stride that ends early, and tries ever more rarely while they fail."""

    def __init__(self, run: Run, depth: float) -> None:
        self._run, self._depth = run, min(depth, _DEEPEST)
        self._next, self._pause = 1 if depth < DEEPEST_IN_FLOATS / 2 else len(run), 1
        self._margin, self._grain = 1.0, GRAIN

    def stride(self, rows: Sequence[Row], position: int) -> Stride | None:
        if not self._next <= position <= len(self._run) - _SHORTEST:
            return None
        try:
            stride = self._attempt(rows, self._run.part(slice(position, position + _LONGEST)))
        except (Unsuited, Fault):
            stride = None
        count = stride.count if stride else 0
        self._pause = 1 if count >= _SHORTEST else 2 * self._pause + 1
        self._next = position + count + (count < _LONGEST - 2) * self._pause
        return stride

    def _attempt(self, rows: Sequence[Row], run: Run) -> Stride | None:
        if len({row.order for row in rows}) > 1 or not any(row.reals for row in rows):
            return None
        survey = _Survey(run, rows)
        unit, reach = total([row.weight for row in rows]).log, math.sqrt(2 * self._depth)
        lattice = survey.lattice(
            _window(rows, unit - self._depth), reach * self._margin, self._grain
        )
        masses, errors = lattice.vectors(rows, unit)
        walk = _Walk(lattice, survey.run, survey.transfers(lattice, reach + 3), self._depth)
        if not walk.weigh(masses):
            self._margin *= 1.5
        if not walk.check():
            self._grain *= 0.6
        count = walk.settle()
        if not count:
            return None
        order = rows[0].order + int(survey.orders[:count].sum())
        after = lattice.rows(walk.masses[count], walk.errors(errors), order, self._depth)
        return Stride(list(after), unit + walk.log, count)


def _window(rows: Sequence[Row], least: float) -> Interval:
    names = {name for row in rows for name in row.reals}
    places: list[float] = []
    for row in rows:
        for density in row.reals.values():
            heavy = [panel for panel in density.panels if row.mass.log + panel.mass > least]
            places += [end for panel in heavy for end in (panel.low, panel.high)]
        if row.mass.log > least:
            places += [float(x) for name in names if isinstance(x := row.world.get(name), mpq)]
    if not places:
        raise Unsuited("there is no belief to hold")
    return min(places), max(places)


class _Survey:
    """The routes from all modes that can come up. `run` ends before any step that has none."""

    def __init__(self, run: Run, rows: Sequence[Row]) -> None:
        if len(run.steps) > _MOST_KINDS:
            raise Unsuited("there are too many kinds of step")
        self.modes = dict.fromkeys(map(mode_of, rows))
        densities = [density for row in rows for density in row.reals.values()]
        self._breaks: set[End] = {end for density in densities for end in density.support}
        self._corners = {at for density in densities for at in density.corners}
        self.run, self._routes = run, self._explored(run)
        self._slots = [
            {slot: run.floats(slot, positions) for slot in step.slots}
            for step, positions in zip(run.steps, run.positions, strict=True)
        ]
        self._positions = run.positions
        self._measure()

    def _explored(self, run: Run) -> list[list[Route]]:
        routers = [Router(run, kind) for kind in range(len(run.steps))]
        found: dict[tuple[Mode, End, End], list[list[Route]]] = {}
        while True:
            low, high = min(self._breaks), max(self._breaks)
            keys = [(mode, low, high) if mode.real else (mode, 0, 0) for mode in self.modes]
            if len(keys) > _MOST_MODES:
                raise Unsuited("there are too many modes")
            if not (key := next((key for key in keys if key not in found), None)):
                return [[r for key in keys for r in found[key][k]] for k in range(len(routers))]
            found[key] = [router.routes(*key) for router in routers]
            for routes in found[key]:
                for route in routes:
                    self._note(route)

    def _note(self, route: Route) -> None:
        if route.source.real:
            self._breaks |= {route.low, route.high}
        if isinstance(route.onward, Mode):
            self.modes[route.onward] = None
        elif route.onward:
            for low, high, mode, offset, slope in route.onward.landings:
                self.modes |= dict.fromkeys([mode] if mode else [])
                if mode and mode.real:
                    self._breaks |= {affine_end(end, slope, offset) for end in (low, high)}

    def _measure(self) -> None:
        """For each position: its density factors, its least and most noise, and its longest shift."""
        count = len(self.run)
        self.orders, fewest = np.zeros(count), np.full(count, math.inf)
        self._finest, self._widest, self._shifts = np.full(count, math.inf), *np.zeros((2, count))
        for routes, positions, slots in zip(
            self._routes, self._positions, self._slots, strict=True
        ):
            for route in routes:
                at, order = positions[route.places], route.order if route.onward else math.nan
                self.orders[at] = np.maximum(self.orders[at], order)
                fewest[at] = np.minimum(fewest[at], order)
                if isinstance(drift := route.onward, Drift):
                    shifts, deviations = (
                        values_of(term, slots, len(positions))[route.places] for term in drift[:2]
                    )
                    slope = min([1.0, *(abs(float(landing.slope)) for landing in drift.landings)])
                    self._finest[at] = np.minimum(self._finest[at], deviations * slope)
                    self._widest[at] = np.maximum(self._widest[at], deviations)
                    self._shifts[at] = np.maximum(self._shifts[at], np.abs(shifts))
        self._end_before(self.orders != fewest)

    def _end_before(self, is_unfit: np.ndarray) -> None:
        count = int(np.append(is_unfit[: len(self.run)], True).argmax())
        if count < _SHORTEST or not self._widest[:count].any():
            raise Unsuited("a stride would not pay")
        self.run = self.run if count == len(self.run) else self.run.part(slice(count))

    def lattice(self, held: Interval, reach: float, grain: float) -> Lattice:
        """The window has room for the belief to spread by `reach` deviations, and to drift."""
        count = len(self.run)
        is_move = self._widest[:count] > 0
        margin = float((reach * self._widest + self._shifts)[:count][is_move].mean())
        ends = min(self._breaks), max(self._breaks)
        window = max(held[0] - margin, float(ends[0])), min(held[1] + margin, float(ends[1]))
        span = window[1] - window[0]
        is_fit = (self._finest * grain * MOST_PANELS > span) & (
            self._shifts + self._widest < 2 * span
        )
        self._end_before(~is_fit)
        breaks = {at: mpq(at) for at in self._corners} | {float(end): end for end in self._breaks}
        if len(set(map(float, self._breaks))) < len(self._breaks):
            raise Unsuited("two breaks are too close")
        width = min(span, grain * float(self._finest[: len(self.run)].min()))
        return Lattice(self.modes, breaks.values(), window, width)

    def transfers(self, lattice: Lattice, reach: float) -> list[list[Transfer]]:
        """For each step that is left in `run`."""
        found = []
        for routes, positions, slots in zip(
            self._routes, self._positions, self._slots, strict=True
        ):
            if count := int(positions.searchsorted(len(self.run))):
                cut = [
                    route._replace(places=route.places[route.places < count]) for route in routes
                ]
                own = {slot: column[:count] for slot, column in slots.items()}
                found.append(
                    transfers(lattice, [r for r in cut if len(r.places)], own, count, reach)
                )
        return found


class _Walk:
    """Takes the masses through a run, and then their errors, which depend on all the masses."""

    def __init__(
        self, lattice: Lattice, run: Run, transfers: list[list[Transfer]], depth: float
    ) -> None:
        self._lattice, self._run, self._transfers = lattice, run, transfers
        self._fresh = math.exp(3 - depth)
        self._units, self._doubts = np.zeros((2, len(run)))
        places, self._is_move = np.zeros(len(run), int), np.zeros(len(run), bool)
        for own, positions in zip(transfers, run.positions, strict=True):
            units = np.max([t.logs[:, ~lattice.is_far].max(axis=1) for t in own], axis=0)
            fars = np.max([t.logs[:, lattice.is_far].max(axis=1) for t in own], axis=0)
            self._units[positions] = np.where(fars < units + _MOST_FAR, units, math.nan)
            places[positions] = np.arange(len(positions))
            for transfer in own:
                transfer.rescale(self._units[positions])
                if isinstance(transfer, Diffusion):
                    self._is_move[positions], self._doubts[positions] = True, transfer.doubt
        self._steps = list(zip(map(transfers.__getitem__, run.order), places.tolist(), strict=True))

    def weigh(self, masses: Floats) -> bool:
        """Finds the masses as far as it can. False if they left the window."""
        gauge = np.array([~self._lattice.is_far, self._lattice.is_far], float)
        found, self._totals, leak, whole = [masses], list[float](), 0.0, 1.0
        for own, place in self._steps:
            masses = _carried(masses, own, place, None)
            whole, leak = gauge.dot(masses).tolist()
            if not (whole > _LEAST_WEIGHT and leak < self._fresh * min(whole, 1)):
                break
            masses = np.maximum(masses * (1 / whole), np.sign(masses) * FLOOR)
            found.append(masses)
            self._totals.append(whole)
        self.masses, self._count = np.array(found), len(self._totals)
        return not leak >= self._fresh * min(whole, 1)

    def check(self) -> bool:
        """Finds the errors of quadrature. False if the mesh is too coarse somewhere."""
        self._missed = np.zeros(self.masses.shape)
        for own, positions in zip(self._transfers, self._run.positions, strict=True):
            at = positions[positions < self._count]
            for transfer in own:
                if isinstance(transfer, Diffusion):
                    self._missed[at] += transfer.missed(self.masses[at], len(at))
        is_coarse = ~(self._missed.sum(axis=1) <= 4 * TOLERANCE)
        self._count = int(is_coarse.argmax()) if is_coarse.any() else self._count
        return not is_coarse.any()

    def settle(self) -> int:
        """The stride ends with its last move, which leaves a density that can be interpolated."""
        self._count = int(self._is_move[: self._count].nonzero()[0].max(initial=-1)) + 1
        return self._count

    @property
    def log(self) -> float:
        return math.fsum([*self._units[: self._count], *map(math.log, self._totals[: self._count])])

    def errors(self, errors: Floats) -> Floats:
        count = self._count
        for (own, place), missed, whole in zip(self._steps[:count], self._missed, self._totals):
            errors = _carried(errors + missed, own, place, self._fresh) * (1 / whole)
        doubt = (self._doubts + ROUNDING * (8 + np.abs(self._units)))[:count].sum()
        return errors + doubt * self.masses[count]


def _carried(vector: Floats, own: list[Transfer], place: int, fresh: float | None) -> Floats:
    first = own[0]
    carried = first.carried(vector * first.weights[place], place, fresh)
    for transfer in own[1:]:
        carried += transfer.carried(vector * transfer.weights[place], place, fresh)
    return carried
