"""Numbers that are irrational, or rationals too long to keep, as narrow intervals.

An interval decides nearly every comparison. A tie is settled by sympy from the number's recipe, and
one that cannot be settled raises `LimitExceeded`: no tie is ever decided by an epsilon.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import gmpy2
from gmpy2 import mpfr, mpq

from sitcalc.errors import LimitExceeded

PRECISION = 256
MAX_RATIONAL_BITS = 4096
MAX_RECIPE_SIZE = 64

# A context of our own leaves the settings of other users of gmpy2 alone.
WIDE = gmpy2.context(precision=PRECISION)
_ROUNDING = WIDE.exp2(2 - PRECISION)


class Real:
    """A number in [low, high]. `recipe` is a sympy expression, a call that makes one, or None."""

    __slots__ = ("high", "low", "recipe", "size")

    def __init__(self, low: mpfr, high: mpfr, recipe: Any = None, size: int = 1) -> None:
        self.low, self.high, self.recipe, self.size = low, high, recipe, size

    def __float__(self) -> float:
        return float(WIDE.div(WIDE.add(self.low, self.high), 2))

    def __int__(self) -> int:
        return math.floor(self) if self > 0 else -math.floor(-self)

    def __repr__(self) -> str:
        return f"Real({float(self)!r})"

    def __hash__(self) -> int:
        return hash(0.0 if self.low <= 0 <= self.high else float(self))

    def __eq__(self, other: object) -> bool:
        """Whether the two are known to be one number, so that their rows may merge."""
        if not isinstance(other, Real | mpq | int):
            return False
        try:
            return compare(self, other) == 0
        except LimitExceeded:
            return _ends(self) == _ends(other)

    def __lt__(self, other: Any) -> bool:
        return compare(self, other) < 0

    def __le__(self, other: Any) -> bool:
        return compare(self, other) <= 0

    def __gt__(self, other: Any) -> bool:
        return compare(self, other) > 0

    def __ge__(self, other: Any) -> bool:
        return compare(self, other) >= 0

    def __add__(self, other: Any) -> Real:
        return enclose("Add", WIDE.add, self, other)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, Real) and other == 0:
            return mpq(0)
        return enclose("Mul", WIDE.mul, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Real:
        return self * -1

    def __abs__(self) -> Real:
        return -self if self < 0 else self

    def __sub__(self, other: Any) -> Any:
        return mpq(0) if other is self else self + -other

    def __rsub__(self, other: Any) -> Real:
        return -self + other

    def __truediv__(self, other: Any) -> Any:
        return mpq(1) if other is self and self != 0 else self * (mpq(1) / other)

    def __rtruediv__(self, other: Any) -> Any:
        if compare(self, 0) == 0:
            raise ZeroDivisionError
        return enclose("Pow", WIDE.pow, self, -1) * other

    def __floor__(self) -> int:
        upper = int(WIDE.floor(self.high))
        if self.low <= upper - 1:
            raise _undecided(self, upper)
        return upper if self >= upper else upper - 1


def enclose(name: str, function: Callable[..., mpfr], *args: Any, slack: Any = 0) -> Real:
    """A function that is monotone in each argument, up to `slack`. `name` is its name in sympy."""
    corners = [function(*corner) for corner in itertools.product(*map(_ends, args))]
    low, high = min(corners), max(corners)
    if not all(map(gmpy2.is_finite, corners)):
        raise LimitExceeded("a number is too large, or too uncertain, to compute with")
    margin = WIDE.fma(max(WIDE.abs(low), WIDE.abs(high)), _ROUNDING, slack)
    result = Real(WIDE.sub(low, margin), WIDE.add(high, margin))
    reals = [arg for arg in args if isinstance(arg, Real)]
    if all(real.recipe is not None for real in reals):
        result.recipe, result.size = (name, args), 1 + sum(real.size for real in reals)
        if result.size > MAX_RECIPE_SIZE:
            _condense(result)
    return result


def wave(name: str, function: Callable[[mpfr], mpfr], angle: Any) -> Any:
    """A sine or a cosine, rational where it is so: a quarter turn must keep a robot on its grid."""
    low, high = _ends(angle)[0], _ends(angle)[-1]
    result = enclose(name, function, angle, slack=WIDE.sub(high, low))
    half = mpq(round(2 * float(result)), 2)
    touches = result.low <= half <= result.high
    return half if touches and result == half else result


def shorten(number: Any) -> Any:
    """The number itself, or an interval once a rational is so long that it slows every step."""
    if type(number) is mpq and number.denominator.bit_length() > MAX_RATIONAL_BITS:
        return Real(*_ends(number))
    return number


def compare(left: Any, right: Any) -> int:
    """The sign of `left - right`."""
    if left is right:
        return 0
    lefts, rights = _ends(left), _ends(right)
    if lefts[-1] < rights[0]:
        return -1
    if lefts[0] > rights[-1]:
        return 1
    if any(isinstance(side, Real) and side.recipe is None for side in (left, right)):
        raise _undecided(left, right)
    difference = (symbolic(left) - symbolic(right)).expand()
    if difference.is_zero or difference.equals(0):
        return 0
    if difference.is_positive or difference.is_negative:
        return 1 if difference.is_positive else -1
    raise _undecided(left, right)


def symbolic(number: Any) -> Any:
    """The number in sympy: exact if it has a recipe, else a float."""
    import sympy

    if not isinstance(number, Real):
        return sympy.Rational(int(number.numerator), int(number.denominator))
    if number.recipe is None:
        return sympy.Float(float(number))
    if isinstance(number.recipe, tuple):
        name, args = number.recipe
        maker = getattr(sympy, name)
        number.recipe = maker(*map(symbolic, args)) if args else maker
    return number.recipe


def _condense(real: Real) -> None:
    """Keep a long recipe only if it comes to a short formula, as a sum of quarter turns does."""
    real.size = 1 + int(symbolic(real).count_ops())
    if real.size > MAX_RECIPE_SIZE // 2:
        real.recipe = None


def _ends(number: Any) -> tuple[mpfr, ...]:
    if isinstance(number, Real):
        return number.low, number.high
    near = mpfr(mpq(number), PRECISION)
    if near == number:
        return (near,)
    return WIDE.next_below(near), WIDE.next_above(near)


def _undecided(left: Any, right: Any) -> LimitExceeded:
    return LimitExceeded(
        f"cannot decide whether {float(left)!r} and {float(right)!r} are equal:"
        f" they agree as far as they are known, which is at most {PRECISION} bits"
    )


PI = enclose("pi", WIDE.const_pi)
