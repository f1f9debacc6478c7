"""An anytime point-based solver, which closes in on the best value from both sides.

The bounds are proved but for the rounding of floats, by which they are widened at the end.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.policies.beliefs import Points
from sitcalc.policies.endless import Endless
from sitcalc.policies.finite import Finite
from sitcalc.policies.lower import Vectors
from sitcalc.policies.model import Model
from sitcalc.policies.problem import Plans, Problem
from sitcalc.systems.storage.arrays import Ints
from sitcalc.threads import one_thread

MOST_STEPS = 10_000  # limit on the horizon
ROUNDING = 1e-14  # tolerance: the error of one step, relative to the largest value


@dataclass(frozen=True)
class Settings:
    """What is maximised, and when the search ends."""

    horizon: int | None
    discount: float
    gap: float
    seconds: float

    @classmethod
    def checked(cls, horizon: object, discount: object, gap: object, seconds: object) -> Settings:
        discount = 1 if discount is None else discount
        if horizon is not None and not (isinstance(horizon, Integral) and int(horizon) >= 0):
            raise QueryError(f"horizon must be a whole number, 0 or more, not {horizon!r}")
        if not (isinstance(discount, Real) and 0 <= float(discount) <= 1):
            raise QueryError(f"discount must be a number from 0 to 1, not {discount!r}")
        if not (isinstance(gap, Real) and float(gap) >= 0):
            raise QueryError(f"gap must be a number, 0 or more, not {gap!r}")
        if not (isinstance(seconds, Real) and float(seconds) > 0):
            raise QueryError(f"seconds must be a positive number, not {seconds!r}")
        if horizon is None and discount == 1:
            raise QueryError(
                "a policy needs a `horizon`, or a `discount` below 1 (--horizon, --discount)"
            )
        if horizon is not None and int(horizon) > MOST_STEPS:
            raise LimitExceeded(f"a horizon is limited to {MOST_STEPS:,}; use a discount instead")
        steps = None if horizon is None else int(horizon)
        return cls(steps, float(discount), float(gap), float(seconds))

    @property
    def steps(self) -> float:
        """The sum of the discounts, or more."""
        return 1 / (1 - self.discount) if self.horizon is None else self.horizon + 1


class Solution(NamedTuple):
    """`first` is the plan for each start. `vectors` are by step; the last serves all later ones."""

    model: Model
    low: float
    high: float
    plans: Plans
    first: Ints
    vectors: list[Vectors]


def solve(model: Model, settings: Settings) -> Solution:
    end = time.monotonic() + settings.seconds

    def is_over() -> bool:
        check_deadline()
        return time.monotonic() > end

    problem = Problem(model, settings.discount, Plans(model.observations), is_over)
    largest = float(abs(model.rewards).max() * settings.steps + abs(model.final).max())
    if not largest < 1e100:
        raise LimitExceeded("the sum of the rewards is limited to 1e100")
    rounding = ROUNDING * largest * settings.steps
    gap = max(settings.gap - 2 * rounding, settings.gap / 2, rounding)
    points = Points(model, min(1e-6, gap / (10 * largest + 1e-300)))
    with one_thread():
        search = (
            Endless(problem, points, gap)
            if settings.horizon is None
            else Finite(problem, points, settings.horizon, gap)
        )
        low, high = search.close(gap)
    vectors = [stage.vectors for stage in search.stages]
    first = search.start.lower().plan
    return Solution(model, low - rounding, max(low, high) + rounding, problem.plans, first, vectors)
