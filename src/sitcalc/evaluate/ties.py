"""Tests on a real value that a later exact reading shows to have been ties.

A method decides `x >= 1.5` or `x = 1.5` as if single points did not count. If a gauge then shows
exactly 1.5, that point is all that is left. So the reading is regressed to just before the test,
and made there too. That changes no weight, for the second one then finds an atom, and the test
meets an exact value. A reading cannot go back past a draw, so a tie behind one is refused.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter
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
from sitcalc.steps.families import less
from sitcalc.steps.operations import Assign, Draw, Observe, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms import (
    CONNECTIVES,
    FORMULAS,
    ONE,
    TRUE,
    Term,
    const,
    postorder,
    substitute,
    value_of,
    var,
)
from sitcalc.terms.names import without_slots
from sitcalc.terms.values import Fault, Rational, is_rational

# Limits: the actions between a test and its reading, in a tracker or where the reading grows as it
# is regressed; and the outcomes of the draws among them.
REACH, _MOST_OUTCOMES = 64, 64

_JUMPS = (FORMULAS | STAIRS | {"sign", "case"}) - CONNECTIVES
_DISCRETE = _JUMPS - {"mod", "case"}
_NUDGE = mpq(1, 10**40)
_UNKNOWN = (Fault, Unsuited, LimitExceeded)


class _Reading(NamedTuple):
    """`source` is seen to be `value`. If that is solved, its one variable is at `point`.

    It has passed a draw if it `is_stuck`, and `is_tied` if it has met a tie since then.
    """

    source: Term
    value: Term
    point: Rational | None = None
    is_stuck: bool = False
    is_tied: bool = False


class Tie(NamedTuple):
    """The reading at position `seen` must also be made before the operation `place` at `tested`."""

    seen: int
    tested: int
    place: int
    reading: _Reading


class _Undecided(Exception):
    """A tie lies behind a draw."""


def settled(run: Run, asked: Sequence[Term] = ()) -> Run:
    """With the same weights at its end. `asked` are terms that are tested after every step."""
    if not (found := list(ties(run, asked))):
        return run
    insertions: dict[int, list[tuple[int, _Reading]]] = {}
    for _, position, place, reading in found:
        insertions.setdefault(position, []).append((place, reading))
    steps, order, kinds = list(run.steps), run.order.copy(), dict[Any, int]()
    for position, own in insertions.items():
        if (key := (order[position], *own)) not in kinds:
            operations = list(steps[order[position]].operations)
            for place, (source, value, *_) in sorted(own, key=itemgetter(0), reverse=True):
                operations.insert(place, Observe(value, (Branch(TRUE, ONE, source),)))
            kinds[key] = len(steps)
            steps.append(Step(tuple(operations)))
        order[position] = kinds[key]
    return replace(run, steps=steps, order=order).part(slice(None))


def ties(run: Run, asked: Sequence[Term] = ()) -> Iterator[Tie]:
    """In the order of their readings."""
    if not reads_exactly(run):
        return
    reals, asked_tests = _reals(run.steps), _tests_in(asked)
    tests = (test for step in run.steps for op in step.operations for test in _tests(op))
    if all(reals.isdisjoint(test.names) for test in (*tests, *asked_tests)):
        return
    has_reading = np.array([not reals.isdisjoint(_read(step.whole)) for step in run.steps])
    for position in np.flatnonzero(has_reading[run.order]).tolist():
        check_deadline()
        for place, operation in enumerate(run.steps[run.order[position]].operations):
            if (source := _source(operation)) and not reals.isdisjoint(source.names):
                try:
                    with suppress(*_UNKNOWN):
                        yield from _earliest(run, position, place, reals, asked_tests)
                except _Undecided:
                    raise LimitExceeded(
                        f"action {run.index[position] + 1} reads `{source}` exactly, at a value"
                        " that may lie on the edge of an earlier test. Give the sensor some noise,"
                        " or the test a margin"
                    ) from None


def reads_exactly(run: Run) -> bool:
    return any(_read(step.whole) for step in run.steps)


def _earliest(run: Run, seen: int, end: int, reals: Set[str], asked: list[Term]) -> list[Tie]:
    """Follows back the reading at place `end` of position `seen`, in each way that leads to it."""
    observed: Any = run.steps[run.order[seen]].operations[end]
    known = _known_at(run, seen)
    ways = {_solved(_Reading(known(observed.branches[0].source), known(observed.value)))}
    found: list[Tie] = []

    def meet(tests: Iterable[Term], position: int, place: int) -> None:
        for way in list(ways):
            verdicts = {_is_tied(test, way, reals) for test in tests}
            if way.is_stuck and True in verdicts:
                ways.add(way._replace(is_tied=True))
            elif not way.is_stuck and verdicts - {False}:
                found[:] = [Tie(seen, position, place, way)]

    for position in range(seen, -1, -1):
        check_deadline()
        if seen - position > REACH and any(way.point is None for way in ways):
            break
        operations, known = run.steps[run.order[position]].operations, _known_at(run, position)
        if position < seen:
            meet(asked, position, len(operations))
        for place in reversed(range(end if position == seen else len(operations))):
            operation = operations[place]
            if any(_is_atom(way, operation) for way in ways):
                return []
            ways = {new for way in ways for new in _before(way, operation, known)}
            if not 0 < len(ways) <= _MOST_OUTCOMES:
                return found
            meet(list(map(known, _tests(operation))), position, place)
    if any(way.is_tied for way in ways):
        raise _Undecided
    return found


def _known_at(run: Run, position: int) -> Callable[[Term], Term]:
    slots = {slot: const(number) for slot, number in run.slots_at(position).items()}
    return partial(substitute, bindings=slots)


def _is_atom(way: _Reading, operation: Operation) -> bool:
    """Whether it makes the value that is read exact, so that no test on it is in doubt."""
    if source := _source(operation):
        return way.source.names == without_slots(source.names)
    written = way.source.names.intersection(operation.writes) if way.point is not None else ()
    return any(_may_rest_at(t, way.point) for name in written for t in _values(operation, name))


def _before(
    way: _Reading, operation: Operation, known: Callable[[Term], Term]
) -> Iterator[_Reading]:
    """The reading, regressed through each outcome that does not draw its real value afresh."""
    outcomes: list[Mapping[str, Term]] = []
    if way.source.names.isdisjoint(operation.writes):
        yield way
    elif isinstance(operation, Assign):
        outcomes = [{name: known(term) for name, term in operation.values.items()}]
    elif isinstance(operation, Draw):
        if way.is_tied and any(branch.is_continuous for branch in operation.branches):
            raise _Undecided
        values = (value for branch in operation.branches for value in _listed(branch.map(known)))
        outcomes, way = [{operation.name: v} for v in values], way._replace(is_stuck=True)
    for outcome in outcomes:
        if (source := substitute(way.source, outcome)).names:
            yield _solved(way._replace(source=source, point=None))


def _listed(branch: Branch) -> list[Term]:
    """Its values, or the least ones of a count."""
    if isinstance(law := branch.source, Term):
        return [law]
    low, high = law.support
    if not (low and law.family.is_discrete):
        return []
    values = (low + step for step in range(_MOST_OUTCOMES // 2))
    return [value for value in values if not high or less(high, value) is not TRUE]


def _solved(way: _Reading) -> _Reading:
    """As a line, if the value is met at just one point of one variable, on a straight piece."""
    value: Any = way.value.value
    if len(way.source.names) != 1 or not is_rational(value):
        return way
    (name,), found = way.source.names, []
    for low, high, (piece,) in split([way.source], name, -math.inf, math.inf):
        line: Any = affine(piece, name)
        if line is None or not all(map(is_rational, line)) or line == (0, value):
            return way
        if line[0] and low <= (point := (value - line[1]) / line[0]) <= high:
            found.append((const(abs(line[0])), point))
    if len(found) != 1:
        return way
    ((slope, point),) = found
    return way._replace(source=slope * var(name), value=slope * const(point), point=point)


def _is_tied(test: Term, way: _Reading, reals: Set[str]) -> bool | None:
    """Whether a test changes where the reading is met. None if that depends on other values."""
    if not (own := test.names & reals) or own != way.source.names & reals:
        return False
    if way.point is None or test.names != own:
        return None
    points = (way.point + side * _NUDGE for side in (-1, 0, 1))
    around: list[Any] = [value_of(test, dict.fromkeys(own, point)) for point in points]
    return abs(around[0] - around[2]) > 1e-20 if test.op == "mod" else len(set(around)) > 1


def _may_rest_at(term: Term, point: Any) -> bool:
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
    terms = list(operation.terms)
    if isinstance(operation, Observe):
        laws = (branch.source for branch in operation.branches if isinstance(branch.source, Law))
        terms += [law.covers(operation.value) for law in laws]
    return _tests_in(terms)


def _tests_in(terms: Iterable[Term]) -> list[Term]:
    return [node for node in postorder(terms) if node.op in _JUMPS]
