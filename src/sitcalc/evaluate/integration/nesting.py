"""Integrals over boxes, one draw within another, each cut at the breaks that the others leave.

The inner integral is smooth in the outer draws except where two of its breaks meet, or one ends or
leaves the box. Those places are the breaks of the next draw, as in a cylindrical decomposition.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.arrays import ArrayFunction, Floats, Integers
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import polynomial
from sitcalc.evaluate.forms import combined, is_affine, linear, solutions, varies
from sitcalc.evaluate.integration.factors import anchor, factor, offset, residue
from sitcalc.evaluate.integration.integrand import Effort, Integrand
from sitcalc.evaluate.integration.quadrature import (
    EPSILON,
    Function,
    Panels,
    Sums,
    log_sums,
    panels_over,
    refined,
)
from sitcalc.evaluate.integration.regions import VARYING
from sitcalc.evaluate.roots import Zeros
from sitcalc.terms import Term, apply, substitute, var

Variables = dict[str, Floats]

_MOST_SWITCHES = 600
_ROWS_AT_ONCE = 4000
# What handling a point costs, apart from the integrand, in the units of `Effort`.
_OVERHEAD = 30
# The variable for the log of the weight that the outer rules give to a row.
_STAKE = "stake"
_MARGIN = math.log(20)


class _Level(NamedTuple):
    """`margins` are those of the constraints that can be told once this draw is known."""

    draw: str
    cuts: list[Zeros]
    margins: ArrayFunction
    has_cusps: bool


def face(draw: str, side: str) -> str:
    """The variable for the "low" or the "high" end of a box. It has a `residue` too."""
    return f"{draw} {side}"


class Nest:
    """`switches` are smooth terms of several draws, at whose zeros the integrand may break."""

    def __init__(
        self,
        integrand: Integrand,
        switches: Sequence[Term],
        margins: Sequence[Term],
        effort: Effort,
    ) -> None:
        self._integrand, self._effort = integrand, effort
        self._levels = _levels(tuple(integrand.draws), tuple(switches), tuple(margins))
        self._greatest = [-math.inf] * len(self._levels)

    def panels(self, variables: Variables, depth: int = 0) -> tuple[Panels, Sums]:
        """The integrals over the draws from `depth` on, for each row of faces and outer draws."""
        level = self._levels[depth]
        has_cusps = level.has_cusps or self._integrand.has_cusps
        rows, low, high = _segments(level, variables)
        lost = [_residue(variables, level.draw, rows, *end) for end in enumerate([low, high])]
        width = np.maximum(high - low + lost[1] - lost[0], 0)
        first = panels_over(rows, low, high, width, has_cusps, depth)
        function, count = self._function(variables, depth), len(variables[face(level.draw, "low")])
        allowed = partial(self._allowed, depth, variables.get(_STAKE, np.zeros(count)))
        panels, sums = refined(function, first, allowed, has_cusps)
        if level.cuts and len(rows):
            # Breaks that are computed in floats may leave a narrow segment few digits.
            size = np.where(np.isfinite(width), abs(low) + abs(high), 0)
            narrowness = np.bincount(rows, size, count) / np.bincount(rows, width, count)
            blur = sums.value + np.log(EPSILON * narrowness[panels.rows])
            sums = sums._replace(noise=np.logaddexp(sums.noise, blur))
        if self._integrand.has_curved_cusps:
            # Only an affine term keeps its digits close to its zero.
            distance = np.where(panels.near > 0, np.sqrt(panels.near * panels.far), panels.far)
            blur = sums.value + np.log(np.minimum(EPSILON * abs(panels.anchor) / distance, 1))
            sums = sums._replace(noise=np.fmax(sums.noise, blur))
        return panels, sums

    def _allowed(self, depth: int, stakes: Floats, panels: Panels, sums: Sums) -> Any:
        """The log of the error that each panel may have: more in a row that adds little."""
        if depth == 0:
            return np.logaddexp.reduce(sums.value) + math.log(self._effort.aim)
        totals = log_sums(panels.rows, sums.value, len(stakes))
        settled = (sums.value + stakes[panels.rows])[sums.doubt < sums.value - _MARGIN]
        self._greatest[depth] = settled[settled < math.inf].max(initial=self._greatest[depth])
        scales = np.maximum(totals, self._greatest[depth] - stakes - _MARGIN)
        return scales[panels.rows] + math.log(self._effort.aim)

    def _function(self, variables: Variables, depth: int) -> Function:
        draw, is_innermost = self._levels[depth].draw, depth == len(self._levels) - 1

        def values(panels: Panels, offsets: Floats, stakes: Floats) -> tuple[Floats, Any]:
            anchors = panels.anchor[:, None]
            own = {name: column[panels.rows, None] for name, column in variables.items()}
            own |= {draw: anchors + offsets, anchor(draw): anchors, offset(draw): offsets}
            lost = [_residue(variables, draw, panels.rows, i, panels.anchor) for i in (0, 1)]
            own[residue(draw)] = np.where(panels.sign > 0, *lost)[:, None]
            if is_innermost:
                self._effort.spend((self._integrand.cost + _OVERHEAD) * offsets.size + 1e6)
                return self._integrand.values(own, offsets.shape), None
            own[_STAKE] = own.get(_STAKE, 0) + stakes
            flat = {name: np.broadcast_to(x, offsets.shape).ravel() for name, x in own.items()}
            found = np.concatenate(list(self._inner(flat, offsets.size, depth + 1)), axis=1)
            if (is_infinite := found[0] == math.inf).any():
                sizes = abs(np.log10(abs(flat[draw][is_infinite])))
                if sizes.min() > 6:
                    raise Unsuited("it is unclear whether the total weight is finite")
            return found[0].reshape(offsets.shape), found[1].reshape(offsets.shape)

        return values

    def _inner(self, variables: Variables, count: int, depth: int) -> Iterator[Floats]:
        yield np.empty((2, 0))
        for start in range(0, count, _ROWS_AT_ONCE):
            some = {name: x[start : start + _ROWS_AT_ONCE] for name, x in variables.items()}
            panels, sums = self.panels(some, depth)
            size = min(_ROWS_AT_ONCE, count - start)
            yield np.stack([log_sums(panels.rows, logs, size) for logs in (sums.value, sums.error)])


def _residue(variables: Variables, draw: str, rows: Integers, side: int, points: Floats) -> Floats:
    """That of the low face (side 0) or the high one, for the points that lie on it."""
    name = face(draw, ("low", "high")[side])
    return (points == variables[name][rows]) * variables[residue(name)][rows]


def _segments(level: _Level, variables: Variables) -> tuple[Integers, Floats, Floats]:
    """The stretches between the breaks of each row, as far as they lie in the region."""
    low, high = variables[face(level.draw, "low")], variables[face(level.draw, "high")]
    each = np.arange(len(low))
    if not level.cuts:
        return each, low, high
    found = [(each, low), (each, high), *(cut(low, high, variables) for cut in level.cuts)]
    rows, edges = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((edges, rows))
    rows, edges = rows[order], edges[order]
    is_segment = (rows[1:] == rows[:-1]) & (np.diff(edges) > 8 * EPSILON * abs(edges[1:]))
    is_segment |= (rows[1:] == rows[:-1]) & np.isinf(edges[1:])
    rows, low, high = rows[1:][is_segment], edges[:-1][is_segment], edges[1:][is_segment]
    nearest = np.clip(0, low, high)
    reach = 1 + abs(nearest)
    probe = 0.57 * np.maximum(low, nearest - reach) + 0.43 * np.minimum(high, nearest + reach)
    is_within = np.ones(len(rows), bool)
    for margin in level.margins({n: c[rows] for n, c in variables.items()} | {level.draw: probe}):
        is_within &= margin > 0
    return rows[is_within], low[is_within], high[is_within]


@lru_cache(maxsize=128)
def _levels(
    draws: tuple[str, ...], switches: tuple[Term, ...], margins: tuple[Term, ...]
) -> list[_Level]:
    """The first order of the draws in which every inner break has a formula; plainest first."""
    curved = [s for s in switches if not is_affine(linear(s, VARYING))]
    ease = {d: sum(polynomial(s, d, 1) is not None for s in curved) for d in draws}
    for order in itertools.permutations(sorted(draws, key=ease.__getitem__)):
        if levels := _levels_in(order, switches, margins):
            return levels
    raise Unsuited("a break between several real values cannot be solved for one of them")


def _levels_in(
    order: Sequence[str], switches: Sequence[Term], margins: Sequence[Term]
) -> list[_Level] | None:
    levels: list[_Level] = []
    is_curved = False
    for depth in reversed(range(len(order))):
        draw, known = order[depth], set(order[: depth + 1])
        tidy = [s for s in dict.fromkeys(map(_tidied, switches)) if varies(s, VARYING)]
        if len(tidy) > _MOST_SWITCHES:
            raise Unsuited("too many breaks tie several real values together")
        own, switches = (
            [s for s in tidy if draw in s.names],
            [s for s in tidy if draw not in s.names],
        )
        if depth and any(solutions(switch, draw) is None for switch in own):
            return None
        told = [m for m in margins if draw in m.names and m.names <= known]
        levels.append(_Level(draw, [Zeros(s, draw) for s in own], ArrayFunction(told), is_curved))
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
