"""Moves under normal noise, the common case, worked out on a `Sheet` without halving panels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from sitcalc.evaluate.quadrature.panels.density import Density, Hole
from sitcalc.evaluate.quadrature.panels.masses import NOTHING, Mass
from sitcalc.evaluate.quadrature.panels.mesh import (
    DEEPEST_IN_FLOATS,
    NODES,
    ORDER,
    ROUNDING,
    RULE,
    TOLERANCE,
    WEIGHTS,
    Precision,
    quadrature_error,
)
from sitcalc.evaluate.quadrature.panels.moves import Move
from sitcalc.evaluate.quadrature.panels.sheets import MOST_SHEET_PANELS, Sheet, mixed, places
from sitcalc.terms.arrays import Floats

# In deviations of the noise: the width of a new panel, and the most for one of the source.
GRAIN = 6.5
_COARSEST = 9.0
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_CENTRED = NODES - 0.5


def diffused(
    moves: Sequence[tuple[Mass, Move]], precision: Precision, cuts: Sequence[float]
) -> tuple[Mass, Density] | None:
    """The sum of some moves, on panels that end at the first two `cuts`; None if it is not easy."""
    depth = precision.depth
    if depth > DEEPEST_IN_FLOATS:
        return None
    sources = [_source(mass, move) for mass, move in moves]
    unit = max([source.log for source in sources])
    if unit == NOTHING:
        return None
    holes, heavy = [Hole(-math.inf, math.inf, 3 - depth)], []
    low, high, finest = math.inf, -math.inf, math.inf
    for source, (mass, move) in zip(sources, moves, strict=True):
        if move.source:
            holes += move.holes(0.0, mass.most - unit)
        is_heavy = source.log > unit - depth + 2
        stray = max(mass.lost - mass.log + source.log, NOTHING if is_heavy else source.log)
        stray = stray if source.log > NOTHING else move.times(mass).lost
        if stray > NOTHING:
            holes.append(Hole(-math.inf, math.inf, stray - unit))
        if is_heavy:
            if not (reach := source.reach(unit - depth)):
                return None
            heavy.append(source)
            low, high, finest = min(low, reach[0]), max(high, reach[1]), min(finest, reach[2])
    if not (high - low) < MOST_SHEET_PANELS * GRAIN * finest:
        return None
    start, width = _lattice(low, high, GRAIN * finest, cuts)
    if (count := math.ceil((high - start) / width)) > MOST_SHEET_PANELS:
        return None
    table = np.zeros((2, count, ORDER))
    for source in heavy:
        source.add_to(table, start, width, unit)
    stop = start + count * width
    left = max([lost for low, _, lost in holes if low < start])
    right = max([lost for _, high, lost in holes if high > stop])
    # Weight that was lost may be anywhere by now.
    table[1] += math.exp(min(max([lost for _, _, lost in holes]), 300)) * 8 / (stop - start)
    holes = [Hole(-math.inf, start, left), Hole(stop, math.inf, right)]
    return Mass(unit), Sheet(start, width, table, holes, (-math.inf, math.inf))


def _lattice(low: float, high: float, width: float, cuts: Sequence[float]) -> tuple[float, float]:
    """The first edge, and the width, of panels that cover from `low` on."""
    inside = sorted({at for at in cuts if low - width < at < high + width}) or [0.0]
    if len(inside) > 1:
        gap = inside[1] - inside[0]
        width = gap / math.ceil(gap / width)
    return inside[0] - width * math.ceil((inside[0] - low) / width), width


def _source(mass: Mass, move: Move) -> _Atom | _Shifted | _Bent:
    lines, source = move.motion.lines, move.source
    if source is None:
        return _Atom(mass, *move.motion.at(0.0))
    if lines and not lines.widening and isinstance(source, Sheet):
        shift, slope, deviation = float(lines.shift), float(lines.slope), abs(float(lines.width))
        grains = abs(slope) / deviation * source.width / _COARSEST
        source = source.finer(math.ceil(grains * 1.2)) or source if grains > 1 else source
        return _Shifted(mass, source, shift, slope, deviation)
    return _Bent(mass, source, move)


def _blur(place: float, deviation: float) -> float:
    """The relative error that comes of rounding the nodes."""
    return ROUNDING * (16 + 4 * abs(place) / deviation)


class _Atom:
    """Each kind of source has the `log` of its weight.

    `reach` gives the ends between which it has more than exp(`least`), and the least deviation of
    its noise; or None if its panels are too coarse for that noise.
    """

    def __init__(self, mass: Mass, centre: float, spread: float) -> None:
        self.log, self.doubt, self.centre, self.deviation = (
            mass.log,
            mass.doubt,
            centre,
            abs(spread),
        )

    def reach(self, least: float) -> tuple[float, float, float] | None:
        radius = self.deviation * math.sqrt(2 * (self.log - least))
        return self.centre - radius, self.centre + radius, self.deviation

    def add_to(self, table: Floats, start: float, width: float, unit: float) -> None:
        scale = math.sqrt(0.5) / self.deviation
        gaps = places(table.shape[1]) * (width * scale) + (start - self.centre) * scale
        values = np.exp(self.log - unit - math.log(self.deviation * _ROOT_TWO_PI) - gaps * gaps)
        table[0] += values
        table[1] += values * (self.doubt + _blur(self.centre, self.deviation))


class _Shifted:
    """A sheet under an affine drift, with noise of one width.

    Between two panels at a distance d, the kernel exp(-(d + u - v)² / 2) is a product of a factor
    for the target u, one for the source v, and exp(-(u - v)² / 2), which is the same for all pairs.
    """

    def __init__(self, mass: Mass, sheet: Sheet, shift: float, slope: float, deviation: float):
        self.sheet, self.mass, self.deviation = sheet, mass, deviation
        self.step = slope * sheet.width
        self.first = shift + slope * sheet.start + self.step / 2
        self.crossing = self.step / deviation
        self.checks = np.abs(
            sheet.table[0].dot(_checks(int(4 * abs(self.crossing) + 0.5) / 4))
        ).tolist()
        self.total = sum([row[0] for row in self.checks])
        self.log = mass.log + math.log(self.total * sheet.width) if self.total > 0 else NOTHING

    def reach(self, least: float) -> tuple[float, float, float] | None:
        floor = self.total * math.exp(least - self.log)
        low, high, missed, heavy = math.inf, -math.inf, 0.0, []
        for at, (mean, a, b, c, d, e, f, g, h) in enumerate(self.checks):
            if mean > floor:
                heavy.append(at)
                missed += quadrature_error(mean, a + b, c + d) + quadrature_error(
                    mean, e + f, g + h
                )
                radius = abs(self.step) / 2 + self.deviation * math.sqrt(2 * math.log(mean / floor))
                centre = self.first + at * self.step
                low, high = min(low, centre - radius), max(high, centre + radius)
        self.missed = 2 * missed / self.total
        if not heavy or abs(self.crossing) > _COARSEST or not self.missed < TOLERANCE:
            return None
        self.rows = heavy[0], heavy[-1] + 1
        return low, high, self.deviation

    def add_to(self, table: Floats, start: float, width: float, unit: float) -> None:
        (first, last), deviation = self.rows, self.deviation
        apart, which, within, between = _pairs(
            width / deviation, self.crossing, table.shape[1], last - first
        )
        apart = apart + (start + width / 2 - self.first - first * self.step) / deviation
        factors = np.exp(apart * (within - 0.25 * apart)).take(which, axis=1)
        weights = self.sheet.table[:, first:last, None, :] * factors[0]
        sums = np.add.reduce(
            weights.reshape(-1, ORDER).dot(between).reshape(weights.shape) * factors[1], 1
        )
        doubt = self.mass.doubt + self.missed + _blur(self.first, deviation)
        table += mixed(sums, math.exp(self.log - unit) / (self.total * deviation), doubt)


@lru_cache(maxsize=128)
def _checks(crossing: float) -> Floats:
    """For a panel's mean, and how well it is resolved times a kernel at each of two places."""
    bumps = [np.exp(-(((_CENTRED - at) * crossing) ** 2) / 2) for at in (-0.15, 0.15)]
    return np.column_stack([WEIGHTS, *(bump[:, None] * RULE[:, 1:] for bump in bumps)])


