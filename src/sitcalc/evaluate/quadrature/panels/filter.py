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
from sitcalc.evaluate.quadrature.transitions.components import (
    Component,
    Forbidden,
    Later,
    Work,
    World,
    hulls_of,
)
from sitcalc.evaluate.quadrature.transitions.lineage import Change, Descent, Sum
from sitcalc.evaluate.quadrature.transitions.planner import Planner, first_node
from sitcalc.evaluate.quadrature.transitions.program import Program, Task, finish
from sitcalc.evaluate.weights import Weight, total
from sitcalc.steps.operations import Assign, Forbid
from sitcalc.steps.step import Run
from sitcalc.terms import Term, substitute, var
from sitcalc.terms.names import Auxiliary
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
    """Weights are in units of exp(`unit`). If it `is_partial`, some far worlds have no component.

    If it `is_padded`, its components may claim worlds that have no weight, within their error.
    If it `is_traced`, it has the `lineage` of its last step. Use it with numpy's warnings off.
    """

    precision: Precision
    components: Sequence[Component] = (Component({}, {}, Weight(), 0),)
    unit: float = 0.0
    is_partial: bool = False
    is_padded: bool = False
    is_traced: bool = False
    lineage: list[Descent | Sum] = []

    def after(self, run: Run, batching: bool) -> Filter:
        state, position = self, 0
        batcher = Batcher(run, self.precision.depth) if batching else None
        while position < len(run):
            if segment := batcher and batcher.segment(state.components, position):
                unit, is_padded = state.unit + segment.log, state.is_padded or segment.is_padded
                state = state._replace(
                    components=segment.components, unit=unit, is_padded=is_padded
                )
                position += segment.length
            else:
                state = state.step(run, position)
                position += 1
            if segment or position % _CHECKED_EVERY == 0 or position == len(run):
                state = state.checked()
        return state

    @property
    def leading(self) -> list[Component]:
        """Mass outweighs density: the components with the fewest density factors."""
        least = min([component.order for component in self.components])
        return [component for component in self.components if component.order == least]

    @property
    def weight(self) -> Weight:
        return total([component.weight for component in self.leading])

    @property
    def whole_rel_error(self) -> float:
        return self.weight.whole_rel_error

    def asked(self, terms: Sequence[Term], goal: Goal = "values") -> tuple[list[Component], bool]:
        """The leading components after a question, and whether some far worlds have none."""
        work, asked = Work(self.precision, self.components), partial(_question, tuple(terms), goal)
        starts = [
            (asked(component.real, ORIGIN in component.world), component)
            for component in self.leading
        ]
        return _results(work, starts, {}), self.is_partial or work.is_partial

    def step(self, run: Run, position: int) -> Filter:
        """One that narrows a vague belief far from its origin is done again from a new origin."""
        later = self._stepped(run, position)
        for old, (low, high) in hulls_of(later.components).items():
            if (new := origin_near(old + mpq((low + high) / 2), high - low, [old])) != old:
                with suppress(Unsuited):
                    moved = self._measured_from(old, new)
                    later = moved._stepped(run, position)
                    return later._replace(lineage=moved.lineage + later.lineage)
        return later

    def _measured_from(self, old: Rational, new: Rational) -> Filter:
        components, lineage, back = (
            list(self.components),
            list[Descent | Sum](),
            partial(np.add, float(new - old)),
        )
        for place, component in enumerate(components):
            if component.real and component.origin == old:
                components[place] = component.measured_from(new)
                lineage.append(
                    Descent(
                        component, components[place], Change(component.real, component.real, back)
                    )
                )
        return self._replace(components=components, lineage=lineage * self.is_traced)

    def _stepped(self, run: Run, position: int) -> Filter:
        step, work = (
            run.steps[run.order[position]],
            Work(self.precision, self.components, self.is_traced),
        )
        starts = [
            (first_node(step, component.real, component.world), component)
            for component in self.components
        ]
        try:
            components = _results(work, starts, run.slots_at(position))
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
        if not components:
            if is_partial:
                raise TooShallow("only very unlikely worlds are left")
            raise no_world(run, position, step.operations[work.last_loss])
        components, lineage = _undominated(components), work.lineage or []
        return self._replace(components=components, is_partial=is_partial, lineage=lineage)

    def checked(self) -> Filter:
        """The same in units near its weight, unless its error is too large to go on."""
        check_deadline()
        weight = self.weight
        if not weight.rel_error < 0.01 or weight.lost > weight.log + 100:
            raise TooShallow(_OUTLIER, self.precision.depth + weight.lost - weight.log)
        shift = max([component.mass.most for component in self.components])
        if abs(shift) < 32:
            return self
        components = [
            replace(component, mass=component.mass.scaled(-shift)) for component in self.components
        ]
        scaled = [Descent(*pair, None) for pair in zip(self.components, components, strict=True)]
        lineage = [*self.lineage, *scaled] * self.is_traced
        return self._replace(components=components, unit=self.unit + shift, lineage=lineage)


def _results(work: Work, starts: list[tuple[Later, Component]], slots: World) -> list[Component]:
    try:
        for start, component in starts:
            work.begin(start, component, slots)
        return work.results()
    except (Fault, OverflowError, RecursionError) as fault:
        raise Unsuited(str(fault)) from None


@lru_cache(maxsize=128)
def _question(terms: tuple[Term, ...], goal: Goal, real: str | None, has_origin: bool) -> Later:
    if real and has_origin:
        terms = tuple(substitute(term, {real: var(real) + var(ORIGIN)}) for term in terms)
    last = finish({Auxiliary(f"answer {place:06}"): term for place, term in enumerate(terms)})
    tasks = {
        "values": (last,),
        "atoms": (Task("exact", 0, terms), last),
        "weight": (Task("weigh", 0, terms), finish({})),
    }[goal]
    return Planner().later(Program(tasks, (real,) if real else ()))


def _undominated(components: list[Component]) -> list[Component]:
    """A component can never count if its worlds are also in one with fewer density factors."""
    if len({component.order for component in components}) == 1:
        return components
    kept: dict[Hashable, list[Component]] = {}
    for component in sorted(components, key=lambda component: component.order):
        others = kept.setdefault(tuple(component.world.items()), [])
        low, high = _support(component)
        if not any(_support(other)[0] <= low and high <= _support(other)[1] for other in others):
            others.append(component)
    return [component for others in kept.values() for component in others]


def _support(component: Component) -> tuple[float, float]:
    return next((density.support for density in component.reals.values()), (-math.inf, math.inf))
