"""A density on adjoining panels of one width, which most steps can handle in a few array operations.

Nothing here adapts. Each result is checked, and what fails the check is done the general way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from sitcalc.evaluate.arrays import Floats
from sitcalc.evaluate.panels.density import Density, Hole, Support
from sitcalc.evaluate.panels.masses import NOTHING, Mass
from sitcalc.evaluate.panels.mesh import (
    NODES,
    ORDER,
    ROUNDING,
    RULE,
    TOLERANCE,
    WEIGHTS,
    Interval,
    Panel,
    Precision,
    as_panels,
    quadrature_error,
)
from sitcalc.evaluate.panels.peaks import Exponents, probes, sharp_peaks


class Sheet(Density):
    """`table` has the density, then its absolute error, on panels of `width` from `start` on."""

    def __init__(
        self, start: float, width: float, table: Floats, holes: Sequence[Hole], support: Support
    ) -> None:
        self.start, self.width, self.table, self.count = start, width, table, table.shape[1]
        self.holes, self.support, self.corners = holes, support, {}

    @cached_property
    def panels(self) -> Sequence[Panel]:  # type: ignore[override]
        values = np.maximum(self.table[0], 1e-300)
        panels = as_panels(self.intervals, np.log(values), self.table[1] / values)
        return [panel for panel in panels if panel.mass > NOTHING]

    @cached_property
    def intervals(self) -> list[Interval]:
        edges = [self.start + self.width * at for at in range(self.count + 1)]
        for at, end in zip((0, -1), map(float, self.support), strict=True):
            edges[at] = end if abs(edges[at] - end) < 1e-9 * self.width else edges[at]
        return list(pairwise(edges))

    @property
    def points(self) -> Floats:
        return self.start + self.width * places(self.count)

    @property
    def mass(self) -> Mass:
        values, errors = self.table.dot(WEIGHTS).tolist()
        value, error = sum(values), sum(errors)
        lost = max([hole.lost for hole in self.holes]) if self.holes else NOTHING
        if not value > 1e-290:
            return Mass(NOTHING, 0.0, max(lost, math.log(error * self.width + 1e-290)))
        return Mass(math.log(value * self.width), error / value, lost)

    def with_lost_scaled(self, log: float) -> Density:
        holes = [Hole(low, high, lost + log) for low, high, lost in self.holes]
        return Sheet(self.start, self.width, self.table, holes, self.support)

    def _image(self, factor: float, offset: float, support: Support, holes: list[Hole]) -> Density:
        start = self.start if factor > 0 else self.start + self.count * self.width
        start, width = start * factor + offset, self.width * abs(factor)
        table = (self.table if factor > 0 else self.table[:, ::-1, ::-1]) / abs(factor)
        table[1] += table[0] * (16 * ROUNDING * (abs(start) / width + 1))
        return Sheet(start, width, table, holes, support)

    def _part(self, support: Support, precision: Precision) -> Density:
        low, high = float(support[0]), float(support[1])
        first, last = self._edge_at(low), self._edge_at(high)
        holes = [
            Hole(max(start, low), min(stop, high), lost)
            for start, stop, lost in self.holes
            if start < high and low < stop
        ]
        if first is None or last is None or (first == last and not holes):
            return super()._part(support, precision)
        if first == last:
            return Density([], holes, support, {})
        start = self.start + first * self.width
        if holes and holes[-1].high - holes[-1].low < 1e-9 * self.width:
            holes.pop()
        if holes and holes[0].high - holes[0].low < 1e-9 * self.width:
            holes.pop(0)
        return Sheet(start, self.width, self.table[:, first:last], holes, support)

    def _edge_at(self, point: float) -> int | None:
        place = (point - self.start) / self.width
        if not 0 < place < self.count:
            return 0 if place <= 0 else self.count
        edge = round(place)
        return edge if abs(place - edge) < 8 * ROUNDING * (edge + 1) else None

    def weighed(self, exponents: Exponents, precision: Precision) -> tuple[float, Density]:
        return self._weighed(exponents) or super().weighed(exponents, precision)

    def _weighed(self, exponents: Exponents) -> tuple[float, Sheet] | None:
        count, start, holes = self.count, self.start, self.holes
        is_open = bool(holes) and holes[0].low < start, bool(holes) and holes[-1].low > start
        template, first, last = _with_probes(count, is_open)
        points = start + self.width * template
        if is_open[0] and holes[0].low > -math.inf:
            points[:first] = probes(holes[0].low, start, 1.0)
        if is_open[1] and holes[-1].high < math.inf:
            points[last:] = probes(holes[-1].low, holes[-1].high, 1.0)
        seen = exponents(points)
        logs = seen[0][first:last]
        shift = float(logs[logs.argmax()])
        if not math.isfinite(shift) or sharp_peaks(exponents, points, seen):
            return None
        table = self.table * np.exp(logs - shift).reshape(count, ORDER)
        total = missed = 0.0
        for mean, a, b, c, d in np.abs(table[0].dot(RULE)).tolist():
            total += mean
            missed += quadrature_error(a + b, c + d)
        if not (total > 1e-30 and missed <= TOLERANCE * total):
            return None
        table[1] += table[0] * (missed / total + ROUNDING * (4 + abs(shift)))
        table /= total
        shift += math.log(total)
        weighed = []
        for low, high, lost in holes:
            logs = seen[0][:first] if low < start else seen[0][last:]
            top = float(logs[logs.argmax()])
            if not top < math.inf:
                return None
            weighed.append(Hole(low, high, lost + max(top - shift, -1e9)))
        return shift, Sheet(start, self.width, table, weighed, self.support)


@lru_cache(maxsize=128)
def places(count: int) -> Floats:
    """The nodes of `count` panels of width 1."""
    return np.arange(count)[:, None] + NODES


@lru_cache(maxsize=256)
def _with_probes(count: int, is_open: tuple[bool, bool]) -> tuple[Floats, int, int]:
    """The nodes, between probes of the open sides; and where the nodes start and stop."""
    before = probes(-math.inf, 0.0, count) if is_open[0] else np.empty(0)
    after = probes(count, math.inf, count) if is_open[1] else np.empty(0)
    points = np.concatenate([before, places(count).ravel(), after])
    return points, len(before), len(points) - len(after)
