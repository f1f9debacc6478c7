"""A continuous law as a shift and a scale of a standard one, whose density is worked out once."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import rational
from sitcalc.evaluate.quadrature.densities.density import Density, divided, uncovered
from sitcalc.evaluate.quadrature.densities.mesh import Precision, fit
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import ALL_REALS, FAMILIES
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import ONE, ZERO, Term, const, number_of, var
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.values import Rational, Value

# Limit: an even spread over all reals is held this far out. Weight beyond counts as error.
_FARTHEST = 4.0**20
# Tuning: the first edges of panels, in deviations from the mean.
_STEPS = [4.5 * (2**power - 1) for power in range(1, 16)]


class Standard(NamedTuple):
    """With this `chance`, the value is `shift + scale * x`, where x has the `law`."""

    chance: Term
    shift: Term
    scale: Term
    law: Law


def standard_forms(law: Law) -> list[Standard]:
    """Of the law before any cut. No standard law has a kink inside its support."""
    name, given = law.family.name, law.parameters
    exponential = Law(FAMILIES["exponential"], (ONE,))
    if name == "laplace":
        return [Standard(ONE / 2, given[0], side, exponential) for side in (given[1], -given[1])]
    if name == "exponential":
        return [Standard(ONE, ZERO, 1 / given[0], exponential)]
    if name == "gamma":
        return [Standard(ONE, ZERO, given[1], Law(law.family, (given[0], ONE)))]
    if name in ("normal", "uniform"):
        scale = given[1] if name == "normal" else given[1] - given[0]
        return [Standard(ONE, given[0], scale, Law(law.family, (ZERO, ONE)))]
    return [Standard(ONE, ZERO, ONE, Law(law.family, given))]


@lru_cache(maxsize=128)
def standard_density(name: str, parameters: tuple[Value, ...], precision: Precision) -> Density:
    family, given = FAMILIES[name], tuple(map(const, parameters))
    function = ArrayFunction([logarithm(family.density(var("x"), *given))])

    def formula(points: Floats) -> Floats:
        logs = function({"x": points})[0]
        return logs if np.ndim(logs) else np.full(points.shape, logs)

    low, high = family.support(*given)
    support = (_end(low) if low else -math.inf, _end(high) if high else math.inf)
    mean, deviation = (float(f(*given).value or 0) for f in (family.mean, family.deviation))
    steps = [4.0**power for power in range(21)] if family is ALL_REALS else _STEPS
    cuts = [mean + side * deviation * step for step in steps for side in (-1, 1)]
    if family is not ALL_REALS:
        far = np.array([cut for cut in (min(cuts), max(cuts)) if support[0] < cut < support[1]])
        if (formula(far) + np.log(np.abs(far - mean)) > -precision.depth - 4).any():
            raise Unsuited("the tails of a distribution are too heavy to be tabulated")
    intervals = divided(max(float(support[0]), min(cuts)), min(float(support[1]), max(cuts)), cuts)
    panels, light = fit(lambda at: (formula(at), np.zeros(at.shape)), intervals, precision)
    beyond = math.log(_FARTHEST) if family is ALL_REALS else -precision.depth - 4
    holes = uncovered(panels, support, [], light, beyond)
    return Density(panels, holes, support, {}, formula)


def _end(term: Term) -> Rational:
    return rational(number_of(term, {}))
