"""Sets of values of the real draws: a range for each, and constraints that tie several together."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import End, affine, inside, rational, split
from sitcalc.evaluate.cases import Answers, Case, Unanswered
from sitcalc.evaluate.forms import is_affine, linear
from sitcalc.evaluate.intervals import Interval, IntervalFunction
from sitcalc.evaluate.quadrature.paths import Asking
from sitcalc.evaluate.roots import FARTHEST, TooManyPieces, subdivide
from sitcalc.steps.families import less
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply, const, value_of, var
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Fault, Number, Rational, Value, to_float, truth

DRAWS = tuple[str, ...](Auxiliary("draw", place) for place in range(3))
VARYING = frozenset(DRAWS)
_IN_DRAWS = Case({}, VARYING)

# Limits: of a region, its constraints and stairs, and the cells and rows that decide its volume.
_MOST_CONSTRAINTS, _MOST_STAIRS, _MOST_CELLS, _MOST_ROWS = 48, 200, 5000, 3000


class Span(NamedTuple):
    """Whether an end belongs to it matters only to an exact reading that falls on that end."""

    low: End = -math.inf
    high: End = math.inf
    has_low: bool = False
    has_high: bool = False

    @property
    def width(self) -> float:
        return to_float(self.high - self.low)

    def covers(self, x: Term) -> Term:
        above, below = TRUE, TRUE
        if self.low != -math.inf:
            above = apply("=<" if self.has_low else "<", const(self.low), x)
        if self.high != math.inf:
            below = apply("=<" if self.has_high else "<", x, const(self.high))
        return above & below


@dataclass(frozen=True)
class Region:
    """`spans` are in the order of `DRAWS`.

    A constraint is `U < 0` or `U =< 0`, or the negation of one, for a smooth U of several draws.

    A region has volume, or if not `is_sure`, could not be shown to have none.
    """

    spans: Mapping[str, Span]
    constraints: tuple[Term, ...] = ()
    is_sure: bool = True

    def __hash__(self) -> int:
        return hash((*self.spans.values(), self.constraints))

    @property
    def margins(self) -> list[Term]:
        """For each constraint a term that is positive where it holds."""
        return [c.args[0].args[0] if c.op == "not" else -c.args[0] for c in self.constraints]

    def box(self) -> tuple[Floats, Floats]:
        """The least and the greatest values: a row for each draw, and one column."""
        ends = [[to_float(span.low), to_float(span.high)] for span in self.spans.values()]
        return np.reshape(ends, (-1, 2))[:, :1], np.reshape(ends, (-1, 2))[:, 1:]

    def bounds(self, term: Term) -> tuple[float, float]:
        low, high = IntervalFunction([term])(by_name(self.spans, *self.box()))[0]
        return float(np.min(low)), float(np.max(high))

    def with_span(self, draw: str, span: Span) -> Region:
        return Region(
            dict(sorted({**self.spans, draw: span}.items())), self.constraints, self.is_sure
        )

    def only(self, draws: frozenset[str]) -> Region:
        if self.spans.keys() <= draws:
            return self
        spans = {draw: span for draw, span in self.spans.items() if draw in draws}
        return Region(spans, tuple(c for c in self.constraints if c.names <= draws), self.is_sure)

    def pieces(self, terms: Sequence[Term]) -> Iterator[tuple[Region, list[Term]]]:
        """Parts of the region on which `terms`, of the draws alone, are smooth, and those there."""
        pending = [(self, Answers())]
        while pending:
            check_deadline()
            region, answers = pending.pop()
            try:
                resolved = list(map(Asking(_IN_DRAWS, answers).resolved, terms))
            except Unanswered as question:
                parts = region.cases(test := question.test)
                pending += [(part, Answers(answers | {test: outcome})) for part, outcome in parts]
            else:
                yield region, resolved

    def cases(self, test: Term) -> Outcomes:
        """The parts of the region on which a resolver's `test` is constant, and those constants."""
        if not test.names:
            return [(self, value_of(test, {}))]
        if len(test.names) == 1:
            return self._along(test, *test.names)
        if test.op == "=":
            return [(self, truth(all(value_of(test, at) == "true" for at in self._probes())))]
        if test.op == "floor":
            return self._stairs(*test.args)
        if test in self.constraints or ~test in self.constraints:
            return [(self, truth(test in self.constraints))]
        if len(self.constraints) == _MOST_CONSTRAINTS:
            raise Unsuited("too many comparisons tie several real values together")
        sides = [("true", test), ("false", ~test)]
        parts: Outcomes = [(replace(self, constraints=(*self.constraints, c)), o) for o, c in sides]
        return self._with_volume(parts)

    def sides(self, draw: str, root: Number, rises: bool, at_root: bool) -> Outcomes:
        """The cases of a test that holds below `root` if its term `rises`, and else above."""
        low, high, has_low, has_high = self.spans[draw]
        below, above = truth(rises), truth(not rises)
        root = rational(root)
        if not low <= root <= high:
            return [(self, above if root < low else below)]
        is_lower = at_root == rises
        lower = Span(low, root, has_low, is_lower and (has_high or root < high))
        upper = Span(root, high, not is_lower and (has_low or root > low), has_high)
        parts = [(lower, below), (upper, above)]
        return self._cut(draw, [part for part in parts if part[0].low < part[0].high])

    def _cut(self, draw: str, parts: list[tuple[Span, Value]]) -> Outcomes:
        regions = [(self.with_span(draw, span), outcome) for span, outcome in parts]
        return self._with_volume(regions) if self.constraints and len(parts) > 1 else regions

    def _along(self, test: Term, draw: str) -> Outcomes:
        if test.op in ("<", "=<") and (line := affine(test.args[0], draw)) and line[0] != 0:
            return self.sides(draw, -line[1] / line[0], line[0] > 0, test.op == "=<")
        whole = self.spans[draw]
        pieces = split([test], draw, whole.low, whole.high)
        parts = []
        for (outcome,), group in itertools.groupby(pieces, lambda piece: piece.terms):
            alike = list(group)
            low, high = alike[0].low, alike[-1].high
            has_low = whole.has_low or low != whole.low
            has_high = whole.has_high or high != whole.high
            has_low = has_low and _gives(test, outcome, draw, low)
            has_high = has_high and _gives(test, outcome, draw, high)
            parts.append((Span(low, high, has_low, has_high), outcome.label))
        return self._cut(draw, parts)

    def _probes(self) -> Iterator[dict[str, Rational]]:
        spans = dict(self.spans)
        for draw in [*spans, *spans]:
            point = {name: inside(span.low, span.high) for name, span in spans.items()}
            spans[draw] = Span(point[draw], spans[draw].high)
            yield point

    def _stairs(self, term: Term) -> Outcomes:
        low, high = self.bounds(term)
        if not high - low < _MOST_STAIRS:
            raise TooManyPieces("a value is rounded on too wide a range")
        found = []
        for whole in range(math.floor(low) - 1, math.floor(high) + 2):
            on_step = ~less(term - whole, ZERO) & less(term - (whole + 1), ZERO)
            found += [(part, mpq(whole)) for part, (t,) in self.pieces([on_step]) if t is TRUE]
        return found

    def _with_volume(self, parts: Outcomes) -> Outcomes:
        verdicts = [(part, outcome, part._has_volume()) for part, outcome in parts]
        kept = [(replace(p, is_sure=bool(has)), o) for p, o, has in verdicts if has is not False]
        return [(self, kept[0][1])] if len(kept) == 1 else kept

    def _has_volume(self) -> bool | None:
        forms = [linear(margin, VARYING) for margin in self.margins]
        rows = [{part: rational(value_of(c, {})) for part, c in form.items()} for form in forms]
        for draw, (low, high, _, _) in self.spans.items():
            rows += [
                {var(draw): mpq(s), ONE: -s * end}
                for s, end in ((1, low), (-1, high))
                if abs(end) != math.inf
            ]
        verdict = _can_all_be_positive(rows)
        if verdict is False or (verdict and all(map(is_affine, forms))):
            return verdict
        return self._has_inner_cell()

    def _has_inner_cell(self) -> bool | None:
        margins = IntervalFunction(self.margins)
        low, high = (np.clip(end, -FARTHEST, FARTHEST) for end in self.box())
        for _ in range(60):
            low, high, _ = subdivided(low, high, 3)
            middle, reach = (low + high) / 2, (high - low) * 1e-4
            if within(margins(by_name(self.spans, middle - reach, middle + reach)))[0].any():
                return True
            may_hold = within(margins(by_name(self.spans, low, high)))[1]
            low, high = low[:, may_hold], high[:, may_hold]
            if not 0 < low.shape[1] < _MOST_CELLS:
                break
        return None if low.size else False


