"""The density of one real value: panels where its weight is, and a bound on what is elsewhere.

    p'(x) = p(x) L(x) on [low, high]

is the update step. Its error is that of interpolating p and of fitting p', and each hole is weighed
by the most that L is seen to have in it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import inside
from sitcalc.evaluate.quadrature.densities.mesh import (
    GENTLE,
    TOLERANCE,
    Interpolant,
    Interval,
    Panel,
    Precision,
    Values,
    as_panels,
    fit,
    nodes,
)
from sitcalc.evaluate.quadrature.densities.peaks import (
    BETWEEN_ENDS,
    PROBES,
    Exponents,
    probes,
    sharp_peaks,
    with_ends,
)
from sitcalc.evaluate.quadrature.rule import (
    ORDER,
)
from sitcalc.evaluate.weights import EPSILON, NOTHING, Weight, log_sum
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats

# A rational, or an infinite float. Whether any world is left must not depend on rounding.
End = Any
Support = tuple[End, End]

# Tolerance: a part that is narrower than this share of its place takes its width from exact ends.
_SLIVER = 1e-7
# Tolerance: weight that was lost is taken to have at most this many times its mean density.
LOST_DENSITY = 8.0


class Hole(NamedTuple):
    """A part of the support without panels. It has weight, at most exp(`lost`)."""

    low: float
    high: float
    lost: float


class Spacing(NamedTuple):
    """A stretch on which panels should start out no wider than `width`."""

    low: float
    high: float
    width: float


@dataclass(eq=False)
class Density:
    """It is positive on `support`, which `panels` and `holes` cover between them.

    At each of the `kinks`, the derivative of the order given may jump. `formula` is the
    logarithm, as long as that is known without interpolation.
    """

    panels: Sequence[Panel]
    holes: Sequence[Hole]
    support: Support
    kinks: Mapping[float, int]
    formula: Callable[[Floats], Floats] | None = None

    @remembered
    def mass(self) -> Weight:
        log = log_sum([panel.mass for panel in self.panels])
        rel_error = sum([panel.rel_error * math.exp(panel.mass - log) for panel in self.panels])
        return Weight(log, rel_error, max([hole.lost for hole in self.holes], default=NOTHING))

    @remembered
    def intervals(self) -> list[Interval]:
        return [(panel.low, panel.high) for panel in self.panels]

    @property
    def extent(self) -> float:
        return self.panels[-1].high - self.panels[0].low if self.panels else 0.0

    @property
    def hull(self) -> Interval:
        """Where it has panels, or else some point of it."""
        return (self.panels[0].low, self.panels[-1].high) if self.panels else (self.centre,) * 2

    @property
    def centre(self) -> float:
        """A point where there is weight."""
        if not self.panels:
            return float(inside(*self.support))
        heaviest = max(self.panels, key=lambda panel: panel.mass)
        return (heaviest.low + heaviest.high) / 2

    @remembered
    def points(self) -> Floats:
        return nodes(self.intervals)

    @remembered
    def outline(self) -> Floats:
        """`points`, with the first and the last of each panel moved out to its ends."""
        points = self.points.copy()
        points[:, [0, -1]] = self.intervals
        return points

    @remembered
    def values(self) -> Values:
        """At `points`."""
        return np.array([p.logs for p in self.panels]), np.array(
            [p.rel_errors for p in self.panels]
        )

    @remembered
    def interpolant(self) -> Interpolant:
        return Interpolant(self.panels)

    @property
    def spacings(self) -> list[Spacing]:
        return [Spacing(p.low, p.high, (p.high - p.low) * p.room / 2) for p in self.panels]

    def at(self, points: Floats) -> Values:
        if not self.panels:
            return np.full(points.shape, NOTHING), np.zeros(points.shape)
        if self.formula is None:
            return self.interpolant(points)
        logs, (low, high) = self.formula(points), self.support
        if low > -math.inf or high < math.inf:
            logs = np.where((float(low) <= points) & (points <= float(high)), logs, NOTHING)
        return logs, np.zeros(points.shape)

    def height(self, point: float) -> Weight:
        """The density at one point of the support."""
        logs, rel_errors = self.at(np.array([point]))
        lost = [hole.lost + 8 for hole in self.holes if hole.low <= point <= hole.high]
        return Weight(float(logs[0]), float(rel_errors[0]), max(lost, default=NOTHING))

    def matters_at(self, point: End) -> bool:
        low, high = self.support
        return low <= point <= high and self.height(float(point)).log > self.mass.log - 30

    def sample(self, count: int, random: np.random.Generator) -> Floats:
        """By rejection, under steps that follow the density from node to node."""
        ends = np.array(self.intervals)
        edges = np.column_stack([ends[:, 0], self.points, ends[:, 1]])
        logs = np.pad(self.values[0], [(0, 0), (1, 1)], mode="edge")
        roofs = (np.maximum(logs[:, 1:], logs[:, :-1]) + 0.7).ravel()
        starts, widths = edges[:, :-1].ravel(), np.diff(edges).ravel()
        shares = np.exp(roofs - roofs.max()) * widths
        found = np.empty(0)
        while len(found) < count:
            cells = random.choice(len(shares), min(3 * count, 100_000), p=shares / shares.sum())
            points = starts[cells] + widths[cells] * random.random(len(cells))
            is_kept = random.random(len(cells)) < np.exp(self.at(points)[0] - roofs[cells])
            found = np.append(found, points[is_kept])
        return found[:count]

    def without_formula(self) -> Density:
        """A formula grows with each factor, so it is kept only for the length of a step."""
        return Density(self.panels, self.holes, self.support, self.kinks) if self.formula else self

    def cut(self, low: End, high: End, precision: Precision) -> Density | None:
        """The part between two ends, if there is any."""
        support = max(low, self.support[0]), min(high, self.support[1])
        if support[0] >= support[1]:
            return None
        return self if support == self.support else self._part(support, precision)

    def _part(self, support: Support, precision: Precision) -> Density:
        start, stop = float(support[0]), float(support[1])
        if stop - start < _SLIVER * abs(start) and (sliver := self._sliver(support)):
            return sliver
        whole = [p for p in self.panels if start <= p.low and p.high <= stop]
        crossed = [
            (max(p.low, start), min(p.high, stop))
            for p in self.panels
            if p.low < start < p.high or p.low < stop < p.high
        ]
        # A panel that was summed roughly, as it was light, may be among the heaviest of the part.
        peak = max([p.mass for p in whole], default=NOTHING)
        is_rough = [p.fall > GENTLE and p.rel_error * p.share(peak) > 8 * TOLERANCE for p in whole]
        crossed += [(p.low, p.high) for p in compress(whole, is_rough)]
        whole = [p for p, again in zip(whole, is_rough, strict=True) if not again]
        parts, light = fit(self.at, crossed, precision)
        panels = sorted(whole + parts, key=lambda panel: panel.low) if parts else whole
        kinks = {at: order for at, order in self.kinks.items() if start < at < stop}
        holes = uncovered(panels, support, self.holes, light)
        return Density(panels, holes, support, kinks, self.formula)

    def _sliver(self, support: Support) -> Density | None:
        """Floats do not know the width of so narrow a part, but its exact ends do."""
        start = float(support[0])
        stop = max(float(support[1]), math.nextafter(start, math.inf))
        logs, rel_errors = self.at(nodes([(start, stop)]))
        logs = logs + math.log(float(support[1] - support[0]) / (stop - start) or math.ulp(0.0))
        if not logs.min() > NOTHING or np.ptp(logs) > 1e-3:
            return None
        (panel,) = as_panels([(0.0, stop - start)], logs, rel_errors)
        return Density([panel._replace(low=start, high=stop)], [], support, {})

    def moved(self, slope: End, shift: End) -> Density:
        """The density of `slope * x + shift`."""
        if slope == 1 and shift == 0:
            return self
        factor, offset, turn = float(slope), float(shift), 1 if slope > 0 else -1
        low, high = (affine_end(end, slope, shift) for end in self.support[::turn])
        holes = [Hole(*image(*hole[:2], factor, offset), hole.lost) for hole in self.holes[::turn]]
        stretch, inner = math.log(abs(factor)), self.formula

        def moved(p: Panel) -> Panel:
            low, high = image(p.low, p.high, factor, offset)
            roundoff = EPSILON * max(-low, high) / (high - low) * (min(p.fall, 8) + 1)
            logs, rel_errors = p.logs[::turn] - stretch, p.rel_errors[::turn] + roundoff
            return Panel(
                low, high, logs, rel_errors, p.mass, p.rel_error + roundoff, p.top - stretch, *p[7:]
            )

        # What rounding has left between two edges that are one may vanish again.
        kept = [p for p in self.panels if p.low * factor + offset != p.high * factor + offset]
        if len(kept) < len(self.panels):
            if not self.mass.log - log_sum(p.mass for p in kept) < 64 * EPSILON:
                raise Unsuited("a real value is known too precisely for floats to move it")
            kept = [panel.scaled(0.0, 64 * EPSILON) for panel in kept]
        kinks = {at * factor + offset: order for at, order in self.kinks.items()}
        formula = inner and (lambda points: inner((points - offset) / factor) - stretch)
        return Density(list(map(moved, kept[::turn])), holes, (low, high), kinks, formula)

    def with_lost_scaled(self, log: float) -> Density:
        """Only weight that was lost in earlier steps is scaled."""
        if self.formula:
            return self
        holes = [hole._replace(lost=hole.lost + log) for hole in self.holes]
        return Density(self.panels, holes, self.support, self.kinks, self.formula)

    def weighed(
        self, exponents: Exponents, rounding: Callable[[Floats], Any], precision: Precision
    ) -> tuple[float, Density]:
        """Times a smooth, positive weight: the log of a factor, and a density of mass near 1.

        `rounding` bounds the error in the log of the weight.
        """
        holes, peaks, at_nodes = self._probed(exponents)
        if not self.panels:
            return 0.0, Density([], holes, self.support, self.kinks)
        if not at_nodes.max() > NOTHING:
            return NOTHING, self
        known = self.values[0] + at_nodes, self.values[1] + rounding(self.points)
        intervals = self.intervals
        if peaks:
            intervals = [piece for ends in intervals for piece in divided(*ends, peaks)]
            shift = float((self.at(at := nodes(intervals))[0] + _whole(exponents, at)).max())
        else:
            shift = float(known[0].max())
        shift = shift if abs(shift) > 8 and shift > NOTHING else 0.0

        def product(points: Floats) -> Values:
            logs, rel_errors = self.at(points)
            rel_errors = rel_errors + (rounding(points) + EPSILON * abs(shift))
            return logs + (_whole(exponents, points) - shift), rel_errors

        if shift:
            known = known[0] - shift, known[1] + EPSILON * abs(shift)
            holes = [Hole(low, high, lost - shift) for low, high, lost in holes]
        panels, light = fit(product, intervals, precision, None if peaks else known)
        inner = self.formula
        formula = inner and (lambda points: inner(points) + (_whole(exponents, points) - shift))
        holes = uncovered(panels, self.support, holes, light) if light else holes
        return shift, Density(panels, holes, self.support, self.kinks, formula)

    def _probed(self, exponents: Exponents) -> tuple[list[Hole], list[float], Floats]:
        """The holes once weighed, points around the weight's sharp peaks, its log at the nodes."""
        scale = self.extent or 1.0
        within = np.empty(0)
        if self.panels:
            within = with_ends(self.points.ravel(), self.panels[0].low, self.panels[-1].high)
        points = np.concatenate(
            [within, *(probes(low, high, scale) for low, high, _ in self.holes)]
        )
        seen, order = exponents(points), points.argsort()
        peaks = sharp_peaks(exponents, points[order], [values[order] for values in seen])
        tops = seen[0][len(within) :].reshape(-1, PROBES).max(axis=1).tolist()
        holes = _weighed_holes(self.holes, tops, exponents, peaks)
        peaks = [at for at in peaks if any(p.low < at < p.high for p in self.panels)]
        return holes, peaks, seen[0][: len(within)][BETWEEN_ENDS].reshape(-1, ORDER)


