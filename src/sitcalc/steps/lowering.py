"""From regressed axioms to operations whose terms are total."""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import product
from typing import Any

from sitcalc.engine.rules import Axiom
from sitcalc.steps import distributions
from sitcalc.steps.conditional_table import ConditionalTable
from sitcalc.steps.distributions import Law, branches
from sitcalc.steps.families import FAMILIES, at_most, equal, less
from sitcalc.steps.noisy_or import coins
from sitcalc.steps.operations import Assign, Draw, Forbid, Observe, Operation, Require, Weigh
from sitcalc.steps.ranges import decided, outcomes
from sitcalc.terms import (
    FALSE,
    FORMULAS,
    ONE,
    TRUE,
    ZERO,
    Term,
    apply,
    fault,
    operators,
    postorder,
    rewrite,
    value_of,
)
from sitcalc.terms.values import Fault, is_rational

Faults = dict[Term, Term]

_TOTAL = (FORMULAS - {"between"}) | {"var", "if", "case", "+", "-", "*", "neg", "abs", "min", "max"}


def draw(name: str, axiom: Axiom) -> list[Operation]:
    if (table := ConditionalTable.of(axiom.term)) is not None:
        return [Draw(name, table, axiom=axiom)]
    checks, dist = checked(axiom)
    return [*checks, _drawn(Draw(name, branches(dist), axiom=axiom))]


def observe(value: Term, axiom: Axiom) -> list[Operation]:
    value_checks, value = checked(axiom._replace(term=value))
    checks, dist = checked(axiom)
    choices = distributions.likelihood_branches(dist, value)
    if isinstance(value.value, str):
        choices = tuple(branch for branch in choices if not isinstance(branch.source, Law))
        if not choices:
            misfit = fault("this argument is a number, not the symbol `{}`", value)
            checks += forbid(TRUE, misfit, axiom._replace(path=None, line=None))
    return [*value_checks, *checks, Observe(value, choices, axiom=axiom)]


def require(axiom: Axiom) -> list[Operation]:
    checks, formula = checked(axiom)
    return checks if formula is TRUE else [*checks, Require(formula, axiom=axiom)]


def weigh(axiom: Axiom) -> list[Operation]:
    checks, weight = checked(axiom)
    negative = fault(f"the {axiom.kind} is {{}}, which is negative", weight)
    checks += forbid(less(axiom.term, ZERO), negative, axiom)
    return checks if weight is ONE else [*checks, Weigh(weight, axiom=axiom)]


def forbid(formula: Term, reason: Term, axiom: Axiom) -> list[Operation]:
    return [Forbid(*check, axiom=axiom) for check in _check(formula, reason)]


def checked(axiom: Axiom) -> tuple[list[Operation], Term]:
    """The checks that an axiom's term needs, and the term for the worlds that pass them."""
    checks, term = _checked(axiom.term)
    return [Forbid(*check, axiom=axiom) for check in checks], term


@lru_cache(maxsize=256)
def _checked(term: Term) -> tuple[list[tuple[Term, Term]], Term]:
    if _is_harmless(term):
        return [], term
    faults = _faults(term).items()
    return [check for reason, formula in faults for check in _check(formula, reason)], _total(term)


def _check(formula: Term, reason: Term) -> list[tuple[Term, Term]]:
    formula = _total(decided(formula))
    return [] if formula is FALSE else [(formula, _total(reason))]


def simplified(operation: Operation) -> Operation | None:
    """What is left of an operation once values have been put in; None if it does nothing."""
    match operation:
        case Require(formula=formula) if formula is TRUE:
            return None
        case Forbid(formula=formula) if formula is FALSE:
            return None
        case Weigh(weight=weight) if weight is ONE:
            return None
        case Draw():
            return _drawn(operation)
    return operation


def _drawn(operation: Draw) -> Draw | Assign:
    """Where no branch applies, a Forbid has gone before, and any value will do."""
    sources = [branch.source for branch in operation.branches] or [ZERO]
    if len(sources) > 1 or isinstance(sources[0], Law):
        return operation
    axioms = {operation.name: operation.axiom} if operation.axiom else {}
    return Assign({operation.name: sources[0]}, axioms)


def _is_harmless(term: Term) -> bool:
    """Most terms show at a glance that they have a value in every world."""
    if not term.args:
        return term.op != "fault"
    return all(
        node.value is not None or (node.op in _TOTAL and node.names) or _is_always_valid(node)
        for node in postorder([term])
    )


