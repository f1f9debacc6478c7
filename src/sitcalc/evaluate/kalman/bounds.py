"""Finds actions that no world allows, which a Gaussian cannot tell: it has weight everywhere.

An interval is carried for each variable, and for each linear form that a precondition has compared
with a number (set-membership filtering: Jaulin and others, Applied Interval Analysis). An action is
impossible if its condition fails on all of them. They ignore how values depend on each other, so
some impossible actions pass. They are widened for rounding, so no possible one fails.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited, no_world
from sitcalc.evaluate.forms import combined, linear
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.resolving import ORDERS
from sitcalc.memo import kept_on_first
from sitcalc.steps.distributions import Law
from sitcalc.steps.operations import Assign, Draw, Observe, Operation, Require
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply, number_of, postorder, var
from sitcalc.terms.names import without_slots
from sitcalc.terms.values import is_rational, to_float

Interval = tuple[float, float]
Bounds = Mapping[Term, Interval]

# Tolerances: the ends of an interval are moved out by this share of the numbers that went into it,
# each taken to be at least so large, since it may have underflowed.
_SLACK, _TINY = 1e-12, 1e-290
# Tuning: so many steps before a condition are followed. Earlier ones forget what they change.
_FOLLOWED = 64

_ANY = -math.inf, math.inf
_OPPOSITE = {"<": ">=", "=<": ">", ">": "=<", ">=": "<"}


def bounds_after(bounds: Bounds, run: Run) -> Bounds:
    """Raises `NoBelief` for the first action that is found impossible."""
    has_condition = np.array(list(map(_has_condition, run.steps)), bool)[run.order]
    # A short run is a tracker's, whose next action may have a condition.
    end = len(run) if len(run) < _FOLLOWED else len(run) + _FOLLOWED
    ahead = np.append(np.flatnonzero(has_condition), end)
    positions = np.arange(len(run))
    is_near = ahead[np.searchsorted(ahead, positions)] - positions < _FOLLOWED
    box, done = _Box(bounds), 0
    for position in np.flatnonzero(is_near | (run.index == START)).tolist():
        check_deadline()
        box.skip(run, done, position)
        step, done = run.steps[run.order[position]], position + 1
        numbers = run.numerals.floats[run.first[position] :]
        box.slots = {slot: (numbers[slot.place],) * 2 for slot in step.slots}
        for operation in step.operations:
            if not box.admits(_condition(operation), narrows=True):
                raise no_world(run, position, operation)
            box.write(operation)
    box.skip(run, done, len(run))
    return box.bounds


class _Box:
    def __init__(self, bounds: Bounds) -> None:
        self.bounds, self.slots = dict(bounds), dict[str, Interval]()

    def skip(self, run: Run, start: int, end: int) -> None:
        if start < end and self.bounds:
            steps = run.part(slice(start, end)).steps
            self._forget({name for step in steps for op in step.operations for name in op.writes})

    def _forget(self, names: set[str]) -> None:
        self.bounds = {
            term: own for term, own in self.bounds.items() if term.names.isdisjoint(names)
        }

    def write(self, operation: Operation) -> None:
        new: dict[str, Interval] = {}
        if isinstance(operation, Assign):
            new = {name: self.of(term) for name, term in operation.values.items()}
        elif isinstance(operation, Draw):
            lows, highs = zip(*(self._support(b.source) for b in operation.branches), strict=True)
            new = {operation.name: (min(lows), max(highs))}
        self._forget(set(new))
        self.bounds |= {var(name): own for name, own in new.items() if own != _ANY}

    def admits(self, formula: Term, narrows: bool) -> bool:
        """Whether it may hold. If it `narrows`, it is taken to hold from now on."""
        op, args = formula.op, formula.args
        if op in ("and", "or"):
            parts = (self.admits(part, narrows and op == "and") for part in args)
            return all(parts) if op == "and" else any(parts)
        if op == "not" and args[0].op in ORDERS:
            op, args = _OPPOSITE[args[0].op], args[0].args
        if op not in ORDERS:
            return True
        form, scale, rest = _compared(*(args if "<" in op else args[::-1]))
        (low, high), (least, most) = self.of(form), self.of(rest)
        # It says that `form` is below `rest` if `scale` is positive, and else above it.
        below, above = (low, most) if scale > 0 else (least, high)
        if narrows and without_slots(form.names) == form.names:
            self.bounds[form] = (low, min(high, most)) if scale > 0 else (max(low, least), high)
        return below < above or (below == above and "=" in op)

    def _support(self, source: Law | Term) -> Interval:
        low, high = source.support if isinstance(source, Law) else (source, source)
        return (self.of(low) if low else _ANY)[0], (self.of(high) if high else _ANY)[1]

    def of(self, term: Term) -> Interval:
        known = {n: self.slots.get(n) or self.bounds.get(var(n), _ANY) for n in term.names}
        (low, high), (least, most) = self.bounds.get(term, _ANY), _ANY
        with suppress(Unsuited):
            ((least, most),) = _function(term)(known)
        # Where a term cancels, its error is relative to what went in.
        sizes = [abs(end) + _TINY for own in known.values() for end in own]
        sizes += [abs(least), abs(most), _largest_addend(term)]
        slack = _SLACK * max(size for size in sizes if size < math.inf)
        return max(low, float(least) - slack), min(high, float(most) + slack)


@kept_on_first
def _has_condition(step: Step) -> bool:
    return any(without_slots(_condition(operation).names) for operation in step.operations)


@kept_on_first
def _condition(operation: Operation) -> Term:
    """A formula that holds in all the worlds that keep some weight."""
    if isinstance(operation, Observe):
        sources = (branch.source for branch in operation.branches)
        return apply(
            "or", *(s.covers(operation.value) if isinstance(s, Law) else TRUE for s in sources)
        )
    return operation.formula if isinstance(operation, Require) else TRUE


@lru_cache(maxsize=1024)
def _compared(left: Term, right: Term) -> tuple[Term, float, Term]:
    """`left - right` as `scale * (form - rest)`, where multiples of one sum have the same form."""
    parts = linear(gap := left - right, without_slots(gap.names))
    offset = parts.pop(ONE, ZERO)
    scale = parts[min(parts, key=repr)] if parts else ONE
    scale = scale if is_rational(scale.value) and scale is not ZERO else ONE
    form = combined({part: own / scale for part, own in parts.items()})
    return form, to_float(number_of(scale, {})), -offset / scale


def range_of(term: Term) -> Interval:
    """Whatever its variables are."""
    return _Box({}).of(term)


@lru_cache(maxsize=1024)
def _largest_addend(term: Term) -> float:
    parts = (arg.value for node in postorder([term]) if node.op in ("+", "-") for arg in node.args)
    return max((abs(to_float(part)) for part in parts if is_rational(part)), default=0.0)


@lru_cache(maxsize=1024)
def _function(term: Term) -> IntervalFunction:
    return IntervalFunction([term])
