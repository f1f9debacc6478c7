"""Square roots of covariances: in floats, or wide, at 256 bits, while floats would cancel.

After a sharp reading of `x - y` under a vague prior, no matrix of floats holds both scales.
"""

from __future__ import annotations

import math
import sys
from typing import Any, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import NDArray

from sitcalc.deadline import check_deadline
from sitcalc.terms.arrays import Floats
from sitcalc.terms.reals import WIDE

Factor: TypeAlias = NDArray[Any]

EPSILON = sys.float_info.epsilon

# Floats are used as long as they lose at most this factor of their precision.
MOST_RATIO = 1e4

# Cholesky's way is taken if each row has this share of its variance to itself.
_LEAST_SHARE = 0.02

# A smaller share of a wide row is what rounding has left of a 0.
_NEGLIGIBLE = 1e-60

_widened = np.frompyfunc(gmpy2.mpfr, 1, 1)


def is_wide(factor: Factor) -> bool:
    return factor.dtype == object


def lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("...i,...i->...", rows, rows))


def times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("kij,kj->ki", matrices, vectors)


def triangular(factor: Floats) -> Floats:
    """A lower triangular factor of the same covariance; for a stack of factors, a stack.

    Cholesky's way is several times as quick as reflections, but cancels where rows are nearly
    dependent.
    """
    if factor.shape[-1] < factor.shape[-2]:
        return _by_reflections(factor)
    covariance = factor @ factor.mT
    variances = np.einsum("...ii->...i", covariance)
    is_zero = variances == 0
    variances += is_zero
    try:
        lower = np.asarray(np.linalg.cholesky(covariance))
    except np.linalg.LinAlgError:
        return _by_reflections(factor)
    pivots = np.einsum("...ii->...i", lower)
    is_poor = ~(pivots * pivots > _LEAST_SHARE * variances).all(axis=-1)
    pivots -= is_zero
    if is_poor.any():
        lower[is_poor] = _by_reflections(factor[is_poor])
    return lower


def _by_reflections(factor: Floats) -> Floats:
    return np.asarray(np.linalg.qr(factor.mT, mode="r")).mT


def wide_product(transition: Floats, factor: Factor, noise: Floats) -> tuple[Factor, Floats]:
    """`transition @ factor` beside `noise`, and how much the rounding of its inputs can matter.

    An error in an entry changes the length of its row only as far as that entry is part of it.
    """
    with gmpy2.context(WIDE):
        carried = np.full((len(transition), factor.shape[1]), gmpy2.mpfr(0))
        factor = _widened(factor)
        for row, column in zip(*transition.nonzero(), strict=True):
            carried[row] += factor[column] * float(transition[row, column])
        result = np.concatenate([carried, _widened(noise)], axis=1)
    left = np.abs(carried.astype(float))
    lost = np.abs(transition) @ np.abs(factor.astype(float)) - left
    scales = lengths(result.astype(float)) + EPSILON * lengths(lost) + 1e-300
    return result, (lost * (left + EPSILON * lost)).sum(axis=1) / scales


def reflected(factor: Factor, own: float) -> tuple[Factor, Floats, float]:
    """Condition on the last row plus `own` noise: the factor of the others, gains, and the spread.

    A reflection turns all the noise in the reading into one column, which the reading then fixes.
    That column is the largest, so a vague prior is cut out rather than subtracted.
    """
    if not is_wide(factor):
        spread = math.hypot(own, *factor[-1].tolist())
        return *_reflected(factor, own, spread), spread
    check_deadline()
    with gmpy2.context(WIDE):
        spread = gmpy2.sqrt(factor[-1] @ factor[-1] + own * own)
        rest, along = _reflected(factor, own, spread)
    return rest, along.astype(float), float(spread)


def _reflected(factor: Factor, own: float, spread: Any) -> tuple[Factor, Factor]:
    row, rest = factor[-1], factor[:-1]
    entries = row.tolist()
    largest = max(entries, key=abs, default=0.0)
    along = rest @ (row / spread)
    if abs(largest) <= own:
        return rest - (along / (spread + own))[:, None] * row, along
    pivot = entries.index(largest)
    share = (along + rest[:, pivot] * math.copysign(1.0, largest)) / (spread + abs(largest))
    rest = rest - share[:, None] * row
    rest[:, pivot] = share * own
    return rest, along


def narrowed(factor: Factor) -> Factor:
    """A wide factor made triangular, and made floats if no row nearly depends on those above."""
    count = len(factor)
    sizes, fits_floats = lengths(factor.astype(float)).tolist(), True
    result = np.full((count, count), gmpy2.mpfr(0))
    with gmpy2.context(WIDE):
        for place, size in enumerate(sizes):
            check_deadline()
            row, factor = factor[0], factor[1:]
            length = gmpy2.sqrt(row @ row)
            if length > _NEGLIGIBLE * size:
                fits_floats &= length * MOST_RATIO > 10 * size
                along = factor @ (row / length)
                factor = factor - along[:, None] * (row / length)
                result[place, place], result[place + 1 :, place] = length, along
    return result.astype(float) if fits_floats else result
