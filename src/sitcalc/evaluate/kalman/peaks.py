"""Where to linearise readings that are sharp beside what was known before them.

With w the whitened prior and r the whitened residuals, the posterior peaks where |w|^2 + |r(w)|^2
is least. Gauss-Newton from the mean is the iterated extended Kalman filter (Bell and Cathey, 1993).
Here it runs from many starts, and each peak becomes a component. A posterior that is curved, as the
ring that one range leaves, is covered by a chain of components, each confined by a window. Their
places come from moving the prior's centre at random (Oliver, He and Reynolds, 1996).

Nothing here is vouched for: a peak that no start leads to is missed.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.gaussian.factors import principal_axes
from sitcalc.evaluate.kalman.linearization import Known, Linearization, Place, Window
from sitcalc.evaluate.kalman.states import State, unpacked
from sitcalc.terms.arrays import Floats

# Tunings: the starts, the rounds of Gauss-Newton, and the most components from one reading.
_STARTS, _CENTRES, _ROUNDS, _MOST = 24, 192, 40, 48
# Tuning: a peak is dropped if its cost, twice its negated log density, is this much over the least.
_FAINT = 60.0
# Tuning: residuals count as linear if, so many deviations out, they are within 1 of their tangent.
_REACH = 2.0
# Tuning: a Gaussian does not stand for a point whose cost it overstates by this much.
_OVERSTATED = 4.0


class _Problem(NamedTuple):
    """The coordinates that are read are `centre + root @ w`."""

    model: Linearization
    known: Known
    centre: Floats
    root: Floats

    def residuals(self, whitened: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.model.whitened(self.centre + whitened @ self.root.T, self.known)
        slopes = np.nan_to_num(slopes @ self.root, posinf=0, neginf=0)
        return np.nan_to_num(values, nan=1e100), slopes

    def misfit(self, points: Floats, offsets: Floats) -> Floats:
        """How far the residuals leave their tangent at each point, either way along its offsets."""
        values, slopes = self.residuals(points)
        both = np.concatenate([offsets, -offsets], axis=1)
        probes = (points[:, None] + both).reshape(-1, points.shape[1])
        probed = self.residuals(probes)[0].reshape(*both.shape[:2], -1)
        gaps = np.linalg.norm(probed - values[:, None] - both @ slopes.mT, axis=2)
        return gaps.reshape(len(points), 2, -1).max(axis=1)

    def descended(self, starts: Floats, centres: Floats) -> Floats:
        """Each start's step is halved where it does not lower the cost."""
        points, trials, steps = starts.copy(), starts, np.zeros_like(starts)
        costs = np.full(len(starts), np.inf)
        for _ in range(_ROUNDS):
            values, slopes = self.residuals(trials)
            new = _squares(trials - centres) + _squares(values)
            is_better, gain = new <= costs, abs(costs - new)
            points[is_better], costs[is_better] = trials[is_better], new[is_better]
            if not (gain > 1e-6)[costs < costs.min() + 2 * _FAINT].any():
                break
            steps = np.where(
                is_better[:, None], _newton(trials - centres, values, slopes), steps / 2
            )
            trials = points + steps
        return points


def places(model: Linearization, state: State, known: Known) -> list[Place | None]:
    """[None] if the mean will do."""
    _, mean, covariance = unpacked(state, len(model.reals))
    origin, joint = np.zeros(model.size), np.eye(model.size)
    origin[: len(mean)], joint[: len(mean), : len(mean)] = mean, covariance
    read = model.read_places
    root, inverse = _roots(joint[np.ix_(read, read)])
    problem, rank = _Problem(model, known, origin[read], root), root.shape[1]
    nought = np.zeros((1, rank))
    if not rank:
        return [None]
    offsets = np.vstack([_REACH * np.eye(rank), _newton(nought, *problem.residuals(nought))])
    if problem.misfit(nought, offsets[None]).max() < 0.5:
        return [None]
    starts = np.vstack([nought, 1.5 * _scattered(_STARTS, rank)])
    found = _covering(problem, problem.descended(starts, nought))
    if any(len(windows) for _, windows in found):
        centres = _scattered(_CENTRES, rank)
        peaks = [point for point, _ in found]
        found = _covering(problem, np.vstack([*peaks, problem.descended(centres, centres)]))
    result: list[Place | None] = []
    for whitened, windows in found:
        point, rows = origin.copy(), np.zeros((len(windows), model.size))
        point[read], rows[:, read] = problem.centre + root @ whitened, windows @ inverse
        result.append(Place(point.tolist(), tuple(Window(row, float(row @ point)) for row in rows)))
    return result or [None]


def _covering(problem: _Problem, points: Floats) -> list[tuple[Floats, Floats]]:
    """The best of `points` that no better one stands for, each with the rows of its windows."""
    values, slopes = problem.residuals(points)
    costs = _squares(points) + _squares(values)
    kept = np.argsort(costs)[: np.count_nonzero(costs < min(costs.min() + _FAINT, 1e100))]
    if not len(kept):
        return []
    points, costs = points[kept], costs[kept]
    _, singular, axes = np.linalg.svd(slopes[kept])
    deviations = np.ones_like(points)
    deviations[:, : singular.shape[1]] = 1 / np.hypot(1, singular)
    bends = problem.misfit(points, _REACH * deviations[:, :, None] * axes)
    is_curved = bends > 1
    # A window halves at least, and misfit grows as the square of the distance.
    widths = deviations * np.where(is_curved, 1 / np.sqrt(np.clip(bends, 1, 1e3)), 3)
    found: list[tuple[Floats, Floats]] = []
    is_open = np.ones(len(points), bool)
    while is_open.any() and len(found) < _MOST:
        best = int(is_open.argmax())
        rows = axes[best] / widths[best][:, None]
        gaps = (points - points[best]) @ axes[best].T
        excess = costs[best] + _squares(gaps / deviations[best]) - costs
        is_open &= (_squares(gaps / widths[best]) > 3) | (excess > _OVERSTATED)
        found.append((points[best], rows[is_curved[best]]))
    return found


def _newton(gaps: Floats, values: Floats, slopes: Floats) -> Floats:
    """Gauss-Newton's steps, by singular values, which stay apart under the vaguest prior."""
    left, singular, right = np.linalg.svd(slopes, full_matrices=False)
    target = np.einsum("sri,si->sr", slopes, gaps) - values
    along = np.einsum("srk,sr->sk", left, target) * singular / (1 + singular * singular)
    return np.einsum("ski,sk->si", right, along) - gaps


def _roots(covariance: Floats) -> tuple[Floats, Floats]:
    """A square root with a column for each direction that varies, and its left inverse."""
    scales, variances, axes = principal_axes(covariance)
    axes, deviations = axes[:, variances > 1e-12], np.sqrt(variances[variances > 1e-12])
    return scales[:, None] * axes * deviations, (axes / deviations).T / scales


@cache
def _scattered(count: int, size: int) -> Floats:
    """Fixed, so that a linearised answer does not depend on the seed."""
    half = np.random.default_rng(size).standard_normal((count // 2, size))
    return np.vstack([half, -half])


def _squares(rows: Floats) -> Floats:
    return np.einsum("...i,...i->...", rows, rows)
