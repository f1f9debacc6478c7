"""The parts into which a question divides the sets of worlds, and what they weigh."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.quadrature.integration.factors import at_points, factor
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.integration.measure import Measure
from sitcalc.evaluate.quadrature.integration.quadrature import log_sums
from sitcalc.evaluate.quadrature.integration.regions import Region
from sitcalc.evaluate.quadrature.masses import Mass, total
from sitcalc.evaluate.quadrature.piecewise.pinning import pinned
from sitcalc.evaluate.quadrature.piecewise.worlds import World, merged, shape_of
from sitcalc.evaluate.roots import Zeros
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import Term, apply, const, substitute, value_of, var
from sitcalc.terms.arrays import Floats, on_arrays
from sitcalc.terms.values import to_float


class Piece(NamedTuple):
    """The part of a `world` in `region`, where the terms of a question are the smooth `terms`."""

    world: World
    measure: Measure
    region: Region
    terms: Sequence[Term] = ()

    def parts(self, terms: Sequence[Term]) -> Iterator[Piece]:
        values = self.world.values()
        for region, smooth in self.region.pieces([substitute(term, values) for term in terms]):
            yield Piece(self.world, self.measure, region, smooth)

    def times(self, term: Term) -> Piece:
        """With its weight multiplied by the size of `term`."""
        world = self.world.copy(self.region)
        if not term.names:
            world.weight.log += np.log(to_float(value_of(apply("abs", term), {})))
            return self._replace(world=world)
        world.weight.recent.append((factor(logarithm(term)), ()))
        return self._replace(world=world, measure=Measure(world.weight, self.region))

    def mass(self, effort: Effort) -> Mass:
        log, error, _ = self.measure.mass(self.region, effort)
        return Mass(log + self.world.weight.log, error + self.world.weight.error)

    def log_density(self, points: Floats, effort: Callable[[], Effort]) -> Floats:
        """Of its one term, which must vary."""
        (term,), world = self.terms, self.world.copy(self.region)
        if len(self.region.spans) > 1:
            sections = (whole_pieces(pinned(world, term, const(x))) for x in points.tolist())
            return np.array([mass_of(pieces, effort()).log for pieces in sections])
        ((draw, span),) = self.region.spans.items()
        low, high = (np.full(len(points), end.item()) for end in self.region.box())
        rows, roots = Zeros(term - var("point"), draw)(low, high, {"point": points})
        is_kept = ((roots > low[rows]) | span.has_low) & ((roots < high[rows]) | span.has_high)
        rows, there = rows[is_kept], at_points({draw: roots[is_kept]})
        if not len(rows):
            return np.full(len(points), -math.inf)
        logs = self.measure.integrand(term.names).values(there, rows.shape) + world.weight.log
        logs -= np.log(abs(on_arrays(derivative(term, draw), there)))
        return log_sums(rows, logs, len(points))


def whole_pieces(worlds: Iterable[World]) -> list[Piece]:
    """Discrete cases often come from one world, and then need its integrals only once."""
    pieces: list[Piece] = []
    for world in worlds:
        last = pieces[-1].measure if pieces else None
        if not (last and last.region == world.region and last.weight.is_proportional(world.weight)):
            last = Measure(world.weight, world.region)
        pieces.append(Piece(world, last, world.region))
    return pieces


def mass_of(pieces: Sequence[Piece], effort: Effort) -> Mass:
    """Weights that are sums share most of their parts, so they are integrated together."""
    sums = [piece.world.copy(piece.region) for piece in pieces if piece.world.weight.parts]
    if len(sums) > 1:
        for world in sums:
            world.shape, world.numbers = shape_of({}), ()
        plain = [piece for piece in pieces if not piece.world.weight.parts]
        pieces = plain + whole_pieces(merged(sums, effort)[0])
    return total([piece.mass(effort) for piece in pieces])
