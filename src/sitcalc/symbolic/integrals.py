"""Definite integrals and sums by a short table of rules, with no search.

The rules cover what products of the named densities come to: a power times an exponential or a
Gaussian, the beta integrand, and the series of a Poisson law.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import comb, factorial
from typing import NamedTuple

import sympy
from gmpy2 import mpq

from sitcalc.symbolic.algebra import (
    HALF,
    ZERO,
    Base,
    Form,
    Monomial,
    Quantity,
    TooLarge,
    Variable,
    as_quantity,
    atom,
    coefficients,
    exp,
    expanded,
    grouped,
    is_integer,
    packed,
    power,
    symbols,
    term,
    terms,
    total,
    variables,
)
from sitcalc.symbolic.bridge import (
    applied,
    factored,
    from_expr,
    gamma,
    simplest,
    substitute,
    to_expr,
)
from sitcalc.symbolic.inequalities import sign_in
from sitcalc.symbolic.regions import Region
from sitcalc.terms.values import Fault

MOST_SUMMANDS = 1_000

# Each reading of a mixture doubles these, and soon the integral is the shorter formula.
_MOST_EXPONENTIALS = 32


class Undecided(Exception):
    """Which rule applies depends on the sign of `args[0]`."""


class Divergent(Exception):
    """The total is infinite."""


class _NoRule(Exception):
    pass


@dataclass(frozen=True)
class Span:
    """`x` runs from `low` to `high`, each None if infinite, while the rest stay in `region`."""

    x: Variable
    low: Quantity
    high: Quantity
    region: Region

    def sign(self, quantity: Quantity) -> int:
        sign = sign_in(self.region, quantity)
        if sign is None:
            raise Undecided(quantity)
        return sign

    def across(self, antiderivative: Quantity) -> Quantity:
        """For one that vanishes at an infinite end."""
        low, high = (
            ZERO if end is None else substitute(antiderivative, self.x, end)
            for end in (self.low, self.high)
        )
        return high - low


class _Shape(NamedTuple):
    """x ** degree * exp(rate * x + curvature * x ** 2) * others"""

    degree: Quantity
    rate: Quantity
    curvature: Quantity
    others: list[tuple[Base, Quantity]]


def closed_form(weight: Quantity, span: Span) -> tuple[Quantity, Quantity]:
    """The total of those terms of `weight` that the rules cover, and the other terms."""
    if span.x.is_integer and (points := _points(span)) is not None:
        return total(substitute(weight, span.x, point) for point in points), ZERO
    groups = grouped(weight, span.x.__eq__)
    solved, left = [], []
    for monomial, coefficient in groups.items():
        try:
            factor = coefficient if variables(coefficient) else packed(coefficient)
            solved.append(_total(term(monomial), span, len(groups) == 1) * factor)
        except (_NoRule, Fault, TooLarge):
            left.append(term(monomial) * coefficient)
    return total(solved), total(left)


def _points(span: Span) -> list[Quantity] | None:
    width = None if span.low is None or span.high is None else span.high - span.low
    if width is None or type(width) is Form or width > MOST_SUMMANDS:
        return None
    return [span.low + step for step in range(int(width) + 1)]


def _total(integrand: Quantity, span: Span, is_alone: bool = False) -> Quantity:
    """A term that diverges may be cancelled by another, unless it `is_alone`."""
    with suppress(_NoRule):
        return _beta(integrand, span)
    if _exponentials(integrand, span.x) > _MOST_EXPONENTIALS:
        raise _NoRule
    groups = grouped(expanded(integrand, span.x), span.x.__eq__)
    rule = _series if span.x.is_integer else _integral
    try:
        return total(rule(monomial, span) * coefficient for monomial, coefficient in groups.items())
    except Divergent:
        if is_alone and len(groups) == 1:
            raise
        raise _NoRule from None


def _exponentials(integrand: Quantity, x: Variable) -> int:
    """About how many different ones it has once its brackets are multiplied out."""
    count = 1
    for bracket, exponent in (factor for monomial in terms(integrand) for factor in monomial):
        if type(bracket) is Form and x in bracket.free_symbols and _is_natural(exponent):
            kinds = len({dict(monomial).get(sympy.E) for monomial in bracket.terms})
            count *= comb(kinds + int(exponent) - 1, kinds - 1)
    return count


def _shape(monomial: Monomial, span: Span) -> _Shape:
    powers = dict(monomial)
    degree, exponent = powers.pop(span.x, ZERO), powers.pop(sympy.E, ZERO)
    for base in [base for base in powers if span.x not in symbols(base)]:
        if span.sign(as_quantity(base)) <= 0:
            raise _NoRule
        exponent += powers.pop(base) * applied(sympy.log, as_quantity(base))
    polynomial = coefficients(exponent, span.x, 2)
    if polynomial is None or span.x in symbols(degree):
        raise _NoRule
    return _Shape(degree, polynomial[1], polynomial[2], list(powers.items()))


def _is_natural(quantity: Quantity) -> bool:
    return is_integer(quantity) and 0 <= quantity <= MOST_SUMMANDS


def _integral(monomial: Monomial, span: Span) -> Quantity:
    shape = _shape(monomial, span)
    if shape.others:
        (base, _), *more = shape.others
        if more or shape.curvature or not _is_natural(shape.degree):
            raise _NoRule
        if type(base) is not Form:
            return _by_parts(shape, span)
        return (
            _shifted(monomial, base, span) if coefficients(base, span.x, 1) else _arc(shape, span)
        )
    if span.sign(shape.curvature):
        return _gaussian(shape, span)
    return _exponential(shape, span) if span.sign(shape.rate) else _power(shape.degree, span)


def _power(degree: Quantity, span: Span) -> Quantity:
    x, side = atom(span.x), span.sign(degree + 1)
    ends = [None if end is None else end == 0 for end in (span.low, span.high)]
    if (side >= 0 and None in ends) or (side <= 0 and True in ends):
        raise Divergent
    if side == 0:
        return applied(sympy.log, span.high / span.low)
    if type(degree) is Form and span.low == 0:
        return power(span.high, degree + 1) / (degree + 1)
    return span.across(power(x, degree + 1) / (degree + 1))


def _exponential(shape: _Shape, span: Span) -> Quantity:
    x, degree, decay = atom(span.x), shape.degree, factored(expanded(-shape.rate))
    is_rising = span.sign(decay) < 0
    if (span.high if is_rising else span.low) is None:
        raise Divergent
    if _is_natural(degree):
        n = int(degree)
        steps = (
            power(x, degree - k) * power(decay, mpq(-k - 1)) * (factorial(n) // factorial(n - k))
            for k in range(n + 1)
        )
        return span.across(-total(steps) * exp(shape.rate * x))
    if is_rising or span.sign(degree + 1) <= 0:
        raise _NoRule

    complete = gamma(degree + 1)

    def below(end: Quantity | None) -> Quantity:
        if end is None or end == 0:
            return complete if end is None else ZERO
        return applied(sympy.lowergamma, degree + 1, decay * end)

    return (below(span.high) - below(span.low)) * power(decay, -degree - 1)


def _gaussian(shape: _Shape, span: Span) -> Quantity:
    """By completing the square. Each moment follows from the two before it, by parts."""
    if not _is_natural(shape.degree):
        raise _NoRule
    if span.sign(shape.curvature) > 0:
        raise Divergent if None in (span.low, span.high) else _NoRule
    x, sharpness = atom(span.x), factored(-shape.curvature)
    mean = simplest(shape.rate / (2 * sharpness))
    low, high = (
        None if end is None else simplest(end - mean) * power(sharpness, HALF)
        for end in (span.low, span.high)
    )
    peak = atom(sympy.E, simplest(shape.rate * mean * HALF))
    moments = [ZERO, peak * power(atom(sympy.pi) / sharpness, HALF) * HALF * _erf_gap(low, high)]
    bell = exp(shape.rate * x + shape.curvature * x * x)
    for n in range(int(shape.degree)):
        edge = span.across(power(x, mpq(n)) * bell)
        moments.append(mean * moments[-1] + (n * moments[-2] - edge) / (2 * sharpness))
    return moments[-1]


def _erf_gap(low: Quantity | None, high: Quantity | None) -> Quantity:
    if low is None:
        return mpq(2) if high is None else applied(sympy.erfc, -high)
    return applied(sympy.erfc, low) if high is None else applied(sympy.erf2, low, high)


def _beta(integrand: Quantity, span: Span) -> Quantity:
    """For x ** (a - 1) * (1 - x) ** (b - 1), unless a polynomial would be tidier."""
    powers = {base: p for monomial in terms(integrand) for base, p in monomial}
    a, b = (powers.pop(base, ZERO) + 1 for base in (span.x, 1 - atom(span.x)))
    if powers or b == 1 or span.x in symbols(a) | symbols(b) or span.x.is_integer:
        raise _NoRule
    is_whole_range = (span.low, span.high) == (0, 1)
    is_polynomial = is_integer(b) and 0 < b <= MOST_SUMMANDS and (is_integer(a) or b < 4)
    if (is_polynomial and not is_whole_range) or None in (span.low, span.high):
        raise _NoRule
    if span.sign(a) <= 0 or span.sign(b) <= 0 or span.sign(1 - span.high) < 0:
        raise _NoRule
    complete = gamma(a) * gamma(b) / gamma(a + b)
    if is_whole_range:
        return complete
    return complete * applied(sympy.betainc_regularized, a, b, span.low, span.high)


def _shifted(monomial: Monomial, bracket: Form, span: Span) -> Quantity:
    """With a linear bracket as the variable."""
    line = coefficients(bracket, span.x, 1)
    if line is None or not line[0] or not (side := span.sign(line[1])):
        raise _NoRule
    ends = [None if e is None else line[0] + line[1] * e for e in (span.low, span.high)][::side]
    integrand = substitute(term(monomial), span.x, (atom(span.x) - line[0]) / line[1])
    return _total(integrand, replace(span, low=ends[0], high=ends[1]), True) * side / line[1]


def _arc(shape: _Shape, span: Span) -> Quantity:
    """Cauchy's density, and the edge of a circle."""
    ((bracket, exponent),) = shape.others
    c, b, a = coefficients(bracket, span.x, 2) or (ZERO, ZERO, ZERO)
    if shape.degree or shape.rate or not (side := span.sign(a)):
        raise _NoRule
    middle = -b / (2 * a)
    height = expanded(c - a * middle * middle)
    if (exponent, side) not in ((-1, 1), (HALF, -1)) or span.sign(height) <= 0:
        raise _NoRule
    width = power(height / (a * side), HALF)

    def at(end: Quantity | None, sign: int) -> Quantity:
        if end is None:
            return atom(sympy.pi) * HALF * sign
        t = expanded(end - middle) / width
        if side > 0:
            return applied(sympy.atan, t)
        return (t * power(expanded(1 - t * t), HALF) + applied(sympy.asin, t)) * HALF

    return (at(span.high, 1) - at(span.low, -1)) * width * power(height, exponent)


