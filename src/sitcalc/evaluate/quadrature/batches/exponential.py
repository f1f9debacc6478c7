"""Uniform, exponential and Laplace noise on a `Grid`.

    q(y) = ∫ p(x) k(y - x) dx,   k(y - x) = f(y) g(x) between the breaks of the noise

So q is f times the difference of two values of one antiderivative of p g. That is a sum of whole
panels, all positive so that the tails keep their digits, and a polynomial within one panel.
The error comes from the last coefficients of the series of p g.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from functools import cache, reduce
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial import chebyshev

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.grid import FLOOR, Convolution, Grid, Moves
from sitcalc.evaluate.quadrature.rule import Rule
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats

# Limit: an exponential noise may fall by this much, in logarithms, over one panel.
_STEEPEST = 6.0
# Tolerances: on each of so many cells of a panel, a polynomial of this degree stands for the
# antiderivative. It is off by less than 1e-5 of the last coefficients.
_CELLS, _DEGREE = 32, 7


@cache
def _primitives(rule: Rule) -> tuple[Floats, Floats]:
    """From the nodes of a panel to the integral from its start, by power, node and cell.

    The first table is for masses. The second is for errors, each of which is spread evenly around
    its node, so that none turns negative.
    """

    def table(degree: int, primitive: Any) -> Floats:
        within = chebyshev.chebpts2(degree + 1)
        values = primitive((np.arange(_CELLS) + (within[:, None] + 1) / 2) / _CELLS)
        return np.linalg.solve(np.vander(within / 2), values).swapaxes(0, 1).copy()

    series, starts = rule.to_primitive.T / rule.weights, rule.weights.cumsum() - rule.weights
    return (
        table(_DEGREE, lambda x: chebyshev.chebval(2 * x - 1, series)),
        table(
            1, lambda x: np.clip((x[..., None] - starts) / rule.weights, 0, 1).transpose(2, 0, 1)
        ),
    )


class _Separable(Convolution):
    """A real moves from where it is, and an atom from its centre."""

    def __init__(self, grid: Grid, moves: Moves) -> None:
        super().__init__(grid, moves)
        meshes, shifts = grid.meshes(moves.positions), moves.shifts[:, None]
        self._edges, self._points = grid.edges[meshes], grid.points[meshes]
        self._spreads = spreads = moves.spreads[:, None]
        self._ends, self._scales = self._ends - shifts, self._scales / abs(spreads)
        moved = grid.atoms[~np.isnan(moves.centres[0, grid.atoms])]
        # The real modes are added up, then come the atoms, and last whatever is not moved.
        self._columns = np.full(grid.size, grid.count + len(moved))
        self._columns[grid.panels.reshape(-1, grid.count)] = np.arange(grid.count)
        self._columns[moved] = grid.count + np.arange(len(moved))
        atoms = np.broadcast_to(moves.centres[0, moved], (len(shifts), len(moved)))
        noises = (self._ends[:, None] - atoms[:, :, None]) / spreads[:, None]
        self._from_atoms = self._density(noises) * self._scales[:, None]
        starts = np.hstack([self._points, atoms]) + shifts
        self._to_singles = np.zeros((len(shifts), len(self._singles), starts.shape[1]))
        for single, *ends in self._stretches:
            # An infinite end needs only one column.
            a, b = ((end - starts[:, : 1 if math.isinf(end) else None]) / spreads for end in ends)
            self._to_singles[:, single] += self._chance(a, b)
        size = abs(self._edges).max() + abs(shifts).max()
        self.rel_error = EPSILON * (32 + 4 * size / abs(spreads).min())

    @abstractmethod
    def _density(self, noises: Floats) -> Floats: ...

    @abstractmethod
    def _chance(self, a: Floats, b: Floats) -> Floats:
        """Of a noise between the two, whichever is the greater."""

    @abstractmethod
    def _on_targets(self, masses: Floats, place: int, table: Floats) -> Floats:
        """What the masses on the nodes give to `_targets`."""

    def _locate(self, limits: Floats) -> None:
        """The points at which the antiderivative is needed, in a row for each move."""
        ranks = np.arange(self._edges.shape[1], dtype=float) * _CELLS
        ranks[-1] = np.nextafter(ranks[-1], 0)
        places = np.array([np.interp(*row, ranks) for row in zip(limits, self._edges, strict=True)])
        self._cells = places.astype(int)
        self._within = places - self._cells - 0.5

    def _integrals(self, masses: Floats, place: int, table: Floats) -> tuple[Floats, Floats]:
        """For each row of masses: those of whole panels, and from their starts to the limits."""
        panels = masses.reshape(-1, table.shape[1])
        powers = (panels @ table).reshape(len(table), *masses.shape[:-1], -1)
        (parts, *lower), within = powers.take(self._cells[place], axis=-1), self._within[place]
        for coefficients in lower:
            parts *= within
            parts += coefficients
        return np.add.reduce(panels, axis=1), parts

    def carried(self, vector: Floats, place: int, is_error: bool) -> Floats:
        sources: Any = np.bincount(self._columns, vector)[:-1]
        count, table = self._grid.count, _primitives(self._grid.rule)[is_error]
        spread = np.maximum(self._on_targets(sources[:count], place, table), 0)
        spread += sources[count:].dot(self._from_atoms[place])
        after: Any = np.bincount(self._targets, spread, len(vector))
        after[self._singles] = self._to_singles[place].dot(sources)
        return after

    def missed(self, masses: Floats) -> Floats:
        # The antiderivative of a wave of degree n is at most 1 / n, on a panel of half the width.
        rule = self._grid.rule
        return rule.tails(masses) / (2 * rule.order * masses.sum(axis=-1) + FLOOR)


class Uniform(_Separable):
    def __init__(self, grid: Grid, moves: Moves) -> None:
        super().__init__(grid, moves)
        reach = np.maximum(self._spreads, 0), np.minimum(self._spreads, 0)
        self._locate(np.hstack([self._ends - own for own in reach]))
        panels = self._edges.shape[1] - 1
        first, last = np.hsplit(self._cells // _CELLS, 2)
        self._pairs = first * panels + last
        self._is_from, self._is_before = (np.triu(np.ones((panels, panels)), k) for k in (0, 1))

    def _density(self, noises: Floats) -> Floats:
        return ((noises > 0) & (noises < 1)).astype(float)

    def _chance(self, a: Floats, b: Floats) -> Floats:
        return abs(np.clip(a, 0, 1) - np.clip(b, 0, 1))

    def _on_targets(self, masses: Floats, place: int, table: Floats) -> Floats:
        sums, parts = self._integrals(masses, place, table)
        between = (self._is_from * sums).dot(self._is_before).take(self._pairs[place])
        between += parts[len(between) :]
        between -= parts[: len(between)]
        between *= self._scales[place]
        return between


class Exponential(_Separable):
    """It falls away from 0 on each of `SIDES`."""

    SIDES: ClassVar[list[int]] = [1]

    def __init__(self, grid: Grid, moves: Moves) -> None:
        super().__init__(grid, moves)
        starts, scales = self._edges[:, :-1], abs(self._spreads)
        if not (np.diff(self._edges) < _STEEPEST * scales).all():
            raise Unsuited("a noise is too fine for the mesh")
        self._locate(self._ends)
        self._which = self._cells // _CELLS
        self._signs = signs = (np.sign(self._spreads) * self.SIDES)[:, :, None]
        within = (self._points - starts.repeat(grid.rule.order, axis=1)) / scales
        self._factors = np.exp(signs * within[:, None])
        gaps = (starts[:, None, :] - starts[:, :, None]) / scales[:, None]
        is_behind = (gaps[:, None] > 0) == (signs[..., None] > 0)
        self._decays = np.exp(-abs(gaps))[:, None] * is_behind
        ahead = (self._ends - np.take_along_axis(starts, self._which, axis=1)) / scales
        # Before the first panel there is nothing, however large the factor.
        falls = np.exp(np.minimum(-signs * ahead[:, None], _STEEPEST))
        self._scales = falls * (self._scales / len(self.SIDES))[:, None]

    def _density(self, noises: Floats) -> Floats:
        return np.exp(-abs(noises)) * np.mean([side * noises > 0 for side in self.SIDES], axis=0)

    def _chance(self, a: Floats, b: Floats) -> Floats:
        tails = ([np.exp(np.minimum(-side * end, 0)) for end in (a, b)] for side in self.SIDES)
        return reduce(np.add, (abs(first - second) for first, second in tails)) / len(self.SIDES)

    def _on_targets(self, masses: Floats, place: int, table: Floats) -> Floats:
        sums, parts = self._integrals(masses * self._factors[place], place, table)
        wholes = sums.reshape(len(parts), 1, -1) @ self._decays[place]
        parts *= self._signs[place]
        parts += wholes[:, 0].take(self._which[place], axis=1)
        parts *= self._scales[place]
        return np.add.reduce(parts)

    def missed(self, masses: Floats) -> Floats:
        factors = np.tile(self._factors[: len(masses)], masses[0].size // self._grid.count)
        tilted = masses * factors.swapaxes(0, 1).reshape(-1, *masses.shape)
        return super().missed(tilted).max(axis=0)


class Laplace(Exponential):
    SIDES = [1, -1]
