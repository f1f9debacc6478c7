"""The search without a horizon: one stage that follows itself, whose bounds are fixed points.

Sweeps carry a value some dozens of steps. What lies further ahead is reached by policy iteration:
the plans are closed into loops, and valued by a linear solve.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sitcalc.policies import lower, upper
from sitcalc.policies.beliefs import Points
from sitcalc.policies.linear import best_columns, fixed_point
from sitcalc.policies.problem import Plans, Problem
from sitcalc.policies.search import Search
from sitcalc.policies.stages import Stage
from sitcalc.policies.walks import walk
from sitcalc.systems.storage.arrays import Floats, Ints

WALKED = 0.1  # tuning: the points that simulated runs add in a round, as a share of all
# Tuning: the plans times outcomes that are solved for in a round, on average, and at most.
# The most is spent while solving gains more than the sweeps do, as where the best plans are loops.
LOOPED_WORK, MOST_LOOPED_WORK = 40_000, 5_000_000
# Tuning: a task is *continuing* from this discount on, if so much of the flow never ends.
HIGH_DISCOUNT, UNENDED = 0.985, 0.9
# Tuning: the batches of each sweep in a round. In a continuing task sweeps only prepare the loops,
# which close better if all their vectors are equally old.
SWEEPS, CONTINUING_SWEEPS = (12, 12), (1, 1, 1, 1)
# Tuning: the discount of its rehearsal, and the points or the share of the gap at which that ends.
LOW_DISCOUNT, FIRST_POINTS, FIRST_GAP = 0.9, 400, 0.02


class _Loop(NamedTuple):
    """Plans that go on with each other, as `lower.looped` takes them."""

    action: Ints
    then: Ints
    guess: Floats


def rehearsal(
    problem: Problem, points: Points, discount: float, gap: float, is_enough: Callable[[], bool]
) -> Endless:
    """A search with another discount, which adds to `points`."""

    def is_over() -> bool:
        return is_enough() or problem.is_over()

    model = problem.model
    search = Endless(Problem(model, discount, Plans(model.observations), is_over), points, gap)
    search.close(gap)
    return search


class Endless(Search):
    def __init__(self, problem: Problem, points: Points, gap: float) -> None:
        self.stage = stage = Stage(problem, points, None)
        super().__init__(problem, [stage])
        model = problem.model
        self._credit, self._rng = 0.0, np.random.default_rng(0)
        self._steps_owed = -10.0  # an easy model is solved before the first run
        self._flow: Floats = np.zeros(0)
        self._loops: deque[_Loop] = deque(maxlen=3)
        stage.upper[:] = model.rewards.max() / (1 - problem.discount)
        self._solve_upper(gap / 4)
        # The first plans repeat an action, or choose by the upper bound from the last observation.
        each, uniform = np.arange(model.actions), np.full(model.actions, points.uniform)
        informed = (stage.branches.weights @ stage.upper).argmax(axis=1)
        repeating = np.repeat(each[:, None], model.observations, axis=1)
        for then in (repeating, points.continuations(uniform, each, informed)):
            self._add_looped(_Loop(each, then, stage.upper[: model.states]), gap / 4)
        self._is_continuing = problem.discount >= HIGH_DISCOUNT and self._unended(gap) > UNENDED
        if self._is_continuing:
            self._rehearse(gap)

    def _unended(self, gap: float) -> float:
        """The share of the flow at points that have a gap, as those after a task's end have not."""
        visits = self._visits(lambda flow: flow)
        is_open = self.stage.upper.max(axis=1) - self.stage.lower().value > gap
        return float(visits.reshape(len(is_open), -1)[is_open].sum() * (1 - self.problem.discount))

    def _rehearse(self, gap: float) -> None:
        """Begin with the loops that a low discount finds. With a high one waiting costs next to
        nothing, so the first loops would wait for ever."""
        points, (low, high) = self.stage.points.copy(), self.bounds()
        close = max(
            gap, FIRST_GAP * (high - low) * (1 - self.problem.discount) / (1 - LOW_DISCOUNT)
        )
        hasty = rehearsal(
            self.problem, points, LOW_DISCOUNT, close, lambda: points.added > FIRST_POINTS
        )
        for loop in reversed(hasty._loops):
            low, high = self.bounds()
            self._add_looped(loop, max(high - low, gap) / 500)
        self._credit = math.inf

    def _solve_upper(self, tolerance: float) -> None:
        stage, discount, is_over = self.stage, self.problem.discount, self.problem.is_over
        weights = stage.branches.weights
        stage.upper = upper.solved(stage.points, weights, stage.upper, discount, tolerance, is_over)

    def _add_looped(self, loop: _Loop, tolerance: float) -> None:
        new = lower.looped(self.problem, *loop, tolerance)
        self.stage.vectors = self.stage.vectors.joined(new)

    def back_up(self, tolerance: float) -> None:
        stage, is_over, model = self.stage, self.problem.is_over, self.problem.model
        before = stage.lower().value.sum()
        for batches in CONTINUING_SWEEPS if self._is_continuing else SWEEPS:
            if is_over() or not stage.improve(tolerance * (1 - self.problem.discount), batches):
                break
        swept = stage.lower().value.sum()
        self._credit = min(self._credit + LOOPED_WORK, MOST_LOOPED_WORK)
        work = min(stage.points.added, len(stage.vectors.plans)) * len(model.action) / model.actions
        if work <= self._credit and not is_over():
            self._loop_plans(tolerance)
            has_paid = stage.lower().value.sum() - swept > swept - before
            self._credit = math.inf if has_paid or self._is_continuing else 0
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
        self._loops.append(_Loop(action, points.continuations(point, action, column), guess))
        self._add_looped(self._loops[-1], tolerance)

    def expand(self, tolerance: float, may_grow: bool) -> None:
        stage = self.stage
        self.start.refine(np.ones(self.start.beliefs.shape[0]), tolerance / 50, may_grow)
        self._flow = self._visits(stage.spreading())
        if not self.problem.is_over():
            flow = np.where(self._flow > 1e-7, self._flow, 0)
            stage.branches.refine(flow[stage.points.branches.choice], 0, may_grow)
        if may_grow:
            self._add_walks()

    def _visits(self, spread: Callable[[Floats], Floats]) -> Floats:
        """The flow into each point and action."""
        stage, problem, starts = self.stage, self.problem, np.ones(self.start.beliefs.shape[0])
        first, choice = self.entering(self.start, starts), stage.points.branches.choice
        moves = upper.greedy(stage.branches.weights, choice, len(first), stage.upper)[1]
        onward, discount = moves.T, problem.discount
        guess = np.pad(self._flow, (0, len(first) - len(self._flow)))
        return fixed_point(
            lambda flow: discount * spread(onward @ flow),
            spread(first),
            guess,
            1e-4,
            problem.is_over,
        )

    def _add_walks(self) -> None:
        self._steps_owed += WALKED * (16 + self.stage.points.added)
        beliefs: list[Floats] = []
        while self._steps_owed > 0:
            run = list(walk(self.start, self._rng))
            beliefs, self._steps_owed = beliefs + run, self._steps_owed - len(run) - 1
        if beliefs and not self.problem.is_over():
            self.stage.add(csr_array(np.array(beliefs)))
