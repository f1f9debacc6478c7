"""Sparse transition matrices, and the forms in which they multiply a vector quickly.

In plain floats each state's weight is over an exponent of its own, its level, and a matrix is
balanced to match: M'[i, j] = M[i, j] 2^(level[i] - level[j]).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sitcalc.evaluate.discrete.weights import LN2, Array, Weights
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats, Integers

# Tolerance, in bits, on which `propagation` relies: plain entries are clipped to this range.
_CLIPPED = 700.0
# Tuning: a matrix is dense if it has no more cells than this many for each entry, and a few more.
_DENSE_RATIO, _DENSE_CELLS, _NARROW = 12, 4096, 48
# Tuning: the most entries for one target that are laid out in a column, and in all of `rows`.
_MOST_DEPTH, _MOST_LISTED = 32, 2**16
_ONES = np.ones(_MOST_DEPTH)

# A function that takes a vector, an operand and the array for the result; and that operand.
Product = tuple[Callable[[Any, Any, Any], Any], Any]
# For each state that is known, its targets with their entries.
Rows = dict[int, list[tuple[int, float]]]


@dataclass(eq=False)
class Matrix:
    """A sparse matrix from the states `before` to the `size` states `after`, as a line of entries.

    It is right only for the source states that are `known`, unless it `is_complete`.
    """

    before: Any
    after: Any
    sources: Integers
    targets: Integers
    weights: Weights
    known: Array
    size: int
    is_complete: bool = False

    def __post_init__(self) -> None:
        self._plain: tuple[int, list[Product]] = 0, []

    @remembered
    def transposed(self) -> Matrix:
        """It leads back only to known states, which are all that a forward pass has met."""
        known, size = np.ones(self.size, bool), len(self.known)
        back = self.after, self.before, self.targets, self.sources
        return type(self)(*back, self.weights, known, size, is_complete=True)

    @remembered
    def covers(self) -> float:
        """How many states come before the first that is not known."""
        return math.inf if self.is_complete else int(np.append(self.known, False).argmin())

    @remembered
    def scales(self) -> Floats:
        """For each line, the power of two by which its plain form is too small."""
        tops = self.weights.logs().max(-1, initial=-np.inf) / LN2
        return np.atleast_1d(np.rint(np.nan_to_num(tops, neginf=0)))

    @property
    def suits_blocks(self) -> bool:
        return not self.weights.is_graded

    @remembered
    def pattern(self) -> Matrix:
        """With 1 for each weight, which is enough to tell which states are possible."""
        return replace(self, weights=Weights(self.weights.is_alive.astype(float)))

    @remembered
    def bits(self) -> float:
        """The most that it changes the size of a weight by; infinite if it has no `rows`."""
        weights, count = self.weights, len(self.sources)
        if (
            not weights.is_plain
            or weights.order
            or weights.mantissa.ndim > 1
            or count > _MOST_LISTED
        ):
            return math.inf
        sizes = np.abs(np.log2(weights.mantissa) + weights.exponent)
        return float(sizes.max(initial=1) + math.log2(np.bincount(self.targets).max(initial=1)))

    @remembered
    def rows(self) -> Rows:
        rows: dict[int, Any] = {state: [] for state in self.known.nonzero()[0].tolist()}
        entries = (self.weights.mantissa * 2.0**self.weights.exponent).tolist()
        for source, *entry in zip(
            self.sources.tolist(), self.targets.tolist(), entries, strict=True
        ):
            if source in rows:
                rows[source].append(entry)
        return rows

    def times(self, vector: Weights, line: int) -> Weights:
        vector = vector.resized(len(self.known))
        if self.by_target is None:
            return (vector[self.sources] * self.weights).collected(self.targets, self.size)
        sources, weights = self.by_target
        return (vector.map(lambda array: array.take(sources)) * weights).sum(0)

    @remembered
    def by_target(self) -> tuple[Integers, Weights] | None:
        """A column of sources and weights for each target, unless most would be padding."""
        if self.size <= _NARROW:
            return None
        counts = np.bincount(self.targets, minlength=self.size)
        depth = int(counts.max(initial=0))
        if not 0 < depth <= _MOST_DEPTH or depth * self.size > 2 * len(self.targets):
            return None
        ranks = np.arange(depth)[:, None]
        entries = np.argsort(self.targets, kind="stable").take(
            counts.cumsum() - counts + ranks, mode="clip"
        )
        return self.sources[entries], self.weights[entries].where(ranks < counts)

    def plain(self, width: int, levels: Mapping[Any, Floats]) -> list[Product]:
        """For each line, its product on vectors of floats that are over these exponents."""
        if levels:
            return self._products(width, levels[self.before], levels[self.after])
        found = self._plain
        if found[0] != width:
            found = self._plain = width, self._products(width, np.zeros(width), np.zeros(width))
        return found[1]

    def _products(self, width: int, before: Floats, after: Floats) -> list[Product]:
        sources, targets = self.sources, self.targets
        is_diagonal = width > _NARROW and np.array_equal(sources, targets)
        is_dense = not is_diagonal and width**2 <= _DENSE_RATIO * len(sources) + _DENSE_CELLS
        if self.by_target is not None and not (is_dense or is_diagonal):
            columns = np.pad(self.by_target[0], [(0, 0), (0, width - self.size)])
            weights = self.by_target[1].resized(width)
            entries = _clipped(weights, before[columns] - after - self.scales)
            return [(partial(_gathered, columns), entries)]
        entries = _clipped(self.weights, before[sources] - after[targets] - self.scales)
        if is_diagonal:
            return [(np.multiply, np.bincount(sources, entries, width))]
        if is_dense:
            cells = np.bincount(sources * width + targets, entries, width**2)
            return [(np.ndarray.dot, cells.reshape(width, width))]
        return [(partial(_scattered, sources, targets), entries)]


class Diagonals(Matrix):
    """The likelihoods of several readings: `weights` has a line for each, over the states."""

    @staticmethod
    def of(states: Any, weights: Weights, known: Array) -> Diagonals:
        places = np.arange(len(known))
        return Diagonals(states, states, places, places, weights, known, len(known))

    @property
    def suits_blocks(self) -> bool:
        """Not if a reading alone takes weights beyond the range of floats."""
        return self.weights.is_plain

    def times(self, vector: Weights, line: int) -> Weights:
        return vector.resized(self.size) * self.weights[line]

    def plain(self, width: int, levels: Mapping[Any, Floats]) -> list[Product]:
        return super().plain(width, {})

    def _products(self, width: int, before: Floats, after: Floats) -> list[Product]:
        lines = _clipped(self.weights.resized(width), -self.scales[:, None])
        return [(np.multiply, line) for line in lines]


def _gathered(sources: Integers, vector: Floats, entries: Floats, result: Floats) -> None:
    terms = vector.take(sources, mode="wrap")
    terms *= entries
    _ONES[: len(terms)].dot(terms, result)


def _scattered(
    sources: Integers, targets: Integers, vector: Floats, entries: Floats, result: Floats
) -> None:
    result[:] = np.bincount(targets, vector.take(sources) * entries, len(result))


def _clipped(weights: Weights, shift: Floats) -> Floats:
    mantissa, bits = np.frexp(weights.mantissa)
    return mantissa * np.exp2(np.clip(bits + weights.exponent + shift, -_CLIPPED, _CLIPPED))
