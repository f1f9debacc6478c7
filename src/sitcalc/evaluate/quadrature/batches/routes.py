"""The paths of a step as linear maps, for all the positions at which it is done at once."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import inside
from sitcalc.evaluate.calculus import polynomial
from sitcalc.evaluate.forms import linear
from sitcalc.evaluate.margins import risk
from sitcalc.evaluate.quadrature.densities.density import End
from sitcalc.evaluate.quadrature.densities.origins import (
    World,
    X,
    collected,
    exact_sums,
    ground,
    line,
    line_in,
    number,
)
from sitcalc.evaluate.quadrature.paths import Choice
from sitcalc.evaluate.quadrature.transitions.answers import (
    Answerer,
    Worlds,
    is_whole,
    span_of,
    stretches,
)
from sitcalc.evaluate.quadrature.transitions.compiler import Floor, PanelCompiler, Start, needed_by
from sitcalc.evaluate.quadrature.transitions.stages import Head, Mix, Noise, Restriction, Stage
from sitcalc.evaluate.quadrature.transitions.step import Way, by_head, exponents, measured_from
from sitcalc.steps.step import Run
from sitcalc.terms import (
    ONE,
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
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers, on_arrays
from sitcalc.terms.names import Auxiliary, slots_in
from sitcalc.terms.values import Rational, Value, to_float


class Profile(NamedTuple):
    """Of a standard law: where it has `breaks`, and the derivatives by which it `smooths` a jump.

    The others are tunings: the `nodes` of a panel and its `width`, and the deviation of a normal
    law with such a `tail`.
    """

    breaks: tuple[int, ...]
    smooths: int
    nodes: int
    width: float
    tail: float


# The standard laws that have a convolution.
LAWS = {
    "normal": Profile((), 1, 32, 6.5, 1.0),
    "uniform": Profile((0, 1), 1, 17, 2.0, 0.1),
    "exponential": Profile((0,), 1, 15, 2.0, 4.0),
    "laplace": Profile((0,), 2, 23, 5.5, 4.0),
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

    That is further cut to where the `gaps`, which are affine in X and have slots, are negative.
    It is weighed by the first of each of `exponents`, and has `order` more density factors. It goes
    `onward` to a mode in which its real stays as it is, or by a drift from `centre`, whose spread
    is times `scale`. A route with nowhere to go needs the work of a `Filter`.
    """

    source: Mode
    places: Integers
    low: End
    high: End
    gaps: tuple[Term, ...] = ()
    exponents: tuple[tuple[Term, ...], ...] = ()
    order: int = 0
    onward: Mode | Drift | None = None
    centre: Term = ZERO
    scale: Term = ONE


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
        self._everywhere = np.arange(len(self._positions))
        self._choices: dict[tuple[Term, int], list[tuple[Value, Integers]]] = {}

    def routes(self, source: Mode, low: End, high: End) -> list[Route]:
        """There are none from a mode that can only come up elsewhere, as it lacks a variable."""
        world = dict(source.values)
        if not needed_by(self._step.operations, frozenset()) <= {*world, source.real}:
            return []
        start = Worlds(world, span_of((low, high)) if source.real else None, self._everywhere)
        ranges = {slot: (column.min(), column.max()) for slot, column in self.slots.items()}
        # A move on a ring is followed for about one turn each way.
        answerer = Answerer(lambda law: (-1.0, 1.0) if law else (-math.inf, math.inf), ranges)
        stuck: list[Worlds] = []

        def ask(question: Any, worlds: Worlds) -> Any:
            with suppress(Unsuited):
                return self._answer(question, worlds, answerer)
            stuck.append(worlds)
            return []

        tree = PanelCompiler.tree(self._step, Start(source.real, tuple(world)))
        leaves = list(tree.each(start, ask))
        stuck += [worlds for (end, stage), worlds in leaves if not stage and end.fate != "lost"]
        routes = [_route(source, worlds) for worlds in stuck]
        for group in by_head([(stage, worlds) for (_, stage), worlds in leaves if stage]):
            try:
                routes += list(self._followed(_route(source, group[0][1]), group))
            except Unsuited:
                routes.append(_route(source, group[0][1]))
        return routes

    def _answer(self, question: Any, worlds: Worlds, answerer: Answerer) -> Any:
        if isinstance(question, Choice) or (
            isinstance(question, Floor) and question.repeats and question.noises
        ):
            return answerer(question, worlds)
        if not isinstance(question, Term):
            raise Unsuited("the action must be known")
        test = ground(question, worlds.world)
        if not slots_in(test.names) or (test.op != "=" and not test.names <= {X, *self.slots}):
            return answerer(question, worlds)
        if test.names <= self.slots.keys():
            return [
                (x, worlds._replace(places=own)) for x, own in self._chosen(test, worlds.places)
            ]
        if test.op == "=" and worlds.span and test.names <= {X, *self.slots}:
            gaps = on_arrays(test.args[0], {**self.slots, X: float(inside(*worlds.span[:2]))})
            if (abs(gaps) > 1e-6).all():
                return "false"
        elif test.op in ("<", "=<") and line(gap := self._on_floats(test.args[0]), X):
            sides = ("true", gap), ("false", -gap)
            return [(answer, worlds._replace(gaps=(*worlds.gaps, own))) for answer, own in sides]
        raise Unsuited("a break depends on the action")

    def _chosen(self, test: Term, places: Integers) -> list[tuple[Value, Integers]]:
        """The places at which a term of slots has each of its values."""
        if (key := (test, id(places))) not in self._choices:
            listed = defaultdict(list)
            for place in places.tolist():
                slots = {slot: self._column(slot)[place] for slot in test.names}
                listed[answer := value_of(test, slots)].append(place)
                if place == places[0] and self._is_everywhere(test, answer):
                    break
            parts = [(answer, np.array(own)) for answer, own in listed.items()]
            self._choices[key] = parts if len(parts) > 1 else [(answer, places)]
        return self._choices[key]

    def _is_everywhere(self, test: Term, answer: Value) -> bool:
        """Most tests are far from a tie, and floats show that at once."""
        term = risk(((test, answer),))
        return term is not None and bool(np.all(on_arrays(term, self.slots) <= 1))

    def _followed(self, route: Route, group: Sequence[Way]) -> Iterator[Route]:
        head, world = group[0][0].head, group[0][1].world
        if head.restriction.bounds or any(noise != Noise(noise.law) for noise in head.spent):
            raise Unsuited("a noise is summed out")
        logs = [(head.log_weight + head.log_chance,), exponents(head.restriction.log)]
        own = (tuple(self._on_floats(ground(t, world)) for t in terms) for terms in logs)
        route = route._replace(exponents=tuple(t for t in own if t != (ZERO,)), order=head.order)
        if head.mix:
            yield self._drifting(route, head.mix, group)
            return
        for stage, worlds in group:
            mode, offset, slope = _target(stage, worlds.world, self._origin)
            is_still = (offset, slope) == (0, 1) and bool(mode.real) == bool(route.source.real)
            yield route._replace(onward=mode if is_still else None)

    def _drifting(self, route: Route, mix: Mix, group: Sequence[Way]) -> Route:
        law, world = mix.noise.law.family.name, group[0][1].world
        if law not in LAWS or mix.noise.bend or mix.noise.restriction.bounds:
            raise Unsuited("a noise has no convolution")
        log = ground(mix.noise.restriction.log, measured_from(0, world))
        mean, deviation, log = _completed(law, self._on_floats(log))
        # Atoms and densities share the constant of a move, and so its convolution.
        origin = self._origin + number(linear(mix.drift, mix.drift.names).get(ONE, ZERO), {})
        drift, spread = ground(mix.drift - const(origin), world), ground(mix.spread, world)
        drift, spread = drift + spread * mean, spread * deviation
        parts = linear(drift, drift.names - {X})
        centre = ground(parts.pop(ONE, ZERO), {})
        shift = apply("+", *(part * scale for part, scale in parts.items()))
        if law == "normal" and spread.names == {X}:
            route, spread = route._replace(scale=self._on_floats(spread)), ONE
        if X in shift.names | spread.names or (
            law != "normal" and route.source.real and centre is not var(X)
        ):
            raise Unsuited("a move is no plain shift")
        landings = [own for way in group for own in self._landings(*way, origin)]
        if landings and any(map(is_whole, world)):
            landings.append(Landing(-math.inf, min(own.low for own in landings), None))
            landings.append(Landing(max(own.high for own in landings), math.inf, None))
        exponents = route.exponents if log is ZERO else (*route.exponents, (log,))
        onward = Drift(shift, spread, law, tuple(own for own in landings if own.low < own.high))
        return route._replace(exponents=exponents, onward=onward, centre=self._on_floats(centre))

    def _landings(self, first: Stage, worlds: Worlds, origin: Rational) -> Iterator[Landing]:
        stage, world = first.onward, measured_from(origin, worlds.world)
        assert stage
        if stage.head != Head(Restriction(stage.head.restriction.bounds), ()):
            raise Unsuited("more is done after a move")
        target = _target(stage, world, self._origin)
        for low, high in stretches(stage.head.restriction.bounds, world, (-math.inf, math.inf)):
            yield Landing(low, high, *target)

    def _on_floats(self, term: Term) -> Term:
        """With a slot for each sum in which the origin cancels. It must not be left elsewhere."""
        if not self._origin:
            return term
        term = collected(term, [X])
        term = replace(term, {part: self._slot_for(part) for part in exact_sums([term])})
        lines = (line(node, X) for node in postorder([term]) if node.op == "+")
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