def _by_parts(shape: _Shape, span: Span) -> Quantity:
    """A power of x, times a function of a linear argument that gets simpler either way."""
    ((function, exponent),), x, n = shape.others, atom(span.x), shape.degree
    kinds = sympy.log | sympy.erf | sympy.erfc | sympy.erf2 | sympy.sin | sympy.cos
    if not isinstance(function, kinds) or exponent != 1 or shape.rate:
        raise _NoRule
    lines = [coefficients(from_expr(arg), span.x, 1) for arg in function.args]
    if None in (*lines, span.low, span.high):
        raise _NoRule
    slope = from_expr(function.diff(span.x))
    if isinstance(function, sympy.sin | sympy.cos):
        frequency = (lines[0] or [])[1]
        if not span.sign(frequency):
            raise _NoRule
        primitive = -slope / (frequency * frequency)
        rest = n and n * _total(power(x, n - 1) * primitive, span)
        return span.across(power(x, n) * primitive) - rest
    primitive = power(x, n + 1) / (n + 1)
    # x * log(x) has no value at 0, but tends to 0 there, as it would at an infinite end.
    ends = replace(span, low=span.low or None, high=span.high or None)
    return ends.across(primitive * atom(function)) - _total(primitive * slope, span)


def _series(monomial: Monomial, span: Span) -> Quantity:
    if span.low is None and span.high is not None:
        mirrored = substitute(term(monomial), span.x, -atom(span.x))
        return _total(mirrored, replace(span, low=-span.high, high=None), True)
    shape = _shape(monomial, span)
    if shape.curvature or not _is_natural(shape.degree) or span.low is None:
        raise _NoRule
    degree, ratio = int(shape.degree), from_expr(sympy.exp(to_expr(shape.rate)))
    tail = _tail(shape, degree, ratio, span)
    return tail(span.low) - (ZERO if span.high is None else tail(span.high + 1))


