"""The logarithm of a weight near one value of a real fluent, and bounds on it over cells.

Intervals know nothing of what two weights share, and the log odds is the difference of two. So a
log weight is first written, in rationals, as a polynomial in the distance t from an origin plus
multiples of other parts, and what is shared cancels. A sum of weights becomes

    log(exp(a) + exp(b)) = a + softplus(b - a),   with a the larger at the origin.

Bounds are the tighter of the plain interval and the mean-value form (Moore), whose excess shrinks
with the square of a cell's width. A margin covers the rounding of each sum.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.queries.bounds.trellis import Trellis
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats
from sitcalc.terms.reals import Real
from sitcalc.terms.values import Number, Rational, to_float

_HIGHEST_POWER = 4
_ROUNDING = 1e-15
# Any mass outweighs any density, so a density's logarithm is lowered past all others.
_DENSITY = Rational(-(10**200))


class Softplus:
    """log(1 + exp(argument)). Equal ones are one object, so that they can cancel."""

    def __init__(self, argument: Sum) -> None:
        self.argument = argument


# A power of t, a smooth term in the fluent, or a softplus.
Part: TypeAlias = int | Term | Softplus
Sum: TypeAlias = dict[Part, Rational]


class Enclosure(NamedTuple):
    low: Floats
    high: Floats
    least_slope: Floats
    most_slope: Floats


def added(left: Sum, right: Sum, factor: Rational | int = 1) -> Sum:
    total = left.copy()
    for part, coefficient in right.items():
        if merged := total.get(part, 0) + factor * coefficient:
            total[part] = merged
        else:
            total.pop(part, None)
    return total


class Expansion:
    """The fluent is `origin + direction * t`. `smooth` has each log weight without its breaks.

    A weight of 0 has the logarithm None.
    """

    def __init__(
        self, trellis: Trellis, smooth: Mapping[Term, Term], origin: Rational, direction: int
    ) -> None:
        self._trellis, self._smooth = trellis, smooth
        self.name, self.origin, self.direction = trellis.name, origin, direction
        self._nodes: dict[int, Sum | None] = {0: {}}
        self._terms: dict[Term, Sum | None] = {}
        self._softpluses: dict[frozenset[tuple[Part, float]], Softplus] = {}
        self._at_origin: dict[Part, float] = {}

    def of_node(self, node: int) -> Sum | None:
        stack, known = [node], self._nodes
        while stack:
            check_deadline()
            edges = self._trellis.nodes[stack[-1]]
            if missing := [edge.source for edge in edges if edge.source not in known]:
                stack += missing
            elif (done := stack.pop()) not in known:
                known[done] = self.log_sum(self._along(*edge) for edge in edges)
        return known[node]

    def log_sum(self, logs: Iterable[Sum | None]) -> Sum | None:
        present = [log for log in logs if log is not None]
        return reduce(self._log_add, present) if present else None

    def _along(self, source: int, weight: Term, is_density: bool) -> Sum | None:
        before = self._nodes[source]
        if before is None or (log := self._of_term(self._smooth[weight])) is None:
            return None
        return added(before, added(log, {0: _DENSITY}) if is_density else log)

    def _log_add(self, a: Sum, b: Sum) -> Sum:
        gap = added(b, a, -1)
        if abs(constant := gap.get(0, 0)) > -_DENSITY / 2:
            return b if constant > 0 else a
        if self._value_at_origin(gap) > 0:
            a, gap = b, added({}, gap, -1)
        if gap.keys() <= {0}:
            return added(a, {0: Rational(float(np.logaddexp(0, to_float(gap.get(0, 0)))))})
        key = frozenset((part, float(f"{to_float(c):.14e}")) for part, c in gap.items())
        return added(a, {self._softpluses.setdefault(key, Softplus(gap)): Rational(1)})

    def _value_at_origin(self, total: Sum) -> float:
        for part in total.keys() - self._at_origin.keys():
            if isinstance(part, Softplus):
                value = np.logaddexp(0, self._value_at_origin(part.argument))
            elif isinstance(part, Term):
                x = np.float64(to_float(self.origin))
                value = _bounding(part, self.name)({self.name: (x, x)})[0][0]
            else:
                value = part == 0
            self._at_origin[part] = float(np.nan_to_num(value, posinf=1e100, neginf=-1e100))
        return sum(to_float(c) * self._at_origin[part] for part, c in total.items())

    def _of_term(self, term: Term) -> Sum | None:
        if term not in self._terms:
            self._terms[term] = self._expanded(term)
        return self._terms[term]

    def _expanded(self, term: Term) -> Sum | None:
        op = term.op
        if term.value is not None and not isinstance(term.value, str):
            return added({}, {0: _rational(term.value)})
        if op == "var":
            return added({1: Rational(self.direction)}, {0: self.origin})
        if op == "log" and term.args[0].op in ("*", "/", "**", "exp"):
            # A sum of cases has become a product, now that the breaks are gone.
            return self._of_term(logarithm(term.args[0]))
        if op == "logaddexp":
            return self.log_sum(map(self._of_term, term.args))
        if op not in ("+", "-", "neg", "*", "/", "**"):
            return {term: Rational(1)} if term.names else None
        args = [arg for arg in map(self._of_term, term.args) if arg is not None]
        if len(args) < len(term.args):
            return None
        if op in ("+", "-", "neg"):
            first, *others = [{}, *args] if op == "neg" else args
            return reduce(lambda a, b: added(a, b, 1 if op == "+" else -1), others, first)
        if op == "/" and args[1].keys() == {0}:
            return added({}, args[0], 1 / args[1][0])
        if op == "**" and term.args[1].value in range(2, _HIGHEST_POWER + 1):
            op, args = "*", [args[0]] * int(args[1][0])
        with suppress(_NoPolynomial):
            if op == "*":
                return reduce(_product, args)
        return {term: Rational(1)}


class _NoPolynomial(Exception):
    pass


def _product(left: Sum, right: Sum) -> Sum:
    if left.keys() <= {0} or right.keys() <= {0}:
        factor, other = (left, right) if left.keys() <= {0} else (right, left)
        return added({}, other, factor.get(0, 0))
    total: Sum = {}
    for i, a in left.items():
        for j, b in right.items():
            if not (isinstance(i, int) and isinstance(j, int) and i + j <= _HIGHEST_POWER):
                raise _NoPolynomial
            total = added(total, {i + j: a * b})
    return total


def _rational(number: Number) -> Rational:
    return Rational(number.low) if isinstance(number, Real) else number


@lru_cache(maxsize=4096)
def _bounding(term: Term, name: str) -> IntervalFunction:
    """Bounds on a term, and on its derivative if it has one."""
    with suppress(Unsuited):
        return IntervalFunction([term, derivative(term, name)])
    try:
        return IntervalFunction([term])
    except Unsuited as reason:
        raise LimitExceeded(f"bounds cannot range over `{name}`: {reason}") from None


class Cells:
    """The cells between some values of t. An enclosure has them, their middles, then the edges."""

    def __init__(self, expansion: Expansion, edges: Floats, middles: Floats) -> None:
        self._expansion, self.count = expansion, len(middles)
        self._low = np.concatenate([edges[:-1], middles, edges])
        self._high = np.concatenate([edges[1:], middles, edges])
        self.reach = np.maximum(middles - edges[:-1], edges[1:] - middles)
        self._parts: dict[Part, Enclosure] = {}

    def enclosure(self, total: Sum) -> Enclosure:
        with np.errstate(all="ignore"):
            low, high, least, most, size = np.zeros((5, len(self._low)))
            for part, coefficient in total.items():
                if part not in self._parts:
                    check_deadline()
                    self._parts[part] = self._of_part(part)
                scaled = to_float(coefficient) * np.array(self._parts[part])
                a, b, c, d = scaled if coefficient > 0 else scaled[[1, 0, 3, 2]]
                low, high, least, most = low + a, high + b, least + c, most + d
                size += np.nan_to_num(np.maximum(abs(a), abs(b)), posinf=0)
            low, high = low - _ROUNDING * size, high + _ROUNDING * size
            least, most = np.fmax(least, -math.inf), np.fmin(most, math.inf)
            cells, middles = slice(self.count), slice(self.count, 2 * self.count)
            change = self.reach * np.maximum(-least, most)[cells]
            low[cells] = np.fmax(low[cells], low[middles] - change)
            high[cells] = np.fmin(high[cells], high[middles] + change)
        return Enclosure(np.fmax(low, -math.inf), np.fmin(high, math.inf), least, most)

    def _of_part(self, part: Part) -> Enclosure:
        low, high = self._low, self._high
        if isinstance(part, int):
            slopes = (part * t ** max(part - 1, 0) for t in (low, high))
            return Enclosure(low**part, high**part, *slopes)
        if isinstance(part, Softplus):
            low, high, least, most = self.enclosure(part.argument)
            slope = times((logistic(low), logistic(high)), (least, most))
            return Enclosure(np.logaddexp(0, low), np.logaddexp(0, high), *slope)
        name, direction = self._expansion.name, self._expansion.direction
        left, right = (to_float(self._expansion.origin) + direction * t for t in (low, high))
        cell = (left, right) if direction > 0 else (right, left)
        (low, high), *known = _bounding(part, name)({name: cell})
        slope = times([direction], known[0]) if known else [-math.inf, math.inf]
        return Enclosure(*np.broadcast_arrays(low, high, *slope))


def logistic(log_odds: Any) -> Any:
    return np.exp(-np.logaddexp(0, -log_odds))


def times(x: Iterable[Any], y: Iterable[Any]) -> list[Any]:
    """The product of two intervals. 0 times infinity could be anything."""
    corners = np.array([a * b for b in y for a in x])
    return [np.fmax(corners.min(axis=0), -math.inf), np.fmin(corners.max(axis=0), math.inf)]
