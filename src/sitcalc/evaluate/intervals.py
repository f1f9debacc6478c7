"""Bounds on terms over whole boxes of values, for many boxes at once.

Samples can miss a narrow peak or two roots that lie close; a bound cannot. The bounds hold up to
the rounding of floats. A formula is bounded by 0 for false and 1 for true.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.terms import Term, postorder
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Value, to_float

Interval = tuple[Any, Any]
Rule = Callable[..., Interval]

ANY: Interval = np.float64(-np.inf), np.float64(np.inf)

_LEAST_GAMMA_AT = 1.4616321449683623


class IntervalFunction:
    """Maps each variable's (low, high), arrays that broadcast, to those of the terms."""

    def __init__(self, terms: Sequence[Term]) -> None:
        nodes = postorder(terms, lambda node: node.value is None)
        place = {node: index for index, node in enumerate(nodes)}
        self._start: list[Any] = [n.value is not None and _point(n.value) for n in nodes]
        self._inputs = [(place[node], node.label) for node in nodes if node.op == "var"]
        self._outputs = [place[term] for term in terms]
        self._program = [
            (place[node], _rule(node), [place[arg] for arg in node.args])
            for node in nodes
            if node.value is None and node.op != "var"
        ]

    def __call__(self, variables: Mapping[str, Interval]) -> list[Interval]:
        values = self._start.copy()
        for index, name in self._inputs:
            values[index] = variables[name]
        with np.errstate(all="ignore"):
            for index, rule, args in self._program:
                values[index] = rule(*[values[arg] for arg in args])
        return [_known(*values[index]) for index in self._outputs]


def _point(value: Value) -> Interval:
    """A symbol stands as a number of its own, far from any that a theory computes with."""
    if isinstance(value, str):
        code = 1e290 * (1 + zlib.crc32(value.encode()))
        number = np.float64({"true": 1, "false": 0}.get(value, code))
    else:
        number = np.float64(to_float(value))
    return number, number


def _known(low: Any, high: Any) -> Interval:
    """Within a program NaN stands for no bound."""
    return np.fmax(low, -math.inf), np.fmin(high, math.inf)


def _rule(term: Term) -> Rule:
    op, args = term.op, term.args
    if op == "*" and len(args) == 2 and args[0] is args[1]:
        return lambda x, _: _power(x, (2.0, 2.0))
    if op in _RULES:
        return _RULES[op]
    if op not in OPERATORS:
        raise Unsuited(f"`{term}` cannot be bounded")
    return _rising(op) if op in _RISING else _at_corners(op)


_RISING = {"+", "min", "max", "floor", "ceiling", "round", "sign", "exp", "expm1", "logaddexp"}
_RISING |= {"ndtr", "log_ndtr", "and", "or"}


def _rising(op: str) -> Rule:
    function = OPERATORS[{"and": "min", "or": "max"}.get(op, op)].numpy
    return lambda *args: (function(*[a[0] for a in args]), function(*[a[1] for a in args]))


def _at_corners(op: str) -> Rule:
    """For a function that is monotone in each argument."""

    def rule(*args: Interval) -> Interval:
        corners: list[tuple[Any, ...]] = [()]
        for low, high in args:
            ends = (low,) if low is high else (low, high)
            corners = [(*corner, end) for corner in corners for end in ends]
        values = [OPERATORS[op].numpy(*corner) for corner in corners]
        return reduce(np.minimum, values), reduce(np.maximum, values)

    return rule


def _times(x: Interval, y: Interval) -> Interval:
    """0 times infinity is skipped: the other corners tell."""
    if x[0] is x[1]:
        x, y = y, x
    if y[0] is y[1]:
        if x[0] is x[1]:
            return (product := x[0] * y[0]), product
        a, b = x[0] * y[0], x[1] * y[0]
        return np.minimum(a, b), np.maximum(a, b)
    corners = [a * b for a in _known(*x) for b in _known(*y)]
    return reduce(np.fmin, corners), reduce(np.fmax, corners)


def _inverse(x: Interval) -> Interval:
    low, high = x
    if low is high:
        return (inverse := np.divide(1.0, low)), inverse
    return (
        np.where((low >= 0) | (high < 0), 1 / high, -math.inf),
        np.where((high <= 0) | (low > 0), 1 / low, math.inf),
    )


def _divide(x: Interval, y: Interval) -> Interval:
    return _times(x, _inverse(y))


def _minus(x: Interval, y: Interval) -> Interval:
    return x[0] - y[1], x[1] - y[0]


def _abs(x: Interval) -> Interval:
    return np.fmax(np.fmax(x[0], -x[1]), 0), np.maximum(-x[0], x[1])


def _positive(x: Interval) -> Interval:
    return np.fmax(x[0], 0), np.maximum(x[1], 0)


def _power(base: Interval, exponent: Interval) -> Interval:
    n = exponent[0]
    if np.ndim(n) == 0 and n == exponent[1] and n % 1 == 0:
        low, high = base if n % 2 else _abs(base)
        power = low ** abs(n), high ** abs(n)
        return power if n >= 0 else _inverse(power)
    low, high = _at_corners("**")(_abs(base), exponent)
    may_be_odd = ~(base[0] >= 0) & (np.floor(exponent[1]) >= exponent[0])
    return np.where(may_be_odd, -high, low), high


