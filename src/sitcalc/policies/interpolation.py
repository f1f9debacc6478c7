"""Beliefs as sums of points: b = Σ_j w_j p_j, with no weight below 0.

The value of an action is convex in the belief, so any such sum gives an upper bound. This module
only looks for a good one: a poor choice loosens the bound, and cannot break it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from sitcalc.policies.model import Sparse, compact
from sitcalc.systems.storage.arrays import Floats, Ints

# All are tuning.
MOST_SIMPLEX_STATES, PIVOT = 32, 1e-7
TEETH = (0.6, 1, 1)  # how much is taken of each point in turn, as a share of all that fits
ROWS_AT_ONCE = 256


def interpolated(
    beliefs: Sparse, points: Sparse, values: Floats, is_over: Callable[[], bool], *, finely: bool
) -> Sparse:
    """Weights on the points. `values` are by point and action, and the corners come first."""
    states, best = beliefs.shape[1], values.max(axis=1)
    gain = (points @ values[:states]).max(axis=1) - best
    useful = np.flatnonzero(gain > 1e-6 * abs(gain).max())
    if not len(useful):
        return on_corners(beliefs, len(values))
    candidates = points[useful]
    entries: list[tuple[Floats, Ints, Ints]] = []
    for rows, columns, block in _blocks(beliefs):
        outside = np.ones(states)
        outside[columns] = 0
        inside = np.flatnonzero(candidates @ outside == 0)
        if len(inside) and not is_over():
            near, own = candidates[inside][:, columns].toarray(), useful[inside]
            totals = block.sum(axis=1, keepdims=True)
            if finely and len(columns) <= MOST_SIMPLEX_STATES:
                chosen, weight = _simplex(block / totals, near, best[columns], best[own])
            else:
                chosen, weight = _sawtooth(block / totals, near, gain[own] / gain.max())
            weight, block = _fitted(block, near[chosen], weight * totals)
            row, part = np.nonzero(weight)
            entries.append((weight[row, part], rows[row], own[chosen[row, part]]))
        row, state = np.nonzero(block > 0)
        entries.append((block[row, state], rows[row], columns[state]))
    weights, row, point = map(np.concatenate, zip(*entries, strict=True))
    return compact(csr_array((weights, (row, point)), (beliefs.shape[0], len(values))))


def _fitted(beliefs: Floats, points: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Weights scaled down until their points fit in the belief, and what is left of it."""
    used = np.einsum("qk,qks->qs", weight, points)
    fits = np.divide(beliefs, used, out=np.ones(used.shape), where=used > 0)
    scale = np.minimum(fits.min(axis=1, keepdims=True), 1)
    return weight * scale, beliefs - used * scale


def on_corners(beliefs: Sparse, points: int) -> Sparse:
    return csr_array((beliefs.data, beliefs.indices, beliefs.indptr), (beliefs.shape[0], points))


def on_points(beliefs: Sparse, points: Sparse, places: Ints) -> Sparse:
    """Each belief as all that fits of the point at its place, and the corners for the rest."""
    own = points[places]
    row = np.repeat(np.arange(len(places)), np.diff(own.indptr))
    share = np.minimum.reduceat(beliefs[row, own.indices] / own.data, own.indptr[:-1])
    own.data *= share[row]
    rest = beliefs - own
    rest.data[rest.data < 1e-15 * np.repeat(share, np.diff(rest.indptr))] = 0
    rest.eliminate_zeros()
    whole = csr_array((share, places, np.arange(len(places) + 1)), (len(places), points.shape[0]))
    return compact(whole + on_corners(rest, points.shape[0]))


def _blocks(beliefs: Sparse) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Dense blocks of neighbouring rows, on only the states that those rows use."""
    order = np.argsort(beliefs.indices[beliefs.indptr[:-1]], kind="stable")
    for at in range(0, len(order), ROWS_AT_ONCE):
        rows = order[at : at + ROWS_AT_ONCE]
        part = beliefs[rows]
        columns = np.flatnonzero(np.bincount(part.indices, minlength=beliefs.shape[1]))
        yield rows, columns, part[:, columns].toarray()


def _sixteenth_power(numbers: Floats) -> Floats:
    for _ in range(4):
        numbers = numbers * numbers
    return numbers


def _sawtooth(beliefs: Floats, points: Floats, gain: Floats) -> tuple[Ints, Floats]:
    """Again and again, take out of each belief as much as fits of the point that gains most.

    That point has the least max_s p(s) / (gain b(s)). With the 16-norm in place of the maximum, one
    matrix product compares all the points for all the beliefs.
    """
    rest, costs = beliefs, _sixteenth_power(points / gain[:, None]).T
    chosen, weights = [], []
    for share in TEETH:
        chosen.append((_sixteenth_power(1 / np.maximum(rest, 1e-12)) @ costs).argmin(axis=1))
        point = points[chosen[-1]]
        weights.append(share * _ratios(rest, point, 0).min(axis=1))
        rest = np.maximum(rest - weights[-1][:, None] * point, 0)
    return np.column_stack(chosen), np.column_stack(weights)


def _ratios(top: Floats, bottom: Floats, least: float) -> Floats:
    return np.divide(top, bottom, out=np.full(top.shape, np.inf), where=bottom > least)


def _simplex(
    beliefs: Floats, points: Floats, corner_values: Floats, values: Floats
) -> tuple[Ints, Floats]:
    """The sum of least value, by the revised simplex method on all the beliefs at once.

    The corners are the first basis. A state that a belief rules out gets a price that keeps out all
    points that have it. The last of a belief's `prices` is 1, for the cost of a column.
    """
    count, size = beliefs.shape
    columns, cost = np.vstack([np.identity(size), points]), np.append(corner_values, values)
    cost -= cost.max()
    priced, spread = np.vstack([columns.T, -cost]), -cost.min()
    weight, basis = beliefs.copy(), np.tile(np.arange(size), (count, 1))
    inverse = np.tile(np.identity(size), (count, 1, 1))
    prices = np.column_stack([np.where(weight > 0, cost[:size], -1e6 * spread), np.ones(count)])
    live = np.arange(count)
    for _ in range(3 * size):
        gains = prices @ priced
        entering, each = gains.argmax(axis=1), np.arange(len(live))
        gain, direction = gains[each, entering], (inverse @ columns[entering][:, :, None])[:, :, 0]
        if not (going := (gain > 1e-8 * spread) & (direction.max(axis=1) > PIVOT)).all():
            live, entering, gain = live[going], entering[going], gain[going]
            inverse, prices, direction = inverse[going], prices[going], direction[going]
            each = each[: len(live)]
        if not len(live):
            break
        leaving = _ratios(weight[live], direction, PIVOT).argmin(axis=1)
        step = weight[live, leaving] / direction[each, leaving]
        pivot = inverse[each, leaving] / direction[each, leaving, None]
        inverse -= direction[:, :, None] * pivot[:, None, :]
        inverse[each, leaving] = pivot
        prices[:, :-1] -= gain[:, None] * pivot
        weight[live] = np.maximum(weight[live] - step[:, None] * direction, 0)
        weight[live, leaving], basis[live, leaving] = step, entering
    return np.maximum(basis - size, 0), np.where(basis >= size, weight, 0)
