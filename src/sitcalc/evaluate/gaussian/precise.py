"""The filter of `normal` with every number at 256 bits, for runs in which floats lose too much.

Coefficients come from the exact terms. What rounding leaves is far below the last digit of a float,
so no account of it is kept. A question is asked about the mean, which thus need not be rounded.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import gmpy2
import numpy as np

from sitcalc.evaluate.gaussian.factors import EPSILON, Factor, wide_reflected, wide_triangular
from sitcalc.evaluate.gaussian.normal import LOG_ROOT_TAU, Element, Evidence, Normal
from sitcalc.evaluate.gaussian.support import Vector
from sitcalc.terms.arrays import Floats
from sitcalc.terms.reals import WIDE


class Precise(NamedTuple):
    mean: Factor
    factor: Factor

    def through(self, element: Element) -> tuple[Precise, Evidence]:
        transition, noise = np.hsplit(element.matrix, [len(self.mean)])
        with gmpy2.context(WIDE):
            mean, log = transition @ self.mean + element.offset, gmpy2.mpfr(0)
            factor = np.concatenate([transition @ self.factor, noise], axis=1)
            for done in range(len(mean) - element.outputs):
                is_exact = done < element.exact
                factor, gain, deviation = wide_reflected(factor, 0.0 if is_exact else 1.0)
                innovation = mean[-1] / deviation
                mean = mean[:-1] - gain * innovation
                log -= innovation**2 / 2 + gmpy2.log(deviation) + LOG_ROOT_TAU * is_exact
        if factor.shape[1] > len(factor) + 4:
            factor = wide_triangular(factor)
        return Precise(mean, factor), Evidence(float(log), EPSILON * (abs(float(log)) + 1))

    def joint(self, matrix: Floats, offset: Any = 0.0) -> tuple[Floats, Floats, Floats]:
        return self._about(self.mean.astype(float)).joint(matrix, offset)

    def only(self, places: list[int]) -> Precise:
        return Precise(self.mean[places], self.factor[places])

    def centred(self) -> tuple[Vector, Normal]:
        """The mean, and the law of the difference from it."""
        return tuple(map(gmpy2.mpq, self.mean)), self._about(np.zeros(len(self.mean)))

    def _about(self, mean: Floats) -> Normal:
        return Normal(mean, self.factor, np.zeros((len(mean), len(mean))), rel_error=4.0)


PRECISE_NOTHING = Precise(np.zeros(0, object), np.zeros((0, 0), object))
