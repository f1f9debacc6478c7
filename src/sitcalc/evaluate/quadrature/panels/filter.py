"""Bayes' filter at one precision: a mixture of exact values, each with an atom or a density.

    p'(x') ∝ likelihood(x') ∫ p(x' | x) p(x) dx

Each value of a density carries a bound on its relative error, and each gap between its panels a
bound on the weight there. Both go through the same moves and likelihoods as the belief.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited, forbidden, no_world
from sitcalc.evaluate.quadrature.batches.segments import Batcher
from sitcalc.evaluate.quadrature.densities.mesh import Precision
from sitcalc.evaluate.quadrature.densities.origins import ORIGIN, origin_near
from sitcalc.evaluate.quadrature.masses import Mass, total
from sitcalc.evaluate.quadrature.transitions.lineage import Change, Descent, Sum
from sitcalc.evaluate.quadrature.transitions.planner import Planner, first_node
from sitcalc.evaluate.quadrature.transitions.program import Program, Task, finish
from sitcalc.evaluate.quadrature.transitions.rows import (
    Forbidden,
    Later,
    Row,
    Work,
    World,
    hulls_of,
)
from sitcalc.steps.operations import Assign, Forbid
from sitcalc.steps.step import Run
from sitcalc.terms import Term, substitute, var
from sitcalc.terms.values import Fault, Rational

# Tuning: after so many steps it is checked that the windows still hold the belief.
_CHECKED_EVERY = 16
_OUTLIER = "a reading is too far from what was expected"

# What a question wants of its terms: their values, those that are exact, or to weigh by them.
Goal = Literal["values", "atoms", "weight"]


class TooShallow(Unsuited):
    """The belief has left the windows. It may take this `depth` to outweigh what lies beyond."""

    def __init__(self, reason: str, depth: float = 0.0) -> None:
        super().__init__(reason)
        self.depth = depth


class Filter(NamedTuple):
    """Weights are in units of exp(`unit`). If it `is_partial`, some far worlds have no row.

    If it `is_padded`, its rows may claim worlds that have no weight, within their error.
    If it `is_traced`, it has the `lineage` of its last step. Use it with numpy's warnings off.
    """

    precision: Precision
    rows: Sequence[Row] = (Row({}, {}, Mass(), 0),)
    unit: float = 0.0
    is_partial: bool = False
    is_padded: bool = False
    is_traced: bool = False
    lineage: list[Descent | Sum] = []

    def after(self, run: Run, batching: bool) -> Filter:
        state, position = self, 0
        batcher = Batcher(run, self.precision.depth) if batching else None
        while position < len(run):
            if segment := batcher and batcher.segment(state.rows, position):
                unit, is_padded = state.unit + segment.log, state.is_padded or segment.is_padded
                state = state._replace(rows=segment.rows, unit=unit, is_padded=is_padded)
                position += segment.length
            else:
                state = state.step(run, position)
                position += 1
            if segment or position % _CHECKED_EVERY == 0 or position == len(run):
                state = state.checked()
        return state

    @property
    def leading(self) -> list[Row]:
        """Mass outweighs density: the rows with the fewest density factors."""
        least = min([row.order for row in self.rows])
        return [row for row in self.rows if row.order == least]

    @property
    def weight(self) -> Mass:
        return total([row.weight for row in self.leading])

    @property
    def whole_rel_error(self) -> float:
        return self.weight.whole_rel_error

    def asked(self, terms: Sequence[Term], goal: Goal = "values") -> tuple[list[Row], bool]:
        """The leading rows after a question, and whether some far worlds have no row."""
        work, asked = Work(self.precision, self.rows), partial(_question, tuple(terms), goal)
        starts = [(asked(row.real, ORIGIN in row.world), row) for row in self.leading]
        return _results(work, starts, {}), self.is_partial or work.is_partial

    def step(self, run: Run, position: int) -> Filter:
        """One that narrows a vague belief far from its origin is done again from a new origin."""
        later = self._stepped(run, position)
        for old, (low, high) in hulls_of(later.rows).items():
            if (new := origin_near(old + mpq((low + high) / 2), high - low, [old])) != old:
                with suppress(Unsuited):
                    moved = self._measured_from(old, new)
                    later = moved._stepped(run, position)
                    return later._replace(lineage=moved.lineage + later.lineage)
        return later

    def _measured_from(self, old: Rational, new: Rational) -> Filter:
        rows, lineage, back = (
            list(self.rows),
            list[Descent | Sum](),
            partial(np.add, float(new - old)),
        )
        for place, row in enumerate(rows):
            if row.real and row.origin == old:
                rows[place] = row.measured_from(new)
                lineage.append(Descent(row, rows[place], Change(row.real, row.real, back)))
        return self._replace(rows=rows, lineage=lineage * self.is_traced)

    def _stepped(self, run: Run, position: int) -> Filter:
        step, work = run.steps[run.order[position]], Work(self.precision, self.rows, self.is_traced)
        starts = [(first_node(step, row.real, row.world), row) for row in self.rows]
        try:
            rows = _results(work, starts, run.slots_at(position))
        except Forbidden as stop:
            if self.is_padded:
                raise TooShallow("it is unclear whether a fault has any weight") from None
            operation = step.operations[stop.place]
            assert isinstance(operation, Forbid)
            earlier = step.operations[: stop.place]
            changed = {name for op in earlier if isinstance(op, Assign) for name in op.writes}
            world = {name: value for name, value in stop.world.items() if name not in changed}
            raise forbidden(run, position, operation, world) from None
        is_partial = self.is_partial or work.is_partial
        if not rows:
            if is_partial:
                raise TooShallow("only very unlikely worlds are left")
            raise no_world(run, position, step.operations[work.last_loss])
        rows, lineage = _undominated(rows), work.lineage or []
        return self._replace(rows=rows, is_partial=is_partial, lineage=lineage)

    def checked(self) -> Filter:
        """The same in units near its weight, unless that is too much in doubt to go on."""
        check_deadline()
        weight = self.weight
        if not weight.doubt < 0.01 or weight.lost > weight.log + 100:
            raise TooShallow(_OUTLIER, self.precision.depth + weight.lost - weight.log)
        shift = max([row.mass.most for row in self.rows])
        if abs(shift) < 32:
            return self
        rows = [replace(row, mass=row.mass.scaled(-shift)) for row in self.rows]
        scaled = [Descent(*pair, None) for pair in zip(self.rows, rows, strict=True)]
        lineage = [*self.lineage, *scaled] * self.is_traced
        return self._replace(rows=rows, unit=self.unit + shift, lineage=lineage)


def _results(work: Work, starts: list[tuple[Later, Row]], slots: World) -> list[Row]:
    try:
        for start, row in starts:
            work.begin(start, row, slots)
        return work.results()
    except (Fault, OverflowError, RecursionError) as fault:
        raise Unsuited(str(fault)) from None


@lru_cache(maxsize=128)
def _question(terms: tuple[Term, ...], goal: Goal, real: str | None, has_origin: bool) -> Later:
    if real and has_origin:
        terms = tuple(substitute(term, {real: var(real) + var(ORIGIN)}) for term in terms)
    last = finish({f"?{place:06}": term for place, term in enumerate(terms)})
    tasks = {
        "values": (last,),
        "atoms": (Task("exact", 0, terms), last),
        "weight": (Task("weigh", 0, terms), finish({})),
    }[goal]
    return Planner().later(Program(tasks, (real,) if real else ()))


def _undominated(rows: list[Row]) -> list[Row]:
    """A row can never count if its worlds are also in one with fewer density factors."""
    if len({row.order for row in rows}) == 1:
        return rows
    kept: dict[Hashable, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.order):
        rivals = kept.setdefault(tuple(row.world.items()), [])
        low, high = _support(row)
        if not any(_support(rival)[0] <= low and high <= _support(rival)[1] for rival in rivals):
            rivals.append(row)
    return [row for rivals in kept.values() for row in rivals]


def _support(row: Row) -> tuple[float, float]:
    return next((density.support for density in row.reals.values()), (-math.inf, math.inf))
