"""Exact readings of real values: one draw is solved for, and its density is taken there."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

from gmpy2 import mpfr, mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import zeros_of
from sitcalc.evaluate.calculus import derivative, polynomial
from sitcalc.evaluate.forms import linear, solutions
from sitcalc.evaluate.quadrature.integration.factors import factor
from sitcalc.evaluate.quadrature.integration.regions import VARYING, Region
from sitcalc.evaluate.quadrature.piecewise.components import Component, shaped
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, apply, const, replace, substitute, value_of
from sitcalc.terms.reals import PRECISION, Real
from sitcalc.terms.values import Fault


def constrained(component: Component, source: Term, value: Term) -> Iterator[Component]:
    """The worlds in which the smooth, varying `source` equals `value`, weighed by its density."""
    draw, roots = _solved(component.region, source - value)
    form = linear(source, VARYING)
    offset, known = form.pop(ONE, ZERO), {source: value}
    if len(form) == 1:
        # A value that is read in other units is exact too, though its draws may not cancel.
        known |= {part: (value - offset) / scale for part, scale in form.items()}
    values = {name: replace(term, known) for name, term in component.values().items()}
    stretched = component.weight.copy()
    stretched.recent.append((factor(-logarithm(derivative(source, draw))), ()))
    rest = component.region.only(VARYING - {draw})
    tied = [constraint for constraint in component.region.constraints if draw in constraint.names]
    for root, condition in roots:
        there = [substitute(term, {draw: root}) for term in (*tied, *values.values())]
        is_possible = apply(
            "and", condition, component.region.spans[draw].covers(root), *there[: len(tied)]
        )
        for part, (holds,) in rest.pieces([is_possible]):
            if holds is FALSE:
                continue
            for region, (smooth, *terms) in part.pieces([root, *there[len(tied) :]]):
                shape, numbers = shaped(dict(zip(values, terms, strict=True)))
                weight = stretched.constrained(draw, smooth)
                if not weight.log < math.inf:
                    raise Unsuited("an exact reading falls where the density is infinite")
                if weight.log > -math.inf:
                    exact = tuple(value_of(number, {}) for number in numbers)
                    yield Component(
                        shape, exact, region, weight, component.order, component.is_fringe
                    )


def _solved(region: Region, gap: Term) -> tuple[str, list[tuple[Term, Term]]]:
    """The draw that is easiest to solve for, and its values with their conditions."""

    def difficulty(draw: str) -> tuple[int, str]:
        line = polynomial(gap, draw, 1)
        return 2 if line is None else int(bool(line[-1].names)), draw

    for draw in sorted(gap.names, key=difficulty):
        if (roots := solutions(gap, draw)) is not None:
            return draw, roots
    if len(gap.names) > 1:
        raise Unsuited("an exact reading cannot be solved for a real value")
    low, high = region.spans[draw][:2]
    ends = [end for end in (low, high) if abs(end) != math.inf and _is_zero(gap, draw, end)]
    found = [*ends, *zeros_of(gap, draw, low, high)]
    return draw, [(const(x if _is_zero(gap, draw, x) else _around(x)), TRUE) for x in found]


def _is_zero(term: Term, draw: str, x: mpq) -> bool:
    with suppress(Fault):
        return bool(value_of(term, {draw: x}) == 0)
    return False


def _around(x: mpq) -> Real:
    """An irrational zero, which must not pass for the rational beside it."""
    margin = abs(x) / 10**30
    return Real(mpfr(x - margin, PRECISION), mpfr(x + margin, PRECISION))
