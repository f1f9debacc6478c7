"""Weights in logarithms, each with what is not known of it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

EPSILON = 2.0**-52
NOTHING = -math.inf


class Mass(NamedTuple):
    """exp(`log`), within the relative error `rel_error`, and up to exp(`lost`) that was cut off.

    A mass whose `log` is `NOTHING` may be positive all the same: all of it was cut off.
    """

    log: float = 0.0
    rel_error: float = 0.0
    lost: float = NOTHING

    @property
    def most(self) -> float:
        return self.log if self.log > self.lost else self.lost

    @property
    def whole_rel_error(self) -> float:
        """With what was cut off."""
        return self.error(self.log) if self.log > NOTHING else math.inf

    def scaled(self, log: float) -> Mass:
        return Mass(self.log + log, self.rel_error, self.lost + log)

    def times(self, other: Mass) -> Mass:
        lost = max(self.lost + other.log, self.log + other.lost, self.lost + other.lost)
        return Mass(self.log + other.log, self.rel_error + other.rel_error, lost)

    def error(self, unit: float) -> float:
        """The absolute error, in units of exp(`unit`)."""
        return self.rel_error * math.exp(min(self.log - unit, 0)) + math.exp(
            min(self.lost - unit, 0)
        )


def log_sum(logs: Iterable[float]) -> float:
    listed = list(logs)
    top = max(listed, default=NOTHING)
    if math.isinf(top) or len(listed) == 1:
        return top
    return top + math.log(math.fsum([math.exp(log - top) for log in listed]))


def total(masses: Sequence[Mass]) -> Mass:
    """Lost weight is not divided among the ways that it may go, so it is not added up again."""
    if len(masses) == 1:
        return masses[0]
    log = log_sum([mass.log for mass in masses])
    shares = [(math.exp(mass.log - log), mass.rel_error) for mass in masses] * math.isfinite(log)
    rel_error = sum([share * own for share, own in shares if share], EPSILON if shares else 0.0)
    return Mass(log, rel_error, max([mass.lost for mass in masses], default=NOTHING))
