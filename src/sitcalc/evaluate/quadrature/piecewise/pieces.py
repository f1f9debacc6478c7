"""The parts into which a question divides the components, and what they weigh."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.cases import Cases
from sitcalc.evaluate.quadrature.integration.factors import at_points, factor
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.integration.marginal import log_marginal
from sitcalc.evaluate.quadrature.integration.measure import Measure
from sitcalc.evaluate.quadrature.integration.regions import Region
from sitcalc.evaluate.quadrature.piecewise.answers import answer, known
from sitcalc.evaluate.quadrature.piecewise.compiler import question, smooth_terms
from sitcalc.evaluate.quadrature.piecewise.components import Component, merged, shape_of
from sitcalc.evaluate.quadrature.piecewise.constraining import constrained
from sitcalc.evaluate.quadrature.piecewise.sampling import draws_from
from sitcalc.evaluate.weights import Weight, total
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import Term, apply, const, value_of
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import to_float


class Piece(NamedTuple):
    """The part of a `component` in `region`, and the `terms` of a question with its `effort`."""

    component: Component
    measure: Measure
    region: Region
    effort: Effort
    terms: Sequence[Term] = ()

    @property
    def is_partial(self) -> bool:
        return self.component.is_fringe

    @property
    def is_sure(self) -> bool:
        return self.region.is_sure

    def parts(self, terms: Sequence[Term]) -> Iterator[Piece]:
        """Of a whole component, on which these terms of its variables are smooth."""
        (step, limits), component = question(tuple(terms)), self.component
        tree = Cases.by(smooth_terms, step, component.shape)
        for smooth, part in tree.each(component, partial(answer, None, limits)):
            own = [known(term, component, limits) if term.names else term for term in smooth]
            yield Piece(component, self.measure, part.region, self.effort, own)

    def times_term(self) -> Piece:
        """With its weight multiplied by the size of its first term."""
        term, component = self.terms[0], self.component.copy(self.region)
        if not term.names:
            component.weight.log += np.log(to_float(value_of(apply("abs", term), {})))
            return self._replace(component=component)
        component.weight.recent.append((factor(logarithm(term)), ()))
        return self._replace(component=component, measure=Measure(component.weight, self.region))

    def mass(self) -> Weight:
        weight = self.component.weight
        return self.measure.mass(self.region, self.effort).times(Weight(weight.log, weight.error))

    def log_density(self, points: Floats) -> Floats:
        (term,), component = self.terms, self.component.copy(self.region)
        if len(self.region.spans) > 1:
            sections = (constrained(component, term, const(x)) for x in points.tolist())
            return np.array(
                [mass_of(whole_pieces(own, self.effort.anew())).log for own in sections]
            )
        (draw,), integrand = term.names, self.measure.integrand(term.names)
        logs = log_marginal(
            lambda x: integrand.values(at_points({draw: x}), x.shape), term, self.region, points
        )
        return logs + component.weight.log

    def draws(self, count: int, random: np.random.Generator) -> dict[str, Floats]:
        return draws_from(self.measure, count, random, self.effort)


def whole_pieces(components: Iterable[Component], effort: Effort) -> list[Piece]:
    """Discrete cases often come from one component, and then need its integrals only once."""
    pieces: list[Piece] = []
    for component in components:
        weight, region, last = (
            component.weight,
            component.region,
            pieces[-1].measure if pieces else None,
        )
        if not (last and last.region == region and last.weight.is_proportional(weight)):
            last = Measure(weight, region)
        pieces.append(Piece(component, last, region, effort))
    return pieces


def mass_of(pieces: Sequence[Piece]) -> Weight:
    """Weights that are sums share most of their parts, so they are integrated together."""
    sums = [piece.component.copy(piece.region) for piece in pieces if piece.component.weight.parts]
    if len(sums) > 1:
        for component in sums:
            component.shape, component.numbers = shape_of({}), ()
        effort, plain = pieces[0].effort, [p for p in pieces if not p.component.weight.parts]
        pieces = plain + whole_pieces(merged(sums, effort)[0], effort)
    return total([piece.mass() for piece in pieces])
