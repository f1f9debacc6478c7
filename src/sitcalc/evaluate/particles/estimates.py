"""Numbers from weighted samples, with four standard errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.particles.population import Population, inner
from sitcalc.terms.arrays import Floats

_ERRORS = 4
# Whole families are put together in clans, whose sums are independent and quick to take.
_CLANS = 1024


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

    def error_of_mean(self, reach: float) -> float:
        """What is too rare to have shown is taken to lie within `reach` of the mean."""
        return _ERRORS * (math.sqrt(self.variance) + 2 * reach / self.independent)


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
    """Takes means over the samples, whose variance is that of the sums over whole families."""

    def __init__(self, population: Population, independent: float) -> None:
        founders = population.founders
        firsts = founders[:: len(founders) // _CLANS + 1]
        self.starts = np.unique(founders.searchsorted(firsts))
        self.weights, self.independent = population.weights, independent
        self.totals = np.add.reduceat(self.weights, self.starts)

    def mean(self, numbers: Any) -> Measure:
        """Of any numbers, or of truth values."""
        hits = np.add.reduceat(self.weights * numbers, self.starts)
        value = float(hits.sum() / self.totals.sum())
        squares = (hits - value * self.totals) ** 2
        variance = float(squares.sum())
        if variance > 1e-150:
            # A variance that rests on a few clans is uncertain itself, as in Student's t.
            freedom = variance**2 / inner(squares, squares)
            variance *= (1 + min(2 / freedom, 0.5)) ** 2
        return Measure(value, variance, self.independent)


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
