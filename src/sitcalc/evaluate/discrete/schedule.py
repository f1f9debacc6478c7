"""Orders the work of a step so that its draws are summed out one at a time.

With deaths D and births B, `n := n + B - D` becomes: draw D; `m := n - D`; draw B; `n := m + B`.
That is two matrix products, where the pairs of D and B would be a table of three dimensions.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sitcalc.evaluate.discrete.outcomes import Abbreviate
from sitcalc.memo import kept_on_first
from sitcalc.steps.operations import Assign, Draw, Drop, Observe, Operation
from sitcalc.steps.step import Step
from sitcalc.terms import Term, apply, replace, rewrite, var
from sitcalc.terms.names import Hidden


class Schedule(NamedTuple):
    """`operations` drop nothing, and the variables in `dying` are not needed after them."""

    operations: Sequence[Operation]
    dying: frozenset[str]


@kept_on_first
def schedule(step: Step, is_start: bool) -> Schedule:
    """The draws of the start are fluents, which stay."""
    operations: list[Operation] = [op for op in step.operations if type(op) is not Drop]
    dropped = [op.names for op in step.operations if type(op) is Drop]
    if not is_start and sum(isinstance(op, Draw) for op in operations) > 1:
        operations = list(_one_at_a_time(_draws_late(operations)))
        dropped += [frozenset(op.writes) for op in operations if isinstance(op, Abbreviate)]
    return Schedule(operations, frozenset[str]().union(*dropped))


def with_early_drops(step: Step, is_start: bool) -> list[Operation]:
    """Each variable is dropped after its last use, also if a later operation sets it anew."""
    operations, dying = schedule(step.whole, is_start)
    unneeded = dying | step.dying
    backwards: list[Operation] = []
    for operation in reversed(operations):
        if done := unneeded & operation.reads.union(operation.writes):
            backwards.append(Drop(done))
        unneeded = unneeded.union(operation.writes) - operation.reads
        backwards.append(operation)
    return backwards[::-1]


def summands(term: Term) -> list[Term]:
    """The terms that add up to `term`, through nested sums and differences."""
    if term.op == "+":
        return [part for arg in term.args for part in summands(arg)]
    if term.op == "-":
        return summands(term.args[0]) + [-part for part in summands(term.args[1])]
    return [term]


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


def _one_at_a_time(later: list[Operation]) -> Iterator[Operation]:
    """After each draw but the last, names what can be computed from it so far."""
    while later:
        operation, *later = later
        yield operation
        if isinstance(operation, Draw) and any(isinstance(op, Draw) for op in later):
            names, later = _with_ready_parts(operation.name, later)
            if names:
                yield Abbreviate({name.label: term for term, name in names.items()})


def _with_ready_parts(
    drawn: str, later: list[Operation]
) -> tuple[dict[Term, Term], list[Operation]]:
    """Names for the new values and the parts of sums that wait only for the variable `drawn`."""
    unset = {name for op in later for name in op.writes if isinstance(name, Hidden)}
    names: dict[Term, Term] = {}

    def named(term: Term) -> Term:
        if term.op == "var" or drawn not in term.names or not unset.isdisjoint(term.names):
            return term
        return names.setdefault(term, var(Hidden(f"{drawn} part {len(names)}")))

    def split(term: Term) -> Term:
        if term.op not in ("+", "-") or unset.isdisjoint(term.names):
            return term
        parts = summands(term)
        ready = apply("+", *(part for part in parts if unset.isdisjoint(part.names)))
        if len(ready.names) < 2 or drawn not in ready.names:
            return term
        return apply(
            "+", named(ready), *(part for part in parts if not unset.isdisjoint(part.names))
        )

    def shortened(op: Operation) -> Operation:
        # The conditions of a table's rows are best left as they are.
        if drawn not in op.reads or (isinstance(op, Draw | Observe) and len(op.branches) > 2):
            return op
        return op.map(lambda term: rewrite(replace(term, names), split))

    for term in (term for op in later if isinstance(op, Assign) for term in op.terms):
        named(term)
    changed = list(map(shortened, later))
    return names, changed if names else later
