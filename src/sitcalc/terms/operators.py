"""What each operator means: on exact values, on numpy arrays and in sympy, one row for each.

`if`, `case`, `and`, `or` and `implies` look only at the arguments that they need, and `call` and
`fault` carry more than arguments, so their exact meaning is in `terms.value_of`. A distribution and
`pdf` and `cdf` have no row: `distributions` writes them out in terms of these.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpq

from sitcalc.errors import LimitExceeded
from sitcalc.terms.reals import MAX_RATIONAL_BITS, PI, WIDE, Real, compare, enclose, shorten, wave
from sitcalc.terms.values import Fault, Number, Value, holds, not_a_number, spell, to_float, truth

DIVISION_BY_ZERO = "division by zero"
NEGATIVE_ROOT = "the square root of a negative number"
BAD_LOGARITHM = "the logarithm of a number that is not positive"
BAD_POWER = "a fractional power of a negative number"
NOT_WHOLE = "`in between(...)` is for integers. Compare a real value with `=<` instead."

Meaning = Callable[..., Any]

# Tolerance: the relative error that is allowed for in a function that is computed in floats.
FLOAT_MARGIN = 1e-13


@dataclass(frozen=True)
class Operator:
    """`sympy` takes the sympy module first, so that nothing imports it before it is needed."""

    exact: Meaning | None
    numpy: Meaning
    sympy: Meaning


def _on_numbers(function: Meaning) -> Meaning:
    def checked(*args: Value) -> Value:
        for arg in args:
            if type(arg) is str:
                raise not_a_number(arg)
        try:
            return shorten(function(*args))
        except ZeroDivisionError:
            raise Fault(DIVISION_BY_ZERO) from None

    return checked


def _arithmetic(exact: Meaning, numpy: Meaning, sympy: Meaning | str) -> Operator:
    name = sympy
    meaning = (lambda sp, *args: getattr(sp, name)(*args)) if isinstance(name, str) else name
    return Operator(_on_numbers(exact), numpy, meaning)


def _order(test: Meaning) -> Operator:
    return _arithmetic(lambda a, b: truth(test(a, b)), test, lambda sp, a, b: test(a, b))


def _special(name: str, sympy: Meaning) -> Operator:
    """A function of scipy.special."""

    def numpy(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return _in_floats(name, numpy, sympy)


def _in_floats(name: str, numpy: Meaning, sympy: Meaning) -> Operator:
    """A function whose exact value is known only as well as a float's."""

    def exact(*args: Number) -> Real:
        value = float(numpy(*map(to_float, args)))
        if not math.isfinite(value):
            raise Fault(f"{name}({', '.join(map(spell, args))}) has no finite value")
        margin = abs(value) * FLOAT_MARGIN + 1e-300
        return Real(WIDE.sub(value, margin), WIDE.add(value, margin))

    return _arithmetic(exact, numpy, sympy)


def _all_of(function: Meaning) -> Meaning:
    return lambda *args: reduce(function, args)


def _floor(x: Number) -> Number:
    return mpq(math.floor(x))


def _sign(x: Number) -> Number:
    return mpq((x > 0) - (x < 0))


def _equal(a: Value, b: Value) -> bool:
    if (type(a) is Real and type(b) is not str) or (type(b) is Real and type(a) is not str):
        return compare(a, b) == 0
    return bool(a == b)


def _is_integer(x: Value) -> bool:
    return not isinstance(x, str) and _equal(x, _floor(x + mpq(1, 2)))


