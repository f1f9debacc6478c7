"""A positive function on Gauss panels, which are halved until they resolve it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from sitcalc.evaluate.arrays import Floats, Integers
from sitcalc.evaluate.block import Unsuited
from sitcalc.limits import check_deadline

ORDER = 32
MOST_PANELS = 2000
TOLERANCE = 1e-12
ROUNDING = 2.0**-52

_ROOTS, _WEIGHTS = legendre.leggauss(ORDER)
NODES, WEIGHTS = (_ROOTS + 1) / 2, _WEIGHTS / 2
_TO_SERIES = np.linalg.inv(np.polynomial.chebyshev.chebvander(_ROOTS, ORDER - 1)).T
_LAST = _TO_SERIES[:, -2:].copy()

# Values times this give their mean, then their two last and two middle Chebyshev coefficients.
RULE = np.column_stack([WEIGHTS, _LAST, _TO_SERIES[:, ORDER // 2 - 1 : ORDER // 2 + 1]])

# The logarithm of a function at some points, and its doubt: a bound on the relative error.
Values = tuple[Floats, Floats]
Function = Callable[[Floats], Values]
Interval = tuple[float, float]


class Precision(NamedTuple):
    """What weighs less than exp(-`depth`) of the heaviest panel is left out.

    With `steepness`, a panel must be accurate at its low end too, where an outlier may look.
    """

    depth: float
    steepness: float

    def allowed(self, below: Any) -> Any:
        """The relative error that may be left this far below the peak."""
        return TOLERANCE * math.e ** (25 * (below / self.depth) ** 2)


class Panel(NamedTuple):
    """`mass` is the log of the integral and `doubt` its relative error.

    Between the nodes, the logarithm is interpolated, or the function itself if it `is_linear`, as
    near a zero. That adds the relative `error`; for a linear panel it is relative to the `top`.
    """

    low: float
    high: float
    logs: Floats
    doubts: Floats
    mass: float
    doubt: float
    top: float
    fall: float
    error: float
    is_linear: bool


def nodes(intervals: Sequence[Interval]) -> Floats:
    """A row for each interval."""
    ends = np.array(intervals)
    return ends[:, :1] + (ends[:, 1:] - ends[:, :1]) * NODES


def quadrature_error(tail: Any, middle: Any) -> Any:
    """Gauss's rule is exact to twice its order: extend the decay of the coefficients that far."""
    return tail * (tail / (middle + tail + 1e-300)) ** 2


def fit(
    function: Function,
    intervals: Sequence[Interval],
    precision: Precision,
    known: Values | None = None,
) -> tuple[list[Panel], list[Panel]]:
    """The panels that matter, in order, and those too light to keep.

    `known` is the function at the nodes of `intervals`.
    """
    kept: list[Panel] = []
    light: list[Panel] = []
    peak = -math.inf
    while intervals:
        check_deadline()
        judged = _judged(intervals, *(known or function(nodes(intervals))), precision.steepness)
        peak = max(peak, *(panel.mass for panel, _ in judged))
        intervals, known = [], None
        for panel, error in judged:
            below = peak - panel.mass
            if not below - min(0.02 * panel.fall, precision.depth) < precision.depth:
                light.append(panel)
            elif error <= precision.allowed(min(below, precision.depth)):
                kept.append(panel)
            else:
                middle = (panel.low + panel.high) / 2
                intervals += [(panel.low, middle), (middle, panel.high)]
        if len(kept) + len(intervals) > MOST_PANELS:
            raise Unsuited("a density is too rough for panels")
    floor = peak - precision.depth
    light += [panel for panel in kept if panel.mass < floor]
    return sorted([panel for panel in kept if panel.mass >= floor], key=_start), light


def as_panels(intervals: Sequence[Interval], logs: Floats, doubts: Floats) -> list[Panel]:
    """Panels with these values at their nodes, however well that resolves them."""
    return [panel for panel, _ in _judged(intervals, logs, doubts, 0.0)]


def _start(panel: Panel) -> float:
    return panel.low


