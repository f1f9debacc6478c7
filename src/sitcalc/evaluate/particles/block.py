"""The block of weighted samples: what it answers from, and how far that is vouched for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc import progress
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
from sitcalc.evaluate.kalman.mixture import Mixture
from sitcalc.evaluate.particles import budget
from sitcalc.evaluate.particles.along import moments_along
from sitcalc.evaluate.particles.batches import Batches, guide_of, planned
from sitcalc.evaluate.particles.coverage import refuted, uncovered
from sitcalc.evaluate.particles.drawing import stream
from sitcalc.evaluate.particles.estimates import Measure, averaged, log_total
from sitcalc.evaluate.particles.filter import Extinct, Filter
from sitcalc.evaluate.particles.questions import Questions, TooRare
from sitcalc.evaluate.parts import may_stop
from sitcalc.memo import remembered
from sitcalc.steps.step import Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Value

Result = TypeVar("Result")

# Tolerance: a tracker's samples may miss this share of the belief.
_MISSED = 5e-3
# Tuning: a tracker whose samples have failed goes through its history again once that has grown by
# this share since the last time, or while it is short.
_REPLAY_SHARE, _SHORT = 0.125, 200


class _Found(NamedTuple):
    """The samples that a tracker would go on with, and the linearised belief beside them."""

    samples: Filter | None
    mixture: Mixture | None
    failure: str = ""


class Particles(Block):
    """Takes any run. The samples are drawn at the first question, and serve for all the others.

    Where they cannot tell their error, it answers from the Gaussian mixture that guided them, and
    vouches for nothing. `age` counts the steps so far, and `start` those that came with `of`.
    """

    is_approximate = True

    def __init__(self, source: Run | _Found, settings: Settings, age: int, start: int) -> None:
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
        if "_batches" not in vars(self) and len(run) > self._age:
            raise NeedsHistory("it is quicker to start afresh")
        (samples, mixture, failure), settings = self._found, self._settings
        guide = guide_of(mixture, run)
        if samples is not None:
            samples, work = samples.copy(), budget.LIVE_WORK
            if settings.tolerance is not None:
                work = budget.USUAL_WORK
            plan = planned(run, guide, settings, work, at_least=len(samples.logs))
            try:
                samples.carry_out(plan, stream(settings.seed, self._age, 1), progress.advance)
            except Extinct as extinct:
                samples, failure = None, str(extinct)
        is_unchecked = self._may_replay and any(map(may_stop, run.steps))
        if samples is None and (guide is None or is_unchecked):
            raise NeedsHistory(failure)
        found = _Found(samples, guide.mixture if guide else None, failure)
        return Particles(found, settings, self._age + len(run), self._start)

    def log_weight(self) -> Estimate:
        return self._estimate(
            lambda questions: log_total(questions.population), Linearized.log_weight, math.inf
        )

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        value, error, method = self._estimate(
            lambda questions: questions.probability(formula, given),
            lambda block: block.probability(formula, given),
            1.0,
        )
        return Estimate(value, min(error, 1.0), method)

    def expectation(self, term: Term) -> float:
        return self._best.expectation(term)

    def error_of_mean(self, term: Term, mean: float, deviation: float) -> Estimate:
        best = self._best
        if not isinstance(best, Questions) or not self._is_vouched or self._missed > 10 * _MISSED:
            return Estimate(mean, math.inf, "sampling")
        dissent = self._dissent(
            lambda q: q.mean(term), best.mean(term), lambda m: m.error_of_mean(4 * deviation)
        )
        error = max(best.error_of_mean(term, deviation), dissent) + 4 * deviation * self._missed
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
    def _batches(self) -> Batches | None:
        return Batches(self._source, self._settings) if isinstance(self._source, Run) else None

    @remembered
    def _found(self) -> _Found:
        if (batches := self._batches) is None:
            assert isinstance(self._source, _Found)
            return self._source
        samples, mixture = batches.first, batches.guide.mixture if batches.guide else None
        if samples and mixture:
            mixture = mixture.without(refuted(mixture, samples.population, batches.guide))
        return _Found(samples, mixture, batches.failure)

    @remembered
    def _pooled(self) -> tuple[Questions, bool] | None:
        """All samples, and whether they can tell their error."""
        if (samples := self._found.samples) is None:
            return None
        if batches := self._batches:
            count = batches.count(self._settings.tolerance or SAMPLING_AIM)
            population, is_vouched = batches.pooled(count, 0)
            return Questions(population), is_vouched
        return Questions(samples.population), samples.is_vouched and self._missed < _MISSED

    @remembered
    def _missed(self) -> float:
        """The share of the belief that may be where the samples are not."""
        samples, mixture, _ = self._found
        if samples is None:
            return 0.0
        return samples.unseen + sum(
            uncovered(mixture, samples.population).values() if mixture else ()
        )

    @property
    def _is_vouched(self) -> bool:
        return bool(self._pooled and self._pooled[1])

    @property
    def _may_replay(self) -> bool:
        is_due = self._age < _SHORT or self._age > self._start * (1 + _REPLAY_SHARE)
        return is_due or self._settings.tolerance is not None

    @property
    def _best(self) -> Questions | Linearized:
        if not self._is_vouched and self._batches is None and self._may_replay:
            raise NeedsHistory(self._found.failure)
        self._check_alive()
        if (mixture := self._found.mixture) and not self._is_vouched:
            return Linearized(mixture, self._settings)
        assert self._pooled
        return self._pooled[0]

    def _dissent(
        self,
        question: Callable[[Questions], Measure],
        found: Measure,
        error: Callable[[Measure], float],
    ) -> float:
        """How far off `found` may be, if samples that were drawn in another way contradict it."""
        furthest = 0.0
        for population in self._batches.rivals if self._batches else ():
            with suppress(TooRare):
                gap = abs((other := question(Questions(population))).value - found.value)
                if gap > 0.8 * math.hypot(error(found), error(other)):
                    furthest = max(furthest, gap + error(other))
        return furthest

    def _check_alive(self) -> None:
        samples, mixture, failure = self._found
        if samples is None and mixture is None:
            raise LimitExceeded(f"this needs sampling, and {failure}")

    def _estimate(
        self,
        question: Callable[[Questions], Measure],
        fallback: Callable[[Linearized], Estimate],
        worst: float,
    ) -> Estimate:
        """`worst` is the error of an answer that nothing vouches for."""
        batches, tolerance = self._batches, self._settings.tolerance
        if tolerance is not None and batches and batches.first:
            _refuse_if_hopeless(question, batches, tolerance)
        best = self._best
        try:
            if isinstance(best, Linearized):
                return Estimate(fallback(best).value, worst, "sampling")
            measures = [question(best)]
        except TooRare:
            if (mixture := self._found.mixture) is None:
                raise
            return Estimate(fallback(Linearized(mixture, self._settings)).value, worst, "sampling")
        if not self._is_vouched:
            return Estimate(measures[0].value, worst, "sampling")
        # A tolerance may take more samples than can be held, so those are asked and let go.
        while tolerance is not None and (so_far := averaged(measures)).error() > tolerance:
            if batches is None:
                raise NeedsHistory("too few samples are carried for this tolerance")
            count = batches.count(tolerance)
            repeats = max(budget.MOST_WORK // (batches.cost * count * len(measures)), 1)
            if self._settings.samples or so_far.error(repeats) > tolerance:
                raise _out_of_reach(
                    tolerance, so_far.error(1 if self._settings.samples else repeats)
                )
            population, is_vouched = batches.pooled(count, len(measures))
            if not is_vouched:
                raise _out_of_reach(tolerance, so_far.error())
            measures.append(question(Questions(population)))
        found = averaged(measures)
        missed = self._missed if worst < math.inf else -math.log1p(-min(self._missed, 1 - 1e-16))
        error = max(found.error(), self._dissent(question, found, Measure.error))
        return Estimate(found.value, error + missed, "sampling")


def _refuse_if_hopeless(
    question: Callable[[Questions], Measure], batches: Batches, tolerance: float
) -> None:
    """The first batch foretells the error closely enough to spare the others."""
    assert batches.first
    with suppress(TooRare):
        measure = question(Questions(batches.first.population))
        if (best := measure.error(budget.MOST_WORK // batches.cost + 1)) > 1.5 * tolerance:
            raise _out_of_reach(tolerance, best)


def _out_of_reach(tolerance: float, best: float) -> LimitExceeded:
    return LimitExceeded(
        f"this needs sampling, which cannot reach the tolerance {tolerance:g}:"
        f" the least error within reach is about {best:.1g}"
    )
