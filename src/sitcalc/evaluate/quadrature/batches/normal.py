"""Normal noise on a `Grid`, as the sum of three, of which only the second depends on the action.

    N(0, s²) = N(0, a²) * N(0, s² - 2a²) * N(0, a²)

The first takes the nodes to even points, the second is a discrete convolution there, and the third
leads back to the nodes. All terms are positive, so that the tails keep their digits. The trapezoid
rule on the even points is exact to rounding, so the error is that of Gauss's rule on the panels.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.grid import FLOOR, Convolution, Grid, Moves
from sitcalc.evaluate.quadrature.rule import (
    ORDER,
    RULE,
    WEIGHTS,
)
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats, Integers

# Tolerance: the spacing of the even points, in deviations of the first noise.
# It leaves an error below 1e-15.
_SPACING = 0.52
# Limit: the even points of one convolution.
_MOST_POINTS = 5000
# Limit: the ratio of the widest noise on a grid to the finest.
_MOST_WIDENING = 12
# Tolerance: the nodes at which a noise is centred, to see how well a panel resolves the two
# together.
_MIDDLES = [ORDER * 3 // 8, ORDER * 5 // 8]


class _Bands(NamedTuple):
    """A sparse matrix with `size` rows. Each of `blocks` leads from some entries to some others."""

    blocks: Floats
    sources: Integers
    targets: Integers
    size: int
    scales: Any

    def times(self, vector: Floats) -> Floats:
        products = self.blocks @ vector.take(self.sources)
        sums: Any = np.bincount(self.targets, products.ravel() * self.scales, self.size)
        return sums


class Normal(Convolution):
    def __init__(self, grid: Grid, moves: Moves) -> None:
        super().__init__(grid, moves)
        _, centres, scales, shifts, deviations, _, reach = moves
        least, most = np.fmin.reduce(scales, None), np.fmax.reduce(scales, None)
        if not most < _MOST_WIDENING * least or (most > least and np.ptp(deviations)):
            raise Unsuited("the width of a noise varies too much")
        deviations = abs(deviations) * least
        self._finest = float(deviations.min())
        self._stage = self._finest / math.sqrt(3)
        self._step, self._reach = _SPACING * self._stage, reach
        self._is_moved = ~np.isnan(centres[0, grid.panels[:, 0]])
        panels, atoms = grid.panels[self._is_moved], grid.atoms[~np.isnan(centres[0, grid.atoms])]
        # An atom is taken as a panel whose nodes are all in one place.
        self._entries = np.concatenate([panels, atoms[:, None].repeat(ORDER, axis=1)])
        if not len(self._entries):
            raise Unsuited("only far worlds are moved")
        self._panels = slice(len(panels))
        self._centres, self._widening = centres[:, self._entries], scales[:, self._entries] / least
        # Where the noise is wider than at its finest, the first of the three takes the excess.
        self._widths = self._stage * np.sqrt(3 * self._widening**2 - 2) if most > least else None
        radius = self._points(reach * self._stage * math.sqrt(3 * (most / least) ** 2 - 2))
        self._start = float(self._centres.min()) - radius * self._step
        self._size = self._points(np.ptp(self._centres)) + 2 * radius + 1
        rest = np.sqrt(deviations**2 - 2 * self._stage**2)[:, None]
        length = self._points(2 * reach * rest.max())
        firsts = np.floor((shifts - shifts.min()) / self._step).astype(int)
        jump = shifts.min() - length // 2 * self._step
        jumps = jump + self._step * (firsts[:, None] + np.arange(length))
        self._kernels = _normal(jumps, shifts[:, None], rest) * self._step
        self._firsts = firsts.tolist()
        count = self._size + length + self._points(np.ptp(shifts))
        self._even = even = self._start + jump + self._step * np.arange(count)
        self._bands = self._to_even(0), self._from_even(0)
        self._to_singles = np.zeros((len(self._singles), count))
        for single, low, high in self._stretches:
            self._to_singles[single] += _chance(low, high, even, self._stage)
        size = max(-even[0], even[-1], abs(shifts).max())
        self.rel_error = EPSILON * (32 + 4 * size / self._finest)

    def _points(self, length: float) -> int:
        if not length < _MOST_POINTS * self._step:
            raise Unsuited("a move reaches too far for its noise")
        return math.ceil(length / self._step) + 2

    def _around(self, places: Floats, start: float, deviation: float) -> Integers:
        """For each row of `places`, the even points within reach. They begin at `start`."""
        radius = self._points(self._reach * deviation) - 1
        firsts = np.floor((places.min(axis=1) - start) / self._step).astype(int) - radius
        count = self._points(np.ptp(places, axis=1).max()) + 2 * radius
        return firsts[:, None] + np.arange(count)

    def _to_even(self, mesh: int) -> _Bands:
        places = self._centres[mesh]
        widths = self._stage if self._widths is None else self._widths[mesh][:, None, :]
        near = self._around(places, self._start, float(np.max(widths)))
        blocks = _normal((self._start + self._step * near)[:, :, None], places[:, None, :], widths)
        blocks[self._panels.stop :] /= ORDER
        # A band may pass the last even point, but only beyond its reach.
        targets = np.minimum(near.ravel(), self._size - 1)
        return _Bands(blocks, self._entries[:, :, None], targets, self._size, self._step)

    def _from_even(self, mesh: int) -> _Bands:
        """Panels have a band of the even points each."""
        places, even = self._ends[mesh].reshape(-1, ORDER), self._even
        near = self._around(places, even[0], self._stage)
        blocks = _normal(places[:, :, None], (even[0] + self._step * near)[:, None, :], self._stage)
        # The last of the even points never gets any weight.
        sources = np.where((near >= 0) & (near < len(even)), near, len(even) - 1)
        return _Bands(
            blocks, sources[:, :, None], self._targets, self._grid.size, self._scales[mesh]
        )

    def carried(self, vector: Floats, place: int, is_error: bool) -> Floats:
        is_fixed = len(self._centres) == 1
        onto, back = self._bands if is_fixed else (self._to_even(place), self._from_even(place))
        on_even, first = np.zeros(len(self._even)), self._firsts[place]
        spread = np.convolve(onto.times(vector), self._kernels[place])
        on_even[first : first + len(spread)] = spread
        carried = back.times(on_even)
        carried[self._singles] = self._to_singles.dot(on_even)
        return carried

    def missed(self, masses: Floats) -> Floats:
        own, errors = masses[:, self._is_moved], np.zeros(1)
        centres, widening = (x[: len(own), self._panels] for x in (self._centres, self._widening))
        for middle in _MIDDLES:
            gaps = (centres - centres[:, :, middle, None]) / (self._finest * widening)
            errors = errors + RULE.sums(own * (np.exp(-(gaps**2) / 2) / (WEIGHTS * widening)))[1].T
        missed = np.zeros(masses.shape[:2])
        missed[:, self._is_moved] = np.minimum(2 * errors / (own.sum(axis=2) + 1e-300), 1)
        return missed


def _normal(points: Any, means: Any, deviations: Any) -> Floats:
    """Not below the `FLOOR`, since products that underflow are slow."""
    gaps: Floats = points - means
    gaps *= gaps
    gaps *= -0.5 / deviations**2
    np.exp(np.maximum(gaps, math.log(FLOOR), out=gaps), out=gaps)
    gaps *= 1 / (deviations * math.sqrt(2 * math.pi))
    return gaps


def _chance(low: float, high: float, means: Floats, deviation: float) -> Floats:
    """By the nearer tails, and without the time that it takes to import scipy."""
    ends = (np.array([[low], [high]]) - means) / (deviation * math.sqrt(2))
    ends = np.where(ends[0] < -ends[1], -ends[::-1], ends)
    near, far = np.reshape(list(map(math.erfc, ends.ravel().tolist())), ends.shape)
    return np.maximum((near - far) / 2, FLOOR)
