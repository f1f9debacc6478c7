"""Normal noise on a `Grid`, as the sum of three, of which only the second depends on the action.

    N(0, s²) = N(0, a²) * N(0, s² - 2a²) * N(0, a²)

The first takes the nodes to even points, the second is a discrete convolution there, and the third
leads back to the nodes. All terms are positive, so that the tails keep their digits. The trapezoid
rule on the even points is exact to rounding, so the error is that of Gauss's rule on the panels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.convolution import Convolution
from sitcalc.evaluate.quadrature.batches.grid import FLOOR, Grid
from sitcalc.evaluate.quadrature.batches.routes import Landing
from sitcalc.evaluate.quadrature.rule import (
    ORDER,
    RULE,
    WEIGHTS,
    quadrature_error,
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

    def times(self, vector: Floats) -> Floats:
        products = self.blocks @ vector.take(self.sources)
        sums: Any = np.bincount(self.targets, products.ravel(), self.size)
        return sums


class Normal(Convolution):
    """Each entry goes to its `centre`, if that is a number, plus a shift and a normal noise.

    There are `shifts` and `deviations` for each position, times `scales` for each entry. A noise
    ends at `reach` deviations.
    """

    def __init__(
        self,
        grid: Grid,
        centres: Floats,
        scales: Floats,
        shifts: Floats,
        deviations: Floats,
        landings: Sequence[Landing],
        reach: float,
    ) -> None:
        super().__init__(grid, landings, np.zeros(1, int))
        least, most = np.fmin.reduce(scales), np.fmax.reduce(scales)
        if not most < _MOST_WIDENING * least or (most > least and np.ptp(deviations)):
            raise Unsuited("the width of a noise varies too much")
        deviations = deviations * least
        self._finest = float(deviations.min())
        self._stage = self._finest / math.sqrt(3)
        self._step, self._reach = _SPACING * self._stage, reach
        self._is_moved = ~np.isnan(centres[grid.panels[:, 0]])
        self._panels = grid.panels[self._is_moved]
        self._centres, self._widening = centres[self._panels], scales[self._panels] / least
        atoms = grid.atoms[~np.isnan(centres[grid.atoms])]
        # Where the noise is wider than at its finest, the first of the three takes the excess.
        start = self._to_even(centres, self._stage * np.sqrt(3 * (scales / least) ** 2 - 2), atoms)
        rest = np.sqrt(deviations**2 - 2 * self._stage**2)[:, None]
        length = self._points(2 * reach * rest.max())
        firsts = np.floor((shifts - shifts.min()) / self._step).astype(int)
        jump = shifts.min() - length // 2 * self._step
        jumps = jump + self._step * (firsts[:, None] + np.arange(length))
        self._kernels = _normal(jumps, shifts[:, None], rest) * self._step
        self._firsts = firsts.tolist()
        count = self._onto.size + length + self._points(np.ptp(shifts))
        even = start + jump + self._step * np.arange(count)
        self._back = self._from_even(even)
        chances = self._chances(lambda low, high: _chance(low, high, even, self._stage))
        self._rows = np.reshape(chances, (len(chances), count))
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

    def _to_even(self, centres: Floats, deviations: Floats, atoms: Integers) -> float:
        """Gives the first point. An atom is taken as a panel whose nodes are all in one place."""
        entries = np.concatenate([self._panels, atoms[:, None].repeat(ORDER, axis=1)])
        if not len(entries):
            raise Unsuited("only far worlds are moved")
        places = centres[entries]
        self._points(np.ptp(places))
        widths = deviations[entries][:, None, :]
        start = float(places.min()) - self._points(self._reach * widths.max()) * self._step
        near = self._around(places, start, widths.max())
        blocks = _normal((start + self._step * near)[:, :, None], places[:, None, :], widths)
        blocks *= self._step
        blocks[len(self._panels) :] /= ORDER
        self._onto = _Bands(blocks, entries[:, :, None], near.ravel(), int(near.max()) + 1)
        return start

    def _from_even(self, even: Floats) -> _Bands:
        """Panels have a band of the even points each."""
        places, scales = self._ends.reshape(-1, ORDER), self._scales
        near = self._around(places, even[0], self._stage)
        blocks = _normal(places[:, :, None], (even[0] + self._step * near)[:, None, :], self._stage)
        blocks *= scales.reshape(-1, ORDER, 1)
        # The last of the even points never gets any weight.
        sources = np.where((near >= 0) & (near < len(even)), near, len(even) - 1)
        return _Bands(blocks, sources[:, :, None], self._targets, self._grid.size)

    def masses(self, vector: Floats, place: int) -> Floats:
        on_even, first = np.zeros(self._rows.shape[1]), self._firsts[place]
        spread = np.convolve(self._onto.times(vector), self._kernels[place])
        on_even[first : first + len(spread)] = spread
        carried = self._back.times(on_even)
        carried[self._singles] = self._rows.dot(on_even)
        return carried

    def missed(self, masses: Floats) -> Floats:
        own, errors = masses[:, self._is_moved].swapaxes(0, 1), 0.0
        means = own.sum(axis=2)
        for middle in _MIDDLES:
            gaps = (self._centres - self._centres[:, middle, None]) / self._finest
            kernel = np.exp(-((gaps / self._widening) ** 2) / 2) / (WEIGHTS * self._widening)
            a, b, c, d = np.abs(own @ (kernel[:, :, None] * RULE.summary[:, 1:])).transpose(2, 0, 1)
            errors += quadrature_error(means, a + b, c + d)
        missed = np.zeros(masses.shape[:2])
        missed[:, self._is_moved] = np.minimum(2 * errors / (means + 1e-300), 1).T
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
