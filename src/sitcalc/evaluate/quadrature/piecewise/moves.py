"""The few things that can happen to a component, of which all operations are made."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import AIM, Unsuited
from sitcalc.evaluate.breaks import inside
from sitcalc.evaluate.forms import varies
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.integration.regions import DRAWS, VARYING, Answered, Span
from sitcalc.evaluate.quadrature.piecewise.addends import Lenient, addends
from sitcalc.evaluate.quadrature.piecewise.code import Code, as_tuple
from sitcalc.evaluate.quadrature.piecewise.components import Component, shape_of, shaped
from sitcalc.evaluate.quadrature.piecewise.constraining import constrained
from sitcalc.evaluate.quadrature.piecewise.plans import Care, Exact, Leaf, Move, Rounded, known
from sitcalc.steps.distributions import Law
from sitcalc.terms import (
    TRUE,
    ZERO,
    Term,
    substitute,
    value_of,
    var,
)
from sitcalc.terms.arrays import on_arrays
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Rational, Value

# Limit: the components at one time.
MOST_COMPONENTS = 5000
# Tuning: a draw is measured from its mean if that is this many deviations from 0, and in
# deviations if 1 is.
_FAR = 100


def too_many_draws(most: int) -> Unsuited:
    return Unsuited(f"there are too many real draws to integrate over (more than {most})")


class Forbidden(Exception):
    """A `Check` has failed. The argument has the values of one offending world."""


@dataclass(frozen=True)
class Update(Move):
    """Worlds in which `guard` fails are dropped. In the others `log_weight` must be finite."""

    guard: Term = TRUE
    log_weight: Term = ZERO
    order: int = 0
    values: Mapping[str, Term] = field(default_factory=dict)
    dropped: frozenset[str] = frozenset()

    def leaf(self, values: Mapping[str, Term], resolver: Answered, care: Care) -> Leaf:
        if not resolver.holds(substitute(self.guard, values)):
            return _vanish
        log_weight = Lenient(resolver).resolved(substitute(self.log_weight, values))
        new = {name: resolver.resolved(substitute(v, values)) for name, v in self.values.items()}
        code = Code(care.is_exact)
        for addend in addends(log_weight):
            addend.write(code)
        if self.order:
            code.add("component.order += 1")
        if new or self.dropped:
            kept = {name: v for name, v in {**values, **new}.items() if name not in self.dropped}
            shape, numbers = shaped(kept)
            code.add(f"component.numbers = {as_tuple([*map(code.exact, numbers)])}")
            if shape is not shape_of(values):
                code.add(f"component.shape = {code.given(shape)}")
        return code.function()


@dataclass(frozen=True)
class Check(Move):
    formula: Term

    def leaf(self, values: Mapping[str, Term], resolver: Answered, care: Care) -> Leaf:
        return _offend if resolver.holds(substitute(self.formula, values)) else _stay


@dataclass(frozen=True)
class Spread(Move):
    """A new variable takes all real values, each with weight 1. It will be weighed by `law`."""

    name: str
    law: Law

    def leaf(self, values: Mapping[str, Term], resolver: Answered, care: Care) -> Leaf:
        law = self.law.map(lambda term: substitute(term, values))

        def spread(component: Component, exact: Exact, _: Rounded) -> None:
            draw = next((draw for draw in DRAWS if draw not in component.region.spans), None)
            if draw is None:
                raise too_many_draws(len(DRAWS))
            place = var(draw)
            if care.is_exact:
                origin, unit = _frame(law, component, exact)
                count = len(component.numbers)
                place = var(Auxiliary("number", count)) * place + var(
                    Auxiliary("number", count + 1)
                )
                component.numbers = (
                    *component.numbers,
                    unit,
                    origin + unit * care.origins.get(draw, 0),
                )
                component.weight.log += math.log(unit)
            component.shape = shape_of({**values, self.name: place})
            component.region = component.region.with_span(draw, Span())

        return spread


@dataclass(frozen=True)
class Count(Move):
    """A new variable takes each value of a discrete `law`, with weight 1."""

    name: str
    law: Law

    def leaf(self, values: Mapping[str, Term], resolver: Answered, care: Care) -> Leaf:
        law = self.law.map(lambda term: resolver.resolved(substitute(term, values)))
        low, high = (end and resolver.resolved(end) for end in law.support)
        if low is None or any(end and varies(end, VARYING) for end in (low, high)):
            raise Unsuited("the range of a count is unknown, or depends on a real value")
        mean = law.family.mean(*law.parameters)

        def count(component: Component, exact: Exact, _: Rounded) -> list[Component]:
            first = int(known(low, component, exact).label)
            if high:
                last = int(known(high, component, exact).label)
            else:
                last = first + _poisson_reach(known(mean, component, exact), component)
            if last - first > MOST_COMPONENTS:
                raise Unsuited("a count has too many values to be listed beside a real value")
            shape = shape_of(
                {**values, self.name: var(Auxiliary("number", len(component.numbers)))}
            )
            counted = [component.copy() for _ in range(first, last + 1)]
            for value, each in enumerate(counted, first):
                each.shape, each.numbers = shape, (*component.numbers, mpq(value))
                each.is_fringe |= value == last and not high
            return counted

        return count


@dataclass(frozen=True)
class Constrain(Move):
    """An exact reading: `source`, where it varies, is seen to be `value`."""

    source: Term
    value: Term

    def leaf(self, values: Mapping[str, Term], resolver: Answered, care: Care) -> Leaf:
        source = resolver.resolved(substitute(self.source, values))
        value = resolver.resolved(self.value)
        if not varies(source, VARYING) or isinstance(value.value, str):
            return _vanish

        def constrain(component: Component, exact: Exact, _: Rounded) -> list[Component]:
            return list(
                constrained(component, *(known(t, component, exact) for t in (source, value)))
            )

        return constrain


def _frame(law: Law, component: Component, exact: Exact) -> tuple[Rational, Rational]:
    """An origin and a unit for a draw: 0 and 1, unless its law is far from 0 or narrow."""
    moments = (moment(*law.parameters) for moment in (law.family.mean, law.family.deviation))
    at_origins = dict.fromkeys(DRAWS, np.float64(0))
    mean, deviation = (on_arrays(known(term, component, exact), at_origins) for term in moments)
    origin = float(mean) if _FAR * abs(deviation) < abs(mean) < math.inf else 0
    return mpq(origin), mpq(float(deviation) if 0 < _FAR * deviation < 1 else 1)


def _poisson_reach(mean: Term, component: Component) -> int:
    """A count past which little mass is left: less than the least float, if that comes cheaply."""
    if not mean.names:
        most = component.region.bounds(mean)[1]
        return math.ceil(most + 40 * math.sqrt(most) + 200)
    most = min(component.core(45, Effort(AIM)).bounds(mean)[1], MOST_COMPONENTS)
    return math.ceil(most + 10 * math.sqrt(most) + 40)


def _vanish(*_: object) -> Sequence[Component]:
    return ()


def _stay(*_: object) -> None:
    return None


def _offend(component: Component, *_: object) -> None:
    region = component.region
    if not region.is_sure:
        raise Unsuited("it is unclear whether a fault has any weight")
    point = {draw: _short(span) for draw, span in region.spans.items()}
    known = {n: t for n, t in component.values().items() if not (region.constraints and t.names)}
    raise Forbidden({name: value_of(term, point) for name, term in known.items()})


def _short(span: Span) -> Value:
    """A value in the span with few digits, for a message."""
    point = inside(span.low, span.high)
    return next(
        x for n in range(400) if span.low < (x := mpq(round(point * 10**n), 10**n)) < span.high
    )
