"""One mesh for all the modes of a table, so that its components are one vector of masses."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.polynomial import chebyshev

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.kinks import distinct
from sitcalc.evaluate.quadrature.batches.routes import Landing, Mode
from sitcalc.evaluate.quadrature.densities.density import (
    LOST_DENSITY,
    Density,
    End,
    Support,
    affine_end,
    image,
    uncovered,
)
from sitcalc.evaluate.quadrature.densities.mesh import (
    TOLERANCE,
    Interval,
    as_panels,
    equal_parts,
)
from sitcalc.evaluate.quadrature.rule import NODES, ORDER, WEIGHTS, Rule, series_at
from sitcalc.evaluate.quadrature.transitions.components import Component
from sitcalc.evaluate.weights import NOTHING, Weight
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Rational, is_rational

# Tolerance: an entry that has any worlds holds at least this. Four such factors do not underflow.
FLOOR = 1e-75
_TOO_FINE = "a density is too fine for the mesh"


class Kinks(NamedTuple):
    """Rows of places that must be edges: `by_order`, and `others`. Each position has its `row`."""

    by_order: Sequence[Floats]
    others: Floats
    row: Integers


class Grid:
    """The line is cut into cells at `breaks`. Those within `window` have panels of some `width`.

    A mode with a real has an entry for each node, then one for each far cell; an atom has one
    entry. The last entry of all takes weight that is not followed. An entry that `is_far` holds no
    weight to speak of: it shows that there are worlds, and its error is a bound on their weight.
    `atoms` and `panels` list the other entries.

    With `kinks` the panels change from move to move, but not their number in each cell. `edges`,
    `points` and `shares` have a row for each such mesh. Places are measured from `origin`.
    """

    def __init__(
        self,
        modes: Collection[Mode],
        breaks: Collection[End],
        window: Interval,
        width: float,
        rule: Rule,
        origin: Rational,
        kinks: Kinks | None,
    ) -> None:
        inside = [mpq(end) for end in window if min(breaks) < end < max(breaks)]
        self.cells: list[Support] = list(pairwise(sorted({*breaks, *inside})))
        self.window, self.origin, self.kinks = window, origin, kinks
        self.rule = rule
        self.far_cells = list[Interval]()
        near, far, starts = [], [], []
        for place, cell in enumerate(self.cells):
            low, high = map(float, cell)
            if not high - low > 1e-6 * width:
                raise Unsuited("two breaks are too close")
            if window[0] < (low + high) / 2 < window[1]:
                starts.append(self._starts(low, high, width))
                near += [place] * starts[-1].shape[1]
            else:
                self.far_cells.append((low, high))
                far.append(place)
        self.edges = np.hstack([*starts, np.full((len(starts[0]), 1), window[1])])
        widths = np.diff(self.edges)[:, :, None]
        self.points = (self.edges[:, :-1, None] + widths * self.rule.nodes).reshape(len(widths), -1)
        self.shares = (widths * self.rule.weights).reshape(self.points.shape)
        self.count = self.points.shape[1]
        self._cell_of = np.append(np.repeat(near, len(self.rule.nodes)), far).astype(int)
        self._lay_out(modes)

    def _starts(self, low: float, high: float, width: float) -> Floats:
        """Of the panels of a cell. A mesh that needs fewer spreads the rest evenly."""
        rows = [*self.kinks.by_order, self.kinks.others] if self.kinks else [np.empty((1, 0))]
        kinks = np.nan_to_num(distinct(rows, (low, high)), nan=high)
        starts = np.hstack([np.full((len(kinks), 1), low), kinks])
        gaps = np.diff(starts, append=high)
        counts = np.ceil(gaps / width).astype(int)
        spare = counts.sum(axis=1).max() - counts.sum(axis=1, keepdims=True)
        counts += np.diff(np.rint(spare * gaps.cumsum(axis=1) / (high - low)), prepend=0).astype(
            int
        )
        return equal_parts(starts.ravel(), gaps.ravel(), counts.ravel())[1].reshape(len(gaps), -1)

    def _lay_out(self, modes: Collection[Mode]) -> None:
        reals = {mode.real for mode in modes}
        self.entries: dict[Mode, slice] = {}
        is_far: list[bool] = []
        for mode in modes:
            start = len(is_far)
            if mode.real:
                is_far += [False] * self.count + [True] * len(self.far_cells)
            else:
                places = [value for name, value in mode.values if name in reals]
                is_far.append(not all(map(self._is_near, places)))
            self.entries[mode] = slice(start, len(is_far))
        self.is_far = np.array([*is_far, True])
        self.size = len(self.is_far)
        starts = {mode: entries.start for mode, entries in self.entries.items()}
        atoms = [start for mode, start in starts.items() if not mode.real and not is_far[start]]
        panels = [start + np.arange(self.count) for mode, start in starts.items() if mode.real]
        self.atoms = np.array(atoms, int)
        self.panels = np.reshape(panels, (-1, len(self.rule.nodes)))

    def _is_near(self, place: End) -> bool:
        return not is_rational(place) or self.window[0] <= place - self.origin <= self.window[1]

    def meshes(self, positions: Integers) -> Integers:
        """The row of `points` before each position; a single one, if it is always the same."""
        return self.kinks.row[positions] if self.kinks else np.zeros(1, int)

    def between(self, low: End, high: End) -> tuple[slice, list[int]]:
        """The nodes and the far cells between two of the breaks."""
        first, last = self.points[0].searchsorted([float(low), float(high)]).tolist()
        far = [at for at, (a, b) in enumerate(self.far_cells) if float(low) < b and a < float(high)]
        return slice(first, last), far

    def vectors(self, components: Sequence[Component], unit: float) -> tuple[Floats, Floats]:
        """The masses and their errors, in units of exp(`unit`)."""
        masses, errors = np.zeros((2, self.size))
        for component in components:
            entries, whole = (
                self.entries[Mode.of(component.world, component.real)],
                component.weight.scaled(-unit),
            )
            own, shares = np.array([[math.exp(whole.log)], [1.0]])
            off = own * whole.rel_error
            if density := component.density:
                shares = self.spread(*density.support)
                own, off = self._sampled(density, component.mass.scaled(-unit))
            if not abs(own.sum() - math.exp(whole.log)) <= 10 * TOLERANCE + whole.error(0.0):
                raise Unsuited(_TOO_FINE)
            masses[entries] += np.maximum(own, FLOOR * (shares > 0))
            errors[entries] += off + shares * math.exp(min(whole.lost, 0)) + FLOOR * (shares > 0)
        return masses, errors + masses * self.is_far

    def _sampled(self, density: Density, mass: Weight) -> Floats:
        """The masses and their errors. A peak between the nodes may matter, however faint."""
        logs, rel_errors = density.at(self.points[0])
        masses = np.exp(logs + mass.log) * self.shares[0]
        errors = masses * (rel_errors + mass.rel_error)
        widest = np.diff(self.edges[0]).max()
        if any((p.high - p.low) * p.room * 2 < widest for p in density.panels):
            if not self.kinks:
                raise Unsuited(_TOO_FINE)
            errors += self._unseen(density, masses, mass.log)
        return np.pad([masses, errors], [(0, 0), (0, len(self.far_cells))])

    def _unseen(self, density: Density, masses: Floats, log: float) -> Floats:
        """What the series of these masses miss of the density, at its own nodes."""
        edges, weights = self.edges[0], self.rule.weights
        places = np.interp(density.points.ravel(), edges, np.arange(len(edges)))
        which = np.minimum(places.astype(int), len(edges) - 2)
        series = (
            (masses.reshape(-1, len(weights)) / weights)
            @ self.rule.to_series
            / np.diff(edges)[:, None]
        )
        values = series_at(series[which].T, 2 * (places - which) - 1)
        gaps = abs(values - np.exp(density.values[0].ravel() + log))
        gaps *= (np.diff(density.intervals) * WEIGHTS).ravel()
        return np.outer(np.bincount(which, gaps, len(edges) - 1), weights).ravel()

    def spread(self, low: End, high: End) -> Floats:
        """The most of some lost weight that each entry of a real mode is taken to get."""
        shares = np.zeros(len(self._cell_of))
        near, far = self.between(low, high)
        shares[near] = self.shares.mean(axis=0)[near] * (LOST_DENSITY / self.shares[0].sum())
        shares[self.count :][far] = 1
        return shares

    def lost_between(self, masses: Floats) -> float:
        """The error that `components` adds, if it must interpolate between the nodes."""
        return float(self.rule.tails(masses[self.panels]).sum()) if self.kinks else 0.0

    def components(
        self, masses: Floats, errors: Floats, position: int, order: int, depth: float
    ) -> Iterator[Component]:
        (mesh,) = self.meshes(np.array([position])).tolist()
        for mode, entries in self.entries.items():
            world, own, abs_error = dict(mode.values), masses[entries], errors[entries]
            if mode.real:
                for density in self._densities(own, abs_error, mesh, depth):
                    yield Component(world, Weight(order=order), mode.real, density)
            elif own[0] > 0:
                mass = _mass(own[0] * ~self.is_far[entries][0], abs_error[0])
                yield Component(world, mass._replace(order=order))

    def _densities(
        self, masses: Floats, errors: Floats, mesh: int, depth: float
    ) -> Iterator[Density]:
        """One for each stretch of cells that have worlds."""
        has_worlds = np.bincount(self._cell_of, masses) > 0
        intervals = list(pairwise(self.edges[mesh].tolist()))
        values, off = self._at_usual_nodes(masses[: self.count], errors[: self.count])
        panels = as_panels(intervals, np.log(values / np.diff(intervals)), off / values)
        lost = math.log(errors[self.count :].max(initial=FLOOR))
        for is_held, places in groupby(range(len(self.cells)), has_worlds.__getitem__):
            if is_held:
                cells = [self.cells[place] for place in places]
                support = cells[0][0], cells[-1][1]
                own = [p for p in panels if float(support[0]) <= p.low < float(support[1])]
                kept = [p for p in own if p.mass > -depth]
                light = [p.scaled(math.log1p(p.rel_error), 0) for p in own if p.mass <= -depth]
                kinks = self._kinks_of(mesh, *map(float, support))
                kinks |= {float(low): 0 for low, _ in cells[1:] if float(low) not in self.window}
                yield Density(kept, uncovered(kept, support, [], light, lost), support, kinks)

    def _at_usual_nodes(self, masses: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """The density and its error at the nodes of a `Panel`, times the width of that."""
        nodes, weights, to_series = self.rule.nodes, self.rule.weights, self.rule.to_series
        masses, errors = masses.reshape(-1, len(nodes)), errors.reshape(-1, len(nodes))
        if len(nodes) == ORDER:
            return masses / weights, errors / weights
        values = (
            masses / weights @ (to_series @ chebyshev.chebvander(2 * NODES - 1, len(nodes) - 1).T)
        )
        nearest = abs(nodes - NODES[:, None]).argmin(axis=1)
        off = (errors / weights)[:, nearest] + self.rule.tails(masses)[:, None]
        return np.maximum(values, off / 16), off

    def _kinks_of(self, mesh: int, low: float, high: float) -> dict[float, int]:
        levels = reversed(list(enumerate(self.kinks.by_order))) if self.kinks else ()
        return {at: order for order, own in levels for at in own[mesh].tolist() if low < at < high}


class Moves(NamedTuple):
    """At each of `positions`, an entry goes to its centre + shift + scale * spread * noise.

    `centres` and `scales` have a row for each mesh, with NaN for the entries that do not move.
    A normal noise ends at `reach` deviations.
    """

    positions: Integers
    centres: Floats
    scales: Floats
    shifts: Floats
    spreads: Floats
    landings: Sequence[Landing]
    reach: float


class Convolution(ABC):
    """Carries the entries of a grid through some moves. `rel_error` is the rounding of one.

    `_targets` are the entries of nodes. A move that ends at their `_ends` lands on them, and
    `_scales` turn its density there into their masses. `_singles` are atoms and far cells. Each of
    `_stretches` has the place of one among those, and the ends between which a move lands on it.
    Each entry is taken to get the share `anywhere` of weight that was lost.
    """

    rel_error: float

    def __init__(self, grid: Grid, moves: Moves) -> None:
        self._grid, self.anywhere = grid, np.zeros(grid.size)
        meshes, targets, stretches = grid.meshes(moves.positions + 1), [], []
        for low, high, mode, offset, slope in moves.landings:
            first = grid.entries[mode].start if mode else grid.size - 1
            if not (mode and mode.real):
                stretches.append((first, float(low), float(high)))
                self.anywhere[first] = 1
                continue
            images = sorted(affine_end(end, slope, offset) for end in (low, high))
            (near, far), offset, slope = grid.between(*images), float(offset), float(slope)
            ends = (grid.points[meshes, near] - offset) / slope
            scales = grid.shares[meshes, near] / abs(slope)
            targets.append((first + np.arange(near.start, near.stop), ends, scales))
            for cell in far:
                low, high = image(*grid.far_cells[cell], 1 / slope, -offset / slope)
                stretches.append((first + grid.count + cell, low, high))
            own = self.anywhere[grid.entries[mode]]
            np.maximum(own, grid.spread(*images), out=own)
        if not any(len(entries) for entries, *_ in targets):
            raise Unsuited("a move leaves no density near the belief")
        self._targets, self._ends, self._scales = map(np.hstack, zip(*targets, strict=True))
        singles = sorted({entry for entry, *_ in stretches})
        self._stretches = [(singles.index(entry), low, high) for entry, low, high in stretches]
        self._singles, self.floor = np.array(singles, int), FLOOR * self.anywhere

    @abstractmethod
    def carried(self, vector: Floats, place: int, is_error: bool) -> Floats:
        """The masses after the move at `place`; or the errors, which need few digits."""

    @abstractmethod
    def missed(self, masses: Floats) -> Floats:
        """For the masses on each panel before the first places, the relative error of their sum."""


def _mass(value: float, error: float) -> Weight:
    if error < 1e-3 * value:
        return Weight(math.log(value), float(error / value))
    return Weight(math.log(value) if value else NOTHING, 0.0, math.log(error + FLOOR))
