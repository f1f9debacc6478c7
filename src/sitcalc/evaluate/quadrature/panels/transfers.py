"""A step as linear maps on the vector of a `Lattice`, worked out for many positions at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.panels.diffusion import Diffusion
from sitcalc.evaluate.quadrature.panels.lattice import FLOOR, Lattice
from sitcalc.evaluate.quadrature.panels.masses import NOTHING
from sitcalc.evaluate.quadrature.panels.mesh import Interval
from sitcalc.evaluate.quadrature.panels.peaks import BETWEEN_ENDS, has_sharp_peak, probes, with_ends
from sitcalc.evaluate.quadrature.panels.routes import Drift, Mode, Route
from sitcalc.terms import Term
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers

# How much more than the best entry near the belief a far cell may be weighed, as a logarithm.
_MOST_FAR = 8.0

_arrays_of = lru_cache(maxsize=256)(ArrayFunction)
_bounds_of = lru_cache(maxsize=256)(IntervalFunction)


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

    def __init__(self, lattice: Lattice, batch: Batch, reach: float) -> None:
        self.positions, self._far = batch.positions, lattice.is_far.nonzero()[0]
        groups = _alike(lattice, batch.routes)
        logs = [_logs(lattice, routes, batch.slots) for routes in groups]
        units, fars = (
            reduce(np.maximum, (own[:, chosen].max(axis=1) for own in logs))
            for chosen in (~lattice.is_far, self._far)
        )
        self.units = np.where(fars < units + _MOST_FAR, units, math.nan)
        self._moves: list[tuple[Floats, Diffusion]] = []
        self._stays: list[tuple[Floats, Integers | slice]] = []
        for own, routes in zip(logs, groups, strict=True):
            shape = len(self.positions), lattice.size
            weights = np.broadcast_to(_weights(own, self.units), shape)
            if isinstance(drift := routes[0].onward, Drift):
                noise = batch.values(drift.shift), batch.values(drift.deviation)
                move = Diffusion(lattice, _centres(lattice, routes), *noise, drift.landings, reach)
                self._moves.append((weights, move))
            elif offset := _offset(lattice, routes[0]):
                self._stays.append((weights, np.roll(np.arange(lattice.size), offset)))
            else:
                self._stays.append((weights, slice(None)))
        self.is_move = bool(self._moves)
        self.doubt = max([move.doubt for _, move in self._moves], default=0.0)

    def carried(self, vector: Floats, place: int, fresh: float | None = None) -> Floats:
        """`vector` has masses, or has errors and each move loses at most the weight `fresh`."""
        parts = [(vector * weights[place])[order] for weights, order in self._stays]
        for weights, move in self._moves:
            part = vector * weights[place]
            if fresh is None:
                anywhere = FLOOR if np.count_nonzero(part) else 0.0
            else:
                anywhere = max(part.take(self._far).tolist()) + fresh
            parts.append(move.carried(part, place, anywhere))
        return sum(parts[1:], parts[0])

    def missed(self, masses: Floats) -> Floats:
        """The errors of quadrature in the `masses` before each of the first positions."""
        doubts = [move.missed(masses * weights[: len(masses)]) for weights, move in self._moves]
        return masses * reduce(np.maximum, doubts)


def _alike(lattice: Lattice, routes: Sequence[Route]) -> list[list[Route]]:
    """Routes that can be carried on together. In each group, an entry has only one centre."""
    groups: dict[object, list[Route]] = {}
    centres: dict[tuple[Drift, Mode], dict[Term, int]] = {}
    for route in routes:
        if isinstance(route.onward, Drift):
            known = centres.setdefault((route.onward, route.source), {})
            key: object = route.onward, known.setdefault(route.centre, len(known))
        else:
            key = _offset(lattice, route)
        groups.setdefault(key, []).append(route)
    return list(groups.values())


def _offset(lattice: Lattice, route: Route) -> int:
    assert isinstance(route.onward, Mode)
    return lattice.entries[route.onward].start - lattice.entries[route.source].start


def _centres(lattice: Lattice, routes: list[Route]) -> Floats:
    """NaN for the entries that take none of the routes."""
    centres = np.full(lattice.size, math.nan)
    for route in routes:
        real = route.source.real
        near = lattice.between(route.low, route.high)[0] if real else slice(1)
        points = {real: lattice.points[near]} if real else {}
        centres[lattice.entries[route.source]][near] = _arrays_of((route.centre,))(points)[0]
    return centres


def _weights(logs: Floats, units: Floats) -> Floats:
    weights = np.maximum(logs - units[:, None], math.log(FLOOR))
    np.exp(weights, out=weights)
    weights[:, logs.max(axis=0) == NOTHING] = 0
    return weights


def _logs(lattice: Lattice, routes: list[Route], slots: Mapping[str, Floats]) -> Floats:
    """Of the weights of all entries, in a single row if they are the same at all positions."""
    parts = [
        (lattice.entries[route.source].start + entries, logs)
        for route in routes
        for entries, logs in _weighed(lattice, route, slots)
    ]
    whole = np.full((max(len(logs) for _, logs in parts), lattice.size), NOTHING)
    for entries, logs in parts:
        own = whole[:, entries[0] : entries[1]]
        logs = np.where(np.isfinite(logs), logs, math.nan)
        own[:] = logs if own[0].max() == NOTHING else np.logaddexp(own, logs)
    return whole


def _weighed(
    lattice: Lattice, route: Route, slots: Mapping[str, Floats]
) -> Iterator[tuple[Integers, Floats]]:
    """Stretches of the entries of the source, with their logs; for a far cell, a bound."""
    real = route.source.real or ""
    varying = [terms for terms in route.exponents if real in terms[0].names]
    fixed = [_arrays_of(terms[:1])(slots)[0] for terms in route.exponents if terms not in varying]
    common = sum(fixed, np.zeros((1, 1)))
    if not real:
        yield np.array([0, 1]), common
        return
    near, far = lattice.between(route.low, route.high)
    if near.start < near.stop:
        ends = max(float(route.low), lattice.window[0]), min(float(route.high), lattice.window[1])
        points, logs = with_ends(lattice.points[near], *ends)[None], common
        for terms in varying:
            seen = _arrays_of(terms)({**slots, real: points})
            logs = (
                logs
                + np.where(has_sharp_peak(seen), math.nan, 0)[:, None]
                + seen[0][:, BETWEEN_ENDS]
            )
        yield np.array([near.start, near.stop]), logs
    for cell in far:
        tops = [
            _most(terms[0], real, lattice.far_cells[cell], lattice.window, slots)
            for terms in varying
        ]
        yield len(lattice.points) + cell + np.array([0, 1]), np.maximum(sum(tops, common), -1e300)


def _most(
    log: Term, real: str, cell: Interval, window: Interval, slots: Mapping[str, Floats]
) -> Any:
    edges = np.array([[cell[0], *probes(*cell, window[1] - window[0])[1::2], cell[1]]])
    boxes = {slot: (column, column) for slot, column in slots.items()}
    bounds = _bounds_of((log,))({**boxes, real: (edges[:, :-1], edges[:, 1:])})[0][1]
    return np.atleast_2d(bounds).max(axis=1, keepdims=True)
