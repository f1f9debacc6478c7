"""Numbers from weighted samples, with four standard errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate import columns
from sitcalc.evaluate.columns import Column
from sitcalc.evaluate.particles.population import FEWEST, Population, inner
from sitcalc.terms.arrays import Floats

_ERRORS = 4
# Whole families are put together in clans, whose sums are independent and quick to take.
_CLANS = 1024
# Tolerances, in nats: the least and the most by which two estimates of a weight differ by chance.
_BY_CHANCE = 1e-3, 3.0
# Tuning: how often the bins of a density may be divided.
_DIVISIONS = 4


class Measure(NamedTuple):
    """An estimate, the variance that its samples show, and how many independent ones they equal."""

    value: Any
    variance: Any
    independent: Any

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


def out_of_reach(tolerance: float, best: float) -> LimitExceeded:
    return LimitExceeded(
        f"this needs sampling, which cannot reach the tolerance {tolerance:g}:"
        f" the least error within reach is about {best:.1g}"
    )


class Evidence(NamedTuple):
    """The log weight of the worlds with `order` density factors, at one point or at many."""

    order: Any
    log: Any
    deviation: Any


def evidence(population: Population) -> Evidence:
    variance = max(1 / population.ancestors - 1 / population.founded, 0) + population.past_variance
    # The logarithm of an unbiased estimate is too low by half its variance.
    deviation = math.sqrt(variance) + variance / (2 * _ERRORS)
    return Evidence(np.min(population.factors), population.log_total, deviation)


def log_total(population: Population) -> Measure:
    _, log, deviation = evidence(population)
    return Measure(log, (deviation * widening(population.independent)) ** 2, population.independent)


def lead(own: Evidence, other: Evidence) -> Any:
    """How much more weight `own` has found, in units of what chance could explain."""
    chance = np.clip(_ERRORS * np.hypot(own.deviation, other.deviation), *_BY_CHANCE)
    # A mass outweighs any density.
    by_order = np.copysign(np.inf, other.order - own.order)
    return np.where(own.order == other.order, (own.log - other.log) / chance, by_order)


def contradicted(value: Any, error: Any, other: Measure, spread: Any) -> Any:
    """The `error` of one estimate, widened where that of other samples contradicts it.

    The samples behind `value` have the deviation `spread`. If they are right, that tells how far
    off the others can be, even where those are too few to tell it themselves.
    """
    gap, chance = abs(other.value - value), _ERRORS * spread / np.sqrt(other.independent)
    theirs = _ERRORS * np.sqrt(other.variance)
    chance = np.where(other.independent < FEWEST, chance, np.minimum(chance, theirs))
    is_denied = gap > 0.8 * np.hypot(error, chance + 2 * _ERRORS * spread / other.independent)
    return np.where(is_denied, gap + np.where(other.independent < FEWEST, gap, 0) + theirs, error)


def widening(independent: Any) -> Any:
    """Of a deviation from so few samples, whose weights have a long tail that is mostly unseen."""
    return 1 + 2 * FEWEST / np.maximum(independent, FEWEST)


def hardest(batches: Sequence[Population]) -> float:
    """Roughly the largest error of a belief that a variable is above its mean."""
    first = batches[0]
    halves = []
    for name, column in first.variables.items():
        middle = inner(first.weights, _ranks(column, len(first)))
        own = [inner(b.weights, _ranks(b.variables[name], len(b)) > middle) for b in batches]
        halves.append(np.std(own, ddof=1) / math.sqrt(len(batches)))
    return (_ERRORS + 1) * max(halves, default=0.0)


def _ranks(column: Column, count: int) -> Floats:
    """Numbers for any values."""
    if columns.is_continuous(column):
        return column
    codes, table, reals = columns.coded(column)
    order = np.argsort(np.argsort(list(map(str, table))))
    return np.broadcast_to(order[codes] * 1.0 if reals is None else np.nan_to_num(reals), count)


class Clans:
    """Takes means over the samples, whose variance is that of the sums over families or runs."""

    def __init__(self, population: Population, independent: float) -> None:
        batches = population.batches
        self.clans = population.founders % _CLANS if batches is None else batches
        self.weights, self.independent = population.weights, independent
        self.totals = np.bincount(self.clans, self.weights)

    def mean(self, numbers: Any) -> Measure:
        """Of any numbers, or of truth values."""
        hits = np.bincount(self.clans, self.weights * numbers)
        value = float(hits.sum() / self.totals.sum())
        squares = (hits - value * self.totals) ** 2
        variance = float(squares.sum())
        if variance > 1e-150:
            # A variance that rests on a few clans is uncertain itself, as in Student's t.
            freedom = variance**2 / inner(squares, squares)
            variance *= (1 + min(1.3 / freedom, 0.5)) ** 2
        return Measure(value, variance * widening(self.independent) ** 2, self.independent)


def histogram(numbers: Floats, weights: Floats, independent: float, points: Floats) -> Floats:
    """A density from bins that follow the quantiles, so narrow peaks and edges stay sharp."""
    order = np.argsort(numbers)
    numbers, below = numbers.take(order), np.cumsum(weights.take(order))
    count = max(round(independent ** (1 / 3)), 4)
    # Bins hold less weight towards the ends, where they would otherwise be very wide.
    levels = np.sin(np.linspace(0, np.pi / 2, count + 1)) ** 2
    places = below.searchsorted(np.clip(levels, 1e-9, 1 - 1e-9) * below[-1])
    if len(edges := np.unique(numbers[places])) < 2:
        return np.zeros(len(points))
    for _ in range(_DIVISIONS):
        # A bin that spans a valley is divided, since its quarters differ by more than chance.
        quarters = np.linspace(edges[:-1], edges[1:], 5)
        counts = np.diff(np.interp(quarters, numbers, below), axis=0) * (independent / below[-1])
        is_uneven = counts.var(axis=0) > _ERRORS * (counts.mean(axis=0) + 1)
        edges = np.union1d(edges, quarters[:, is_uneven])
    heights = np.diff(np.interp(edges, numbers, below)) / np.diff(edges)
    inside = np.interp(points, (edges[:-1] + edges[1:]) / 2, heights)
    return np.where((edges[0] <= points) & (points <= edges[-1]), inside, 0.0)
