"""The density of a smooth function of a real, which need not be affine or monotone.

    q(y) = p(x) / |f'(x)|   at y = f(x), on each stretch where f is monotone

The error is that of interpolating p and of fitting q, whose mass must come to that of p.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate import breaks
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.densities.density import Density, End, Hole, uncovered
from sitcalc.evaluate.quadrature.densities.mesh import Precision, Values, fit
from sitcalc.evaluate.quadrature.densities.origins import X
from sitcalc.terms import Term, value_of
from sitcalc.terms.arrays import ArrayFunction, Floats, on_arrays
from sitcalc.terms.values import Fault

# A density, and the function that takes its points back to where they came from.
Image = tuple[Density, Callable[[Floats], Floats]]

# Tolerance: a slope that is 0 this far from a zero too has only underflowed.
_BESIDE = np.array([-1e-3, 1e-3])


def pushed_forward(density: Density, term: Term, precision: Precision) -> list[Image]:
    """One for each stretch on which `term` is monotone."""
    low, high = density.support
    slope = derivative(term, X)
    poles = [piece.low for piece in breaks.split([term], X, low, high)]
    # Where a slope merely underflows, it is 0 on a whole stretch.
    turns = [
        at
        for at in breaks.zeros_of(slope, X, low, high)
        if np.all(on_arrays(slope, {X: float(at) + (1 + abs(float(at))) * _BESIDE}))
    ]
    if any(map(density.matters_at, turns)):
        raise Unsuited("a function of a real value has a maximum or minimum within the belief")
    ends = sorted({*poles, *turns, high})
    parts = (density.cut(start, stop, precision) for start, stop in pairwise(ends))
    maps = [_Monotone(part, term, slope) for part in parts if part]
    return [(own.image(precision), own.preimage) for own in maps]


class _Monotone:
    def __init__(self, source: Density, term: Term, slope: Term) -> None:
        self.source, self.term = source, term
        self._both = ArrayFunction([term, slope])
        inside = source.points[0, 0] if source.panels else float(breaks.inside(*source.support))
        steepness = self._at(np.float64(inside))[1]
        if not abs(steepness) > 0:
            raise Unsuited("a function of a real value is too flat to tell its direction")
        self.turn = 1 if steepness > 0 else -1

    def image(self, precision: Precision) -> Density:
        source = self.source
        limits = [self._limit(side) for side in (0, 1)]
        support = min(limits), max(limits)
        holes = [Hole(-math.inf, math.inf, source.mass.lost)]
        if not source.panels:
            return Density([], uncovered([], support, holes, []), support, {})
        edges = np.clip(
            self._at(np.array(source.intervals))[0], float(support[0]), float(support[1])
        )
        if not np.isfinite(edges).all():
            raise Unsuited("a function of a real value has a pole within the belief")
        intervals = [(low, high) for low, high in np.sort(edges).tolist() if low < high]
        panels, light = fit(self._pulled_back, intervals, precision)
        kinks = {float(self._at(np.float64(at))[0]): n for at, n in source.kinks.items()}
        image = Density(panels, uncovered(panels, support, holes, light), support, kinks)
        if not abs(image.mass.log - source.mass.log) <= 4 * image.mass.rel_error + 1e-11:
            raise Unsuited("a function of a real value makes its density too sharp to be tabulated")
        return image

    def _at(self, points: Any) -> list[Floats]:
        return [column + 0 * points for column in self._both({X: points})]

    def _limit(self, side: int) -> End:
        """The value at an end of the support, or what it tends to there."""
        end = self.source.support[side]
        if not isinstance(end, float):
            with suppress(Fault):
                return breaks.rational(value_of(self.term, {X: end}))
        limit = float(self._both({X: np.float64(end)})[0])
        if math.isnan(limit):
            box = np.float64(self.source.support[0]), np.float64(self.source.support[1])
            bounds = IntervalFunction([self.term])({X: box})[0]
            far = float(self._both({X: np.float64(math.copysign(1e30, end))})[0])
            limit = float(bounds[side if self.turn > 0 else 1 - side])
            if not isinstance(end, float) or not abs(far) > 1e10:
                raise Unsuited("the range of a function of a real value is not known")
        return limit if math.isinf(limit) else mpq(limit)

    def preimage(self, targets: Floats) -> Floats:
        panels = self.source.panels
        lows, highs = np.full(targets.shape, panels[0].low), np.full(targets.shape, panels[-1].high)
        points = (lows + highs) / 2
        for attempt in range(200):
            values, slopes = self._at(points)
            is_past = (values - targets) * self.turn > 0
            lows, highs = np.where(is_past, lows, points), np.where(is_past, points, highs)
            newton = points - (values - targets) / slopes
            is_safe = (lows <= newton) & (newton <= highs) & (attempt % 4 != 3)
            if (
                np.abs(newton - points) <= 1e-14 * np.abs(points) + 1e-15 * np.abs(targets / slopes)
            ).all():
                break
            points = np.where(is_safe, newton, (lows + highs) / 2)
        return np.clip(newton, lows, highs)

    def _pulled_back(self, targets: Floats) -> Values:
        points = self.preimage(targets)
        logs, rel_errors = self.source.at(points)
        return logs - np.log(np.abs(self._at(points)[1])), rel_errors + 1e-14
