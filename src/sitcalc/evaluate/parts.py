"""Splits a run into parts that share no variable, and so are independent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from sitcalc.memo import Memo, kept_on_first
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.operations import (
    Assign,
    Draw,
    Drop,
    Forbid,
    Observe,
    Operation,
    Require,
    Weigh,
)
from sitcalc.steps.ranges import ranges
from sitcalc.steps.renaming import earlier_twin
from sitcalc.steps.step import Run, Step, dropping
from sitcalc.terms import TRUE, Term
from sitcalc.terms.names import Hidden, without_slots

Item = TypeVar("Item", bound=Hashable)

# A part is its variables. What touches no fluent, such as a check on a reading, is in `NO_FLUENT`.
Part = frozenset[str]
NO_FLUENT = ""
# For each name, the places of the groups that have it. The start may have thousands of parts.
_Index = dict[str, list[int]]


class Strand(NamedTuple):
    """Operations of one step that share variables, hidden ones included.

    `names` are its fluents. It `weighs` if it can change the total weight, `may_stop` unless every
    world surely goes on, and `is_finite` if each of its draws has finitely many values.
    """

    names: frozenset[str]
    variables: frozenset[str]
    weighs: bool
    may_stop: bool
    is_finite: bool


def connected(groups: Iterable[frozenset[Item]]) -> dict[Item, frozenset[Item]]:
    """For each item, all those that it is linked to by overlapping groups."""
    cluster_of: dict[Item, set[Item]] = {}
    own: set[Item] = set()
    for group in groups:
        if group <= own:
            continue
        if own.isdisjoint(group):
            own = set()
        for item in group - own:
            other = cluster_of.setdefault(item, own)
            if other is not own:
                own, smaller = (other, own) if len(other) >= len(own) else (own, other)
                own |= smaller
                for member in smaller:
                    cluster_of[member] = own
            own.add(item)
    found: dict[Item, frozenset[Item]] = {}
    for item, cluster in cluster_of.items():
        if item not in found:
            found.update(dict.fromkeys(cluster, frozenset(cluster)))
    return found


class Parts:
    """The parts of one run, and the run of any of them."""

    def __init__(self, run: Run) -> None:
        self.run = run
        # A tracker comes here with one step for every action.
        split = _split_alone(run.steps[0].whole) if len(run.steps) == 1 else _split(run.steps)
        self.strands, self.of_name, self._kinds = split

    def of_strand(self, strand: Strand) -> Part:
        return self.of_name[next(iter(strand.names))]

    def run_of(self, names: Part) -> Run:
        """`names` is a union of parts."""
        run = self.run
        parts = {self.of_name[name] for name in names if name in self.of_name}
        kinds = sorted(set[int]().union(*map(self._kinds.__getitem__, parts)))
        if len(kinds) < len(run.steps):
            is_kept = np.zeros(len(run.steps), bool)
            is_kept[kinds] = True
            run = run.part(is_kept[run.order].nonzero()[0])
        if len(parts) == len(self._kinds):
            return run
        return replace(run, steps=[restricted(step, names) for step in run.steps])


def may_stop(step: Step) -> bool:
    """Whether it can meet a fault, or leave no world, which must be found before any question."""
    return any(map(_may_stop, step.operations))


def draws_reals(step: Step) -> bool:
    draws = (operation for operation in step.operations if isinstance(operation, Draw))
    return any(not law.family.is_discrete for draw in draws for law in draw.laws)


class _Split(NamedTuple):
    """Each strand with the number of its step, each name's part, and the steps of each part."""

    strands: list[tuple[int, Strand]]
    of_name: dict[str, Part]
    kinds: dict[Part, set[int]]


def _split(steps: Sequence[Step]) -> _Split:
    numbered = [(kind, s) for kind, step in enumerate(steps) for s in _strands(step.whole)]
    of_name = connected(sorted({strand.names for _, strand in numbered}, key=len, reverse=True))
    kinds: dict[Part, set[int]] = defaultdict(set)
    for kind, strand in numbered:
        kinds[of_name[next(iter(strand.names))]].add(kind)
    return _Split(numbered, of_name, kinds)


@kept_on_first
def _split_alone(step: Step) -> _Split:
    return _split([step])


