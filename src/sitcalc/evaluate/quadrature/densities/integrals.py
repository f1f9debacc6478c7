"""The convolution of a density with a noise, at given targets (Chapman and Kolmogorov).

    q(y) = ∫ p(x) k((y - drift(x)) / spread(x)) / |spread(x)| dx

Each target has Gauss's rule on its own stretches of the source, which are halved where they fail.
The error is that of the rule, plus the same integral of the source's error.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.densities.density import Density
from sitcalc.evaluate.quadrature.densities.mesh import (
    MOST_PANELS,
    Precision,
    Values,
    as_panels,
    equal_parts,
    in_parts,
    nodes,
)
from sitcalc.evaluate.quadrature.densities.moves import Move, kernel_of
from sitcalc.evaluate.quadrature.rule import (
    NODES,
    ORDER,
    RULE,
    WEIGHTS,
)
from sitcalc.evaluate.weights import EPSILON, NOTHING
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats, Integers

# Tuning: with more panels of the source, it pays to rule out those that cannot matter to a target.
_FEW_PANELS = 24
# Tuning: the nodes of more grains would be too many targets for the step before.
_FEW_GRAINS = 100
# Limits: the stretches that one move may halve, and how often.
_MOST_HALVED = 150_000
_MOST_HALVINGS = 48
# Tuning: pairs of a target and a panel that fit in the cache.
_PAIRS_AT_ONCE = 30_000
# Tolerance: a sum may add this share to the error that it is given. It compounds from step to step.
_COMPOUND = 1e-3
# Tolerance: places in a panel that differ by less are the same.
_SAME_PLACE = 4 * EPSILON


class Summands(NamedTuple):
    """What each integral is the sum of: its log and relative error, and a row for each stretch.

    A stretch serves the target `whose`, and lies in the panel `which` of the `source`. Its nodes
    are at `places` in that, from 0 to 1, and have these `shares` of the target's integral.
    """

    source: Density
    logs: Floats
    errors: Floats
    whose: Integers
    which: Integers
    places: Floats
    shares: Floats

    def spread(self, masses: Floats) -> Floats:
        """Rows of masses on the targets, taken back to the nodes of the source.

        Those of a part of a panel go to its nodes in such a way that polynomials keep their sums.
        """
        parts = masses[:, self.whose, None] * self.shares
        is_part = abs(self.places - NODES).max(axis=1) > _SAME_PLACE
        if is_part.any():
            waves = np.polynomial.chebyshev.chebvander(2 * self.places[is_part] - 1, ORDER - 1)
            moments = (parts[:, is_part].swapaxes(0, 1) @ waves).swapaxes(0, 1)
            parts[:, is_part] = moments @ RULE.to_series.T
        return (self.which == np.arange(len(self.source.panels))[:, None]) @ parts


class Integrals:
    """`crossings` says how many grains of the noise each panel of the source is wide."""

    def __init__(
        self, move: Move, source: Density, precision: Precision, crossings: list[float]
    ) -> None:
        self.move, self.source, self.noise, self.motion = move, source, move.noise, move.motion
        self.precision, self._crossings = precision, crossings
        self.kernel = kernel_of(move.noise, precision.depth)
        self._log_mass = source.mass.log + move.noise.mass.log
        self._edges, self._halved = np.array(source.intervals), 0

    def at(self, targets: Floats) -> Values:
        own = self._in_grains_of_noise or self
        size = max(1, _PAIRS_AT_ONCE // len(own._edges))
        parts = [own._by_pairs(targets[at : at + size]) for at in range(0, len(targets), size)]
        logs, rel_errors = map(np.concatenate, zip(*parts, strict=True))
        return logs, rel_errors

    def within_reach(self, targets: Floats) -> tuple[float, float]:
        """The part of the source from which the noise can lead to any of `targets`."""
        _, _, lows, highs = self._stretches(targets)
        return lows.min(initial=math.inf), highs.max(initial=-math.inf)

    def summands(self, targets: Floats) -> Summands:
        if sum(self._crossings) < _FEW_GRAINS and (finer := self._in_grains_of_noise):
            return finer.summands(targets)
        whose, which, lows, highs = self._in_grains(*self._stretches(targets))
        logs, _, unresolved = self._integrand(targets[whose], which, lows, highs)
        unit = np.full(len(targets), -1e300)
        np.maximum.at(unit, whose, logs.max(axis=1, initial=NOTHING))
        shares = np.exp(logs - unit[whose, None])
        sums, missed = RULE.sums(shares)
        missed += sums * np.minimum(unresolved, 1)
        values, errors = (np.bincount(whose, own, len(targets)) for own in (sums, missed))
        starts, widths = self._edges[which, :1], np.diff(self._edges)[which]
        places = (lows[:, None] - starts) / widths + (highs - lows)[:, None] / widths * NODES
        shares *= WEIGHTS / (values[whose, None] + 1e-300)
        relative = errors / (values + 1e-300)
        return Summands(self.source, unit + np.log(values), relative, whose, which, places, shares)

    def _log_kernel(self, noises: Floats) -> Floats:
        return self.noise.formula(noises) if self.noise.formula else self.noise.at(noises)[0]

    @remembered
    def _in_grains_of_noise(self) -> Integrals | None:
        """On panels of the source that are fine enough for the noise, unless that takes many."""
        counts = [math.ceil(crossing - 0.05) or 1 for crossing in self._crossings]
        if not len(counts) < sum(counts) <= MOST_PANELS:
            return None
        intervals = in_parts(self.source.intervals, counts)
        panels = as_panels(intervals, *self.source.at(nodes(intervals)))
        source = Density(panels, [], self.source.support, {})
        crossings = np.repeat(np.divide(self._crossings, counts), counts).tolist()
        return Integrals(self.move, source, self.precision, crossings)

    @property
    def _has_shared_nodes(self) -> bool:
        """Whether the panels of the source, as they are, serve all targets."""
        return not self.kernel.ends and max(self._crossings) <= 1.05

    def _by_pairs(self, targets: Floats) -> Values:
        """Each target has its own stretches of the source: those within reach of the noise."""
        whose, which, lows, highs = self._in_grains(*self._stretches(targets))
        unit = np.full(len(targets), NOTHING)
        values, errors = np.zeros((2, len(targets)))
        for halvings in range(_MOST_HALVINGS):
            if not len(whose):
                break
            check_deadline()
            self._halved += len(whose) if halvings else 0
            if self._halved > _MOST_HALVED:
                raise Unsuited("a noise has too many peaks or kinks to be integrated")
            logs, rel_errors, unresolved = self._integrand(targets[whose], which, lows, highs)
            tops = logs.max(axis=1)
            raised = unit.copy()
            np.maximum.at(raised, whose, tops)
            raised = np.maximum(raised, -1e300)
            shrink, unit = np.exp(unit - raised), raised
            terms = np.exp(logs - unit[whose, None])
            sums, missed = RULE.sums(terms)
            missed += sums * np.minimum(unresolved, 1)
            so_far = values * shrink + np.bincount(whose, sums, len(targets))
            below = np.clip(self._log_mass - unit, 0, self.precision.depth)
            roundoff = 16 * EPSILON * np.maximum(-lows, highs) / (highs - lows + 1e-300)
            carried, rounded = (terms * rel_errors) @ WEIGHTS, np.minimum(roundoff, 1) * sums
            enough = (so_far * self.precision.allowed(below))[whose]
            # What halving does not mend is the noise in the source's values.
            enough += carried * min(_COMPOUND * 4**halvings, 1 / 4) + rounded / 4
            abs_error = carried + rounded
            again = ((missed > enough) | (unresolved == math.inf)) & (halvings < _MOST_HALVINGS - 1)
            values = values * shrink + np.bincount(whose, sums * ~again, len(targets))
            errors = errors * shrink + np.bincount(
                whose, (missed + abs_error) * ~again, len(targets)
            )
            middles = (lows[again] + highs[again]) / 2
            lows, highs = np.append(lows[again], middles), np.append(middles, highs[again])
            whose, which = np.tile(whose[again], 2), np.tile(which[again], 2)
        return unit + np.log(values), errors / (values + 1e-300)

    def _in_grains(
        self, whose: Integers, which: Integers, lows: Floats, highs: Floats
    ) -> tuple[Integers, Integers, Floats, Floats]:
        """The stretches in parts that the noise is likely to need, which spares halving them."""
        shares = (highs - lows) / (self._edges[:, 1] - self._edges[:, 0])[which]
        counts = np.clip(np.ceil(0.9 * shares * np.array(self._crossings)[which]), 1, 8).astype(int)
        if counts.max(initial=1) == 1:
            return whose, which, lows, highs
        rows, starts = equal_parts(lows, highs - lows, counts)
        stops = np.roll(starts, -1)
        stops[counts.cumsum() - 1] = highs
        return whose[rows], which[rows], starts, stops

    def _stretches(self, targets: Floats) -> tuple[Integers, Integers, Floats, Floats]:
        """For each: its target, its panel, and its two ends."""
        source, (first, last) = self.source, self.kernel.window
        lines, edges = self.motion.lines, self._edges
        if lines is None:
            least, most = self._noise_range(targets, source.outline)
        else:
            drift, spread = self.motion.at(edges)
            ends = (targets[:, None, None] - drift) / np.where(
                spread == 0, 1e-300 if self.move.is_increasing() else -1e-300, spread
            )
            least, most = (
                np.minimum(ends[..., 0], ends[..., 1]),
                np.maximum(ends[..., 0], ends[..., 1]),
            )
        is_met = (least < last) & (first < most)
        if len(edges) > _FEW_PANELS and not self.kernel.ends:
            is_met &= self._may_matter(least, most)
        whose, which = is_met.nonzero()
        lows, highs = edges[which].T
        if lines is None or self._has_shared_nodes:
            return whose, which, lows, highs
        shift, slope, width, widening = map(float, lines)
        ends = ends[whose, which]
        noises = np.clip(ends, first, last)
        crossing = (targets[whose, None] - shift - width * noises) / (slope + widening * noises)
        limits = np.where(noises == ends, edges[which], crossing)
        lows, highs = np.clip(limits.T, lows, highs)
        return whose, which, lows, highs

    def _noise_range(self, targets: Floats, points: Floats) -> tuple[Floats, Floats]:
        """Some more than the noises that lead from each row of `points` to each target."""
        drift, spread = self.motion.at(points)
        noises = (targets[:, None, None] - drift) / spread
        least, most = noises.min(axis=2), noises.max(axis=2)
        return least - (most - least) / 8, most + (most - least) / 8

    def _may_matter(self, least: Floats, most: Floats) -> Any:
        """Far out, most of the panels within reach are outweighed by a few."""
        masses = np.array([panel.mass for panel in self.source.panels])
        mode = self.kernel.mode
        best = masses + self._log_kernel(np.clip(mode, least, most))
        worst = masses + np.minimum(self._log_kernel(least), self._log_kernel(most))
        return ~(best < worst.max(axis=1, keepdims=True) - 40)

    def _integrand(
        self, targets: Floats, which: Integers, lows: Floats, highs: Floats
    ) -> tuple[Floats, Floats, Any]:
        """On the nodes of each stretch; and the share of its sum that a singular motion may spoil.

        That is infinite if the noise could hide between the nodes.
        """
        source, widths = self.source, (highs - lows)[:, None]
        points = lows[:, None] + widths * NODES
        logs, rel_errors = source.values[0][which], source.values[1][which]
        edges = self._edges[which]
        is_part = (edges[:, 0] < lows) | (highs < edges[:, 1])
        if is_part.any():
            logs[is_part], rel_errors[is_part] = source.interpolant.within(
                which[is_part], points[is_part]
            )
        drift, spread = self.motion.at(points)
        noises = (targets[:, None] - drift) / spread
        first, last = self.kernel.window
        least, most = noises.min(axis=1), noises.max(axis=1)
        is_coarse = (most - least > 4 * self.kernel.grain) & (least < last) & (first < most)
        is_coarse &= np.diff(self.kernel.edges.searchsorted([least, most]), axis=0)[0] > 1
        unresolved = 0.0 if self.motion.lines else RULE.tails(noises * WEIGHTS) / 4
        if self.kernel.ends:
            noises = np.clip(noises, np.nextafter(first, last), np.nextafter(last, first))
        logs += self._log_kernel(noises) + np.log(widths / np.abs(spread))
        return logs, rel_errors, np.where(is_coarse, math.inf, unresolved)
