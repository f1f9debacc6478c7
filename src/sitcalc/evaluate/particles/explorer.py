"""Draws that search for worlds which plain samples miss: a narrow window, or one value in many.

Each law is mixed with Cauchy laws, round its own mean and round the numbers that tests mention, and
the samples are weighed by the law over the mixture (Hesterberg, 1995).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate.particles.drawing import Drawn, chance_of, drawn, from_source
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.proposals import Proposal, landmarks_in
from sitcalc.steps.distributions import Law
from sitcalc.steps.operations import Draw, Observe
from sitcalc.steps.step import Run
from sitcalc.terms import FORMULAS, postorder, var
from sitcalc.terms.names import Auxiliary, without_slots

# Tunings: the most of a draw's samples that explore, and about how often one does over a run.
_EXPLORING, _EXPLORATIONS = 0.3, 6.0
# Tuning: how widely they go round a law's own mean and round a number, in its deviations.
_SCALES, _NEAR = np.array([1e-9, 1e-3, 3.0, 6.0, 9.0]), np.array([1e-9, 1e-3, 0.5])

# Limit, in nats: a value so unlikely is dropped, before floats lose its digits.
_HOPELESS = 1e5

_VALUE = var(Auxiliary("value"))


class Explorer:
    """It `has_tests` if some formula of the run looks at the world."""

    def __init__(self, run: Run) -> None:
        terms = [term for step in run.steps for op in step.operations for term in op.terms]
        tests = [node for node in postorder(terms) if node.op in FORMULAS]
        self.has_tests = any(without_slots(test.names) for test in tests)
        latest = run.slots_at(len(run) - 1).values()
        self._landmarks = landmarks_in(tests, latest)
        draws = np.array([sum(isinstance(op, Draw) for op in s.operations) for s in run.steps])
        self._share = min(_EXPLORING, _EXPLORATIONS / max(draws[run.order].sum(), 1))

    def draw(self, operation: Draw, now: Evaluator, random: Generator) -> Drawn:
        law, *others = (
            branch.source for branch in operation.branches if chance_of(branch, now).any()
        )
        if others or not isinstance(law, Law):
            return drawn(operation.branches, now, random)
        family, count = law.family, now.count
        mean, deviation = (now.floats(f(*law.parameters)) for f in (family.mean, family.deviation))
        mean = np.rint(mean).astype(np.int64) if family.is_discrete else mean
        marks = self._landmarks[self._is_covered(law, now)]
        centres, scales = (
            np.repeat(marks, len(_NEAR)),
            np.tile(_NEAR * deviation.mean(), len(marks)),
        )
        own = Proposal(
            np.zeros(0), family.is_discrete, np.zeros(len(_SCALES)), _SCALES * deviation.mean()
        )
        far = (
            own._replace(centres=centres, scales=scales + 1e-14 * abs(centres))
            if len(marks)
            else own
        )
        plain = from_source(law, now, random, False).column
        choices = np.searchsorted([self._share / 2, self._share], random.random(count))
        values = np.choose(
            choices, [own.draw(count, random)[0] + mean, far.draw(count, random)[0], plain]
        )
        seen = now.having(_VALUE.label, values)
        reading = Observe(_VALUE, operation.branches)
        true = seen.floats(reading.log_mass if family.is_discrete else reading.log_density)
        proposed = np.logaddexp(own.log_density(values - mean), far.log_density(values))
        mixed = np.logaddexp(true + math.log1p(-self._share), proposed + math.log(self._share / 2))
        now.meter.charge(count * 2 * (own.cost + far.cost))
        return Drawn(values, np.where(true - mixed > -_HOPELESS, true - mixed, -np.inf))

    def _is_covered(self, law: Law, now: Evaluator) -> Any:
        low, high = (None if end is None else now.floats(end) for end in law.support)
        marks = self._landmarks
        return (marks >= (-np.inf if low is None else low.min())) & (
            marks <= (np.inf if high is None else high.max())
        )
