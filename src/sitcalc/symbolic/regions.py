"""Sets of values of the variables and parameters, each a conjunction of inequalities."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.parts import connected
from sitcalc.memo import remembered
from sitcalc.symbolic.algebra import (
    MAX_BITS,
    UNIT,
    ZERO,
    Form,
    Monomial,
    Quantity,
    TooLarge,
    content,
    grouped,
    is_integer,
    is_positive,
    symbols,
    terms,
    variables,
)
from sitcalc.symbolic.bridge import approximately, from_expr

_MOST_ROWS = 300


class Condition(NamedTuple):
    """That `quantity` is positive or, unless `is_strict`, zero."""

    quantity: Quantity
    is_strict: bool

    def __invert__(self) -> Condition:
        return Condition(-self.quantity, not self.is_strict)


class Region:
    """`floors` has the least value of each sum, and whether that value itself is left out."""

    def __init__(self, floors: Mapping[Form, tuple[Quantity, bool]]) -> None:
        self.floors = floors

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Region) and self.floors == other.floors

    def __hash__(self) -> int:
        return hash(frozenset(self.floors.items()))

    def __iter__(self) -> Iterator[Condition]:
        return (Condition(form - low, is_strict) for form, (low, is_strict) in self.floors.items())

    @remembered
    def free_symbols(self) -> frozenset[Any]:
        return frozenset().union(*map(symbols, self.floors))

    def without(self, symbol: Any) -> Region:
        return Region({f: low for f, low in self.floors.items() if symbol not in f.free_symbols})

    def meet(self, condition: Condition) -> Region | None:
        """None if nothing with weight is left. What is not linear may hide that."""
        quantity, is_strict = condition
        if not symbols(quantity):
            value = approximately(quantity) if type(quantity) is Form else quantity
            return self if value > 0 or (value == 0 and not is_strict) else None
        form, floor = _normalised(condition)
        if form in self.floors and self.floors[form] >= floor:
            return self
        narrower = Region({**self.floors, form: floor})
        if not _is_feasible(narrower._rows_near(form)):
            return None
        opposite, other_floor = _normalised(~condition)
        outside = [*self._rows_near(form), *_rows(opposite, other_floor)]
        return narrower if _is_feasible(outside) else self

    def extent(self, quantity: Quantity) -> tuple[Quantity, Quantity] | None:
        """Rational bounds on a linear quantity, from those of its terms."""
        low = high = ZERO
        for monomial, coefficient in _linear(quantity).items():
            ends = [1, 1]
            if monomial:
                unit = Form({monomial: mpq(1)})
                if unit not in self.floors or -unit not in self.floors:
                    return None
                ends = [self.floors[unit][0], -self.floors[-unit][0]]
            least, most = sorted(end * coefficient for end in ends)
            low, high = low + least, high + most
        return low, high

    def _rows_near(self, form: Form) -> list[_Row]:
        linked = connected(other.free_symbols for other in [form, *self.floors])
        near = linked[next(iter(form.free_symbols))]
        floors = (item for item in self.floors.items() if item[0].free_symbols <= near)
        return [row for other, floor in floors for row in _rows(other, floor)]


EVERYWHERE = Region({})


def is_continuous(*parts: Any) -> bool:
    return any(not variable.is_integer for variable in variables(*parts))


def is_whole(quantity: Quantity) -> bool:
    """Whether its form shows that it is an integer."""
    return all(
        is_integer(coefficient)
        and all(getattr(b, "is_integer", False) is True and is_integer(p) and p > 0 for b, p in m)
        for m, coefficient in terms(quantity).items()
    )


def _normalised(condition: Condition) -> tuple[Form, tuple[Quantity, bool]]:
    constant = condition.quantity.terms.get(UNIT, ZERO)
    form = condition.quantity - constant
    scale = content(form.terms.values())
    form, low = form * (1 / scale), -constant / scale
    if is_whole(form):
        return form, (mpq(math.floor(low) + 1 if condition.is_strict else math.ceil(low)), False)
    return form, (low, condition.is_strict)


# A linear inequality in monomials, each taken as an unknown of its own, and whether it is strict.
_Row = tuple[Mapping[Monomial, Quantity], bool]


@lru_cache(maxsize=4096)
def _rows(form: Form, floor: tuple[Quantity, bool]) -> list[_Row]:
    """A boundary has no weight where a variable is continuous, so it counts as outside."""
    row = _linear(form - floor[0])
    rows: list[_Row] = [(row, floor[1] or is_continuous(form))]
    for monomial in filter(None, row):
        (base, exponent), *others = monomial
        if isinstance(base, sympy.floor) and exponent == 1 and not others:
            fraction = from_expr(base.args[0] - base)
            rows += [(_linear(fraction), False), (_linear(1 - fraction), True)]
        elif all(is_positive(base) for base, _ in monomial):
            rows.append(({monomial: 1}, True))
        elif all(is_positive(b) or (type(p) is not Form and p % 2 != 1) for b, p in monomial):
            rows.append(({monomial: 1}, False))
    return rows


def _linear(quantity: Quantity) -> dict[Monomial, Quantity]:
    """Each irrational has one stand-in, close to it, so that equal bounds stay equal."""

    def stand_in(constant: Monomial) -> Quantity:
        if not constant:
            return 1
        value = approximately(Form({constant: mpq(1)}))
        if value and abs(sympy.log(abs(value))) > MAX_BITS / 2:
            raise TooLarge(f"a number of over {MAX_BITS:,} bits")
        return from_expr(value)

    return {
        monomial: sum(c * stand_in(constant) for constant, c in terms(number).items())
        for monomial, number in grouped(quantity, lambda _: True).items()
    }


def _is_feasible(rows: Iterable[_Row]) -> bool:
    """By Fourier and Motzkin's elimination. True as well if that grows too large."""
    left = list(rows)
    while len(left) <= _MOST_ROWS:
        check_deadline()
        signs: dict[Monomial, tuple[list[_Row], list[_Row]]] = {}
        for row in left:
            unknowns = [(m, c) for m, c in row[0].items() if m and c]
            constant = row[0].get(UNIT, 0)
            if not unknowns and (constant < 0 or (constant == 0 and row[1])):
                return False
            for monomial, coefficient in unknowns:
                signs.setdefault(monomial, ([], []))[coefficient < 0].append(row)
        if not signs:
            break
        pivot = min(signs, key=lambda m: len(signs[m][0]) * len(signs[m][1]))
        lower, upper = signs[pivot]
        left = [row for row in left if not row[0].get(pivot)]
        left += [_combined(low, high, pivot) for low in lower for high in upper]
    return True


def _combined(low: _Row, high: _Row, pivot: Monomial) -> _Row:
    (a, a_strict), (b, b_strict) = low, high
    row = {m: a.get(m, 0) * -b[pivot] + b.get(m, 0) * a[pivot] for m in {*a, *b}}
    return row, a_strict or b_strict
