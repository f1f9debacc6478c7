"""Where a formula holds. A short one is compiled as a move is, for it is often asked again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from sitcalc.evaluate.quadrature.integration.regions import Answered
from sitcalc.evaluate.quadrature.piecewise.components import Component
from sitcalc.evaluate.quadrature.piecewise.pieces import Piece
from sitcalc.evaluate.quadrature.piecewise.plans import Care, Exact, Leaf, Move, Plan
from sitcalc.evaluate.resolving import ORDERS
from sitcalc.terms import ONE, ZERO, Term, apply, postorder, rebuild, rewrite, substitute, var
from sitcalc.terms.names import Slot
from sitcalc.terms.values import Rational, is_rational

HOLDS, FAILS, EXCLUDED = ONE, -ONE, ZERO

# Tuning: a formula with more subterms is not compiled.
_LONGEST = 24


@dataclass(frozen=True)
class _Indicator(Move):
    """Makes the indicator the shape of a component."""

    indicator: Term

    def leaf(self, values: Mapping[str, Term], resolver: Answered, care: Care) -> Leaf:
        indicator = resolver.resolved(substitute(self.indicator, values))

        def indicate(component: Component, *_: object) -> None:
            component.shape = indicator

        return indicate


def indicated(pieces: Sequence[Piece], formula: Term, given: Term) -> list[Piece]:
    """The parts of the pieces, each with its indicator as its term."""
    if (compiled := _compiled(formula, given)) is None:
        return [part for piece in pieces for part in piece.parts([_indicator(formula, given)])]
    plan, limits = compiled
    return [
        Piece(piece.component, piece.measure, part.region, [part.shape])
        for piece in pieces
        for part in plan.carry([piece.component.copy(piece.region)], limits, ())
    ]


def _indicator(formula: Term, given: Term) -> Term:
    return apply("if", given, apply("if", formula, HOLDS, FAILS), EXCLUDED)


@lru_cache(maxsize=64)
def _compiled(formula: Term, given: Term) -> tuple[Plan, Exact] | None:
    """The limits of comparisons become slots, so `h < 4` and `h < 5` have one plan."""
    if len(postorder([formula, given])) > _LONGEST:
        return None
    limits: list[Rational] = []

    def slot(side: Term) -> Term:
        if not is_rational(side.label):
            return side
        limits.append(side.label)
        return var(Slot(len(limits) - 1))

    def with_slots(node: Term) -> Term:
        is_comparison = node.op in ORDERS or node.op in ("=", "\\=")
        return rebuild(node, [*map(slot, node.args)]) if is_comparison else node

    return _plan(rewrite(formula, with_slots), rewrite(given, with_slots)), tuple(limits)


@lru_cache(maxsize=64)
def _plan(formula: Term, given: Term) -> Plan:
    return Plan(_Indicator(_indicator(formula, given)), Care())
