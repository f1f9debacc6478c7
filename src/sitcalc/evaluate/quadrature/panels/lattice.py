"""One fixed mesh for all the modes of a table, so that its rows are one vector of masses."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.panels.density import Density, End, Support, uncovered
from sitcalc.evaluate.quadrature.panels.masses import NOTHING, Mass
from sitcalc.evaluate.quadrature.panels.mesh import (
    ORDER,
    TOLERANCE,
    WEIGHTS,
    Interval,
    as_panels,
    nodes,
)
from sitcalc.evaluate.quadrature.panels.routes import Mode
from sitcalc.evaluate.quadrature.panels.rows import Row
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import is_rational

# An entry that has any worlds holds at least this. Four such factors do not underflow.
FLOOR = 1e-75
_TOO_FINE = "a density is too fine for the mesh"


class Lattice:
    """The line is cut into cells at `breaks`. Those within `window` have panels of some `width`.

    A mode with a real has an entry for each node, then one for each far cell; an atom has one
    entry. The last entry of all takes weight that is not followed. An entry that `is_far` holds no
    weight to speak of: it shows that there are worlds, and its error is a bound on their weight.
    `atoms` and `panels` list the other entries.
    """

    def __init__(
        self, modes: Collection[Mode], breaks: Collection[End], window: Interval, width: float
    ) -> None:
        inside = [mpq(end) for end in window if min(breaks) < end < max(breaks)]
        self.cells: list[Support] = list(pairwise(sorted({*breaks, *inside})))
        self.window, self.intervals, self.far_cells = window, list[Interval](), list[Interval]()
        near, far = [], []
        for place, cell in enumerate(self.cells):
            low, high = map(float, cell)
            if not high - low > 1e-6 * width:
                raise Unsuited("two breaks are too close")
            if window[0] < (low + high) / 2 < window[1]:
                count = math.ceil((high - low) / width)
                self.intervals += pairwise(np.linspace(low, high, count + 1).tolist())
                near += [place] * count
            else:
                self.far_cells.append((low, high))
                far.append(place)
        self.points = nodes(self.intervals).ravel()
        self.shares = (np.diff(self.intervals) * WEIGHTS).ravel()
        self._widest = float(np.diff(self.intervals).max())
        self._cell_of = np.append(np.repeat(near, ORDER), far).astype(int)
        self._lay_out(modes)

    def _lay_out(self, modes: Collection[Mode]) -> None:
        reals = {mode.real for mode in modes}
        self.entries: dict[Mode, slice] = {}
        is_far: list[bool] = []
        for mode in modes:
            start = len(is_far)
            if mode.real:
                is_far += [False] * len(self.points) + [True] * len(self.far_cells)
            else:
                places = [value for name, value in mode.values if name in reals]
                is_far.append(not all(map(self._is_near, places)))
            self.entries[mode] = slice(start, len(is_far))
        self.is_far = np.array([*is_far, True])
        self.size = len(self.is_far)
        starts = {mode: entries.start for mode, entries in self.entries.items()}
        atoms = [start for mode, start in starts.items() if not mode.real and not is_far[start]]
        panels = [
            start + np.arange(len(self.points)) for mode, start in starts.items() if mode.real
        ]
        self.atoms, self.panels = np.array(atoms, int), np.reshape(panels, (-1, ORDER))

    def _is_near(self, place: End) -> bool:
        return not is_rational(place) or self.window[0] <= place <= self.window[1]

    def between(self, low: End, high: End) -> tuple[slice, list[int]]:
        """The nodes and the far cells between two of the breaks."""
        first, last = self.points.searchsorted([float(low), float(high)]).tolist()
        far = [at for at, (a, b) in enumerate(self.far_cells) if float(low) < b and a < float(high)]
        return slice(first, last), far

    def vectors(self, rows: Sequence[Row], unit: float) -> tuple[Floats, Floats]:
        """The masses and their errors, in units of exp(`unit`)."""
        masses, errors = np.zeros((2, self.size))
        for row in rows:
            entries, whole = self.entries[Mode.of(row.world, row.real)], row.weight.scaled(-unit)
            own, doubts, shares = np.array([[math.exp(whole.log)], [whole.doubt], [1.0]])
            for density in row.reals.values():
                shares = self.spread(*density.support)
                own, doubts = self._sampled(density, row.mass.scaled(-unit))
            if not abs(own.sum() - math.exp(whole.log)) <= 10 * TOLERANCE + whole.error(0.0):
                raise Unsuited(_TOO_FINE)
            masses[entries] += np.maximum(own, FLOOR) * (shares > 0)
            errors[entries] += own * doubts + shares * math.exp(min(whole.lost, 0))
        return masses, errors + masses * self.is_far

    def _sampled(self, density: Density, mass: Mass) -> Floats:
        """The masses and their doubts. A peak between the nodes may matter, however faint."""
        if any((p.high - p.low) * p.room * 2 < self._widest for p in density.panels):
            raise Unsuited(_TOO_FINE)
        logs, doubts = density.at(self.points)
        near = [np.exp(logs + mass.log) * self.shares, doubts + mass.doubt]
        return np.pad(near, [(0, 0), (0, len(self.far_cells))])

    def spread(self, low: End, high: End) -> Floats:
        """The most of some lost weight that each entry of a real mode is taken to get."""
        shares = np.zeros(len(self._cell_of))
        near, far = self.between(low, high)
        shares[near] = self.shares[near] * (8 / self.shares.sum())
        shares[len(self.points) :][far] = 1
        return shares

    def rows(self, masses: Floats, errors: Floats, order: int, depth: float) -> Iterator[Row]:
        for mode, entries in self.entries.items():
            world, own, doubted = dict(mode.values), masses[entries], errors[entries]
            if mode.real:
                for density in self._densities(own, doubted, depth):
                    yield Row(world, {mode.real: density}, Mass(), order)
            elif own[0] > 0:
                yield Row(world, {}, _mass(own[0] * ~self.is_far[entries][0], doubted[0]), order)

    def _densities(self, masses: Floats, errors: Floats, depth: float) -> Iterator[Density]:
        """One for each stretch of cells that have worlds."""
        count, has_worlds = len(self.points), np.bincount(self._cell_of, masses) > 0
        logs = np.log(masses[:count] / self.shares).reshape(-1, ORDER)
        panels = as_panels(self.intervals, logs, (errors / masses)[:count].reshape(-1, ORDER))
        lost = math.log(errors[count:].max(initial=FLOOR))
        for is_held, places in groupby(range(len(self.cells)), has_worlds.__getitem__):
            if is_held:
                cells = [self.cells[place] for place in places]
                support = cells[0][0], cells[-1][1]
                own = [p for p in panels if float(support[0]) <= p.low < float(support[1])]
                kept = [p for p in own if p.mass > -depth]
                light = [p.scaled(math.log1p(p.doubt), 0) for p in own if p.mass <= -depth]
                corners = {float(low): 0 for low, _ in cells[1:] if float(low) not in self.window}
                yield Density(kept, uncovered(kept, support, [], light, lost), support, corners)


def _mass(value: float, error: float) -> Mass:
    if error < 1e-3 * value:
        return Mass(math.log(value), float(error / value))
    return Mass(math.log(value) if value else NOTHING, 0.0, math.log(error + FLOOR))
