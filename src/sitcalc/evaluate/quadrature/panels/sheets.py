"""A density on adjoining panels of one width, which most steps handle in a few array operations.

Nothing here adapts. Each result is checked, and what fails the check is done the general way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.quadrature.panels.density import Density, Hole, Support, weighed_holes
from sitcalc.evaluate.quadrature.panels.masses import NOTHING, Mass
from sitcalc.evaluate.quadrature.panels.mesh import (
    NODES,
    ORDER,
    ROUNDING,
    RULE,
    TO_SERIES,
    TOLERANCE,
    WEIGHTS,
    Interval,
    Panel,
    Precision,
    Values,
    as_panels,
    chebyshev,
    fit,
    interpolation_error,
    quadrature_error,
)
from sitcalc.evaluate.quadrature.panels.peaks import (
    BETWEEN_ENDS,
    Exponents,
    probes,
    sharp_peaks,
    with_ends,
)
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats

MOST_SHEET_PANELS = 100
_MOST_FACTORS = 8
_MOST_APART = 3
_UNDERFLOW = 1e-290
# The most relative error that new panels may add, and their least width against the old.
_INTERPOLATED = 10 * TOLERANCE
_SLIVER = 1e-3


class _Product(NamedTuple):
    """A sheet that was weighed, as the sheet before times its `factors`.

    Nodes that sum such a product well may be too few to interpolate it. With each factor go its
    shift, and the slope and the start of the line that undoes the exact moves since.
    """

    base: Sheet
    factors: tuple[tuple[Exponents, float, float, float], ...]
    precision: Precision

    def at(self, points: Floats) -> Values:
        logs, doubts = self.base.at(points)
        for exponents, shift, slope, start in self.factors:
            logs = logs + (exponents(start + slope * points)[0] - shift)
            doubts = doubts + ROUNDING * abs(shift)
        return logs, doubts

    def image(self, factor: float, offset: float) -> _Product:
        base = self.base._image(factor, offset, (-math.inf, math.inf), [])
        factors = tuple(
            (exponents, shift, slope / factor, start - slope * offset / factor)
            for exponents, shift, slope, start in self.factors
        )
        return _Product(base, factors, self.precision)


class Sheet(Density):
    """`table` has the density, then its absolute error, on panels of `width` from `start` on."""

    product: _Product | None = None

    def __init__(
        self, start: float, width: float, table: Floats, holes: Sequence[Hole], support: Support
    ) -> None:
        self.start, self.width, self.table, self.count = start, width, table, table.shape[1]
        self.holes, self.support, self.corners = holes, support, {}

    @remembered
    def panels(self) -> Sequence[Panel]:
        values = np.maximum(self.table[0], _UNDERFLOW)
        known = np.log(values), np.minimum((self.table[1] + _UNDERFLOW) / values, 1e200)
        if self.product:
            kept, light = fit(self.product.at, self._grid(), self.product.precision, known)
            panels = sorted(kept + light, key=lambda panel: panel.low)
        else:
            panels = as_panels(self._grid(), *known)
        return [panel for panel in panels if panel.mass > NOTHING]

    def _grid(self) -> list[Interval]:
        edges = [self.start + self.width * at for at in range(self.count + 1)]
        for at, end in zip((0, -1), map(float, self.support), strict=True):
            edges[at] = end if abs(edges[at] - end) < 1e-9 * self.width else edges[at]
        return list(pairwise(edges))

    def cloud(self) -> tuple[Floats, Floats]:
        return self.start + self.width * places(self.count), self.table * self.width

    @property
    def mass(self) -> Mass:
        values, errors = self.table.dot(WEIGHTS).tolist()
        value, error = sum(values), sum(errors)
        lost = max([hole.lost for hole in self.holes]) if self.holes else NOTHING
        if not value > _UNDERFLOW:
            return Mass(NOTHING, 0.0, max(lost, math.log(error * self.width + _UNDERFLOW)))
        return Mass(math.log(value * self.width), error / value, lost)

    def with_lost_scaled(self, log: float) -> Density:
        holes = [Hole(low, high, lost + log) for low, high, lost in self.holes]
        return self._inheriting(Sheet(self.start, self.width, self.table, holes, self.support))

    def _inheriting(self, part: Sheet) -> Sheet:
        part.product = self.product
        return part

    def _image(self, factor: float, offset: float, support: Support, holes: list[Hole]) -> Sheet:
        start = self.start if factor > 0 else self.start + self.count * self.width
        start, width = start * factor + offset, self.width * abs(factor)
        table = (self.table if factor > 0 else self.table[:, ::-1, ::-1]) / abs(factor)
        table[1] += table[0] * (16 * ROUNDING * (abs(start) / width + 1))
        image = Sheet(start, width, table, holes, support)
        image.product = self.product and self.product.image(factor, offset)
        return image

    def _part(self, support: Support, precision: Precision) -> Density:
        low, high = float(support[0]), float(support[1])
        first, last = self._edge_at(low), self._edge_at(high)
        holes = [
            Hole(max(start, low), min(stop, high), lost)
            for start, stop, lost in self.holes
            if start < high and low < stop
        ]
        if first is None or last is None:
            return self._between(support, holes) or super()._part(support, precision)
        if first == last and not holes:
            return super()._part(support, precision)
        if first == last:
            return Density([], holes, support, {})
        start = self.start + first * self.width
        if holes and holes[-1].high - holes[-1].low < 1e-9 * self.width:
            holes.pop()
        if holes and holes[0].high - holes[0].low < 1e-9 * self.width:
            holes.pop(0)
        return self._inheriting(Sheet(start, self.width, self.table[:, first:last], holes, support))

    def _between(self, support: Support, holes: list[Hole]) -> Sheet | None:
        start = max(float(support[0]), self.start)
        length = min(float(support[1]), self.start + self.count * self.width) - start
        if not length > _SLIVER * (abs(start) + self.width):
            return None
        count = math.ceil(length / self.width)
        return self._anew(start, length / count, count, holes, support)

    def _edge_at(self, point: float) -> int | None:
        place = (point - self.start) / self.width
        if not 0 < place < self.count:
            return 0 if place <= 0 else self.count
        edge = round(place)
        return edge if abs(place - edge) < 8 * ROUNDING * (edge + 1) else None

    def weighed(self, exponents: Exponents, precision: Precision) -> tuple[float, Density]:
        base, factors, _ = self.product or (self, (), precision)
        for parts in (1, 3, 9) if len(factors) < _MOST_FACTORS else ():
            sheet = self.finer(parts) if parts > 1 else self
            if sheet and (weighed := sheet._weighed(exponents)):
                shift, sheet = (
                    weighed[0],
                    weighed[1]._trimmed(precision) if parts > 1 else weighed[1],
                )
                sheet.product = _Product(base, (*factors, (exponents, shift, 1.0, 0.0)), precision)
                return shift, sheet
        return super().weighed(exponents, precision)

    def finer(self, parts: int) -> Sheet | None:
        """With each panel in equal parts, unless that loses digits or takes too many."""
        if self.count * parts > 2 * MOST_SHEET_PANELS:
            return None
        return self._anew(
            self.start, self.width / parts, self.count * parts, self.holes, self.support
        )

    def _anew(
        self, start: float, width: float, count: int, holes: Sequence[Hole], support: Support
    ) -> Sheet | None:
        """On other panels within these, unless that loses digits."""
        series, errors, is_linear, doubts = self._series
        at = ((start - self.start) + width * places(count).ravel()) / self.width
        which = np.minimum(at.astype(int), self.count - 1)
        found = chebyshev(series.take(which, axis=1), 2 * (at - which) - 1)
        errors, is_linear = errors.take(which), is_linear.take(which)
        values = np.where(is_linear, np.maximum(found, errors / 4), np.exp(found))
        errors = np.where(is_linear, errors, errors * values)
        if not errors.sum() <= _INTERPOLATED * values.sum():
            return None
        doubt = np.interp(at, places(self.count).ravel(), doubts)
        errors += values * (doubt + 16 * ROUNDING * (abs(start) / self.width + 1))
        table = np.array([values, errors]).reshape(2, count, ORDER)
        return self._inheriting(Sheet(start, width, table, holes, support))

    @remembered
    def _series(self) -> tuple[Floats, Floats, Any, Floats]:
        """For each panel a series, its error, and whether it is of values or logs; then doubts."""
        values = np.maximum(self.table[0], _UNDERFLOW)
        both = np.array([np.log(values), values]).reshape(-1, ORDER)
        mean, a, b, c, d = np.abs(both.dot(RULE)).T
        in_logs, in_values = (interpolation_error(a + b, c + d) + 4 * ROUNDING * mean).reshape(
            2, -1
        )
        is_linear = (in_logs > TOLERANCE) & (in_logs * mean[self.count :] > in_values)
        chosen = np.where(is_linear[:, None], values, both[: self.count])
        errors = np.where(is_linear, in_values, in_logs)
        return (
            chosen.dot(TO_SERIES).T,
            errors,
            is_linear,
            np.fmin(self.table[1] / values, 1e200).ravel(),
        )

    def _trimmed(self, precision: Precision) -> Sheet:
        masses = self.table.dot(WEIGHTS).sum(axis=0) * self.width
        least = masses.max() * math.exp(-precision.depth)
        if not 0 < least < math.inf:
            return self
        first, last = (masses > least).nonzero()[0][[0, -1]].tolist()
        start = self.start + first * self.width
        table = self.table[:, first : last + 1]
        return _sheet(start, self.width, table, self.holes, self.support, math.log(least) + 1)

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
        peaks, stop = sharp_peaks(exponents, points, seen), start + count * self.width
        if not math.isfinite(shift) or (peaks and any(start < at < stop for at in peaks)):
            return None
        table = self.table * np.exp(logs - shift).reshape(count, ORDER)
        total = missed = 0.0
        for mean, a, b, c, d in np.abs(table[0].dot(RULE)).tolist():
            total += mean
            missed += quadrature_error(mean, a + b, c + d)
        if not (total > 1e-30 and missed <= TOLERANCE * total):
            return None
        doubt = missed / total + ROUNDING * (4 + abs(shift))
        table = mixed(table, 1 / total, doubt)
        table[1] += _UNDERFLOW / total
        shift += math.log(total)
        sides = [seen[0][:first] if low < start else seen[0][last:] for low, _, _ in holes]
        tops = [float(side[side.argmax()]) for side in sides]
        holes = weighed_holes(holes, tops, exponents, peaks, shift)
        return shift, Sheet(start, self.width, table, holes, self.support)


def mixed(table: Floats, factor: float, doubt: float) -> Floats:
    """A table times `factor`, with this much more relative error."""
    mixing = np.array(((factor, 0.0), (factor * doubt, factor)))
    return mixing.dot(table.reshape(2, -1)).reshape(table.shape)


def are_apart(densities: Sequence[Density]) -> bool:
    """Whether they are a few sheets side by side, which cost more to join than to keep."""
    if not 1 < len(densities) <= _MOST_APART or not all(isinstance(d, Sheet) for d in densities):
        return False
    return all(a[1] <= b[0] for a, b in pairwise(sorted(d.support for d in densities)))


def stacked(parts: Sequence[tuple[Mass, object]], support: Support) -> tuple[Mass, Density] | None:
    """The sum of sheets whose panels line up, and of densities that have no panels."""
    densities = [(mass, part) for mass, part in parts if isinstance(part, Density)]
    sheets = [(m, part) for m, part in densities if isinstance(part, Sheet) and m.log > NOTHING]
    if not sheets or len(densities) < len(parts):
        return None
    if any(m.log > NOTHING and not isinstance(d, Sheet) and d.panels for m, d in densities):
        return None
    start, width = min([sheet.start for _, sheet in sheets]), sheets[0][1].width
    offsets = [(sheet.start - start) / width for _, sheet in sheets]
    count = max([round(at) + sheet.count for at, (_, sheet) in zip(offsets, sheets, strict=True)])
    if count > MOST_SHEET_PANELS or any(sheet.width != width for _, sheet in sheets):
        return None
    unit, table = max([mass.log for mass, _ in sheets]), np.zeros((2, count, ORDER))
    for at, (mass, sheet) in zip(offsets, sheets, strict=True):
        if abs(at - round(at)) > 64 * ROUNDING or mass.log < unit - 300:
            return None
        scaled = sheet.table * math.exp(mass.log - unit)
        scaled[1] += scaled[0] * (mass.doubt + 256 * ROUNDING)
        table[:, round(at) : round(at) + sheet.count] += scaled
    lost = max([mass.times(part.mass).lost for mass, part in densities]) - unit
    if not table[0].all() or lost > 0:
        return None
    table[1] += math.exp(lost) * 8 / (count * width)
    return Mass(unit), _sheet(start, width, table, [], support, lost)


def _sheet(
    start: float,
    width: float,
    table: Floats,
    earlier: Sequence[Hole],
    support: Support,
    lost: float,
) -> Sheet:
    """With a hole on each side where the panels end short of the support."""
    holes = []
    for low, high in (
        (float(support[0]), start),
        (start + width * table.shape[1], float(support[1])),
    ):
        if high - low > 1e-9 * width:
            inherited = [hole.lost for hole in earlier if hole.low < high and low < hole.high]
            holes.append(Hole(low, high, max([lost, *inherited])))
    return Sheet(start, width, table, holes, support)


@lru_cache(maxsize=128)
def places(count: int) -> Floats:
    """The nodes of `count` panels of width 1."""
    return np.arange(count)[:, None] + NODES


@lru_cache(maxsize=256)
def _with_probes(count: int, is_open: tuple[bool, bool]) -> tuple[Floats, int, int]:
    """The nodes, between ends or probes of open sides; and where the nodes start and stop."""
    inside = with_ends(places(count).ravel(), 0.0, count)
    before = probes(-math.inf, 0.0, count) if is_open[0] else inside[:2]
    after = probes(count, math.inf, count) if is_open[1] else inside[-2:]
    points = np.concatenate([before, inside[BETWEEN_ENDS], after])
    return points, len(before), len(points) - len(after)
