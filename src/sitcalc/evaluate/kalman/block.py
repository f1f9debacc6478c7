"""The block of `method="linearized"`: a Gaussian mixture that nothing vouches for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Block, Estimate, Moments, Settings, Unsuited
from sitcalc.evaluate.gaussian.block import Gaussian
from sitcalc.evaluate.kalman.along import moments_along
from sitcalc.evaluate.kalman.bounds import Bounds, bounds_after
from sitcalc.evaluate.kalman.mixture import Mixture, advanced
from sitcalc.memo import remembered
from sitcalc.steps.step import Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats, Integers, as_truths
from sitcalc.terms.values import Value

Result = TypeVar("Result")

# Tuning: the draws for a question about the mixture that has no closed form and no quadrature.
_DRAWS = 200_000


class Linearized(Block):
    is_approximate = True

    def __init__(self, mixture: Mixture, settings: Settings, bounds: Bounds | None = None) -> None:
        self._mixture, self._settings, self._bounds = mixture, settings, bounds or {}

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Linearized:
        return cls(Mixture(), settings).after(run)

    @classmethod
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> Moments:
        bounds_after({}, run)
        return moments_along(run, terms, stops, smooth)

    def after(self, run: Run) -> Linearized:
        bounds = bounds_after(self._bounds, run)
        return Linearized(advanced(self._mixture, run), self._settings, bounds)

    def log_weight(self) -> Estimate:
        return Estimate(self._gaussian.log_weight().value, math.inf, "linearized")

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        try:
            value = self._gaussian.probability(formula, given).value
        except Unsuited:
            holds, is_given = map(as_truths, self._drawn([formula, given]))
            if not is_given.any():
                raise LimitExceeded("the condition is too unlikely under the Gaussians") from None
            value = float(holds[is_given].mean())
        return Estimate(value, 1.0, "linearized")

    def expectation(self, term: Term) -> float:
        return self._either(lambda: self._gaussian.expectation(term), term, np.mean)

    def error_of_mean(self, term: Term, mean: float, deviation: float) -> Estimate:
        return Estimate(mean, math.inf, "linearized")

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        return self._either(lambda: self._gaussian.atoms(terms), terms[0], lambda _: {})

    def density(self, term: Term, points: Floats) -> Floats:
        def binned(draws: Floats) -> Floats:
            heights, edges = np.histogram(draws, 100, density=True)
            return np.interp(points, (edges[1:] + edges[:-1]) / 2, heights, 0, 0)

        return self._either(lambda: self._gaussian.density(term, points), term, binned)

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        return self._gaussian.sample(terms, count, random)

    @remembered
    def _gaussian(self) -> Gaussian:
        settings = replace(self._settings, tolerance=None)
        return Gaussian.of_moments(self._mixture.components(), settings)

    def _drawn(self, terms: list[Term]) -> list[NDArray[Any]]:
        return self.sample(terms, _DRAWS, np.random.default_rng(self._settings.seed))

    def _either(
        self, exactly: Callable[[], Result], term: Term, by_draws: Callable[[Any], Any]
    ) -> Result:
        try:
            return exactly()
        except Unsuited:
            return by_draws(*self._drawn([term]))
