"""An anytime point-based solver, which closes in on the best value from both sides.

Each round backs both bounds up on the points so far, and then adds the points that matter most to
the gap at the start. Both bounds hold after every step, up to the rounding that `solve` allows for.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from sitcalc import progress
from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.policies import lower, upper
from sitcalc.policies.beliefs import Points
from sitcalc.policies.linear import best_columns, fixed_point
from sitcalc.policies.lower import END, Plans, Vectors
from sitcalc.policies.model import Model
from sitcalc.policies.stages import Branches, Problem, Stage
from sitcalc.systems.linear.threads import one_thread
from sitcalc.systems.storage.arrays import Floats, Ints

MOST_STEPS = 10_000  # limit on the horizon
MOST_BRANCHES = 30_000_000  # limit on the horizon times the branches of the corners
MOST_CELLS = 40_000_000  # limit on the numbers in beliefs and vectors, past which no point is added
ROUNDING = 1e-14  # tolerance: the error of one step, relative to the largest value
SWEEPS = 2  # tuning: backups of the lower bound in a round
LOOPED_WORK = 15_000  # tuning: the most plans times outcomes to solve for, times 1 - γ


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
            _Endless(problem, points, gap)
            if settings.horizon is None
            else _Finite(problem, points, settings.horizon)
        )
        low, high = search.close(gap)
    vectors = [stage.vectors for stage in search.stages]
    first = search.start.lower().plan
    return Solution(model, low - rounding, max(low, high) + rounding, problem.plans, first, vectors)


class _Search(ABC):
    def __init__(self, problem: Problem, stages: list[Stage]) -> None:
        self.problem, self.stages = problem, stages
        self.start = Branches(problem.model.starts, stages[0])

    @abstractmethod
    def back_up(self, tolerance: float) -> None:
        """Tighten both bounds on the present points, to about `tolerance` in all."""

    @abstractmethod
    def expand(self, tolerance: float, may_grow: bool) -> None:
        """Add points, and choose better weights."""

    def bounds(self) -> tuple[float, float]:
        return float(self.start.lower().value.sum()), float(self.start.upper().sum())

    def close(self, gap: float) -> tuple[float, float]:
        """Rounds, until the bounds are within `gap`, the time is up, or nothing changes."""
        (low, high), points = self.bounds(), -1
        while high - low > gap and not self.problem.is_over():
            progress.advance(0, 0, f"gap {high - low:.3g}")
            before = high - low, points
            tolerance = (high - low) / 50
            self.expand(tolerance, sum(map(_cells, self.stages)) < MOST_CELLS)
            self.back_up(tolerance)
            (low, high), points = self.bounds(), sum(stage.points.added for stage in self.stages)
            if before == (high - low, points):
                break
        return low, high

    def entering(self, branches: Branches, flow: Floats) -> Floats:
        """The flow into each point and action of a stage, from that on the branches to it."""
        values, each = branches.target.upper, np.arange(len(flow))
        return flow @ upper.greedy(branches.weights, each, len(each), values)[1]


def _cells(stage: Stage) -> int:
    return stage.vectors.values.size + (stage.branches.beliefs.nnz if stage.points.added else 0)


class _Finite(_Search):
    """A stage for each step, and one for the horizon. The last few are exact."""

    def __init__(self, problem: Problem, points: Points, horizon: int) -> None:
        model = problem.model
        if horizon * len(points.branches.choice) > MOST_BRANCHES:
            raise LimitExceeded(
                f"for this model a horizon is limited to"
                f" {MOST_BRANCHES // len(points.branches.choice):,}; use a discount instead"
            )
        last = Stage(problem, points, None)
        ended = problem.plans.add(np.array([END]), np.zeros((1, model.observations), np.intp))
        last.vectors, last.is_exact = Vectors(ended, model.final[:, None]), True
        stages = [last]
        for _ in range(horizon):
            stages.append(stage := Stage(problem, points.copy(), stages[-1]))
            check_deadline()
            if not stage.add_all_plans():
                stage.upper = stage.backup(stage.branches.upper())
                stage.add_plans(np.full(model.actions, points.uniform), np.arange(model.actions))
        super().__init__(problem, stages[::-1])

    def _incoming(self) -> list[Branches]:
        """The branches into each stage that is not exact."""
        every = [self.start, *(stage.branches for stage in self.stages)]
        return [branches for branches in every if not branches.target.is_exact]

    def back_up(self, tolerance: float) -> None:
        for branches in reversed(self._incoming()):
            if self.problem.is_over():
                return
            stage = branches.target
            stage.upper = np.minimum(stage.upper, stage.backup(stage.branches.upper()))
            if stage.improve(tolerance / len(self.stages)):
                stage.prune(branches)

    def expand(self, tolerance: float, may_grow: bool) -> None:
        """The flow goes on through each new point, so one round can reach the horizon."""
        flow: Floats = np.ones(self.start.beliefs.shape[0])
        for branches in self._incoming():
            if self.problem.is_over():
                return
            branches.refine(flow, tolerance / len(self.stages), may_grow)
            choices = self.entering(branches, flow)
            flow = self.problem.discount * choices[branches.target.points.branches.choice]


class _Endless(_Search):
    """One stage, whose bounds are fixed points."""

    def __init__(self, problem: Problem, points: Points, gap: float) -> None:
        self.stage = stage = Stage(problem, points, None)
        super().__init__(problem, [stage])
        model = problem.model
        self._flow: Floats = np.zeros(0)
        stage.upper[:] = model.rewards.max() / (1 - problem.discount)
        self._solve_upper(gap / 4)
        # The first plans repeat an action, or choose by the upper bound from the last observation.
        each, uniform = np.arange(model.actions), np.full(model.actions, points.uniform)
        informed = (stage.branches.weights @ stage.upper).argmax(axis=1)
        repeating = np.repeat(each[:, None], model.observations, axis=1)
        for then in (repeating, points.continuations(uniform, each, informed)):
            self._add_looped(each, then, stage.upper[: model.states], gap / 4)

    def _solve_upper(self, tolerance: float) -> None:
        stage, discount, is_over = self.stage, self.problem.discount, self.problem.is_over
        weights = stage.branches.weights
        stage.upper = upper.solved(stage.points, weights, stage.upper, discount, tolerance, is_over)

    def _add_looped(self, action: Ints, then: Ints, guess: Floats, tolerance: float) -> None:
        problem = self.problem
        new = lower.looped(
            problem.model,
            problem.discount,
            problem.plans,
            action,
            then,
            guess,
            tolerance,
            problem.is_over,
        )
        self.stage.vectors = self.stage.vectors.joined(new)

    def back_up(self, tolerance: float) -> None:
        stage, is_over = self.stage, self.problem.is_over
        for _ in range(SWEEPS):
            if is_over() or not stage.improve(tolerance * (1 - self.problem.discount)):
                break
        if not is_over():
            self._loop_plans(tolerance)
        if not is_over():
            stage.prune(self.start, stage.branches)
        self._solve_upper(tolerance)

    def _loop_plans(self, tolerance: float) -> None:
        """Policy iteration: a new plan for each that is best at a point, leading to each other."""
        stage, points, model = self.stage, self.stage.points, self.problem.model
        own, point = np.unique(stage.lower().plan[points.uniform :], return_index=True)
        if len(own) * len(model.action) / model.actions * (1 - self.problem.discount) > LOOPED_WORK:
            return
        point += points.uniform
        action = stage.lookahead()[point].argmax(axis=1)
        order = np.argsort(action, kind="stable")
        point, action, guess = point[order], action[order], stage.vectors.only(own[order]).values
        is_taken = np.zeros(points.rewards.shape, bool)
        is_taken[point, action] = is_taken[points.uniform] = True
        rows = np.flatnonzero(is_taken.ravel()[points.branches.choice])
        column = np.zeros(len(points.branches.choice), np.intp)
        column[rows] = best_columns(points.branches.beliefs[rows], guess)[0]
        self._add_looped(action, points.continuations(point, action, column), guess, tolerance)

    def expand(self, tolerance: float, may_grow: bool) -> None:
        stage, problem, starts = self.stage, self.problem, np.ones(self.start.beliefs.shape[0])
        self.start.refine(starts, tolerance / 50, may_grow)
        first, choice = self.entering(self.start, starts), stage.points.branches.choice
        moves = upper.greedy(stage.branches.weights, choice, len(first), stage.upper)[1]
        step = (problem.discount * moves).T.__matmul__
        guess = np.pad(self._flow, (0, len(first) - len(self._flow)))
        self._flow = fixed_point(step, first, guess, 1e-4, problem.is_over)
        if not problem.is_over():
            stage.branches.refine(np.where(self._flow > 1e-7, self._flow, 0)[choice], 0, may_grow)
