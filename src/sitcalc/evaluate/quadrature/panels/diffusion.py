"""Normal noise on a `Lattice`, as the sum of three, of which only the second depends on the action.

The first takes the nodes to an even grid, the second is a convolution there, and the third leads
back to the nodes. All terms are positive, so that the tails keep their digits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.panels.density import affine_end
from sitcalc.evaluate.quadrature.panels.lattice import FLOOR, Lattice
from sitcalc.evaluate.quadrature.panels.mesh import ORDER, ROUNDING, RULE, WEIGHTS, quadrature_error
from sitcalc.evaluate.quadrature.panels.routes import Landing
from sitcalc.terms.arrays import Floats, Integers

# The spacing of the grid, in deviations of the first noise. It leaves an error below 1e-15.
_SPACING = 0.52
_LARGEST_GRID = 5000
# The nodes at which a noise is centred, to see how well a panel resolves the two together.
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


class Diffusion:
    """Each entry goes to its `centre`, if that is a number, plus a shift and a normal noise.

    There are `shifts` and `deviations` for each position. A noise ends at `reach` deviations.
    """

    def __init__(
        self,
        lattice: Lattice,
        centres: Floats,
        shifts: Floats,
        deviations: Floats,
        landings: Sequence[Landing],
        reach: float,
    ) -> None:
        self._lattice, self._finest = lattice, float(deviations.min())
        self._stage = self._finest / math.sqrt(3)
        self._step, self._radius = _SPACING * self._stage, math.ceil(reach / _SPACING) + 1
        self._panels = lattice.panels[~np.isnan(centres[lattice.panels[:, 0]])]
        self._centres = centres[self._panels]
        atoms = lattice.atoms[~np.isnan(centres[lattice.atoms])]
        start = self._to_grid(centres, atoms)
        rest = np.sqrt(deviations**2 - 2 * self._stage**2)[:, None]
        length = self._points(2 * reach * rest.max())
        firsts = np.floor((shifts - shifts.min()) / self._step).astype(int)
        jump = shifts.min() - length // 2 * self._step
        jumps = jump + self._step * (firsts[:, None] + np.arange(length))
        self._kernels = _bell(jumps, shifts[:, None], rest) * self._step
        self._firsts = firsts.tolist()
        count = self._onto.size + length + self._points(np.ptp(shifts))
        grid = start + jump + self._step * np.arange(count)
        self._from_grid(landings, grid)
        self.doubt = ROUNDING * (32 + 4 * max(-grid[0], grid[-1]) / self._finest)

    def _points(self, length: float) -> int:
        if not length < _LARGEST_GRID * self._step:
            raise Unsuited("a move reaches too far for its noise")
        return math.ceil(length / self._step) + 2

    def _around(self, places: Floats, start: float) -> Integers:
        """For each row of `places`, the points within reach on a grid that begins at `start`."""
        firsts = np.floor((places.min(axis=1) - start) / self._step).astype(int) - self._radius
        count = self._points(np.ptp(places, axis=1).max()) + 2 * self._radius
        return firsts[:, None] + np.arange(count)

    def _to_grid(self, centres: Floats, atoms: Integers) -> float:
        """Gives the first point. An atom is taken as a panel whose nodes are all in one place."""
        entries = np.concatenate([self._panels, atoms[:, None].repeat(ORDER, axis=1)])
        if not len(entries):
            raise Unsuited("only far worlds are moved")
        places = centres[entries]
        self._points(np.ptp(places))
        start = float(places.min()) - (self._radius + 1) * self._step
        near = self._around(places, start)
        blocks = _bell((start + self._step * near)[:, :, None], places[:, None, :], self._stage)
        blocks *= self._step
        blocks[len(self._panels) :] /= ORDER
        self._onto = _Bands(blocks, entries[:, :, None], near.ravel(), int(near.max()) + 1)
        return start

    def _from_grid(self, landings: Sequence[Landing], grid: Floats) -> None:
        """Panels have a band of the grid each. An atom or a far cell may draw on all of it."""
        lattice, stage = self._lattice, self._stage
        self._shares, rows = np.zeros(lattice.size), dict[int, Any]()
        entries, places, scales = [np.empty(0, int)], [np.empty(0)], [np.empty(0)]
        for low, high, mode, offset, slope in landings:
            first = lattice.entries[mode].start if mode else lattice.size - 1
            if not (mode and mode.real):
                rows[first] = rows.get(first, 0) + _chance(float(low), float(high), grid, stage)
                self._shares[first] = 1
                continue
            ends = sorted(affine_end(end, slope, offset) for end in (low, high))
            near, far = lattice.between(*ends)
            entries.append(first + np.arange(near.start, near.stop))
            places.append((lattice.points[near] - float(offset)) / float(slope))
            scales.append(lattice.shares[near] / abs(float(slope)))
            for cell in far:
                start, stop = sorted(
                    (at - float(offset)) / float(slope) for at in lattice.far_cells[cell]
                )
                entry = first + len(lattice.points) + cell
                rows[entry] = rows.get(entry, 0) + _chance(start, stop, grid, stage)
            own = self._shares[lattice.entries[mode]]
            np.maximum(own, lattice.spread(*ends), out=own)
        self._singles = np.array(list(rows), int)
        self._rows = np.reshape(list(rows.values()), (len(rows), len(grid)))
        self._back = self._bands(grid, *(np.concatenate(own) for own in (entries, places, scales)))

    def _bands(self, grid: Floats, entries: Any, places: Floats, scales: Floats) -> _Bands:
        if not len(entries):
            raise Unsuited("a move leaves no density near the belief")
        places = places.reshape(-1, ORDER)
        near = self._around(places, grid[0])
        blocks = _bell(places[:, :, None], (grid[0] + self._step * near)[:, None, :], self._stage)
        blocks *= scales.reshape(-1, ORDER, 1)
        # The last point of the grid never gets any weight.
        sources = np.where((near >= 0) & (near < len(grid)), near, len(grid) - 1)
        return _Bands(blocks, sources[:, :, None], entries, self._lattice.size)

    def carried(self, vector: Floats, place: int, anywhere: float) -> Floats:
        """The vector after the move at `place`, and a weight that may have gone `anywhere`."""
        on_grid, first = np.zeros(self._rows.shape[1]), self._firsts[place]
        spread = np.convolve(self._onto.times(vector), self._kernels[place])
        on_grid[first : first + len(spread)] = spread
        carried = self._back.times(on_grid)
        carried[self._singles] = self._rows.dot(on_grid)
        carried += self._shares * anywhere
        return carried

    def missed(self, masses: Floats) -> Floats:
        """For each entry of each row, the relative error of summing over the nodes of its panel."""
        own, errors = masses[:, self._panels].swapaxes(0, 1), 0.0
        means = own.sum(axis=2)
        for middle in _MIDDLES:
            gaps = (self._centres - self._centres[:, middle, None]) / self._finest
            rules = (np.exp(-gaps * gaps / 2) / WEIGHTS)[:, :, None] * RULE[:, 1:]
            a, b, c, d = np.abs(own @ rules).transpose(2, 0, 1)
            errors += quadrature_error(means, a + b, c + d)
        missed = np.zeros(masses.shape)
        missed[:, self._panels] = np.minimum(2 * errors / (means + 1e-300), 1).T[:, :, None]
        return missed


def _bell(points: Any, means: Any, deviations: Any) -> Floats:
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