def restricted(step: Step, names: Part) -> Step:
    """`step` with only the strands that are about `names`."""
    own = _strands(step.whole)
    if len(own) == 1 and not own[0].names.isdisjoint(names):
        return step
    kept = _mentioning(_strands_by_fluent(step.whole), names)
    if len(kept) == len(own):
        return step
    if found := _restrictions(step).get(kept):
        return found
    variables = frozenset[str]().union(*(own[place].variables for place in kept))
    if step.dying:
        cut = dropping(restricted(step.whole, names), step.dying & variables)
    else:
        uses = _mentioning(_operations_by_variable(step), variables)
        cut = Step(tuple([_cut(step.operations[place], variables) for place in uses]))
    return _restrictions(step).keep(kept, cut)


@kept_on_first
def _strands_by_fluent(step: Step) -> _Index:
    return _index(strand.names for strand in _strands(step))


@kept_on_first
def _operations_by_variable(step: Step) -> _Index:
    return _index(op.names if isinstance(op, Drop) else _variables(op) for op in step.operations)


def _index(groups: Iterable[frozenset[str]]) -> _Index:
    index = defaultdict(list)
    for place, group in enumerate(groups):
        for name in group:
            index[name].append(place)
    return index


def _mentioning(index: _Index, names: frozenset[str]) -> tuple[int, ...]:
    return tuple(sorted({place for name in index.keys() & names for place in index[name]}))


@kept_on_first
def _restrictions(_: Step) -> Memo[tuple[int, ...], Step]:
    return Memo(4096)


def _cut(operation: Operation, variables: frozenset[str]) -> Operation:
    if isinstance(operation, Drop):
        return Drop(operation.names & variables)
    if isinstance(operation, Assign) and not operation.values.keys() <= variables:
        values = {name: term for name, term in operation.values.items() if name in variables}
        return replace(operation, values=values)
    return operation


@kept_on_first
def _strands(step: Step) -> list[Strand]:
    links = [link for operation in step.operations for link in _links(operation)]
    if len(links) == 1:
        return links
    cluster = connected([link.variables for link in links])
    members: dict[frozenset[str], list[Strand]] = defaultdict(list)
    for link in links:
        members[cluster[next(iter(link.variables))]].append(link)
    return [_joined(variables, own) for variables, own in members.items()]


def _joined(variables: frozenset[str], links: Sequence[Strand]) -> Strand:
    _, _, weighs, may_stop, is_finite = zip(*links, strict=True)
    return Strand(_fluents(variables), variables, any(weighs), any(may_stop), all(is_finite))


@kept_on_first
def _links(operation: Operation) -> list[Strand]:
    """Its own strands. A Drop has none, for what it drops was used earlier in the same step."""
    if isinstance(operation, Assign):
        groups = [without_slots(term.names) | {name} for name, term in operation.values.items()]
    else:
        groups = [] if isinstance(operation, Drop) else [_variables(operation)]
    weighs = isinstance(operation, Observe | Require | Weigh)
    # A weight may also have no finite total.
    may_stop = isinstance(operation, Weigh) or _may_stop(operation)
    is_finite = not isinstance(operation, Draw) or all(map(_is_finite, operation.laws))
    return [Strand(_fluents(own), own, weighs, may_stop, is_finite) for own in groups]


def _fluents(variables: frozenset[str]) -> frozenset[str]:
    return frozenset([name for name in variables if not isinstance(name, Hidden)] or [NO_FLUENT])


def _variables(operation: Operation) -> frozenset[str]:
    return operation.reads.union(operation.writes) or frozenset([NO_FLUENT])


@kept_on_first
def _may_stop(operation: Operation) -> bool:
    if isinstance(operation, Observe):
        if twin := earlier_twin(operation):
            return _may_stop(twin)
        if any(map(_covers_everything, operation.branches)):
            return False
        return not (_is_positive(operation.mass) or _is_positive(operation.density))
    if isinstance(operation, Weigh):
        return not _is_positive(operation.weight)
    return isinstance(operation, Forbid | Require)


def _covers_everything(branch: Branch) -> bool:
    law = branch.source
    is_sure = branch.when is TRUE and branch.chance.value is not None
    return is_sure and isinstance(law, Law) and law.support == (None, None)


def _is_positive(weight: Term) -> bool:
    return ranges(weight)[weight][0] > 0


def _is_finite(law: Law) -> bool:
    return law.family.is_discrete and None not in law.support
