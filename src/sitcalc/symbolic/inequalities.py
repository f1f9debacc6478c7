"""Splits a region by the sign of a quantity, solving the inequality as far as rules allow.

Each function gives disjoint parts of the region. An inequality that no rule solves stays as it is.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import sympy

from sitcalc.symbolic.algebra import (
    HALF,
    Form,
    Quantity,
    Variable,
    as_quantity,
    atom,
    coefficients,
    exp,
    expanded,
    grouped,
    is_integer,
    is_positive,
    power,
    symbols,
    term,
    terms,
    variables,
)
from sitcalc.symbolic.bridge import applied, factored, from_expr
from sitcalc.symbolic.identities import is_identity
from sitcalc.symbolic.regions import Condition, Region

Solution = tuple[Region, Quantity]


def above(region: Region, quantity: Quantity, is_strict: bool = True) -> list[Region]:
    """Where `quantity` is positive or, unless `is_strict`, zero."""
    if is_positive(quantity) or is_positive(-quantity):
        return [region] if is_positive(quantity) else []
    quantity = expanded(quantity)
    if not _is_solved(quantity):
        for rule in (_by_factors, _by_inverse, _by_roots):
            if (parts := rule(region, quantity, is_strict)) is not None:
                return parts
        if is_identity(region, quantity):
            return [] if is_strict else [region]
    part = region.meet(Condition(quantity, is_strict))
    return [part] if part else []


def within(region: Region, conditions: Iterable[Condition]) -> list[Region]:
    parts = [region]
    for condition in conditions:
        parts = [smaller for part in parts for smaller in above(part, *condition)]
    return parts


def zero(region: Region, quantity: Quantity) -> list[Region]:
    return within(region, [Condition(quantity, False), Condition(-quantity, False)])


def signs(region: Region, quantity: Quantity) -> list[tuple[int, Region]]:
    found = [(1, above(region, quantity)), (-1, above(region, -quantity))]
    found.append((0, zero(region, quantity)))
    return [(sign, part) for sign, parts in found for part in parts]


def sign_in(region: Region, quantity: Quantity) -> int | None:
    """None unless it has one sign throughout."""
    found = {sign for sign, _ in signs(region, quantity)}
    return found.pop() if len(found) == 1 else None


def solutions(region: Region, quantity: Quantity, x: Variable) -> list[Solution] | None:
    """Each value of `x` at which `quantity` crosses 0, with where it does. None if no rule says."""
    if line := coefficients(quantity, x, 1):
        return [(part, -line[0] / line[1]) for sign, part in signs(region, line[1]) if sign]
    if (cases := _roots(region, quantity, x)) is not None:
        return [(part, root) for part, found in cases for root in found]
    ((monomial, _),) = terms(factored(quantity)).items()
    zeros = [b for b, p in monomial if x in symbols(b) and not _is_negative(p)]
    if len(zeros) == 1 and any(x in symbols(b) and _is_negative(p) for b, p in monomial):
        return solutions(region, as_quantity(zeros[0]), x)
    if (curve := _curve(region, quantity)) is None:
        return None
    parts = [region] if curve.is_logarithm else above(region, curve.level)
    inner = [solutions(part, curve.undone(), x) for part in parts]
    return None if None in inner else [solution for found in inner for solution in found or ()]


def _roots(
    region: Region, quantity: Quantity, variable: Variable
) -> list[tuple[Region, list[Quantity]]] | None:
    """The simple roots, in order, of a quadratic whose leading coefficient is a number."""
    c, b, a = coefficients(quantity, variable, 2) or (0, 0, 0)
    if not a or symbols(a):
        return None
    middle = -b / (2 * a)
    square = middle * middle - c / a
    found: list[tuple[Region, list[Quantity]]] = [
        (part, []) for part in above(region, -square, False)
    ]
    for part in above(region, square):
        radius = power(square, HALF)
        found.append((part, [middle - radius, middle + radius]))
    return found


def _is_solved(quantity: Quantity) -> bool:
    """Whether it is linear in all symbols, or bounds one variable with no division."""
    if all(_degree(monomial) in (0, 1) for monomial in grouped(quantity, lambda _: True)):
        return True
    lines = (coefficients(quantity, variable, 1) for variable in variables(quantity))
    has_denominator = any(_degree([f]) is None and _is_negative(f[1]) for f in _factors(quantity))
    return not has_denominator and any(line and not symbols(line[1]) for line in lines)


def _factors(quantity: Quantity) -> Iterator[tuple[Quantity, Quantity]]:
    return (factor for monomial in terms(quantity) for factor in monomial if symbols(factor[0]))


def _is_negative(exponent: Quantity) -> bool:
    return type(exponent) is not Form and exponent < 0


def _degree(monomial: Iterable[tuple[Quantity, Quantity]]) -> int | None:
    """None unless it is a product of symbols."""
    factors = list(monomial)
    is_plain = all(isinstance(b, sympy.Symbol) and is_integer(p) and p > 0 for b, p in factors)
    return sum(int(p) for _, p in factors) if is_plain else None


def _by_factors(region: Region, quantity: Quantity, is_strict: bool) -> list[Region] | None:
    ((monomial, coefficient),) = terms(factored(quantity)).items()
    factors = [(as_quantity(b), p) for b, p in monomial if type(p) is not Form]
    if len(monomial) == 1 and all(p == 1 for _, p in factors):
        return None
    if any(type(p) is Form and not is_positive(b) for b, p in monomial):
        return None
    cases = [(1 if coefficient > 0 else -1, region)]
    doubtful = []
    for base, exponent in factors:
        if sign := sign_in(region, base):
            cases = [(cases[0][0] * _raised(sign, exponent), region)]
        else:
            doubtful.append((base, exponent))
    if len(doubtful) == 1 and doubtful[0][1] == 1:
        return above(region, doubtful[0][0] * cases[0][0], is_strict)
    for base, exponent in doubtful:
        split = ((old, sign, part) for old, whole in cases for sign, part in signs(whole, base))
        cases = [(old * _raised(sign, exponent), part) for old, sign, part in split]
    return [part for sign, part in cases if sign > 0 or (sign == 0 and not is_strict)]


def _raised(sign: int, exponent: Quantity) -> int:
    return sign if exponent % 2 == 1 else abs(sign)


class _Curve(NamedTuple):
    """A quantity that has the sign of `side * (base ** exponent - level)`, and rises with one."""

    base: Any
    exponent: Quantity
    level: Quantity
    side: int

    @property
    def is_logarithm(self) -> bool:
        return isinstance(self.base, sympy.log) and self.exponent == 1

    def undone(self) -> Quantity:
        """Of the sign of the bracket. The level must be positive, except for a logarithm."""
        if self.is_logarithm:
            return from_expr(self.base.args[0]) - exp(self.level)
        base = as_quantity(self.base)
        if variables(self.exponent):
            return self.exponent * applied(sympy.log, base) - applied(sympy.log, self.level)
        return base - power(self.level, 1 / self.exponent)


def _curve(region: Region, quantity: Quantity) -> _Curve | None:
    """If it is one exponential, logarithm, power or root against the rest."""
    groups = grouped(quantity, lambda symbol: symbol.is_Dummy)
    curved = [monomial for monomial in groups if _degree(monomial) not in (0, 1, 2)]
    if len(curved) != 1 or len(curved[0]) != 1 or not (side := sign_in(region, groups[curved[0]])):
        return None
    ((base, exponent),), scale = curved[0], groups[curved[0]]
    curve = _Curve(base, exponent, expanded(term(curved[0]) * scale - quantity) / scale, side)
    if type(exponent) is Form:
        is_rising = not variables(base) and sign_in(region, as_quantity(base)) == 1
        return curve if is_rising and not variables(curve.level) else None
    if exponent.numerator == 1 != exponent:
        return curve
    is_rising = curve.is_logarithm or (exponent > 1 and sign_in(region, as_quantity(base)) == 1)
    return curve if is_rising and not variables(curve.level) else None


def _by_inverse(region: Region, quantity: Quantity, is_strict: bool) -> list[Region] | None:
    curve = _curve(region, quantity)
    if curve is None:
        return None
    if curve.is_logarithm:
        return above(region, curve.undone() * curve.side, is_strict)
    parts = above(region, -curve.level, False) if curve.side > 0 else []
    for part in above(region, curve.level):
        parts += above(part, curve.undone() * curve.side, is_strict)
    return parts


def _by_roots(region: Region, quantity: Quantity, is_strict: bool) -> list[Region] | None:
    for variable in reversed(variables(quantity)):
        if (cases := _roots(region, quantity, variable)) is None:
            continue
        x, parts = atom(variable), []
        opens_up = sign_in(region, (coefficients(quantity, variable, 2) or [])[2]) == 1
        for part, found in cases:
            if not found:
                parts += [part] if opens_up else []
            elif opens_up:
                parts += above(part, found[0] - x, is_strict) + above(part, x - found[1], is_strict)
            else:
                ends = [Condition(x - found[0], is_strict), Condition(found[1] - x, is_strict)]
                parts += within(part, ends)
        return parts
    return None
