"""The rounds of the solver, with a horizon and without one.

Each round adds the points that matter most to the gap at the start, and then backs both bounds up.
Both hold after every step, so the search can stop at any time.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.sparse import csr_array

from sitcalc import progress
from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.policies import lower, upper
from sitcalc.policies.beliefs import Points
from sitcalc.policies.interpolation import on_corners
from sitcalc.policies.linear import best_columns, fixed_point
from sitcalc.policies.lower import Vectors
from sitcalc.policies.model import Sparse
from sitcalc.policies.problem import END, Plans, Problem
from sitcalc.policies.stages import Branches, Stage
from sitcalc.policies.walks import walk
from sitcalc.rounding import rounded_up
from sitcalc.systems.storage.arrays import Floats, Ints

MOST_BRANCHES = 30_000_000  # limit on the horizon times the branches of the corners
MOST_CELLS = 25_000_000  # limit on the numbers in beliefs and vectors, past which no point is added
# Tuning: the horizon from which it pays to rehearse, and the products that all stages then take.
LONG, REHEARSED_WORK = 20, 500_000_000
WALKED = 0.1  # tuning: the points that simulated runs add in a round, as a share of all
SWEEPS = 2  # tuning: backups of the lower bound in a round
# Tuning: the plans times outcomes that are solved for in a round, on average, and at most.
# The most is spent while solving gains more than the sweeps do, as where the best plans are loops.
LOOPED_WORK, MOST_LOOPED_WORK = 40_000, 5_000_000


class Search(ABC):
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
        (low, high), looseness = self.bounds(), None
        while high - low > gap and not self.problem.is_over():
            progress.advance(0, 0, f"gap {rounded_up(high - low, 3)}")
            tolerance = (high - low) / 50
            self.expand(tolerance, sum(map(_cells, self.stages)) < MOST_CELLS)
            self.back_up(tolerance)
            low, high = self.bounds()
            before, looseness = looseness, [high - low, *map(Stage.looseness, self.stages)]
            if looseness == before:
                break
        return low, high

    def entering(self, branches: Branches, flow: Floats) -> Floats:
        """The flow into each point and action of a stage, from that on the branches to it."""
        values, each = branches.target.upper, np.arange(len(flow))
        return flow @ upper.greedy(branches.weights, each, len(each), values)[1]


def _cells(stage: Stage) -> int:
    return stage.vectors.values.size + (stage.branches.beliefs.nnz if stage.points.added else 0)


class Finite(Search):
    """A stage for each step, and one for the horizon. The last few are exact.

    Far from the horizon all stages need much the same points. So for a long one they begin with the
    points and the weights that a search without a horizon finds, which are valid for any values.
    """

    def __init__(self, problem: Problem, points: Points, horizon: int, gap: float) -> None:
        model = problem.model
        if horizon * len(points.branches.choice) > MOST_BRANCHES:
            raise LimitExceeded(
                f"for this model a horizon is limited to"
                f" {MOST_BRANCHES // len(points.branches.choice):,}; use a discount instead"
            )
        weights = _rehearsed(problem, points, horizon, gap)
        last = Stage(problem, points, None, weights)
        ended = problem.plans.add(np.array([END]), np.zeros((1, model.observations), np.intp))
        last.vectors, last.is_exact = Vectors(ended, model.final[:, None]), True
        stages = [last]
        for _ in range(horizon):
            stages.append(stage := Stage(problem, points.copy(), stages[-1], weights))
            check_deadline()
            if not stage.add_all_plans():
                stage.upper = stage.backup(stage.branches.upper())
                stage.add_first_plans()
                if points.added and not problem.is_over() and stage.improve(gap / horizon / 4):
                    stage.prune()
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
            choices = branches.target.spreading()(self.entering(branches, flow))
            flow = self.problem.discount * choices[branches.target.points.branches.choice]


def _rehearsed(problem: Problem, points: Points, horizon: int, gap: float) -> Sparse:
    """Adds to `points`, as many as all the stages can afford, and gives the branches' weights."""

    def is_over() -> bool:
        work = horizon * points.branches.beliefs.nnz * (30 + points.added)
        return work > REHEARSED_WORK or points.added > horizon or problem.is_over()

    if horizon < LONG or is_over():
        return on_corners(points.branches.beliefs, problem.model.states)
    discount, plans = min(problem.discount, 1 - 1 / horizon), Plans(problem.model.observations)
    search = Endless(Problem(problem.model, discount, plans, is_over), points, gap)
    search.close(gap)
    return search.stage.branches.weights


class Endless(Search):
    """One stage, whose bounds are fixed points."""

    def __init__(self, problem: Problem, points: Points, gap: float) -> None:
        self.stage = stage = Stage(problem, points, None)
        super().__init__(problem, [stage])
        model = problem.model
        self._credit, self._rng = 0.0, np.random.default_rng(0)
        self._steps_owed = -10.0  # an easy model is solved before the first run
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
        new = lower.looped(self.problem, action, then, guess, tolerance)
        self.stage.vectors = self.stage.vectors.joined(new)

    def back_up(self, tolerance: float) -> None:
        stage, is_over, model = self.stage, self.problem.is_over, self.problem.model
        before = stage.lower().value.sum()
        for _ in range(SWEEPS):
            if is_over() or not stage.improve(tolerance * (1 - self.problem.discount)):
                break
        swept = stage.lower().value.sum()
        self._credit = min(self._credit + LOOPED_WORK, MOST_LOOPED_WORK)
        work = min(stage.points.added, len(stage.vectors.plans)) * len(model.action) / model.actions
        if work <= self._credit and not is_over():
            self._loop_plans(tolerance)
            self._credit = math.inf if stage.lower().value.sum() - swept > swept - before else 0
        if not is_over():
            stage.prune(self.start, stage.branches)
        self._solve_upper(tolerance)

    def _loop_plans(self, tolerance: float) -> None:
        """Policy iteration: a new plan for each that is best at a point, leading to each other.

        Of the points that share a plan, the one with the most flow chooses how it goes on.
        """
        stage, points = self.stage, self.stage.points
        flow = np.pad(self._flow, (0, points.rewards.size - len(self._flow)))
        busiest = np.argsort(-flow.reshape(len(points), -1).sum(axis=1)[points.uniform :])
        own, first = np.unique(stage.lower().plan[points.uniform + busiest], return_index=True)
        point = points.uniform + busiest[first]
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
        onward, spread = (problem.discount * moves).T, stage.spreading()
        first = spread(first)

        def step(flow: Floats) -> Floats:
            return spread(onward @ flow)

        guess = np.pad(self._flow, (0, len(first) - len(self._flow)))
        self._flow = fixed_point(step, first, guess, 1e-4, problem.is_over)
        if not problem.is_over():
            stage.branches.refine(np.where(self._flow > 1e-7, self._flow, 0)[choice], 0, may_grow)
        if may_grow:
            self._add_walks()

    def _add_walks(self) -> None:
        self._steps_owed += WALKED * (16 + self.stage.points.added)
        beliefs: list[Floats] = []
        while self._steps_owed > 0:
            run = list(walk(self.start, self.stage, self._rng))
            beliefs, self._steps_owed = beliefs + run, self._steps_owed - len(run) - 1
        if beliefs and not self.problem.is_over():
            self.stage.add(csr_array(np.array(beliefs)))
