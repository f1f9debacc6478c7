"""The Kalman filter as textbooks give it, at the precision of the current gmpy2 context."""

from functools import partialmethod
from unittest.mock import patch

import gmpy2
import numpy as np
from gmpy2 import mpfr

from sitcalc.evaluate.block import Settings


def wide(numbers):
    return np.vectorize(lambda number: mpfr(str(number)), otypes=[object])(numbers)


class Kalman:
    def __init__(self, means, deviations):
        self.mean, self.covariance = wide(means), np.diag(wide(deviations) ** 2)
        self.log_evidence = 0
        self.filtered, self._steps = [(self.mean, self.covariance)], []

    def move(self, transition, noise, shift=0):
        self.mean = transition @ self.mean + shift
        self.covariance = transition @ self.covariance @ transition.T + noise @ noise.T
        self._note(transition, 0, 0)

    def read(self, row, deviation, value):
        across = self.covariance @ row
        variance, miss = row @ across + wide(deviation) ** 2, wide(value) - row @ self.mean
        self.mean = self.mean + across * (miss / variance)
        self.covariance = self.covariance - np.outer(across, across) / variance
        self.log_evidence -= (miss**2 / variance + gmpy2.log(2 * gmpy2.const_pi() * variance)) / 2
        closed = np.eye(len(row), dtype=int) - np.outer(across, row) / variance
        self._note(closed, row * (miss / variance), np.outer(row, row) / variance)

    def _note(self, *step):
        self.filtered.append((self.mean, self.covariance))
        self._steps.append(step)

    @property
    def smoothed(self):
        """By the adjoint equations of Bryson and Frazier, as Bierman modified them."""
        slope, curvature, rows = 0 * self.mean, 0 * self.covariance, [self.filtered[-1]]
        for (mean, covariance), step in zip(self.filtered[-2::-1], self._steps[::-1], strict=True):
            closed, news, information = step
            slope, curvature = closed.T @ slope + news, closed.T @ curvature @ closed + information
            rows.append(
                (mean + covariance @ slope, covariance - covariance @ curvature @ covariance)
            )
        return rows[::-1]

    def question(self, weights, names):
        """A formula whose belief is not near 0 or 1, and that belief."""
        row = wide(weights)
        mean, deviation = row @ self.mean, gmpy2.sqrt(row @ self.covariance @ row)
        limit = float(mean + deviation / 2)
        belief = gmpy2.erfc((mean - wide(limit)) / deviation / gmpy2.sqrt(2)) / 2
        return f"{combination(weights, names)} =< {limit!r}", float(belief)


def combination(weights, names):
    return " + ".join(f"({w:.12f}) * {name}" for w, name in zip(weights, names, strict=True))


def batching(is_on):
    return patch.object(Settings, "__init__", partialmethod(Settings.__init__, batching=is_on))
