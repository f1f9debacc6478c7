"""A bound that no prior over a real fluent can pass, by branch and bound.

A start with weight d, of which the share p has the formula true, gains d * (p - level). No prior
gives a belief above the level if the best allowed mixture of gains is not positive (Dinkelbach).
Gains at single points show which level is reached, and bounds on them over cells show which is not
passed. The cells that keep the two apart are divided.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.roots import subdivide
from sitcalc.memo import Memo, remembered
from sitcalc.queries.bounds.expansion import Cells, Expansion, added, logistic, times
from sitcalc.queries.bounds.fractional import Limit, Signature, best_mixture
from sitcalc.queries.bounds.trellis import Ends, Trellis
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Rational, to_float

# A tolerance: the search ends when its bound is this near to a belief that some prior gives.
TOLERANCE = 1e-11
# A limit: after this many divisions the bound still holds, but may be further off.
MAX_DIVISIONS = 400
# Tunings: the cells of a region, and how many of them at most become a finer one.
_CELLS = 256
_TAKEN = 32


@dataclass(frozen=True)
class Stretch:
    """Values of the fluent from `origin`, for `length` in a `direction`, where weights are smooth.

    `initial` is the node for the start's weight before the history, which a constraint includes.
    """

    trellis: Trellis
    smooth: Mapping[Term, Term]
    ends: Ends
    initial: int
    signature: Signature
    is_whole: bool
    origin: Rational
    direction: int
    length: Rational


class Gain(NamedTuple):
    """Weights differ by more than floats can hold, so this has a sign and a signed logarithm.

    Gains compare as the numbers that they stand for. `place` is the index of the cell or point.
    """

    sign: int
    signed_log: Rational
    place: int = 0


_NO_GAIN = Gain(0, Rational(0))


class Region:
    """A stretch in cells. With `is_weighed` false, d counts as 1 wherever it is not 0."""

    def __init__(self, stretch: Stretch, is_weighed: bool) -> None:
        self.stretch = stretch
        expansion = Expansion(stretch.trellis, stretch.smooth, stretch.origin, stretch.direction)
        holds, fails = map(expansion.of_node, stretch.ends)
        weight, initial = expansion.log_sum([holds, fails]), expansion.of_node(stretch.initial)
        self.is_lost = weight is None or initial is None
        weight = added(weight or {}, initial or {}, -1) if is_weighed else {}
        odds = {} if holds is None or fails is None else added(holds, fails, -1)
        self.offset = weight.pop(0, Rational(0))
        length = to_float(stretch.length) if weight or odds.keys() - {0} else 0.0
        self.edges = self._edges(length)
        middles = (self.edges[:-1] + self.edges[1:]) / 2
        cells = Cells(expansion, self.edges, np.floor(middles) if stretch.is_whole else middles)
        self._reach, self._weight, self._odds = cells.reach, *map(cells.enclosure, (weight, odds))
        self._share = [logistic(end) for end in self._odds[:2]]
        if holds is None or fails is None:
            self._share = [0 * end + (fails is None) for end in self._share]
        # Floats cannot tell apart the values within a finer cell.
        finest = _CELLS if stretch.is_whole else abs(to_float(stretch.origin)) * 2**-48 + 1e-60
        self.is_open = np.full(cells.count, length > finest)
        self._is_final = length <= finest
        self._gains: Memo[tuple[bool, float], Gain | None] = Memo(8)

    def _edges(self, length: float) -> Floats:
        if self.stretch.is_whole and length <= _CELLS:
            return np.arange(length + 1)
        edges = np.append(subdivide(np.zeros(1), np.array([length]), _CELLS)[0], length)
        return np.unique(edges.round() if self.stretch.is_whole else edges)

    def reached(self, level: float) -> Gain | None:
        """The best gain that one of the points surely has."""
        return self._best(False, level, lambda: (self._points, *self._gain(level, 0)))

    def unpassed(self, level: float) -> Gain | None:
        """A gain that no value passes, outside the cells that have been taken."""
        if self._is_final:
            is_known = self._points & (self._share[1] - self._share[0] < 1)
            return self._best(True, level, lambda: (is_known, *self._gain(level, 1))) or _NO_GAIN
        return self._best(True, level, lambda: (self.is_open, *self._cell_gain(level)))

    def weight_and_share(self, index: int, level: float) -> tuple[Rational, float]:
        share = float(self._share[0][index])
        return self.offset + Rational(float(self._weight[int(share < level)][index])), share

    def take(self, index: int, level: float, rival: Gain) -> Stretch:
        """Give up a cell to a finer region, with its neighbours that may also beat `rival`."""
        sign, log = self._cell_gain(level)
        is_higher = sign * log > to_float(rival.signed_log - rival.sign * self.offset)
        is_wanted = self.is_open & ((sign > rival.sign) | ((sign == rival.sign) & is_higher))
        first = last = index
        for _ in range(min(_TAKEN, len(is_wanted) // 4) // 2):
            first -= bool(first > 0 and is_wanted[first - 1])
            last += bool(last + 1 < len(is_wanted) and is_wanted[last + 1])
        self.is_open[first : last + 1] = False
        self._gains.clear()
        near, stretch = Rational(self.edges[first]), self.stretch
        far = min(Rational(self.edges[last + 1]), stretch.length)
        return replace(stretch, origin=stretch.origin + stretch.direction * near, length=far - near)

    @remembered
    def _points(self) -> np.ndarray:
        is_point = np.arange(len(self._weight.low)) >= len(self._reach)
        return is_point & np.isfinite(self._weight.low) & np.isfinite(self._weight.high)

    def _gain(self, level: float, side: int) -> tuple[Floats, Floats]:
        """The sign and the log size of the lower (0) or the upper (1) bound on each gain."""
        excess = self._share[side] - level
        weight = np.where(excess > 0, self._weight[side], self._weight[1 - side])
        log = np.where(excess == 0, -math.inf, weight + np.log(abs(excess)))
        return np.where(log == -math.inf, 0, np.sign(excess)), log

    def _cell_gain(self, level: float) -> tuple[Floats, Floats]:
        """The upper bound, tightened by the gain's own mean-value form."""
        count = len(self._reach)
        cells, middles = slice(count), slice(count, 2 * count)
        sign, log = self._gain(level, 1)
        low, high = (end[cells] for end in self._share)
        top = self._weight.high[cells]
        of_weight = times([end[cells] for end in self._weight[2:]], (low - level, high - level))
        of_share = times(
            [end[cells] for end in self._odds[2:]], (low * (1 - high), high * (1 - low))
        )
        slope = np.maximum(-of_weight[0] - of_share[0], of_weight[1] + of_share[1])
        centred = sign[middles] * np.exp(log[middles] - top) + self._reach * slope
        is_tighter = centred < sign[cells] * np.exp(log[cells] - top)
        is_tighter &= np.isfinite(top) & (top - self._weight.low[cells] < 1)
        return (
            np.where(is_tighter, np.sign(centred), sign[cells]),
            np.where(is_tighter, np.log(abs(centred)) + top, log[cells]),
        )

    def _best(
        self, is_upper: bool, level: float, compute: Callable[[], tuple[np.ndarray, Floats, Floats]]
    ) -> Gain | None:
        if self.is_lost:
            return _NO_GAIN
        if (is_upper, level) not in self._gains:
            is_counted, sign, log = compute()
            found = None
            if is_counted.any():
                best = int(sign[is_counted].max())
                places = np.flatnonzero(is_counted & (sign == best))
                index = int(places[np.argmax(best * log[places]) if best else 0])
                size = self.offset + Rational(float(np.clip(log[index], -1e300, 1e300)))
                found = Gain(best, best * size, index)
            self._gains.keep((is_upper, level), found)
        return self._gains[is_upper, level]


