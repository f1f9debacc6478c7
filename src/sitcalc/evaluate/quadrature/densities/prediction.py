"""The prediction step: where the weight of a density goes under any noise, and its kinks there.

Its values, and their error, come from `integrals`. What lies beyond the reach of the noise, or has
been lost before, goes into holes.
"""

from __future__ import annotations

import math

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.quadrature.densities.density import Density, Hole, Spacing, image
from sitcalc.evaluate.quadrature.densities.integrals import Integrals, Summands
from sitcalc.evaluate.quadrature.densities.mesh import Precision, Values
from sitcalc.evaluate.quadrature.densities.moves import Move, kernel_of
from sitcalc.evaluate.weights import NOTHING
from sitcalc.terms.arrays import Floats

# Tuning: a kink in a higher derivative than these is left to the halving of panels.
_HIGHEST_OF_FEW, _HIGHEST_OF_MANY, _FEW_KINKS = 7, 4, 32


def predicted(move: Move, precision: Precision) -> Density | Prediction:
    if move.source:
        return Prediction(move, move.source, precision)
    assert move.motion.lines
    return move.noise.moved(move.motion.lines.width, move.motion.lines.shift)


class Prediction:
    """It has the fields of a `Density` that are needed to add it to others and fit panels."""

    def __init__(self, move: Move, source: Density, precision: Precision) -> None:
        noise, motion = move.noise, move.motion
        self.source, self.motion, self.precision = source, motion, precision
        self._noise = noise
        self.mass = source.mass.times(noise.mass)
        self.support = move.support()
        self.spacings: list[Spacing] = []
        self.kinks: dict[float, int] = {}
        self.holes = [Hole(-math.inf, math.inf, self.mass.lost)]
        if source.panels and noise.panels:
            self.kernel = kernel_of(noise, precision.depth)
            self._integrals = Integrals(move, source, precision, self._lay_out())
            fresh = source.mass.log + max(noise.mass.lost, noise.mass.log - precision.depth + 2)
            self.holes = move.holes(self.kernel.mode, noise.mass.most)
            self.holes.append(Hole(-math.inf, math.inf, fresh))

    def _lay_out(self) -> list[float]:
        """Finds the spacings: each node spreads as far as its own weight calls for.

        Gives, for each panel of the source, how many grains of the noise it is wide.
        """
        source, kernel, depth = self.source, self.kernel, self.precision.depth
        drift, spread = self.motion.at(source.outline)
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
        coarsest = (max(highs) - min(lows)) / 6
        for panel, low, high, grain, length in zip(
            source.panels, lows, highs, grains, lengths, strict=True
        ):
            if low < high:
                width = min(coarsest, panel.room * length * 2)
                self.spacings.append(Spacing(low, high, max(grain, width, (high - low) / 12)))
        self._find_kinks(coarsest)
        return [length / max(grain, 1e-300) for length, grain in zip(lengths, grains, strict=True)]

    def _find_kinks(self, coarsest: float) -> None:
        """A kink of the source meets each end of the noise, or is rounded off by it."""
        source, kernel = self.source, self.kernel
        ends = {float(end): 0 for end in source.support if not isinstance(end, float)}
        kinks = ends | dict(source.kinks)
        highest = _HIGHEST_OF_FEW if len(kinks) <= _FEW_KINKS else _HIGHEST_OF_MANY
        for at, order in kinks.items():
            drift, spread = map(float, self.motion.at(np.float64(at)))
            for end in kernel.ends if order < highest else ():
                self.kinks[drift + spread * end] = order + 1
            # Where the noise vanishes, the kink stays.
            if abs(spread) < 1e-14 * abs(at) or spread == 0:
                self.kinks[drift] = 0
            elif kernel.grain * abs(spread) < coarsest / 2:
                self.spacings += self._rounding(drift, spread)

    def _rounding(self, drift: float, spread: float) -> list[Spacing]:
        """A kink takes on the shape of the noise, and needs panels like those of that."""
        finest = self.kernel.grain * abs(spread)
        images = [image(low, high, spread, drift) for low, high in self._noise.intervals]
        return [
            Spacing(low, high, max(finest, (high - low) / 2))
            for low, high in images
            if any(spacing.low < high and low < spacing.high for spacing in self.spacings)
        ]

    def summands(self, targets: Floats) -> Summands:
        """For a backward pass. Of a vague source only the part within reach is taken."""
        low, high = self._integrals.within_reach(targets)
        if 0 < 4 * (high - low) < self.source.extent:
            part = self.source.cut(mpq(low), mpq(high), self.precision)
            if part and part.panels:
                move = Move(part, self._noise, self.motion)
                return Prediction(move, part, self.precision)._integrals.summands(targets)
        return self._integrals.summands(targets)

    def at(self, points: Floats) -> Values:
        if not self.spacings:
            return np.full(points.shape, NOTHING), np.zeros(points.shape)
        logs, rel_errors = self._integrals.at(points.ravel())
        return logs.reshape(points.shape), rel_errors.reshape(points.shape)
