"""Taking components through the steps of a run."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from sitcalc.evaluate.block import Unsuited, faulty, forbidden, no_world
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.integration.regions import Region
from sitcalc.evaluate.quadrature.integration.weights import WeightFunction
from sitcalc.evaluate.quadrature.piecewise.components import (
    Component,
    merged,
    shape_of,
    share_curves,
)
from sitcalc.evaluate.quadrature.piecewise.moves import MOST_COMPONENTS, Forbidden, too_many_draws
from sitcalc.evaluate.quadrature.piecewise.plans import Care
from sitcalc.evaluate.quadrature.piecewise.programs import program
from sitcalc.evaluate.quadrature.piecewise.segments import Segments, segments_of
from sitcalc.evaluate.roots import TooManyPieces
from sitcalc.evaluate.weights import EPSILON
from sitcalc.steps.operations import Forbid, Operation
from sitcalc.steps.step import Run
from sitcalc.terms.values import Fault, Rational, exact

# Tolerance: after so many steps of single components the weights are scaled back to 1, so that
# their logarithms keep their digits.
_TIDYING = 512
# Tuning: so many sets that moves have cut off are merged together.
_UNMERGED = 5
# Limits: what a step costs in one component, in the units of `Effort`; and the total size of all
# shapes.
_COMPONENT_COST, _MOST_SHAPES = 5000, 20_000


class Limits(NamedTuple):
    """The most real draws in a component at once, sums in its weights, and components."""

    draws: int
    sums: int
    components: int = MOST_COMPONENTS


class State(NamedTuple):
    """All weights are times exp(`scale`); `turnover` is the sum of the sizes of its changes.

    It `is_exact` if any steps so far were ill-conditioned.
    """

    components: list[Component]
    scale: float = 0.0
    turnover: float = 0.0
    sums: int = 0
    is_cut_off: bool = False
    is_exact: bool = False


def start() -> State:
    return State([Component(shape_of({}), (), Region({}), WeightFunction())])


def walk(
    state: State, run: Run, limits: Limits, effort: Effort, care: Care, batching: bool
) -> State:
    """The state after `run`. Raises `Stopped`, and must be called with numpy's warnings off."""
    segments = segments_of(run) if batching and not care.is_exact else None
    try:
        return _Walk(state, run, limits, effort, care, is_trimming=False).finish(segments)
    except TooManyPieces:
        state = state._replace(is_cut_off=True)
        return _Walk(state, run, limits, effort, care, is_trimming=True).finish(segments)


def trimmed(components: list[Component], effort: Effort) -> list[Component]:
    return [part for component in components for part in component.trimmed(effort)]


class _Rationals(dict[str | int | float, Rational]):
    def __missing__(self, numeral: str | int | float) -> Rational:
        return self.setdefault(numeral, exact(numeral))


class _Walk:
    def __init__(
        self, state: State, run: Run, limits: Limits, effort: Effort, care: Care, is_trimming: bool
    ) -> None:
        self._run, self._limits, self._effort = run, limits, effort
        self._programs = [program(step, care) for step in run.steps]
        self._is_trimming, self._rationals = is_trimming, _Rationals()
        self._components = [component.copy() for component in state.components]
        _, self._scale, self._turnover, self._sums, self._is_cut_off, *_ = state
        self._due, self._tidy_count = _TIDYING, len(self._components)

    def finish(self, segments: Segments | None) -> State:
        position, length = 0, len(self._run)
        while position < length:
            start, end = position, length
            if segments:
                start, end = segments.take(self._components, position)
            if start > position:
                self._tidy()
            self._step(slice(start, end))
            position = end
        self._tidy()
        for component in self._components:
            component.weight.seal()
            # Each step may round the slope and the curvature of a quadratic the same way.
            component.weight.error += 2 * EPSILON * length * bool(component.region.spans)
        turnover = self._turnover + length
        return State(self._components, self._scale, turnover, self._sums, self._is_cut_off)

    def _step(self, positions: slice) -> None:
        run, rational = self._run, self._rationals.__getitem__
        kinds, firsts = run.order[positions].tolist(), run.first[positions].tolist()
        for position, kind, first in zip(itertools.count(positions.start), kinds, firsts):
            own, settled = self._programs[kind], len(self._components)
            numerals = run.numerals.items[first : first + own.width]
            rationals = (*map(rational, numerals),) if own.is_exact else ()
            floats = [*map(float, numerals)]
            for operation, carry, is_draw in own.carriers:
                try:
                    if self._is_trimming:
                        self._components = trimmed(self._components, self._effort)
                    self._components = carry(self._components, rationals, floats)
                except (Forbidden, Fault, ArithmeticError, RecursionError) as trouble:
                    raise _explained(trouble, run, position, operation) from None
                if not self._components:
                    if self._is_cut_off:
                        raise Unsuited("any worlds that are left were cut off as too unlikely")
                    raise no_world(run, position, operation)
                if is_draw:
                    self._check()
            self._due -= settled
            if len(self._components) > settled:
                share_curves(self._components)
            if (
                self._due < 0
                or len(self._components) > self._tidy_count + _UNMERGED * own.is_certain
            ):
                self._tidy()
        if len(self._components) > self._tidy_count:
            self._tidy()

    def _check(self) -> None:
        components, limits = self._components, self._limits
        shapes = sum(len(shape.args) for shape in {component.shape for component in components})
        self._effort.spend(_COMPONENT_COST * max(len(components) - _TIDYING // 2, 0))
        if len(components) > limits.components or self._sums > limits.sums or shapes > _MOST_SHAPES:
            raise Unsuited("there are too many discrete cases beside the real values")
        for component in components:
            self._is_cut_off |= component.is_fringe
            if len(component.region.spans) > limits.draws:
                component.integrate_idle(self._effort)
                if len(component.region.spans) > limits.draws:
                    raise too_many_draws(limits.draws)

    def _tidy(self) -> None:
        self._components, sums = merged(self._components, self._effort)
        self._turnover += max(
            component.weight.recentre(component.region) for component in self._components
        )
        top = -min((component.order, -component.weight.log) for component in self._components)[1]
        if math.isfinite(top):
            for component in self._components:
                component.weight.log -= top
            self._scale, self._turnover = self._scale + top, self._turnover + abs(top)
        self._sums, self._due = self._sums + sums, _TIDYING
        self._tidy_count = len(self._components)
        self._check()


def _explained(trouble: Exception, run: Run, position: int, operation: Operation) -> Exception:
    if isinstance(trouble, Forbidden) and isinstance(operation, Forbid):
        return forbidden(run, position, operation, *trouble.args)
    if isinstance(trouble, Fault):
        return faulty(run, position, operation, trouble)
    return Unsuited("a number or a term is too large")
