"""Many steps at once, where each only shifts a component's numbers and weighs it.

A component is guessed to take the path that it took last through each step. Its numbers are then
running sums, and intervals prove for how long every test on the way keeps its answer.
The whole shift is one exact sum, and the weights are taken on arrays.
"""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import combined, linear
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.integration.regions import VARYING
from sitcalc.evaluate.quadrature.paths import JUMPS
from sitcalc.evaluate.quadrature.piecewise.compiler import Update
from sitcalc.evaluate.quadrature.piecewise.components import Component, number
from sitcalc.evaluate.resolving import ORDERS
from sitcalc.memo import Memo
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, ZERO, Term, apply, const, number_of, postorder, substitute, var
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.names import Auxiliary, Slot, without_slots
from sitcalc.terms.values import Rational, Value, is_rational, to_float

# Tuning: a shorter batch is slower than its steps. Tolerance: over more, rounding would add up.
SHORTEST, _LONGEST = 40, 2048
# Tolerance: in a run that is not ill-conditioned, a float is this close to its number, over and
# above the same share of a thousandth of its size.
_SLACK = 1e-9
# Tuning: decimals with up to nine places are added as integers.
_UNITS = 10**9
_UNROUNDED = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)

# The coefficient of each slot, and under None the constant.
_Line = dict[Slot | None, Rational]
# The exact sum of some numerals, from one place up to another.
_Sums = Callable[[int, int], Rational]


class _Slope(NamedTuple):
    """`scale` times the number at `place`, if any, times the `draw`, if any."""

    scale: float
    place: int | None
    draw: str | None


class Shift(NamedTuple):
    """The `update` adds `lines` to the numbers at their places, where some gaps are negative.

    A gap is linear in the numbers and the draws. Its part without draws is among the `moving`
    terms, and for each gap `slopes` has the coefficients of the numbers and of the draws.
    """

    update: Update
    lines: Mapping[int, _Line]
    moving: IntervalFunction
    slopes: Sequence[Sequence[_Slope]]
    addends: ArrayFunction


@lru_cache(maxsize=1024)
def shift_of(update: Update, shape: Term) -> Shift | None:
    """None unless the path is the only one of its worlds, and leaves their `shape` as it is."""
    numbers = [term for addend in update.addends for term in addend.numbers]
    if update.shape is not shape or update.equality:
        return None
    try:
        gaps = [gap for question in update.answers.items() for gap in _gaps(*question)]
        lines = {p: _line(t, number(p), gaps) for p, t in enumerate(update.numbers or ())}
        slopes = list(map(_slopes, gaps))
        moving = IntervalFunction([substitute(gap, dict.fromkeys(VARYING, ZERO)) for gap in gaps])
    except Unsuited:
        return None
    if any(node.op in JUMPS for node in postorder(numbers)):
        return None
    lines = {place: line for place, line in lines.items() if line}
    return Shift(update, lines, moving, slopes, ArrayFunction(numbers))


def _gaps(question: Any, answer: Value) -> list[Term]:
    """Terms that show this answer by being negative."""
    op = question.op if isinstance(question, Term) else ""
    if op == "floor":
        return [const(answer) - question.args[0], question.args[0] - const(answer) - 1]
    if op in ORDERS or op == ("=" if answer == "false" else "\\="):
        gap = combined(linear(question.args[0] - question.args[1], question.names))
        is_negative = ("<" in op) == (answer == "true")
        return [-apply("abs", gap) if op not in ORDERS else gap if is_negative else -gap]
    raise Unsuited("floats cannot show the answer")


def _line(term: Term, old: Term, gaps: list[Term]) -> _Line:
    """What `term` adds to `old` while it is clear of its clamps, which are added to `gaps`."""
    if term.op in ("min", "max", "abs", "mod"):
        inner = next((arg for arg in term.args if old.label in arg.names), ZERO)
        inner = term.args[0] if term.op == "mod" else inner
        line = _line(inner, old, gaps)
        free = apply("+", old, *(const(c) * (var(s) if s else ONE) for s, c in line.items()))
        others = [arg for arg in term.args if arg is not inner]
        gaps += [other - free if term.op == "max" else free - other for other in others]
        gaps += [-free] * (term.op in ("abs", "mod"))
        return line
    form = linear(term, term.names)
    is_shifted = form.pop(old, ZERO) is ONE and all(is_rational(c.label) for c in form.values())
    if not is_shifted or not all(part is ONE or isinstance(part.label, Slot) for part in form):
        raise Unsuited("a number is not shifted")
    return {part.label if part.names else None: c.label for part, c in form.items()}


