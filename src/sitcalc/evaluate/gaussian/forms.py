"""Terms as affine forms in the variables that vary continuously."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any

from sitcalc.evaluate.calculus import polynomial
from sitcalc.evaluate.forms import is_affine, linear
from sitcalc.evaluate.resolving import ORDERS
from sitcalc.steps.families import equal, less
from sitcalc.terms import (
    FALSE,
    FORMULAS,
    ONE,
    TRUE,
    ZERO,
    Term,
    apply,
    postorder,
    rebuild,
    substitute,
    var,
)
from sitcalc.terms.values import is_rational, to_float

# The coefficient of each real variable, and under `CONSTANT` the rest. None of them is `ZERO`.
Form = dict[str, Term]
CONSTANT = ""

_COMPARISONS = ORDERS | {"=", "\\="}


def affine(term: Term, reals: Set[str]) -> Form | None:
    """`term` as a form whose coefficients mention none of `reals`, if it is one."""
    parts = {part: scale for part, scale in linear(term, reals).items() if scale is not ZERO}
    if not is_affine(parts):
        return None
    return {CONSTANT if part is ONE else part.label: scale for part, scale in parts.items()}


def as_term(form: Form) -> Term:
    return apply("+", *(part * var(name) if name else part for name, part in form.items()))


def as_number(term: Term) -> Term:
    """True counts as 1."""
    return apply("if", term, ONE, ZERO) if term.op in FORMULAS or term in (TRUE, FALSE) else term


def degree(term: Term) -> float:
    """Of a polynomial in all its variables, at most. Infinite if it is none."""
    found: dict[Term, float] = {}
    for node in postorder([term]):
        op, parts = node.op, [found[arg] for arg in node.args]
        power: Any = node.args[1].value if op == "**" else None
        if not node.names or op == "var":
            found[node] = len(node.names)
        elif op in ("+", "-", "neg") or (op == "/" and not parts[1]):
            found[node] = max(parts)
        elif op == "*":
            found[node] = sum(parts)
        elif is_rational(power) and power > 0 and power.denominator == 1:
            found[node] = parts[0] * to_float(power)
        else:
            found[node] = math.inf
    return found[term]


def varies(form: Form) -> bool:
    return any(name != CONSTANT for name in form)


def with_forms(
    terms: Iterable[Term], reals: Set[str], stand_in: Callable[[Form], Term]
) -> list[Term]:
    """`terms` with `stand_in(form)` for each largest affine part, constant parts included.

    The two sides of a comparison count as one part: `x < y` is about `x - y` alone.
    """
    done: dict[Term, Term] = {}

    def visit(term: Term) -> Term:
        if term not in done:
            done[term] = term if term.value is not None else changed(term)
        return done[term]

    def changed(term: Term) -> Term:
        if (form := affine(term, reals)) is not None:
            return stand_in(form)
        if term.op in _COMPARISONS and not any(isinstance(side.value, str) for side in term.args):
            gap = affine(term.args[0] - term.args[1], reals)
            if gap is not None:
                return apply(term.op, stand_in(gap), ZERO)
        return rebuild(term, [visit(arg) for arg in term.args])

    return [visit(term) for term in terms]


def completed_square(
    term: Term, reals: Sequence[str], holds: Callable[[Term], bool]
) -> tuple[list[Term], Term] | None:
    """Affine residuals and a rest, such that `term` is the rest less half their squares."""
    residuals, varying = [], frozenset(reals)
    for name in reals:
        if (coefficients := polynomial(term, name, 2)) is None:
            return None
        _, slope, curvature = [*coefficients, ZERO, ZERO][:3]
        form, vertex = affine(slope, varying), ZERO
        if form is None or curvature.names & varying:
            return None
        if holds(less(curvature, ZERO)):
            vertex = slope / (-2 * curvature)
            residuals.append((var(name) - vertex) * apply("sqrt", -2 * curvature))
        elif not all(holds(equal(part, ZERO)) for part in (curvature, *form.values())):
            return None
        term = substitute(term, {name: vertex})
    return residuals, term
