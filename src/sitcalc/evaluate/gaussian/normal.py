"""The Kalman filter in square-root form, with an account of its own rounding.

    predict   m' = A m + a        L' = [A L, B]
    update    m' = m - K v        L' from an orthogonal transformation that isolates the reading

with the covariance L L', the innovation v and the gain K (Kailath, Sayed and Hassibi, Linear
Estimation, chapter 12). Rounding has two effects, both counted to first order. It moves the mean,
which later readings correct as they would noise. And it tilts the row of a reading by some dH, so
that a residual r passes for news, P dH' r, about directions that were not read. That is the term
in the squared condition number of a least-squares problem, and nothing corrects it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.factors import (
    MOST_RATIO,
    TINY,
    Factor,
    conditioned,
    is_wide,
    lengths,
    reflected,
    square,
    triangular,
    whitened,
    wide_product,
    wide_triangular,
)
from sitcalc.evaluate.gaussian.tails import LOG_ROOT_TAU
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.terms.arrays import Floats

# Tuning: a wide factor becomes floats again at this condition number.
_WELL_CONDITIONED = MOST_RATIO / 10

OUT_OF_RANGE = "a value or a weight is out of the range of floats"

_total = np.add.reduce


class Element(NamedTuple):
    """The rows of `matrix @ (x, noise) + offset`, for standard normal noise.

    The first `outputs` rows are the new coordinates. Each further row r weighs its world by
    exp(-r^2 / 2), except for the last `exact` ones, which are seen to be 0. One that is joined from
    many steps comes with an `error` in each row, in units of `EPSILON`, and with the length of
    the `residual` that its readings no longer show.
    """

    matrix: Floats
    offset: Floats
    outputs: int
    exact: int = 0
    error: Floats | float = 0.0
    residual: float | None = None


class Normal(NamedTuple):
    """The law of `mean + factor @ noise`. No covariance is formed, so none can cancel.

    All errors are in units of `EPSILON`. That of the mean is filtered like one more source of
    noise, with the covariance `roundoff`. The errors of the `steps` so far may all point one way,
    which by Cauchy and Schwarz makes their sum at most sqrt(steps) times as large. `rel_error` is
    the sum of the errors that are relative to the deviation in any direction. `factor_error` is
    the same for a wide factor, and counts only once a reading brings it out.
    """

    mean: Floats
    factor: Factor
    roundoff: Floats
    rel_error: float = 0.0
    steps: int = 0
    factor_error: float = 0.0

    def through(self, element: Element) -> tuple[Normal, Weight]:
        """Predict the outputs and the readings together, and update by each reading."""
        normal, rounding, sizes = self._predicted(element)
        normal.roundoff.flat[:: len(rounding) + 1] += rounding * rounding
        evidence = Weight()
        if is_wide(normal.factor):
            normal = normal._replace(factor_error=self._factor_error())
            sizes = self._tilts(element, sizes, normal.factor_error)
        for done, size in enumerate(reversed(sizes[element.outputs :])):
            normal, likelihood = normal._updated(size, is_exact=done < element.exact)
            evidence = evidence.times(likelihood)
        if element.residual:
            normal = normal._replace(rel_error=normal.rel_error + self.leakage(element))
        return normal._tidied(self, element), evidence

    def joint(self, matrix: Floats, offset: Any = 0.0) -> tuple[Floats, Floats, Floats]:
        """The mean and a factor of `matrix @ (x, noise) + offset`, and each row's error."""
        normal, rounding, _ = self._predicted(Element(matrix, offset, len(matrix)))
        factor = np.asarray(normal.factor, float)
        earlier = np.sqrt(abs(normal.roundoff.diagonal()) * self.steps)
        error = earlier + rounding + normal.rel_error * lengths(factor)
        return normal.mean, factor, EPSILON * error

    def only(self, places: Sequence[int]) -> Normal:
        kept = np.array(places, np.intp)
        return Normal(self.mean[kept], self.factor[kept], self.roundoff[kept][:, kept], *self[3:])

    def leakage(self, element: Element) -> float:
        """P dH' r in deviations, for the residual r that was taken out of a joined element."""
        count, factor = len(self.mean), np.asarray(self.factor, float)
        rows, residual = element.matrix[element.outputs :], element.residual or 0.0
        slopes = lengths(rows[:, :count].T)
        if (bound := residual * float(slopes @ lengths(factor))) < MOST_RATIO:
            return bound
        carried = np.concatenate([factor, rows[:, :count] @ factor])
        noises = np.pad(rows[:, count:], [(count, 0), (0, count)])
        *_, smoothed = conditioned(np.hstack([carried, noises])[None], count)
        return residual * float(slopes @ lengths(smoothed[0]))

    def _predicted(self, element: Element) -> tuple[Normal, Floats, list[float]]:
        """The law of all rows, the new error of each, and its size before anything cancelled.

        Floats do unless a row cancels, or a reading is far sharper than what was known before.
        """
        count = len(self.mean)
        transition, noise = element.matrix[:, :count], element.matrix[:, count:]
        magnitudes = abs(transition)
        whole = magnitudes.dot(_total(abs(np.asarray(self.factor, float)), 1))
        if noise.size:
            whole += _total(abs(noise), 1)
        sizes, worst = whole.tolist(), math.inf
        if not element.exact and not is_wide(self.factor):
            carried = transition.dot(self.factor)
            factor = np.concatenate([carried, noise], axis=1) if noise.size else carried
            left = _total(abs(factor), 1)
            scales = [*left.tolist()[: element.outputs], *[1.0] * (len(left) - element.outputs)]
            worst = max([a / (b + 1e-300) for a, b in zip(sizes, scales, strict=True)], default=0)
            cancelled = abs(whole - left)
        if not worst < MOST_RATIO:
            (factor, cancelled), worst = wide_product(transition, self.factor, noise), 0.0
        rounding = magnitudes.dot(abs(self.mean)) + cancelled + abs(element.offset)
        rounding += element.error + TINY / EPSILON
        mean = transition.dot(self.mean) + element.offset
        roundoff = transition.dot(self.roundoff).dot(transition.T)
        return (
            Normal(mean, factor, roundoff, self.rel_error + 1 + worst, self.steps + 1),
            rounding,
            sizes,
        )

    def _updated(self, tilt: float, is_exact: bool) -> tuple[Normal, Weight]:
        """The other coordinates, given a reading of 0 for the last. `tilt` bounds dH L."""
        factor, gain, deviation = reflected(self.factor, 0.0 if is_exact else 1.0)
        gain, deviation = np.asarray(gain, float), float(deviation)
        if not TINY < deviation < 1 / TINY:
            raise Unsuited(OUT_OF_RANGE)
        innovation = float(self.mean[-1]) / deviation
        shift = gain * innovation
        roundoff = _corrected(self.roundoff, gain / deviation, shift)
        log = -innovation * innovation / 2 - math.log(deviation) - LOG_ROOT_TAU * is_exact
        drift = math.sqrt(abs(self.roundoff[-1, -1]) * self.steps) / deviation + self.rel_error
        error = 8 * EPSILON * ((1 + abs(innovation)) * drift + 2 * abs(log) + 2)
        # The tilts of earlier steps average out over ordinary innovations, but not in an outlier.
        tilts = min(max(abs(innovation) / 2, 1.0), 2 * math.sqrt(self.steps))
        rel_error = self.rel_error + (1 + abs(innovation)) * (2 + tilts * tilt / deviation)
        updated = Normal(self.mean[:-1] - shift, factor, roundoff, rel_error, *self[4:])
        return updated, Weight(log, error)

    def _factor_error(self) -> float:
        if is_wide(self.factor):
            return self.factor_error
        lower = square(self.factor)
        return whitened(lower, lengths(lower)) * math.sqrt(self.steps)

    def _tilts(self, element: Element, sizes: list[float], factor_error: float) -> list[float]:
        """The coefficients of `x - y` round alike, so only the factor's error can tilt it."""
        if element.residual is not None:
            return sizes
        slopes = abs(element.matrix[:, : len(self.mean)])
        is_even = ((slopes == 0) | (slopes == slopes.max(axis=1, initial=0.0)[:, None])).all(axis=1)
        carried, _ = wide_product(
            element.matrix[:, : len(self.mean)], self.factor, element.matrix[:, :0]
        )
        by_factor = factor_error * (1 + lengths(carried.astype(float)))
        return np.where(is_even, np.minimum(sizes, by_factor), sizes).tolist()

    def _tidied(self, before: Normal, element: Element) -> Normal:
        """The same law with a square factor, once the columns have piled up."""
        count, columns = self.factor.shape
        if is_wide(self.factor):
            return self._narrowed(before, element)
        if columns <= 2 * count + 8:
            return self
        largest_first = np.argsort(-lengths(self.factor.T))
        factor = triangular(self.factor[:, largest_first])
        roundoff = self.roundoff + np.diag(16 * lengths(factor) ** 2)
        return self._replace(factor=factor, roundoff=roundoff)

    def _narrowed(self, before: Normal, element: Element) -> Normal:
        """A wide factor made triangular, and made floats if no direction is far sharper."""
        factor = wide_triangular(self.factor)
        floats = factor.astype(float)
        if (condition := whitened(floats, lengths(floats))) < _WELL_CONDITIONED:
            return Normal(self.mean, floats, self.roundoff, self.rel_error + condition, self.steps)
        transition = element.matrix[: element.outputs, : len(before.mean)]
        rounded = abs(transition) * (transition != np.rint(transition))
        added = whitened(floats, rounded @ lengths(before.factor.astype(float)))
        return self._replace(factor=factor, factor_error=self.factor_error + added)


NO_REALS = Normal(np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)))


def _corrected(roundoff: Floats, gain: Floats, rounding: Floats) -> Floats:
    """That of `x[:-1] - gain * x[-1]`, with room for what cancels, and new rounding."""
    half = roundoff[:-1] - gain[:, None] * roundoff[-1]
    result = half[:, :-1] - half[:, -1:] * gain
    result.flat[:: len(gain) + 1] += rounding * rounding + 8 * EPSILON * roundoff.diagonal()[:-1]
    return result
