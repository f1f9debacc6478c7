"""Random numbers that are spread more evenly than chance would have them.

    u[i] = (i * step + shift) mod 1

Each draw takes another step of this Kronecker sequence, and a random shift, so that every sample's
numbers are uniform and independent. Neighbours in a population that was sorted by its state then
get noises that complement each other: sequential quasi-Monte Carlo (Gerber and Chopin, 2015).
"""

from __future__ import annotations

from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.random import SFC64, Generator

from sitcalc.terms.arrays import Floats

# Tuning, in billionths: found one by one, for the least worst-case error of 2^12 to 2^16 points.
STEPS = (
    *(613388742, 729236018, 236029838, 975314982, 414965069),
    *(645481407, 813934109, 760046145, 79037383, 520992703),
)
# Tuning: fewer numbers than this are quicker to draw at random.
_LEAST = 2048
# Tolerances: the normal quantile is interpolated within so many strata of equal mass, but for the
# outer ones. That changes the mass of no interval by more than 1e-6.
_STRATA, _OUTER = 2**14, 12


class QuasiRandom(Generator):
    """`used` counts the steps taken since the samples were last sorted.

    No step may serve twice in one order, so when all are used the numbers are plain random ones.
    """

    def __init__(self, seed: int, *purpose: int) -> None:
        super().__init__(SFC64([abs(seed), int(seed < 0), *purpose]))
        self.used = 0

    def random(self, size: Any = None) -> Any:  # type: ignore[override]
        if not self._is_even(size):
            return super().random(size)
        # In integers, which wrap round, every bit of a float is kept.
        points = np.arange(size, dtype=np.uint64)
        points *= np.uint64(STEPS[self.used] * 2**64 // 10**9)
        points += self.bit_generator.random_raw(1)
        points >>= np.uint64(11)
        self.used += 1
        return points.view(np.int64) * 2.0**-53

    def standard_normal(self, size: Any) -> Floats:  # type: ignore[override]
        if not self._is_even(size):
            return super().standard_normal(size)
        levels, (starts, slopes) = self.random(size), _normal_quantile()
        strata = (levels * _STRATA).astype(np.intp)
        values = slopes.take(strata, mode="clip")
        values *= levels
        values += starts.take(strata, mode="clip")
        outer = np.flatnonzero(np.isnan(values))
        values[outer] = list(map(NormalDist().inv_cdf, levels[outer].clip(1e-300).tolist()))
        return values

    def standard_exponential(self, size: Any) -> Floats:  # type: ignore[override]
        return -np.log1p(-self.random(size))

    def laplace(self, size: Any) -> Floats:  # type: ignore[override]
        signed = 2 * self.random(size) - 1
        return np.copysign(np.log(1 - abs(signed) + 1e-300), signed)

    def _is_even(self, size: Any) -> bool:
        return isinstance(size, int) and size >= _LEAST and self.used < len(STEPS)


@cache
def _normal_quantile() -> tuple[Floats, Floats]:
    """The straight line of each stratum, or NaN."""
    levels, values = np.arange(_STRATA + 1) / _STRATA, np.full(_STRATA + 1, np.nan)
    values[_OUTER:-_OUTER] = list(map(NormalDist().inv_cdf, levels[_OUTER:-_OUTER].tolist()))
    slopes = np.diff(values) * _STRATA
    return values[:-1] - slopes * levels[:-1], slopes
