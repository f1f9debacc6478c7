"""Stretches the outermost draws of a law, so that some samples are always far out in its tails.

A draw x that is e deviations beyond the edge of the bulk goes to T(x), with

    T(x) - x = K e^3 / (e^2 + C^2)  deviations,   and the weight  p(T(x)) T'(x) / p(x).

That is a change of variables, so it is exact. An integer is first spread over its unit interval.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.sampling import functions_of, part_of
from sitcalc.steps.distributions import Law

# Tunings, in deviations. A normal law has 1.6% beyond the edge, and 0.07% go beyond 10.
_EDGE, _K, _C = 2.4, 24.0, 1.6


def stretched(law: Law, values: Any, now: Evaluator, random: Generator) -> Any:
    """Moves some of `values`, and gives the log weights, or None if there is no tail."""
    family = law.family
    mean, deviation = (now.floats(f(*law.parameters)) for f in (family.mean, family.deviation))
    # Spreading a narrow law over unit intervals widens it.
    deviation = np.maximum(deviation, 1) if family.is_discrete else deviation
    spread = values + (random.random(now.count) - 0.5) if family.is_discrete else values
    places = np.flatnonzero(abs(spread - mean) > _EDGE * deviation)
    now.meter.charge(3 * now.count + 20 * len(places))
    if not len(places):
        return None
    mean, deviation, old = part_of(mean, places), part_of(deviation, places), spread[places]
    excess = abs(old - mean) / deviation - _EDGE
    share = excess**2 / (excess**2 + _C**2)
    new = old + np.copysign(_K * excess * share * deviation, old - mean)
    new = np.rint(new) if family.is_discrete else new
    parameters = [part_of(now.floats(parameter), places) for parameter in law.parameters]
    log_density = functions_of(family.name).log_density
    odds = log_density(new, parameters) - log_density(values[places].astype(float), parameters)
    for end, is_inside in zip(law.support, (np.greater_equal, np.less_equal), strict=True):
        if end is not None:
            odds = np.where(is_inside(new, part_of(now.floats(end), places)), odds, -np.inf)
    logs = np.zeros(now.count)
    logs[places] = np.fmax(odds, -np.inf) + np.log1p(_K * share * (3 - 2 * share))
    values[places] = np.where(odds > -np.inf, new, values[places])
    return logs
