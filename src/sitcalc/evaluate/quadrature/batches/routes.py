"""The ways through the nodes of a step, for all the positions at which it is done at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import polynomial
from sitcalc.evaluate.forms import linear
from sitcalc.evaluate.quadrature.densities.density import End
from sitcalc.evaluate.quadrature.densities.origins import ORIGIN, collected, exact_sums
from sitcalc.evaluate.quadrature.transitions import nodes
from sitcalc.evaluate.quadrature.transitions.components import Later, World
from sitcalc.evaluate.quadrature.transitions.motions import Finish, Mixing
from sitcalc.evaluate.quadrature.transitions.nodes import ground, number
from sitcalc.evaluate.quadrature.transitions.planner import first_node
from sitcalc.evaluate.quadrature.transitions.program import is_drawn
from sitcalc.evaluate.quadrature.transitions.switches import line
from sitcalc.steps.step import Run
from sitcalc.terms import (
    ONE,
    TRUE,
    ZERO,
    Term,
    apply,
    const,
    names_in,
    postorder,
    replace,
    substitute,
    value_of,
    var,
)
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers
from sitcalc.terms.names import Auxiliary, without_slots
from sitcalc.terms.values import Rational, Value, to_float

# Tuning: a move on a ring may go round it this often.
_TURNS = 1


class Shape(NamedTuple):
    """Of a standard law: its `ends`, its `deviation`, and that of a normal with such a `tail`."""

    ends: tuple[int, ...]
    deviation: float
    tail: float


# The standard laws that have a convolution.
LAWS = {
    "normal": Shape((), 1.0, 1.0),
    "uniform": Shape((0, 1), 12**-0.5, 0.1),
    "exponential": Shape((0,), 1.0, 4.0),
}


class Mode(NamedTuple):
    """The exact values of a component, and the name of its real. An atom has none."""

    values: tuple[tuple[str, Value], ...]
    real: str | None

    @staticmethod
    def of(world: World, real: str | None) -> Mode:
        return Mode(tuple(sorted(world.items())), real)


class Landing(NamedTuple):
    """A move that ends at x between `low` and `high` leads to `mode`, at `offset + slope * x`.

    With no mode, it is not followed.
    """

    low: End
    high: End
    mode: Mode | None
    offset: End = mpq(0)
    slope: End = mpq(1)


class Drift(NamedTuple):
    """A term of the real, plus `shift + spread * noise`. The two terms here have only slots."""

    shift: Term
    spread: Term
    law: str
    landings: tuple[Landing, ...]


class Route(NamedTuple):
    """At `places` among the positions of a step, the part of `source` from `low` to `high` goes on.

    It is weighed by the first of each of `exponents`, and has `order` more density factors. It goes
    `onward` to a mode in which its real stays as it is, or by a drift from `centre`, whose spread
    is times `scale`. A route with nowhere to go needs the work of a `Filter`.
    """

    source: Mode
    places: Integers
    low: End
    high: End
    exponents: tuple[tuple[Term, ...], ...] = ()
    order: int = 0
    onward: Mode | Drift | None = None
    centre: Term = ZERO
    scale: Term = ONE


class _Noise(NamedTuple):
    """One of a standard `law`, times the exponential of `log`, as after a reading of it."""

    name: str
    law: str
    log: Term = ZERO


class Router:
    """Finds the routes through one of the steps of a run, for reals measured from `origin`.

    `slots` has a column for each number of the action, and for each sum of those that the routes
    need to be exact.
    """

    def __init__(self, run: Run, kind: int, origin: Rational) -> None:
        self._step, self._positions, self._origin = run.steps[kind], run.positions[kind], origin
        self.slots: dict[str, Floats] = {
            slot: run.floats(slot, self._positions)[:, None] for slot in self._step.slots
        }
        self._sums: dict[Term, Term] = {}
        self._column = cache(partial(run.exact, positions=self._positions))
        self._choices: dict[tuple[Term, bytes], Mapping[Value, Integers]] = {}

    def routes(self, source: Mode, low: End, high: End) -> list[Route]:
        """There are none from a mode that can only come up elsewhere, as it lacks a variable."""
        world = dict(source.values)
        start = first_node(self._step, source.real, world)
        if not all(map(is_drawn, without_slots(start.names) - {*world, source.real})):
            return []
        route = Route(source, np.arange(len(self._positions)), low, high)
        return list(self._via(start, route, world, None))

    def _via(self, at: Later, route: Route, world: World, noise: _Noise | None) -> Iterator[Route]:
        try:
            yield from self._from(at, route, world, noise)
        except Unsuited:
            yield route

    def _from(self, at: Later, route: Route, world: World, noise: _Noise | None) -> Iterator[Route]:
        real = route.source.real
        match node := at.node:
            case nodes.Fork():
                for way in node.ways:
                    yield from self._via(way, route, world, noise)
            case nodes.Choose():
                for value, places in self._chosen(ground(node.key, world), route.places).items():
                    part = route._replace(places=places)
                    yield from self._via(node.way(value), part, world, noise)
            case nodes.Cut() if node.name == real:
                for low, high, way in _stretches(node, world, route.low, route.high):
                    yield from self._via(way, route._replace(low=low, high=high), world, noise)
            case nodes.Spread() if node.law.family.name in LAWS and not noise:
                noise = _Noise(node.name, node.law.family.name)
                yield from self._via(node.onward, route, world, noise)
            case nodes.Scale():
                logs = tuple(self._on_floats(ground(term, world)) for term in node.logs)
                route = route._replace(order=route.order + (node.task.kind == "density"))
                if noise and node.name == noise.name:
                    noise = noise._replace(log=noise.log + logs[0])
                else:
                    route = route._replace(exponents=(*route.exponents, logs))
                yield from self._via(node.onward, route, world, noise)
            case Mixing() if noise and node.source == real and node.mix.proviso is TRUE:
                yield self._drifting(node, route, world, noise)
            case Finish() if not noise and node.real == real:
                landing = _landing(node, world, route.low, route.high, self._origin)
                yield route._replace(onward=landing.mode if landing[3:] == (0, 1) else None)
            case _:
                yield route

    def _chosen(self, key: Term, places: Integers) -> Mapping[Value, Integers]:
        """The places at which `key` has each of its values."""
        if not key.names:
            return {value_of(key, {}): places}
        if (found := self._choices.get((key, places.tobytes()))) is None:
            columns = {slot: self._column(slot) for slot in key.names}
            listed: dict[Value, list[int]] = {}
            for place in places.tolist():
                slots = {slot: column[place] for slot, column in columns.items()}
                listed.setdefault(value_of(key, slots), []).append(place)
            found = {value: np.array(own) for value, own in listed.items()}
            self._choices[key, places.tobytes()] = found
        return found

    def _drifting(self, node: Mixing, route: Route, world: World, noise: _Noise) -> Route:
        mean, deviation, log = _completed(noise)
        real, origin = route.source.real, self._origin
        # Atoms and densities share the constant of a move, and so its convolution.
        constant = linear(node.mix.term, node.mix.term.names).get(ONE, ZERO)
        straight = line(ground(node.mix.term - constant - const(origin), world), noise.name)
        assert straight
        drift, spread = straight[0] + straight[1] * mean, straight[1] * deviation
        parts = linear(drift, {name for name in drift.names if name != real})
        centre = ground(parts.pop(ONE, ZERO), {})
        shift = apply("+", constant, *(part * scale for part, scale in parts.items()))
        if noise.law == "normal" and spread.names == {real}:
            route, spread = route._replace(scale=self._on_floats(spread)), ONE
        if real in shift.names | spread.names:
            return route
        if noise.law != "normal" and real and centre is not var(real):
            return route
        way, world = node.ways[origin != 0], {**world, node.origin: origin}
        landings = tuple(_landings(way, world, -math.inf, math.inf, origin))
        exponents = route.exponents if log is ZERO else (*route.exponents, (log,))
        onward = Drift(shift, spread, noise.law, landings)
        return route._replace(exponents=exponents, onward=onward, centre=self._on_floats(centre))

    def _on_floats(self, term: Term) -> Term:
        """With a slot for each sum in which the origin cancels. It must not be left elsewhere."""
        if not self._origin:
            return term
        reals = term.names - self.slots.keys()
        term = collected(term, reals)
        sums = {part: self._slot_for(part) for part in exact_sums([term], reals)}
        term = replace(term, sums)
        lines = (line(node, real) for node in postorder([term]) if node.op == "+" for real in reals)
        for straight in filter(None, lines):
            if straight[1] is not ZERO and names_in(straight) <= self.slots.keys():
                offset, slope = ArrayFunction(straight)(self.slots)
                if np.any(2 * abs(offset) > abs(slope * float(self._origin))):
                    raise Unsuited("a large number may cancel")
        return term

    def _slot_for(self, term: Term) -> Term:
        if term not in self._sums:
            slot = self._sums[term] = var(Auxiliary("sum of slots", len(self._sums)))
            names = sorted(term.names)
            rows = zip(*map(self._column, names), strict=True)
            values = (number(term, dict(zip(names, row, strict=True))) for row in rows)
            self.slots[slot.label] = np.array([[to_float(value)] for value in values])
        return self._sums[term]


def _completed(noise: _Noise) -> tuple[Term, Term, Term]:
    """The mean, the deviation and the log of the weight of a noise that is still normal."""
    if noise.log is ZERO:
        return ZERO, ONE, ZERO
    match polynomial(noise.log, noise.name, 2):
        case [_, slope, bend] if noise.law == "normal":
            variance = 1 / (1 - 2 * bend)
            mean = slope * variance
            log = substitute(noise.log, {noise.name: mean}) - mean**2 / 2
            return mean, apply("sqrt", variance), log + apply("log", variance) / 2
    raise Unsuited("a noise is not normal")


def _landings(at: Later, world: World, low: End, high: End, origin: Rational) -> Iterator[Landing]:
    match node := at.node:
        case nodes.Cut():
            for start, stop, way in _stretches(node, world, low, high):
                yield from _landings(way, world, start, stop, origin)
        case nodes.Stairs() if node.repeats and (slope := _fixed(node.slope, world)) > 0:
            offset = _fixed(node.offset, world)
            turn = int(offset // 1) if origin else 0
            wholes = range(turn - _TURNS - bool(origin), turn + _TURNS + 2)
            edges = [min(max((whole - offset) / slope, low), high) for whole in wholes]
            yield from (Landing(low, edges[0], None), Landing(edges[-1], high, None))
            for whole, start, stop in zip(wholes, edges, edges[1:], strict=False):
                if start < stop:
                    yield from _landings(
                        node.onward, {**world, node.whole: mpq(whole)}, start, stop, origin
                    )
        case nodes.Choose():
            yield from _landings(node.way(_value(node.key, world)), world, low, high, origin)
        case nodes.SumOut():
            yield from _landings(node.onward, world, low, high, origin)
        case nodes.Fork():
            for way in node.ways:
                yield from _landings(way, world, low, high, origin)
        case Finish():
            yield _landing(node, world, low, high, origin)
        case _:
            raise Unsuited("more is done after a move")


def _landing(node: Finish, world: World, low: End, high: End, origin: Rational) -> Landing:
    values = {name: _value(term, world) for name, term in node.exact}
    if not node.real:
        return Landing(low, high, Mode.of(values, None))
    if not node.line or not (slope := _fixed(node.line[1], world)):
        raise Unsuited("a move is not affine")
    mode = Mode.of(values | ({ORIGIN: origin} if origin else {}), node.name)
    return Landing(low, high, mode, _fixed(node.line[0], world) - origin, slope)


def _stretches(cut: nodes.Cut, world: World, low: End, high: End) -> list[tuple[End, End, Later]]:
    _fixed(cut.offset + cut.slope, world)
    parts = [(max(low, start), min(high, stop), way) for start, stop, way in cut.stretches(world)]
    return [part for part in parts if part[0] < part[1]]


def _value(term: Term, world: World) -> Value:
    if not term.names <= world.keys():
        raise Unsuited("a break depends on the action")
    return value_of(term, world)


def _fixed(term: Term, world: World) -> End:
    _value(term, world)
    return number(term, world)
