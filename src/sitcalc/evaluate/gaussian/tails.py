"""The mass of a standard normal on an interval, with all its digits however far out or narrow."""

from __future__ import annotations

import math

LOG_ROOT_TAU = math.log(math.tau) / 2


def log_tail(z: float) -> float:
    """Of the mass above `z`. Where `erfc` underflows, Laplace's continued fraction takes over."""
    if z < 30:
        return math.log(math.erfc(z * math.sqrt(0.5)) / 2)
    fraction = z
    for depth in range(12, 0, -1):
        fraction = z + depth / fraction
    return -z * z / 2 - LOG_ROOT_TAU - math.log(fraction)


def log_mass(low: float, high: float, width: float) -> float:
    """`width` is given as well, since the difference of the ends may have lost its digits."""
    if -low > high:
        low, high = -high, -low
    middle = low + width / 2
    if width * (1 + abs(middle)) < 0.02:
        return _log_sliver(middle, width)
    if low < 0:
        return math.log((math.erf(high * math.sqrt(0.5)) - math.erf(low * math.sqrt(0.5))) / 2)
    above = log_tail(low)
    gap = log_tail(high) - above
    return above + math.log(-math.expm1(gap)) if gap < 0 else above


def log_swept(end: float, shift: float) -> float:
    """Of the mass that passes `end` if the mean and the deviation change by a small `shift`."""
    reach = shift * (1 + end) / (1 - shift)
    nearest = max(end - reach, 0.0)
    return math.log(reach) - nearest * nearest / 2 - LOG_ROOT_TAU


def _log_sliver(middle: float, width: float) -> float:
    """The density's Taylor series about the middle, whose terms are Hermite polynomials."""
    square, step = middle * middle, width * width
    series = (square - 1) * step / 24 + (square * (square - 6) + 3) * step * step / 1920
    return math.log(max(width, 5e-324)) - square / 2 - LOG_ROOT_TAU + math.log1p(series)
