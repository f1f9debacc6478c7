"""Weighted Gaussians in covariance form, one at a time and in stacks.

A state is one flat sequence: the log weight, the mean, and the covariance row by row. A message
exp(c + h d - d J d / 2), in the distance d from a state's mean, is laid out alike as c, h and J.
The product of the two has the covariance (I + P J)^-1 P, for which neither need have an inverse
(Fraser and Potter, 1969). The error is rounding. An array of objects holds wide numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.gaussian.factors import TINY, is_wide, widened
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Value

State = Sequence[float]

# Tuning: the most reals and noises for which straight-line code beats numpy.
SMALL = 12
# Tuning: for more reals, a call of LAPACK for each Gaussian beats operations on the whole stack.
_FEW = 4
# Tolerances: a smaller share of a variance is what rounding has left of a 0.
_NOUGHT, _WIDE_NOUGHT = 1e-15, 1e-74
# Tuning: Gaussians are compared as if each variance were larger by this share, so none is singular.
_BLUR = 1e-8


class Mode(NamedTuple):
    """The coordinates of a Gaussian, the exact values beside it, and its extra density factors."""

    reals: tuple[str, ...]
    values: tuple[tuple[str, Value], ...]
    order: int


class Gaussians(NamedTuple):
    """The parts of a state or a message, or of a stack of them."""

    logs: Any
    means: Floats
    covariances: Floats

    @staticmethod
    def joined(stacks: Sequence[Gaussians]) -> Gaussians:
        if len(stacks) == 1:
            return stacks[0]
        return Gaussians(*map(np.concatenate, zip(*stacks, strict=True)))

    def distances(self) -> Floats:
        """For each, the most deviations that a coordinate which varies is from 0."""
        _, means, covariances = self.rounded()
        variances = abs(covariances.diagonal(0, 1, 2))
        ratios = abs(means) / np.sqrt(np.where(variances, variances, np.inf))
        return np.ascontiguousarray(ratios.T).max(axis=0, initial=0.0)

    def rounded(self) -> Gaussians:
        return Gaussians(*(np.asarray(part, float) for part in self))

    def take(self, rows: Any) -> Gaussians:
        return Gaussians(self.logs[rows], self.means[rows], self.covariances[rows])


def packed(log: Any, vector: Floats, matrix: Floats) -> State:
    flat: Any = np.concatenate([[log], vector, matrix.ravel()])
    return flat if len(vector) > SMALL or is_wide(flat) else tuple(flat.tolist())


def unpacked(states: Any, count: int) -> Gaussians:
    """Of a state or a message over `count` reals, or of many."""
    table = np.asarray(states)
    matrices = table[..., 1 + count :].reshape(*table.shape[:-1], count, count)
    return Gaussians(table[..., 0], table[..., 1 : 1 + count], matrices)


def cast(state: State, is_wide: bool) -> State:
    if is_wide:
        return widened(state)
    return state if type(state) is tuple else np.asarray(state, float)  # type: ignore[return-value]


def smoothed(states: Any, messages: Any, size: int) -> Gaussians:
    """Each state times its message."""
    (logs, means, covariances), later = unpacked(states, size), unpacked(messages, size)
    # A sharp reading is taken in wide numbers, even between states that are floats.
    constants, gradients, information = later if is_wide(covariances) else later.rounded()
    product = _by_elimination if size <= _FEW or is_wide(covariances) else _by_solving
    covariances, narrowing = product(covariances, information)
    shifts = np.einsum("kij,kj->ki", covariances, gradients)
    logs = logs + constants + (np.einsum("ki,ki->k", gradients, shifts) - narrowing) / 2
    return Gaussians(np.asarray(logs, float), means + shifts, covariances)


def _by_solving(covariances: Floats, information: Floats) -> tuple[Floats, Floats]:
    """(I + P J)^-1 P and log det(I + P J). Pivots go by size, so the units are taken out."""
    scales = np.sqrt(abs(covariances.diagonal(0, 1, 2))) + TINY
    units = scales[:, None] * scales[:, :, None]
    correlations: Any = covariances / units
    spread = np.eye(scales.shape[1]) + correlations @ (information * units)
    correlations = np.linalg.solve(spread, correlations)
    return (correlations + correlations.mT) * units / 2, np.linalg.slogdet(spread)[1]


def _by_elimination(covariances: Floats, information: Floats) -> tuple[Floats, Floats]:
    """The same, with each operation on the whole stack, and for wide numbers too.

    P is a sum of outer products of columns, as Cholesky finds them. Each stands for a standard
    noise, and the message says of these what is integrated out one by one.
    """
    floors = covariances.diagonal(0, 1, 2) * (_WIDE_NOUGHT if is_wide(covariances) else _NOUGHT)
    rest, factor, size = covariances, np.zeros_like(covariances), covariances.shape[1]
    for place in range(size):
        pivots = np.where(rest[:, place, place] > floors[:, place], rest[:, place, place], np.inf)
        factor[:, :, place] = column = rest[:, :, place] / pivots[:, None] ** 0.5
        rest = rest - column[:, :, None] * column[:, None]
    own = np.einsum("kji,kjl->kil", factor, np.einsum("kij,kjl->kil", information, factor))
    result, narrowing = np.zeros_like(covariances), np.zeros(len(covariances))
    for _ in range(size):
        precisions, column = own[:, 0, :1] + 1, factor[:, :, :1]
        result += column * (column.mT / precisions[:, None])
        narrowing += np.log(precisions[:, 0].astype(float))
        couplings = (own[:, 0, 1:] / precisions)[:, None]
        factor = factor[:, :, 1:] - column * couplings
        own = own[:, 1:, 1:] - own[:, 1:, :1] * couplings
    return result, narrowing


def pooled(gaussians: Gaussians, starts: Any = (0,)) -> Gaussians:
    """From each of `starts` to the next, the Gaussian with the weight and moments of their sum."""
    logs, means, covariances = gaussians
    sizes = np.diff(starts, append=len(logs))
    totals = np.logaddexp.reduceat(logs, starts)
    shares = np.exp(logs - totals.repeat(sizes))
    shares /= np.add.reduceat(shares, starts).repeat(sizes)
    mixed = np.add.reduceat(shares[:, None] * means, starts)
    gaps = means - mixed.repeat(sizes, axis=0)
    spreads = covariances + gaps[:, :, None] * gaps[:, None]
    return Gaussians(totals, mixed, np.add.reduceat(shares[:, None, None] * spreads, starts))


def merged(states: Sequence[State], size: int) -> State:
    if len(states) == 1:
        return states[0]
    return packed(*pooled(unpacked(states, size).rounded()).take(0))


def divergences(means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """In nats, for each pair of Gaussians.

    First from the mean of a row's to that of a column's, by the latter's covariance. Then how far
    the two are apart, in their shapes too: on a line, by a quarter of log(variance ratio)^2.
    """
    count, size = means.shape
    covariances = covariances + np.eye(size) * (_BLUR * abs(covariances) + 1e-150)
    inverses, gaps = np.linalg.inv(covariances), means - means[:, None]
    distances = abs(np.vecdot(gaps @ inverses, gaps)).T / 2
    traces = covariances.reshape(count, -1) @ inverses.reshape(count, -1).T
    shapes = np.arccosh(1 + abs((traces + traces.T) / 2 - size))
    return distances, np.maximum(distances, distances.T) + shapes * shapes / 4
