"""Where to sample a fluent that only a weight mentions, and that may be any number."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate.sampling import pick
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import ALL_INTEGERS, ALL_REALS
from sitcalc.steps.operations import Draw, Operation
from sitcalc.terms import Term, postorder
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Value, is_rational, to_float

_SCALES = 10.0 ** np.array([-3, -1, 1, 4, 10])
_MOST_LANDMARKS = 17
_FITTED = 12
_FITTED_SHARE = 0.8
_ELITE = 12
_EVEN = (ALL_REALS, ALL_INTEGERS)


class Proposal(NamedTuple):
    """A mixture of Cauchy laws: at every scale around each landmark, and some that are fitted.

    The landmarks are the numbers that the weights mention, which is where their peaks tend to be.
    """

    landmarks: Floats
    is_discrete: bool
    centres: Floats = np.zeros(1)
    scales: Floats = np.ones(1)

    def draw(self, count: int, random: Generator) -> tuple[Any, Floats]:
        """Values, and the log of the density or the mass with which each was proposed."""
        centres, scales, shares = self._mixture()
        which = pick(shares.tolist(), count, random)
        values = centres[which] + scales[which] * random.standard_cauchy(count)
        if self.is_discrete:
            values = np.rint(values).clip(-(2**53), 2**53).astype(np.int64)
        else:
            # A landmark may be a pole, which has no weight but is a fault to land on.
            values = np.where(np.isin(values, self.landmarks), values + scales[which], values)
        return values, self.log_density(values)

    def log_density(self, values: Any) -> Floats:
        centres, scales, shares = self._mixture()
        density = np.zeros(len(values))
        for centre, scale, share in zip(centres, scales, shares, strict=True):
            square = scale**2 + (values - centre) ** 2
            part = np.arctan2(scale, square - 0.25) if self.is_discrete else scale / square
            density += share * part
        return np.log(density / np.pi)

    @property
    def cost(self) -> int:
        return len(self._mixture()[0]) * (10 if self.is_discrete else 2)

    def refitted(self, values: Floats, logs: Floats) -> Proposal:
        """To quantiles of the weighted values, or of the best few if one outweighs the rest."""
        level = np.sort(logs)[-min(_ELITE, len(logs))]
        order = np.argsort(values)
        below = np.cumsum(np.exp(np.minimum(logs, level) - level)[order])
        levels = np.add.outer([0.05, 0.5, 0.95], np.arange(_FITTED)) / _FITTED
        lows, centres, highs = values[order][below.searchsorted(below[-1] * levels)]
        # The nearer side gives the width, for the other may lie across a gap between two peaks.
        sides = np.array([centres - lows, highs - centres])
        widths = np.where(sides.all(axis=0), sides.min(axis=0), sides.max(axis=0))
        least = 0.5 if self.is_discrete else _hair(centres)
        return self._replace(centres=centres, scales=2 * widths + least)

    def is_extreme(self, values: Floats) -> Any:
        """Weight this far out, or this near a pole, suggests that the total is infinite."""
        is_far = abs(values) > 1e8 * max(abs(self.landmarks).max(), 1)
        is_near = (abs(values[:, None] - self.landmarks) < 10 * _hair(self.landmarks)).any(axis=1)
        return is_far if self.is_discrete else is_far | is_near

    def _mixture(self) -> tuple[Floats, Floats, Floats]:
        marks = self.landmarks
        centres = np.concatenate([self.centres, marks, np.repeat(marks, len(_SCALES))])
        scales = np.concatenate([self.scales, _hair(marks), np.tile(_SCALES, len(marks))])
        fitted = len(self.centres)
        shares = np.full(len(centres), (1 - _FITTED_SHARE) / max(len(centres) - fitted, 1))
        shares[:fitted] = _FITTED_SHARE / max(fitted, 1)
        shares /= shares.sum()
        return centres, scales, shares


def _hair(places: Floats) -> Floats:
    """A very short distance that floats can still tell apart there."""
    return 1e-11 * np.maximum(abs(places), 1)


def landmarks_in(terms: Iterable[Term], more: Iterable[Value] = ()) -> Floats:
    """0, and the first few of the numbers that are mentioned, with either sign."""
    values = (*(node.value for node in postorder(terms)), *more)
    sizes = [abs(to_float(value)) for value in values if is_rational(value)]
    signed = (sign * size for size in [0.0, *sizes] if size < 1e100 for sign in (1, -1))
    return np.array(list(dict.fromkeys(signed))[:_MOST_LANDMARKS])


def first_proposals(operations: Iterable[Operation]) -> dict[str, Proposal]:
    """One for each variable that is spread over all reals or all integers."""
    operations, proposals = list(operations), {}
    for draw in operations:
        law = draw.branches[0].source if isinstance(draw, Draw) else None
        if isinstance(draw, Draw) and isinstance(law, Law) and law.family in _EVEN:
            terms = [term for op in operations if draw.name in op.reads for term in op.terms]
            proposals[draw.name] = Proposal(landmarks_in(terms), law.family.is_discrete)
    return proposals
