"""Square roots of covariances: in floats, or wide, at 256 bits, while floats would cancel.

After a sharp reading of `x - y` under a vague prior, no matrix of floats holds both scales.
The transformations are Householder's and Cholesky's (Golub and Van Loan, Matrix Computations,
chapters 4 and 5). Each leaves an error of a few units in the last place of the length of a row.
"""

from __future__ import annotations

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import NDArray

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats
from sitcalc.terms.reals import PRECISION, WIDE, Real
from sitcalc.terms.values import Number
from sitcalc.threads import one_thread

Factor: TypeAlias = NDArray[Any]

# Tolerance: below this size squares underflow, so every number may be off by as much.
TINY = 1e-150

# Tuning: floats are used as long as they lose at most this factor of their precision.
MOST_RATIO = 1e4

# Tolerance: Cholesky's way is taken if each row has this share of its variance to itself.
_LEAST_SHARE = 0.02

# Tolerance: a smaller share of a wide row is what rounding has left of a 0.
_NEGLIGIBLE = 1e-60

# Tuning: a shorter run is not worth the call that limits threads.
_FEW_STEPS = 16

# Tuning: the products in an inverse for which two smaller ones are quicker.
_WORTH_HALVING = 20_000

widened = np.frompyfunc(gmpy2.mpfr, 1, 1)


def threads_for(steps: int) -> AbstractContextManager[None]:
    """On a filter's matrices threads only wait for each other, and long if a core is busy."""
    return one_thread() if steps > _FEW_STEPS else nullcontext()


def to_wide(number: Number) -> gmpy2.mpfr:
    return gmpy2.mpfr(number.low if isinstance(number, Real) else number, PRECISION)


def is_wide(factor: Factor) -> bool:
    return factor.dtype == object


def lengths(rows: Floats) -> Floats:
    return np.sqrt(np.vecdot(rows, rows))


def times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("kij,kj->ki", matrices, vectors)


def triangular(factor: Floats, noisy: int = 0) -> Floats:
    """A lower triangular factor of the same covariance; for a stack of factors, a stack.

    The first `noisy` rows each get one more noise of 1. Cholesky's way is several times as quick as
    reflections, but cancels where rows are nearly dependent.
    """
    if factor.shape[-1] + noisy < factor.shape[-2]:
        return _by_reflections(factor, noisy)
    covariance = factor @ factor.mT
    variances = np.einsum("...ii->...i", covariance)
    variances[..., :noisy] += 1
    is_zero = variances == 0
    variances += is_zero
    try:
        lower = np.asarray(np.linalg.cholesky(covariance))
    except np.linalg.LinAlgError:
        return _by_reflections(factor, noisy)
    pivots = np.einsum("...ii->...i", lower)
    is_poor = ~(pivots * pivots > _LEAST_SHARE * variances).all(axis=-1)
    pivots -= is_zero
    if is_poor.any():
        lower[is_poor] = _by_reflections(factor[is_poor], noisy)
    return lower


def square(factor: Floats) -> Floats:
    """A triangular factor with as many columns as rows, however few it had."""
    return triangular(np.concatenate([factor, np.zeros((len(factor), len(factor)))], axis=1))


def _by_reflections(factor: Floats, noisy: int) -> Floats:
    own = np.broadcast_to(np.eye(factor.shape[-2], noisy), (*factor.shape[:-1], noisy))
    return np.asarray(np.linalg.qr(np.concatenate([factor, own], axis=-1).mT, mode="r")).mT


def principal_axes(covariance: Floats, floor: Any = TINY) -> tuple[Floats, Floats, Floats]:
    """The deviations, and the eigenvalues and axes of the correlations, which no unit can skew."""
    scales = np.sqrt(abs(covariance.diagonal(0, -2, -1))) + floor
    variances, axes = np.linalg.eigh(covariance / (scales[..., None] * scales[..., None, :]))
    return scales, variances, axes


def square_root(covariance: Floats, floor: Any = TINY) -> Floats:
    """A factor, in which a direction that does not vary is given a trace of spread."""
    scales, variances, axes = principal_axes(covariance, floor)
    return scales[..., None] * axes * np.sqrt(variances.clip(min=1e-16))[..., None, :]


