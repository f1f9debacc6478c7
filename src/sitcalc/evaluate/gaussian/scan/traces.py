"""The probability of a formula after every step of a batch, all at once."""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from sitcalc.evaluate.gaussian.combinations import combinations, on_spans
from sitcalc.evaluate.gaussian.component import Component
from sitcalc.evaluate.gaussian.factors import MOST_RATIO, is_wide
from sitcalc.evaluate.gaussian.guards import SURELY
from sitcalc.evaluate.gaussian.scan.batches import Batch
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
    if not found.is_on_a_line or is_wide(batch.component.normal.factor):
        return None
    if not (states := batch.states).condition.max() < MOST_RATIO:
        return None
    places = np.arange(1, len(states.log))
    rows = np.broadcast_to(found.matrix, (len(places), len(batch.segment.places)))
    mean, deviation, rounding = states.part(places).line(rows, np.zeros(1))
    if not (deviation > SURELY * rounding).all():
        return None
    values, errors = on_spans(found.spans, mean, deviation, rounding / deviation)
    return values, errors, np.exp(batch.log_lost - states.log)[1:]