def _judged(
    intervals: Sequence[Interval], logs: Floats, doubts: Floats, steepness: float
) -> list[tuple[Panel, float]]:
    """Each panel, with the error that halving it could remove."""
    tops = logs.max(axis=1)
    values = np.exp(logs - tops[:, None])
    columns = zip(
        intervals,
        tops.tolist(),
        logs.min(axis=1).tolist(),
        np.abs(values.dot(RULE)).tolist(),
        np.abs(logs.dot(_LAST)).tolist(),
        (values * doubts).dot(WEIGHTS).tolist(),
        strict=True,
    )
    judged = []
    for row, ((low, high), top, bottom, (mean, *series), of_logs, doubted) in enumerate(columns):
        if not top < math.inf:
            raise Unsuited("a weight is not finite")
        if top == -math.inf or high <= low:
            judged.append(
                (Panel(low, high, logs[row], doubts[row], -math.inf, 0, top, 0, 0, True), 0.0)
            )
            continue
        fall, tail = top - bottom, series[0] + series[1]
        summing = quadrature_error(tail, series[2] + series[3]) / mean
        in_logs = of_logs[0] + of_logs[1]
        in_values = tail / mean * math.exp(steepness * min(fall, 100))
        is_linear = not in_logs <= max(in_values, TOLERANCE)
        # The nodes are rounded, by much in a panel that is narrow for its distance from 0.
        reach = max(-low, high) / (high - low)
        noise = ROUNDING * (reach * (min(fall, 40) + 1) + abs(top) + 4)
        panel = Panel(
            low,
            high,
            logs[row],
            doubts[row] + (summing + noise),
            top + math.log(mean * (high - low)),
            doubted / mean + summing + noise,
            top,
            fall,
            2 * (tail + ROUNDING) if is_linear else 2 * in_logs,
            is_linear,
        )
        error = max(summing, in_values if is_linear else in_logs)
        is_stuck = reach > 1e11 or (summing < 4 * noise and panel.error < 16 * noise and fall < 20)
        judged.append((panel, 0.0 if is_stuck else error))
    return judged


class Interpolant:
    """Some panels as one function. A row of points lies in one panel."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        columns = [np.array(column) for column in zip(*panels, strict=True)]
        self.lows, self.highs, logs, self._doubts, _, _, self._tops, _, self._errors = columns[:9]
        self._is_linear = columns[9]
        relative = logs - self._tops[:, None]
        self._series = np.where(self._is_linear[:, None], np.exp(relative), relative) @ _TO_SERIES

    def __call__(self, points: Floats) -> Values:
        """At any points; there is nothing outside the panels."""
        column = points.reshape(-1, 1)
        which = np.maximum(self.lows.searchsorted(column[:, 0], "right") - 1, 0)
        inside = (self.lows[which] <= column[:, 0]) & (column[:, 0] <= self.highs[which])
        logs, doubts = np.full(column.shape, -math.inf), np.zeros(column.shape)
        logs[inside], doubts[inside] = self.within(which[inside], column[inside])
        return logs.reshape(points.shape), doubts.reshape(points.shape)

    def within(self, which: Integers, points: Floats) -> Values:
        lows = self.lows[which, None]
        place = (points - lows) / (self.highs[which, None] - lows)
        logs = _chebyshev(self._series[which].T[:, :, None], 2 * place - 1)
        errors, linear = self._errors[which, None], self._is_linear[which, None]
        if linear.any():
            values = np.maximum(logs, errors / 4)
            logs = np.where(linear, np.log(values), logs)
            errors = np.where(linear, errors / values, errors)
        ranks = np.arange(len(self.lows))[:, None]
        doubts = np.interp(which[:, None] + place, (ranks + NODES).ravel(), self._doubts.ravel())
        return logs + self._tops[which, None], doubts + errors


def _chebyshev(series: Floats, points: Floats) -> Floats:
    """Clenshaw's recurrence, in place: numpy's own makes three new arrays for each term."""
    twice = 2 * points
    last, before, spare = np.zeros((3, *points.shape))
    for coefficient in series[:0:-1]:
        np.multiply(twice, last, out=spare)
        spare -= before
        spare += coefficient
        last, before, spare = spare, last, before
    return points * last - before + series[0]
