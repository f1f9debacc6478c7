"""Taking sets of worlds through the steps of a run."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from sitcalc.evaluate.block import Unsuited, faulty, forbidden, no_world
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.integration.regions import Region
from sitcalc.evaluate.quadrature.integration.weights import Weight
from sitcalc.evaluate.quadrature.piecewise.moves import MOST_WORLDS, Forbidden, too_many_draws
from sitcalc.evaluate.quadrature.piecewise.plans import Care
from sitcalc.evaluate.quadrature.piecewise.programs import program
from sitcalc.evaluate.quadrature.piecewise.strides import Strides, strides_of
from sitcalc.evaluate.quadrature.piecewise.worlds import World, merged, shape_of, share_curves
from sitcalc.evaluate.roots import TooManyPieces
from sitcalc.steps.operations import Forbid, Operation
from sitcalc.steps.step import Run
from sitcalc.terms.values import Fault, Rational, exact

# Tolerance: after so many steps of single worlds the weights are scaled back to 1, so that their
# logarithms keep their digits.
_TIDYING = 512
# Tuning: so many sets that moves have cut off are merged together.
_UNMERGED = 5
# Limits: what a step costs in one world, in the units of `Effort`; and the total size of all
# shapes.
_WORLD_COST, _MOST_SHAPES = 5000, 20_000


class Limits(NamedTuple):
    """The most real draws in a world at once, sums in its weights, and sets of worlds."""

    draws: int
    sums: int
    worlds: int = MOST_WORLDS


class State(NamedTuple):
    """All weights are times exp(`scale`); `turnover` is the sum of the sizes of its changes.

    It `is_exact` if any steps so far were ill-conditioned.
    """

    worlds: list[World]
    scale: float = 0.0
    turnover: float = 0.0
    sums: int = 0
    is_cut_off: bool = False
    is_exact: bool = False


def start() -> State:
    return State([World(shape_of({}), (), Region({}), Weight())])


def walk(
    state: State, run: Run, limits: Limits, effort: Effort, care: Care, batching: bool
) -> State:
    """The state after `run`. Raises `Stopped`, and must be called with numpy's warnings off."""
    strides = strides_of(run) if batching and not care.is_exact else None
    try:
        return _Walk(state, run, limits, effort, care, is_trimming=False).finish(strides)
    except TooManyPieces:
        state = state._replace(is_cut_off=True)
        return _Walk(state, run, limits, effort, care, is_trimming=True).finish(strides)


def trimmed(worlds: list[World], effort: Effort) -> list[World]:
    return [part for world in worlds for part in world.trimmed(effort)]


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
        self._worlds = [world.copy() for world in state.worlds]
        _, self._scale, self._turnover, self._sums, self._is_cut_off, *_ = state
        self._due, self._tidy_count = _TIDYING, len(self._worlds)

    def finish(self, strides: Strides | None) -> State:
        position, length = 0, len(self._run)
        while position < length:
            start, end = position, length
            if strides:
                start, end = strides.take(self._worlds, position)
            if start > position:
                self._tidy()
            self._step(slice(start, end))
            position = end
        self._tidy()
        for world in self._worlds:
            world.weight.seal()
        turnover = self._turnover + length
        return State(self._worlds, self._scale, turnover, self._sums, self._is_cut_off)

    def _step(self, positions: slice) -> None:
        run, rational = self._run, self._rationals.__getitem__
        kinds, firsts = run.order[positions].tolist(), run.first[positions].tolist()
        for position, kind, first in zip(itertools.count(positions.start), kinds, firsts):
            own, settled = self._programs[kind], len(self._worlds)
            numerals = run.numerals.items[first : first + own.width]
            rationals = (*map(rational, numerals),) if own.is_exact else ()
            floats = [*map(float, numerals)]
            for operation, carry, is_draw in own.carriers:
                try:
                    if self._is_trimming:
                        self._worlds = trimmed(self._worlds, self._effort)
                    self._worlds = carry(self._worlds, rationals, floats)
                except (Forbidden, Fault, ArithmeticError, RecursionError) as trouble:
                    raise _explained(trouble, run, position, operation) from None
                if not self._worlds:
                    if self._is_cut_off:
                        raise Unsuited("any worlds that are left were cut off as too unlikely")
                    raise no_world(run, position, operation)
                if is_draw:
                    self._check()
            self._due -= settled
            if len(self._worlds) > settled:
                share_curves(self._worlds)
            if self._due < 0 or len(self._worlds) > self._tidy_count + _UNMERGED * own.is_certain:
                self._tidy()
        if len(self._worlds) > self._tidy_count:
            self._tidy()

    def _check(self) -> None:
        worlds, limits = self._worlds, self._limits
        shapes = sum(len(shape.args) for shape in {world.shape for world in worlds})
        self._effort.spend(_WORLD_COST * max(len(worlds) - _TIDYING // 2, 0))
        if len(worlds) > limits.worlds or self._sums > limits.sums or shapes > _MOST_SHAPES:
            raise Unsuited("there are too many discrete cases beside the real values")
        for world in worlds:
            self._is_cut_off |= world.is_fringe
            if len(world.region.spans) > limits.draws:
                world.integrate_idle(self._effort)
                if len(world.region.spans) > limits.draws:
                    raise too_many_draws(limits.draws)

    def _tidy(self) -> None:
        self._worlds, sums = merged(self._worlds, self._effort)
        self._turnover += max(world.weight.recentre(world.region) for world in self._worlds)
        top = -min((world.densities, -world.weight.log) for world in self._worlds)[1]
        if math.isfinite(top):
            for world in self._worlds:
                world.weight.log -= top
            self._scale, self._turnover = self._scale + top, self._turnover + abs(top)
        self._sums, self._due = self._sums + sums, _TIDYING
        self._tidy_count = len(self._worlds)
        self._check()


def _explained(trouble: Exception, run: Run, position: int, operation: Operation) -> Exception:
    if isinstance(trouble, Forbidden) and isinstance(operation, Forbid):
        return forbidden(run, position, operation, *trouble.args)
    if isinstance(trouble, Fault):
        return faulty(run, position, operation, trouble)
    return Unsuited("a number or a term is too large")
