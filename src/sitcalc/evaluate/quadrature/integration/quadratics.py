"""Weights whose logarithm is a parabola with kinks: what normal and Laplace readings make.

    ∫ exp(g (x - m) - p (x - m)² / 2 - Σ s |x - c|) dx

It is taken outwards from the mode, by `erfc` or by one panel, so the only error is rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.quadrature.integration.regions import Span
from sitcalc.evaluate.quadrature.rule import NODES, WEIGHTS
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import to_float

# The centre m, slope g and curvature p of the logarithm g (x - m) - p (x - m)² / 2.
LogQuadratic = tuple[float, float, float]
FLAT: LogQuadratic = (0.0, 0.0, 0.0)

# Tolerance: where the logarithm has fallen this far, what is left of a concave one does not show in
# a float.
_DEPTH = 40.0
# Tuning: a log-quadratic that these many fits do not settle is left to the quadrature.
_MOST_FITS = 4
_NONE = np.empty(0)
_POWERS = -np.stack([NODES, NODES**2 / 2])


def moved(quadratic: LogQuadratic, centre: float) -> tuple[LogQuadratic, float]:
    """The same log-quadratic about another centre, and the logarithm there."""
    old, slope, curvature = quadratic
    shift = centre - old
    return (centre, slope - curvature * shift, curvature), (slope - curvature * shift / 2) * shift


def kinked_mass(quadratic: LogQuadratic, span: Span, kinks: Floats, sharpness: Floats) -> Weight:
    """As `quadratic_mass`, for kinks in any order. If all lie outside, they only tilt it."""
    low, high = to_float(span.low), to_float(span.high)
    is_left = kinks <= low
    if not (is_left | (kinks >= high)).all():
        order = kinks.argsort()
        return quadratic_mass(quadratic, span, kinks[order], sharpness[order])
    (centre, slope, curvature), log = moved(quadratic, min(max(quadratic[0], low), high))
    pulls = np.where(is_left, -sharpness, sharpness)
    log += float(pulls @ (centre - kinks))
    mass = quadratic_mass((centre, slope + float(pulls.sum()), curvature), span)
    return Weight(mass.log + log, mass.rel_error + 4 * EPSILON * (len(kinks) + abs(log)))


def quadratic_mass(
    quadratic: LogQuadratic, span: Span, kinks: Floats = _NONE, sharpness: Floats = _NONE
) -> Weight:
    """Its integral times each exp(-sharpness |x - kink|); `kinks` are in order.

    It is taken outwards from the mode, so nothing cancels in a far or a narrow span.
    """
    mode = min(max(_mode(quadratic, kinks, sharpness), to_float(span.low)), to_float(span.high))
    if not math.isfinite(mode):
        return Weight(abs(mode), 0.0)
    (_, slope, curvature), log = moved(quadratic, mode)
    exact = mpq(mode)
    left, right = to_float(exact - span.low), to_float(span.high - exact)
    if min(left, right) < 0:
        left, right = (0.0, span.width) if left < 0 else (span.width, 0.0)
    if len(kinks):
        offsets, cut = kinks - mode, int(kinks.searchsorted(mode))
        log -= float(sharpness @ abs(offsets))
        slope += float(sharpness[cut:].sum() - sharpness[:cut].sum())
        area = _kinked(-slope, curvature, right, offsets[cut:], sharpness[cut:])
        area += _kinked(slope, curvature, left, -offsets[:cut][::-1], sharpness[:cut][::-1])
    else:
        area = _side(-slope, curvature, right) + _side(slope, curvature, left)
    if not area:
        return Weight(-math.inf, 0.0)
    bending = curvature * area + (2 * float(sharpness.sum()) if len(kinks) else 0.0)
    steepness = abs(slope) + min(bending, math.sqrt(curvature) + 1 / area)
    error = 4 * EPSILON * (16 + len(kinks) + abs(log) + abs(mode) * steepness)
    return Weight(log + math.log(area), error)


def fitted_masses(
    logs_at: Callable[[Floats], Floats], low: Floats, high: Floats, width: Floats
) -> tuple[Floats, Floats] | None:
    """The log of the integral of one log-quadratic in each row, and its relative error.

    Each is fitted to three points, and again around its mode. None if one is not concave.
    """
    centre = np.where(width < math.inf, (low + high) / 2, np.clip(0, low, high))
    step = np.where(width < math.inf, width / 2, 1 + abs(centre))
    for _ in range(_MOST_FITS):
        before, top, after = logs_at(centre[:, None] + step[:, None] * [-1, 0, 1]).T
        rounding = 4 * EPSILON * (abs(before) + abs(top) + abs(after) + 1)
        slope, bend = (after - before) / 2, 2 * top - before - after
        if not (bend > -rounding).all():
            return None
        slope, curvature = slope / step, np.maximum(bend, rounding) / step**2
        mode = np.clip(centre + slope / curvature, low, high)
        scale = np.minimum(1 / (abs(slope - curvature * (mode - centre)) + curvature**0.5), width)
        if ((abs(mode - centre) <= scale) & (step < 8 * scale) & (scale <= 2 * step)).all():
            left = np.where(centre == high, width, centre - low)
            right = np.where(centre == low, width, high - centre)
            area = _sides(-slope, curvature, right) + _sides(slope, curvature, left)
            return top + np.log(area), 8 * rounding + 2 * EPSILON * abs(centre) / scale
        centre, step = mode, scale
    return None


def _sides(fall: Floats, curvature: Floats, width: Floats) -> Floats:
    """`_side`, for many log-quadratics at once."""
    rate = fall + np.sqrt(fall * fall + 2 * _DEPTH * curvature)
    return _falling(fall, curvature, np.fmin(width, 2 * _DEPTH / rate))


def _mode(quadratic: LogQuadratic, kinks: Floats, sharpness: Floats) -> float:
    centre, slope, curvature = quadratic
    low, high = -math.inf, math.inf
    if len(kinks):
        pulls = sharpness.sum() - 2 * np.append(0.0, sharpness.cumsum())
        rising = int(np.count_nonzero(slope - curvature * (kinks - centre) + pulls[1:] > 0))
        low, high = np.concatenate([[low], kinks, [high]])[rising : rising + 2].tolist()
        slope += float(pulls[rising])
    if not slope or curvature:
        return min(max(centre + (slope and slope / curvature), low), high)
    return high if slope > 0 else low


def _side(fall: float, curvature: float, width: float) -> float:
    """The integral up to `width` of a weight that is 1 at 0, where its log falls at rate `fall`."""
    rate = fall + math.sqrt(fall * fall + 2 * _DEPTH * curvature)
    width = min(width, 2 * _DEPTH / rate) if rate > 0 else width
    if not 0 < width < math.inf:
        return width
    if curvature and 0 <= (near := fall / (scale := math.sqrt(2 * curvature))) < 2:
        whole, rest = math.erfc(near), math.erfc(near + width * scale / 2)
        if rest < 0.8 * whole:
            return math.sqrt(math.pi) / scale * math.exp(near * near) * (whole - rest)
    return float(_falling(fall, curvature, width))


def _kinked(fall: float, curvature: float, width: float, kinks: Floats, sharpness: Floats) -> float:
    """A `_side` whose fall grows at each kink by twice its sharpness."""
    count = int(kinks.searchsorted(width))
    if not count:
        return _side(fall, curvature, width)
    starts, falls, drops = np.zeros((3, count + 1))
    starts[1:], falls[1:] = kinks[:count], 2 * sharpness[:count].cumsum()
    falls += fall + curvature * starts
    widths = starts[1:] - starts[:-1]
    drops[1:] = ((falls[:-1] + curvature / 2 * widths) * widths).cumsum()
    last = int(np.count_nonzero(drops < _DEPTH)) - 1
    rest = widths[last] if last < count else width - starts[last]
    before = np.exp(-drops[:last]) @ _falling(falls[:last], curvature, widths[:last])
    tail = _side(float(falls[last]), curvature, float(rest))
    return float(before) + math.exp(-drops[last]) * tail


def _falling(fall: Any, curvature: Any, width: Any) -> Any:
    """The rule is exact to rounding on so short a fall."""
    return width * (
        np.exp(np.array([fall * width, curvature * width * width]).T @ _POWERS) @ WEIGHTS
    )
