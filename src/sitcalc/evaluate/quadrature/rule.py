"""The one rule under all integrals: Gauss-Legendre on a panel, and the Chebyshev series there.

    ∫ f(x) dx = Σ weight * f(node),   f(x) = Σ c[k] T[k](2x - 1)   on [0, 1]

The errors of the sum and of the series are estimated from the decay of the coefficients, as in
Chebfun (Trefethen, Approximation Theory and Approximation Practice).
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre

from sitcalc.terms.arrays import Floats


class Rule:
    """Values at the `nodes` times `to_series` give their coefficients.

    Values times `summary` give their mean, and then their two last and two middle coefficients.
    """

    def __init__(self, order: int) -> None:
        roots, weights = legendre.leggauss(order)
        self.order, self.nodes, self.weights = order, (roots + 1) / 2, weights / 2
        self.to_series = np.linalg.inv(chebyshev.chebvander(roots, order - 1)).T
        telling = self.to_series[:, [-2, -1, order // 2 - 1, order // 2]]
        self.summary = np.column_stack([self.weights, telling])
        # To the series of the integral from the start of the panel.
        self.to_primitive = chebyshev.chebint(self.to_series, lbnd=-1, scl=0.5, axis=1)

    def sums(self, values: Floats) -> tuple[Floats, Floats]:
        """For each row, its integral and the error of that."""
        mean, a, b, c, d = abs(values @ self.summary).T
        return mean, quadrature_error(mean, a + b, c + d)

    def interpolation_error(self, tail: Any, middle: Any) -> Any:
        """Twice the next two coefficients, if the decay from the middle two goes on."""
        return 2 * tail * (tail / (middle + tail + 1e-300)) ** (4 / self.order)

    def tails(self, masses: Floats) -> Floats:
        """For values times weights, twice the next coefficient."""
        sizes = abs(masses @ (self.summary[:, 1:] / self.weights[:, None]))
        tail, middle = sizes[..., 0] + sizes[..., 1], sizes[..., 2] + sizes[..., 3]
        return 2 * tail * (tail / (tail + middle + 1e-300)) ** (2 / self.order)


@cache
def gauss(order: int) -> Rule:
    return Rule(order)


# Tuning: the nodes of a panel, unless kinks keep the panels narrow anyway.
RULE = gauss(32)
ORDER, NODES, WEIGHTS = RULE.order, RULE.nodes, RULE.weights


def quadrature_error(mean: Any, tail: Any, middle: Any) -> Any:
    """Gauss's rule is exact to twice its order: extend the decay of the coefficients that far.

    A decay that has slowed since the middle shows a singularity, and then the tail is the error.
    """
    decay = (tail / (middle + tail + 1e-300)) ** 2
    slowed = decay * decay * mean
    return tail * (4 * decay + slowed / (tail + slowed + 1e-300))


def series_at(series: Floats, points: Floats) -> Floats:
    """For many points, Clenshaw's recurrence in place: numpy's own allocates for each term."""
    if points.size < 256:
        waves = np.cos(np.multiply.outer(np.arange(len(series)), np.arccos(np.clip(points, -1, 1))))
        return np.einsum("k...,k...->...", series, waves)
    twice = 2 * points
    last, before, spare = np.zeros((3, *np.broadcast_shapes(series.shape[1:], points.shape)))
    for coefficient in series[:0:-1]:
        np.multiply(twice, last, out=spare)
        spare -= before
        spare += coefficient
        last, before, spare = spare, last, before
    return points * last - before + series[0]
