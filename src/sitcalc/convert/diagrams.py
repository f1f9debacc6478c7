"""Formulas over finite fluents as binary decision diagrams, in which equivalent ones are equal."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce

from oxidd.bdd import BDDFunction as Diagram
from oxidd.bdd import BDDManager

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.terms import FALSE, TRUE, Term, apply, const, postorder, var
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Fault, Value

MAX_NODES = 1 << 22
MAX_COMBINATIONS = 250_000

# Where a term has each of its values. Where it has none, it is in no entry.
Cases = dict[Value, Diagram]


class Diagrams:
    """`domain_of` gives a fluent's values. It is told whether the fluent stands as a formula.

    A fluent is the binary digits of its value's place. Spare codes mean the last value too, so
    every assignment to the digits is a world. Each digit has a twin, to compare two worlds by.
    """

    def __init__(self, domain_of: Callable[[str, bool], Sequence[Value]]) -> None:
        self._domain_of = domain_of
        self._manager = BDDManager(MAX_NODES, 1 << 16, 1)
        self.true, self.false = self._manager.true(), self._manager.false()
        self._owners: dict[int, str] = {}
        self._fluents: dict[str, Cases] = {}
        self._cases: dict[Term, Cases] = {}

    def of(self, formula: Term) -> Diagram:
        """Where `formula` is true."""
        return self.cases(formula, is_formula=True).get("true", self.false)

    def cases(self, term: Term, is_formula: bool = False) -> Cases:
        if term not in self._cases:
            nodes = postorder([term], lambda node: node not in self._cases and node.value is None)
            formulas = {arg for node in nodes for arg in _conditions(node)}
            for node in nodes:
                if node not in self._cases:
                    check_deadline()
                    stands_as_formula = node in formulas or (is_formula and node is term)
                    self._cases[node] = self._new_cases(node, stands_as_formula)
        return self._cases[term]

    def union(self, diagrams: Iterable[Diagram]) -> Diagram:
        return reduce(operator.or_, diagrams, self.false)

    def mentioned(self, diagrams: Iterable[Diagram]) -> set[str]:
        """The fluents on which any of these really depends."""
        seen, stack = set[Diagram](), list(diagrams)
        while stack:
            node = stack.pop()
            if node not in seen and (children := node.cofactors()):
                seen.add(node)
                stack += children
        return {self._owners[node.node_var() or 0] for node in seen}

    def determined(self, diagrams: Iterable[Diagram]) -> set[str]:
        """The fluents that have one value in any two worlds on which all of these agree."""
        twins = Diagram.make_substitution((d, self._manager.var(d + 1)) for d in self._owners)

        def agree(each: Iterable[Diagram]) -> Diagram:
            together = self.true
            # From the last digits up, a conjunction adds nodes only on top.
            for diagram in sorted(each, key=lambda diagram: -(diagram.node_var() or 0)):
                check_deadline()
                together &= diagram.equiv(diagram.substitute(twins))
            return together

        given = set(diagrams)
        asked = {name for name, cases in self._fluents.items() if given & set(cases.values())}
        plain = {name for name in asked if len(self._fluents[name]) <= 2}
        if not (others := self._fluents.keys() - plain):
            return plain
        alike = agree(given)
        return plain | {n for n in others if alike.imp(agree(self._fluents[n].values())).valid()}

    def formula(self, diagram: Diagram) -> Term:
        """By cases on one fluent after another."""
        known = {self.true: TRUE, self.false: FALSE}
        stack = [diagram]
        while stack:
            if (node := stack[-1]) in known:
                stack.pop()
                continue
            name = self._owners[node.node_var() or 0]
            branches = self._branches(node, name)
            if waiting := [rest for rest in branches if rest not in known]:
                stack += waiting
            else:
                known[node] = _by_cases(name, {known[r]: v for r, v in branches.items()})
        return known[diagram]

    def _branches(self, node: Diagram, name: str) -> dict[Diagram, list[Value]]:
        """What is left of `node` for each value of the fluent at its top."""
        digits = [digit for digit, owner in self._owners.items() if owner == name]
        branches: dict[Diagram, list[Value]] = {}
        for place, value in enumerate(self._fluents[name]):
            rest = node
            while (digit := rest.node_var()) in digits:
                rest = (rest.cofactors() or (rest, rest))[
                    1 - (place >> (digits[-1] - digit) // 2 & 1)
                ]
            branches.setdefault(rest, []).append(value)
        return branches

    def _new_cases(self, term: Term, is_formula: bool) -> Cases:
        op, args = term.op, [self._cases.get(arg, {}) for arg in term.args]
        if term.value is not None:
            return {term.value: self.true}
        if op == "var":
            return self._fluents.get(term.label) or self._new_fluent(term.label, is_formula)
        if op == "fault":
            return {}
        if op == "if":
            return self._chosen(
                zip((args[0].get("true"), args[0].get("false")), args[1:], strict=True)
            )
        if op == "case":
            keys = [match.value for match in term.args[1:-1:2]]
            rest = self.union(where for value, where in args[0].items() if value not in keys)
            return self._chosen(
                [*zip(map(args[0].get, keys), args[2::2], strict=False), (rest, args[-1])]
            )
        if op in ("and", "or", "implies"):
            return reduce(lambda a, b: self._connected(op, a, b), args)
        if op in ("+", "*", "min", "max"):
            return reduce(lambda a, b: self._combined(OPERATORS[op].exact, [a, b]), args)
        if op in ("=", "\\=") and all(isinstance(value, str) for value in args[0]):
            same = self.union(where & args[1][v] for v, where in args[0].items() if v in args[1])
            different = self.union(args[0].values()) & self.union(args[1].values()) & ~same
            return dict(
                zip(("true", "false"), (same, different)[:: 1 if op == "=" else -1], strict=True)
            )
        return self._combined(term.label if op == "call" else OPERATORS[op].exact, args)

    def _new_fluent(self, name: str, is_formula: bool) -> Cases:
        values = self._domain_of(name, is_formula)
        digits = self._manager.add_vars(2 * (len(values) - 1).bit_length())[::2]
        self._owners.update(dict.fromkeys(digits, name))
        codes = [self.true]
        for bit in map(self._manager.var, digits):
            codes = [code & side for code in codes for side in (~bit, bit)]
        codes[len(values) - 1 :] = [self.union(codes[len(values) - 1 :])]
        self._fluents[name] = dict(zip(values, codes, strict=True))
        return self._fluents[name]

    def _chosen(self, options: Iterable[tuple[Diagram | None, Cases]]) -> Cases:
        pairs = (
            (v, when & where)
            for when, cases in options
            if when is not None
            for v, where in cases.items()
        )
        return self._merged(pairs)

    def _connected(self, op: str, first: Cases, second: Cases) -> Cases:
        """The second side is looked at only where the first does not decide."""
        deciding, going_on = ("true", "false") if op == "or" else ("false", "true")
        verdict: Cases = {"false" if op == "and" else "true": self.true}
        truths = {value: where for value, where in second.items() if value in ("true", "false")}
        return self._chosen([(first.get(deciding), verdict), (first.get(going_on), truths)])

    def _combined(self, function: Callable[..., Value] | None, args: list[Cases]) -> Cases:
        assert function is not None
        rows: list[tuple[tuple[Value, ...], Diagram]] = [((), self.true)]
        for cases in args:
            if len(rows) * len(cases) > MAX_COMBINATIONS:
                raise LimitExceeded(
                    f"an operator meets over {MAX_COMBINATIONS:,} combinations of values"
                )
            joined = (((*row, v), where & own) for row, where in rows for v, own in cases.items())
            rows = [(row, where) for row, where in joined if where != self.false]
        results = []
        for row, where in rows:
            with suppress(Fault):
                results.append((function(*row), where))
        return self._merged(results)

    def _merged(self, pairs: Iterable[tuple[Value, Diagram]]) -> Cases:
        merged: Cases = {}
        for value, where in pairs:
            if where != self.false:
                merged[value] = merged.get(value, self.false) | where
        return merged


def _conditions(term: Term) -> Sequence[Term]:
    if term.op in ("and", "or", "not", "implies"):
        return term.args
    return term.args[:1] if term.op == "if" else ()


def _by_cases(name: str, branches: dict[Term, list[Value]]) -> Term:
    def test(values: list[Value]) -> Term:
        if values in (["true"], ["false"]) and sum(map(len, branches.values())) == 2:
            return var(name) if values == ["true"] else ~var(name)
        return apply("=" if len(values) == 1 else "in", var(name), *map(const, values))

    is_binary = len(branches) == 2 and TRUE in branches
    parts = [
        rest if is_binary and rest is not TRUE else test(values) & rest
        for rest, values in branches.items()
    ]
    return apply("or", *parts)
