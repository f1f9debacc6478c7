"""Finds the peaks of a weight that are too narrow for a grid to see."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.terms.arrays import Floats

# The log of a weight, then the exponents within it: a peak of one may be a spike of the whole.
Exponents = Callable[[Floats], Sequence[Floats]]

# Tolerances, in logarithms: the bend between probes that shows a peak, and a peak too low to count.
_SHARP = 3.0
_NEGLIGIBLE = 60.0
_INSIDE = np.array([1e-9, 1e-6])
BETWEEN_ENDS = slice(2, -2)
# Limit: the sharp peaks of one likelihood.
_MOST_PEAKS = 64
_ZOOM = np.linspace(0, 1, 17)
_STEPS = np.concatenate([[1e-9], 2.0 ** np.arange(-6, 12), 8.0 ** np.arange(4, 11)])
PROBES = len(_STEPS)
_ACROSS = np.linspace(1e-9, 1 - 1e-9, PROBES)


def probes(low: float, high: float, scale: float) -> Floats:
    """Points in order, ever further apart on an endless side."""
    if math.isfinite(high - low):
        return low + (high - low) * _ACROSS
    if math.isfinite(low):
        return low + scale * _STEPS
    if math.isfinite(high):
        return high - scale * _STEPS[::-1]
    return scale * np.sinh(np.linspace(-20, 20, PROBES))


def with_ends(points: Floats, low: float, high: float) -> Floats:
    """A peak may hide between an end and the nearest of `points`, which are in order.

    So two more points go at each end, which show whether a weight rises from there.
    """
    before = low + (points[..., :1] - low) * _INSIDE
    after = high - (high - points[..., -1:]) * _INSIDE[::-1]
    return np.concatenate([before, points, after], axis=-1)


def has_sharp_peak(seen: Sequence[Floats]) -> Any:
    """For each row of exponents at points `with_ends`, whether `sharp_peaks` may find any."""
    found: Any = False
    for values in seen:
        rises = np.diff(values)
        is_top = (rises[:, :-1] > 0) & (rises[:, 1:] <= 0) & (np.diff(rises) < -_SHARP)
        is_steep = values[:, [0, -1]] - values[:, [2, -3]] > _SHARP
        matters = values[:, [0, -1]] > seen[0][:, [0, -1]] - _NEGLIGIBLE
        found = found | is_top.any(axis=1) | (is_steep & matters).any(axis=1)
    return found


def sharp_peaks(exponents: Exponents, points: Floats, seen: Sequence[Floats]) -> list[float]:
    """For each peak that falls between `points`, some points that close in on it from both sides.

    `seen` are the exponents at `points`, which are in order and reach to the ends of the support.
    """
    found = []
    for which, values in enumerate(seen):
        rises = values[1:] > values[:-1]
        tops = [
            at + 1
            for at in (rises[:-1] > rises[1:]).nonzero()[0].tolist()
            if 2 * values[at + 1] - values[at] - values[at + 2] > _SHARP
        ]
        if len(tops) > _MOST_PEAKS:
            raise Unsuited("a likelihood has too many sharp peaks")
        for top in tops:
            found += _closing_in(exponents, which, points[top - 1], points[top + 1])
        for end, inner in (0, 2), (-1, -3):
            if values[end] - values[inner] > _SHARP and values[end] > seen[0][end] - _NEGLIGIBLE:
                found += _closing_in(exponents, which, *sorted(points[[end, inner]]))
    return found


def _closing_in(exponents: Exponents, which: int, low: float, high: float) -> list[float]:
    lows, highs = [], []
    while True:
        lows.append(low)
        highs.append(high)
        points = low + (high - low) * _ZOOM
        values = exponents(points)[which]
        top = int(values.argmax())
        if not values[top] - values.min() > 8 * _SHARP or high - low < 1e-13 * max(
            -low, high, 1e-90
        ):
            return list(map(float, [*lows, points[top], *highs]))
        low, high = points[max(top - 1, 0)], points[min(top + 1, len(points) - 1)]