def _slopes(gap: Term) -> list[_Slope]:
    slopes = []
    for part, scale in linear(gap, gap.names).items():
        if names := without_slots(part.names):
            places = [name.place for name in names - VARYING if isinstance(name, Auxiliary)]
            factors = part.args if part.op == "*" else [part]
            is_plain = len(factors) == len(names) and all(term.op == "var" for term in factors)
            if not is_plain or max(len(places), len(names & VARYING)) > 1:
                raise Unsuited("a test is not linear")
            place, draw = min(places, default=None), min(names & VARYING, default=None)
            slopes.append(_Slope(to_float(number_of(scale, {})), place, draw))
    return slopes


def _box(value: Any) -> tuple[Any, Any]:
    slack = _SLACK + _SLACK / 1000 * abs(value)
    return value - slack, value + slack


class _Stretch:
    """The steps of `run` from `start` on. For each kind, its `places` there and its `slots`."""

    def __init__(self, run: Run, start: int) -> None:
        order = run.order[start : start + _LONGEST]
        self.run, self.start, self.length = run, start, len(order)
        self.places = {
            k: (order == k).nonzero()[0] for k in np.bincount(order).nonzero()[0].tolist()
        }
        self.slots: dict[int, dict[str, Floats]] = {
            kind: {slot: run.floats(slot, places + start) for slot in run.steps[kind].slots}
            for kind, places in self.places.items()
        }
        self._sums: dict[tuple[Slot, int], _Sums] = {}

    def sum(self, slot: Slot | None, kind: int, first: int, last: int) -> Rational:
        """Over some of the steps of one kind."""
        if slot is None:
            return mpq(last - first)
        if not (sums := self._sums.get((slot, kind))):
            at = self.run.first[self.places[kind] + self.start] + slot.place
            numerals = [*map(self.run.numerals.items.__getitem__, at.tolist())]
            sums = self._sums[slot, kind] = _exact_sums(numerals, self.slots[kind][slot])
        return sums(first, last)