def _sin(x: Interval) -> Interval:
    a, b = np.sin(x[0]), np.sin(x[1])
    first, last = x[0] / math.tau, x[1] / math.tau
    lacks_top, lacks_bottom = (np.floor(first - q) == np.floor(last - q) for q in (0.25, 0.75))
    return np.where(lacks_bottom, np.fmin(a, b), -1), np.where(lacks_top, np.fmax(a, b), 1)


def _tan(x: Interval) -> Interval:
    is_smooth = np.floor(x[0] / math.pi + 0.5) == np.floor(x[1] / math.pi + 0.5)
    return np.where(is_smooth, np.tan(x[0]), -math.inf), np.where(is_smooth, np.tan(x[1]), math.inf)


def _atan2(y: Interval, x: Interval) -> Interval:
    low, high = _at_corners("atan2")(y, x)
    is_smooth = (y[0] >= 0) | (y[1] < 0) | (x[0] >= 0)
    return np.where(is_smooth, low, -math.pi), np.where(is_smooth, high, math.pi)


def _floor_divide(x: Interval, y: Interval) -> Interval:
    low, high = _divide(x, y)
    return np.floor(low), np.floor(high)


def _mod(x: Interval, y: Interval) -> Interval:
    low, high = _minus(x, _times(_floor_divide(x, y), y))
    return np.fmax(low, np.minimum(y[0], 0)), np.fmin(high, np.maximum(y[1], 0))


def _lgamma(x: Interval) -> Interval:
    lgamma = OPERATORS["lgamma"].numpy
    low, high = _positive(x)
    return lgamma(np.clip(_LEAST_GAMMA_AT, low, high)), np.maximum(lgamma(low), lgamma(high))


def _truth(surely: Any, surely_not: Any) -> Interval:
    return surely * 1.0, 1.0 - surely_not


def _less(x: Interval, y: Interval) -> Interval:
    return _truth(x[1] < y[0], x[0] >= y[1])


def _not(x: Interval) -> Interval:
    return 1 - x[1], 1 - x[0]


def _equal(x: Interval, y: Interval) -> Interval:
    return _truth((x[1] <= y[0]) & (y[1] <= x[0]), (x[1] < y[0]) | (y[1] < x[0]))


def _if(condition: Interval, x: Interval, y: Interval) -> Interval:
    may_fail, may_hold = condition[0] != 1, condition[1] != 0
    low = np.minimum(np.where(may_hold, x[0], math.inf), np.where(may_fail, y[0], math.inf))
    high = np.maximum(np.where(may_hold, x[1], -math.inf), np.where(may_fail, y[1], -math.inf))
    return low, high


def _case(key: Interval, *rest: Interval) -> Interval:
    result = rest[-1]
    for index in reversed(range(0, len(rest) - 1, 2)):
        result = _if(_equal(key, rest[index]), rest[index + 1], result)
    return result


def _monotone_if_positive(op: str) -> Rule:
    return lambda *args: _at_corners(op)(*map(_positive, args))


_RULES: dict[str, Rule] = {
    "-": _minus,
    "neg": lambda x: (-x[1], -x[0]),
    "*": lambda *args: reduce(_times, args),
    "/": _divide,
    "//": _floor_divide,
    "mod": _mod,
    "**": _power,
    "abs": _abs,
    "sqrt": lambda x: _rising("sqrt")(_positive(x)),
    "log": lambda x: _rising("log")(_positive(x)),
    "xlogy": lambda x, y: _times(x, _RULES["log"](y)),
    "sin": _sin,
    "cos": lambda x: _sin((x[0] + math.pi / 2, x[1] + math.pi / 2)),
    "tan": _tan,
    "atan2": _atan2,
    "lgamma": _lgamma,
    "factorial": lambda x: _rising("exp")(_lgamma((x[0] + 1, x[1] + 1))),
    **{op: _monotone_if_positive(op) for op in ("gammainc", "gammaincc")},
    "betainc": lambda a, b, x: _at_corners("betainc")(a, b, _rising("min")(_positive(x), (1, 1))),
    "<": _less,
    ">": lambda x, y: _less(y, x),
    "=<": lambda x, y: _not(_less(y, x)),
    ">=": lambda x, y: _not(_less(x, y)),
    "=": _equal,
    "\\=": lambda x, y: _not(_equal(x, y)),
    "in": lambda x, *members: _rising("or")((0.0, 0.0), *(_equal(x, m) for m in members)),
    "between": lambda x, low, high: _not(_rising("or")(_less(x, low), _less(high, x))),
    "integer": lambda x: _equal(_rising("floor")(x), x),
    "number": lambda x: (0.0, 1.0),
    "not": _not,
    "implies": lambda x, y: _rising("or")(_not(x), y),
    "if": _if,
    "case": _case,
}
