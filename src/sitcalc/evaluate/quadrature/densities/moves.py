"""A noisy move, `drift(x) + spread(x) * noise`, for independent x and noise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.densities.density import (
    Density,
    End,
    Hole,
    Support,
    affine_end,
    image,
)
from sitcalc.evaluate.quadrature.rule import (
    WEIGHTS,
)
from sitcalc.evaluate.weights import NOTHING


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

    at: Callable[[Any], Any]
    lines: Lines | None


class Move(NamedTuple):
    """With no `source`, the motion is a constant."""

    source: Density | None
    noise: Density
    motion: Motion

    def holes(self, mode: float, log: float) -> list[Hole]:
        """Where the source's lost weight goes, if the noise is `mode`; times exp(`log`)."""
        if self.source is None:
            return []
        lines, holes = self.motion.lines, self.source.holes
        if lines is None or lines.widening:
            return [Hole(-math.inf, math.inf, hole.lost + log) for hole in holes]
        slope, shift = float(lines.slope), float(lines.shift) + float(lines.width) * mode
        return [Hole(*image(low, high, slope, shift), lost + log) for low, high, lost in holes]

    def support(self) -> Support:
        lines, noises = self.motion.lines, self.noise.support
        if noises == (-math.inf, math.inf):
            return noises
        if lines is None:
            raise Unsuited("bounded noise is added to a nonlinear function of a real value")
        assert self.source
        ends = []
        for noise in noises:
            if isinstance(noise, float):
                ends.append(noise if self.is_increasing() else -noise)
                continue
            slope, shift = lines.slope + lines.widening * noise, lines.shift + lines.width * noise
            ends += [affine_end(x, slope, shift) if slope else shift for x in self.source.support]
        return min(ends), max(ends)

    def is_increasing(self) -> bool:
        """Whether an affine spread is positive."""
        lines = self.motion.lines
        assert lines and self.source
        if not lines.widening:
            return lines.width > 0
        return max(affine_end(x, lines.widening, lines.width) for x in self.source.support) > 0


class Kernel:
    """How far the noise reaches, and how fine it is."""

    def __init__(self, noise: Density, depth: float) -> None:
        panels = noise.panels
        widths = np.array([[panel.high - panel.low] for panel in panels])
        masses = (noise.values[0] + np.log(widths * WEIGHTS)).ravel() - noise.mass.log
        points = noise.points.ravel()
        self.mode = float(points[masses.argmax()])
        self._left = np.logaddexp.accumulate(masses), np.append(panels[0].low, points[:-1])
        self._right = (
            np.logaddexp.accumulate(masses[::-1]),
            np.append(panels[-1].high, points[:0:-1]),
        )
        self.edges = np.array([panel.low for panel in panels[1:]])
        self.window = tuple(map(float, self.reach(-depth - 4)))
        self.ends = [float(end) for end in noise.support if not isinstance(end, float)]
        tops = [NOTHING, *(panel.top for panel in panels), NOTHING]
        summits = [p for at, p in enumerate(panels) if tops[at] <= p.top >= tops[at + 2]]
        self.grain = min(panel.high - panel.low for panel in summits)

    def reach(self, share: Any) -> tuple[Any, Any]:
        """On each side, the point beyond which the noise has the weight exp(`share`)."""
        return np.interp(share, *self._left), np.interp(share, *self._right)


_KERNELS: WeakKeyDictionary[Density, Kernel] = WeakKeyDictionary()


def kernel_of(noise: Density, depth: float) -> Kernel:
    return _KERNELS.get(noise) or _KERNELS.setdefault(noise, Kernel(noise, depth))
