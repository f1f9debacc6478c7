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

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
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
# Tuning: the steps whose tables fit in the cache, where the mesh changes with each move.
_AT_ONCE = 104
# Limits: below the first depth the `FLOOR` would show, and below the second the lost kinks.
_DEEPEST, _DEEPEST_AMONG_KINKS = 140, 44
# Tolerance: a step raises an entry by at most so many times the `FLOOR`.
_FLOORS = 1000
# Tolerances: the least weight of a step against that of its best entry, and the most that the
# quadrature may miss in an average step, under normal noise and under the others.
_LEAST_WEIGHT = 1e-8
_MOST_MISSED, _MOST_MISSED_AMONG_KINKS = TOLERANCE, 10 * TOLERANCE


class Segment(NamedTuple):
    """The components after `length` steps, in units that are larger by exp(`log`).

    If it `is_padded`, they may also claim worlds that a noise or a reading has ruled out.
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
            # A grid looks at modes that may never come up, where even a tie may be undecidable.
            with suppress(Unsuited, Fault, LimitExceeded):
                ahead = self._run.part(slice(position, position + _LONGEST))
                return self._attempt(components, ahead)
            check_deadline()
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
        walk = _Walk(grid, *grid.vectors(components, unit), math.exp(3 - self._depth), layout.count)
        size = _AT_ONCE if layout.has_kinks else layout.count
        for start in range(0, layout.count, size):
            # What a noise leaves out must not show in the shape of the tails.
            batches = layout.batches(start, start + size)
            transfers = [Transfer(grid, batch, self._reach + 2) for batch in batches]
            if not walk.through(transfers):
                break
        count, log, masses, errors = walk.end
        self._margin *= 1.6 if walk.has_leaked else 1
        self._grain *= 0.5 if walk.is_coarse or count < walk.done / 2 else 1
        if not count:
            return None
        order = components[0].order + int(layout.orders[:count].sum())
        after = grid.components(masses, errors, count, order, self._depth)
        return Segment(list(after), unit + log, count, layout.has_kinks)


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
    """Takes the masses through at most `length` steps, and their errors, which depend on those.

    It stops short if more than the weight `fresh` `has_leaked` from the window, or if the mesh
    `is_coarse`. Its `end` is after the latest move that left a density which can be interpolated:
    the count of steps, the log of their weight, the masses and the errors.
    """

    def __init__(
        self, grid: Grid, masses: Floats, errors: Floats, fresh: float, length: int
    ) -> None:
        self._grid, self._masses, self._errors, self._fresh = grid, masses, errors, fresh
        self._gauge = np.array([~grid.is_far, grid.is_far], float)
        if not self._gauge[1].dot(masses) < fresh:
            raise Unsuited("an atom with weight lies beyond the window")
        most = _MOST_MISSED_AMONG_KINKS if grid.kinks else _MOST_MISSED
        self._allowed, self._allowed_at_end = most * length, most * max(length, _LONGEST // 4)
        self._log, self._rel_error = 0.0, 0.0
        self.done, self.has_leaked, self.is_coarse = 0, False, False
        self.end = 0, 0.0, masses, errors

    def through(self, transfers: Sequence[Transfer]) -> bool:
        """Those of the next positions. Tells whether it got through them all."""
        at = {p: (t, place) for t in transfers for place, p in enumerate(t.positions.tolist())}
        steps = [at[position] for position in sorted(at)]
        masses, totals = self._weighed(steps)
        missed = np.zeros((len(totals), self._grid.size))
        for transfer in transfers:
            rows = transfer.positions[transfer.positions < self.done + len(totals)] - self.done
            if transfer.is_move and len(rows):
                missed[rows] = transfer.missed(masses[rows])
        count = int(np.count_nonzero(missed.sum(axis=1).cumsum() <= self._allowed))
        self._allowed, self.is_coarse = self._allowed - missed.sum(), count < len(totals)
        ends = (row for row in range(count, 0, -1) if steps[row - 1][0].is_move)
        end = next(
            (r for r in ends if self._grid.lost_between(masses[r]) <= self._allowed_at_end), 0
        )
        errors, units = self._errors, np.zeros(len(steps))
        for transfer in transfers:
            units[transfer.positions - self.done] = transfer.units
        logs = np.append(self._log, units[:count] + np.log(totals[:count]))
        roundoff = [transfer.rel_error for transfer, _ in steps] + EPSILON * (8 + abs(units))
        # What was raised to the floor is all error, and later readings may make much of it.
        raised = _FLOORS * FLOOR * (masses[1 : count + 1] > 0)
        for row, (transfer, place) in enumerate(steps[:count]):
            errors = transfer.errors(errors + missed[row], place, self._fresh)
            errors = (errors + raised[row]) / totals[row]
            if row + 1 == end:
                whole = errors + (self._rel_error + roundoff[:end].sum()) * masses[end]
                self.end = self.done + end, math.fsum(logs[: end + 1]), masses[end], whole
        self._errors, self._log = errors, math.fsum(logs)
        self._rel_error += roundoff[:count].sum()
        self.done, self._masses = self.done + count, masses[count]
        return count == len(steps)

    def _weighed(self, steps: Sequence[tuple[Transfer, int]]) -> tuple[Floats, list[float]]:
        """The masses before each step and after the last, each time scaled down by its total."""
        found, totals = np.empty((len(steps) + 1, self._grid.size)), list[float]()
        found[0] = self._masses
        for (transfer, place), before, after in zip(steps, found, found[1:], strict=False):
            masses = transfer.masses(before, place)
            whole, leak = self._gauge.dot(masses).tolist()
            self.has_leaked = leak > self._fresh * min(whole, 1)
            if self.has_leaked or not whole > _LEAST_WEIGHT:
                break
            np.multiply(masses, 1 / whole, out=after)
            totals.append(whole)
        return found, totals
