"""Many smooth factors of one draw as one `Density`, on panels that cover its whole range.

A value of it costs the same however many readings there were, and a later reading is added to it.
Intervals show that no peak of a factor hides between its nodes. The error is that of the panels.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.densities.density import Density
from sitcalc.evaluate.quadrature.densities.mesh import (
    Interval,
    Precision,
    Values,
    fit,
    in_parts,
)
from sitcalc.evaluate.quadrature.integration.factors import (
    VISIBLE,
    Factor,
    Tables,
    at_points,
    columns,
)
from sitcalc.evaluate.quadrature.integration.regions import Span
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.terms.arrays import Floats

# Tolerance: no panel is left out, however light.
_PRECISION = Precision(1e30, 0.3)
# Tuning: the most panels, the other rows that a curve is weighed by, and the size of an array.
_MOST_PANELS, _FEW_ROWS, _BATCH = 64, 3, 2**15


class Curve(NamedTuple):
    """Its `density` is the product of the first `counts` rows of each factor."""

    density: Density
    counts: Mapping[Factor, int]

    def mass(self, span: Span, others: Tables) -> Weight | None:
        """Its integral times some `others`, if those are few and have no break but at a cusp."""
        is_plain = all(
            not k.features and len(k.draws) == 1 and k.switches == k.cusps for k in others
        )
        if is_plain and sum(map(len, others.values())) <= _FEW_ROWS:
            with suppress(Unsuited):
                log, part = 0.0, self.density.cut(span.low, span.high, _PRECISION)
                if part and others:
                    log, part = part.weighed(
                        lambda x: [_logs(others, x)], lambda _: 0.0, _PRECISION
                    )
                return part.mass.scaled(log) if part and part.panels else None
        return None


def curve_of(tables: Tables, span: Span, old: Curve | None) -> Curve | None:
    """For tables that go on from those of `old`. None if it would take too many panels."""
    if old and not old.density.support[0] <= span.low < span.high <= old.density.support[1]:
        old = None
    new = {kind: table[old.counts.get(kind, 0) if old else 0 :] for kind, table in tables.items()}
    if not any(map(len, new.values())):
        return old
    support = old.density.support if old else span[:2]
    first = old.density.intervals if old else in_parts([(float(span.low), float(span.high))], [4])
    with suppress(Unsuited):
        intervals, known = _visible(new, first), None
        if old and intervals == first:
            logs = old.density.values[0] + _logs(new, old.density.points)
            known = logs, _roundoff(logs, tables)
        panels, light = fit(partial(_values, tables), intervals, _PRECISION, known)
        if not light and len(panels) <= _MOST_PANELS:
            return Curve(Density(panels, [], support, {}), {k: len(t) for k, t in tables.items()})
    return None


def _visible(tables: Tables, intervals: list[Interval]) -> list[Interval]:
    """Halves the intervals until no peak can hide between their nodes."""
    while len(intervals) <= _MOST_PANELS:
        is_rough, ends = np.zeros(len(intervals), bool), (*np.array(intervals).T,)
        for kind, table in tables.items():
            cells = {name: (c, c) for name, c in columns(table[:, None]).items()}
            for least, most in kind.feature_bounds(cells | dict.fromkeys(kind.draws, ends)):
                is_rough |= ~np.atleast_2d(most - least <= VISIBLE).all(axis=0)
        if not is_rough.any():
            return intervals
        intervals = in_parts(intervals, (is_rough + 1).tolist())
    raise Unsuited("a curve would take too many panels")


def _logs(tables: Tables, points: Floats) -> Floats:
    logs, step = np.zeros(points.shape, np.longdouble), max(1, _BATCH // points.size)
    for kind, table in tables.items():
        variables = at_points(dict.fromkeys(kind.draws, points))
        for first in range(0, len(table), step):
            check_deadline()
            rows = np.expand_dims(table[first : first + step], tuple(range(1, points.ndim + 1)))
            values = kind.values(variables | columns(rows))[0]
            logs += np.broadcast_to(values, (len(rows), *points.shape)).sum(axis=0)
    return logs.astype(float)


def _roundoff(logs: Floats, tables: Tables) -> Floats:
    """Each row may have been added on its own. Those errors are taken to be independent."""
    return EPSILON * (8 + sum(map(len, tables.values())) ** 0.5) * (abs(logs) + 25)


def _values(tables: Tables, points: Floats) -> Values:
    logs = _logs(tables, points)
    return logs, _roundoff(logs, tables)
