"""Adds densities up, on new panels that follow their weight.

The error is that of the parts and of `fit`. What earlier steps cut off becomes an even density of
error, and a feature that the panels miss shows in the total mass, which is known beforehand.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.densities.density import (
    LOST_DENSITY,
    Density,
    Hole,
    Spacing,
    divided,
    uncovered,
)
from sitcalc.evaluate.quadrature.densities.mesh import MOST_PANELS, Interval, Precision, Values, fit
from sitcalc.evaluate.quadrature.densities.moves import Move
from sitcalc.evaluate.quadrature.densities.prediction import Prediction, predicted
from sitcalc.evaluate.weights import EPSILON, NOTHING, Weight, log_sum
from sitcalc.terms.arrays import Floats

# Tolerance: more missing weight than this is no rounding: later evidence may favour the place where
# it was.
_FEATURE = 1e-10

Addend = tuple[Weight, Density | Move]
_Term = tuple[Weight, Density | Prediction]


def summed(
    parts: Sequence[Addend], precision: Precision, cuts: Sequence[float]
) -> list[tuple[Weight, Density]]:
    """One density for each stretch of the line on which there are worlds. Panels end at `cuts`."""
    terms = [(mass, predicted(p, precision) if isinstance(p, Move) else p) for mass, p in parts]
    groups: list[list[_Term]] = []
    reached = -math.inf
    for part in sorted(terms, key=lambda part: part[1].support[0]):
        low, high = part[1].support
        if low > reached or not groups:
            groups.append([])
        groups[-1].append(part)
        reached = max(reached, high)
    return [_sum(group, precision, cuts) for group in groups]


def _sum(
    parts: Sequence[_Term], precision: Precision, cuts: Iterable[float]
) -> tuple[Weight, Density]:
    mass, first = parts[0]
    if len(parts) == 1 and isinstance(first, Density) and mass.lost == NOTHING:
        return mass, first
    support = first.support[0], max([part.support[1] for _, part in parts])
    wholes = [mass.times(part.mass) for mass, part in parts]
    unit = max([whole.log for whole in wholes])
    unit = unit if unit > NOTHING else max(whole.lost for whole in wholes)
    plain = [(m, part) for m, part in parts if isinstance(part, Density) and m.lost == NOTHING]
    if len(plain) == len(parts) and all(
        a.support[1] == b.support[0] for (_, a), (_, b) in pairwise(plain)
    ):
        return Weight(unit), _adjoined(plain, unit, precision)
    holes: list[Hole] = []
    kinks: dict[float, int] = {}
    heavy: list[_Term] = []
    for (mass, part), whole in zip(parts, wholes, strict=True):
        low, high = map(float, part.support)
        holes += [Hole(hole.low, hole.high, hole.lost + mass.most - unit) for hole in part.holes]
        holes.append(Hole(low, high, mass.lost + part.mass.most - unit))
        if whole.log < unit - precision.depth:
            holes.append(Hole(low, high, whole.log - unit))
            continue
        heavy.append((mass.scaled(-unit), part))
        for at, order in [*part.kinks.items(), (low, 0), (high, 0)]:
            if support[0] < at < support[1]:
                kinks[at] = min(order, kinks.get(at, order))
    kinks = _apart(kinks, float(support[0]), float(support[1]))
    spacings = [spacing for _, part in heavy for spacing in part.spacings]
    intervals = _intervals(spacings, float(support[0]), float(support[1]), [*kinks, *cuts])
    lost = max([hole.lost for hole in holes])
    window = sum([high - low for low, high in intervals])
    function = _Sum(heavy, lost + math.log(LOST_DENSITY / window) if intervals else NOTHING)
    panels, light = fit(function, intervals, precision)
    kinks = {at: order for at, order in kinks.items() if _is_within(at, intervals)}
    density = Density(panels, uncovered(panels, support, holes, light), support, kinks)
    # Weight is conserved, so a feature that the panels have missed shows in the total.
    due = log_sum([mass.log + part.mass.log for mass, part in heavy])
    missing = abs(density.mass.log - due) - density.mass.rel_error if heavy else 0.0
    if missing > _FEATURE:
        return Weight(unit, 0.0, unit + due + math.log(4 * missing)), density
    return Weight(unit, 4 * missing if missing > 64 * EPSILON else 0.0), density


def _adjoined(
    parts: Sequence[tuple[Weight, Density]], unit: float, precision: Precision
) -> Density:
    """Densities that lie end to end keep their panels."""
    panels = [
        p.scaled(mass.log - unit, mass.rel_error) for mass, part in parts for p in part.panels
    ]
    holes = [Hole(*h[:2], h.lost + mass.log - unit) for mass, part in parts for h in part.holes]
    kept = [panel for panel in panels if panel.mass > -precision.depth]
    light = [panel for panel in panels if panel.mass <= -precision.depth]
    kinks = {at: order for _, part in parts for at, order in part.kinks.items()}
    kinks |= {float(part.support[0]): 0 for _, part in parts[1:]}
    support = parts[0][1].support[0], parts[-1][1].support[1]
    return Density(kept, uncovered(kept, support, holes, light), support, kinks)


def _apart(kinks: dict[float, int], low: float, high: float) -> dict[float, int]:
    """Kinks that differ only by rounding are one."""
    kept: dict[float, int] = {}
    last = low
    for at, order in sorted(kinks.items()):
        if min(at - last, high - at) > 32 * EPSILON * abs(at):
            kept[last := at] = order
        elif last in kept:
            kept[last] = min(order, kept[last])
    return kept


def _is_within(at: float, intervals: Sequence[Interval]) -> bool:
    return bool(intervals) and intervals[0][0] < at < intervals[-1][1]


class _Sum:
    """Weight that was lost may be anywhere by now, so a density of exp(`floor`) is error.

    Error goes forward through the same moves and readings as the weight. What is left of it in the
    end is what a backward pass would find at the edges of all the windows.
    """

    def __init__(self, parts: Sequence[_Term], floor: float) -> None:
        self.parts, self.floor = parts, floor

    def __call__(self, points: Floats) -> Values:
        values, errors = [], []
        for mass, part in self.parts:
            logs, rel_errors = part.at(points)
            values.append(logs + mass.log)
            errors.append(rel_errors + mass.rel_error)
        logs, rel_errors = values[0], errors[0]
        if len(values) > 1:
            stacked = np.array(values)
            top = np.maximum(stacked.max(axis=0), -1e300)
            shares = np.exp(stacked - top)
            whole = shares.sum(axis=0)
            logs, rel_errors = top + np.log(whole), (shares * errors).sum(axis=0) / (whole + 1e-300)
        return logs, np.fmin(rel_errors + np.exp(self.floor - logs), 1e200)


def _intervals(
    spacings: list[Spacing], low: float, high: float, cuts: list[float]
) -> list[Interval]:
    """Intervals that cover the spacings between two ends, each as wide as its spacings allow."""
    covered: list[list[float]] = []
    for spacing in sorted(spacings):
        if covered and spacing.low <= covered[-1][1] + 1e-13 * abs(spacing.low):
            covered[-1][1] = max(covered[-1][1], spacing.high)
        else:
            covered.append([spacing.low, spacing.high])
    return [
        interval
        for start, stop in covered
        if max(start, low) < min(stop, high)
        for ends in divided(max(start, low), min(stop, high), cuts)
        for interval in pairwise(_edges(spacings, *ends))
    ]


def _edges(spacings: list[Spacing], at: float, stop: float) -> list[float]:
    edges = [at]
    while at < stop:
        # A finer spacing ahead is met exactly, as a wide panel would not notice that it covers it.
        ahead = min([s.low for s in spacings if s.low - at > s.width], default=stop)
        step = min([s.width for s in spacings if s.high > at >= s.low - s.width], default=math.inf)
        count = math.ceil((stop - at) / max(step, 1e-13 * abs(at)) - 0.02)
        at = min(at + (stop - at) / count if count > 1 else stop, ahead)
        edges.append(at)
        if len(edges) > MOST_PANELS:
            raise Unsuited("a noise has detail that is too fine for its whole width")
    return edges
