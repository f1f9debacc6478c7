"""Many actions at once, where floats prove that no world comes near a break.

Over such a stretch all components shift alike, by one exact sum, and their weights are taken on
arrays.
"""

from __future__ import annotations

import decimal
import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.breaks import End
from sitcalc.evaluate.forms import is_affine, linear
from sitcalc.evaluate.quadrature.integration.regions import VARYING
from sitcalc.evaluate.quadrature.piecewise.components import Component, templates
from sitcalc.evaluate.quadrature.piecewise.shifts import Line, Shift, shift_of
from sitcalc.evaluate.roots import FARTHEST
from sitcalc.evaluate.weights import EPSILON
from sitcalc.memo import Memo
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, ZERO, Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.names import Auxiliary, Slot
from sitcalc.terms.values import Rational, is_rational, to_float

# A tuning and a tolerance: a shorter segment is slower than its steps, and in a longer one rounding
# would add up.
_SHORTEST, _LONGEST = 32, 1024
# Tuning: decimals with up to nine places are added as integers.
_UNITS = 10**9
_UNROUNDED = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


class _Kind(NamedTuple):
    """A step that has a shift, where it is done, and its slots there."""

    move: Shift
    positions: Integers
    slots: dict[str, Floats]


class _Form(NamedTuple):
    """The value `term` is a component's number at `offset`, plus each draw times 1 or a number."""

    term: Term
    offset: int
    slopes: dict[str, int | None]


Placed = Sequence[tuple[Component, _Form]]


def segments_of(run: Run) -> Segments | None:
    """For the variable that most actions read."""
    if len(run) < 2 * _SHORTEST:
        return None
    uses = Counter[str]()
    for step, positions in zip(run.steps, run.positions, strict=True):
        for name in sorted({name for operation in step.operations for name in operation.reads}):
            uses[name] += len(positions)
    for name, _ in uses.most_common(1):
        moves = [shift_of(step, name) for step in run.steps]
        if np.array([move is not None for move in moves])[run.order].mean() > 0.8:
            return Segments(run, name, moves)
    return None


