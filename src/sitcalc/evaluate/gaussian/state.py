"""One mode of a mixture: its exact values, its Gaussian and its weight."""

from __future__ import annotations

import math
from typing import NamedTuple

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.factors import EPSILON
from sitcalc.evaluate.gaussian.moves import FAR, Guard, Layout, World, clearance
from sitcalc.evaluate.gaussian.normal import NOTHING, Evidence, Normal
from sitcalc.evaluate.gaussian.support import Flat, is_zero
from sitcalc.evaluate.gaussian.tails import log_tail
from sitcalc.steps.step import Run


class Row(NamedTuple):
    """`flat` is the support of `normal`, or None if that is not singular.

    `log_cut` bounds the weight of the worlds that were on the other side of a guard. They may have
    gone anywhere since, so a single reading is taken to fit them perfectly. A `Passage` has a
    tighter bound for many readings.
    """

    layout: Layout
    values: World
    normal: Normal
    flat: Flat | None = None
    weight: Evidence = Evidence(0.0, 0.0)
    densities: int = 0
    log_cut: float = -math.inf

    def weighed(self, common: float, evidence: Evidence) -> Row:
        """`common` is the factor that does not depend on the real values."""
        log = self.weight.log + common + evidence.log
        error = self.weight.error + evidence.error + EPSILON * (abs(log) + 4 * abs(common))
        if not math.isfinite(log):
            raise Unsuited("a weight is out of the range of floats")
        return Row(*self[:4], Evidence(log, error), self.densities, self.log_cut + common)

    def settled(self) -> Row:
        """A coordinate that no longer varies becomes an exact value, and may be a coefficient."""
        flat, names = self.flat, self.layout.reals
        if flat is None or self.log_cut > -math.inf:
            return self
        kept = [i for i in range(len(names)) if not all(is_zero(way[i]) for way in flat.directions)]
        if len(kept) == len(names):
            return self
        known = {name: flat.origin[i] for i, name in enumerate(names) if i not in kept}
        origin, *directions = (tuple(v[i] for i in kept) for v in (flat.origin, *flat.directions))
        smaller = Flat(origin, tuple(map(kept.index, flat.pivots)), tuple(directions))
        return self._replace(
            layout=self.layout._replace(reals=tuple(names[i] for i in kept)),
            values={**self.values, **known},
            normal=self.normal.only(kept),
            flat=smaller if len(directions) < len(kept) else None,
        )

    def side(self, guard: Guard, run: Run, position: int, values: World) -> tuple[int, float]:
        """The answer to a guard, and the log of the share of the row for which it is wrong."""
        matrix, offset, _ = guard.rows.at(run, position, values)
        means, factor, rounding = self.normal.joint(matrix, offset)
        mean, deviation, error = means.item(), math.hypot(*factor[0].tolist()), rounding.item()
        if guard.is_tie:
            return int(deviation > 1000 * error), -math.inf
        distance = clearance(abs(mean), deviation, error)
        return (1 if mean > 0 else -1, log_tail(distance)) if distance > FAR else (0, -math.inf)


BLANK = Row(Layout(), {}, NOTHING)
