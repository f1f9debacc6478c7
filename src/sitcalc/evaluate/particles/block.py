"""The block of weighted samples: what it answers from, and how far that is vouched for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import (
    SAMPLING_AIM,
    Block,
    Estimate,
    Moments,
    NeedsHistory,
    Settings,
)
from sitcalc.evaluate.kalman.block import Linearized
from sitcalc.evaluate.particles import budget
from sitcalc.evaluate.particles.along import moments_along
from sitcalc.evaluate.particles.coverage import refuted
from sitcalc.evaluate.particles.estimates import Measure, averaged, log_total, out_of_reach
from sitcalc.evaluate.particles.pool import Pool
from sitcalc.evaluate.particles.questions import Questions, TooRare
from sitcalc.evaluate.particles.trials import Trials
from sitcalc.evaluate.parts import may_stop
from sitcalc.memo import remembered
from sitcalc.steps.step import Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Value

# Tolerances: the share of the belief that samples may miss before a tracker starts afresh, and
# before they vouch for nothing.
_MISSED, _HALF = 5e-3, 0.5
# Tuning: even noises make an error at most this many times smaller than one batch foretells.
_FORETOLD = 4
# Tuning: a tracker whose samples are too few goes through its history again once that has grown by
# this share since the last time, or while it is short. The more it stands to gain, the sooner.
_REPLAY_SHARE, _SHORT = 0.1, 200
_THIN, _MOST_GAIN = 1.5, 7


class Particles(Block):
    """Takes any run. The samples are drawn at the first question, and serve for all the others.

    Where they cannot tell their error, it answers from the Gaussian mixture that guided them, and
    vouches for nothing. `age` counts the steps so far, and `start` those that came with `of`.
    """

    is_approximate = True

    def __init__(self, source: Run | Trials, settings: Settings, age: int, start: int) -> None:
        self._source, self._settings, self._age, self._start = source, settings, age, start

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Particles:
        block = cls(run, settings, len(run), len(run))
        if any(map(may_stop, run.steps)):
            block._check_alive()
        return block

    @classmethod
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> Moments:
        return moments_along(run, terms, stops, smooth, settings)

    def after(self, run: Run) -> Particles:
        if "_trials" not in vars(self) and len(run) > self._age:
            raise NeedsHistory("it is quicker to start afresh")
        trials = Trials(run, self._settings, self._trials, self._age)
        is_unchecked = self._may_replay and any(map(may_stop, run.steps))
        if trials.best is None and (trials.mixture is None or is_unchecked):
            raise NeedsHistory(trials.failure)
        return Particles(trials, self._settings, self._age + len(run), self._start)

    def log_weight(self) -> Estimate:
        return self._estimate(
            lambda questions: log_total(questions.population),
            Pool.error_of_evidence,
            Linearized.log_weight,
        )

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        value, error, method = self._estimate(
            lambda questions: questions.probability(formula, given),
            lambda pool, found: pool.error_of_belief(found, formula, given),
            lambda block: block.probability(formula, given),
        )
        return Estimate(value, min(error, 1.0), method)

    def expectation(self, term: Term) -> float:
        return self._best.expectation(term)

    def error_of_mean(self, term: Term, mean: float, deviation: float) -> Estimate:
        pool = self._vouched
        error = pool.error_of_mean(term, mean, deviation) if pool else math.inf
        return Estimate(mean, error, "sampling")

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        return self._best.atoms(terms)

    def density(self, term: Term, points: Floats) -> Floats:
        return self._best.density(term, points)

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        return self._best.sample(terms, count, random)

    @remembered
    def _trials(self) -> Trials:
        if isinstance(self._source, Trials):
            return self._source
        trials = Trials(self._source, self._settings)
        # Without its heaviest components, a mixture may show more that were too light to matter.
        before = None
        while trials.best and trials.mixture and trials.mixture is not before:
            before, population = trials.mixture, trials.best.samples.population
            trials.mixture = before.without(refuted(before, population, trials.guide))
        return trials

    @property
    def _is_carried(self) -> bool:
        """Whether the samples have come from those of an earlier block."""
        return isinstance(self._source, Trials)

    @remembered
    def _pool(self) -> Pool | None:
        aim = self._settings.tolerance or SAMPLING_AIM
        return Pool(self._trials, aim) if self._trials.best else None

    @property
    def _vouched(self) -> Pool | None:
        """The samples, if they can tell their error. A tracker's may ask to start afresh."""
        pool = self._pool
        vouched = pool if pool and pool.is_vouched and pool.share < _HALF else None
        is_poor = not vouched or vouched.share > _MISSED or self._trials.thinning > _THIN
        if is_poor and self._is_carried and self._may_replay:
            raise NeedsHistory(self._trials.failure)
        self._check_alive()
        return vouched

    @property
    def _may_replay(self) -> bool:
        share = _REPLAY_SHARE / min(max(self._trials.thinning, 1), _MOST_GAIN) ** 2
        is_due = self._age < _SHORT or self._age > self._start * (1 + share)
        return is_due or self._settings.tolerance is not None

    @property
    def _best(self) -> Questions | Linearized:
        if not self._vouched and (mixture := self._trials.stand_in):
            return Linearized(mixture, self._settings)
        assert self._pool
        return self._pool.questions

    def _check_alive(self) -> None:
        if self._trials.best is None and self._trials.mixture is None:
            raise LimitExceeded(f"this needs sampling, and {self._trials.failure}")

    def _estimate(
        self,
        question: Callable[[Questions], Measure],
        error_of: Callable[[Pool, Measure], float],
        fallback: Callable[[Linearized], Estimate],
    ) -> Estimate:
        trials, tolerance = self._trials, self._settings.tolerance
        if tolerance is not None and trials.best and not self._is_carried:
            _refuse_if_hopeless(question, trials, tolerance)
        if isinstance(best := self._best, Linearized):
            return Estimate(fallback(best).value, math.inf, "sampling")
        try:
            found = question(best)
        except TooRare:
            if trials.mixture is None:
                raise
            value = fallback(Linearized(trials.mixture, self._settings)).value
            return Estimate(value, math.inf, "sampling")
        if (pool := self._vouched) is None:
            return Estimate(found.value, math.inf, "sampling")
        if tolerance is not None and found.error() > tolerance:
            found = self._refined(question, found, len(best.population), tolerance)
        return Estimate(found.value, error_of(pool, found), "sampling")

    def _refined(
        self, question: Callable[[Questions], Measure], found: Measure, size: int, tolerance: float
    ) -> Measure:
        """A tolerance may take more samples than can be held, so those are asked and let go."""
        if self._is_carried:
            raise NeedsHistory("too few samples are carried for this tolerance")
        trials, measures = self._trials, [found]
        assert trials.best
        cost = trials.cost * max(size // len(trials.best.samples.logs), 1)
        while (so_far := averaged(measures)).error() > tolerance:
            repeats = 1 if self._settings.samples else budget.MOST_WORK // (cost * len(measures))
            if (least := so_far.error(max(repeats, 1))) > tolerance:
                raise out_of_reach(tolerance, least)
            population, is_vouched = trials.pooled(tolerance, len(measures))
            if not is_vouched:
                raise out_of_reach(tolerance, so_far.error())
            measures.append(question(Questions(population)))
        return so_far


def _refuse_if_hopeless(
    question: Callable[[Questions], Measure], trials: Trials, tolerance: float
) -> None:
    """The first batch foretells the error closely enough to spare the others."""
    assert trials.best
    with suppress(TooRare):
        measure = question(Questions(trials.best.samples.population))
        if (best := measure.error(budget.MOST_WORK // trials.cost + 1)) > _FORETOLD * tolerance:
            raise out_of_reach(tolerance, best)
