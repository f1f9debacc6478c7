"""A positive function on Gauss panels, which are halved until they resolve it.

A panel has the function's logarithm at the nodes of the `rule`. Values between those come from the
series of the logarithm or, near a zero, of the function. A light panel need only interpolate well,
so the far tails take few panels.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.rule import NODES, RULE, WEIGHTS, quadrature_error, series_at
from sitcalc.evaluate.weights import EPSILON, NOTHING
from sitcalc.terms.arrays import Floats, Integers

# Limit: the panels of one density.
MOST_PANELS = 2000
# Tolerance: the relative error of a panel near the peak.
TOLERANCE = 3e-13

# Limit: a panel is not halved once it is this many of its widths away from 0.
_NARROWEST = 1e11
# Tolerance: a panel whose logarithm falls by less than this hides nothing at its ends.
_STEEP = 200
# Tuning: a panel whose logarithm falls by less owes its error to something other than its width.
GENTLE = 10
# Tolerance: between its nodes, the logarithm may rise by this share of its fall over the panel.
_BETWEEN = 0.02

_BEYOND = NODES[0] / (NODES[1] - NODES[0])

# The logarithm of a function at some points, and a bound on its relative error.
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
    """`mass` is the log of the integral and `rel_error` its relative error.

    Between the nodes, the logarithm is interpolated, or the function itself if it `is_linear`, as
    near a zero. That adds the relative `error`; for a linear panel it is relative to the `top`.
    """

    low: float
    high: float
    logs: Floats
    rel_errors: Floats
    mass: float
    rel_error: float
    top: float
    fall: float
    error: float
    is_linear: bool

    @property
    def room(self) -> float:
        """A panel this many times as wide still sees what this one holds, however faint."""
        return 2.0 if self.fall > 2 else 4.0 if self.fall > 1e-12 else 1e300

    def share(self, peak: float) -> float:
        """At most this share of the mass exp(`peak`) may hide here, even between the nodes."""
        return math.exp(min(self.mass + _BETWEEN * self.fall - peak, 0))

    def scaled(self, log: float, rel_error: float) -> Panel:
        low, high, logs, rel_errors, mass, own, top = self[:7]
        return Panel(
            low,
            high,
            logs + log,
            rel_errors + rel_error,
            mass + log,
            own + rel_error,
            top + log,
            *self[7:],
        )


def nodes(intervals: Sequence[Interval]) -> Floats:
    """A row for each interval."""
    ends = np.array(intervals)
    return ends[:, :1] + (ends[:, 1:] - ends[:, :1]) * NODES


def in_parts(intervals: Sequence[Interval], counts: Sequence[int]) -> list[Interval]:
    """Each interval in its count of equal parts."""
    return [
        part
        for (low, high), count in zip(intervals, counts, strict=True)
        for part in pairwise([*(low + (high - low) * at / count for at in range(count)), high])
    ]


def equal_parts(lows: Floats, widths: Floats, counts: Integers) -> tuple[Integers, Floats]:
    """The same for many intervals: which of them each part is of, and where it starts."""
    rows = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    return rows, lows[rows] + widths[rows] / counts[rows] * ranks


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
    peak, before = -math.inf, [math.inf] * len(intervals)
    while intervals:
        check_deadline()
        judged = _judged(intervals, *(known or function(nodes(intervals))), precision.steepness)
        peak = max(peak, *(panel.mass for panel, *_ in judged))
        earlier, intervals, before, known = before, [], [], None
        for (panel, error, summing), parent in zip(judged, earlier, strict=True):
            below = max(peak - panel.mass - _hidden(panel), 0)
            # Halving does not help against the errors of the values themselves.
            is_noise = parent < 2 * max(error, summing) and max(panel.error, summing) < 8 * (
                panel.rel_error - summing
            )
            if not below - min(_BETWEEN * panel.fall, precision.depth) < precision.depth:
                light.append(panel)
            elif is_noise or (
                error <= precision.allowed(min(below, precision.depth))
                and summing * panel.share(peak) <= TOLERANCE
            ):
                kept.append(panel)
            else:
                middle = (panel.low + panel.high) / 2
                intervals += [(panel.low, middle), (middle, panel.high)]
                before += [max(error, summing)] * 2
        if len(kept) + len(intervals) > MOST_PANELS:
            raise Unsuited("a density has too many peaks or kinks to be tabulated")
    floor = peak - precision.depth
    light += [panel for panel in kept if panel.mass < floor]
    return sorted([panel for panel in kept if panel.mass >= floor], key=_start), light


def _hidden(panel: Panel) -> float:
    """The log of how far a steep panel may rise between its outermost node and its end."""
    if panel.fall < _STEEP:
        return 0.0
    logs = panel.logs
    pairs = (logs[0], logs[1]), (logs[-1], logs[-2])
    rises = [end + (end - inner) * _BEYOND - panel.top for end, inner in pairs if inner > NOTHING]
    return float(max([0.0, *rises]))


def as_panels(intervals: Sequence[Interval], logs: Floats, rel_errors: Floats) -> list[Panel]:
    """Panels with these values at their nodes, however well that resolves them."""
    return [panel for panel, *_ in _judged(intervals, logs, rel_errors, 0.0)]


def _start(panel: Panel) -> float:
    return panel.low


def _judged(
    intervals: Sequence[Interval], logs: Floats, rel_errors: Floats, steepness: float
) -> list[tuple[Panel, float, float]]:
    """Each panel, with the error that halving it could remove, and that of its sum alone."""
    tops = logs.max(axis=1)
    if not tops.max() < math.inf:
        raise Unsuited("a likelihood is too large or too small for floats")
    values = np.exp(logs - tops[:, None])
    columns = zip(
        intervals,
        tops.tolist(),
        (tops - logs.min(axis=1)).tolist(),
        np.abs(values.dot(RULE.summary)).tolist(),
        np.abs(logs.dot(RULE.summary)).tolist(),
        (values * rel_errors).dot(WEIGHTS).tolist(),
        strict=True,
    )
    judged = []
    for row, ((low, high), top, fall, (mean, a, b, c, d), of_logs, abs_error) in enumerate(columns):
        if top == NOTHING or high <= low:
            judged.append(
                (
                    Panel(low, high, logs[row], rel_errors[row], NOTHING, 0, top, 0, 0, True),
                    0.0,
                    0.0,
                )
            )
            continue
        summing = quadrature_error(mean, a + b, c + d) / mean
        of_values = RULE.interpolation_error(a + b, c + d) + 4 * EPSILON
        in_values = of_values / mean * math.exp(steepness * min(fall, 100))
        in_logs = RULE.interpolation_error(of_logs[1] + of_logs[2], of_logs[3] + of_logs[4])
        is_linear = not in_logs <= max(in_values, TOLERANCE, 4 * EPSILON * of_logs[0])
        between = of_values if is_linear else in_logs
        # A weak singularity hides behind a smooth part that decays faster, until both are resolved.
        unresolved = (of_values / mean if is_linear else in_logs) / 4
        summing = max(summing, unresolved)
        # The nodes are rounded, by much in a panel that is narrow for its distance from 0.
        distance = max(-low, high) / (high - low)
        noise = EPSILON * (distance * (min(fall, 40) + 1) + abs(top) + 4)
        if distance > _NARROWEST:
            summing = min(1.0, 64 * of_values / mean)
        mass, rel_error = top + math.log(mean * (high - low)), abs_error / mean + summing + noise
        # A steep panel may be summed roughly while it is light, and still have good values.
        nodal = rel_errors[row] + (noise + (summing if is_linear or fall < GENTLE else unresolved))
        panel = Panel(low, high, logs[row], nodal, mass, rel_error, top, fall, between, is_linear)
        is_stuck = distance > _NARROWEST or (
            summing < 4 * noise and between < 16 * noise and fall < 20
        )
        error = in_values if is_linear else in_logs * (in_logs > 4 * noise)
        judged.append((panel, 0.0, 0.0) if is_stuck else (panel, error, summing))
    return judged


class Interpolant:
    """Some panels as one function. A row of points lies in one panel."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        columns = [np.array(column) for column in zip(*panels, strict=True)]
        self.lows, self.highs, logs, rel_errors, _, _, self._tops, _, self._errors = columns[:9]
        self._is_linear = columns[9]
        relative = logs - self._tops[:, None]
        # Near a zero a relative error may be vast, so a linear panel takes the absolute one.
        rel_errors = rel_errors * np.where(self._is_linear[:, None], np.exp(relative), 1)
        ranks = np.arange(len(panels))[:, None]
        self._log_rel_errors = (ranks + NODES).ravel(), np.log(np.fmax(rel_errors, 1e-300)).ravel()
        self._series = (
            np.where(self._is_linear[:, None], np.exp(relative), relative) @ RULE.to_series
        )

    def __call__(self, points: Floats) -> Values:
        """At any points; there is nothing outside the panels."""
        column = points.reshape(-1, 1)
        which = np.maximum(self.lows.searchsorted(column[:, 0], "right") - 1, 0)
        inside = (self.lows[which] <= column[:, 0]) & (
            column[:, 0] <= self.highs[which] + 4 * EPSILON * np.abs(column[:, 0])
        )
        logs, rel_errors = np.full(column.shape, -math.inf), np.zeros(column.shape)
        logs[inside], rel_errors[inside] = self.within(which[inside], column[inside])
        return logs.reshape(points.shape), rel_errors.reshape(points.shape)

    def within(self, which: Integers, points: Floats) -> Values:
        lows = self.lows[which, None]
        place = (points - lows) / (self.highs[which, None] - lows)
        logs = series_at(self._series[which].T[:, :, None], 2 * place - 1)
        errors, linear = self._errors[which, None], self._is_linear[which, None]
        among_nodes = which[:, None] + np.clip(place, NODES[0], NODES[-1])
        rel_errors = np.exp(np.interp(among_nodes, *self._log_rel_errors)) + errors
        if linear.any():
            values = np.maximum(logs, errors / 4)
            logs = np.where(linear, np.log(values), logs)
            rel_errors = np.where(linear, rel_errors / values, rel_errors)
        return logs + self._tops[which, None], rel_errors
