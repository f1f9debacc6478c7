"""A term as the sympy expression with the same meaning."""

from __future__ import annotations

from typing import Any

import sympy
from sympy.logic.boolalg import Boolean

from sitcalc.deadline import check_deadline
from sitcalc.engine.rules import Axiom
from sitcalc.errors import LimitExceeded
from sitcalc.steps.lowering import checked
from sitcalc.terms import Term, postorder
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.printing import written_size
from sitcalc.terms.reals import symbolic
from sitcalc.terms.values import Value

# sympy recurses through an expression, and visits a shared part once for each use.
MAX_DEPTH = 100
MAX_SIZE = 50_000

_CONNECTIVES = frozenset(["and", "or", "not", "implies"])


def to_sympy(term: Term) -> Any:
    """Fluents, parameters, hidden values and symbols all become plain symbols of their names."""
    _, term = checked(Axiom(term, "query"))
    nodes = postorder([term])
    _refuse_if_large(nodes)
    done: dict[Term, Any] = {}
    for node in nodes:
        check_deadline()
        done[node] = _converted(node, [done[arg] for arg in node.args])
    return done[term]


def _refuse_if_large(nodes: list[Term]) -> None:
    depth: dict[Term, int] = {}
    for node in nodes:
        depth[node] = 1 + max((depth[arg] for arg in node.args), default=0)
    if depth[nodes[-1]] > MAX_DEPTH or written_size(nodes[-1]) > MAX_SIZE:
        raise LimitExceeded(
            f"the formula is too large for sympy: over {MAX_DEPTH} levels deep,"
            f" or over {MAX_SIZE:,} symbols when written out"
        )


def _converted(term: Term, args: list[Any]) -> Any:
    op = term.op
    if op == "const":
        return _constant(term.label)
    if op == "var":
        return sympy.Symbol(term.label)
    if op in ("inf", "fault"):
        return sympy.oo if op == "inf" else sympy.nan
    if op in _CONNECTIVES:
        args = list(map(_as_formula, args))
    elif op == "if":
        args[0] = _as_formula(args[0])
        if any(map(_is_formula, args[1:])):
            return sympy.ITE(*map(_as_formula, args))
    elif op == "case" and any(map(_is_formula, args[1:])):
        return _as_formula(OPERATORS[op].sympy(sympy, *args))
    elif op in ("=", "\\=") and any(map(_is_formula, args)):
        same = sympy.Equivalent(*map(_as_formula, args))
        return same if op == "=" else ~same
    elif op in ("min", "max"):
        # Left to itself, sympy compares all that is nested inside, at every level.
        return (sympy.Min if op == "min" else sympy.Max)(*args, evaluate=False)
    if op in OPERATORS:
        return OPERATORS[op].sympy(sympy, *args)
    return sympy.Function(term.label.name if op == "call" else op)(*args)


def _constant(value: Value) -> Any:
    if not isinstance(value, str):
        return symbolic(value)
    return {"true": sympy.true, "false": sympy.false}.get(value, sympy.Symbol(value))


def _is_formula(expr: Any) -> bool:
    return isinstance(expr, Boolean) and not expr.is_Symbol


def _as_formula(expr: Any) -> Any:
    """Only its place shows that a choice, or a call of the theory's own, is true or false."""
    if isinstance(expr, sympy.Piecewise):
        formula = sympy.false
        for value, condition in reversed(expr.args):
            formula = sympy.ITE(condition, _as_formula(value), formula)
        return formula
    if isinstance(expr, sympy.core.function.AppliedUndef):
        return sympy.Predicate(expr.name)(*expr.args)
    return expr if isinstance(expr, Boolean) else sympy.false
