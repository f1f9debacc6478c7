"""The block: a mixture of terms, with the care that its numbers need, and a finite weight."""

from __future__ import annotations

import math
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from sitcalc.evaluate.block import AIM, Method, Settings, Unsuited, diverges
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.mixture import MixtureBlock, Question, quietly
from sitcalc.evaluate.quadrature.integration.regions import Region
from sitcalc.evaluate.quadrature.integration.weights import WeightFunction
from sitcalc.evaluate.quadrature.piecewise.answers import too_many_draws
from sitcalc.evaluate.quadrature.piecewise.components import Component, shape_of
from sitcalc.evaluate.quadrature.piecewise.mixture import Limits, TermMixture
from sitcalc.evaluate.quadrature.piecewise.origins import (
    far_peak,
    has_far_quadratic,
    is_ill_conditioned,
)
from sitcalc.memo import kept_on_first
from sitcalc.steps.families import ALL_REALS
from sitcalc.steps.operations import Draw, Operation, Weigh
from sitcalc.steps.step import Run, Step

# Limit: an answer with a larger error than this is not vouched for.
_WORST_ERROR = 1e-3


class Piecewise(MixtureBlock):
    """Atoms and smooth pieces of one real draw. `Nested` differs only in its limits."""

    METHOD: ClassVar[Method] = "quadrature"
    # With more sums than this, panels are quicker.
    LIMITS: ClassVar[Limits] = Limits(draws=1, sums=200, aim=2e-11)

    def __init__(self, mixture: TermMixture, settings: Settings) -> None:
        self._mixture, self._settings = mixture, settings

    @classmethod
    @quietly
    def of(cls, run: Run, settings: Settings) -> Piecewise:
        certain, possible = np.array([(0, 0), *map(_real_draws, run.steps)]).T
        if certain[1:][run.order].sum() > cls.LIMITS.draws:
            raise too_many_draws(cls.LIMITS.draws)
        # A run with no real draw at all has been refused as a table, so it is large.
        limits = cls.LIMITS if possible.any() else cls.LIMITS._replace(components=64, sums=0)
        if settings.tolerance is not None:
            limits = limits._replace(aim=min(max(settings.tolerance / 50, 1e-15), 1e-7))
        empty = Component(shape_of({}), (), Region({}), WeightFunction())
        start = TermMixture([empty], limits=limits, origins={} if is_ill_conditioned(run) else None)
        later = start.after(run, settings.batching)
        if start.origins is None and has_far_quadratic(later.leading):
            later = (start := replace(start, origins={})).after(run, settings.batching)
        if start.origins is not None and (origins := far_peak(later.whole(()))):
            later = (start := replace(start, origins=origins)).after(run, settings.batching)
        return cls(start, settings)._finite(later, run)

    @quietly
    def after(self, run: Run) -> Piecewise:
        start = self._mixture
        if start.origins is None and is_ill_conditioned(run):
            start = replace(start, origins={})
        later = start.after(run, self._settings.batching)
        block = type(self)(start, self._settings)._finite(later, run)
        may_cancel = start.origins is not None or has_far_quadratic(later.leading)
        if may_cancel and later.mass.rel_error > AIM and far_peak(later.whole(())):
            raise Unsuited("the belief has moved too far from where it began")
        return block

    def _answer(self, question: Question) -> Any:
        answer, error, _ = question(self._mixture)
        if not error < _WORST_ERROR:
            raise Unsuited("the likelihood cannot be integrated accurately")
        return answer

    def _finite(self, later: TermMixture, run: Run) -> Piecewise:
        """The block that `run` has led to from this one, unless its weight is infinite."""
        may_diverge = any(_may_diverge(op) for step in run.steps for op in step.operations)

        def has_diverged(length: int) -> bool:
            sooner = self._mixture.after(run.part(slice(length)), self._settings.batching)
            return _is_infinite(sooner, may_diverge)

        if _is_infinite(later, may_diverge):
            raise diverges(run, bisect_left(range(1, len(run)), True, key=has_diverged))
        return type(self)(later, self._settings)


def _is_infinite(mixture: TermMixture, may_diverge: bool) -> bool:
    logs = [component.weight.log for component in mixture.leading]
    if any(map(math.isnan, logs)) or max(logs) == -math.inf:
        raise Unsuited("a likelihood is too large or too small for floats")
    if not any(component.region.is_sure for component in mixture.leading):
        raise Unsuited("it is unclear whether any world is left")
    return math.inf in logs or (may_diverge and mixture.mass.log == math.inf)


@kept_on_first
def _may_diverge(operation: Operation) -> bool:
    if isinstance(operation, Draw):
        return any(law.family is ALL_REALS for law in operation.laws)
    if not isinstance(operation, Weigh):
        return False
    anywhere = dict.fromkeys(operation.mentions, (-math.inf, math.inf))
    with suppress(Unsuited):
        return bool(IntervalFunction([operation.log_weight])(anywhere)[0][1] == math.inf)
    return True


@kept_on_first
def _real_draws(step: Step) -> tuple[int, int]:
    """How many the step makes in every world, and how many in some."""
    draws = [operation for operation in step.operations if isinstance(operation, Draw)]
    kinds = [[branch.is_continuous for branch in draw.branches] for draw in draws]
    return sum(map(all, kinds)), sum(map(any, kinds))