class _Course:
    """The way of components with `count` numbers that take these `shifts` through a stretch.

    A number less its `travel` stays the same. So a gap is at most a constant of the component
    plus its row of `_tops`. The first row is infinite where a step is not known to be a shift,
    and the last column lies past the stretch.
    """

    def __init__(self, stretch: _Stretch, shifts: Mapping[int, Shift], count: int) -> None:
        self._stretch, self._shifts = stretch, shifts
        moves = np.zeros((count, stretch.length + 1))
        for kind, shift in shifts.items():
            for place, line in shift.lines.items():
                slots = stretch.slots[kind]
                parts = (to_float(c) * (slots[slot] if slot else 1.0) for slot, c in line.items())
                moves[place, stretch.places[kind] + 1] = sum(parts)
        self._names = [number(place).label for place in range(count)]
        self._travel = moves.cumsum(axis=1, dtype=np.longdouble)
        self._slopes = [[], *(slopes for shift in shifts.values() for slopes in shift.slopes)]
        is_bent = any(
            s.draw and s.place is not None and moves[s.place].any() for s in chain(*self._slopes)
        )
        tops = [np.full(stretch.length, math.inf)]
        for kind, shift in shifts.items():
            places = stretch.places[kind]
            tops[0][places] = math.inf if is_bent else -math.inf
            travel = dict(zip(self._names, self._travel[:, places].astype(float), strict=True))
            boxes = {name: _box(column) for name, column in (stretch.slots[kind] | travel).items()}
            for _, top in shift.moving(boxes):
                tops.append(np.full(stretch.length, -math.inf))
                tops[-1][places] = top
        self._tops = np.full((len(tops), stretch.length + 1), math.inf)
        self._tops[:, :-1] = tops

    def clearance(self, component: Component, start: int, most: int) -> int:
        """For how many steps from `start`, up to `most`, no world comes near a break."""
        travel, spans = self._travel[:, start].astype(float).tolist(), component.region.spans
        numbers = [to_float(x) - own for x, own in zip(component.numbers, travel, strict=True)]
        limits = [0.0] * len(self._slopes)
        for row, slopes in enumerate(self._slopes):
            for scale, place, draw in slopes:
                scale *= 1.0 if place is None else numbers[place]
                limits[row] -= _box(scale * to_float(spans[draw][scale > 0]) if draw else scale)[1]
        is_clear = self._tops[:, start : start + most + 1] < np.array(limits)[:, None]
        is_clear[:, -1] = False
        return min(is_clear.argmin(axis=1).tolist())

    def take(self, component: Component, start: int, end: int) -> None:
        numbers, stretch = list(component.numbers), self._stretch
        for kind, shift in self._shifts.items():
            first, last = stretch.places[kind].searchsorted((start, end)).tolist()
            if first == last:
                continue
            component.order += shift.update.end.case.order * (last - first)
            if shift.update.addends:
                variables = {slot: own[first:last] for slot, own in stretch.slots[kind].items()}
                travel = self._travel[:, stretch.places[kind][first:last]]
                travel = (travel - self._travel[:, start, None]).astype(float)
                for name, x, own in zip(self._names, component.numbers, travel, strict=True):
                    variables[name] = to_float(x) + own
                columns = iter(shift.addends(variables))
                for addend in shift.update.addends:
                    addend.add_columns(component, columns, last - first)
            for place, line in shift.lines.items():
                for slot, scale in line.items():
                    numbers[place] += scale * stretch.sum(slot, kind, first, last)
        component.numbers = tuple(numbers)


class Batcher:
    """`usual` has the latest shift that each kind of step has been for each shape."""

    def __init__(self, run: Run, usual: Mapping[tuple[int, Term], Shift]) -> None:
        self._usual, self._stretch = usual, _Stretch(run, 0)
        self._courses: Memo[Hashable, _Course] = Memo(64)

    def take(self, components: Sequence[Component], position: int) -> int:
        """Move them as far as is safe, and tell how far."""
        if position + SHORTEST > self._stretch.start + _LONGEST:
            self._stretch = _Stretch(self._stretch.run, position)
            self._courses.clear()
        start, count, courses = position - self._stretch.start, _LONGEST, []
        for component in components:
            if not all(map(is_rational, component.numbers)):
                return 0
            courses.append(self._course(component))
            if (count := courses[-1].clearance(component, start, count)) < SHORTEST:
                return 0
        for component, course in zip(components, courses, strict=True):
            course.take(component, start, start + count)
        return count

    def _course(self, component: Component) -> _Course:
        stretch, shape, count = self._stretch, component.shape, len(component.numbers)
        shifts = {k: shift for k in stretch.places if (shift := self._usual.get((k, shape)))}
        key = count, *((kind, shift.update) for kind, shift in shifts.items())
        return self._courses.get(key) or self._courses.keep(key, _Course(stretch, shifts, count))


def _exact_sums(numerals: Sequence[str | int | float], floats: Floats) -> _Sums:
    """A float tells a decimal of up to 15 digits. Longer ones add faster than fractions would."""
    units = np.rint(floats * _UNITS)
    if (units / _UNITS == floats).all() and abs(units).max() < 1e15:
        texts = [numeral for numeral in numerals if type(numeral) is str]
        if max(map(len, texts), default=0) <= 15 and "e" not in "".join(texts).lower():
            running = np.append(0, units.astype(np.int64).cumsum())
            return lambda first, last: mpq(running.item(last) - running.item(first), _UNITS)

    @cache
    def sums(first: int, last: int) -> Rational:
        with decimal.localcontext(_UNROUNDED):
            whole = sum(map(decimal.Decimal, map(str, numerals[first:last])), decimal.Decimal())
        return mpq(*whole.as_integer_ratio())

    return sums
