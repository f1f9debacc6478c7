"""The weight of a world as a function of its real draws, written down as the history goes on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from sitcalc.evaluate.quadrature.integration.curves import Curve, curve_of
from sitcalc.evaluate.quadrature.integration.factors import (
    Factor,
    Tables,
    columns,
    factor,
    parabola,
)
from sitcalc.evaluate.quadrature.integration.quadratics import FLAT, LogQuadratic, moved
from sitcalc.evaluate.quadrature.integration.regions import Region, Span
from sitcalc.evaluate.weights import Weight, total
from sitcalc.terms import Term, substitute
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import to_float

Row = tuple[Factor, Sequence[float]]

# Tolerance: a square that is larger than this at a log-quadratic's centre would cancel later, so
# the centre is moved.
_OFF_CENTRE = 200.0
# Tolerance: by how much the log at a log-quadratic's mode may exceed that at its centre.
_OFF_MODE = 2.0
# Tuning: fewer rows than this are quicker without a curve.
_MANY_ROWS = 48


class _Past:
    """Rows that several weights share. They are put into tables when those are first needed."""

    __slots__ = ("content", "curves")

    def __init__(self, content: Tables | tuple[_Past, list[Row] | Tables]) -> None:
        self.content = content
        # For each draw, the latest curve of these rows or of earlier ones; None if there is none.
        self.curves: Mapping[str, Curve | None] = {}

    def tables(self) -> Tables:
        content, batches = self.content, []
        if isinstance(content, dict):
            return content
        while not isinstance(content, dict):
            batches.append(content[1])
            earlier = content[0]
            content = earlier.content
        rows: dict[Factor, list[Any]] = defaultdict(list)
        chunks: dict[Factor, list[Any]] = defaultdict(list)
        for batch in [content, *reversed(batches)]:
            is_table = isinstance(batch, dict)
            for kind, entry in batch.items() if isinstance(batch, dict) else batch:
                (chunks if is_table else rows)[kind].append(entry)
        for kind, own in rows.items():
            numbers = np.fromiter(chain.from_iterable(own), float)
            chunks[kind].append(numbers.reshape(len(own), len(own[0])))
        tables = {kind: np.concatenate(own) for kind, own in chunks.items()}
        self.content, self.curves = tables, earlier.curves
        return tables


_NO_ROWS = _Past({})


class WeightFunction:
    """exp(`log` + a quadratic for each draw + all rows of factors), times the sum of any `parts`.

    `error` bounds the relative error of the integrals that have gone into `log`.
    """

    __slots__ = ("_past", "quadratics", "error", "log", "parts", "recent")

    def __init__(
        self, log: float = 0.0, error: float = 0.0, parts: Sequence[WeightFunction] = ()
    ) -> None:
        self.log, self.error, self.parts = log, error, tuple(parts)
        self.quadratics: dict[str, LogQuadratic] = {}
        self.recent: list[Row] = []
        self._past = _NO_ROWS

    def seal(self) -> None:
        """After this, reading or copying the weight does not change it."""
        if self.recent:
            self._past, self.recent = _Past((self._past, self.recent)), []

    def copy(self) -> WeightFunction:
        self.seal()
        twin = WeightFunction(self.log, self.error, self.parts)
        twin.quadratics, twin._past = self.quadratics.copy(), self._past
        return twin

    def tables(self) -> Tables:
        self.seal()
        return self._past.tables()

    def all_tables(self) -> Tables:
        """With the log-quadratics among them."""
        tables = dict(self.tables())
        for draw, quadratic in self.quadratics.items():
            if quadratic[1] or quadratic[2]:
                # An exact reading has left the earlier ones as rows.
                earlier = tables.get(kind := parabola(draw), ())
                tables[kind] = np.array([*earlier, quadratic])
        return tables

    def curve(self, draw: str, span: Span) -> Curve | None:
        """One that stands for the smooth factors of this draw alone, if they are many."""
        tables = {kind: rows for kind, rows in self.tables().items() if kind.is_smooth_in(draw)}
        past = self._past
        is_hopeless = draw in past.curves and past.curves[draw] is None
        if is_hopeless or sum(map(len, tables.values())) < _MANY_ROWS or not 0 < span.width < 1e9:
            return None
        curve = curve_of(tables, span, past.curves.get(draw))
        past.curves = {**past.curves, draw: curve}
        return curve

    def is_proportional(self, other: WeightFunction) -> bool:
        is_alike = self._past is other._past and self.parts == other.parts
        return is_alike and self.quadratics == other.quadratics and self.recent == other.recent

    def add_line(self, draw: str, slope: float) -> None:
        centre, old, curvature = self.quadratics.get(draw, FLAT)
        self.log += slope * centre
        self.quadratics[draw] = centre, old + slope, curvature

    def add_square(self, draw: str, scale: float, a: float, b: float, region: Region) -> None:
        """Add `scale` (a x + b)² to the logarithm."""
        centre, slope, curvature = quadratic = self.quadratics.get(draw, FLAT)
        residual, pull = a * centre + b, 2.0 * scale * a
        log, curvature = scale * residual * residual, curvature - pull * a
        if log < -_OFF_CENTRE and curvature > 0:
            mode = centre + (slope + pull * residual) / curvature
            low, high = map(to_float, region.spans[draw][:2])
            (centre, slope, _), log = moved(quadratic, min(max(mode, low), high))
            residual = a * centre + b
            log += scale * residual * residual
        self.log += log
        self.quadratics[draw] = centre, slope + pull * residual, curvature

    def add_squares(self, draw: str, table: Floats, region: Region) -> None:
        """`add_square` for each column. Squares that all fall add up to one, and a constant."""
        scale, a, b = table
        pulls = scale * a
        if scale.max() < 0 and (whole := float(pulls @ a)) < 0:
            centre = -float(pulls @ b) / whole
            self.log += float(scale @ (a * centre + b) ** 2)
            self.add_square(draw, whole, 1.0, -centre, region)
            return
        for scale, a, b in table.T.tolist():
            self.add_square(draw, scale, a, b, region)

    def recentre(self, region: Region) -> float:
        """Centre each quadratic on its mode if that is much higher; tell how far `log` rose.

        About a centre that stays off the mode, the slope and its rounding grow with each reading.
        """
        rise = 0.0
        for draw, quadratic in self.quadratics.items():
            centre, slope, curvature = quadratic
            if slope * slope > 2 * _OFF_MODE * curvature > 0:
                low, high = map(to_float, region.spans[draw][:2])
                at_mode, log = moved(quadratic, min(max(centre + slope / curvature, low), high))
                if abs(log) > _OFF_MODE:
                    self.quadratics[draw], rise = at_mode, rise + log
        self.log += rise
        return abs(rise)

    def add_table(self, kind: Factor, table: Floats) -> None:
        self._past = _Past((self._past, {kind: table}))

    def without(self, draws: frozenset[str], mass: Weight) -> WeightFunction:
        """The weight once the factors of these draws have been integrated, to give `mass`."""
        rest = WeightFunction(self.log + mass.log, self.error + mass.rel_error)
        rest.quadratics = {
            draw: quadratic for draw, quadratic in self.quadratics.items() if draw not in draws
        }
        if kept := {kind: rows for kind, rows in self.tables().items() if not kind.draws & draws}:
            rest._past = _Past(kept)
        return rest

    def constrained(self, draw: str, value: Term) -> WeightFunction:
        """The weight where `draw` equals `value`, a term of the other draws."""
        done: dict[WeightFunction, WeightFunction] = {}
        for weight in self.nodes():
            done[weight] = weight._constrained(draw, value, [done[part] for part in weight.parts])
        return done[self]

    def _constrained(self, draw: str, value: Term, parts: list[WeightFunction]) -> WeightFunction:
        result = WeightFunction(self.log, self.error, parts)
        if parts and not any(part.parts or part._past is not _NO_ROWS for part in parts):
            result = WeightFunction(
                self.log + total([Weight(p.log, 0.0) for p in parts]).log, self.error
            )
        for kind, table in self.all_tables().items():
            if draw in kind.draws:
                kind = factor(substitute(kind.term, {draw: value}))
            if kind.draws:
                result.recent += [(kind, row) for row in table.tolist()]
            else:
                logs = kind.values(columns(table))[0]
                result.log += float(np.broadcast_to(logs, len(table)).sum())
        result.seal()
        return result

    def nodes(self) -> Iterator[WeightFunction]:
        """This weight and all its parts, each once and after its own parts."""
        seen: set[WeightFunction] = set()
        stack = [(self, False)]
        while stack:
            weight, is_done = stack.pop()
            if is_done:
                yield weight
            elif weight not in seen:
                seen.add(weight)
                stack += [(weight, True), *((part, False) for part in weight.parts)]
