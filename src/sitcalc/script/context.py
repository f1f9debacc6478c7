"""What the steps of one theory are made from: its rules, and the values of its parameters."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sitcalc.evaluate.operations import Drop, Operation
from sitcalc.evaluate.steps import Step
from sitcalc.rules import Axiom, Domain
from sitcalc.script import domains
from sitcalc.script.rulebook import Rulebook
from sitcalc.terms import Term, substitute


@dataclass(frozen=True)
class Context:
    rulebook: Rulebook
    parameters: Mapping[str, Term]

    def bound(self, axiom: Axiom) -> Axiom:
        if not self.parameters:
            return axiom
        return axiom._replace(term=substitute(axiom.term, self.parameters))

    def fluents_in(self, names: Iterable[str]) -> frozenset[str]:
        """`names` without slots, hidden values and parameters."""
        parameters = self.rulebook.axioms.parameters
        return frozenset(name for name in names if name[0] not in "#_" and name not in parameters)

    def open_in(self, operations: Iterable[Operation]) -> frozenset[str]:
        parameters = self.rulebook.axioms.parameters
        return frozenset(name for op in operations for name in parameters if name in op.reads)

    def may_leave(self, domain: Domain | None, term: Term) -> bool:
        return domain is not None and not domains.is_evident(term, domain, self._domain)

    def _domain(self, name: str) -> Domain | None:
        return self.rulebook.fluents([name])[0].domain if self.fluents_in([name]) else None


def with_drops(operations: Sequence[Operation], dying: Collection[str]) -> Step:
    """The step that drops each of `dying` right after its last use."""
    left = set(dying)
    backwards: list[Operation] = []
    for operation in reversed(operations):
        if left and (done := left.intersection([*operation.reads, *operation.writes])):
            backwards.append(Drop(frozenset(done)))
            left -= done
        backwards.append(operation)
    return Step(tuple(reversed(backwards)))
