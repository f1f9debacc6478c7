"""The Kalman filter in square-root form, with an account of its own rounding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.factors import (
    EPSILON,
    MOST_RATIO,
    Factor,
    is_wide,
    lengths,
    narrowed,
    reflected,
    triangular,
    wide_product,
)
from sitcalc.terms.arrays import Floats

LOG_ROOT_TAU = math.log(math.tau) / 2

_total = np.add.reduce


class Link(NamedTuple):
    """The rows of `matrix @ (x, noise) + offset`, for standard normal noise.

    The first `outputs` rows are the new coordinates. Each further row r weighs its world by
    exp(-r^2 / 2), except for the last `exact` ones, which are seen to be 0. `blur` is the error
    that each row has already, in units of `EPSILON`, as it does if it `is_joined` from many steps.
    """

    matrix: Floats
    offset: Floats
    outputs: int
    exact: int = 0
    blur: Floats | float = 0.0
    is_joined: bool = False


class Evidence(NamedTuple):
    log: float
    error: float


class Normal(NamedTuple):
    """The law of `mean + factor @ noise`. No covariance is formed, so none can cancel.

    Rounding is filtered like one more source of noise, whose covariance is `doubt`, in units of
    `EPSILON`: what the readings correct, it forgets too. The errors of the `steps` so far may all
    point one way, which by Cauchy and Schwarz makes their sum at most sqrt(steps) times as large.
    `skew` is the sum of the errors that are relative to the deviation in any direction.
    """

    mean: Floats
    factor: Factor
    doubt: Floats
    skew: float = 0.0
    steps: int = 0

    def through(self, link: Link) -> tuple[Normal, Evidence]:
        mean, factor, doubt, rounding, skew = self._mapped(link)
        doubt.flat[:: len(doubt) + 1] += rounding * rounding
        normal = Normal(mean, factor, doubt, skew, self.steps + 1)
        log = error = 0.0
        for done in range(len(link.offset) - link.outputs):
            normal, evidence = normal._given_last(is_exact=done < link.exact)
            log, error = log + evidence.log, error + evidence.error
        if is_wide(normal.factor):
            normal = normal._replace(skew=normal.skew + self._exposure(link, normal))
        return normal._tidied(), Evidence(log, error)

    def joint(self, matrix: Floats, offset: Any = 0.0) -> tuple[Floats, Floats, Floats]:
        """The mean and a factor of `matrix @ (x, noise) + offset`, and each row's error."""
        mean, factor, doubt, rounding, skew = self._mapped(Link(matrix, offset, len(matrix)))
        factor = np.asarray(factor, float)
        earlier = np.sqrt(abs(doubt.diagonal()) * self.steps)
        error = earlier + rounding + skew * np.sqrt(np.vecdot(factor, factor))
        return mean, factor, EPSILON * error

    def coordinate(self, place: int) -> tuple[Floats, Floats, Floats]:
        """As `joint` for a row that picks one coordinate, in which nothing can cancel."""
        mean, factor = self.mean[place : place + 1], self.factor[place : place + 1].astype(float)
        earlier = math.sqrt(abs(self.doubt.item(place, place)) * self.steps)
        error = earlier + abs(mean.item()) + (self.skew + 1) * math.hypot(*factor[0].tolist())
        return mean, factor, np.array([EPSILON * error])

    def only(self, places: Sequence[int]) -> Normal:
        kept = np.array(places, np.intp)
        return Normal(self.mean[kept], self.factor[kept], self.doubt[kept][:, kept], *self[3:])

    def _mapped(self, link: Link) -> tuple[Floats, Factor, Floats, Floats, float]:
        """The mean, the factor, the doubt from before, each row's new rounding, and the skew."""
        count = len(self.mean)
        transition = link.matrix[:, :count]
        sizes = abs(transition)
        factor, cancelled, skew = self._carried(transition, sizes, link.matrix[:, count:], link)
        rounding = sizes.dot(abs(self.mean)) + cancelled + (abs(link.offset) + link.blur)
        doubt = transition.dot(self.doubt).dot(transition.T)
        return transition.dot(self.mean) + link.offset, factor, doubt, rounding, self.skew + skew

    def _carried(
        self, transition: Floats, sizes: Floats, noise: Floats, link: Link
    ) -> tuple[Factor, Floats, float]:
        """The new factor, what cancelled in each row of it, and the worst share of a row that did.

        Floats do unless a row cancels, or a reading is far sharper than what was known before.
        """
        if not link.exact and not is_wide(self.factor):
            carried = transition.dot(self.factor)
            factor = np.concatenate([carried, noise], axis=1) if noise.size else carried
            left = _total(abs(factor), 1)
            whole = sizes.dot(_total(abs(self.factor), 1))
            if noise.size:
                whole += _total(abs(noise), 1)
            scales = [*left.tolist()[: link.outputs], *[1.0] * (len(left) - link.outputs)]
            ratios = [a / (b + 1e-300) for a, b in zip(whole.tolist(), scales, strict=True)]
            if (worst := max(ratios, default=0.0)) < MOST_RATIO:
                return factor, abs(whole - left), 1 + worst
        return *wide_product(transition, self.factor, noise), 1.0

    def _given_last(self, is_exact: bool) -> tuple[Normal, Evidence]:
        """The other coordinates, given a reading of 0 for the last one."""
        factor, along, spread = reflected(self.factor, 0.0 if is_exact else 1.0)
        if not 1e-150 < spread < 1e150:
            raise Unsuited("a deviation is out of the range of floats")
        surprise = float(self.mean[-1]) / spread
        shift = along * surprise
        doubt = _corrected(self.doubt, along / spread, shift)
        log = -surprise * surprise / 2 - math.log(spread) - (LOG_ROOT_TAU if is_exact else 0.0)
        drift = math.sqrt(abs(self.doubt[-1, -1]) * self.steps) / spread + self.skew
        error = 8 * EPSILON * ((1 + abs(surprise)) * drift + 2 * abs(log) + 2)
        skew = self.skew + 2 * abs(surprise)
        return Normal(self.mean[:-1] - shift, factor, doubt, skew, self.steps), Evidence(log, error)

    def _exposure(self, link: Link, after: Normal) -> float:
        """How far rounded coefficients may have turned the readings towards what stays vague.

        Those of `x - y` round alike, so they keep their direction.
        """
        sizes = np.abs(link.matrix[link.outputs : len(link.offset) - link.exact, : len(self.mean)])
        if not link.is_joined:
            largest = sizes.max(axis=1, initial=0.0, keepdims=True)
            sizes = sizes[((sizes > 0) & (sizes < largest)).any(axis=1)]
        vaguest = lengths(after.factor.astype(float)).max(initial=0.0)
        return float((sizes @ lengths(self.factor.astype(float)).clip(max=vaguest)).sum())

    def _tidied(self) -> Normal:
        """The same law with a square factor, once the columns have piled up."""
        count, columns = self.factor.shape
        if is_wide(self.factor):
            return self._replace(factor=narrowed(self.factor))
        if columns <= 2 * count + 8:
            return self
        largest_first = np.argsort(-lengths(self.factor.T))
        factor = triangular(self.factor[:, largest_first])
        return self._replace(factor=factor, doubt=self.doubt + np.diag(16 * lengths(factor) ** 2))


NOTHING = Normal(np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)))


def _corrected(doubt: Floats, gain: Floats, rounding: Floats) -> Floats:
    """The doubt of `x[:-1] - gain * x[-1]`, with room for what cancels, and new rounding."""
    half = doubt[:-1] - gain[:, None] * doubt[-1]
    result = half[:, :-1] - half[:, -1:] * gain
    result.flat[:: len(gain) + 1] += rounding * rounding + 8 * EPSILON * doubt.diagonal()[:-1]
    return result
