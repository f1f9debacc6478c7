"""Adaptive quadrature in logarithms, for many integrals at once, one a row.

The error of a panel is the size of the last two coefficients of its series, which is about that of
a rule of half the order, or how high a peak may stand between two nodes. Rounding is counted apart,
since halving does not mend it. Towards a pole or infinity the integrand is taken for a power.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.rule import NODES, ORDER, RULE, WEIGHTS
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats, Integers

# Tolerances: nearer than this to an end, and beyond this towards infinity, the integrand is taken
# for a power. An inner integral must reach far past the outer values, which may set its scale.
_NEAREST, _FARTHEST = 1e-280, (1e36, 1e57, 1e79)
# Limits: the halvings of a panel, and the panels of one integral.
_MOST_ROUNDS, _MOST_PANELS = 70, 20_000
# Tolerance: where the logarithm jumps by more between two nodes, a peak may stand between them.
_STEEP = 12.0

# Tolerance: beside the nodes, a point this close to each end is held against their extrapolation.
_SHARES = np.append(NODES, [1e-8, 1 - 1e-8])
_LOG_WEIGHTS = np.log(np.append(WEIGHTS, [NODES[0]] * 2))
_TO_ENDS = RULE.to_series @ chebyshev.chebvander(2 * _SHARES[-2:] - 1, ORDER - 1).T


class Intervals(NamedTuple):
    """Each reaches from `near` to `far` away from its `anchor`, in the direction of `sign`.

    A distance from an anchor keeps its digits where the point itself, so close to it, would not.
    """

    rows: Integers
    anchor: Floats
    sign: Floats
    near: Floats
    far: Floats

    def points(self, shares: Floats, has_cusps: bool) -> tuple[Floats, Floats]:
        """The offsets at these shares of each panel, and the logarithm of how fast they grow."""
        near, far = self.near[:, None], self.far[:, None]
        offsets = near + (far - near) * shares
        rates = np.log(far - near) + 0 * shares
        if (is_wide := (self.near > 0) & (self.far > 8 * self.near)).any():
            span = np.log(far[is_wide]) - np.log(near[is_wide])
            logs = np.log(near[is_wide]) + span * shares
            offsets[is_wide], rates[is_wide] = np.exp(logs), logs + np.log(span)
        if has_cusps:
            # In the square root of the distance, a square root and its inverse are smooth.
            is_end = self.near == 0
            offsets[is_end] *= shares
            rates[is_end] += np.log(2 * shares)
        return offsets * self.sign[:, None], rates


class Sums(NamedTuple):
    """Logarithms for each panel: its integral, the error that dividing it mends, and the rest."""

    value: Floats
    truncation: Floats
    roundoff: Floats

    @property
    def error(self) -> Floats:
        return np.logaddexp(self.truncation, self.roundoff)


# From panels, offsets within them and the logs of their weights in the rule: the logs of the
# integrand and, if it is an integral itself, of its error.
Function = Callable[[Intervals, Floats, Floats], tuple[Floats, Floats | None]]


def taken(record: Any, places: Any) -> Any:
    return type(record)(*(column[places] for column in record))


def joined(*records: Any) -> Any:
    return type(records[0])(*map(np.concatenate, zip(*records, strict=True)))


def panels_over(
    rows: Integers, low: Floats, high: Floats, width: Floats, has_cusps: bool, depth: int
) -> Intervals:
    """First panels for segments that may be unbounded. `width` may be finer than `high - low`."""
    parts = []
    nearest = np.clip(0, low, high)
    if (is_vast := width > 1000 * (1 + abs(nearest))).any():
        reach = np.where(is_vast, 2 * (1 + abs(nearest)), math.inf)
        for sign, end in ((-1.0, -low), (1.0, high)):
            far = np.minimum(end, _FARTHEST[depth])
            parts.append(
                taken(Intervals(rows, 0 * nearest, sign + 0 * nearest, reach, far), end > reach)
            )
        low, high = np.maximum(low, -reach), np.minimum(high, reach)
        width = np.where(is_vast, high - low, width)
    zero = np.zeros(len(rows))
    if not has_cusps:
        return joined(Intervals(rows, low, zero + 1, zero, width), *parts)
    halves = (
        Intervals(rows, end, zero + sign, zero, width / 2) for end, sign in ((low, 1), (high, -1))
    )
    return joined(*halves, *parts)


def log_sums(rows: Integers, logs: Floats, count: int) -> Floats:
    """For each of `count` rows, the logarithm of the sum of what it has."""
    most = np.full(count, -math.inf)
    np.maximum.at(most, rows, logs)
    shift = np.where(np.isfinite(most), most, 0)
    return shift + np.log(np.bincount(rows, np.exp(logs - shift[rows]), count))


def refined(
    function: Function,
    panels: Intervals,
    allowed: Callable[[Intervals, Sums], Any],
    has_cusps: bool,
) -> tuple[Intervals, Sums]:
    """Divide `panels` until the log of the error of each is at most what is `allowed`."""
    sums, most = _summed(function, panels, has_cusps), _MOST_PANELS + 100 * len(panels.rows)
    for depth in range(_MOST_ROUNDS):
        check_deadline()
        is_rough = (sums.truncation > allowed(panels, sums)) & (sums.truncation > sums.roundoff)
        if not is_rough.any():
            return panels, sums
        if len(is_rough) > most:
            break
        finer = _divided(taken(panels, is_rough), has_cusps, depth)
        panels = joined(taken(panels, ~is_rough), finer)
        sums = joined(taken(sums, ~is_rough), _summed(function, finer, has_cusps))
    raise Unsuited("the quadrature does not converge")


def _divided(panels: Intervals, has_cusps: bool, depth: int) -> Intervals:
    """In halves; but a cusp is approached ever faster."""
    near, far = panels.near, panels.far
    is_wide, is_end = (near > 0) & (far > 8 * near), (near == 0) & has_cusps
    middle = np.where(is_wide, np.sqrt(near) * np.sqrt(far), (near + far) / 2)
    start = np.where(is_end, np.maximum(middle * 0.5 ** (2.0**depth), _NEAREST), near)
    tips = taken(panels._replace(far=start), is_end & (start > _NEAREST))
    return joined(tips, panels._replace(near=start, far=middle), panels._replace(near=middle))


def _summed(function: Function, panels: Intervals, has_cusps: bool) -> Sums:
    offsets, rates = panels.points(_SHARES, has_cusps)
    logs, errors = function(panels, offsets, rates + _LOG_WEIGHTS)
    heights = logs[:, :-2] + rates[:, :-2]
    top = heights.max(axis=1)
    if not (top < math.inf).all() and (errors is None or np.isnan(top).any()):
        raise Unsuited("a likelihood is too large or too small for floats")
    shift = np.where(np.isfinite(top), top, 0)
    scaled = np.exp(heights - shift[:, None])
    value = shift + np.log(scaled @ WEIGHTS)
    truncation = np.maximum(
        shift + np.log(abs(scaled @ RULE.summary[:, 1:3]).sum(axis=1)),
        _between_nodes(heights, offsets),
    )
    roundoff = shift + np.log(_rounding(panels, scaled, shift, has_cusps))
    if errors is not None:
        carried = (errors + rates + _LOG_WEIGHTS)[:, :-2]
        roundoff = np.logaddexp(roundoff, np.logaddexp.reduce(carried, axis=1))
        seen = (logs + rates)[:, -2:]
        truncation = np.fmax(
            truncation, _past_nodes(scaled, top, seen, (panels.near == 0) & has_cusps)
        )
    return _with_tails(panels, logs[:, :-2], offsets[:, :-2], Sums(value, truncation, roundoff))


def _between_nodes(heights: Floats, offsets: Floats) -> Floats:
    """How high a peak may stand beside any node that tops its neighbours, however low that is.

    It may be higher where the gaps are uneven.
    """
    rises = heights[:, 1:] > heights[:, :-1]
    is_top = np.ones(heights.shape, bool)
    is_top[:, 1:] = rises
    is_top[:, :-1] &= ~rises
    each, peak = np.divmod(np.flatnonzero(is_top), ORDER)
    top, middle = heights[each, peak], np.clip(peak, 1, ORDER - 2)
    jump = top - np.minimum(heights[each, middle - 1], heights[each, middle + 1])
    left, right = (abs(offsets[each, middle + side] - offsets[each, middle]) for side in (-1, 1))
    rise = jump * np.fmax(np.maximum(left / right, right / left) / 3, 0.5)
    is_steep, highest = (jump > _STEEP) & (jump < math.inf), np.full(len(heights), -math.inf)
    np.maximum.at(highest, each[is_steep], (top + rise)[is_steep])
    return highest


def _past_nodes(scaled: Floats, top: Floats, seen: Floats, is_cusp: Any) -> Floats:
    """What may lie between the outermost nodes and the ends, given the heights `seen` at those.

    An inner integral has a cliff where a narrow ridge leaves its range, and no term shows where.
    """
    seen = np.where(seen < math.inf, seen, np.nan)
    shift = np.fmax(top, np.fmax(*seen.T))[:, None]
    surprise = abs(np.exp(seen - shift) - scaled @ _TO_ENDS * np.exp(top[:, None] - shift))
    # So close to a cusp, few digits are left.
    surprise[:, 0] *= ~is_cusp | (surprise[:, 0] > 1e-4)
    return shift[:, 0] + np.log(np.nansum(surprise, axis=1) * NODES[0])


def is_apart(anchor: Floats, offset: Floats) -> Any:
    """Whether the offset has many digits that the point itself would lose."""
    return abs(offset) < 1e-6 * abs(anchor)


def _rounding(panels: Intervals, scaled: Floats, shift: Floats, has_cusps: bool) -> Floats:
    """Rounding a point moves the integrand by its slope, unless its offset is kept apart."""
    size = (
        np.where(has_cusps & is_apart(panels.anchor, panels.far), 0, abs(panels.anchor))
        + panels.far
    )
    swing = abs(scaled[:, 1:] - scaled[:, :-1]).sum(axis=1) * size / (panels.far - panels.near)
    return EPSILON * (swing + 4 * (4 + abs(shift)) * (scaled @ WEIGHTS))


def _with_tails(panels: Intervals, logs: Floats, offsets: Floats, sums: Sums) -> Sums:
    """Add what lies past the last panels. It is infinite where the power has no integral."""
    for is_last, nodes, edge in (
        (panels.near == _NEAREST, [0, 7, 14], _NEAREST),
        *((panels.far == edge, [-1, -8, -15], edge) for edge in _FARTHEST),
    ):
        if not is_last.any():
            continue
        places = np.flatnonzero(is_last & np.isfinite(logs[:, nodes]).all(axis=1))
        scales = np.log(abs(offsets[places][:, nodes]))
        heights, inward = logs[places][:, nodes] + scales, abs(scales - math.log(edge))
        decay, earlier = (np.diff(heights) / np.diff(inward)).T
        tail = heights[:, 0] - decay * inward[:, 0] - np.log(np.where(decay > 1e-9, decay, 0))
        bend = 8 * abs(decay - earlier) / inward[:, 2] / decay**2
        sums.value[places] = np.logaddexp(sums.value[places], tail)
        sums.roundoff[places] = np.logaddexp(sums.roundoff[places], tail + np.log(bend))
    return sums