class Segments:
    """A value, less `_travel`, stays the same from break to break; the bounds are on that."""

    def __init__(self, run: Run, name: str, moves: Sequence[Shift | None]) -> None:
        self._run, self._name = run, name
        self._forms: Memo[Term, _Form | None] = Memo(256)
        self._kinds = [
            _Kind(move, positions, {slot: run.floats(slot, positions) for slot in step.slots})
            for move, step, positions in zip(moves, run.steps, run.positions, strict=True)
            if move
        ]
        self._shifts, ceilings = np.zeros(len(run)), np.full(len(run), math.inf)
        # No value is above a floor that is not a number: so it is where a step has no shift.
        floors, size = np.full(len(run), math.nan), 0.0
        for move, positions, slots in self._kinds:
            self._shifts[positions] = _along(move.shift, slots)
            floors[positions] = reduce(np.maximum, _each(move.floors, slots), -math.inf)
            ceilings[positions] = reduce(np.minimum, _each(move.ceilings, slots), math.inf)
            lines = move.shift, *move.floors, *move.ceilings
            size += sum(_size(line, slots) for line in lines)
        self._travel = self._shifts.cumsum() - self._shifts
        self._slack = 8 * _LONGEST * EPSILON * float(size + abs(self._travel).max())
        self._floors, self._ceilings = floors - self._travel, ceilings - self._travel

    def take(self, components: Sequence[Component], start: int) -> tuple[int, int]:
        """Move them as far as is safe. Gives the positions to go through by steps next."""
        placed = [
            (component, form) for component in components if (form := self._form(component.shape))
        ]
        count = self._clearance(placed, start) if len(placed) == len(components) else 0
        if count < _SHORTEST:
            return start, start + max(count + 1, _SHORTEST // 2)
        self._segment(placed, start, start + count)
        return start + count, start + count + 1

    def _clearance(self, placed: Placed, start: int) -> int:
        """For how many positions no world comes near a break."""
        ends = [end for each in placed for end in _ends(*each)]
        ahead, back = slice(start, start + _LONGEST), float(self._travel[start])
        is_clear = self._floors[ahead] <= min(ends) - back - self._slack
        is_clear &= self._ceilings[ahead] >= max(ends) - back + self._slack
        count = int(is_clear.argmin())
        return len(is_clear) if is_clear[count] else count

    def _segment(self, placed: Placed, start: int, end: int) -> None:
        shifts, whole = self._shifts[start:end], mpq(0)
        travel = (shifts.cumsum(dtype=np.longdouble) - shifts).astype(float)
        for move, positions, slots in self._kinds:
            some = slice(*positions.searchsorted((start, end)).tolist())
            if not len(here := positions[some]):
                continue
            whole += sum(c * self._sum(slot, here) for slot, c in move.shift.items() if c)
            if move.log_weight is not ZERO or move.order:
                columns = {slot: column[some] for slot, column in slots.items()}
                _weigh(placed, move, columns, travel[here - start])
        for component, form in placed:
            numbers = list(component.numbers)
            numbers[form.offset] += whole
            component.numbers = tuple(numbers)

    def _sum(self, slot: str, positions: Integers) -> Rational:
        if not isinstance(slot, Slot):
            return mpq(len(positions))
        numerals, places = self._run.numerals, self._run.first[positions] + slot.place
        return _exact_sum(
            [*map(numerals.items.__getitem__, places.tolist())], numerals.floats[places]
        )

    def _form(self, shape: Term) -> _Form | None:
        known = self._forms.get(shape)
        return known or self._forms.keep(shape, _form(templates(shape).get(self._name)))


def _exact_sum(numerals: Sequence[str | int | float], floats: Floats) -> Rational:
    """A float tells a decimal of up to 15 digits. Longer ones add faster than fractions would."""
    units = np.rint(floats * _UNITS)
    if (units / _UNITS == floats).all() and abs(units).max() < 1e15:
        texts = [numeral for numeral in numerals if isinstance(numeral, str)]
        if max(map(len, texts), default=0) <= 15 and "e" not in "".join(texts).lower():
            return mpq(int(units.astype(np.int64).sum()), _UNITS)
    with decimal.localcontext(_UNROUNDED):
        whole = sum(map(decimal.Decimal, map(str, numerals)), decimal.Decimal())
    return mpq(*whole.as_integer_ratio())


def _weigh(placed: Placed, move: Shift, columns: dict[str, Floats], travel: Floats) -> None:
    for component, form in placed:
        numbers: dict[str, Any] = {
            Auxiliary("number", i): to_float(x) for i, x in enumerate(component.numbers)
        }
        numbers[Auxiliary("number", form.offset)] += travel
        move.batch(form.term)(component, columns | numbers, len(travel))
        component.order += move.order * len(travel)


def _form(term: Term | None) -> _Form | None:
    if term is None or not is_affine(form := linear(term, VARYING)):
        return None
    if (offset := form.pop(ONE, ONE)).op != "var":
        return None
    slopes = {part.label: None if c is ONE else c.label.place for part, c in form.items()}
    return _Form(term, offset.label.place, slopes)


def _ends(component: Component, form: _Form) -> tuple[float, float]:
    """Bounds on the value. Numbers that are only known to lie in an interval are not trusted."""
    if not all(map(is_rational, component.numbers)):
        return -math.inf, math.inf
    low, high = _outward(component.numbers[form.offset], component.numbers[form.offset])
    for draw, place in form.slopes.items():
        least, most = component.region.spans[draw][:2]
        if place is not None:
            least, most = sorted(component.numbers[place] * end for end in (least, most))
        least, most = _outward(least, most)
        low, high = low + least, high + most
    return low, high


def _outward(low: End, high: End) -> tuple[float, float]:
    least, most = min(to_float(low), FARTHEST), max(to_float(high), -FARTHEST)
    return least - 4 * EPSILON * abs(least), most + 4 * EPSILON * abs(most)


def _along(line: Line, slots: dict[str, Floats]) -> Any:
    return sum(to_float(scale) * slots.get(slot, 1.0) for slot, scale in line.items())


def _each(lines: Sequence[Line], slots: dict[str, Floats]) -> list[Any]:
    return [_along(line, slots) for line in lines]


def _size(line: Line, slots: dict[str, Floats]) -> float:
    return sum(np.abs(_along({slot: scale}, slots)).max() for slot, scale in line.items())
