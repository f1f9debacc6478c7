"""A continuous law as a shift and a scale of a standard one, whose density is worked out once."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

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
    """A value is `shift + scale * x`, where x has the `law`."""

    shift: Term
    scale: Term
    law: Law


def standard_form(law: Law) -> Standard:
    """Of the law before any cut."""
    name, given = law.family.name, law.parameters
    if name == "exponential":
        return Standard(ZERO, 1 / given[0], Law(law.family, (ONE,)))
    if name == "gamma":
        return Standard(ZERO, given[1], Law(law.family, (given[0], ONE)))
    if name in ("normal", "laplace", "uniform"):
        scale = given[1] - given[0] if name == "uniform" else given[1]
        return Standard(given[0], scale, Law(law.family, (ZERO, ONE)))
    return Standard(ZERO, ONE, Law(law.family, given))


@lru_cache(maxsize=128)
def standard_density(
    name: str, parameters: tuple[Value, ...], precision: Precision
) -> list[Density]:
    """In parts, none of which has a kink inside its support."""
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
    cuts += [0.0] * (name == "laplace")
    intervals = divided(max(float(support[0]), min(cuts)), min(float(support[1]), max(cuts)), cuts)
    panels, light = fit(lambda at: (formula(at), np.zeros(at.shape)), intervals, precision)
    beyond = math.log(_FARTHEST) if family is ALL_REALS else -precision.depth - 4
    holes = uncovered(panels, support, [], light, beyond)
    whole = Density(panels, holes, support, {}, formula)
    if name != "laplace":
        return [whole]
    halves = (whole.cut(a, b, precision) for a, b in ((-math.inf, mpq(0)), (mpq(0), math.inf)))
    return [half for half in halves if half]


def _end(term: Term) -> Rational:
    return rational(number_of(term, {}))
