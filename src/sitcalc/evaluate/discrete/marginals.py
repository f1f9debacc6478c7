"""The joint weights of the values of some terms, and a bound on what rounding did to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Violation
from sitcalc.evaluate.discrete.columns import Column, Frame, distinct, listed, taken
from sitcalc.evaluate.discrete.weights import EPSILON, Weights, spread
from sitcalc.steps.step import START
from sitcalc.terms import var
from sitcalc.terms.values import Fault, Value

# The log of a share that is too small for a float.
BELOW_FLOATS = -750.0


class Marginal(NamedTuple):
    """Each of the different `rows` of values has its entry of `weights`, which is not 0."""

    rows: list[tuple[Value, ...]]
    weights: Weights
    amplification: float


def marginal(
    given: Column, columns: Sequence[Column], weights: Weights, amplification: float
) -> Marginal:
    """Of a line of worlds with weight, as far as they are `given`."""
    if type(given) is not str or given != "true":
        frame = Frame({"given": given}, weights.shape)
        kept = frame.truths(var("given")).nonzero()[0]
        raise_faults(frame)
        columns, weights = [taken(column, kept) for column in columns], weights[kept]
    if not weights.shape[0]:
        return Marginal([], weights, amplification)
    different, count, which = distinct(columns)
    frame = Frame({}, (count,))
    lists = [listed(frame.defined(column, "false"), count) for column in different]
    raise_faults(frame)
    totals = weights.collected(spread(which, weights.shape), count)
    return Marginal(list(zip(*lists, strict=True)) or [()], totals, amplification)


def raise_faults(frame: Frame) -> None:
    """For the terms of a question, in worlds that all have weight."""
    for _, fault, _ in frame.faults:
        raise Violation(str(fault.error), START, None) if fault.kind is Fault else fault.error


def log_error(amplification: float, steps: Any, size: Any) -> Any:
    """A bound on the error of a log-weight of this `size`, after that many `steps`.

    A factor f is right to within A eps (1 + |log f|), and the logs of a world's factors add up.
    """
    return EPSILON * (3 + amplification) * (8 + steps + size)


def probability_error(value: Any, shift: Any) -> Any:
    """Of a probability whose log-odds may be out by `shift`."""
    return np.where(shift < 1, value * ((1 - value) * shift * (1 + shift) + 4 * EPSILON), 1.0)
