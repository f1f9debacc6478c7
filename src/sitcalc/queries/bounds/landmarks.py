"""Which initial values of a real fluent without a prior can decide a bound.

The extreme priors put their weight on a few points. Between the breaks of the theory's terms all is
smooth, so it is enough to try each break, its two sides and a grid between, and then to refine.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import split
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.families import equal, less
from sitcalc.steps.operations import Assign, Draw, Drop, Observe, Operation
from sitcalc.steps.ranges import outcomes
from sitcalc.steps.step import Run
from sitcalc.terms import TRUE, Term, const, postorder, substitute, var
from sitcalc.terms.values import Rational, is_rational

MAX_COURSES = 2_000

_BESIDE = Rational(1, 10**14)
_LONGEST_DENOMINATOR = 10**15
_GRID = 24
_FAR = [Rational(10) ** power for power in range(-2, 13)]

# The value of each variable, in terms of the real fluent's initial value.
Course = frozenset[tuple[str, Term]]


def landmarks(terms: Iterable[Term], name: str) -> set[Rational]:
    """The breaks of `terms`, and the single points at which an equation in them holds."""
    varying = [term for term in terms if term.names]
    equations = {(node.args[0], other) for node in postorder(varying) for other in _equated(node)}
    marks = {mark for term in varying for mark in _breaks(term, name)}
    for left, right in equations:
        for mark in _breaks(less(left, right), name):
            # Such a break stands in for an irrational one, but the equation does not hold at it.
            if mark.denominator > _LONGEST_DENOMINATOR and _misses(left, right, {name: mark}):
                raise LimitExceeded(
                    f"bounds try only rational values of `{name}`, and `{left} = {right}` holds"
                    f" at another, near {float(mark):.6g}"
                )
            marks.add(mark)
    return marks


def _breaks(term: Term, name: str) -> list[Rational]:
    try:
        return [piece.high for piece in split([term], name, -math.inf, math.inf)[:-1]]
    except Unsuited as reason:
        raise LimitExceeded(f"bounds cannot range over `{name}`: {reason}") from None


def _misses(left: Term, right: Term, world: Mapping[str, Rational]) -> bool:
    values = {name: const(value) for name, value in world.items()}
    return substitute(equal(left, right), values) is not TRUE


def _equated(term: Term) -> list[Term]:
    others = {
        "=": term.args[1:],
        "\\=": term.args[1:],
        "in": term.args[1:],
        "case": term.args[1:-1:2],
    }
    if not term.names or term.args[:1] and not _is_numeric(term.args[0]):
        return []
    return list(filter(_is_numeric, others.get(term.op, ())))


def _is_numeric(term: Term) -> bool:
    return not any(isinstance(outcome.value, str) for outcome in outcomes(term))


def around(breaks: Sequence[Rational], is_whole: bool) -> list[Rational]:
    marks = list(breaks) or [Rational(0)]
    points = {mark + side * _BESIDE for mark in marks for side in (-1, 0, 1)}
    points |= {point for far in _FAR for point in (marks[0] - far, marks[-1] + far)}
    for low, high in pairwise(marks):
        points.update(between(low, high, _GRID))
    if is_whole:
        points = {Rational(rounded(x)) for x in points for rounded in (math.floor, math.ceil)}
    return sorted(points)


def between(low: Rational, high: Rational, count: int) -> list[Rational]:
    return [low + (high - low) * step / count for step in range(1, count)]


def terms_along(run: Run, asked: Sequence[Term], name: str) -> set[Term]:
    """Every term that the run or the question computes, as a function of the start of `name`."""
    seen: set[Term] = set()
    courses: set[Course] = {frozenset()}
    for position, step in enumerate(run):
        check_deadline()
        slots = {slot: const(value) for slot, value in run.slots_at(position).items()}
        for operation in step.operations:
            later: set[Course] = set()
            for course in courses:
                values = dict(course)
                seen.update(substitute(term, values | slots) for term in _deciding(operation))
                later.update(_continued(operation, values, slots, name))
            courses = later
            if len(courses) > MAX_COURSES:
                raise LimitExceeded(
                    f"bounds over `{name}` follow at most {MAX_COURSES:,} courses of events"
                )
    return seen | {substitute(term, dict(course)) for course in courses for term in asked}


def _deciding(operation: Operation) -> Iterable[Term]:
    if isinstance(operation, Observe):
        return operation.mass, operation.density
    return () if isinstance(operation, Assign) else operation.terms


def _continued(
    operation: Operation, values: dict[str, Term], slots: Mapping[str, Term], name: str
) -> Iterator[Course]:
    known = values | dict(slots)
    if isinstance(operation, Draw):
        drawn = operation.map(lambda term: substitute(term, known))
        is_start = drawn.name == name and not drawn.reads
        options = (
            [var(name)] if is_start else [o for b in drawn.branches for o in _options(b, name)]
        )
        yield from (frozenset((values | {drawn.name: option}).items()) for option in options)
        return
    if isinstance(operation, Assign):
        values |= {target: substitute(term, known) for target, term in operation.values.items()}
    dropped = operation.names if isinstance(operation, Drop) else ()
    yield frozenset(item for item in values.items() if item[0] not in dropped)


def _options(branch: Branch, name: str) -> list[Term]:
    law = branch.source
    if not isinstance(law, Law):
        return [law]
    ends: list[Any] = [end and end.value for end in law.support]
    low, high = ends
    if not (law.family.is_discrete and is_rational(low) and is_rational(high)):
        raise LimitExceeded(
            f"bounds over the real `{name}`, which has no prior, need all that it is coupled to"
            f" to have finitely many outcomes, and `{law.family.name}` has not"
        )
    return [const(value) for value in range(int(low), min(int(high), int(low) + MAX_COURSES) + 1)]
