"""Components whose values are terms of a few real draws, and whose weights are written down."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, NamedTuple

from gmpy2 import mpq

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import inside
from sitcalc.evaluate.cases import Cases
from sitcalc.evaluate.mixture import AtFault, Batcher, Mixture, Stepper
from sitcalc.evaluate.quadrature.integration.factors import factor
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.integration.regions import Span
from sitcalc.evaluate.quadrature.paths import Ending
from sitcalc.evaluate.quadrature.piecewise import batches
from sitcalc.evaluate.quadrature.piecewise.answers import answer, known, too_many_draws
from sitcalc.evaluate.quadrature.piecewise.code import Numerals
from sitcalc.evaluate.quadrature.piecewise.compiler import (
    PiecewiseCompiler,
    Start,
    Update,
    sections,
)
from sitcalc.evaluate.quadrature.piecewise.components import (
    MOST_COMPONENTS,
    Component,
    merged,
)
from sitcalc.evaluate.quadrature.piecewise.constraining import constrained
from sitcalc.evaluate.quadrature.piecewise.pieces import Piece, mass_of, whole_pieces
from sitcalc.evaluate.roots import TooManyPieces
from sitcalc.evaluate.weights import EPSILON, NOTHING, Weight, total
from sitcalc.memo import remembered
from sitcalc.steps.operations import Draw, Observe, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms import Term, substitute, value_of
from sitcalc.terms.values import Fault, Rational, Value

# Tolerance: after so many steps of single components the weights are scaled back to 1, so that
# their logarithms keep their digits.
_TIDYING = 512
# Tolerance: the share of an answer that a fringe may have.
_NEGLIGIBLE_FRINGE = math.log(1e-15)
# Tuning: so many components that moves have cut off are merged together.
_UNMERGED = 9
# Tuning: a shorter run does not repay the arrays that batches need.
_SHORTEST_BATCHED = 2 * batches.SHORTEST
# Limit: with a larger relative error than this an integral is not vouched for.
_WORST_ERROR = 1e-3
# Limits: what a step costs in one component, in the units of `Effort`; and the total size of all
# shapes.
_COMPONENT_COST, _MOST_SHAPES = 5000, 20_000
_TOO_MANY = "there are too many discrete cases beside the real values"


class Limits(NamedTuple):
    """The most real draws in a component at once, sums in its weights, and components.

    `aim` is the relative error that one panel of a quadrature may have.
    """

    draws: int
    sums: int
    aim: float
    components: int = MOST_COMPONENTS


@dataclass(eq=False, kw_only=True)
class TermMixture(Mixture[Component, Piece]):
    """The relative error of `unit` bounds how far the logarithm of each weight is off by rounding.

    Once any steps were ill-conditioned it has `origins`, from which it measures new draws. While it
    `is_trimming`, endless tails are cut off before each operation.
    """

    limits: Limits
    sums: int = 0
    origins: Mapping[str, Rational] | None = None
    is_trimming: bool = False
    _steps: _Stepper | None = field(default=None, init=False)

    # It costs little to try a batch, so the pause never grows.
    PAUSE: ClassVar[int] = 20
    LONG_BATCH: ClassVar[int] = 0

    def after(self, run: Run, batching: bool) -> TermMixture:
        try:
            later = super().after(run, batching)
        except TooManyPieces:
            later = Mixture.after(replace(self, is_partial=True, is_trimming=True), run, batching)
        except (ArithmeticError, RecursionError):
            raise Unsuited("a number or a term is too large") from None
        for component in later.components:
            component.weight.seal()
            # Each step may round the slope and the curvature of a quadratic the same way.
            component.weight.error += 2 * EPSILON * len(run) * bool(component.region.spans)
        unit = later.unit.times(Weight(0.0, 16 * EPSILON * len(run)))
        return replace(later, unit=unit, is_trimming=False, origins=later.origins and {})

    def effort(self) -> Effort:
        return Effort(self.limits.aim, self.origins is not None)

    @remembered
    def mass(self) -> Weight:
        """The weight, whether or not it can be vouched for."""
        return mass_of(self.whole(()))

    @remembered
    def _vouched(self) -> Weight:
        self.cut_off(self.whole(()), self.mass.log)
        if not (math.isfinite(self.mass.log) and self.mass.rel_error < _WORST_ERROR):
            raise Unsuited("the likelihood cannot be integrated accurately")
        return self.mass

    @property
    def weight(self) -> Weight:
        return self._vouched

    def whole(self, terms: Sequence[Term]) -> list[Piece]:
        effort = self.effort()
        return [
            Piece(
                component,
                measure,
                region,
                effort,
                [substitute(t, component.values()) for t in terms],
            )
            for component, measure, region, *_ in self._whole
        ]

    def pieces(self, terms: Sequence[Term]) -> list[Piece]:
        try:
            return [part for piece in self.whole(()) for part in piece.parts(terms)]
        except TooManyPieces:
            trimmed = whole_pieces(_trimmed(self.leading, effort := self.effort()), effort)
            return [part for piece in trimmed for part in piece.parts(terms)]

    def weight_of(self, pieces: Sequence[Piece]) -> Weight:
        """Roundoff only shifts weight between components, so one of them is taken to have none."""
        mass, roundoff = mass_of(pieces), 2 * self.unit.rel_error
        if roundoff > self.limits.aim and mass.log > NOTHING:
            top = max(self.leading, key=lambda component: component.weight.log)
            others = [piece for piece in pieces if piece.component is not top or top.weight.parts]
            roundoff *= math.exp(mass_of(others).log - mass.log)
        else:
            roundoff /= 2
        return mass.times(Weight(0.0, roundoff))

    def integrals(self, groups: Sequence[Sequence[Piece]]) -> list[Weight]:
        sized = [[piece.times_term() for piece in group] for group in groups]
        pieces = [piece for group in sized for piece in group]
        try:
            integrals = list(map(mass_of, sized))
            if not total(integrals).rel_error < _WORST_ERROR:
                raise Unsuited("a mean cannot be integrated accurately")
        except Unsuited:
            # Samples would give a finite mean where there may be none.
            if any(factor(piece.terms[0]).cusps for piece in pieces):
                raise LimitExceeded("cannot tell whether this has a finite mean") from None
            raise
        self.cut_off(pieces, total(integrals).log)
        return integrals

    def cut_off(self, pieces: Sequence[Piece], log_answer: float) -> float:
        """A fringe shows that what lies beyond it is negligible, but gives no bound otherwise."""
        if mass_of([p for p in pieces if p.is_partial]).log > log_answer + _NEGLIGIBLE_FRINGE:
            raise Unsuited("the answer lies in worlds that were cut off as too unlikely")
        return NOTHING

    @remembered
    def _whole(self) -> list[Piece]:
        return whole_pieces(self.leading, self.effort())

    def _stepper(self, run: Run) -> Stepper:
        self.components = [component.copy() for component in self.components]
        self._steps = _Stepper(self, run)
        return self._steps.step

    def _batcher(self, run: Run) -> Batcher | None:
        if self.origins is not None or len(run) < _SHORTEST_BATCHED or not self._steps:
            return None
        return partial(self._steps.batch, batches.Batcher(run, self._steps.usual))

    def _tidy(self) -> None:
        assert self._steps
        self._steps.tidy()


class _Stepper:
    """Takes a mixture through one run, in place. `usual` has the latest shift of each shape."""

    def __init__(self, mixture: TermMixture, run: Run) -> None:
        self._mixture, self._run, self._effort = mixture, run, mixture.effort()
        self._sections = list(map(sections, run.steps))
        is_long = len(run) >= _SHORTEST_BATCHED
        self._notes_shifts = [is_long and len(own) == 1 for own in self._sections]
        self._widths = [max([slot.place + 1 for slot in s.slots], default=0) for s in run.steps]
        self._trees: dict[tuple[Step, Term], Cases[Update]] = {}
        # The code of each tree that is a single leaf, and where the latest section lost weight.
        self._plain: dict[tuple[Step, Term], Callable[..., None]] = {}
        self._stops: set[Operation] = set()
        self._due, self._tidy_count = _TIDYING, len(mixture.components)
        self.usual: dict[tuple[int, Term], batches.Shift] = {}

    def step(self, position: int) -> Operation | None:
        mixture, run, spare = self._mixture, self._run, _UNMERGED
        kind, first = run.order.item(position), run.first.item(position)
        numerals = run.numerals.items[first : first + self._widths[kind]]
        self._due -= len(mixture.components)
        for section in self._sections[kind]:
            if mixture.is_trimming:
                mixture.components = _trimmed(mixture.components, self._effort)
            later: list[Component] = []
            self._stops.clear()
            try:
                for component in mixture.components:
                    if plain := self._plain.get((section, component.shape)):
                        plain(component, numerals)
                        later.append(component)
                    else:
                        later += self._through(section, kind, component, numerals)
                        if len(later) > MOST_COMPONENTS and type(section.operations[0]) is Draw:
                            raise Unsuited(_TOO_MANY)
            except Fault as fault:
                raise AtFault(section.operations[-1], str(fault)) from None
            mixture.components = later
            if not later:
                return max(self._stops or section.operations, key=section.operations.index)
            if type(section.operations[0]) is Draw:
                spare = 0
                self._check()
        if self._due < 0 or len(mixture.components) > self._tidy_count + spare:
            self.tidy()
        return None

    def batch(self, batcher: batches.Batcher, position: int) -> int:
        if len(self._mixture.components) > self._tidy_count:
            self.tidy()
        return batcher.take(self._mixture.components, position)

    def _through(
        self, section: Step, kind: int, whole: Component, numerals: Numerals
    ) -> list[Component]:
        origins, shape = self._mixture.origins, whole.shape
        later: list[Component] = []
        if not (tree := self._trees.get((section, shape))):
            tree = self._trees[section, shape] = PiecewiseCompiler.tree(
                section, Start(shape, origins is not None)
            )
        for update, component in tree.each(whole, partial(answer, origins, numerals)):
            if update.end.fate != "through":
                self._stops.add(_stopped(update.end, component, numerals))
            elif update.equality:
                source, value = (known(term, component, numerals) for term in update.equality)
                update.run(component, numerals)
                later.extend(constrained(component, source, value))
                self._stops.update(own for own in section.operations if isinstance(own, Observe))
            else:
                update.run(component, numerals)
                later.append(component)
                if tree.test is None:
                    self._plain[section, shape] = update.run
                if self._notes_shifts[kind] and (shift := batches.shift_of(update, shape)):
                    self.usual[kind, shape] = shift
        return later

    def _check(self) -> None:
        mixture = self._mixture
        components, limits = mixture.components, mixture.limits
        shapes = sum(len(shape.args) for shape in {component.shape for component in components})
        self._effort.spend(_COMPONENT_COST * max(len(components) - _TIDYING // 2, 0))
        is_large = len(components) > limits.components or shapes > _MOST_SHAPES
        if is_large or mixture.sums > limits.sums:
            raise Unsuited(_TOO_MANY)
        for component in components:
            mixture.is_partial |= component.is_fringe
            if len(component.region.spans) > limits.draws:
                component.integrate_idle(self._effort)
                if len(component.region.spans) > limits.draws:
                    raise too_many_draws(limits.draws)

    def tidy(self) -> None:
        mixture = self._mixture
        mixture.components, sums = merged(mixture.components, self._effort)
        rise = max(c.weight.recentre(c.region) for c in mixture.components)
        top = max(component.weight.log for component in mixture.leading)
        top = top if math.isfinite(top) else 0.0
        for component in mixture.components:
            component.weight.log -= top
        mixture.unit = mixture.unit.times(Weight(top, 16 * EPSILON * (rise + abs(top))))
        mixture.sums += sums
        self._due, self._tidy_count = _TIDYING, len(mixture.components)
        self._check()


def _trimmed(components: list[Component], effort: Effort) -> list[Component]:
    return [part for component in components for part in component.trimmed(effort)]


def _stopped(end: Ending, component: Component, numerals: Numerals) -> Operation:
    """The operation at which the component has lost its weight, if it is no worse than that."""
    assert end.last
    if end.fate == "lost":
        return end.last
    region = component.region
    if end.fate == "refused" or not region.is_sure:
        raise Unsuited(end.reason or "it is unclear whether a fault has any weight")
    point = {draw: _short(span) for draw, span in region.spans.items()}
    values = {name: known(term, component, numerals) for name, term in end.case.values.items()}
    world = {
        n: value_of(t, point) for n, t in values.items() if not (region.constraints and t.names)
    }
    raise AtFault(end.last, end.reason, world)


def _short(span: Span) -> Value:
    """A value in the span with few digits, for a message."""
    point = inside(span.low, span.high)
    return next(
        x for n in range(400) if span.low < (x := mpq(round(point * 10**n), 10**n)) < span.high
    )
