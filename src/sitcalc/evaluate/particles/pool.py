"""The samples that answer, and all that goes into the error beside their own variance.

That is: a rival's answer where it contradicts theirs; weight that a rival finds where they have
next to none; components of the Gaussian mixture that they do not reach; and the signs of unseen
worlds that they have met themselves.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.particles.cells import layout
from sitcalc.evaluate.particles.coverage import uncovered
from sitcalc.evaluate.particles.estimates import Measure, contradicted
from sitcalc.evaluate.particles.population import Missed, Population, pooled
from sitcalc.evaluate.particles.questions import Questions, TooRare
from sitcalc.evaluate.particles.trials import Trial, Trials
from sitcalc.terms import TRUE, Term

# Tolerances: the fringe is the lightest cells, with up to this share of the weight, and an estimate
# of a weight there may be off by this factor.
_FRINGE, _DUE = 0.03, 10.0
# Tolerance: a component of the mixture may weigh this many times what the Kalman filter says.
_MISJUDGED = 4.0


class Find(NamedTuple):
    """A `share` of the belief that is missing, and the samples of a rival that show it."""

    share: float
    questions: Questions


class Pool:
    """`share` is that of the belief which may be missing in all."""

    def __init__(self, trials: Trials, aim: float) -> None:
        assert trials.best
        population, self.is_vouched = trials.pooled(aim)
        self.questions, self._rivals = Questions(population), trials.rivals
        first, mixture = trials.best.samples, trials.mixture
        self._signs = first.signs
        unreached = sum(uncovered(mixture, first.population).values()) if mixture else 0.0
        unseen = first.unseen + min(_MISJUDGED * unreached, 1.0)
        self._missed = Missed.anywhere(unseen).plus(population.undercounted)
        self._finds = found_beyond(first.population, self._rivals)
        self.share = self._missed.share + max((find.share for find in self._finds), default=0.0)

    def error_of_belief(self, found: Measure, formula: Term, given: Term) -> float:
        def chance(questions: Questions, event: Term) -> float:
            return questions.probability(event, TRUE).value

        belief, error = found.value, found.error()
        spread = math.sqrt(abs(belief * (1 - belief)) + error)
        error = self._confronted(belief, error, spread, lambda own: own.probability(formula, given))
        shifts = (
            share * abs(chance(own, formula & given) - belief * chance(own, given))
            for share, own in self._finds
        )
        missed = self._missed.share + max(shifts, default=0.0)
        return error + (missed if given is TRUE else missed / chance(self.questions, given))

    def error_of_mean(self, term: Term, mean: float, deviation: float) -> float:
        if self._missed.shift == math.inf:
            return math.inf
        error = self.questions.error_of_mean(term, deviation, self._signs)
        error = self._confronted(mean, error, deviation, lambda own: own.mean(term))
        shifts = (share * abs(own.mean(term).value - mean) for share, own in self._finds)
        return error + deviation * self._missed.shift + max(shifts, default=0.0)

    def error_of_evidence(self, found: Measure) -> float:
        return found.error() - math.log1p(-self.share)

    def _confronted(
        self, value: float, error: float, spread: float, question: Callable[[Questions], Measure]
    ) -> float:
        errors = [error]
        for _, rival, _ in self._rivals:
            with suppress(TooRare):
                other = question(Questions(rival.population))
                other = other._replace(independent=min(other.independent, max(rival.narrowest, 1)))
                errors.append(float(contradicted(value, error, other, spread)))
        return max(errors)


def found_beyond(population: Population, rivals: Iterable[Trial]) -> list[Find]:
    return [find for rival in rivals if (find := _found_by(population, rival))]


def _found_by(population: Population, trial: Trial) -> Find | None:
    """What a rival finds in the fringe of `population`, beyond the weight that is due there.

    Even a rival with one ancestor seldom finds much more weight in a place than is there. A guided
    one brings many samples to whatever it finds, so its heaviest family is not counted.
    """
    rival, count = trial.samples.population, len(population)
    if np.min(population.factors) != np.min(rival.factors):
        return None
    logs = np.concatenate([population.logs, np.full(len(rival), -np.inf)])
    both = pooled([population, rival]).weighed(logs, 0)
    weights, scouts = rival.weights, rival.weights * rival.scouts
    if undercounted := rival.undercounted.share:
        weights = weights + scouts * (undercounted / scouts.sum())
    weights = weights * math.exp(min(rival.log_total - population.log_total, 100))
    luck = np.bincount(rival.founders, weights).max() if trial.plan.guide else 0.0
    most, places = 0.0, np.zeros(0, np.intp)
    for classes in layout(both).partitions:
        own = np.bincount(classes[:count], population.weights, classes.max() + 1)
        lightest = np.argsort(own)
        theirs = np.bincount(classes[count:], weights, len(own))[lightest].cumsum()
        due = np.maximum(own[lightest].cumsum(), 8 / population.effective)
        excesses = np.where(due < _FRINGE, theirs - _DUE * due - luck, 0)
        if excesses[end := excesses.argmax()] > most:
            most = excesses[end]
            places = np.flatnonzero(np.isin(classes[count:], lightest[: end + 1]))
    return Find(min(2 * most, 1.0), Questions(rival.take(places))) if most else None
