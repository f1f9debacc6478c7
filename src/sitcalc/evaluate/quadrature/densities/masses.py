"""Weights in logarithms, each with what is not known of it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

NOTHING = -math.inf


@dataclass(slots=True)
class Mass:
    """exp(`log`), within the relative error `doubt`, and up to exp(`lost`) beyond the windows.

    A mass whose `log` is `NOTHING` is positive all the same: all of it lies beyond the windows.
    """

    log: float = 0.0
    doubt: float = 0.0
    lost: float = NOTHING

    @property
    def most(self) -> float:
        return self.log if self.log > self.lost else self.lost

    @property
    def relative_error(self) -> float:
        return self.error(self.log) if self.log > NOTHING else math.inf

    def scaled(self, log: float) -> Mass:
        return Mass(self.log + log, self.doubt, self.lost + log)

    def times(self, other: Mass) -> Mass:
        lost = max(self.lost + other.log, self.log + other.lost, self.lost + other.lost)
        return Mass(self.log + other.log, self.doubt + other.doubt, lost)

    def error(self, unit: float) -> float:
        """The absolute error, in units of exp(`unit`)."""
        return self.doubt * math.exp(min(self.log - unit, 0)) + math.exp(min(self.lost - unit, 0))


def log_sum(logs: Iterable[float]) -> float:
    listed = list(logs)
    top = max(listed, default=NOTHING)
    if top == NOTHING or len(listed) == 1:
        return top
    return top + math.log(sum([math.exp(log - top) for log in listed]))


def total(masses: Sequence[Mass]) -> Mass:
    """Lost weight is not divided among the ways that it may go, so it is not added up again."""
    if len(masses) == 1:
        return masses[0]
    log = log_sum([mass.log for mass in masses])
    doubt = sum([m.doubt * math.exp(m.log - log) for m in masses if m.log > NOTHING])
    return Mass(log, doubt, max([mass.lost for mass in masses], default=NOTHING))
