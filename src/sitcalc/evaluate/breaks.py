"""Cutting the range of one real variable wherever some terms have a break."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpq

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative, polynomial
from sitcalc.evaluate.families import HALF
from sitcalc.evaluate.roots import FARTHEST, Zeros
from sitcalc.limits import check_deadline
from sitcalc.operators import OPERATORS
from sitcalc.reals import WIDE, Real
from sitcalc.terms import FALSE, TRUE, ZERO, Term, apply, const, rebuild, value_of, var
from sitcalc.values import Fault, Number, Rational, holds, is_rational, to_float

# A rational, or `math.inf` with either sign.
End: TypeAlias = Rational | float

MOST_PIECES = 5000
_ORDERS = frozenset(["<", "=<", ">", ">="])
_ARITHMETIC = frozenset(["+", "-", "neg", "*", "/"])


class Piece(NamedTuple):
    """Strictly between `low` and `high`, the terms that were split equal these."""

    low: End
    high: End
    terms: tuple[Term, ...]


class TooManyPieces(Unsuited):
    """As `floor(x)` has on an unbounded range. A narrower range may do."""


def split(terms: Sequence[Term], name: str, low: End, high: End) -> list[Piece]:
    """The pieces of (`low`, `high`), in order, on which `terms` of the variable `name` are smooth.

    On a piece no `max`, `min`, `abs`, `if`, `case`, rounding or comparison is left, a formula is
    `TRUE` or `FALSE`, and no divisor or argument of a root or logarithm passes through 0. What is
    affine has the form that `line` gives, so it is a constant if its slope is 0. Single points do
    not count: `x = 3` and `integer(x)` are `FALSE`.

    A break that is rational is exact, and any other is right to about 35 digits. The terms must
    have no other variable. Raises `Unsuited` if the breaks cannot be found, and `Fault` if a symbol
    is used as a number.

    >>> split([apply("max", ZERO, var("x") - 4)], "x", mpq(2), math.inf)[0]
    Piece(low=mpq(2,1), high=mpq(4,1), terms=(0,))
    """
    pieces: list[Piece] = []
    zeros: dict[Term, tuple[End, list[Rational]]] = {}
    while low < high:
        check_deadline()
        if len(pieces) == MOST_PIECES:
            raise TooManyPieces(f"there are more than {MOST_PIECES} pieces")
        scan = _Scan(name, low, high, zeros)
        resolved = tuple(map(scan.resolved, terms))
        pieces.append(Piece(low, scan.high, resolved))
        low = scan.high
    return pieces


def line(slope: Number, offset: Number, name: str) -> Term:
    return const(slope) * var(name) + const(offset)


def affine(term: Term, name: str) -> tuple[Number, Number] | None:
    """The slope and the offset of a term with no variable but `name`, if it is affine."""
    coefficients = polynomial(term, name, 1)
    if coefficients is None:
        return None
    offset, slope = (part.value for part in [*coefficients, ZERO][:2])
    if offset is None or slope is None or isinstance(offset, str) or isinstance(slope, str):
        return None
    return slope, offset


def zeros_of(term: Term, name: str, low: End, high: End) -> list[Rational]:
    """Where a term that is smooth and not constant is 0, strictly within the range; in order."""
    if straight := affine(term, name):
        found = {rational(-straight[1] / straight[0])} if straight[0] != 0 else set()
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
    return _simplest(mpq(number.low)) if isinstance(number, Real) else number


def _simplest(near: Rational) -> Rational:
    if abs(near) < 1e-45:
        return mpq(0)
    with gmpy2.context(WIDE):
        return mpq(gmpy2.f2q(gmpy2.mpfr(near), gmpy2.mpfr(abs(near)) * 1e-36))


@lru_cache(maxsize=256)
def _zeros(term: Term, name: str) -> Zeros:
    return Zeros(term, name)


def _polished(term: Term, name: str, root: float) -> Rational:
    """Newton's method on exact values, so that two breaks that are one leave no sliver."""
    step, x = term / derivative(term, name), mpq(root)
    with suppress(Fault, LimitExceeded):
        for _ in range(6):
            last, x = x, rational(x - value_of(step, {name: x}))  # type: ignore[operator]
            if abs(x - root) > 1e-7 * abs(root) + 1e-20:
                break
            if abs(x - last) <= 1e-30 * abs(x):
                return _simplest(x)
    # The zero is only touched, or is a pole. It is usually a short decimal.
    return mpq(f"{root:.14g}") if abs(root) > 10 / FARTHEST else mpq(0)


