"""Arithmetic on whole columns.

It is exact on the decimals as written, and its result is rounded to a float once. So `3 * 0.1` is
0.3, and a time stamp loses no digits when an origin is taken from it. Powers and transcendental
functions work on floats.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, cast

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError
from sitcalc.history.logs.cells import Cell, Word, whole_if_possible
from sitcalc.history.logs.row import EXACT, ON_FLOATS, Expression, columns_in, written
from sitcalc.history.logs.table import Table
from sitcalc.terms.operators import OPERATORS, Meaning
from sitcalc.terms.values import Fault, Value, exact, not_a_number, to_float

_PI = mpq("3.14159265358979323846264338327950288")


def computed(argument: Expression, table: Table, cells: dict[int, list[Cell]]) -> list[Cell]:
    """The argument in each row. It is unknown where one of its columns is empty."""
    if isinstance(argument, int):
        return cells[argument]
    columns = sorted(set(columns_in(argument)))
    is_empty = np.any([[cell is None for cell in cells[column]] for column in columns], axis=0)
    rows = np.flatnonzero(~is_empty).tolist()
    try:
        found = _evaluated(argument, lambda column: _exactly([cells[column][row] for row in rows]))
        rounded = _each(_rounded, [found])
    except _FaultInRow as fault:
        raise table.fault(rows[fault.row], columns, fault.cause) from None
    except TypeError:
        raise QueryError("the row gives a function the wrong number of arguments") from None
    result: list[Cell] = [None] * len(is_empty)
    for row, cell in zip(rows, rounded, strict=True):
        result[row] = cell
    return result


@dataclass
class _FaultInRow(Exception):
    row: int
    cause: str


def _exactly(cells: Sequence[Cell]) -> list[Value]:
    known = {cell: str(cell) if type(cell) is Word else exact(cell) for cell in set(cells)}
    return list(map(known.__getitem__, cells))


def _evaluated(expression: Expression, column: Callable[[int], list[Value]]) -> list[Value]:
    """A constant is a list of one."""
    check_deadline()
    if isinstance(expression, int):
        return column(expression)
    if isinstance(expression, str):
        return [_constant(expression)]
    operands = [_evaluated(argument, column) for argument in expression.arguments]
    if expression.name in EXACT:
        return _each(cast(Meaning, OPERATORS[expression.name].exact), operands)
    function = ON_FLOATS[expression.name]
    if len(operands) != getattr(function, "nin", len(operands)):
        raise TypeError
    with np.errstate(all="ignore"):
        floats = function(*(np.array(_each(_float, [operand])) for operand in operands))
    return _each(lambda number: exact(_finite(number, expression.name)), [floats.tolist()])


def _constant(text: str) -> Value:
    if text[0] in "0123456789.":
        return exact(Decimal(text))
    return _PI if text == "pi" else written(text)


def _each(function: Callable[..., Any], operands: Sequence[Sequence[Any]]) -> list[Any]:
    count = next((len(operand) for operand in operands if len(operand) != 1), 1)
    columns = [operand if len(operand) == count else [operand[0]] * count for operand in operands]
    results: list[Any] = []
    try:
        results.extend(map(function, *columns))
    except Fault as fault:
        raise _FaultInRow(len(results), str(fault)) from None
    return results


def _float(value: Value) -> float:
    if isinstance(value, str):
        raise not_a_number(value)
    return to_float(value)


def _finite(number: float, name: str) -> float:
    if not math.isfinite(number):
        raise Fault(f"`{name}` has no finite value here")
    return number


def _rounded(value: Value) -> Cell:
    if isinstance(value, str):
        return Word(value)
    return whole_if_possible(_finite(to_float(value), "the arithmetic"))
