"""The linear algebra that both bounds use."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.policies.model import Sparse
from sitcalc.systems.storage.arrays import Floats, Ints

CELLS_AT_ONCE = 250_000  # tuning: a block of products that stays in the processor's cache
DENSE_SHARE = 0.06  # tuning: from this share of nonzeros on, a dense product is quicker


def fixed_point(
    step: Callable[[Floats], Floats],
    constant: Floats,
    guess: Floats,
    tolerance: float,
    is_over: Callable[[], bool],
    most: int = 500,
) -> Floats:
    """Nearly the x with x = constant + step(x), by van der Vorst's BiCGSTAB.

    Sweeps would take about 1 / (1 - γ) steps for each digit. Nothing is promised of the result, so
    callers measure its residual. Unlike scipy's, this takes a random shadow residual, without which
    the chains of a POMDP often break the method down, and it keeps the best iterate.
    """
    x, residual = guess, constant + step(guess) - guess
    best, least = x, abs(residual).max()
    shadow = np.random.default_rng(0).random(guess.shape)
    direction, rho = residual, np.vdot(shadow, residual)
    with np.errstate(all="ignore"):
        for _ in range(most):
            if least <= tolerance or is_over():
                break
            image = direction - step(direction)
            alpha = rho / np.vdot(shadow, image)
            half = residual - alpha * image
            half_image = half - step(half)
            omega = np.vdot(half_image, half) / (np.vdot(half_image, half_image) + 1e-300)
            x, residual = x + alpha * direction + omega * half, half - omega * half_image
            if not np.isfinite(size := abs(residual).max()):
                break
            if size < least:
                best, least = x, size
            before, rho = rho, np.vdot(shadow, residual)
            direction = residual + rho / before * alpha / omega * (direction - omega * image)
    return best


def heaviest(shares: Floats, part: float, most: int) -> Ints:
    """The fewest entries that hold `part` of the positive total, but no more than `most`."""
    order = np.flatnonzero(shares > 0)
    order = order[np.argsort(-shares[order])]
    totals = np.cumsum(shares[order])
    return order[: min(most, np.searchsorted(totals, part * totals[-1:].sum()) + 1)]


def best_columns(beliefs: Sparse, vectors: Floats) -> tuple[Ints, Floats]:
    """For each belief, the column with which it has the largest product, and that product."""
    count, states = beliefs.shape
    column, value = np.empty(count, np.intp), np.empty(count)
    is_dense = beliefs.nnz > DENSE_SHARE * count * states
    size = max(256, CELLS_AT_ONCE // max(vectors.shape[1], states * is_dense))
    vectors = np.ascontiguousarray(vectors)
    for at in range(0, count, size):
        check_deadline()
        rows = beliefs if count <= size else beliefs[at : at + size]
        products = (rows.toarray() if is_dense else rows) @ vectors
        best = column[at : at + size] = products.argmax(axis=1)
        value[at : at + size] = products[np.arange(len(best)), best]
    return column, value
