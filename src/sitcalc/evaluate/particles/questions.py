"""Questions to one population."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
from sitcalc.evaluate.particles.unseen import Signs, supremum
from sitcalc.memo import remembered
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Value

# Tolerance: the share of the variance of a mean that a sample may have which
# lies this many deviations out.
_DOMINANT, _FAR = 0.2, 20


class TooRare(LimitExceeded):
    """No sample satisfies a condition."""


def heaviness(weights: Floats, gaps: Floats, deviation: float) -> float:
    """A factor on the error of a mean. Infinite if one far sample makes up much of the variance."""
    squares = (weights * gaps) ** 2
    far = squares.max(where=abs(gaps) > _FAR * deviation, initial=0.0) if deviation else 0.0
    largest = far / (squares.sum() + 1e-300)
    return 1 / (1 - largest / _DOMINANT) if largest < _DOMINANT else math.inf


class Questions:
    """Only the samples with the fewest density factors take part."""

    def __init__(self, population: Population) -> None:
        if np.ndim(factors := population.factors):
            population = population.take(np.flatnonzero(factors == factors.min()))
        self.population = population

    def probability(self, formula: Term, given: Term) -> Measure:
        try:
            return self._probability(formula, given)
        except TooRare:
            raise
        except LimitExceeded:
            # It may be only far out in a tail that floats cannot decide.
            rest = Questions(self.population.take(self.population.weighty()))
            return rest._probability(formula, given)

    def _probability(self, formula: Term, given: Term) -> Measure:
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
        return self._clans.mean(self._numbers(term))

    def error_of_mean(self, term: Term, deviation: float, signs: Signs) -> float:
        with self._evaluator() as now:
            if columns.is_constant(now.column(term)):
                return 0.0
            measure = self.mean(term)
            reach = max(supremum(term, now) - measure.value, supremum(-term, now) + measure.value)
            elsewhere = signs.jump(term, now) or 0.0
        gaps, is_wide = self._numbers(term) - measure.value, reach > 5 * _FAR * deviation
        factor = heaviness(self.population.weights, gaps, deviation) if is_wide else 1.0
        if reach == math.inf:
            reach = 4 * deviation or max(abs(measure.value), 1.0)
        return factor * measure.error_of_mean(max(reach, elsewhere))

    def expectation(self, term: Term) -> float:
        numbers = self._numbers(term)
        return inner(self.population.weights, numbers) if np.ndim(numbers) else float(numbers)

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
        return Questions(self.population.take(places)).values(terms, count)

    def values(self, terms: Sequence[Term], count: int) -> list[NDArray[Any]]:
        """In the first samples."""
        with self._evaluator() as now:
            return [columns.as_array(now.column(term), now.count)[:count] for term in terms]

    def _numbers(self, term: Term) -> Any:
        """What overflows in samples with next to no weight counts as in the others."""
        with self._evaluator() as now:
            numbers = columns.numbers(now.column(term))
        if np.ndim(numbers) and not np.isfinite(numbers).all():
            usual = numbers.take(self.population.weighty()).mean()
            return np.where(np.isfinite(numbers), numbers, usual)
        return numbers

    @contextmanager
    def _evaluator(self) -> Iterator[Evaluator]:
        with np.errstate(all="ignore"):
            yield Evaluator(self.population.variables, len(self.population), Meter())

    @remembered
    def _clans(self) -> Clans:
        return Clans(self.population, self.population.independent)
