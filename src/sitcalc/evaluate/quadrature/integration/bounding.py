"""Branch and bound: intervals, not samples, rule out where a weight is negligible (Moore, 1966).

A cell is dropped once its upper bound times its volume is far below the lower bound on another. The
sum of those upper bounds goes into the error, so that no peak is missed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.integration.adaptive import joined, taken
from sitcalc.evaluate.quadrature.integration.integrand import Effort, Integrand
from sitcalc.evaluate.quadrature.integration.regions import Region, by_name, subdivided, within
from sitcalc.evaluate.roots import FARTHEST
from sitcalc.terms.arrays import Floats, Integers

# Tolerances, in logarithms: a cell that is dropped, one that is even, and an endless one.
_NEGLIGIBLE = 34.0
_EVEN = 24.0
_UNBOUNDED = 700.0

# A limit and a tuning each: the rounds of cutting, and the cells.
_MOST_ROUNDS, _EVENING_ROUNDS = 60, 24
_MOST_CELLS, _FEW_TILES = 60_000, 4
# Tuning: by the number of draws: into how many parts each side is cut, and how many cells are worth
# it.
_PARTS = {1: 12, 2: 3, 3: 2}
_WORTHWHILE = {1: 40, 2: 150, 3: 300}


class Cells(NamedTuple):
    """A row for each cell. `most` bounds the weight on it. No peak hides in one `tile`."""

    low: Floats
    high: Floats
    tile: Integers
    most: Floats

    @property
    def log_volume(self) -> Floats:
        return np.log(self.high - self.low).sum(axis=1)

    @property
    def log_mass(self) -> Floats:
        """At most. A cell at the far end stands for all that lies beyond."""
        is_last = ((self.low <= -FARTHEST) | (self.high >= FARTHEST)).any(axis=1)
        return self.most + self.log_volume + _UNBOUNDED * is_last


class _Bounded(NamedTuple):
    """Logarithms: `rest` bounds the mass outside `cells`, and the whole is at least `assured`."""

    cells: Cells
    rest: float
    assured: float

    @property
    def tiles(self) -> int:
        return len(np.unique(self.cells.tile))


def branch_and_bound(
    integrand: Integrand, region: Region, effort: Effort, negligible: float = _NEGLIGIBLE
) -> tuple[Cells, float]:
    """Cells that hold all the weight but a negligible rest, and a bound on the log of that rest."""
    low, high = (np.clip(end, -FARTHEST, FARTHEST) for end in region.box())
    high = np.maximum(high, np.nextafter(low, math.inf))
    bounded = partial(_bounded, integrand, region, effort, negligible)
    first = bounded((low, high), -math.inf)
    if len(low) > 1 and first.tiles > _FEW_TILES:
        # Looking for the weight has cut all axes, where its peaks may need only one to be cut.
        hull = first.cells.low.min(axis=0)[:, None], first.cells.high.max(axis=0)[:, None]
        with suppress(Unsuited):
            second = bounded(hull, first.assured)
            if second.tiles < first.tiles:
                return second.cells, np.logaddexp(first.rest, second.rest)
    return first.cells, first.rest


def _bounded(
    integrand: Integrand,
    region: Region,
    effort: Effort,
    negligible: float,
    box: tuple[Floats, Floats],
    assured: float,
) -> _Bounded:
    """If some mass is `assured` from the start, a cell is cut into tiles before it is evened."""
    margins, count = IntervalFunction(region.margins), len(integrand.draws)
    (low, high), tiles_first = box, assured > -math.inf
    tile, tiles = np.array([-1]), 0
    closed: list[Cells] = []
    for depth in range(_MOST_ROUNDS):
        effort.spend(4 * integrand.cost * len(tile))
        least, most, is_rough = integrand.bounds(low, high)
        surely, possibly = within(margins(by_name(integrand.draws, low, high)))
        tile = np.where((tile < 0) & ~is_rough.any(axis=0), tiles + np.arange(len(tile)), tile)
        tiles += len(tile)
        cells = Cells(low.T, high.T, tile, np.where(possibly, most, -math.inf))
        assured = max(assured, np.where(surely, least + cells.log_volume, -math.inf).max())
        matters = cells.log_mass > assured - negligible
        is_uneven = matters & _is_uneven(low, high, most - least, integrand.is_sum)
        is_uneven &= (tile >= 0) | (not tiles_first)
        is_uneven &= is_uneven.sum() <= _WORTHWHILE[count] and depth < _EVENING_ROUNDS
        is_rough = _roughest(integrand, low, high, is_rough & matters & (tile < 0))
        axes = (is_uneven | is_rough) & (high - low > 1e-14 * abs(high))
        is_open = axes.any(axis=0)
        closed.append(taken(cells, ~is_open))
        if not is_open.any():
            cells = joined(*closed)
            matters = cells.log_mass > assured - negligible
            rest = np.logaddexp.reduce(cells.log_mass[~matters])
            return _Bounded(taken(cells, matters), rest, assured)
        low, high, parents = subdivided(
            low[:, is_open], high[:, is_open], _PARTS[count], axes[:, is_open]
        )
        tile = tile[is_open][parents]
        if len(tile) > _MOST_CELLS:
            break
    raise Unsuited("the likelihood has too many narrow peaks or ridges")


def _roughest(integrand: Integrand, low: Floats, high: Floats, is_rough: Any) -> Any:
    """Where one axis is rough by itself, a ridge may run along the others: leave those whole."""
    if len(low) == 1 or not is_rough.any():
        return is_rough
    middle, is_alone = (low + high) / 2, is_rough.copy()
    for axis, own in enumerate(np.eye(len(low), dtype=bool)[:, :, None]):
        lines = np.where(own, low, middle), np.where(own, high, middle)
        is_alone[axis] &= integrand.bounds(*lines)[2][axis]
    return np.where(is_alone.any(axis=0), is_alone, is_rough)


def _is_uneven(low: Floats, high: Floats, swing: Floats, is_sum: bool) -> Any:
    """Only large cells count around a cusp, where the swing stays infinite, and in a long sum,
    whose bounds are loose and dear."""
    is_large = (high - low > 1 + abs(np.clip(0, low, high))).any(axis=0)
    return (swing > _EVEN) & (is_large | (np.isfinite(swing) & (not is_sum)))


def boxes(cells: Cells) -> tuple[Floats, Floats]:
    """A box around each cluster of the cells of one tile. The boxes do not overlap."""
    order = np.argsort(cells.tile, kind="stable")
    tile = cells.tile[order]
    groups = np.split(order, np.flatnonzero((tile[1:] != tile[:-1]) | (tile[1:] < 0)) + 1)
    clusters = [cluster for group in groups for cluster in _clusters(cells, group)]
    low = np.array([cells.low[cluster].min(axis=0) for cluster in clusters]).T
    high = np.array([cells.high[cluster].max(axis=0) for cluster in clusters]).T
    return np.where(low <= -FARTHEST, -math.inf, low), np.where(high >= FARTHEST, math.inf, high)


def _clusters(cells: Cells, members: Integers) -> Iterator[Integers]:
    for axis in range(cells.low.shape[1] if len(members) > 1 else 0):
        members = members[np.argsort(cells.low[members, axis])]
        reach = np.maximum.accumulate(cells.high[members, axis])
        gaps = np.flatnonzero(cells.low[members[1:], axis] > reach[:-1]) + 1
        if len(gaps):
            for group in np.split(members, gaps):
                yield from _clusters(cells, group)
            return
    yield members
