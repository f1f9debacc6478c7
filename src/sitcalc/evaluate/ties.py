"""Tests on a real value that a later exact reading shows to have been ties.

A method decides `x >= 1.5` or `x = 1.5` as if single points did not count. If a gauge then shows
exactly 1.5, that point is all that is left. So the reading is regressed to just before the test,
and made there too. That changes no weight, for the second one then finds an atom, and the test
meets an exact value.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import affine, split
from sitcalc.evaluate.resolving import STAIRS
from sitcalc.memo import kept_on_first
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.operations import Assign, Draw, Observe, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms import FORMULAS, ONE, TRUE, Term, const, postorder, substitute, value_of, var
from sitcalc.terms.names import without_slots
from sitcalc.terms.values import Fault, Rational, is_rational

# Limit: the actions between a test and its reading.
REACH = 64

_JUMPS = (FORMULAS | STAIRS | {"sign", "case"}) - {"not", "and", "or", "implies"}
_DISCRETE = _JUMPS - {"mod", "case"}
_NUDGE = mpq(1, 10**40)
_UNKNOWN = (Fault, Unsuited, LimitExceeded)


class _Pin(NamedTuple):
    """The variable `name` is at `point`. The reading changes `slope` times as fast as it does."""

    name: str
    point: Rational
    slope: Rational


class Tie(NamedTuple):
    """The reading at position `seen` must also be made before the operation `place` at `tested`."""

    seen: int
    tested: int
    place: int
    pin: _Pin


def settled(run: Run, asked: Sequence[Term] = ()) -> Run:
    """With the same weights at its end. `asked` are terms that are tested after every step."""
    if not (found := list(ties(run, asked))):
        return run
    insertions: dict[int, list[tuple[int, _Pin]]] = {}
    for _, position, place, pin in found:
        insertions.setdefault(position, []).append((place, pin))
    steps, order, kinds = list(run.steps), run.order.copy(), dict[Any, int]()
    for position, own in insertions.items():
        if (key := (order[position], *own)) not in kinds:
            operations = list(steps[order[position]].operations)
            for place, pin in sorted(own, reverse=True):
                source = const(pin.slope) * var(pin.name) if abs(pin.slope) != 1 else var(pin.name)
                value = substitute(source, {pin.name: const(pin.point)})
                operations.insert(place, Observe(value, (Branch(TRUE, ONE, source),)))
            kinds[key] = len(steps)
            steps.append(Step(tuple(operations)))
        order[position] = kinds[key]
    return replace(run, steps=steps, order=order).part(slice(None))


def ties(run: Run, asked: Sequence[Term] = ()) -> Iterator[Tie]:
    """In the order of their readings."""
    if not reads_exactly(run):
        return
    reals = _reals(run.steps)
    tests = (test for step in run.steps for op in step.operations for test in _tests(op))
    if all(reals.isdisjoint(test.names) for test in (*tests, *_tests_in(asked))):
        return
    has_reading = np.array([not reals.isdisjoint(_read(step.whole)) for step in run.steps])
    for position in np.flatnonzero(has_reading[run.order]).tolist():
        check_deadline()
        for place, operation in enumerate(run.steps[run.order[position]].operations):
            if (source := _source(operation)) and not reals.isdisjoint(source.names):
                with suppress(*_UNKNOWN):
                    if tie := _earliest(run, position, place, reals, _tests_in(asked)):
                        yield tie


def reads_exactly(run: Run) -> bool:
    return any(_read(step.whole) for step in run.steps)


def _earliest(run: Run, seen: int, end: int, reals: Set[str], asked: list[Term]) -> Tie | None:
    """Follows back the reading at place `end` of position `seen`."""
    reading: Any = run.steps[run.order[seen]].operations[end]
    slots, found = run.slots_at(seen), None
    pin = _regressed(reading.branches[0].source, value_of(reading.value, slots), mpq(1), slots)
    for position in range(seen, max(seen - REACH, -1), -1):
        operations, slots = run.steps[run.order[position]].operations, run.slots_at(position)
        if position < seen and pin and _is_tied(asked, pin, {}, reals):
            found = Tie(seen, position, len(operations), pin)
        for place in reversed(range(end if position == seen else len(operations))):
            operation = operations[place]
            if pin is None:
                return found
            if (source := _source(operation)) and without_slots(source.names) == {pin.name}:
                return None
            if pin.name in operation.writes:
                if any(_may_rest_at(term, pin.point) for term in _values(operation, pin.name)):
                    return None
                if not isinstance(operation, Assign):
                    return found
                pin = _regressed(operation.values[pin.name], pin.point, pin.slope, slots)
            if pin and _is_tied(_tests(operation), pin, slots, reals):
                found = Tie(seen, position, place, pin)
    return found


def _regressed(term: Term, value: Any, slope: Rational, slots: Mapping[str, Any]) -> _Pin | None:
    """If `term` has this value at just one point of one variable, and is straight there."""
    term = substitute(term, {slot: const(number) for slot, number in slots.items()})
    if len(term.names) != 1 or not is_rational(value):
        return None
    (name,), found = term.names, []
    for low, high, (piece,) in split([term], name, -math.inf, math.inf):
        line: Any = affine(piece, name)
        if line is None or not all(map(is_rational, line)) or line == (0, value):
            return None
        if line[0] and low <= (point := (value - line[1]) / line[0]) <= high:
            found.append(_Pin(name, point, slope * line[0]))
    return found[0] if len(found) == 1 else None


def _is_tied(tests: Iterable[Term], pin: _Pin, slots: Mapping[str, Any], reals: Set[str]) -> bool:
    """Whether a test changes at the point, or may do so for some values of discrete variables."""
    for test in tests:
        if test.names & reals == {pin.name}:
            if test.names - slots.keys() != {pin.name}:
                return True
            points = (pin.point + side * _NUDGE for side in (-1, 0, 1))
            around: list[Any] = [value_of(test, {**slots, pin.name: point}) for point in points]
            if len(set(around)) > 1 if test.op != "mod" else abs(around[0] - around[2]) > 1e-20:
                return True
    return False


def _may_rest_at(term: Term, point: Rational) -> bool:
    """A value that is clamped there is an atom, which outweighs all worlds with a tie."""
    if term.op in ("min", "max", "if"):
        return any(_may_rest_at(arg, point) for arg in term.args)
    return bool(term.value == point)


def _values(operation: Operation, name: str) -> list[Term]:
    """What a variable that it writes may be set to, apart from draws of a law."""
    if isinstance(operation, Assign):
        return [operation.values[name]]
    assert isinstance(operation, Draw)
    return [b.source for b in operation.branches if isinstance(b.source, Term)]


def _reals(steps: Sequence[Step]) -> set[str]:
    """The variables that may vary continuously."""
    reals, flows = set[str](), []
    for operation in (own for step in steps for own in step.operations):
        laws: Sequence[Law] = operation.laws if isinstance(operation, Draw) else ()
        if not all(law.family.is_discrete for law in laws):
            reals.update(operation.writes)
        for name in operation.writes:
            nodes = postorder(_values(operation, name), lambda node: node.op not in _DISCRETE)
            flows.append((name, {node.label for node in nodes if node.op == "var"}))
    while new := {name for name, sources in flows if not reals.isdisjoint(sources)} - reals:
        reals |= new
    return reals


@kept_on_first
def _read(step: Step) -> frozenset[str]:
    """The variables in what it reads exactly."""
    sources = filter(None, map(_source, step.operations))
    return without_slots(frozenset[str]().union(*(source.names for source in sources)))


def _source(operation: Operation) -> Term | None:
    """What a sensor without any noise shows."""
    if isinstance(operation, Observe) and len(operation.branches) == 1:
        (branch,) = operation.branches
        if branch.when is TRUE and branch.chance is ONE and isinstance(branch.source, Term):
            return branch.source
    return None


@kept_on_first
def _tests(operation: Operation) -> list[Term]:
    return _tests_in(operation.terms)


def _tests_in(terms: Iterable[Term]) -> list[Term]:
    return [node for node in postorder(terms) if node.op in _JUMPS]
