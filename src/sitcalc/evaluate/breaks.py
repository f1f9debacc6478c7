"""Cutting the range of one real variable wherever some terms have a break."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeGuard

import gmpy2
import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.calculus import derivative, polynomial
from sitcalc.evaluate.forms import solutions
from sitcalc.evaluate.resolving import Resolver
from sitcalc.evaluate.roots import FARTHEST, TooManyPieces, Zeros
from sitcalc.terms import TRUE, ZERO, Term, apply, const, value_of
from sitcalc.terms.reals import WIDE, Real
from sitcalc.terms.values import Fault, Number, Rational, Value, to_float

# A rational, or `math.inf` with either sign.
End: TypeAlias = Rational | float
# For each term, how far it has been searched, and its zeros.
_Found: TypeAlias = dict[Term, tuple[End, list[Rational]]]

# Limit: the pieces of one range.
MOST_PIECES = 5000


class Piece(NamedTuple):
    """Strictly between `low` and `high`, the terms that were split equal these."""

    low: End
    high: End
    terms: tuple[Term, ...]


def split(terms: Sequence[Term], name: str, low: End, high: End) -> list[Piece]:
    """The pieces of (`low`, `high`), in order, on which `terms` of the variable `name` are smooth.

    On a piece no `max`, `min`, `abs`, `if`, `case`, rounding or comparison is left, a formula is
    `TRUE` or `FALSE`, and no divisor or argument of a root or logarithm passes through 0. What is
    affine has the form `slope * x + offset`, or is a constant if its slope is 0. Single points do
    not count: `x = 3` and `integer(x)` are `FALSE`.

    A break that is rational is exact, and any other is right to about 35 digits. The terms must
    have no other variable. Raises `Unsuited` if the breaks cannot be found, and `Fault` if a symbol
    is used as a number.

    >>> split([apply("max", ZERO, var("x") - 4)], "x", mpq(2), math.inf)[0]
    Piece(low=mpq(2,1), high=mpq(4,1), terms=(0,))
    """
    pieces: list[Piece] = []
    zeros: _Found = {}
    while low < high:
        check_deadline()
        if len(pieces) == MOST_PIECES:
            raise TooManyPieces(f"there are more than {MOST_PIECES} pieces")
        scan = _Scan(name, low, high, zeros)
        resolved = tuple(map(scan.resolved, terms))
        pieces.append(Piece(low, scan.high, resolved))
        low = scan.high
    return pieces


def affine(term: Term, name: str) -> tuple[Number, Number] | None:
    """The slope and the offset of a term with no variable but `name`, if it is affine."""
    coefficients = polynomial(term, name, 1)
    if coefficients is None:
        return None
    offset, slope = (part.value for part in [*coefficients, ZERO][:2])
    return (slope, offset) if _is_number(slope) and _is_number(offset) else None


def _is_number(value: Value | None) -> TypeGuard[Number]:
    return value is not None and not isinstance(value, str)


def zeros_of(term: Term, name: str, low: End, high: End) -> list[Rational]:
    """Where a term that is smooth and not constant is 0, strictly within the range; in order."""
    if (solved := solutions(term, name)) is not None:
        found = {rational(x.value) for x, when in solved if when is TRUE and _is_number(x.value)}
    else:
        _, rough = _zeros(term, name)(np.array([to_float(low)]), np.array([to_float(high)]), {})
        found = {_polished(term, name, root) for root in set(rough.tolist())}
    return sorted(root for root in found if low < root < high)


def inside(low: End, high: End) -> Rational:
    """A point strictly between the two, off the middle, where a symmetric term tends to be 0."""
    if low == -math.inf:
        return mpq(3, 7) if high == math.inf else high - mpq(3, 7)
    return low + mpq(3, 7) * (1 if high == math.inf else high - low)


def rational(number: Number) -> Rational:
    """An irrational break is rounded so that two ways of computing it give the same."""
    if not isinstance(number, Real):
        return number
    low, high = mpq(number.low), mpq(number.high)
    if low <= 0 <= high and high - low < 1e-60:
        return mpq(0)
    if high - low > 1e-20 * abs(low):
        raise LimitExceeded("the two sides of a comparison agree in too many digits to tell")
    return _simplest(low)


def _simplest(near: Rational) -> Rational:
    with gmpy2.context(WIDE):
        return near and mpq(gmpy2.f2q(gmpy2.mpfr(near), 1e-36))


@lru_cache(maxsize=256)
def _zeros(term: Term, name: str) -> Zeros:
    return Zeros(term, name)


def _polished(term: Term, name: str, root: float) -> Rational:
    """Newton's method on exact values, so that two breaks that are one leave no sliver."""
    step, x = term / derivative(term, name), mpq(root)
    with suppress(Fault, LimitExceeded):
        for _ in range(6):
            last, x = x, rational(x - value_of(step, {name: x}))
            if abs(x - root) > 1e-7 * abs(root) + 1e-20:
                break
            if abs(x - last) <= 1e-30 * abs(x):
                return _simplest(x)
    # The zero is only touched, or is a pole. It is usually a short decimal.
    return mpq(f"{root:.14g}") if abs(root) > 10 / FARTHEST else mpq(0)


class _Scan(Resolver):
    """Resolves terms just right of `low`, and pulls `high` in to the first break that it meets."""

    def __init__(self, name: str, low: End, high: End, zeros: _Found) -> None:
        super().__init__({name})
        self.name, self.low, self.high, self.zeros = name, low, high, zeros

    def decide(self, test: Term) -> Term:
        smooth = test.args[0]
        if test.op == "floor":
            return self._floor_of(smooth)
        if test.op != "=":
            self.avoid(smooth)
            return self._at(test, inside(self.low, self.high))
        # A smooth term is 0 either at single points or throughout.
        first = inside(self.low, self.high)
        points = (first, inside(self.low, first), inside(first, self.high))
        return apply("and", *(self._at(test, point) for point in points))

    def avoid(self, term: Term) -> None:
        if term not in self.zeros or self.zeros[term][0] < self.high:
            self.zeros[term] = self.high, zeros_of(term, self.name, self.low, self.high)
        found = self.zeros[term][1]
        following = bisect_right(found, self.low)
        if following < len(found):
            self.high = min(self.high, found[following])

    def _at(self, term: Term, point: Rational) -> Term:
        return const(value_of(term, {self.name: point}))

    def _floor_of(self, term: Term) -> Term:
        if straight := affine(term, self.name):
            slope, offset = straight
            if self.high - self.low > rational(abs(MOST_PIECES / slope)):
                raise TooManyPieces("a value is rounded on too wide a range")
            start = slope * self.low + offset
            whole = const(math.floor(start) if slope > 0 else -math.floor(-start) - 1)
            end = whole + 1 if slope > 0 else whole
            if not zeros_of(term - end, self.name, self.low, math.inf):
                # `low` is this irrational break itself, rounded to just before it.
                whole, end = (side + (1 if slope > 0 else -1) for side in (whole, end))
            self.avoid(term - end)
            return whole
        for _ in range(200):
            high = self.high
            whole = self._at(apply("floor", term), inside(self.low, high))
            self.avoid(term - whole)
            self.avoid(term - (whole + 1))
            if self.high == high:
                return whole
        raise TooManyPieces("a rounded value has steps without end")
