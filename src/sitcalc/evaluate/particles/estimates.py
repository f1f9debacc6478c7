"""Numbers from weighted samples, with four standard errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Estimate
from sitcalc.evaluate.particles.population import Population, inner
from sitcalc.terms.arrays import Floats

_ERRORS = 4
# Whole families are put together in clans, whose sums are independent and quick to take.
_CLANS = 1024
_STRETCH = 2**14


class Measure(NamedTuple):
    """An estimate, the variance that its samples show, and how many independent ones they equal."""

    value: float
    variance: float
    independent: float

    def error(self, repeats: int = 1) -> float:
        """Wilson's interval, which allows for what is too rare to have shown in the variance."""
        unseen = _ERRORS**2 / 2 / (self.independent * repeats)
        skew = min(abs(1 - 2 * self.value), 1)
        return math.sqrt(_ERRORS**2 * self.variance / repeats + unseen**2) + skew * unseen

    def estimate(self) -> Estimate:
        return Estimate(self.value, self.error(), "sampling")


def averaged(measures: Sequence[Measure]) -> Measure:
    value, variance, independent = map(math.fsum, zip(*measures, strict=True))
    return Measure(value / len(measures), variance / len(measures) ** 2, independent)


def log_total(population: Population) -> Measure:
    recent = max(1 / population.ancestors - 1 / population.founded, 0)
    variance = recent + population.past_variance
    # The logarithm of an unbiased estimate is too low by half its variance.
    spread = math.sqrt(variance) + variance / (2 * _ERRORS)
    return Measure(population.log_total, spread**2, population.independent)


class Clans:
    """Takes the share of the weight that some of the samples have."""

    def __init__(self, population: Population, independent: float) -> None:
        founders = population.founders
        firsts = founders[:: len(founders) // _CLANS + 1]
        self.starts = np.unique(founders.searchsorted(firsts))
        self.weights, self.independent = population.weights, independent
        self.totals = np.add.reduceat(self.weights, self.starts)

    def share(self, holds: Any) -> Measure:
        return self.measure(np.add.reduceat(self.weights * holds, self.starts))

    def measure(self, hits: Floats) -> Measure:
        """From the weight that counts in each clan."""
        value = float(hits.sum() / self.totals.sum())
        squares = (hits - value * self.totals) ** 2
        variance = float(squares.sum())
        if variance > 1e-150:
            # A variance that rests on a few clans is uncertain itself, as in Student's t.
            freedom = variance**2 / inner(squares, squares)
            variance *= (1 + min(2 / freedom, 0.5)) ** 2
        return Measure(min(value, 1.0), variance, self.independent)


class Ranking:
    """The samples in the order of a number, which makes each further threshold cheap."""

    def __init__(self, numbers: Floats, clans: Clans) -> None:
        order = np.argsort(numbers)
        self.numbers, self._clans = numbers.take(order), clans
        sizes = np.diff(clans.starts, append=len(order))
        self._members = np.repeat(np.arange(len(sizes), dtype=np.int16), sizes).take(order)
        self._weights = clans.weights.take(order)
        sums = [self._sums(start, start + _STRETCH) for start in range(0, len(order), _STRETCH)]
        self._before = np.cumsum([np.zeros(len(sizes)), *sums], axis=0)
        self._after = np.cumsum([np.zeros(len(sizes)), *sums[::-1]], axis=0)[::-1]

    def beside(self, threshold: float, is_above: bool) -> Measure | None:
        """The share above the threshold, or up to it. None if it may be an atom."""
        margin = 1e-10 * (abs(threshold) + abs(self.numbers[len(self.numbers) // 2]))
        ends = [threshold - margin - 5e-324, threshold, threshold + margin]
        first, cut, last = self.numbers.searchsorted(ends, side="right").tolist()
        if last - first > 100:
            return None
        stretch = min(cut, len(self.numbers) - 1) // _STRETCH
        if is_above:
            hits = self._after[stretch + 1] + self._sums(cut, (stretch + 1) * _STRETCH)
        else:
            hits = self._before[stretch] + self._sums(stretch * _STRETCH, cut)
        return self._clans.measure(hits)

    def _sums(self, start: int, end: int) -> Any:
        members, weights = self._members[start:end], self._weights[start:end]
        return np.bincount(members, weights, len(self._clans.starts))


def histogram(numbers: Floats, weights: Floats, independent: float, points: Floats) -> Floats:
    """A density from bins that follow the quantiles, so narrow peaks and edges stay sharp."""
    order = np.argsort(numbers)
    numbers, below = numbers.take(order), np.cumsum(weights.take(order))
    count = max(round(independent ** (1 / 3)), 4)
    # Bins hold less weight towards the ends, where they would otherwise be very wide.
    levels = np.sin(np.linspace(0, np.pi / 2, count + 1)) ** 2
    places = below.searchsorted(np.clip(levels, 1e-9, 1 - 1e-9) * below[-1])
    edges, firsts = np.unique(numbers[places], return_index=True)
    if len(edges) < 2:
        return np.zeros(len(points))
    heights = np.diff(below[places[firsts]]) / np.diff(edges)
    inside = np.interp(points, (edges[:-1] + edges[1:]) / 2, heights)
    return np.where((edges[0] <= points) & (points <= edges[-1]), inside, 0.0)