def _tail(shape: _Shape, degree: int, ratio: Quantity, span: Span) -> Callable[..., Quantity]:
    """The sum from a given point on, up to a constant if the series does not converge."""
    if not shape.others:
        if span.high is None and span.sign(1 - ratio) <= 0:
            raise Divergent
        if not span.sign(1 - ratio):
            return lambda n: -applied(lambda z: sympy.bernoulli(degree + 1, z), n) / (degree + 1)
        if not degree:
            return lambda n: power(ratio, n) / (1 - ratio)
        raise _NoRule
    (function, exponent), *more = shape.others
    if more or exponent != -1 or not isinstance(function, sympy.gamma):
        raise _NoRule
    shift = from_expr(function.args[0]) - atom(span.x) - 1
    if not is_integer(shift) or degree > 8:
        raise _NoRule
    return lambda n: _poisson_tail(degree, ratio, shift, n)


def _poisson_tail(degree: int, ratio: Quantity, shift: Quantity, start: Quantity) -> Quantity:
    """The sum of n ** degree * ratio ** n / (n + shift)!, over n from `start` on."""
    if degree:
        # n = (n + shift) - shift, and the first part cancels against the factorial.
        lower = _poisson_tail(degree - 1, ratio, shift - 1, start)
        return lower - (shift and shift * _poisson_tail(degree - 1, ratio, shift, start))
    first = start + shift
    if is_integer(first) and first <= MOST_SUMMANDS:
        head = total(power(ratio, mpq(k)) / factorial(k) for k in range(int(first)))
    else:
        head = exp(ratio) / gamma(first) * applied(sympy.uppergamma, first, ratio)
    return (exp(ratio) - head) * power(ratio, -shift)