# The parts of a region, each with the value of a test there.
Outcomes = list[tuple[Region, Value]]


def by_name(
    draws: Sequence[str] | Mapping[str, Span], low: Floats, high: Floats
) -> dict[str, Interval]:
    return dict(zip(draws, zip(low, high, strict=True), strict=True))


def within(margins: list[Interval]) -> tuple[Any, Any]:
    """From bounds on margins: which cells surely lie in the region, and which may meet it."""
    surely, possibly = np.True_, np.True_
    for low, high in margins:
        surely, possibly = surely & (low > 0), possibly & (high > 0)
    return surely, possibly


def subdivided(
    low: Floats, high: Floats, parts: int, axes: Any = True
) -> tuple[Floats, Floats, Integers]:
    """Cells, one a column, each cut in `parts` along its `axes`; and where each one came from."""
    parents = np.arange(low.shape[1])
    for axis, wanted in enumerate(np.broadcast_to(axes, low.shape)):
        is_cut = wanted[parents]
        ends = subdivide(low[axis, is_cut], high[axis, is_cut], parts)
        counts = np.where(is_cut, parts, 1)
        low, high = low.repeat(counts, axis=1), high.repeat(counts, axis=1)
        parents, is_cut = parents.repeat(counts), is_cut.repeat(counts)
        low[axis, is_cut], high[axis, is_cut] = ends
    return low, high, parents


def _gives(test: Term, outcome: Term, draw: str, point: End) -> bool:
    with suppress(Fault):
        return bool(value_of(test, {draw: point}) == outcome.value)
    return False


def _can_all_be_positive(rows: list[dict[Term, Rational]]) -> bool | None:
    """Fourier-Motzkin elimination, in which a part that is not linear is one more unknown."""
    for part in dict.fromkeys(part for row in rows for part in row if part is not ONE):
        above = [row for row in rows if row.get(part, 0) > 0]
        below = [row for row in rows if row.get(part, 0) < 0]
        if len(above) * len(below) > _MOST_ROWS:
            return None
        rows = [row for row in rows if not row.get(part)] + [
            {key: a.get(key, 0) / a[part] - b.get(key, 0) / b[part] for key in a.keys() | b.keys()}
            for a, b in itertools.product(above, below)
        ]
    return all(row.get(ONE, 0) > 0 for row in rows)
