"""Prolog's replies as terms, rules and errors. `bridge/wire.pl` describes the format."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from gmpy2 import mpq

from sitcalc import terms
from sitcalc.engine.rules import Axiom, Domain, Fluent, Inspected, Outcome, Rule
from sitcalc.errors import LimitExceeded, QueryError, SitcalcError, TheoryError, suggestion
from sitcalc.terms import Term
from sitcalc.terms.names import Hidden, Slot
from sitcalc.terms.values import Value

Data = Any

# The roles of the claims whose key is the name of a variable.
_OF_VARIABLES = ("hidden", "named")


class Claim(NamedTuple):
    """A term that is being regressed. `prolog/sitcalc/regress/regress.pl` lists the roles."""

    role: str
    key: str
    term: Term


class Stage(NamedTuple):
    """What one action did to a regression. `settled` claims hold in all later stages too."""

    settled: list[Claim]
    open: list[Claim]
    axioms: list[Axiom]
    effects: dict[str, Axiom]


class Decoder:
    """Reads the data of one reply. `goal` gives the callable for a name that can only be run."""

    def __init__(self, parts: Iterable[Data], goal: Callable[[str], Callable[..., Value]]) -> None:
        self._goal = goal
        self.parts: dict[int, Term] = {}
        for number, tokens in parts:
            self.parts[number] = self.term(tokens)

    def term(self, tokens: Data) -> Term:
        stack: list[Term] = []
        for token in tokens:
            if type(token) is not list:
                stack.append(_leaf(token))
            elif token[0] == "part":
                stack.append(self.parts[token[1]])
            elif token[0] == "slot":
                stack.append(terms.var(Slot(token[1])))
            else:
                first = len(stack) - token[1]
                stack[first:] = [self._node(token, stack[first:])]
        return stack[0]

    def _node(self, token: Data, args: list[Term]) -> Term:
        if token[0] == "call":
            return terms.call(self._goal(token[2]), *args)
        if token[0] == "fault":
            return terms.fault(token[2], *args)
        return terms.apply(token[0], *args)

    def axiom(self, data: Data) -> Axiom:
        tokens, kind, path, line = data
        return Axiom(self.term(tokens), kind, path or None, line or None)

    def effects(self, data: Data) -> dict[str, Axiom]:
        effects = ((row[0], self.axiom(row[1:])) for row in data)
        return {name: axiom for name, axiom in effects if axiom.term is not _leaf("v" + name)}

    def fluent(self, data: Data) -> Fluent:
        name, domain, start, (path, line) = data
        declaration = Axiom(terms.var(name), "fluent", path or None, line or None)
        return Fluent(name, _domain(*domain), self.axiom(start) if start else None, declaration)

    def stage(self, data: Data) -> Stage:
        settled, still_open, used = data
        axioms = [self.axiom(row[1:]) for row in used]
        effects = {row[0]: axiom for row, axiom in zip(used, axioms, strict=True) if row[0]}
        return Stage(self._claims(settled), self._claims(still_open), axioms, effects)

    def _claims(self, data: Data) -> list[Claim]:
        return [
            Claim(role, Hidden(key) if role in _OF_VARIABLES else key, self.term(tokens))
            for role, key, tokens in data
        ]

    def rule(self, form: str, data: Data) -> Rule | Inspected | SitcalcError:
        if data[0] == "inspected":
            return Inspected(tuple(data[1]))
        if data[0] == "error":
            return error(data[1])
        _, outcomes, precondition, likelihood, effects, symbols, is_complete, is_declared = data
        return Rule(
            form,
            tuple(Outcome(self.term(v), self.axiom(d), bool(hidden)) for v, d, hidden in outcomes),
            self.axiom(precondition),
            self.axiom(likelihood) if likelihood else None,
            self.effects(effects),
            frozenset(symbols),
            bool(is_complete),
            bool(is_declared),
        )


def value(token: int | str) -> Value:
    if isinstance(token, int):
        return mpq(token)
    return mpq(token[1:]) if token[0] == "n" else token[1:]


@lru_cache(maxsize=4096)
def _leaf(token: int | str) -> Term:
    if isinstance(token, str) and token[0] == "v":
        return terms.var(token[1:])
    if isinstance(token, str) and token[0] == "h":
        return terms.var(Hidden(token[1:]))
    return terms.const(value(token))


def _domain(kind: Data, *members: Data) -> Domain | None:
    if kind == "range":
        return range(members[0], members[1] + 1)
    if kind == "values":
        return tuple(map(value, dict.fromkeys(members)))
    return None if kind == "any" else kind


def error(data: Data) -> SitcalcError:
    kind, message, path, line, name, candidates = data
    hint = suggestion(name, candidates)
    if hint:
        message = message.removesuffix(".") + "." + hint
    if kind == "query":
        return QueryError(message)
    placed = TheoryError(message, path or None, line or None)
    return LimitExceeded(str(placed)) if kind == "limit" else placed
