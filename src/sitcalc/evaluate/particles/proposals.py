"""Where to sample a fluent that only a weight mentions, and that may be any number."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate.arrays import Floats
from sitcalc.evaluate.distributions import Law
from sitcalc.evaluate.families import ALL_INTEGERS, ALL_REALS
from sitcalc.evaluate.operations import Draw, Operation
from sitcalc.evaluate.sampling import pick
from sitcalc.terms import postorder
from sitcalc.values import to_float

_SCALES = 10.0 ** np.array([-5, -3, -1, 0, 1, 3, 6, 10])
_MOST_LANDMARKS = 17
_FITTED_SHARE = 0.75
_ELITE = 50
_EVEN = (ALL_REALS, ALL_INTEGERS)


class Proposal(NamedTuple):
    """A mixture of Cauchy laws: at every scale around each landmark, and one that is fitted.

    The landmarks are the numbers that the weights mention, which is where their peaks tend to be.
    """

    landmarks: Floats
    is_discrete: bool
    fitted: tuple[float, float] = (0.0, 1.0)

    def draw(self, count: int, random: Generator) -> tuple[Any, Floats]:
        """Values, and the log of the density or the mass with which each was proposed."""
        centres = np.append(np.repeat(self.landmarks, len(_SCALES)), self.fitted[0])
        scales = np.append(np.tile(_SCALES, len(self.landmarks)), self.fitted[1])
        shares = np.full(len(centres), (1 - _FITTED_SHARE) / (len(centres) - 1))
        shares[-1] = _FITTED_SHARE
        which = pick(shares.tolist(), count, random)
        values = centres[which] + scales[which] * random.standard_cauchy(count)
        if self.is_discrete:
            values = np.rint(values).clip(-(2**53), 2**53).astype(np.int64)
        density = np.zeros(count)
        for centre, scale, share in zip(centres, scales, shares, strict=True):
            square = scale**2 + (values - centre) ** 2
            density += share * (
                np.arctan2(scale, square - 0.25) if self.is_discrete else scale / square
            )
        return values, np.log(density / np.pi)

    @property
    def cost(self) -> int:
        return len(self.landmarks) * len(_SCALES) * (10 if self.is_discrete else 3)

    def refitted(self, values: Floats, logs: Floats) -> Proposal:
        """To the quartiles of weighted values, or of the best few if one outweighs the rest."""
        level = np.sort(logs)[-min(_ELITE, len(logs))]
        order = np.argsort(values)
        below = np.cumsum(np.exp(np.minimum(logs, level) - level)[order])
        low, middle, high = values[order][below.searchsorted(below[-1] * np.arange(1, 4) / 4)]
        width = max((high - low) / 2, 0.5 if self.is_discrete else 1e-12)
        return self._replace(fitted=(float(middle), float(width)))

    def is_extreme(self, values: Floats) -> Any:
        """Weight this far out, or this near a pole, suggests that the total is infinite."""
        is_far = abs(values) > 1e8 * max(abs(self.landmarks).max(), 1)
        is_near = abs(values[:, None] - self.landmarks).min(axis=1) < 1e-9
        return is_far if self.is_discrete else is_far | is_near


def first_proposals(operations: Iterable[Operation]) -> dict[str, Proposal]:
    """One for each variable that is spread over all reals or all integers."""
    operations, proposals = list(operations), {}
    for draw in operations:
        law = draw.branches[0].source if isinstance(draw, Draw) else None
        if isinstance(draw, Draw) and isinstance(law, Law) and law.family in _EVEN:
            terms = [term for op in operations if draw.name in op.reads for term in op.terms]
            values = (node.value for node in postorder(terms))
            sizes = [abs(to_float(v)) for v in values if v is not None and not isinstance(v, str)]
            signed = (sign * size for size in [0.0, *sizes] if size < 1e100 for sign in (1, -1))
            landmarks = list(dict.fromkeys(signed))[:_MOST_LANDMARKS]
            proposals[draw.name] = Proposal(np.array(landmarks), law.family.is_discrete)
    return proposals
