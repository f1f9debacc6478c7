"""Bayes' filter at one precision: a mixture of exact values, each with an atom or a density.

    p'(x') ∝ likelihood(x') ∫ p(x' | x) p(x) dx

Each value of a density carries a bound on its relative error, and each gap between its panels a
bound on the weight there. Both go through the same moves and likelihoods as the belief.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.mixture import AtFault, Batcher, CutOff, Mixture, Stepper
from sitcalc.evaluate.quadrature.batches import segments
from sitcalc.evaluate.quadrature.batches.layout import SETUP
from sitcalc.evaluate.quadrature.densities.mesh import Precision
from sitcalc.evaluate.quadrature.densities.origins import X, ground, number, origin_near
from sitcalc.evaluate.quadrature.integration.marginal import log_marginal
from sitcalc.evaluate.quadrature.integration.regions import Region, Span
from sitcalc.evaluate.quadrature.transitions import answers
from sitcalc.evaluate.quadrature.transitions.compiler import sections
from sitcalc.evaluate.quadrature.transitions.components import (
    Component,
    Share,
    hulls_of,
    undominated,
)
from sitcalc.evaluate.quadrature.transitions.step import Work, measured_from, weighed
from sitcalc.evaluate.roots import TooManyPieces
from sitcalc.evaluate.weights import NOTHING, Weight, total
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Operation
from sitcalc.steps.step import Run
from sitcalc.terms import Term, substitute, var
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Fault, Rational

# Tuning: after so many steps it is checked that the windows still hold the belief.
_CHECKED_EVERY = 16


class Piece(NamedTuple):
    """A `component` that is cut to `region`, and the `terms` of a question in its X."""

    component: Component
    region: Region
    terms: Sequence[Term]
    is_partial: bool
    is_sure: bool = True

    def log_density(self, points: Floats) -> Floats:
        density, log = self.component.density, self.component.mass.log
        assert density
        return log_marginal(lambda x: density.at(x)[0], self.terms[0], self.region, points) + log

    def draws(self, count: int, random: np.random.Generator) -> dict[str, Floats]:
        density = self.component.density
        return {X: density.sample(count, random) if count else np.empty(0)} if density else {}


@dataclass(eq=False, kw_only=True)
class Filter(Mixture[Component, Piece]):
    """If it `is_padded`, its components may claim worlds that have no weight, within their error.

    If it `is_traced` they keep their shares, and `between` has the others that the last step made.
    """

    precision: Precision
    is_padded: bool = False
    is_traced: bool = False
    between: list[Component] = field(default_factory=list, init=False)

    LONG_BATCH: ClassVar[int] = 6 * SETUP

    @staticmethod
    def start(precision: Precision) -> Filter:
        return Filter([Component({}, Weight())], precision=precision)

    @property
    def weight(self) -> Weight:
        return total([component.weight for component in self.leading])

    def whole(self, terms: Sequence[Term]) -> list[Piece]:
        return [self.whole_of(component, terms) for component in self.leading]

    def whole_of(self, component: Component, terms: Sequence[Term]) -> Piece:
        real, density = component.real, component.density
        region = Region({X: answers.span_of(density.support)} if density else {})
        own = [substitute(term, {real: var(X)}) for term in terms] if real else terms
        return Piece(component, region, [ground(t, component.world) for t in own], self.is_partial)

    def pieces(self, terms: Sequence[Term]) -> list[Piece]:
        found = []
        for piece in self.whole(terms):
            try:
                found += self.parts_of(piece)
            except TooManyPieces:
                density = piece.component.density
                assert density
                (low, high), (start, stop) = density.support, density.hull
                margin = (stop - start) / 16 or 1.0
                span = Span(max(low, mpq(start - margin)), min(high, mpq(stop + margin)))
                found += self.parts_of(piece._replace(region=Region({X: span}), is_partial=True))
        return found

    def parts_of(self, piece: Piece) -> list[Piece]:
        """Those on which its terms are smooth."""
        component, parts = piece.component, []
        for region, terms in answers.pieces(tuple(piece.terms), piece.region.spans.get(X)):
            density = component.density and component.density.cut(
                *region.spans[X][:2], self.precision
            )
            parts.append(
                Piece(replace(component, density=density), region, terms, piece.is_partial)
            )
        return parts

    def weight_of(self, pieces: Sequence[Piece]) -> Weight:
        return total([piece.component.weight for piece in pieces])

    def integrals(self, groups: Sequence[Sequence[Piece]]) -> list[Weight]:
        return [total(list(map(self._integral, group))) for group in groups]

    def _integral(self, piece: Piece) -> Weight:
        component, term = piece.component, piece.terms[0]
        if not (term.names and component.density):
            return component.weight.scaled(float(np.log(abs(float(number(term, {}))))))
        log, density = weighed(component.density, logarithm(term), {}, self.precision)
        return component.mass.times(density.mass).scaled(log)

    def cut_off(self, pieces: Sequence[Piece], log_answer: float) -> float:
        is_partial = any(piece.is_partial for piece in pieces)
        return self.weight.log - self.precision.depth + 4 if is_partial else NOTHING

    def _stepper(self, run: Run) -> Stepper:
        return partial(self._step, run)

    def _step(self, run: Run, position: int) -> Operation | None:
        """One that narrows a vague belief far from its origin is done again from a new origin."""
        before = self.components
        last = self._stepped(before, run, position)
        for old, (low, high) in hulls_of(self.components).items():
            if (new := origin_near(old + mpq((low + high) / 2), high - low, [old])) != old:
                with suppress(Unsuited):
                    moved = [_moved_to(new, own) if own.origin == old else own for own in before]
                    last = self._stepped(moved, run, position)
                    self.between[:0] = [own for own in moved if own not in before]
                    break
        if not self.is_traced:
            self.between = []
            for component in self.components:
                component.shares = ()
        if self.components and (position + 1) % _CHECKED_EVERY == 0:
            self._tidy()
        return last

    def _stepped(self, components: list[Component], run: Run, position: int) -> Operation:
        reals = frozenset(filter(None, (component.real for component in components)))
        slots, between = run.slots_at(position), list[Component]()
        for place, section in enumerate(sections(run.steps[run.order[position]], reals)):
            work = Work(section, slots, self.precision)
            try:
                later = work.results(components)
            except AtFault:
                if self.is_padded:
                    raise CutOff("it is unclear whether a fault has any weight") from None
                raise
            except (Fault, OverflowError, RecursionError) as fault:
                raise Unsuited(str(fault)) from None
            between += [*(components if place else ()), *work.mixes]
            self.is_partial |= work.is_partial
            if not (components := later):
                break
        self.components, self.between = undominated(components), between
        return work.last

    def _batcher(self, run: Run) -> Batcher | None:
        if len(run) <= SETUP:
            return None
        batcher = segments.Batcher(run, self.precision.depth)

        def batch(position: int) -> int:
            if not (segment := batcher.segment(self.components, position)):
                return 0
            self.components, self.unit = segment.components, self.unit.scaled(segment.log)
            self.is_padded |= segment.is_padded
            return segment.length

        return batch

    def _tidy(self) -> None:
        check_deadline()
        weight = self.weight
        if not weight.rel_error < 0.01 or weight.lost > weight.log + 100:
            needed = self.precision.depth + weight.lost - weight.log
            raise CutOff("a reading is too far from what was expected", needed)
        shift = max([component.mass.most for component in self.components])
        if abs(shift) >= 32:
            self.components = [replace(c, mass=c.mass.scaled(-shift)) for c in self.components]
            self.unit = self.unit.scaled(shift)


def _moved_to(origin: Rational, component: Component) -> Component:
    if not component.density:
        return component
    gap = component.origin - origin
    density = component.density.moved(1, gap)
    share = Share(component, component.mass, density, partial(np.add, -float(gap)))
    return Component(
        measured_from(origin, component.world), component.mass, component.real, density, [share]
    )
