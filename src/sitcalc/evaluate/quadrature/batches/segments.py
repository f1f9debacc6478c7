"""Many steps at once on a `Grid`, for as long as that is found to hold the belief.

This is only a quicker way to do what a `Filter` does step by step. It stops where weight leaks from
the grid's window, or where the quadrature on its panels misses too much.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.grid import FLOOR, Grid
from sitcalc.evaluate.quadrature.batches.layout import SETUP, Layout
from sitcalc.evaluate.quadrature.batches.transfers import Transfer
from sitcalc.evaluate.quadrature.densities.mesh import TOLERANCE, Interval
from sitcalc.evaluate.quadrature.transitions.components import Component
from sitcalc.evaluate.weights import EPSILON, total
from sitcalc.steps.step import Run
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Fault, Rational

# Tuning: more steps would take much memory, and the belief moves on.
_LONGEST = 512
# Limits: below the first depth the `FLOOR` would show, and below the second the lost kinks.
_DEEPEST, _DEEPEST_AMONG_KINKS = 140, 44
# Tolerances: the least weight of a step against that of its best entry, and the most that the
# quadrature may miss in an average step, under normal noise and under the others.
_LEAST_WEIGHT = 1e-8
_MOST_MISSED, _MOST_MISSED_AMONG_KINKS = TOLERANCE, 10 * TOLERANCE


class Segment(NamedTuple):
    """The components after `length` steps, in units that are larger by exp(`log`).

    If it `is_padded`, they may also claim worlds that the ends of a noise do not reach.
    """

    components: list[Component]
    log: float
    length: int
    is_padded: bool


class Batcher:
    """Learns from each segment that ends early."""

    def __init__(self, run: Run, depth: float) -> None:
        self._run, self._depth = run, depth
        self._reach = math.sqrt(2 * depth)
        self._margin, self._grain = self._reach, 1.0

    def segment(self, components: Sequence[Component], position: int) -> Segment | None:
        if self._depth <= _DEEPEST and position < len(self._run) - SETUP:
            with suppress(Unsuited, Fault):
                ahead = self._run.part(slice(position, position + _LONGEST))
                return self._attempt(components, ahead)
        return None

    def _attempt(self, components: Sequence[Component], run: Run) -> Segment | None:
        origins = {component.origin for component in components if component.real}
        if len({component.order for component in components}) > 1 or len(origins) != 1:
            return None
        (origin,), unit = origins, total([component.weight for component in components]).log
        layout = Layout(run, components, origin)
        if layout.has_kinks and self._depth > _DEEPEST_AMONG_KINKS:
            return None
        grid = layout.grid(_held(components, unit - self._depth, origin), self._margin, self._grain)
        masses, errors = grid.vectors(components, unit)
        # What a noise leaves out must not show in the shape of the tails.
        transfers = [Transfer(grid, batch, self._reach + 2) for batch in layout.batches()]
        walk = _Walk(grid, transfers, masses, math.exp(3 - self._depth))
        self._margin *= 1.6 if walk.has_leaked else 1
        self._grain *= 0.5 if walk.is_coarse else 1
        if not (count := walk.count):
            return None
        order = components[0].order + int(layout.orders[:count].sum())
        after = grid.components(walk.masses[count], walk.errors(errors), count, order, self._depth)
        return Segment(list(after), unit + walk.log, count, layout.has_kinks)


def _held(components: Sequence[Component], least: float, origin: Rational) -> Interval:
    """Where the panels and the atoms are that weigh more than exp(`least`)."""
    names = {component.real for component in components if component.real}
    places: list[float] = []
    for component in components:
        if density := component.density:
            heavy = [panel for panel in density.panels if component.mass.log + panel.mass > least]
            places += [end for panel in heavy for end in (panel.low, panel.high)]
        if component.mass.log > least:
            values = map(component.world.get, names)
            places += [float(value - origin) for value in values if isinstance(value, mpq)]
    if not places:
        raise Unsuited("there is no belief to hold")
    return min(places), max(places)


class _Walk:
    """Takes the masses through `count` steps, and then their errors, which depend on all of those.

    It stops short if more than the weight `fresh` `has_leaked` from the window, or if the mesh
    `is_coarse`. It ends with a move that leaves a density which can be interpolated.
    """

    def __init__(self, grid: Grid, transfers: list[Transfer], masses: Floats, fresh: float) -> None:
        self._fresh = fresh
        steps = {at: (t, place) for t in transfers for place, at in enumerate(t.positions.tolist())}
        self._steps = [steps[at] for at in range(len(steps))]
        self._weigh(masses, np.array([~grid.is_far, grid.is_far], float))
        self._units, self._missed = np.zeros(len(steps)), np.zeros(self.masses.shape)
        for transfer in transfers:
            self._units[transfer.positions] = transfer.units
            at = transfer.positions[transfer.positions < len(self._totals)]
            if transfer.is_move and len(at):
                self._missed[at] = transfer.missed(self.masses[at])
        most = _MOST_MISSED_AMONG_KINKS if grid.kinks else _MOST_MISSED
        is_fine = self._missed.sum(axis=1).cumsum() <= most * len(steps)
        self.is_coarse = not is_fine.all()
        longest = int(is_fine.argmin()) if self.is_coarse else len(self._totals)
        ends = (at for at in range(longest, 0, -1) if self._steps[at - 1][0].is_move)
        budget = most * max(len(steps), _LONGEST // 4)
        self.count = next((at for at in ends if grid.lost_between(self.masses[at]) <= budget), 0)
        self.is_coarse |= self.count < longest / 2

    def _weigh(self, masses: Floats, gauge: Floats) -> None:
        found, self._totals, self.has_leaked = [masses], list[float](), False
        if not gauge[1].dot(masses) < self._fresh:
            raise Unsuited("an atom with weight lies beyond the window")
        for transfer, place in self._steps:
            masses = transfer.masses(masses, place)
            whole, leak = gauge.dot(masses).tolist()
            self.has_leaked = leak > self._fresh * min(whole, 1)
            if self.has_leaked or not whole > _LEAST_WEIGHT:
                break
            masses = np.maximum(masses * (1 / whole), np.sign(masses) * FLOOR)
            found.append(masses)
            self._totals.append(whole)
        self.masses = np.array(found)

    @property
    def log(self) -> float:
        return math.fsum([*self._units[: self.count], *map(math.log, self._totals[: self.count])])

    def errors(self, errors: Floats) -> Floats:
        rel_error = EPSILON * (8 + np.abs(self._units[: self.count])).sum()
        for at, (transfer, place) in enumerate(self._steps[: self.count]):
            if transfer.is_move:
                errors, rel_error = errors + self._missed[at], rel_error + transfer.rel_error
            errors = transfer.errors(errors, place, self._fresh)
            errors *= 1 / self._totals[at]
        return errors + rel_error * self.masses[self.count]
