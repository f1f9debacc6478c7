"""One operator on columns: exactly for each distinct row of exact values, else on floats."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate import columns
from sitcalc.evaluate.columns import (
    Coded,
    Column,
    floats,
    is_constant,
    is_continuous,
    loose_floats,
    select,
)
from sitcalc.evaluate.particles.budget import EXACT_VALUE, Meter
from sitcalc.terms import Term
from sitcalc.terms.arrays import from_array
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Fault, Value

EQUALITIES = frozenset(["=", "\\="])
COMPARISONS = EQUALITIES | {"<", "=<", ">", ">="}
ROUNDINGS = frozenset(["floor", "ceiling", "round", "sign", "//"])

_ZERO = mpq(0)


def applied(term: Term, args: Sequence[Column], meter: Meter) -> Column:
    """The column of `term`, given those of its arguments."""
    op = term.op
    if op not in OPERATORS and op != "call":
        raise Fault(f"`{term}` is used as a value, but has none")
    if all(map(is_constant, args)):
        return _exact(term, args)
    if op in ("+", "*", "min", "max") and len(args) > 2:
        return reduce(lambda left, right: applied(term, [left, right], meter), args)
    if any(map(is_continuous, args)):
        return _inexact(term, args, meter)
    if (found := columns.at_once(op, args)) is not None:
        return found
    rows, keys = columns.combinations(args)
    meter.charge(EXACT_VALUE * len(rows) + 4 * len(keys))
    is_open = [any(value is None for value in row) for row in rows]
    if all(is_open):
        return _inexact(term, args, meter)
    filler = rows[is_open.index(False)]
    values = [_exact(term, filler if no else row) for row, no in zip(rows, is_open, strict=True)]
    known = columns.looked_up(values, keys)
    if not any(is_open):
        return known
    return select(np.array(is_open).take(keys), [known, _inexact(term, args, meter)])


def _exact(term: Term, values: Sequence[Value]) -> Value:
    function: Any = term.label if term.op == "call" else OPERATORS[term.op].exact
    return function(*values)


def _inexact(term: Term, args: Sequence[Column], meter: Meter) -> Column:
    """For samples in which some argument varies continuously. The result may yet be exact."""
    op = term.op
    count = max(np.size(arg.codes if isinstance(arg, Coded) else arg) for arg in args)
    if op == "call":
        return _called(term, args, count, meter)
    if op in ("integer", "number", "between"):
        return np.full(count, op == "number")
    if op in EQUALITIES or op == "in":
        return OPERATORS[op].numpy(*map(loose_floats, args))
    numbers = [floats(arg) for arg in args]
    if op in ("min", "max") and not all(map(is_continuous, args)):
        return select((np.greater if op == "min" else np.less)(*numbers), args)
    result = OPERATORS[op].numpy(*numbers)
    if op in ROUNDINGS:
        if not abs(result).max() < 2**53:
            raise Fault(f"`{op}` is given a number that is too large to round")
        return result.astype(np.int64)
    if op in ("*", "/") and (is_zero := _exact_zeros(args[:1] if op == "/" else args)).any():
        return select(is_zero, [result, _ZERO]) if is_zero.ndim else _ZERO
    return result


def _exact_zeros(factors: Sequence[Column]) -> Any:
    """A robot that stands still stays exactly where it is, however noisy its stride."""
    zeros: Any = np.False_
    for factor in factors:
        if isinstance(factor, Coded):
            zeros = zeros | columns.satisfying(factor, lambda value: value == 0)
        elif not is_continuous(factor):
            zeros = zeros | (factor == 0)
    return zeros


def _called(term: Term, args: Sequence[Column], count: int, meter: Meter) -> Column:
    meter.charge(50 * EXACT_VALUE * count)
    values = []
    for row in zip(*(columns.as_array(arg, count) for arg in args), strict=True):
        check_deadline()
        values.append(term.label(*map(from_array, row)))
    return columns.looked_up(values, np.arange(count))
