"""The density of `drift(x) + spread(x) * noise`, for independent x and noise."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sitcalc.evaluate.arrays import Floats, Integers
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.panels.density import Density, End, Hole, Span, Support, affine_end, image
from sitcalc.evaluate.panels.masses import NOTHING
from sitcalc.evaluate.panels.mesh import (
    NODES,
    RULE,
    TOLERANCE,
    WEIGHTS,
    Precision,
    Values,
    fit,
    quadrature_error,
)
from sitcalc.limits import check_deadline

# A corner that only shows in a higher derivative is left to the halving of panels.
_SMOOTH_ORDER = 7
_MOST_DENSE_PANELS = 14
_MOST_PAIRS = 100_000
_MOST_HALVINGS = 48
_PAIRS_AT_ONCE = 30_000
_LOG_WEIGHTS = np.log(WEIGHTS)


class Lines(NamedTuple):
    """The drift is `shift + slope * x`, and the spread is `width + widening * x`."""

    shift: End
    slope: End
    width: End
    widening: End

    def on_floats(self) -> Callable[[Any], Any]:
        shift, slope, width, widening = map(float, self)
        return lambda x: (shift + slope * x, width + widening * x if widening else width)


class Motion(NamedTuple):
    """`at` gives the drift and the spread, which keeps its sign. `lines` if both are affine."""

    at: Callable[[Floats], Any]
    lines: Lines | None


class Move(NamedTuple):
    """A blend that is yet to be worked out. With no `source`, the motion is a constant."""

    source: Density | None
    noise: Density
    motion: Motion

    def times(self, mass: Mass) -> Mass:
        return mass.times(self.source.mass) if self.source else mass

    def density(self, precision: Precision) -> Density | Blend:
        if self.source:
            return Blend(self, self.source, precision)
        assert self.motion.lines
        return self.noise.moved(self.motion.lines.width, self.motion.lines.shift)

    def holes(self, mode: float, log: float) -> list[Hole]:
        """Where the weight that the source has lost goes, if the noise is `mode`; times exp(`log`)."""
        if self.source is None:
            return []
        lines, holes = self.motion.lines, self.source.holes
        if lines is None or lines.widening:
            return [Hole(-math.inf, math.inf, hole.lost + log) for hole in holes]
        slope, shift = float(lines.slope), float(lines.shift) + float(lines.width) * mode
        return [Hole(*image(low, high, slope, shift), lost + log) for low, high, lost in holes]


class _Kernel:
    """How far the noise reaches, and how fine it is."""

    def __init__(self, noise: Density) -> None:
        panels = noise.panels
        widths = np.array([[panel.high - panel.low] for panel in panels])
        masses = (noise.values[0] + _LOG_WEIGHTS + np.log(widths)).ravel() - noise.mass.log
        points = noise.points.ravel()
        self.mode = float(points[masses.argmax()])
        self._left = np.logaddexp.accumulate(masses), np.append(panels[0].low, points[:-1])
        self._right = (
            np.logaddexp.accumulate(masses[::-1]),
            np.append(panels[-1].high, points[:0:-1]),
        )
        self.window = panels[0].low, panels[-1].high
        self.ends = [float(end) for end in noise.support if not isinstance(end, float)]
        tops = [NOTHING, *(panel.top for panel in panels), NOTHING]
        summits = [p for at, p in enumerate(panels) if tops[at] <= p.top >= tops[at + 2]]
        self.grain = min(panel.high - panel.low for panel in summits)

    def reach(self, share: Any) -> tuple[Any, Any]:
        """On each side, the point beyond which the noise has the weight exp(`share`)."""
        return np.interp(share, *self._left), np.interp(share, *self._right)


_KERNELS: WeakKeyDictionary[Density, _Kernel] = WeakKeyDictionary()


class Blend:
    """It has the fields of a `Density` that are needed to add it to others and fit panels."""

    def __init__(self, move: Move, source: Density, precision: Precision) -> None:
        _, noise, motion = move
        self.source, self.noise, self.motion, self.precision = source, noise, motion, precision
        self.mass = source.mass.times(noise.mass)
        self.support = self._support()
        self.spans: list[Span] = []
        self.corners: dict[float, int] = {}
        self.holes = [Hole(-math.inf, math.inf, self.mass.lost)]
        if source.panels and noise.panels:
            self.kernel = _KERNELS.get(noise) or _KERNELS.setdefault(noise, _Kernel(noise))
            self._lay_out()
            fresh = source.mass.log + max(noise.mass.lost, noise.mass.log - precision.depth + 2)
            self.holes = move.holes(self.kernel.mode, noise.mass.most)
            self.holes.append(Hole(-math.inf, math.inf, fresh))

    def _support(self) -> Support:
        lines, noises = self.motion.lines, self.noise.support
        if noises == (-math.inf, math.inf):
            return noises
        if lines is None:
            raise Unsuited("noise with an end is added to a drift that is not affine")
        ends = []
        for noise in noises:
            if isinstance(noise, float):
                ends.append(noise if self._is_increasing(lines) else -noise)
                continue
            slope, shift = lines.slope + lines.widening * noise, lines.shift + lines.width * noise
            ends += [affine_end(x, slope, shift) if slope else shift for x in self.source.support]
        return min(ends), max(ends)

    def _is_increasing(self, lines: Lines) -> bool:
        if not lines.widening:
            return lines.width > 0
        return max(affine_end(x, lines.widening, lines.width) for x in self.source.support) > 0

    def _lay_out(self) -> None:
        """Where the weight goes. Each node spreads as far as its own weight calls for."""
        source, kernel, depth = self.source, self.kernel, self.precision.depth
        points = source.points.copy()
        points[:, :: len(NODES) - 1] = source.intervals
        drift, spread = self.motion.at(points)
        logs = source.values[0]
        below = np.array([[panel.top - panel.mass] for panel in source.panels]) + source.mass.log
        share = below - depth - logs
        left, right = kernel.reach(share)
        left, right = drift + spread * left, drift + spread * right
        is_heavy = share < 0
        lows = np.where(is_heavy, np.minimum(left, right), math.inf).min(axis=1).tolist()
        highs = np.where(is_heavy, np.maximum(left, right), -math.inf).max(axis=1).tolist()
        if np.ndim(spread):
            grains = (kernel.grain * np.abs(spread).min(axis=1)).tolist()
        else:
            grains = [kernel.grain * abs(spread)] * len(lows)
        centres = drift + spread * kernel.mode
        lengths = (centres.max(axis=1) - centres.min(axis=1)).tolist()
        self._crossings = [
            length / max(grain, 1e-300) for length, grain in zip(lengths, grains, strict=True)
        ]
        coarsest = (max(highs) - min(lows)) / 6
        for panel, low, high, grain, length in zip(
            source.panels, lows, highs, grains, lengths, strict=True
        ):
            if low < high:
                width = min(coarsest, 4 * length) if panel.fall > 2 else coarsest
                self.spans.append(Span(low, high, max(grain, width, (high - low) / 64)))
        self._find_corners(coarsest)

    def _find_corners(self, coarsest: float) -> None:
        """A corner of the source meets each end of the noise, or is rounded off by it."""
        source, kernel = self.source, self.kernel
        ends = {float(end): 0 for end in source.support if not isinstance(end, float)}
        for at, order in (ends | dict(source.corners)).items():
            drift, spread = map(float, self.motion.at(np.float64(at)))
            for end in kernel.ends if order < _SMOOTH_ORDER else ():
                self.corners[drift + spread * end] = order + 1
            if 0 < kernel.grain * abs(spread) < coarsest / 2:
                low, high = sorted(drift + spread * edge for edge in kernel.window)
                if any(span.low < high and low < span.high for span in self.spans):
                    self.spans.append(Span(low, high, kernel.grain * abs(spread)))

    def at(self, points: Floats) -> Values:
        targets = points.ravel()
        if not self.spans:
            return np.full(points.shape, NOTHING), np.zeros(points.shape)
        if self.kernel.ends or not self._dense:
            step = max(1, _PAIRS_AT_ONCE // len(self.source.panels) // 8)
            parts = [self._by_pairs(targets[at : at + step]) for at in range(0, len(targets), step)]
            logs, doubts = map(np.concatenate, zip(*parts, strict=True))
        else:
            logs, doubts = self._by_matrix(targets)
        return logs.reshape(points.shape), doubts.reshape(points.shape)

    def _log_kernel(self, noises: Floats) -> Floats:
        return self.noise.formula(noises) if self.noise.formula else self.noise.at(noises)[0]

    @cached_property
    def _dense(self) -> tuple[Floats, Floats, Floats, Floats] | None:
        """The source on panels fine enough for the noise, unless that takes many."""
        counts = [math.ceil(crossing - 0.05) or 1 for crossing in self._crossings]
        if sum(counts) > _MOST_DENSE_PANELS or self.precision.depth > 600:
            return None
        source = self.source
        if sum(counts) > len(counts):
            intervals = [
                (low + (high - low) * part / count, low + (high - low) * (part + 1) / count)
                for (low, high), count in zip(source.intervals, counts, strict=True)
                for part in range(count)
            ]
            panels, light = fit(source.at, intervals, self.precision)
            source = Density(panels + light, [], source.support, {})
        drift, spread = self.motion.at(source.points)
        widths = np.array([[high - low] for low, high in source.intervals])
        logs, doubts = source.values
        weights = np.exp(logs - self.source.mass.log) * (widths / np.abs(spread))
        rules = np.concatenate(
            [weights[:, :, None] * RULE, (weights * doubts * WEIGHTS)[:, :, None]], axis=2
        )
        scale = 1 / spread
        return (
            (drift * scale)[:, None, :],
            scale[:, None, :] if np.ndim(scale) else scale,
            rules,
            widths,
        )

    def _by_matrix(self, targets: Floats) -> Values:
        """All targets share the nodes of the source."""
        assert self._dense
        drift, scale, rules, _ = self._dense
        kernel = self._log_kernel(targets[:, None] * scale - drift)
        sums = np.abs(np.exp(kernel, out=kernel) @ rules).transpose(2, 0, 1)
        values = sums[0].sum(axis=0) + 1e-300
        errors = quadrature_error(sums[1] + sums[2], sums[3] + sums[4]).sum(axis=0) / values
        logs = np.log(values) + self.source.mass.log
        doubts = errors + sums[5].sum(axis=0) / values
        if errors.max() > TOLERANCE:
            below = np.clip(self.mass.log - logs, 0, self.precision.depth)
            again = errors > self.precision.allowed(below)
            if again.any():
                logs[again], doubts[again] = self._by_pairs(targets[again])
        return logs, doubts

    def _by_pairs(self, targets: Floats) -> Values:
        """Each target has its own stretches of the source: those within reach of the noise."""
        whose, which, lows, highs = self._stretches(targets)
        unit = np.full(len(targets), NOTHING)
        values, errors = np.zeros((2, len(targets)))
        for halvings in range(_MOST_HALVINGS):
            if not len(whose):
                break
            check_deadline()
            if len(whose) > _MOST_PAIRS:
                raise Unsuited("the noise is too rough for panels")
            logs, doubts, is_coarse = self._integrand(targets[whose], which, lows, highs)
            tops = logs.max(axis=1)
            raised = unit.copy()
            np.maximum.at(raised, whose, tops)
            raised = np.maximum(raised, -1e300)
            shrink, unit = np.exp(unit - raised), raised
            terms = np.exp(logs - unit[whose, None])
            sums = np.abs(terms @ RULE).T
            missed = quadrature_error(sums[1] + sums[2], sums[3] + sums[4])
            so_far = values * shrink + np.bincount(whose, sums[0], len(targets))
            below = np.clip(self.mass.log - unit, 0, self.precision.depth)
            doubted = (terms * doubts) @ WEIGHTS
            enough = (so_far * self.precision.allowed(below))[whose] + doubted / 16
            again = ((missed > enough) | is_coarse) & (halvings < _MOST_HALVINGS - 1)
            values = values * shrink + np.bincount(whose, sums[0] * ~again, len(targets))
            errors = errors * shrink + np.bincount(whose, (missed + doubted) * ~again, len(targets))
            middles = (lows[again] + highs[again]) / 2
            lows, highs = np.append(lows[again], middles), np.append(middles, highs[again])
            whose, which = np.tile(whose[again], 2), np.tile(which[again], 2)
        return unit + np.log(values), errors / (values + 1e-300)

    def _stretches(self, targets: Floats) -> tuple[Integers, Integers, Floats, Floats]:
        """For each: its target, its panel, and its two ends."""
        source, (first, last) = self.source, self.kernel.window
        lines, edges = self.motion.lines, np.array(source.intervals)
        if lines is None:
            least, most = self._noise_range(targets, source.points)
        else:
            drift, spread = self.motion.at(edges)
            ends = (targets[:, None, None] - drift) / np.where(
                spread == 0, self._tiny(lines), spread
            )
            least, most = ends.min(axis=2), ends.max(axis=2)
        is_met = (least < last) & (first < most)
        if len(edges) > _MOST_DENSE_PANELS and not self.kernel.ends:
            is_met &= self._may_matter(least, most)
        whose, which = is_met.nonzero()
        lows, highs = edges[which].T
        if lines is None:
            return whose, which, lows, highs
        shift, slope, width, widening = map(float, lines)
        ends = ends[whose, which]
        noises = np.clip(ends, first, last)
        crossing = (targets[whose, None] - shift - width * noises) / (slope + widening * noises)
        limits = np.where(noises == ends, edges[which], crossing)
        return whose, which, *np.clip(limits.T, lows, highs)

    def _tiny(self, lines: Lines) -> float:
        return 1e-300 if self._is_increasing(lines) else -1e-300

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
        """On the nodes of each stretch; and whether the noise could hide between those."""
        source, widths = self.source, (highs - lows)[:, None]
        points = lows[:, None] + widths * NODES
        logs, doubts = source.values[0][which], source.values[1][which]
        edges = np.array(source.intervals)[which]
        is_part = (edges[:, 0] < lows) | (highs < edges[:, 1])
        if is_part.any():
            logs[is_part], doubts[is_part] = source.interpolant.within(
                which[is_part], points[is_part]
            )
        drift, spread = self.motion.at(points)
        noises = (targets[:, None] - drift) / spread
        first, last = self.kernel.window
        least, most = noises.min(axis=1), noises.max(axis=1)
        is_coarse = (most - least > 4 * self.kernel.grain) & (least < last) & (first < most)
        if self.kernel.ends:
            noises = np.clip(noises, np.nextafter(first, last), np.nextafter(last, first))
        return logs + self._log_kernel(noises) + np.log(widths / np.abs(spread)), doubts, is_coarse
