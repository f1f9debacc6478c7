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

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.panels.lattice import FLOOR, Lattice
from sitcalc.evaluate.quadrature.panels.masses import total
from sitcalc.evaluate.quadrature.panels.mesh import ROUNDING, TOLERANCE, Interval
from sitcalc.evaluate.quadrature.panels.rows import Row
from sitcalc.evaluate.quadrature.panels.survey import SETUP, Survey
from sitcalc.evaluate.quadrature.panels.transfers import Transfer
from sitcalc.steps.step import Run
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Fault

GRAIN = 6.5
# More steps would take much memory, and the belief moves on.
_LONGEST = 512
# Below this depth, the `FLOOR` would show.
_DEEPEST = 140
# The least weight of a step, against that of its best entry.
_LEAST_WEIGHT = 1e-8


class Stride(NamedTuple):
    """The rows after `length` steps, in units that are larger by exp(`log`)."""

    rows: list[Row]
    log: float
    length: int


class Strider:
    """Learns from each stride that ends early, and tries ever more rarely while they fail."""

    def __init__(self, run: Run, depth: float) -> None:
        self._run, self._depth = run, depth
        self._next, self._pause = 1 if depth <= _DEEPEST else len(run), 1
        self._reach = math.sqrt(2 * depth)
        self._margin, self._grain = self._reach, GRAIN

    def stride(self, rows: Sequence[Row], position: int) -> Stride | None:
        if not self._next <= position < len(self._run) - SETUP:
            return None
        try:
            stride = self._attempt(rows, self._run.part(slice(position, position + _LONGEST)))
        except (Unsuited, Fault):
            stride = None
        count = stride.length if stride else 0
        self._pause = 0 if count > 2 * SETUP else 2 * self._pause + 1
        self._next = position + count + self._pause
        return stride

    def _attempt(self, rows: Sequence[Row], run: Run) -> Stride | None:
        if (
            len({row.order for row in rows}) > 1
            or not any(row.reals for row in rows)
            or any(row.origin for row in rows)
        ):
            return None
        survey, unit = Survey(run, rows), total([row.weight for row in rows]).log
        lattice = survey.lattice(_held(rows, unit - self._depth), self._margin, self._grain)
        masses, errors = lattice.vectors(rows, unit)
        # What a noise leaves out must not show in the shape of the tails.
        transfers = [Transfer(lattice, batch, self._reach + 2) for batch in survey.batches()]
        walk = _Walk(lattice, transfers, masses, math.exp(3 - self._depth))
        self._margin *= 1.6 if walk.has_leaked else 1
        self._grain *= 0.5 if walk.is_coarse else 1
        if not (count := walk.count):
            return None
        order = rows[0].order + int(survey.orders[:count].sum())
        after = lattice.rows(walk.masses[count], walk.errors(errors), order, self._depth)
        return Stride(list(after), unit + walk.log, count)


def _held(rows: Sequence[Row], least: float) -> Interval:
    """Where the panels and the atoms are that weigh more than exp(`least`)."""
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


class _Walk:
    """Takes the masses through `count` steps, and then their errors, which depend on all of those.

    It stops short if more than the weight `fresh` `has_leaked` from the window, or if the mesh
    `is_coarse`. It ends with a move, which leaves a density that can be interpolated.
    """

    def __init__(
        self, lattice: Lattice, transfers: list[Transfer], masses: Floats, fresh: float
    ) -> None:
        self._fresh = fresh
        steps = {at: (t, place) for t in transfers for place, at in enumerate(t.positions.tolist())}
        self._steps = [steps[at] for at in range(len(steps))]
        self._weigh(masses, np.array([~lattice.is_far, lattice.is_far], float))
        self._units, self._missed = np.zeros(len(steps)), np.zeros(self.masses.shape)
        for transfer in transfers:
            self._units[transfer.positions] = transfer.units
            at = transfer.positions[transfer.positions < len(self._totals)]
            if transfer.is_move and len(at):
                self._missed[at] = transfer.missed(self.masses[at])
        is_fine = self._missed.sum(axis=1) <= 4 * TOLERANCE
        self.is_coarse = not is_fine.all()
        self.count = int(is_fine.argmin()) if self.is_coarse else len(self._totals)
        while self.count and not self._steps[self.count - 1][0].is_move:
            self.count -= 1

    def _weigh(self, masses: Floats, gauge: Floats) -> None:
        found, self._totals, self.has_leaked = [masses], list[float](), False
        if not gauge[1].dot(masses) < self._fresh:
            raise Unsuited("an atom with weight lies beyond the window")
        for transfer, place in self._steps:
            masses = transfer.carried(masses, place)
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
        doubt = ROUNDING * (8 + np.abs(self._units[: self.count])).sum()
        for at, (transfer, place) in enumerate(self._steps[: self.count]):
            if transfer.is_move:
                errors, doubt = errors + self._missed[at], doubt + transfer.doubt
            errors = transfer.carried(errors, place, self._fresh)
            errors *= 1 / self._totals[at]
        return errors + doubt * self.masses[self.count]
