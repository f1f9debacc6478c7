"""How a component answers the questions on the way through a step, dividing where it must."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate import breaks
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.intervals import Interval, IntervalFunction
from sitcalc.evaluate.quadrature.densities.density import Support, affine_end
from sitcalc.evaluate.quadrature.densities.origins import ORIGIN, World, X, ground, line_in, number
from sitcalc.evaluate.quadrature.integration.regions import Outcomes, Region, Span
from sitcalc.evaluate.quadrature.paths import Choice, Drawn
from sitcalc.evaluate.quadrature.transitions.compiler import ROOT, Floor, Roots
from sitcalc.evaluate.quadrature.transitions.stages import Bound
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import less
from sitcalc.terms import TRUE, ZERO, Term, const, value_of, var
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Fault, to_float, truth

# Limit: the components after a step, and the values of a count.
MOST_COMPONENTS = 400
# Limit: the values of a rounding, of which many come together again or have no weight.
_MOST_STAIRS = 2000
# Tuning: of more values of a rounding, only those near the belief are followed.
_FEW_STAIRS = 100


class Worlds(NamedTuple):
    """Exact values, and the range of X from its origin. That is one point after an exact reading.

    Of many actions followed at once, they are those at `places`, where `gaps` are negative.
    """

    world: World
    span: Span | None
    places: Any = None
    gaps: tuple[Term, ...] = ()


def span_of(support: Support) -> Span:
    return Span(*support, *(not isinstance(end, float) for end in support))


class Answerer:
    """`hull` tells where X has weight, given None, or a noise of some law.

    It `is_partial` once it has left out far worlds. `ranges` has those of any variables that a
    world lacks.
    """

    def __init__(
        self, hull: Callable[[Law | None], Interval], ranges: Mapping[str, Interval] = {}
    ) -> None:
        self.hull, self._ranges, self.is_partial = hull, ranges, False

    def __call__(self, question: Any, worlds: Worlds) -> Any:
        """For `Cases.each`."""
        match question:
            case Term():
                return self._tested(question, worlds)
            case Choice(count=count):
                return [(place, worlds) for place in range(count)]
            case Drawn(place=place, law=law):
                return _each(Auxiliary("count", place), _counts(law, worlds.world), worlds)
            case Roots(term=term):
                return _roots(term, worlds)
        return self._floors(question, worlds)

    def _tested(self, test: Term, worlds: Worlds) -> Any:
        world, span = worlds[:2]
        if not (reals := test.names - world.keys()):
            return value_of(test, world)
        if reals != {X}:
            return (
                _is_identity(test, worlds)
                if test.op == "="
                else [("true", worlds), ("false", worlds)]
            )
        assert span
        if test.op != "=" and (straight := line_in(test.args[0], world)):
            offset, slope = straight
            parts = Region({X: span}).sides(X, -offset / slope, slope > 0, test.op == "=<")
        else:
            parts = _parts(ground(test, world), span)
        return [(answer, worlds._replace(span=region.spans[X])) for region, answer in parts]

    def _floors(self, question: Floor, worlds: Worlds) -> list[tuple[Term, Worlds]]:
        world, span = worlds[:2]
        laws = {name: law.map(lambda term: ground(term, world)) for name, law in question.noises}
        boxes = {name: _support(law) for name, law in laws.items()}
        boxes |= {X: (to_float(span.low), to_float(span.high))} if span else {}
        low, high = self._range(question.term, world, boxes)
        if not high - low <= _FEW_STAIRS:
            self.is_partial |= not question.repeats
            near = {name: self.hull(laws.get(name)) for name in boxes}
            boxes = {name: tuple(np.clip(near[name], *box)) for name, box in boxes.items()}
            low, high = self._range(question.term, world, boxes)
        if not high - low <= _MOST_STAIRS:
            raise Unsuited("a value is rounded to too many steps")
        name = Auxiliary("whole", sum(is_whole(own) for own in world))
        found = _each(name, range(math.floor(low) - 1, math.floor(high) + 2), worlds)
        if question.noises or not span:
            return found
        for stair, answer in (var(name), "false"), (var(name) + 1, "true"):
            test = less(question.term - stair, ZERO)
            parts = ((whole, self._tested(test, own)) for whole, own in found)
            found = [(whole, part) for whole, own in parts for x, part in own if x == answer]
        return found

    def _range(self, term: Term, world: World, boxes: Mapping[str, Any]) -> tuple[float, float]:
        floats = {name: np.array(box, float) for name, box in {**self._ranges, **boxes}.items()}
        low, high = _bounds_of(ground(term, world))({n: (*box,) for n, box in floats.items()})[0]
        return float(low), float(high)


def is_whole(name: str) -> bool:
    """Whether it holds the value of a `Floor`."""
    return isinstance(name, Auxiliary) and name.role == "whole"


def stretches(bounds: Iterable[Bound], world: World, support: Support) -> list[Support]:
    """The parts of the support of X in which all the bounds hold."""
    found = [support]
    for term, *given in bounds:
        low, high = (
            number(end, world) if end else sign * math.inf
            for end, sign in zip(given, (-1, 1), strict=True)
        )
        if (straight := line_in(term, world)) and straight[1]:
            ends = sorted(
                affine_end(end, 1 / straight[1], -straight[0] / straight[1]) for end in (low, high)
            )
            found = [(max(start, ends[0]), min(stop, ends[1])) for start, stop in found]
        else:
            formula = Span(low, high).covers(ground(term, world))
            found = [
                part.spans[X][:2]
                for own in found
                for part, (holds,) in pieces((formula,), Span(*own))
                if holds is TRUE
            ]
        found = [(start, stop) for start, stop in found if start < stop]
    return found


@lru_cache(maxsize=256)
def pieces(terms: tuple[Term, ...], span: Span | None) -> list[tuple[Region, list[Term]]]:
    return list(Region({X: span} if span else {}).pieces(terms))


@lru_cache(maxsize=256)
def _parts(test: Term, span: Span) -> Outcomes:
    return Region({X: span}).cases(test)


@lru_cache(maxsize=256)
def _bounds_of(term: Term) -> IntervalFunction:
    return IntervalFunction([term])


def _each(name: str, values: range, worlds: Worlds) -> list[tuple[Term, Worlds]]:
    return [(var(name), worlds._replace(world={**worlds.world, name: mpq(x)})) for x in values]


def _counts(law: Law, world: World) -> range:
    low, high = law.support
    if not (low and high):
        raise Unsuited("a count without an upper end is drawn beside a real value")
    if (
        len(values := range(int(number(low, world)), int(number(high, world)) + 1))
        > MOST_COMPONENTS
    ):
        raise Unsuited("a discrete distribution has too many values to keep a density for each")
    return values


def _support(law: Law) -> tuple[float, float]:
    low, high = law.support
    return float(number(low, {})) if low else -math.inf, float(
        number(high, {})
    ) if high else math.inf


def _is_identity(tie: Term, worlds: Worlds) -> str:
    """A smooth term is 0 at single points, unless it is 0 throughout."""
    tie = ground(tie, worlds.world)
    spans = {
        name: (name == X and worlds.span) or Span(mpq(0), mpq(1)) for name in sorted(tie.names)
    }
    with suppress(Fault):
        return truth(Region(spans).cases(tie)[0][1] == "true")
    return "false"


def _roots(term: Term, worlds: Worlds) -> list[tuple[Term | None, Worlds]]:
    """The worlds that are at no root have the answer None."""
    world, span = worlds[:2]
    assert span
    gap = ground(term, world)
    straight = breaks.affine(gap, X)
    roots = [-straight[1] / straight[0]] if straight else breaks.zeros_of(gap, X, *span[:2])
    found: list[tuple[Term | None, Worlds]] = [(None, worlds)]
    for root in roots:
        if span.covers(const(place := breaks.rational(root))) is TRUE:
            there = {**world, ROOT: root + world.get(ORIGIN, 0)}
            found.append((var(ROOT), Worlds(there, Span(place, place))))
    return found
