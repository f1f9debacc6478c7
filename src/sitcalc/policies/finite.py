"""The search with a horizon: a stage for each step, backed up from the last to the first."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.policies.beliefs import Points
from sitcalc.policies.endless import rehearsal
from sitcalc.policies.interpolation import on_corners
from sitcalc.policies.lower import Vectors
from sitcalc.policies.model import Sparse
from sitcalc.policies.problem import END, Problem
from sitcalc.policies.search import Search
from sitcalc.policies.stages import Branches, Stage
from sitcalc.policies.walks import walk
from sitcalc.systems.storage.arrays import Floats

MOST_BRANCHES = 30_000_000  # limit on the horizon times the branches of the corners
# Tuning: the horizon from which it pays to rehearse, and the products that all stages then take.
LONG, REHEARSED_WORK = 20, 500_000_000
WALKS = 4  # tuning: the simulated runs of a round, while the first plans are still about the best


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
        self._is_wide, self._rng = True, np.random.default_rng(0)
        self._first_low = self.bounds()[0]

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
        """The flow goes on through each new point, so one round can reach the horizon.

        Every other round spreads it. That thins it out too much to reach what lies far ahead.
        """
        self._is_wide = not self._is_wide
        if may_grow and len(self.stages) > LONG and self.bounds()[0] < self._first_low + tolerance:
            self._add_walks()
        flow: Floats = np.ones(self.start.beliefs.shape[0])
        for branches in self._incoming():
            if self.problem.is_over():
                return
            branches.refine(flow, tolerance / len(self.stages), may_grow)
            choices = self.entering(branches, flow)
            if self._is_wide:
                choices = branches.target.spreading()(choices)
            flow = self.problem.discount * choices[branches.target.points.branches.choice]

    def _add_walks(self) -> None:
        runs = [list(walk(self.start, self._rng)) for _ in range(WALKS)]
        for step, stage in enumerate(self.stages[1:]):
            beliefs = [run[step] for run in runs if step < len(run)]
            if beliefs and not self.problem.is_over():
                stage.add(csr_array(np.array(beliefs)))


def _rehearsed(problem: Problem, points: Points, horizon: int, gap: float) -> Sparse:
    """Adds to `points`, as many as all the stages can afford, and gives the branches' weights."""

    def is_enough() -> bool:
        work = horizon * points.branches.beliefs.nnz * (30 + points.added)
        return work > REHEARSED_WORK or points.added > horizon

    if horizon < LONG or is_enough() or problem.is_over():
        return on_corners(points.branches.beliefs, problem.model.states)
    discount = min(problem.discount, 1 - 1 / horizon)
    return rehearsal(problem, points, discount, gap, is_enough).stage.branches.weights
