"""Many smooth factors of one draw as one Chebyshev interpolant of the sum of their logarithms.

A value of it costs the same however many readings there were, and a later reading is added to it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.quadrature.integration.factors import (
    VISIBLE,
    Factor,
    Tables,
    at_points,
    columns,
)
from sitcalc.evaluate.quadrature.integration.kronrod import EXCESS, NODES, WEIGHTS, joined, taken
from sitcalc.evaluate.quadrature.integration.quadratics import LogQuadratic
from sitcalc.evaluate.quadrature.integration.regions import Span
from sitcalc.evaluate.roots import subdivide
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import to_float

# Tuning: the nodes of a panel, the most panels, the rows to try first, and the size of an array.
_ORDER, _MOST_PANELS, _FEW, _BATCH = 32, 64, 12, 2**15
_ANGLES = np.pi * (np.arange(_ORDER) + 0.5) / _ORDER
_SHARES = (1 + np.cos(_ANGLES)) / 2
_TO_SERIES = np.cos(np.outer(_ANGLES, np.arange(_ORDER))) * ([1] + [2] * (_ORDER - 1)) / _ORDER
_TO_BEND = chebyshev.chebder(np.eye(_ORDER), 2).T
# Tolerance: the last coefficients on a panel may be this share of its values, which rounding moves
# as much.
_ROUNDOFF = 8 * EPSILON
# Tolerances: differences of logarithms: what the Kronrod rule resolves on a panel, and what does
# not count.
_GENTLE, _NEGLIGIBLE = 30.0, 55.0


class Curve:
    """`logs` has the sums of the first `counts` rows of each factor, at each panel's nodes."""

    def __init__(self, low: Floats, high: Floats, logs: Any, counts: Mapping[Factor, int]) -> None:
        self.low, self.high, self.logs, self.counts = low, high, logs, counts
        self._series = _series(logs)
        self._bend = (abs(self._series @ _TO_BEND).sum(axis=1) * 4 / (high - low) ** 2).max()

    def covers(self, low: float, high: float) -> bool:
        return bool(self.low[0] <= low and high <= self.high[-1])

    def __call__(self, x: Floats) -> Floats:
        panel = np.maximum(self.low.searchsorted(x, "right") - 1, 0)
        place = np.clip(2 * (x - self.low[panel]) / (self.high - self.low)[panel] - 1, -1, 1)
        waves = np.cos(np.arccos(place)[..., None] * np.arange(_ORDER))
        return np.einsum("...k,...k", waves, self._series[panel])

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
        """The least and the greatest value on each cell, and how far it may bulge."""
        ends, bulge = self(np.stack([low, high])), self._bend * (high - low) ** 2 / 8
        return ends.min(axis=0) - bulge, ends.max(axis=0) + bulge, bulge

    def mass(self, quadratic: LogQuadratic, span: Span) -> Weight | None:
        """Its integral times a log-quadratic, if a few equal panels resolve the peak."""
        centre, slope, curvature = quadratic
        start, width, bend = to_float(span.low), span.width, self._bend + abs(curvature)

        def logs_at(x: Floats) -> Floats:
            return self(x) + (x - centre) * (slope - curvature * (x - centre) / 2)

        for count in (1, 16, 16, 16, 16) if width > 0 else ():
            step = width / count
            ends = logs_at(start + step * np.arange(count + 1))
            bulge, top = bend * step**2 / 8, float(ends.max())
            (kept,) = np.nonzero(np.maximum(ends[:-1], ends[1:]) + bulge > top - _NEGLIGIBLE)
            fall = abs(np.diff(ends)[kept]).max()
            if 8 * bulge + fall < _GENTLE:
                x = start + step * (kept[:, None] + NODES)
                scaled = np.exp(logs_at(x) - top)
                area = float((scaled @ WEIGHTS).sum())
                swing = abs(np.diff(scaled)).sum() * abs(x).max() / step
                error = (abs(scaled @ EXCESS).sum() + EPSILON * swing) / area
                error += roundoff(self(x.ravel()[scaled.argmax()])) + 4 * EPSILON * abs(top)
                return Weight(top + math.log(area) + math.log(step), float(error))
            if len(kept) < count:
                start, width = start + step * kept[0], step * (kept[-1] + 1 - kept[0])
        return None


def roundoff(values: Floats) -> Floats:
    """How far values of a curve may be off."""
    return 4 * _ROUNDOFF * (abs(values) + 25)


class _Panels(NamedTuple):
    low: Floats
    high: Floats
    logs: Any
    is_fine: Any


def curve_of(tables: Tables, low: float, high: float, old: Curve | None) -> Curve | None:
    """For tables that go on from those of `old`. None if it would take too many panels."""
    if not (old and old.covers(low, high)):
        # A few rows show cheaply how many panels all will need.
        few = {kind: table[:_FEW] for kind, table in tables.items()}
        first = _tried(few, *subdivide(np.array([low]), np.array([high]), 4), 0.0)
        if not (old := _refined(few, first, _MOST_PANELS // 2)):
            return None
    new = {kind: table[old.counts.get(kind, 0) :] for kind, table in tables.items()}
    if not any(map(len, new.values())):
        return old
    return _refined(tables, _tried(new, old.low, old.high, old.logs), _MOST_PANELS)


def _refined(tables: Tables, panels: _Panels, most: int) -> Curve | None:
    while not panels.is_fine.all():
        rough = ~panels.is_fine
        if len(rough) + rough.sum() > most:
            return None
        finer = _tried(tables, *subdivide(panels.low[rough], panels.high[rough], 2), 0.0)
        panels = joined(taken(panels, panels.is_fine), finer)
    low, high, logs, _ = taken(panels, panels.low.argsort())
    return Curve(low, high, logs, {kind: len(table) for kind, table in tables.items()})


def _tried(tables: Tables, low: Floats, high: Floats, start: Any) -> _Panels:
    """A panel is fine if its series has converged, and no peak can hide between its nodes."""
    points = low[:, None] + (high - low)[:, None] * _SHARES
    logs, is_fine = np.zeros(points.shape, np.longdouble) + start, np.ones(len(low), bool)
    step = max(1, _BATCH // points.size)
    for kind, table in tables.items():
        (draw,) = kind.draws
        cells = {name: (c, c) for name, c in columns(table[:, None]).items()} | {draw: (low, high)}
        for least, most in kind.feature_bounds(cells):
            is_fine &= np.atleast_2d(most - least <= VISIBLE).all(axis=0)
        for first in range(0, len(table), step):
            check_deadline()
            rows = table[first : first + step, None, None]
            values = kind.values(at_points({draw: points}) | columns(rows))[0]
            logs += np.broadcast_to(values, (len(rows), *points.shape)).sum(axis=0)
    sizes = abs(logs) + 25
    is_fine &= sizes.max(axis=1) < 4 * sizes.min(axis=1)
    is_fine &= abs(_series(logs)[:, -4:]).max(axis=1) < _ROUNDOFF * sizes.min(axis=1)
    return _Panels(low, high, logs, is_fine)


def _series(logs: Any) -> Floats:
    mean = logs.mean(axis=1)
    series = (logs - mean[:, None]).astype(float) @ _TO_SERIES
    series[:, 0] += mean
    return series
