"""Linear theories with more discrete histories than can be listed: Rao-Blackwellised sampling.

Given its discrete outcomes such a theory is exactly Gaussian, so only the number of components is
approximated. Near ones are merged, and the others resampled (Fearnhead and Clifford, 2003). Three
mixtures of rising size go through the run. The answer is the largest one's, and the error comes
from how far the smaller ones are from it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate.block import SAMPLING_AIM, Block, Estimate, Settings, Unsuited
from sitcalc.evaluate.gaussian.block import Gaussian
from sitcalc.evaluate.gaussian.precise import ROUNDED
from sitcalc.evaluate.kalman.mixture import Mixture, advanced
from sitcalc.evaluate.kalman.reduction import Budget
from sitcalc.memo import remembered
from sitcalc.steps.step import Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Fault, Value

# Tunings: the components of each mixture, and how close those are that it always merges.
_SIZES = ((10, 0.008), (16, 0.003), (28, 0.001))
# Tunings: a run of fewer steps than this gets more components in proportion, up to this factor.
_WORK, _MOST_ROOM = 400, 4
# Tolerances: the error is so many times the gap to each smaller mixture, plus this share of a
# deviation and this much for what all three may have missed.
_GAPS, _SHARE, _FLOOR = (1.0, 4.0), 2e-3, 2e-5
# Tolerance: the share of the weight that the largest mixture may have resampled in all.
_RESAMPLED = 1e-3
# Tolerance: the factor of a variance that an update may cancel.
_CANCELLED = 1e9
# Tuning: a smaller mixture that has resampled this share shows that the largest will fail.
_HOPELESS = 0.3

_TOO_MANY = "too many discrete histories matter"


class GaussianSums(Block):
    is_approximate = True

    def __init__(self, mixtures: Sequence[Mixture], settings: Settings, age: int = 0) -> None:
        self._mixtures, self._settings, self._age = mixtures, settings, age

    @classmethod
    def of(cls, run: Run, settings: Settings) -> GaussianSums:
        if settings.samples:
            raise Unsuited("")
        return cls([Mixture()] * len(_SIZES), settings).after(run)

    def after(self, run: Run) -> GaussianSums:
        mixtures, room = [], min(max(_WORK // (self._age + len(run)), 1), _MOST_ROOM)
        for mixture, (most, close) in zip(self._mixtures, _SIZES, strict=True):
            budget = Budget(
                most * room, close, np.random.default_rng([self._settings.seed, most, self._age])
            )
            try:
                mixtures.append(advanced(mixture, run, budget=budget, demand=_objection))
            except (Fault, ArithmeticError, ValueError) as reason:
                raise Unsuited(str(reason)) from None
        if mixtures[-1].resampled > _RESAMPLED:
            raise Unsuited(_TOO_MANY)
        return GaussianSums(mixtures, self._settings, self._age + len(run))

    def log_weight(self) -> Estimate:
        return self._estimate(lambda block: block.log_weight(), lambda _: 1.0, 25 * SAMPLING_AIM)

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        if given is not TRUE and not self._blocks[-1].probability(given).value > 0.01:
            raise Unsuited("the condition is rare")
        return self._estimate(
            lambda block: block.probability(formula, given),
            lambda chance: math.sqrt(abs(chance * (1 - chance))),
            5 * SAMPLING_AIM,
        )

    def expectation(self, term: Term) -> float:
        return self._blocks[-1].expectation(term)

    def error_of_mean(self, term: Term, mean: float, deviation: float) -> Estimate:
        gap = _gap(mean, [block.expectation(term) for block in self._blocks[:-1]])
        return Estimate(mean, gap + _SHARE * deviation + 1e-13 * abs(mean), "sampling")

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        return self._blocks[-1].atoms(terms)

    def density(self, term: Term, points: Floats) -> Floats:
        return self._blocks[-1].density(term, points)

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        return self._blocks[-1].sample(terms, count, random)

    @remembered
    def _blocks(self) -> list[Gaussian]:
        settings = replace(self._settings, tolerance=None)
        return [Gaussian.of_moments(mixture.components(), settings) for mixture in self._mixtures]

    def _estimate(
        self, question: Callable[[Gaussian], Estimate], spread: Callable[[float], float], aim: float
    ) -> Estimate:
        *others, (value, error, _) = map(question, self._blocks)
        gap = _gap(value, [other.value for other in others])
        error += gap + _SHARE * spread(value) + _FLOOR + self._mixtures[-1].resampled
        if error > (self._settings.tolerance or aim):
            raise Unsuited(_TOO_MANY)
        return Estimate(value, error, "sampling")


def _gap(value: float, smaller: list[float]) -> float:
    return max(factor * abs(other - value) for factor, other in zip(_GAPS, smaller, strict=True))


def _objection(mixture: Mixture) -> str:
    if not mixture.is_linear:
        return "given the discrete values it is still not linear and Gaussian"
    if mixture.cancelled > _CANCELLED:
        return ROUNDED
    return _TOO_MANY if mixture.resampled > _HOPELESS else ""
