"""How well a state foretells the readings that are still to come, learnt from an earlier run.

    psi[t](c) = sum of w[t+1] psi[t+1] over the samples that left cell c, over their sum of w[t]

That is the backward algorithm on cells of the curve. A later run resamples by w psi and divides psi
out again, so a poor psi costs precision and not truth: the iterated auxiliary particle filter
(Guarniero, Johansen and Lee, 2017). Unlike a guide it assumes no shape, so it follows a ring, or a
path that only scouts have taken.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.particles.cells import Frame, Layout, log_totals
from sitcalc.evaluate.particles.population import Population
from sitcalc.terms.arrays import Floats, Integers

# Tuning: the samples of a cell.
_CELL = 32
# Tuning: this share still goes by weight alone, for the worlds that the earlier run has missed.
_DEFENSIVE = 0.2

# A position of the run, and the variable that is drawn there next.
Point = tuple[int, str]


class Twist(NamedTuple):
    """The log of psi in each cell. `bounds` are the keys that part the cells."""

    frame: Frame
    bounds: Integers
    logs: Floats

    def of(self, population: Population, places: Layout) -> Floats:
        """What to add to each log weight."""
        cells = _cells(self.bounds, places)
        gains = population.logs + self.logs.take(cells)
        if (top := gains.max()) == -np.inf:
            return np.zeros(len(cells))
        gains -= top
        mean = top + np.log(np.exp(gains, out=gains).sum()) - population.log_total
        return np.logaddexp(self.logs - mean, np.log(_DEFENSIVE / (1 - _DEFENSIVE))).take(cells)


Lookahead = Mapping[Point, Twist]


class _Stage(NamedTuple):
    """A resampling. Samples with `logs` came from the cells `sources` and stood in `targets`.

    `starts` is the log weight with which their children left each cell.
    """

    point: Point
    frame: Frame
    bounds: Integers
    sources: Integers
    logs: Floats
    targets: Integers
    starts: Floats


class Trail:
    """How weight has flowed from the cells of each resampling to those of the next."""

    def __init__(self, count: int) -> None:
        self._stages: list[_Stage] = []
        self._sources = np.zeros(count, np.intp)

    def take(self, places: Integers) -> None:
        self._sources = self._sources.take(places)

    def resample(
        self, point: Point, places: Layout, before: Floats, parents: Integers, after: Floats
    ) -> None:
        """Told of the log weights `before` and `after`, and then of `parents` through `take`."""
        keys = np.empty_like(places.keys)
        keys[places.order] = places.keys
        bounds = np.unique(keys.take(parents[_CELL::_CELL]))
        targets = _cells(bounds, places)
        starts = log_totals(targets.take(parents), after, len(bounds) + 1)
        self._stages.append(
            _Stage(point, places.frame, bounds, self._sources, before, targets, starts)
        )
        self._sources = targets

    def lookahead(self, logs: Floats) -> Lookahead:
        """From the log weights at the end."""
        twists, sources = {}, self._sources
        for stage in reversed(self._stages):
            ends = log_totals(sources, logs, len(stage.starts))
            psi = np.subtract(ends, stage.starts, out=ends, where=ends > -np.inf)
            twists[stage.point] = Twist(stage.frame, stage.bounds, psi - psi.max())
            sources, logs = stage.sources, stage.logs + psi.take(stage.targets)
        return twists


def _cells(bounds: Integers, places: Layout) -> Integers:
    sizes = np.diff(places.keys.searchsorted(bounds), prepend=0, append=len(places.keys))
    cells = np.empty_like(places.order)
    cells[places.order] = np.repeat(np.arange(len(sizes)), sizes)
    return cells
