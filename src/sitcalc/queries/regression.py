"""The result of regression: a formula about the initial state, and what weighs on it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import chain, islice
from typing import Any, NamedTuple

from sitcalc.engine.axioms import Axioms
from sitcalc.engine.rules import Axiom
from sitcalc.engine.wire import Claim
from sitcalc.steps.distributions import is_distribution
from sitcalc.terms import ONE, TRUE, Term, apply, postorder, rebuild, substitute, var
from sitcalc.terms.names import Hidden
from sitcalc.terms.printing import text

# A subterm with this many arguments in all is worth a name.
LONG = 8


class Weight(NamedTuple):
    """A factor from the action with this number, from 1. That of a reading is a `pdf`."""

    action: int
    is_reading: bool
    term: Term


class Regression:
    """Belief after a history, as a question about the initial state (Belle and Levesque, 2013).

    The belief is the weight of the initial worlds where `formula` holds, over that of those where
    `possible` does. Each world is weighted by its prior, by the `factors` and by the distributions
    of the `hidden` values. `str` gives the formula in the theory language, with names for its long
    parts, and `describe` adds the rest as comments.

    >>> import sitcalc
    >>> wall = sitcalc.loads("fluent(h). action(fwd(_)). ssa(h, fwd(Z), h - Z).")
    >>> wall.regress("h =< 5", ["fwd(2)", "fwd(1)"])
    h =< 8
    """

    def __init__(self, claims: Iterable[Claim], parameters: Mapping[str, Term]) -> None:
        self._claims, self._parameters = claims, parameters

    def __str__(self) -> str:
        formula = self._formula
        names = self._needed([formula])
        opened = "".join(f"exists({self._labels[var(n)]}, {self._equation(n)} and " for n in names)
        body = self._text(formula)
        if names and formula.op in ("or", "implies"):
            body = f"({body})"
        return opened + body + ")" * len(names)

    __repr__ = __str__

    def describe(self) -> str:
        """The formula, then a comment for the normaliser, each weight and each hidden value.

        >>> import sitcalc
        >>> wall = sitcalc.loads("fluent(h). action(see(_)). reading(see(Z), Z, normal(h, 2)).")
        >>> print(wall.regress("h =< 5", ["see(8)"]).describe())
        h =< 5
        % weight pdf(normal(h, 2), 8)
        """
        notes = [f"given {self._text(self._possible)}"] if self._possible is not TRUE else []
        notes += [f"weight {self._text(factor)}" for factor in self._factors]
        notes += [f"{name} ~ {self._text(dist)}" for name, dist in self._hidden.items()]
        shown = set(self._needed([self._formula]))
        others = self._needed([self._possible, *self._factors, *self._hidden.values()])
        notes += [f"where {self._equation(name)}" for name in others if name not in shown]
        return "\n% ".join([str(self), *notes])

    def sympy(self) -> Any:
        """The formula as a sympy expression.

        >>> import sitcalc
        >>> sitcalc.loads("fluent(h).").regress("h =< 5").sympy()
        h <= 5
        """
        from sitcalc.symbolic import to_sympy

        return to_sympy(self.formula)

    @cached_property
    def formula(self) -> Term:
        """Every action was possible, and the query holds after them."""
        return self._in_full([self._formula])[0]

    @cached_property
    def possible(self) -> Term:
        """Every action was possible."""
        return self._in_full([self._possible])[0]

    @cached_property
    def factors(self) -> tuple[Term, ...]:
        """The likelihoods and the densities of the readings, oldest first."""
        return tuple(self._in_full(self._factors))

    @cached_property
    def weights(self) -> list[Weight]:
        """The `factors`, each with its action and its kind."""
        pairs = zip(self._weights, self.factors, strict=True)
        return [Weight(int(claim.key), claim.role == "reading", term) for claim, term in pairs]

    @cached_property
    def conditions(self) -> list[Term]:
        """What the belief is conditional on, besides the history."""
        return self._in_full(self._terms("given"))

    @cached_property
    def hidden(self) -> dict[str, Term]:
        """The distribution of each hidden value that matters. Each mentions only earlier ones."""
        return dict(zip(self._hidden, self._in_full(list(self._hidden.values())), strict=True))

    @cached_property
    def _by_role(self) -> dict[str, list[Claim]]:
        """Claims with the parameters set, no name for what is short, and one for what repeats."""
        claims = list(self._claims)
        definitions = {claim.key: claim.term for claim in claims if claim.role == "named"}
        short = dict(self._parameters)
        for name in _in_order(definitions, definitions):
            term = substitute(definitions[name], short)
            if not term.args or (_is_short(term) and definitions.keys().isdisjoint(term.names)):
                short[name] = term
        by_role: dict[str, list[Claim]] = defaultdict(list)
        repeated: dict[Term, Term] = {}
        for role, key, written in claims:
            term = _without_repeats(substitute(written, short), repeated)
            by_role[role].append(Claim(role, key, term))
        by_role["named"] += [Claim("named", name.label, term) for term, name in repeated.items()]
        return by_role

    def _terms(self, role: str) -> list[Term]:
        """Claims were made from the last action back, and read best from the first on."""
        return [claim.term for claim in reversed(self._by_role[role])]

    def _keyed(self, role: str) -> dict[str, Term]:
        return {claim.key: claim.term for claim in reversed(self._by_role[role])}

    @cached_property
    def _formula(self) -> Term:
        # The formula has the earliest preconditions in it, and they must guard the later ones.
        (formula,) = self._terms("formula")
        return self._possible & formula if self._terms("possible") else formula

    @cached_property
    def _possible(self) -> Term:
        return apply("and", *self._terms("normaliser"), *self._terms("possible"))

    @cached_property
    def _weights(self) -> list[Claim]:
        claims = self._by_role["factor"] + self._by_role["reading"]
        return sorted((c for c in claims if c.term is not ONE), key=lambda claim: int(claim.key))

    @cached_property
    def _factors(self) -> list[Term]:
        return [claim.term for claim in self._weights]

    @cached_property
    def _definitions(self) -> dict[str, Term]:
        return self._keyed("named")

    @cached_property
    def _hidden(self) -> dict[str, Term]:
        drawn = self._keyed("hidden")
        roots = _mentioned([self._formula, self._possible, *self._factors, *self._terms("given")])
        order = _in_order({**drawn, **self._definitions}, roots)
        return {name: drawn[name] for name in order if name in drawn}

    def _needed(self, terms: Iterable[Term]) -> list[str]:
        return _in_order(self._definitions, _mentioned(terms))

    def _in_full(self, terms: Sequence[Term]) -> list[Term]:
        meanings: dict[str, Term] = {}
        for name in self._needed(terms):
            meanings[name] = substitute(self._definitions[name], meanings)
        return [substitute(term, meanings) for term in terms]

    @cached_property
    def _labels(self) -> dict[Term, str]:
        """`H1`, `H2` and so on for the values that the fluent `h` has had."""
        everything = [self._formula, self._possible, *self._factors, *self._hidden.values()]
        counts: Counter[str] = Counter()
        labels = {}
        for name in dict.fromkeys(self._needed([self._formula]) + self._needed(everything)):
            letters = re.match("[a-z]+", name.split(" ", 2)[2])
            stem = letters[0].capitalize() if letters else "X"
            counts[stem] += 1
            labels[var(name)] = f"{stem}{counts[stem]}"
        return labels

    def _text(self, term: Term) -> str:
        variables = map(var, term.names)
        return text(term, {v: self._labels[v] for v in variables if v in self._labels})

    def _equation(self, name: str) -> str:
        return self._text(apply("=", var(name), self._definitions[name]))


class Step(NamedTuple):
    """One line of a derivation: `before` is the regression to just before this action.

    `axioms` are all that were used, and `effects` are the `ssa` among them, by fluent.
    """

    position: int
    action: str
    axioms: tuple[Axiom, ...]
    effects: Mapping[str, Axiom]
    before: Regression


def regress(
    axioms: Axioms,
    formula: str,
    actions: Sequence[str],
    parameters: Mapping[str, Term],
    conditions: Sequence[str] = (),
) -> Regression:
    """Regress `formula`, and its `conditions`, through ground `actions`, oldest first."""
    stages = axioms.regress(formula, actions, conditions=conditions)
    settled = [claim for stage in stages for claim in stage.settled]
    return Regression(settled + stages[-1].open, parameters)


def derive(
    axioms: Axioms, formula: str, actions: Sequence[str], parameters: Mapping[str, Term]
) -> tuple[Regression, list[Step]]:
    """The query as expanded, and a step for each action, from the last one back to the first."""
    query, *stages = axioms.regress(formula, actions, each=True)
    settled: list[Claim] = []
    steps = []
    for position, stage in zip(reversed(range(len(actions))), stages, strict=True):
        settled += stage.settled
        claims = chain(islice(settled, len(settled)), stage.open)
        before = Regression(claims, parameters)
        steps.append(Step(position, actions[position], tuple(stage.axioms), stage.effects, before))
    return Regression(query.open, parameters), steps


def action_of(hidden: str) -> int:
    """The number of the action that draws a hidden value, such as `_Y3` or `_D3_2`."""
    return int(hidden[2:].partition("_")[0])


def _is_short(term: Term) -> bool:
    return sum(len(node.args) for node in postorder([term])) < LONG


def _without_repeats(term: Term, names: dict[Term, Term]) -> Term:
    """Replace each long subterm that occurs twice by a variable, and note it in `names`."""
    nodes = postorder([term])
    uses = Counter(arg for node in nodes for arg in node.args if arg.args)
    if max(uses.values(), default=0) < 2:
        return term
    done: dict[Term, Term] = {}
    for node in nodes:
        done[node] = part = rebuild(node, [done[arg] for arg in node.args])
        if uses[node] > 1 and not (_is_short(part) or is_distribution(part)):
            done[node] = names.setdefault(part, var(Hidden(f"_shared {len(names)} x")))
    return done[term]


def _mentioned(terms: Iterable[Term]) -> list[str]:
    return [name for term in terms for name in sorted(term.names)]


def _in_order(definitions: Mapping[str, Term], roots: Iterable[str]) -> list[str]:
    """The definitions that `roots` need, each after those that it mentions."""
    needs: dict[str, list[str]] = {}
    pending = [name for name in roots if name in definitions]
    while pending:
        name = pending.pop()
        if name not in needs:
            needs[name] = [
                other for other in _mentioned([definitions[name]]) if other in definitions
            ]
            pending += needs[name]
    return list(TopologicalSorter(dict(reversed(needs.items()))).static_order())
