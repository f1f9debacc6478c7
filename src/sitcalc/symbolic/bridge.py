"""Between quantities and sympy, and the few things that sympy is asked to do with them."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import sympy
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.symbolic.algebra import (
    ONE,
    UNIT,
    ZERO,
    Base,
    Form,
    Monomial,
    Quantity,
    TooLarge,
    Variable,
    atom,
    bits,
    exp,
    expanded,
    grouped,
    is_integer,
    packed,
    power,
    product,
    symbols,
    term,
    terms,
    total,
    variables,
)
from sitcalc.symbolic.convert import MAX_DEPTH, MAX_SIZE
from sitcalc.terms.reals import symbolic
from sitcalc.terms.values import Fault

# sympy tries to factor whatever stands under a root.
MAX_ROOT_BITS = 6_000

_LARGEST_FACTORED = 600
_LARGEST_FACTORIAL = 10_000
_FAR_TAIL = 3
_NO_NUMBERS = (sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.I)


def to_expr(quantity: Base) -> Any:
    if type(quantity) is not Form:
        return quantity if isinstance(quantity, sympy.Basic) else symbolic(quantity)
    refuse_if_large(quantity)
    return sympy.Add(*(_term_expr(*pair) for pair in quantity.terms.items()))


def refuse_if_large(quantity: Quantity) -> None:
    if size(quantity) > MAX_SIZE:
        raise TooLarge(f"a formula of over {MAX_SIZE:,} symbols")
    if _depth(quantity) > MAX_DEPTH:
        raise TooLarge(f"a formula over {MAX_DEPTH} levels deep")
    for monomial in terms(quantity):
        if sum(bits(base) for base, _ in monomial if type(base) is mpq) > MAX_ROOT_BITS:
            raise TooLarge(f"the root of a number of over {MAX_ROOT_BITS:,} bits")


def _term_expr(monomial: Monomial, coefficient: Quantity) -> Any:
    check_deadline()
    return sympy.Mul(symbolic(coefficient), *(to_expr(b) ** to_expr(p) for b, p in monomial))


def from_expr(expr: Any) -> Quantity:
    if expr.is_Rational or expr.is_Float:
        fraction = sympy.Rational(expr)
        return mpq(fraction.p, fraction.q)
    if expr.is_Add:
        return total(expanded(from_expr(arg)) for arg in expr.args)
    if expr.is_Mul:
        coefficient, factors = expr.as_coeff_mul()
        parts = list(map(from_expr, factors))
        return (product(*parts) if parts[1:] else parts[0]) * from_expr(coefficient)
    if expr.is_Pow or isinstance(expr, sympy.exp) or expr is sympy.E:
        base, exponent = expr.as_base_exp()
        raised = expanded(from_expr(exponent))
        return exp(raised) if base is sympy.E else power(from_expr(base), raised)
    if expr in _NO_NUMBERS or (expr.is_Function and expr.has(sympy.nan, sympy.zoo)):
        raise Fault("an expression has no finite value")
    if isinstance(expr, sympy.erf | sympy.erfc | sympy.erf2) and not variables(expr):
        return _error_function(expr)
    return atom(expr)


def _error_function(expr: Any) -> Quantity:
    """Far out, erf is 1 to more digits than `evalf` will compute, so the tail is kept apart."""
    if isinstance(expr, sympy.erf2):
        return from_expr(sympy.erf(expr.args[1])) - from_expr(sympy.erf(expr.args[0]))
    (z,) = expr.args
    if z.is_number and abs(value := z.evalf()) > _FAR_TAIL:
        erf = (1 - atom(sympy.erfc(z))) if value > 0 else (atom(sympy.erfc(-z)) - 1)
    else:
        erf = -atom(sympy.erf(-z)) if z.could_extract_minus_sign() else atom(sympy.erf(z))
    return erf if isinstance(expr, sympy.erf) else 1 - erf


def applied(function: Any, *args: Quantity) -> Quantity:
    return from_expr(function(*(to_expr(simplest(arg)) for arg in args)))


def gamma(x: Quantity) -> Quantity:
    if terms(expanded(x)).get(UNIT, ZERO) > _LARGEST_FACTORIAL:
        raise TooLarge(f"the factorial of a number over {_LARGEST_FACTORIAL:,}")
    return applied(sympy.gamma, x)


def substitute(quantity: Quantity, variable: Variable, value: Quantity) -> Quantity:
    """Brackets stay closed."""
    if variable not in symbols(quantity):
        return quantity
    if type(quantity) is not Form:
        if quantity == variable:
            return value
        if isinstance(quantity, sympy.gamma):
            return gamma(substitute(from_expr(quantity.args[0]), variable, value))
        return from_expr(quantity.xreplace({variable: to_expr(value)}))

    def changed(monomial: Monomial, coefficient: Quantity) -> Quantity:
        moved = {(b, p) for b, p in monomial if variable in symbols(b) | symbols(p)}
        return product(term(monomial - moved, coefficient), *(factor(b, p) for b, p in moved))

    def factor(base: Base, exponent: Quantity) -> Quantity:
        exponent = expanded(substitute(exponent, variable, value))
        if variable in symbols(base):
            return power(expanded(substitute(base, variable, value)), exponent)
        return power(base, exponent) if type(base) in (mpq, Form) else atom(base, exponent)

    return total(changed(*pair) for pair in quantity.terms.items())


def simplest(quantity: Quantity) -> Quantity:
    """With each coefficient that is a small fraction of polynomials in its lowest terms."""
    if len(terms(quantity)) < 2 or len(variables(quantity)) == len(symbols(quantity)):
        return quantity
    groups = grouped(quantity, lambda symbol: symbol.is_Dummy)
    return total(term(monomial) * factored(part) for monomial, part in groups.items())


@lru_cache(maxsize=256)
def factored(quantity: Quantity) -> Quantity:
    """As one term. The bounds on size and degree keep sympy's search short."""
    single = packed(quantity)
    result = ONE
    for monomial, coefficient in terms(single).items():
        brackets = {(b, p) for b, p in monomial if is_integer(p) and _is_small_polynomial(b)}
        pieces = (power(from_expr(sympy.factor(to_expr(b))), p) for b, p in brackets)
        result = product(term(monomial - brackets, coefficient), *pieces)
    return result if single else ZERO


