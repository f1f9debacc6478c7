"""The value of a term in a world with unknowns: one smooth value for each part of its region."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import sympy
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.steps.families import at_most, equal, less
from sitcalc.symbolic.algebra import (
    HALF,
    ONE,
    Form,
    Quantity,
    TooLarge,
    atom,
    exp,
    expanded,
    power,
    product,
    symbols,
    total,
    variables,
)
from sitcalc.symbolic.bridge import applied, from_expr, gamma
from sitcalc.symbolic.inequalities import above, signs, within, zero
from sitcalc.symbolic.regions import Condition, Region, is_continuous, is_whole
from sitcalc.terms import ZERO, Term, apply, const, fault_message
from sitcalc.terms.operators import OPERATORS, Meaning
from sitcalc.terms.reals import Real, symbolic
from sitcalc.terms.values import Fault, holds, not_a_number, spell, truth

MAX_WORLDS = 5_000

# A step function with more steps than this gets a variable of its own to be summed over.
MOST_STEPS = 256

Cases = list[tuple[Any, Region]]


def _floor(x: Term) -> Term:
    return apply("floor", x)


def _least(*args: Term) -> Term:
    return reduce(lambda a, b: apply("if", less(a, b), a, b), args)


def _greatest(*args: Term) -> Term:
    return reduce(lambda a, b: apply("if", less(a, b), b, a), args)


# The operators that jump or bend, in terms of comparisons and `floor`.
_DEFINITIONS: dict[str, Meaning] = {
    "abs": lambda x: apply("if", less(x, ZERO), -x, x),
    "min": _least,
    "max": _greatest,
    "ceiling": lambda x: -_floor(-x),
    "round": lambda x: apply("sign", x) * _floor(apply("abs", x) + const(0.5)),
    "//": lambda a, b: _floor(a / b),
    "mod": lambda a, b: a - b * _floor(a / b),
    "implies": lambda a, b: ~a | b,
    "in": lambda x, *members: apply("or", *(equal(x, member) for member in members)),
    "between": lambda x, low, high: apply("number", x) & at_most(low, x) & at_most(x, high),
    "\\=": lambda a, b: ~equal(a, b),
    ">": lambda a, b: less(b, a),
    ">=": lambda a, b: at_most(b, a),
}

_SMOOTH: dict[str, Meaning] = {
    "+": lambda *args: total(map(expanded, args)),
    "-": lambda a, b: expanded(a) - expanded(b),
    "neg": operator.neg,
    "*": product,
    "/": lambda a, b: product(a, power(b, -ONE)),
    "**": lambda a, b: power(a, expanded(b)),
    "sqrt": lambda x: power(x, HALF),
    "exp": exp,
    "factorial": lambda n: gamma(n + 1),
    "gammainc": lambda a, x: 1 / gamma(a) * applied(sympy.lowergamma, a, x),
    "gammaincc": lambda a, x: 1 / gamma(a) * applied(sympy.uppergamma, a, x),
    "ndtr": lambda x: applied(sympy.erfc, -x * power(HALF, HALF)) * HALF,
}


class Scope:
    """Evaluates terms where each name has a value: a symbol, a rational or a `Form`."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._known: dict[tuple[Term, Region], Cases] = {}
        self._floors: dict[Quantity, Quantity] = {}

    def cases(self, term: Term, region: Region) -> Cases:
        if term.op == "var":
            return [(self._values[term.label], region)]
        if term.op == "const":
            return [(_from_value(term.label), region)]
        if (term, region) not in self._known:
            check_deadline()
            self._known[term, region] = list(self._cases(term, region))
        return self._known[term, region]

    def joint(self, terms: Sequence[Term], region: Region) -> list[tuple[list[Any], Region]]:
        rows: list[tuple[list[Any], Region]] = [([], region)]
        for term in terms:
            rows = [([*row, v], part) for row, whole in rows for v, part in self.cases(term, whole)]
            if len(rows) > MAX_WORLDS:
                raise TooLarge(f"over {MAX_WORLDS:,} cases at once")
        return rows

    def where(self, formula: Term, region: Region) -> list[Region]:
        cases = self.cases(formula, region)
        parts = [part for value, part in cases if _holds(value)]
        return [region] if len(parts) == len(cases) else parts

    def _cases(self, term: Term, region: Region) -> Iterator[tuple[Any, Region]]:
        op, args = term.op, term.args
        if op in _DEFINITIONS:
            yield from self.cases(_DEFINITIONS[op](*args), region)
        elif op == "if":
            for value, part in self.cases(args[0], region):
                yield from self.cases(args[1 if _holds(value) else 2], part)
        elif op == "case":
            yield from self._selected(args, region)
        elif op in ("and", "or"):
            yield from self._junction(op == "or", args, region)
        else:
            for values, part in self.joint(args, region):
                yield from self._applied(term, values, part)

    def _selected(self, args: Sequence[Term], region: Region) -> Iterator[tuple[Any, Region]]:
        for key, whole in self.cases(args[0], region):
            left = [whole]
            for match, row in zip(args[1:-1:2], args[2::2], strict=False):
                cases = [c for part in left for c in _equal(key, _from_value(match.value), part)]
                left = [part for value, part in cases if value == "false"]
                yield from (c for v, part in cases if v == "true" for c in self.cases(row, part))
            yield from (case for part in left for case in self.cases(args[-1], part))

    def _junction(self, decisive: bool, args: Sequence[Term], region: Region) -> Cases:
        decided, left = [], [region]
        for arg in args:
            cases = [case for part in left for case in self.cases(arg, part)]
            decided += [part for value, part in cases if _holds(value) == decisive]
            left = [part for value, part in cases if _holds(value) != decisive]
        return _split(region, *((decided, left) if decisive else (left, decided)))

    def _applied(self, term: Term, args: list[Any], region: Region) -> Cases:
        op = term.op
        if op == "=":
            return _equal(args[0], args[1], region)
        if op in ("call", "fault"):
            return [(_run(term, args), region)]
        if op == "not":
            return [(truth(not _holds(args[0])), region)]
        if op in ("number", "integer"):
            return self._kind(op, args[0], region)
        if name := next((arg for arg in args if type(arg) is str), None):
            raise not_a_number(name)
        if op in ("<", "=<"):
            gap = expanded(args[1]) - expanded(args[0])
            return _split(region, above(region, gap, op == "<"), above(region, -gap, op != "<"))
        if op == "sign":
            return [(mpq(sign), part) for sign, part in signs(region, args[0])]
        if op == "floor":
            return self._floor(expanded(args[0]), region)
        if op in _SMOOTH:
            return [(_SMOOTH[op](*args), region)]
        return [(applied(lambda *xs: OPERATORS[op].sympy(sympy, *xs), *args), region)]

    def _kind(self, op: str, x: Any, region: Region) -> Cases:
        if type(x) is str or op == "number" or is_continuous(x):
            return [(truth(type(x) is not str and op == "number"), region)]
        floors = self._floor(expanded(x), region)
        return [case for floor, part in floors for case in _equal(x, floor, part)]

    def _floor(self, x: Quantity, region: Region) -> Cases:
        if type(x) is not Form:
            return [(mpq(math.floor(x)), region)]
        if is_whole(x) or not variables(x):
            return [(x if is_whole(x) else applied(sympy.floor, x), region)]
        extent = region.extent(x)
        if extent and extent[1] - extent[0] <= MOST_STEPS:
            steps = list(map(mpq, range(math.floor(extent[0]) - 1, math.floor(extent[1]) + 2)))
        else:
            steps = [self._floors.setdefault(x, atom(sympy.Dummy("n", integer=True)))]
        return [
            (n, part)
            for n in steps
            for part in within(region, [Condition(x - n, False), Condition(n + 1 - x, True)])
        ]


def _from_value(value: Any) -> Any:
    return from_expr(symbolic(value)) if isinstance(value, Real) else value


def _holds(value: Any) -> bool:
    if type(value) is Form:
        raise Fault("a number is used as a formula, but is neither true nor false")
    return holds(value)


def _split(region: Region, true: list[Region], false: list[Region]) -> Cases:
    if not true or not false:
        return [(truth(true), region)]
    return [("true", part) for part in true] + [("false", part) for part in false]


def _equal(a: Any, b: Any, region: Region) -> Cases:
    if str in (type(a), type(b)) or Form not in (type(a), type(b)):
        return [(truth(a == b), region)]
    gap = expanded(a) - expanded(b)
    same = zero(region, gap)
    return _split(region, same, same and above(region, gap) + above(region, -gap))


def _run(term: Term, args: list[Any]) -> Any:
    if any(type(arg) is Form for arg in args):
        what = "an open parameter or a real value" if any(map(symbols, args)) else "an irrational"
        name = term.label.name if term.op == "call" else "a table"
        raise LimitExceeded(f"`{name}` can only be run, so it has no formula for {what}")
    if term.op == "fault":
        raise Fault(fault_message(term, map(spell, args)))
    return _from_value(term.label(*args))
