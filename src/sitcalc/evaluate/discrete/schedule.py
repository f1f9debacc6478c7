"""Orders the work of a step so that its draws are summed out one at a time.

With deaths D and births B, `n := n + B - D` becomes: draw D; `m := n - D`; draw B; `n := m + B`.
That is two matrix products, where the pairs of D and B would be a table of three dimensions.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sitcalc.evaluate.discrete.outcomes import Abbreviate
from sitcalc.steps.operations import Assign, Draw, Drop, Observe, Operation
from sitcalc.steps.step import Step
from sitcalc.terms import Term, apply, replace, rewrite, var
from sitcalc.terms.names import Hidden


class Schedule(NamedTuple):
    """`operations` drop nothing, and the variables in `dying` are not needed after them."""

    operations: Sequence[Operation]
    dying: frozenset[str]


def schedule(step: Step, is_start: bool) -> Schedule:
    """The draws of the start are fluents, which stay."""
    whole = step.whole
    if Schedule not in whole.compiled:
        operations: list[Operation] = [op for op in whole.operations if not isinstance(op, Drop)]
        dropped = [op.names for op in whole.operations if isinstance(op, Drop)]
        if not is_start and sum(isinstance(op, Draw) for op in operations) > 1:
            operations = list(_one_at_a_time(_draws_late(operations)))
            dropped += [frozenset(op.writes) for op in operations if isinstance(op, Abbreviate)]
        whole.compiled[Schedule] = Schedule(operations, frozenset[str]().union(*dropped))
    found = whole.compiled[Schedule]
    return found._replace(dying=found.dying | step.dying) if step.dying else found


def with_early_drops(planned: Schedule) -> list[Operation]:
    """Each variable is dropped after its last use, also if a later operation sets it anew."""
    unneeded = set(planned.dying)
    backwards: list[Operation] = []
    for operation in reversed(planned.operations):
        writes = set(operation.writes)
        if done := unneeded & (operation.reads | writes):
            backwards.append(Drop(frozenset(done)))
        unneeded = (unneeded | writes) - operation.reads
        backwards.append(operation)
    return backwards[::-1]


def _draws_late(operations: Sequence[Operation]) -> list[Operation]:
    """A draw that depends on nothing waits until its value is needed."""
    ordered: list[Operation] = []
    waiting: list[Draw] = []
    for operation in operations:
        if isinstance(operation, Draw) and not operation.reads:
            waiting.append(operation)
            continue
        ordered += [draw for draw in waiting if draw.name in operation.reads]
        waiting = [draw for draw in waiting if draw.name not in operation.reads]
        ordered.append(operation)
    return ordered + waiting


def _one_at_a_time(operations: list[Operation]) -> Iterator[Operation]:
    """After each draw but the last, names what can be computed from it so far."""
    count = 0
    while operations:
        operation, *operations = operations
        yield operation
        if isinstance(operation, Draw) and any(isinstance(op, Draw) for op in operations):
            parts = _ready_parts(operation.name, operations, count)
            count += len(parts.names)
            if parts.names:
                yield Abbreviate({name.label: term for term, name in parts.names.items()})
                operations = [
                    op.map(parts.shortened) if parts.drawn in op.reads and _is_plain(op) else op
                    for op in operations
                ]


def _is_plain(operation: Operation) -> bool:
    """The conditions of a table's rows are best left as they are."""
    return not isinstance(operation, Draw | Observe) or len(operation.branches) <= 2


class _ReadyParts:
    """The new values, and the parts of sums, that mention the variable `drawn` and none `unset`."""

    def __init__(self, drawn: str, unset: set[str], count: int) -> None:
        self.drawn, self._unset, self._count = drawn, unset, count
        self.names: dict[Term, Term] = {}

    def is_ready(self, term: Term) -> bool:
        return self._unset.isdisjoint(term.names)

    def named(self, term: Term) -> Term:
        if term.op == "var" or self.drawn not in term.names:
            return term
        return self.names.setdefault(term, var(Hidden(f"_part {self._count + len(self.names)}")))

    def shortened(self, term: Term) -> Term:
        if term.op == "var" or self.drawn not in term.names:
            return term
        return rewrite(replace(term, self.names), self._split_sum)

    def _split_sum(self, term: Term) -> Term:
        if term.op not in ("+", "-") or self.is_ready(term):
            return term
        parts = summands(term)
        ready = apply("+", *(part for part in parts if self.is_ready(part)))
        if len(ready.names) < 2 or self.drawn not in ready.names:
            return term
        return apply("+", self.named(ready), *(part for part in parts if not self.is_ready(part)))


def _ready_parts(drawn: str, later: Sequence[Operation], count: int) -> _ReadyParts:
    unset: set[str] = {
        name for operation in later for name in operation.writes if isinstance(name, Hidden)
    }
    parts = _ReadyParts(drawn, unset, count)
    readers = [op for op in later if drawn in op.reads and _is_plain(op)]
    for term in (term for op in readers if isinstance(op, Assign) for term in op.terms):
        if parts.is_ready(term):
            parts.named(term)
    for operation in readers:
        operation.map(parts.shortened)
    return parts


def summands(term: Term) -> list[Term]:
    """The terms that add up to `term`, through nested sums and differences."""
    if term.op == "+":
        return [part for arg in term.args for part in summands(arg)]
    if term.op == "-":
        return summands(term.args[0]) + [-part for part in summands(term.args[1])]
    return [term]
