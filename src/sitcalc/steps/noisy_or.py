"""Recognises a noisy-or: a probability 1 - q1 q2 ... qn, where each q is a probability itself.

That is the chance that not all of n independent coins come up, so it needs no table over all the
causes together (Pearl, 1988).
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import product
from typing import Any

from sitcalc.steps.ranges import outcomes
from sitcalc.terms import ONE, Term, apply, rebuild

# Limit: the values that are listed to show that one factor is a probability.
_MOST_VALUES = 16


@lru_cache(maxsize=256)
def coins(chance: Term) -> tuple[Term, list[Term]] | None:
    """The product that `chance` is, or that it is 1 less, and the factors of that product."""
    whole = chance.args[1] if chance.op == "-" and chance.args[0] is ONE else chance
    factors = _factors(whole)
    for factor in factors:
        values: list[Any] = [constant.value for constant in _constants(factor)]
        if not values or any(isinstance(value, str) or not 0 <= value <= 1 for value in values):
            return None
    return (whole, factors) if len(factors) > 1 else None


def _factors(term: Term) -> list[Term]:
    if term.op == "*":
        return [factor for arg in term.args for factor in _factors(arg)]
    if term.op == "exp" and term.args[0].op == "+":
        return [factor for arg in term.args[0].args for factor in _factors(apply("exp", arg))]
    return [term]


def _constants(term: Term) -> list[Term]:
    """All that it can be, if those are few constants; otherwise none."""
    found: list[Term] = []
    for option in outcomes(term):
        each = list(map(_constants, option.args)) if option.value is None else []
        if not 0 < math.prod(map(len, each)) <= _MOST_VALUES:
            return []
        found += [rebuild(option, args) for args in product(*each)] if each else [option]
    return found if all(constant.value is not None for constant in found) else []
