"""Questions about components, answered by integrating their weights."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import (
    AIM,
    Block,
    Estimate,
    ImpossibleCondition,
    Settings,
    Unsuited,
    diverges,
)
from sitcalc.evaluate.quadrature.integration.factors import factor
from sitcalc.evaluate.quadrature.integration.integrand import Effort
from sitcalc.evaluate.quadrature.piecewise.components import Component
from sitcalc.evaluate.quadrature.piecewise.indicators import EXCLUDED, FAILS, HOLDS, indicated
from sitcalc.evaluate.quadrature.piecewise.moves import too_many_draws
from sitcalc.evaluate.quadrature.piecewise.origins import (
    far_peak,
    has_far_quadratic,
    is_ill_conditioned,
)
from sitcalc.evaluate.quadrature.piecewise.pieces import Piece, mass_of, whole_pieces
from sitcalc.evaluate.quadrature.piecewise.plans import Care
from sitcalc.evaluate.quadrature.piecewise.programs import program
from sitcalc.evaluate.quadrature.piecewise.sampling import draws_from
from sitcalc.evaluate.quadrature.piecewise.walk import Limits, State, start, trimmed, walk
from sitcalc.evaluate.quadrature.questions import quietly, refined_mean, shuffled
from sitcalc.evaluate.roots import TooManyPieces
from sitcalc.evaluate.weights import EPSILON, Weight, total
from sitcalc.memo import remembered
from sitcalc.steps.families import less
from sitcalc.steps.operations import Draw
from sitcalc.steps.step import Run, Step
from sitcalc.terms import FALSE, TRUE, ZERO, Term, substitute, value_of
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.values import Rational, Value

# Limit: with a larger relative error than this an integral is not vouched for.
_WORST_ERROR = 1e-3
# Tolerances, in logarithms: the share of an answer that a fringe may have, and the least float.
_NEGLIGIBLE_FRINGE = math.log(1e-15)
_UNDERFLOW = 690.0
# Tuning: with more components, it is quicker to weigh them than to find the peak of each.
_FEW_PEAKS = 4


class Piecewise(Block):
    """Atoms and smooth pieces of one real draw. `Nested` differs only in its limits."""

    # With more sums than this, panels are quicker.
    LIMITS: ClassVar[Limits] = Limits(draws=1, sums=200)
    # The relative error that one panel of a quadrature may have.
    AIM: ClassVar[float] = 2e-11

    def __init__(self, state: State, settings: Settings, limits: Limits) -> None:
        self._state, self._settings, self._limits = state, settings, limits

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Piecewise:
        certain, possible = np.array([(0, 0), *map(_real_draws, run.steps)]).T
        if certain[1:][run.order].sum() > cls.LIMITS.draws:
            raise too_many_draws(cls.LIMITS.draws)
        # A run with no real draw at all has been refused as a table, so it is large.
        limits = cls.LIMITS if possible.any() else cls.LIMITS._replace(components=64, sums=0)
        return cls(start(), settings, limits)._first(run)

    @quietly
    def _first(self, run: Run) -> Piecewise:
        care = Care(is_ill_conditioned(run))
        later = self._walked(run, care)
        if not care.is_exact and has_far_quadratic(later._leading):
            later = self._walked(run, care := Care(True))
        if care.is_exact and (origins := later._far_peak()):
            later = self._walked(run, care := Care(True, origins))
        return self._finite(later, run, care)

    @quietly
    def after(self, run: Run) -> Piecewise:
        care = Care(self._state.is_exact or is_ill_conditioned(run))
        later = self._finite(self._walked(run, care), run, care)
        may_cancel = care.is_exact or has_far_quadratic(later._leading)
        if may_cancel and later._mass.rel_error > AIM and later._far_peak():
            raise Unsuited("the belief has moved too far from where it began")
        return later

    @quietly
    def log_weight(self) -> Estimate:
        log, error, *_ = self._total
        log += self._state.scale
        return Estimate(log, error + self._rounding + 2 * EPSILON * abs(log), "quadrature")

    @quietly
    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        pieces = self._divided(lambda whole: indicated(whole, formula, given))
        pieces = [piece for piece in pieces if piece.terms != [EXCLUDED]]
        if not any(piece.region.is_sure for piece in pieces):
            if pieces or self._state.is_cut_off:
                raise Unsuited("it is unclear whether a condition can hold")
            raise ImpossibleCondition
        sides = [[piece for piece in pieces if piece.terms == [side]] for side in (HOLDS, FAILS)]
        if not all(sides) and not any(piece.component.is_fringe for piece in pieces):
            return Estimate(float(bool(sides[0])), 0.0, "quadrature")
        effort = self._effort()
        yes, no = (mass_of(side, effort) for side in sides)
        whole = _vouched(total([yes, no]))
        _check_fringe(pieces, max(yes.log, whole.log - _UNDERFLOW), effort)
        value, other = math.exp(yes.log - whole.log), math.exp(no.log - whole.log)
        error = value * other * (yes.rel_error + no.rel_error + 2 * EPSILON * abs(whole.log))
        error += self._drift(pieces, whole, value * other)
        error += 2 * EPSILON * value * (1 + abs(yes.log - whole.log)) if value else 0.0
        return Estimate(value, error, "quadrature")

    @quietly
    def expectation(self, term: Term) -> float:
        return refined_mean(self._mean, term)

    def _mean(self, term: Term) -> float:
        effort, pieces = self._effort(), self._pieces([term, less(term, ZERO)])
        sized = [p.times(p.terms[0]) for p in pieces if p.terms[0] is not ZERO]
        try:
            sides = [mass_of([p for p in sized if p.terms[1] is s], effort) for s in (FALSE, TRUE)]
            if not (size := total(sides)).rel_error < _WORST_ERROR:
                raise Unsuited("a mean cannot be integrated accurately")
        except Unsuited:
            # Samples would give a finite mean where there may be none.
            if any(factor(piece.terms[0]).cusps for piece in sized):
                raise LimitExceeded("cannot tell whether this has a finite mean") from None
            raise
        _check_fringe(sized, size.log, effort)
        above, below = np.exp([side.log - self._total.log for side in sides])
        return float(above - below)

    @quietly
    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        effort, found = self._effort(), defaultdict(list)
        for piece in self._pieces(terms):
            if not any(term.names for term in piece.terms):
                found[tuple(value_of(term, {}) for term in piece.terms)].append(piece)
        return {
            values: math.exp(mass_of(pieces, effort).log - self._total.log)
            for values, pieces in found.items()
        }

    @quietly
    def density(self, term: Term, points: Floats) -> Floats:
        varying = [piece for piece in self._pieces([term]) if piece.terms[0].names]
        logs = [piece.log_density(points, self._effort) for piece in varying]
        return np.exp(
            np.logaddexp.reduce([np.full(len(points), -math.inf), *logs]) - self._total.log
        )

    @quietly
    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        effort = self._effort()
        shares = np.exp([piece.mass(effort).log - self._total.log for piece in self._whole])
        counts = random.multinomial(count, shares / shares.sum()).tolist()
        batches: list[list[NDArray[Any]]] = []
        for piece, size in zip(self._whole, counts, strict=True):
            if size or not (count or batches):
                values = piece.component.values()
                function = ArrayFunction([substitute(term, values) for term in terms])
                columns = function(draws_from(piece.measure, size, random, effort))
                batches.append([np.broadcast_to(column, size) for column in columns])
        return shuffled(batches, random)

    def _walked(self, run: Run, care: Care) -> Piecewise:
        effort = self._effort()
        effort.has_origins = care.is_exact
        state = walk(self._state, run, self._limits, effort, care, self._settings.batching)
        return type(self)(state._replace(is_exact=care.is_exact), self._settings, self._limits)

    def _finite(self, later: Piecewise, run: Run, care: Care) -> Piecewise:
        """The block that `run` has led to, unless its weight is infinite."""
        may_diverge = any(program(step, Care()).may_diverge for step in run.steps)

        def has_diverged(length: int) -> bool:
            return self._walked(run.part(slice(length)), care)._is_infinite(may_diverge)

        if later._is_infinite(may_diverge):
            raise diverges(run, bisect_left(range(1, len(run)), True, key=has_diverged))
        return later

    def _far_peak(self) -> dict[str, Rational]:
        """Of many components, the heaviest stands for all."""
        pieces, effort = [piece for piece in self._whole if piece.region.spans], self._effort()
        if len(pieces) > _FEW_PEAKS:
            with suppress(Unsuited):
                pieces = [max(pieces, key=lambda piece: piece.mass(effort).log)]
        return far_peak([piece.component for piece in pieces], effort)

    def _effort(self) -> Effort:
        tolerance = self._settings.tolerance
        aim = self.AIM if tolerance is None else min(max(tolerance / 50, 1e-15), 1e-7)
        return Effort(aim, self._state.is_exact)

    @remembered
    def _leading(self) -> list[Component]:
        """Mass outweighs density."""
        fewest = min(component.order for component in self._state.components)
        return [component for component in self._state.components if component.order == fewest]

    @remembered
    def _whole(self) -> list[Piece]:
        return whole_pieces(self._leading)

    @remembered
    def _mass(self) -> Weight:
        return mass_of(self._whole, self._effort())

    @remembered
    def _total(self) -> Weight:
        _check_fringe(self._whole, self._mass.log, self._effort())
        return _vouched(self._mass)

    @property
    def _rounding(self) -> float:
        """How far the logarithms of the weights may have drifted."""
        return 16 * EPSILON * self._state.turnover

    def _drift(self, pieces: list[Piece], whole: Weight, sensitivity: float) -> float:
        """What `_rounding`, which only shifts weight between components, does to a probability."""
        if self._rounding * sensitivity > self.AIM:
            top = max(
                (piece.component for piece in pieces), key=lambda component: component.weight.log
            )
            others = [piece for piece in pieces if piece.component is not top or top.weight.parts]
            share = math.exp(mass_of(others, self._effort()).log - whole.log)
            sensitivity = min(sensitivity, share)
        return 2 * self._rounding * sensitivity

    def _is_infinite(self, may_diverge: bool) -> bool:
        logs = [component.weight.log for component in self._leading]
        if any(map(math.isnan, logs)) or max(logs) == -math.inf:
            raise Unsuited("a likelihood is too large or too small for floats")
        if not any(component.region.is_sure for component in self._leading):
            raise Unsuited("it is unclear whether any world is left")
        return math.inf in logs or (may_diverge and self._mass.log == math.inf)

    def _pieces(self, terms: Sequence[Term]) -> list[Piece]:
        return self._divided(lambda whole: [part for piece in whole for part in piece.parts(terms)])

    def _divided(self, divide: Callable[[list[Piece]], list[Piece]]) -> list[Piece]:
        try:
            return divide(self._whole)
        except TooManyPieces:
            return divide(whole_pieces(trimmed(self._leading, self._effort())))


def _vouched(mass: Weight) -> Weight:
    if not (math.isfinite(mass.log) and mass.rel_error < _WORST_ERROR):
        raise Unsuited("the likelihood cannot be integrated accurately")
    return mass


def _check_fringe(pieces: list[Piece], log_answer: float, effort: Effort) -> None:
    fringe = mass_of([piece for piece in pieces if piece.component.is_fringe], effort)
    if fringe.log > log_answer + _NEGLIGIBLE_FRINGE:
        raise Unsuited("the answer lies in worlds that were cut off as too unlikely")


def _real_draws(step: Step) -> tuple[int, int]:
    """How many the step makes in every world, and how many in some."""
    if _real_draws not in step.compiled:
        draws = [operation for operation in step.operations if isinstance(operation, Draw)]
        kinds = [[branch.is_continuous for branch in draw.branches] for draw in draws]
        step.compiled[_real_draws] = sum(map(all, kinds)), sum(map(any, kinds))
    return step.compiled[_real_draws]
