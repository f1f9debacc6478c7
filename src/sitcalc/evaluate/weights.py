"""The weight of a set of worlds: a logarithm, what is not known of it, and its order.

Suppose that a gauge shows exactly 4.0. If some worlds give that very value with positive
probability, they get all the belief, and worlds that only have a density at 4.0 get none. So a
weight counts its density factors, and a sum keeps the terms with the fewest (Saad, Rinard and
Mansinghka's SPPL, 2021, does the same).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

EPSILON = 2.0**-52
NOTHING = -math.inf


class Weight(NamedTuple):
    """exp(`log`), within the relative error `rel_error`, and up to exp(`lost`) that was cut off.

    `order` counts density factors. A weight whose `log` is `NOTHING` may be positive all the same:
    all of it was cut off.
    """

    log: float = 0.0
    rel_error: float = 0.0
    lost: float = NOTHING
    order: int = 0

    @property
    def most(self) -> float:
        return self.log if self.log > self.lost else self.lost

    @property
    def whole_rel_error(self) -> float:
        """With what was cut off."""
        return self.error(self.log) if self.log > NOTHING else math.inf

    def scaled(self, log: float) -> Weight:
        return Weight(self.log + log, self.rel_error, self.lost + log, self.order)

    def times(self, other: Weight) -> Weight:
        lost = max(self.lost + other.log, self.log + other.lost, self.lost + other.lost)
        rel_error, order = self.rel_error + other.rel_error, self.order + other.order
        return Weight(self.log + other.log, rel_error, lost, order)

    def error(self, unit: float) -> float:
        """The absolute error, in units of exp(`unit`)."""
        known, lost = (math.exp(min(log - unit, 0)) for log in (self.log, self.lost))
        return self.rel_error * known + lost


def log_sum(logs: Iterable[float]) -> float:
    listed = list(logs)
    top = max(listed, default=NOTHING)
    if math.isinf(top) or len(listed) == 1:
        return top
    return top + math.log(math.fsum([math.exp(log - top) for log in listed]))


def total(weights: Sequence[Weight]) -> Weight:
    """The sum of those of the lowest order."""
    if len(weights) == 1:
        return weights[0]
    order = min([weight.order for weight in weights], default=0)
    weights = [weight for weight in weights if weight.order == order]
    log = log_sum([weight.log for weight in weights])
    shares = [(math.exp(w.log - log), w.rel_error) for w in weights if math.isfinite(log)]
    rel_error = sum([share * own for share, own in shares if share], EPSILON if shares else 0.0)
    return Weight(log, rel_error, log_sum([weight.lost for weight in weights]), order)
