"""Questions to one population."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate import columns
from sitcalc.evaluate.block import ImpossibleCondition
from sitcalc.evaluate.particles.budget import Meter
from sitcalc.evaluate.particles.estimates import Clans, Measure, histogram
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.population import FEWEST, Population, inner
from sitcalc.evaluate.particles.unseen import supremum, untaken
from sitcalc.memo import remembered
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Fault, Value

# Tolerance: the share of the variance of a mean that a sample may have which
# lies this many deviations out.
_DOMINANT, _FAR = 0.2, 20


class TooRare(LimitExceeded):
    """No sample satisfies a condition."""


class Questions:
    """Only the samples with the fewest density factors take part."""

    def __init__(self, population: Population) -> None:
        if np.ndim(factors := population.factors):
            population = population.take(np.flatnonzero(factors == factors.min()))
        self.population = population

    def probability(self, formula: Term, given: Term) -> Measure:
        with self._evaluator() as now:
            if given is TRUE:
                return self._clans.mean(now.truths(formula))
            holds = now.truths(given)
            if not holds.ndim and not holds:
                raise ImpossibleCondition
            whole, holds = self.population, np.broadcast_to(holds, now.count)
            part = whole.holding({}).take(np.flatnonzero(holds))
            if not len(part):
                raise TooRare(f"of {now.count:,} samples, none satisfies the condition")
            independent = max(whole.independent * part.effective / whole.effective, part.ancestors)
            found = Clans(part, independent).mean(now.within(holds, formula).truths(formula))
            is_enough = min(part.effective, part.ancestors) >= FEWEST
            return found if is_enough else found._replace(variance=1.0)

    def mean(self, term: Term) -> Measure:
        with self._evaluator() as now:
            return self._clans.mean(columns.numbers(now.column(term)))

    def error_of_mean(self, term: Term, deviation: float) -> float:
        """Infinite if one sample makes up much of the variance, as when there is none."""
        with self._evaluator() as now:
            column, measure = now.column(term), self.mean(term)
            if columns.is_constant(column):
                return 0.0
            gaps = columns.numbers(column) - measure.value
            squares = (self.population.weights * gaps) ** 2
            reach = max(supremum(term, now) - measure.value, supremum(-term, now) + measure.value)
            elsewhere = max(self._shifts(term, now, measure.value), default=0.0)
        far = squares[abs(gaps) > _FAR * deviation] if reach > 5 * _FAR * deviation > 0 else []
        largest = max(far, default=0.0) / (squares.sum() + 1e-300)
        if largest > _DOMINANT:
            return math.inf
        if reach == math.inf:
            reach = 4 * deviation or max(abs(measure.value), 1.0)
        return measure.error_of_mean(max(reach, elsewhere)) / (1 - largest / _DOMINANT)

    def expectation(self, term: Term) -> float:
        with self._evaluator() as now:
            numbers = now.floats(term)
        return inner(self.population.weights, numbers) if numbers.ndim else float(numbers)

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        with self._evaluator() as now:
            rows, keys = columns.combinations([now.column(term) for term in terms])
        masses = np.bincount(keys, self.population.weights).tolist() if keys.ndim else [1.0]
        found = zip(rows, masses, strict=True)
        return {row: mass for row, mass in found if mass and all(v is not None for v in row)}

    def density(self, term: Term, points: Floats) -> Floats:
        with self._evaluator() as now:
            column = now.column(term)
        places = np.flatnonzero(np.broadcast_to(columns.varying(column), now.count))
        if not len(places):
            return np.zeros(len(points))
        numbers, weights = columns.loose_floats(column)[places], self.population.weights[places]
        return histogram(numbers, weights, self.population.independent * weights.sum(), points)

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        ends = np.cumsum(self.population.weights)
        places = ends[:-1].searchsorted(random.random(max(count, 1)) * ends[-1], side="right")
        with self._evaluator(self.population.take(places)) as now:
            return [columns.as_array(now.column(term), now.count)[:count] for term in terms]

    def _shifts(self, term: Term, now: Evaluator, mean: float) -> Iterator[float]:
        """How far from `mean` the branches lie that no sample takes."""
        for other in untaken(term, now):
            with suppress(Fault):
                yield float(np.nanmax(abs(columns.numbers(now.column(other)) - mean), initial=0))

    @contextmanager
    def _evaluator(self, population: Population | None = None) -> Iterator[Evaluator]:
        population = population or self.population
        with np.errstate(all="ignore"):
            yield Evaluator(population.variables, len(population), Meter())

    @remembered
    def _clans(self) -> Clans:
        return Clans(self.population, self.population.independent)
