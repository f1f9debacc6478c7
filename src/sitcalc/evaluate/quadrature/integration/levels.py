"""The order of the draws in a nested integral, and where each is cut.

The inner integral is smooth in the outer draws except where two of its breaks meet, or one ends or
leaves the box. Those places are the breaks of the next draw, as in a cylindrical decomposition.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative, polynomial
from sitcalc.evaluate.forms import combined, is_affine, linear, solutions, varies
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.integration.factors import factor
from sitcalc.evaluate.quadrature.integration.regions import VARYING, by_name, subdivided
from sitcalc.evaluate.roots import FARTHEST, Zeros
from sitcalc.terms import Term, apply, const, substitute, var
from sitcalc.terms.arrays import ArrayFunction, Floats

# Limits: the breaks of one level, and the cells in which to look where they meet.
_MOST_SWITCHES, _MOST_CELLS = 600, 20_000


class Level(NamedTuple):
    """`margins` are those of the constraints that can be told once this draw is known."""

    draw: str
    cuts: list[Zeros]
    margins: ArrayFunction
    has_cusps: bool


def face(draw: str, side: str) -> str:
    """The variable for the "low" or the "high" end of a box. It has a `residue` too."""
    return f"{draw} {side}"


def levels_of(
    draws: Sequence[str],
    switches: Sequence[Term],
    margins: Sequence[Term],
    low: Floats,
    high: Floats,
    inner: Collection[str] = (),
) -> list[Level]:
    """`switches` are smooth terms, at whose zeros in the boxes the integrand may break.

    Other things being equal, the draws `inner` come last.
    """
    order = tuple(sorted(draws, key=inner.__contains__))
    if levels := _solved(order, tuple(switches), tuple(margins)):
        return levels
    for turn in (slice(None), slice(None, None, -1)) if len(draws) == 2 else ():
        if levels := _searched(draws[turn], switches, margins, low[turn], high[turn]):
            return levels
    raise Unsuited("a comparison of several real values cannot be solved for one of them")


@lru_cache(maxsize=128)
def _solved(
    draws: tuple[str, ...], switches: tuple[Term, ...], margins: tuple[Term, ...]
) -> list[Level] | None:
    """The first order of the draws in which every inner break has a formula; plainest first."""
    curved = [s for s in switches if not is_affine(linear(s, VARYING))]
    ease = {d: sum(polynomial(s, d, 1) is not None for s in curved) for d in draws}
    orders = itertools.permutations(sorted(draws, key=ease.__getitem__))
    return next(filter(None, (_levels_in(order, switches, margins) for order in orders)), None)


def _searched(
    draws: Sequence[str],
    switches: Sequence[Term],
    margins: Sequence[Term],
    low: Floats,
    high: Floats,
) -> list[Level] | None:
    """Curves in a plane that have no formula: where they turn or meet is found by bounds."""
    outer, inner = draws
    own = [switch for switch in switches if inner in switch.names]
    cuts = [switch for switch in switches if inner not in switch.names]
    cuts += [
        substitute(s, {inner: var(face(inner, side))}) for s in own for side in ("low", "high")
    ]
    for pair in [*((s, derivative(s, inner)) for s in own), *itertools.combinations(own, 2)]:
        if (places := _common_zeros(pair, draws, low, high)) is None:
            return None
        cuts += [var(outer) - const(place) for place in places]
    first = Level(outer, [Zeros(s, outer) for s in cuts], ArrayFunction([]), has_cusps=True)
    return [first, Level(inner, [Zeros(s, inner) for s in own], ArrayFunction(margins), False)]


def _common_zeros(
    terms: Sequence[Term], draws: Sequence[str], low: Floats, high: Floats
) -> list[float] | None:
    """The first draw wherever all `terms` may be 0; None unless those are single points."""
    bounds = IntervalFunction(terms)
    low, high = np.clip(low, -FARTHEST, FARTHEST), np.clip(high, -FARTHEST, FARTHEST)
    unit = np.minimum((high - low).max(axis=1, keepdims=True), 1)
    while low.shape[1] < _MOST_CELLS:
        check_deadline()
        is_kept = np.ones(low.shape[1], bool)
        for least, most in bounds(by_name(draws, low, high)):
            is_kept &= (least <= 0) & (most >= 0)
        low, high = low[:, is_kept], high[:, is_kept]
        is_wide = high - low > 1e-13 * (abs(high) + unit)
        if not is_wide[0].any():
            places = np.unique(low[0])
            return places[
                np.diff(places, prepend=-np.inf) > 1e-11 * (abs(places) + unit[0])
            ].tolist()
        low, high, _ = subdivided(low, high, 3, is_wide)
    return None


def _levels_in(
    order: Sequence[str], switches: Sequence[Term], margins: Sequence[Term]
) -> list[Level] | None:
    levels: list[Level] = []
    is_curved = False
    for depth in reversed(range(len(order))):
        draw, known = order[depth], set(order[: depth + 1])
        tidy = [s for s in dict.fromkeys(map(_tidied, switches)) if varies(s, VARYING)]
        if len(tidy) > _MOST_SWITCHES:
            raise Unsuited("too many comparisons tie several real values together")
        own, switches = (
            [s for s in tidy if draw in s.names],
            [s for s in tidy if draw not in s.names],
        )
        if depth and any(solutions(switch, draw) is None for switch in own):
            return None
        told = [m for m in margins if draw in m.names and m.names <= known]
        levels.append(Level(draw, [Zeros(s, draw) for s in own], ArrayFunction(told), is_curved))
        if depth:
            switches = [*switches, *_projected(own, draw)]
            is_curved |= any(
                factor(root).cusps for s in own for root, _ in solutions(s, draw) or ()
            )
    return levels[::-1]


def _projected(switches: list[Term], draw: str) -> Iterator[Term]:
    for switch in switches:
        for side in ("low", "high"):
            yield substitute(switch, {draw: var(face(draw, side))})
        for root, condition in solutions(switch, draw) or ():
            yield from factor(root).switches + factor(condition).switches
    for pair in itertools.combinations(switches, 2):
        yield from _meetings(*pair, draw)


def _meetings(first: Term, second: Term, draw: str) -> Iterator[Term]:
    """Terms of the other draws that are 0 where two switches have a zero in common."""
    a, b = (polynomial(switch, draw, 2) or () for switch in (first, second))
    if len(a) == len(b) == 3:
        slope, rest = a[1] * b[2] - b[1] * a[2], a[0] * b[2] - b[0] * a[2]
        yield rest if slope.value == 0 else a[2] * rest**2 - a[1] * rest * slope + a[0] * slope**2
        return
    if len(b) == 2 or solutions(second, draw) and len(a) != 2 and len(b) != 3:
        first, second = second, first
    for root, _ in solutions(first, draw) or ():
        yield substitute(second, {draw: root})


def _tidied(switch: Term) -> Term:
    """A term with the zeros of `switch`, and perhaps more, without its one square root."""
    form = linear(switch, VARYING)
    roots = [part for part in form if part.op == "sqrt"]
    if len(roots) != 1:
        return combined(form)
    scale = form.pop(roots[0])
    return combined(linear(apply("-", scale**2 * roots[0].args[0], combined(form) ** 2), VARYING))