def _weighed_holes(
    holes: Sequence[Hole], tops: Sequence[float], exponents: Exponents, peaks: list[float]
) -> list[Hole]:
    """Each times the most that a weight has in it: `tops` at its probes, or more at `peaks`."""
    heights = list(zip(peaks, exponents(np.array(peaks))[0].tolist(), strict=True)) if peaks else []
    weighed = []
    for (low, high, lost), top in zip(holes, tops, strict=True):
        for at, height in heights:
            top = max(top, height) if low < at < high else top
        # Where a weight underflows or has no value, a hole still has some weight.
        weighed.append(Hole(low, high, lost + (0.0 if math.isnan(top) else max(top, -1e9))))
    return weighed


def _whole(exponents: Exponents, points: Floats) -> Floats:
    return exponents(points)[0]


def divided(low: float, high: float, cuts: Iterable[float]) -> list[Interval]:
    return list(pairwise([low, *sorted({at for at in cuts if low < at < high}), high]))


def image(low: float, high: float, factor: float, offset: float) -> Interval:
    low, high = low * factor + offset, high * factor + offset
    return (low, high) if factor > 0 else (high, low)


def affine_end(end: End, slope: End, shift: End) -> End:
    if isinstance(end, float):
        return end if slope > 0 else -end
    end = end * slope + shift
    return end if end.denominator.bit_length() < 512 else mpq(float(end))


def uncovered(
    panels: Sequence[Panel],
    support: Support,
    earlier: Sequence[Hole],
    light: Sequence[Panel],
    fresh: float = -1e9,
) -> list[Hole]:
    """The holes that `panels` leave. Each takes over from the `earlier` ones that it meets."""
    edges = [float(support[0]), *[edge for p in panels for edge in p[:2]], float(support[1])]
    holes = []
    for low, high in zip(edges[::2], edges[1::2], strict=True):
        # Neighbours that were moved apart and brought together again differ by rounding.
        if not panels or high - low > 64 * EPSILON * min(abs(low), abs(high)) + 1e-15:
            inherited = [hole.lost for hole in earlier if hole.low < high and low < hole.high]
            dropped = [p.mass + 1 for p in light if p.low < high and low < p.high]
            holes.append(Hole(low, high, log_sum([max(inherited, default=fresh), fresh, *dropped])))
    return holes
