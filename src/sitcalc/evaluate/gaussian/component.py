"""One component of a mixture: its exact values, its Gaussian and its weight.

    p(x, u) = weight * N(x, u; mean, covariance) * [u < 0]

The coordinates u are the tests that its cases took where both sides had weight. They are filtered
with the others, as in fixed-point smoothing, so later readings may yet decide them. Until then a
question is conditioned on them. Such a law is a unified skew-normal one.
"""

from __future__ import annotations

import math
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.coefficients import World
from sitcalc.evaluate.gaussian.guards import FAR, SURELY, Guard, clearance
from sitcalc.evaluate.gaussian.normal import NO_REALS, OUT_OF_RANGE, Normal
from sitcalc.evaluate.gaussian.precise import NO_PRECISE_REALS, Frame, Precise
from sitcalc.evaluate.gaussian.support import AffineSupport
from sitcalc.evaluate.gaussian.tails import log_tail
from sitcalc.evaluate.gaussian.transitions import Layout
from sitcalc.evaluate.weights import EPSILON, NOTHING, Weight, log_sum
from sitcalc.steps.families import less
from sitcalc.steps.step import Run
from sitcalc.terms import ZERO, Term, apply, var

TIE = "a real value may be exactly at the edge of a condition"


class Component(NamedTuple):
    """`support` is that of `normal`, or None if it is not singular.

    What the `weight` has lost are the worlds that were on the other side of a guard. They may have
    gone anywhere since, so a single reading is taken to fit them perfectly. A `Batch` has a tighter
    bound for many readings. With a `frame`, `normal` is over the coordinates in that.
    """

    layout: Layout
    values: World
    normal: Normal | Precise
    support: AffineSupport | None = None
    weight: Weight = Weight()
    frame: Frame = ()

    @property
    def order(self) -> int:
        return self.weight.order

    @property
    def is_whole(self) -> bool:
        """Whether it has lost no world."""
        return self.weight.lost == NOTHING

    @property
    def condition(self) -> Term:
        """That it passes its tests."""
        return apply("and", *(less(var(name), ZERO) for name in self.layout.tests))

    def weighed(self, common: float, evidence: Weight) -> Component:
        """`common` is the factor that does not depend on the real values."""
        log, error, lost, order = self.weight.scaled(common)
        log += evidence.log
        error += evidence.rel_error + EPSILON * (abs(log) + 4 * abs(common))
        if not math.isfinite(log):
            raise Unsuited(OUT_OF_RANGE)
        return Component(*self[:4], Weight(log, error, lost, order + evidence.order))

    def losing(self, *logs: float) -> Component:
        return self._replace(weight=self.weight._replace(lost=log_sum([self.weight.lost, *logs])))

    def settled(self) -> Component:
        """A coordinate that no longer varies becomes an exact value, and may be a coefficient."""
        if self.support is None or not self.is_whole:
            return self
        known = {self.layout.reals[place]: value for place, value in self.support.fixed().items()}
        if not known.keys().isdisjoint(self.layout.tests):
            raise Unsuited(TIE)
        if not known:
            return self
        return self._without(known.keys())._replace(values={**self.values, **known})

    def side(self, guard: Guard, run: Run, position: int, values: World) -> tuple[int, float]:
        """The answer to a guard, and the log of the share of the worlds for which it is wrong."""
        mean, deviation, error = self._line(*guard.map.at(run, position, values)[:2])
        if guard.is_tie:
            return int(deviation > SURELY * error), -math.inf
        distance = clearance(abs(mean), deviation, error)
        return (1 if mean > 0 else -1, log_tail(distance)) if distance > FAR else (0, -math.inf)

    def tested(self, negligible: float) -> tuple[Component, float]:
        """Without the tests that a `negligible` log share fails, and the most log weight it has."""
        passing, passed = 0.0, {}
        for name in self.layout.tests:
            row = np.eye(1, len(self.layout.reals), self.layout.reals.index(name))
            mean, deviation, error = self._line(row, 0.0)
            if not deviation > SURELY * error:
                raise Unsuited(TIE)
            tail = log_tail(max(clearance(abs(mean), deviation, error), 0.0))
            if mean > error:
                passing = min(passing, tail)
            elif tail < negligible:
                passed[name] = self.weight.log + tail
        rest = self._without(passed.keys()).losing(*passed.values()) if passed else self
        return rest, self.weight.log + passing

    def centred(self) -> Component:
        """In floats, as a question needs it."""
        if isinstance(self.normal, Normal):
            return self
        frame, normal = self.normal.centred()
        return self._replace(normal=normal, frame=frame)

    def _line(self, row: np.ndarray, offset: np.ndarray | float) -> tuple[float, float, float]:
        """The mean, the deviation and the rounding error of one combination."""
        mean, factor, error = self.normal.joint(row, offset)
        return mean.item(), math.hypot(*factor[0].tolist()), error.item()

    def _without(self, names: Set[str]) -> Component:
        reals, deferred, tests = self.layout
        kept = [place for place, name in enumerate(reals) if name not in names]
        reals, tests = (tuple(name for name in old if name not in names) for old in (reals, tests))
        return self._replace(
            layout=Layout(reals, deferred, tests),
            normal=self.normal.only(kept),
            support=self.support and self.support.only(kept),
        )


BLANK = Component(Layout(), {}, NO_REALS)
PRECISE_BLANK = Component(Layout(), {}, NO_PRECISE_REALS)
