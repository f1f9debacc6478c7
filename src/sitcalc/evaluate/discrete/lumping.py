"""Lumps the values of a huge flat prior into the stretches that nothing tells apart.

If a variable is only ever compared, as in `n = G` or `n < 5`, each stretch on which all those tests
agree can be one value with the mass of all. That is exact (Kemeny and Snell's lumpability). The
ends of the stretches are found by bisection, with interval arithmetic.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.truncation import is_wide
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.steps.distributions import Branch
from sitcalc.steps.operations import Draw, Operation
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import FORMULAS, TRUE, Term, const, postorder
from sitcalc.terms.arrays import Floats
from sitcalc.terms.names import slots_in, without_slots

# Limits: the stretches of one variable, and the size of its values, which floats must tell apart.
_MOST_STRETCHES, _LARGEST = 2**14, 2**40
# Tolerance: intervals are widened by this, so that no rounding can hide a tie.
_SLACK = 2**-10
_TESTS = FORMULAS - {"not", "and", "or", "implies"}


def lumped(run: Run, asked: Sequence[Term]) -> Run:
    """With the same answers about the terms `asked`. Raises `Unsuited` if there is no such run."""
    steps = []
    for step, at in zip(run.steps, run.positions, strict=True):
        wide = [op for op in step.operations if isinstance(op, Draw) and is_wide(op)]
        if wide and run.index[at[0]] != START:
            raise _too_many(wide[0])
        lumps: dict[Operation, Operation] = {draw: _lumped(draw, run, asked) for draw in wide}
        steps.append(Step(tuple(lumps.get(op, op) for op in step.operations)) if wide else step)
    return replace(run, steps=steps)


def _lumped(draw: Draw, run: Run, asked: Sequence[Term]) -> Draw:
    law = draw.laws[0]
    if len(draw.branches) > 1 or draw.reads or law.family.name != "discrete_uniform":
        raise _too_many(draw)
    ends: Any = law.support
    low, high = (int(end.value) for end in ends)
    if max(-low, high) > _LARGEST:
        raise _too_many(draw)
    cuts = {low, high + 1}
    for test in _tests(draw, asked):
        cuts.update(_changes(draw, test, {}, low, high))
    for step, at in zip(run.steps, run.positions, strict=True):
        if any(draw.name in op.writes and op is not draw for op in step.operations):
            raise _too_many(draw)
        for test in _tests(draw, [term for op in step.operations for term in op.terms]):
            slots = slots_in(test.names)
            numbers = np.unique([run.floats(slot, at) for slot in slots], axis=1) if slots else ()
            cuts.update(_changes(draw, test, dict(zip(slots, numbers, strict=True)), low, high))
    stretches = pairwise(sorted(cuts))
    branches = (Branch(TRUE, const(mpq(b - a, high + 1 - low)), const(a)) for a, b in stretches)
    return Draw(draw.name, tuple(branches), axiom=draw.axiom)


def _tests(draw: Draw, terms: Iterable[Term]) -> list[Term]:
    """The comparisons of the variable with numbers, which must be all that mentions it."""

    def is_test(term: Term) -> bool:
        return term.op in _TESTS and without_slots(term.names) <= {draw.name}

    nodes = postorder(terms, lambda term: draw.name in term.names and not is_test(term))
    if any(node.op == "var" and node.label == draw.name for node in nodes):
        raise _too_many(draw)
    tests = (node for node in nodes if draw.name in node.names and is_test(node))
    # Every value is an integer, which no interval shows.
    return [t for t in tests if t.op not in ("integer", "number") or t.args[0].op != "var"]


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
    return Unsuited(f"`{draw.laws[0].family.name}` has too many values to list")
