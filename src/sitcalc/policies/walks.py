"""Beliefs along simulated runs, which bring rewards that lie far ahead within reach of a backup.

A run follows the best plan so far for a while. Then it acts as if it saw the state, as in Shani,
Brafman and Shimony's forward search value iteration.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sitcalc.policies.model import Sparse
from sitcalc.policies.stages import Branches
from sitcalc.systems.storage.arrays import Floats

FAINTEST = 0.05  # tuning: a run ends where the discount has come down to this
LONGEST = 200
LEAVE = 0.1  # tuning: the least chance in each step that a run leaves the plan


def walk(start: Branches, rng: np.random.Generator) -> Iterator[Floats]:
    """The beliefs of one run, until one comes again or the next stage is exact."""
    stage = start.target
    problem, points = stage.problem, stage.points
    model, plans, discount = problem.model, problem.plans, problem.discount
    row, state = _drawn(start.beliefs, 0, start.beliefs.shape[0], rng)
    belief, plan = start.beliefs[[row]].toarray()[0], start.lower().plan[row]
    planned, seen = rng.geometric(max(1 - discount, LEAVE)) - 1, set()
    for step in range(LONGEST):
        action = plans.action[plan] if step < planned else stage.upper[state].argmax()
        low, high = points.branch_bounds[state * model.actions + action :][:2]
        row, state = _drawn(points.branches.beliefs, low, high, rng)
        observation = points.branches.observation[row]
        belief, plan = model.after(belief, action, observation), plans.then[plan, observation]
        stage = stage.branches.target
        if stage.is_exact or discount**step < FAINTEST or not belief.any() or problem.is_over():
            return
        belief /= belief.sum()
        if (mark := hash(belief.tobytes())) in seen:
            return
        seen.add(mark)
        yield belief


def _drawn(rows: Sparse, low: int, high: int, rng: np.random.Generator) -> tuple[int, int]:
    """The row and the column of an entry of some rows, in proportion to its size."""
    totals = np.cumsum(rows.data[rows.indptr[low] : rows.indptr[high]])
    entry = rows.indptr[low] + np.searchsorted(totals, rng.random() * totals[-1])
    row = low + int(np.searchsorted(rows.indptr[low:high], entry, "right")) - 1
    return row, rows.indices[entry]