def _between(x: Value, low: Number, high: Number) -> str:
    if isinstance(x, str):
        return "false"
    if not _is_integer(x):
        raise Fault(NOT_WHOLE)
    return truth(low <= x <= high)


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, mpq) and isinstance(exponent, mpq) and base >= 0:
        degree = int(exponent.denominator)
        if 1 < degree < 100:
            roots = [gmpy2.iroot(part, degree) for part in (base.numerator, base.denominator)]
            if all(is_exact for _, is_exact in roots):
                base, exponent = mpq(roots[0][0], roots[1][0]), exponent * degree
    if _is_integer(exponent):
        return _whole_power(base, math.floor(exponent + mpq(1, 2)))
    if base < 0:
        raise Fault(BAD_POWER)
    if base == 0:
        return mpq(0) if exponent > 0 else mpq(1) / 0
    return enclose("Pow", WIDE.pow, base, exponent)


def _whole_power(base: Number, exponent: int) -> Number:
    if exponent < 0:
        return _whole_power(mpq(1) / base, -exponent)
    if isinstance(base, mpq):
        bits = max(base.numerator.bit_length(), base.denominator.bit_length()) - 1
        if bits * exponent <= 16 * MAX_RATIONAL_BITS:
            return base**exponent if bits else base ** (exponent % 2 + 2 * (exponent > 1))
    if exponent == 0 or base == 0:
        return mpq(exponent == 0)
    if exponent.bit_length() > 64:
        raise LimitExceeded("a power is too large to compute with")
    return enclose("Pow", WIDE.pow, base, exponent)


def _sqrt(x: Number) -> Number:
    if x < 0:
        raise Fault(NEGATIVE_ROOT)
    return _power(x, mpq(1, 2))


def _exp(x: Number) -> Number:
    return mpq(1) if x == 0 else enclose("exp", WIDE.exp, x)


def _log(x: Number) -> Number:
    if x <= 0:
        raise Fault(BAD_LOGARITHM)
    return mpq(0) if x == 1 else enclose("log", WIDE.log, x)


def _sin(x: Number) -> Number:
    return wave("sin", WIDE.sin, x)


def _cos(x: Number) -> Number:
    return wave("cos", WIDE.cos, x)


def _atan2(y: Number, x: Number) -> Number:
    if _equal(y, mpq(0)):
        return PI if x < 0 else mpq(0)
    return enclose("atan2", WIDE.atan2, y, x)


def _normal_cdf(x: Number) -> Number:
    return mpq(1, 2) if x == 0 else enclose("erfc", WIDE.erfc, -x / _sqrt(mpq(2))) / 2


