"""The parts into which a question divides the components, and what they weigh."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.quadrature.integration.factors import at_points, factor
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.integration.kronrod import log_sums
from sitcalc.evaluate.quadrature.integration.measure import Measure
from sitcalc.evaluate.quadrature.integration.regions import Region
from sitcalc.evaluate.quadrature.piecewise.components import Component, merged, shape_of
from sitcalc.evaluate.quadrature.piecewise.constraining import constrained
from sitcalc.evaluate.roots import Zeros
from sitcalc.evaluate.weights import Weight, total
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import Term, apply, const, substitute, value_of, var
from sitcalc.terms.arrays import Floats, on_arrays
from sitcalc.terms.values import to_float


class Piece(NamedTuple):
    """The part of a `component` in `region`, where a question has the smooth `terms`."""

    component: Component
    measure: Measure
    region: Region
    terms: Sequence[Term] = ()

    def parts(self, terms: Sequence[Term]) -> Iterator[Piece]:
        values = self.component.values()
        for region, smooth in self.region.pieces([substitute(term, values) for term in terms]):
            yield Piece(self.component, self.measure, region, smooth)

    def times(self, term: Term) -> Piece:
        """With its weight multiplied by the size of `term`."""
        component = self.component.copy(self.region)
        if not term.names:
            component.weight.log += np.log(to_float(value_of(apply("abs", term), {})))
            return self._replace(component=component)
        component.weight.recent.append((factor(logarithm(term)), ()))
        return self._replace(component=component, measure=Measure(component.weight, self.region))

    def mass(self, effort: Effort) -> Weight:
        log, error, *_ = self.measure.mass(self.region, effort)
        return Weight(log + self.component.weight.log, error + self.component.weight.error)

    def log_density(self, points: Floats, effort: Callable[[], Effort]) -> Floats:
        """Of its one term, which must vary."""
        (term,), component = self.terms, self.component.copy(self.region)
        if len(self.region.spans) > 1:
            sections = (
                whole_pieces(constrained(component, term, const(x))) for x in points.tolist()
            )
            return np.array([mass_of(pieces, effort()).log for pieces in sections])
        ((draw, span),) = self.region.spans.items()
        low, high = (np.full(len(points), end.item()) for end in self.region.box())
        rows, roots = Zeros(term - var("point"), draw)(low, high, {"point": points})
        is_kept = ((roots > low[rows]) | span.has_low) & ((roots < high[rows]) | span.has_high)
        rows, there = rows[is_kept], at_points({draw: roots[is_kept]})
        if not len(rows):
            return np.full(len(points), -math.inf)
        logs = self.measure.integrand(term.names).values(there, rows.shape) + component.weight.log
        logs -= np.log(abs(on_arrays(derivative(term, draw), there)))
        return log_sums(rows, logs, len(points))


def whole_pieces(components: Iterable[Component]) -> list[Piece]:
    """Discrete cases often come from one component, and then need its integrals only once."""
    pieces: list[Piece] = []
    for component in components:
        last = pieces[-1].measure if pieces else None
        if not (
            last
            and last.region == component.region
            and last.weight.is_proportional(component.weight)
        ):
            last = Measure(component.weight, component.region)
        pieces.append(Piece(component, last, component.region))
    return pieces


def mass_of(pieces: Sequence[Piece], effort: Effort) -> Weight:
    """Weights that are sums share most of their parts, so they are integrated together."""
    sums = [piece.component.copy(piece.region) for piece in pieces if piece.component.weight.parts]
    if len(sums) > 1:
        for component in sums:
            component.shape, component.numbers = shape_of({}), ()
        plain = [piece for piece in pieces if not piece.component.weight.parts]
        pieces = plain + whole_pieces(merged(sums, effort)[0])
    return total([piece.mass(effort) for piece in pieces])
