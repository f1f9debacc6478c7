"""The values that a fluent can have: rationals, other reals and symbols.

A symbol is its Prolog text, such as `kitchen`, `'New York'` or `office(ann)`. The truth values are
the symbols `true` and `false`, so that they never pass for 1 and 0 as Python's do.
"""

from __future__ import annotations

import math
import re
from typing import TypeAlias

from gmpy2 import mpq

from sitcalc.terms.reals import Real

Rational: TypeAlias = mpq
Number: TypeAlias = mpq | Real
Value: TypeAlias = mpq | Real | str


class Fault(Exception):
    """An expression has no value in some world. Whoever knows the place makes an error of it."""


def not_a_number(symbol: object) -> Fault:
    return Fault(f"the symbol `{symbol}` is used as a number")


def exact(number: object) -> Rational:
    """The rational that a Python number or a numeral stands for: 0.1 is one tenth."""
    return mpq(number if type(number) in (int, mpq) else str(number))


def is_rational(value: object) -> bool:
    return type(value) is mpq


def truth(holds: object) -> str:
    return "true" if holds else "false"


def holds(value: Value) -> bool:
    if value == "true":
        return True
    if value == "false":
        return False
    raise Fault(f"`{spell(value)}` is used as a formula, but is neither true nor false")


def to_float(number: Number) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def to_python(value: Value) -> bool | int | float | str:
    """The form in which users get a value."""
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value, value)
    if isinstance(value, mpq) and value.denominator == 1:
        return int(value)
    return to_float(value)


def spell_python(value: object) -> str:
    """The text of such a value, with `true` and `false` as a theory writes them."""
    return truth(value) if isinstance(value, bool) else str(value)


def quoted(name: str) -> str:
    """Any text as one symbol."""
    escaped = name.replace("\\", "\\\\").replace("'", "\\'")
    return "'" + re.sub(r"[\x00-\x1f\x7f]", lambda found: f"\\u{ord(found[0]):04x}", escaped) + "'"


def spell(value: Value) -> str:
    """The value in the theory language: a decimal where one is exact, else a fraction."""
    if isinstance(value, str):
        return value
    if isinstance(value, Real):
        return repr(float(value))
    decimal = to_float(value)
    if value.denominator != 1 and math.isfinite(decimal) and exact(decimal) == value:
        digits, _, exponent = repr(decimal).partition("e")
        return f"{float(digits)}e{int(exponent)}" if exponent else digits
    return str(value)
