"""Finds operations that differ only in their variables, as the instances of one axiom do.

What does not depend on the names, such as a table of weights, is then worked out for just one.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from operator import attrgetter
from weakref import WeakValueDictionary

from sitcalc.memo import kept_on_first
from sitcalc.steps.conditional_table import ConditionalTable
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.operations import Draw, Observe, Operation
from sitcalc.terms import Term, postorder
from sitcalc.terms.names import slots_in

_FIRSTS: WeakValueDictionary[Hashable, Operation] = WeakValueDictionary()


@kept_on_first
def earlier_twin(operation: Operation) -> Operation | None:
    """One that does the same, if the variables and the slots of both are paired in sorted order."""
    branches = operation.branches if isinstance(operation, Draw | Observe) else ()
    if isinstance(branches, ConditionalTable):
        terms, branches = [branches.dist], ()
    else:
        terms = list(operation.terms)
    names = [*sorted(operation.reads), *slots_in(operation.mentions)]
    kind = type(operation), len(operation.reads), *map(_kind_of_source, branches)
    first = _FIRSTS.setdefault((kind, *_skeleton(terms, names)), operation)
    return None if first is operation else first


def _kind_of_source(branch: Branch) -> Hashable:
    law = branch.source
    return isinstance(law, Law) and (law.family, law.cut_low is None, law.cut_high is None)


def _skeleton(terms: Sequence[Term], names: Sequence[str]) -> list[Hashable]:
    """Each subterm with numbers in place of its variables and its arguments; then the roots."""
    places = {name: place for place, name in enumerate(names)}
    numbers: dict[Term, int] = {}
    rows: list[Hashable] = []
    for node in postorder(terms, attrgetter("names")):
        numbers[node] = len(rows)
        if node.op == "var":
            rows.append(places[node.label])
        elif node.names:
            rows.append((node.op, node.label, *map(numbers.__getitem__, node.args)))
        else:
            rows.append(node)
    return [*rows, tuple(map(numbers.__getitem__, terms))]
