"""The weights of a chain's rows, each of which keeps its digits however far it falls behind."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.discrete.weights import LOWEST, Array, Weights, log_of, log_sums
from sitcalc.terms.arrays import Floats, Integers

# Below any weight, and still finite after any number of additions.
_FLOOR = LOWEST * 2.0**-64


class Vector(NamedTuple):
    """A row weighs its entry in `parts`, times exp of its entry in `levels`.

    A logarithm of a million would be rounded to ten decimals at every step. Levels are whole
    numbers, so they take its size and are added exactly.
    """

    parts: Array
    levels: Floats

    @staticmethod
    def of_plain(weights: Floats) -> Vector:
        whole = np.rint(np.log(np.maximum(weights, 1e-304)))
        return Vector(log_of(weights / np.exp(whole)), whole)

    @staticmethod
    def one(weights: Weights) -> Vector:
        return Vector(np.full(1, weights.one, weights.dtype), np.zeros(1))

    @property
    def top(self) -> float:
        """About the log of the greatest weight, as a whole number."""
        if self.parts.dtype == object:
            return 0.0
        return float(round((self.parts.real + self.levels).max(initial=_FLOOR)))

    def over(self, level: float | Floats) -> Array:
        """The logs of the weights over exp(`level`), in one piece."""
        return self.parts if self.parts.dtype == object else self.parts + (self.levels - level)

    def at(self, places: Array | slice) -> Vector:
        return Vector(self.parts[places], self.levels[places])

    def spread(self, places: Integers, size: int, weights: Weights) -> Vector:
        """With its rows at these places among `size`, and no weight elsewhere."""
        wider = Vector(np.full(size, weights.zero, self.parts.dtype), np.zeros(size))
        wider.parts[places], wider.levels[places] = self
        return wider

    def times(self, factors: Array | float) -> Vector:
        """With each row multiplied by a weight, and whole nats moved from parts to levels."""
        if self.parts.dtype == object:
            return Vector(self.parts * factors, self.levels)
        parts = self.parts + factors
        whole = np.rint(np.maximum(parts.real, _FLOOR))
        return Vector(parts - whole, self.levels + whole)

    def plus(self, other: Vector) -> Vector:
        first, second = self.times(0), other.times(0)
        levels = np.maximum(first.levels, second.levels)
        return Vector(np.logaddexp(first.over(levels), second.over(levels)), levels)

    def through(self, square: Floats) -> Vector:
        """Multiplied by a dense matrix of logs."""
        shares = square + self.parts
        tops = np.rint((shares + self.levels).max(1, initial=_FLOOR))
        return Vector(np.logaddexp.reduce(shares + (self.levels - tops[:, None]), 1), tops)

    def collected(self, places: Integers, size: int, weights: Weights) -> Vector:
        """For each place below `size`, the sum of the weights that go there."""
        parts, levels = self
        if parts.dtype == object:
            return Vector(weights.collect(parts, places, size), np.zeros(size))
        tops = np.zeros(size) + _FLOOR
        np.maximum.at(tops, places, parts.real + levels)
        tops = np.rint(tops)
        lowered = parts + (levels - tops[places])
        if parts.dtype == float and len(parts) >= 32:
            return Vector(log_sums(lowered, places, size), tops)
        return Vector(weights.collect(lowered, places, size), tops)
