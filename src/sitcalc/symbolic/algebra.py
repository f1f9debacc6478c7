"""Sums of products of powers: the normal form in which weights are multiplied and integrated.

sympy's own arithmetic is slow and cannot be interrupted. Here each operation has a known cost, and
sympy supplies only the symbols and the special functions. A variable that will be summed or
integrated over is a `Dummy`; any other symbol is a parameter.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import gmpy2
import sympy
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.memo import remembered
from sitcalc.terms.operators import DIVISION_BY_ZERO
from sitcalc.terms.values import Fault

MAX_TERMS = 5_000
MAX_BITS = 200_000

# A rational or a `Form`. A base is one of those, or a symbol, a constant or a function in sympy.
Quantity: TypeAlias = Any
Base: TypeAlias = Any
Variable: TypeAlias = Any
Monomial: TypeAlias = frozenset[tuple[Base, Quantity]]

ZERO, ONE, HALF = mpq(0), mpq(1), mpq(1, 2)
UNIT: Monomial = frozenset()

_NO_SYMBOLS: frozenset[Any] = frozenset()
_SMALL_PRIMES = tuple(sympy.primerange(50))


class TooLarge(LimitExceeded):
    def __init__(self, what: str) -> None:
        super().__init__(what)

    def __str__(self) -> str:
        return f"the exact answer is too large: it needs {self.args[0]}. `bel` gives a number."


class Form:
    """Each monomial with its rational coefficient. `*` multiplies out, unlike `product`."""

    def __init__(self, terms: dict[Monomial, Quantity]) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return type(other) is Form and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: Quantity) -> Quantity:
        return total([self, other])

    def __neg__(self) -> Quantity:
        return self * -1

    def __sub__(self, other: Quantity) -> Quantity:
        return self + -other

    def __rsub__(self, other: Quantity) -> Quantity:
        return -self + other

    def __mul__(self, other: Quantity) -> Quantity:
        if type(other) is not Form:
            return Form({m: c * other for m, c in self.terms.items()}) if other else ZERO
        if len(self.terms) * len(other.terms) > 20 * MAX_TERMS:
            raise TooLarge(f"a sum of over {MAX_TERMS:,} terms")
        pairs = other.terms.items()
        return collect(_times(m, n, c * d) for m, c in self.terms.items() for n, d in pairs)

    def __truediv__(self, other: Quantity) -> Quantity:
        return self * power(other, -ONE)

    def __rtruediv__(self, other: Quantity) -> Quantity:
        return power(self, -ONE) * other

    __radd__ = __add__
    __rmul__ = __mul__

    @remembered
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    @remembered
    def free_symbols(self) -> frozenset[Any]:
        parts = (part for monomial in self.terms for factor in monomial for part in factor)
        return frozenset().union(*map(symbols, parts))


def symbols(part: Base) -> frozenset[Any]:
    if type(part) is mpq:
        return _NO_SYMBOLS
    return part.free_symbols if type(part) is Form else _free_symbols(part)


@lru_cache(maxsize=4096)
def _free_symbols(part: Base) -> frozenset[Any]:
    return frozenset(getattr(part, "free_symbols", ()))


def variables(*parts: Base) -> list[Variable]:
    """Oldest first."""
    found = {symbol for part in parts for symbol in symbols(part) if symbol.is_Dummy}
    return sorted(found, key=lambda variable: variable.dummy_index)


def terms(quantity: Quantity) -> Mapping[Monomial, Quantity]:
    if type(quantity) is Form:
        return quantity.terms
    return {UNIT: mpq(quantity)} if quantity else {}


def term(factors: Iterable[tuple[Base, Quantity]], coefficient: Quantity = ONE) -> Quantity:
    """The bases must differ."""
    return collect([(frozenset(factors), coefficient)])


def atom(base: Base, exponent: Quantity = ONE) -> Quantity:
    return term([(base, exponent)]) if exponent else ONE


def as_quantity(base: Base) -> Quantity:
    return atom(base) if isinstance(base, sympy.Basic) else base


def exp(exponent: Quantity) -> Quantity:
    return atom(sympy.E, expanded(exponent))


def collect(pairs: Iterable[tuple[Monomial, Quantity]]) -> Quantity:
    check_deadline()
    sums: dict[Monomial, Quantity] = {}
    for monomial, coefficient in pairs:
        sums[monomial] = sums.get(monomial, ZERO) + coefficient
    sums = {monomial: coefficient for monomial, coefficient in sums.items() if coefficient}
    if len(sums) > MAX_TERMS:
        raise TooLarge(f"a sum of over {MAX_TERMS:,} terms")
    for coefficient in sums.values():
        _refuse_long(bits(coefficient))
    return sums.get(UNIT, ZERO) if sums.keys() <= {UNIT} else Form(sums)


def total(quantities: Iterable[Quantity]) -> Quantity:
    return collect(pair for quantity in quantities for pair in terms(quantity).items())


def product(*quantities: Quantity) -> Quantity:
    """The product, with sums left in brackets."""
    return reduce(lambda a, b: a * b, map(packed, quantities), ONE)


def power(base: Quantity, exponent: Quantity) -> Quantity:
    if exponent == 0 or base == 1:
        return ONE
    if type(base) is not Form:
        return _rational_power(mpq(base), exponent)
    ((monomial, coefficient),) = terms(packed(base)).items()
    if is_integer(exponent):
        return _raised(monomial, exponent) * _rational_power(coefficient, exponent)
    # Only what is positive may be taken out from under a root.
    inside = {(b, p) for b, p in monomial if not is_positive(b)}
    outside = _raised(monomial - inside, exponent) * _rational_power(abs(coefficient), exponent)
    if coefficient > 0 and len(inside) < 2 and all(p == 1 for _, p in inside):
        return outside * _raised(frozenset(inside), exponent)
    return outside * atom(expanded(term(inside, ONE if coefficient > 0 else -ONE)), exponent)


def packed(quantity: Quantity) -> Quantity:
    """A single term: what the terms of a sum share, times the rest in brackets."""
    if len(terms(quantity)) < 2:
        return quantity
    shared = common_factor([quantity])
    rest = quantity / shared
    if any(type(base) is Form and exponent < 0 for base, exponent in _rational_factors(shared)):
        rest = expanded(rest)
        return shared * packed(rest)
    return shared * atom(rest)


def common_factor(quantities: Sequence[Quantity]) -> Quantity:
    """A term whose removal leaves whole coefficients and no denominators."""
    pairs = [pair for quantity in quantities for pair in terms(quantity).items()]
    rows = [dict(monomial) for monomial, _ in pairs]
    factors = []
    for base, count in Counter(base for row in rows for base in row).items():
        check_deadline()
        exponents = [row.get(base, ZERO) for row in rows]
        if base is sympy.E:
            factors.append((base, _commonest(exponents)))
        elif count == len(rows) or type(base) is Form or symbols(base):
            gaps = [exponent - exponents[0] for exponent in exponents]
            factors += [] if Form in map(type, gaps) else [(base, exponents[0] + min(gaps))]
    return term([factor for factor in factors if factor[1]], content(c for _, c in pairs))


def content(coefficients: Iterable[Quantity]) -> Quantity:
    numerator, denominator = 0, 1
    for number in coefficients:
        numerator = gmpy2.gcd(numerator, number.numerator)
        denominator = gmpy2.lcm(denominator, number.denominator)
    return mpq(numerator, denominator)


def expanded(quantity: Quantity, variable: Variable | None = None) -> Quantity:
    """With the brackets multiplied out: all of them, or those that hold `variable`."""

    def is_bracket(base: Base, exponent: Quantity) -> bool:
        is_wanted = type(base) is Form and (variable is None or variable in base.free_symbols)
        return is_wanted and is_integer(exponent) and 0 < exponent <= 1_000

    def opened(monomial: Monomial, coefficient: Quantity) -> Quantity:
        brackets = {factor for factor in monomial if is_bracket(*factor)}
        result = term(monomial - brackets, coefficient)
        for base, exponent in brackets:
            inner = expanded(base, variable)
            for _ in range(int(exponent)):
                result *= inner
        return result

    if not any(is_bracket(*factor) for monomial in terms(quantity) for factor in monomial):
        return quantity
    return total(opened(*pair) for pair in terms(quantity).items())


def grouped(quantity: Quantity, matters: Callable[[Any], bool]) -> dict[Monomial, Quantity]:
    """Each product of the factors that hold a symbol that `matters`, with what multiplies it."""
    groups: dict[Monomial, list[tuple[Monomial, Quantity]]] = {}
    for monomial, coefficient in terms(quantity).items():
        own, other = [], []
        for base, exponent in monomial:
            if any(map(matters, symbols(base))):
                own.append((base, exponent))
            elif any(map(matters, symbols(exponent))):
                parts = grouped(exponent, matters)
                fixed = parts.get(UNIT, ZERO)
                own.append((base, exponent - fixed))
                other += [(base, fixed)] if fixed else []
            else:
                other.append((base, exponent))
        groups.setdefault(frozenset(own), []).append(_times(frozenset(other), UNIT, coefficient))
    return {monomial: collect(pairs) for monomial, pairs in groups.items()}


def coefficients(quantity: Quantity, variable: Variable, degree: int) -> list[Quantity] | None:
    """Those of a polynomial of at most `degree`, from the constant up; else None."""
    groups = grouped(expanded(quantity, variable), variable.__eq__)
    powers = [UNIT, *(frozenset([(variable, mpq(k))]) for k in range(1, degree + 1))]
    return [groups.get(p, ZERO) for p in powers] if groups.keys() <= set(powers) else None


def is_integer(quantity: Quantity) -> bool:
    return type(quantity) is not Form and quantity.denominator == 1


def is_positive(base: Base) -> bool:
    """Whether its form shows that, whatever its symbols are."""
    if type(base) is Form:
        return all(c > 0 and all(is_positive(b) for b, _ in m) for m, c in base.terms.items())
    if isinstance(base, sympy.Function):
        is_gamma = isinstance(base, sympy.gamma) and bool(base.args[0].is_positive)
        return is_gamma or isinstance(base, sympy.erfc)
    return bool(base.is_Atom and base.is_positive if isinstance(base, sympy.Basic) else base > 0)


def bits(number: Quantity) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _commonest(exponents: Sequence[Quantity]) -> Quantity:
    counts = Counter(exponents)
    return max(counts, key=lambda e: (counts[e], e == 0, terms(e).get(UNIT, ZERO)))


def _rational_factors(single: Quantity) -> Iterator[tuple[Base, Quantity]]:
    return ((b, p) for monomial in terms(single) for b, p in monomial if type(p) is not Form)


def _times(left: Monomial, right: Monomial, coefficient: Quantity) -> tuple[Monomial, Quantity]:
    powers = dict(left)
    for base, exponent in right:
        powers[base] = powers[base] + exponent if base in powers else exponent
    for base, exponent in powers.items():
        if type(base) is mpq and type(exponent) is mpq and (whole := math.floor(exponent)):
            coefficient, powers[base] = coefficient * power(base, mpq(whole)), exponent - whole
    return frozenset(factor for factor in powers.items() if factor[1]), coefficient


def _raised(monomial: Monomial, exponent: Quantity) -> Quantity:
    return collect([_times(frozenset((b, p * exponent) for b, p in monomial), UNIT, ONE)])


def _rational_power(base: Quantity, exponent: Quantity) -> Quantity:
    if base == 0 and type(exponent) is not Form:
        if exponent < 0:
            raise Fault(DIVISION_BY_ZERO)
        return ZERO
    if is_integer(exponent):
        _refuse_long((bits(base) - 1) * abs(exponent))
        return base ** int(exponent)
    if base <= 0:
        return atom(base, exponent)
    above, below = _factors(base.numerator), _factors(base.denominator)
    return _raised(frozenset([*above, *((b, -p) for b, p in below)]), exponent)


def _factors(number: int) -> list[tuple[Quantity, Quantity]]:
    """Far enough that the roots which come up in practice have one form each."""
    found = []
    for prime in _SMALL_PRIMES:
        number, count = gmpy2.remove(number, prime)
        found.append((prime, count))
    found.append((gmpy2.isqrt(number), 2) if gmpy2.is_square(number) else (number, 1))
    return [(mpq(base), mpq(count)) for base, count in found if count and base > 1]


def _refuse_long(length: int) -> None:
    if length > MAX_BITS:
        raise TooLarge(f"a number of over {MAX_BITS:,} bits")
