"""A kind of term in the logarithm of a weight. Its numbers are columns, with a row each use."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import polynomial
from sitcalc.evaluate.forms import TWO, is_affine, linear, varies
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.integration.regions import VARYING
from sitcalc.evaluate.resolving import ORDERS, singularities
from sitcalc.evaluate.roots import Zeros
from sitcalc.memo import remembered
from sitcalc.steps.families import at_most, less
from sitcalc.terms import (
    FALSE,
    FORMULAS,
    ONE,
    ZERO,
    Term,
    apply,
    const,
    postorder,
    rebuild,
    replace,
    substitute,
    var,
)
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.names import Auxiliary

NOTHING = apply("log", ZERO)

# Tolerance: a part of a sum that is smaller than the rest by this much, in logarithms, is out of
# sight.
_SIGHT = const(30)
# Tolerance: a peak shows in samples of a cell over which a feature varies no more.
VISIBLE = 20.0
# Tolerances: the nodes of a panel follow a wave over this many radians, and a logarithm of this
# degree.
_RADIANS, _PLAIN_DEGREE = 10, 4
# Limit: clipped to this, a feature that overflows still varies by a finite amount.
_HUGE = const(1e300)
# Limit: the smooth forms of one term.
_MOST_FORMS = 64
# Tuning: what an operator costs, in additions.
_COSTS = {
    "var": 0,
    "logaddexp": 20,
    "sin": 10,
    "cos": 10,
    "atan2": 10,
    "log_ndtr": 30,
    "lgamma": 30,
}


def column(index: int) -> Term:
    return var(Auxiliary("column", index))


@lru_cache(maxsize=512)
def factor(term: Term) -> Factor:
    return Factor(term)


class Factor:
    """`term` mentions draws and columns. It may have kinks and jumps, but rounds no draw."""

    def __init__(self, term: Term) -> None:
        self.term, self.draws = term, term.names & VARYING

    @remembered
    def values(self) -> ArrayFunction:
        """Besides each draw it needs its `anchor`, the `residue` of that, and its `offset`."""
        anchored = {cusp: _anchored(cusp) for cusp in self.cusps}
        return ArrayFunction([replace(self.term, anchored)])

    @remembered
    def cost(self) -> int:
        """Of one value, in additions."""
        return sum(_COSTS.get(node.op, 1) for node in self._nodes)

    @remembered
    def bounds(self) -> IntervalFunction:
        return IntervalFunction([self.term])

    @remembered
    def cusps(self) -> list[Term]:
        """The terms at whose zeros it may be singular."""
        found = (s for node in self._nodes for s in singularities(node.op, node.args))
        return [s.args[0] if s.op == "abs" else s for s in found if varies(s, VARYING)]

    @remembered
    def switches(self) -> list[Term]:
        """Smooth terms, such that it has a break only where one of them is 0."""
        gaps = [gap for node in self._nodes for gap in _gaps(node)] + self.cusps
        forms = (form for gap in gaps for form in self._forms(gap))
        return [form for form in dict.fromkeys(forms) if varies(form, VARYING)]

    @remembered
    def zeros(self) -> list[tuple[str, Zeros]]:
        """For each switch that has one draw only."""
        alone = [switch for switch in self.switches if len(switch.names & VARYING) == 1]
        return [(draw, Zeros(s, draw)) for s in alone for draw in s.names & VARYING]

    @remembered
    def features(self) -> list[Term]:
        """Terms that vary widely wherever a peak may hide from samples of the whole.

        A narrow part of a mixture shows in no sample that lies beside it, but its exponent does.
        Samples may step over the peaks of a wave too, but its phase shows how many there are.
        """
        inner = [feature for node in self._nodes for feature in self._features(node)]
        found = dict.fromkeys(inner + self._winding)
        return [feature for feature in found if varies(feature, VARYING)]

    @remembered
    def feature_bounds(self) -> IntervalFunction:
        return IntervalFunction(self.features)

    @remembered
    def ridge_lines(self) -> list[tuple[Term, Term]]:
        """Each square or kink of several draws in the logarithm of a part, and its scale."""
        return [
            (part, scale)
            for part, scale in self._addends
            if len(part.names & VARYING) > 1
            and (part.op == "abs" or (part.op == "**" and part.args[1] is TWO))
        ]

    @remembered
    def quadratic_draws(self) -> frozenset[str]:
        """The draws in which it is a polynomial of at most the second degree."""
        return frozenset(draw for draw in VARYING if polynomial(self.term, draw, 2))

    def is_smooth_in(self, draw: str) -> bool:
        """And mentions no other."""
        return self.draws == {draw} and not self.switches

    def condensed(self, table: Floats) -> tuple[Factor, Floats]:
        """A factor and fewer rows with the same sum, if there are such."""
        count, width = table.shape
        if count <= width + 1:
            return self, table
        if self is square(self.draws) and (table[:, 0] <= 0).all():
            triangle = np.linalg.qr(np.sqrt(-table[:, :1]) * table[:, 1:], mode="r")
            return self, np.column_stack([-np.ones(len(triangle)), triangle])
        options = [table] + [_pooled(table, loose) for loose in self._quadratic_columns]
        best = min(options, key=lambda rows: len(rows) + (rows is not table) * count / 4)
        return (self if best is table else factor(column(width) * self.term)), best

    @remembered
    def _quadratic_columns(self) -> list[list[int]]:
        """Sets of columns in which the term is jointly quadratic: none, each alone, and all."""

        def is_quadratic(names: Sequence[str]) -> bool:
            scale = Auxiliary("scale")
            scaled = substitute(self.term, {name: var(name) * var(scale) for name in names})
            return polynomial(scaled, scale, 2) is not None

        own = [name for name in self.term.names - VARYING if isinstance(name, Auxiliary)]
        alone = [name for name in sorted(own) if is_quadratic([name])]
        sets = [[], *([name] for name in alone)]
        sets += [alone] * (len(alone) > 1 and is_quadratic(alone))
        return [[name.place for name in names] for names in sets]

    @remembered
    def _nodes(self) -> list[Term]:
        nodes = postorder([self.term], lambda node: varies(node, VARYING))
        return [node for node in nodes if varies(node, VARYING)]

    @remembered
    def _addends(self) -> list[tuple[Term, Term]]:
        """Those of the logarithm, and of that of each part of a mixture, with their scales."""
        parts = [arg for node in self._nodes if node.op == "logaddexp" for arg in node.args]
        return [pair for part in [self.term, *parts] for pair in linear(part, VARYING).items()]

    @property
    def _winding(self) -> list[Term]:
        """The addends that may turn so often that only their own bounds can tell of a peak."""
        return [
            _clipped(scale * part, _HUGE)
            for part, scale in self._addends
            if any(_degree(part, draw) > _PLAIN_DEGREE for draw in self.draws)
        ]

    def _features(self, node: Term) -> list[Term]:
        if node.op in ("sin", "cos", "tan"):
            return [_clipped(node.args[0] * const(VISIBLE / _RADIANS), _HUGE)]
        if node.op == "logaddexp":
            pairs = itertools.combinations(map(self._forms, node.args), 2)
            gaps = [a - b for pair in pairs for a, b in itertools.product(*pair)]
            return [
                _clipped(gap) for gap in gaps if NOTHING not in gap.args and not _is_low_power(gap)
            ]
        if node.op == "**" and varies(node.args[1], VARYING):
            return self._features(apply("exp", node.args[1] * apply("log", node.args[0])))
        if node.op == "/" or (node.op == "**" and less(node.args[1], ZERO) is not FALSE):
            forms = self._forms(node.args[node.op == "/"])
            curved = [form for form in forms if not is_affine(linear(form, VARYING))]
            return [3 * apply("log", apply("abs", form)) for form in curved]
        if node.op not in ("exp", "expm1", "ndtr", "log_ndtr"):
            return []
        forms = self._forms(node.args[0])
        return [_clipped(form * 2 if "ndtr" in node.op else form) for form in forms]

    def _forms(self, term: Term) -> list[Term]:
        """Smooth terms, one of which equals `term` at each point."""
        op, args = term.op, term.args
        if not varies(term, VARYING) or op == "var":
            return [term]
        if op in FORMULAS or op == "sign":
            return [ONE, -ONE] if op == "sign" else []
        if op in ("if", "min", "max", "abs"):
            options = (*args, -args[0]) if op == "abs" else args[op == "if" :]
            return list(dict.fromkeys(form for option in options for form in self._forms(option)))
        choices = list(itertools.islice(itertools.product(*map(self._forms, args)), _MOST_FORMS))
        if len(choices) == _MOST_FORMS:
            raise Unsuited("a likelihood has too many cases")
        return [rebuild(term, choice) for choice in choices]


Tables = dict[Factor, Floats]


def columns(table: Floats) -> dict[str, Any]:
    """The variables for a table whose last axis counts the columns."""
    return {Auxiliary("column", index): table[..., index] for index in range(table.shape[-1])}


def anchor(draw: str) -> str:
    return f"{draw} anchor"


def residue(draw: str) -> str:
    """What rounding to a float took from the anchor."""
    return f"{draw} residue"


def offset(draw: str) -> str:
    return f"{draw} offset"


def at_points(points: Mapping[str, Floats]) -> dict[str, Any]:
    """The variables for points that have no anchors."""
    anchors = {part(draw): 0.0 for draw in points for part in (anchor, residue)}
    return {**points, **anchors, **{offset(draw): x for draw, x in points.items()}}


def _pooled(table: Floats, loose: list[int]) -> Floats:
    """Each different row once, with how often it counts as one more column.

    Rows may differ in the k columns `loose`, in which the term is quadratic: their mean and
    covariance are sufficient statistics, and 2k sigma points with the same ones stand for all.
    """
    rows = np.column_stack([table, np.zeros(len(table))])
    rows[:, loose] = 0
    keys = rows.view(f"V{rows.strides[0]}").ravel()
    _, first, codes, counts = np.unique(keys, True, True, True)
    rows = np.column_stack([table[first], counts])
    if not loose:
        return rows
    points = np.repeat(rows[:, None], 2 * len(loose), axis=1)
    points[:, :, -1] /= 2 * len(loose)
    if points.shape[0] * points.shape[1] < len(table):
        groups = np.split(table[codes.argsort()][:, loose], counts.cumsum()[:-1])
        points[:, :, loose] = list(map(_sigma_points, groups))
    return points.reshape(-1, rows.shape[1])


def _sigma_points(rows: Floats) -> Floats:
    count, width = rows.shape
    mean, root = rows.mean(axis=0), np.zeros((width, width))
    root[:count] = np.linalg.qr((rows - mean) * math.sqrt(width / count), mode="r")
    return np.concatenate([mean - root, mean + root])


def _gaps(node: Term) -> list[Term]:
    if node.op in ORDERS or node.op in ("min", "max"):
        return [a - b for a, b in itertools.combinations(node.args, 2) if NOTHING not in (a, b)]
    return list(node.args) if node.op in ("abs", "sign") else []


def _is_low_power(log: Term) -> bool:
    """Whether it is the log of something like `x**2 / y`, which is sharp only at its cusps."""
    form = linear(log, VARYING)
    form.pop(ONE, None)
    degrees = [abs(scale.label) if scale.op == "const" else math.inf for scale in form.values()]
    is_log = (part.op == "log" and is_affine(linear(part.args[0], VARYING)) for part in form)
    return sum(degrees) <= 8 and all(is_log)


def _degree(term: Term, draw: str) -> float:
    """That of a polynomial in `draw` that takes a value about as often. Only products add."""
    found: dict[Term, float] = {}
    for node in postorder([term], lambda node: draw in node.names):
        degrees = [found.get(arg, 0) for arg in node.args]
        if draw not in node.names or node.op == "logaddexp":
            found[node] = 0
        elif node.op == "**" and node.args[1].op == "const":
            found[node] = degrees[0] * max(1, abs(float(node.args[1].label)))
        else:
            found[node] = sum(degrees) if node.op in ("*", "**") else max([1, *degrees])
    return found[term]


def _clipped(term: Term, limit: Term = _SIGHT) -> Term:
    return apply("max", apply("min", term, limit), -limit)


def _anchored(term: Term) -> Term:
    """`1 - x` near 1 keeps its digits if it is first taken at the anchor, where it is exactly 0."""
    form = linear(term, VARYING)
    rest = form.pop(ONE, ZERO)
    if not is_affine(form) or rest is ZERO:
        return term
    there = apply("+", rest, *(scale * var(anchor(x.label)) for x, scale in form.items()))
    is_zero = at_most(apply("abs", there), const(1e-15) * apply("abs", rest))
    lost, away = ([c * var(part(x.label)) for x, c in form.items()] for part in (residue, offset))
    return apply("+", apply("if", is_zero, ZERO, apply("+", there, *lost)), *away)


def affine_sum(draws: frozenset[str]) -> Term:
    """Columns 1 to n times the n draws, in order, plus the next column."""
    scaled = (column(index) * var(draw) for index, draw in enumerate(sorted(draws), 1))
    return apply("+", *scaled, column(len(draws) + 1))


@lru_cache
def square(draws: frozenset[str]) -> Factor:
    return Factor(column(0) * affine_sum(draws) ** 2)


@lru_cache
def kink(draw: str) -> Factor:
    return Factor(column(0) * apply("abs", affine_sum(frozenset([draw]))))


@lru_cache
def power(draw: str) -> Factor:
    return Factor(column(0) * apply("log", apply("abs", affine_sum(frozenset([draw])))))


@lru_cache
def parabola(draw: str) -> Factor:
    """The columns are those of a `LogQuadratic`."""
    shift = var(draw) - column(0)
    return Factor(column(1) * shift - column(2) * shift**2 / 2)


@lru_cache
def window(draw: str) -> Factor:
    is_within = less(column(0), var(draw)) & at_most(var(draw), column(1))
    return Factor(apply("if", is_within, ZERO, NOTHING))
