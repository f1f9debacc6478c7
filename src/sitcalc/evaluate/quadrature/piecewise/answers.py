"""How a component answers the questions on the way through a step, dividing where it must."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import AIM, Unsuited
from sitcalc.evaluate.forms import linear, varies
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.integration.regions import DRAWS, VARYING, Outcomes, Span
from sitcalc.evaluate.quadrature.paths import Choice, Drawn
from sitcalc.evaluate.quadrature.piecewise.code import Code, Numerals, rational
from sitcalc.evaluate.quadrature.piecewise.components import MOST_COMPONENTS, Component, number
from sitcalc.memo import Memo
from sitcalc.steps.distributions import Law
from sitcalc.terms import ONE, ZERO, Term, const, substitute, var
from sitcalc.terms.arrays import on_arrays
from sitcalc.terms.names import Slot
from sitcalc.terms.values import Fault, Rational, Value

# Tuning: a draw is measured from its mean if that is this many deviations from 0, and in
# deviations if 1 is.
_FAR = 100


def too_many_draws(most: int) -> Unsuited:
    return Unsuited(f"there are too many real draws to integrate over (more than {most})")


def known(term: Term, component: Component, numerals: Numerals) -> Term:
    """`term` with the numbers of the component and of the action put in."""
    slots: dict[str, Term] = {Slot(place): const(rational(x)) for place, x in enumerate(numerals)}
    return substitute(term, component.bindings() | slots)


def answer(
    origins: Mapping[str, Rational] | None, numerals: Numerals, question: Any, component: Component
) -> Any:
    """For `Cases.each`. With `origins`, a new draw gets an origin and a unit of its own."""
    if type(question) is Term:
        try:
            found = _tester(question)(component, numerals)
        except Fault as fault:
            return fault
        if type(found) is list:
            return [(outcome, component.copy(region)) for region, outcome in found]
        return found
    if isinstance(question, Choice):
        return [(place, component.copy()) for place in range(question.count)]
    assert isinstance(question, Drawn)
    law = question.law.map(lambda term: known(term, component, numerals))
    return _counted(law, component) if law.family.is_discrete else _spread(law, component, origins)


@lru_cache(maxsize=4096)
def _tester(test: Term) -> Callable[..., Value | Outcomes]:
    """Most tests are exact, or compare one draw with a number, and seldom divide a region."""
    code = Code()
    if not varies(test, VARYING):
        code.add(f"return {code.exact(test)}")
        return code.function()
    form = linear(test.args[0], VARYING)
    offset = form.pop(ONE, ZERO)
    (part, slope), *others = form.items()
    if others or part.op != "var" or test.op not in ("<", "=<"):
        return partial(_parts, test, Memo(64))
    root = code.exact(offset if slope is -ONE else _negated(offset) / slope)
    draw = code.given(part.label)
    rises = "True" if slope is ONE else f"({code.exact(slope)} > 0)"
    code.add(f"span = component.region.spans[{draw}]")
    code.add(f"if type({root}) is {code.given(Rational)}:")
    # A root at an end leaves the span as it is, if the test is the same there as inside.
    is_lower = f"({test.op == '=<'} == {rises})"
    code.add(f"    if {root} < span[0] or {root} == span[0] and not {is_lower}:")
    code.add(f"        return 'false' if {rises} else 'true'")
    code.add(f"    if {root} > span[1] or {root} == span[1] and {is_lower}:")
    code.add(f"        return 'true' if {rises} else 'false'")
    code.add(f"return component.region.sides({draw}, {root}, {rises}, {test.op == '=<'})")
    return code.function()


def _negated(term: Term) -> Term:
    return term.args[1] - term.args[0] if term.op == "-" else -term


def _parts(
    test: Term, seen: Memo[object, Outcomes], component: Component, numerals: Numerals
) -> Outcomes:
    key = component.numbers, component.region, *numerals
    return seen.get(key) or seen.keep(key, component.region.cases(known(test, component, numerals)))


def _spread(law: Law, component: Component, origins: Mapping[str, Rational] | None) -> Term:
    """A new draw takes all real values, each with weight 1. The path then weighs it by `law`."""
    draw = next((draw for draw in DRAWS if draw not in component.region.spans), None)
    if draw is None:
        raise too_many_draws(len(DRAWS))
    component.region = component.region.with_span(draw, Span())
    if origins is None:
        return var(draw)
    (origin, unit), count = _frame(law), len(component.numbers)
    component.numbers = (*component.numbers, unit, origin + unit * origins.get(draw, 0))
    component.weight.log += math.log(unit)
    return number(count) * var(draw) + number(count + 1)


def _frame(law: Law) -> tuple[Rational, Rational]:
    """An origin and a unit for a draw: 0 and 1, unless its law is far from 0 or narrow."""
    moments = (moment(*law.parameters) for moment in (law.family.mean, law.family.deviation))
    at_origins = dict.fromkeys(DRAWS, np.float64(0))
    mean, deviation = (on_arrays(term, at_origins) for term in moments)
    origin = float(mean) if _FAR * abs(deviation) < abs(mean) < math.inf else 0
    return mpq(origin), mpq(float(deviation) if 0 < _FAR * deviation < 1 else 1)


def _counted(law: Law, component: Component) -> list[tuple[Term, Component]]:
    """A new number takes each value of a discrete law, with weight 1."""
    low, high = law.support
    assert low
    first = int(low.label)
    last = int(high.label) if high else first + _reach(law.family.mean(*law.parameters), component)
    if last - first > MOST_COMPONENTS:
        raise Unsuited("a count has too many values to be listed beside a real value")
    counted = [component.copy() for _ in range(first, last + 1)]
    for value, each in enumerate(counted, first):
        each.numbers = (*component.numbers, mpq(value))
        each.is_fringe |= value == last and not high
    return [(number(len(component.numbers)), each) for each in counted]


def _reach(mean: Term, component: Component) -> int:
    """A count past which little mass is left: less than the least float, if that comes cheaply."""
    if not mean.names:
        most = component.region.bounds(mean)[1]
        return math.ceil(most + 40 * math.sqrt(most) + 200)
    most = min(component.core(45, Effort(AIM)).bounds(mean)[1], MOST_COMPONENTS)
    return math.ceil(most + 10 * math.sqrt(most) + 40)
