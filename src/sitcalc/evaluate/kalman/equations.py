"""The Kalman filter and the backward information filter, for one linearised case.

With z = (x - mean, noise) and standard normal noise, a case is

    x' = A z + a        u = H z + b, weighed by a site in each u

Forwards, each site updates the mean and covariance of z, and A predicts those of x' (Särkkä,
Bayesian Filtering and Smoothing, chapters 4 and 5). Backwards, the likelihood of all later readings
is a message exp(c + h d - d J d / 2) in d = x - mean, from which each noise is integrated in turn.
The error is that of the linearisation, which nothing here bounds.

The arrays hold floats, wide numbers or terms. On terms these functions write the code for small
states.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate.kalman.states import Gaussians
from sitcalc.terms import Term, apply, const

Array = NDArray[Any]

# Tolerance: an exact reading is given this share of the variance of what it reads as its noise.
_EXACT = 1e-12
# Tolerance: this is added to a variance that may be 0.
_TINY = 1e-300
# Tolerance: a variance that has cancelled by this factor may as well be 0.
ALL_CANCELLED = 1e50


class Update(NamedTuple):
    """The log evidence of a site, with its slope and its negated curvature in the mean of u.

    `fits` has the middle and the width of other places for u, which the site would like far better.
    """

    log: Any
    slope: Any
    curvature: Any
    fits: tuple[tuple[float, float], ...] = ()


class Site(NamedTuple):
    """The factor exp(log + slope (u - centre) - precision (u - centre)^2 / 2)."""

    log: Any
    slope: Any
    precision: Any
    centre: Any = 0


# The variance of a normal reading of 0, or the update that the mean and the variance of u give.
Sensor = Any | Callable[[float, float], Update]


class Affine(NamedTuple):
    """A case about z = 0. `transition` is A, or None where it leaves x as it is."""

    transition: Array | None
    offset: Array
    jacobian: Array
    residuals: Array
    sensors: Sequence[Any]
    log_weight: Any


class Filtered(NamedTuple):
    """`innovations` has the mean and the variance that each u had, and its update."""

    log: Any
    mean: Array
    covariance: Array
    innovations: list[tuple[Any, Any, Update]]


def forward(covariance: Array, case: Affine) -> Filtered:
    """Update by each site, and then predict."""
    size = case.jacobian.shape[1]
    mean, joint = np.zeros(size, covariance.dtype), _beside_noise(covariance, size)
    log, innovations = case.log_weight, []
    for row, residual, sensor in zip(case.jacobian, case.residuals, case.sensors, strict=True):
        gain = joint @ row
        expected, variance = residual + row @ mean, row @ gain
        if callable(sensor):
            update = sensor(float(expected), max(float(variance), 0.0))
        else:
            update = _normal_update(expected, variance + _noise(sensor, variance))
        mean = mean + gain * update.slope
        joint = joint - _outer(gain, update.curvature)
        log = log + update.log
        innovations.append((expected, variance, update))
    if (transition := case.transition) is None:
        return Filtered(log, case.offset + mean, joint, innovations)
    predicted = _symmetric(transition @ joint @ transition.T)
    return Filtered(log, case.offset + transition @ mean, predicted, innovations)


def cancelled(covariance: Array, case: Affine, result: Filtered) -> Any:
    """In a plain case, how many times smaller a variance is than the parts that make it up."""
    variances = _beside_noise(covariance, case.jacobian.shape[1]).diagonal()
    factor = sum((case.jacobian * case.jacobian) @ variances / case.sensors)
    if case.transition is None:
        return factor
    return factor + sum(cancellation(case.transition, variances, result.covariance.diagonal()))


def cancellation(rows: Array, variances: Array, results: Array) -> Array:
    """For each row, the variances of its parts over its own, which is in `results`."""
    parts = variances @ (rows * rows).T
    if parts.size and isinstance(parts.flat[0], Term):
        sizes = np.array([apply("abs", result) for result in results])
        return parts / (sizes + parts / const(ALL_CANCELLED) + const(_TINY))
    return parts / (abs(results) + parts / ALL_CANCELLED + _TINY)


def backward(
    later: Gaussians, centre: Array, case: Affine, sites: Sequence[Site], reals: int
) -> tuple[Gaussians, list[Array]]:
    """The message before a case, from that after it, which is about `centre`.

    With it comes a row (g, m, k...) for each noise: given x and the noises before it, and all later
    readings, that noise has the precision 1 + m and the mean (g - k . z) / (1 + m).
    """
    (log, gradient, information), shift = later, case.offset - centre
    pull = information @ shift
    log = log + case.log_weight + (gradient - pull * 0.5) @ shift
    gradient = gradient - pull
    if (transition := case.transition) is not None:
        gradient = transition.T @ gradient
        information = _symmetric(transition.T @ information @ transition)
    for row, residual, site in zip(case.jacobian, case.residuals, sites, strict=True):
        gap = residual - site.centre
        log = log + site.log + (site.slope - site.precision * gap * 0.5) * gap
        gradient = gradient + row * (site.slope - site.precision * gap)
        information = information + _outer(row, site.precision)
    rows = []
    for last in reversed(range(reals, len(gradient))):
        own, coupling = gradient[last], information[last, :last]
        rows.append(np.concatenate([[own, information[last, last]], coupling]))
        variance = 1 / (information[last, last] + 1)
        log = log + (own * own * variance + _log(variance)) * 0.5
        gradient = gradient[:last] - coupling * variance * own
        information = information[:last, :last] - _outer(coupling, variance)
    return Gaussians(log, gradient, information), rows[::-1]


def normal_site(noise: Any) -> Site:
    return Site(_log(noise * math.tau) * -0.5, 0, 1 / noise)


def site_of(sensor: Sensor, expected: float, variance: float, update: Update) -> Site:
    """The Gaussian factor that makes the same update, as far as one can (Minka, 2001)."""
    if not callable(sensor):
        return normal_site(_noise(sensor, variance))
    left = max(1 - max(update.curvature, 0.0) * variance, _EXACT)
    slope = update.slope / left
    log = update.log - (variance * slope * update.slope + math.log(left)) / 2
    return Site(log, slope, max(update.curvature, 0.0) / left, expected)


def _normal_update(innovation: Any, variance: Any) -> Update:
    precision = 1 / variance
    pull = innovation * precision
    return Update((innovation * pull + _log(variance * math.tau)) * -0.5, -pull, precision)


def _noise(noise: Any, variance: Any) -> Any:
    """Rounding may have left a variance just below 0, which must not cancel the noise."""
    if isinstance(noise, Term):
        return noise
    return noise - min(variance, 0) if noise else _EXACT * abs(variance) - min(variance, 0) + _TINY


def _beside_noise(covariance: Array, size: int) -> Array:
    if size == len(covariance):
        return covariance
    joint = np.eye(size, dtype=covariance.dtype)
    joint[: len(covariance), : len(covariance)] = covariance
    return joint


def _outer(vector: Array, scale: Any) -> Array:
    return _symmetric(vector[:, None] * (vector * scale))


def _symmetric(matrix: Array) -> Array:
    """Of terms only one triangle is kept, so that the other costs nothing."""
    if matrix.dtype != object:
        return (matrix + matrix.T) * 0.5
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)


def _log(number: Any) -> Any:
    return apply("log", number) if isinstance(number, Term) else math.log(abs(number) + _TINY)