def wide_product(transition: Floats, factor: Factor, noise: Floats) -> tuple[Factor, Floats]:
    """`transition @ factor` beside `noise`, and how much the rounding of its inputs can matter.

    An error in an entry changes the length of its row only as far as that entry is part of it.
    """
    with gmpy2.context(WIDE):
        carried = np.full((len(transition), factor.shape[1]), gmpy2.mpfr(0))
        factor = widened(factor)
        for row, column in zip(*transition.nonzero(), strict=True):
            carried[row] += factor[column] * float(transition[row, column])
        result = np.concatenate([carried, widened(noise)], axis=1)
    left = np.abs(carried.astype(float))
    lost = np.abs(transition) @ np.abs(factor.astype(float)) - left
    scales = lengths(result.astype(float)) + EPSILON * lengths(lost) + 1e-300
    return result, (lost * (left + EPSILON * lost)).sum(axis=1) / scales


def reflected(factor: Factor, own: float) -> tuple[Factor, Factor, Any]:
    """Condition on the last row plus `own` noise: the others' factor, the gain, the deviation.

    A reflection turns all the noise in the reading into one column, which the reading then fixes.
    That column is the largest, so a vague prior is cut out rather than subtracted.
    """
    if not is_wide(factor):
        deviation = math.hypot(own, *factor[-1].tolist())
        return *_reflected(factor, own, deviation), deviation
    check_deadline()
    with gmpy2.context(WIDE):
        deviation = gmpy2.sqrt(factor[-1] @ factor[-1] + own * own)
        return *_reflected(factor, own, deviation), deviation


def _reflected(factor: Factor, own: float, deviation: Any) -> tuple[Factor, Factor]:
    row, rest = factor[-1], factor[:-1]
    entries = row.tolist()
    largest = max(entries, key=abs, default=0.0)
    gain = rest @ (row / deviation)
    if abs(largest) <= own:
        return rest - (gain / (deviation + own))[:, None] * row, gain
    pivot = entries.index(largest)
    share = (gain + rest[:, pivot] * math.copysign(1.0, largest)) / (deviation + abs(largest))
    rest = rest - share[:, None] * row
    rest[:, pivot] = share * own
    return rest, gain


def conditioned(factors: Floats, outputs: int) -> tuple[Floats, Floats, Floats, Floats]:
    """The Kalman update of a stack, whose rows after the `outputs` are read with a noise of 1.

    The factor of the innovations, its inverse, the gain and the factor that is left come from the
    three blocks of a triangular factor of the readings and then the outputs.
    """
    count = factors.shape[1] - outputs
    lower = triangular(np.concatenate([factors[:, outputs:], factors[:, :outputs]], axis=1), count)
    root = lower[:, :count, :count]
    whiten = _inverse(root)
    return root, whiten, lower[:, count:, :count] @ whiten, lower[:, count:, count:]


def _inverse(lower: Floats) -> Floats:
    """Of a stack of triangular factors, by halves: numpy would take them for full matrices."""
    if (count := lower.shape[1]) == 1:
        return 1 / lower
    if count < 8 or lower.size * count < _WORTH_HALVING:
        return np.asarray(np.linalg.inv(lower), float)
    half, inverse = count // 2, np.zeros(lower.shape)
    inverse[:, :half, :half] = first = _inverse(lower[:, :half, :half])
    inverse[:, half:, half:] = last = _inverse(lower[:, half:, half:])
    inverse[:, half:, :half] = -last @ (lower[:, half:, :half] @ first)
    return inverse


def wide_triangular(factor: Factor) -> Factor:
    """By Gram and Schmidt. A row that depends on those above has a pivot of exactly 0."""
    count, sizes = len(factor), lengths(factor.astype(float)).tolist()
    result = np.full((count, count), gmpy2.mpfr(0))
    with gmpy2.context(WIDE):
        for place, size in enumerate(sizes):
            check_deadline()
            row, factor = factor[0], factor[1:]
            length = gmpy2.sqrt(row @ row)
            if length > _NEGLIGIBLE * size:
                shares = factor @ (row / length)
                factor = factor - shares[:, None] * (row / length)
                result[place, place], result[place + 1 :, place] = length, shares
    return result


def whitened(lower: Floats, errors: Floats) -> float:
    """In deviations, the most that such `errors` in the rows of a triangular factor amount to."""
    sizes = lengths(lower)
    kept = np.flatnonzero((lower.diagonal() != 0) & (sizes > TINY))
    scaled = lower[kept][:, kept] / sizes[kept, None]
    inverse = np.linalg.inv(scaled.T).T
    return float((abs(inverse) @ (errors[kept] / sizes[kept])).max(initial=0.0))
