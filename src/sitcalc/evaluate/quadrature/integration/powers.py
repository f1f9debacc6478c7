"""Powers of the distances to the ends of a range: what counts and coin flips make of a rate.

    ∫ (x - a)^p (b - x)^q dx = B(p + 1, q + 1) (b - a)^(p + q + 1)
    ∫ (x - a)^p exp(-g (x - a)) dx = Γ(p + 1) / g^(p + 1)

These are Euler's integrals, so the only error is rounding.
"""

from __future__ import annotations

import math

import numpy as np

from sitcalc.evaluate.quadrature.integration.quadratics import LogQuadratic, moved
from sitcalc.evaluate.quadrature.integration.regions import Span
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import to_float

# Tuning: an integral that is closer than this to diverging is left to the quadrature.
_LEAST = 1e-3


def power_mass(line: LogQuadratic, span: Span, table: Floats) -> Weight | None:
    """Each row of `table` is an exponent, and the slope and offset of its base."""
    exponents, slopes, offsets = table.T
    low, high, zeros = to_float(span.low), to_float(span.high), -offsets / slopes
    is_rising = zeros == low
    if line[2] or not (is_rising | (zeros == high)).all():
        return None
    p, q = float(exponents @ is_rising) + 1, float(exponents @ ~is_rising) + 1
    if not min(p, q) > _LEAST or not math.isfinite(low):
        return None
    if high == math.inf and line[1] < 0:
        logs = [math.lgamma(p), -p * math.log(-line[1]), moved(line, low)[1]]
    elif high < math.inf and not line[1]:
        logs = [math.lgamma(p), math.lgamma(q), -math.lgamma(p + q)]
        logs.append((p + q - 1) * math.log(span.width))
    else:
        return None
    logs.append(float(exponents @ np.log(abs(slopes))))
    # A rounded exponent counts for much where the integral nearly diverges.
    size = 16 + sum(map(abs, logs)) + abs(exponents).sum() * (1 + 1 / min(p, q))
    # An end may differ from the zero of a base by rounding.
    gap = EPSILON * (abs(low) + abs(high)) / span.width if low and high < math.inf else 0.0
    return Weight(math.fsum(logs), float(8 * EPSILON * size + (p + q) * gap))
