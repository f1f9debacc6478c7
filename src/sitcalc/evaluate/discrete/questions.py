"""A question is one more step, which keeps only the values of its terms."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from sitcalc.evaluate.discrete.kernels import Row
from sitcalc.evaluate.discrete.rounding import Rounding
from sitcalc.evaluate.discrete.weights import Array
from sitcalc.steps.operations import Assign, Drop
from sitcalc.steps.step import Run
from sitcalc.terms import Term


class Marginal(NamedTuple):
    """The joint values of some terms, and weights in proportion to their probabilities.

    The weights are over about exp(`level`), which with `rounding` says how precise they are.
    """

    rows: list[Row]
    weights: Array
    level: float
    rounding: Rounding


def answers(count: int) -> tuple[str, ...]:
    """Names for the values of that many terms, in sorted order. No fluent can have them."""
    return tuple(f"={place:06}" for place in range(count))


@lru_cache(maxsize=32)
def question(terms: tuple[Term, ...], names: tuple[str, ...]) -> Run:
    """`names` are summed out. A tracker asks the same again and again, so the step is kept."""
    values = dict(zip(answers(len(terms)), terms, strict=True))
    return Run.of(Assign(values), Drop(frozenset(names)))
