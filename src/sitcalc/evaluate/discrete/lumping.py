"""Lumps the values of a prior into the stretches that nothing tells apart.

If a variable is only ever compared or rounded, as in `n = G`, `x < 5` or `floor(10 * x)`, each
stretch on which all those tests agree can be one value with the mass of all. That is exact (Kemeny
and Snell's lumpability). For a huge flat prior on the integers, the ends of the stretches are found
by bisection, with interval arithmetic. For a real they are solved for, and the masses come from its
distribution function.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.truncation import is_wide
from sitcalc.evaluate.forms import linear
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.parts import connected
from sitcalc.steps.distributions import Branch, Law, possible
from sitcalc.steps.families import ALL_REALS
from sitcalc.steps.operations import Draw, Observe, Operation, Weigh
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import (
    CONNECTIVES,
    FORMULAS,
    ONE,
    TRUE,
    ZERO,
    Term,
    const,
    postorder,
    substitute,
    var,
)
from sitcalc.terms.arrays import Floats
from sitcalc.terms.names import slots_in, without_slots
from sitcalc.terms.values import is_rational

# Limits: the stretches of an integer and of a real, and the integers that floats must tell apart.
_MOST_STRETCHES, _MOST_REAL_STRETCHES, _LARGEST = 2**14, 2**8, 2**40
# Tolerance: intervals are widened by this, so that no rounding can hide a tie.
_SLACK = 2**-10
# Tolerances: each stretch of a real gets this much more, lest its mass underflow and remove worlds.
# That does not show in a weight whose logarithm is above the second.
_EXTRA_MASS, LEAST_LOG_WEIGHT = const(mpq(1, 10**280)), -590.0
# Tuning: with fewer discrete modes than this, the methods for reals are as quick.
_MANY_MODES = 2**10

_TESTS = FORMULAS - CONNECTIVES
_STAIRS = {"floor": 0, "ceiling": 0, "round": mpq(1, 2)}
_REAL_TESTS = {*_STAIRS, "<", "=<", ">", ">=", "=", "\\="}


def lumped(run: Run, asked: Sequence[Term]) -> Run:
    """With the same answers about the terms `asked`. Raises `Unsuited` if there is no such run."""
    draws = [op for step in run.steps for op in step.operations if isinstance(op, Draw)]
    if reals := list(filter(_is_real, draws)):
        lumps = _of_reals(reals, draws, run, asked)
    else:
        lumps = {draw: _of_integer(draw, run, asked) for draw in draws if is_wide(draw)}
    steps = [Step(tuple(lumps.get(op, op) for op in step.operations)) for step in run.steps]
    pairs = zip(steps, run.steps, strict=True)
    return replace(
        run, steps=[old if new.operations == old.operations else new for new, old in pairs]
    )


def is_worth_lumping(run: Run) -> bool:
    """Whether its reals come with many discrete modes, and no weight can exceed 1."""
    operations = [op for step in run.steps for op in step.operations]
    for op in operations:
        if isinstance(op, Weigh) or (isinstance(op, Observe) and op.density is not ZERO):
            return False
    modes = (_count(op) for op in operations if isinstance(op, Draw) and not _is_real(op))
    return math.prod(modes) > _MANY_MODES


def _count(draw: Draw) -> int:
    """Roughly, of its values."""
    ends = (law.support for law in draw.laws)
    spans: list[Any] = [high and low and (high - low).value for low, high in ends]
    return sum(int(span) + 1 if is_rational(span) else 32 for span in spans) or len(draw.branches)


def _is_real(draw: Draw) -> bool:
    return not all(law.family.is_discrete for law in draw.laws)


def _of_integer(draw: Draw, run: Run, asked: Sequence[Term]) -> Operation:
    law = draw.laws[0]
    if len(draw.branches) > 1 or draw.reads or law.family.name != "discrete_uniform":
        raise _too_many(draw)
    ends: Any = law.support
    low, high = (int(end.value) for end in ends)
    if max(-low, high) > _LARGEST:
        raise _too_many(draw)
    cuts = {low, high + 1}
    for test, rows in _tests([draw], lambda term: term.op in _TESTS, run, asked):
        # Every value is an integer, which no interval shows.
        if test.op not in ("integer", "number") or test.args[0].op != "var":
            slots = dict(zip(slots_in(test.names), np.array(rows, float).T, strict=True))
            cuts.update(_changes(draw, test, slots, low, high))
    stretches = pairwise(sorted(cuts))
    branches = (Branch(TRUE, const(mpq(b - a, high + 1 - low)), const(a)) for a, b in stretches)
    return Draw(draw.name, tuple(branches), axiom=draw.axiom)


def _of_reals(
    reals: list[Draw], draws: list[Draw], run: Run, asked: Sequence[Term]
) -> dict[Operation, Operation]:
    """Variables that may be copies of each other are cut at the same places."""
    named = {var(draw.name): draw for draw in reals}
    copies = [
        frozenset([draw, named[branch.source]])
        for draw in draws
        for branch in draw.branches
        if isinstance(branch.source, Term) and branch.source in named
    ]
    lumps: dict[Operation, Operation] = {}
    for group in set(connected([*copies, *(frozenset([draw]) for draw in reals)]).values()):
        laws = [law for draw in group for law in draw.laws]
        if any(law.family is ALL_REALS or law.family.is_discrete for law in laws):
            raise _too_many(reals[0])
        tests = _tests(list(group), _line, run, asked)
        cuts = sorted({x for test, rows in tests for row in rows for x in _cuts(test, row, laws)})
        if len(cuts) > _MOST_REAL_STRETCHES:
            raise _too_many(reals[0])
        for draw in group:
            branches = (piece for branch in draw.branches for piece in _pieces(branch, cuts))
            lumps[draw] = Draw(draw.name, possible(branches), axiom=draw.axiom)
    return lumps


def _pieces(branch: Branch, cuts: list[mpq]) -> Iterator[Branch]:
    """A point within each stretch stands for it."""
    if not isinstance(law := branch.source, Law):
        yield branch
        return
    outer = [cuts[0] - 2, *cuts, cuts[-1] + 2] if cuts else [mpq(0), mpq(0)]
    ends = [None, *map(const, cuts), None]
    for (low, high), (first, last) in zip(pairwise(ends), pairwise(outer), strict=True):
        is_left, inner = law.within(low, high)
        chance = branch.chance * (inner.kept / law.kept + _EXTRA_MASS)
        yield Branch(branch.when & is_left, chance, const((first + last) / 2))


def _line(test: Term) -> tuple[Term, Term] | None:
    """The slope and the offset of what a test of one real rounds, or compares with 0."""
    if test.op not in _REAL_TESTS or any(isinstance(side.value, str) for side in test.args):
        return None
    (name,) = without_slots(test.names)
    form = linear(test.args[0] - test.args[1] if test.args[1:] else test.args[0], {name})
    slope, offset = form.pop(var(name), ZERO), form.pop(ONE, ZERO)
    return None if form else (slope, offset)


def _cuts(test: Term, numbers: Sequence[Any], laws: Sequence[Law]) -> list[mpq]:
    """Where a test of one real may change, at these numbers of its slots."""
    slots: dict[str, Term] = dict(zip(slots_in(test.names), map(const, numbers), strict=True))
    terms: list[Any] = [substitute(term, slots) for term in _line(test) or ()]
    terms += [end for law in laws for end in law.support if test.op in _STAIRS]
    if not all(term and is_rational(term.value) for term in terms):
        raise Unsuited(f"the places where `{test}` changes are not rational numbers")
    slope, offset, *ends = (term.value for term in terms)
    levels: Iterable[Any] = [0]
    if test.op in _STAIRS:
        # The outermost cuts must lie beyond the support, for the stairs go on past them.
        reached = [int((slope * end + offset) // 1) for end in ends]
        first, last = min(reached) - 1, min(max(reached), min(reached) + _MOST_REAL_STRETCHES) + 1
        levels = (whole + _STAIRS[test.op] for whole in range(first, last + 1))
    return [(level - offset) / slope for level in levels] if slope else []


def _tests(
    draws: Sequence[Draw], suits: Callable[[Term], Any], run: Run, asked: Sequence[Term]
) -> Iterator[tuple[Term, list[tuple[Any, ...]]]]:
    """Each test of one of these priors against numbers, with the different numbers of its slots.

    Nothing else may mention them, except that one may copy another.
    """
    names = {draw.name for draw in draws}

    def is_test(term: Term) -> bool:
        own = without_slots(term.names)
        return len(own) == 1 and own <= names and bool(suits(term))

    def among(terms: Iterable[Term]) -> list[Term]:
        nodes = postorder(terms, lambda term: not (names.isdisjoint(term.names) or is_test(term)))
        if any(node.op == "var" and node.label in names for node in nodes):
            raise _too_many(draws[0])
        return list(filter(is_test, nodes))

    yield from ((test, [()]) for test in among(asked))
    for step, at in zip(run.steps, run.positions, strict=True):
        terms: list[Term] = []
        for op in step.operations:
            if not names.isdisjoint(op.writes) and (op not in draws or run.index[at[0]] != START):
                raise _too_many(draws[0])
            if isinstance(op, Draw) and op in draws:
                # The source of a point comes last among the terms of its branch.
                copies = (b.terms[:-1] if _is_copy(b, names) else b.terms for b in op.branches)
                terms += [term for own in copies for term in own]
            elif not names.isdisjoint(op.reads):
                terms += op.terms
        yield from ((test, run.distinct(slots_in(test.names), at)[0]) for test in among(terms))


def _is_copy(branch: Branch, names: set[str]) -> bool:
    return (
        isinstance(branch.source, Term)
        and branch.source.op == "var"
        and branch.source.names <= names
    )


def _changes(draw: Draw, test: Term, slots: dict[str, Floats], low: int, high: int) -> list[int]:
    """Each value at which the test may differ from the value before, for some of the numbers."""
    function, found = IntervalFunction([test]), []
    rows = np.arange(max(map(len, slots.values()), default=1))
    lows, highs = np.full(len(rows), low), np.full(len(rows), high)
    while len(rows):
        check_deadline()
        box = {slot: (numbers[rows], numbers[rows]) for slot, numbers in slots.items()}
        ((least, most),) = function(box | {draw.name: (lows - _SLACK, highs + _SLACK)})
        is_open, is_short = least != most, highs - lows <= 1
        found += highs[is_open & is_short].tolist()
        rows, lows, highs = (each[is_open & ~is_short] for each in (rows, lows, highs))
        middles = (lows + highs) // 2
        rows, lows, highs = np.tile(rows, 2), np.r_[lows, middles], np.r_[middles, highs]
        if len(rows) + len(found) > _MOST_STRETCHES:
            raise _too_many(draw)
    return found


def _too_many(draw: Draw) -> Unsuited:
    if _is_real(draw) or not draw.laws:
        return Unsuited(f"`{draw.name}` varies continuously")
    return Unsuited(f"`{draw.laws[0].family.name}` has too many values to list")
