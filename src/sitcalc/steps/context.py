"""What the steps of one theory are made from: its rules, and the values of its parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from weakref import WeakKeyDictionary

from sitcalc.engine.rules import Axiom, Domain, Fluent, Rule
from sitcalc.memo import remembered
from sitcalc.steps import domains
from sitcalc.steps.operations import Operation
from sitcalc.steps.rulebook import Rulebook
from sitcalc.terms import Term, apply, substitute
from sitcalc.terms.names import Hidden, Slot
from sitcalc.terms.values import Value


@dataclass(frozen=True)
class Context:
    rulebook: Rulebook
    parameters: Mapping[str, Term]
    # For each rule, the fluents that it may take out of their Domain.
    watched: WeakKeyDictionary[Rule, dict[str, Fluent]] = field(default_factory=WeakKeyDictionary)

    def bound(self, axiom: Axiom) -> Axiom:
        if not self.parameters:
            return axiom
        return axiom._replace(term=substitute(axiom.term, self.parameters))

    def fluents_in(self, names: Iterable[str]) -> frozenset[str]:
        """`names` without slots, hidden values and parameters."""
        parameters = self.rulebook.axioms.parameters
        lasting = [name for name in names if not isinstance(name, (Slot, Hidden))]
        return frozenset(lasting).difference(parameters)

    def open_in(self, operations: Sequence[Operation]) -> frozenset[str]:
        parameters = self.rulebook.axioms.parameters
        return frozenset([name for name in parameters for op in operations if name in op.reads])

    @remembered
    def weighed(self) -> dict[str, Axiom]:
        """For each fluent that a `weight` mentions, the first that does."""
        weights = reversed(self.rulebook.axioms.weights)
        return {name: weight for weight in weights for name in weight.term.names}

    def may_leave(self, fluent: Fluent, term: Term) -> bool:
        domain = self._kept_domain(fluent)
        return domain is not None and not domains.is_evident(term, domain, self._domain_of)

    def without_gaps(self, axiom: Axiom) -> Axiom:
        """A table needs no check for missing rows if it has one for all that the Domains allow."""
        return axiom._replace(term=self._covered(axiom.term, {}))

    def _covered(self, term: Term, left: dict[Term, frozenset[Value]]) -> Term:
        """`left` has the values that the rows above leave to some fluents."""
        if term.op == "case":
            key, matches, rows = term.args[0], term.args[1:-1:2], (*term.args[2::2], term.args[-1])
        elif term.op == "if" and term.args[0].op == "=" and term.args[0].args[1].op == "const":
            key, matches, rows = term.args[0].args[0], term.args[0].args[1:], term.args[1:]
        else:
            return term
        domain = left.get(key) or (key.op == "var" and self._domain_of(key.label))
        if not isinstance(domain, tuple | frozenset):
            return term
        others = frozenset(domain).difference(match.value for match in matches)
        inner = [self._covered(row, left) for row in rows[:-1]]
        default = self._covered(rows[-1], left | {key: others}) if others else inner.pop()
        if term.op == "if":
            return apply("if", term.args[0], *inner, default) if inner else default
        return apply("case", key, *chain.from_iterable(zip(matches, inner, strict=False)), default)

    def _kept_domain(self, fluent: Fluent) -> Domain | None:
        """The Domain of a fluent with no distribution says only where it may start."""
        return fluent.domain if fluent.start or fluent.name in self.weighed else None

    def _domain_of(self, name: str) -> Domain | None:
        if isinstance(name, Slot | Hidden) or name in self.rulebook.axioms.parameters:
            return "real" if isinstance(name, Slot) else None
        return self._kept_domain(self.rulebook.fluent(name))
