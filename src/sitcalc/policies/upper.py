"""The upper bound: the fast informed bound (Hauskrecht 2000), on all the points.

    Q(p, a) = r(p, a) + γ Σ_o max_a' Σ_j w_j(p, a, o) Q(p_j, a')

The weights w write each successor as a sum of points, so this is an MDP on the points, as in
Poupart, Kim and Kim's GapMin. Its value is at least the POMDP's, by convexity.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array, vstack

from sitcalc.policies.beliefs import Points
from sitcalc.policies.linear import fixed_point
from sitcalc.policies.model import Sparse
from sitcalc.systems.storage.arrays import Floats, Ints

MOST_IMPROVEMENTS = 30


def widened(weights: Sparse, points: int) -> Sparse:
    return csr_array((weights.data, weights.indices, weights.indptr), (weights.shape[0], points))


def tightened(weights: Sparse, rows: Ints, proposed: Sparse, values: Floats) -> Sparse:
    """With the proposed weights for those of `rows` on which they give a lower bound."""
    weights = widened(weights, len(values))
    is_lower = (proposed @ values).max(axis=1) <= (weights[rows] @ values).max(axis=1)
    return replaced(weights, rows[is_lower], proposed[is_lower])


def replaced(weights: Sparse, rows: Ints, new: Sparse) -> Sparse:
    order = np.arange(weights.shape[0])
    order[rows] = len(order) + np.arange(len(rows))
    return vstack([widened(weights, new.shape[1]), new], "csr")[order]


def greedy(weights: Sparse, choice: Ints, choices: int, values: Floats) -> tuple[Floats, Sparse]:
    """The bound on each branch, and the moves between choices if each takes its best action."""
    products = weights @ values
    action = products.argmax(axis=1).astype(weights.indices.dtype)
    columns = np.repeat(action, np.diff(weights.indptr))
    columns += weights.indices * values.shape[1]
    bounds = weights.indptr[np.searchsorted(choice, np.arange(choices + 1))]
    moves = csr_array((weights.data, columns, bounds), (choices, values.size))
    return products[np.arange(len(action)), action], moves


def solved(
    points: Points,
    weights: Sparse,
    values: Floats,
    discount: float,
    tolerance: float,
    is_over: Callable[[], bool],
) -> Floats:
    """An upper bound within about `tolerance` of the fixed point, by policy iteration.

    If one backup raises no value by more than e, the fixed point is at most e / (1 - γ) above.
    """
    bound, rewards, slack = values, points.rewards.ravel(), tolerance * (1 - discount)
    for _ in range(MOST_IMPROVEMENTS):
        ahead, moves = greedy(weights, points.branches.choice, values.size, values)
        backed_up = points.rewards + discount * points.totals(ahead)
        change = backed_up - values
        bound = np.minimum(bound, backed_up + change.max() * discount / (1 - discount))
        if abs(change).max() <= slack or is_over():
            break
        accuracy = max(slack / 2, abs(change).max() / 100)
        step = partial(_discounted, discount, moves)
        values = fixed_point(step, rewards, backed_up.ravel(), accuracy, is_over)
        values = values.reshape(bound.shape)
    return bound


def _discounted(discount: float, moves: Sparse, values: Floats) -> Floats:
    return discount * (moves @ values)