class _Scan:
    """Resolves terms just right of `low`, and pulls `high` in to the first break that it meets."""

    def __init__(
        self, name: str, low: End, high: End, zeros: dict[Term, tuple[End, list[Rational]]]
    ) -> None:
        self.name, self.low, self.high, self.zeros = name, low, high, zeros
        self.done: dict[Term, Term] = {}
        self.lines: dict[Term, tuple[Number, Number]] = {var(name): (mpq(1), mpq(0))}

    def resolved(self, term: Term) -> Term:
        if not term.names or term.op == "var":
            return term
        if term not in self.done:
            self.done[term] = self._lazily(term) or self._applied(
                term, [self.resolved(arg) for arg in term.args]
            )
        return self.done[term]

    def _lazily(self, term: Term) -> Term | None:
        """A branch that is not taken need have no value, and its breaks are none."""
        op, args = term.op, term.args
        if op == "if":
            return self.resolved(args[1 if self._holds(args[0]) else 2])
        if op in ("and", "or"):
            return TRUE if (all if op == "and" else any)(map(self._holds, args)) else FALSE
        if op == "implies":
            return self.resolved(~args[0] | args[1])
        if op == "case":
            key = self.resolved(args[0])
            return self.resolved(args[-1] if key.names else apply("case", key, *args[1:]))
        return None

    def _holds(self, formula: Term) -> bool:
        resolved = self.resolved(formula)
        return holds(value_of(resolved, {self.name: inside(self.low, self.high)}))

    def _applied(self, term: Term, args: list[Term]) -> Term:
        op = term.op
        if not any(arg.names for arg in args):
            return rebuild(term, args)
        if op in ("=", "\\=", "in"):
            is_met = any(self._are_equal(args[0], other) for other in args[1:])
            return TRUE if is_met == (op != "\\=") else FALSE
        if op in ("integer", "between", "number"):
            return TRUE if op == "number" else FALSE
        if op == "call":
            raise Unsuited("a Prolog goal is asked about a value that varies continuously")
        for arg in args:
            if isinstance(arg.value, str):
                OPERATORS["+"].exact(arg.value)  # type: ignore[misc]
        return self._at_corner(op, args) or self._at_stair(op, args) or self._smooth(op, *args)

    def _are_equal(self, a: Term, b: Term) -> bool:
        if isinstance(a.value, str) or isinstance(b.value, str):
            return False
        gap = self._smooth("-", a, b)
        return gap not in self.lines and self._is_zero(gap)

    def _is_zero(self, term: Term) -> bool:
        """A smooth term is 0 either at single points or throughout."""
        first = inside(self.low, self.high)
        points = (first, inside(self.low, first), inside(first, self.high))
        return all(value_of(term, {self.name: point}) == 0 for point in points)

    def _at_corner(self, op: str, args: list[Term]) -> Term | None:
        if op in _ORDERS:
            return apply(op, const(self._sign(self._smooth("-", *args))), ZERO)
        if op == "sign":
            return const(self._sign(args[0]))
        if op == "abs":
            return args[0] if self._sign(args[0]) >= 0 else self._smooth("neg", args[0])
        if op not in ("min", "max"):
            return None
        best = args[0]
        for arg in args[1:]:
            if (self._sign(self._smooth("-", arg, best)) > 0) == (op == "max"):
                best = arg
        return best

    def _at_stair(self, op: str, args: list[Term]) -> Term | None:
        if op == "floor":
            return self._floor(args[0])
        if op == "ceiling":
            return self._floor(args[0]) + 1
        if op == "round":
            return self._floor(self._smooth("+", args[0], HALF))
        if op not in ("//", "mod"):
            return None
        whole = self._floor(self._smooth("/", *args))
        return (
            whole if op == "//" else self._smooth("-", args[0], self._smooth("*", whole, args[1]))
        )

    def _floor(self, term: Term) -> Term:
        if not term.names:
            return apply("floor", term)
        if term in self.lines:
            if math.isinf(self.low) or math.isinf(self.high):
                raise TooManyPieces("a value is rounded on an unbounded range")
            slope, offset = self.lines[term]
            start = slope * self.low + offset
            whole = const(math.floor(start) if slope > 0 else -math.floor(-start) - 1)
            self._cut(self._smooth("-", term, whole + 1 if slope > 0 else whole))
            return whole
        for _ in range(200):
            high = self.high
            probe = {self.name: inside(self.low, high)}
            whole = const(value_of(apply("floor", term), probe))
            self._cut(term - whole)
            self._cut(term - (whole + 1))
            if self.high == high:
                return whole
        raise TooManyPieces("a rounded value has steps without end")

    def _smooth(self, op: str, *args: Term) -> Term:
        if op in _ARITHMETIC and (straight := self._straight(op, args)):
            term = line(*straight, self.name)
            if term.names:
                self.lines[term] = straight
            return term
        for singular in singularities(op, args):
            self._cut(singular)
        return apply(op, *args)

    def _straight(self, op: str, args: Sequence[Term]) -> tuple[Number, Number] | None:
        if not all(arg in self.lines or arg.value is not None for arg in args):
            return None
        function = OPERATORS[op].exact
        assert function
        varying = [arg in self.lines for arg in args]
        is_scaling = op in ("*", "/")
        if is_scaling and (sum(varying) != 1 or (op == "/" and (varying[1] or args[1] is ZERO))):
            return None
        pairs = [self.lines.get(a) or (a.value if is_scaling else mpq(0), a.value) for a in args]
        return function(*(slope for slope, _ in pairs)), function(*(offset for _, offset in pairs))

    def _sign(self, term: Term) -> int:
        self._cut(term)
        probe = inside(self.low, self.high)
        if term in self.lines:
            value = self.lines[term][0] * probe + self.lines[term][1]
        else:
            value = value_of(term, {self.name: probe})
        return int(value > 0) - int(value < 0)

    def _cut(self, term: Term) -> None:
        if not term.names:
            return
        if term in self.lines:
            found = [rational(-self.lines[term][1] / self.lines[term][0])]
        else:
            if term not in self.zeros or self.zeros[term][0] < self.high:
                self.zeros[term] = self.high, zeros_of(term, self.name, self.low, self.high)
            found = self.zeros[term][1]
        following = bisect_right(found, self.low)
        if following < len(found):
            self.high = min(self.high, found[following])


def singularities(op: str, args: Sequence[Term]) -> Sequence[Term]:
    """The terms at whose zeros an operator that is otherwise smooth has a pole, a cusp or a jump."""
    if op in ("/", "xlogy"):
        return args[1:]
    if op == "**":
        power = args[1].value
        is_whole = is_rational(power) and power >= 0 and power.denominator == 1
        return () if is_whole else args[:1]
    if op == "atan2":
        return args[1:] if args[0] is ZERO else args[:1]
    if op == "tan":
        return [apply("cos", *args)]
    return args if op in ("sqrt", "log") else ()
