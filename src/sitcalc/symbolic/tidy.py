"""Brings a ratio of two totals to the form in which a person would write it."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

import sympy

from sitcalc.symbolic.algebra import (
    ONE,
    UNIT,
    ZERO,
    Base,
    Form,
    Quantity,
    TooLarge,
    atom,
    common_factor,
    expanded,
    is_positive,
    power,
    product,
    term,
    terms,
    total,
)
from sitcalc.symbolic.bridge import factored, from_expr, gamma, size, to_expr

# Up to here, writing erfc as 1 - erf cancels no more digits than `evalf` makes up for.
_NEAR_TAIL = 7
_MOST_STEPS = 50

# A long polynomial in 1 - p, multiplied out, would lose all its digits once p is a float.
_MOST_TERMS = 16

# What to write for a function, or None to keep it.
_Change = Callable[[Base], Quantity]


class Ratio(NamedTuple):
    above: Quantity
    below: Quantity


def lowest_terms(above: Quantity, below: Quantity) -> Ratio:
    if not above or above == below:
        return Ratio(ONE if above else ZERO, ONE)
    best = _cancelled(above, below)
    for change in (_as_it_is, _with_erf, _with_steps):
        changed = [_opened(part, change) for part in best]
        best = min(best, _cancelled(*changed), key=_length) if changed[1] else best
    return best


def quotient(ratio: Ratio) -> Any:
    options = [ratio.above / ratio.below]
    if not any(type(base) is Form for monomial in terms(ratio.below) for base, _ in monomial):
        options.append(_opened(ratio.above, _as_it_is) / ratio.below)
    return to_expr(min(options, key=size))


def with_plain_symbols(expr: Any) -> Any:
    """Parameters lose their assumptions, and each variable gets a name that is not taken."""
    found = expr.atoms(sympy.Symbol)
    names = {symbol: symbol.name for symbol in found if not symbol.is_Dummy}
    for variable in sorted(found - names.keys(), key=lambda variable: variable.dummy_index):
        options = (f"{variable.name}_{number}" if number else variable.name for number in count())
        names[variable] = next(name for name in options if name not in names.values())
    return expr.xreplace({symbol: sympy.Symbol(name) for symbol, name in names.items()})


def _length(ratio: Ratio) -> int:
    """A gamma function is worth a few brackets to be rid of."""
    bases = [base for side in ratio for monomial in terms(side) for base, _ in monomial]
    return sum(map(size, ratio)) + 8 * sum(isinstance(base, sympy.gamma) for base in bases)


def _cancelled(above: Quantity, below: Quantity) -> Ratio:
    """Each side as one term, with no factor on both."""
    if not above:
        return Ratio(ZERO, ONE)
    shared = common_factor([above, below])
    ((monomial, coefficient),) = terms(factored(above / shared) / factored(below / shared)).items()
    under = {(base, p) for base, p in monomial if type(p) is not Form and p < 0}
    return Ratio(term(monomial - under, coefficient), term((base, -p) for base, p in under))


def _opened(quantity: Quantity, change: _Change) -> Quantity:
    """Changed and multiplied out, if that is short."""
    with suppress(TooLarge):
        opened = expanded(_rewritten(quantity, change))
        if len(terms(opened)) <= _MOST_TERMS:
            return opened
    return quantity


def _rewritten(quantity: Quantity, change: _Change) -> Quantity:
    def factor(base: Base, exponent: Quantity) -> Quantity:
        new = _rewritten(base, change) if type(base) is Form else change(base)
        return atom(base, exponent) if new is None else power(new, exponent)

    return total(product(c, *(factor(*f) for f in m)) for m, c in terms(quantity).items())


def _as_it_is(_: Base) -> None:
    return None


def _with_erf(base: Base) -> Quantity | None:
    if isinstance(base, sympy.erfc) and base.is_number and base.args[0] < _NEAR_TAIL:
        return 1 - atom(sympy.erf(*base.args))
    return None


def _with_steps(base: Base) -> Quantity | None:
    """gamma(a + 2) as a * (a + 1) * gamma(a), so that the gammas of a ratio cancel."""
    if not isinstance(base, sympy.gamma):
        return None
    x = from_expr(base.args[0])
    steps = math.floor(terms(x).get(UNIT, ZERO))
    if not (0 < steps <= _MOST_STEPS and is_positive(x - steps)):
        return None
    return product(gamma(x - steps), *(x - k for k in range(1, steps + 1)))
