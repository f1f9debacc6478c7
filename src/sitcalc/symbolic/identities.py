"""Tells an identity, such as sin(x)**2 + cos(x)**2 = 1, from an equation that has no weight.

A smooth function is 0 on a whole stretch or else almost nowhere, so its value at a few arbitrary
points, to hundreds of digits, shows which.
"""

from __future__ import annotations

import random
from functools import lru_cache
from typing import Any

import sympy
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.symbolic.algebra import Quantity, atom, symbols
from sitcalc.symbolic.bridge import to_expr
from sitcalc.symbolic.regions import Region, is_continuous

_PROBES = 12

# Other functions, such as erf, come closer to a constant in their tails than any digits can show.
_PROBED = (
    sympy.sin,
    sympy.cos,
    sympy.tan,
    sympy.atan,
    sympy.atan2,
    sympy.log,
    sympy.exp,
    sympy.Abs,
)

_Range = tuple[Any, Quantity, Quantity]


def is_identity(region: Region, quantity: Quantity) -> bool:
    """Whether `quantity` is 0 throughout `region`. One that is 0 in only a part is refused."""
    if not is_continuous(quantity):
        return False
    names = sorted(symbols(quantity), key=sympy.default_sort_key)
    return _vanishes(quantity, tuple(_range(region, symbol) for symbol in names))


def _range(region: Region, symbol: Any) -> _Range:
    """Its bounds, with a stretch of 10 in place of an infinite one."""
    low, high = (region.floors.get(atom(symbol) * side, (None,))[0] for side in (1, -1))
    if low is None:
        low = 0 if symbol.is_positive else -5 if high is None else -high - 10
    return symbol, low, low + 10 if high is None else -high


@lru_cache(maxsize=1024)
def _vanishes(quantity: Quantity, ranges: tuple[_Range, ...]) -> bool:
    expr = to_expr(quantity)
    functions = expr.atoms(sympy.Function)
    if expr.is_polynomial() or not all(isinstance(function, _PROBED) for function in functions):
        return False
    draw = random.Random(0)
    verdicts = set()
    for _ in range(_PROBES):
        check_deadline()
        point = {}
        for x, low, high in ranges:
            value = to_expr(low + (high - low) * mpq(draw.randrange(1, 10_007), 10_007))
            point[x] = sympy.ceiling(value) if x.is_integer else value
        verdicts.add(_is_zero(expr.xreplace(point)))
    if {True, False} <= verdicts:
        raise LimitExceeded("cannot find the stretch on which a comparison's sides are equal")
    return True in verdicts


def _is_zero(number: Any) -> bool | None:
    """None if it is not a real number."""
    try:
        value = number.evalf(5, strict=True, maxn=200)
    except sympy.PrecisionExhausted:
        return True
    return value.is_zero if value.is_real else None
