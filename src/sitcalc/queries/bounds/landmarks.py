"""Where the terms in a real fluent without a prior have breaks. Between these all is smooth."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise, starmap

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import End, Piece, inside, split
from sitcalc.evaluate.calculus import polynomial
from sitcalc.steps.families import equal, less
from sitcalc.steps.ranges import outcomes
from sitcalc.terms import TRUE, Term, apply, const, postorder, replace, rewrite, substitute
from sitcalc.terms.values import Rational

_LONGEST_DENOMINATOR = 10**15


def landmarks(
    terms: Iterable[Term],
    name: str,
    is_whole: bool,
    low: End = -math.inf,
    high: End = math.inf,
) -> set[Rational]:
    """The breaks of `terms`, and the single points at which an equation in them holds."""
    varying = [with_breaks(term, name, is_whole) for term in terms if term.names]
    equations = {(node.args[0], other) for node in postorder(varying) for other in _equated(node)}

    def breaks(term: Term) -> list[Rational]:
        return [piece.high for piece in pieces([term], name, low, high)[:-1]]

    marks = {mark for term in varying for mark in breaks(term)}
    for left, right in equations:
        for mark in breaks(less(left, right)):
            # Such a break stands in for an irrational one, but the equation does not hold at it.
            if mark.denominator > _LONGEST_DENOMINATOR and _misses(
                varying, equal(left, right), {name: const(mark)}
            ):
                raise LimitExceeded(
                    f"bounds try only rational values of `{name}`, and `{left} = {right}` holds"
                    f" at another, near {float(mark):.6g}"
                )
            marks.add(mark)
    return marks


def pieces(terms: Sequence[Term], name: str, low: End, high: End) -> list[Piece]:
    try:
        return split(terms, name, low, high)
    except Unsuited as reason:
        raise LimitExceeded(f"bounds cannot range over `{name}`: {reason}") from None


def with_breaks(term: Term, name: str, is_whole: bool) -> Term:
    """`split` takes `integer(U)` for false, but a prior may be on just those points."""

    def tested(node: Term) -> Term:
        if node.op == "and":
            # The other conjuncts may confine it to a range with few integers.
            return apply("and", *sorted(node.args, key=lambda arg: "floor" in _operators(arg)))
        if node.op != "integer" or not node.names:
            return node
        parts = polynomial(node.args[0], name, 4) if is_whole else None
        if parts and all(apply("integer", part) is TRUE for part in parts):
            return TRUE
        return apply("=<", node.args[0], apply("floor", node.args[0]))

    return rewrite(term, tested) if "integer" in _operators(term) else term


def _operators(term: Term) -> set[str]:
    return {node.op for node in postorder([term])}


def _misses(terms: Sequence[Term], equation: Term, world: Mapping[str, Term]) -> bool:
    """Whether the equation fails in a world where its holding could change one of `terms`."""
    if substitute(equation, world) is TRUE:
        return False
    uses = (node for node in postorder(terms) if equation.args[1] in _equated(node))
    return any(node is not equation and node.args[0] is equation.args[0] for node in uses) or any(
        substitute(replace(term, {equation: TRUE}), world) is not substitute(term, world)
        for term in terms
    )


def _equated(term: Term) -> list[Term]:
    others = {
        "=": term.args[1:],
        "\\=": term.args[1:],
        "in": term.args[1:],
        "case": term.args[1:-1:2],
    }
    if not term.names or term.args[:1] and not _is_numeric(term.args[0]):
        return []
    return list(filter(_is_numeric, others.get(term.op, ())))


def _is_numeric(term: Term) -> bool:
    return not any(isinstance(outcome.value, str) for outcome in outcomes(term))


def around(marks: Sequence[Rational], is_whole: bool) -> list[Rational]:
    """Each mark, and a value in each of the ranges that they leave."""
    if is_whole:
        near = {whole for mark in marks for whole in (math.ceil(mark) - 1, math.floor(mark) + 1)}
        return sorted(map(Rational, {0, *near, *map(math.floor, marks)}))
    return sorted({*marks, *starmap(inside, pairwise([-math.inf, *marks, math.inf]))})