def _round_array(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def _in_array(x: Any, *members: Any) -> Any:
    if all(isinstance(member, float) for member in members):
        return np.isin(x, members)
    return reduce(np.logical_or, [_equal_arrays(x, member) for member in members], np.False_)


def _is_symbolic(x: Any) -> bool:
    return np.asarray(x).dtype.kind in "OU"


def _as_objects(x: Any) -> Any:
    """Numbers and symbols in one array, where a truth value must not equal 0 or 1."""
    array = np.asarray(x)
    return (np.where(array, "true", "false") if array.dtype == bool else array).astype(object)


def _alike(a: Any, b: Any) -> tuple[Any, Any]:
    mixed = (np.asarray(a).dtype == bool) != (np.asarray(b).dtype == bool)
    if mixed or _is_symbolic(a) or _is_symbolic(b):
        return _as_objects(a), _as_objects(b)
    return a, b


def _equal_arrays(a: Any, b: Any) -> Any:
    return np.equal(*_alike(a, b))


def _if_arrays(condition: Any, then: Any, otherwise: Any) -> Any:
    return np.where(condition, *_alike(then, otherwise))


def _case_arrays(key: Any, *rest: Any) -> Any:
    result = rest[-1]
    for match, value in reversed(list(zip(rest[:-1:2], rest[1::2], strict=True))):
        result = _if_arrays(_equal_arrays(key, match), value, result)
    return result


def _case_sympy(sp: Any, key: Any, *rest: Any) -> Any:
    rows = zip(rest[:-1:2], rest[1::2], strict=True)
    return sp.Piecewise(*((value, sp.Eq(key, match)) for match, value in rows), (rest[-1], True))


def _number_array(x: Any) -> Any:
    return np.vectorize(lambda item: not isinstance(item, str), otypes=[bool])(_as_objects(x))


def _normal_cdf_sympy(sp: Any, x: Any) -> Any:
    return (1 + sp.erf(x / sp.sqrt(2))) / 2


def _von_mises_tail(x: Any, k: Any) -> Any:
    """P of more than x, for mean 0. Gauss-Legendre, as far as the density falls by exp(-40)."""
    from scipy.special import i0e, roots_legendre

    x, k = np.broadcast_arrays(np.asarray(x, float), np.asarray(k, float))
    start = np.minimum(np.abs(x), np.pi)
    end = 2 * np.arcsin(np.sqrt(np.minimum(np.sin(start / 2) ** 2 + 20 / np.maximum(k, 1), 1)))
    total = sum(
        weight * np.exp(-2 * k * np.sin((start + (end - start) * (node + 1) / 2) / 2) ** 2)
        for node, weight in zip(*roots_legendre(40), strict=True)
    )
    tail = total * (end - start) / (4 * np.pi * i0e(k))
    return np.where(x < 0, 1 - tail, tail)


def _von_mises_tail_sympy(sp: Any, x: Any, k: Any) -> Any:
    t = sp.Dummy("t", real=True)
    return sp.Integral(sp.exp(k * sp.cos(t)), (t, x, sp.pi)) / (2 * sp.pi * sp.besseli(0, k))


OPERATORS: dict[str, Operator] = {
    "pi": _arithmetic(lambda: PI, lambda: math.pi, lambda sp: sp.pi),
    "+": _arithmetic(_all_of(operator.add), _all_of(operator.add), "Add"),
    "*": _arithmetic(_all_of(operator.mul), _all_of(operator.mul), "Mul"),
    "-": _arithmetic(operator.sub, operator.sub, lambda sp, a, b: a - b),
    "neg": _arithmetic(operator.neg, operator.neg, lambda sp, a: -a),
    "/": _arithmetic(operator.truediv, np.divide, lambda sp, a, b: a / b),
    "//": _arithmetic(
        lambda a, b: _floor(a / b), np.floor_divide, lambda sp, a, b: sp.floor(a / b)
    ),
    "mod": _arithmetic(lambda a, b: a - b * _floor(a / b), np.mod, "Mod"),
    "**": _arithmetic(_power, np.power, "Pow"),
    "abs": _arithmetic(abs, np.abs, "Abs"),
    "min": _arithmetic(_all_of(min), _all_of(np.minimum), "Min"),
    "max": _arithmetic(_all_of(max), _all_of(np.maximum), "Max"),
    "floor": _arithmetic(_floor, np.floor, "floor"),
    "ceiling": _arithmetic(lambda x: -_floor(-x), np.ceil, "ceiling"),
    "round": _arithmetic(
        lambda x: _sign(x) * _floor(abs(x) + mpq(1, 2)),
        _round_array,
        lambda sp, x: sp.sign(x) * sp.floor(abs(x) + sp.S.Half),
    ),
    "sign": _arithmetic(_sign, np.sign, "sign"),
    "sqrt": _arithmetic(_sqrt, np.sqrt, "sqrt"),
    "exp": _arithmetic(_exp, np.exp, "exp"),
    "log": _arithmetic(_log, np.log, "log"),
    "sin": _arithmetic(_sin, np.sin, "sin"),
    "cos": _arithmetic(_cos, np.cos, "cos"),
    "tan": _arithmetic(lambda x: _sin(x) / _cos(x), np.tan, "tan"),
    "atan2": _arithmetic(_atan2, np.arctan2, "atan2"),
    "<": _order(operator.lt),
    "=<": _order(operator.le),
    ">": _order(operator.gt),
    ">=": _order(operator.ge),
    "=": Operator(lambda a, b: truth(_equal(a, b)), _equal_arrays, lambda sp, a, b: sp.Eq(a, b)),
    "\\=": Operator(
        lambda a, b: truth(not _equal(a, b)),
        lambda a, b: ~_equal_arrays(a, b),
        lambda sp, a, b: sp.Ne(a, b),
    ),
    "in": Operator(
        lambda x, *members: truth(any(_equal(x, member) for member in members)),
        _in_array,
        lambda sp, x, *members: sp.Or(*(sp.Eq(x, member) for member in members)),
    ),
    "between": Operator(
        _between,
        lambda x, low, high: (low <= x) & (x <= high),
        lambda sp, x, low, high: sp.And(low <= x, x <= high),
    ),
    "integer": Operator(
        lambda x: truth(_is_integer(x)),
        lambda x: np.floor(x) == x,
        lambda sp, x: sp.Eq(sp.floor(x), x),
    ),
    "number": Operator(
        lambda x: truth(not isinstance(x, str)),
        _number_array,
        lambda sp, x: sp.Contains(x, sp.Reals),
    ),
    "not": Operator(lambda a: truth(not holds(a)), np.logical_not, lambda sp, a: sp.Not(a)),
    "and": Operator(None, _all_of(np.logical_and), lambda sp, *args: sp.And(*args)),
    "or": Operator(None, _all_of(np.logical_or), lambda sp, *args: sp.Or(*args)),
    "implies": Operator(
        None, lambda a, b: np.logical_or(np.logical_not(a), b), lambda sp, a, b: sp.Implies(a, b)
    ),
    "if": Operator(None, _if_arrays, lambda sp, c, a, b: sp.Piecewise((a, c), (b, True))),
    "case": Operator(None, _case_arrays, _case_sympy),
    # The rest cannot be written in a theory. Densities and their logarithms are made of them.
    "factorial": _arithmetic(
        lambda n: _factorial(n),
        lambda n: np.exp(OPERATORS["lgamma"].numpy(n + 1)),
        lambda sp, n: sp.gamma(n + 1),
    ),
    "lgamma": _special("gammaln", lambda sp, x: sp.loggamma(x)),
    "ndtr": _arithmetic(_normal_cdf, _special("ndtr", _normal_cdf_sympy).numpy, _normal_cdf_sympy),
    "log_ndtr": _special("log_ndtr", lambda sp, x: sp.log(_normal_cdf_sympy(sp, x))),
    "gammainc": _special("gammainc", lambda sp, a, x: sp.lowergamma(a, x) / sp.gamma(a)),
    "gammaincc": _special("gammaincc", lambda sp, a, x: sp.uppergamma(a, x) / sp.gamma(a)),
    "betainc": _special("betainc", lambda sp, a, b, x: sp.betainc_regularized(a, b, 0, x)),
    "i0e": _special("i0e", lambda sp, k: sp.besseli(0, k) * sp.exp(-k)),
    "von_mises_tail": _in_floats("von_mises_tail", _von_mises_tail, _von_mises_tail_sympy),
    "xlogy": _arithmetic(
        lambda x, y: x if x == 0 else x * _log(y),
        lambda x, y: np.where(np.equal(x, 0), 0.0, x * np.log(y)),
        lambda sp, x, y: x * sp.log(y),
    ),
    "expm1": _arithmetic(lambda x: _exp(x) - 1, np.expm1, lambda sp, x: sp.exp(x) - 1),
    "logaddexp": _arithmetic(
        lambda *logs: _log(reduce(operator.add, map(_exp, logs))),
        _all_of(np.logaddexp),
        lambda sp, *logs: sp.log(sp.Add(*map(sp.exp, logs))),
    ),
}


def _factorial(n: Number) -> Number:
    if n <= -1:
        raise Fault("the factorial of a negative number")
    if isinstance(n, mpq) and n.denominator == 1 and n < 100_000:
        return mpq(gmpy2.fac(n.numerator))
    return enclose("gamma", WIDE.gamma, n + 1)
