"""Terms of the one real, `X`, whose density is held as that of X - c, for an exact origin c.

A float near 1.7e9 is good to 2e-7, which is too coarse for time stamps and map coordinates. So in a
term of c + x, the exact parts of each sum are collected and added as rationals before anything is
rounded. What still cancels after that, as in (c + x)² - z, is measured and counted as error.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.breaks import rational
from sitcalc.evaluate.calculus import polynomial
from sitcalc.evaluate.forms import combined, is_exact_sum, linear, varies
from sitcalc.evaluate.quadrature.integration.regions import DRAWS
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms import (
    ZERO,
    Term,
    const,
    names_in,
    number_of,
    postorder,
    replace,
    rewrite,
    substitute,
    value_of,
    var,
)
from sitcalc.terms.arrays import ArrayFunction, Floats, to_array
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Rational, Value

World = Mapping[str, Value]

X = DRAWS[0]
# The exact variable that holds the origin, unless that is 0.
ORIGIN = Auxiliary("origin")
NO_ORIGIN = mpq(0)

_FROM_ORIGIN = {X: var(X) + var(ORIGIN)}
# Tuning: a density gets a new origin when it is this many of its extents from all others.
_FAR = 32


def origin_near(place: Any, extent: float, origins: Iterable[Rational]) -> Rational:
    """The nearest of `origins` to a density at `place`, or a new one if all are far."""
    nearest = min(origins, key=lambda origin: abs(place - origin))
    return mpq(float(place)) if abs(place - nearest) > _FAR * extent > 0 else nearest


def number(term: Term, world: World) -> Rational:
    """The value as a rational, to which an irrational one is rounded."""
    return rational(number_of(term, world))


@lru_cache(maxsize=1024)
def line(term: Term, name: str) -> tuple[Term, Term] | None:
    """The offset and the slope of a term that is affine in `name`."""
    coefficients = polynomial(term, name, 1)
    return None if coefficients is None else (coefficients[0], [*coefficients, ZERO][1])


def line_in(term: Term, world: World) -> tuple[Rational, Rational] | None:
    """The same as numbers, for X measured from the origin."""
    if not (straight := line(term, X)):
        return None
    offset, slope = number(straight[0], world), number(straight[1], world)
    return offset + slope * world.get(ORIGIN, 0), slope


def ground(term: Term, world: World) -> Term:
    """`term` with the exact values put in, and X measured from the origin."""
    return _ground(term, *((name, world[name]) for name in (*term.names, ORIGIN) if name in world))


@lru_cache(maxsize=256)
def _ground(term: Term, *values: tuple[str, Value]) -> Term:
    bindings = {name: const(value) for name, value in values}
    known = substitute(substitute(term, _FROM_ORIGIN) if ORIGIN in bindings else term, bindings)
    return collected(known, known.names)


def collected(term: Term, reals: Collection[str]) -> Term:
    """The same value, with the exact parts of each sum side by side."""
    varying = frozenset(reals)

    def rule(node: Term) -> Term:
        is_sum = node.op in ("+", "-") and varies(node, varying)
        return combined(linear(node, varying)) if is_sum else node

    return rewrite(term, rule)


def exact_sums(terms: Sequence[Term]) -> list[Term]:
    """The largest sums in `terms` that have no X."""
    is_sum = partial(is_exact_sum, varying={X})
    return list(filter(is_sum, postorder(terms, lambda node: not is_sum(node))))


class OnArrays:
    """Smooth terms as functions of X, measured from the origin, in one world."""

    def __init__(self, terms: tuple[Term, ...], world: World) -> None:
        self._has_origin = ORIGIN in world
        self._function, exact, self._cancelled = _compiled(terms, self._has_origin)
        self._known = {name: to_array(value_of(term, world)) for name, term in exact.items()}

    def __call__(self, points: Any) -> list[Any]:
        values = self._function({**self._known, X: points})
        for place in self._cancelled:
            values[place] = np.full(np.shape(points), values[place])
        return values

    def rounding(self, points: Floats) -> Any:
        """How far the first term may be off. Without an origin, that of the nodes covers it."""
        if not self._has_origin:
            return 0.0
        variables = {**self._known, X: points}
        value = self._function(variables)[0]
        numbers = ((name, x) for name, x in self._known.items() if isinstance(x, float))
        nudged = (variables | {name: x * (1 + 2 * EPSILON)} for name, x in numbers)
        return np.nan_to_num(sum(abs(self._function(own)[0] - value) for own in nudged))


@lru_cache(maxsize=512)
def _compiled(
    given: tuple[Term, ...], has_origin: bool
) -> tuple[ArrayFunction, dict[str, Term], list[int]]:
    """The function, the term of each exact number in it, and where X has cancelled."""
    terms = [collected(substitute(t, _FROM_ORIGIN) if has_origin else t, [X]) for t in given]
    cancelled = [at for at, term in enumerate(terms) if X in given[at].names - term.names]
    sums = {term: var(Auxiliary("sum", place)) for place, term in enumerate(exact_sums(terms))}
    terms = [replace(term, sums) for term in terms]
    exact = {name: var(name) for name in names_in(terms) - {X}}
    return ArrayFunction(terms), exact | {own.label: term for term, own in sums.items()}, cancelled
