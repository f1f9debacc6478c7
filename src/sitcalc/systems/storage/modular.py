"""Exact linear algebra on fractions, modulo a prime.

Equal fractions always have equal residues. Unequal ones share a residue about once in 10**12
comparisons, however close they are, so no tolerance enters a rank or a class.
"""

from __future__ import annotations

from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.systems.storage.arrays import Floats, Ints

PRIME = 2**40 - 87
HALF_BITS = 20
LONGEST_PRODUCT = 2 ** (53 - 2 * HALF_BITS)  # so that sums of products of halves are exact floats


@lru_cache(maxsize=1024)
def inverse(number: int) -> int:
    if number % PRIME == 0:
        raise LimitExceeded(f"exact arithmetic cannot divide by a multiple of {PRIME}")
    return pow(number, -1, PRIME)


def residue(number: Fraction) -> int:
    return number.numerator * inverse(number.denominator) % PRIME


def reduced(wrapped: Ints, rough: Floats) -> Ints:
    """Residues of large numbers, from their low 64 bits and their size as floats."""
    near = wrapped - (rough * (1 / PRIME)).astype(np.int64) * PRIME
    return near - near // PRIME * PRIME


def times(left: Ints, right: Ints) -> Ints:
    return reduced(left * right, left.astype(float) * right.astype(float))


def halves(matrix: Ints) -> tuple[Floats, Floats]:
    return (matrix >> HALF_BITS).astype(float), (matrix & (2**HALF_BITS - 1)).astype(float)


def product(left: Ints, right: tuple[Floats, Floats]) -> Ints:
    """A dense matrix product, by BLAS on the halves of the entries."""
    (left_high, left_low), (right_high, right_low) = halves(left), right
    high, low = left_high @ right_high, left_low @ right_low
    middle = (left_high @ right_low).astype(np.int64) + (left_low @ right_high).astype(np.int64)
    upper = (high.astype(np.int64) << HALF_BITS) + middle
    rough = (high * 2.0**HALF_BITS + middle) * 2.0**HALF_BITS
    return reduced((upper << HALF_BITS) + low.astype(np.int64), rough)


class Echelon:
    """Rows in reduced echelon form."""

    def __init__(self, rows: Ints, pivots: Ints) -> None:
        self.rows, self.pivots = rows, pivots

    @cached_property
    def _rest(self) -> tuple[Ints, tuple[Floats, Floats]]:
        """The columns that are neither pivots nor zero, and the halves of their entries."""
        largest = self.rows.max(axis=0)
        largest[self.pivots] = 0
        columns = np.flatnonzero(largest)
        return columns, halves(self.rows.take(columns, axis=1))

    def remainder(self, rows: Ints) -> Ints:
        factors = rows.take(self.pivots, axis=1)
        if not factors.any():
            return rows
        columns, entries = self._rest
        left = rows.take(columns, axis=1) - product(factors, entries)
        result = rows.copy()
        result[:, self.pivots], result[:, columns] = 0, left + (left >> 63 & PRIME)
        return result

    def joined(self, later: Echelon) -> Echelon:
        """With rows that are already zero in these pivots."""
        rows = np.vstack([later.remainder(self.rows), later.rows])
        return Echelon(rows, np.concatenate([self.pivots, later.pivots]))


def _echelon(rows: Ints, labels: Ints) -> tuple[Echelon, list[int]] | None:
    """Eliminate by halves. Also gives the labels of the rows that no earlier rows span."""
    check_deadline()
    nonzero = rows.any(axis=1)
    rows, labels = rows[nonzero], labels[nonzero]
    if len(rows) == 0:
        return None
    if len(rows) == 1:
        pivot = np.flatnonzero(rows)[:1]
        scale = np.array([inverse(int(rows[0, pivot[0]]))])
        return Echelon(times(rows, scale), pivot), labels.tolist()
    half = len(rows) // 2
    top = _echelon(rows[:half], labels[:half])
    assert top is not None
    bottom = _echelon(top[0].remainder(rows[half:]), labels[half:])
    return top if bottom is None else (top[0].joined(bottom[0]), top[1] + bottom[1])


class Span:
    """A growing subspace. Its basis is in blocks of falling size, so adding one row is cheap."""

    def __init__(self) -> None:
        self._blocks: list[Echelon] = []

    def remainder(self, rows: Ints) -> Ints:
        for block in self._blocks:
            rows = block.remainder(rows)
        return rows

    def add(self, rows: Ints) -> list[int]:
        """Take in `rows`, and say which of them made the space larger."""
        found = _echelon(self.remainder(rows), np.arange(len(rows)))
        if found is None:
            return []
        block, independent = found
        while self._blocks and len(self._blocks[-1].rows) <= len(block.rows):
            block = self._blocks.pop().joined(block)
        self._blocks.append(block)
        return independent
