"""The filter of `normal` with every number at 256 bits, for runs in which floats lose too much.

Coefficients come from the exact terms, and a question is asked about the mean, which thus need not
be rounded. Rounding is gauged by filtering a perturbation of the mean, 2^40 times as large as it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import gmpy2
import numpy as np

from sitcalc.evaluate.gaussian.factors import Factor, reflected, wide_triangular, widened
from sitcalc.evaluate.gaussian.normal import Element, Normal
from sitcalc.evaluate.gaussian.tails import LOG_ROOT_TAU
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.terms.arrays import Floats
from sitcalc.terms.reals import PRECISION, WIDE
from sitcalc.terms.values import Number

# For each coordinate, its origin and its unit.
Frame = tuple[tuple[Number, Number], ...]

# Tolerance: the perturbation at each step, as a share of the numbers that are added.
_PERTURBATION = 2.0 ** (40 - PRECISION)

# Tuning: a smaller deviation, or one over its inverse, becomes the unit.
_LEAST = 1e-100

# Tuning: a relative error that is worth much work at 256 bits.
POOR = 1e-6

ROUNDED = "rounding has taken too many digits"


def wide_work(steps: int, components: int, reals: int) -> float:
    """In units of one step of one small Gaussian."""
    return steps * components * (1 + (reals / 5) ** 3)


class Precise(NamedTuple):
    mean: Factor
    factor: Factor
    perturbation: Factor

    def through(self, element: Element) -> tuple[Precise, Weight]:
        transition, noise = np.hsplit(element.matrix, [len(self.mean)])
        with gmpy2.context(WIDE):
            mean, log = transition @ self.mean + element.offset, gmpy2.mpfr(0)
            factor = np.concatenate([transition @ self.factor, noise], axis=1)
            sizes = abs(transition) @ abs(self.mean) + abs(element.offset)
            # Unequal shares cannot cancel in a difference.
            shares = _PERTURBATION * (2 + np.cos(np.arange(len(mean))))
            perturbation = transition @ self.perturbation + sizes * shares
            for done in range(len(mean) - element.outputs):
                is_exact = done < element.exact
                factor, gain, deviation = reflected(factor, 0.0 if is_exact else 1.0)
                innovation = mean[-1] / deviation
                mean = mean[:-1] - gain * innovation
                perturbation = perturbation[:-1] - gain * (perturbation[-1] / deviation)
                log -= innovation**2 / 2 + gmpy2.log(deviation) + LOG_ROOT_TAU * is_exact
        evidence = Weight(float(log), EPSILON * (abs(float(log)) + 1))
        return Precise(mean, wide_triangular(factor), perturbation), evidence

    def standard(self) -> Precise:
        """The law of the noise that the factor multiplies."""
        width = self.factor.shape[1]
        return Precise(widened(np.zeros(width)), widened(np.eye(width)), widened(np.zeros(width)))

    def given(self, noise: Precise) -> Precise:
        """If that noise has this law instead."""
        with gmpy2.context(WIDE):
            perturbation = abs(self.perturbation) + abs(self.factor) @ abs(noise.perturbation)
            return Precise(
                self.mean + self.factor @ noise.mean, self.factor @ noise.factor, perturbation
            )

    def reversed(self, element: Element) -> Element:
        """That noise as it depends on the noise of `through(element)`, given the readings.

        It goes through as further outputs, which leave the first rows of the factor as they were.
        """
        transition, noise = np.hsplit(element.matrix, [len(self.mean)])
        width, outputs = self.factor.shape[1], element.outputs
        with gmpy2.context(WIDE):
            matrix = np.concatenate([transition @ self.factor, noise], axis=1)
            offset = transition @ self.mean + element.offset
        matrix = np.insert(matrix, outputs, np.eye(width, matrix.shape[1]), axis=0)
        offset = np.insert(offset, outputs, np.zeros(width))
        joint, _ = self.standard().through(Element(matrix, offset, outputs + width, element.exact))
        return Element(joint.factor[outputs:], joint.mean[outputs:], width)

    def joint(self, matrix: Floats, offset: Any = 0.0) -> tuple[Floats, Floats, Floats]:
        rounded = _rounded(self.mean.astype(float), self.factor, self.perturbation)
        return rounded.joint(matrix, offset)

    def only(self, places: list[int]) -> Precise:
        return Precise(*(part[places] for part in self))

    def centred(self) -> tuple[Frame, Normal]:
        """The law of the difference from the mean, in units that floats can hold."""
        with gmpy2.context(WIDE):
            sizes = [max(map(abs, row), default=0) for row in self.factor]
            units = [size if size and not _LEAST < size < 1 / _LEAST else 1 for size in sizes]
            factor = self.factor / np.array(units, object)[:, None]
            errors = self.perturbation / units
        frame = zip(map(gmpy2.mpq, self.mean), map(gmpy2.mpq, units), strict=True)
        return tuple(frame), _rounded(np.zeros(len(factor)), factor, errors)


def _rounded(mean: Floats, factor: Factor, errors: Factor) -> Normal:
    roundoff = np.diag(abs(errors.astype(float) / EPSILON).clip(max=1e100) ** 2)
    return Normal(mean, factor, roundoff, rel_error=4.0, steps=len(mean))


NO_PRECISE_REALS = Precise(np.zeros(0, object), np.zeros((0, 0), object), np.zeros(0, object))