def _is_always_valid(term: Term) -> bool:
    """Of a Dist whose parameters are among a few constants, as in `bernoulli(if(C, 0.9, 0.2))`."""
    if term.op == "categorical":
        chances: list[Any] = [arg.value for arg in term.args[::2]]
        return all(is_rational(c) and c >= 0 for c in chances) and any(chances)
    if term.op == "bernoulli" and term.args[0].op in ("-", "*", "exp") and coins(term.args[0]):
        return True
    if term.op not in FAMILIES and term.op != "bernoulli":
        return False
    options = [outcomes(arg) for arg in term.args]
    if math.prod(map(len, options)) > 8 or any(o.value is None for each in options for o in each):
        return False
    return all(_is_valid(term.op, constants) for constants in product(*options))


@lru_cache(maxsize=1024)
def _is_valid(name: str, constants: tuple[Term, ...]) -> bool:
    return set(distributions.objections(apply(name, *constants)).values()) == {FALSE}


def written_out(term: Term) -> Term:
    """`term` with `pdf` and `cdf` in terms of the operators."""
    return rewrite(term, _without_distribution)


def _without_distribution(term: Term) -> Term:
    if term.op not in ("pdf", "cdf"):
        return term
    return (distributions.pdf if term.op == "pdf" else distributions.cdf)(*term.args)


def _total(term: Term) -> Term:
    """`term` written out, and without the branches that are faults."""
    if not any(node.op in ("pdf", "cdf", "fault") for node in postorder([term])):
        return term
    return rewrite(term, lambda node: _without_distribution(_without_faults(node)))


def _without_faults(term: Term) -> Term:
    op, args = term.op, term.args
    if op == "if" and "fault" in (args[1].op, args[2].op):
        return args[2] if args[1].op == "fault" else args[1]
    if op == "case" and any(arg.op == "fault" for arg in args[1:]):
        rows = [row for row in zip(args[1:-1:2], args[2::2], strict=False) if row[1].op != "fault"]
        default = rows.pop()[1] if args[-1].op == "fault" and rows else args[-1]
        return apply("case", args[0], *(part for row in rows for part in row), default)
    return term


def _faults(term: Term) -> Faults:
    """Each fault that computing `term` can meet, inner ones first, and the worlds where it does."""
    found: dict[Term, Faults] = {}
    for node in postorder([term], lambda node: node.value is None and node.op != "fault"):
        ways: dict[Term, list[Term]] = {}
        if node.value is None and node.op != "fault":
            for index, arg in enumerate(node.args):
                for reason, formula in found[arg].items():
                    ways.setdefault(reason, []).append(_is_needed(node, index) & formula)
        for reason, formula in _own_faults(node).items():
            if formula is not FALSE:
                ways.setdefault(reason, []).append(formula)
        found[node] = {reason: apply("or", *formulas) for reason, formulas in ways.items()}
    return found[term]


def _is_needed(term: Term, index: int) -> Term:
    """The formula under which the argument at `index` is looked at."""
    op, args = term.op, term.args
    if index == 0:
        return TRUE
    if op in ("if", "implies"):
        return args[0] if index == 1 else ~args[0]
    if op == "and":
        return apply("and", *args[:index])
    if op == "or":
        return ~apply("or", *args[:index])
    if op == "case":
        is_default = index == len(args) - 1
        return (
            ~apply("in", args[0], *args[1:-1:2]) if is_default else equal(args[0], args[index - 1])
        )
    if op in ("categorical", "mixture") and index % 2:
        return less(ZERO, args[index - 1])
    return TRUE


def _own_faults(term: Term) -> Faults:
    op, args = term.op, term.args
    if term.value is not None or op == "var":
        return {}
    if op == "fault":
        return {term: TRUE}
    if op in operators.OPERATORS and all(arg.value is not None for arg in args):
        try:
            value_of(term, {})
        except Fault as reason:
            return {fault(str(reason)): TRUE}
    if op in ("/", "//", "mod"):
        return {fault(operators.DIVISION_BY_ZERO): equal(args[1], ZERO)}
    if op == "sqrt":
        return {fault(operators.NEGATIVE_ROOT): less(args[0], ZERO)}
    if op == "log":
        return {fault(operators.BAD_LOGARITHM): at_most(args[0], ZERO)}
    if op == "**":
        base, exponent = args
        return {
            fault(operators.DIVISION_BY_ZERO): less(exponent, ZERO) & equal(base, ZERO),
            fault(operators.BAD_POWER): less(base, ZERO) & ~apply("integer", exponent),
        }
    if op == "between":
        return {fault(operators.NOT_WHOLE): apply("number", args[0]) & ~apply("integer", args[0])}
    return {} if op == "bernoulli" and _is_always_valid(term) else distributions.objections(term)
