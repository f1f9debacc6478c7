"""A step as linear maps on the vector of a `Grid`, worked out for many positions at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.batches.exponential import Exponential, Laplace, Uniform
from sitcalc.evaluate.quadrature.batches.grid import FLOOR, Convolution, Grid, Moves
from sitcalc.evaluate.quadrature.batches.normal import Normal
from sitcalc.evaluate.quadrature.batches.routes import Drift, Mode, Route
from sitcalc.evaluate.quadrature.densities.mesh import Interval
from sitcalc.evaluate.quadrature.densities.origins import X
from sitcalc.evaluate.quadrature.densities.peaks import (
    BETWEEN_ENDS,
    has_sharp_peak,
    probes,
    with_ends,
)
from sitcalc.evaluate.weights import NOTHING
from sitcalc.steps.families import less
from sitcalc.terms import ZERO, Term, apply, const
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers

# Tuning: by how much, in logarithms, a far cell may be weighed more than the best near entry.
_MOST_FAR = 8.0
# Tolerance: an exponent that differs by more from node to node may hide a peak beside a break.
_STEEPEST = 30.0
# The log of no weight, in an entry that is still taken to have worlds.
_NONE = -1e300

_CONVOLUTIONS: dict[str, Callable[[Grid, Moves], Convolution]] = {
    "normal": Normal,
    "uniform": Uniform,
    "exponential": Exponential,
    "laplace": Laplace,
}
_arrays_of = lru_cache(maxsize=256)(ArrayFunction)
bounds_of = lru_cache(maxsize=256)(IntervalFunction)


class Batch(NamedTuple):
    """Some `positions` of one step, which all take all the `routes`. Slots have a row for each."""

    positions: Integers
    routes: Sequence[Route]
    slots: Mapping[str, Floats]

    def values(self, term: Term) -> Floats:
        return (np.zeros((len(self.positions), 1)) + _arrays_of((term,))(self.slots)[0])[:, 0]

    def part(self, chosen: Any) -> Batch:
        slots = {slot: column[chosen] for slot, column in self.slots.items()}
        return Batch(self.positions[chosen], self.routes, slots)


class Transfer:
    """What a batch does: a sum of ways, each of which weighs the entries and then carries them on.

    At each position the weights are in units of exp(`units`). That is NaN where a weight is 0, has
    no value, is too sharp or favours the far cells.
    """

    def __init__(self, grid: Grid, batch: Batch, reach: float) -> None:
        self.positions, self._far = batch.positions, grid.is_far.nonzero()[0]
        self._panels = grid.panels
        groups = _alike(grid, batch.routes)
        logs = [_logs(grid, routes, batch) for routes in groups]
        units, fars = (
            reduce(np.maximum, (own[:, chosen].max(axis=1) for own in logs))
            for chosen in (~grid.is_far, self._far)
        )
        units = np.where(np.maximum(fars, _NONE / 2) < units + _MOST_FAR, units, math.nan)
        self.units = np.broadcast_to(units, len(self.positions))
        self._moves: list[tuple[Floats, Convolution]] = []
        self._stays: list[tuple[Floats, Integers | slice]] = []
        for own, routes in zip(logs, groups, strict=True):
            weights = np.broadcast_to(_weights(own, units), (len(self.positions), grid.size))
            if isinstance(drift := routes[0].onward, Drift):
                self._moves.append((weights, _convolution(grid, batch, routes, drift, reach)))
            elif offset := _offset(grid, routes[0]):
                self._stays.append((weights, np.roll(np.arange(grid.size), offset)))
            else:
                self._stays.append((weights, slice(None)))
        self.is_move = bool(self._moves)
        self.rel_error = max([move.rel_error for _, move in self._moves], default=0.0)

    def masses(self, vector: Floats, place: int) -> Floats:
        """An entry that has worlds gets at least the `FLOOR`."""
        after: Any = None
        for weights, order in self._stays:
            part = (vector * weights[place])[order]
            after = _plus(after, np.maximum(part, np.sign(part) * FLOOR))
        for weights, move in self._moves:
            part = vector * weights[place]
            floor = move.floor if np.count_nonzero(part) else 0.0
            after = _plus(after, move.carried(part, place, False) + floor)
        return after

    def errors(self, vector: Floats, place: int, fresh: float) -> Floats:
        """Each move loses at most the weight `fresh`, and may bring back what far cells have."""
        after: Any = None
        for weights, order in self._stays:
            after = _plus(after, (vector * weights[place])[order])
        for weights, move in self._moves:
            part = vector * weights[place]
            lost = max(part.take(self._far).tolist()) + fresh
            after = _plus(after, move.carried(part, place, True) + move.anywhere * lost)
        return after

    def missed(self, masses: Floats) -> Floats:
        """The errors of quadrature in the `masses` before each of the first positions."""
        weighed = ((masses * weights[: len(masses)], move) for weights, move in self._moves)
        shares = (move.missed(own.take(self._panels, axis=1)) for own, move in weighed)
        missed = np.zeros(masses.shape)
        missed[:, self._panels] = reduce(np.maximum, shares)[:, :, None]
        return masses * missed


def _plus(earlier: Floats | None, part: Floats) -> Floats:
    return part if earlier is None else earlier + part


def _convolution(
    grid: Grid, batch: Batch, routes: list[Route], drift: Drift, reach: float
) -> Convolution:
    centres, scales = _centres(grid, routes, grid.meshes(batch.positions))
    noise = batch.values(drift.shift), batch.values(drift.spread), drift.landings, reach
    return _CONVOLUTIONS[drift.law](grid, Moves(batch.positions, centres, abs(scales), *noise))


def _alike(grid: Grid, routes: Sequence[Route]) -> list[list[Route]]:
    """Routes that can be carried on together. In each group, an entry has one centre and scale."""
    groups: dict[object, list[Route]] = {}
    centres: dict[tuple[Drift, Mode], dict[tuple[Term, Term], int]] = {}
    for route in routes:
        if isinstance(route.onward, Drift):
            known = centres.setdefault((route.onward, route.source), {})
            key: object = route.onward, known.setdefault((route.centre, route.scale), len(known))
        else:
            key = _offset(grid, route)
        groups.setdefault(key, []).append(route)
    return list(groups.values())


def _offset(grid: Grid, route: Route) -> int:
    assert isinstance(route.onward, Mode)
    return grid.entries[route.onward].start - grid.entries[route.source].start


def _centres(grid: Grid, routes: list[Route], meshes: Integers) -> Floats:
    """Centres and scales, with a row for each mesh; NaN for entries that take no route."""
    centres = np.full((2, len(meshes), grid.size), math.nan)
    for route in routes:
        near = grid.between(route.low, route.high)[0] if route.source.real else slice(1)
        found = _arrays_of((route.centre, route.scale))({X: grid.points[meshes, near]})
        for rows, values in zip(centres, found, strict=True):
            rows[:, grid.entries[route.source]][:, near] = values
    return centres


def _weights(logs: Floats, units: Floats) -> Floats:
    weights = np.maximum(logs - units[:, None], math.log(FLOOR))
    np.exp(weights, out=weights)
    weights[:, logs.max(axis=0) == NOTHING] = 0
    return weights


def _logs(grid: Grid, routes: list[Route], batch: Batch) -> Floats:
    """Of the weights of all entries, in a single row if they are the same at all positions."""
    parts = [
        (grid.entries[route.source].start + entries, logs)
        for route in routes
        for entries, logs in _weighed(grid, route, batch)
    ]
    whole = np.full((max(len(logs) for _, logs in parts), grid.size), NOTHING)
    for entries, logs in parts:
        own = whole[:, entries[0] : entries[1]]
        logs = np.where(np.isfinite(logs), logs, math.nan)
        own[:] = logs if own[0].max() == NOTHING else np.logaddexp(own, logs)
    return whole


def _weighed(grid: Grid, route: Route, batch: Batch) -> Iterator[tuple[Integers, Floats]]:
    """Stretches of the entries of the source, with their logs; for a far cell, a bound."""
    slots = batch.slots
    varying = [terms for terms in route.exponents if X in terms[0].names]
    fixed = [_arrays_of(terms[:1])(slots)[0] for terms in route.exponents if terms not in varying]
    common = sum(fixed, np.zeros((1, 1)))
    if not route.source.real:
        yield np.array([0, 1]), common
        return
    near, far = grid.between(route.low, route.high)
    holds = apply("and", *(less(gap, ZERO) for gap in route.gaps))
    if near.start < near.stop:
        ends = max(float(route.low), grid.window[0]), min(float(route.high), grid.window[1])
        points, logs = with_ends(grid.points[grid.meshes(batch.positions), near], *ends), common
        for terms in varying:
            seen = _arrays_of(terms)({**slots, X: points})
            is_sharp = has_sharp_peak(seen)
            for values in seen if route.gaps else ():
                is_sharp = is_sharp | (abs(np.diff(values)) > _STEEPEST).any(axis=1)
            logs = logs + np.where(is_sharp, math.nan, 0)[:, None] + seen[0][:, BETWEEN_ENDS]
        if route.gaps:
            logs = np.where(
                _arrays_of((holds,))({**slots, X: points[:, BETWEEN_ENDS]})[0], logs, _NONE
            )
        yield np.array([near.start, near.stop]), logs
    for cell in far:
        log = apply("if", holds, apply("+", *(terms[0] for terms in varying)), const(_NONE))
        top = _most(log, grid.far_cells[cell], grid.window, slots)
        yield grid.count + cell + np.array([0, 1]), np.maximum(top + common, _NONE)


def _most(log: Term, cell: Interval, window: Interval, slots: Mapping[str, Floats]) -> Any:
    edges = np.array([[cell[0], *probes(*cell, window[1] - window[0])[1::2], cell[1]]])
    boxes = {slot: (column, column) for slot, column in slots.items()}
    bounds = bounds_of((log,))({**boxes, X: (edges[:, :-1], edges[:, 1:])})[0][1]
    return np.atleast_2d(bounds).max(axis=1, keepdims=True)
