"""Values far from 0, such as time stamps and map coordinates.

A float near 1.7e9 is good to 2e-7, so a density there is held as that of x - c, for an exact origin
c. In a term of c + x, the exact parts of each sum are collected and added as rationals before
anything is rounded. What still cancels after that, as in (c + x)² - z, is measured and counted as
error.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.forms import combined, is_exact_sum, linear, varies
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms import Term, names_in, postorder, replace, rewrite, value_of, var
from sitcalc.terms.arrays import ArrayFunction, Floats, to_array
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Rational, Value

# The exact variable that holds the origin of a component's real between steps, unless that is 0.
ORIGIN = Auxiliary("origin", -1)
NO_ORIGIN = mpq(0)

# Tuning: a density gets a new origin when it is this many of its extents from all others.
_FAR = 32


def is_origin(name: str) -> bool:
    return isinstance(name, Auxiliary) and name.role == ORIGIN.role


def origin_near(place: Any, extent: float, origins: Iterable[Rational]) -> Rational:
    """The nearest of `origins` to a density at `place`, or a new one if all are far."""
    nearest = min(origins, key=lambda origin: abs(place - origin))
    return mpq(float(place)) if abs(place - nearest) > _FAR * extent > 0 else nearest


def collected(term: Term, reals: Collection[str]) -> Term:
    """The same value, with the exact parts of each sum side by side."""
    varying = frozenset(reals)

    def rule(node: Term) -> Term:
        is_sum = node.op in ("+", "-") and varies(node, varying)
        return combined(linear(node, varying)) if is_sum else node

    return rewrite(term, rule)


def exact_sums(terms: Sequence[Term], reals: Collection[str]) -> list[Term]:
    """The largest sums in `terms` that have no real."""
    is_sum = partial(is_exact_sum, varying=frozenset(reals))
    return list(filter(is_sum, postorder(terms, lambda node: not is_sum(node))))


class OnArrays:
    """Smooth terms, as functions of one real once the exact values are given."""

    def __init__(self, terms: Sequence[Term], name: str | None) -> None:
        self._name = name or ""
        self._varies = [name in term.names for term in terms]
        terms = [collected(term, [self._name]) for term in terms]
        self._has_cancelled = self._varies != [name in term.names for term in terms]
        sums = {
            term: var(Auxiliary("sum", n)) for n, term in enumerate(exact_sums(terms, [self._name]))
        }
        terms = [replace(term, sums) for term in terms]
        self._exact = {own: var(own) for own in names_in(terms) - {self._name}}
        self._exact |= {short.label: term for term, short in sums.items()}
        self._function = ArrayFunction(terms)
        self._has_origin = any(map(is_origin, names_in(self._exact.values())))

    def given(self, world: Mapping[str, Value]) -> Callable[[Any], list[Any]]:
        known = self._rounded(world)

        def at(points: Any) -> list[Any]:
            values = self._function({**known, self._name: points})
            if not self._has_cancelled:
                return values
            pairs = zip(values, self._varies, strict=True)
            return [np.full(np.shape(points), x) if varied else x for x, varied in pairs]

        return at

    def rounding(self, world: Mapping[str, Value]) -> Callable[[Floats], Any]:
        """How far the first term may be off. Without an origin, that of the nodes covers it."""
        if not self._has_origin:
            return lambda points: 0.0
        known = self._rounded(world)
        numbers = [name for name, value in known.items() if isinstance(value, float)]

        def change(points: Floats) -> Floats:
            variables = {**known, self._name: points}
            value = self._function(variables)[0]
            nudged = (variables | {name: known[name] * (1 + 2 * EPSILON)} for name in numbers)
            return np.nan_to_num(sum(abs(self._function(own)[0] - value) for own in nudged))

        return change

    def _rounded(self, world: Mapping[str, Value]) -> dict[str, Any]:
        return {name: to_array(value_of(term, world)) for name, term in self._exact.items()}
