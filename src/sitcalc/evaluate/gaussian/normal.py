"""The Kalman filter in square-root form, with an account of its own rounding."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.arrays import Floats
from sitcalc.evaluate.block import Unsuited

EPSILON = sys.float_info.epsilon
LOG_ROOT_TAU = math.log(math.tau) / 2


class Link(NamedTuple):
    """The rows of `matrix @ (x, noise) + offset`, for standard normal noise.

    The first `outputs` rows are the new coordinates. Each further row r weighs its world by
    exp(-r^2 / 2), except for the last `exact` ones, which are seen to be 0. `blur` is the error
    that each row has already, in units of `EPSILON`.
    """

    matrix: Floats
    offset: Floats
    outputs: int
    exact: int = 0
    blur: Floats | float = 0.0


class Evidence(NamedTuple):
    log: float
    error: float


class Normal(NamedTuple):
    """The law of `mean + factor @ noise`. No covariance is formed, so none can cancel.

    Rounding is filtered like one more source of noise, whose covariance is `doubt`, in units of
    `EPSILON`: what the readings correct, it forgets too. The errors of the `steps` so far may all
    point one way, which by Cauchy and Schwarz makes their sum at most sqrt(steps) times as large.
    """

    mean: Floats
    factor: Floats
    doubt: Floats
    steps: int

    def through(self, link: Link) -> tuple[Normal, Evidence]:
        normal = self._mapped(link)
        log = error = 0.0
        for done in range(len(link.offset) - link.outputs):
            normal, evidence = normal._given_last(is_exact=done < link.exact)
            log, error = log + evidence.log, error + evidence.error
        return normal._narrowed(), Evidence(log, error)

    def joint(self, matrix: Floats, offset: Floats | float = 0.0) -> tuple[Floats, Floats, Floats]:
        """The mean and a factor of `matrix @ (x, noise) + offset`, and how wrong each row may be."""
        mean, factor, doubt, steps = self._mapped(Link(matrix, np.asarray(offset), len(matrix)))
        variance = np.abs(doubt.diagonal()) + steps * np.einsum("ij,ij->i", factor, factor)
        return mean, factor, 2 * EPSILON * np.sqrt(steps * variance)

    def only(self, places: Sequence[int]) -> Normal:
        kept = np.array(places, np.intp)
        return Normal(self.mean[kept], self.factor[kept], self.doubt[kept][:, kept], self.steps)

    def _mapped(self, link: Link) -> Normal:
        count = len(self.mean)
        transition = link.matrix[:, :count]
        sizes = np.abs(transition)
        carried = transition @ self.factor
        cancelled = (sizes @ np.abs(self.factor) - np.abs(carried)).sum(axis=1)
        rounding = sizes @ np.abs(self.mean) + np.abs(link.offset) + cancelled + link.blur
        doubt = transition @ self.doubt @ transition.T
        doubt.flat[:: len(doubt) + 1] += rounding * rounding
        factor = np.concatenate([carried, link.matrix[:, count:]], axis=1)
        return Normal(transition @ self.mean + link.offset, factor, doubt, self.steps + 1)

    def _given_last(self, is_exact: bool) -> tuple[Normal, Evidence]:
        """The other coordinates, given a reading of 0 for the last one.

        A reflection turns all the noise in the reading into one column, which the reading then
        fixes. That column is the largest, so a vague prior is cut out rather than subtracted.
        """
        row, rest, own = self.factor[-1], self.factor[:-1], 0.0 if is_exact else 1.0
        entries = row.tolist()
        spread = math.hypot(own, *entries)
        if not 1e-150 < spread < 1e150:
            raise Unsuited("a deviation is out of the range of floats")
        largest = max(entries, key=abs, default=0.0)
        along = rest @ (row / spread)
        if abs(largest) > own:
            pivot = entries.index(largest)
            entries[pivot] = own
            sign = math.copysign(1.0, largest)
            share = (along + sign * rest[:, pivot]) / (spread + abs(largest))
            factor = rest - share[:, None] * row
            factor[:, pivot] = share * own
        else:
            share = along / (spread + own)
            factor = rest - share[:, None] * row
        surprise = float(self.mean[-1]) / spread
        shift = along * surprise
        rounding = np.abs(shift) + np.abs(share) * (math.hypot(*entries) * (1 + abs(surprise)))
        doubt = _corrected(self.doubt, along / spread, rounding)
        log = -surprise * surprise / 2 - math.log(spread) - (LOG_ROOT_TAU if is_exact else 0.0)
        drift = math.sqrt(abs(self.doubt[-1, -1]) * self.steps) / spread
        error = 2 * EPSILON * ((1 + abs(surprise)) * drift + 4 * abs(log) + 4)
        return Normal(self.mean[:-1] - shift, factor, doubt, self.steps), Evidence(log, error)

    def _narrowed(self) -> Normal:
        """The same law with a square factor, once the columns have piled up."""
        count, columns = self.factor.shape
        if columns <= 2 * count + 8:
            return self
        squares = self.factor * self.factor
        largest_first = np.argsort(-squares.sum(axis=0))
        factor = triangular(self.factor[:, largest_first])
        return Normal(self.mean, factor, self.doubt + np.diag(squares.sum(axis=1)), self.steps)


NOTHING = Normal(np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)), 0)


def triangular(factor: Floats) -> Floats:
    """A lower triangular factor of the same covariance; for a stack of factors, a stack."""
    return np.asarray(np.linalg.qr(factor.mT, mode="r")).mT


def _corrected(doubt: Floats, gain: Floats, rounding: Floats) -> Floats:
    """The covariance of `x[:-1] - gain * x[-1]`, with room for what cancels, and new noise."""
    half = doubt[:-1] - gain[:, None] * doubt[-1]
    result = half[:, :-1] - half[:, -1:] * gain
    result.flat[:: len(gain) + 1] += rounding * rounding + 8 * EPSILON * doubt.diagonal()[:-1]
    return result
