"""The probability of a formula that may span independent parts.

Joining two real parts would cost their exactness, so where the formula only combines statements
about each, it is expanded by cases, and each part answers for itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from sitcalc.deadline import check_deadline
from sitcalc.engine.rules import Axiom
from sitcalc.evaluate.block import Estimate, ImpossibleCondition, Violation, conditional, worst
from sitcalc.evaluate.parts import Part, connected
from sitcalc.evaluate.sweep import Sweep
from sitcalc.steps.lowering import checked
from sitcalc.steps.operations import Forbid
from sitcalc.steps.step import START
from sitcalc.terms import (
    CONNECTIVES,
    FALSE,
    TRUE,
    Term,
    apply,
    fault_message,
    postorder,
    replace,
    value_of,
)
from sitcalc.terms.values import holds

_MOST_CASES = 12


def probability(sweep: Sweep, formula: Term, given: Term = TRUE) -> Estimate:
    given = total(sweep, given)
    return clipped(_conditional(sweep, total(sweep, formula, given), given))


def clipped(estimate: Estimate) -> Estimate:
    """Rounding may take a probability just outside [0, 1]."""
    value, error, method = estimate
    return Estimate(min(max(float(value), 0.0), 1.0), float(error), method)


def total(sweep: Sweep, term: Term, given: Term = TRUE) -> Term:
    """`term` as blocks take it. Raises `Violation` if it has no value in worlds with weight."""
    checks, lowered = checked(Axiom(term, "query"))
    for check in checks:
        assert isinstance(check, Forbid)
        if _conditional(sweep, check.formula, given).value > 0:
            raise Violation(fault_message(check.fault, map(repr, check.fault.args)), START, None)
    return lowered


def _conditional(sweep: Sweep, formula: Term, given: Term) -> Estimate:
    if not given.names and not holds(value_of(given, {})):
        raise ImpossibleCondition
    if not formula.names and not given.names:
        return Estimate(float(holds(value_of(formula, {}))), 0.0, "sum")
    names = formula.names | given.names
    parts = set(map(sweep.part_of, names))
    if len(parts) == 1 or all(map(sweep.is_finite, parts)):
        return sweep.ask(names, lambda block: block.probability(formula, given))
    cases = _Cases(sweep, [formula, given])
    if len(cases.groups(formula) | cases.groups(given)) == 1:
        return sweep.ask(names, lambda block: block.probability(formula, given))
    both, condition = cases.probability(formula & given), cases.probability(given)
    if condition.value <= 1e6 * condition.error and given is not TRUE:
        return sweep.ask(names, lambda block: block.probability(formula, given))
    return conditional(both, condition)


class _Cases:
    """A group is the parts that some statement, such as a comparison, ties together."""

    def __init__(self, sweep: Sweep, formulas: list[Term]) -> None:
        self._sweep = sweep
        statements = postorder(formulas, lambda node: node.op in CONNECTIVES)
        ties = (map(sweep.part_of, s.names) for s in statements if s.op not in CONNECTIVES)
        self._group_of = connected(map(frozenset, ties))
        self._known = {TRUE: Estimate(1.0, 0.0, "sum"), FALSE: Estimate(0.0, 0.0, "sum")}

    def groups(self, formula: Term) -> frozenset[frozenset[Part]]:
        return frozenset(self._group_of[self._sweep.part_of(name)] for name in formula.names)

    def probability(self, formula: Term) -> Estimate:
        if formula not in self._known:
            check_deadline()
            self._known[formula] = self._expanded(formula)
        return self._known[formula]

    def _expanded(self, formula: Term) -> Estimate:
        groups = self.groups(formula)
        if len(groups) > 1:
            if formula.op in ("and", "or") and len(apart := self._independent(formula)) > 1:
                return _combined(formula.op, [self.probability(part) for part in apart])
            nodes = postorder([formula], lambda node: len(self.groups(node)) > 1)
            local = [node for node in nodes if len(self.groups(node)) == 1]
            own = [node for node in local if self.groups(node) == self.groups(local[0])]
            if len(own) <= _MOST_CASES:
                return _sum(self._by_cases(formula, own, TRUE))
        return self._sweep.ask(formula.names, lambda block: block.probability(formula))

    def _independent(self, junction: Term) -> list[Term]:
        cluster = connected(map(self.groups, junction.args))
        members: dict[object, list[Term]] = {}
        for arg in junction.args:
            key = cluster[next(iter(self.groups(arg)))] if arg.names else None
            members.setdefault(key, []).append(arg)
        return [apply(junction.op, *args) for args in members.values()]

    def _by_cases(self, formula: Term, statements: list[Term], case: Term) -> Iterable[Estimate]:
        if formula is FALSE:
            return
        if not statements or formula is TRUE:
            yield _combined("and", [self.probability(case), self.probability(formula)])
            return
        first, *rest = statements
        yield from self._by_cases(replace(formula, {first: TRUE}), rest, case & first)
        yield from self._by_cases(replace(formula, {first: FALSE}), rest, case & ~first)


def _combined(op: str, independent: list[Estimate]) -> Estimate:
    values, errors, methods = zip(*independent, strict=True)
    if op == "or":
        none = sum(math.log1p(-value) if value < 1 else -math.inf for value in values)
        return Estimate(-math.expm1(none), sum(errors), worst(methods))
    product, error = 1.0, 0.0
    for value, own in zip(values, errors, strict=True):
        product, error = product * value, error * (value + own) + product * own
    return Estimate(product, error, worst(methods))


def _sum(exclusive: Iterable[Estimate]) -> Estimate:
    values, errors, methods = zip(Estimate(0.0, 0.0, "sum"), *exclusive, strict=True)
    return Estimate(sum(values), sum(errors), worst(methods))
