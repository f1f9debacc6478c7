"""The joint weights of the values of some terms, and a bound on what rounding did to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Violation
from sitcalc.evaluate.columns import Column, listed
from sitcalc.evaluate.discrete.frames import Undefined, as_formula, distinct_rows
from sitcalc.evaluate.discrete.weights import EPSILON, Weights, spread
from sitcalc.steps.step import START
from sitcalc.terms.arrays import Integers
from sitcalc.terms.values import Fault, Value

# The log of a share that is too small for a float.
BELOW_FLOATS = -750.0


class Marginal(NamedTuple):
    """Each of the different `rows` of values has its entry of `weights`, which is not 0."""

    rows: list[tuple[Value, ...]]
    weights: Weights
    amplification: float

    @property
    def log_total(self) -> float:
        """For the marginal of no terms."""
        return float(self.weights.logs()[0])


class Groups(NamedTuple):
    """The different `rows` of values in a line of worlds, and `which` each world has.

    Worlds in which the condition differs are kept apart: `given` has its value for each row.
    """

    given: list[Any]
    rows: list[tuple[Any, ...]]
    which: Integers

    @staticmethod
    def of(given: Column, columns: Sequence[Column], shape: tuple[int, ...]) -> Groups:
        different, count, which = distinct_rows([as_formula(given), *columns])
        truths, *lists = [listed(column, count) for column in different]
        return Groups(truths, list(zip(*lists, strict=True)) or [()] * count, spread(which, shape))

    def marginal(self, weights: Weights, amplification: float) -> Marginal:
        """`weights` are those of the first few worlds; the others have none."""
        totals = weights.collected(self.which[: weights.shape[0]], len(self.rows))
        alive = totals.mantissa.nonzero()[0].tolist()
        kept = [place for place in alive if defined(self.given[place]) == "true"]
        rows = [tuple(map(defined, self.rows[place])) for place in kept]
        return Marginal(rows, totals[kept], amplification)


def defined(value: Any) -> Any:
    """The value of a question's term in a world with weight, where it must have one."""
    if type(value) is Undefined:
        raise Violation(str(value.error), START, None) if value.kind is Fault else value.error
    return value


def log_error(amplification: float, steps: Any, size: Any) -> Any:
    """A bound on the error of a log-weight of this `size`, after that many `steps`.

    A factor f is right to within A eps (1 + |log f|), and the logs of a world's factors add up.
    """
    return EPSILON * (3 + amplification) * (8 + steps + size)


def probability_error(value: Any, shift: Any) -> Any:
    """Of a probability whose log-odds may be out by `shift`."""
    return np.minimum(value * ((1 - value) * shift * (1 + shift) + 4 * EPSILON) + (shift >= 1), 1)
