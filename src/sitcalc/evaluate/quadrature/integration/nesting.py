"""Integrals over boxes, one draw within another, each cut at the breaks that the others leave.

    ∫ (∫ (∫ w(x, y, z) dz) dy) dx

The error of an inner integral is carried through the outer rules as a second integrand. The
innermost has a closed form where log w is quadratic in z.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.integration.adaptive import (
    Function,
    Intervals,
    Sums,
    is_apart,
    log_sums,
    panels_over,
    refined,
)
from sitcalc.evaluate.quadrature.integration.factors import anchor, offset, residue
from sitcalc.evaluate.quadrature.integration.integrand import Effort, Integrand
from sitcalc.evaluate.quadrature.integration.levels import Level, face
from sitcalc.evaluate.quadrature.integration.quadratics import fitted_masses
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats, Integers

Variables = dict[str, Floats]

# Tuning: the inner integrals that are done together.
_ROWS_AT_ONCE = 4000
# Tuning: rounding is measured at one in so many nodes.
_SPARSE = 6
# Tuning: what handling a point costs, apart from the integrand, in the units of `Effort`.
_OVERHEAD = 30
# The variable for the log of the weight that the outer rules give to a row.
_STAKE = "stake"
# Tolerance: a row that adds less than this share of the greatest may have a larger error.
_MARGIN = math.log(20)


class Nest:
    """The integral of `integrand`, with a level for each draw, the outermost first."""

    def __init__(self, integrand: Integrand, levels: Sequence[Level], effort: Effort) -> None:
        self._integrand, self._levels, self._effort = integrand, levels, effort
        self._greatest = [-math.inf] * len(self._levels)

    def panels(self, variables: Variables, depth: int = 0) -> tuple[Intervals, Sums]:
        """The integrals over the draws from `depth` on, for each row of faces and outer draws."""
        level = self._levels[depth]
        has_cusps = level.has_cusps or self._integrand.has_cusps
        rows, low, high = _segments(level, variables)
        lost = [_residue(variables, level.draw, rows, *end) for end in enumerate([low, high])]
        width = np.maximum(high - low + lost[1] - lost[0], 0)
        function, count = self._function(variables, depth), len(variables[face(level.draw, "low")])
        is_quadratic = (
            0 < depth == len(self._levels) - 1 and level.draw in self._integrand.quadratic_draws
        )
        if is_quadratic and (closed := _quadratics(function, rows, low, high, width)):
            panels, sums = closed
        else:
            first = panels_over(rows, low, high, width, has_cusps, depth)
            allowed = partial(self._allowed, depth, variables.get(_STAKE, np.zeros(count)))
            panels, sums = refined(function, first, allowed, has_cusps)
        if level.cuts and len(rows):
            # Breaks that are computed in floats may leave a narrow segment few digits.
            size = np.where(np.isfinite(width), abs(low) + abs(high), 0)
            narrowness = np.bincount(rows, size, count) / np.bincount(rows, width, count)
            roundoff = sums.value + np.log(EPSILON * narrowness[panels.rows])
            sums = sums._replace(roundoff=np.logaddexp(sums.roundoff, roundoff))
        if self._integrand.has_curved_cusps:
            # Only an affine term keeps its digits close to its zero.
            distance = np.where(panels.near > 0, np.sqrt(panels.near * panels.far), panels.far)
            roundoff = sums.value + np.log(np.minimum(EPSILON * abs(panels.anchor) / distance, 1))
            sums = sums._replace(roundoff=np.fmax(sums.roundoff, roundoff))
        return panels, sums

    def _allowed(self, depth: int, stakes: Floats, panels: Intervals, sums: Sums) -> Any:
        """The log of the error that each panel may have: more in a row that adds little."""
        if depth == 0:
            return np.logaddexp.reduce(sums.value) + math.log(self._effort.aim)
        totals = log_sums(panels.rows, sums.value, len(stakes))
        settled = (sums.value + stakes[panels.rows])[sums.truncation < sums.value - _MARGIN]
        self._greatest[depth] = settled[settled < math.inf].max(initial=self._greatest[depth])
        scales = np.maximum(totals, self._greatest[depth] - stakes - _MARGIN)
        return scales[panels.rows] + math.log(self._effort.aim)

    def _function(self, variables: Variables, depth: int) -> Function:
        draw, is_innermost = self._levels[depth].draw, depth == len(self._levels) - 1

        def values(panels: Intervals, offsets: Floats, stakes: Floats) -> tuple[Floats, Any]:
            anchors = panels.anchor[:, None]
            own = {name: column[panels.rows, None] for name, column in variables.items()}
            own |= {draw: anchors + offsets, anchor(draw): anchors, offset(draw): offsets}
            lost = [_residue(variables, draw, panels.rows, i, panels.anchor) for i in (0, 1)]
            own[residue(draw)] = np.where(panels.sign > 0, *lost)[:, None]
            if is_innermost:
                self._effort.spend((self._integrand.cost + _OVERHEAD) * offsets.size + 1e6)
                return self._innermost(own, offsets.shape)
            own[_STAKE] = own.get(_STAKE, 0) + stakes
            flat = {name: np.broadcast_to(x, offsets.shape).ravel() for name, x in own.items()}
            found = np.concatenate(list(self._inner(flat, offsets.size, depth + 1)), axis=1)
            if (is_infinite := found[0] == math.inf).any():
                sizes = abs(np.log10(abs(flat[draw][is_infinite])))
                if sizes.min() > 6:
                    raise Unsuited("it is unclear whether the total weight is finite")
            return found[0].reshape(offsets.shape), found[1].reshape(offsets.shape)

        return values

    def _innermost(self, variables: Variables, shape: tuple[int, ...]) -> tuple[Floats, Any]:
        """Close to an anchor the rule trusts the offsets, which only cusps are computed from."""
        integrand = self._integrand
        logs = integrand.values(variables, shape)
        draws = integrand.draws if integrand.has_cusps else ()
        changes = [self._rounding(variables, shape)] if self._effort.has_origins else []
        if any(is_apart(variables[anchor(d)], variables[offset(d)]).any() for d in draws):
            nudged = {draw: variables[draw] * (1 + 2 * EPSILON) for draw in draws}
            changes.append(abs(integrand.values(variables | nudged, shape) - logs))
        if not changes:
            return logs, None
        change = np.sum(changes, axis=0)
        return logs, logs + np.log(np.where(change < math.inf, change, 0))

    def _rounding(self, variables: Variables, shape: tuple[int, ...]) -> Floats:
        """It varies slowly, so on a whole panel each node that is looked at stands for several."""
        step = 1 if shape[1] < _SPARSE else _SPARSE
        some = {n: x[:, step // 2 :: step] if x.shape[1] > 1 else x for n, x in variables.items()}
        count = len(range(step // 2, shape[1], step))
        nearest = np.minimum(np.arange(shape[1]) // step, count - 1)
        return self._integrand.rounding(some, (shape[0], count))[:, nearest]

    def _inner(self, variables: Variables, count: int, depth: int) -> Iterator[Floats]:
        yield np.empty((2, 0))
        for start in range(0, count, _ROWS_AT_ONCE):
            some = {name: x[start : start + _ROWS_AT_ONCE] for name, x in variables.items()}
            panels, sums = self.panels(some, depth)
            size = min(_ROWS_AT_ONCE, count - start)
            yield np.stack([log_sums(panels.rows, logs, size) for logs in (sums.value, sums.error)])


def _quadratics(
    function: Function, rows: Integers, low: Floats, high: Floats, width: Floats
) -> tuple[Intervals, Sums] | None:
    """The innermost integrals in closed form, with each segment as one panel."""
    zero, errors = np.zeros(len(rows)), [np.full(len(rows), -math.inf)]
    panels = Intervals(rows, zero, zero + 1, zero, width)

    def logs_at(points: Floats) -> Floats:
        logs, absolute = function(panels, points, zero)
        if absolute is not None:
            errors.append((absolute - logs).max(axis=1))
        return logs

    if (masses := fitted_masses(logs_at, low, high, width)) is None:
        return None
    roundoff = masses[0] + np.logaddexp(np.log(masses[1]), errors[-1] + math.log(2))
    return panels, Sums(masses[0], errors[0], roundoff)


def _residue(variables: Variables, draw: str, rows: Integers, side: int, points: Floats) -> Floats:
    """That of the low face (side 0) or the high one, for the points that lie on it."""
    name = face(draw, ("low", "high")[side])
    return (points == variables[name][rows]) * variables[residue(name)][rows]


def _segments(level: Level, variables: Variables) -> tuple[Integers, Floats, Floats]:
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