def _is_small_polynomial(base: Base) -> bool:
    def degree(part: Base) -> float:
        if type(part) is not Form:
            return 1 if isinstance(part, sympy.Symbol) else math.inf
        return max(
            sum(degree(b) * p if is_integer(p) and p > 0 else math.inf for b, p in monomial)
            for monomial in part.terms
        )

    is_small = type(base) is Form and size(base) <= _LARGEST_FACTORED and len(symbols(base)) <= 8
    return is_small and 1 < degree(base) <= 24 and max(map(bits, base.terms.values())) < 200


@lru_cache(maxsize=4096)
def size(part: Base) -> int:
    """About how many symbols it has when written out."""
    if type(part) is Form:
        return sum(1 + sum(size(b) + size(p) for b, p in monomial) for monomial in part.terms)
    return 1 + sum(map(size, getattr(part, "args", ())))


@lru_cache(maxsize=4096)
def _depth(part: Base) -> int:
    if type(part) is Form:
        return 1 + max(_depth(p) for monomial in part.terms for factor in monomial for p in factor)
    return 1 + max(map(_depth, getattr(part, "args", ())), default=0)


@lru_cache(maxsize=1024)
def approximately(number: Quantity) -> Any:
    """A constant to 60 digits, as a sympy float, or 0 if it is exactly that."""
    expr = to_expr(number)
    try:
        value = expr.evalf(60, strict=True, maxn=1_000)
    except sympy.PrecisionExhausted:
        value = None if size(number) > 60 or not expr.equals(0) else sympy.S.Zero
    if value is None or not value.is_Number:
        raise LimitExceeded("cannot decide whether two constants in the exact answer are equal")
    return value