def _route(source: Mode, worlds: Worlds) -> Route:
    low, high = worlds.span[:2] if worlds.span else (0, 0)
    return Route(source, worlds.places, low, high, worlds.gaps)


def _completed(law: str, log: Term) -> tuple[Term, Term, Term]:
    """The mean, the deviation and the log of the weight of a noise that has been read."""
    if log is ZERO:
        return ZERO, ONE, ZERO
    match polynomial(log, X, 2):
        case [_, slope, bend] if law == "normal":
            variance = 1 / (1 - 2 * bend)
            mean = slope * variance
            log = substitute(log, {X: mean}) - mean**2 / 2
            return mean, apply("sqrt", variance), log + apply("log", variance) / 2
    raise Unsuited("a noise is not normal")


def _target(stage: Stage, world: World, origin: Rational) -> tuple[Mode, End, End]:
    """The mode in which a last stage ends, and the offset and the slope of its real there."""
    terms = [*stage.head.restriction.terms[1:], *(term for _, term in stage.values)]
    if stage.stop or slots_in(names_in(terms)):
        raise Unsuited("where a step ends depends on the action")
    values = {name: value_of(term, world) for name, term in stage.values if X not in term.names}
    for name, term in stage.values:
        if name not in values:
            if not (straight := line_in(term, world)):
                raise Unsuited("a move is not affine")
            return Mode.of(measured_from(origin, values), name), straight[0] - origin, straight[1]
    return Mode.of(values, None), mpq(0), mpq(1)
