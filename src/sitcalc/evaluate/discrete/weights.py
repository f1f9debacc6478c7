"""Arrays of weights that never underflow: weight = mantissa * 2^exponent * epsilon^order.

`order` counts density factors, so a sum keeps only its terms of the lowest order (Saad, Rinard and
Mansinghka, 2021). While the weights of an array are within the range of floats they share one
exponent, and the mantissas are a plain array for BLAS. Beyond that each has its own. Scaling by a
power of two is exact, so every operation has the relative error of one on floats, however small the
weight. With rationals for mantissas there is no error at all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from sitcalc.terms.arrays import Floats, Integers

Array = NDArray[Any]

EPSILON = float(np.finfo(float).eps)
LN2 = math.log(2)

# Limits of floats, in bits: how far a mantissa may be from 1, at most and before a sum aligns it.
MOST_SPAN, _ALIGNED_SPAN = 960.0, 200.0
# Tuning, in bits: so small a span is not worth narrowing.
_SMALL_SPAN = 4
# Tolerance: a term this many bits below the greatest of its sum is raised to that level.
_NEGLIGIBLE_BITS = -600.0
# Tolerance: a sum of many times this many terms, one by one, would lose digits.
_LONG_SUM = 32
# Tolerances, in bits: rows within the first of their exponents are raised by the second, so that
# only shares below all floats underflow.
LEVEL_SPAN, _HEADROOM = 320, 680
_NO_EXPONENT, _NO_ORDER = -1e300, 2**60


class Weights:
    """`exponent` and `order` are numbers, or arrays of the shape of `mantissa`.

    Exponents are whole. Each mantissa is 0 or within a factor of 2^`span` of 1. If it `is_plain`,
    the mantissas are floats in proportion to the weights.
    """

    __slots__ = ("exponent", "is_plain", "mantissa", "order", "span")

    def __init__(self, mantissa: Any, exponent: Any = 0.0, order: Any = 0, span: float = 0) -> None:
        self.mantissa: Array = np.asarray(mantissa)
        self.exponent, self.order, self.span = exponent, order, span
        is_shared = type(exponent) is not np.ndarray and type(order) is not np.ndarray
        self.is_plain = is_shared and not self.mantissa.dtype.hasobject

    @staticmethod
    def ones(shape: tuple[int, ...], is_exact: bool) -> Weights:
        return Weights(np.full(shape, mpq(1), object) if is_exact else np.ones(shape))

    @staticmethod
    def of_logs(logs: Floats) -> Weights:
        bits = logs / LN2
        is_alive = bits > -math.inf
        top = bits.max(initial=-math.inf)
        depth = top - bits.min(initial=math.inf, where=is_alive)
        if depth < MOST_SPAN / 2:
            level = float(round(top)) if top > -math.inf else 0.0
            return Weights(np.exp2(bits - level), level, span=max(depth, 0) + 1)
        exponent = np.where(is_alive, np.rint(bits), 0)
        return Weights(np.exp2(bits - exponent), exponent, span=1)

    @staticmethod
    def joined(parts: Sequence[Weights]) -> Weights:
        """One after another, along the first axis."""
        if len(parts) == 1:
            return parts[0]

        def join(fields: list[Any]) -> Any:
            if not any(map(_is_array, fields)) and len(set(fields)) == 1:
                return fields[0]
            return np.concatenate(
                [spread(field, part.shape) for field, part in zip(fields, parts, strict=True)]
            )

        return Weights(
            np.concatenate([part.mantissa for part in parts]),
            join([part.exponent for part in parts]),
            join([part.order for part in parts]),
            max(part.span for part in parts),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mantissa.shape

    @property
    def is_exact(self) -> bool:
        return self.mantissa.dtype.kind == "O"

    @property
    def is_graded(self) -> bool:
        return _is_array(self.order)

    @property
    def is_alive(self) -> Array:
        return np.asarray(self.mantissa != 0)

    @property
    def has_zeros(self) -> bool:
        return bool(np.count_nonzero(self.mantissa) < self.mantissa.size)

    def map(self, arrange: Callable[[Array], Array]) -> Weights:
        """With the entries rearranged, as by `reshape` or `take`."""
        exponent, order = self.exponent, self.order
        return Weights(
            arrange(self.mantissa),
            np.asarray(arrange(exponent)) if _is_array(exponent) else exponent,
            np.asarray(arrange(order)) if _is_array(order) else order,
            self.span,
        )

    def __getitem__(self, places: Any) -> Weights:
        if self.is_plain:
            return Weights(self.mantissa[places], self.exponent, self.order, self.span)
        return self.map(itemgetter(places))

    def resized(self, size: int) -> Weights:
        """Cut, or padded with zeros, along the last axis."""
        missing = size - self.shape[-1]
        if missing <= 0:
            return self[..., :size] if missing else self
        return self.map(
            lambda array: np.concatenate(
                [array, np.zeros((*array.shape[:-1], missing), array.dtype)], -1
            )
        )

    def where(self, is_kept: Array | bool) -> Weights:
        """0 elsewhere."""
        return Weights(self.mantissa * is_kept, self.exponent, self.order, self.span)

    def __mul__(self, other: Weights) -> Weights:
        if self.span + other.span > MOST_SPAN:
            self, other = self.rescaled(), other.rescaled()
        mantissa = np.asarray(self.mantissa * other.mantissa)
        exponent, order = self.exponent + other.exponent, self.order + other.order
        return Weights(
            mantissa,
            spread(exponent, mantissa.shape) if _is_array(exponent) else exponent,
            spread(order, mantissa.shape) if _is_array(order) else order,
            self.span + other.span,
        )

    def sum(self, axis: int) -> Weights:
        top = self._aligned(lambda field: field.max(axis, keepdims=True), lambda tops: tops)
        terms = top.mantissa
        if terms.shape[axis] > _LONG_SUM:
            # numpy sums in pairs only along a contiguous axis.
            total = np.ascontiguousarray(np.moveaxis(terms, axis, -1)).sum(-1)
        else:
            total = terms.sum(axis, keepdims=True).squeeze(axis)
        exponent, order = (
            f.squeeze(axis) if _is_array(f) else f for f in (top.exponent, top.order)
        )
        return Weights(total, exponent, order, top._span_after(terms.shape[axis]))

    def collected(self, places: Integers, size: int) -> Weights:
        """For each place below `size`, the sum of the weights that go there."""

        def greatest(field: Array) -> Array:
            tops = np.full(size, _NO_EXPONENT if field.dtype == float else -_NO_ORDER)
            np.maximum.at(tops, places, field)
            return tops

        top = self._aligned(greatest, lambda tops: tops.take(places))
        total = _sums(top.mantissa, places, size)
        return Weights(total, top.exponent, top.order, top._span_after(len(places)))

    def rescaled(self) -> Weights:
        """The same weights with a small span, and with one exponent if they allow."""
        if self.is_exact or (self.is_plain and self.span <= _SMALL_SPAN):
            return self
        mantissa, bits = np.frexp(self.mantissa)
        exponent, is_alive = bits + self.exponent, mantissa != 0
        low = exponent.min(initial=math.inf, where=is_alive)
        high = exponent.max(initial=-math.inf, where=is_alive)
        order = self.order
        if self.is_graded and len(orders := np.unique(order[is_alive])) == 1:
            order = int(orders[0])
        if low > high:
            return Weights(mantissa)
        if high - low > MOST_SPAN - 8:
            return Weights(mantissa, np.where(is_alive, exponent, high), order, 1)
        level = float((low + high) // 2)
        scales = np.exp2(np.where(is_alive, exponent - level, 0))
        return Weights(mantissa * scales, level, order, float(high - low) / 2 + 2)

    def leading(self) -> Weights:
        """Along the last axis, only the weights with the fewest density factors."""
        if not self.is_graded:
            return self
        orders = np.where(self.is_alive, self.order, _NO_ORDER)
        mantissa = self.mantissa * (orders == orders.min(-1, keepdims=True))
        return Weights(mantissa, self.exponent, 0, self.span)

    def logs(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.mantissa) + LN2 * self.exponent

    def proportional(self) -> tuple[Array, Array | int]:
        """Two factors whose product is in proportion to the weights, along the last axis."""
        leading = self.leading()
        terms, exponent = leading.mantissa, leading.exponent
        if not _is_array(exponent):
            return terms, 1
        if exponent.ndim > 1 and not exponent.strides[0] and self.span <= LEVEL_SPAN:
            # All rows have the same exponents, which serve if each has weight at the greatest.
            scales = np.exp2(exponent[0] - exponent[0].max() + _HEADROOM)
            if (terms @ scales).min() >= 2.0 ** (_HEADROOM - LEVEL_SPAN):
                return terms, scales
        terms, bits = np.frexp(terms)
        exponent = np.where(terms != 0, exponent + bits, _NO_EXPONENT)
        return terms * np.exp2(exponent - exponent.max(-1, keepdims=True)), 1

    def shares(self) -> Array:
        """Probabilities in proportion to the weights, along the last axis."""
        terms = np.multiply(*self.proportional())
        return terms / terms.sum(-1, keepdims=True)

    def _aligned(self, greatest: Callable[[Array], Array], back: Callable[..., Array]) -> Weights:
        """Mantissas that can be added as they are, with the exponent and order of each sum.

        `greatest` gives the maximum over each sum, and `back` gives that to each of its terms.
        """
        if self.span > (_ALIGNED_SPAN if _is_array(self.exponent) else MOST_SPAN):
            self = self.rescaled()
        mantissa, exponent, order = self.mantissa, self.exponent, self.order
        if _is_array(order):
            fewest = -greatest(np.where(mantissa != 0, -order, -_NO_ORDER))
            mantissa = mantissa * (order == back(fewest))
            order = np.where(fewest == _NO_ORDER, 0, fewest)
        if _is_array(exponent):
            own = np.where(mantissa != 0, exponent, _NO_EXPONENT)
            exponent = greatest(own)
            own -= back(exponent)
            mantissa = mantissa * np.exp2(np.maximum(own, _NEGLIGIBLE_BITS, out=own), out=own)
            exponent[exponent == _NO_EXPONENT] = 0
        return Weights(mantissa, exponent, order, self.span)

    def _span_after(self, terms: int) -> float:
        return 0 if self.is_exact else self.span + terms.bit_length()


def heavy(vector: Weights, margin: float) -> Array:
    """Which weights are within `margin` nats of the heaviest."""
    if margin == math.inf or vector.is_graded:
        return vector.is_alive
    logs = vector.logs()
    return logs > logs.max() - margin


def spread(array: Any, shape: tuple[int, ...]) -> Array:
    """`np.broadcast_to`, which is slow even where it has nothing to do."""
    if type(array) is np.ndarray and array.shape == shape:
        return array
    return np.full(shape, array, np.asarray(array).dtype)


def _is_array(field: Any) -> bool:
    return type(field) is np.ndarray


def _sums(terms: Array, places: Integers, size: int) -> Array:
    if terms.dtype == object:
        exact = np.full(size, mpq(0), object)
        np.add.at(exact, places, terms)
        return exact
    sums = np.bincount(places, terms, size).astype(float, copy=False)
    if len(terms) <= _LONG_SUM * 8 * size:
        return sums
    # The leading 32 bits of the terms add up exactly, and what is left of each is small.
    large = sums.take(places) * 2.0**20
    coarse = (terms + large) - large
    return np.bincount(places, coarse, size) + np.bincount(places, terms - coarse, size)
