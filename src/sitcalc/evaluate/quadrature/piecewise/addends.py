"""The logarithm of a weight as a sum of what a weight function takes, at one action or at many."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from sitcalc.evaluate.cases import Unanswered
from sitcalc.evaluate.forms import ARITHMETIC, TWO, is_affine, linear, quotient, varies
from sitcalc.evaluate.quadrature.integration import factors
from sitcalc.evaluate.quadrature.integration.regions import VARYING
from sitcalc.evaluate.quadrature.piecewise.code import Code, as_tuple
from sitcalc.evaluate.quadrature.piecewise.components import Component
from sitcalc.evaluate.resolving import MATCHES, ORDERS, STAIRS, Resolver
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import ONE, ZERO, Term, apply, postorder, rebuild, replace, var

_SHIFTABLE = ORDERS | {"min", "max", "if"}
_PLAIN = ARITHMETIC | {"var", "const"}
_KINDS = {"abs": factors.kink, "log": factors.power}


class Addend(NamedTuple):
    """`target` is the draw of a line or a square, or the factor of a row."""

    kind: Literal["constant", "line", "square", "row"]
    target: Any
    numbers: Sequence[Term]

    def write(self, code: Code) -> None:
        target, numbers = code.given(self.target), [*map(code.rounded, self.numbers)]
        if self.kind == "constant":
            code.add(f"component.weight.log += {numbers[0]}")
        elif self.kind == "line":
            code.add(f"component.weight.add_line({target}, {numbers[0]})")
        elif self.kind == "square":
            code.add(
                f"component.weight.add_square({target}, {', '.join(numbers)}, component.region)"
            )
        else:
            code.add(f"component.weight.recent.append(({target}, {as_tuple(numbers)}))")

    def add_columns(self, component: Component, columns: Iterator[Any], count: int) -> None:
        """For `count` actions at once. The next `columns` have its numbers."""
        weight, table = component.weight, np.empty((len(self.numbers), count))
        for row in table:
            row[:] = next(columns)
        if self.kind == "constant":
            weight.log += float(table.sum())
        elif self.kind == "line":
            weight.add_line(self.target, float(table.sum()))
        elif self.kind == "square":
            weight.add_squares(self.target, table, component.region)
        else:
            weight.add_table(self.target, table.T.copy())


def addends(log_weight: Term) -> Iterator[Addend]:
    for part, scale in linear(log_weight, VARYING).items():
        if scale is not ZERO:
            yield _addend(part, scale)


def _addend(part: Term, scale: Term) -> Addend:
    """Squares, kinks and logs of affine terms are told apart, for they have closed forms."""
    if part is ONE or part.op == "var":
        return Addend("constant" if part is ONE else "line", part.label, [scale])
    draws = part.names & VARYING
    is_square = part.op == "**" and part.args[1] is TWO
    inner = part.args[0] if is_square or part.op in _KINDS else part
    form = linear(inner.args[0] if (part.op, inner.op) == ("log", "abs") else inner, VARYING)
    if is_affine(form) and (is_square or len(draws) == 1):
        row = [scale, *(form[var(draw)] for draw in sorted(draws)), form.get(ONE, ZERO)]
        if is_square and len(draws) == 1:
            return Addend("square", min(draws), row)
        return Addend("row", factors.square(draws) if is_square else _KINDS[part.op](*draws), row)
    term = scale * part
    nodes = postorder([term], lambda node: varies(node, VARYING))
    row = [node for node in nodes if node.names and not varies(node, VARYING)]
    in_columns = replace(term, {node: factors.column(i) for i, node in enumerate(row)})
    return Addend("row", factors.factor(in_columns), row)


class Lenient(Resolver):
    """Leaves in a weight the kinks and jumps that need not divide its worlds."""

    def __init__(self, strict: Resolver) -> None:
        super().__init__(VARYING)
        self._strict = strict

    def decide(self, test: Term) -> Term:
        return self._strict.decide(test)

    def vanishes(self, coefficient: Term) -> bool:
        return coefficient is ZERO

    def holds(self, formula: Term) -> bool:
        return self._strict.holds(formula)

    def _resolved(self, term: Term) -> Term:
        if term.op in STAIRS | MATCHES and varies(term, VARYING):
            return self._strict.resolved(term)
        if term.op == "log":
            # One minus a logistic function cancels, but not as one fraction.
            inner = term.args[0].args[0] if term.args[0].op == "abs" else term.args[0]
            if fraction := quotient(inner, VARYING):
                return self.resolved(logarithm(fraction[0]) - logarithm(fraction[1]))
        if term.op == "logaddexp":
            parts = [part for part in map(self.resolved, term.args) if part is not factors.NOTHING]
            return apply(term.op, *parts) if len(parts) > 1 else next(iter(parts), factors.NOTHING)
        if term.op == "case":
            key = self._strict.resolved(term.args[0])
            chosen = rebuild(term, [key, *term.args[1:]])
            return super()._resolved(chosen) if chosen.op == "case" else self.resolved(chosen)
        try:
            return super()._resolved(term)
        except Unanswered as question:
            if (test := question.test).op not in ("<", "=<") or not varies(test, VARYING):
                raise
        return self._without_offset(term, [self.resolved(arg) for arg in term.args])

    def _without_offset(self, term: Term, args: list[Term]) -> Term:
        """min(c + x, d) is c + min(x, d - c), in which a large c cancels before it is rounded."""
        first = int(term.op == "if")
        forms = (linear(arg, VARYING) for arg in args[first:] if varies(arg, VARYING))
        offset = next(forms, {}).get(ONE, ZERO)
        is_plain = all(node.op in _PLAIN for node in postorder([offset]))
        if term.op not in _SHIFTABLE or offset is ZERO or not is_plain or factors.NOTHING in args:
            return rebuild(term, args)
        inner = rebuild(term, args[:first] + [self._smooth("-", a, offset) for a in args[first:]])
        return inner if term.op in ORDERS else inner + offset
