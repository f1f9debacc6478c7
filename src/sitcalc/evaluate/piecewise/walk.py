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
from sitcalc.evaluate.operations import Draw, Forbid
from sitcalc.evaluate.piecewise.moves import MOST_WORLDS, Forbidden
from sitcalc.evaluate.piecewise.programs import Program, program
from sitcalc.evaluate.piecewise.worlds import World, merged, shape_of
from sitcalc.evaluate.roots import TooManyPieces
from sitcalc.evaluate.steps import Run
from sitcalc.limits import check_deadline
from sitcalc.values import Fault

# Every so many steps the weights are scaled back to 1, so that their logarithms keep their digits.
_TIDYING = 32


class Limits(NamedTuple):
    """How many real draws a world may have at once, and how many sums its weights may take."""

    draws: int
    sums: int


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
    slots = [_slots(run, own, kind) for kind, own in enumerate(programs)]
    settled = len(worlds)
    for position, kind in enumerate(run.order.tolist()):
        exact, floats = next(slots[kind])
        for operation, carrier in programs[kind].carriers:
            try:
                worlds = trimmed(worlds, effort) if is_trimming else worlds
                worlds = carrier.carry(worlds, exact, floats)
            except Forbidden as offence:
                assert isinstance(operation, Forbid)
                raise forbidden(run, position, operation, *offence.args) from None
            except Fault as fault:
                raise faulty(run, position, operation, fault) from None
            except (ArithmeticError, RecursionError):
                raise Unsuited("a number or a term is too large") from None
            if not worlds:
                if state.is_cut_off:
                    raise Unsuited("the worlds that are left were cut off as too unlikely")
                raise no_world(run, position, operation)
            if type(operation) is Draw:
                state = _checked(state._replace(worlds=worlds), limits, effort)
        if len(worlds) > settled or not position % _TIDYING:
            state = _tidied(state._replace(worlds=worlds), limits, effort)
            worlds = state.worlds
        settled = len(worlds)
    state = _tidied(state._replace(worlds=worlds), limits, effort)
    for world in state.worlds:
        world.weight.seal()
    return state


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
    if len(state.worlds) > MOST_WORLDS or state.sums > limits.sums:
        raise Unsuited("there are too many discrete cases beside the real values")
    for world in state.worlds:
        if len(world.region.spans) > limits.draws:
            world.integrate_idle(effort)
            if len(world.region.spans) > limits.draws:
                raise Unsuited("there are too many real draws")
    return state._replace(is_cut_off=state.is_cut_off or any(w.is_fringe for w in state.worlds))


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
