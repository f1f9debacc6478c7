"""Both bounds on one set of points, and how they are tightened where that pays most.

Let each branch follow the upper bound's best action a' and its weights w. The gap at the start is
then a sum over branches b, each counted by its discounted *flow* from the start, of the *slack*

    Σ_j w_j L(p_j, a') - L(b),

where L is the lower bound, and L(p, a') looks one step ahead with it. The slack is 0 once b is a
point at which L is backed up. So the branches with the most flow times slack become points.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.sparse import vstack

from sitcalc.policies import lower, upper
from sitcalc.policies.beliefs import Points
from sitcalc.policies.interpolation import interpolated, on_corners, on_points
from sitcalc.policies.linear import best_columns, heaviest
from sitcalc.policies.lower import Ranking, Vectors
from sitcalc.policies.model import Sparse
from sitcalc.policies.problem import Problem
from sitcalc.systems.storage.arrays import Floats, Ints

# Tuning: the shares of the slack that are interpolated anew and that become points, and how fast
# the points may grow.
REWEIGHED, EXPANDED, GROWTH = 0.95, 0.8, 0.25
MOST_LISTED, MOST_LISTED_CELLS = 8_000, 500_000  # tuning: of the plans of an exact stage
# Tuning: the share of a point's flow that is spread over its actions, and how sharply.
SPREAD, SHARPNESS = 0.85, 8
MOST_NEW_CELLS = 4_000_000  # tuning: of the vectors that one backup makes


class Branches:
    """Unnormalised beliefs that lead into a stage, with both of its bounds on each."""

    def __init__(self, beliefs: Sparse, target: Stage, weights: Sparse | None = None) -> None:
        self.beliefs, self.target, self._ranking = beliefs, target, Ranking()
        self._weights = on_corners(beliefs, beliefs.shape[1]) if weights is None else weights

    @property
    def weights(self) -> Sparse:
        return upper.widened(self._weights, len(self.target.upper))

    def upper(self) -> Floats:
        if self.target.is_exact:
            return self.lower().value
        return (self.weights @ self.target.upper).max(axis=1)

    def lower(self) -> Ranking:
        self._ranking.update(self.beliefs, self.target.vectors)
        return self._ranking

    def extend(self, beliefs: Sparse) -> None:
        """`beliefs` begins with the present ones."""
        known, self.beliefs = self.beliefs.shape[0], beliefs
        if not self.target.is_exact:
            new = self._interpolated(beliefs[known:], finely=False)
            self._weights = vstack([self.weights, new], "csr")

    def _interpolated(self, beliefs: Sparse, finely: bool) -> Sparse:
        values, is_over = self.target.upper, self.target.problem.is_over
        points = self.target.points.beliefs[: len(values)]
        return interpolated(beliefs, points, values, is_over, finely=finely)

    def refine(self, flow: Floats, negligible: float, may_grow: bool) -> None:
        """Take away most of the slack, unless its total is `negligible`."""
        target, rows = self.target, np.flatnonzero(flow > 0)
        lookahead, own = target.lookahead(), self.lower().value[rows]
        # What a backup would gain at a point that is there already is no reason to add one.
        added = slice(target.points.uniform, None)
        lookahead[added] = np.minimum(lookahead[added], target.lower().value[added, None])

        def slack() -> Floats:
            weights = self.weights[rows]
            action = (weights @ target.upper).argmax(axis=1)
            return flow[rows] * ((weights @ lookahead)[np.arange(len(rows)), action] - own)

        shares, points = slack(), target.points
        if shares.clip(0).sum() <= negligible:
            return
        if points.added:
            loose = rows[heaviest(shares, REWEIGHED, max(256, 4 * points.added))]
            proposed = self._interpolated(self.beliefs[loose], finely=True)
            self._weights = upper.tightened(self.weights, loose, proposed, target.upper)
            shares = slack()
        worst = rows[heaviest(shares, EXPANDED, 16 + int(GROWTH * points.added))]
        if len(worst) and may_grow and not target.problem.is_over():
            beliefs = self.beliefs[worst]
            places = target.add(beliefs)
            exact = on_points(beliefs, points.beliefs, places)
            self._weights = upper.replaced(self.weights, worst, exact)


class Stage:
    """The bounds for one number of steps to go. Without a horizon, a stage follows itself.

    It `is_exact` if it has the vector of every plan, so that its lower bound is its value.
    """

    def __init__(
        self,
        problem: Problem,
        points: Points,
        following: Stage | None,
        weights: Sparse | None = None,
    ) -> None:
        self.problem, self.points = problem, points
        self.upper: Floats = np.full(points.rewards.shape, np.inf)
        self.vectors = Vectors(np.zeros(0, np.intp), np.zeros((problem.model.states, 0)))
        self.branches = Branches(points.branches.beliefs, following or self, weights)
        self.is_exact, self._ranking = False, Ranking()

    def backup(self, branch_values: Floats) -> Floats:
        """By point and action."""
        return self.points.rewards + self.problem.discount * self.points.totals(branch_values)

    def lookahead(self) -> Floats:
        return self.backup(self.branches.lower().value)

    def lower(self) -> Ranking:
        self._ranking.update(self.points.beliefs, self.vectors)
        return self._ranking

    def spreading(self) -> Callable[[Floats], Floats]:
        """Hands a share of each point's flow to the actions that may be nearly as good.

        Else a round would refute one of them, and the bound would only fall to the next.
        """
        hope = (self.upper - self.lower().value[:, None]).clip(1e-300)
        hope = (hope / hope.max(axis=1, keepdims=True)) ** SHARPNESS
        shares = SPREAD * hope / hope.sum(axis=1, keepdims=True)

        def spread(flow: Floats) -> Floats:
            totals = flow.reshape(shares.shape).sum(axis=1, keepdims=True)
            return (1 - SPREAD) * flow + (totals * shares).ravel()

        return spread

    def looseness(self) -> float:
        """The sum of the gaps at all points and actions, which changes whenever a bound does."""
        return 0 if self.is_exact else float((self.upper - self.lower().value[:, None]).sum())

    def add(self, beliefs: Sparse) -> Ints:
        places = self.points.add(beliefs)
        if len(self.points) > (known := len(self.upper)):
            self.branches.extend(self.points.branches.beliefs)
            self.upper = np.vstack([self.upper, self.backup(self.branches.upper())[known:]])
        return places

    def improve(self, tolerance: float, batches: int = 1) -> bool:
        """Back the lower bound up at the points where it gains more than `tolerance`, if any.

        Newer points lie deeper. Where a stage follows itself they may go first, in `batches`, each
        of which goes on with the plans of those before it (Gauss-Seidel).
        """
        problem, points, branches = self.problem, self.points, self.branches
        model, ahead = problem.model, branches.target.vectors
        plan, value = branches.lower().plan.copy(), branches.lower().value.copy()
        needed, made = self.lower().value + tolerance, self.vectors.only(plan[:0])
        count = min(batches, 1 + points.added // 16)
        most = 1 + MOST_NEW_CELLS // max(model.states, model.observations) // count
        bounds = np.linspace(points.uniform, len(points), count + 1).astype(int).tolist()
        for low, high in reversed(list(pairwise(bounds))):
            rows = slice(*points.branch_bounds[[low * model.actions, high * model.actions]])
            if len(made.plans):
                column, better = best_columns(branches.beliefs[rows], made.values)
                plan[rows] = np.where(better > value[rows], made.plans[column], plan[rows])
                value[rows] = np.maximum(better, value[rows])
            values = self.backup(value)[low:high]
            point = heaviest(values.max(axis=1) - needed[low:high], 1, most)
            if len(point):
                action = values[point].argmax(axis=1)
                action, then = lower.distinct(
                    action, points.continuations(low + point, action, plan)
                )
                used = np.unique(then)
                is_old = used <= ahead.plans[-1]
                following = ahead.only(used[is_old]).joined(made.only(used[~is_old]))
                made = made.joined(lower.backed_up(problem, action, then, following))
        if len(made.plans):
            self.vectors = self.vectors.joined(made)
        return bool(len(made.plans))

    def add_first_plans(self) -> None:
        """One for each action, at the uniform belief."""
        problem, each = self.problem, np.arange(self.problem.model.actions)
        uniform = np.full(len(each), self.points.uniform)
        then = self.points.continuations(uniform, each, self.branches.lower().plan)
        self.vectors = lower.backed_up(problem, each, then, self.branches.target.vectors)

    def add_all_plans(self) -> bool:
        """Become exact, if the next stage is and there are few enough plans."""
        problem, following = self.problem, self.branches.target
        most = min(MOST_LISTED, MOST_LISTED_CELLS // problem.model.states)
        if following.is_exact and (
            listed := lower.all_plans(problem.model, following.vectors, most)
        ):
            every = lower.backed_up(problem, *listed, following.vectors)
            self.vectors, self.is_exact = every.without_repeats(), True
        return self.is_exact

    def prune(self, *incoming: Branches) -> None:
        """Keep the vectors that are best at some point, or on some branch that leads here."""
        best = [self.lower().plan, *(branches.lower().plan for branches in incoming)]
        self.vectors = self.vectors.only(np.flatnonzero(np.bincount(np.concatenate(best))))
