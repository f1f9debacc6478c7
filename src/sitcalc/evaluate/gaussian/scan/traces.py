"""The probability of a formula after every step of a batch, all at once."""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.combinations import Span, combinations
from sitcalc.evaluate.gaussian.component import Component
from sitcalc.evaluate.gaussian.factors import EPSILON, MOST_RATIO, is_wide
from sitcalc.evaluate.gaussian.guards import SURELY
from sitcalc.evaluate.gaussian.normal import LOG_ROOT_TAU
from sitcalc.evaluate.gaussian.scan.batches import Batch
from sitcalc.evaluate.gaussian.tails import log_mass
from sitcalc.terms import TRUE, Term, names_in
from sitcalc.terms.arrays import Floats


def watched(component: Component, formula: Term) -> Set[str]:
    """The variables whose exact values the question may depend on."""
    return names_in([formula, *(term for _, term in component.layout.deferred)])


def chances(batch: Batch, formula: Term) -> tuple[Floats, Floats, Floats] | None:
    """The values, their errors, and the shares beyond guards. None if single steps would do better.

    The formula must be about one combination. If that surely varies, the support plays no part.
    """
    found = combinations(batch.component._replace(support=None), [formula, TRUE])
    try:
        spans = found.spans if len(found.names) == 1 else None
    except Unsuited:
        return None
    if spans is None or is_wide(batch.component.normal.factor):
        return None
    if not (states := batch.states).condition.max() < MOST_RATIO:
        return None
    places = np.arange(1, len(states.log))
    rows = np.broadcast_to(found.matrix, (len(places), len(batch.segment.places)))
    mean, deviation, rounding = batch.line(rows, np.zeros(1), places)
    if not (deviation > SURELY * rounding).all():
        return None
    values, errors = np.zeros((2, len(places)))
    for span in spans:
        if span.holds:
            mass, error = _mass(span, mean, deviation, rounding / deviation + 16 * EPSILON)
            values, errors = values + mass.clip(min=5e-324), errors + error
    return values, errors, np.exp(batch.log_lost - states.log)[1:]


def _mass(span: Span, mean: Floats, deviation: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """The error is at most what lies within `shift` deviations, and that share, of the ends."""
    low, high = (span.low - mean) / deviation, (span.high - mean) / deviation
    logs = map(log_mass, low.tolist(), high.tolist(), (span.width / deviation).tolist())
    mass = np.exp(np.fromiter(logs, float, len(mean)))
    error = 4 * EPSILON * mass
    for end in (abs(low).clip(max=40), abs(high).clip(max=40)):
        reach = shift * (1 + end)
        error += reach * np.exp(-((end - reach).clip(min=0) ** 2) / 2 - LOG_ROOT_TAU)
    return mass, error