# For each signature, its best gain and where that is.
Leaders = dict[Signature, tuple[Gain, Region]]


class Search:
    def __init__(self, stretches: Sequence[Stretch], limits: Sequence[Limit]) -> None:
        self._limits = limits
        # Where nothing limits it, a prior can put all its weight on the start with the best share.
        self._is_weighed = len({stretch.signature for stretch in stretches}) > 1
        with np.errstate(all="ignore"):
            self._regions = [Region(stretch, self._is_weighed) for stretch in stretches]

    @np.errstate(all="ignore")
    def highest(self) -> float:
        reached = 0.0
        for _ in range(MAX_DIVISIONS):
            reached = self._reached(reached)
            if (level := reached + TOLERANCE) >= 1:
                return 1.0
            leaders = self._leaders(Region.unpassed, level)
            if not (mixture := self._gaining(leaders)):
                return level if self._is_passed(reached) else reached
            if not self._divide({signature: leaders[signature] for signature in mixture}, level):
                break
        low, high = reached, 1.0
        while high - low > TOLERANCE:
            middle = (low + high) / 2
            low, high = (middle, high) if self._is_passed(middle) else (low, middle)
        return high

    def _is_passed(self, level: float) -> bool:
        return bool(self._gaining(self._leaders(Region.unpassed, level)))

    def _reached(self, low: float) -> float:
        """The best belief from the points. Bisection bounds the steps that Dinkelbach's takes."""
        high = 1.0
        while low < high and (better := self._belief_above(low + TOLERANCE / 2)) is not None:
            middle = (better + high) / 2
            still_better = self._belief_above(middle)
            low, high = (better, middle) if still_better is None else (still_better, high)
        return low

    def _belief_above(self, level: float) -> float | None:
        leaders = self._leaders(Region.reached, level)
        if not (mixture := self._gaining(leaders)):
            return None
        chosen = [(*leaders[signature], share) for signature, share in mixture.items()]
        points = [(*r.weight_and_share(g.place, level), q) for g, r, q in chosen if not r.is_lost]
        top = max(log for log, _, _ in points)
        weights = [float(q) * math.exp(max(log - top, -700)) for log, _, q in points]
        return max(level, float(np.average([share for _, share, _ in points], weights=weights)))

    def _divide(self, leaders: Leaders, level: float) -> bool:
        rivals, count = self._leaders(Region.reached, level), len(self._regions)
        for signature, (gain, region) in leaders.items():
            rival = rivals[signature][0] if signature in rivals else Gain(-2, Rational(0))
            if gain[:2] > rival[:2] and region.is_open.any():
                floor = rival if self._is_weighed else _NO_GAIN
                self._regions.append(
                    Region(region.take(gain.place, level, floor), self._is_weighed)
                )
        return len(self._regions) > count

    def _leaders(self, gain_of: Callable[[Region, float], Gain | None], level: float) -> Leaders:
        check_deadline()
        leaders: Leaders = {}
        # A tie goes to the later region, which is finer.
        for region in self._regions:
            gain, signature = gain_of(region, level), region.stretch.signature
            if gain and (signature not in leaders or gain[:2] >= leaders[signature][0][:2]):
                leaders[signature] = gain, region
        return leaders

    def _gaining(self, leaders: Leaders) -> dict[Signature, Rational]:
        """The best mixture that the limits allow, if its gain is positive."""
        logs = sorted({g.sign * g.signed_log for g, _ in leaders.values() if g.sign}, reverse=True)
        sizes = dict.fromkeys(logs[:1], Rational(1))
        for larger, smaller in pairwise(logs):
            sizes[smaller] = sizes[larger] * Rational(math.exp(max(smaller - larger, -700)))
        gains = {
            key: g.sign * sizes.get(g.sign * g.signed_log, 0) for key, (g, _) in leaders.items()
        }
        mixture = best_mixture(gains, self._limits) or {}
        return mixture if sum(gains[key] * share for key, share in mixture.items()) > 0 else {}
