"""Taking sets of worlds through the steps of a run."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited, faulty, forbidden, no_world
from sitcalc.evaluate.integration.integrand import Effort
from sitcalc.evaluate.integration.regions import Region
from sitcalc.evaluate.integration.weights import Weight
from sitcalc.evaluate.operations import Forbid, Operation
from sitcalc.evaluate.piecewise.moves import MOST_WORLDS, Forbidden
from sitcalc.evaluate.piecewise.programs import Program, program
from sitcalc.evaluate.piecewise.worlds import World, merged, shape_of
from sitcalc.evaluate.roots import TooManyPieces
from sitcalc.evaluate.steps import Run
from sitcalc.limits import check_deadline
from sitcalc.values import Fault

# After so many steps of single worlds the weights are scaled back to 1, so that their logarithms
# keep their digits.
_TIDYING = 512
# What a step costs in one world, in the units of `Effort`; and the total size of all shapes.
_WORLD_COST, _MOST_SHAPES = 5000, 20_000


class Limits(NamedTuple):
    """The most real draws in a world at once, sums in its weights, and sets of worlds."""

    draws: int
    sums: int
    worlds: int = MOST_WORLDS


class State(NamedTuple):
    """All weights are times exp(`scale`); `turnover` is the sum of the sizes of its changes."""

    worlds: list[World]
    scale: float = 0.0
    turnover: float = 0.0
    sums: int = 0
    is_cut_off: bool = False


def start() -> State:
    return State([World(shape_of({}), (), Region({}), Weight())])


def walk(state: State, run: Run, limits: Limits, effort: Effort) -> State:
    """The state after `run`. Raises `Stopped`, and must be called with numpy's warnings off."""
    try:
        return _walk(state, run, limits, effort, is_trimming=False)
    except TooManyPieces:
        return _walk(state._replace(is_cut_off=True), run, limits, effort, is_trimming=True)


def trimmed(worlds: list[World], effort: Effort) -> list[World]:
    return [part for world in worlds for part in world.trimmed(effort)]


def _walk(state: State, run: Run, limits: Limits, effort: Effort, is_trimming: bool) -> State:
    worlds = [world.copy() for world in state.worlds]
    programs = list(map(program, run.steps))
    tasks = [(own.carriers, _slots(run, own, kind)) for kind, own in enumerate(programs)]
    settled, due = len(worlds), _TIDYING
    for position, (carriers, slots) in enumerate(map(tasks.__getitem__, run.order.tolist())):
        exact, floats = next(slots)
        for operation, carry, is_draw in carriers:
            try:
                worlds = carry(trimmed(worlds, effort) if is_trimming else worlds, exact, floats)
            except (Forbidden, Fault, ArithmeticError, RecursionError) as trouble:
                raise _explained(trouble, run, position, operation) from None
            if not worlds:
                if state.is_cut_off:
                    raise Unsuited("any worlds that are left were cut off as too unlikely")
                raise no_world(run, position, operation)
            if is_draw:
                state = _checked(state._replace(worlds=worlds), limits, effort)
        due -= settled
        if due < 0 or len(worlds) > settled:
            state = _tidied(state._replace(worlds=worlds), limits, effort)
            worlds, due = state.worlds, _TIDYING
        settled = len(worlds)
    state = _tidied(
        state._replace(worlds=worlds, turnover=state.turnover + len(run)), limits, effort
    )
    for world in state.worlds:
        world.weight.seal()
    return state


def _explained(trouble: Exception, run: Run, position: int, operation: Operation) -> Exception:
    if isinstance(trouble, Forbidden) and isinstance(operation, Forbid):
        return forbidden(run, position, operation, *trouble.args)
    if isinstance(trouble, Fault):
        return faulty(run, position, operation, trouble)
    return Unsuited("a number or a term is too large")


def _slots(run: Run, own: Program, kind: int) -> Iterator[Any]:
    """For each position of one step: the slots that it needs exactly, and all as floats."""
    exact, every = own.slots
    if not every:
        return itertools.repeat(((), ()))
    positions = run.positions[kind] if len(run) > 1 else np.zeros(1, np.intp)
    floats = zip(*(run.floats(slot, positions).tolist() for slot in every), strict=True)
    if not exact:
        return zip(itertools.repeat(()), floats)
    rows, codes = run.distinct(exact, positions)
    return zip(map(rows.__getitem__, codes.tolist()), floats, strict=True)


def _checked(state: State, limits: Limits, effort: Effort) -> State:
    check_deadline()
    shapes = sum(len(shape.args) for shape in {world.shape for world in state.worlds})
    effort.spend(_WORLD_COST * max(len(state.worlds) - _TIDYING // 2, 0))
    if len(state.worlds) > limits.worlds or state.sums > limits.sums or shapes > _MOST_SHAPES:
        raise Unsuited("there are too many discrete cases beside the real values")
    for world in state.worlds:
        if len(world.region.spans) > limits.draws:
            world.integrate_idle(effort)
            if len(world.region.spans) > limits.draws:
                raise Unsuited("there are too many real draws")
    has_fringe = any(world.is_fringe for world in state.worlds)
    return state._replace(is_cut_off=True) if has_fringe else state


def _tidied(state: State, limits: Limits, effort: Effort) -> State:
    worlds, sums = merged(state.worlds, effort)
    fewest = min(world.densities for world in worlds)
    top = max(world.weight.log for world in worlds if world.densities == fewest)
    shift = top if math.isfinite(top) else 0.0
    for world in worlds:
        world.weight.log -= shift
    scale, turnover = state.scale + shift, state.turnover + abs(shift)
    return _checked(
        State(worlds, scale, turnover, state.sums + sums, state.is_cut_off), limits, effort
    )
