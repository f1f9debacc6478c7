"""The arithmetic of weights. All else in this package is written once, over these."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, TypeAlias

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.scalars import (
    Function,
    World,
    as_number,
    exact_function,
    is_vast,
    log_function,
    rounded_function,
)
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import Term
from sitcalc.terms.arrays import Integers
from sitcalc.terms.values import Fault

Array = NDArray[Any]
Weight: TypeAlias = Any

LOWEST = -np.finfo(float).max
# Adding more numbers than this one by one would lose digits.
_FEW = 16


class Weights(ABC):
    """`times` works on scalars and arrays alike, and `plus` on scalars.

    If `density` is not None, multiplying by it counts one density factor. No array
    may have more than `max_cells` weights.
    """

    dtype: ClassVar[Any]
    zero: ClassVar[Any]
    one: ClassVar[Any]
    density: ClassVar[Any] = None
    times: Callable[..., Any]
    max_cells: ClassVar[int]

    @abstractmethod
    def function(self, weight: Term) -> Function:
        """The weight that a term stands for in a world."""

    @abstractmethod
    def plus(self, a: Any, b: Any) -> Any: ...

    @abstractmethod
    def alive(self, weights: Any) -> Any:
        """Which weights are not 0."""

    @abstractmethod
    def total(self, weights: Array, axis: int) -> Array:
        """The sums along an axis."""

    @abstractmethod
    def collect(self, weights: Array, places: Integers, size: int) -> Array:
        """For each place below `size`, the sum of the weights that go there."""

    def sum(self, weights: Sequence[Any]) -> Any:
        if len(weights) < _FEW:
            return reduce(self.plus, weights, self.zero)
        return self.total(np.array(weights, self.dtype), 0).item()

    def rescaled(self, weights: Array) -> tuple[Array, float]:
        """The weights over a common factor that keeps them precise, and that factor's log."""
        return weights, 0.0

    def depth(self, weights: Array) -> float:
        """The size of the lowest logarithm that is rounded, among rescaled weights."""
        return 0.0

    def leading(self, weights: Array) -> Array:
        """Plain weights, which are 0 where another has fewer density factors."""
        return weights

    def are_logs(self, weights: Array) -> bool:
        """Whether their real parts are logarithms, and all that differs along the last axis."""
        return False


class Logs(Weights):
    """Each weight is its own logarithm, so no world is lost by being unlikely."""

    dtype: ClassVar[Any] = np.float64
    zero: ClassVar[Any] = -math.inf
    one = 0.0
    times = staticmethod(operator.add)
    max_cells = 2**24

    def function(self, weight: Term) -> Function:
        # A rational is computed exactly, and then has a logarithm however small it is.
        log = rounded_function(logarithm(weight)) if is_vast(weight) else log_function(weight)

        def bounded(world: World) -> float:
            result: float = log(world)
            if not result < math.inf:
                raise Fault("the weight of a world is infinite")
            return result

        return bounded

    def plus(self, a: Any, b: Any) -> Any:
        low, high = (a, b) if a < b else (b, a)
        return high if low == -math.inf else high + math.log1p(math.exp(low - high))

    def alive(self, weights: Any) -> Any:
        return weights.real > -math.inf

    def total(self, weights: Array, axis: int) -> Array:
        is_short = weights.shape[axis] < _FEW
        if is_short and weights.size < 512:
            return np.logaddexp.reduce(weights, axis)
        # numpy is slow on a short innermost axis, but sums a long one in pairs, which keeps digits.
        place = 0 if is_short else -1
        lines = np.ascontiguousarray(np.moveaxis(weights, axis, place))
        top = lines.max(place, initial=LOWEST, keepdims=True)
        return log_of(_exp(lines - top).sum(place)) + top.squeeze(place)

    def collect(self, weights: Array, places: Integers, size: int) -> Array:
        if len(weights) < 2 * _FEW:
            sums = np.full(size, -math.inf)
            np.logaddexp.at(sums, places, weights)
            return sums
        top = np.full(size, LOWEST)
        np.maximum.at(top, places, weights)
        return log_sums(weights - top[places], places, size) + top

    def rescaled(self, weights: Array) -> tuple[Array, float]:
        # Whole numbers add up exactly, however many of them there are.
        top = weights.real.max()
        return (weights - (top := float(round(top))), top) if top > -math.inf else (weights, 0.0)

    def depth(self, weights: Array) -> float:
        logs = np.asarray(weights.real)
        return -float(logs.min(where=logs > -math.inf, initial=0))

    def are_logs(self, weights: Array) -> bool:
        return True


