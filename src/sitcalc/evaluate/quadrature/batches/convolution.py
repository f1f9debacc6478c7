"""What all convolutions on a `Grid` share: where the end of a move lands."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import starmap

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.grid import FLOOR, Grid
from sitcalc.evaluate.quadrature.batches.routes import Landing
from sitcalc.evaluate.quadrature.densities.density import affine_end
from sitcalc.evaluate.quadrature.densities.mesh import Interval
from sitcalc.terms.arrays import Floats, Integers


class Convolution(ABC):
    """Each entry goes to its centre plus a shift and a noise, which differ from place to place.

    `_targets` are the entries of nodes. For each of `meshes`, a move that ends at their `_ends`
    lands on them, and `_scales` turn its density there into their masses. `_singles` are atoms and
    far cells, each with the `_stretches` that land on it. `rel_error` is the rounding of one move.
    Each entry is taken to get the share `anywhere` of weight that was lost.
    """

    rel_error: float

    def __init__(self, grid: Grid, landings: Sequence[Landing], meshes: Integers) -> None:
        self._grid, self.anywhere = grid, np.zeros(grid.size)
        stretches: dict[int, list[Interval]] = {}
        targets, ends, scales = [], [], []
        for low, high, mode, offset, slope in landings:
            first = grid.entries[mode].start if mode else grid.size - 1
            if not (mode and mode.real):
                stretches.setdefault(first, []).append((float(low), float(high)))
                self.anywhere[first] = 1
                continue
            images = sorted(affine_end(end, slope, offset) for end in (low, high))
            near, far = grid.between(*images)
            targets.append(first + np.arange(near.start, near.stop))
            ends.append((grid.points[meshes, near] - float(offset)) / float(slope))
            scales.append(grid.shares[meshes, near] / abs(float(slope)))
            for cell in far:
                a, b = sorted((at - float(offset)) / float(slope) for at in grid.far_cells[cell])
                stretches.setdefault(first + grid.count + cell, []).append((a, b))
            own = self.anywhere[grid.entries[mode]]
            np.maximum(own, grid.spread(*images), out=own)
        if not sum(map(len, targets)):
            raise Unsuited("a move leaves no density near the belief")
        self._targets, self._ends, self._scales = map(np.hstack, (targets, ends, scales))
        self.floor = FLOOR * self.anywhere
        self._singles, self._stretches = np.array(list(stretches), int), list(stretches.values())

    @abstractmethod
    def masses(self, vector: Floats, place: int) -> Floats:
        """The masses after the move at `place`."""

    def errors(self, vector: Floats, place: int) -> Floats:
        """The same for errors, which need few digits."""
        return self.masses(vector, place)

    @abstractmethod
    def missed(self, masses: Floats) -> Floats:
        """For the masses on each panel before the first places, the relative error of their sum."""

    def _chances(self, chance: Callable[[float, float], Floats]) -> list[Floats]:
        """For each of `_singles`, the sum of the chances of its stretches."""
        return [reduce(np.add, starmap(chance, own)) for own in self._stretches]