@lru_cache(maxsize=128)
def _pairs(target: float, source: float, targets: int, sources: int) -> tuple[Any, ...]:
    """For panels of these widths: the distances, each pair's, the nodes, and the shared factor."""
    if target == source:
        apart = np.arange(1 - sources, targets) * target
        which = np.arange(targets) - np.arange(sources)[:, None] + sources - 1
    else:
        distances = np.arange(targets) * target - np.arange(sources)[:, None] * source
        apart, which = distances.ravel(), np.arange(distances.size).reshape(distances.shape)
    u, v = _CENTRED * target, _CENTRED * source
    between = np.exp(-((u - v[:, None]) ** 2) / 2) * (WEIGHTS[:, None] / _ROOT_TWO_PI)
    return apart[:, None], which, np.array([v, -u])[:, None, :], between


class _Bent:
    """Any density under any drift, with noise whose width may depend on the state."""

    def __init__(self, mass: Mass, source: Density, move: Move) -> None:
        self.mass, self.source, self.motion = mass, source, move.motion
        self.log = mass.log + source.mass.log

    def reach(self, least: float) -> tuple[float, float, float] | None:
        points, table = self.source.cloud()
        weights = table * math.exp(self.mass.log - self.log)
        centres, spread = self.motion.at(points)
        deviations = np.abs(spread) + np.zeros(centres.shape)
        radii = deviations * np.sqrt(2 * (self.log - least + np.log(weights[0])))
        rows = ~np.isnan(radii).all(axis=1)
        self.weights, self.centres, self.deviations = (
            weights[:, rows],
            centres[rows],
            deviations[rows],
        )
        finest = self.deviations.min(axis=1)
        if not rows.any() or not (np.ptp(self.centres, axis=1) <= _COARSEST * finest).all():
            return None
        bumps = np.exp(
            -(((self.centres - self.centres[:, ORDER // 2, None]) / self.deviations) ** 2) / 2
        )
        series = np.abs((self.weights[0] * bumps).dot(RULE)).T
        self.missed = 8 * float(
            quadrature_error(series[0], series[1] + series[2], series[3] + series[4]).sum()
        )
        low, high = np.fmin.reduce(centres - radii, None), np.fmax.reduce(centres + radii, None)
        return (float(low), float(high), float(finest.min())) if self.missed < TOLERANCE else None

    def add_to(self, table: Floats, start: float, width: float, unit: float) -> None:
        scales = (math.sqrt(0.5) / self.deviations).reshape(-1, 1)
        kernel = (start + width * places(table.shape[1]).ravel()) - self.centres.reshape(-1, 1)
        kernel *= kernel
        kernel *= -scales * scales
        weights = self.weights * (
            WEIGHTS * math.exp(self.log - unit) / _ROOT_TWO_PI / self.deviations
        )
        sums = weights.reshape(2, -1).dot(np.exp(kernel, out=kernel)).reshape(table.shape)
        table += sums
        table[1] += sums[0] * (self.mass.doubt + self.missed + _blur(start, width / GRAIN))