class GradedLogs(Logs):
    """For readings that have mass in some worlds and density in others.

    The real part is the log-weight and the imaginary part counts density factors, so that one
    addition multiplies. A sum keeps the parts with the lowest count.
    """

    dtype = np.complex128
    zero = complex(-math.inf, 0)
    density = 1j
    max_cells = 2**22

    def plus(self, a: Any, b: Any) -> Any:
        if a.imag == b.imag:
            return complex(super().plus(a.real, b.real), a.imag)
        return min(a, b, key=lambda weight: weight.imag if self.alive(weight) else math.inf)

    def total(self, weights: Array, axis: int) -> Array:
        counts = self._counts(weights)
        least = counts.min(axis, keepdims=True)
        logs = super().total(np.where(counts == least, weights.real, -math.inf), axis)
        return logs + 1j * np.nan_to_num(least.squeeze(axis), posinf=0)

    def collect(self, weights: Array, places: Integers, size: int) -> Array:
        counts, least = self._counts(weights), np.full(size, math.inf)
        np.minimum.at(least, places, counts)
        logs = np.where(counts == least[places], weights.real, -math.inf)
        return super().collect(logs, places, size) + 1j * np.nan_to_num(least, posinf=0)

    def leading(self, weights: Array) -> Array:
        counts = self._counts(weights)
        return np.where(counts == counts.min(), weights.real, -math.inf)

    def are_logs(self, weights: Array) -> bool:
        counts = self._counts(weights)
        is_even = (counts == counts.min(-1, keepdims=True)) | (counts == math.inf)
        return bool(is_even.all())

    def _counts(self, weights: Array) -> Array:
        return np.where(self.alive(weights), weights.imag, math.inf)


@dataclass(frozen=True)
class Graded:
    """A rational `weight` with a `count` of density factors."""

    weight: mpq
    count: int = 0

    def __bool__(self) -> bool:
        return bool(self.weight)

    def __mul__(self, other: Graded) -> Graded:
        return Graded(self.weight * other.weight, self.count + other.count)

    def __add__(self, other: Graded) -> Graded:
        if self.count == other.count:
            return Graded(self.weight + other.weight, self.count)
        return min(self, other, key=lambda part: part.count if part else math.inf)


class Rationals(Weights):
    """Exact weights."""

    dtype = object
    zero: ClassVar[Any] = mpq(0)
    one: ClassVar[Any] = mpq(1)
    times = staticmethod(operator.mul)
    max_cells = 2**20

    def function(self, weight: Term) -> Function:
        exact = exact_function(weight)

        def rational(world: World) -> mpq:
            value = as_number(exact(world))
            if not isinstance(value, mpq):
                raise Unsuited("a weight is not rational")
            return value

        return rational

    def plus(self, a: Any, b: Any) -> Any:
        return a + b

    def alive(self, weights: Any) -> Any:
        return weights.astype(bool) if isinstance(weights, np.ndarray) else bool(weights)

    def total(self, weights: Array, axis: int) -> Array:
        return np.add.reduce(weights, axis, keepdims=True).squeeze(axis)

    def collect(self, weights: Array, places: Integers, size: int) -> Array:
        sums = np.full(size, self.zero, object)
        np.add.at(sums, places, weights)
        return sums


class GradedRationals(Rationals):
    """Exact weights that count density factors."""

    zero = Graded(mpq(0))
    one = Graded(mpq(1))
    density = Graded(mpq(1), 1)

    def function(self, weight: Term) -> Function:
        rational = super().function(weight)
        return lambda world: Graded(rational(world))

    def leading(self, weights: Array) -> Array:
        least = min((part.count for part in weights if part), default=0)
        return np.array([part.weight * (part.count == least) for part in weights], object)


LOGS, GRADED_LOGS = Logs(), GradedLogs()
RATIONALS, GRADED_RATIONALS = Rationals(), GradedRationals()


def log_sums(lowered: Array, places: Integers, size: int) -> Array:
    """`collect` for logs of which the greatest at each place is about 0."""
    plain = _exp(lowered)
    if len(plain) < 8 * _FEW:
        return log_of(np.bincount(places, plain, size))
    # Multiples of 2 ** -24 add up exactly, and what is left of each is too small to matter.
    coarse = (plain + 2.0**28) - 2.0**28
    return log_of(np.bincount(places, coarse, size) + np.bincount(places, plain - coarse, size))


def _exp(lowered: Array) -> Array:
    """For summing beside a 1, or beside nothing but zeros. Underflow is slow, and makes no odds."""
    if lowered.size < 1024:
        return np.exp(lowered)
    return np.exp(np.maximum(lowered, -100)) * (lowered > -100)


@np.errstate(divide="ignore")
def log_of(weights: Array) -> Array:
    """The logarithm, with no warning about 0."""
    return np.log(weights)
