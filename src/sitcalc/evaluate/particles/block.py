"""The block of weighted samples: how many to draw, and what to answer from them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitcalc import progress
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import SAMPLING_AIM, Block, Estimate, Settings
from sitcalc.evaluate.particles import budget
from sitcalc.evaluate.particles.batches import Batches
from sitcalc.evaluate.particles.drawing import stream
from sitcalc.evaluate.particles.estimates import Measure, averaged, log_total
from sitcalc.evaluate.particles.filter import Filter
from sitcalc.evaluate.particles.schedule import in_order
from sitcalc.evaluate.particles.survey import Survey, TooRare
from sitcalc.memo import remembered
from sitcalc.steps.step import Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Value

# A tracker cannot go back for more samples, and has to keep up with its actions.
_TRACKED = 2**18


class Particles(Block):
    """Takes any run. The samples are drawn at the first question, and serve for all the others.

    Its source is the `Batches` of a whole run, or the one `Filter` that a tracker carries on.
    """

    def __init__(self, source: Batches | Filter, settings: Settings, age: int = 0) -> None:
        self._source, self._settings, self._age = source, settings, age

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Particles:
        return cls(Batches(run, settings.seed), settings)

    def after(self, run: Run) -> Particles:
        later = copy.copy(self._tracked)
        later.carry_out(
            run, in_order(run), stream(self._settings.seed, self._age, 1), progress.advance
        )
        later.vouch()
        return Particles(later, self._settings, self._age + 1)

    def log_weight(self) -> Estimate:
        return self._refined(lambda survey: log_total(survey.population))

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        return self._refined(lambda survey: survey.probability(formula, given))

    def expectation(self, term: Term) -> float:
        return self._survey.expectation(term)

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        return self._survey.atoms(terms)

    def density(self, term: Term, points: Floats) -> Floats:
        return self._survey.density(term, points)

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        return self._survey.sample(terms, count, random)

    @remembered
    def _survey(self) -> Survey:
        source = self._source
        if isinstance(source, Filter):
            return Survey(source.population)
        return Survey(source.pooled(self._count(source), 0))

    def _count(self, batches: Batches) -> int:
        """Enough batches for the hardest question, whose answer is one half."""
        aim = self._settings.tolerance or SAMPLING_AIM
        needed = 1.05 * (2 / max(aim, 1e-9)) ** 2 / batches.first.population.independent
        affordable = batches.affordable(budget.USUAL_WORK) // batches.size
        return max(min(math.ceil(needed), affordable), 1)

    @remembered
    def _tracked(self) -> Filter:
        source, tolerance = self._source, self._settings.tolerance
        if isinstance(source, Filter):
            return source
        size = max(_TRACKED, int(32 / max(tolerance, 1e-9) ** 2)) if tolerance else _TRACKED
        size = min(size, source.affordable(budget.MOST_WORK if tolerance else budget.USUAL_WORK))
        return source.filter(size) if size > source.size else source.first

    def _refined(self, question: Callable[[Survey], Measure]) -> Estimate:
        """A tolerance may take more samples than can be held, so those are asked and let go."""
        source, tolerance = self._source, self._settings.tolerance
        if tolerance is not None and isinstance(source, Batches):
            _refuse_if_hopeless(question, source, tolerance)
        measures = [question(self._survey)]
        while tolerance is not None and (so_far := averaged(measures)).error() > tolerance:
            if isinstance(source, Filter):
                raise _out_of_reach(tolerance, so_far.error())
            count = self._count(source)
            repeats = max(budget.MOST_WORK // (source.cost * count * len(measures)), 1)
            if so_far.error(repeats) > tolerance:
                raise _out_of_reach(tolerance, so_far.error(repeats))
            measures.append(question(Survey(source.pooled(count, len(measures)))))
        return averaged(measures).estimate()


def _refuse_if_hopeless(
    question: Callable[[Survey], Measure], batches: Batches, tolerance: float
) -> None:
    """The first batch foretells the error closely enough to spare the others."""
    with suppress(TooRare):
        best = question(Survey(batches.first.population)).error(
            budget.MOST_WORK // batches.cost + 1
        )
        if best > 1.5 * tolerance:
            raise _out_of_reach(tolerance, best)


def _out_of_reach(tolerance: float, best: float) -> LimitExceeded:
    return LimitExceeded(
        f"this needs sampling, which cannot reach the tolerance {tolerance:g}:"
        f" the least error within reach is about {best:.1g}"
    )
